"""Find the returns and the shipments in a warranty chart, wide or long, as people lay it out."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.sample.calendar import read_labels
from compound_survival.sample.columns import Columns, listing, to_pandas
from compound_survival.sample.spellings import as_text, matches

_TOTAL = r"((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|all)\b\D*"
_SHIPMENT = r"ship|sale|sold|prod|lot|cohort|batch|buil|made|manuf|install|deliver"
_TIME = r"date|day|week|month|quarter|year|period|when|time|age|mis|service"
_AGE = r"(?<![a-z])(age|mis|lag)(?![a-z])|service|since|after"
_COUNT = (
    r"return|claim|fail|count|q(uanti)?ty|number|units|value|volume|ship|sold|sales|size|^[n0]$"
)


def _says(name: Hashable, pattern: str) -> bool:
    return re.search(pattern, str(name), re.I) is not None


def _try_labels(values: Any) -> pd.Index | None:
    """Values as labels of time in either order of day and month, if they are such."""
    for order in ("dmy", "mdy"):
        try:
            return read_labels(values, "", order)
        except Refusal:
            continue
    return None


def _is_period(label: Hashable) -> bool:
    """Whether one label could be that of a period or an age."""
    return _try_labels([label]) is not None


def _is_dated(column: pd.Series) -> bool:
    values = column.dropna().drop_duplicates()
    labels = _try_labels(values[~_are_totals(values)])
    numbers = column.dtype.kind in "iuf" and not _says(column.name, _TIME)
    return isinstance(labels, pd.PeriodIndex | pd.DatetimeIndex) and not numbers


def _are_totals(labels: pd.Series) -> Bools:
    if labels.dtype.kind in "iufM":
        return np.zeros(len(labels), dtype=bool)
    return matches(as_text(labels), _TOTAL)


def with_index(table: pd.DataFrame) -> pd.DataFrame:
    """A table whose index, if it holds labels, is its first columns."""
    index = table.index
    if index.names == [None] and index.dtype.kind in "iu":
        return table
    names = [f"level_{i}" if name is None else name for i, name in enumerate(index.names)]
    levels = index.set_names(names).to_frame(index=False)
    parts = [levels.drop(columns=list(table), errors="ignore"), table.reset_index(drop=True)]
    return pd.concat(parts, axis=1)


def _named(table: pd.DataFrame, argument: str, *names: Hashable) -> None:
    for name in names:
        if name is not None and name not in table:
            problem = f"{name!r} is not a column of the table (it has {listing(table.columns)})"
            raise Refusal(problem, argument=argument)


def _counts(values: Any, labels: Any, name: str) -> Floats:
    """Whole numbers, with NaN for blanks and dashes. Errors name a cell by its label."""
    cells = pd.Series(np.asarray(values), labels)
    if cells.dtype.kind == "O":
        cells = cells.mask(matches(as_text(cells).fillna(""), "[-–—]*"))
    blank = cells.isna().to_numpy()
    counts = Columns(None, **{name: cells.mask(blank, 0)}).counts(name)
    return np.where(blank, np.nan, counts)


def pick_count(table: pd.DataFrame, free: list[Hashable], argument: str, remedy: str) -> Hashable:
    """The one column among some that holds a count, or None if none holds numbers."""
    numeric = [k for k in free if pd.to_numeric(table[k].astype(object), "coerce").notna().any()]
    likely = [k for k in numeric if _says(k, _COUNT)] or numeric
    if len(likely) > 1 or (likely and _says(likely[0], "serial|cost|price|(?<![a-z])id$")):
        raise Refusal(f"has no plain count among the columns {listing(likely)}", remedy, argument)
    return next(iter(likely), None)


def pick_period(table: pd.DataFrame, free: list[Hashable]) -> Hashable:
    """The column among some that is likeliest to hold the periods of shipment."""
    dated = [k for k in free if _is_dated(table[k])]
    ranked = sorted(dated or free, key=lambda k: (not _says(k, _SHIPMENT), not _says(k, _TIME)))
    if dated or (ranked and _says(ranked[0], _TIME)):
        return ranked[0]
    return next(iter([k for k in free if _says(k, _TIME) and not _says(k, _AGE)] or free), None)


@dataclass(frozen=True, eq=False)
class Chart:
    """The cells of a chart that are not blank.

    Attributes
    ----------
    rows, period
        The table without its totals, and the name of its column of shipments' periods.
    kept
        Which of the user's rows those are.
    row, when, count
        Each cell's position in `rows`, its period of return or age, and its returns.
    says_age
        Whether the name of `when` shows that it is an age.
    """

    rows: pd.DataFrame
    period: Hashable
    kept: Bools
    row: Ints
    when: pd.Index
    count: Floats
    wide: bool
    says_age: bool

    @classmethod
    def of(
        cls, chart: Any, names: dict[str, Hashable], used: list[Hashable], order: str | None
    ) -> Self:
        """Read a chart, given any `names` of its columns and those `used` for something else."""
        given = to_pandas(chart)
        if isinstance(given, pd.Series) and given.index.nlevels > 1:
            given = given.to_frame("returns")
        elif isinstance(given, Mapping | list | np.ndarray):
            given = pd.DataFrame(given)
        if not isinstance(given, pd.DataFrame) or given.empty or given.columns.nlevels > 1:
            raise Refusal("must be a table of returns, with one row of headers", argument="chart")
        if given.columns.has_duplicates:
            twice = listing(given.columns[given.columns.duplicated()])
            raise Refusal(f"has two columns named {twice}", "merge them", "chart")
        headers = [k for k in given if k not in used and _is_period(k)]
        table = with_index(given)
        for argument, name in names.items():
            _named(table, argument, name)
        free = [k for k in table if k not in (*used, *headers, *names.values())]
        if headers and names["return_period"] is None and names["returns"] is None:
            says_age = _says(given.columns.name, _AGE) or _says(headers[0], _AGE)
            return cls._wide(table, headers, free, names["ship_period"], order, says_age)
        return cls._long(table, [*free, *headers], names, order)

    @classmethod
    def _wide(
        cls,
        table: pd.DataFrame,
        headers: list[Hashable],
        free: list[Hashable],
        period: Hashable,
        order: str | None,
        says_age: bool,
    ) -> Self:
        first, last = (table.columns.get_loc(headers[end]) for end in (0, -1))
        for name in free:
            place, filled = table.columns.get_loc(name), table[name].notna().any()
            dated = _says(name, r"\d") and not _says(name, "^level_|^unnamed|total|sum|%")
            if filled and (dated or first < place < last) and not _says(name, f"^{_TOTAL}$"):
                problem = f"has the column {name!r}, which is no period like the others"
                raise Refusal(problem, "correct its name, or leave it out", "chart")
        before = [k for k in free if table.columns.get_loc(k) < first and table[k].notna().any()]
        before = before or [k for k in free if _is_dated(table[k])]
        if period is None and (period := pick_period(table, before)) is None:
            table = table.assign(**{(period := "level_0"): table.index})
        labels = [f"{row}, {column}" for row in table[period] for column in headers]
        kept = ~_are_totals(table[period])
        kept &= ~(table[period].isna() & table[headers].isna().all(axis=1)).to_numpy()
        cells = table[headers].to_numpy(object).ravel()
        cells[np.repeat(~kept, len(headers))] = None
        counts = _counts(cells, labels, "chart").reshape(len(table), -1)
        if pd.isna(table[period].iloc[-1]):  # A total without a label.
            kept[-1] &= (np.nan_to_num(counts[-1]) != np.nansum(counts[:-1], axis=0)).any()
        row, column = np.nonzero(~np.isnan(counts := counts[kept]))
        when = read_labels(headers, "chart", order)
        if len(when) > 2 and when.dtype.kind in "iuf" and np.diff(np.sort(when)).min() > 1:
            problem = f"has the columns {listing(when)}, which are not single periods"
            raise Refusal(problem, "number them 1, 2, 3, or use fit_interval_censoring", "chart")
        cell = row, when[column], counts[row, column]
        return cls(table[kept], period, kept, *cell, wide=True, says_age=says_age)

    @classmethod
    def _long(
        cls, table: pd.DataFrame, free: list[Hashable], names: dict[str, Any], order: str | None
    ) -> Self:
        period, when, count = (names[k] for k in ("ship_period", "return_period", "returns"))
        period = pick_period(table, free) if period is None else period
        free = [k for k in free if k != period]
        if when is None:
            likely = [k for k in free if _is_dated(table[k])]
            likely = likely or [k for k in free if _says(k, _TIME)] or free[: len(free) == 2]
            if len(likely) != 1:
                raise Refusal(
                    f"has the columns {listing(table.columns)}, which are no periods of return",
                    "if it has a row for each cell, name its columns with $ship_period, "
                    "$return_period and $returns",
                    "chart",
                )
            when = likely[0]
        if count is None:
            remedy = "name it with $returns or, if each row is one return, leave those out"
            count = pick_count(table, [k for k in free if k != when], "chart", remedy)
        kept = ~(_are_totals(table[period]) | _are_totals(table[when]))
        kept &= table[[period, when]].notna().any(axis=1).to_numpy()
        table = table[kept]
        # A shipment without a return may have a row of its own.
        counts = np.where(table[when].isna(), np.nan, 1.0)
        if count is not None:
            counts = _counts(table[count], table.index, "returns")
        row = np.flatnonzero(~np.isnan(counts) & ((counts > 0) | table[when].notna()))
        labels = read_labels(table[when].iloc[row], "chart", order)
        return cls(table, period, kept, row, labels, counts[row], False, _says(when, _AGE))

    def shipments(
        self, shipped: Any, used: list[Hashable], order: str | None
    ) -> tuple[pd.DataFrame, Floats]:
        """A table of the shipments, with their periods named as in the chart, and their sizes."""
        rows, given = self.rows, to_pandas(shipped)
        given = pd.Series(given) if isinstance(given, Mapping) else given
        if isinstance(given, pd.Series):
            by_row = given.index.dtype.kind in "iu" and given.index.name is None
            if by_row and not rows[self.period].isin(given.index).all():
                given = given.to_numpy()
            else:
                given = given.to_frame("count")
                given.index = given.index.rename(self.period) if by_row else given.index
        if not self.wide:
            rows = rows.drop_duplicates([self.period, *(k for k in used if k in rows)])
        if isinstance(given, pd.DataFrame):
            rows = with_index(given)
            free = [k for k in rows if k not in used]
            period = self.period if self.period in rows else pick_period(rows, free)
            remedy = 'name the right one "count", and no other so'
            others = ["count"] if "count" in free else [k for k in free if k != period]
            if (count := pick_count(rows, others, "shipped", remedy)) is None:
                raise Refusal("needs a column of periods and one of counts", argument="shipped")
            rows = rows[~_are_totals(rows[period]) & rows[period].notna()]
            rows, sizes = rows.rename(columns={period: self.period}), rows[count]
        elif isinstance(given, str):
            _named(rows, "shipped", given)
            sizes = rows[given]
        else:
            if not self.wide:
                rows = rows.iloc[read_labels(rows[self.period], "chart", order).argsort()]
            sizes = np.array(given if pd.api.types.is_list_like(given) else [given] * len(rows))
            sizes = sizes[self.kept] if self.wide and len(sizes) == len(self.kept) else sizes
            if sizes.shape != (len(rows),):
                problem = f"has {len(sizes):,} values for the chart's {len(rows):,} shipments"
                raise Refusal(problem, "give a Series with the periods as its index", "shipped")
        return rows, np.nan_to_num(_counts(sizes, rows[self.period].astype(str), "shipped"))
