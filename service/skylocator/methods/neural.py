"""The methods `kde` and `flow`, which rest on the neural network, and its `agreement` with another method's map."""

from dataclasses import replace

import numpy as np

from skylocator.errors import InputError
from skylocator.network.kde import Kde
from skylocator.network.model import Model, Posterior
from skylocator.options import DEFAULTS, MAX_SAMPLES, Options
from skylocator.signal.observation import Observation
from skylocator.signal.quality import Inspection
from skylocator.sky.mesh import Density, Grain, LogDensity, resolve
from skylocator.sky.skymap import Localization, Pixels, Stopwatch

# A KDE's 90% region must hold this share of the network's own samples.
_LEAST_HELD = 0.85
# The samples of `flow` only show the mesh where to look. This many find a mode with 0.4% of the probability.
_GUIDES = 1500


def check_domain(inspection: Inspection, options: Options, model: Model) -> None:
    if objection := model.manifest.domain.objection(inspection.observation, is_mended=bool(inspection.cautions)):
        remedy = "with a PSD, method refined has no such limit"
        raise InputError(f"the event is outside the model's domain: {objection}; {remedy}")
    if options.method == "flow" and not model.manifest.has_density:
        raise InputError("method flow needs a model with a density, and this one gives only samples; use kde")


def localize(
    observation: Observation, grain: Grain, options: Options, model: Model, stopwatch: Stopwatch
) -> tuple[Localization, None]:
    if options.method == "kde":
        return Localization(observation.seen, _smooth_kde(observation, grain, options, model, stopwatch)), None
    posterior = _draw(observation, _GUIDES, options.seed, model, stopwatch)
    tempered = replace(posterior, temperature=model.manifest.temperature)
    return Localization(observation.seen, _to_pixels(tempered, posterior, grain, stopwatch)), None


def _smooth_kde(observation: Observation, grain: Grain, options: Options, model: Model, stopwatch: Stopwatch) -> Pixels:
    """Draw more samples until their kernels join up. Fresh samples would miss a map of separate dots."""
    while True:
        posterior = _draw(observation, options.samples, options.seed, model, stopwatch)
        pixels = _to_pixels(Kde(posterior.directions, options.bandwidth), posterior, grain, stopwatch)
        # The default kernels cover the whole sky.
        if options.samples * options.bandwidth**2 >= DEFAULTS.samples * DEFAULTS.bandwidth**2:
            return pixels
        fresh = options.model_copy(update={"seed": options.seed + 1, "samples": 1999})
        if agreement(observation, pixels, fresh, model, stopwatch) >= _LEAST_HELD:
            return pixels
        if options.samples == MAX_SAMPLES:
            raise InputError(
                f"a bandwidth of {options.bandwidth:g} is too narrow for so broad a posterior: even {MAX_SAMPLES} "
                "samples give separate dots; widen it, or use method flow"
            )
        options = options.model_copy(update={"samples": min(5 * options.samples, MAX_SAMPLES)})


def _to_pixels(density: Density[LogDensity], posterior: Posterior, grain: Grain, stopwatch: Stopwatch) -> Pixels:
    mesh = resolve(density, grain, posterior.pixels)
    stopwatch.lap("mesh")
    return Pixels.normalized(mesh.uniq, mesh.values.log_density)


def agreement(observation: Observation, pixels: Pixels, options: Options, model: Model, stopwatch: Stopwatch) -> float:
    """Return the share of the network's samples that lie in a map's 90% region."""
    drawn = _draw(observation, options.samples, options.seed, model, stopwatch).pixels
    return float(np.mean(pixels.at(drawn) >= pixels.level(0.9)))


def _draw(observation: Observation, count: int, seed: int, model: Model, stopwatch: Stopwatch) -> Posterior:
    features = model.features(observation)
    stopwatch.lap("features")
    posterior = model.draw(features, count, seed)
    stopwatch.lap("network")
    return posterior
