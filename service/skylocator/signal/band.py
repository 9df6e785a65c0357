"""The band that the series were really filtered in.

A coinc.xml does not state `f_low`, and early-warning triggers come without their `f_final`. Noise fills the whole of
the true band and nothing else, so even a quiet series shows it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from skylocator.data.event import Template
from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats
from skylocator.options import Options
from skylocator.signal.detector_data import DetectorData
from skylocator.signal.observation import Observation
from skylocator.signal.residual import Stretch

Move = Callable[[Observation], Template | None]

# No detector that LAL knows hears below this, in Hz.
_LOWEST = 5.0
# A step outward moves a cut-off by this factor. A step inward takes off this share of the power: 6% of the horizon.
_OUTWARD, _INWARD = 0.8, 0.12
# Frequencies below this share of the strongest's power count as empty.
_EMPTY = 1e-3
# One detector alone must gain this much log likelihood from a rough step before all try the exact one.
_WORTH_TRYING = 2.5
_MOST_PASSES = 6
# A narrower band must leave no more than this variance. One that leaves more has closed in on a glitch or a line.
_MOST_VARIANCE = 2.0


def own_band(observation: Observation, options: Options) -> tuple[Observation, list[Stretch]]:
    """Return the observation in the band that its series show, which is itself unless they show another."""
    stretches = Stretch.all_of(observation)
    # A stretch is thinned to suit the band, so it shows only a little beyond it.
    for _ in range(_MOST_PASSES):
        trials = (_follow(move, observation, stretches, options) for move in _promising_moves(observation, stretches))
        if (better := next((trial for trial in trials if trial is not observation), None)) is None:
            break
        observation, stretches = better, Stretch.all_of(better)
    return observation, stretches


def down_to_own_f_low(observation: Observation, options: Options) -> Observation:
    """Lower `f_low` while the series show any power below it, even a tenth of what `own_band` would notice."""
    return _follow(_lower_f_low, observation, Stretch.all_of(observation), options, _EMPTY / 10)


def _follow(
    move: Move, start: Observation, stretches: Sequence[Stretch], options: Options, empty: float = _EMPTY
) -> Observation:
    floors = [empty * data.spectrum.peak_density for data in start.detectors]

    def log_likelihood(trial: Observation) -> float:
        parts = zip(stretches, trial.detectors, floors, strict=True)
        return sum(
            stretch.log_likelihood(data.spectrum.edges, data.spectrum.shares, floor)
            for stretch, data, floor in parts
            if data.is_measured
        )

    best, highest = start, log_likelihood(start)
    # Another band also fits a little of what a wrong template leaves of a loud signal.
    needed = highest + 8 + 0.002 * start.network_snr**2
    while template := move(best):
        try:
            trial = best.with_template(template, options)
        except InputError:
            break
        if (value := log_likelihood(trial)) < highest + 1:
            break
        best, highest = trial, value
    if highest < needed:
        return start
    if move in (_raise_f_low, _lower_f_final):
        pairs = zip(stretches, best.detectors, strict=True)
        if min(stretch.residual(data).variance for stretch, data in pairs if data.is_measured) > _MOST_VARIANCE:
            return start
    return best


def _promising_moves(observation: Observation, stretches: Sequence[Stretch]) -> Iterator[Move]:
    data = observation.detectors[0]
    if not data.is_measured:
        return
    edges, shares, gains = data.spectrum.edges, data.spectrum.shares, _trial_on(data, stretches[0])
    if math.isclose(edges[-1], observation.template.f_final or 0) and gains(
        np.concatenate((edges, edges[-1:] / _OUTWARD)), np.concatenate((shares, [_INWARD]))
    ):
        yield _raise_f_final
    # Without a PSD, a cut-off cannot be told from the wall of noise at low frequencies.
    pairs = zip(observation.detectors, stretches, strict=True)
    if witnesses := [(each, stretch) for each, stretch in pairs if each.is_measured and each.psd]:
        # Power below the cut-off shows most in the detector that hears best there.
        deepest, stretch = max(witnesses, key=lambda pair: pair[0].spectrum.shares[0])
        lower_edges = np.concatenate((deepest.spectrum.edges[:1] * _OUTWARD, deepest.spectrum.edges))
        deepest_gains = gains if deepest is data else _trial_on(deepest, stretch)
        if deepest_gains(lower_edges, np.concatenate(([_INWARD / 2], deepest.spectrum.shares))):
            yield _lower_f_low
    below = np.cumsum(shares)
    if gains(edges, shares * (below < 1 - _INWARD)):
        yield _lower_f_final
    if data.psd and gains(edges, shares * (below > _INWARD)):
        yield _raise_f_low


def _trial_on(data: DetectorData, stretch: Stretch) -> Callable[[Floats, Floats], bool]:
    """Return a test of whether another spectrum, as edges and shares, fits one series well enough to follow up."""
    floor = _EMPTY * data.spectrum.peak_density
    enough = stretch.log_likelihood(data.spectrum.edges, data.spectrum.shares, floor) + _WORTH_TRYING
    return lambda edges, shares: stretch.log_likelihood(edges, shares / shares.sum(), floor) > enough


def _lower_f_low(observation: Observation) -> Template | None:
    f_low = observation.waveform.full * _OUTWARD
    return replace(observation.template, f_low=f_low) if f_low > _LOWEST else None


def _raise_f_low(observation: Observation) -> Template:
    return replace(observation.template, f_low=observation.detectors[0].spectrum.quantile(_INWARD))


def _lower_f_final(observation: Observation) -> Template:
    return replace(observation.template, f_final=observation.detectors[0].spectrum.quantile(1 - _INWARD))


def _raise_f_final(observation: Observation) -> Template:
    # Early-warning bands are steep, so a whole step would overshoot.
    return replace(observation.template, f_final=observation.waveform.edges[-1] / math.sqrt(_OUTWARD))
