"""A sky map as a multi-order FITS file, or as the columns and metadata from which ligo.skymap writes one."""

import os
from functools import lru_cache
from typing import Any

import numpy as np
from astropy.io.fits import Card

from skylocator.data import gpstime
from skylocator.sky import healpix
from skylocator.sky.skymap import SkyMap
from skylocator.version import __version__

UNITS = {"PROBDENSITY": "sr-1", "DISTMU": "Mpc", "DISTSIGMA": "Mpc", "DISTNORM": "Mpc-2"}
_BLOCK = 2880
# The card and comment for each key of `metadata`. The lower-case keys are ligo.skymap's.
CARDS = {
    "objid": ("OBJECT", "The event's identifier"),
    "creator": ("CREATOR", "The program that made this map"),
    "origin": ("ORIGIN", "Its operator"),
    "runtime": ("RUNTIME", "Seconds spent localizing"),
    "distmean": ("DISTMEAN", "Mean distance (Mpc)"),
    "diststd": ("DISTSTD", "Standard deviation of distance (Mpc)"),
    "log_bci": ("LOGBCI", "Log Bayes factor, coherent to incoherent"),
    "log_bsn": ("LOGBSN", "Log Bayes factor, signal to noise"),
    "vcs_version": ("VCSVERS", "Software version"),
    "MOC": ("MOC", "A multi-order map"),
    "METHOD": ("METHOD", "How the map was made"),
    "FLAGS": ("FLAGS", "Cautions, separated by commas"),
    "NEFF": ("NEFF", "Effective sample size of the masses and spins"),
    "NETAGREE": ("NETAGREE", "Share of network samples in the 90% region"),
}


def columns(sky_map: SkyMap) -> dict[str, np.ndarray]:
    distance = sky_map.distances.layers if sky_map.distances else ()
    return dict(zip(["UNIQ", *UNITS], [sky_map.pixels.uniq, sky_map.pixels.density, *distance], strict=False))


def metadata(sky_map: SkyMap) -> dict[str, Any]:
    distances, factors = sky_map.distances, sky_map.bayes_factors
    entries = {
        "objid": _printable(sky_map.event_id) if isinstance(sky_map.event_id, str) else sky_map.event_id,
        "instruments": set(sky_map.detection.detectors),
        "gps_time": sky_map.detection.gps_ns / gpstime.SECOND,
        "gps_creation_time": gpstime.now() / gpstime.SECOND,
        "creator": "skylocator",
        "origin": _printable(os.environ.get("SKYLOCATOR_ORIGIN", "skylocator")),
        "runtime": sky_map.runtime,
        "distmean": distances and distances.mean,
        "diststd": distances and distances.std,
        "log_bci": factors and factors.log_bci,
        "log_bsn": factors and factors.log_bsn,
        "vcs_version": f"skylocator {__version__}",
        "MOC": True,
        "METHOD": sky_map.method,
        "FLAGS": ",".join(sky_map.flags),
        "NEFF": sky_map.source and round(sky_map.source.effective_size),
        "NETAGREE": sky_map.agreement,
        "history": [_printable(line) for line in sky_map.history],
    }
    return {key: value for key, value in entries.items() if value is not None}


def to_fits(sky_map: SkyMap) -> bytes:
    """Return the file. astropy formats its long cards; its table writer would take as long as the map."""
    data, meta = columns(sky_map), metadata(sky_map)
    rows = np.empty(len(data["UNIQ"]), [(name, ">f8" if name in UNITS else ">i8") for name in data])
    cards = [
        _card("XTENSION", "BINTABLE"), _card("BITPIX", 8), _card("NAXIS", 2), _card("NAXIS1", rows.itemsize),
        _card("NAXIS2", len(rows)), _card("PCOUNT", 0), _card("GCOUNT", 1), _card("TFIELDS", len(data)),
    ]  # fmt: skip
    for number, (name, values) in enumerate(data.items(), 1):
        rows[name] = values
        cards += [_card(f"TTYPE{number}", name), _card(f"TFORM{number}", "D" if name in UNITS else "K")]
        cards += [_card(f"TUNIT{number}", UNITS[name])] if name in UNITS else []
    cards += [
        _card("PIXTYPE", "HEALPIX"),
        _card("ORDERING", "NUNIQ", "Multi-order pixel indices"),
        _card("COORDSYS", "C", "Equatorial"),
        _card("MOCORDER", int(healpix.orders(data["UNIQ"][-1:])[0]), "The finest order"),
        _card("INDXSCHM", "EXPLICIT"),
        _card("INSTRUME", ",".join(sky_map.detection.detectors), "The detectors used"),
        _card(
            "DATE-OBS", gpstime.to_utc(sky_map.detection.gps_ns).isoformat(timespec="microseconds"), "UTC of the event"
        ),
        _card("MJD-OBS", gpstime.to_mjd(sky_map.detection.gps_ns), "Its modified Julian date"),
        _card("DATE", gpstime.to_utc(gpstime.now()).isoformat(timespec="microseconds"), "UTC when this was written"),
        *(_card(name, meta[key], comment) for key, (name, comment) in CARDS.items() if key in meta),
        *(_card("HISTORY", line) for line in meta["history"]),
    ]
    primary = [_card("SIMPLE", True), _card("BITPIX", 8), _card("NAXIS", 0), _card("EXTEND", True)]
    return b"".join([_header(primary), _header(cards), rows.data, bytes(-rows.nbytes % _BLOCK)])


def _printable(text: str) -> str:
    """Return text with whatever FITS forbids, which is all but printable ASCII, written as Python escapes."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in text)


@lru_cache(maxsize=256, typed=True)
def _card(name: str, value: object, comment: str = "") -> str:
    # Numbers, names and dates are new in every map, so the cache would not hide what astropy takes over them.
    if type(value) in (int, float):
        return f"{name:8}= {str(value).upper():>20}{' / ' + comment if comment else ''}".ljust(80)
    if type(value) is str and name != "HISTORY" and len(value) + len(comment) < 55 and "'" not in value:
        quoted = f"'{value:8}'"
        return f"{name:8}= {quoted:20}{' / ' + comment if comment else ''}".ljust(80)
    # A long value leaves no room for a comment.
    return str(Card(name, value, comment if len(str(value)) + len(comment) < 60 else "").image)


def _header(cards: list[str]) -> bytes:
    text = "".join(cards) + "END"
    return (text + " " * (-len(text) % _BLOCK)).encode("ascii")
