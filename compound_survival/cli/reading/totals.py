"""Keep a spreadsheet's totals from passing for a unit, without losing a real row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats
from compound_survival.cli.reading.table import Table
from compound_survival.errors import Refusal
from compound_survival.sample.spellings import TEXT, matches

_TOTAL = r"\s*((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt)\s*:?\s*"
_SUBTOTAL = rf"{_TOTAL}|.* total"
# These words name real things too, so they count only where the numbers agree.
_WHOLE = r".*\b(all|overall|both|combined|fleet|totals?)\b.*"
_MEAN = r"\s*(average|avg|mean)\W*"
_ROUNDING = 2e-3  # A total and its parts may each be rounded to three figures.
_ENOUGH_EVIDENCE = 10  # Just above that of 1, 2 and 3 failures in 100, 200 and 300 hours.
_LONE_PARTS = 10  # A table that opens with more blocks of one row is of rows that repeat.


@np.errstate(all="ignore")  # Numbers that overflow are for the validator to refuse.
def find_totals(
    table: Table, units: Sequence[str], amounts: Sequence[pd.Series], dated: Bools
) -> Bools:
    """The rows that both say they are a total and add up. Where only one holds, refuse.

    `amounts` are the columns that a total would add up. A `dated` row is never left out.
    """
    labels = [_first_filled(table), *map(table.text, units)]

    def labelled(pattern: str) -> Bools:
        return np.asarray(np.any([matches(label, pattern) for label in labels], axis=0))

    def refuse(bad: Bools, problem: str) -> None:
        if bad.any():
            rows = table.cells.index[bad]
            skip = ",".join(map(str, rows[:50]))
            remedy = f"leave it out with $skip {skip}, or pass $keep_totals if it is data"
            raise Refusal(f"Row {rows[0]} {problem}", remedy)

    columns = [a.dt.total_seconds() if a.dtype.kind == "m" else a for a in amounts]
    values = np.reshape(columns, (len(amounts), len(table.cells))).T
    named = labelled(_SUBTOTAL)
    parts = np.nansum(values[~named], axis=0)
    totals = named & ~dated & (np.isnan(values) | _close(values, parts)).all(axis=1)
    refuse(named & (named.all() | ~totals), "looks like a total")
    if amounts and np.count_nonzero(~totals) > 2:
        values, sums = np.nan_to_num(values), np.zeros_like(totals)
        sums[~totals] = _sums(rest := values[~totals])
        if sums.any() and _evidence(rest, sums[~totals]) >= _ENOUGH_EVIDENCE:
            refuse(sums, "is the sum of other rows")
        whole = labelled(_WHOLE) & ~totals & ~dated
        if _close(2 * values[whole].sum(axis=0), rest.sum(axis=0)).all():
            refuse(whole, "is the sum of other rows")
        if np.count_nonzero(mean := labelled(_MEAN) & ~dated) == 1:
            # A mean may be shown as a whole number.
            slack = 0.5 * (values[mean] % 1 == 0)
            near = np.isclose(values[mean], rest.mean(axis=0), _ROUNDING, slack).all()
            refuse(mean & near, "is the average of the other rows")
    for row in table.cells.index[totals]:
        table.notes.append(f"Left out row {row} as a total; --keep-totals keeps it.")
    return np.asarray(totals)


def _first_filled(table: Table) -> pd.Series:
    """Each row's first text, which is where a total has its label."""
    first = pd.Series(None, table.cells.index, TEXT)
    for _, column in table.cells.items():
        if column.dtype == TEXT and first.hasnans:
            first = first.fillna(column.mask(matches(column, r"\s*")))
    return first


def _close(values: Floats, target: Floats) -> Bools:
    return np.asarray(np.abs(values - target) <= _ROUNDING * target)


def _sums(values: Floats) -> Bools:
    """The rows that add up all the others, or that divide the table into blocks and their sums."""
    top = values.max(axis=0)
    # A grand total may stand both above and below.
    grand = np.asarray((values == top).all(axis=1))
    grand &= np.count_nonzero(grand) <= 2
    rest = values[~grand].sum(axis=0)
    if grand.any() and _close(top, rest).all():
        return grand
    grand &= _close(2 * top, rest).all()
    for rows in (np.flatnonzero(~grand), np.flatnonzero(~grand)[::-1]):
        if ends := _ends_of_blocks(values[rows], top):
            grand[rows[ends]] = True
            return grand
    return np.zeros_like(grand)


def _ends_of_blocks(values: Floats, top: Floats) -> list[int]:
    """The rows that sum those since the last such row, if the table is made of such blocks."""
    ends, block = [], np.zeros_like(top)
    for i, row in enumerate(values):
        if block.any() and _close(row, block).all():
            ends.append(i)
            block[:] = 0
        else:
            block += row
        # Ordinary rows soon pass any sum in the table, and rows that repeat are not sums.
        if (block > top * (1 + _ROUNDING)).any() or 2 * len(ends) > max(i, 2 * _LONE_PARTS):
            return []
    return ends if not block.any() and 2 * len(ends) < len(values) else []


def _evidence(values: Floats, sums: Bools) -> float:
    """Roughly the odds against sums that hold by chance, which grow with digits and with parts."""
    whole = np.rint(np.clip(values, 0, 1e12) * 1e6).astype(np.int64)
    steps = whole.max(axis=0) / np.maximum(np.gcd.reduce(whole), 1)
    parts_per_sum = np.count_nonzero(values[~sums].any(axis=1)) / np.count_nonzero(sums)
    return float(np.maximum(steps, 1).prod() * (parts_per_sum - 1))
