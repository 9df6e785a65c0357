"""Draws of direction, orientation, arrival time and distance from the posterior of one template."""

import math
from typing import NamedTuple

import numpy as np

from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.distance import allowed_snrs, best_exponent, snr_density, snr_window
from skylocator.likelihood.integration import Model, blocks_above, isolate
from skylocator.likelihood.orientation import orient, turned
from skylocator.likelihood.prior import log_shape
from skylocator.likelihood.projection import CROSS, PLUS, Workspace, face, new_workspace
from skylocator.likelihood.subdivision import Integrand, coherent_snr, new_cells, orient_in_cell, subdivide, weigh
from skylocator.numerics import simd
from skylocator.numerics.arrays import Complexes, Floats, Integers
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import WIDTH, Lanes
from skylocator.sky import healpix
from skylocator.sky.mesh import floor_below

# A draw needs only cells in which sixteen candidates can follow the integrand, not an exact sum.
_TOLERANCE = 0.5
_UNIFORMS = 7


class Draws(NamedTuple):
    """Unit vectors, distances in Mpc, and arrival times at the loudest detector in seconds from its peak.

    `responses` (draws, detectors) are the complex SNRs at the prior's reach, up to a common phase.
    """

    directions: Floats
    cos_inclination: Floats
    time: Floats
    distance: Floats
    responses: Complexes


def spread_rows(rng: np.random.Generator, weights: Floats, count: int) -> Integers:
    """Return rows in proportion to their weights, evenly spaced along the running total, in a random order."""
    running = np.cumsum(weights)
    rows = np.searchsorted(running[:-1], (np.arange(count) + rng.random()) * running[-1] / count, "right")
    return rng.permutation(rows)


def draw(
    rng: np.random.Generator,
    likelihood: CoherentLikelihood,
    uniq: Integers,
    log_density: Floats,
    count: int,
    group: int = 1,
) -> Draws:
    """Draw from a likelihood whose log on a mesh is given.

    Each `group` of draws shares a pixel, and the costly cells of one direction in it.
    """
    top = log_density.max()
    weights = np.exp(np.maximum(log_density - top, -100)) * healpix.areas(uniq)
    pixels = np.repeat(uniq[spread_rows(rng, weights, -(-count // group))], group)[:count]
    shifts = 2 * (healpix.DEEPEST_ORDER - healpix.orders(pixels))
    directions = healpix.centres((pixels << shifts) + rng.integers(1 << shifts))
    uniforms = rng.random((count, _UNIFORMS))
    (cos_inclination, steps, distance), responses = _draw(
        likelihood.model, directions[::group].copy(), group, floor_below(top), uniforms
    )
    middle = len(likelihood.snrs.table.ceiling) // 2
    time = (steps - middle + rng.uniform(-0.5, 0.5, count)) * likelihood.snrs.time_step
    return Draws(directions, cos_inclination, time, distance * likelihood.prior.reach, responses)


@kernel
def _draw(model: Model, directions: Floats, group: int, floor: float, uniforms: Floats) -> tuple[Floats, Complexes]:
    values = np.empty((3, len(uniforms)))
    responses = np.empty((len(uniforms), len(model.detectors.tensors)), np.complex128)
    blocks = blocks_above(model, floor)
    work, cells = new_workspace(model.detectors, len(blocks)), new_cells()
    logs = np.empty(max(len(cells), len(work.times)))
    for number in range(len(directions)):
        lane = number % WIDTH
        if lane == 0:
            face(model.detectors, directions, number, work)
        rows = range(number * group, min((number + 1) * group, len(uniforms)))
        _draw_group(model, blocks, lane, rows, uniforms, work, cells, logs, values, responses)
    return values, responses


@inlined
def _draw_group(
    model: Model, blocks: Integers, lane: int, rows: range, uniforms: Floats, work: Workspace, cells: np.ndarray,
    logs: Floats, values: Floats, responses: Complexes,
) -> None:  # fmt: skip
    integrand = isolate(model, blocks, lane, work)
    count = subdivide(integrand, -math.inf, _TOLERANCE, cells)[1]
    for row in rows:
        source = _draw_one(integrand, uniforms[row], cells[:count], logs)
        values[0, row] = source.cos_inclination
        values[1, row] = blocks[source.column // WIDTH] + source.column % WIDTH
        values[2, row] = source.distance
        left, right = (1 + source.cos_inclination) ** 2 / 4, (1 - source.cos_inclination) ** 2 / 4 * source.phasor
        for k in range(responses.shape[1]):
            plus, cross = work.responses[k, PLUS, lane], work.responses[k, CROSS, lane]
            responses[row, k] = plus * (left + right) + 1j * cross * (left - right)


class _Source(NamedTuple):
    """`phasor` is `exp(i chi)`, and `column` the arrival time's place in the Stokes parameters."""

    cos_inclination: float
    phasor: complex
    column: int
    distance: float


@inlined
def _draw_one(integrand: Integrand, random: Floats, cells: np.ndarray, logs: Floats) -> _Source:
    """Draw a cell, then an orientation in it, then a time at that orientation, then a distance."""
    count = len(cells)
    for index in range(count):
        logs[index] = cells[index]["log"]
    u, cos, sin = _draw_orientation(integrand, cells[_pick(logs[:count], random[0])], random, logs)
    source = orient(
        integrand.sight,
        simd.like(integrand.stokes, u),
        simd.like(integrand.stokes, cos),
        simd.like(integrand.stokes, sin),
    )
    p = simd.sqrt(source.p_squared)
    faintest, loudest = allowed_snrs(integrand.prior, p)
    for index in range(len(integrand.times)):
        logs[index] = simd.largest(best_exponent(coherent_snr(integrand, source, index), faintest, loudest))
    index = _pick(logs[: len(integrand.times)], random[4])
    distance = _draw_distance(integrand, coherent_snr(integrand, source, index), p, random, logs)
    return _Source(u, complex(cos, sin), integrand.times[index], distance)


@inlined
def _pick(logs: Floats, uniform: float) -> int:
    """Return an index in proportion to the exponentials of logs, which are overwritten."""
    top, total = -math.inf, 0.0
    for log in logs:
        top = max(top, log)
    for index in range(len(logs)):
        # Below exp(-20), an exponential is not worth its time.
        total += math.exp(logs[index] - top) if logs[index] - top > -20 else 0.0
        logs[index] = total
    index = 0
    while logs[index] < uniform * total:
        index += 1
    return index


@inlined
def _draw_orientation(integrand: Integrand, cell: np.void, random: Floats, logs: Floats) -> tuple[float, float, float]:
    """Return `u`, and the cosine and sine of `chi`: one of a lattice of candidates that is shifted at random."""
    in_u = (simd.indices() + random[1]) * (1 / WIDTH)
    in_chi = simd.indices() * (7 / WIDTH) + random[2]
    in_chi = in_chi - simd.floor(in_chi)
    simd.store(logs, 0, weigh(integrand, orient_in_cell(integrand, cell, in_u, in_chi))[0])
    lane = _pick(logs[:WIDTH], random[3])
    turns = cell["chi"] + cell["chi_width"] * ((lane * 7 / WIDTH + random[2]) % 1)
    cos, sin = turned(integrand.box, simd.like(integrand.stokes, turns))
    return cell["u"] + cell["u_width"] * (lane + random[1]) / WIDTH, 1.0 * simd.largest(cos), 1.0 * simd.largest(sin)


@inlined
def _draw_distance(integrand: Integrand, s: Lanes, p: Lanes, random: Floats, logs: Floats) -> float:
    prior = integrand.prior
    faintest, loudest = allowed_snrs(prior, p)
    best, low, high = snr_window(s, faintest, loudest)
    a = simd.maximum(low + (high - low) * ((simd.indices() + random[5]) * (1 / WIDTH)), faintest)
    simd.store(logs, 0, simd.log(snr_density(prior, s, p, a, best, log_shape(prior, p / best))))
    lane = _pick(logs[:WIDTH], random[6])
    simd.store(logs, 0, simd.clip(p / a, prior.nearest, prior.furthest))
    return float(logs[lane])
