"""Whether one source can explain all of the detectors, and whether the distance prior allows it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skylocator.cautions import Caution
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.envelope import envelope
from skylocator.likelihood.prior import DistancePrior
from skylocator.likelihood.projection import live_blocks
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import kernel
from skylocator.signal.observation import Observation
from skylocator.signal.resampling import ResampledSnr, SnrTable
from skylocator.sky import healpix
from skylocator.sky.mesh import FOR_AN_INTEGRAL, Grain, floor_below, resolve
from skylocator.sky.skymap import Pixels

# By Markov's inequality, a true hypothesis's Bayes factor falls below exp(-6) for at most one event in 400.
_LEAST_LOG_BAYES_FACTOR = -6.0
# The search for a direction that lines up the peaks follows this many pixels, down to this order. A pixel then spans
# a fifth of a millisecond on the longest baseline.
_FOLLOWED, _LAST_ORDER = 64, 7
# So many directions are drawn from a map, and at least this many of them must count.
_GUIDED, _LEAST_EFFECTIVE = 256, 8


def log_evidence(
    observation: Observation, prior: DistancePrior, factor: float, grain: Grain = FOR_AN_INTEGRAL
) -> float:
    """Return the log Bayes factor of a source against noise, where no map is needed."""
    return resolve(CoherentLikelihood(observation, prior, factor), grain).log_mean


@dataclass(frozen=True, eq=False)
class Evidence:
    """The log Bayes factors against noise of one source in all detectors, and of a source in each alone."""

    observation: Observation
    prior: DistancePrior
    factor: float
    log_coherent: float

    @classmethod
    def under_default_prior(cls, observation: Observation, factor: float) -> Self:
        prior = DistancePrior.default(observation.best_horizon)
        return cls(observation, prior, factor, log_evidence(observation, prior, factor))

    @classmethod
    def guided_by(cls, pixels: Pixels, observation: Observation, factor: float) -> Self:
        """Return the same to about 0.3, and sooner, by drawing directions from a map that is nearly the posterior."""
        prior, rows = DistancePrior.default(observation.best_horizon), _spaced_rows(pixels.probabilities)
        likelihood = CoherentLikelihood(observation, prior, factor)
        directions = healpix.centres(pixels.uniq[rows])
        floor = floor_below(likelihood(directions[:: _GUIDED // 16].copy()).log_density.max())
        logs = likelihood(directions, floor).log_density - np.log(4 * np.pi * pixels.density[rows])
        weights = np.exp(logs - logs.max())
        if weights.sum() ** 2 < _LEAST_EFFECTIVE * np.sum(weights * weights):
            return cls(observation, prior, factor, resolve(likelihood, FOR_AN_INTEGRAL).log_mean)
        return cls(observation, prior, factor, float(logs.max() + math.log(weights.mean())))

    @cached_property
    def log_alone(self) -> list[float]:
        # One detector's response varies so gently that 48 directions give its mean over the sky to a few percent.
        directions, observation = healpix.centres(healpix.all_pixels(1)), self.observation
        alone = (
            CoherentLikelihood(observation.alone(k), self.prior, self.factor) for k in range(len(observation.peaks))
        )
        return [float(np.logaddexp.reduce(one(directions).log_density)) - math.log(len(directions)) for one in alone]

    @property
    def log_coherence(self) -> float:
        """The log Bayes factor of one source against a separate one in each detector."""
        return self.log_coherent - sum(self.log_alone) if len(self.observation.detectors) > 1 else 0.0


def _spaced_rows(probabilities: Floats) -> Integers:
    return np.searchsorted(np.cumsum(probabilities)[:-1], (np.arange(_GUIDED) + 0.5) / _GUIDED)


def excludes_source(in_range: Evidence, default: Evidence) -> bool:
    """Tell whether the data rule out a prior's range. A prior is not blamed for the empty volume beyond the reach."""
    log_dilution = 3 * math.log(max(in_range.prior.maximum / in_range.prior.reach, 1))
    return in_range.log_coherent + log_dilution - default.log_coherent < _LEAST_LOG_BAYES_FACTOR


def disagreement(observation: Observation, evidence: Evidence | None) -> Caution | None:
    """Return why no single source fits the detectors, if none does."""
    if len(observation.detectors) == 1:
        return None
    pairs = list(zip(observation.detectors, observation.peaks, strict=True))
    for data, peak in pairs:
        if peak.snr == 0:
            return Caution("inconsistent", data.name, "its series misses the time at which the others saw the event")
    if not _peaks_line_up(observation):
        data, _ = max(pairs[1:], key=lambda pair: pair[0].own_peak.snr)
        return Caution("inconsistent", data.name, "no direction lines up its peak with the others'")
    if evidence and evidence.log_coherence < _LEAST_LOG_BAYES_FACTOR:
        return Caution("inconsistent", pairs[0][0].name, "the others did not see its signal as they should have")
    return None


def _peaks_line_up(observation: Observation) -> bool:
    """Tell whether the delays of some direction take in nearly all of each detector's own peak."""
    own = sum(detector.own_peak.snr**2 for detector in observation.detectors)
    # A quiet detector's own peak is noise, about 10 in squared SNR. Loud signals lose a little to calibration.
    needed = own - (12 + 6 * len(observation.detectors) + 0.02 * own)
    # Between samples this far apart, a peak loses at most 0.15^2 / 4 of its squared SNR.
    time_step = 0.15 / (2 * math.pi * max(detector.spectrum.bandwidth for detector in observation.detectors))
    snrs = ResampledSnr.of(observation, time_step, 1, 1.0, np.float32)
    return _some_direction_reaches(needed, observation.positions, snrs.table, healpix.all_pixels(1))


@kernel
def _some_direction_reaches(needed: float, positions: Floats, snrs: SnrTable, pixels: np.ndarray) -> bool:
    blocks = live_blocks(snrs.ceiling, needed)
    for order in range(1, _LAST_ORDER + 1):
        limits = envelope(healpix.centres(pixels), np.full(len(pixels), healpix.radius(order)), positions, snrs, blocks)
        best = np.argsort(-limits)[:_FOLLOWED]
        best = best[limits[best] >= needed]
        if not len(best):
            return False
        pixels = np.array([4 * pixel + child for pixel in pixels[best] for child in range(4)])
    return True
