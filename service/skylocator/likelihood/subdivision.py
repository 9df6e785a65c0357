"""The integral over orientation and arrival time by adaptive subdivision, for the directions that one grid gets wrong.

An end of the distance prior cuts a sharp band out of the orientations. An insensitive detector adds a second, tiny
mode, where the others are blind. Cells of 4 by 4 Gauss-Legendre nodes, the worst one halved each time, follow both.
"""

import math
from typing import NamedTuple

import numpy as np

from skylocator.likelihood.distance import IMPOSSIBLE, allowed_snrs, best_exponent, integrate_distance
from skylocator.likelihood.orientation import Box, Orientations, coherent_snr_squared, orient, turned
from skylocator.likelihood.prior import PriorTerms
from skylocator.likelihood.projection import BEST, View, stokes_at
from skylocator.likelihood.quadrature import Integral
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import inlined, kernel, subroutine
from skylocator.numerics.gauss import gauss_legendre
from skylocator.numerics.simd import Lanes

_NODES, _WEIGHTS = gauss_legendre(4)
# Each lane's place in a cell, from 0 to 1, and its share of the cell. Lanes 4 apart differ in inclination.
_IN_U, _IN_CHI, _SHARES = np.repeat(_NODES, 4), np.tile(_NODES, 4), np.outer(_WEIGHTS, _WEIGHTS).ravel()
_MAX_CELLS = 400

# A cell has its ranges of `u` and of `chi` (in turns from the box's centre), its integral, and its likely error.
CELL = np.dtype(
    [
        *((name, float) for name in ("u", "u_width", "chi", "chi_width", "log", "mean", "square", "log_error")),
        ("rougher_in_u", bool),
    ],
    align=True,
)


class Integrand(NamedTuple):
    """One direction's data, and the `times` that count. `box` holds its best orientations, and maybe all that do."""

    sight: View
    box: Box
    beyond_box: bool
    stokes: Floats
    times: Integers
    prior: PriorTerms
    spare: Floats


@kernel
def new_cells() -> np.ndarray:
    return np.empty(_MAX_CELLS, CELL)


@inlined
def orient_in_cell(integrand: Integrand, cell: np.void, in_u: Lanes, in_chi: Lanes) -> Orientations:
    """Return the orientations at fractions of the way across a cell."""
    cos, sin = turned(integrand.box, cell["chi"] + cell["chi_width"] * simd.like(integrand.stokes, in_chi))
    return orient(integrand.sight, cell["u"] + cell["u_width"] * simd.like(integrand.stokes, in_u), cos, sin)


@inlined
def coherent_snr(integrand: Integrand, source: Orientations, index: int) -> Lanes:
    stokes, time = integrand.stokes, integrand.times[index]
    # Where the detectors are all but blind, rounding could carry the ratio past its limits.
    return simd.sqrt(simd.clip(coherent_snr_squared(source, stokes_at(stokes, time)), 0.0, stokes[BEST, time]))


@inlined
def weigh(integrand: Integrand, source: Orientations) -> tuple[Lanes, Lanes, Lanes]:
    """Return the log of the likelihood ratio, summed over times, and the means of distance and of its square."""
    p = simd.sqrt(source.p_squared)
    faintest, loudest = allowed_snrs(integrand.prior, p)
    best = 0.0 * p
    for index in range(len(integrand.times)):
        best = simd.maximum(coherent_snr(integrand, source, index), best)
    top = best_exponent(best, faintest, loudest)
    weight = shortfall = 0.0 * p
    for index in range(len(integrand.times)):
        snr = coherent_snr(integrand, source, index)
        likelihood = simd.exp(best_exponent(snr, faintest, loudest) - top)
        weight += likelihood
        shortfall += likelihood * (best - snr)
    # What is left of the distance integral varies slowly, so the times share it.
    distance = integrate_distance(integrand.prior, best - shortfall / weight, p)
    square = distance.mean * distance.mean * (distance.relative_variance + 1.0)
    return top + simd.log(weight) + distance.log_weight, distance.mean, square


@subroutine
def _integrate_cell(integrand: Integrand, cell: np.void) -> None:
    source = orient_in_cell(integrand, cell, simd.load(_IN_U, 0), simd.load(_IN_CHI, 0))
    log, mean, square = weigh(integrand, source)
    top = simd.largest(log)
    weight = simd.exp(log - top) * simd.like(integrand.stokes, simd.load(_SHARES, 0))
    total, share = simd.total(weight), cell["u_width"] / 2 * cell["chi_width"]
    cell["log"] = top + math.log(total * share)
    cell["mean"] = simd.total(weight * mean) / total
    cell["square"] = simd.total(weight * square) / total

    # A node where the source is always quiet tells of a step, not of a steep peak nearby.
    logs = integrand.spare
    simd.store(logs, 0, simd.where_positive(log - IMPOSSIBLE / 2, log - top, -3.0))
    in_u, in_chi = _roughness(logs, 4, 1), _roughness(logs, 1, 4)
    # A peak between or beyond the nodes rises above them by under a quarter of the roughness along each axis. The
    # rule's relative error is about 1% at a roughness of 5, and grows as its fourth power.
    hidden = (in_u + in_chi) / 4
    if not integrand.beyond_box:
        # The box is under five standard deviations each way, so no point of it is far above the nearest node.
        hidden = min(hidden, 1.0)
    cell["log_error"] = top + hidden + math.log(share * min(max(in_u, in_chi, 0.1) / 16, 1.0) ** 4)
    cell["rougher_in_u"] = in_u > in_chi


@inlined
def _roughness(logs: Floats, along: int, across: int) -> float:
    """Return the largest range of the log integrand along a line of nodes, plus its bend."""
    roughness = 0.0
    for start in range(0, 4 * across, across):
        a, b, c, d = logs[start], logs[start + along], logs[start + 2 * along], logs[start + 3 * along]
        roughness = max(roughness, max(a, b, c, d) - min(a, b, c, d) + abs(a + d - b - c))
    return roughness


@subroutine
def subdivide(integrand: Integrand, floor: float, tolerance: float, cells: np.ndarray) -> tuple[Integral, int]:
    """Return what `integrate_on_grid` does, and the number of cells used.

    Halving stops when no cell's likely error passes both `exp(floor)` and the share `tolerance` of the integral.
    """
    box, count = integrand.box, 0
    # A box of no width still gets its cells.
    lowest = min(1.0 * box.lowest, 1 - 1e-9)
    highest = max(1.0 * box.highest, lowest + 1e-9)
    half = 1.0 * box.half_width
    for u, u_end in ((-1.0, lowest), (lowest, highest), (highest, 1.0)):
        for chi, chi_end in ((-0.5, -half), (-half, 0.0), (0.0, half), (half, 0.5)):
            is_in_box = u == lowest and -half <= chi < half
            if u < u_end and chi < chi_end and (is_in_box or integrand.beyond_box):
                cell = cells[count]
                cell["u"], cell["u_width"] = u, u_end - u
                cell["chi"], cell["chi_width"] = chi, chi_end - chi
                _integrate_cell(integrand, cell)
                count += 1

    whole = _sum_cells(cells, count)
    while count < len(cells):
        worst = cells[0]
        for index in range(count):
            if cells[index]["log_error"] > worst["log_error"]:
                worst = cells[index]
        if worst["log_error"] < max(whole.log + math.log(tolerance), floor):
            break
        _halve(worst, cells[count])
        _integrate_cell(integrand, worst)
        _integrate_cell(integrand, cells[count])
        count += 1
        # The sum only sets the tolerance, so it is renewed now and then.
        if count % 4 == 0:
            whole = _sum_cells(cells, count)
    return _sum_cells(cells, count), count


@inlined
def _halve(cell: np.void, other: np.void) -> None:
    if cell["rougher_in_u"]:
        cell["u_width"] /= 2
        other["u"], other["chi"] = cell["u"] + cell["u_width"], cell["chi"]
    else:
        cell["chi_width"] /= 2
        other["u"], other["chi"] = cell["u"], cell["chi"] + cell["chi_width"]
    other["u_width"], other["chi_width"] = cell["u_width"], cell["chi_width"]


@inlined
def _sum_cells(cells: np.ndarray, count: int) -> Integral:
    top = -math.inf
    for index in range(count):
        top = max(top, cells[index]["log"])
    total = first = second = 0.0
    for index in range(count):
        cell = cells[index]
        if cell["log"] >= top - 12:
            weight = math.exp(cell["log"] - top)
            total += weight
            first += weight * cell["mean"]
            second += weight * cell["square"]
    return Integral(top + math.log(total), first / total, second / total)
