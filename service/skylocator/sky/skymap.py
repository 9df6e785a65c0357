"""The result of a localization."""

import math
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skylocator.numerics.arrays import Floats, Integers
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
    def normalized(cls, uniq: Integers, log_density: Floats) -> tuple[Self, float]:
        """Return a map, and the log of the density's mean over the sky before normalization."""
        top = log_density.max()
        # The floor keeps the far sky positive, where tools take logarithms, and clear of slow subnormal numbers.
        density = np.exp(np.maximum(log_density - top, -600))
        total = np.sum(density * healpix.areas(uniq))
        return cls(uniq, density / total), float(top + math.log(total / (4 * math.pi)))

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
class Refinement:
    """What only the likelihood gives.

    `layers` are the rows DISTMU, DISTSIGMA and DISTNORM, and the distance's moments over the whole sky are in Mpc.
    `log_bci` is `log_coherence` in BAYESTAR's normalization. `agreement` is None where the network was not used.
    """

    layers: Floats
    distance_mean: float
    distance_std: float
    log_coherence: float
    log_bci: float
    log_bsn: float
    agreement: float | None


@dataclass(frozen=True, eq=False)
class SkyMap:
    """`history` is the lines that say how the map was made."""

    pixels: Pixels
    refinement: Refinement | None
    method: str
    event_id: str | int | None
    detectors: tuple[str, ...]
    gps_ns: int
    flags: tuple[str, ...]
    history: tuple[str, ...]
    runtime: float
    timings: dict[str, float]

    @property
    def agreement(self) -> float | None:
        return self.refinement.agreement if self.refinement else None
