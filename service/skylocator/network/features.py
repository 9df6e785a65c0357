"""The inputs of a network. Training and serving both make them here.

A trained model depends on every number in a feature set, so a changed set needs a new name in `FEATURE_SETS`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from skylocator.data.detectors import antenna_patterns
from skylocator.network import masses
from skylocator.network.frame import Frame
from skylocator.network.ring import AZIMUTHS, DELAYS, RingGrid, ring_grid
from skylocator.numerics.arrays import Floats
from skylocator.signal.observation import Observation
from skylocator.signal.resampling import resample

DETECTORS = ("H1", "L1", "V1", "K1", "I1")
# A cell's first channels are log likelihoods relative to their largest, down to -DEPTH: some coherent, one of timing.
# Its last ones are the detectors' responses.
DEPTH, RESPONSE_CHANNELS = 30.0, 3

_SERIES_RATE, _SERIES_LENGTH = 2048, 410
_PER_DETECTOR = 4 + len(DETECTORS)


@dataclass(frozen=True, eq=False)
class Features:
    arrays: dict[str, Floats]
    frame: Frame


@dataclass(frozen=True)
class FeatureSet:
    compute: Callable[[Observation], Features]
    shapes: dict[str, tuple[int, ...]]


def _template(observation: Observation) -> list[float]:
    template = observation.template
    return [math.log(template.mass1 / 10) / 2, math.log(template.mass2 / 10) / 2, template.spin1z, template.spin2z]


def _ring_cells(observation: Observation, grid: RingGrid, is_second: bool) -> tuple[Floats, Floats]:
    """Return the cells' channels, and how far each guess's best cell falls short of the best guess's."""
    if is_second:
        coherent = [*((grid.coherent[:-1] or grid.coherent) * 3)[:3], grid.coherent[-1]]
    else:
        coherent = (grid.coherent * 3)[:3]
    logs = np.array([*coherent, grid.timing])
    best = logs.max(axis=1)
    cells = np.zeros((len(logs) + RESPONSE_CHANNELS, AZIMUTHS * DELAYS), np.float32)
    cells[: len(logs)] = np.maximum(logs - best[:, None], -DEPTH)
    # Face-on, a detector's SNR over its response is its sensitivity. The network judges how likely the ratios are.
    plus, cross = antenna_patterns(observation.tensors[:3], grid.directions)
    responses = 0.5 * np.log((plus * plus + cross * cross + 1e-3).T, dtype=np.float32, order="C")
    implied = np.log(np.maximum(observation.snrs[:3], 1) / grid.sensitivities[0][:3])[:, None] - responses
    cells[len(logs)] = responses[0]
    cells[len(logs) + 1 : len(logs) + len(implied)] = implied[1:] - implied[0]
    return cells.T.reshape(AZIMUTHS, DELAYS, -1), best[:-1] - best[:-1].max()


def ring_features(observation: Observation, is_second: bool) -> Features:
    """Return the ring's grid, and numbers for the template, the guesses' fits and the four loudest detectors.

    The second set also guesses that the quietest detector is deaf, and says whether peak values stand in for series.
    """
    grid = ring_grid(observation, is_second)
    cells, shortfalls = _ring_cells(observation, grid, is_second)
    known = float(observation.horizons is not None)
    scalars = [*_template(observation), known, len(observation.detectors) / 2 - 1, *np.maximum(shortfalls / 4, -4)]
    if is_second:
        scalars.append(all(detector.is_measured for detector in observation.detectors))
    for detector, peak, sensitivity in zip(
        observation.detectors[:4], observation.peaks, grid.sensitivities[0], strict=False
    ):
        scalars += [
            math.log(max(peak.snr, 1) / 8),
            math.log(max(sensitivity, 0.01)),
            math.log(detector.spectrum.mean_frequency / 80),
            math.log(detector.spectrum.bandwidth / 40),
            *(detector.name == name for name in DETECTORS),
        ]
    padded = np.array(scalars + [0] * (_PER_DETECTOR * max(4 - len(observation.detectors), 0)))
    return Features({"cells": cells, "azimuths": grid.azimuths, "cosines": grid.cosines, "scalars": padded}, grid.frame)


def series_features(observation: Observation) -> Features:
    """Return the paper's inputs: 0.2 s of each detector's series at 2048 Hz, and the template, in Earth-fixed axes."""
    series = np.zeros((_SERIES_LENGTH, len(DETECTORS)), complex)
    start = observation.peaks[0].time - _SERIES_LENGTH // 2 / _SERIES_RATE
    for detector in observation.detectors:
        series[:, DETECTORS.index(detector.name)] = resample(detector, start, 1 / _SERIES_RATE, _SERIES_LENGTH)
    # The overall phase says nothing of the sky, so it is set to zero at the peak.
    at_peak = series[_SERIES_LENGTH // 2, DETECTORS.index(observation.detectors[0].name)]
    series *= np.exp(-1j * np.angle(at_peak)) / observation.network_snr
    scalars = np.array([*_template(observation), math.log(observation.network_snr / 8)])
    return Features({"series": series.view(float), "scalars": scalars}, Frame(observation.rotation.T))


def _ring_set(is_second: bool) -> FeatureSet:
    likelihoods, scalars = (5, 11) if is_second else (4, 9)
    shapes: dict[str, tuple[int, ...]] = {
        "cells": (AZIMUTHS, DELAYS, likelihoods + RESPONSE_CHANNELS),
        "azimuths": (AZIMUTHS + 1,),
        "cosines": (DELAYS,),
        "scalars": (scalars + 4 * _PER_DETECTOR,),
    }
    return FeatureSet(partial(ring_features, is_second=is_second), shapes)


FEATURE_SETS = {
    "ring": _ring_set(is_second=False),
    "ring2": _ring_set(is_second=True),
    "series": FeatureSet(series_features, {"series": (_SERIES_LENGTH, 2 * len(DETECTORS)), "scalars": (5,)}),
}
INPUT_SHAPES = {name: each.shapes for name, each in FEATURE_SETS.items()} | {"masses": masses.SHAPES}
