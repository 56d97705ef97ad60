"""Read Excel workbooks.

calamine reads a formula without a result as a blank, and lays a sheet out in full up to its
furthest cell. So an .xlsx file's XML is first mended where either would do harm.
"""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetTypeEnum
from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

from compound_survival.cli.reading.sheet import (
    ALL_COLUMNS,
    ALL_ROWS,
    UNCALCULATED,
    Sheet,
    check_area,
)
from compound_survival.errors import Refusal

# The address of a cell that holds something, and not only a format.
_FILLED = rb""" r=["']%s["'](?=[^>/]*>(?!</))"""
_ADDRESS, _COLUMN = _FILLED % rb"([A-Z]+)(\d+)", _FILLED % rb"([A-Z]+)\d+"
_FORMULA = re.compile(
    rb"<(?P<ns>\w+:|)c\b(?P<attributes>[^>]*)>\s*<(?P=ns)f\b[^>]*>(?:[^<]*</(?P=ns)f>)?\s*"
    rb"(?:<(?P=ns)v\b[^>]*>(?:(?P<result>[^<]*)</(?P=ns)v>)?)?\s*</(?P=ns)c>"
)
# Closing up empty rows and columns is slow, so it is left to large sheets that are mostly empty.
_SMALL_AREA, _SPARSE = 100_000, 10
# The records of .xls and .xlsb that give a sheet's last row and last column.
_DIMENSIONS = re.compile(
    rb"(?s)\0\x02\x0e\0..\0\0(..[\0\x01]\0).\0(.[\0\x01])\0\0|"
    rb"\x94\x01\x10...\0(...\0)..\0\0(..\0\0)"
)
_BINARY_AREA = 4_000_000  # Cells that calamine lays out in 250 MB.


def read_excel(raw: bytes) -> Iterator[tuple[str, Sheet]]:
    """Every worksheet of an .xls, .xlsx or .xlsb file, with its name."""
    if raw.startswith(b"PK"):
        raw, rows, columns = _mended(raw)
    else:
        _check_binary(raw)
        rows, columns = ALL_ROWS, ALL_COLUMNS
    book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    for name in [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        # Without preserve_errors, #N/A for an end date would read as an item still running.
        lines: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        _, left = sheet.start or (0, 0)
        yield name, Sheet(zip(rows, lines, strict=False), columns[left:], sheet.merged_cell_ranges)


def _check_binary(part: bytes) -> None:
    """Refuse a sheet that is nearly all blank in a binary format, which cannot be mended."""
    for record in _DIMENSIONS.finditer(part):
        rows, columns = (int.from_bytes(size, "little") for size in record.groups() if size)
        if rows * columns > _BINARY_AREA + _SPARSE * len(part):
            remedy = "delete them, or save the workbook as .xlsx"
            raise Refusal("A sheet has stray cells far from its table", remedy)


def _mended(raw: bytes) -> tuple[bytes, Sequence[int], Sequence[int]]:
    """The file for calamine, and the rows and columns of the original that it has."""
    archive = ZipFile(io.BytesIO(raw))
    parts = {name: archive.read(name) for name in archive.namelist()}
    for name in filter(re.compile(r"xl/worksheets/[^/]+\.bin").fullmatch, parts):
        _check_binary(parts[name])
    stale = bool(re.search(rb"fullCalcOnLoad=.(1|true)", parts.get("xl/workbook.xml", b"")))
    sheets = [name for name, xml in parts.items() if re.search(rb"[<:]worksheet\s", xml[:1000])]
    parts |= {name: _mark_uncalculated(parts[name], stale) for name in sheets}
    rows: Sequence[int] = ALL_ROWS
    columns: Sequence[int] = ALL_COLUMNS
    if any(area > _SMALL_AREA + _SPARSE * n for area, n in (_extent(parts[s]) for s in sheets)):
        closed, rows, columns = _closed_up([parts[name] for name in sheets])
        parts |= zip(sheets, closed, strict=True)
    with ZipFile(mended := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return mended.getvalue(), rows, columns


def _mark_uncalculated(xml: bytes, stale: bool) -> bytes:
    """`stale` says that the file asks to be calculated. Some writers then save 0 for no result."""
    if b"</f>" not in xml and b":f>" not in xml:
        return xml

    def column(cell: re.Match[bytes]) -> bytes:
        return b"".join(re.findall(rb"\br=.([A-Z]+)", cell["attributes"]))

    results = (cell for cell in _FORMULA.finditer(xml) if cell["result"] not in (None, b"", b"0"))
    calculated = set(map(column, results)) if stale else None

    def mark(cell: re.Match[bytes]) -> bytes:
        missing = not cell["result"] and not re.search(rb"\bt=.str", cell["attributes"])
        if not (missing or (calculated is not None and column(cell) not in calculated)):
            return cell[0]
        address = b"".join(re.findall(rb"\sr=.\w+.", cell["attributes"]))
        return b'<c%s t="str"><v>%s</v></c>' % (address, UNCALCULATED.encode())

    return _FORMULA.sub(mark, xml)


def _extent(xml: bytes) -> tuple[int, int]:
    """The area up to a sheet's furthest cell, and how many cells are filled."""
    last = re.match(rb"(?s).*" + _ADDRESS, xml)
    letters = re.findall(_COLUMN, xml)
    width = 1 + max(map(_column_number, set(letters)), default=0)
    return width * int(last[2]) if last else 0, len(letters)


def _column_number(letters: bytes) -> int:
    return int(xl_cell_to_rowcol(f"{letters.decode()}1")[1])


def _closed_up(sheets: list[bytes]) -> tuple[list[bytes], list[int], list[int]]:
    """The sheets without the rows and columns that are empty in all, and those that are left."""
    if any(re.search(rb"[<:]c(?![^>]*\sr=)[\s>]", xml) for xml in sheets):
        # A cell without an address follows the one before it, which must then stay where it is.
        raise Refusal("A sheet has stray cells far from its table", "delete them")
    cells = [cell for xml in sheets for cell in re.findall(_ADDRESS, xml)]
    letters = sorted({column for column, _ in cells}, key=_column_number)
    numbers = sorted({int(row) for _, row in cells})
    new_column = {old: xl_col_to_name(i).encode() for i, old in enumerate(letters)}
    new_row = {old: i for i, old in enumerate(numbers, 1)}

    def moved(cell: re.Match[bytes]) -> bytes:
        return b' r="%s%d"' % (new_column[cell[1]], new_row[int(cell[2])])

    closed = [re.sub(_ADDRESS, moved, xml) for xml in sheets]
    for xml in closed:
        check_area(*_extent(xml))
    return closed, [number - 1 for number in numbers], list(map(_column_number, letters))
