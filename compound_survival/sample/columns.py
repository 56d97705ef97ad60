"""Turn arguments into aligned, checked arrays."""

from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from compound_survival.arrays import Bools, Floats, Ints

Column: TypeAlias = Any
"""An array-like, or the name of a column of `data`."""

_SHOWN = 5
_YEAR = pd.Timedelta(days=365.25)
_LONG_UNITS = {"year": _YEAR, "month": _YEAR / 12, "week": pd.Timedelta(days=7)}


def listing(values: Any) -> str:
    """The first few values, for an error message."""
    shown = ", ".join(repr(value)[:40] for value in pd.Index(values[:_SHOWN]).tolist())
    return shown + (f" and {len(values) - _SHOWN:,} more" if len(values) > _SHOWN else "")


def unit_of_time(name: str) -> pd.Timedelta:
    """The length of a named unit of time. A year is 365.25 days, and a month a twelfth of it."""
    try:
        long_unit = _LONG_UNITS.get(str(name).lower().removesuffix("s"))
        return long_unit or pd.Timedelta(1, unit=str(name))
    except ValueError:
        raise ValueError(
            f"time_unit={name!r} is unknown; use seconds, minutes, hours, days, weeks, months or "
            "years."
        ) from None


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

    def __init__(
        self, data: pd.DataFrame | None, time_unit: str | None = None, **arguments: Column
    ) -> None:
        if data is not None and not isinstance(data, pd.DataFrame):
            raise ValueError(f"data must be a pandas DataFrame, not a {type(data).__name__}.")
        self.data, self.time_unit = data, time_unit
        given = {k: self._look_up(k, v) for k, v in arguments.items() if v is not None}
        labelled = [v for v in (data, *given.values()) if isinstance(v, pd.Series | pd.DataFrame)]
        first = next(iter(given.values()))
        self.index = labelled[0].index if labelled else pd.RangeIndex(len(first))
        if self.index.empty:
            raise ValueError(f"{next(iter(given))} has no rows.")
        self._series = {name: self._align(name, values) for name, values in given.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._series

    def __getitem__(self, name: str) -> pd.Series:
        return self._series[name]

    def __setitem__(self, name: str, values: pd.Series) -> None:
        self._series[name] = values

    def _look_up(self, name: str, value: Column) -> Any:
        if self.data is not None and names_columns(value, self.data):
            value = self.data[value]
        elif isinstance(value, str):
            if self.data is None:
                raise ValueError(f"{name}={value!r} is a column name, so pass data= too.")
            names = {str(column).lower(): column for column in self.data.columns}
            close = get_close_matches(value.lower(), names, n=1)
            hint = f"did you mean {names[close[0]]!r}?" if close else "it has "
            hint += "" if close else listing(self.data.columns) + "."
            raise ValueError(f"{name}={value!r} is not a column of data; {hint}")
        if isinstance(value, set | frozenset | dict):
            raise ValueError(f"{name} must be a list, an array or a Series, in row order.")
        if not types.is_list_like(value):
            return np.atleast_1d(value)
        if isinstance(value, pd.DataFrame):
            if value.shape[1] > 1 and name in ("unit", "strata"):
                self._refuse_where(value.isna().any(axis=1), value.index, name, "is missing")
                return _as_tuples(value)
            if value.shape[1] == 1:
                return value.iloc[:, 0]
        if isinstance(value, list) and value and isinstance(value[0], list | np.ndarray):
            value = pd.DataFrame(value).to_numpy()
        shape = getattr(value, "shape", ())
        if len(shape) > 1 and shape[1:] != (1,):
            raise ValueError(f"{name} must be one column, but its shape is {shape}.")
        if len(shape) > 1:
            return np.ravel(value)
        return value if hasattr(value, "__len__") else list(value)

    def _align(self, name: str, values: Any) -> pd.Series:
        if len(values) != len(self.index):
            raise ValueError(
                f"{name} has {len(values):,} rows where the other input has {len(self.index):,}; "
                "give one value a row."
            )
        if not isinstance(values, pd.Series):
            return pd.Series(values, index=self.index, copy=False)
        if values.index.equals(self.index):
            return values
        strangers = values.index.difference(self.index, sort=False)
        if len(strangers) or not (values.index.is_unique and self.index.is_unique):
            cause = f"other labels ({listing(strangers)})" if len(strangers) else "repeated labels"
            raise ValueError(
                f"{name} has {cause} and cannot be aligned with the other input; fix its index, "
                "or pass .to_numpy() to match rows by position."
            )
        return values.reindex(self.index)

    @staticmethod
    def _refuse_where(
        bad: Bools,
        index: pd.Index,
        subject: str,
        problem: str,
        remedy: str = "fill in or remove those rows",
    ) -> None:
        if bad.any():
            rows = index[np.asarray(bad)]
            where = f"{'row' if len(rows) == 1 else 'rows'} {listing(rows)}"
            raise ValueError(f"{subject} {problem} in {where}; {remedy}.")

    def describe(self, name: str) -> str:
        """An argument's name, with its column's if that differs."""
        column = self[name].name
        return name if column in (None, name) else f"{name} ({column!r})"

    def refuse(
        self, bad: Bools, name: str, problem: str, remedy: str = "correct or remove those rows"
    ) -> None:
        """Raise an error that names the argument, the first bad rows and the remedy."""
        self._refuse_where(bad, self.index, self.describe(name), problem, remedy)

    def refuse_missing(self, missing: Bools, name: str) -> None:
        """Refuse rows in which an argument has no value."""
        self._refuse_where(missing, self.index, self.describe(name), "is missing")

    def numbers(self, name: str, *, negative: bool = False) -> Floats:
        """An argument as a read-only copy in finite floats."""
        series = self[name]
        if isinstance(series.dtype, pd.CategoricalDtype) or series.dtype == object:
            series = series.astype(object).infer_objects()
        if series.dtype.kind == "m":
            if self.time_unit is None:
                raise ValueError(
                    f'{self.describe(name)} holds timedeltas; pass time_unit, such as "hours".'
                )
            series = pd.to_timedelta(series.to_numpy()) / unit_of_time(self.time_unit)
        elif series.dtype.kind in "Mc":
            hint = "; subtract the start date to get ages" if series.dtype.kind == "M" else ""
            raise ValueError(f"{self.describe(name)} holds {series.dtype}, not real numbers{hint}.")
        elif not types.is_numeric_dtype(series):
            parsed = pd.to_numeric(series.astype(object), errors="coerce")
            bad = (parsed.isna() & series.notna()).to_numpy()
            self.refuse(bad, name, f"is not a number ({listing(series[bad].unique())})")
            series = parsed
        values: Floats = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
        self.refuse_missing(np.isnan(values), name)
        self.refuse(np.isinf(values), name, "is infinite")
        if not negative:
            self.refuse(values < 0, name, "is negative")
        values.flags.writeable = False
        return values

    def counts(self, name: str, remedy: str = "give whole numbers") -> Floats:
        """An argument as whole numbers from zero up."""
        values = self.numbers(name)
        self.refuse(values != np.rint(values), name, "is not a whole number", remedy)
        return values

    def codes(self, name: str) -> tuple[Ints, pd.Index]:
        """Each row's position among an argument's labels, which keep their input order."""
        series = self[name]
        codes, labels = pd.factorize(series)
        self.refuse_missing(codes < 0, name)
        if isinstance(labels[0], tuple):
            named = isinstance(series.name, tuple) and len(series.name) == len(labels[0])
            return codes, pd.MultiIndex.from_tuples(labels, names=series.name if named else None)
        return codes, pd.Index(np.asarray(labels), name=series.name)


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


def read_times(
    times: Column, name: str = "times", *, negative: bool = False, time_unit: str | None = None
) -> Floats:
    """One or more times at which to evaluate something."""
    if times is None or isinstance(times, str):
        raise ValueError(f"{name} must be one or more numbers, not {times!r}.")
    return Columns(None, time_unit, **{name: times}).numbers(name, negative=negative)


def aligned(index: pd.Index, time_unit: str | None = None, **arguments: Column) -> Columns:
    """Arguments with a value for each label, or one value for all."""
    for name, value in arguments.items():
        if isinstance(value, str):
            raise ValueError(
                f"{name} takes the column itself, as in data[{value!r}], not its name."
            )
        if not pd.api.types.is_list_like(value):
            arguments[name] = pd.Series(value, index)
    return Columns(pd.DataFrame(index=index), time_unit, **arguments)
