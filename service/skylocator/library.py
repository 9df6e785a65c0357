"""The Python interface."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from skylocator.data.event import Event, SnrSeries, Template, Trigger
from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.io.products import fits
from skylocator.io.products.summary import summarize_source
from skylocator.io.triggers import bayestar, reading
from skylocator.network.model import load_model
from skylocator.options import BAYESTAR_DEFAULTS, Options, Provider
from skylocator.pipeline import make_sky_map, without_joint
from skylocator.sky.skymap import SkyMap

__all__ = ["Estimate", "Event", "Psd", "SnrSeries", "Template", "Trigger", "estimate", "localize", "read_event"]

Source = str | PathLike[str] | bytes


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


def localize(
    event: Any, *, model: str | PathLike[str] | None = None, provider: Provider = "auto", **options: Any
) -> Table:
    """Return an event's multi-order sky map, as the table that `ligo.skymap.io.write_sky_map` writes.

    `event` is an `Event`, or an event from `ligo.skymap.io.events`, which gets BAYESTAR's defaults. `options` are the
    fields of `skylocator.options.Options`. Unusable input raises `InputError`, which is a `ValueError`.
    """
    return _to_table(_run(event, model, provider, options))


def estimate(
    event: Any, *, model: str | PathLike[str] | None = None, provider: Provider = "auto", **options: Any
) -> Estimate:
    """Return the map and the samples of method `joint` from one computation. The arguments are those of `localize`."""
    if options.setdefault("method", "joint") != "joint":
        raise InputError("only method joint gives samples; localize takes the other methods")
    sky_map = _run(event, model, provider, options)
    if sky_map.source is None:
        return Estimate(_to_table(sky_map), None, None)
    return Estimate(_to_table(sky_map), sky_map.source.samples(), summarize_source(sky_map.source).model_dump())


def _run(event: Any, model: str | PathLike[str] | None, provider: Provider, given: dict[str, Any]) -> SkyMap:
    if given.pop("mcmc", False) or given.pop("chain_dump", None):
        raise InputError("mcmc and chain_dump do not apply: skylocator integrates by quadrature and has no chain")
    if isinstance(event, Event):
        options = Options.parse(given)
    else:
        event = bayestar.convert_event(event)
        options = without_joint(Options.parse(BAYESTAR_DEFAULTS | given), event)
    return make_sky_map(event, options, load_model(None if model is None else Path(model), provider))


def _to_table(sky_map: SkyMap) -> Table:
    columns = fits.columns(sky_map)
    table = Table(columns, meta=fits.metadata(sky_map), copy=False)
    for name in list(columns)[1:]:
        table[name].unit = fits.UNITS[name]
    return table
