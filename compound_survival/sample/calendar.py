"""When a fit's records end, and how far from then a date or a period lies."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from datetime import date
from numbers import Real
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.sample.columns import listing, unit_of_time
from compound_survival.sample.spellings import (
    FIRST_YEAR,
    LAST_YEAR,
    MONTH,
    as_text,
    matches,
    parse_dates,
    proven_order,
)

ShippedAt: TypeAlias = Literal["start", "middle", "end"]
SHARE_GONE: dict[ShippedAt, float] = {"start": 0.0, "middle": 0.5, "end": 1.0}
"""How much of its period has gone when a shipment enters service."""
DAY = pd.Timedelta(days=1)
UNITS = {"D": "days", "W": "weeks", "M": "months", "Q": "quarters", "Y": "years"}
_FREQUENCIES = {"daily": "D", "annual": "Y", "a": "Y"} | {
    word: code
    for code, unit in UNITS.items()
    for word in (unit, unit[:-1], unit[:-1] + "ly", code.lower(), code.lower() + "e", unit[0] + "s")
}
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()  # noqa: SIM905
_QUARTER, _YEAR = r"\d{4}[ /-]?q[1-4]|q[1-4][ /-]?\d{4}", r"(19|20|21)\d\d"
_WEEK, _SHORT_MONTH = r"\d{4}-?w\d\d?", r"\pL{3}[ '-]+\d\d"
_NUMBERED = r"[\pL_ ]*\d{1,3}[\pL_ ]*"  # Such as "Month 3".
_RANGE = r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d"  # How pandas writes a week.


def read_frequency(freq: object) -> str:
    """The pandas name of a length of period."""
    try:
        code = pd.Period("2000", _FREQUENCIES.get(str(freq).lower(), freq)).freqstr
    except (ValueError, TypeError):
        code = "?"
    if freq is None or code.split("-")[0] not in UNITS:
        raise Refusal(f'must be "D", "W", "M", "Q" or "Y", not {freq!r}', argument="freq")
    return str(code)


def read_labels(values: Any, name: str, order: str | None = None) -> pd.Index:
    """Labels of time as periods, as instants or as plain numbers, whichever they all are."""
    plain = getattr(values, "dtype", object) == object  # noqa: E721
    labels = pd.Index(list(values) if plain else values, tupleize_cols=False)
    if labels.hasnans:
        raise Refusal("has a period without a label", "fill it in or remove it", name)
    if isinstance(labels, pd.PeriodIndex) or (
        labels.dtype.kind in "iuf" and not any(labels > 9999)
    ):
        return labels  # Larger numbers are such as 202401, or a spreadsheet's days.
    if isinstance(labels, pd.DatetimeIndex):
        return labels.tz_localize(None)
    codes, distinct = labels.factorize()
    return _from_text(as_text(pd.Series(distinct)).fillna(""), name, order)[codes]


def _from_text(text: pd.Series, name: str, order: str | None) -> pd.Index:
    if matches(text, r"(19|20)\d\d[ _m]?(0[1-9]|1[0-2])").all():
        return pd.PeriodIndex([f"{t[:4]}-{t[-2:]}" for t in text], freq="M")
    if matches(text, r"-?\d{1,4}(\.\d{1,3})?").all():
        return pd.Index(pd.to_numeric(text.astype(object)))
    if matches(text, _QUARTER).all():
        parts = (re.sub(r"(?i)^(q\d)\W?(\d+)$", r"\2\1", t) for t in text)
        return pd.PeriodIndex([re.sub(r"\W", "", t).upper() for t in parts], freq="Q")
    if matches(text, _WEEK).all():
        mondays = [re.sub(r"(?i)-?w", " ", t) + " 1" for t in text]
        read = pd.to_datetime(mondays, format="%G %V %u", errors="coerce").to_period("W")
    elif matches(text, _RANGE).all():
        ends = pd.to_datetime([t[-10:] for t in text], errors="coerce")
        read = ends.to_period(_weeks_to(ends[0]))
    else:
        # Where every label is like "Jan-24", as spreadsheets show months, the number is a year.
        if matches(text, _SHORT_MONTH).all():
            text = text.str.replace(r"[ '-]+", " 20", regex=True)
        read = pd.DatetimeIndex(parse_dates(text, order or _label_order(text, name))["clock"])
        read = read.to_period("M") if matches(text, MONTH).all() else read
    words = text.str.replace(r"\d+", "", regex=True)
    if read.isna().all() and matches(text, _NUMBERED).all() and words.nunique() == 1:
        return pd.Index(text.str.replace(r"\D+", "", regex=True).astype(int))
    if read.hasnans:
        problem = f"has the label {text[read.isna()].iloc[0]!r}, which is no period like the others"
        raise Refusal(problem, 'write periods as 2024-01, "Jan 2024", 2024Q1 or 1, 2, 3', name)
    return read


def _label_order(text: pd.Series, name: str) -> str:
    """Labels such as 01/02/2024 and 01/03/2024 are months if one order makes them so."""
    month = "(0?[1-9]|1[0-2])"
    for order, pattern in (("dmy", rf"0?1\D{month}\D\d+"), ("mdy", rf"{month}\D0?1\D\d+")):
        if len(text) > 2 and matches(text, pattern).all():
            return order
    return proven_order({name: text})


def _weeks_to(last: pd.Timestamp) -> str:
    return "W" if last is pd.NaT else f"W-{last.day_name()[:3].upper()}"


def frequency_of(dates: pd.DatetimeIndex) -> str:
    """The longest period that gives each of some dates its own, at the same place within it."""
    days = dates.normalize().unique().sort_values()
    if (days.is_month_start | days.is_month_end).all() or days.day.nunique() == 1:
        step = np.gcd.reduce(np.diff(days.to_period("M").asi8), initial=0)
        closing = days[0].month - (not days.is_month_end.all())  # The month that ends a period.
        anchors = {12: f"Y-{_MONTHS[closing - 1]}", 3: f"Q-{_MONTHS[9 + (closing - 1) % 3]}"}
        return anchors.get(int(step), "M")
    if days.dayofweek.nunique() == 1:
        return _weeks_to(days[0] - DAY)
    return "D"


@dataclass(frozen=True, eq=False)
class Calendar(ABC):
    """A clock that reads 0 where the records end, and counts in the unit of a forecast's horizon.

    Attributes
    ----------
    time_unit
        The unit of the ages, if known.
    max_age
        The age past which no failure is recorded.
    """

    time_unit: str | None
    max_age: float

    @property
    @abstractmethod
    def as_of(self) -> Any:
        """The last date or period in the records."""

    @abstractmethod
    def coming(self, count: int, freq: str | None) -> pd.Index:
        """The next periods. The first may have begun already."""

    @abstractmethod
    def bounds(self, labels: pd.Index, name: str) -> tuple[Floats, Floats]:
        """The times at which some periods, or the days of some dates, begin and end."""

    @abstractmethod
    def lengths(self, spans: pd.TimedeltaIndex) -> Floats:
        """Timedeltas on this clock."""

    @abstractmethod
    def moved(self, time: float) -> Self:
        """The calendar whose records end at another time."""

    def __str__(self) -> str:
        return str(self.as_of).removesuffix(" 00:00:00")

    def end_of(self, value: Any, name: str) -> float:
        """The time at which one date or period ends."""
        return float(self.bounds(read_labels([value], name), name)[1][0])


@dataclass(frozen=True, eq=False)
class Dates(Calendar):
    """The calendar of dated records. Its clock counts days if the ages are in no unit of time.

    Attributes
    ----------
    now
        The instant at which the records end.
    resolution
        The day or the month to which the dates behind the ages were rounded, as an age, or 0.
    """

    now: pd.Timestamp
    resolution: float

    @property
    def as_of(self) -> pd.Timestamp:
        """The last day in the records, or their last instant if that is no midnight."""
        return self.now - DAY if self.now == self.now.normalize() else self.now

    @property
    def unit(self) -> pd.Timedelta:
        """The length of 1 on the clock."""
        return DAY if self.time_unit is None else unit_of_time(self.time_unit)

    @property
    def day(self) -> float:
        """The length of a day on the clock."""
        return float(DAY / self.unit)

    def coming(self, count: int, freq: str | None) -> pd.Index:
        """The next periods, by default months."""
        return pd.period_range(self.now.to_period(freq or "M"), periods=count, name="period")

    def bounds(self, labels: pd.Index, name: str) -> tuple[Floats, Floats]:
        """The times at which some periods, or the days of some dates, begin and end."""
        first, last = (self.lengths(edge - self.now) for edge in _edges(labels, name))
        return first, last

    def lengths(self, spans: pd.TimedeltaIndex) -> Floats:
        """Timedeltas on this clock."""
        return np.asarray(spans.total_seconds() / self.unit.total_seconds())

    def moved(self, time: float) -> Self:
        """The calendar whose records end at another time."""
        return replace(self, now=(self.now + time * self.unit).round("s"))


@dataclass(frozen=True, eq=False)
class Periods(Calendar):
    """The calendar of a warranty chart, on which every period has length 1.

    Attributes
    ----------
    last, freq
        The ordinal of the chart's last period, and their frequency unless they are plain numbers.
    """

    last: int
    freq: str | None
    shipped_at: ShippedAt

    @property
    def as_of(self) -> pd.Period | int:
        """The last period in the chart."""
        return self.last if self.freq is None else pd.Period(ordinal=self.last, freq=self.freq)

    def labels(self, ordinals: Any) -> pd.Index:
        """The periods that have some ordinals."""
        ordinals = np.asarray(ordinals, dtype=np.int64)
        if self.freq is None:
            return pd.Index(ordinals)
        return pd.PeriodIndex.from_ordinals(ordinals, freq=self.freq)

    def coming(self, count: int, freq: str | None) -> pd.Index:
        """The next periods, by default the chart's own."""
        own = self.labels(self.last + 1 + np.arange(count)).rename("period")
        if freq is None:
            return own
        self._require_dates("freq")
        return pd.period_range(own[0].start_time.to_period(freq), periods=count, name="period")

    def bounds(self, labels: pd.Index, name: str) -> tuple[Floats, Floats]:
        """The times at which some periods begin and end. A date stands for the period it is in."""
        if labels.dtype.kind in "iuf" and self.freq is None:
            ends = labels.to_numpy(float) - self.last
            return ends - 1, ends
        self._require_dates(name)
        if isinstance(labels, pd.DatetimeIndex):
            labels = labels.to_period(self.freq)
        first, last = map(self._times, _edges(labels, name))
        return first, last

    def lengths(self, spans: pd.TimedeltaIndex) -> Floats:
        """Timedeltas in periods of average length."""
        self._require_dates("horizons")
        return np.asarray(spans / unit_of_time(str(self.time_unit)))

    def moved(self, time: float) -> Self:
        """The calendar whose chart ends in another period."""
        return replace(self, last=self.last + round(time))

    def _times(self, instants: pd.DatetimeIndex) -> Floats:
        periods = instants.to_period(self.freq)
        start, end = periods.start_time, (periods + 1).start_time
        return np.asarray(periods.asi8 - self.last - 1 + (instants - start) / (end - start))

    def _require_dates(self, name: str) -> None:
        if self.freq is None:
            problem = "needs dates, and the chart's periods are plain numbers"
            raise Refusal(problem, "count in the chart's own periods", name)


def _edges(labels: pd.Index, name: str) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
    """The instants at which periods and whole days begin and end. Other instants do both."""
    if labels.dtype.kind in "iu" and matches(as_text(labels.to_series()), _YEAR).all():
        labels = pd.PeriodIndex(labels.astype(str), freq="Y")
    if not isinstance(labels, pd.PeriodIndex | pd.DatetimeIndex):
        raise Refusal(f"must hold dates or periods, not {listing(labels)}", argument=name)
    if not FIRST_YEAR <= labels.year.min() <= labels.year.max() <= LAST_YEAR:
        raise Refusal(f"must lie within the years {FIRST_YEAR} to {LAST_YEAR}", argument=name)
    if isinstance(labels, pd.PeriodIndex):
        return labels.start_time, (labels + 1).start_time
    return labels, labels.where(labels != labels.normalize(), labels + DAY)


def last_instant(value: Any, name: str, order: str | None = None) -> tuple[pd.Timestamp, bool]:
    """The instant at which one date or period ends, and whether it was given in whole days."""
    if not isinstance(value, str | date | np.datetime64 | pd.Period | Real):
        raise Refusal(f"must be one date, not {value!r}"[:80], argument=name)
    first, last = _edges(read_labels([value], name, order), name)
    return last[0], bool(first[0] != last[0])
