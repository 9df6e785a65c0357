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
from skylocator.source import representatives
from skylocator.source.coordinates import Coordinates
from skylocator.source.likelihood import SourceLikelihood
from skylocator.source.prior import Binaries, SourcePrior
from skylocator.source.ratios import Nodes, Reference, Ridge
from skylocator.source.refiltering import WhitenedSeries
from skylocator.source.sampler import Sampler, WeightedBinaries
from skylocator.source.samples import TemplateMaps, draw_samples


@one_thread()
def localize(observation: Observation, options: Options, stopwatch: Stopwatch) -> Localization:
    """Return the marginalized map and the source's posterior or, if that is not reached, the template's map."""
    rng, prior = np.random.default_rng(options.seed), refined.distance_prior(observation, options)
    posterior = _sample(rng, observation, prior, options)
    chosen = representatives.choose(rng, posterior) if posterior else None
    log_evidence = coherence.log_evidence(observation, prior, options.snr_factor)
    stopwatch.lap("sampler")
    # A template that the prior rules out, such as a fast-spinning neutron star's, may fit far better than any binary.
    # One that merely lies outside it gains a few units from the noise, and 1% of a loud signal from the model's errors.
    least = log_evidence - 10 - 0.01 * observation.network_snr**2
    if posterior is None or chosen is None or chosen.log_evidence.max() < least:
        found = refined.localize(observation, options, stopwatch)
        return replace(found, flags=(*found.flags, "no_masses"))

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
    rng: np.random.Generator, observation: Observation, prior: DistancePrior, options: Options
) -> WeightedBinaries | None:
    time, waveform = observation.peaks[0].time, observation.waveform
    series = [WhitenedSeries.of(data, time, waveform, options.f_high_truncate) for data in observation.detectors]
    nodes = Nodes.of(observation)

    def likelihood_near(anchors: Binaries) -> SourceLikelihood:
        return SourceLikelihood(rng, observation, series, nodes, anchors, prior, options.snr_factor)

    start = Binaries.of(observation.template)
    coordinates = Coordinates(Ridge.of(Reference.of(nodes, start)), SourcePrior.of(observation.template, options))
    return Sampler(rng, coordinates, likelihood_near).sample(start, options.samples)
