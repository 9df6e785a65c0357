"""A table of galaxies or of field centres, in any format that astropy reads, and which of its columns are which."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy import units
from astropy.coordinates import Angle
from astropy.io.registry import identify_format
from astropy.table import Table

from skylocator.data import cosmology
from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats

# Columns' usual names, in lower case and without punctuation. The first that a table has is taken.
_NAMES = {
    "ra": ("ra", "radeg", "raj2000", "raicrs", "rightascension"),
    "dec": ("dec", "decdeg", "decj2000", "dej2000", "deicrs", "dedeg", "de", "decl", "declination"),
    "distance": ("luminositydistance", "dl", "distmpc", "distancempc", "dlmpc", "distance", "dist"),
    "redshift": ("zcmb", "redshift", "z", "zhelio"),
}
# The furthest known galaxy is at 14. A column called z that goes past this holds magnitudes in the z band.
_LARGEST_REDSHIFT = 15


class Columns(NamedTuple):
    """The names of a table's columns, where they are not the usual ones."""

    ra: str | None = None
    dec: str | None = None
    distance: str | None = None
    redshift: str | None = None


class Targets(NamedTuple):
    """Radians, and Mpc. A distance that the table lacks is NaN."""

    ra: Floats
    dec: Floats
    distance: Floats


def read_table(path: str | PathLike[str], format: str | None = None) -> Table:
    """Without a format, astropy goes by the file's name and first bytes, and takes anything else for text."""
    with Path(path).open("rb") as file:
        known = identify_format("read", Table, str(path), file, [], {})
    format = format or next(iter(known), "ascii")
    try:
        if format == "ascii.csv" and not str(path).endswith(".gz"):
            return _read_spreadsheet(Path(path).read_text(encoding="utf-8-sig"))
        return Table.read(path, format=format, **{"encoding": "utf-8-sig"} if format == "ascii" else {})
    except Exception as error:
        raise InputError(f"{path} cannot be read as a table ({format}): {str(error).strip().splitlines()[0]}") from None


def _read_spreadsheet(text: str) -> Table:
    """Spreadsheets separate cells with commas, semicolons or tabs, and save their empty rows too."""
    lines = [line for line in text.splitlines() if line.strip(",;\t ") and not line.startswith("#")]
    return Table.read(lines, format="ascii.csv", delimiter=max(",;\t", key="".join(lines[:1]).count))


def read_targets(table: Table, named: Columns) -> Targets:
    names = {kind: _find_column(table, kind, name) for kind, name in named._asdict().items()}
    if not (names["ra"] and names["dec"]):
        found = ", ".join(table.colnames[:12])
        raise InputError(f"no columns are called ra and dec, so name them; the table has {found}")
    ra, dec = _angles(table, names["ra"], units.hourangle), _angles(table, names["dec"], units.deg)
    _require(table, names["ra"], np.abs(ra) <= 2 * np.pi + 1e-6, "a right ascension from 0 to 360 degrees")
    _require(table, names["dec"], np.abs(dec) <= np.pi / 2 + 1e-6, "a declination from -90 to 90 degrees")
    distance = np.full(len(table), np.nan)
    if names["distance"] and (named.distance or not named.redshift):
        distance = _numbers(table, names["distance"], units.Mpc)
    elif names["redshift"]:
        redshift = _numbers(table, names["redshift"], units.one)
        _require(table, names["redshift"], ~(redshift > _LARGEST_REDSHIFT), "a redshift")
        distance = cosmology.luminosity_distance(redshift)
    # Catalogues write 0 or a negative number for a distance that they do not know.
    return Targets(ra, dec, np.where(distance > 0, distance, np.nan))


def _find_column(table: Table, kind: str, name: str | None) -> str | None:
    if name is not None and name not in table.colnames:
        raise InputError(f"the table has no column {name!r}; it has {', '.join(table.colnames[:12])}")
    plain = {re.sub("[^a-z0-9]", "", column.lower()): column for column in reversed(table.colnames)}
    return name or next((plain[usual] for usual in _NAMES[kind] if usual in plain), None)


def _angles(table: Table, name: str, sexagesimal: units.Unit) -> Floats:
    """Numbers are degrees unless the column has a unit. Text such as 13:09:48 is hours of right ascension."""
    column = table[name]
    if column.dtype.kind in "SU" and len(column) and re.search(r"\d[:hd ]\s*\d", str(column[0])):
        try:
            return np.asarray(Angle(np.asarray(column, str), sexagesimal).radian)
        except ValueError as error:
            raise InputError(f"column {name}: {error}") from None
    return np.radians(_numbers(table, name, units.deg))


def _numbers(table: Table, name: str, unit: units.UnitBase) -> Floats:
    column = table[name]
    try:
        scale = column.unit.to(unit) if column.unit else 1
        known = ~np.broadcast_to(getattr(column, "mask", False), len(column))
        numbers = np.full(len(column), np.nan)
        numbers[known] = scale * np.asarray(column)[known].astype(float)
        return numbers
    except (ValueError, TypeError) as error:
        cause = str(error).replace("np.str_", "")
        raise InputError(f"column {name} does not hold numbers of {unit or 'no unit'}: {cause}") from None


def _require(table: Table, name: str, valid: Sequence[bool] | np.ndarray, wanted: str) -> None:
    if not np.all(valid):
        row = int(np.argmin(valid))
        raise InputError(f"row {row + 1} has {name} = {table[name][row]}, which is not {wanted}")
