"""An upper limit on the coherent SNR anywhere inside a pixel, from the series' amplitudes alone."""

import math

import numpy as np

from skylocator.data.detectors import arrival_delay
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import kernel
from skylocator.signal.resampling import SnrTable


@kernel
def envelope(directions: Floats, radii: Floats, positions: Floats, traces: SnrTable, blocks: Integers) -> Floats:
    """Return the largest sum of squared SNRs within `radii` of directions, over the arrival times in `blocks`."""
    phases, rows = traces.samples.shape[1], traces.samples.shape[3]
    limits, radius, widened = np.empty(len(directions)), -1.0, np.zeros((len(positions), rows), np.float32)
    for i in range(len(directions)):
        if radii[i] != radius:
            radius = radii[i]
            _widen(traces.samples, positions, radius / (phases * traces.fine_step), widened)
        best = simd.spread(0.0)
        for block in blocks:
            total = simd.spread(0.0)
            for k in range(len(positions)):
                delay = arrival_delay(positions, k, directions[i, 0], directions[i, 1], directions[i, 2])
                total += simd.load(widened, k * rows + block + int((traces.margin + delay / traces.fine_step) / phases))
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
        reached = 0
        while reached < span:
            step, narrow = min(2 * reached + 1, math.ceil(span) - reached), power.copy()
            for j in range(rows - step):
                power[j] = max(power[j], narrow[j + step])
            for j in range(rows - step):
                power[j + step] = max(power[j + step], narrow[j])
            reached += step
