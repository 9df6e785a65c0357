"""The methods `kde` and `flow`, which rest on the neural network, and its `agreement` with another method's map."""

import numpy as np

from skylocator.likelihood import coherence
from skylocator.methods.refined import under_default_prior
from skylocator.network.kde import Kde
from skylocator.network.model import Model, Posterior
from skylocator.options import Options
from skylocator.signal.observation import Observation
from skylocator.sky.mesh import resolve
from skylocator.sky.skymap import Localization, Pixels, Stopwatch


def localize(observation: Observation, options: Options, model: Model, stopwatch: Stopwatch) -> Localization:
    posterior = _draw(observation, options, model, stopwatch)
    density = posterior if options.method == "flow" else Kde(posterior.directions, options.bandwidth)
    mesh = resolve(density, samples=posterior.pixels)
    stopwatch.lap("mesh")
    log_coherence = 0.0
    if observation.horizons is not None and len(observation.detectors) > 1:
        _, log_coherence = under_default_prior(observation, options.snr_factor)
    pixels = Pixels.normalized(mesh.uniq, mesh.values.log_density)
    return Localization(pixels, flags=() if coherence.is_consistent(observation, log_coherence) else ("inconsistent",))


def agreement(observation: Observation, pixels: Pixels, options: Options, model: Model, stopwatch: Stopwatch) -> float:
    """Return the share of the network's samples that lie in a map's 90% region."""
    return float(np.mean(pixels.at(_draw(observation, options, model, stopwatch).pixels) >= pixels.level(0.9)))


def _draw(observation: Observation, options: Options, model: Model, stopwatch: Stopwatch) -> Posterior:
    features = model.features(observation)
    stopwatch.lap("features")
    posterior = model.draw(features, options.samples, options.seed)
    stopwatch.lap("network")
    return posterior
