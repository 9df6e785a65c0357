"""Where to point: what a finished map says of positions, galaxies and fields, and its regions."""

import math
from os import PathLike
from typing import Any

import numpy as np
from astropy.table import Table

from skylocator.data.detectors import to_directions
from skylocator.errors import InputError
from skylocator.io.stored_map import MapSource, read_map
from skylocator.io.targets import Columns, read_table, read_targets
from skylocator.sky import healpix, lookup

_UNITS = {"searched_area": "deg2", "probability_density": "sr-1", "distance_mean": "Mpc", "distance_std": "Mpc"}


def look_up(sky_map: MapSource, ra: Any, dec: Any) -> Table:
    """Return the credible level, searched area and distance at positions in degrees, in the order given."""
    table = Table({"ra": np.atleast_1d(ra), "dec": np.atleast_1d(dec)})
    targets, stored = read_targets(table, Columns()), read_map(sky_map)
    return _with_columns(table, lookup.look_up(stored.pixels, stored.distances, to_directions(targets.ra, targets.dec)))


def rank(
    sky_map: MapSource, targets: Table | str | PathLike[str], *, radius: float | None = None, **columns: str | None
) -> Table:
    """Return a table's rows, likeliest first, with what `look_up` gives and a `probability`.

    For galaxies, that is each one's chance of being the host if one of them is. It uses distances or redshifts where
    the table and the map have them, and rows that lack one then come last. With a `radius` in degrees, the rows are
    the centres of round fields, and it is the probability inside each. `ra`, `dec`, `distance` and `redshift` name
    columns whose names are unusual.
    """
    table = targets if isinstance(targets, Table) else read_table(targets)
    places, (pixels, distances, _) = read_targets(table, Columns(**columns)), read_map(sky_map)
    directions = to_directions(places.ra, places.dec)
    rows, found = lookup.rows_at(pixels, directions), lookup.by_pixel(pixels, distances)
    if radius is not None:
        if not 0 < radius <= 180:
            raise InputError(f"radius is {radius:g}, but must be above 0 and at most 180 degrees")
        probability = lookup.in_fields(pixels, directions, math.radians(radius))
    else:
        if distances and np.isfinite(places.distance).any():
            weights = lookup.density_in_volume(pixels, distances, rows, places.distance)
        else:
            weights = pixels.density[rows]
        probability = weights / (np.nansum(weights) or 1)
    # Rows without a probability are ranked by the sky alone, below all of the others.
    order = np.argsort(np.where(probability > 0, -probability, found["credible_level"][rows]))
    rows = rows[order]
    return _with_columns(table[order], {"probability": probability[order]} | {k: v[rows] for k, v in found.items()})


def region(sky_map: MapSource, probability: float = 0.9) -> Any:
    """Return the smallest region that holds a probability, as a `mocpy.MOC`."""
    from mocpy import MOC  # takes a second to import

    if not 0 < probability <= 1:
        raise InputError(f"a region's probability is {probability:g}, but must be above 0 and at most 1")
    pixels = read_map(sky_map).pixels
    ranks, running = pixels.ranked
    uniq = pixels.uniq[ranks[: np.searchsorted(running, probability) + 1]]
    orders = healpix.orders(uniq)
    return MOC.from_healpix_cells((uniq - 4 * 4**orders).astype(np.uint64), orders.astype(np.uint8), int(orders.max()))


def _with_columns(table: Table, columns: dict[str, np.ndarray]) -> Table:
    """A column of the user's that has one of our names keeps its values, under that name with `_given`."""
    result = Table(table, copy=False)
    for name, values in columns.items():
        if name in result.colnames:
            result.add_column(result[name], name=f"{name}_given", rename_duplicate=True)
        result[name] = Table.Column(values, unit=_UNITS.get(name), copy=False)
    return result
