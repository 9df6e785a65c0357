"""Events from `ligo.skymap.io.events`."""

import cmath
from typing import Any

import numpy as np

from skylocator.data.event import Event, SnrSeries, Template, Trigger
from skylocator.data.gpstime import to_nanoseconds
from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.io.triggers.phases import linear_peaks
from skylocator.options import BAYESTAR_FACTOR


def convert_event(event: Any, conjugated: bool = False) -> Event:
    """Read an object with `singles` and `template_args`. Its phases are taken as linear unless `conjugated`."""
    if not hasattr(event, "template_args"):
        raise TypeError(f"expected a skylocator or ligo.skymap event, not {type(event).__name__}; see read_event")
    given = event.template_args
    values = [float(given.get(name) or 0) for name in ("mass1", "mass2", "spin1z", "spin2z")]
    template = Template(*values, f_final=float(given.get("f_final") or 0) or None)  # type: ignore[misc]
    triggers = [_convert_single(single) for single in event.singles]
    measured = [trigger for trigger in triggers if trigger.series or trigger.peak is not None]
    return Event(template, linear_peaks(measured, conjugated), snr_factor=BAYESTAR_FACTOR)


def _convert_single(single: Any) -> Trigger:
    try:
        psd = single.psd
    except (KeyError, AttributeError) as error:
        raise InputError(f"{single.detector}: the event has no PSD for this detector") from error
    series = getattr(single, "snr_series", None)
    time_ns, zerolag_ns = (
        to_nanoseconds(str(time), f"{single.detector}: time")
        for time in (single.time, getattr(single, "zerolag_time", single.time))
    )
    trigger = Trigger(
        str(single.detector),
        None
        if series is None
        else SnrSeries(series.epoch.ns(), 1 / series.deltaT, np.array(series.data.data, complex)),
        zerolag_ns,
        cmath.rect(single.snr, single.phase) if single.snr and single.phase is not None else None,
        None if psd is None else Psd(psd.f0, psd.deltaF, np.array(psd.data.data, float)),
    )
    return trigger.slid(time_ns - zerolag_ns)
