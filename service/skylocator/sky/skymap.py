"""The result of a localization."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skylocator.cautions import Caution, Flag
from skylocator.data.event import Detection
from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats, Integers
from skylocator.sky import healpix
from skylocator.sky.ansatz import ansatz_parameters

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
        pixels.density[:] /= np.sum(pixels.probabilities)
        return pixels

    @cached_property
    def areas(self) -> Floats:
        return healpix.areas(self.uniq)

    @property
    def probabilities(self) -> Floats:
        return self.density * self.areas

    @cached_property
    def ranked(self) -> tuple[Integers, Floats]:
        """The rows from the densest down, and their running probability."""
        ranks = np.argsort(-self.density)
        return ranks, np.cumsum(self.probabilities[ranks])

    def level(self, probability: float) -> float:
        """Return the density at the edge of a credible region."""
        ranks, running = self.ranked
        return float(self.density[ranks[np.searchsorted(running[:-1], probability)]])

    def area(self, probability: float) -> float:
        """Return a credible region's area in square degrees."""
        ranks, running = self.ranked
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
    """The mean and standard deviation of distance in Mpc: `moments` (2, pixels), and over the whole sky."""

    moments: Floats
    mean: float
    std: float

    @cached_property
    def layers(self) -> Floats:
        """The rows DISTMU, DISTSIGMA and DISTNORM."""
        return ansatz_parameters(*self.moments)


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

    detection: Detection
    pixels: Pixels
    distances: Distances | None = None
    bayes_factors: BayesFactors | None = None
    source: SourcePosterior | None = None
    cautions: tuple[Caution, ...] = ()

    @property
    def flags(self) -> tuple[Flag, ...]:
        return tuple(dict.fromkeys(caution.flag for caution in self.cautions))


@dataclass(frozen=True, eq=False, kw_only=True)
class SkyMap(Localization):
    """A localization with its provenance. `history` is the lines that say how it was made."""

    agreement: float | None
    # Without a `source`, this may give the network's samples of the chirp mass and mass ratio.
    masses: Callable[[], np.ndarray | None]
    method: str
    event_id: str | int
    history: tuple[str, ...]
    runtime: float
    timings: dict[str, float]

    @property
    def name(self) -> str:
        """The event's id as one line of text."""
        text = "".join(letter if letter.isprintable() else " " for letter in str(self.event_id))
        return f"Event {text}" if isinstance(self.event_id, int) else text

    def require_source(self) -> SourcePosterior:
        if self.source is not None:
            return self.source
        for caution in self.cautions:
            if caution.flag == "no_masses":
                raise InputError(f"there are no samples: {caution.cause}")
        raise InputError(
            f"method {self.method} gives no samples; method joint does, from every detector's series and PSD"
        )
