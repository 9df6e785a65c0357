"""Noise curves for the simulator: LAL's, from O2 to A+, or the user's own."""

import re
from dataclasses import replace
from functools import cache
from itertools import dropwhile
from pathlib import Path

import lal
import lalsimulation
import numpy as np

from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.io.triggers.catalogue import read_document
from skylocator.io.triggers.coinc import Psds
from skylocator_training.config import Population

DESIGN = "aLIGOZeroDetHighPower"
_LIGO = (
    "aLIGOEarlyHighSensitivityP1200087", "aLIGOMidHighSensitivityP1200087", "aLIGOO3LowT1800545",
    "aLIGO140MpcT1800545", "aLIGO175MpcT1800545", "aLIGODesignSensitivityT1800044",
    "aLIGOAPlusDesignSensitivityT1800042",
)  # fmt: skip
_OTHERS = {
    "V1": (
        "AdVEarlyLowSensitivityP1200087", "AdVEarlyHighSensitivityP1200087", "AdVO3LowT1800545",
        "AdVO4IntermediateT1800545", "AdVO4T1800545", "AdVDesignSensitivityP1200087",
    ),
    "K1": ("KAGRAEarlySensitivityT1600593", "KAGRA25MpcT1800545", "KAGRA80MpcT1800545", "KAGRA128MpcT1800545"),
    "I1": _LIGO,
    **dict.fromkeys(["E1", "E2", "E3"], ("EinsteinTelescopeP1600143",)),
}  # fmt: skip


@cache
def lal_curve(name: str) -> Psd:
    series = lal.CreateREAL8FrequencySeries(name, 0, 0, 1, lal.SecondUnit, 1082)
    if name == DESIGN:
        lalsimulation.SimNoisePSD(series, 9, lalsimulation.SimNoisePSDaLIGOZeroDetHighPowerPtr)
    else:
        getattr(lalsimulation, f"SimNoisePSD{name}")(series, 9)
    return Psd(0, 1, np.array(series.data.data[:-1]))


@cache
def read_curve(path: Path, detector: str) -> Psd:
    """Read a psd.xml, or two columns of text: frequency in Hz, then PSD or ASD, which their sizes tell apart."""
    if ".xml" in path.suffixes:
        psds = Psds(read_document(path))
        if detector not in psds:
            raise InputError(f"{path} has no PSD for {detector}")
        return psds[detector]
    try:
        lines = re.sub('[,;"]', " ", path.read_text(encoding="utf-8-sig")).splitlines()
        # Lines that do not start as a number does are headings, up to the first that does.
        lines = list(dropwhile(lambda line: not re.match(r"\s*[-+.]?\d", line), lines))
        frequencies, values = np.loadtxt(lines, comments=("#", "%"), unpack=True, ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} is not two columns of numbers, frequency and PSD or ASD: {error}") from None
    if len(frequencies) < 2 or not (np.diff(frequencies) > 0).all():
        raise InputError(f"{path}: the first column must hold rising frequencies")
    grid = np.arange(frequencies[0], min(frequencies[-1], 2200), 0.125)
    return Psd(float(grid[0]), 0.125, np.interp(grid, frequencies, values**2 if np.median(values) > 1e-30 else values))


def draw_curves(rng: np.random.Generator, population: Population, detectors: tuple[str, ...]) -> dict[str, Psd]:
    """Draw each detector's PSD. The two LIGO sites are usually at one stage, but seldom equally sensitive.

    A deaf detector, most often the last, is 2.5 to 100 times less sensitive than its curve.
    """
    own: dict[str, tuple[Path, ...]] = {str(name): paths for name, paths in population.noise_curves.items()}
    equal = not own and rng.random() < population.design_share
    stage, scatter = int(rng.integers(len(_LIGO))), rng.choice([0, 0.1, 0.25])
    curves = {}
    for name in detectors:
        if equal:
            curves[name] = lal_curve(DESIGN)
        elif name in own:
            curves[name] = read_curve(own[name][rng.integers(len(own[name]))], name)
        else:
            choices = _OTHERS.get(name, _LIGO)
            near = stage * (len(choices) - 1) / (len(_LIGO) - 1) + rng.normal(0, 1.5 if name in _OTHERS else 0.3)
            curve = lal_curve(choices[min(max(round(near), 0), len(choices) - 1)])
            curves[name] = replace(curve, values=curve.values * rng.lognormal(0, 2 * scatter)) if scatter else curve
    if population.deaf_share and len(detectors) > 1 and rng.random() < population.deaf_share:
        name = detectors[rng.integers(len(detectors))] if rng.random() < 0.3 else detectors[-1]
        curves[name] = replace(curves[name], values=curves[name].values * 10 ** (2 * rng.uniform(0.4, 2)))
    return curves
