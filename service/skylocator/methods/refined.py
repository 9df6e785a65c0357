"""The method `refined`: the exact likelihood of the pipeline's template."""

import math
from dataclasses import replace

import numpy as np

from skylocator.cautions import Caution
from skylocator.likelihood.coherence import Evidence, excludes_source, log_evidence
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.mixture import Mixture
from skylocator.likelihood.prior import DistancePrior
from skylocator.likelihood.sensitivities import likely_horizons
from skylocator.options import Options
from skylocator.signal.observation import Observation
from skylocator.sky.layers import with_distances
from skylocator.sky.mesh import Grain, resolve
from skylocator.sky.skymap import BayesFactors, Distances, Localization, Pixels, Stopwatch


def localize(
    observation: Observation, grain: Grain, options: Options, stopwatch: Stopwatch
) -> tuple[Localization, Evidence]:
    if observation.horizons is None:
        return _with_unknown_horizons(observation, grain, options, stopwatch)
    prior = distance_prior(observation, options)
    mesh = resolve(CoherentLikelihood(observation, prior, options.snr_factor), grain)
    stopwatch.lap("mesh")
    return judge(
        *with_distances(mesh.uniq, *mesh.values), Evidence(observation, prior, options.snr_factor, mesh.log_mean)
    )


def _with_unknown_horizons(
    observation: Observation, grain: Grain, options: Options, stopwatch: Stopwatch
) -> tuple[Localization, Evidence]:
    """Marginalize the map over the horizons. The likeliest set of them gives the evidence."""
    factor = options.snr_factor
    observations, log_weights = likely_horizons(observation, distance_prior(observation, options), factor)
    prior = distance_prior(max(observations, key=lambda each: each.best_horizon), options)
    mesh = resolve(
        Mixture([CoherentLikelihood(each, prior, factor) for each in observations], log_weights.tolist()), grain
    )
    stopwatch.lap("mesh")
    probabilities = Pixels.normalized(mesh.uniq, mesh.values.log_density).probabilities
    likeliest = observations[int(np.sum(mesh.values.shares * probabilities, axis=1).argmax())]
    prior = distance_prior(likeliest, options)
    evidence = Evidence(likeliest, prior, factor, log_evidence(likeliest, prior, factor))
    return judge(*with_distances(mesh.uniq, *mesh.values[:3]), evidence)


def distance_prior(observation: Observation, options: Options) -> DistancePrior:
    default = DistancePrior.default(observation.best_horizon)
    return replace(
        default,
        minimum=options.min_distance,
        maximum=options.max_distance or default.maximum,
        power=options.prior_distance_power,
        cosmology=options.cosmology,
    )


def judge(pixels: Pixels, distances: Distances, evidence: Evidence) -> tuple[Localization, Evidence]:
    """Return a map with what follows from the template's evidence, and that evidence under the default prior."""
    observation, prior = evidence.observation, evidence.prior
    # Thresholds downstream rely on BAYESTAR's norm. It divides each evidence by 2 pi once more than its priors call
    # for, and by the Euclidean volume even under a cosmological prior.
    log_norm = math.log(2 * math.pi / prior.mean_comoving_share)
    log_bci = evidence.log_coherence + (len(observation.detectors) - 1) * log_norm
    found = Localization(observation.seen, pixels, distances, BayesFactors(log_bci, evidence.log_coherent - log_norm))
    if prior.is_default:
        return found, evidence
    # The detectors are judged under the default prior, so that a wrong range is not blamed on them.
    default = Evidence.under_default_prior(observation, evidence.factor)
    if prior.has_own_limits and excludes_source(evidence, default):
        cause = f"the data rule out a distance from {prior.minimum:.4g} to {prior.maximum:.4g} Mpc; widen that range"
        found = replace(found, cautions=(Caution("prior_excludes_source", None, cause),))
    return found, default
