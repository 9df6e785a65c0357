"""Each detector's series judged against its own model, then mended, cut short or left out."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from skylocator.cautions import Caution
from skylocator.data.event import Event
from skylocator.errors import InputError
from skylocator.options import Options
from skylocator.signal.band import own_band
from skylocator.signal.detector_data import ABOVE_NOISE, DetectorData
from skylocator.signal.excess import USUAL_MISMATCH, Fit, excess_in_all
from skylocator.signal.extension import extended, is_short
from skylocator.signal.gaps import without_gaps
from skylocator.signal.observation import Observation, read_detectors
from skylocator.signal.residual import Stretch

# Another band is adopted if it moves the horizon by this factor, or by this one where the PSD's shape is a guess.
_BAND_MATTERS, _BAND_MATTERS_WITHOUT_PSD = 1.1, 1.5
# A series is cut this many periods of its bandwidth short of a burst, and at least this many seconds from its peak.
_CLEAR_OF_BURST, _NEEDED = 0.7, 0.035
# A residual of fewer modes than this says nothing.
_LEAST_MODES = 2.0


@dataclass
class Inspection:
    """The data to use, and what was found.

    `glitch_odds` multiplies the odds that a detector's peak is a glitch. `variants` are equally likely readings.
    """

    observation: Observation
    cautions: list[Caution] = field(default_factory=list)
    glitch_odds: dict[str, float] = field(default_factory=dict)
    variants: list[Observation] = field(default_factory=list)


def inspect(event: Event, options: Options) -> Inspection:
    if not options.check_data:
        return Inspection(Observation.of(event, options))
    found = _find_gaps(event, options)
    if event.may_be_conjugated:
        found.variants.append(Observation.of(event.conjugated(), options))
        cause = "ligo.skymap may have conjugated the phases wrongly, so the map holds both signs; read_event can tell"
        found.cautions.append(Caution("unknown_phase", None, cause))
    in_own_band, stretches = own_band(found.observation, options)
    if in_own_band is not found.observation:
        _report_band(found, in_own_band, options)
    fits = [Fit.of(*pair) for pair in zip(in_own_band.detectors, stretches, strict=True) if pair[0].is_measured]
    _mend_excess(found, [fit for fit in fits if fit.residual.modes >= _LEAST_MODES])
    _extend_short_series(found)
    return found


def _find_gaps(event: Event, options: Options) -> Inspection:
    silent = [t.detector for t in event.triggers if t.series and len(t.series.values) and not t.series.values.any()]
    cautions = [Caution("gap", name, "its series is zero throughout, so it was left out") for name in silent]
    if len(silent) < len(event.triggers):
        waveform, origin_ns, detectors = read_detectors(event.without(silent) if silent else event, options)
        results = [without_gaps(data) for data in detectors]
        cautions += [caution for _, caution in results if caution]
        if kept := [data for data, _ in results if data]:
            return Inspection(Observation.around(waveform, origin_ns, kept), cautions)
    names = ", ".join(sorted(trigger.detector for trigger in event.triggers))
    raise InputError(f"no data are left: the SNR series is zero or constant at the trigger's time in {names}")


def _report_band(found: Inspection, own: Observation, options: Options) -> None:
    stated = found.observation
    ratio = own.detectors[0].spectrum.horizon / stated.detectors[0].spectrum.horizon
    limit = _BAND_MATTERS if stated.detectors[0].psd else _BAND_MATTERS_WITHOUT_PSD
    if 1 / limit < ratio < limit:
        return
    shown, given = (f"{each.waveform.full:.0f} to {each.waveform.edges[-1]:.0f} Hz" for each in (own, stated))
    if options.f_low and own.template.f_final == stated.template.f_final:
        cause = f"the series hold {shown}, but the option f_low was kept: the distance may be {ratio:.2g} times as far"
    else:
        cause = f"the series hold {shown}, not the template's {given} from f_low and f_final, and their band was used"
        found.observation = own
    found.cautions.append(Caution("wrong_band", None, cause))


def _mend_excess(found: Inspection, fits: list[Fit]) -> None:
    if not fits:
        return
    excesses = excess_in_all(fits)
    current = {data.name: data for data in found.observation.detectors}
    mended: dict[str, DetectorData | None] = {}
    for number, fit in enumerate(fits):
        data = current[fit.data.name]
        if excesses:
            mended[data.name] = _scale_down(found, data, excesses[number], "a wrong normalization or a poor template")
        elif _is_too_quiet(fit, fits):
            cause = f"its noise has a variance of {fit.residual.variance:.2g} in place of 1, so it was left out"
            found.cautions.append(Caution("gap", data.name, cause))
            mended[data.name] = None
        elif fit.mismatch <= USUAL_MISMATCH and not fit.is_like_noise:
            continue
        elif fit.shares_its_excess(fits):
            if fit.is_damaged([]):
                cause = "most of its series is not the template's shape, and other detectors show the same signal"
                found.cautions.append(Caution("poor_template", data.name, cause))
        elif rows := _rows_clear_of_burst(fit):
            mended[data.name] = data.cut(*rows)
        elif fit.is_damaged(fits) or fit.is_like_noise:
            mended[data.name] = _turn_down(found, data, fit, fits)
        else:
            # The share of sources that leave so much falls as its square, while glitches leave any amount.
            found.glitch_odds[data.name] = (fit.mismatch / USUAL_MISMATCH) ** 2
    if mended:
        kept = [data for data in (current | mended).values() if data]
        if not kept:
            raise InputError("no data are left: " + "; ".join(map(str, found.cautions)))
        found.observation = found.observation.of_detectors(kept)
        # Loud noise costs a detector its sensitivity. A series that was merely scaled up has lost none.
        scaled_up = [replace(current[data.name], values=data.values, start=data.start) for data in kept]
        if any(data.horizon != current[data.name].horizon for data in kept):
            found.variants.append(found.observation.of_detectors(scaled_up))


def _is_too_quiet(fit: Fit, fits: list[Fit]) -> bool:
    """Tell whether a series has been scaled down, beside others that have their noise."""
    limit = (0.75 if fit.data.psd else 0.3) * math.exp(-5 / math.sqrt(fit.residual.modes))
    return fit.residual.variance < limit and any(other.share_above(0.6) > USUAL_MISMATCH for other in fits)


def _rows_clear_of_burst(fit: Fit) -> tuple[int, int] | None:
    """Return the part of a series on this side of a burst, if that lies well clear of the peak and the rest is good."""
    data, stretch = fit.data, fit.stretch
    offset = stretch.time_of(int(np.abs(fit.residual.values).argmax())) - stretch.peak_time
    for clearance in (_CLEAR_OF_BURST, 2 * _CLEAR_OF_BURST):
        left = abs(offset) - clearance / data.spectrum.bandwidth
        if left < _NEEDED:
            return None
        edge = round((stretch.peak_time + math.copysign(left, offset) - data.start) * data.sample_rate)
        rows = (0, edge) if offset > 0 else (edge, len(data.values))
        rest = Fit.of(part := data.cut(*rows), Stretch.of(part, stretch.peak_time))
        if rest.mismatch <= USUAL_MISMATCH / 2 and rest.variance < fit.variance / 2:
            return rows
    return None


def _turn_down(found: Inspection, data: DetectorData, fit: Fit, fits: list[Fit]) -> DetectorData | None:
    """Take the excess for noise. A detector is kept if its peak stands out of that, or if no other's does."""
    variance, culprit = fit.residual.variance, "a glitch, a line or a wrong PSD"
    others = [other for other in found.observation.detectors if other is not data]
    unsound = {other.data.name for other in fits if other.mismatch > USUAL_MISMATCH}
    has_witness = math.hypot(*(other.own_peak.snr for other in others if other.name not in unsound)) > ABOVE_NOISE
    if math.sqrt(fit.residual.snr_squared / variance) < ABOVE_NOISE and has_witness:
        found.cautions.append(_too_noisy(data, variance, culprit, "left out"))
        return None
    found.glitch_odds[data.name] = 1 / USUAL_MISMATCH**2
    return _scale_down(found, data, variance, culprit)


def _scale_down(found: Inspection, data: DetectorData, variance: float, culprit: str) -> DetectorData:
    found.cautions.append(_too_noisy(data, variance, culprit, "scaled down"))
    return replace(data, values=data.values / math.sqrt(variance)).less_sensitive(math.sqrt(variance))


def _too_noisy(data: DetectorData, variance: float, culprit: str, remedy: str) -> Caution:
    cause = f"{culprit} gives its noise a variance of {variance:.2g} in place of 1, so it was {remedy}"
    return Caution("excess_noise", data.name, cause)


def _extend_short_series(found: Inspection) -> None:
    observation = found.observation
    pairs = zip(observation.detectors, observation.peaks, strict=True)
    short = [data for data, peak in pairs if peak.snr and is_short(data, peak)]
    for data in short:
        cause = (
            f"its series of {1e3 * (data.end - data.start):.1f} ms is too short to hold its peak, which widens the map"
        )
        found.cautions.append(Caution("short_series", data.name, cause))
    if short:
        detectors = tuple(extended(data) if data in short else data for data in observation.detectors)
        found.observation = replace(observation, detectors=detectors)
