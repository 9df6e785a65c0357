"""The chirp mass and the mass ratio from a network, for a trigger that lacks the PSDs that `joint` needs."""

import numpy as np

from skylocator.likelihood.draws import spread_rows
from skylocator.network import masses
from skylocator.network.model import Model, load_model
from skylocator.options import Options
from skylocator.resources import PERCIVAL
from skylocator.signal.observation import Observation
from skylocator.source.prior import Binaries, SourcePrior

# Under a prior that leaves fewer of the draws than this, the network has too little to say.
_LEAST_EFFECTIVE_SHARE = 0.02
# A search's template is the one that best fits the noise too, which those of the training set were not. The network
# trusts it too much, and without this its 90% intervals hold 84% of chirp masses.
_WIDENING = 1.2


def _applies(observation: Observation) -> bool:
    """Tell whether a trigger lacks a PSD, and has the series that the network needs."""
    template = observation.template
    is_long_enough = all(
        data.is_measured and min(peak.time - data.start, data.end - peak.time) > 0.98 * masses.REACH
        for data, peak in masses.heard(observation)
    )
    return (
        not all(data.psd for data in observation.detectors)
        and not any(data.unextended for data in observation.detectors)
        and is_long_enough
        and template.mass2 / template.mass1 > 0.8 * masses.LEAST_MASS_RATIO
    )


def draw_masses(observation: Observation, options: Options, model: Model | None = None) -> np.ndarray | None:
    """Return samples of `chirp_mass` and `mass_ratio` under the options' prior, where the network can give them."""
    if not _applies(observation):
        return None
    model = model or load_model(PERCIVAL, "cpu")
    if model.manifest.domain.objection(observation):
        return None
    points = model.sample(masses.mass_features(observation), options.samples, options.seed)["samples"]
    middle = np.median(points[:, 0])
    points[:, 0] = middle + _WIDENING * (points[:, 0] - middle)
    chirp_mass, ratio = masses.MassFrame.of(observation.template).to_masses(points)
    prior = SourcePrior.of(observation.template, options)
    allowed = (Binaries(chirp_mass, ratio, 0 * ratio, 0 * ratio).mass2 >= prior.min_mass) & (
        ratio >= prior.min_mass_ratio
    )
    weights = allowed * (chirp_mass / np.median(chirp_mass)) ** (prior.chirp_mass_power - masses.CHIRP_MASS_POWER)
    # A few far draws must not take over when the prior is tilted.
    weights = np.minimum(weights, np.percentile(weights, 99.5))
    if weights.sum() ** 2 <= _LEAST_EFFECTIVE_SHARE * len(weights) * np.sum(weights**2):
        return None
    rows = spread_rows(np.random.default_rng(options.seed), weights, options.samples)
    return np.rec.fromarrays([chirp_mass[rows], ratio[rows]], [("chirp_mass", float), ("mass_ratio", float)])
