"""Stretches of a series that hold no data: gates, zero padding, and values that have stuck."""

import math
from dataclasses import replace

import numpy as np

from skylocator.cautions import Caution
from skylocator.data.event import MIN_SERIES_SAMPLES
from skylocator.numerics.arrays import Complexes
from skylocator.numerics.compiled import kernel
from skylocator.signal.detector_data import ABOVE_NOISE, DetectorData

# Noise never repeats a sample this many times, even when it is rounded to three decimals.
_REPEATS = 4
# A stretch is also dead if it stays this close to one value for a period of the bandwidth. Noise does so once in 1e7.
_STILL = 0.05


def without_gaps(data: DetectorData) -> tuple[DetectorData | None, Caution | None]:
    """Return the unbroken part of a series round its trigger, or None if the trigger lies in a gap."""
    if not data.is_measured:
        return data, None
    peak = data.own_peak
    if data.trigger_time is not None or peak.snr > ABOVE_NOISE:
        centre = round(((data.trigger_time or peak.time) - data.start) * data.sample_rate)
    else:
        centre = len(data.values) // 2
    centre = min(max(centre, 0), len(data.values) - 1)
    still = math.ceil(data.sample_rate / data.spectrum.bandwidth)
    first, stop = _live_range(data.values, centre, max(still, _REPEATS))
    if stop - first == len(data.values):
        return data, None
    if stop - first < MIN_SERIES_SAMPLES:
        return None, Caution("gap", data.name, "its series is zero or constant at the trigger, so it was left out")
    kept = data.cut(first, stop)
    if min(centre - first if first else math.inf, stop - centre if stop < len(data.values) else math.inf) > (
        data.spectrum.reach * data.sample_rate
    ):
        return replace(kept, response_when_unseen=data.response_when_unseen), None
    cause = f"part of its series is zero or constant, so only {1e3 * (kept.end - kept.start):.0f} ms were used"
    return kept, Caution("gap", data.name, cause)


@kernel
def _live_range(values: Complexes, centre: int, still: int) -> tuple[int, int]:
    """Return the first sample after the last dead run before `centre`, and the start of the next one."""
    # A simulation without noise fades to nothing away from its peak, so a faint run counts only in a noisy series.
    is_noisy = np.sum(values.real**2 + values.imag**2 > 1) > len(values) / 4
    first, stop = 0, len(values)
    same_since = near_since = 0
    for i in range(1, len(values)):
        same_since = same_since if values[i] == values[i - 1] else i
        drift = values[i] - values[near_since]
        near_since = near_since if drift.real**2 + drift.imag**2 < _STILL**2 else i
        is_still = is_noisy and i - near_since >= still
        if is_still or i - same_since + 1 >= _REPEATS:
            start = near_since if is_still else same_since
            if start > centre:
                stop = start
                break
            first = i + 1
    # A gate's edges are tapered. They end where the series is as loud as noise again.
    while 0 < first < len(values) and abs(values[first]) < 1:
        first += 1
    while first < stop < len(values) and abs(values[stop - 1]) < 1:
        stop -= 1
    return (first, stop) if first <= centre < stop else (0, 0)
