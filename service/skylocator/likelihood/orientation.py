"""The integral over inclination and polarization, for one direction.

The wave's axes are turned so that the network's plus and cross responses are orthogonal, with squared lengths
`strong >= weak`. With `u` the cosine of the inclination and `chi` four times the polarization angle, a source has
the circular amplitudes `L = (1 + u)^2 / 4` and `R = (1 - u)^2 / 4`, and

    h_plus = L + R exp(i chi),    h_cross = i (L - R exp(i chi)),
    p^2 = strong |h_plus|^2 + weak |h_cross|^2,
    x = |conj(h_plus) y_plus + conj(h_cross) y_cross|^2 / p^2,

where `y` is the SNR projected on each response. An arrival time enters only through four Stokes parameters:
`|y_plus|^2`, `|y_cross|^2`, and the real and imaginary parts of `2 y_plus conj(y_cross)`.

The orientations with `x` above a level form a disc in the plane of `(R / L) exp(i chi)`. The nodes cover only that
disc, so the same few of them serve at any SNR: one lane for each `u`, and a few spokes of `chi`.
"""

import math

from skylocator.likelihood.distance import leading_powers, read_table
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import inlined
from skylocator.numerics.simd import WIDTH

# The prior favours face-on sources, so the best orientation may be outweighed by one this much lower in x.
_PRIOR_PULL = 8.0
# Orientations and times further down than this in x, which is twice the log likelihood, are left out.
_DEPTH = 14.0


@inlined
def best_face_on(stokes: Floats, time: int, strong: float, weak: float) -> float:
    """Return `x` at the better of the two face-on orientations."""
    return float((stokes[0, time] + stokes[1, time] + abs(stokes[3, time])) / (strong + weak))


@inlined
def cut_level(best_x: float, face_on: float) -> float:
    """Return the value of `x` below which nothing counts."""
    return max(face_on, best_x - _PRIOR_PULL) - _DEPTH


@inlined
def spokes_needed(best_x: float, face_on: float, half_width: float) -> int:
    """Round a whole circle, the peak's width in `chi` is one over its distance from face-on in standard deviations."""
    return 6 if half_width < math.pi else max(4, math.ceil(2.3 * math.sqrt(max(best_x - face_on, 0.0))))


@inlined
def _reach(own: float, other: float, mixed: float) -> float:
    """Return how near the disc comes to one face-on orientation, as a cosine that is 1 when it holds it."""
    if own >= 0:
        return 1.0
    root = math.sqrt(-own / (mixed + math.sqrt(max(mixed * mixed - own * other, 0.0)) + 1e-300))
    return (1 - root) / (1 + root)


@inlined
def bounding_box(
    stokes: Floats, time: int, strong: float, weak: float, level: float
) -> tuple[float, float, complex, float]:
    """Return the range of `u`, and the centre (a phasor) and half-width of `chi`, that hold all `x` above `level`.

    The disc is `left L^2 + right R^2 + 2 L R Re(mixed exp(-i chi)) >= 0`.
    """
    plus, cross = stokes[0, time] - level * strong, stokes[1, time] - level * weak
    left, right = plus + cross - stokes[3, time], plus + cross + stokes[3, time]
    mixed = complex(plus - cross, stokes[2, time])
    size = math.sqrt(mixed.real**2 + mixed.imag**2)
    half_width = math.pi
    if left < 0 and right < 0:
        half_width = math.pi / 2 * math.sqrt(max(1 - math.sqrt(left * right) / (size + 1e-300), 1e-12))
    centre = mixed * (1 / size) if size > 0 else 1 + 0j
    return -_reach(right, left, size), _reach(left, right, size), centre, half_width


@inlined
def _small_phasor(angle: float) -> complex:
    """Return `exp(i angle)` to 1e-6 for an angle up to pi / 4."""
    square = angle * angle
    cos = 1 - square / 2 * (1 - square / 12 * (1 - square / 30 * (1 - square / 56)))
    return complex(cos, math.sqrt(1 - cos * cos))


@inlined
def integrate_orientations(
    stokes: Floats,
    count: int,
    group: int,
    strong: float,
    weak: float,
    box: tuple[float, float, complex, float],
    best_x: float,
    spokes: int,
    table: Floats,
    smooth_prior: bool,
) -> tuple[float, float, float, float]:
    """Return the likelihood over `exp(best_x / 2)`, and the means of distance, its square and `x`.

    The likelihood is summed over the first `count` times of `stokes` and averaged over orientation. Each `group` of
    times shares one distance integral, at its mean `x`. With a `smooth_prior`, which has no edge near the source,
    the spokes share one reading of that integral's table too.
    """
    lowest, highest, centre, half_width = box
    u = lowest + (highest - lowest) / WIDTH * (simd.indices() + 0.5)
    u_squared = u * u
    product = 0.125 * (1.0 - u_squared) * (1.0 - u_squared)
    handedness = -0.5 * u * (1.0 + u_squared)

    # A symmetric peak is sampled a quarter step off its centre, which cancels the leading error of the sum.
    step = 2 * half_width / spokes
    quarter = _small_phasor(step / 4)
    turn = quarter * quarter * quarter * quarter
    phasor = centre * (quarter if spokes % 2 == 0 else quarter.conjugate())
    for _ in range(spokes // 2):
        phasor *= turn.conjugate()

    total = first = second = weighted_x = zero = simd.spread(0.0)
    # The same four sums, and one of p^2, over the nodes for which the table has yet to be read.
    unread = unread_first = unread_second = unread_x = unread_p = zero
    for spoke in range(spokes):
        plus = u_squared + product * (1 + phasor.real)
        cross = u_squared + product * (1 - phasor.real)
        p_squared = plus * strong + cross * weak
        half = 0.5 / p_squared
        plus, cross, linear, circular = plus * half, cross * half, product * phasor.imag * half, handedness * half
        for start in range(0, count, group):
            weight = excess = zero
            for t in range(start, min(start + group, count)):
                exponent = plus * stokes[0, t] - 0.5 * best_x + cross * stokes[1, t]
                exponent = exponent + linear * stokes[2, t] + circular * stokes[3, t]
                likelihood = simd.exp(exponent)
                weight += likelihood
                excess += likelihood * exponent
            x = simd.maximum(best_x + 2.0 * excess / weight, 0.0)
            scale, distance = leading_powers(x, p_squared)
            weight = simd.maximum(weight * scale, 1e-26)
            unread, unread_x, unread_p = unread + weight, unread_x + weight * x, unread_p + weight * p_squared
            unread_first, unread_second = unread_first + weight * distance, unread_second + weight * distance * distance
            if not smooth_prior or spoke == spokes - 1:
                inverse = 1.0 / unread
                factors = read_table(table, unread_x * inverse, unread_p * inverse)
                total, weighted_x = total + factors[0] * unread, weighted_x + factors[0] * unread_x
                first, second = first + factors[1] * unread_first, second + factors[2] * unread_second
                unread = unread_first = unread_second = unread_x = unread_p = zero
        phasor *= turn

    norm = simd.total(total) + 1e-60
    share = max(highest - lowest, 1e-9) / (2 * WIDTH) * step / (2 * math.pi)
    return norm * share, simd.total(first) / norm, simd.total(second) / norm, simd.total(weighted_x) / norm
