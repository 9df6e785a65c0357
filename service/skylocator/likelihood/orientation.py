"""How a source's inclination and polarization fit the data of one direction.

With `u` the cosine of the inclination and `chi` four times the polarization angle in the dominant polarization frame,
a source has the circular amplitudes `L = (1 + u)^2 / 4` and `R = (1 - u)^2 / 4`, and

    h_plus = L + R exp(i chi),    h_cross = i (L - R exp(i chi)),
    p^2 = dominant |h_plus|^2 + subdominant |h_cross|^2,
    s^2 = |conj(h_plus) y_plus + conj(h_cross) y_cross|^2 / p^2.

`p` is its optimal SNR at unit distance and `s` its coherent SNR. The orientations with `s` above a level form a disc
in the plane of `(R / L) exp(i chi)`. Nodes that cover only that disc serve at any SNR.
"""

from typing import NamedTuple

from skylocator.likelihood.projection import Stokes, View
from skylocator.numerics import simd
from skylocator.numerics.compiled import inlined
from skylocator.numerics.simd import Lanes, Number


class Orientations(NamedTuple):
    """One orientation a lane: `p^2`, and the weights of the Stokes parameters in `s^2`."""

    p_squared: Lanes
    plus: Lanes
    cross: Lanes
    linear: Lanes
    circular: Lanes


class Box(NamedTuple):
    """A range of `u`, and one of `chi` as its centre's cosine and sine and its half-width in turns."""

    lowest: Number
    highest: Number
    cos: Number
    sin: Number
    half_width: Number


@inlined
def orient(view: View, u: Lanes, cos_chi: Lanes, sin_chi: Lanes) -> Orientations:
    u_squared = u * u
    # These are 2 L R, |h_plus|^2 and |h_cross|^2.
    product = 0.125 * (1.0 - u_squared) * (1.0 - u_squared)
    plus = u_squared + product * (1.0 + cos_chi)
    cross = u_squared + product * (1.0 - cos_chi)
    p_squared = plus * view.dominant + cross * view.subdominant
    inverse = 1.0 / p_squared
    handedness = -0.5 * u * (1.0 + u_squared)
    return Orientations(p_squared, plus * inverse, cross * inverse, product * sin_chi * inverse, handedness * inverse)


@inlined
def coherent_snr_squared(source: Orientations, stokes: Stokes) -> Lanes:
    powers = source.plus * stokes.plus + source.cross * stokes.cross
    return powers + source.linear * stokes.linear + source.circular * stokes.circular


@inlined
def bounding_box(view: View, stokes: Stokes, level: Lanes) -> Box:
    """Return the box round the orientations whose `s^2` at one time is above a level.

    Their disc is `left L^2 + right R^2 + 2 L R (along cos(chi) + linear sin(chi)) >= 0`.
    """
    plus = stokes.plus - level * view.dominant
    cross = stokes.cross - level * view.subdominant
    left = plus + cross - stokes.circular
    right = plus + cross + stokes.circular
    along = plus - cross + 1e-15
    size = simd.sqrt(along * along + stokes.linear * stokes.linear)
    # A disc that holds neither pole has a half-width of arccos(c), which is at most a quarter turn times sqrt(1 - c).
    half_width = 0.25 * simd.sqrt(simd.maximum(1.0 - simd.sqrt(simd.maximum(left * right, 0.0)) / size, 1e-12))
    half_width = simd.where_positive(simd.maximum(left, right), 0.5, half_width)
    return Box(
        0.0 - _reach(right, left, size), _reach(left, right, size), along / size, stokes.linear / size, half_width
    )


@inlined
def _reach(own: Lanes, other: Lanes, size: Lanes) -> Lanes:
    """Return how near the disc comes to one pole, as a cosine that is 1 when it holds it."""
    root = simd.sqrt(simd.maximum(0.0 - own, 0.0) / (size + simd.sqrt(simd.maximum(size * size - own * other, 0.0))))
    return (1.0 - root) / (1.0 + root)


@inlined
def as_floats(box: Box) -> Box:
    """Return a box whose lanes are all one direction's."""
    largest = simd.largest
    return Box(largest(box.lowest), largest(box.highest), largest(box.cos), largest(box.sin), largest(box.half_width))


@inlined
def turned(box: Box, turns: Lanes) -> tuple[Lanes, Lanes]:
    """Return the cosine and sine of `chi`, at some turns from a box's centre."""
    cos, sin = simd.cos_sin(turns)
    return cos * box.cos - sin * box.sin, sin * box.cos + cos * box.sin


@inlined
def first_polarization(count: int) -> float:
    """Return where the first of `count` evenly spaced nodes in `chi` lies, in steps from the centre.

    They lie a quarter step off it, which cancels the leading error in the sum of a symmetric peak.
    """
    return (0.25 if count % 2 == 0 else -0.25) - count // 2
