"""A sheet of any kind of workbook, and the table in it."""

from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from compound_survival.cli.reading.header import HEADER_ROWS, find_header
from compound_survival.cli.reading.table import Origin, Table, from_columns
from compound_survival.errors import Refusal

UNCALCULATED = "#UNCALCULATED"
"""What a reader puts for a formula that has no saved result."""
ALL_ROWS, ALL_COLUMNS = range(2**20), range(2**14)

Range: TypeAlias = tuple[tuple[int, int], tuple[int, int]]

# A table is held as a full rectangle. Any may have this area, and a large one this much more for
# each filled cell, which no table of records comes near.
_FREE_AREA, _AREA_PER_CELL = 1_000_000, 50


def check_area(area: int, filled: int) -> None:
    """Refuse a few cells that are spread over a rectangle too large for memory."""
    if area > _FREE_AREA + _AREA_PER_CELL * filled:
        problem = f"A sheet has {filled:,} values scattered over {area:,} cells"
        raise Refusal(problem, "copy the columns in use to a new workbook")


class Sheet:
    """A sheet's values, read as far as they are needed. Rows and columns count from 0.

    Parameters
    ----------
    rows
        Each row's number and values, in which a blank is "".
    columns
        The column's number for each place in a row.
    merged
        The first and the last cell of each merged range.
    """

    def __init__(
        self, rows: Iterable[tuple[int, list[Any]]], columns: Sequence[int], merged: list[Range]
    ) -> None:
        self._columns, self._merged = columns, merged
        self._rest = ((row, cells) for row, cells in rows if cells.count("") < len(cells))
        self._first = list(islice(self._rest, HEADER_ROWS))
        self.head = [_texts(cells) for _, cells in self._first]

    def table(self, wanted: Sequence[str]) -> Table:
        """The rows below the header, in the named columns and the first, which may hold labels."""
        position = find_header(self.head, wanted)
        header = self.head[position]
        kept = [i for i, name in enumerate(header) if name.strip() or not i]
        numbers, rows, filled = [], [], 0
        for number, cells in chain(self._first[position + 1 :], self._rest):
            numbers.append(number)
            rows.append([cells[i] if i < len(cells) else "" for i in kept])
            filled += len(kept) - rows[-1].count("")
            check_area(len(rows) * len(kept), filled)
        values = np.array(rows, object).reshape(len(rows), len(kept))
        index = pd.Index(numbers, int)
        origins = self._fill_merged(values, index, pd.Index([self._columns[i] for i in kept]))
        origins[values == UNCALCULATED] |= Origin.UNCALCULATED
        origins[np.frompyfunc(type, 1, 1)(values) != str] |= Origin.STORED  # noqa: E721
        names = [header[i] for i in kept]
        return Table(from_columns(map(_texts, values.T), names, index + 1), origins)

    def _fill_merged(self, values: np.ndarray, rows: pd.Index, columns: pd.Index) -> np.ndarray:
        """Put each merged range's value in all of its cells, and say which cells those are."""
        origins = np.zeros(values.shape, int)
        for (top, left), (bottom, right) in self._merged:
            if top in rows and left in columns:
                cells = rows.slice_indexer(top, bottom), columns.slice_indexer(left, right)
                if (value := values[cells][0, 0]) != "":
                    values[cells] = value
                    origins[cells][1:] |= Origin.ROW_ABOVE
                    origins[cells][:, 1:] |= Origin.COLUMN_BEFORE
        return origins


def _texts(cells: Iterable[Any]) -> list[str]:
    return [cell if isinstance(cell, str) else _text(cell) for cell in cells]


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return str(getattr(cell, "value", cell))  # An error's value is its code, such as #N/A.
