"""An event from JSON."""

import json
import struct

import numpy as np
from pydantic import ValidationError

from skylocator.data.event import Event, SnrSeries, Template, Trigger
from skylocator.data.gpstime import to_nanoseconds
from skylocator.data.psd import Psd
from skylocator.errors import InputError, TooLargeError, UnreadableError
from skylocator.io.schemas import DetectorBody, EventBody
from skylocator.numerics.arrays import Floats
from skylocator.options import describe

MAX_VALUES = 3_000_000
MAX_FIELDS = 10_000


def read_json_event(content: bytes) -> Event:
    # Parsed JSON takes many times its size in memory, so a long text is measured first.
    if len(content) > MAX_VALUES and (
        content.count(b",") > MAX_VALUES or sum(map(content.count, (b":", b"[", b"{"))) > MAX_FIELDS
    ):
        raise TooLargeError(f"the JSON holds more than {MAX_VALUES} values or {MAX_FIELDS} fields")
    try:
        text = content.decode(json.detect_encoding(content)).rstrip("\0")
        body = EventBody.model_validate_json(text)
    except UnicodeDecodeError as error:
        raise UnreadableError(f"the JSON is not Unicode text: {error}") from None
    except ValidationError as error:
        raise (UnreadableError if error.errors()[0]["type"] == "json_invalid" else InputError)(
            describe(error)
        ) from None
    if text.count('"snr_real"') > len(body.detectors) + (body.event_id == "snr_real"):
        raise InputError("detectors: a detector or its snr_real appears more than once")
    # Pipelines write 0 for a frequency or a sigmasq that they do not know.
    given = {name: value for name, value in body.template if value or name.startswith("mass")}
    triggers = tuple(_read_trigger(name.strip().upper(), detector) for name, detector in body.detectors.items())
    return Event(Template(**given), triggers, body.event_id)


def _read_trigger(name: str, body: DetectorBody) -> Trigger:
    try:
        if len(body.snr_real) != len(body.snr_imag):
            raise InputError(f"snr_real has {len(body.snr_real)} samples and snr_imag has {len(body.snr_imag)}")
        values = np.stack([_to_array(body.snr_real), _to_array(body.snr_imag)], axis=1).view(complex)[:, 0]
        series = SnrSeries(to_nanoseconds(body.epoch, "epoch"), body.sample_rate, values)
        time_ns = None if body.time is None else to_nanoseconds(body.time, "time")
    except InputError as error:
        raise InputError(f"{name[:20]}: {error}") from None
    psd = Psd(body.psd.f0, body.psd.delta_f, _to_array(body.psd.values)) if body.psd else None
    return Trigger(name, series, time_ns, psd=psd, sigmasq=body.sigmasq or None)


def _to_array(numbers: list[float]) -> Floats:
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))
