"""A sky map from a FITS file or a table, whether skylocator made it or another program did."""

from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from astropy.table import Table

from skylocator.errors import InputError
from skylocator.io.products.fits import CARDS
from skylocator.numerics.arrays import Floats
from skylocator.sky import healpix
from skylocator.sky.ansatz import ansatz_moments
from skylocator.sky.layers import with_distances
from skylocator.sky.skymap import Distances, Pixels

MapSource: TypeAlias = Table | str | PathLike[str]


class StoredMap(NamedTuple):
    pixels: Pixels
    distances: Distances | None
    meta: dict[str, Any]


def read_map(source: MapSource) -> StoredMap:
    table = source if isinstance(source, Table) else _read_table(source)
    if not {"UNIQ", "PROBDENSITY"} <= set(table.colnames):
        raise InputError("the table is not a multi-order sky map: it lacks UNIQ or PROBDENSITY")
    rows = np.argsort(table["UNIQ"])
    uniq, density = np.asarray(table["UNIQ"], np.int64)[rows], np.asarray(table["PROBDENSITY"], float)[rows]
    if not (uniq[0] >= 4 and abs(healpix.areas(uniq).sum() - 4 * np.pi) < 1e-6 and density.min() >= 0 < density.max()):
        raise InputError("the map does not cover the sky once with a probability that is a number")
    meta = {key: table.meta[name] for key, (name, _) in CARDS.items() if name in table.meta} | dict(table.meta)
    moments: Floats = np.ones((2, len(uniq)))
    if has_distance := "DISTMU" in table.colnames:
        moments = ansatz_moments(*(np.asarray(table[name], float)[rows] for name in ("DISTMU", "DISTSIGMA")))
    pixels, distances = with_distances(uniq, np.log(density + 1e-300), *moments)
    return StoredMap(pixels, distances if has_distance else None, meta)


def _read_table(path: str | PathLike[str]) -> Table:
    try:
        table = Table.read(path, format="fits", mask_invalid=False)
    except FileNotFoundError:
        raise
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a FITS sky map: {error}") from None
    if "UNIQ" in table.colnames or "ORDERING" not in table.meta:
        return table
    from ligo.skymap.io import read_sky_map  # takes seconds to import, and only a flat map needs it

    return read_sky_map(str(path), moc=True)
