"""Figures of merit of a map, and of a set of maps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from skylocator.sky import healpix
from skylocator.sky.skymap import SQUARE_DEGREES, Pixels
from skylocator_training.priors import source_class
from skylocator_training.simulator import Injection


@dataclass(frozen=True)
class Score:
    """The searched probability and area are those of the smallest credible region that holds the source."""

    case: Injection
    searched_probability: float
    searched_area: float
    area50: float
    area90: float
    log_density: float
    seconds: float

    @classmethod
    def of(cls, case: Injection, pixels: Pixels, seconds: float) -> "Score":
        density = pixels.at(healpix.finest_pixels(case.direction[None]))[0]
        share = (pixels.density > density) + 0.5 * (pixels.density == density)
        searched = float(share * pixels.density @ pixels.areas), float(share @ pixels.areas) * SQUARE_DEGREES
        return cls(case, *searched, pixels.area(0.5), pixels.area(0.9), math.log(max(density, 1e-12)), seconds)


def _in_class(name: str) -> Callable[[Injection], bool]:
    return lambda case: source_class(case.event.template) == name


def _in_band(low: float, high: float) -> Callable[[Injection], bool]:
    return lambda case: low <= case.snr < high


CLASSES = {name: _in_class(name) for name in ("BNS", "NSBH", "BBH")}
BANDS = {"SNR under 12": _in_band(0, 12)} | {
    f"SNR {low} to {high}": _in_band(low, high) for low, high in ((12, 20), (20, 40), (40, 100), (100, 1000))
}
GROUPS: dict[str, Callable[[Injection], bool]] = {
    "all": lambda _: True,
    **CLASSES,
    **BANDS,
    "early warning": lambda case: (case.event.template.f_final or math.inf) < 150,
}


def select(scores: Sequence[Score], group: str) -> list[Score]:
    return [score for score in scores if GROUPS[group](score.case)]


def summarize(scores: Sequence[Score]) -> dict[str, float]:
    searched = np.array([score.searched_probability for score in scores])
    figures = {
        "events": len(scores),
        "inside50": np.mean(searched < 0.5),
        "inside90": np.mean(searched < 0.9),
        "ks_p": stats.kstest(searched, "uniform").pvalue,
        "median_area50": np.median([score.area50 for score in scores]),
        "median_area90": np.median([score.area90 for score in scores]),
        "median_searched_area": np.median([score.searched_area for score in scores]),
        "mean_log_density": np.mean([score.log_density for score in scores]),
        "median_ms": 1e3 * np.median([score.seconds for score in scores]),
    }
    return {name: float(value) for name, value in figures.items()}


def overlap(first: Pixels, second: Pixels) -> float:
    """Return the probability that two maps share: 1 when they are equal, 0 when they are disjoint."""
    starts = [pixels.uniq << 2 * (healpix.MAX_ORDER - healpix.orders(pixels.uniq)) for pixels in (first, second)]
    edges, end = np.union1d(*starts), 16 * 4**healpix.MAX_ORDER
    return float(
        np.minimum(first.at(edges), second.at(edges)) @ np.diff(edges, append=end) * np.pi / 3 / 4**healpix.MAX_ORDER
    )
