"""A flat universe of matter and a cosmological constant, with Planck 2015's parameters, as BAYESTAR takes it."""

from functools import cache
from typing import NamedTuple

import numpy as np

from skylocator.numerics.arrays import Floats

HUBBLE_DISTANCE = 299_792.458 / 67.74
_MATTER_DENSITY = 0.3089


class _History(NamedTuple):
    redshift: Floats
    luminosity_distance: Floats
    comoving_share: Floats


@cache
def _history() -> _History:
    """Integrate out to beyond the largest distance that a prior may have. astropy's import would take a second."""
    stretch = np.geomspace(1, 3000, 4096)
    slope = 1 / np.sqrt(_MATTER_DENSITY * stretch**3 + 1 - _MATTER_DENSITY)
    comoving = np.concatenate([[0], np.cumsum((slope[1:] + slope[:-1]) / 2 * np.diff(stretch))])
    share = slope / (stretch**2 * (comoving + stretch * slope))
    return _History(stretch - 1, HUBBLE_DISTANCE * stretch * comoving, share)


def comoving_share(distances: Floats) -> Floats:
    """Return the comoving volume per unit of Euclidean volume, at luminosity distances in Mpc."""
    return np.asarray(np.interp(distances, _history().luminosity_distance, _history().comoving_share))


def redshift(distances: Floats) -> Floats:
    return np.asarray(np.interp(distances, _history().luminosity_distance, _history().redshift))


def luminosity_distance(redshifts: Floats) -> Floats:
    return np.asarray(np.interp(redshifts, _history().redshift, _history().luminosity_distance))
