"""A series that ends within its own peak, carried on as far as its samples can tell.

Past its end, a series counts as silent. For a peak that is cut off, that would pin the arrival time to the samples that
happened to be sent.
"""

import math
from dataclasses import replace

import numpy as np

from skylocator.signal.detector_data import ABOVE_NOISE, DetectorData, Peak
from skylocator.signal.whitening import autocorrelations, whiten

# A peak has fallen to half of its height at this many periods of the bandwidth.
_PEAK_WIDTH = 0.2
# A shorter series, in seconds, misses most of the delays between even the two LIGO sites.
_SHORTEST = 0.015
# The extension ends where the samples hold under this share of a signal's squared SNR.
_LEAST_SHARE = 0.5
# White noise of this variance allows for rounding, and for a spectrum that is not quite the template's.
_FLOOR = 1e-3
# The nearest so many samples to an end say all that can be said of what follows it.
_MOST_SAMPLES = 256


def is_short(data: DetectorData, peak: Peak) -> bool:
    width = _PEAK_WIDTH / data.spectrum.bandwidth
    is_cut_at_peak = peak.snr > ABOVE_NOISE and min(peak.time - data.start, data.end - peak.time) < width
    return is_cut_at_peak or data.end - data.start < max(_SHORTEST, 2 * width)


def extended(data: DetectorData) -> DetectorData:
    after = _beyond(data, data.values[-_MOST_SAMPLES:])
    # Reversed in time and conjugated, a series has the same spectrum.
    before = _beyond(data, data.values[:_MOST_SAMPLES][::-1].conj()).conj()[::-1]
    values = np.concatenate([before, data.values, after])
    return replace(data, values=values, start=data.start - len(before) / data.sample_rate, unextended=data)


def _beyond(data: DetectorData, known: np.ndarray) -> np.ndarray:
    """Return the matched filter `c^H C^-1 z / sqrt(c^H C^-1 c)` of some samples, for arrival times after their end."""
    spectrum = data.spectrum
    count = min(math.ceil(data.sample_rate / spectrum.bandwidth), 4 * _MOST_SAMPLES)
    shape = autocorrelations(spectrum.edges, spectrum.shares, 1 / data.sample_rate, len(known) + count)[0]
    signals = shape[np.arange(len(known), 0, -1) + np.arange(count)[:, None]].conj()
    white = whiten(shape, _FLOOR, np.vstack([known, signals])).rows
    shares = np.sum(np.abs(white[1:]) ** 2, axis=1)
    usable = int(np.argmin(np.append(shares, 0) >= _LEAST_SHARE))
    return np.asarray(np.sum(white[1:].conj() * white[0], axis=1) / np.sqrt(shares))[:usable]
