"""The method `joint`: the posterior of sky position, distance, inclination, masses and aligned spins together."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from skylocator.likelihood import coherence
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.mixture import Mixture
from skylocator.likelihood.prior import DistancePrior
from skylocator.methods import refined
from skylocator.numerics.blas import one_thread
from skylocator.options import Options
from skylocator.signal.observation import Observation
from skylocator.sky.layers import with_distances
from skylocator.sky.mesh import resolve
from skylocator.sky.skymap import Localization, SourcePosterior, Stopwatch
from skylocator.source.band import whiten
from skylocator.source.coordinates import Coordinates
from skylocator.source.likelihood import SourceLikelihood
from skylocator.source.prior import Binaries, SourcePrior
from skylocator.source.ratios import Nodes, Reference, Ridge
from skylocator.source.representatives import Representatives, choose
from skylocator.source.sampler import Sampler, WeightedBinaries
from skylocator.source.samples import TemplateMaps, draw_samples

# A second try starts from this many times the points.
_EFFORTS = (1, 10)


@one_thread()
def localize(observation: Observation, options: Options, stopwatch: Stopwatch) -> Localization:
    """Return the marginalized map and the source's posterior or, if that is not reached, the template's map."""
    rng, prior = np.random.default_rng(options.seed), refined.distance_prior(observation, options)
    log_evidence = coherence.log_evidence(observation, prior, options.snr_factor)
    sampled = _sample(rng, observation, prior, options, log_evidence)
    stopwatch.lap("sampler")
    if sampled is None:
        found = refined.localize(observation, options, stopwatch)
        return replace(found, flags=(*found.flags, "no_masses"))

    posterior, chosen = sampled
    observations = posterior.likelihood.observations(chosen.binaries)
    likelihoods = [CoherentLikelihood(each, prior, options.snr_factor) for each in observations]
    # The templates are samples of the posterior, so each of their maps counts the same.
    mesh = resolve(Mixture(likelihoods, (-chosen.log_evidence).tolist()))
    stopwatch.lap("mesh")
    maps = TemplateMaps(likelihoods, chosen.log_loudness, mesh)
    source = SourcePosterior(
        cache(partial(draw_samples, options.seed, options.samples, observation, posterior, maps)),
        posterior.effective_size,
    )
    # The Bayes factors stay the template's, which thresholds downstream were set for.
    factors, flags = refined.judge(observation, prior, options, log_evidence)
    return Localization(*with_distances(mesh.uniq, *mesh.values[:3]), factors, flags, source)


def _sample(
    rng: np.random.Generator, observation: Observation, prior: DistancePrior, options: Options, log_evidence: float
) -> tuple[WeightedBinaries, Representatives] | None:
    """Return a posterior that fits about as well as the template, whose evidence is given, or else None."""
    observation, series = whiten(observation, options)
    nodes = Nodes.of(observation)

    def likelihood_near(anchors: Binaries, merger_delay: float | None) -> SourceLikelihood:
        return SourceLikelihood(rng, observation, series, nodes, anchors, merger_delay, prior, options.snr_factor)

    start = Binaries.of(observation.template)
    coordinates = Coordinates(Ridge.of(Reference.of(nodes, start)), SourcePrior.of(observation.template, options))
    # A template just outside the prior can gain this much, from the noise and from a tenth of a precessing signal. One
    # that gains more, such as a fast-spinning neutron star's, shows that the source is not in the prior.
    least = log_evidence - 15 - 0.05 * observation.network_snr**2
    for effort in _EFFORTS:
        if posterior := Sampler(rng, coordinates, likelihood_near).sample(start, options.samples, effort):
            chosen = choose(rng, posterior)
            if chosen.log_evidence.max() > least:
                return posterior, chosen
    return None
