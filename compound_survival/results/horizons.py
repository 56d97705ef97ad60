"""How far ahead a question looks: so long, up to a date, or through some periods."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.prediction.forecast import MAX_HORIZONS
from compound_survival.sample import Calendar, Column, read_times
from compound_survival.sample.calendar import read_frequency, read_labels

_DATED = ("string", "date", "datetime", "datetime64", "period")


def require_calendar(calendar: Calendar | None, argument: str) -> Calendar:
    """The calendar, for an argument that needs one."""
    if calendar is None:
        remedy = "fit dates with an $as_of date or a warranty chart, or give $horizons as times"
        raise Refusal("needs a calendar, which this fit has not", remedy, argument)
    return calendar


@dataclass(frozen=True, eq=False)
class Horizons:
    """Increasing times ahead, and the labels by which the user knows them.

    Attributes
    ----------
    on_calendar
        Whether they pass on the fit's calendar. Otherwise they are ages that every item gains.
    by_period
        Whether they are the ends of the coming periods.
    """

    times: Floats
    labels: pd.Index
    on_calendar: bool
    by_period: bool = False

    @classmethod
    def read(
        cls,
        calendar: Calendar | None,
        time_unit: str | None,
        horizons: Column,
        periods: Any = None,
        freq: Any = None,
        name: str = "horizons",
    ) -> Self:
        """Read a question's `horizons`, or its `periods` and their `freq`."""
        if periods is not None:
            if horizons is not None:
                raise Refusal("The horizon is given twice", f"give ${name} or $periods, not both")
            return cls._coming(require_calendar(calendar, "periods"), periods, freq)
        if freq is not None:
            raise Refusal("is the length of a period", "say how many with $periods", "freq")
        if horizons is None:
            remedy = "pass $periods if not" if calendar else ""
            raise Refusal("must say how far ahead to look", remedy, name)
        values = horizons if pd.api.types.is_list_like(horizons) else [horizons]
        kind = "" if calendar is None else pd.api.types.infer_dtype(values)
        if calendar is not None and kind in _DATED:
            labels = read_labels(values, name).unique().sort_values()
            times = calendar.bounds(labels, name)[1]
            if times[0] <= 0:
                raise Refusal(f"must come after {calendar}, where the records end", "", name)
            return cls._checked(times, labels, True)
        if calendar is not None and kind.startswith("timedelta"):
            spans = pd.TimedeltaIndex(values)
            times = np.unique(read_times(calendar.lengths(spans), name))
            labels = pd.Index(times) if time_unit else spans.unique().sort_values()
            return cls._checked(times, labels, True)
        times = np.unique(read_times(horizons, name, time_unit=time_unit))
        return cls._checked(times, pd.Index(times), bool(calendar and calendar.time_unit))

    @classmethod
    def _checked(cls, times: Floats, labels: pd.Index, on_calendar: bool) -> Self:
        if len(times) > MAX_HORIZONS:
            problem = f"has {len(times):,} values"
            raise Refusal(problem, f"the limit is {MAX_HORIZONS:,}", "horizons")
        return cls(times, labels.rename("horizon"), on_calendar)

    @classmethod
    def _coming(cls, calendar: Calendar, count: Any, freq: Any) -> Self:
        whole = pd.api.types.is_integer(count)
        if not whole or not 1 <= count <= MAX_HORIZONS:
            problem = f"must be a whole number from 1 to {MAX_HORIZONS:,}, not {count!r}"
            raise Refusal(problem, argument="periods")
        labels = calendar.coming(int(count), None if freq is None else read_frequency(freq))
        return cls(calendar.bounds(labels, "periods")[1], labels, True, by_period=True)

    @property
    def coming(self) -> pd.Index | None:
        """The periods, if that is what was asked for."""
        return self.labels if self.by_period else None

    def whole(self, name: str) -> Self:
        """One span: the horizon, or all the periods together."""
        if not self.by_period and (len(self.times) != 1 or self.times[0] == 0):
            raise Refusal("must be one positive time", argument=name)
        return type(self)(self.times[-1:], self.labels, self.on_calendar, self.by_period)
