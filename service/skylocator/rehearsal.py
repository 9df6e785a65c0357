"""Running every kernel once, so that no request compiles or loads one."""

from dataclasses import replace

from skylocator.data.event import Event
from skylocator.io.products.formats import render
from skylocator.io.triggers.reading import read_event
from skylocator.methods import neural
from skylocator.network.model import Model
from skylocator.options import BAYESTAR_FACTOR, Options
from skylocator.pipeline import make_sky_map
from skylocator.resources import EXAMPLE, EXAMPLE_JSON
from skylocator.signal.observation import Observation
from skylocator.sky.skymap import Stopwatch

# At this many times the example's SNR, the likelihood's kernels work in double precision.
_LOUDER = 25


def warm_up(model: Model) -> None:
    event = read_event(EXAMPLE.read_bytes())
    # The example need not be in the model's domain, so the network is called directly.
    for method in ("kde", "flow") if model.manifest.has_density else ("kde",):
        options = Options.parse({"method": method, "rescale_loglikelihood": BAYESTAR_FACTOR})
        neural.localize(Observation.of(event), options, model, Stopwatch())
    for trial in (read_event(EXAMPLE_JSON.read_bytes()), _amplified(event.without(["V1"]))):
        sky_map = make_sky_map(trial, Options(method="joint", agreement=True), model)
        render(sky_map, "json")
        render(sky_map, "fits")
    render(make_sky_map(event, Options(method="joint", samples=100), model), "samples")


def _amplified(event: Event) -> Event:
    triggers = (
        replace(t, series=replace(t.series, values=_LOUDER * t.series.values)) for t in event.triggers if t.series
    )
    return replace(event, triggers=tuple(triggers))
