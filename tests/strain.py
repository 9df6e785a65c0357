"""Whitened strain, the trigger that a matched filter makes of it, and a slow posterior from all of it.

Every waveform here is LAL's on every frequency, and nothing is shared with the product's numerics.
"""

from dataclasses import dataclass

import lal
import lalsimulation
import numpy as np
from scipy import optimize, special, stats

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

    def log_likelihood(self, mass1, mass2, spin1z, spin2z):
        """Uniform in volume, a loud source's integral over distance is `horizon^3 exp(s^2 / 2) / s^5`."""
        whitened = waveform(mass1, mass2, spin1z, spin2z) * self.whitening
        horizon = np.linalg.norm(whitened)
        snr = np.abs(np.fft.ifft(self.data * whitened.conj(), 2 * RATE * DURATION, norm="forward")) / horizon
        snr = snr[snr > snr.max() - 2]
        return np.logaddexp.reduce(snr**2 / 2 - 5 * np.log(snr)) + 3 * np.log(horizon)

    def sample(self, least_ratio):
        """Return rows of chirp mass, mass ratio and chi_eff, for two black holes that are uniform in their masses.

        Mass ratio and the second spin lie on a grid. At each crossing, the other two are drawn round their best fit.
        """
        rng, rows, logs = np.random.default_rng(0), [], []
        mass1, mass2, spin1z, spin2z = self.source
        truth = [(mass1 * mass2) ** 0.6 / (mass1 + mass2) ** 0.2, (mass1 * spin1z + mass2 * spin2z) / (mass1 + mass2)]
        spins = np.quantile(0.99 * rng.random(10**6) * rng.uniform(-1, 1, 10**6), (np.arange(10) + 0.5) / 10)
        for offset, spin in zip((rng.permutation(10) + 0.5) / 10, spins, strict=True):
            best = truth
            for ratio in 1 - (np.arange(20) + offset) / 20 * (1 - least_ratio):

                def binary(point, ratio=ratio, spin=spin):
                    heavier = point[0] * (1 + ratio) ** 0.2 / ratio**0.6
                    return heavier, heavier * ratio, np.clip(point[1] * (1 + ratio) - ratio * spin, -0.99, 0.99), spin

                def misfit(point):
                    return -self.log_likelihood(*binary(point))

                steps = np.diag([2e-5 * truth[0] ** 2, 0.002])
                simplex = best + np.vstack([[0, 0], 5 * steps])
                options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": 0.01}
                best = optimize.minimize(misfit, best, method="Nelder-Mead", options=options).x
                bend = [
                    [
                        misfit(best + a + b) - misfit(best + a - b) - misfit(best - a + b) + misfit(best - a - b)
                        for a in steps
                    ]
                    for b in steps
                ]
                proposal = stats.multivariate_t(best, steps @ np.linalg.inv(np.array(bend) / 4) @ steps, df=4, seed=rng)
                for point in proposal.rvs(40):
                    heavier, _, first_spin, _ = binary(point)
                    prior = heavier**2 / point[0] * (1 + ratio) * -np.log(abs(first_spin) / 0.99)
                    rows.append([point[0], ratio, point[1]])
                    logs.append(np.log(prior + 1e-300) - misfit(point) - proposal.logpdf(point))
        return rng.choice(rows, 20_000, p=special.softmax(logs))
