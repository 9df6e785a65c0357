"""Detectors whose sensitivity is unknown, beside at least one whose sensitivity is known."""

import math
from dataclasses import replace

import numpy as np

from skylocator.data.detectors import antenna_patterns
from skylocator.likelihood.coherence import log_evidence
from skylocator.likelihood.prior import DistancePrior
from skylocator.numerics.arrays import Floats
from skylocator.signal.observation import Observation

# The prior on a horizon, over the best known one, is level in its log between the middle two of these, and falls to a
# fifth at the outer two. Observing runs have had ratios from 0.2 to 3, and a detector that is barely locked has less.
_RATIOS = (0.01, 0.2, 3.0, 10.0)
_GRID = np.geomspace(_RATIOS[0], _RATIOS[-1], 14)
# The map is the mean over this many sets of horizons. Inclination blurs each into its neighbours.
_SETS = 6


def likely_horizons(observation: Observation, prior: DistancePrior, factor: float) -> tuple[list[Observation], Floats]:
    """Return the observation under a few sets of horizons, and the logs of their weights in the prior.

    Each unknown horizon is drawn, in strata, from its posterior beside the known detectors alone.
    """
    known = [data for data in observation.detectors if data.horizon]
    best = max(data.horizon or 0 for data in known)
    rng, log_weights, columns = np.random.default_rng(0), np.full(_SETS, -math.log(_SETS)), []
    logs = np.linspace(math.log(_GRID[0]), math.log(_GRID[-1]), 300)
    log_prior = np.interp(logs, np.log(_RATIOS), np.log([0.2, 1, 1, 0.2]))
    log_prior -= np.logaddexp.reduce(log_prior)
    for data in observation.detectors:
        if data.horizon:
            columns.append([data] * _SETS)
            continue
        trials = (observation.of_detectors([*known, replace(data, horizon=best * ratio)]) for ratio in _GRID)
        evidences = np.interp(logs, np.log(_GRID), [log_evidence(trial, prior, factor) for trial in trials])
        # The grid is coarse beside a loud event's posterior, so the draws come from a wider one.
        log_drawn = log_prior + 0.7 * evidences
        log_drawn -= np.logaddexp.reduce(log_drawn)
        rows = np.searchsorted(np.cumsum(np.exp(log_drawn)), (rng.permutation(_SETS) + 0.5) / _SETS)
        columns.append([replace(data, horizon=best * math.exp(log)) for log in logs[rows]])
        log_weights += log_prior[rows] - log_drawn[rows]
    return [observation.with_detectors(detectors) for detectors in zip(*columns, strict=True)], log_weights


def with_implied_horizons(observation: Observation, direction: Floats) -> Observation:
    """Return the observation with the horizons that its SNRs imply, which leaves only times and phases to judge."""
    plus, cross = antenna_patterns(observation.tensors, direction[None])
    # The direction and the SNRs are uncertain, so a null of the response is filled in and the ratios are softened.
    implied = observation.snrs / np.sqrt(plus[0] ** 2 + cross[0] ** 2 + 0.03)
    ratios = np.maximum(implied / implied.max(), 0.1) ** 0.85
    pairs = zip(observation.detectors, ratios * observation.detectors[0].spectrum.horizon, strict=True)
    return observation.with_detectors([replace(data, horizon=horizon) for data, horizon in pairs])
