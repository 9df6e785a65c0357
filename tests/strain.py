"""Whitened strain, the trigger that a matched filter makes of it, and a slow posterior from all of it.

Every waveform here is LAL's on every frequency, and nothing is shared with the product's numerics.
"""

from dataclasses import dataclass

import lal
import lalsimulation
import numpy as np

from skylocator import Event, SnrSeries, Template, Trigger
from skylocator_training.curves import lal_curve

RATE, DURATION, F_LOW = 2048, 4, 25
FREQUENCIES = np.arange(F_LOW * DURATION, 1000 * DURATION) / DURATION + 0.5 / DURATION
START = 1_400_000_000
_SEQUENCE = lal.CreateREAL8Vector(len(FREQUENCIES))
_SEQUENCE.data = FREQUENCIES


def waveform(mass1, mass2, spin1z, spin2z, approximant=lalsimulation.IMRPhenomXAS):
    plus, _ = lalsimulation.SimInspiralChooseFDWaveformSequence(
        0, mass1 * lal.MSUN_SI, mass2 * lal.MSUN_SI, 0, 0, spin1z, 0, 0, spin2z, F_LOW, 1e6 * lal.PC_SI, 0, None,
        approximant, _SEQUENCE,
    )  # fmt: skip
    return plus.data.data


@dataclass
class Strain:
    """One detector's data, with a source that merges in the middle of them."""

    source: tuple
    snr: float
    seed: int

    def __post_init__(self):
        self.psd = lal_curve("aLIGO175MpcT1800545")
        self.whitening = np.sqrt(
            4 / DURATION / np.interp(FREQUENCIES, np.arange(len(self.psd.values)), self.psd.values)
        )
        signal = waveform(*self.source) * self.whitening
        noise = np.random.default_rng(self.seed).standard_normal((len(signal), 2)).view(complex)[:, 0]
        self.data = signal * self.snr / np.linalg.norm(signal) + noise

    def filtered(self, strain, times):
        """Return the SNR series at seconds from the merger, and the horizon."""
        whitened = strain * self.whitening
        horizon = np.linalg.norm(whitened)
        return np.exp(2j * np.pi * np.outer(times, FREQUENCIES)) @ (self.data * whitened.conj()) / horizon, horizon

    def event(self, template, samples):
        strain = waveform(*template, lalsimulation.IMRPhenomD)
        near = np.arange(-200, 200) / RATE
        times = near[np.abs(self.filtered(strain, near)[0]).argmax()] + (np.arange(samples) - samples // 2) / RATE
        series = SnrSeries(START * 10**9 + round(times[0] * 1e9), RATE, self.filtered(strain, times)[0])
        return Event(Template(*template, f_low=F_LOW), (Trigger("L1", series, psd=self.psd),))

    def log_posterior(self, mass1, mass2, spin1z, spin2z):
        """Uniform in the masses and in volume. A loud source's distance integral is `horizon^3 exp(s^2 / 2) / s^5`."""
        limits = np.where(np.array([mass1, mass2]) < 3, 0.05, 0.99)
        sizes = np.abs([spin1z, spin2z]) / limits
        if not (max(1, 0.05 * mass1) <= mass2 <= mass1 and sizes.max() < 1):
            return -np.inf
        whitened = waveform(mass1, mass2, spin1z, spin2z) * self.whitening
        horizon = np.linalg.norm(whitened)
        snr = np.abs(np.fft.ifft(self.data * whitened.conj(), 2 * RATE * DURATION, norm="forward")) / horizon
        snr = snr[snr > snr.max() - 2]
        log_likelihood = np.logaddexp.reduce(snr**2 / 2 - 5 * np.log(snr)) + 3 * np.log(horizon)
        return log_likelihood + np.log(-np.log(sizes) / limits).sum()

    def sample(self, steps, walkers=40):
        """Return rows of chirp mass, mass ratio and chi_eff, by differential evolution from round the source."""

        def log_density(point):
            chirp_mass, ratio, chi_eff, spin2z = point
            if not 0 < ratio <= 1:
                return -np.inf
            mass1 = chirp_mass * (1 + ratio) ** 0.2 / ratio**0.6
            jacobian = mass1**2 / chirp_mass * (1 + ratio)
            return self.log_posterior(mass1, mass1 * ratio, chi_eff * (1 + ratio) - ratio * spin2z, spin2z) + np.log(
                jacobian
            )

        rng, (mass1, mass2, spin1z, spin2z) = np.random.default_rng(0), self.source
        chirp_mass = (mass1 * mass2) ** 0.6 / (mass1 + mass2) ** 0.2
        centre = [chirp_mass, mass2 / mass1, (mass1 * spin1z + mass2 * spin2z) / (mass1 + mass2), spin2z]
        points = centre + rng.standard_normal((walkers, 4)) * [1e-5 * chirp_mass**2, 0.01, 0.003, 0.01]
        logs, chain = np.array([log_density(point) for point in points]), []
        for _ in range(steps):
            for walker in range(walkers):
                first, second = points[(walker + 1 + rng.choice(walkers - 1, 2, replace=False)) % walkers]
                trial = points[walker] + (first - second) * 10 ** rng.uniform(-0.7, 0)
                if (log := log_density(trial)) - logs[walker] > np.log(rng.random()):
                    points[walker], logs[walker] = trial, log
            chain.append(points[:, :3].copy())
        return np.concatenate(chain[steps // 3 :])
