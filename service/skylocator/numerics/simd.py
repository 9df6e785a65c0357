"""Sixteen floats as one value inside numba kernels.

LLVM's own vectorizer gives up on the short loops of the likelihood. With this type a kernel is written as scalar
arithmetic and compiles to the widest instructions the processor has. Scalars broadcast, and take the lanes' precision.
Lanes are single precision unless they come from an array of doubles, or meet lanes that did.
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
# A float or lanes.
Number = Any
# An intrinsic is written for the compiler, and called without its first argument.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, WIDTH)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_FAST = ("contract", "reassoc", "nnan", "nsz")


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype = dtype


_SINGLE, _DOUBLE = _LanesType(types.float32), _LanesType(types.float64)


def _widest(*kinds: Any) -> Any:
    return _DOUBLE if _DOUBLE in kinds else _SINGLE


def _vector(kind: Any) -> Any:
    return _DOUBLES if kind == _DOUBLE else _FLOATS


register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _vector(kind)))


@extending.lower_cast(_LanesType, _LanesType)  # type: ignore[untyped-decorator]
def _change_precision(_: Any, builder: Any, old: Any, new: Any, value: Any) -> Any:
    return builder.fpext(value, _DOUBLES) if new == _DOUBLE else builder.fptrunc(value, _FLOATS)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _operand(context: Any, builder: Any, kind: Any, value: Any, precision: Any) -> Any:
    """Return an argument as an LLVM value: floats as lanes of one precision, and an array as its data pointer."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.Float):
        scalar = context.cast(builder, value, kind, precision.dtype)
        first = builder.insert_element(_vector(precision)(None), scalar, _INT(0))
        return _shuffle(builder, first, first, [0] * WIDTH)
    return context.cast(builder, value, kind, precision) if isinstance(kind, _LanesType) else value


def _lowered(
    arguments: tuple[Any, ...], emit: Callable[..., Any], result: Any = None, precision: Any = None
) -> tuple[Any, Any]:
    """Return an intrinsic's signature and code. By default it works in its widest lanes, and returns the like."""
    precision = precision or _widest(*arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_operand(context, builder, kind, value, precision) for kind, value in pairs))

    return (result or precision)(*arguments), generate


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    bits = 64 if operands[-1].type == _DOUBLES else 32
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f{bits}")
    return builder.call(function, operands, fastmath=_FAST)


def _address(builder: Any, data: Any, index: Any, count: int = WIDTH) -> Any:
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(data.type.pointee, count).as_pointer())


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _lowered((left, right), lambda b, x, y: getattr(b, instruction)(x, y, flags=("contract",)))

    def select(left, right):  # type: ignore[no-untyped-def]  # numba compares annotations with the lambda's
        kinds = {left, right}
        if kinds & {_SINGLE, _DOUBLE} and all(isinstance(kind, _LanesType | types.Float) for kind in kinds):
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
    """Return one float in every lane, or lanes rounded to single precision."""
    return _lowered((value,), lambda b, x: x, precision=_SINGLE)


@intrinsic
def like(_: Any, array: Any, value: Any) -> Any:
    """Return a float or lanes as lanes of an array's precision."""
    return _lowered((array, value), lambda b, data, x: x, precision=_LanesType(array.dtype))


@intrinsic
def indices(_: Any) -> Any:
    """Return 0, 1, 2 and so on."""
    return _lowered((), lambda b: _FLOATS([float(lane) for lane in range(WIDTH)]))


@intrinsic
def at_least(_: Any, lanes: Any, level: Any) -> Any:
    """Return an integer with one bit set for each lane that reaches a level."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", left, right), ir.IntType(WIDTH)), ir.IntType(64))

    return _lowered((lanes, level), emit, types.int64)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the first lane that `at_least` marked."""
    return _lowered((bits,), lambda b, x: b.cttz(x, cgutils.true_bit), types.int64)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return ``array.flat[start : start + WIDTH]`` of a contiguous array. Bounds are not checked."""

    def emit(builder: Any, data: Any, index: Any) -> Any:
        return builder.load(_address(builder, data, index), align=4)

    return _lowered((array, start), emit, precision=_LanesType(array.dtype))


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write what `load` reads."""

    def emit(builder: Any, data: Any, index: Any, value: Any) -> None:
        builder.store(value, _address(builder, data, index), align=4)

    return _lowered((array, start, lanes), emit, types.void, _LanesType(array.dtype))


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Return the larger of each pair, and `right` where `left` is NaN."""
    return _lowered((left, right), lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Return the smaller of each pair, and `right` where `left` is NaN."""
    return _lowered((left, right), lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def where_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, value: Any, first: Any, second: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", value, value.type(None)), first, second)

    return _lowered((test, then, otherwise), emit)


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return _lowered((lanes,), lambda b, x: _call(b, "sqrt", x.type, x))


@intrinsic
def floor(_: Any, lanes: Any) -> Any:
    return _lowered((lanes,), lambda b, x: _call(b, "floor", x.type, x))


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""
    return _lowered(
        (lanes,), lambda b, x: _call(b, "vector.reduce.fadd", x.type.element, x.type.element(0), x), lanes.dtype
    )


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """Return the largest lane."""
    return _lowered((lanes,), lambda b, x: _call(b, "vector.reduce.fmax", x.type.element, x), lanes.dtype)


@intrinsic
def linear_log2(_: Any, lanes: Any) -> Any:
    """Return log2, exact at powers of two and linear between them: a single-precision float's bits, as a number."""

    def emit(builder: Any, value: Any) -> Any:
        bits = builder.sitofp(builder.bitcast(value, _INTS), _FLOATS)
        return builder.fsub(builder.fmul(bits, _FLOATS([2.0**-23] * WIDTH)), _FLOATS([127.0] * WIDTH))

    return _lowered((lanes,), emit, precision=_SINGLE)


@intrinsic
def _power_of_two(_: Any, whole: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        exponent = builder.add(builder.fptosi(value, _INTS), _INTS([127] * WIDTH))
        return builder.bitcast(builder.shl(exponent, _INTS([23] * WIDTH)), _FLOATS)

    return _lowered((whole,), emit, precision=_SINGLE)


@intrinsic
def gather_rows(_: Any, table: Any, rows: Any) -> Any:
    """Return the first three columns of a contiguous float32 table of four, at one row for each lane."""

    def emit(builder: Any, data: Any, positions: Any) -> Any:
        starts = builder.shl(builder.fptosi(positions, _INTS), _INTS([2] * WIDTH))
        parts = [
            builder.load(_address(builder, data, builder.extract_element(starts, _INT(lane)), 4), align=4)
            for lane in range(WIDTH)
        ]
        while len(parts) > 2:
            joined = list(range(2 * parts[0].type.count))
            parts = [_shuffle(builder, a, b, joined) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        columns = [_shuffle(builder, parts[0], parts[1], list(range(column, 4 * WIDTH, 4))) for column in range(3)]
        return cgutils.pack_array(builder, columns)

    return _lowered((table, rows), emit, types.UniTuple(_SINGLE, 3), _SINGLE)


@inlined
def clip(lanes: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return minimum(maximum(lanes, low), high)


@inlined
def exp(lanes: Lanes) -> Lanes:
    """Return the exponential to a relative 1e-5. It saturates at 2**-64 and 2**64, clear of slow subnormals."""
    octaves = clip(spread(lanes) * (1 / math.log(2)), -64.0, 64.0)
    whole = floor(octaves)
    part = octaves - whole
    # The polynomial of degree four that is closest to 2**part.
    series = 1.0000026 + part * (0.69300383 + part * (0.24144276 + part * (0.05201146 + part * 0.01353417)))
    return series * _power_of_two(whole)


@inlined
def log(lanes: Lanes) -> Lanes:
    """Return the logarithm of positive numbers, in single precision."""
    whole = floor(linear_log2(lanes) + 0.5)
    near_one = spread(lanes) * _power_of_two(0.0 - whole)
    # log(y) = 2 artanh((y - 1) / (y + 1)), whose argument is here at most 1 / 5.
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square = ratio * ratio
    return whole * math.log(2) + ratio * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inlined
def cos_sin(turns: Lanes) -> tuple[Lanes, Lanes]:
    """Return the cosine and sine of angles given in turns. They are right to 1e-6, and their squares sum to 1."""
    quarter = (turns - floor(turns + 0.5)) * (math.pi / 2)
    square = quarter * quarter
    sin = quarter * (
        1.0 - square * (1 / 6) * (1.0 - square * (1 / 20) * (1.0 - square * (1 / 42) * (1.0 - square * (1 / 72))))
    )
    cos = sqrt(1.0 - sin * sin)
    for _ in range(2):
        cos, sin = cos * cos - sin * sin, 2.0 * cos * sin
    return cos, sin


# This lets one function serve both floats and lanes.
overload(math.sqrt, jit_options={"forceinline": True})(
    lambda x: (lambda x: sqrt(x)) if x in (_SINGLE, _DOUBLE) else None
)
