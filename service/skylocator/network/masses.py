"""PERCIVAL's view of a trigger: one de-chirped series, and coordinates for the chirp mass and the mass ratio.

The series are already de-chirped by the template, so what is left of the chirp is the template's error. That is the
same in every detector, and needs no PSD to be seen. The network is after Chua & Vallisneri 2020, PRL 124, 041102.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from skylocator.data.event import Template
from skylocator.numerics.arrays import Complexes, Floats
from skylocator.signal.detector_data import DetectorData, Peak
from skylocator.signal.observation import Observation
from skylocator.signal.resampling import resample

# The series is read as far from its peak as PyCBC's reaches.
_RATE, _HALF_LENGTH = 1024, 47
REACH = _HALF_LENGTH / _RATE
SHAPES: dict[str, tuple[int, ...]] = {"series": (2 * (2 * _HALF_LENGTH + 1),), "scalars": (10,)}
LEAST_MASS_RATIO = 0.05
# The network was trained on sources whose prior goes as the chirp mass to this power.
CHIRP_MASS_POWER = -3.5
# A fainter peak is as often noise as signal.
_HEARD = 4.5


def heard(observation: Observation) -> list[tuple[DetectorData, Peak]]:
    pairs = list(zip(observation.detectors, observation.peaks, strict=True))
    return [pairs[0], *(pair for pair in pairs[1:] if pair[1].snr > _HEARD)]


def mass_features(observation: Observation) -> dict[str, Floats]:
    """Return the detectors' series, lined up at their peaks and summed, with a peak of 1; and the template."""
    centred = np.array([_centred(data, peak) for data, peak in heard(observation)])
    peaks = centred[:, _HALF_LENGTH]
    snr_squared = np.vdot(peaks, peaks).real
    series = np.sum(peaks.conj()[:, None] * centred, axis=0) / snr_squared
    template, frame = observation.template, MassFrame.of(observation.template)
    ratio = template.mass2 / template.mass1
    chi_eff = (template.spin1z + ratio * template.spin2z) / (1 + ratio)
    scalars = [
        math.log(frame.chirp_mass / 8),
        math.tanh(math.log(frame.chirp_mass / 1.5) * 2),
        math.log(ratio) + 1,
        16 * (0.25 - ratio / (1 + ratio) ** 2) - 0.5,
        3 * chi_eff,
        math.tanh(20 * chi_eff),
        math.log(snr_squared / 200),
        len(peaks) - 2,
        3 * math.log(observation.waveform.full / 22),
        observation.waveform.is_phenom_d,
    ]
    return {"series": series.view(float), "scalars": np.array(scalars)}


def _centred(data: DetectorData, peak: Peak) -> Complexes:
    step = 1 / (8 * data.sample_rate)
    summit = peak.time + (np.abs(resample(data, peak.time - 8 * step, step, 17)).argmax() - 8) * step
    return resample(data, float(summit) - REACH, 1 / _RATE, 2 * _HALF_LENGTH + 1)


@dataclass(frozen=True)
class MassFrame:
    """A point is the log of the chirp mass over the template's, in units of `scale`, and a logit of the mass ratio."""

    chirp_mass: float

    @classmethod
    def of(cls, template: Template) -> Self:
        return cls((template.mass1 * template.mass2) ** 0.6 / (template.mass1 + template.mass2) ** 0.2)

    @property
    def scale(self) -> float:
        """About how well a chirp mass is measured: one over its cycles in the band, until the merger takes over."""
        return float(1 / (1 / (3e-4 * self.chirp_mass**1.8) + 5))

    def to_point(self, chirp_mass: float, mass_ratio: float) -> tuple[float, float]:
        depth = min(max(math.log(mass_ratio) / math.log(LEAST_MASS_RATIO), 1e-4), 1 - 1e-4)
        return math.log(chirp_mass / self.chirp_mass) / self.scale, math.log(depth / (1 - depth)) / 2

    def to_masses(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the chirp masses and mass ratios of points (n, 2)."""
        offsets, logits = points.astype(float).T
        chirp_masses = self.chirp_mass * np.exp(np.clip(offsets * self.scale, -3, 3))
        return chirp_masses, LEAST_MASS_RATIO ** ((1 + np.tanh(logits)) / 2)
