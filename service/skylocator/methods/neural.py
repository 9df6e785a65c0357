"""The methods `kde` and `flow`, which rest on the neural network, and its `agreement` with another method's map."""

import numpy as np

from skylocator.errors import InputError
from skylocator.network.kde import Kde
from skylocator.network.model import Model, Posterior
from skylocator.options import Options
from skylocator.signal.observation import Observation
from skylocator.sky.mesh import Grain, resolve
from skylocator.sky.skymap import Localization, Pixels, Stopwatch


def check_domain(observation: Observation, options: Options, model: Model) -> None:
    if objection := model.manifest.domain.objection(observation):
        remedy = "with a PSD, method refined has no such limit"
        raise InputError(f"the event is outside the model's domain: {objection}; {remedy}")
    if options.method == "flow" and not model.manifest.has_density:
        raise InputError("method flow needs a model with a density, and this one gives only samples; use kde")


def localize(
    observation: Observation, grain: Grain, options: Options, model: Model, stopwatch: Stopwatch
) -> tuple[Localization, None]:
    posterior = _draw(observation, options, model, stopwatch)
    density = posterior if options.method == "flow" else Kde(posterior.directions, options.bandwidth)
    mesh = resolve(density, grain, posterior.pixels)
    stopwatch.lap("mesh")
    return Localization(observation.seen, Pixels.normalized(mesh.uniq, mesh.values.log_density)), None


def agreement(observation: Observation, pixels: Pixels, options: Options, model: Model, stopwatch: Stopwatch) -> float:
    """Return the share of the network's samples that lie in a map's 90% region."""
    return float(np.mean(pixels.at(_draw(observation, options, model, stopwatch).pixels) >= pixels.level(0.9)))


def _draw(observation: Observation, options: Options, model: Model, stopwatch: Stopwatch) -> Posterior:
    features = model.features(observation)
    stopwatch.lap("features")
    posterior = model.draw(features, options.samples, options.seed)
    stopwatch.lap("network")
    return posterior
