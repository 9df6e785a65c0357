"""The integral over orientation and arrival time on one grid of nodes, with one direction in each lane."""

import math
from typing import NamedTuple

import numpy as np

from skylocator.likelihood.distance import IMPOSSIBLE
from skylocator.likelihood.distance_table import SOFTENING, read_quiet, read_table
from skylocator.likelihood.orientation import Box, coherent_snr_squared, first_polarization, orient, turned
from skylocator.likelihood.projection import BEST, CIRCULAR, CROSS, LINEAR, PLUS, Stokes, View
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import inlined
from skylocator.numerics.gauss import gauss_legendre
from skylocator.numerics.simd import Lanes, Number

MOST_INCLINATIONS = 9
# The nodes and weights for each number of inclinations, padded with zeros.
_RULES = np.zeros((MOST_INCLINATIONS + 1, 2, MOST_INCLINATIONS))
for _count in range(1, MOST_INCLINATIONS + 1):
    _RULES[_count, :, :_count] = gauss_legendre(_count)


class Integral(NamedTuple):
    """The log of an integral, and the means of distance and of its square under the integrand."""

    log: Number
    mean: Number
    square: Number


class Grid(NamedTuple):
    """The numbers of nodes in inclination and polarization, and of arrival times.

    Each `group` of times shares one distance integral, at its mean coherent SNR. With `one_reading`, for a table that
    hardly varies, all of the nodes at one inclination share an entry.
    """

    inclinations: int
    polarizations: int
    times: int
    group: int
    one_reading: bool


@inlined
def add(first: Integral, second: Integral) -> Integral:
    top = simd.maximum(first.log, second.log)
    one, other = _share(first.log - top), _share(second.log - top)
    total = one + other
    mean = (one * first.mean + other * second.mean) / total
    return Integral(top + simd.log(total), mean, (one * first.square + other * second.square) / total)


@inlined
def _share(log: Lanes) -> Lanes:
    """Return the exponential, or zero where that would saturate. A prior's far end can make up for 1e-19."""
    return simd.where_positive(log + 40.0, simd.exp(log), 0.0)


@inlined
def kept_stokes(kept: Floats, time: int) -> Stokes:
    rows = kept[time]
    return Stokes(
        simd.load(rows[PLUS], 0), simd.load(rows[CROSS], 0), simd.load(rows[LINEAR], 0), simd.load(rows[CIRCULAR], 0)
    )


@inlined
def integrate_on_grid(view: View, box: Box, grid: Grid, kept: Floats, table: Floats) -> Integral:
    """Return the likelihood ratio, summed over times and averaged over orientation, less the prior's `log_norm`.

    The `BEST` row of `kept` is what to take from each time's `s^2`: the direction's best, or far more for padding.
    """
    step = box.half_width * (2 / grid.polarizations)
    first_cos, first_sin = turned(box, step * first_polarization(grid.polarizations))
    step_cos, step_sin = simd.cos_sin(step)
    # The table's powers are taken relative to those at this softened SNR, which keeps them in single precision.
    scale = view.best + SOFTENING
    total = first = second = zero = simd.like(kept, 0.0)
    # The same sums, and those of s^2 and p^2, over the nodes for which the table has yet to be read.
    unread = unread_first = unread_second = unread_s = unread_p = zero
    nodes, weights = _RULES[grid.inclinations, 0], _RULES[grid.inclinations, 1]
    for inclination in range(grid.inclinations):
        u = box.lowest + (box.highest - box.lowest) * nodes[inclination]
        cos, sin = first_cos, first_sin
        for polarization in range(grid.polarizations):
            source = orient(view, u, cos, sin)
            cos, sin = cos * step_cos - sin * step_sin, sin * step_cos + cos * step_sin
            for start in range(0, grid.times, grid.group):
                weight = shortfall = zero
                for time in range(start, min(start + grid.group, grid.times)):
                    below_best = coherent_snr_squared(source, kept_stokes(kept, time)) - simd.load(kept[time, BEST], 0)
                    # Where the detectors are all but blind, rounding could carry it past the best.
                    below_best = simd.minimum(below_best, 0.0)
                    likelihood = simd.exp(0.5 * below_best)
                    weight += likelihood
                    shortfall += likelihood * below_best
                snr_squared = simd.maximum(view.best + shortfall / weight, 0.0)
                inverse = scale / (snr_squared + SOFTENING)
                distance_squared = source.p_squared * inverse
                distance = simd.sqrt(distance_squared)
                weight = simd.maximum(weight * weights[inclination] * distance_squared * distance * inverse, 1e-17)
                unread += weight
                unread_first += weight * distance
                unread_second += weight * distance_squared
                unread_s += weight * snr_squared
                unread_p += weight * source.p_squared
                if not grid.one_reading or polarization == grid.polarizations - 1:
                    inverse = 1.0 / unread
                    factor, stretch, variance = read_table(table, unread_s * inverse, unread_p * inverse)
                    total += unread * factor
                    first += unread_first * factor * stretch
                    second += unread_second * factor * stretch * stretch * (simd.like(kept, variance) + 1.0)
                    unread = unread_first = unread_second = unread_s = unread_p = zero

    share = simd.maximum(box.highest - box.lowest, 1e-9) * 0.5 * step
    log = 0.5 * view.best + (simd.log(total) + simd.log(share) - 2.5 * simd.log(scale))
    return Integral(log, first / (total * simd.sqrt(scale)), second / total / scale)


@inlined
def integrate_quiet(view: View, table: Floats) -> Integral:
    """Return the part of the prior in which a source is too quiet to show. Its likelihood ratio is 1."""
    zero = 0.0 * view.best
    share = first = second = zero + 1e-15
    nodes, weights = _RULES[4, 0], _RULES[4, 1]
    for inclination in range(4):
        for cos_chi in (-math.sqrt(0.5), math.sqrt(0.5)):
            moments = read_quiet(table, orient(view, zero + nodes[inclination], zero + cos_chi, zero).p_squared)
            share += moments[0] * (weights[inclination] / 2)
            first += moments[1] * (weights[inclination] / 2)
            second += moments[2] * (weights[inclination] / 2)
    return Integral(simd.where_positive(share - 2e-15, simd.log(share), IMPOSSIBLE), first / share, second / share)
