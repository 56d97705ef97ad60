"""The values of a formula's columns and factors, whatever type they are stored in."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts
from pandas.api.types import infer_dtype

from compound_survival.errors import Refusal
from compound_survival.sample.columns import FILL_ROWS, in_units, listing
from compound_survival.sample.formula import MAX_TERMS, Factor, unusable

_EXACT = 2**53
"""Floats would merge whole numbers beyond this, such as long serial numbers."""
_KINDS = {"f": "numbers", "i": "numbers", "b": "true or false", "M": "dates", "m": "timedeltas"}


@dataclass(frozen=True)
class Category:
    """A factor's labels, with the other arguments of ``C()``."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


def read_variables(
    data: pd.DataFrame | None, names: Sequence[Hashable], like: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A formula's columns as floats, booleans, dates, timedeltas, text or categories.

    Given the fit's columns, `like`, each is read as the same kind of value as it was there.
    """
    if data is None:
        raise Refusal("names columns", "pass them in a DataFrame", "formula")
    variables = {}
    for name in names:
        if (copies := list(data.columns).count(name)) != 1:
            cause = f"names {copies} columns" if copies else f"is not among {listing(data.columns)}"
            raise unusable(f"the covariate {name!r} {cause}")
        if (missing := data[name].isna().to_numpy()).any():
            problem = f"The covariate {name!r} is missing in rows {listing(data.index[missing])}"
            raise Refusal(problem, FILL_ROWS)
        try:
            values = _standard(data[name].reset_index(drop=True))
        except (TypeError, ValueError, NotImplementedError) as error:
            raise unusable(f"the covariate {name!r} cannot be read ({error})") from None
        variables[name] = values if like is None else _conform(values, like[name].dtype)
    return pd.DataFrame(variables, pd.RangeIndex(len(data)), copy=False)


def _standard(values: pd.Series) -> pd.Series:
    """Values in the one type that stands for their kind. Categories keep their order."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    if values.dtype.kind in "biuf":
        long = values.dtype.kind in "iu" and max(int(values.max()), -int(values.min())) > _EXACT
        return values.astype(bool if values.dtype.kind == "b" else np.int64 if long else float)
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    labels = pd.Series(np.asarray(distinct, dtype=object)).infer_objects()
    kind = infer_dtype(labels)
    if labels.dtype.kind in "biuf":
        labels = _standard(labels)
    elif kind.startswith("date"):
        # Dates in several time zones stay objects until they are put in one.
        zoned = labels.dtype == object and getattr(labels[0], "tzinfo", None) is not None
        zone = "UTC" if zoned else getattr(labels.dtype, "tz", None)
        labels = pd.to_datetime(labels, utc=True) if zoned else labels
        labels = labels.astype(pd.DatetimeTZDtype("us", zone) if zone else "datetime64[us]")
    elif kind.startswith("timedelta"):
        labels = pd.to_timedelta(labels).dt.as_unit("us")
    elif kind in ("period", "interval"):
        labels = labels.astype("category")
    elif all(isinstance(label, Real | Decimal) for label in labels):
        labels = labels.astype(float)
    else:
        labels = labels.map(_text).astype(object)
    return labels.take(codes).reset_index(drop=True).rename(values.name)


def _conform(values: pd.Series, fitted: Any) -> pd.Series:
    """New values as the kind that the fit read: 101 may be the label "101", or the reverse."""
    if values.dtype == fitted and fitted.kind != "O":
        return values
    codes, distinct = pd.factorize(values)
    labels = _standard(pd.Series(np.asarray(distinct, dtype=object)))
    try:
        if isinstance(fitted, pd.CategoricalDtype):
            known = {_text(label): label for label in fitted.categories}
            every = known | {_text(x): _label(x) for x in labels if _text(x) not in known}
            kind = pd.CategoricalDtype(list(every.values()), fitted.ordered)
            labels = pd.Series([every[_text(label)] for label in labels], dtype=kind)
        elif fitted.kind == "O":
            labels = labels.map(_text).astype(object)
        elif fitted.kind == "M" and labels.dtype.kind in "MO":
            labels = pd.to_datetime(labels, format="ISO8601").dt.as_unit("us")
            zone = getattr(fitted, "tz", None)
            labels = labels.dt.tz_convert(zone) if labels.dt.tz else labels.dt.tz_localize(zone)
        elif fitted.kind in "bfi" and labels.dtype.kind in "bfiO":
            labels = _standard(pd.to_numeric(labels))
            binary = fitted.kind == "b" and labels.isin([0, 1]).all()
            labels = labels.astype(bool) if binary else _plain(labels)
        numeric = {labels.dtype.kind, fitted.kind} == {"f", "i"}
        fits = (numeric or labels.dtype.kind == fitted.kind) and labels.notna().all()
    except (ValueError, TypeError):
        fits = False
    if not fits:
        held = _KINDS.get(fitted.kind, "labels")
        problem = f"The covariate {values.name!r} held {held} in the fit, not {listing(distinct)}"
        raise Refusal(problem, "give it as it was there")
    return labels.take(codes).reset_index(drop=True).rename(values.name)


def _label(value: Any) -> Any:
    """A whole number is the same label however it is stored."""
    return int(value) if isinstance(value, float | Decimal) and value % 1 == 0 else value


def _text(value: Any) -> str:
    return str(_label(value))


def _plain(value: Any) -> Any:
    """An operand of arithmetic, in which true is 1, and categories are their labels."""
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        value = _standard(pd.Series(value).astype(object))
    return value.astype(float) if isinstance(value, pd.Series) and value.dtype == bool else value


def _logical(value: Any) -> Any:
    """An operand of ``&``, ``|`` or ``~``, in which 1 is true."""
    if not isinstance(value := _plain(value), pd.Series):
        return value
    return value.astype(bool if value.isin([0, 1]).all() else int)


def _number(value: Any, time_unit: pd.Timedelta) -> Any:
    """Timedeltas as multiples of the unit, and dates as the time since 1970."""
    if isinstance(value := _plain(value), pd.Series | np.ndarray) and value.dtype.kind in "Mm":
        value = pd.Series(value)
        if value.dtype.kind == "M":
            value = value - pd.Timestamp("1970", tz=value.dt.tz and "UTC").as_unit("us")
        return in_units(value, time_unit)
    return value


def evaluate(
    factor: Factor, variables: pd.DataFrame, state: dict[str, Any], time_unit: pd.Timedelta
) -> Any:
    """A factor's numbers, or a `Category` whose data are a ``pd.Categorical`` of its levels.

    The first call fills `state` with what later rows need: means, knots and levels.
    """
    rows = len(variables)

    def as_fitted(place: str, value: Any) -> Any:
        """A summary of the rows, as in ``load - load.mean()``, keeps the value of the fit."""
        by_row = isinstance(value, dict) or getattr(value, "shape", ())[:1] == (rows,)
        kept = state.setdefault(place, None if by_row or isinstance(value, Contrasts) else value)
        return value if kept is None else kept

    helpers = {
        "C": Category,
        "offset": lambda value: value,
        "_as_fitted": as_fitted,
        "_column": lambda position: variables.iloc[:, position],
        "_learnt": lambda place: state.setdefault(f"transform {place}", {}),
        "_logical": _logical,
        "_number": lambda value: _number(value, time_unit),
        "_plain": _plain,
    }
    try:
        with np.errstate(all="ignore"):
            # Not formulaic's `stateful_eval`, which pastes the formula's text into more code.
            value = eval(factor.code, TRANSFORMS | helpers)
            metadata = getattr(value, "__formulaic_metadata__", None)
            if metadata is not None and metadata.kind.value != "categorical":
                return value
            if metadata is not None or _is_labels(value):
                value = Category(getattr(value, "__wrapped__", value))
            if not isinstance(value, Category):
                numbers = np.asarray(_number(value, time_unit), dtype=float)
                return np.broadcast_to(numbers, (rows, *numbers.shape[1:]))
            labels = _as_levels(pd.Series(value.data, variables.index), value.levels, state)
    except Exception as error:  # The expression is the user's own Python.
        raise unusable(f"{factor.label} fails with {type(error).__name__}: {error}") from None
    if len(labels.categories) > MAX_TERMS:
        problem = f"The covariate {factor.label!r} has more than {MAX_TERMS} levels"
        raise Refusal(problem, "use it as the $unit")
    return replace(value, data=labels)


def _is_labels(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind in "OUS" and np.ndim(value) == 1


def _as_levels(values: pd.Series, levels: Any, state: dict[str, Any]) -> pd.Categorical:
    """Labels among the fit's levels, which are those that occur. Any other label is missing."""
    codes, distinct = pd.factorize(values, sort=True)
    labels = [_label(label) for label in distinct.tolist()]
    if "levels" not in state:
        present = set(labels)
        state["levels"] = labels if levels is None else [x for x in levels if x in present]
    positions = pd.Index(state["levels"], dtype=object).get_indexer(pd.Index(labels, dtype=object))
    return pd.Categorical.from_codes(np.append(positions, -1)[codes], state["levels"])
