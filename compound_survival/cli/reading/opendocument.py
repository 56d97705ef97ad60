"""Read OpenDocument spreadsheets, whose merged cells and durations calamine does not give."""

import io
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from compound_survival.cli.reading.sheet import ALL_COLUMNS, UNCALCULATED, Range, Sheet, check_area

_OFFICE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text")
)
_LIBREOFFICE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_DURATION = re.compile(r"P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")


def read_opendocument(raw: bytes) -> Iterator[tuple[str, Sheet]]:
    """Every sheet of an .ods file, with its name."""
    rows: list[tuple[int, list[Any]]] = []
    merged: list[Range] = []
    row = area = written = 0
    for _, element in iterparse(io.BytesIO(ZipFile(io.BytesIO(raw)).read("content.xml"))):
        if element.tag == _TABLE + "table-row":
            cells, repeats = _cells(element, row, merged), _count(element, "rows-repeated")
            area, written = area + len(cells) * repeats, written + len(element)
            check_area(area, written)
            rows += [(row + i, cells) for i in range(repeats if cells else 0)]
            row += repeats
            element.clear()
        elif element.tag == _TABLE + "table":
            yield element.get(_TABLE + "name", ""), Sheet(rows, ALL_COLUMNS, merged)
            rows, merged, row = [], [], 0


def _count(element: Element, of: str) -> int:
    return int(element.get(f"{_TABLE}number-{of}", 1))


def _cells(element: Element, row: int, merged: list[Range]) -> list[Any]:
    """A row's values up to its last. The ranges that start in it are added to `merged`."""
    cells: list[Any] = []
    column = 0
    for cell in element:
        repeats = len(ALL_COLUMNS[column : column + _count(cell, "columns-repeated")])
        if cell.tag == _TABLE + "table-cell" and (value := _value(cell)) != "":
            cells += [""] * (column - len(cells)) + [value] * repeats
            height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
            if height * width > 1:
                corners = [(row, left) for left in range(column, column + repeats)]
                merged += [((r, c), (r + height - 1, c + width - 1)) for r, c in corners]
        column += repeats
    return cells


def _value(cell: Element) -> Any:
    kind, paragraphs = cell.get(_OFFICE + "value-type"), cell.findall(_TEXT + "p")
    if cell.get(_LIBREOFFICE + "value-type") == "error":  # Its value is 0 or empty.
        return "".join(map(_shown, paragraphs)) or "#N/A"
    if kind in ("float", "percentage", "currency"):
        return float(cell.attrib[_OFFICE + "value"])
    if kind == "time" and (parts := _DURATION.fullmatch(cell.attrib[_OFFICE + "time-value"])):
        days, hours, minutes, seconds = map(float, parts.groups(0))
        return timedelta(days, seconds, minutes=minutes, hours=hours)
    if kind == "date":
        return datetime.fromisoformat(cell.attrib[_OFFICE + "date-value"])
    if kind is None and not paragraphs and _TABLE + "formula" in cell.attrib:
        return UNCALCULATED
    return cell.get(f"{_OFFICE}{kind}-value") or "\n".join(map(_shown, paragraphs))


def _shown(element: Element) -> str:
    if element.tag == _TEXT + "s":
        return " " * int(element.get(_TEXT + "c", 1))
    own = " " if element.tag in (_TEXT + "tab", _TEXT + "line-break") else element.text or ""
    return own + "".join(_shown(child) + (child.tail or "") for child in element)
