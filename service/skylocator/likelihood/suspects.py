"""One source in every detector, weighed against a source in the others and a fault in one.

A glitch that is shaped like the template leaves no residual, and a detector that missed the signal leaves clean noise.
Only the other detectors can show them up.
"""

import math
from collections.abc import Mapping

from skylocator.likelihood.coherence import Evidence, log_evidence
from skylocator.signal.detector_data import ABOVE_NOISE
from skylocator.sky.mesh import FOR_A_ROUGH_INTEGRAL

# Glitches above the noise's SNR are taken to come this often a second, and their number above an SNR to fall as this
# power of it. That is about ten times O3's rate, since glitches make triggers.
_GLITCH_RATE, _GLITCH_SLOPE = 0.2, 1.5
# The chance that a series which looks like noise does not hold the signal, through a fault of timing or of the PSD.
_DEAF_CHANCE = 0.01
# The mean over directions and orientations of a detector's response cubed: Finn & Chernoff 1993, Phys. Rev. D 47, 2198.
_MEAN_CUBED_RESPONSE = 2.26**-3
# Calibration and a wrong template cost a source's log evidence up to this share of the fainter side's squared SNR.
_SYSTEMATIC = 0.007
# Smaller odds than these would not move a 90% region.
LEAST_ODDS = 0.1
# Given a source in one detector, its peak in another is at most this much likelier than a peak at any time and phase.
_MOST_COHERENCE = 3.0


def log_odds_against(evidence: Evidence, glitch_odds: Mapping[str, float]) -> dict[str, float]:
    """Return the log odds that a detector is at fault, for each whose odds could count."""
    observation, odds = evidence.observation, {}
    snrs = [data.event_peak(peak).snr for data, peak in zip(observation.detectors, observation.peaks, strict=True)]
    for k, data in enumerate(observation.detectors):
        others = [j for j in range(len(snrs)) if j != k]
        # A map is for a source, so one must be left.
        if (others_snr := math.hypot(*(snrs[j] for j in others))) < ABOVE_NOISE + len(others) / 2:
            continue
        log_sound = evidence.log_coherent + _SYSTEMATIC * min(snrs[k], others_snr) ** 2
        log_fault = math.log(_DEAF_CHANCE)
        if snrs[k] > ABOVE_NOISE:
            glitches = _GLITCH_RATE * glitch_odds.get(data.name, 1) * 2 * observation.half_window
            density = glitches * _GLITCH_SLOPE * (ABOVE_NOISE / snrs[k]) ** _GLITCH_SLOPE
            log_fault = max(log_fault, _log_at_any_snr(evidence, k, snrs[k]) + math.log(density))
        least = log_sound - log_fault + math.log(LEAST_ODDS)
        if len(others) == 1:
            log_others = evidence.log_alone[others[0]]
        elif _log_most(evidence, others, snrs) > least:
            log_others = log_evidence(
                observation.without(data.name), evidence.prior, evidence.factor, FOR_A_ROUGH_INTEGRAL
            )
        else:
            continue
        if log_others > least:
            odds[data.name] = log_others + log_fault - log_sound
    return odds


def _log_at_any_snr(evidence: Evidence, k: int, snr: float) -> float:
    """Return a detector's own log evidence, had its prior a density of 1 in the log of the SNR."""
    horizon = evidence.observation.detectors[k].horizon
    assert horizon is not None
    return evidence.log_alone[k] - math.log(3 * _MEAN_CUBED_RESPONSE * (horizon / evidence.prior.reach / snr) ** 3)


def _log_most(evidence: Evidence, members: list[int], snrs: list[float]) -> float:
    """Return about the most log evidence that some detectors can have together, which spares most events the sum."""
    loudest, *rest = sorted(members, key=lambda k: -snrs[k])
    total = evidence.log_alone[loudest]
    for k in rest:
        if snrs[k] > ABOVE_NOISE:
            total += _log_at_any_snr(evidence, k, snrs[k]) + _MOST_COHERENCE
        else:
            # A faint peak is one of about thirty independent samples that the signal might have been at.
            total += max((evidence.factor * snrs[k]) ** 2 / 2 - math.log(30), 0)
    return total
