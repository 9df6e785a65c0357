"""Files of many events, as `bayestar-localize-coincs` takes them: XML, SQLite or PyCBC's HDF5."""

import sqlite3
import sys
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from skylocator.data.event import Event
from skylocator.errors import InputError
from skylocator.io.triggers.bayestar import convert_event
from skylocator.io.triggers.coinc import CoincFile, Psds
from skylocator.io.triggers.ligolw import Document
from skylocator.io.triggers.reading import decompress

_DATABASES = (b"\x89HDF", b"SQLite format")


@dataclass(frozen=True)
class Catalogue:
    ids: Sequence[int]
    read: Callable[[int], Event]


def open_catalogue(paths: Sequence[Path], pycbc_sample: str = "foreground") -> Catalogue:
    """Open the events in the first file. The rest hold PSDs, or are the other parts of a PyCBC search."""
    if paths[0].is_file():
        with paths[0].open("rb") as first:
            if first.read(16).startswith(_DATABASES):
                return _open_with_ligo_skymap(paths, pycbc_sample)
    documents = [read_document(path) for path in dict.fromkeys(paths)]
    return xml_catalogue(documents, paths[0].parent)


def read_document(path: Path) -> Document:
    """Read a local XML file of any size. The path `-` is standard input."""
    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    try:
        return Document(decompress(content, limit=None), limited=False)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def xml_catalogue(documents: Sequence[Document], directory: Path) -> Catalogue:
    """A PSD that no document holds comes from the file that the pipeline names, sought here and in `directory`."""
    if any(document.table("sngl_inspiral") for document in documents[1:]):
        raise InputError("only the first file may hold triggers, and the others PSDs; run once for each coinc file")
    file, given = CoincFile(documents[0]), Psds(*documents)

    @cache
    def named_psds(name: str | None) -> Psds:
        candidates: Iterable[Path] = (Path(name), directory / name, directory / Path(name).name) if name else ()
        return next((Psds(read_document(path)) for path in candidates if path.is_file()), Psds())

    def read(key: int) -> Event:
        event = file.event(key, given)
        if all(trigger.psd for trigger in event.triggers):
            return event
        return file.event(key, ChainMap(given, named_psds(file.psd_path(key))))  # type: ignore[arg-type]

    return Catalogue(file.ids, read)


def _open_with_ligo_skymap(paths: Sequence[Path], sample: str) -> Catalogue:
    from ligo.skymap.io import events  # takes seconds to import, and XML does not need it

    try:
        source = events.open(*map(str, paths), sample=sample)
    except (ValueError, KeyError) as error:
        raise InputError(f"{paths[0]}: {error}") from None

    simulated = isinstance(source, events.sqlite.SQLiteEventSource) and _is_simulated(paths[0])

    def read(key: int) -> Event:
        try:
            return replace(convert_event(source[key], simulated), event_id=key)
        except ValueError as error:
            raise InputError(str(error)) from None

    return Catalogue([int(key) for key in source], read)


def _is_simulated(database: Path) -> bool:
    """Tell whether bayestar-realize-coincs made the triggers, whose linear phases ligo.skymap's reader conjugates."""
    query = "SELECT DISTINCT program FROM process JOIN sngl_inspiral USING (process_id)"
    with closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        return any(program.startswith("bayestar") for (program,) in connection.execute(query))
