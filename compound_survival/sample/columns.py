"""Turn arguments into aligned, checked arrays."""

from collections.abc import Hashable
from difflib import get_close_matches
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.errors import Refusal

Column: TypeAlias = Any
"""An array-like, or the name of a column of `data`."""
Table: TypeAlias = Any
"""A table of pandas, polars or Arrow, or None."""

MAX_COUNT = 1e15
"""Floats hold every whole number up to this."""
_SHOWN = 5
REMOVE_ROWS = "remove those rows"
"""How a remedy ends where leaving out some rows would do."""
FILL_ROWS, CORRECT_ROWS = f"fill in or {REMOVE_ROWS}", f"correct or {REMOVE_ROWS}"
_MAY_BE_SEVERAL = ("unit", "item", "strata", "groups")
_YEAR = pd.Timedelta(days=365.25)
_LONG_UNITS = {
    "year": _YEAR,
    "quarter": _YEAR / 4,
    "month": _YEAR / 12,
    "week": pd.Timedelta(7, "D"),
}


def listing(values: Any) -> str:
    """The first few values, for an error message."""
    shown = ", ".join(repr(value)[:40] for value in pd.Index(values[:_SHOWN]).tolist())
    return shown + (f" and {len(values) - _SHOWN:,} more" if len(values) > _SHOWN else "")


def in_units(spans: pd.Series, unit: pd.Timedelta) -> pd.Series:
    """Timedeltas as numbers. Division in pandas would overflow, unseen, past 292 years."""
    return spans.dt.total_seconds() / (unit / pd.Timedelta(seconds=1))


def unit_of_time(name: str) -> pd.Timedelta:
    """The length of a named unit of time. A year is 365.25 days, and a month a twelfth of it."""
    try:
        long_unit = _LONG_UNITS.get(str(name).lower().removesuffix("s"))
        return long_unit or pd.Timedelta(1, unit=str(name))
    except ValueError:
        raise Refusal(
            f"time_unit={name!r} is unknown",
            "use seconds, minutes, hours, days, weeks, months or years",
        ) from None


def to_pandas(value: Any) -> Any:
    """A table or column of polars, Arrow or NumPy records in pandas. Anything else is left."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value
    if isinstance(value, np.ndarray) and value.dtype.names:
        return pd.DataFrame(value)
    if isinstance(value, pa.Array | pa.RecordBatch):  # narwhals takes only their chunked forms.
        value = pa.chunked_array([value]) if isinstance(value, pa.Array) else pa.table(value)
    wrapped = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.Series):
        return wrapped.to_pandas().rename(wrapped.name or None)
    if not isinstance(wrapped, nw.DataFrame):
        return value
    table = wrapped.to_pandas()
    for name, column in table.select_dtypes("category").items():
        if not column.cat.ordered:  # Their order is that of first appearance, and means nothing.
            table[name] = column.cat.reorder_categories(column.cat.categories.sort_values())
    return table


class Columns:
    """The arguments of one call, aligned on one index.

    Parameters
    ----------
    data
        The table whose columns the arguments may name.
    time_unit
        The unit in which timedeltas are read.
    **arguments
        Array-likes or column names. None means not given.
    """

    def __init__(self, data: Table, time_unit: str | None = None, **arguments: Column) -> None:
        # Only pandas has row labels. Everything else is matched by position.
        labelled = [
            v for v in (data, *arguments.values()) if isinstance(v, pd.Series | pd.DataFrame)
        ]
        self.data: pd.DataFrame | None = to_pandas(data)
        self.time_unit = time_unit
        if data is not None and not isinstance(self.data, pd.DataFrame):
            problem = f"must be a table of pandas, polars or Arrow, not a {type(data).__name__}"
            raise Refusal(problem, argument="data")
        given = {k: self._look_up(k, v) for k, v in arguments.items() if v is not None}
        size = len(next(iter(given.values())) if self.data is None else self.data)
        labelled = [v for v in labelled if len(v) == size]
        self.index = labelled[0].index if labelled else pd.RangeIndex(size)
        if self.index.empty:
            raise Refusal("has no rows", argument=next(iter(given)))
        self._series = {
            name: self._align(name, values, isinstance(arguments[name], pd.Series | pd.DataFrame))
            for name, values in given.items()
        }
        # Results carry the labels, and the caller may later rename or overwrite their own.
        self.index = self.index.copy(deep=True)

    def __contains__(self, name: str) -> bool:
        return name in self._series

    def __getitem__(self, name: str) -> pd.Series:
        return self._series[name]

    def __setitem__(self, name: str, values: pd.Series) -> None:
        self._series[name] = values

    def add(self, name: str, value: Column) -> None:
        """Take one more argument."""
        by_label = isinstance(value, pd.Series | pd.DataFrame)
        self[name] = self._align(name, self._look_up(name, value), by_label)

    @property
    def names(self) -> dict[str, Hashable]:
        """The name of each argument's column, where it has one."""
        return {k: v.name for k, v in self._series.items() if v.name is not None}

    def _look_up(self, name: str, value: Column) -> Any:
        if self.data is not None and names_columns(value, self.data):
            value = self.data[value]
        elif isinstance(value, str):
            if self.data is None:
                raise Refusal(f"is the name {value!r}", "pass data= too", name)
            names = {str(column).lower(): column for column in self.data.columns}
            close = get_close_matches(value.lower(), names, n=1)
            hint = (
                f"did you mean {names[close[0]]!r}?"
                if close
                else f"it has {listing(self.data.columns)}"
            )
            raise Refusal(f"{value!r} is not a column of data ({hint})", argument=name)
        value = to_pandas(value)
        if isinstance(value, set | frozenset | dict):
            raise Refusal("must be a list, an array or a Series, in row order", argument=name)
        if not types.is_list_like(value):
            return np.atleast_1d(value)
        if isinstance(value, pd.DataFrame):
            if value.shape[1] > 1 and name in _MAY_BE_SEVERAL:
                if (missing := value.isna().any(axis=1)).any():
                    raise Refusal(f"is missing in {_rows(value.index, missing)}", FILL_ROWS, name)
                return _as_tuples(value)
            if value.shape[1] == 1:
                return value.iloc[:, 0]
        if isinstance(value, list) and value and isinstance(value[0], list | np.ndarray):
            value = pd.DataFrame(value).to_numpy()
        shape = getattr(value, "shape", ())
        if len(shape) > 1 and shape[1:] != (1,):
            raise Refusal(f"must be one column, but its shape is {shape}", argument=name)
        if len(shape) > 1:
            return np.ravel(value)
        return value if hasattr(value, "__len__") else list(value)

    def _align(self, name: str, values: Any, by_label: bool) -> pd.Series:
        if len(values) != len(self.index):
            raise Refusal(
                f"has {len(values):,} rows where the other input has {len(self.index):,}",
                "give one value a row",
                name,
            )
        if not isinstance(values, pd.Series):
            return pd.Series(values, index=self.index, copy=False)
        if values.index.equals(self.index):
            return values
        if not by_label:
            return values.set_axis(self.index)
        others = values.index.difference(self.index, sort=False)
        if len(others) or not (values.index.is_unique and self.index.is_unique):
            cause = f"other labels ({listing(others)})" if len(others) else "repeated labels"
            raise Refusal(
                f"has {cause} and cannot be aligned with the other input",
                "fix its index, or pass .to_numpy() to match rows by position",
                name,
            )
        return values.reindex(self.index)

    def refusal(self, name: str, problem: str, remedy: str = "") -> Refusal:
        """The error for an argument, which gives its column's name too if that differs."""
        column = self[name].name
        title = "" if column in (None, name) else f"({column!r}) "
        return Refusal(title + problem, remedy, name)

    def refuse(self, bad: Bools, name: str, problem: str, remedy: str = CORRECT_ROWS) -> None:
        """Raise an error that names the argument, the first bad rows and the remedy."""
        if bad.any():
            raise self.refusal(name, f"{problem} in {_rows(self.index, bad)}", remedy)

    def refuse_missing(self, missing: Bools, name: str) -> None:
        """Refuse rows in which an argument has no value."""
        self.refuse(missing, name, "is missing", FILL_ROWS)

    def _plain(self, name: str) -> pd.Series:
        """An argument in the type of its values, however they were stored."""
        series = self[name]
        return series.astype(object).infer_objects() if series.dtype.kind == "O" else series

    def numbers(self, name: str, *, negative: bool = False, blank: float | None = None) -> Floats:
        """An argument as a read-only copy in floats, which are finite but for any `blank` value."""
        series = self._plain(name)
        if blank is not None and series.dtype.kind == "O":
            series = series.mask(series.map(lambda v: isinstance(v, str) and not v.strip()))
        if series.dtype.kind == "m":
            if self.time_unit is None:
                raise self.refusal(name, "holds timedeltas", 'pass $time_unit, such as "hours"')
            spans = pd.Series(pd.to_timedelta(series.to_numpy()))
            series = in_units(spans, unit_of_time(self.time_unit))
        elif series.dtype.kind in "Mc":
            remedy = "subtract the start date to get ages" if series.dtype.kind == "M" else ""
            raise self.refusal(name, f"holds {series.dtype}, not real numbers", remedy)
        elif not types.is_numeric_dtype(series):
            parsed = pd.to_numeric(series.astype(object), errors="coerce")
            bad = (parsed.isna() & series.notna()).to_numpy()
            self.refuse(bad, name, f"is not a number ({listing(series[bad].astype(str).unique())})")
            series = parsed
        values: Floats = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
        given: Bools | bool = True
        if blank is not None:
            values[np.isnan(values)] = blank
            given = values != blank
        self.refuse_missing(np.isnan(values), name)
        self.refuse(np.isinf(values) & given, name, "is infinite")
        if not negative:
            self.refuse((values < 0) & given, name, "is negative")
        values.flags.writeable = False
        return values

    def ages(self, name: str, *, negative: bool = False, blank: float | None = None) -> Floats:
        """An argument as ages or spans of time, which a mask must not pass for."""
        if self._plain(name).dtype.kind == "b":
            raise self.refusal(name, "holds true and false, not times")
        return self.numbers(name, negative=negative, blank=blank)

    def counts(self, name: str, remedy: str = "give whole numbers") -> Floats:
        """An argument as whole numbers from zero up."""
        values = self.numbers(name)
        self.refuse(values != np.rint(values), name, "is not a whole number", remedy)
        self.refuse(values > MAX_COUNT, name, f"is above the limit of {MAX_COUNT:g}")
        return values

    def codes(self, name: str) -> tuple[Ints, pd.Index]:
        """Each row's position among an argument's labels, which keep their input order."""
        series = self[name]
        codes, labels = pd.factorize(series)
        # Arrow keeps NaN apart from its own missing value.
        self.refuse_missing(np.append(pd.isna(np.asarray(labels)), True)[codes], name)
        if (
            isinstance(labels[0], tuple)
            and len({len(v) if isinstance(v, tuple) else 0 for v in labels}) == 1
        ):
            named = isinstance(series.name, tuple) and len(series.name) == len(labels[0])
            return codes, pd.MultiIndex.from_tuples(labels, names=series.name if named else None)
        return codes, pd.Index(np.asarray(labels), name=series.name, tupleize_cols=False)


def _rows(index: pd.Index, marked: Bools) -> str:
    rows = index[np.asarray(marked)]
    return f"{'row' if len(rows) == 1 else 'rows'} {listing(rows)}"


def _as_tuples(table: pd.DataFrame) -> pd.Series:
    """Each row as one label. Only the distinct tuples are built."""
    keys = [column for _, column in table.items()]
    codes = table.groupby(keys, sort=False, observed=True).ngroup().to_numpy()
    labels = pd.MultiIndex.from_frame(table.iloc[np.unique(codes, return_index=True)[1]])
    values = pd.Categorical.from_codes(codes, labels.to_flat_index())
    return pd.Series(values, table.index, name=tuple(table.columns))


def names_columns(value: Column, data: pd.DataFrame) -> bool:
    """Whether an argument is the name of a column, or a list of such names."""
    if isinstance(value, list):
        return 0 < len(value) <= data.shape[1] and all(
            isinstance(name, str) and name in data.columns for name in value
        )
    return isinstance(value, str | int) and value in data.columns


def positions(known: pd.Index, labels: pd.Index) -> Ints:
    """Each label's position among those known, or −1."""
    if not known.is_unique:
        raise Refusal("The fitted rows have repeated labels, so they cannot be named as units")
    known, labels = known.to_flat_index(), labels.to_flat_index()
    found: Ints = known.get_indexer(labels)
    comparable = known.dtype == labels.dtype and known.dtype != object
    if (
        found.max() < 0
        and not comparable
        and (alike := labels.map(_text).isin(known.map(_text))).any()
    ):
        raise Refusal(
            f"The labels {listing(labels[alike])} differ from the fit's only in type; use labels "
            f"like {listing(known[:1])}"
        )
    return found


def _text(label: Hashable) -> str:
    if isinstance(label, tuple):
        return "\0".join(map(_text, label))
    return str(label).removesuffix(".0").removesuffix(" 00:00:00")


def read_times(
    times: Column, name: str = "times", *, negative: bool = False, time_unit: str | None = None
) -> Floats:
    """One or more times at which to evaluate something."""
    if times is None or isinstance(times, str):
        raise Refusal(f"must be one or more numbers, not {times!r}", argument=name)
    return Columns(None, time_unit, **{name: times}).ages(name, negative=negative)


def aligned(index: pd.Index, time_unit: str | None = None, **arguments: Column) -> Columns:
    """Arguments with a value for each label, or one value for all."""
    for name, value in arguments.items():
        if isinstance(value, str):
            raise Refusal(
                f"takes the column itself, as in data[{value!r}], not its name", argument=name
            )
        if not pd.api.types.is_list_like(value):
            arguments[name] = pd.Series(value, index)
    return Columns(pd.DataFrame(index=index), time_unit, **arguments)
