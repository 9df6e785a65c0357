"""Sixteen float32 values as one value inside numba kernels.

LLVM's own vectorizer gives up on the short loops of the likelihood. With this type a kernel is written as scalar
arithmetic and compiles to the widest instructions the processor has. Scalars broadcast, as in NumPy.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from skylocator.numerics.compiled import inlined

WIDTH = 16
Lanes = Any
# An intrinsic is written for the compiler, and called without its first argument.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, WIDTH)
_FAST = ("contract", "reassoc", "nnan", "nsz")


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return the arguments as LLVM values, with scalars spread over the lanes and arrays as data pointers."""
    operands = []
    for kind, value in zip(signature.args, values, strict=True):
        if isinstance(kind, types.Array):
            value = context.make_array(kind)(context, builder, value).data
        elif isinstance(kind, types.Float):
            scalar = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(None), scalar, _INT(0))
            value = _shuffle(builder, first, first, [0] * WIDTH)
        operands.append(value)
    return operands


def _lowered(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature, values))

    return result(*arguments), generate


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, operands, fastmath=_FAST)


def _address(builder: Any, data: Any, index: Any, vector: Any = _FLOATS) -> Any:
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _lowered(_LANES, (left, right), lambda b, x, y: getattr(b, instruction)(x, y, flags=("contract",)))

    def select(left, right):  # type: ignore[no-untyped-def]  # numba compares annotations with the lambda's
        if _LANES in (left, right) and all(isinstance(kind, _LanesType | types.Float) for kind in (left, right)):
            return lambda left, right: apply(left, right)
        return None

    for name in operators:
        overload(name, jit_options={"forceinline": True})(select)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub)
_define_arithmetic("fmul", operator.mul)
_define_arithmetic("fdiv", operator.truediv)


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """Return one float in every lane."""
    return _lowered(_LANES, (value,), lambda b, x: x)


@intrinsic
def indices(_: Any) -> Any:
    """Return 0, 1, 2 and so on."""
    return _lowered(_LANES, (), lambda b: _FLOATS([float(lane) for lane in range(WIDTH)]))


@intrinsic
def at_least(_: Any, lanes: Any, level: Any) -> Any:
    """Return an integer with one bit set for each lane that reaches a level."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", left, right), ir.IntType(WIDTH)), ir.IntType(64))

    return _lowered(types.int64, (lanes, level), emit)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the first lane that `at_least` marked."""
    return _lowered(types.int64, (bits,), lambda b, x: b.cttz(x, cgutils.true_bit))


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return ``array.flat[start : start + WIDTH]`` of a contiguous float32 array. Bounds are not checked."""
    return _lowered(_LANES, (array, start), lambda b, data, index: b.load(_address(b, data, index), align=4))


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write what `load` reads."""

    def emit(builder: Any, data: Any, index: Any, value: Any) -> None:
        builder.store(value, _address(builder, data, index), align=4)

    return _lowered(types.void, (array, start, lanes), emit)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Return the larger of each pair, and `right` where `left` is NaN."""
    return _lowered(_LANES, (left, right), lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Return the smaller of each pair, and `right` where `left` is NaN."""
    return _lowered(_LANES, (left, right), lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return _lowered(_LANES, (lanes,), lambda b, x: _call(b, "sqrt", _FLOATS, x))


overload(math.sqrt, jit_options={"forceinline": True})(lambda x: (lambda x: sqrt(x)) if x == _LANES else None)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""
    zero = ir.FloatType()(0)
    return _lowered(types.float32, (lanes,), lambda b, x: _call(b, "vector.reduce.fadd", zero.type, zero, x))


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """Return the largest lane."""
    return _lowered(types.float32, (lanes,), lambda b, x: _call(b, "vector.reduce.fmax", ir.FloatType(), x))


@intrinsic
def floor(_: Any, lanes: Any) -> Any:
    return _lowered(_LANES, (lanes,), lambda b, x: _call(b, "floor", _FLOATS, x))


@intrinsic
def linear_log2(_: Any, lanes: Any) -> Any:
    """Return log2, exact at powers of two and linear between them: a float's bits, read as a number."""

    def emit(builder: Any, value: Any) -> Any:
        bits = builder.sitofp(builder.bitcast(value, _INTS), _FLOATS)
        return builder.fsub(builder.fmul(bits, _FLOATS([2.0**-23] * WIDTH)), _FLOATS([127.0] * WIDTH))

    return _lowered(_LANES, (lanes,), emit)


@intrinsic
def _power_of_two(_: Any, whole: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        exponent = builder.add(builder.fptosi(value, _INTS), _INTS([127] * WIDTH))
        return builder.bitcast(builder.shl(exponent, _INTS([23] * WIDTH)), _FLOATS)

    return _lowered(_LANES, (whole,), emit)


@intrinsic
def gather_rows(_: Any, table: Any, rows: Any) -> Any:
    """Return the first three columns of a contiguous float32 table of four, at one row for each lane."""

    def emit(builder: Any, data: Any, positions: Any) -> Any:
        starts = builder.shl(builder.fptosi(positions, _INTS), _INTS([2] * WIDTH))
        row = ir.VectorType(ir.FloatType(), 4)
        parts = [
            builder.load(_address(builder, data, builder.extract_element(starts, _INT(lane)), row), align=4)
            for lane in range(WIDTH)
        ]
        while len(parts) > 2:
            joined = list(range(2 * parts[0].type.count))
            parts = [_shuffle(builder, a, b, joined) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        columns = [_shuffle(builder, parts[0], parts[1], list(range(column, 4 * WIDTH, 4))) for column in range(3)]
        return cgutils.pack_array(builder, columns)

    return _lowered(types.UniTuple(_LANES, 3), (table, rows), emit)


@inlined
def step(lanes: Lanes) -> Lanes:
    """Return 1 where a lane is positive, and 0 elsewhere."""
    return minimum(maximum(lanes * 1e38, 0.0), 1.0)


@inlined
def exp(lanes: Lanes) -> Lanes:
    """Return the exponential to a relative 1e-5. It saturates at 2**-64 and 2**64, clear of slow subnormals."""
    octaves = minimum(maximum(lanes * 1.4426950408889634, -64.0), 64.0)
    whole = floor(octaves)
    part = octaves - whole
    series = 1.0000026 + part * (0.69300383 + part * (0.24144276 + part * (0.05201146 + part * 0.01353417)))
    return series * _power_of_two(whole)
