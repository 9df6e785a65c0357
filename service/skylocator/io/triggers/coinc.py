"""Events and PSDs from the coinc.xml files of search pipelines."""

import cmath
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from skylocator.data.event import MAX_SERIES_SAMPLES, Event, SnrSeries, Template, Trigger
from skylocator.data.gpstime import SECOND, to_nanoseconds
from skylocator.data.psd import MAX_PSD_SAMPLES, Psd
from skylocator.errors import InputError
from skylocator.io.triggers.ligolw import Document, Row, Series, to_id, to_number
from skylocator.io.triggers.phases import conjugates, linear_peaks
from skylocator.options import BAYESTAR_FACTOR, CALIBRATED_FACTOR

# These programs write the template's inner product with itself at 1 Mpc. GstLAL's sigmasq is something else.
_SIGMASQ_IS_A_HORIZON = ("pycbc", "bayestar")
_COMPANION = re.compile("corr|chi", re.IGNORECASE)
# Triggers further apart than this, in seconds, are different events. An early warning comes up to a minute ahead.
_SAME_EVENT = 64


class Psds(Mapping[str, Psd]):
    """The PSDs in some documents, by detector. A later document's replaces an earlier one's."""

    def __init__(self, *documents: Document) -> None:
        found = (series for document in documents for series in document.series("REAL8FrequencySeries"))
        self._series = {(series.parameter("instrument") or series.array_name).upper(): series for series in found}
        self._decoded: dict[str, Psd] = {}

    def __getitem__(self, detector: str) -> Psd:
        if detector not in self._decoded:
            series = self._series[detector]
            f0 = to_number(series.parameter("f0") or "0", f"{detector}: the PSD's f0")
            self._decoded[detector] = Psd(f0, series.step, series.values(1, MAX_PSD_SAMPLES)[:, 0])
        return self._decoded[detector]

    def __iter__(self) -> Iterator[str]:
        return iter(self._series)

    def __len__(self) -> int:
        return len(self._series)


class CoincFile:
    """The events of one document. Each is read when it is asked for, so a bad one spoils no other."""

    def __init__(self, document: Document) -> None:
        self.document = document
        rows = document.table("sngl_inspiral")
        if not (rows or document.has_table("sngl_inspiral")):
            raise InputError("the XML has no sngl_inspiral table with triggers; is it a PSD file?")
        self._singles = {to_id(row.get("event_id", str(index))): row for index, row in enumerate(rows)}
        if len(self._singles) < len(rows):
            raise InputError("two rows of sngl_inspiral have the same event_id")
        self._coincs = {to_id(row.get("coinc_event_id")): row for row in document.table("coinc_event")}
        self._programs = {to_id(row.get("process_id")): row.get("program", "") for row in document.table("process")}
        self._members = self._find_members()
        self._series = self._match_series()

    @property
    def ids(self) -> list[int]:
        return list(self._members)

    def has(self, coinc_event_id: int) -> bool:
        return coinc_event_id in self._members

    def event(self, coinc_event_id: int, psds: Mapping[str, Psd]) -> Event:
        if not self.has(coinc_event_id):
            raise InputError(f"coinc_event_id {coinc_event_id} is not in the file, which has {self.list_ids()}")
        members, coinc = self._members[coinc_event_id], self._coincs.get(coinc_event_id, {})
        if missing := [key for key in members if key not in self._singles]:
            raise InputError(f"coinc_event_map names event_id {missing[0]}, which is not in sngl_inspiral")
        rows = [self._singles[key] for key in members]
        offsets = self._offsets.get(to_id(coinc.get("time_slide_id")), {})
        triggers = [
            _read_trigger(row, self._series.get(key), offsets, psds) for key, row in zip(members, rows, strict=True)
        ]
        # A row with neither a series nor an SNR only says that a detector was on.
        triggers = [trigger for trigger in triggers if trigger.series or trigger.peak is not None] or triggers
        program = self._program(coinc, rows[0])
        if not program.startswith(_SIGMASQ_IS_A_HORIZON):
            triggers = [replace(trigger, sigmasq=None) for trigger in triggers]
        factor = CALIBRATED_FACTOR if program.startswith("pycbc") else BAYESTAR_FACTOR
        peaks = linear_peaks(triggers, conjugates(program))
        return Event(_read_template(rows), peaks, coinc_event_id, factor, taper=program.startswith("bayestar"))

    def list_ids(self) -> str:
        return ", ".join(map(str, self.ids[:5])) + (f" and {len(self.ids) - 5} more" if len(self.ids) > 5 else "")

    def psd_path(self, coinc_event_id: int) -> str | None:
        """Return the file that the pipeline names as an event's PSD. Only the commands open it."""
        first = self._singles.get(self._members.get(coinc_event_id, [None])[0], {})
        return self._psd_paths.get(to_id(first.get("process_id")))

    def _find_members(self) -> dict[int, list[int | None]]:
        """Return each coincidence's triggers. One that links other tables, such as injections, is no event."""
        members, others = defaultdict(list), set()
        for row in self.document.table("coinc_event_map"):
            key = to_id(row.get("coinc_event_id")) or 0
            if row.get("table_name", "sngl_inspiral") == "sngl_inspiral":
                members[key].append(to_id(row.get("event_id")))
            else:
                others.add(key)
        # A search that found nothing still writes its tables, and perhaps its single triggers.
        if not members and (not self._singles or (self.document.has_table("coinc_event") and not self._coincs)):
            return {}
        if not members and len(self._coincs) < 2:
            return {next(iter(self._coincs), 0) or 0: list(self._singles)}
        if not members:
            raise InputError("coinc_event_map does not say which triggers make up an event")
        return {key: triggers for key, triggers in members.items() if key not in others}

    def _match_series(self) -> dict[int | None, Series]:
        matched = {}
        found = list(self.document.series("COMPLEX8TimeSeries", "COMPLEX16TimeSeries"))
        # Other series may come beside the SNR's. Its own array is called snr or, by SPIIR, after its detector.
        found = [series for series in found if series.array_name == "snr"] or found
        for series in (series for series in found if not _COMPANION.search(series.array_name)):
            key = to_id(series.parameter("event_id"))
            if key is None:
                label = (series.parameter("instrument") or series.array_name).upper()
                owners = [key for key, row in self._singles.items() if row.get("ifo", "").upper() == label]
                if len(owners) != 1:
                    raise InputError("an SNR series has no event_id to match it to a row of sngl_inspiral")
                key = owners[0]
            if key not in self._singles:
                raise InputError(
                    f"the ids do not match: an SNR series has event_id {key}, and no sngl_inspiral row does"
                )
            if key in matched:
                raise InputError(f"the ids do not match: two SNR series have event_id {key}")
            matched[key] = series
        return matched

    def _program(self, *rows: Row) -> str:
        named = (self._programs.get(to_id(row.get("process_id")), "") for row in rows)
        candidates = [name.rpartition("/")[2].lower() for name in (*named, *self._programs.values())]
        return next((name for name in candidates if conjugates(name) is not None), "")

    @cached_property
    def _offsets(self) -> dict[int | None, dict[str, int]]:
        offsets: dict[int | None, dict[str, int]] = defaultdict(dict)
        for row in self.document.table("time_slide"):
            offset = to_nanoseconds(row.get("offset", "0"), "a time slide's offset")
            offsets[to_id(row.get("time_slide_id"))][row.get("instrument", "").upper()] = offset
        return offsets

    @cached_property
    def _psd_paths(self) -> dict[int | None, str | None]:
        rows = self.document.table("process_params")
        return {to_id(row.get("process_id")): row.get("value") for row in rows if row.get("param") == "--reference-psd"}


def trigger_times(document: Document) -> list[float]:
    return [time for row in document.table("sngl_inspiral") if (time := _number(row, "end_time"))]


def check_same_events(psd_file: Document, times: Sequence[float]) -> None:
    """Refuse a PSD file that is the coinc.xml of an event at another time."""
    known = {round(time / _SAME_EVENT) + step for time in times for step in (-1, 0, 1)}
    for time in trigger_times(psd_file):
        if round(time / _SAME_EVENT) not in known:
            raise InputError(
                f"the PSD file holds another event, at GPS time {time:.0f}; only the first file may hold triggers, "
                "and PSDs must be the event's own"
            )


def _number(row: Row, column: str) -> float:
    return to_number(row.get(column, "0"), f"sngl_inspiral's {column}")


def _read_template(rows: list[Row]) -> Template:
    """Read the template from the rows that have one. A detector below threshold may leave it blank."""
    first, *others = (
        Template(
            **{name: _number(row, name) for name in ("mass1", "mass2", "spin1z", "spin2z")},
            f_final=_number(row, "f_final") or None,
        )
        for row in [row for row in rows if _number(row, "mass1")] or rows
    )
    for other in others:
        if not all(math.isclose(vars(other)[name], vars(first)[name], rel_tol=1e-4) for name in ("mass1", "mass2")):
            raise InputError("the detectors' templates differ in mass, so their times and phases cannot be compared")
    return first


def _read_trigger(row: Row, source: Series | None, offsets: dict[str, int], psds: Mapping[str, Psd]) -> Trigger:
    detector = row.get("ifo", "").upper()
    time_ns = peak = series = None
    if _number(row, "end_time") or _number(row, "end_time_ns"):
        fraction = to_nanoseconds(row.get("end_time_ns", "0"), "end_time_ns") // SECOND
        time_ns = to_nanoseconds(row.get("end_time", "0"), "end_time") + fraction
    if _number(row, "snr"):
        phase = to_number(row.get("coa_phase", "nan"), "sngl_inspiral's coa_phase")
        peak = _number(row, "snr") * (cmath.exp(1j * phase) if math.isfinite(phase) else complex("nan"))
    if source is not None:
        epoch_ns = to_nanoseconds(source.epoch, f"{detector}: the series' epoch")
        series = SnrSeries(epoch_ns, 1 / source.step, source.values(2, MAX_SERIES_SAMPLES).view(complex)[:, 0])
    trigger = Trigger(detector, series, time_ns, peak, psds.get(detector), _number(row, "sigmasq") or None)
    return trigger.slid(offsets.get(detector, 0))
