"""Read Excel and OpenDocument workbooks."""

import io
from collections.abc import Sequence
from datetime import date, time, timedelta
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from compound_survival.cli.reading.header import HEADER_ROWS, find_header, has_header
from compound_survival.cli.reading.table import Table, from_columns, name_key
from compound_survival.sample.columns import listing


def read_workbook(raw: bytes, wanted: Sequence[str], sheet: str | None) -> Table:
    """The rows below the header, on the named sheet or the only one with the wanted columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        chosen = [name for name in names if sheet is None or name_key(name) == name_key(sheet)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen}
    except CalamineError as error:
        raise ValueError(f"The file cannot be opened as a workbook: {error}.") from None
    if not sheets:
        raise ValueError(f"No sheet is named {sheet!r}; the sheets are {listing(names)}.")
    heads = {name: _texts(s.to_python(False, HEADER_ROWS)) for name, s in sheets.items()}
    fitting = [name for name, head in heads.items() if has_header(head, wanted)]
    if len(fitting) > 1:
        raise ValueError(f"The sheets {listing(fitting)} have these columns; choose a --sheet.")
    name = fitting[0] if fitting else max(sheets, key=lambda name: sheets[name].height)
    position = find_header(heads[name], wanted)
    # Without preserve_errors, #N/A for an end date would read as an item still running.
    rows = sheets[name].to_python(False, preserve_errors=True)[position + 1 :]
    header = heads[name][position]
    columns = [[row[i] for row in rows] for i in range(len(header))]
    stored = {i: [not isinstance(cell, str) for cell in cells] for i, cells in enumerate(columns)}
    return Table(from_columns(_texts(columns), header, position + 2), pd.DataFrame(stored))


def _texts(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[cell if isinstance(cell, str) else _text(cell) for cell in row] for row in rows]


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return cell.value if isinstance(cell, CellError) else str(cell)
