"""Local files of events, as `bayestar-localize-coincs` takes them: XML, SQLite or PyCBC's HDF5."""

import sqlite3
import sys
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from skylocator.data.event import Event
from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.io.files import STANDARD_STREAM
from skylocator.io.triggers.coinc import CoincFile, Psds, check_same_events, trigger_times
from skylocator.io.triggers.injections import Truth, read_truths
from skylocator.io.triggers.ligolw import Document, Row
from skylocator.io.triggers.reading import decompress


@dataclass(frozen=True)
class Catalogue:
    """`truths` gives the injections that its events were matched to."""

    ids: Sequence[int]
    read: Callable[[int], Event]
    truths: Callable[[], Mapping[int | None, Truth]] = field(default=dict)


def open_catalogue(paths: Sequence[Path], pycbc_sample: str = "foreground") -> Catalogue:
    """Open the events in the first file. The rest hold PSDs, or are the other parts of a PyCBC search."""
    start = b""
    if paths[0].is_file():
        with paths[0].open("rb") as first:
            start = first.read(16)
    if start.startswith(b"\x89HDF"):
        from skylocator.io.triggers.pycbc_hdf5 import PycbcSearch  # h5py takes as long to import as ten maps

        search = PycbcSearch(paths, pycbc_sample)
        return Catalogue(search.ids, search.event)
    document = _Database(paths[0]) if start.startswith(b"SQLite format") else read_document(paths[0])
    others = [read_document(path) for path in dict.fromkeys(paths[1:]) if path != paths[0]]
    for other in others:
        check_same_events(other, trigger_times(document))
    file = CoincFile(document)
    given, named = Psds(document, *others), named_psds(paths[0].parent)
    return Catalogue(
        file.ids, lambda key: read_with_psds(file, key, given, named), partial(read_truths, document.table)
    )


def read_document(path: Path) -> Document:
    """Read a local XML file of any size. The path `-` is standard input."""
    content = sys.stdin.buffer.read() if path == STANDARD_STREAM else path.read_bytes()
    try:
        return Document(decompress(content, limit=None), limited=False)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_with_psds(file: CoincFile, key: int, given: Psds, named: Callable[[str], Mapping[str, Psd]]) -> Event:
    """Read an event. A PSD that is not given comes from the file that its pipeline names."""
    event, name = file.event(key, given), file.psd_path(key)
    if name is None or all(trigger.psd for trigger in event.triggers):
        return event
    return file.event(key, ChainMap(given, named(name)))  # type: ignore[arg-type]


def named_psds(directory: Path) -> Callable[[str], Mapping[str, Psd]]:
    """Return a reader of `--reference-psd` files, which it seeks from here and in a directory."""

    @cache
    def read(name: str) -> Mapping[str, Psd]:
        candidates: Iterable[Path] = (Path(name), directory / name, directory / Path(name).name)
        path = next((path for path in candidates if path.is_file()), None)
        try:
            psds = dict(Psds(read_document(path))) if path else {}
            for psd in psds.values():
                psd.check()
        except (InputError, OSError) as error:
            raise InputError(f"the pipeline's --reference-psd, {path}, cannot be used: {error}") from None
        return psds

    return read


class _Database(Document):
    """The tables of a LIGO-LW document in SQLite, which holds no series."""

    def __init__(self, path: Path) -> None:
        super().__init__(b"<LIGO_LW/>")
        self._path = path

    def has_table(self, name: str) -> bool:
        return bool(self._select("SELECT name FROM sqlite_master WHERE type = 'table' AND name = ?", name))

    def table(self, name: str) -> list[Row]:
        return self._select(f"SELECT * FROM {name}") if self.has_table(name) else []

    def _select(self, query: str, *values: str) -> list[Row]:
        try:
            with closing(sqlite3.connect(f"{self._path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
                cursor = connection.execute(query, values)
                names = [column[0] for column in cursor.description]
                return [{n: str(v) for n, v in zip(names, row, strict=True) if v not in (None, "")} for row in cursor]
        except sqlite3.Error as error:
            raise InputError(f"{self._path}: {error}") from None
