"""From an event to its sky map. Every interface comes through `make_sky_map`."""

import time
from dataclasses import replace
from functools import cache, partial

from skylocator.cautions import Caution
from skylocator.data import gpstime
from skylocator.data.detectors import geometry
from skylocator.data.event import Detection, Event
from skylocator.methods import neural, percival, readings, refined
from skylocator.methods.choice import NEURAL, choose_method, shortcomings
from skylocator.network.model import Model
from skylocator.options import BAYESTAR_DEFAULTS, BAYESTAR_FACTOR, Options
from skylocator.signal.quality import inspect
from skylocator.sky.skymap import SkyMap, Stopwatch


def make_sky_map(event: Event, asked: Options, model: Model, stopwatch: Stopwatch | None = None) -> SkyMap:
    started, stopwatch = time.perf_counter(), stopwatch or Stopwatch()
    event = _select(event, asked)
    inspection = inspect(event, asked)
    observation = inspection.observation
    settled = {
        "method": choose_method(asked, observation, "refined" if event.is_for_bayestar else "joint"),
        "rescale_loglikelihood": asked.rescale_loglikelihood or _default_factor(event),
        "f_low": observation.template.f_low,
        "taper": event.taper,
    }
    options = asked.model_copy(update=settled)
    cautions = inspection.cautions + shortcomings(asked, options.method, observation)
    stopwatch.lap("prepare")

    method: readings.Method
    if options.method in NEURAL:
        neural.check_domain(inspection, options, model)
        method = partial(neural.localize, options=options, model=model, stopwatch=stopwatch)
    elif options.method == "joint":
        from skylocator.methods import joint  # its SciPy takes as long to import as thirty refined maps

        method = partial(joint.localize, options=options, stopwatch=stopwatch)
    else:
        method = partial(refined.localize, options=options, stopwatch=stopwatch)
    found = readings.localize(method, inspection, options)
    stopwatch.lap("finish")

    history, agreement = [f"{name}={value}" for name, value in options if _is_set(name, value)], None
    if options.agreement and options.method not in NEURAL:
        if objection := model.manifest.domain.objection(observation):
            cautions.append(Caution("ignored_option", None, f"there is no agreement: for the model, {objection}"))
        else:
            agreement = neural.agreement(observation, found.pixels, options, model, stopwatch)
    if options.method in NEURAL or agreement is not None:
        history.append(f"model={model.sha256}")
    found = replace(found, cautions=(*cautions, *found.cautions))
    return SkyMap(
        **vars(found),
        agreement=agreement,
        masses=cache(partial(percival.draw_masses, observation, options)),
        method="refined" if "no_masses" in found.flags else options.method,
        event_id=_name(event, options, found.detection),
        history=(*history, *map(str, found.cautions)),
        runtime=time.perf_counter() - started,
        timings=stopwatch.timings,
    )


def as_for_bayestar(event: Event) -> Event:
    """Return an event with a drop-in's defaults, under which `auto` stops at the map that BAYESTAR makes."""
    template = replace(event.template, f_low=BAYESTAR_DEFAULTS["f_low"])
    return replace(event, template=template, snr_factor=BAYESTAR_FACTOR, taper=True, is_for_bayestar=True)


def _select(event: Event, options: Options) -> Event:
    for name in options.disable_detector:
        geometry(name)
    event = event.without(options.disable_detector)
    if not options.enable_snr_series:
        event = event.without_series()
    template = replace(event.template, f_low=options.f_low or event.template.f_low)
    return replace(event, template=template, taper=event.taper if options.taper is None else options.taper)


def _is_set(name: str, value: object) -> bool:
    return value not in (None, []) and name not in ("event_id", "ra", "dec", "format")


def _name(event: Event, options: Options, detection: Detection) -> str | int:
    if options.event_id or event.event_id not in (None, ""):
        return options.event_id or event.event_id  # type: ignore[return-value]
    return f"GPS{detection.gps_ns / gpstime.SECOND:.2f}"


def _default_factor(event: Event) -> float:
    return event.snr_factor if event.has_series else BAYESTAR_FACTOR
