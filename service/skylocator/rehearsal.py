"""Running every kernel once, so that no request compiles or loads one."""

from dataclasses import replace

import numpy as np

from skylocator.data.event import Event, Trigger
from skylocator.io.products.formats import render
from skylocator.io.products.statistics import measure
from skylocator.io.schemas import Query
from skylocator.io.triggers.injections import Truth
from skylocator.io.triggers.reading import read_event
from skylocator.methods import neural, percival
from skylocator.network.model import Model
from skylocator.options import BAYESTAR_FACTOR, Options
from skylocator.pipeline import make_sky_map
from skylocator.resources import EXAMPLE, EXAMPLE_JSON
from skylocator.signal.observation import Observation
from skylocator.sky.mesh import FOR_A_MAP
from skylocator.sky.skymap import Stopwatch

# At this many times the example's SNR, the likelihood's kernels work in double precision.
_LOUDER = 25


def warm_up(model: Model) -> None:
    event = read_event(EXAMPLE.read_bytes())
    # The example need not be in the model's domain, so the network is called directly.
    for method in ("kde", "flow") if model.manifest.has_density else ("kde",):
        options = Options.parse({"method": method, "rescale_loglikelihood": BAYESTAR_FACTOR})
        neural.localize(Observation.of(event), FOR_A_MAP, options, model, Stopwatch())
    loud = Options(check_data=False, samples=100)
    make_sky_map(_scaled(event.without(["V1"]), slice(None), _LOUDER), loud, model).require_source().samples()
    make_sky_map(_scaled(event, slice(90, 105), 1), Options(method="refined"), model)
    bare = replace(event, triggers=tuple(replace(trigger, psd=None) for trigger in event.triggers))
    percival.draw_masses(Observation.of(bare), Options())
    query = Query(ra=[0], dec=[0])
    sky_map = make_sky_map(read_event(EXAMPLE_JSON.read_bytes()), query, model)
    render(sky_map, query, "zip")
    measure(sky_map.pixels, sky_map.distances, {"METHOD": "", "FLAGS": ""}, Truth(0, np.eye(3)[0], 1.0, 0, 0, {}))


def _scaled(event: Event, rows: slice, factor: float) -> Event:
    def scaled(trigger: Trigger) -> Trigger:
        assert trigger.series is not None
        epoch_ns = trigger.series.epoch_ns + round(1e9 * (rows.start or 0) / trigger.series.sample_rate)
        values = factor * trigger.series.values[rows]
        return replace(trigger, series=replace(trigger.series, epoch_ns=epoch_ns, values=values))

    return replace(event, triggers=tuple(map(scaled, event.triggers)))
