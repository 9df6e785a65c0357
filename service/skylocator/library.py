"""The Python interface."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from skylocator import follow_up, rehearsal
from skylocator.data.event import Event, SnrSeries, Template, Trigger
from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.io.products import fits
from skylocator.io.products.formats import render
from skylocator.io.products.summary import summarize_source
from skylocator.io.schemas import Query
from skylocator.io.triggers import bayestar, reading
from skylocator.network.model import load_model
from skylocator.numerics.forks import holding_forks_back
from skylocator.options import BAYESTAR_DEFAULTS, Provider
from skylocator.pipeline import as_for_bayestar, make_sky_map
from skylocator.sky.skymap import SkyMap

__all__ = [
    "Estimate", "Event", "Psd", "SnrSeries", "Template", "Trigger", "alert", "estimate", "localize", "look_up", "rank",
    "read_event", "region", "warm_up",
]  # fmt: skip

Source = str | PathLike[str] | bytes
ModelPath = str | PathLike[str] | None
# The arguments of ligo.skymap.bayestar.localize after its event, in their order.
_BAYESTAR_ARGUMENTS = (
    "waveform", "f_low", "min_distance", "max_distance", "prior_distance_power", "cosmology", "mcmc", "chain_dump",
    "enable_snr_series", "f_high_truncate", "rescale_loglikelihood",
)  # fmt: skip

look_up, rank, region = (holding_forks_back()(each) for each in (follow_up.look_up, follow_up.rank, follow_up.region))


@holding_forks_back()
def read_event(trigger: Source, psd: Source | None = None, coinc_event_id: int | None = None) -> Event:
    """Read JSON or coinc.xml, and optionally a psd.xml, each from a path or from bytes, plain or gzipped."""
    contents = [
        item if isinstance(item, bytes) else Path(item).read_bytes() for item in (trigger, psd) if item is not None
    ]
    return reading.read_event(contents[0], contents[1:], coinc_event_id)


class Estimate(NamedTuple):
    """A sky map as `localize` gives it, posterior samples, and the summary's `source`.

    The last two are None for a map that is flagged `no_masses`.
    """

    sky_map: Table
    samples: np.ndarray | None
    source: dict[str, Any] | None


@holding_forks_back()
def localize(
    event: Any, *arguments: Any, model: ModelPath = None, provider: Provider = "auto", **options: Any
) -> Table:
    """Return an event's multi-order sky map, as the table that `ligo.skymap.io.write_sky_map` writes.

    `event` is an `Event`, or an event from `ligo.skymap.io.events`, which gets BAYESTAR's defaults. `arguments` are
    BAYESTAR's positional ones, and `options` the fields of `skylocator.options.Options`. Unusable input raises
    `InputError`, which is a `ValueError`.
    """
    positional = dict(zip(_BAYESTAR_ARGUMENTS, arguments, strict=False))
    if len(positional) < len(arguments) or positional.keys() & options.keys():
        raise TypeError(f"localize() takes each of these once, in this order: event, {', '.join(_BAYESTAR_ARGUMENTS)}")
    return _to_table(_run(event, model, provider, positional | options)[0])


@holding_forks_back()
def estimate(event: Any, *, model: ModelPath = None, provider: Provider = "auto", **options: Any) -> Estimate:
    """Return the map and the samples of method `joint` from one computation. The arguments are those of `localize`."""
    if options.setdefault("method", "joint") != "joint":
        raise InputError("only method joint gives samples; localize takes the other methods")
    sky_map, _ = _run(event, model, provider, options)
    if sky_map.source is None:
        return Estimate(_to_table(sky_map), None, None)
    return Estimate(_to_table(sky_map), sky_map.source.samples(), summarize_source(sky_map.source).model_dump())


@holding_forks_back()
def alert(event: Any, *, model: ModelPath = None, provider: Provider = "auto", **options: Any) -> bytes:
    """Return the zip archive of an alert's files. It also takes the lists `ra` and `dec`."""
    return render(*_run(event, model, provider, options, extra=("ra", "dec")), "zip")


@holding_forks_back()
def warm_up(model: ModelPath = None, provider: Provider = "auto") -> None:
    """Load the model and every kernel, compiling those that are not cached, so that the first real call is quick."""
    rehearsal.warm_up(load_model(None if model is None else Path(model), provider))


def _run(
    event: Any, model: ModelPath, provider: Provider, given: dict[str, Any], extra: tuple[str, ...] = ()
) -> tuple[SkyMap, Query]:
    if given.pop("mcmc", False) or given.pop("chain_dump", None):
        raise InputError("mcmc and chain_dump do not apply: skylocator integrates by quadrature and has no chain")
    if unknown := given.keys() & {"format", "coinc_event_id", "ra", "dec"} - set(extra):
        raise InputError(f"{min(unknown)}: unknown name")
    if not isinstance(event, Event):
        event = as_for_bayestar(bayestar.convert_event(event))
        given["waveform"] = given.get("waveform") or BAYESTAR_DEFAULTS["waveform"]
    query = Query.parse(given)
    return make_sky_map(event, query, load_model(None if model is None else Path(model), provider)), query


def _to_table(sky_map: SkyMap) -> Table:
    columns = fits.columns(sky_map)
    table = Table(columns, meta=fits.metadata(sky_map), copy=False)
    for name in list(columns)[1:]:
        table[name].unit = fits.UNITS[name]
    return table
