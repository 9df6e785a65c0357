"""The modified Bessel function that an unknown phase leaves behind."""

import math

from skylocator.numerics.compiled import inlined
from skylocator.numerics.simd import Number


@inlined
def scaled_i0(y: Number) -> Number:
    """Return `exp(-y) I0(y)` to a relative 3e-4, for `y` from 0 to 2e9.

    Its square is a fitted ratio of polynomials, which is 1 at 0 and falls as `1 / (2 pi y)`.
    """
    above = 1.0 + y * (0.40552 + y * (0.23647 + y * 0.19503))
    below = 1.0 + y * (2.38993 + y * (2.70806 + y * (1.14316 + y * (2 * math.pi * 0.19503))))
    return math.sqrt(above / below)
