"""An upper limit on the coherent SNR anywhere inside a pixel, from the series' amplitudes alone."""

import math

import numpy as np

from skylocator.data.detectors import arrival_delay
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import kernel
from skylocator.signal.resampling import SnrTable


@kernel
def envelope(directions: Floats, radii: Floats, positions: Floats, snrs: SnrTable, blocks: Integers) -> Floats:
    """Return the largest sum of squared SNRs within `radii` of directions, over the arrival times in `blocks`."""
    oversampling, rows = snrs.samples.shape[1], snrs.samples.shape[3]
    limits, starts = np.empty(len(directions)), np.empty(len(positions), np.int64)
    widened, radius = np.empty((len(positions), rows), snrs.samples.dtype), -1.0
    for i in range(len(directions)):
        if radii[i] != radius:
            radius = radii[i]
            _widen(snrs.samples, positions, radius / (oversampling * snrs.fine_step), widened)
        for k in range(len(positions)):
            delay = arrival_delay(positions, k, directions[i, 0], directions[i, 1], directions[i, 2])
            starts[k] = k * rows + int((snrs.margin + delay / snrs.fine_step) / oversampling)
        best = simd.like(widened, 0.0)
        for block in blocks:
            total = simd.like(widened, 0.0)
            for start in starts:
                total += simd.load(widened, start + block)
            best = simd.maximum(total, best)
        limits[i] = simd.largest(best)
    return limits


@kernel
def _widen(samples: Floats, positions: Floats, rows_per_second: float, widened: Floats) -> None:
    """Fill in each detector's largest squared SNR over the delays that a pixel spans."""
    rows = widened.shape[1]
    for k in range(len(positions)):
        power = widened[k]
        power[:] = 0
        for phase in range(samples.shape[1]):
            for j in range(rows):
                power[j] = max(power[j], samples[k, phase, 0, j] ** 2 + samples[k, phase, 1, j] ** 2)
        span = math.sqrt(positions[k, 0] ** 2 + positions[k, 1] ** 2 + positions[k, 2] ** 2) * rows_per_second
        # Each pass can triple the stretch over which the largest value has been taken.
        reached = 0
        while reached < span:
            step, narrow = min(2 * reached + 1, math.ceil(span) - reached), power.copy()
            for j in range(rows - step):
                power[j] = max(power[j], narrow[j + step])
            for j in range(rows - step):
                power[j + step] = max(power[j + step], narrow[j])
            reached += step
