"""Events from `ligo.skymap.io.events`."""

import cmath
import io
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from skylocator.data.event import Event, SnrSeries, Template, Trigger
from skylocator.data.gpstime import SECOND, to_nanoseconds
from skylocator.data.psd import Psd
from skylocator.io.triggers.catalogue import read_document
from skylocator.io.triggers.coinc import CoincFile
from skylocator.io.triggers.ligolw import Document
from skylocator.io.triggers.phases import linear_peaks


def convert_event(event: Any) -> Event:
    """Read an object with `singles` and `template_args`."""
    if not hasattr(event, "template_args"):
        raise TypeError(f"expected a skylocator or ligo.skymap event, not {type(event).__name__}; see read_event")
    given, singles = event.template_args, event.singles
    values = [float(given.get(name) or 0) for name in ("mass1", "mass2", "spin1z", "spin2z")]
    template = Template(*values, f_final=float(given.get("f_final") or 0) or None)  # type: ignore[misc]
    triggers = [_convert_single(single) for single in singles]
    if not all(trigger.series for trigger in triggers) and (originals := _from_own_file(event, singles[0], triggers)):
        return Event(template, originals)
    measured = [trigger for trigger in triggers if trigger.series or trigger.peak is not None]
    # ligo.skymap conjugates the phases of its own simulations, which are linear, as it does GstLAL's, which are not.
    is_unsure = not any(trigger.series for trigger in triggers) and getattr(singles[0], "_invert_phases", False)
    return Event(template, linear_peaks(measured, False), may_be_conjugated=is_unsure and len(measured) > 1)


def _from_own_file(event: Any, single: Any, triggers: list[Trigger]) -> tuple[Trigger, ...]:
    """Read the triggers again if their PSD file is their coinc.xml, as it is in GWCelery.

    That gives the series that ligo.skymap drops when their arrays have other names, and the pipeline's convention.
    """
    source, key = getattr(single, "_psd_file", None), getattr(getattr(event, "base_event", event), "_id", None)
    is_path = isinstance(source, str | PathLike) and Path(source).is_file()
    if not (is_path or hasattr(source, "getElementsByTagName")):
        return ()
    file = _coinc_file(source, Path(source).stat().st_mtime_ns if is_path else 0)  # type: ignore[arg-type]
    if file is None or key is None or not file.has(key):
        return ()
    ours = {trigger.detector: trigger for trigger in triggers}
    originals = [t for t in file.event(key, {}).triggers if t.detector in ours]
    if any(abs((t.time_ns or 0) - (ours[t.detector].time_ns or 0)) > SECOND / 1000 for t in originals):
        return ()
    return tuple(replace(t, psd=ours[t.detector].psd) for t in originals if t.series or t.peak is not None)


@lru_cache(maxsize=1)
def _coinc_file(source: Any, _modified_ns: int) -> CoincFile | None:
    if isinstance(source, str | PathLike):
        document = read_document(Path(source))
    else:
        source.write(text := io.StringIO())
        document = Document(text.getvalue().encode(), limited=False)
    return CoincFile(document) if document.has_table("sngl_inspiral") else None


def _convert_single(single: Any) -> Trigger:
    try:
        psd = single.psd
    except (KeyError, AttributeError):
        psd = None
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
        None if psd is None else Psd(psd.f0, psd.deltaF, psd.data.data),
    )
    return trigger.slid(time_ns - zerolag_ns)
