"""From an event to its sky map. Every interface comes through `make_sky_map`."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from skylocator.data.detectors import geometry
from skylocator.data.event import Event
from skylocator.errors import InputError
from skylocator.likelihood.coherence import grid_coherence, is_consistent
from skylocator.likelihood.refinement import Refiner
from skylocator.network.kde import Kde
from skylocator.network.model import Model, Posterior
from skylocator.numerics.cores import alongside
from skylocator.options import BAYESTAR_FACTOR, Options
from skylocator.signal.observation import Observation
from skylocator.sky.mesh import Mesh
from skylocator.sky.skymap import Pixels, Refinement, SkyMap, Stopwatch

# The all-sky pass gets this far alone, while the network draws the samples that join in from then on.
_ROUNDS_WHILE_DRAWING = 3


def make_sky_map(
    event: Event, options: Options, model: Model, stopwatch: Stopwatch | None = None, check_domain: bool = True
) -> SkyMap:
    started, stopwatch = time.perf_counter(), stopwatch or Stopwatch()
    event = _select(event, options)
    observation = Observation.of(event, options.waveform, options.f_high_truncate)
    objection = model.manifest.domain.objection(observation) if check_domain else None
    method = _choose_method(options, observation, model, objection)
    factor = options.rescale_loglikelihood or (event.snr_factor if event.has_series else BAYESTAR_FACTOR)
    options = options.model_copy(
        update={"method": method, "rescale_loglikelihood": factor, "f_low": event.template.f_low}
    )
    stopwatch.lap("prepare")

    draw = None if objection else partial(model.draw, model.features(observation), options.samples, options.seed)
    stopwatch.lap("features")
    if method == "refined":
        pixels, refinement = _refined_map(Refiner(observation, options), draw, stopwatch)
    else:
        assert draw is not None
        pixels, refinement = _network_map(draw(), options, stopwatch), None
    consistent = is_consistent(observation, refinement.log_coherence if refinement else grid_coherence(observation))
    stopwatch.lap("finish")

    return SkyMap(
        pixels=pixels,
        refinement=refinement,
        method=method,
        event_id=event.event_id,
        detectors=tuple(sorted(detector.name for detector in observation.detectors)),
        gps_ns=observation.gps_ns,
        flags=("inconsistent",) * (not consistent) + ("no_series",) * (not event.has_series),
        history=(
            *(f"{name}={value}" for name, value in options if value not in (None, [])),
            f"model not used: {objection}" if objection else f"model={model.sha256}",
        ),
        runtime=time.perf_counter() - started,
        timings=stopwatch.timings,
    )


def _refined_map(
    refiner: Refiner, draw: Callable[[], Posterior] | None, stopwatch: Stopwatch
) -> tuple[Pixels, Refinement]:
    drawn = draw and alongside(draw)
    mesh = Mesh(refiner.likelihood).refine(_ROUNDS_WHILE_DRAWING)
    stopwatch.lap("mesh")
    if drawn:
        mesh.follow(drawn().pixels)
        stopwatch.lap("network")
    mesh.refine()
    stopwatch.lap("mesh")
    return refiner.finish(mesh)


def _network_map(posterior: Posterior, options: Options, stopwatch: Stopwatch) -> Pixels:
    stopwatch.lap("network")
    density = posterior if options.method == "flow" else Kde(posterior.directions, options.bandwidth)
    uniq, values = Mesh(density).follow(posterior.pixels).refine().leaves()
    stopwatch.lap("mesh")
    return Pixels.normalized(uniq, values[0])[0]


def _select(event: Event, options: Options) -> Event:
    for name in options.disable_detector:
        geometry(name)
    event = event.without(options.disable_detector)
    if not options.enable_snr_series:
        event = event.without_series()
    return replace(event, template=replace(event.template, f_low=options.f_low)) if options.f_low else event


def _choose_method(options: Options, observation: Observation, model: Model, objection: str | None) -> str:
    lacking = sorted(detector.name for detector in observation.detectors if detector.horizon is None)
    method = options.method if options.method != "auto" else "kde" if lacking else "refined"
    if method == "refined" and lacking:
        raise InputError(f"method refined needs a psd or sigmasq for {', '.join(lacking)}")
    if method != "refined" and objection:
        remedy = "with a PSD for every detector, method refined has no such limit"
        raise InputError(f"the event is outside the model's domain: {objection}; {remedy}")
    if method == "flow" and not model.manifest.has_density:
        raise InputError("method flow needs a model with a density, and this one gives only samples; use kde")
    return method
