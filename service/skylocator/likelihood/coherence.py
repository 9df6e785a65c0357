"""Whether one source can explain all of the detectors."""

import math

import numpy as np

from skylocator.likelihood.coherent import CoherentLikelihood, default_prior
from skylocator.likelihood.distance import DistancePrior
from skylocator.network.ring import ring_grid
from skylocator.numerics.arrays import Floats
from skylocator.signal.observation import Observation
from skylocator.sky import healpix

# By Markov's inequality, a true signal's Bayes factor falls below exp(-6) for at most one event in 400.
_LEAST_LOG_BAYES_FACTOR = -6.0


def log_coherence(
    observation: Observation, horizons: Floats, log_evidence: float, factor: float, prior: DistancePrior
) -> float:
    """Return the log Bayes factor of one source, whose evidence is given, against a separate one in each detector."""
    if len(horizons) == 1:
        return 0.0
    # One detector's response varies so gently that 48 directions give its mean over the sky to a few percent.
    directions = healpix.centres(healpix.all_pixels(1))
    for index in range(len(horizons)):
        alone = CoherentLikelihood(observation.alone(index), horizons[index : index + 1], factor, prior, spokes=2)
        log_evidence -= max(np.logaddexp.reduce(alone(directions)[0]) - math.log(len(directions)), -1e3)
    return float(log_evidence)


def is_consistent(observation: Observation, log_bayes_factor: float | None) -> bool:
    """Tell whether some direction lines up the detectors' peaks, and `log_coherence`, if known, allows one source."""
    if log_bayes_factor is not None and log_bayes_factor < _LEAST_LOG_BAYES_FACTOR:
        return False
    if any(peak.snr == 0 for peak in observation.peaks):
        return False
    own = sum(detector.own_peak().snr ** 2 for detector in observation.detectors)
    lined_up = observation.peaks[0].snr ** 2 + 2 * ring_grid(observation).timing.max()
    # A quiet detector's own peak is noise, about 10 in squared SNR. Loud signals lose a little to calibration.
    return bool(own - lined_up < 12 + 6 * len(observation.detectors) + 0.02 * own)


def grid_coherence(observation: Observation) -> float | None:
    """Return `log_coherence` from the network's grid, where no refined map gives the evidence."""
    if observation.horizons is None:
        return None
    prior = default_prior(observation.horizons)
    return log_coherence(observation, observation.horizons, ring_grid(observation).log_evidence(), 1.0, prior)
