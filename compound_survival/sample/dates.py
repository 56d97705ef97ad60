"""Build a sample from the dates on which items started, failed and left."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints, max_by, sum_by
from compound_survival.errors import Refusal
from compound_survival.sample.calendar import DAY, Dates, last_instant
from compound_survival.sample.columns import (
    CORRECT_ROWS,
    Column,
    Columns,
    Table,
    listing,
    unit_of_time,
)
from compound_survival.sample.events import read_failures
from compound_survival.sample.kinds import Lifetimes, RepairLog
from compound_survival.sample.modes import read_modes
from compound_survival.sample.readers import (
    choose,
    lifetimes_of,
    read_entry,
    read_history,
    require,
    rounding_at_entry,
    source_of,
)
from compound_survival.sample.spellings import DateOrder, as_text, parse_dates, proven_order
from compound_survival.sample.table import EntryType, Rounding, Source, WeightType
from compound_survival.sample.ties import same_age

_DAY = DAY.total_seconds()
_EPOCH = pd.Timestamp(0).as_unit("us")
_TYPICAL_DAYS = 2.0  # A meter read at an unknown hour of two days says little over a few days.
_LAST_SEEN = 0.25  # So large a share of end dates on the as-of day cannot all be failures.


def read_dates(
    start: Column,
    end: Column = None,
    event_observed: Column = None,
    *,
    as_of: Any,
    data: Table = None,
    unit: Column = None,
    item: Column = None,
    mode: Column = None,
    entry: Column = None,
    age: Column = None,
    usage: Column = None,
    repair_date: Column = None,
    failures: Column = None,
    weights: Column = None,
    groups: Column = None,
    formula: str | None = None,
    strata: Column = None,
    weight_type: WeightType = "count",
    entry_type: EntryType | None = None,
    rounding: Rounding = "auto",
    failure_value: Hashable | None = None,
    time_unit: str | None = None,
    date_order: DateOrder | None = None,
) -> Lifetimes | RepairLog:
    """Validate dated records. The arguments are those of `CompoundFitter.fit_dates`."""
    require(start=start)
    choose("rounding", rounding, Rounding)
    choose("date_order", date_order or "dmy", DateOrder)
    given = {"event_observed": event_observed, "item": item, "age": age, "weights": weights}
    if repair_date is None:
        require(end=end)
        _refuse_given("counts the repairs of a log", "pass $repair_date too", failures=failures)
    else:
        require(unit=unit)
        _refuse_given("has no place in a repair log", "leave it out", **given)
    if age is not None:
        _refuse_given("follows from the meter's ages", "leave it out", usage=usage)
    given |= {"unit": unit, "mode": mode, "strata": strata, "failures": failures}
    shared = {"start": start, "entry": entry, "usage": usage}
    for_all = {k: v for k, v in shared.items() if _is_one_value(v, data)}
    own = {k: v for k, v in shared.items() if k not in for_all}
    columns = Columns(data, time_unit, end=end, repair_date=repair_date, **own, **given)
    for name, value in for_all.items():
        columns[name] = pd.Series(value, columns.index)
    if time_unit is None and age is None and usage is None:
        time_unit = columns.time_unit = "days"
    records = _Records.of(columns, as_of, _of_time(time_unit, columns), date_order)
    if repair_date is not None:
        return _repair_log(records, groups=groups, formula=formula, rounding=rounding)
    options = groups, formula, weight_type, entry_type, None
    return _lifetimes(records, failure_value, rounding, *options)


def _refuse_given(problem: str, remedy: str, **arguments: Column) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise Refusal(problem, remedy, name)


def _is_one_value(value: Column, data: Table) -> bool:
    """Whether an argument is one date or number for all rows, and not a column or its name."""
    if value is None or pd.api.types.is_list_like(value) or hasattr(value, "to_pandas"):
        return False
    if isinstance(value, str | int) and value in list(getattr(data, "columns", [])):
        return False
    return not isinstance(value, str) or value[:1].isdigit()


def _of_time(time_unit: str | None, columns: Columns) -> str | None:
    """The unit, unless it is a meter's that measures no time, such as miles."""
    try:
        unit_of_time(time_unit or "days")
    except Refusal:
        if "age" in columns or "usage" in columns:
            return None
        raise
    return time_unit


def time_served(columns: Columns, calendar: Dates) -> Floats:
    """How long before the end of a fit's records other items started, which may be negative."""
    start = _instants(columns, ["start"], None)[0]["start"]
    columns.refuse_missing(np.isnan(start), "start")
    now, unit = (calendar.as_of - _EPOCH).total_seconds(), calendar.unit.total_seconds()
    return np.asarray((now - start) / unit)


def _instants(
    columns: Columns, names: list[str], order: str | None
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Some arguments' clock times and their offsets from UTC, in seconds, or NaN where blank."""
    typed = (pd.DatetimeTZDtype, np.dtypes.DateTime64DType)
    texts = {k: as_text(columns[k]) for k in names if not isinstance(columns[k].dtype, typed)}
    order = order or proven_order(texts)
    clocks, zones = {}, {}
    for name in names:
        if name in texts:
            read, text = parse_dates(texts[name], order), texts[name]
            unread = np.asarray(read["clock"].isna() & text.notna())
            first = unread & (unread.cumsum() == 1)
            columns.refuse(
                first, name, f"is not a date such as 2024-01-31 ({listing(text[first])})"
            )
            clocks[name], zones[name] = _seconds(read["clock"]), _seconds(read["zone"])
        elif (dates := columns[name]).dt.tz is None:
            clocks[name], zones[name] = _seconds(dates), np.full(len(dates), np.nan)
        else:
            clocks[name] = _seconds(dates.dt.tz_localize(None))
            zones[name] = clocks[name] - _seconds(dates.dt.tz_convert(None))
    return clocks, zones


def _seconds(values: pd.Series) -> Floats:
    stored = values.to_numpy()
    tick = np.timedelta64(1, "s") / np.array(1, f"m8[{values.dt.unit}]")
    return np.where(np.isnat(stored), np.nan, stored.view(np.int64) / tick)


def _are_months(seconds: Floats) -> bool:
    """Whether whole dates are all the first of a month, and too many to be so by chance."""
    days = pd.to_datetime(pd.unique(seconds), unit="s").dropna()
    return len(days) > 2 and bool(days.is_month_start.all())


@dataclass(frozen=True, eq=False)
class _Records:
    """Checked dates, each argument's as seconds in UTC.

    Attributes
    ----------
    watched_to
        The instant to which running items were watched, or NaN if it was not given.
    zero
        The instant that the calendar's clock reads as 0.
    """

    columns: Columns
    dates: dict[str, Floats]
    watched_to: float
    zero: float
    calendar: Dates
    whole: bool

    @classmethod
    def of(cls, columns: Columns, as_of: Any, time_unit: str | None, order: str | None) -> Self:
        names = [k for k in ("start", "end", "repair_date", "entry") if k in columns]
        if "entry" in columns and columns["entry"].infer_objects().dtype.kind in "iufm":
            names.remove("entry")  # It holds ages.
        clocks, zones = _instants(columns, names, order)
        columns.refuse_missing(np.isnan(clocks["start"]), "start")
        abroad = np.any([np.abs(zone) > 0 for zone in zones.values()], axis=0)
        timed = {name: clock > np.floor(clock / _DAY) * _DAY for name, clock in clocks.items()}
        whole = not any(rows.any() for rows in timed.values())
        dates = {}
        for name in names:
            problem = "has no time zone, unlike the rest of its row,"
            columns.refuse(
                abroad & np.isnan(zones[name]) & timed[name], name, problem, "give it one"
            )
            dates[name] = clocks[name] - np.nan_to_num(zones[name])
        if whole and getattr(columns["start"].dtype, "tz", None):
            dates = clocks  # Local midnights are days, whatever the clocks did in between.
        for name in {"end", "repair_date"} & set(names):
            columns.refuse(dates[name] < dates["start"], name, "is before the start")

        resolution, monthly = 0.0, whole and _are_months(np.concatenate(list(clocks.values())))
        if whole and time_unit and not ("age" in columns or "usage" in columns):
            resolution = unit_of_time("month" if monthly else "day") / unit_of_time(time_unit)
        now, watched_to, zero = _EPOCH, np.nan, np.nan
        if as_of is not None:
            now, whole_day = last_instant(as_of, "as_of", order)
            zero = (now - _EPOCH).total_seconds()
            if monthly and now.day == 2 and any((c == zero - _DAY).any() for c in clocks.values()):
                now += pd.offsets.MonthBegin()  # It names a month, as the other dates do.
                zero = (now - _EPOCH).total_seconds()
            offset = 0.0 if whole else _offset(as_of, now, columns["start"])
            for name in names:
                times = clocks[name], dates[name] + offset
                late = np.minimum(*times) >= zero if whole_day else times[1] > zero
                remedy = f"give a later $as_of, or {CORRECT_ROWS}"
                columns.refuse(late, name, "is after the as-of date", remedy)
            watched_to = zero - offset - _DAY * whole_day
            # A whole date stands for its day, which is over when the next begins.
            zero = watched_to if whole else zero - offset
        calendar = Dates(time_unit, np.inf, now, resolution)
        return cls(columns, dates, watched_to, zero, calendar, whole)

    @property
    def start(self) -> Floats:
        return self.dates["start"]

    @property
    def blank(self) -> Bools:
        """Which rows have no end date."""
        return np.isnan(self.dates.get("end", np.nan * self.start))

    def last_seen(self, machines: Ints | None = None) -> Floats:
        """Each row's end date, or the end of the records."""
        if not self.blank.any():
            return self.dates["end"]
        if np.isnan(self.watched_to):
            remedy = "pass $as_of, the date to which running items were watched"
            if "end" in self.columns:
                self.columns.refuse(self.blank, "end", "shows an item still running", remedy)
            raise Refusal("The log does not show when watching ended", remedy)
        # What happened during the as-of day shows that the item was watched until then.
        latest = np.fmax(np.fmax.reduce(list(self.dates.values())), self.watched_to)
        if machines is not None:
            latest = max_by(machines, latest, machines.max() + 1)[machines]
        return np.where(self.blank, latest, self.dates.get("end", 0.0))

    def first_seen(self) -> Floats:
        """Watching may well have begun before an item was put in service."""
        return np.fmax(self.dates.get("entry", self.start), self.start)

    def retired(self) -> Bools:
        """Which rows have left. Where no end date is blank, those of the as-of day have not."""
        return ~self.blank if self.blank.any() else self.dates["end"] < self.watched_to

    def on_clock(self, seconds: Floats) -> Floats:
        return seconds / float(self.calendar.unit.total_seconds())

    def given_usage(self) -> Floats | None:
        """The age gained in a unit of the clock, from that gained in a day."""
        if "usage" not in self.columns:
            return None
        return self.columns.ages("usage") / self.calendar.day

    def entries(self, rate: Floats | float) -> None:
        """Turn dates of entry into ages, for items that gain age at a rate."""
        if "entry" in self.dates:
            ages = self.on_clock(self.first_seen() - self.start) * rate
            name = self.columns["entry"].name
            self.columns["entry"] = pd.Series(ages, self.columns.index, name=name)


def _offset(as_of: Any, now: pd.Timestamp, start: pd.Series) -> float:
    """The seconds by which the as-of date's clock is ahead of UTC: its own, or the starts'."""
    zone = getattr(as_of, "tzinfo", None) or getattr(start.dtype, "tz", None)
    if zone is None:
        return 0.0
    return float(now.tz_localize(zone, True, "shift_forward").utcoffset().total_seconds())


def _failed(records: _Records, failure_value: Hashable | None) -> Bools:
    columns, blank = records.columns, records.blank
    if "event_observed" in columns or failure_value is not None:
        failed = read_failures(columns, "event_observed", failure_value)
    elif "mode" in columns:
        failed = read_modes(columns, None)[0] >= 0
    else:
        failed = ~blank
        if not blank.any() and (~records.retired()).sum() > max(2, _LAST_SEEN * len(blank)):
            problem = "is never blank and is often the as-of date, so it does not show what failed"
            raise columns.refusal("end", problem, "pass $event_observed")
    columns.refuse(failed & blank, "end", "needs the date of the failure")
    return failed


def _lifetimes(
    records: _Records, failure_value: Hashable | None, rounding: Rounding, *options: Any
) -> Lifetimes:
    columns, calendar = records.columns, records.calendar
    last, failed = records.last_seen(), _failed(records, failure_value)
    served, usage = records.on_clock(last - records.start), records.given_usage()
    metered = "age" in columns
    if metered:
        time = columns.ages("age")
        records.entries(time / np.where(served, served, 1.0))
    else:
        time = served if usage is None else served * usage
        records.entries(1.0 if usage is None else usage)
    entry = read_entry(columns, time, negative=False)
    first = records.first_seen()
    if entry is not None and "entry" not in records.dates and not metered:
        first = first + (last - first) * entry / np.where(time, time, 1.0)
    if metered:
        gains = time if entry is None else time - entry
        usage = rates_of_use(gains, records.on_clock(last - first), calendar)
    if entry is not None:
        at_entry = failed & same_age(entry, time) & (time != 0)
        if records.whole and not metered:  # It was watched from the morning of that day.
            half = calendar.day / 2 * (1.0 if usage is None else usage)
            entry = np.maximum(entry - at_entry * half, 0.0)
        else:
            rounding = rounding_at_entry(columns, at_entry, entry, time, failed, rounding, None)
    fields: dict[str, Any] = {"entry": entry, "rounding": rounding}
    fields["retired"] = records.retired() & ~failed
    fields["source"] = source_of(columns, failed, failure_value)
    if not np.isnan(records.zero):
        watched = records.on_clock(np.column_stack([first, last]) - records.zero)
        fields |= {"calendar": calendar, "watched": watched, "usage": usage}
    return lifetimes_of(columns, time, failed, *options, **fields)


def rates_of_use(gains: Floats, spans: Floats, calendar: Dates) -> Floats:
    """Each row's age gained in a unit of time, as if it also had a few days of the fleet's."""
    if not spans.any():
        raise Refusal("Every row starts and ends at the same time, so no rate of use is known")
    typical = _TYPICAL_DAYS * calendar.day
    if calendar.time_unit is not None:  # A meter of time cannot outrun the calendar.
        gains = np.where(gains > spans + typical, spans, gains)
    short = np.maximum(typical - spans, 0.0)
    return np.asarray((gains + short * gains.sum() / spans.sum()) / (spans + short))


def _repair_log(records: _Records, **options: Any) -> RepairLog:
    columns, usage = records.columns, records.given_usage()
    machines, labels = columns.codes("unit")
    rate = np.ones(len(machines)) if usage is None else usage

    def of_machine(values: Floats, name: str) -> Floats:
        own = max_by(machines, values, len(labels))
        columns.refuse(values != own[machines], name, "varies within a unit", "give each unit one")
        return own

    starts, rates = of_machine(records.start, "start"), of_machine(rate, "usage")
    last, repairs = records.last_seen(machines), records.dates["repair_date"]
    idle = np.isnan(repairs)
    counts = 1.0 * ~idle
    if "failures" in columns:
        columns["failures"] = columns["failures"].mask(idle & columns["failures"].isna(), 0)
        counts = columns.counts("failures")
        columns.refuse(idle & (counts > 0), "repair_date", "needs the date of the failure")

    def as_ages(dates: Floats, name: str) -> pd.Series:
        ages = records.on_clock(dates - records.start) * rate
        return pd.Series(ages, columns.index, name=columns.names.get(name))

    records.entries(rate)
    ages = as_ages(np.where(idle, last, repairs), "repair_date")
    if "entry" in columns and records.whole:
        entry = columns.ages("entry")
        early = sum_by(machines, counts * same_age(entry, ages.to_numpy()), len(labels)) > 0
        half = early[machines] * rate * records.calendar.day / 2
        columns["entry"] = pd.Series(np.maximum(entry - half, 0.0), ages.index)
    others = {k: columns[k] for k in ("unit", "mode", "entry", "strata") if k in columns}
    data = None if columns.data is None else columns.data.set_axis(columns.index)
    ends = as_ages(last, "end")
    if ends.isin([0, 1]).all():  # They would pass for marks.
        ends = pd.to_timedelta(ends, "D")
    log = read_history(ages, counts, end=ends, data=data, time_unit="days", **others, **options)
    retired = sum_by(machines, records.retired().astype(float), len(labels)) > 0
    log = replace(log, retired=retired[log.unit_codes], source=Source(columns.names))
    if np.isnan(records.zero):
        return log
    start, rate = records.on_clock(starts - records.zero)[log.unit_codes], rates[log.unit_codes]
    spans = np.column_stack([log.starts, log.time]) / np.where(rate, rate, 1.0)[:, None]
    usage = None if usage is None else rate
    return replace(log, calendar=records.calendar, watched=start[:, None] + spans, usage=usage)
