"""Triggers for PERCIVAL: real waveforms, found by templates that know no more of the source than a bank's would."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import lalsimulation
import numpy as np

from skylocator.data.event import Template
from skylocator.data.psd import Psd
from skylocator.network import masses
from skylocator.numerics.arrays import Complexes, Floats
from skylocator.options import Options
from skylocator.signal.observation import Observation
from skylocator.signal.sensitivity import Spectrum, Waveform, strain_at
from skylocator.source.prior import HEAVIEST_NEUTRON_STAR, Binaries, SourcePrior
from skylocator_training import priors
from skylocator_training.config import Population
from skylocator_training.curves import draw_curves
from skylocator_training.mergers import draw_source, simulate_merger
from skylocator_training.simulator import Injection

PRIOR = SourcePrior(masses.CHIRP_MASS_POWER, min_mass=1.0, min_mass_ratio=masses.LEAST_MASS_RATIO)
_MODELS = {"IMRPhenomD": lalsimulation.IMRPhenomD, "IMRPhenomXAS": lalsimulation.IMRPhenomXAS}
# Finding a template takes longer than simulating an event, so each is used this often, with other noise and SNRs.
_EVENTS_PER_TEMPLATE = 6
# In the log of the chirp mass, the log of the mass ratio and the spin: how far templates scatter along a ridge.
_SCATTER = np.array([0.3, 0.8, 0.3])


def found_sources(rng: np.random.Generator, population: Population) -> Iterator[tuple[Injection, str]]:
    """Yield events, each with the name of its template's waveform."""
    while True:
        psds = draw_curves(rng, population, priors.draw_detectors(rng, population))
        source = replace(draw_source(rng, psds, PRIOR), f_low=rng.uniform(*population.f_low))
        name = str(rng.choice(list(_MODELS)))
        template = _bank_template(rng, source, next(iter(psds.values())), _MODELS[name], population.max_mismatch)
        for _ in range(_EVENTS_PER_TEMPLATE if template else 0):
            assert template is not None
            snr = priors.draw_snr(rng, population)
            case = simulate_merger(rng, source, template, psds, snr, (), 1024, 0.05, _MODELS[name], duration=1)
            if population.snr[0] <= case.snr <= population.snr[1]:
                yield case, name


def simulate_batch(seed: Sequence[int], population: Population, count: int) -> dict[str, Floats]:
    rows = []
    for case, name in islice(found_sources(np.random.default_rng(seed), population), count):
        assert case.source is not None
        truth, frame = Binaries.of(case.source), masses.MassFrame.of(case.event.template)
        point = frame.to_point(truth.chirp_mass[0], truth.mass_ratio[0])
        rows.append(masses.mass_features(Observation.of(case.bare().event, Options(waveform=name))) | {"point": point})
    return {key: np.array([row[key] for row in rows], np.float32) for key in rows[0]}


def _bank_template(rng: np.random.Generator, source: Template, psd: Psd, model: int, most: float) -> Template | None:
    """Return the template with equal spins that matches the source and lies nearest to a random one, if any matches.

    A template that scattered round the true masses and spins would give them away.
    """
    shares = Spectrum.of(Waveform.of(source), psd).on_grid(1, 1024)
    band = np.flatnonzero(shares)
    frequencies, shares = band.astype(float), shares[band] / shares.sum()
    signal, binary = strain_at(source, frequencies, lalsimulation.IMRPhenomXAS), Binaries.of(source)

    def template_at(point: Floats) -> Template:
        ratio, spin = math.exp(max(-abs(point[1]), -3.2)), min(max(point[2], -0.98), 0.98)
        found = Binaries(*np.array([[math.exp(point[0])], [ratio], [spin], [spin]])).template()
        return replace(found, f_low=source.f_low)

    def strain(point: Floats) -> Complexes:
        return strain_at(template_at(point), frequencies, model)

    point = np.array([math.log(binary.chirp_mass[0]), min(math.log(binary.mass_ratio[0]), -0.2), binary.chi_eff[0]])
    # Most banks give neutron stars little spin.
    scatter = _SCATTER * [1, 1, 0.12 if source.mass1 < HEAVIEST_NEUTRON_STAR and rng.random() < 0.8 else 1]
    wished = np.array([point[0], -0.7, 0]) + scatter * rng.standard_normal(3)
    wished[1], slack = -abs(wished[1]), math.sqrt(most / 3)
    offsets = slack * rng.standard_normal(3)
    for _ in range(3):
        # One step of Gauss and Newton, on the phase's error with the time and the phase free.
        here = strain(point)
        slopes = [np.angle(strain(point - 1e-7 * axis) * here.conj()) / -1e-7 for axis in np.eye(3)]
        terms = np.array([np.ones(len(band)), frequencies, *slopes, np.unwrap(np.angle(here * signal.conj()))])
        triangle = np.linalg.qr((terms * np.sqrt(shares)).T).R[2:5, 2:]
        design = np.vstack([triangle[:, :3] / slack, np.diag(1 / scatter)])
        targets = np.concatenate([(offsets - triangle[:, 3]) / slack, (wished - point) / scatter])
        point += np.linalg.lstsq(design, targets)[0]
        point[1] = -abs(point[1])
    if abs(point[0] - math.log(binary.chirp_mass[0])) > 1:
        return None
    ratio = strain(point) / signal
    match = np.abs(np.fft.fft(shares * ratio, 8192)).max() / math.sqrt(shares @ np.abs(ratio) ** 2)
    return template_at(point) if match > 1 - most else None
