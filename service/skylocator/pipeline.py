"""From an event to its sky map. Every interface comes through `make_sky_map`."""

import time
from dataclasses import replace

from skylocator.data.detectors import geometry
from skylocator.data.event import Event
from skylocator.errors import InputError
from skylocator.methods import neural, refined
from skylocator.network.model import Model
from skylocator.options import BAYESTAR_FACTOR, Options
from skylocator.signal.observation import Observation
from skylocator.sky.skymap import SkyMap, Stopwatch


def make_sky_map(event: Event, options: Options, model: Model, stopwatch: Stopwatch | None = None) -> SkyMap:
    started, stopwatch = time.perf_counter(), stopwatch or Stopwatch()
    event = _select(event, options)
    observation = Observation.of(event, options)
    objection = model.manifest.domain.objection(observation)
    settled = {
        "method": _choose_method(options, event, model, objection),
        "rescale_loglikelihood": options.rescale_loglikelihood or _default_factor(event),
        "f_low": event.template.f_low,
        "taper": event.taper,
    }
    options = options.model_copy(update=settled)
    stopwatch.lap("prepare")

    is_neural, agreement = options.method in ("kde", "flow"), None
    if is_neural:
        found = neural.localize(observation, options, model, stopwatch)
    elif options.method == "joint":
        from skylocator.methods import joint  # its SciPy takes as long to import as thirty refined maps

        found = joint.localize(observation, options, stopwatch)
    else:
        found = refined.localize(observation, options, stopwatch)
    stopwatch.lap("finish")
    if options.agreement and not is_neural and not objection:
        agreement = neural.agreement(observation, found.pixels, options, model, stopwatch)

    history = [f"{name}={value}" for name, value in options if value not in (None, [])]
    if is_neural or options.agreement:
        history.append(f"model not used: {objection}" if objection else f"model={model.sha256}")
    return SkyMap(
        pixels=found.pixels,
        distances=found.distances,
        bayes_factors=found.bayes_factors,
        flags=found.flags if event.has_series else (*found.flags, "no_series"),
        source=found.source,
        agreement=agreement,
        method="refined" if "no_masses" in found.flags else options.method,
        event_id=event.event_id,
        detectors=tuple(sorted(detector.name for detector in observation.detectors)),
        gps_ns=observation.gps_ns,
        history=tuple(history),
        runtime=time.perf_counter() - started,
        timings=stopwatch.timings,
    )


def _select(event: Event, options: Options) -> Event:
    for name in options.disable_detector:
        geometry(name)
    event = event.without(options.disable_detector)
    if not options.enable_snr_series:
        event = event.without_series()
    template = replace(event.template, f_low=options.f_low or event.template.f_low)
    return replace(event, template=template, taper=event.taper if options.taper is None else options.taper)


def _default_factor(event: Event) -> float:
    return event.snr_factor if event.has_series else BAYESTAR_FACTOR


def without_joint(options: Options, event: Event) -> Options:
    """Return the options of a drop-in, for which `auto` stops at the map that BAYESTAR makes."""
    is_known = all(trigger.has_sensitivity for trigger in _select(event, options).triggers)
    return options.model_copy(update={"method": "refined"}) if options.method == "auto" and is_known else options


def _choose_method(options: Options, event: Event, model: Model, objection: str | None) -> str:
    triggers = sorted(event.triggers, key=lambda trigger: trigger.detector)
    insensitive = ", ".join(trigger.detector for trigger in triggers if not trigger.has_sensitivity)
    incomplete = ", ".join(trigger.detector for trigger in triggers if not (trigger.series and trigger.psd))
    method = options.method
    if method == "auto":
        method = "kde" if insensitive else "refined" if incomplete else "joint"
    if method == "joint" and incomplete:
        raise InputError(f"method joint needs an SNR series and a psd for {incomplete}")
    if method == "refined" and insensitive:
        raise InputError(f"method refined needs a psd or sigmasq for {insensitive}")
    if method in ("kde", "flow") and objection:
        remedy = "with a PSD for every detector, method refined has no such limit"
        raise InputError(f"the event is outside the model's domain: {objection}; {remedy}")
    if method == "flow" and not model.manifest.has_density:
        raise InputError("method flow needs a model with a density, and this one gives only samples; use kde")
    return method
