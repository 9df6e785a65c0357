"""The result of a localization."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats, Integers
from skylocator.options import Flag
from skylocator.sky import healpix

SQUARE_DEGREES = math.degrees(1) ** 2


class Stopwatch:
    """The seconds that each stage of a request took."""

    def __init__(self) -> None:
        self.timings: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        previous, self._last = self._last, time.perf_counter()
        self.timings[stage] = self.timings.get(stage, 0) + self._last - previous


@dataclass(frozen=True, eq=False)
class Pixels:
    """Sorted UNIQ indices that cover the sky once, and the probability per steradian in each."""

    uniq: Integers
    density: Floats

    @classmethod
    def normalized(cls, uniq: Integers, log_density: Floats) -> Self:
        # The floor keeps the far sky positive, where tools take logarithms, and clear of slow subnormal numbers.
        pixels = cls(uniq, np.exp(np.maximum(log_density - log_density.max(), -600)))
        pixels.density[:] /= np.sum(pixels.density * pixels.areas)
        return pixels

    @cached_property
    def areas(self) -> Floats:
        return healpix.areas(self.uniq)

    @cached_property
    def _ranked(self) -> tuple[Integers, Floats]:
        ranks = np.argsort(-self.density)
        return ranks, np.cumsum((self.density * self.areas)[ranks])

    def level(self, probability: float) -> float:
        """Return the density at the edge of a credible region."""
        ranks, running = self._ranked
        return float(self.density[ranks[np.searchsorted(running[:-1], probability)]])

    def area(self, probability: float) -> float:
        """Return a credible region's area in square degrees."""
        ranks, running = self._ranked
        return (
            float(np.interp(probability, np.append(0, running), np.append(0, np.cumsum(self.areas[ranks]))))
            * SQUARE_DEGREES
        )

    def at(self, finest: Integers) -> Floats:
        """Return the density at pixels of the finest order. Sorted ones are the quickest."""
        return self.density[healpix.locate(self.uniq, finest)]

    def peak(self) -> Floats:
        return np.asarray(healpix.centres(self.uniq[[self.density.argmax()]])[0])


@dataclass(frozen=True, eq=False)
class Distances:
    """The rows DISTMU, DISTSIGMA and DISTNORM, and the distance's moments over the whole sky, in Mpc."""

    layers: Floats
    mean: float
    std: float


@dataclass(frozen=True)
class BayesFactors:
    """The logs of coherent against incoherent, and of signal against noise, in BAYESTAR's normalization."""

    log_bci: float
    log_bsn: float


@dataclass(frozen=True, eq=False)
class SourcePosterior:
    """`samples` gives a structured array. It draws them when first called, since a map alone needs none."""

    samples: Callable[[], np.ndarray]
    effective_size: float


@dataclass(frozen=True, eq=False)
class Localization:
    """What a method finds. Only the likelihood gives distances and Bayes factors."""

    pixels: Pixels
    distances: Distances | None = None
    bayes_factors: BayesFactors | None = None
    flags: tuple[Flag, ...] = ()
    source: SourcePosterior | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class SkyMap(Localization):
    """A localization with its provenance. `history` is the lines that say how it was made."""

    agreement: float | None
    method: str
    event_id: str | int | None
    detectors: tuple[str, ...]
    gps_ns: int
    history: tuple[str, ...]
    runtime: float
    timings: dict[str, float]

    def require_source(self) -> SourcePosterior:
        if self.source is not None:
            return self.source
        if "no_masses" in self.flags:
            raise InputError(
                "there are no samples: no masses and spins in the prior were found to fit; the map is valid"
            )
        raise InputError(
            f"method {self.method} gives no samples; method joint does, from every detector's series and PSD"
        )
