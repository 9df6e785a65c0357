"""Templates and sets of detectors, drawn from a population."""

import math
from dataclasses import replace

import numpy as np

from skylocator.data.event import Template
from skylocator.network.manifest import Domain
from skylocator_training.config import Population

_MASSES = {"bns": (1.0, 3.375), "nsbh": (1.0, 100.0), "bbh": (10.0, 280.0)}
_MAX_SPIN = 0.999
_DUTY_CYCLES = {"H1": 0.85, "L1": 0.85, "V1": 0.7, "K1": 0.2, "I1": 0.12}
_EARLY_WARNING_CUTOFFS = (28.0, 120.0)
_LOWEST_FULL_CUTOFF = 200.0
# A search's f_low, in Hz, is at most this over the total mass, which is about where the ringdown starts.
_HEAVY_F_LOW = 16_000


def domain_of(population: Population, for_masses: bool) -> Domain:
    domain = Domain(
        detectors=population.detectors,
        min_detectors=len(population.detectors) if population.all_detectors_share == 1 else 1,
        mass=_MASSES.get(population.preset, population.masses),
        max_spin=_MAX_SPIN,
        snr=population.snr,
        min_f_final=0.9 * _EARLY_WARNING_CUTOFFS[0] if population.early_warning_share else _LOWEST_FULL_CUTOFF,
    )
    # PERCIVAL's sources have whole waveforms and bodies of a solar mass or more, and its templates scatter round them.
    return domain.model_copy(update={"mass": (0.8, 400.0), "min_f_final": 500.0}) if for_masses else domain


def source_class(template: Template) -> str:
    return "BNS" if template.mass1 < 3.5 else "NSBH" if template.mass2 < 3.5 else "BBH"


def draw_template(rng: np.random.Generator, population: Population) -> Template:
    if rng.random() < population.early_warning_share:
        cutoff = _log_uniform(rng, *_EARLY_WARNING_CUTOFFS)
        return replace(_draw_class(rng, "bns"), f_low=rng.uniform(10, 20), f_final=cutoff)
    if population.preset != "broad":
        return _draw_class(rng, population.preset)
    if rng.random() < 0.6:
        template = _draw_class(rng, ("bns", "nsbh", "bbh")[rng.integers(3)])
    else:
        masses = [_log_uniform(rng, *population.masses) for _ in range(2)]
        template = Template(masses[0], masses[1], *rng.uniform(-_MAX_SPIN, _MAX_SPIN, 2))
    f_final = _log_uniform(rng, _LOWEST_FULL_CUTOFF, 1024) if rng.random() < 0.1 else None
    mass1, mass2 = (min(mass, population.masses[1]) for mass in (template.mass1, template.mass2))
    f_low = min(rng.uniform(*population.f_low), _HEAVY_F_LOW / (mass1 + mass2))
    return replace(template, mass1=mass1, mass2=mass2, f_low=f_low, f_final=f_final)


def _draw_class(rng: np.random.Generator, name: str) -> Template:
    """Draw from the paper's source-frame priors, at a redshift up to the paper's largest for the class."""
    black_hole = (10**-1.35 + rng.random() * (80**-1.35 - 10**-1.35)) ** (-1 / 1.35)
    star, other_star = rng.uniform(1, 2.5, 2)
    mass1, mass2, spin1, spin2, redshift = {
        "bns": (star, other_star, 0.05, 0.05, 0.35),
        "nsbh": (black_hole, star, 0.9, 0.05, 0.25),
        "bbh": (black_hole, rng.uniform(10, black_hole), 0.9, 0.9, 2.5),
    }[name]
    # Most of the sources that are loud enough to be found are near.
    stretch = 1 + redshift * rng.random() ** 2
    return Template(mass1 * stretch, mass2 * stretch, rng.uniform(-spin1, spin1), rng.uniform(-spin2, spin2))


def draw_detectors(rng: np.random.Generator, population: Population) -> tuple[str, ...]:
    if rng.random() < population.all_detectors_share:
        return population.detectors
    while True:
        # One draw in ten treats the detectors alike, so that rare sets are learnt too.
        alike = rng.random() < 0.1
        names = tuple(
            name for name in population.detectors if rng.random() < (0.6 if alike else _DUTY_CYCLES.get(name, 0.85))
        )
        if names:
            return names


def draw_snr(rng: np.random.Generator, population: Population) -> float:
    """Draw an optimal SNR from a power law that reaches past both ends of the range of measured ones."""
    low, high = max(population.snr[0] - 4, min(population.snr[0], 5)), population.snr[1] + 3
    power = 1 - population.snr_slope
    if abs(power) < 1e-6:
        return _log_uniform(rng, low, high)
    return float(rng.uniform(*sorted([low**power, high**power])) ** (1 / power))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
