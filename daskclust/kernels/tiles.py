"""The two innermost loops: transpose rows into a tile, and measure a tile against a panel of centers.

A tile holds one row in each lane, so a distance is summed down the columns with no horizontal step.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from daskclust.kernels.lanes import Emitter, Lanes, operation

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
def pack(rows: Any, offsets: Any, n_columns: Any, origin: Any, tile: Any) -> Any:
    """Fill ``tile`` with the rows at flat ``offsets``, less ``origin``. Returns their squared lengths."""

    def emit(e: Emitter, data: Any, offsets: Any, d: Any, origin: Any, tile: Any) -> ir.Value:
        b, count, step = e.builder, e.type.count, 128 // e.bits
        starts = [e.at(data, b.load(e.at(offsets, lane))) for lane in range(count)]
        lengths = cgutils.alloca_once_value(b, e.type(None))

        def keep(column: ir.Value, vectors: list[ir.Value]) -> None:
            total = e.type(None)
            for i, vector in enumerate(vectors):
                vector = b.fsub(vector, e.splat(b.load(e.at(origin, column, i))))
                e.store(e.at(tile, b.mul(column, column.type(count)), i * count), vector)
                total = e.call("fmuladd", vector, vector, total)
            b.store(b.fadd(b.load(lengths), total), lengths)

        whole = b.and_(d, d.type(-step))
        with cgutils.for_range_slice(b, d.type(0), whole, d.type(step)) as (column, _):
            keep(column, _transpose(e, starts, column))
        with cgutils.for_range_slice(b, whole, d, d.type(1)) as (column, _):
            vector = e.type(None)
            for lane, start in enumerate(starts):
                vector = b.insert_element(vector, b.load(e.at(start, column)), ir.IntType(32)(lane))
            keep(column, [vector])
        return b.load(lengths)

    return Lanes(rows.dtype), emit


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


def _panel(step: Step, width: int) -> Any:
    def panel(tile: Any, n_columns: Any, centers: Any, offsets: Any, first: Any, out: Any, slot: Any) -> Any:
        """Sum ``step`` down the columns for the centers at ``offsets[first:]``, into vectors ``out[slot:]``."""

        def emit(e: Emitter, tile: Any, d: Any, centers: Any, offsets: Any, first: Any, out: Any, slot: Any) -> None:
            b, count = e.builder, e.type.count
            starts = [e.at(centers, b.load(e.at(offsets, first, j))) for j in range(width)]
            sums = [cgutils.alloca_once_value(b, e.type(None)) for _ in starts]
            with cgutils.for_range(b, d) as loop:
                column = e.load(e.at(tile, b.mul(loop.index, d.type(count))))
                for start, total in zip(starts, sums, strict=True):
                    b.store(step(e, column, e.splat(b.load(e.at(start, loop.index))), b.load(total)), total)
            for j, total in enumerate(sums):
                e.store(e.at(out, b.mul(slot, d.type(count)), j * count), b.load(total))

        return types.void, emit

    return operation(panel)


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


products = _panel(_product, WIDE)
squares = _panel(_square, WIDE)
few_squares = _panel(_square, NARROW)
sums = _panel(_sum, WIDE)
maxima = _panel(_largest, WIDE)
