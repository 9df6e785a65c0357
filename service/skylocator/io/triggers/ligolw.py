"""The LIGO-LW XML format: tables, and series of numbers. Only the parts that are asked for are decoded."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import fastnumbers
import numpy as np
import pybase64

from skylocator.errors import InputError, TooLargeError, UnreadableError
from skylocator.numerics.arrays import Floats

MAX_MARKUP = 500_000
MAX_TABLE_CELLS = 1_000_000

Row = dict[str, str]
_BINARY_TYPES = {"real_8": "f8", "double": "f8", "real_4": "f4", "float": "f4"}


class Document:
    """A tree or a table takes many times its text's size in memory, so a `limited` document measures them first."""

    def __init__(self, content: bytes, limited: bool = True) -> None:
        self._max_cells = MAX_TABLE_CELLS if limited else math.inf
        if limited and len(content) > 4 * MAX_MARKUP and content.count(b"<") + content.count(b"=") > MAX_MARKUP:
            raise TooLargeError(f"the XML has more than {MAX_MARKUP} tags and attributes")
        # Some pipelines send a whole buffer, with NUL bytes after the document.
        if content.endswith(b"\0") and (document := content.rstrip(b"\0 \t\r\n")).endswith(b"</LIGO_LW>"):
            content = document
        builder, parser = TreeBuilder(), expat.ParserCreate()
        parser.buffer_text, parser.buffer_size = True, 2**20
        parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
        parser.CharacterDataHandler = builder.data
        # Without a handler for them, expat never opens external references such as the DTD.
        parser.EntityDeclHandler = parser.AttlistDeclHandler = parser.SkippedEntityHandler = _refuse_entity
        try:
            parser.Parse(content, True)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise UnreadableError(f"the XML cannot be read: {error}") from None
        self._root = builder.close()
        if self._root.tag != "LIGO_LW":
            raise InputError(f"the XML is not LIGO-LW: its root is <{self._root.tag[:40]}>")

    def has_table(self, name: str) -> bool:
        return any(_name(table, "table") == name for table in self._root.iter("Table"))

    def table(self, name: str) -> list[Row]:
        """Return a table's rows as text, without their blank cells. A missing table has no rows."""
        return [
            row
            for table in self._root.iter("Table")
            if _name(table, "table") == name
            for row in _rows(name, table, self._max_cells)
        ]

    def series(self, *kinds: str) -> Iterator["Series"]:
        for element in self._root.iter("LIGO_LW"):
            if element.get("Name") in kinds:
                yield Series(element)


@dataclass(frozen=True)
class Series:
    """A LAL time or frequency series."""

    element: Element

    @property
    def array_name(self) -> str:
        return _name(self._child("Array"), "array")

    @property
    def epoch(self) -> str:
        return (self._child("Time").text or "").strip()

    @property
    def step(self) -> float:
        """The sample spacing. Writers disagree on the names of the two dimensions, but only one has a scale."""
        scales = [dim.attrib["Scale"] for dim in self._child("Array").iter("Dim") if "Scale" in dim.attrib]
        step = to_number(scales[0], "a series' Scale") if scales else 0
        if not 0 < step < math.inf:
            raise InputError(f"the array {self.array_name} has no positive Scale, which is its sample spacing")
        return step

    def parameter(self, name: str) -> str | None:
        values = [param.text for param in self.element.iter("Param") if _name(param, "param") == name]
        return (values[0] or "").strip() or None if values else None

    def values(self, parts: int, max_length: int) -> Floats:
        """Return the samples (n, parts), without the array's first column of times or frequencies."""
        array = self._child("Array")
        stream = array.find("Stream")
        try:
            length, width = (int(dim.text or "") for dim in array.iter("Dim"))
            if stream is None or width != parts + 1 or length < 0:
                raise ValueError(f"it needs a Stream of {parts + 1} columns")
            if length > max_length:
                raise TooLargeError(f"the array {self.array_name} has {length} samples, and the limit is {max_length}")
            text, encoding = stream.text or "", stream.get("Encoding", "Text")
            if "base64" in encoding:
                kind = (">" if "BigEndian" in encoding else "<") + _BINARY_TYPES[array.get("Type", "")]
                columns = np.frombuffer(pybase64.b64decode(text), kind).reshape(width, length)[1:]
                return np.array(columns.T, float, order="C")
            cells = text.replace(stream.get("Delimiter", " "), " ").split(maxsplit=length * width)
            if len(cells) != length * width:
                raise ValueError(f"its Dim elements promise {length * width} numbers, which is not what it holds")
            del cells[::width]
            return np.asarray(fastnumbers.try_array(cells), float).reshape(length, parts)
        except TooLargeError:
            raise
        except (ValueError, KeyError, OverflowError) as error:
            raise UnreadableError(f"the array {self.array_name} cannot be read: {str(error)[:200]}") from None

    def _child(self, tag: str) -> Element:
        child = self.element.find(tag)
        if child is None:
            raise InputError(f"a {self.element.get('Name')} has no {tag} element")
        return child


def to_number(text: str, name: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{name} is {text[:40]!r}, which is not a number") from None


def to_id(text: str | None) -> int | None:
    """Return a row's id from either style: 7, or "sngl_inspiral:event_id:7"."""
    if text is None:
        return None
    digits = text.rpartition(":")[2]
    if not (digits.isdecimal() and len(digits) < 20):
        raise InputError(f"{text[:60]!r} is not a row id")
    return int(digits)


def _refuse_entity(*_: object) -> None:
    raise ValueError("it declares or uses an entity or default attributes, which are never expanded")


def _name(element: Element, suffix: str = "") -> str:
    return element.get("Name", "").removesuffix(f":{suffix}").rpartition(":")[2][:60]


def _rows(name: str, table: Element, max_cells: float) -> list[Row]:
    columns, stream = [_name(column) for column in table.iter("Column")], table.find("Stream")
    if stream is None or not columns:
        return []
    # Line breaks mean nothing: the stream is one run of cells, which may end in a delimiter.
    text, delimiter = (stream.text or "").replace("\n", " ").replace("\t", " "), stream.get("Delimiter", ",")
    if text.count(delimiter) > max_cells:
        raise TooLargeError(f"the table {name} has more than {max_cells} cells")
    try:
        cells = next(csv.reader([text.strip()], delimiter=delimiter, escapechar="\\", skipinitialspace=True))
    except (csv.Error, TypeError, ValueError) as error:
        raise UnreadableError(f"the table {name} cannot be read: {error}") from None
    whole = len(cells) - len(cells) % len(columns)
    if any(cell.strip() for cell in cells[whole:]):
        raise UnreadableError(f"the table {name} has {len(cells)} cells, which do not fill rows of {len(columns)}")
    return [
        {
            column: cell.strip()
            for column, cell in zip(columns, cells[start : start + len(columns)], strict=True)
            if cell.strip()
        }
        for start in range(0, whole, len(columns))
    ]
