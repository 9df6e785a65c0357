"""An event from bytes in any accepted format. The content tells the format; names and media types do not."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace

from isal import igzip, isal_zlib

from skylocator.data.event import Event
from skylocator.data.gpstime import SECOND
from skylocator.errors import InputError, TooLargeError, UnreadableError
from skylocator.io.schemas import MAX_BODY_BYTES
from skylocator.io.triggers.coinc import CoincFile, Psds, check_same_events, trigger_times
from skylocator.io.triggers.json_event import read_json_event
from skylocator.io.triggers.ligolw import Document


def read_event(
    trigger: bytes,
    psd_files: Sequence[bytes] = (),
    coinc_event_id: int | None = None,
    read_coinc: Callable[[CoincFile, int, Psds], Event] = CoincFile.event,
) -> Event:
    """Read one event. PSDs in `psd_files` replace the trigger's own."""
    contents = [decompress(trigger)]
    for psd in psd_files:
        contents.append(decompress(psd, MAX_BODY_BYTES - sum(map(len, contents))))
    content = contents[0]
    if _first_character(content) in (b"{", b"["):
        event = read_json_event(content)
        epochs = [t.series.epoch_ns / SECOND for t in event.triggers if t.series]
        psds = Psds(*(_read_psd_file(other, epochs) for other in contents[1:]))
        return replace(event, triggers=tuple(replace(t, psd=psds.get(t.detector, t.psd)) for t in event.triggers))
    file = CoincFile(_read_document(content))
    if not file.ids:
        raise InputError("the file holds no event: its coinc_event table is empty")
    if coinc_event_id is None and len(file.ids) > 1:
        raise InputError(f"the file holds {len(file.ids)} events; pick one with coinc_event_id: {file.list_ids()}")
    extra = [_read_psd_file(other, trigger_times(file.document)) for other in contents[1:]]
    event = read_coinc(file, file.ids[0] if coinc_event_id is None else coinc_event_id, Psds(file.document, *extra))
    # A pipeline numbers a file's only event 0 or 1, whichever event it is.
    return replace(event, event_id=None) if len(file.ids) == 1 and file.ids[0] < 2 else event


def _read_psd_file(content: bytes, times: Sequence[float]) -> Document:
    try:
        document = _read_document(content)
    except InputError as error:
        raise type(error)(f"the PSD file: {error}") from None
    check_same_events(document, times)
    if not Psds(document):
        raise InputError("the PSD file holds no REAL8FrequencySeries")
    return document


def decompress(content: bytes, limit: int | None = MAX_BODY_BYTES) -> bytes:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = igzip.IGzipFile(fileobj=io.BytesIO(content)).read(-1 if limit is None else limit + 1)  # type: ignore[no-untyped-call]
        except (OSError, EOFError, isal_zlib.IsalError) as error:  # type: ignore[misc]
            raise UnreadableError(f"the gzip data is damaged: {error}") from None
    if limit is not None and len(content) > limit:
        raise TooLargeError(f"the input is larger than {MAX_BODY_BYTES // 2**20} MiB once decompressed")
    return content


def _first_character(content: bytes) -> bytes:
    """Look past white space, a byte-order mark, and the zero bytes of UTF-16."""
    return content[:65536].lstrip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff")[:1]


def _read_document(content: bytes) -> Document:
    if _first_character(content) != b"<":
        raise UnreadableError("the input is neither JSON nor LIGO-LW XML" if content else "the input is empty")
    return Document(content)
