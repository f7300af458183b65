"""The innermost loops: transpose rows into a tile, measure it against panels of centers, and keep the nearest.

A tile holds one row in each lane, so a distance is summed down the columns with no horizontal step.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from daskclust.kernels.lanes import Emitter, operation, outlined

# Six sums, the tile's column and one center's value fill the 16 registers of AVX2.
WIDE = 6
NARROW = 2


def _transpose(e: Emitter, rows: list[ir.Value], column: ir.Value) -> list[ir.Value]:
    """The 16 bytes from ``column`` on of each row, as one vector a column. Shuffles stay within 128 bits."""
    count, step = e.type.count, 128 // e.bits
    vectors = []
    for first in range(step):
        parts = [e.load(e.at(row, column), step) for row in rows[first::step]]
        while len(parts) > 1:
            joined = list(range(2 * parts[0].type.count))
            parts = [e.shuffle(a, b, joined) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        vectors += parts
    low = [i // step * step + i % step // 2 + i % 2 * count for i in range(count)]
    high = [pick + step // 2 for pick in low]
    for _ in range(step // 2):
        pairs = zip(vectors[: step // 2], vectors[step // 2 :], strict=True)
        vectors = [e.shuffle(a, b, picks) for a, b in pairs for picks in (low, high)]
    return vectors


@operation
def pack(rows: Any, offsets: Any, n_columns: Any, n_readable: Any, origin: Any, tile: Any, lengths: Any) -> Any:
    """Fill ``tile`` with the rows at flat ``offsets``, less ``origin``, and ``lengths`` with their squared lengths.

    Columns are read 16 bytes at a time, past the end of a row if ``n_readable`` values from each offset allow it.
    ``tile`` and ``origin`` have room for that.
    """

    @outlined
    def emit(e: Emitter, data: Any, offsets: Any, d: Any, readable: Any, origin: Any, tile: Any, lengths: Any) -> None:
        b, count, step = e.builder, e.type.count, 128 // e.bits
        starts = [e.at(data, b.load(e.at(offsets, lane))) for lane in range(count)]
        running = cgutils.alloca_once_value(b, e.type(None))

        def keep(column: ir.Value, vectors: list[ir.Value], ragged: bool = False) -> None:
            total = e.type(None)
            for i, vector in enumerate(vectors):
                vector = b.fsub(vector, e.splat(b.load(e.at(origin, column, i))))
                e.store(e.at(tile, b.mul(column, d.type(count)), i * count), vector)
                more = e.call("fmuladd", vector, vector, total)
                total = b.select(b.icmp_signed("<", b.add(column, d.type(i)), d), more, total) if ragged else more
            b.store(b.fadd(b.load(running), total), running)

        whole = b.and_(d, d.type(-step))
        with cgutils.for_range_slice(b, d.type(0), whole, d.type(step)) as (column, _):
            keep(column, _transpose(e, starts, column))
        ahead = b.and_(b.icmp_signed("<", whole, d), b.icmp_signed("<=", b.add(whole, d.type(step)), readable))
        with b.if_else(ahead) as (together, singly):
            with together:
                keep(whole, _transpose(e, starts, whole), ragged=True)
            with singly, cgutils.for_range_slice(b, whole, d, d.type(1)) as (column, _):
                vector = e.type(None)
                for lane, start in enumerate(starts):
                    vector = b.insert_element(vector, b.load(e.at(start, column)), ir.IntType(32)(lane))
                keep(column, [vector])
        e.store(lengths, b.load(running))

    return types.void, emit


@operation
def fold(distances: Any, count: Any, first: Any, found: Any) -> Any:
    """Update the vectors in ``found`` (winner, least, second least) with those of centers ``first`` and on."""

    @outlined
    def emit(e: Emitter, distances: Any, count: Any, first: Any, found: Any) -> None:
        b, lanes = e.builder, e.type.count
        winner, best, runner = (cgutils.alloca_once_value(b, e.load(e.at(found, i * lanes))) for i in range(3))
        index = cgutils.alloca_once_value(b, e.splat(b.sitofp(first, e.type.element)))
        with cgutils.for_range(b, count) as loop:
            value, least = e.load(e.at(distances, b.mul(loop.index, count.type(lanes)))), b.load(best)
            loser = e.if_less(value, least, least, value)
            b.store(e.if_less(loser, b.load(runner), loser, b.load(runner)), runner)
            b.store(e.if_less(value, least, b.load(index), b.load(winner)), winner)
            b.store(e.if_less(least, value, least, value), best)
            b.store(b.fadd(b.load(index), e.splat(e.type.element(1))), index)
        for i, result in enumerate((winner, best, runner)):
            e.store(e.at(found, i * lanes), b.load(result))

    return types.void, emit


@operation
def add_scaled(rows: Any, row_offset: Any, weight: Any, anchors: Any, sums: Any, offset: Any, n_columns: Any) -> Any:
    """``sums += weight * (row - anchor)`` in float64, without the checks for overlap that cost short rows dearly."""

    def emit(e: Emitter, rows: Any, row_offset: Any, weight: Any, anchors: Any, sums: Any, offset: Any, d: Any) -> None:
        b, begin = e.builder, d.type(0)
        for count in (8, 2, 1):
            wide, end = ir.VectorType(ir.DoubleType(), count), b.and_(d, d.type(-count))
            scale = b.insert_element(wide(None), weight, ir.IntType(32)(0))
            scale = e.shuffle(scale, scale, [0] * count)
            with cgutils.for_range_slice(b, begin, end, d.type(count)) as (column, _):
                row, at = b.fpext(e.load(e.at(rows, row_offset, column), count), wide), e.at(sums, offset, column)
                gap = b.fsub(row, e.load(e.at(anchors, offset, column), count))
                e.store(at, b.fadd(e.load(at, count), b.fmul(scale, gap)))
            begin = end

    return types.void, emit


@operation
def squared_gap(a: Any, a_offset: Any, b: Any, b_offset: Any, n_columns: Any) -> Any:
    """The squared distance between two rows in float64, summed in one fixed order wherever it is inlined."""

    def emit(e: Emitter, left: Any, left_offset: Any, right: Any, right_offset: Any, d: Any) -> ir.Value:
        b, begin, result = e.builder, d.type(0), ir.DoubleType()(0)
        for count in (8, 1):
            wide, end = ir.VectorType(ir.DoubleType(), count), b.and_(d, d.type(-count))
            total = cgutils.alloca_once_value(b, wide(None))
            with cgutils.for_range_slice(b, begin, end, d.type(count)) as (column, _):
                places = e.at(left, left_offset, column), e.at(right, right_offset, column)
                gap = b.fsub(*(b.fpext(e.load(place, count), wide) for place in places))
                b.store(b.fadd(b.load(total), b.fmul(gap, gap)), total)
            parts, begin = b.load(total), end
            while (half := parts.type.count // 2) > 0:
                parts = b.fadd(*(e.shuffle(parts, parts, list(range(at, at + half))) for at in (0, half)))
            result = b.fadd(result, b.extract_element(parts, ir.IntType(32)(0)))
        return result

    return types.float64, emit


@operation
def prefetch(array: Any, position: Any) -> Any:
    """Ask for the cache line that holds a flat ``position``."""

    def emit(e: Emitter, data: Any, i: Any) -> None:
        word = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(e.builder.module, signature, "llvm.prefetch.p0")
        e.builder.call(function, [e.builder.bitcast(e.at(data, i), cgutils.voidptr_t), word(0), word(2), word(1)])

    return types.void, emit


Step = Callable[[Emitter, ir.Value, ir.Value, ir.Value], ir.Value]


def _panels(step: Step, width: int, biased: bool = False) -> Any:
    def panels(tile: Any, n_columns: Any, centers: Any, offsets: Any, bias: Any, first: Any, n: Any, out: Any) -> Any:
        """Sum ``step`` down the columns for ``n`` centers from ``offsets[first]`` on, one vector each in ``out``.

        ``n`` is rounded up to whole panels. If ``biased``, sums start from the centers' entries in ``bias``.
        """

        @outlined
        def emit(
            e: Emitter, tile: Any, d: Any, centers: Any, offsets: Any, bias: Any, first: Any, n: Any, out: Any
        ) -> None:
            b, count = e.builder, e.type.count
            sums = [cgutils.alloca_once(b, e.type) for _ in range(width)]
            with cgutils.for_range_slice(b, d.type(0), n, d.type(width)) as (slot, _):
                starts = [e.at(centers, b.load(e.at(offsets, first, slot, j))) for j in range(width)]
                for j, total in enumerate(sums):
                    b.store(e.splat(b.load(e.at(bias, first, slot, j))) if biased else e.type(None), total)
                with cgutils.for_range(b, d) as loop:
                    column = e.load(e.at(tile, b.mul(loop.index, d.type(count))))
                    for start, total in zip(starts, sums, strict=True):
                        b.store(step(e, column, e.splat(b.load(e.at(start, loop.index))), b.load(total)), total)
                for j, total in enumerate(sums):
                    e.store(e.at(out, b.mul(slot, d.type(count)), j * count), b.load(total))

        return types.void, emit

    return operation(panels)


def _product(e: Emitter, x: ir.Value, c: ir.Value, total: ir.Value) -> ir.Value:
    return e.call("fmuladd", x, c, total)


def _square(e: Emitter, x: ir.Value, c: ir.Value, total: ir.Value) -> ir.Value:
    gap = e.builder.fsub(x, c)
    return e.call("fmuladd", gap, gap, total)


def _sum(e: Emitter, x: ir.Value, c: ir.Value, total: ir.Value) -> ir.Value:
    return e.builder.fadd(total, e.call("fabs", e.builder.fsub(x, c)))


def _largest(e: Emitter, x: ir.Value, c: ir.Value, total: ir.Value) -> ir.Value:
    gap = e.call("fabs", e.builder.fsub(x, c))
    return e.if_less(gap, total, total, gap)


products = _panels(_product, WIDE, biased=True)
squares = _panels(_square, WIDE)
few_squares = _panels(_square, NARROW)
sums = _panels(_sum, WIDE)
maxima = _panels(_largest, WIDE)
