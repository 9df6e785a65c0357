"""Noise power spectral densities, and the parts of them that can be trusted."""

from dataclasses import dataclass
from functools import cache, cached_property

import lalsimulation
import numpy as np

from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats

MAX_PSD_SAMPLES = 2_100_000


@dataclass(frozen=True, eq=False)
class Psd:
    """A one-sided PSD in 1/Hz. Zero and infinity both mark frequencies that carry no information."""

    f0: float
    delta_f: float
    values: Floats

    def __post_init__(self) -> None:
        # The integral of the values is kept, so they are a copy that cannot change.
        vars(self).update(values=np.array(self.values, float))
        self.values.flags.writeable = False

    def check(self) -> None:
        """Refuse a PSD that cannot be used. This is not done on construction, so that its detector can be disabled."""
        self.inverse_integral(np.zeros(1))

    @property
    def f_max(self) -> float:
        return self.f0 + self.delta_f * (len(self.values) - 1)

    def inverse_integral(self, frequencies: Floats) -> Floats:
        """Return the integral of 1/PSD up to each frequency, so that a narrow line counts for just its width."""
        table = self._running_integral
        position = np.clip((frequencies - self.f0) / self.delta_f, 0, len(table) - 1)
        index = np.minimum(position.astype(int), len(table) - 2)
        return np.asarray(table[index] + (position - index) * (table[index + 1] - table[index]))

    @cached_property
    def _running_integral(self) -> Floats:
        self._check_values()
        with np.errstate(divide="ignore", over="ignore"):
            inverse = self.delta_f / self.values
        inverse[np.isinf(inverse)] = 0
        level = self._level(inverse > 0)
        start, stop = self._passband(level, inverse > 0)
        inverse[:start] = inverse[stop:] = 0
        return np.asarray(np.cumsum(inverse) - (inverse + inverse[0]) / 2)

    def _check_values(self) -> None:
        if not 2 <= len(self.values) <= MAX_PSD_SAMPLES:
            raise InputError(f"the PSD has {len(self.values)} values, but needs 2 to {MAX_PSD_SAMPLES}")
        if not (0 <= self.f0 < 1e6 and 1e-6 < self.delta_f < 1e6):
            raise InputError(f"the PSD's f0 of {self.f0:g} Hz and delta_f of {self.delta_f:g} Hz are no frequency grid")
        if not self.values.min() >= 0:
            frequency = self.f0 + self.delta_f * np.argmin(self.values >= 0)
            raise InputError(f"the PSD is negative or NaN at {frequency:g} Hz")

    def _index(self, frequency: float) -> int:
        return max(0, round((frequency - self.f0) / self.delta_f))

    def _level(self, usable: np.ndarray) -> float:
        """Return the typical noise where detectors are most sensitive, and refuse one in the wrong units."""
        start, stop = self._index(40), self._index(400)
        band = slice(start, stop, 1 + (stop - start) // 128)
        values = self.values[band][usable[band]] if usable[band].any() else self.values[usable]
        if not len(values):
            raise InputError("the PSD is zero or infinite everywhere")
        level = float(np.sort(values)[len(values) // 2])
        if level > 1e-15:
            cause = "it seems to carry PyCBC's dynamic-range factor; divide it by DYN_RANGE_FAC squared"
        elif level > 1e-30:
            cause = "it seems to be an ASD; square it"
        elif level < 1e-56:
            cause = "no detector is that quiet"
        else:
            return level
        raise InputError(f"the PSD is about {level:.0e}, where 1e-46 per Hz is usual: {cause}")

    def _passband(self, level: float, usable: np.ndarray) -> tuple[int, int]:
        """Return the range of samples between the roll-offs of the pipeline's filters.

        Real noise rises toward both ends, so an end that sinks far below the middle is not real.
        """
        start, stop = int(usable.argmax()), len(usable) - int(usable[::-1].argmax())
        if self.values[stop - 1] < level / 100:
            stop -= int(np.argmax(self.values[:stop][::-1] > level))
        wall = self.values[start : max(self._index(25), start + round(5 / self.delta_f) + 1)]
        crest = int(np.argmax(np.where(np.isinf(wall), 0, wall)))
        if wall[0] < min(level, wall[crest] / 100):
            start += crest
        return start, stop


@cache
def nominal_psd() -> Psd:
    """Return the curve whose shape stands in for a missing PSD: Advanced LIGO's design."""
    frequencies = np.arange(9.0, 2160.0)
    return Psd(9.0, 1.0, np.array([lalsimulation.SimNoisePSDaLIGOZeroDetHighPower(f) for f in frequencies]))
