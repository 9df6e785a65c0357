"""Simulated events whose signals are real waveforms, with known masses and spins, found by a template that is off.

`simulator` imitates a wrong template with a smooth error in phase, which is quicker and serves the sky alone.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import lal
import lalsimulation
import numpy as np

from skylocator.data import gpstime
from skylocator.data.event import Template
from skylocator.data.psd import Psd
from skylocator.numerics.arrays import Complexes, Floats
from skylocator.signal.sensitivity import Spectrum, Waveform, strain_at
from skylocator.source.prior import Binaries, SourcePrior, draw_spins, largest_spin
from skylocator_training import priors
from skylocator_training.config import Effect, Population
from skylocator_training.curves import draw_curves
from skylocator_training.simulator import SAMPLE_RATE, Injection, Search, draw_orientation

# Near the measured mass function, so that each octave of chirp mass is found about as often.
PRIOR = SourcePrior(chirp_mass_power=-3.5, min_mass=1.0, min_mass_ratio=0.1)
PRIOR_OPTIONS = {
    "prior_chirp_mass_power": PRIOR.chirp_mass_power,
    "min_mass": PRIOR.min_mass,
    "min_mass_ratio": PRIOR.min_mass_ratio,
}
_CHIRP_MASSES = (0.87, 150.0)
# A whole inspiral's horizon goes as this power of its chirp mass.
_INSPIRAL_POWER = 5 / 6
# Calibration errors of this size in amplitude and in radians, which vary over about an octave and a half.
_CALIBRATION_ERROR, _CALIBRATION_KNOTS = 0.03 + 0.035j, np.log([15, 45, 130, 370, 1024])
_DURATION = 4


def draw_merger(rng: np.random.Generator, population: Population, effects: Collection[Effect]) -> Injection:
    """Draw a source from `PRIOR`, in proportion to the volume in which it is seen, and a template that found it."""
    while True:
        psds = draw_curves(rng, population, priors.draw_detectors(rng, population))
        source = draw_source(rng, psds, PRIOR)
        template = nearby_template(rng, source, next(iter(psds.values())), population.max_mismatch)
        injection = simulate_merger(rng, source, template, psds, priors.draw_snr(rng, population), effects)
        if population.snr[0] <= injection.snr <= population.snr[1]:
            return injection


def draw_source(rng: np.random.Generator, psds: dict[str, Psd], prior: SourcePrior) -> Template:
    def reach(binary: Template) -> float:
        horizon = math.hypot(*(Spectrum.of(Waveform.of(binary), psd).horizon for psd in psds.values()))
        return float(horizon / Binaries.of(binary).chirp_mass[0] ** _INSPIRAL_POWER)

    # Beside an inspiral that fills the band, a merger in it gains at most a quarter.
    most = 1.25 * reach(Template(1, 1))
    while True:
        chirp_mass, ratio = np.exp(
            rng.uniform(*np.log([[_CHIRP_MASSES[0], prior.min_mass_ratio], [_CHIRP_MASSES[1], 1]]))
        )
        binary = Binaries(*np.array([[chirp_mass], [ratio], [0], [0]]))
        # In these logarithms the prior's power of chirp mass cancels the volume's, which leaves eta^(-1/5).
        weight = (prior.min_mass_ratio / (1 + prior.min_mass_ratio) ** 2 * (1 + ratio) ** 2 / ratio) ** 0.2
        if binary.mass2[0] >= prior.min_mass and rng.random() < weight:
            spins = draw_spins(rng, largest_spin(np.array([binary.mass1[0], binary.mass2[0]])))
            source = binary._replace(spin1=spins[:1], spin2=spins[1:]).template()
            if rng.random() < (reach(source) / most) ** 3:
                return source


def nearby_template(rng: np.random.Generator, source: Template, psd: Psd, max_mismatch: float) -> Template:
    """Return a template with equal spins, as a bank would have, that loses at most a share of the source's SNR."""
    frequencies, shares = _band(source, psd)
    signal, binary = strain_at(source, frequencies, lalsimulation.IMRPhenomXAS), Binaries.of(source)
    centre = np.array([np.log(binary.chirp_mass[0]), np.log(binary.mass_ratio[0]), binary.chi_eff[0]])

    def at(point: Floats) -> Template:
        spin = float(np.clip(point[2], -0.98, 0.98))
        masses = Binaries(*np.array([[math.exp(point[0])], [math.exp(-abs(point[1]))], [spin], [spin]])).template()
        return replace(masses, f_low=source.f_low, f_final=source.f_final)

    def match(template: Template) -> float:
        strain = strain_at(template, frequencies)
        power = shares * np.abs(strain / signal) ** 2
        overlap = np.fft.ifft(shares * np.conj(strain / signal), 4 << len(shares).bit_length(), norm="forward")
        return float(np.abs(overlap).max() / math.sqrt(power.sum()))

    # The phase's slopes give the metric. Time and phase are free, and a bank's cell is no longer than these widths.
    middle, nudge = strain_at(at(centre), frequencies), 1e-8
    slopes = [
        np.angle(strain_at(at(centre - nudge * axis), frequencies) * middle.conj()) / -nudge for axis in np.eye(3)
    ]
    terms = np.array([*slopes, np.ones(len(shares)), frequencies / 100]) * np.sqrt(shares)
    precision = terms @ terms.T / (max_mismatch / 2 + 1e-9) + np.diag([0.2**-2, 0.4**-2, 0.15**-2, 0, 0])
    step = np.linalg.solve(np.linalg.cholesky(precision).T, rng.standard_normal(5))[:3]
    trials = (at(centre + step * 0.6**shrink) for shrink in range(8))
    return next((template for template in trials if match(template) >= 1 - max_mismatch), source)


def _band(template: Template, psd: Psd) -> tuple[Floats, Floats]:
    shares = Spectrum.of(Waveform.of(template), psd).on_grid(1 / _DURATION, _DURATION * SAMPLE_RATE // 2)
    return np.flatnonzero(shares) / _DURATION, shares[shares > 0] / shares.sum()


def simulate_merger(
    rng: np.random.Generator,
    source: Template,
    template: Template,
    psds: dict[str, Psd],
    snr: float,
    effects: Collection[Effect] = (),
    sample_rate: int = SAMPLE_RATE,
    half_length: float | None = None,
    template_model: int = lalsimulation.IMRPhenomD,
    duration: int = _DURATION,
) -> Injection:
    """Simulate an IMRPhenomXAS source, or an IMRPhenomXPHM one, filtered by a template of another model."""
    search = Search.of(template, psds, sample_rate).lasting(rng, half_length, duration)
    band = np.flatnonzero(search.shares.sum(axis=0) > 0)
    frequencies, shares = search.frequencies[band], search.shares[:, band]
    # Each waveform is held as its ratio to the template, times the template's horizon.
    per_template = search.horizons[:, None] / strain_at(template, frequencies, template_model)
    dominant = strain_at(source, frequencies, lalsimulation.IMRPhenomXAS) * per_template
    orientation = draw_orientation(rng, search.tensors, np.sqrt(np.sum(shares * np.abs(dominant) ** 2, axis=1)))
    plus, cross = _polarizations(rng, source, frequencies, orientation.cos_inclination, effects)
    # LAL's cross polarization is for axes of the opposite hand.
    signal = (orientation.patterns.real[:, None] * plus - orientation.patterns.imag[:, None] * cross) * per_template
    if "calibration" in effects:
        errors = rng.standard_normal((len(psds), 2, len(_CALIBRATION_KNOTS)))
        knots = errors[:, 0] * _CALIBRATION_ERROR.real + 1j * errors[:, 1] * _CALIBRATION_ERROR.imag
        signal *= np.exp([np.interp(np.log(frequencies), _CALIBRATION_KNOTS, row) for row in knots])

    # The source merges where the template's series then peaks near the middle.
    overlap = np.abs(np.fft.ifft(shares[0] * signal[0], search.duration * SAMPLE_RATE))
    merger = (search.duration / 2 - overlap.argmax() / SAMPLE_RATE) % search.duration + rng.random() / sample_rate
    distance = float(np.linalg.norm(orientation.amplitudes)) / snr
    spectra = np.zeros(search.shares.shape, complex)
    arrivals = merger - search.positions @ orientation.direction
    spectra[:, band] = shares * signal * np.exp(-2j * np.pi * frequencies * arrivals[:, None]) / distance
    noise = rng.standard_normal((*spectra.shape, 2)).view(complex)[..., 0]
    series = np.fft.ifft(spectra + np.sqrt(search.shares) * noise, search.duration * sample_rate, norm="forward")
    injection, start_ns = search.report(rng, series, orientation.direction, distance)
    time = start_ns / gpstime.SECOND + merger
    return replace(injection, source=source, inclination=math.acos(orientation.cos_inclination), geocent_time=time)


def _polarizations(
    rng: np.random.Generator, source: Template, frequencies: Floats, cos_inclination: float, effects: Collection[Effect]
) -> tuple[Complexes, Complexes]:
    spins: list[float] = []
    for mass, aligned in ((source.mass1, source.spin1z), (source.mass2, source.spin2z)):
        # Given its aligned part, an isotropic spin's magnitude is uniform in its logarithm.
        limit = max(float(largest_spin(np.array(mass))), abs(aligned))
        size = math.exp(rng.uniform(math.log(abs(aligned) + 1e-9), math.log(limit + 1e-9)))
        in_plane, azimuth = (
            math.sqrt(max(size**2 - aligned**2, 0)) * ("precession" in effects),
            rng.uniform(0, 2 * math.pi),
        )
        spins += [in_plane * math.cos(azimuth), in_plane * math.sin(azimuth), aligned]
    models = {
        (False, False): lalsimulation.IMRPhenomXAS,
        (True, False): lalsimulation.IMRPhenomXP,
        (False, True): lalsimulation.IMRPhenomXHM,
        (True, True): lalsimulation.IMRPhenomXPHM,
    }
    model = models["precession" in effects, "higher_modes" in effects]
    sequence = lal.CreateREAL8Vector(len(frequencies))
    sequence.data = frequencies
    plus, cross = lalsimulation.SimInspiralChooseFDWaveformSequence(
        rng.uniform(0, 2 * math.pi), source.mass1 * lal.MSUN_SI, source.mass2 * lal.MSUN_SI, *spins, frequencies[0],
        1e6 * lal.PC_SI, math.acos(cos_inclination), None, model, sequence,
    )  # fmt: skip
    return np.array(plus.data.data), np.array(cross.data.data)
