"""Fresh events, simulated as SNR series with no strain in between.

Where `w(f)` is the share of a template's squared SNR at each frequency, its SNR series is the inverse Fourier
transform of `a w exp(-2 pi i f t) + sqrt(w) n`, for a signal of complex amplitude `a` at time `t` in white noise `n`.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skylocator.data import gpstime
from skylocator.data.detectors import antenna_patterns, earth_to_sky, geometry
from skylocator.data.event import Event, SnrSeries, Template, Trigger
from skylocator.data.psd import Psd
from skylocator.numerics.arrays import Complexes, Floats
from skylocator.signal.sensitivity import Spectrum, Waveform, strain_at
from skylocator_training import priors
from skylocator_training.config import Population
from skylocator_training.curves import draw_curves
from skylocator_training.strain import SEGMENT_SECONDS, Strain, read_strain

SAMPLE_RATE = 2048
_HALF_LENGTHS = (0.025, 0.0475, 0.085, 0.1, 0.1, 0.1)
_ORIENTATIONS_PER_TRY = 24
# The powers of frequency by which a wrong chirp mass, mass ratio and spin shift the phase.
_PHASE_POWERS = np.array([0, 1, -5 / 3, -1, -2 / 3])


@dataclass(frozen=True, eq=False)
class Injection:
    """A simulated event and its truth: an equatorial unit vector, a distance in Mpc, and the measured network SNR.

    Where they are known, it also has the source's masses and spins, its inclination, and its merger's GPS time.
    """

    event: Event
    direction: Floats
    distance: float
    snr: float
    source: Template | None = None
    inclination: float | None = None
    geocent_time: float | None = None

    def bare(self) -> "Injection":
        """Return the same event with no sensitivities."""
        triggers = tuple(replace(trigger, psd=None, sigmasq=None) for trigger in self.event.triggers)
        return replace(self, event=replace(self.event, triggers=triggers))

    def without_series(self) -> "Injection":
        return replace(self, event=self.event.without_series())


@dataclass(frozen=True, eq=False)
class Search:
    """One template in some detectors' noise. Series last `duration` seconds, and are cut to `half_length`."""

    template: Template
    psds: dict[str, Psd]
    sample_rate: int
    spectra: list[Spectrum]
    positions: Floats
    tensors: Floats
    half_length: float = 0.0
    duration: int = 1

    @classmethod
    def of(cls, template: Template, psds: dict[str, Psd], sample_rate: int) -> Self:
        waveform = Waveform.of(template)
        positions, tensors = map(np.array, zip(*map(geometry, psds), strict=True))
        return cls(
            template, psds, sample_rate, [Spectrum.of(waveform, psd) for psd in psds.values()], positions, tensors
        )

    def lasting(self, rng: np.random.Generator, half_length: float | None, least_duration: int) -> Self:
        """Fix the lengths. By default a series is as long as some pipeline's, and holds its peak."""
        if half_length is None:
            half_length = max(rng.choice(_HALF_LENGTHS), min(0.6 / min(s.bandwidth for s in self.spectra), 0.3))
        return replace(self, half_length=half_length, duration=max(least_duration, math.ceil(2.5 * half_length)))

    @property
    def horizons(self) -> Floats:
        return np.array([spectrum.horizon for spectrum in self.spectra])

    @property
    def frequencies(self) -> Floats:
        return np.arange(self.duration * SAMPLE_RATE // 2) / self.duration

    @cached_property
    def shares(self) -> Floats:
        return np.array([spectrum.on_grid(1 / self.duration, len(self.frequencies)) for spectrum in self.spectra])

    def report(
        self, rng: np.random.Generator, series: Complexes, direction: Floats, distance: float
    ) -> tuple[Injection, int]:
        """Cut the series round their peaks, for an Earth-fixed direction. Also return the GPS time of their start."""
        start_ns, rate = int(rng.integers(1_100_000_000, 1_600_000_000)) * gpstime.SECOND, self.sample_rate
        peaks, half = _find_peaks(series, self.positions, self.spectra, rate), round(self.half_length * rate)
        triggers = []
        for (name, psd), values, peak in zip(self.psds.items(), series, peaks, strict=True):
            epoch_ns, time_ns = (start_ns + index * gpstime.SECOND // rate for index in (peak - half, peak))
            cut = SnrSeries(epoch_ns, rate, values.take(np.arange(peak - half, peak + half + 1), mode="wrap"))
            triggers.append(Trigger(name, cut, time_ns, complex(values[peak]), psd))
        rotation = earth_to_sky(gpstime.sidereal_angle(start_ns + self.duration * gpstime.SECOND // 2))
        measured = math.hypot(*(abs(values[peak]) for values, peak in zip(series, peaks, strict=True)))
        return Injection(Event(self.template, tuple(triggers)), rotation @ direction, distance, measured), start_ns


class Orientation(NamedTuple):
    """An Earth-fixed direction, each detector's `F+ + i Fx` there, and its complex SNR at 1 Mpc."""

    direction: Floats
    cos_inclination: float
    patterns: Complexes
    amplitudes: Complexes


def draw_injection(rng: np.random.Generator, population: Population) -> Injection:
    """Draw an event whose measured SNR is in the population's range. Cuts on the data leave posteriors unbiased."""
    while True:
        template, detectors = priors.draw_template(rng, population), priors.draw_detectors(rng, population)
        psds = draw_curves(rng, population, detectors)
        strains: dict[str, Strain] = {
            name: read_strain(paths[rng.integers(len(paths))])
            for name, paths in population.strain.items()
            if name in detectors
        }
        psds |= {name: strain.psd for name, strain in strains.items()}
        mismatch = population.max_mismatch * max(rng.uniform(-0.3, 1), 0)
        snr = priors.draw_snr(rng, population)
        injection = simulate(rng, template, psds, snr, mismatch, strains, miscalibration=population.calibration_error)
        if population.snr[0] <= injection.snr <= population.snr[1]:
            return injection


def simulate(
    rng: np.random.Generator,
    template: Template,
    psds: dict[str, Psd],
    snr: float,
    mismatch: float = 0.0,
    strains: dict[str, Strain] | None = None,
    sample_rate: int = SAMPLE_RATE,
    half_length: float | None = None,
    miscalibration: float = 0.0,
) -> Injection:
    """Simulate a source of optimal network SNR `snr`, whose template loses the fraction `mismatch` of it.

    Each detector's amplitude, phase and noise level are off by about `miscalibration`.
    """
    search = Search.of(template, psds, sample_rate)
    direction, _, _, amplitudes = draw_orientation(rng, search.tensors, search.horizons)
    distance = float(np.linalg.norm(amplitudes)) / snr
    search = search.lasting(rng, half_length, SEGMENT_SECONDS if strains else 1)
    frequencies, shares = search.frequencies, search.shares
    noise = rng.standard_normal((*shares.shape, 2)).view(complex)[..., 0]
    for row, name in enumerate(psds):
        if strains and name in strains:
            chirp = np.angle(strain_at(template, np.maximum(frequencies, search.spectra[0].edges[0])))
            noise[row] = strains[name].draw(rng) * np.exp(-1j * chirp)
    if miscalibration:
        amplitude, phase, level = rng.normal(0, miscalibration, (3, len(psds)))
        amplitudes, noise = amplitudes * np.exp(amplitude + 1j * phase), noise * np.exp(level)[:, None]
    arrivals = search.duration / 2 + rng.random() / sample_rate - search.positions @ direction
    phase_error = _draw_phase_error(rng, frequencies, np.abs(amplitudes) ** 2 @ shares, mismatch)
    series = snr_series(
        shares, frequencies, amplitudes / distance, arrivals, phase_error, noise, search.duration * sample_rate
    )
    return search.report(rng, series, direction, distance)[0]


def snr_series(
    shares: Floats,
    frequencies: Floats,
    amplitudes: Complexes,
    arrivals: Floats,
    phase_error: Floats,
    noise: Complexes,
    length: int,
) -> Complexes:
    """Return each detector's series over one period, from `shares` and `noise` of shape (detectors, frequencies)."""
    phase = (phase_error - 2 * np.pi * frequencies * arrivals[:, None]).astype(np.float32)
    signal = amplitudes[:, None] * shares * (np.cos(phase) + 1j * np.sin(phase))
    return np.fft.ifft(signal + np.sqrt(shares) * noise, length, norm="forward")


def draw_orientation(rng: np.random.Generator, tensors: Floats, horizons: Floats) -> Orientation:
    """Sources fill space evenly, so at one SNR an orientation turns up in proportion to the volume it is seen in."""
    count = _ORIENTATIONS_PER_TRY
    while True:
        directions = rng.standard_normal((count, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        plus, cross = antenna_patterns(tensors, directions)
        response = (plus + 1j * cross) * np.exp(2j * np.pi * rng.random((count, 1))) * horizons
        cosine = rng.uniform(-1, 1, (count, 1))
        amplitudes = (1 + cosine**2) / 2 * response.real + 1j * cosine * response.imag
        seen = rng.random(count) < (np.linalg.norm(amplitudes, axis=1) / np.linalg.norm(horizons)) ** 3
        if seen.any():
            row, phase = seen.argmax(), np.exp(2j * np.pi * rng.random())
            return Orientation(directions[row], cosine[row, 0], response[row] / horizons, amplitudes[row] * phase)


def _draw_phase_error(rng: np.random.Generator, frequencies: Floats, power: Floats, mismatch: float) -> Floats:
    """Return a smooth phase that costs `mismatch` of the SNR and that no shift in time or phase can take back."""
    error = np.zeros(len(frequencies))
    if mismatch:
        band = power > 0
        terms = (frequencies[band, None] / 50) ** _PHASE_POWERS
        # The QR factors make the terms orthonormal under the signal's power. The first two are phase and time.
        triangle = np.linalg.qr(terms * np.sqrt(power[band, None] / power.sum()), mode="r")
        mixture = np.concatenate([[0, 0], rng.standard_normal(3) * [1, 1, 0.3]])
        error[band] = terms @ np.linalg.solve(triangle, mixture * math.sqrt(2 * mismatch / (mixture @ mixture)))
    return error


def _find_peaks(series: Complexes, positions: Floats, spectra: list[Spectrum], sample_rate: int) -> list[int]:
    """Return the loudest sample near the middle, and each other detector's loudest in coincidence with it."""
    middle, slack = series.shape[1] // 2, max(0.005, 0.1 / min(spectrum.bandwidth for spectrum in spectra))
    reach = round((0.022 + slack) * sample_rate)
    near = np.abs(series[:, middle - reach : middle + reach + 1])
    loudest, offset = divmod(int(near.argmax()), near.shape[1])
    peaks = []
    for values, position in zip(series, positions, strict=True):
        travel = int((math.dist(position, positions[loudest]) + slack) * sample_rate)
        first = middle - reach + offset - travel
        peaks.append(first + int(np.abs(values[first : first + 2 * travel + 1]).argmax()))
    return peaks
