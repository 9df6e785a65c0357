"""How well posterior samples hold each true parameter."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import stats

from skylocator.data.detectors import to_angles
from skylocator.source.prior import Binaries
from skylocator_training.simulator import Injection

_RELATIVE = ("chirp_mass", "mass_1", "mass_2", "luminosity_distance")


class Placing(NamedTuple):
    """The share of the samples below a true value, and their 90% interval's width."""

    level: float
    width: float


def true_values(case: Injection) -> dict[str, float]:
    """Return what is known of a source, by the samples' column names."""
    values: dict[str, float | None] = {}
    if case.source:
        binary = Binaries.of(case.source)
        values |= {"chirp_mass": binary.chirp_mass[0], "mass_ratio": binary.mass_ratio[0], "chi_eff": binary.chi_eff[0]}
        values |= {"mass_1": case.source.mass1, "mass_2": case.source.mass2}
        values |= {"spin_1z": case.source.spin1z, "spin_2z": case.source.spin2z}
    ra, dec = map(float, to_angles(case.direction))
    values |= {"luminosity_distance": case.distance, "theta_jn": case.inclination, "ra": ra, "dec": dec}
    return {
        name: float(value)
        for name, value in (values | {"geocent_time": case.geocent_time}).items()
        if value is not None
    }


def place_value(samples: np.ndarray, value: float, is_relative: bool = False) -> Placing:
    low, median, high = np.percentile(samples, [5, 50, 95])
    return Placing(float(np.mean(samples < value)), float((high - low) / (median if is_relative else 1)))


def place(case: Injection, samples: np.ndarray) -> dict[str, Placing]:
    known = {name: value for name, value in true_values(case).items() if name in (samples.dtype.names or ())}
    return {name: place_value(samples[name], value, name in _RELATIVE) for name, value in known.items()}


def summarize_placings(placings: Iterable[Placing]) -> dict[str, float]:
    levels, widths = np.array(list(placings)).T
    figures = {
        "events": len(levels),
        "inside50": np.mean(abs(levels - 0.5) < 0.25),
        "inside90": np.mean(abs(levels - 0.5) < 0.45),
        "outside_all": np.mean((levels == 0) | (levels == 1)),
        "ks_p": stats.kstest(levels, "uniform").pvalue,
        "largest_gap": stats.kstest(levels, "uniform").statistic,
        "median_width90": np.median(widths),
    }
    return {name: float(value) for name, value in figures.items()}
