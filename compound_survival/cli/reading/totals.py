"""Keep a spreadsheet's totals from passing for a unit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from compound_survival.cli.reading.table import TEXT, Table, matches

_TOTAL = r"\s*((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|average)\s*:?\s*"
_SUBTOTAL = rf"{_TOTAL}|.* total"
_REMEDY = "leave it out with --skip {}, or pass --keep-totals if it is data"


def without_totals(table: Table, units: Sequence[str]) -> Table:
    """Drop a last row that is labelled as a total, and refuse such rows elsewhere."""
    columns = [column for _, column in table.cells.items() if column.dtype == TEXT]
    for column in columns:
        if matches(column.iloc[-1:], _TOTAL)[0] and (rows := matches(column, _TOTAL)).sum() == 1:
            table.notes.append(
                f"Left out row {column.index[-1]} as a total; --keep-totals keeps it."
            )
            return without_totals(table.without(rows), units) if len(rows) > 1 else table
    for column in [*columns[:1], *map(table.text, units)]:
        rows = matches(column, _SUBTOTAL)
        remedy = _REMEDY.format(column.index[np.argmax(rows)])
        table.refuse(column, rows, "looks like a total", remedy)
    return table


def refuse_sum(table: Table, amounts: Sequence[pd.Series]) -> None:
    """Refuse a last row without a label whose amounts all add up those above it."""
    for column in amounts:
        values = column.to_numpy(dtype=float)
        # Among a few small counts, the last is the sum of the others by chance.
        if np.count_nonzero(values) < 5 or not np.isclose(values[-1], values[:-1].sum(), 1e-4, 0):
            return
    row = table.cells.index[-1]
    raise ValueError(f"Row {row} is the sum of those above it; {_REMEDY.format(row)}.")
