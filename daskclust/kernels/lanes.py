"""A 64-byte vector for Numba: 16 float32 or 8 float64 lanes.

It is an LLVM vector type, so it becomes one AVX-512 register, two of AVX2, or four of NEON or SSE.
Arrays are addressed by flat position, whatever their number of dimensions.
"""

import copy
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

BYTES = 64


class Lanes(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


def vector_type(dtype: types.Float) -> ir.VectorType:
    return ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), 8 * BYTES // dtype.bitwidth)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, vector_type(lanes.dtype))


class Emitter:
    """Writes vector instructions of one element type."""

    def __init__(self, context: Any, builder: ir.IRBuilder, dtype: types.Float) -> None:
        self.context, self.builder, self.type = context, builder, vector_type(dtype)
        self.bits = dtype.bitwidth

    def data(self, array_type: types.Array, array: ir.Value) -> ir.Value:
        return self.context.make_array(array_type)(self.context, self.builder, array).data

    def at(self, pointer: ir.Value, *offsets: "ir.Value | int") -> ir.Value:
        for offset in offsets:
            pointer = self.builder.gep(pointer, [cgutils.intp_t(offset) if isinstance(offset, int) else offset])
        return pointer

    def load(self, pointer: ir.Value, count: int | None = None) -> ir.Value:
        wanted = ir.VectorType(pointer.type.pointee, count or self.type.count)
        return self.builder.load(self.builder.bitcast(pointer, wanted.as_pointer()), align=4)

    def store(self, pointer: ir.Value, value: ir.Value) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def shuffle(self, a: ir.Value, b: ir.Value, picks: list[int]) -> ir.Value:
        return self.builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks))

    def splat(self, scalar: ir.Value) -> ir.Value:
        first = self.builder.insert_element(self.type(None), scalar, ir.IntType(32)(0))
        return self.shuffle(first, first, [0] * self.type.count)

    def call(self, name: str, *vectors: ir.Value) -> ir.Value:
        signature = ir.FunctionType(self.type, [self.type] * len(vectors))
        name = f"llvm.{name}.v{self.type.count}f{self.bits}"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), vectors)

    def if_less(self, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.fcmp_ordered("<", a, b), then, otherwise)


def operation(typing: Callable[..., Any]) -> Any:
    """Make an intrinsic from a function of Numba types that returns ``(result type, emit)``.

    ``emit(emitter, *arguments)`` gets each array as a pointer to its data, and each integer as ``intp``.
    The first argument sets the element type.
    """

    def define(_: Any, arguments: Any) -> Any:
        given = [types.intp if isinstance(t, types.Integer) else t for t in arguments]
        result, emit = typing(*arguments)

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
            emitter = Emitter(context, builder, arguments[0].dtype)
            values = [
                emitter.data(t, v) if isinstance(t, types.Array) else v
                for t, v in zip(given, cgutils.unpack_tuple(builder, packed[0]), strict=True)
            ]
            return emit(emitter, *values)

        return result(types.StarArgTuple.from_types(given)), generate

    def variadic(context: Any, *arguments: Any) -> Any:
        return define(context, arguments)

    variadic.__name__, variadic.__doc__ = typing.__name__, typing.__doc__
    return intrinsic(variadic)


def outlined(emit: Callable[..., None]) -> Callable[..., None]:
    """Emit a loop as a function of its own. Inside a long kernel, LLVM spills its registers to memory."""

    def call(e: Emitter, *values: ir.Value) -> None:
        module, signature = e.builder.module, ir.FunctionType(ir.VoidType(), [value.type for value in values])
        function = ir.Function(module, signature, module.get_unique_name("loop"))
        function.linkage = "internal"
        function.attributes.add("noinline")
        function.attributes.add("optsize")  # unrolling would spill them too
        inner = copy.copy(e)
        inner.builder = ir.IRBuilder(function.append_basic_block())
        emit(inner, *function.args)
        inner.builder.ret_void()
        e.builder.call(function, values)

    return call


@operation
def width(like: Any) -> Any:
    """The number of lanes, as a constant."""
    return types.intp, lambda e, _: cgutils.intp_t(e.type.count)


@operation
def load(array: Any, position: Any) -> Any:
    return Lanes(array.dtype), lambda e, data, i: e.load(e.at(data, i))


@operation
def store(array: Any, position: Any, value: Any) -> Any:
    return types.void, lambda e, data, i, v: e.store(e.at(data, i), v)


@operation
def splat(like: Any, scalar: Any) -> Any:
    """``scalar`` in every lane, in the element type of ``like``."""
    source = types.intp if isinstance(scalar, types.Integer) else scalar
    return Lanes(like.dtype), lambda e, _, x: e.splat(e.context.cast(e.builder, x, source, like.dtype))


@operation
def if_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then if a < b else otherwise``."""
    return a, Emitter.if_less


@operation
def any_less(a: Any, b: Any) -> Any:
    def emit(e: Emitter, x: ir.Value, y: ir.Value) -> ir.Value:
        mask = e.builder.bitcast(e.builder.fcmp_ordered("<", x, y), ir.IntType(e.type.count))
        return e.builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean, emit


@operation
def absolute(a: Any) -> Any:
    return a, lambda e, x: e.call("fabs", x)


@operation
def sqrt(a: Any) -> Any:
    return a, lambda e, x: e.call("sqrt", x)


def _overload(python: Callable[..., Any], instruction: str) -> None:
    def arithmetic(a: Any, b: Any) -> Any:
        return a, lambda e, x, y: getattr(e.builder, instruction)(x, y)

    apply = operation(arithmetic)

    @overload(python)
    def on_lanes(a, b):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, Lanes) else None


_overload(operator.add, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")
_overload(operator.truediv, "fdiv")
