"""The method `refined`: the exact likelihood of the pipeline's template."""

import math
from dataclasses import replace

from skylocator.likelihood import coherence
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.prior import DistancePrior
from skylocator.options import Flag, Options
from skylocator.signal.observation import Observation
from skylocator.sky.layers import with_distances
from skylocator.sky.mesh import resolve
from skylocator.sky.skymap import BayesFactors, Localization, Stopwatch


def localize(observation: Observation, options: Options, stopwatch: Stopwatch) -> Localization:
    prior = distance_prior(observation, options)
    mesh = resolve(CoherentLikelihood(observation, prior, options.snr_factor))
    stopwatch.lap("mesh")
    return Localization(*with_distances(mesh.uniq, *mesh.values), *judge(observation, prior, options, mesh.log_mean))


def distance_prior(observation: Observation, options: Options) -> DistancePrior:
    assert observation.horizons is not None
    default = DistancePrior.default(observation.horizons)
    return replace(
        default,
        minimum=options.min_distance,
        maximum=options.max_distance or default.maximum,
        power=options.prior_distance_power,
        cosmology=options.cosmology,
    )


def judge(
    observation: Observation, prior: DistancePrior, options: Options, log_evidence: float
) -> tuple[BayesFactors, tuple[Flag, ...]]:
    """Return the Bayes factors and the flags that follow from the template's evidence."""
    log_coherence = coherence.log_coherence(observation, prior, options.snr_factor, log_evidence)
    # Thresholds downstream rely on BAYESTAR's norm. It divides each evidence by 2 pi once more than its priors call
    # for, and by the Euclidean volume even under a cosmological prior.
    log_norm = math.log(2 * math.pi / prior.mean_comoving_share)
    factors = BayesFactors(log_coherence + (len(observation.detectors) - 1) * log_norm, log_evidence - log_norm)

    flags: tuple[Flag, ...] = ()
    if prior.has_own_limits:
        # The detectors are judged under the default prior, so that a wrong range is not blamed on them.
        log_default, log_coherence = under_default_prior(observation, options.snr_factor)
        if coherence.excludes_source(prior, log_evidence, log_default):
            flags = ("prior_excludes_source",)
    return factors, flags if coherence.is_consistent(observation, log_coherence) else ("inconsistent", *flags)


def under_default_prior(observation: Observation, factor: float) -> tuple[float, float]:
    """Return the template's log evidence and its `log_coherence`, where no map under the default prior gives them."""
    assert observation.horizons is not None
    prior = DistancePrior.default(observation.horizons)
    log_evidence = coherence.log_evidence(observation, prior, factor)
    return log_evidence, coherence.log_coherence(observation, prior, factor, log_evidence)
