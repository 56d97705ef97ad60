"""Items that join a fleet in the future."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.sample.calendar import SHARE_GONE, Calendar, Dates, Periods, read_labels
from compound_survival.sample.charts import pick_count, pick_period, with_index
from compound_survival.sample.columns import Columns, listing, to_pandas
from compound_survival.sample.roster import OWN_VALUES, fit_columns
from compound_survival.sample.table import Sample

_WEEKLY, _MOST_BATCHES = 7.0, 24  # A period's shipment leaves in about weekly batches.
_PLANNED_YEARS = 10


def read_shipments(
    sample: Sample, shipments: Any, coming: pd.Index | None, time_unit: str | None
) -> pd.DataFrame | None:
    """A table of items with each row's ``item_delay`` until it starts, unless none are to come.

    Plain counts are those of the `coming` periods.
    """
    table, calendar = _as_table(shipments, coming), sample.calendar
    units = [] if sample.labels is None else list(sample.labels.names)
    # A chart's units are named by their period, which here is the time of shipment.
    own = units.pop() if isinstance(calendar, Periods) else None
    taken = {*fit_columns(sample), "unit", "age", "item_age", *OWN_VALUES} - {own}
    free = [name for name in table if name not in taken]
    counts = [k for k in ("item_count", "count", sample.source.columns.get("weights")) if k in free]
    when = own if own in free else pick_period(table, [k for k in free if k not in counts[:1]])
    remedy = 'name the right one "count"'
    others = counts[:1] or [name for name in free if name != when]
    if when is None or (count := pick_count(table, others, "shipments", remedy)) is None:
        problem = "needs a column of periods, dates or times ahead, and one named count"
        raise Refusal(problem, argument="shipments")
    sizes = Columns(None, shipments=table[count].rename(None)).counts("shipments")
    if not sizes.any():
        return None
    labels, first, last = _times(table[when], calendar, time_unit)
    if (past := (first < 0) & (last <= 0)).any():
        problem = f"has periods that are over ({listing(labels[past].astype(str))})"
        raise Refusal(problem, "list only those still to come", "shipments")

    table = table.drop(columns=[when, count]).assign(item_age=table.get("item_age", 0.0))
    if "age" in table and "age" not in fit_columns(sample):
        table["item_age"] = table.pop("age")
    if sample.design and (lacking := [k for k in sample.design.variables if k not in table]):
        problem = f"lacks the covariates {listing(lacking)}"
        raise Refusal(problem, "give a table of times, counts and those", "shipments")
    names = [f"shipment {label}" for label in labels.astype(str)]
    if not {*units, "unit"} & {*table}:  # New units are in new groups, unless the table says.
        absent = [level.name for level in sample.levels if level.name not in (*table, *units)]
        table = table.assign(**dict.fromkeys(map(str, absent), names))
    if isinstance(calendar, Periods):
        dated = isinstance(labels, pd.DatetimeIndex)
        table[own] = labels.to_period(calendar.freq) if dated else labels
    elif units and not (sample.one_item_each or sample.recurrent or {*units, "unit"} & {*table}):
        table["unit"] = names
    return _in_batches(table, sizes, np.maximum(first, 0.0), last, calendar)


def _as_table(shipments: Any, coming: pd.Index | None) -> pd.DataFrame:
    given = to_pandas(shipments)
    if isinstance(given, Mapping):
        columns = any(map(pd.api.types.is_list_like, given.values()))
        given = pd.DataFrame(given) if columns else pd.Series(given, dtype=object)
    if isinstance(given, pd.Series) and coming is not None and _is_plain(given.index):
        given = given.to_list()
    if isinstance(given, pd.Series):
        given = given.to_frame("count")
        given.index = given.index.rename("when") if given.index.names == [None] else given.index
    if not isinstance(given, pd.DataFrame):
        if coming is None:
            problem = "does not say when the items join"
            remedy = "give a count for each period, date or time ahead, such as {30: 500, 60: 500}"
            raise Refusal(problem, remedy, "shipments")
        counts = list(given) if pd.api.types.is_list_like(given) else [given] * len(coming)
        given = pd.DataFrame({"count": counts[: len(coming)]}, coming[: len(counts)])
    if given.empty:
        raise Refusal("is empty", "leave it out", "shipments")
    return with_index(given).reset_index(drop=True)


def _is_plain(index: pd.Index) -> bool:
    return index.name is None and bool(index.equals(pd.RangeIndex(len(index))))


def _are_periods(when: pd.Series, calendar: Calendar | None) -> bool:
    """Whether numbers are periods, such as 202501 or the year 2025, and not times ahead."""
    if calendar is None or isinstance(calendar.as_of, int):
        return calendar is not None
    years = when // 100 if when.min() > 9999 else when
    soon = years.between(calendar.as_of.year, calendar.as_of.year + _PLANNED_YEARS)
    return bool((soon & (when % 1 == 0) & ((when == years) | (when % 100).between(1, 12))).all())


def _times(
    when: pd.Series, calendar: Calendar | None, time_unit: str | None
) -> tuple[pd.Index, Floats, Floats]:
    """The labels, and the times ahead between which each shipment leaves."""
    when = when.infer_objects()
    numbered = when.dtype.kind in "iuf" and _are_periods(when, calendar)
    if calendar is not None and when.dtype.kind == "m":
        ahead = calendar.lengths(pd.TimedeltaIndex(when))
    elif when.dtype.kind in "iufm" and not numbered:
        ahead = Columns(None, time_unit, shipments=when).ages("shipments")
    elif calendar is None:
        problem = "has dates, and the fit has no calendar"
        raise Refusal(problem, "give times ahead, or fit with fit_dates", "shipments")
    else:
        labels = read_labels(when.astype(int) if numbered else when, "shipments")
        first, last = calendar.bounds(labels, "shipments")
        if isinstance(labels, pd.DatetimeIndex) and isinstance(calendar, Dates):
            first = last = (first + last) / 2
        return labels, first, last
    return pd.Index(when), ahead, ahead


def _in_batches(
    table: pd.DataFrame, sizes: Floats, first: Floats, last: Floats, calendar: Calendar | None
) -> pd.DataFrame:
    """Each shipment in whole batches, spread from its first time to its last."""
    step, share = np.inf, 0.5
    if isinstance(calendar, Periods):
        step, share = 1.0, SHARE_GONE[calendar.shipped_at]
    elif isinstance(calendar, Dates):
        step = _WEEKLY * calendar.day
    batches = np.clip(np.rint((last - first) / step), 1, _MOST_BATCHES).astype(np.intp)
    row = np.repeat(np.arange(len(table)), batches)
    place = np.arange(len(row)) - (np.cumsum(batches) - batches)[row]
    before, after = (np.rint(sizes[row] * (place + k) / batches[row]) for k in (0, 1))
    delay = first[row] + (last - first)[row] * (place + share) / batches[row]
    found = table.iloc[row].assign(item_count=after - before, item_delay=delay)
    return found[after > before].reset_index(drop=True)
