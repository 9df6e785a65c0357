"""A map that holds every reading of the data that is likely enough: all detectors sound, or one at fault."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skylocator.cautions import Caution
from skylocator.likelihood.coherence import Evidence, disagreement, log_evidence
from skylocator.likelihood.sensitivities import with_implied_horizons
from skylocator.likelihood.suspects import LEAST_ODDS, log_odds_against
from skylocator.options import Options
from skylocator.signal.detector_data import ABOVE_NOISE
from skylocator.signal.observation import Observation
from skylocator.signal.quality import Inspection
from skylocator.sky.blend import blend
from skylocator.sky.mesh import FOR_A_MAP, Grain
from skylocator.sky.skymap import Localization, Pixels

# A method gives a map and, if it has worked it out, the evidence under the default prior.
Method = Callable[[Observation, Grain], tuple[Localization, Evidence | None]]
# A smaller share of the map is the ordinary doubt that one or two sound events in a hundred leave.
_WORTH_A_FLAG = 0.3
# Guessed horizons fit a sound event less well than true ones, and the network already allows for a deaf detector.
_LOG_WITHOUT_HORIZONS = math.log(0.2)


class _Reading(NamedTuple):
    log_odds: float
    observation: Observation
    left_out: str | None = None


def localize(method: Method, inspection: Inspection, options: Options) -> Localization:
    observation = inspection.observation
    found, evidence = method(observation, FOR_A_MAP)
    evidence = evidence or _evidence_if_needed(inspection, found.pixels, options)
    readings = [_Reading(0.0, observation)]
    if evidence and options.check_data:
        readings += _other_readings(inspection, evidence)
    readings.sort(key=lambda reading: -reading.log_odds)
    readings = [reading for reading in readings if reading.log_odds > readings[0].log_odds + math.log(LEAST_ODDS)]
    weights = np.exp([reading.log_odds - readings[0].log_odds for reading in readings])
    weights /= weights.sum()

    def map_of(reading: _Reading, weight: float) -> Localization:
        if reading.observation is observation:
            return found
        if reading.left_out and len(readings) == 1:
            # A second detector may be at fault too.
            return localize(method, replace(inspection, observation=reading.observation, variants=[]), options)
        return method(reading.observation, FOR_A_MAP.for_share(weight))[0]

    blended = blend(list(map(map_of, readings, weights)), weights)
    conflict = disagreement(observation, evidence)
    cautions = [
        _blame(reading.left_out, observation, weight, conflict)
        for reading, weight in zip(readings, weights, strict=True)
        if reading.left_out and (conflict or weight > _WORTH_A_FLAG)
    ]
    if conflict and not cautions:
        cautions = [conflict]
    return replace(blended, cautions=(*cautions, *blended.cautions))


def _evidence_if_needed(inspection: Inspection, pixels: Pixels, options: Options) -> Evidence | None:
    observation = inspection.observation
    if len(observation.detectors) == 1 and not inspection.variants:
        return None
    if observation.horizons is not None:
        return Evidence.guided_by(pixels, observation, options.snr_factor)
    # With no sensitivities, a quiet detector says nothing against a loud one.
    if sum(data.own_peak.snr > ABOVE_NOISE for data in observation.detectors) < 2:
        return None
    return Evidence.under_default_prior(with_implied_horizons(observation, pixels.peak()), options.snr_factor)


def _other_readings(inspection: Inspection, evidence: Evidence) -> list[_Reading]:
    observation = inspection.observation
    readings = []
    for name, log_odds in log_odds_against(evidence, inspection.glitch_odds).items():
        others = observation.without(name)
        # If the one detector with a horizon is at fault, the others keep those that it implied for them.
        if observation.best_horizon and not others.best_horizon:
            others = evidence.observation.without(name)
        readings.append(_Reading(log_odds + (0 if observation.best_horizon else _LOG_WITHOUT_HORIZONS), others, name))
    for other in inspection.variants if observation.horizons is not None else []:
        readings.append(_Reading(log_evidence(other, evidence.prior, evidence.factor) - evidence.log_coherent, other))
    return readings


def _blame(name: str, observation: Observation, weight: float, conflict: Caution | None) -> Caution:
    data, peak = next(
        pair for pair in zip(observation.detectors, observation.peaks, strict=True) if pair[0].name == name
    )
    snr = data.event_peak(peak).snr
    fault = f"its peak of SNR {snr:.1f} may be a glitch" if snr > ABOVE_NOISE else "it may have missed the signal"
    remedy = "it was left out" if weight > 0.99 else f"{weight:.0%} of the map leaves it out"
    if conflict:
        return Caution("inconsistent", name, f"no single source fits it with the others; {fault}, so {remedy}")
    return Caution("doubtful_detector", name, f"{fault}, so {remedy}")
