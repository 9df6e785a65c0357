"""The Python interface."""

from os import PathLike
from pathlib import Path
from typing import Any

from astropy.table import Table

from skylocator.data.event import Event, SnrSeries, Template, Trigger
from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.io.products import fits
from skylocator.io.triggers import bayestar, reading
from skylocator.network.model import load_model
from skylocator.options import BAYESTAR_DEFAULTS, Options, Provider
from skylocator.pipeline import make_sky_map

__all__ = ["Event", "Psd", "SnrSeries", "Template", "Trigger", "localize", "read_event"]

Source = str | PathLike[str] | bytes


def read_event(trigger: Source, psd: Source | None = None, coinc_event_id: int | None = None) -> Event:
    """Read JSON or coinc.xml, and optionally a psd.xml, each from a path or from bytes, plain or gzipped."""
    contents = [
        item if isinstance(item, bytes) else Path(item).read_bytes() for item in (trigger, psd) if item is not None
    ]
    return reading.read_event(contents[0], contents[1:], coinc_event_id)


def localize(
    event: Any, *, model: str | PathLike[str] | None = None, provider: Provider = "auto", **options: Any
) -> Table:
    """Return an event's multi-order sky map, as the table that `ligo.skymap.io.write_sky_map` writes.

    `event` is an `Event`, or an event from `ligo.skymap.io.events`, which gets BAYESTAR's defaults. `options` are the
    fields of `skylocator.options.Options`. Unusable input raises `InputError`, which is a `ValueError`.
    """
    if options.pop("mcmc", False) or options.pop("chain_dump", None):
        raise InputError("mcmc and chain_dump do not apply: skylocator integrates by quadrature and has no chain")
    if not isinstance(event, Event):
        event, options = bayestar.convert_event(event), BAYESTAR_DEFAULTS | options
    loaded = load_model(None if model is None else Path(model), provider)
    sky_map = make_sky_map(event, Options.parse(options), loaded)
    columns = fits.columns(sky_map)
    table = Table(columns, meta=fits.metadata(sky_map), copy=False)
    for name in list(columns)[1:]:
        table[name].unit = fits.UNITS[name]
    return table
