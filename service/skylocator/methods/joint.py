"""The method `joint`: the posterior of sky position, distance, inclination, masses and aligned spins together."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from skylocator.cautions import Caution
from skylocator.likelihood.coherence import Evidence, log_evidence
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.mixture import Mixture
from skylocator.likelihood.prior import DistancePrior
from skylocator.methods import refined
from skylocator.numerics.blas import one_thread
from skylocator.options import Options
from skylocator.signal.band import down_to_own_f_low
from skylocator.signal.observation import Observation
from skylocator.sky.layers import with_distances
from skylocator.sky.mesh import Grain, resolve
from skylocator.sky.skymap import Localization, SourcePosterior, Stopwatch
from skylocator.source.coordinates import Coordinates
from skylocator.source.likelihood import SourceLikelihood
from skylocator.source.prior import Binaries, SourcePrior
from skylocator.source.ratios import Nodes, Reference, Ridge
from skylocator.source.refiltering import WhitenedSeries
from skylocator.source.representatives import Representatives, choose
from skylocator.source.sampler import Sampler, WeightedBinaries
from skylocator.source.samples import TemplateMaps, draw_samples

# A second try starts from this many times the points.
_EFFORTS = (1, 10)
# In a series that cuts off its peak and is shorter than this, in seconds, (h|h) depends too much on the arrival time.
_SHORTEST = 0.04


@one_thread()
def localize(
    observation: Observation, grain: Grain, options: Options, stopwatch: Stopwatch
) -> tuple[Localization, Evidence]:
    """Return the marginalized map and the source's posterior or, if that is not reached, the template's map."""
    rng, prior = np.random.default_rng(options.seed), refined.distance_prior(observation, options)
    evidence = Evidence(observation, prior, options.snr_factor, log_evidence(observation, prior, options.snr_factor))
    sent = (data.unextended for data in observation.detectors if data.unextended)
    short = next((data.name for data in sent if data.end - data.start < _SHORTEST), None)
    sampled = None if short else _sample(rng, observation, prior, options, evidence.log_coherent)
    stopwatch.lap("sampler")
    if sampled is None:
        found, evidence = refined.localize(observation, grain, options, stopwatch)
        cause = (
            "its series is too short to give masses" if short else "no masses and spins in the prior were found to fit"
        )
        caution = Caution("no_masses", short, f"{cause}, so the map is the template's")
        return replace(found, cautions=(*found.cautions, caution)), evidence

    posterior, chosen = sampled
    observations = posterior.likelihood.observations(chosen.binaries)
    likelihoods = [CoherentLikelihood(each, prior, options.snr_factor) for each in observations]
    # The templates are samples of the posterior, so each of their maps counts the same.
    mesh = resolve(Mixture(likelihoods, (-chosen.log_evidence).tolist()), grain)
    stopwatch.lap("mesh")
    maps = TemplateMaps(likelihoods, chosen.log_loudness, mesh)
    source = SourcePosterior(
        cache(partial(draw_samples, options.seed, options.samples, observation, posterior, maps)),
        posterior.effective_size,
    )
    # The Bayes factors stay the template's, which thresholds downstream were set for.
    found, evidence = refined.judge(*with_distances(mesh.uniq, *mesh.values[:3]), evidence)
    return replace(found, source=source), evidence


def _sample(
    rng: np.random.Generator, observation: Observation, prior: DistancePrior, options: Options, log_template: float
) -> tuple[WeightedBinaries, Representatives] | None:
    """Return a posterior that fits about as well as the template, whose evidence is given, or else None."""
    # Power below a cut-off that is taken too high would be read as a fine detail of the waveform.
    observation = down_to_own_f_low(observation, options)
    pairs = zip(observation.detectors, observation.peaks, strict=True)
    series = [WhitenedSeries.of(data, peak.time, observation.waveform, options.f_high_truncate) for data, peak in pairs]
    nodes = Nodes.of(observation)

    def likelihood_near(anchors: Binaries, merger_delay: float | None) -> SourceLikelihood:
        return SourceLikelihood(rng, observation, series, nodes, anchors, merger_delay, prior, options.snr_factor)

    start = Binaries.of(observation.template)
    coordinates = Coordinates(Ridge.of(Reference.of(nodes, start)), SourcePrior.of(observation.template, options))
    # A template just outside the prior can gain this much, from the noise and from a tenth of a precessing signal. One
    # that gains more, such as a fast-spinning neutron star's, shows that the source is not in the prior.
    least = log_template - 15 - 0.05 * observation.network_snr**2
    for effort in _EFFORTS:
        if posterior := Sampler(rng, coordinates, likelihood_near).sample(start, options.samples, effort):
            chosen = choose(rng, posterior)
            if chosen.log_evidence.max() > least:
                return posterior, chosen
    return None
