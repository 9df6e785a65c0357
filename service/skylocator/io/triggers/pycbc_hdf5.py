"""The HDF5 files of PyCBC's offline search: coincidences, the bank, and each detector's triggers and PSDs."""

import cmath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from skylocator.data.event import Event, Template, Trigger
from skylocator.data.gpstime import to_nanoseconds
from skylocator.data.psd import Psd
from skylocator.errors import InputError


class PycbcSearch:
    """The files may come in any order, since their contents tell them apart. `sample` is the group of events."""

    def __init__(self, paths: Sequence[Path], sample: str) -> None:
        files = [_open(path) for path in dict.fromkeys(paths)]
        groups = [(name, group) for file in files for name, group in file.items() if isinstance(group, h5py.Group)]
        self._triggers = {name: group for name, group in groups if "coa_phase" in group}
        self._psds = {name: group for name, group in groups if "psds" in group}
        coincs = _only([file for file in files if f"{sample}/template_id" in file], f"coincidences in {sample!r}")
        self._bank = _only([file for file in files if "mass1" in file], "a template bank")
        self._events, self._attributes = coincs[sample], coincs.attrs
        # Since 2020 each detector has a group. Before that, the two were numbered.
        self._rows = {
            name: group["trigger_id"] for name, group in self._events.items() if isinstance(group, h5py.Group)
        }
        for key, name in self._attributes.items():
            if key.startswith("detector_"):
                self._rows[_text(name)] = self._events[key.replace("detector_", "trigger_id")]
        for name in self._rows:
            for kind, found in (("triggers", self._triggers), ("PSDs", self._psds)):
                if name not in found:
                    raise InputError(
                        f"{coincs.filename} has events in {name}, and no file holds that detector's {kind}"
                    )
        self.ids = range(len(self._events["template_id"]))

    def event(self, key: int) -> Event:
        try:
            row = self._events["template_id"][key]
            names = ("mass1", "mass2", "spin1z", "spin2z", "f_final")
            template = Template(**{name: float(self._bank[name][row]) for name in names if name in self._bank})
            # A detector that took no part in an event has the trigger -1.
            triggers = [self._trigger(name, rows[key]) for name, rows in self._rows.items() if rows[key] >= 0]
        except (KeyError, IndexError, OSError) as error:
            raise InputError(f"the HDF5 files do not belong together, or one is damaged: {error}") from None
        return Event(template, self._slid(triggers, key), key)

    def _trigger(self, name: str, row: int) -> Trigger:
        snr, phase, time = (float(self._triggers[name][column][row]) for column in ("snr", "coa_phase", "end_time"))
        group = self._psds[name]
        segments = np.flatnonzero((group["start_time"][()] <= time) & (time < group["end_time"][()]))
        if not len(segments):
            raise InputError(f"{name}: {group.file.filename} has no PSD for the time {time:.0f}")
        values, settings = group[f"psds/{segments[0]}"], group.file.attrs
        step = float(values.attrs["delta_f"])
        first = int(settings["low_frequency_cutoff"] / step)
        psd = Psd(first * step, step, values[first:].astype(float) / float(settings["dynamic_range_factor"]) ** 2)
        return Trigger(name, None, to_nanoseconds(time, f"{name}: end_time"), cmath.rect(snr, phase), psd)

    def _slid(self, triggers: list[Trigger], key: int) -> tuple[Trigger, ...]:
        """Move a background event's triggers by whole steps of the slide, to the detector that is held fixed."""
        step = to_nanoseconds(float(self._attributes.get("timeslide_interval", 0)), "timeslide_interval")
        if not (step and triggers and "timeslide_id" in self._events and self._events["timeslide_id"][key]):
            return tuple(triggers)
        times = {trigger.detector: trigger.time_ns or 0 for trigger in triggers}
        fixed = times.get(_text(self._attributes.get("fixed", "")), times[triggers[-1].detector])
        return tuple(trigger.slid(round((fixed - times[trigger.detector]) / step) * step) for trigger in triggers)


def _open(path: Path) -> Any:
    try:
        return h5py.File(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read as HDF5: {error}") from None


def _only(files: list[Any], content: str) -> Any:
    if len(files) != 1:
        raise InputError(f"exactly one file must hold {content}, and {len(files)} do: {[f.filename for f in files]}")
    return files[0]


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
