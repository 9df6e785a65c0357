"""GPS times, held as integer nanoseconds."""

from datetime import datetime, timedelta
from decimal import Decimal

import erfa
import lal

from skylocator.errors import InputError

SECOND = 1_000_000_000
_ORIGIN = datetime(1980, 1, 6)
_ORIGIN_MJD = 44244
_LARGEST_SECONDS = 9_000_000_000


def to_nanoseconds(seconds: str | float, name: str) -> int:
    """Return a GPS time written in seconds, keeping every digit of a string."""
    try:
        value = Decimal(seconds)
        if abs(value) < _LARGEST_SECONDS:
            return round(value * SECOND)
    except ArithmeticError:
        pass
    raise InputError(f"{name} {str(seconds)[:40]!r} is not a GPS time in seconds, below {_LARGEST_SECONDS:.0e}")


def _utc_seconds(gps_ns: int) -> float:
    # LAL's built-in table of leap seconds needs no download. It takes 32-bit times.
    return gps_ns / SECOND - int(lal.GPSLeapSeconds(min(max(gps_ns // SECOND, 0), 2**31 - 1)))


def to_utc(gps_ns: int) -> datetime:
    return _ORIGIN + timedelta(seconds=_utc_seconds(gps_ns))


def to_mjd(gps_ns: int) -> float:
    return _ORIGIN_MJD + _utc_seconds(gps_ns) / 86400


def now() -> int:
    return int(lal.GPSTimeNow().ns())


def sidereal_angle(gps_ns: int) -> float:
    """Return Greenwich mean sidereal time in radians, with UT1 taken as UTC, as LAL takes it."""
    return float(erfa.gmst82(erfa.DJM0 + _ORIGIN_MJD, _utc_seconds(gps_ns) / 86400))
