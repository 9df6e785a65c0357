"""Cubic interpolation on an even grid."""

from skylocator.numerics.compiled import inlined
from skylocator.numerics.simd import Number


@inlined
def cubic_weights(t: Number) -> tuple[Number, Number, Number, Number]:
    """Return the weights of the samples at -1, 0, 1 and 2, for the value at `t`."""
    inner, outer = t * (t - 1.0), (t + 1.0) * (t - 2.0)
    return inner * (2.0 - t) * (1 / 6), outer * (t - 1.0) * 0.5, outer * t * -0.5, inner * (t + 1.0) * (1 / 6)
