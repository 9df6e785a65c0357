"""How much care each direction gets, and the kernels that give it.

An upper limit on a direction's likelihood is compared with the caller's floor, and the headroom between them sets the
grid. Levels and depths are in the squared coherent SNR, which is twice the log likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from skylocator.likelihood.distance import log_upper_limit
from skylocator.likelihood.distance_table import SOFTENING, read_table
from skylocator.likelihood.envelope import envelope
from skylocator.likelihood.orientation import Box, as_floats, bounding_box
from skylocator.likelihood.prior import PriorTerms
from skylocator.likelihood.projection import (
    BEST,
    Detectors,
    View,
    Workspace,
    effective_times,
    face,
    first_time_at,
    keep_times,
    live_blocks,
    new_workspace,
    scan_times,
    stokes_at,
)
from skylocator.likelihood.quadrature import (
    MOST_INCLINATIONS,
    Grid,
    Integral,
    add,
    integrate_on_grid,
    integrate_quiet,
    kept_stokes,
)
from skylocator.likelihood.subdivision import Integrand, new_cells, subdivide
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import inlined, kernel, subroutine
from skylocator.numerics.simd import WIDTH, Lanes

# The prior favours face-on sources, so the best orientation may be outweighed by one this much lower.
_PRIOR_PULL = 8.0
# Orientations and times further down than this are left out.
_DEPTH = 14.0
# The most that the prior can outweigh. If one detector is 1000 times less sensitive than another, the mode in which
# the other is blind has 1e-15 of the prior, and that is 69.
_GREATEST_PULL = 100.0
# Below this network SNR the distance integral varies too much for all of the arrival times to share it.
_FAINT_SNR = 6.0
# Below this level the default prior's far end is blurred enough for the table.
_BLURRED = 100.0
# The upper limit is some exp(6) too high. Below the first headroom a sum may be off by a half, and below the second
# by a tenth.
_ROUGH, _MODEST = 2.0, 8.0
# Subdivision's estimates of its errors are cautious. At this tolerance its sum is good to about 1%.
_TOLERANCE = 0.03


class Model(NamedTuple):
    """What the kernels read. Distances are in units of the prior's reach.

    `log_time_share` is the log of each arrival time's prior probability, and `largest_p_squared` the squared SNR at
    unit distance that no source can pass.
    """

    detectors: Detectors
    prior: PriorTerms
    table: Floats
    is_default_prior: bool
    has_own_limits: bool
    network_snr: float
    log_time_share: float
    largest_p_squared: float


@inlined
def _limit_anywhere(model: Model, snr_squared: float) -> float:
    """Return an upper limit on the log of what one arrival time adds, in any direction."""
    lanes = simd.like(model.detectors.positions, snr_squared)
    p_squared = simd.spread(model.largest_p_squared)
    return float(simd.largest(log_upper_limit(model.prior, lanes, p_squared, model.log_time_share)))


@kernel
def blocks_above(model: Model, floor: float) -> Integers:
    """Return the blocks of arrival times outside which no time can add `exp(floor)` to any direction."""
    ceiling = model.detectors.snrs.ceiling
    low, high = 0.0, ceiling.max()
    while high - low > 0.5:
        middle = (low + high) / 2
        if _limit_anywhere(model, middle) < floor:
            low = middle
        else:
            high = middle
    return live_blocks(ceiling, low)


@kernel
def ceilings(model: Model, directions: Floats, radii: Floats, floor: float) -> Floats:
    limits = np.zeros(len(directions) + WIDTH)
    blocks = blocks_above(model, floor)
    limits[:-WIDTH] = envelope(directions, radii, model.detectors.positions, model.detectors.snrs, blocks)
    # A peak in time is worth one and a half steps, or up to four where only some of the detectors make it.
    p_squared, log_time_share = simd.spread(model.largest_p_squared), model.log_time_share + math.log(4)
    for start in range(0, len(directions), WIDTH):
        simd.store(limits, start, log_upper_limit(model.prior, simd.load(limits, start), p_squared, log_time_share))
    return limits[:-WIDTH]


@kernel
def integrate(model: Model, directions: Floats, floor: float) -> Floats:
    """Return rows of the log likelihood ratio, and of the mean and standard deviation of distance."""
    floor = min(max(floor, -1e30), 1e30)
    values, blocks = np.empty((3, len(directions) + WIDTH)), blocks_above(model, floor)
    work, cells = new_workspace(model.detectors, len(blocks)), new_cells()
    for start in range(0, len(directions), WIDTH):
        face(model.detectors, directions, start, work)
        integral = _integrate_lanes(model, blocks, floor, work, cells)
        # A rough sum, or one read from the table's nearest entries, can stray from the prior.
        width = model.prior.furthest - model.prior.nearest
        mean = simd.clip(integral.mean, model.prior.nearest, model.prior.furthest)
        variance = simd.clip(integral.square - integral.mean * integral.mean, 1e-10 * mean * mean, width**2 / 4)
        simd.store(values[0], start, integral.log)
        simd.store(values[1], start, mean)
        simd.store(values[2], start, simd.sqrt(variance))
    return values[:, :-WIDTH]


@inlined
def _integrate_lanes(model: Model, blocks: Integers, floor: float, work: Workspace, cells: np.ndarray) -> Integral:
    view, times = _scan(model, blocks, work)
    log_time_share = simd.log(times) + model.log_time_share
    limit = log_upper_limit(model.prior, view.best, view.dominant + view.subdominant, log_time_share)
    headroom = limit - floor
    is_faint, is_rough = model.network_snr < _FAINT_SNR, simd.largest(headroom) < _ROUGH

    level = _cut_level(simd.maximum(view.face_on, view.face_off), view.best)
    time_level = (
        level - 2.0 if is_faint else view.best - 6.0 if is_rough else simd.maximum(level + 3.0, view.best - 15.0)
    )
    kept = _gather_times(view, time_level, len(blocks), work)
    box = _reach_poles(bounding_box(view, kept_stokes(work.kept, 0), level), view, level)
    inclinations, polarizations = _count_nodes(view, box, simd.largest(headroom), is_faint, model.prior.slope >= 3)
    group = max(3, kept // 6) if is_faint else kept
    grid = Grid(inclinations, polarizations, kept, group, model.is_default_prior and not is_faint)
    integral = integrate_on_grid(view, box, grid, work.kept, model.table)

    log_scale = model.prior.log_norm + model.log_time_share
    doubtful = _meets_an_end(model, view, integral) & simd.at_least(headroom, 0.0)
    doubtful |= _has_second_mode(model, view, level, integral, floor - log_scale)
    if doubtful:
        integral = _subdivide_lanes(model, blocks, doubtful, integral, floor - log_scale, work, cells)
    # The table cannot hold what a far end of the prior takes away, so a rough sum can pass the limit.
    integral = Integral(simd.minimum(integral.log + log_scale, limit), integral.mean, integral.square)
    # The quiet sources add at most 1 to the likelihood ratio.
    return add(integral, integrate_quiet(view, model.table)) if floor < 0 else integral


@inlined
def _scan(model: Model, blocks: Integers, work: Workspace) -> tuple[View, Lanes]:
    """Scan each direction. Return their views, and how many times their best time's upper limit all of them have."""
    spare = work.spare
    for lane in range(WIDTH):
        view = scan_times(model.detectors.snrs, blocks, lane, work)
        for row in range(len(view)):
            spare[row, lane] = view[row]
        # The limit's powers of the SNR take back less than half of its exponential's fall.
        spare[5, lane] = effective_times(work.stokes[lane], len(blocks), view.best, 1 / 4)
    load = simd.load
    return View(load(spare[0], 0), load(spare[1], 0), load(spare[2], 0), load(spare[3], 0), load(spare[4], 0)), load(
        spare[5], 0
    )


@inlined
def _cut_level(pole: Lanes, best: Lanes) -> Lanes:
    """Return the level below which orientations count for nothing, unless they form a second mode."""
    return simd.maximum(pole, best - _PRIOR_PULL) - _DEPTH


@inlined
def _gather_times(view: View, level: Lanes, blocks: int, work: Workspace) -> int:
    """Fill `kept` with each direction's best time and its others above a level. Return the most that any has."""
    bests, levels, kept, most = work.spare[0], work.spare[1], work.kept, 0
    simd.store(bests, 0, view.best)
    simd.store(levels, 0, level)
    for lane in range(WIDTH):
        stokes, times = work.stokes[lane], work.times
        count = keep_times(stokes, blocks, levels[lane], times)
        while most < count:
            # Padding has no signal, and lies 200 below the best.
            for row in range(BEST):
                simd.store(kept[most, row], 0, 0.0)
            simd.store(kept[most, BEST], 0, view.best + 200.0)
            most += 1
        best = 0
        for index in range(count):
            best = index if stokes[BEST, times[index]] >= bests[lane] else best
        times[0], times[best] = times[best], times[0]
        for index in range(count):
            for row in range(BEST):
                kept[index, row, lane] = stokes[row, times[index]]
            kept[index, BEST, lane] = bests[lane]
    return most


@inlined
def _reach_poles(box: Box, view: View, level: Lanes) -> Box:
    """Widen the best time's box to a pole that reaches the level at any time."""
    lowest = simd.where_positive(view.face_off - level, -1.0, box.lowest)
    highest = simd.where_positive(view.face_on - level, 1.0, box.highest)
    half_width = simd.where_positive(simd.maximum(view.face_on, view.face_off) - level, 0.5, box.half_width)
    return Box(lowest, highest, box.cos, box.sin, half_width)


@inlined
def _count_nodes(view: View, box: Box, headroom: float, is_faint: bool, favours_face_on: bool) -> tuple[int, int]:
    """Return the numbers of nodes in inclination and in polarization that the neediest direction wants."""
    if headroom < _ROUGH:
        return 4, 2
    if is_faint or (headroom < _MODEST and favours_face_on):
        return 6, 3
    # Round a whole circle, the peak's width is one over its distance from the pole in standard deviations.
    from_pole = simd.sqrt(simd.maximum(view.best - simd.maximum(view.face_on, view.face_off), 0.0))
    wanted = simd.largest(simd.where_positive(0.5 - box.half_width, 6.0, 2.3 * from_pole))
    return MOST_INCLINATIONS, min(max(4, math.ceil(wanted)), 10)


@inlined
def _meets_an_end(model: Model, view: View, integral: Integral) -> int:
    """Mark the lanes in which an end of the prior is sharp, and near the distances that the grid found."""
    # The table's entries are 3% apart in distance.
    spread = simd.sqrt(simd.maximum(integral.square - integral.mean * integral.mean, 0.0)) + 0.02 * integral.mean
    marked = simd.at_least(integral.mean + 2.5 * spread, model.prior.furthest)
    # Distance has a long tail toward zero, but next to nothing lies below a fifth of its mean.
    marked |= simd.at_least(model.prior.nearest, simd.maximum(integral.mean - 4.0 * spread, 0.2 * integral.mean))
    return int(marked if model.has_own_limits else marked & simd.at_least(view.best, _BLURRED))


@inlined
def _has_second_mode(model: Model, view: View, level: Lanes, integral: Integral, floor: float) -> int:
    """Mark the lanes in which nearly face-on sources outside the box may add a twentieth, and pass the floor."""
    pole = simd.maximum(view.face_on, view.face_off)
    marked = simd.at_least(view.best - pole, _DEPTH)
    if marked:
        # This is their likelihood if they took up a quarter of all orientations, at one arrival time.
        snr_squared, p_squared = simd.minimum(pole, level), view.dominant + view.subdominant
        factor = read_table(model.table, snr_squared, p_squared)[0]
        missed = 0.5 * snr_squared + simd.log(0.25 * factor) + 1.5 * simd.log(p_squared)
        missed = missed - 2.5 * simd.log(simd.maximum(snr_squared, 0.0) + SOFTENING)
        marked &= simd.at_least(missed, simd.maximum(integral.log + math.log(0.05), floor))
    return int(marked)


@inlined
def _subdivide_lanes(
    model: Model, blocks: Integers, lanes: int, integral: Integral, floor: float, work: Workspace, cells: np.ndarray
) -> Integral:
    """Return the integrals with those of the marked lanes worked out again."""
    results = work.spare[5:]
    for row in range(3):
        simd.store(results[row], 0, integral[row])
    while lanes:
        lane = simd.lowest_bit(lanes)
        lanes &= lanes - 1
        better, _ = subdivide(isolate(model, blocks, lane, work), floor, _TOLERANCE, cells)
        for row in range(3):
            results[row, lane] = better[row]
    return Integral(simd.load(results[0], 0), simd.load(results[1], 0), simd.load(results[2], 0))


@subroutine
def isolate(model: Model, blocks: Integers, lane: int, work: Workspace) -> Integrand:
    """Return one lane's direction, with every time and orientation that it can need."""
    view, stokes = scan_times(model.detectors.snrs, blocks, lane, work), work.stokes[lane]
    pole = max(view.face_on, view.face_off)
    level = _cut_level(simd.like(stokes, pole), view.best)
    box = bounding_box(view, stokes_at(stokes, first_time_at(stokes, len(blocks), view.best)), level)
    beyond_box = model.has_own_limits or _DEPTH < view.best - pole < _GREATEST_PULL
    # An end of the prior flattens the peak in time, so that goes twice as deep.
    deepest = max(pole, view.best - _GREATEST_PULL) - 2 * _DEPTH if beyond_box else simd.largest(level)
    times = work.times[: keep_times(stokes, len(blocks), deepest, work.times)]
    return Integrand(
        view, as_floats(_reach_poles(box, view, level)), beyond_box, stokes, times, model.prior, work.spare[0]
    )
