"""Ringdowns of three modes in the Einstein Telescope's noise, as whitened strain from the peak onward.

The final mass, the final spin and the progenitors' mass ratio are independent here. General relativity ties the spin to
the ratio, which is what the study tests.
"""

from collections.abc import Sequence
from functools import cache

import lal
import lalsimulation
import numpy as np
from scipy import linalg

from skylocator.numerics.arrays import Complexes, Floats

# Detector-frame solar masses, dimensionless spin, and the heavier mass over the lighter.
RANGES = {"final_mass": (25.0, 100.0), "final_spin": (0.0, 0.9), "mass_ratio": (1.0, 8.0)}
SNRS = (40.0, 80.0)
RATE, LENGTH = 4096, 128
MODES = ((2, 2), (2, 1), (3, 3))
_INCLINATION = np.pi / 3
_LOW, _HIGH = np.array(list(RANGES.values())).T


@cache
def _quasinormal_table() -> tuple[Floats, Complexes]:
    """Return spins, and each mode's angular frequency plus i times its damping rate, in units of one over the mass."""
    spins, table = np.linspace(0, 0.9, 91), []
    for ell, m in MODES:
        for spin in spins:
            frequency = lal.CreateCOMPLEX16Vector(1)
            lalsimulation.SimIMREOBGenerateQNMFreqV2fromFinal(frequency, 1.0, spin, ell, m, 1)
            table.append(frequency.data[0] * lal.MTSUN_SI)
    return spins, np.reshape(table, (len(MODES), -1))


@cache
def _whitening() -> Floats:
    """A ringdown starts abruptly, so it is whitened in the time domain. The noise below 10 Hz is filtered out."""
    psd = lal.CreateREAL8FrequencySeries("", 0, 0, 1, lal.SecondUnit, RATE // 2 + 2)
    lalsimulation.SimNoisePSDEinsteinTelescopeP1600143(psd, 10)
    noise = psd.data.data[:-1] / psd.data.data[100]
    covariance = linalg.toeplitz(np.fft.irfft(np.maximum(noise, noise[10] * (noise == 0)))[:LENGTH])
    return np.asarray(linalg.inv(linalg.cholesky(covariance, lower=True)))


def mode_shapes(mass: Floats, spin: Floats) -> Floats:
    """Return each mode's whitened damped cosine and sine (n, 2 * modes, time)."""
    spins, table = _quasinormal_table()
    rates = np.array([np.interp(spin, spins, mode) for mode in table]).T / (mass[:, None] * lal.MTSUN_SI * RATE)
    steps = np.arange(LENGTH, dtype=np.float32)
    phase, decay = (part.astype(np.float32)[..., None] * steps for part in (rates.real, rates.imag))
    waves = np.concatenate([np.exp(-decay) * np.cos(phase), np.exp(-decay) * np.sin(phase)], axis=1)
    return np.asarray((waves.reshape(-1, LENGTH) @ _whitening().T.astype(np.float32)).reshape(waves.shape))


def mode_weights(ratio: Floats, azimuth: Floats) -> Floats:
    """Return the weights (n, 2 * modes) of those shapes in the plus polarization.

    The modes' amplitudes are the fits of Gossan, Veitch & Sathyaprakash 2012, Phys. Rev. D 85, 124056.
    """
    asymmetry = ((ratio - 1) / (ratio + 1)) ** 2
    amplitudes = np.stack([np.ones(len(ratio)), 0.52 * asymmetry**0.71, 0.44 * asymmetry**0.45], axis=1)
    harmonics = [
        lal.SpinWeightedSphericalHarmonic(_INCLINATION, 0, -2, ell, m).real
        + (-1) ** ell * lal.SpinWeightedSphericalHarmonic(_INCLINATION, 0, -2, ell, -m).real
        for ell, m in MODES
    ]
    phases, amplitudes = azimuth[:, None] * [m for _, m in MODES], amplitudes * harmonics
    return np.concatenate([amplitudes * np.cos(phases), amplitudes * np.sin(phases)], axis=1)


def simulate(rng: np.random.Generator, parameters: Floats) -> Floats:
    """Return the whitened strain (n, time) of parameters (n, 3), at random azimuths and SNRs."""
    mass, spin, ratio = parameters.T
    weights = mode_weights(ratio, rng.uniform(0, 2 * np.pi, len(mass)))
    signals = np.einsum("nk,nkt->nt", weights, mode_shapes(mass, spin))
    signals *= (rng.uniform(*SNRS, len(mass)) / np.linalg.norm(signals, axis=1))[:, None]
    return np.asarray(signals + rng.standard_normal(signals.shape), np.float32)


def draw_parameters(rng: np.random.Generator, count: int) -> Floats:
    return rng.uniform(_LOW, _HIGH, (count, len(RANGES)))


def simulate_batch(seed: Sequence[int], count: int) -> dict[str, Floats]:
    """The network's points are the logits of the parameters' places in their ranges."""
    parameters = draw_parameters(rng := np.random.default_rng(seed), count)
    places = np.clip((parameters - _LOW) / (_HIGH - _LOW), 1e-4, 1 - 1e-4)
    return {"strain": simulate(rng, parameters), "point": np.log(places / (1 - places)).astype(np.float32)}


def to_parameters(points: Floats) -> Floats:
    return np.asarray(_LOW + (_HIGH - _LOW) * (1 + np.tanh(points / 2)) / 2)


def spin_in_general_relativity(ratio: Floats) -> Floats:
    """Return the final spin of a binary without spins, from LAL's fit to numerical relativity."""
    ratios = np.linspace(*RANGES["mass_ratio"], 200)
    spins = [lalsimulation.SimIMRPhenomXFinalSpin2017(q / (1 + q) ** 2, 0, 0) for q in ratios]
    return np.asarray(np.interp(ratio, ratios, spins))
