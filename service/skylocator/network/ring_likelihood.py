"""The coarse coherent likelihood that the `ring` features hold.

Trained models depend on every number that this gives, so its rules and constants never change: a better likelihood
needs a new feature set. It shares with `likelihood` only the exact geometry, which has nothing to tune. Its prior is
uniform in volume, out to where the most sensitive detector sees a face-on, overhead source at SNR 4.
"""

import math
from functools import cache

import numpy as np

from skylocator.likelihood.orientation import (
    Box,
    as_floats,
    bounding_box,
    coherent_snr_squared,
    first_polarization,
    orient,
    turned,
)
from skylocator.likelihood.projection import (
    CIRCULAR,
    CROSS,
    PLUS,
    Detectors,
    View,
    face,
    first_time_at,
    keep_times,
    live_blocks,
    new_workspace,
    scan_times,
    stokes_at,
)
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.bessel import scaled_i0
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import WIDTH, Lanes
from skylocator.signal.observation import Observation
from skylocator.signal.resampling import ResampledSnr

# Depths in squared coherent SNR below the best direction so far. Past the first, a direction is only estimated. Past
# the second it gets two nodes in polarization, and past the third an arrival time is left out.
_ESTIMATED, _SLIGHT, _WORTH_A_TIME = 30.0, 20.0, 24.0
# Runs of directions are visited in steps of this prime, so that a good one turns up early.
_SCRAMBLE = 2_147_483_647
# The distance table has 16 entries an octave, over log2(s^2 + 4) from 2 to 20 and log2(p^2) from -20 to 20.
_ROWS, _COLUMNS = 18 * 16, 40 * 16


def resample_for_ring(observation: Observation) -> ResampledSnr:
    window = observation.half_window
    time_step = max(min(1.7 * observation.timing_error, window / 8), window / 4096)
    fine_rate = observation.fastest_rotation * math.sqrt(max(observation.network_snr, 4)) / 0.9
    return ResampledSnr.of(observation, time_step, math.ceil(time_step * fine_rate), 1.0, np.float32)


def ring_likelihood(observation: Observation, snrs: ResampledSnr, sensitivities: Floats, directions: Floats) -> Floats:
    """Return log likelihoods up to a constant of the event, for sensitivities whose largest is 1."""
    tensors = observation.tensors * 4 * sensitivities[:, None, None]
    detectors = Detectors(observation.positions, tensors, snrs.table)
    return _evaluate(detectors, directions, observation.network_snr < 6, _distance_table())


@kernel
def _evaluate(detectors: Detectors, directions: Floats, is_faint: bool, table: Floats) -> Floats:
    blocks = live_blocks(detectors.snrs.ceiling, -math.inf)
    logs, work = np.empty(len(directions)), new_workspace(detectors, len(blocks))
    best_log = best_snr_squared = -math.inf
    runs = math.ceil(len(directions) / WIDTH)
    for turn in range(runs):
        start = turn * _SCRAMBLE % runs * WIDTH
        face(detectors, directions, start, work)
        for lane in range(min(WIDTH, len(directions) - start)):
            view = scan_times(detectors.snrs, blocks, lane, work)
            if view.best < best_snr_squared - _ESTIMATED:
                logs[start + lane] = best_log + (view.best - best_snr_squared) / 2 - 4
                continue
            stokes = work.stokes[lane]
            time = first_time_at(stokes, len(blocks), view.best)
            circular = stokes[PLUS, time] + stokes[CROSS, time] + abs(stokes[CIRCULAR, time])
            level = max(circular / (view.dominant + view.subdominant), view.best - 8) - 14
            lowest_time = max(level - 2 if is_faint else level, min(best_snr_squared - _WORTH_A_TIME, level + 5))
            times = work.times[: keep_times(stokes, len(blocks), lowest_time, work.times)]
            polarizations = 2 if view.best < best_snr_squared - _SLIGHT else 3
            box = as_floats(bounding_box(view, stokes_at(stokes, time), simd.spread(level)))
            logs[start + lane], snr_squared = _integrate(view, box, polarizations, stokes, times, is_faint, table)
            if logs[start + lane] > best_log:
                best_log, best_snr_squared = logs[start + lane], snr_squared
                blocks = live_blocks(detectors.snrs.ceiling, snr_squared - _WORTH_A_TIME)
    return logs


@inlined
def _integrate(
    view: View, box: Box, polarizations: int, stokes: Floats, times: Integers, is_faint: bool, table: Floats
) -> tuple[float, float]:
    """Return a direction's log likelihood, and its mean squared coherent SNR."""
    u_step, chi_step = (box.highest - box.lowest) / WIDTH, 2 * box.half_width / polarizations
    u = box.lowest + u_step * (simd.indices() + 0.5)
    group = max(3, len(times) // 6) if is_faint else len(times)
    total = total_s = unread = unread_s = unread_p = zero = simd.spread(0.0)
    for node in range(polarizations):
        cos, sin = turned(box, simd.spread((first_polarization(polarizations) + node) * chi_step))
        source = orient(view, u, cos, sin)
        for start in range(0, len(times), group):
            weight = excess = zero
            for time in times[start : start + group]:
                below_best = coherent_snr_squared(source, stokes_at(stokes, time)) - view.best
                weight += simd.exp(0.5 * below_best)
                excess += simd.exp(0.5 * below_best) * below_best
            snr_squared = simd.maximum(view.best + excess / weight, 0.0)
            inverse = 1.0 / (snr_squared + 4.0)
            distance_squared = source.p_squared * inverse
            weight = simd.maximum(weight * distance_squared * simd.sqrt(distance_squared) * inverse, 1e-26)
            unread += weight
            unread_s += weight * snr_squared
            unread_p += weight * source.p_squared
            if is_faint or node == polarizations - 1:
                row, column = _index(unread_s / unread + 4.0, 2.0, _ROWS), _index(unread_p / unread, -20.0, _COLUMNS)
                factor = simd.gather_rows(table, row * float(_COLUMNS) + column)[0]
                total += factor * unread
                total_s += factor * unread_s
                unread = unread_s = unread_p = zero
    norm = simd.total(total) + 1e-60
    return view.best / 2 + math.log(norm * max(u_step, 1e-10) / 2 * chi_step), simd.total(total_s) / norm


@inlined
def _index(value: Lanes, first_octave: float, count: int) -> Lanes:
    return simd.clip(simd.floor((simd.linear_log2(value) - first_octave) * 16.0), 0.0, count - 1.0)


@cache
def _distance_table() -> Floats:
    centres = np.outer(2.0 ** np.arange(-20, 20), 1 + (np.arange(16) + 0.5) / 16).ravel()
    return _integrate_distances(centres[-_ROWS:], np.sqrt(centres))


@kernel
def _integrate_distances(rows: Floats, columns: Floats) -> Floats:
    """Return `3 (s^2 + 4)^(5/2)` times the integral of `a^-4 exp(-(a - s)^2 / 2) scaled_i0(a s)` over `a > p`."""
    table = np.zeros((_ROWS, _COLUMNS, 4), np.float32)
    for row in range(_ROWS):
        s, integral = math.sqrt(rows[row] - 4), 0.0
        a = s + 10
        for column in range(_COLUMNS - 1, -1, -1):
            while a > max(columns[column], s - 10):
                step = min(0.1, a - max(columns[column], s - 10))
                middle = a - step / 2
                integral += step * math.exp(-0.5 * (middle - s) ** 2) * scaled_i0(middle * s) / middle**4
                a -= step
            table[row, column, 0] = 3 * rows[row] ** 2.5 * integral
    return table
