"""Real detector noise, from GWOSC's HDF5 files."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import h5py
import numpy as np
from scipy import signal

from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.numerics.arrays import Complexes, Floats, Integers

SEGMENT_SECONDS = 4
_MIN_SECONDS = 16
_RATE = 2048


@dataclass(frozen=True, eq=False)
class Strain:
    """Whitened strain at 2048 Hz, the samples at which a gapless segment of it starts, and its PSD."""

    whitened: Floats
    starts: Integers
    psd: Psd

    def draw(self, rng: np.random.Generator) -> Complexes:
        """Return a segment's spectrum up to 1024 Hz. Each part of each bin has unit variance in Gaussian noise."""
        length = SEGMENT_SECONDS * _RATE
        start = rng.choice(self.starts)
        return np.asarray(np.fft.rfft(self.whitened[start : start + length])[:-1] * np.sqrt(2 / length))


@cache
def read_strain(path: Path) -> Strain:
    """Read a file's longest stretch without gaps, which GWOSC marks with NaN."""
    try:
        with h5py.File(path) as file:
            data, rate = file["strain/Strain"][:], round(1 / file["strain/Strain"].attrs["Xspacing"])
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is not a GWOSC HDF5 file with strain/Strain: {error}") from None
    gaps = np.flatnonzero(~np.isfinite(np.concatenate([[np.nan], data, [np.nan]])))
    longest = np.diff(gaps).argmax()
    seconds = (gaps[longest + 1] - gaps[longest] - 1) // rate
    if seconds < _MIN_SECONDS or rate < _RATE:
        raise InputError(f"{path} needs {_MIN_SECONDS} s without a gap, at {_RATE} Hz or more")
    data = data[gaps[longest] : gaps[longest] + seconds * rate].astype(float)
    frequencies, psd = signal.welch(data, rate, nperseg=SEGMENT_SECONDS * rate, average="median")
    # The taper keeps the loud noise below the band from leaking into it. It covers a second at each end.
    spectrum = np.fft.rfft(data * signal.windows.tukey(len(data), 2 / seconds))[: seconds * _RATE // 2 + 1]
    grid = np.arange(len(spectrum)) / seconds
    spectrum *= (grid > 9) / np.sqrt(np.interp(grid, frequencies, psd))
    whitened = np.fft.irfft(spectrum) * np.sqrt(2 * _RATE) / rate
    starts = np.arange(2 * _RATE, len(whitened) - (SEGMENT_SECONDS + 2) * _RATE, _RATE // 16)
    return Strain(whitened.astype(np.float32), starts, Psd(0, 1 / SEGMENT_SECONDS, psd[frequencies <= 1080]))
