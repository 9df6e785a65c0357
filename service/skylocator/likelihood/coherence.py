"""Whether one source can explain all of the detectors, and whether the distance prior allows it."""

import math

import numpy as np

from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.envelope import envelope
from skylocator.likelihood.prior import DistancePrior
from skylocator.likelihood.projection import live_blocks
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import kernel
from skylocator.signal.observation import Observation
from skylocator.signal.resampling import ResampledSnr, SnrTable
from skylocator.sky import healpix
from skylocator.sky.mesh import FOR_AN_INTEGRAL, resolve

# By Markov's inequality, a true hypothesis's Bayes factor falls below exp(-6) for at most one event in 400.
_LEAST_LOG_BAYES_FACTOR = -6.0
# The search for a direction that lines up the peaks follows this many pixels, down to this order. A pixel then spans
# a fifth of a millisecond on the longest baseline.
_FOLLOWED, _LAST_ORDER = 64, 7


def log_evidence(observation: Observation, prior: DistancePrior, factor: float) -> float:
    """Return the log Bayes factor of a source against noise, to about 0.1, where no map is needed."""
    return resolve(CoherentLikelihood(observation, prior, factor), FOR_AN_INTEGRAL).log_mean


def log_incoherent_evidence(observation: Observation, prior: DistancePrior, factor: float) -> float:
    """Return the log Bayes factor of a separate source in each detector against noise."""
    # One detector's response varies so gently that 48 directions give its mean over the sky to a few percent.
    directions = healpix.centres(healpix.all_pixels(1))
    alone = (CoherentLikelihood(observation.alone(k), prior, factor) for k in range(len(observation.detectors)))
    return sum(float(np.logaddexp.reduce(one(directions).log_density)) - math.log(len(directions)) for one in alone)


def log_coherence(observation: Observation, prior: DistancePrior, factor: float, log_coherent: float) -> float:
    """Return the log Bayes factor of one source, whose evidence is given, against a separate one in each detector."""
    return log_coherent - log_incoherent_evidence(observation, prior, factor) if len(observation.detectors) > 1 else 0.0


def excludes_source(prior: DistancePrior, log_evidence_in_range: float, log_default_evidence: float) -> bool:
    """Tell whether the data rule out a prior's range. A prior is not blamed for the empty volume beyond the reach."""
    log_dilution = 3 * math.log(max(prior.maximum / prior.reach, 1))
    return log_evidence_in_range + log_dilution - log_default_evidence < _LEAST_LOG_BAYES_FACTOR


def is_consistent(observation: Observation, log_bayes_factor: float) -> bool:
    """Tell whether the detectors' peaks line up, and their `log_coherence` allows one source."""
    return log_bayes_factor >= _LEAST_LOG_BAYES_FACTOR and _peaks_line_up(observation)


def _peaks_line_up(observation: Observation) -> bool:
    """Tell whether the delays of some direction take in nearly all of each detector's own peak."""
    if any(peak.snr == 0 for peak in observation.peaks):
        return False
    own = sum(detector.own_peak().snr ** 2 for detector in observation.detectors)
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
