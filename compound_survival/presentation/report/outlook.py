"""The forecast that a report shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, sum_by
from compound_survival.errors import Refusal
from compound_survival.presentation.plots.forecasts import fan_horizons, period_name
from compound_survival.presentation.report.figures import counted, expected, figure, rounded
from compound_survival.presentation.report.times import describe_span, per_year
from compound_survival.presentation.words import coverage, unit_noun
from compound_survival.results import Results
from compound_survival.sample import Items
from compound_survival.sample.calendar import UNITS, Periods
from compound_survival.sample.roster import other_items

_AFTER_FAILURE = {
    "lost": "An item that fails is not replaced.",
    "replaced": "An item that fails is replaced by a new one, which may fail too.",
    "repaired": "After a failure the {} is repaired to the state it was in, and may fail again.",
}
_USUAL_PERIODS = {"quarters": 4, "years": 1}  # Of other lengths, 12.


@dataclass(frozen=True, eq=False)
class Outlook:
    """A fleet's forecast up to one horizon, or through some periods.

    Attributes
    ----------
    horizon
        None where the `settings` have ``periods``.
    settings
        The other arguments of the forecast.
    table
        The forecast at even steps up to the horizon, or for each period.
    """

    results: Results
    horizon: float | None
    time_unit: str | None
    settings: dict[str, Any]
    table: pd.DataFrame

    @property
    def span(self) -> str:
        """The horizon in words that follow "the next"."""
        if self.horizon is not None:
            return describe_span(self.horizon, self.time_unit).removeprefix("1 ")
        return periods_in_words(self.table.index).removeprefix("1 ")

    @property
    def alpha(self) -> float:
        """The tail probability of the intervals."""
        return float(self.settings.get("alpha") or self.results.settings.alpha)

    @property
    def after_failure(self) -> str:
        """What becomes of an item that fails."""
        return str(self.settings.get("after_failure") or self.results.sample.after_failure)

    def whole(self, **changes: Any) -> pd.DataFrame:
        """The forecast for the whole span, with other arguments, and no level of time."""
        table = self.results.forecast(self.horizon, **self.settings | changes, cumulative=True)
        steps = 1 if self.horizon is not None else len(self.table)
        table = table.iloc[steps - 1 :: steps]
        return table.droplevel(-1) if table.index.nlevels > 1 else table

    @cached_property
    def total(self) -> pd.Series:
        """The fleet's forecast for the whole span."""
        return (self.table if self.horizon is not None else self.whole()).iloc[-1]

    @cached_property
    def units(self) -> pd.DataFrame:
        """That of each unit that has an item in service."""
        return self.whole(by="unit", cost=None)

    @property
    def by_unit(self) -> Floats:
        """The failures to expect from each fitted unit."""
        labels = self.results.sample.unit_index.to_flat_index()
        return np.asarray(self.units["expected"].reindex(labels, fill_value=0.0))

    @cached_property
    def running(self) -> list[Items]:
        """The items in service now whose failures count: of fitted units, and of any others."""
        results, sample, listed = self.results, self.results.sample, self.settings.get("items")
        if listed is not None:
            options = results.family_.negative, results.settings.time_unit
            parts = other_items(sample, listed, *options, survivor=False).parts
        elif sample.has_ages:
            renewed = self.after_failure == "replaced"
            parts = [sample.in_service(self.settings.get("in_service"), renewed)]
        else:
            return []
        return [part.take(part.age < self.max_age) for part in parts]

    @property
    def max_age(self) -> float:
        """The age past which failures do not count, if all items have the same."""
        limit = self.settings.get("max_age")
        if limit is None or pd.api.types.is_list_like(limit):
            return self.results.sample.max_age if limit is None else np.inf
        return np.inf if limit == np.inf else self.results.read_span(limit, "max_age")

    @property
    def n_running(self) -> float | None:
        """Their number, which totals do not show."""
        return sum(float(part.count.sum()) for part in self.running) if self.running else None

    @property
    def running_by_unit(self) -> Floats | None:
        """Their number in each fitted unit."""
        if not self.running:
            return None
        return sum_by(self.running[0].unit, self.running[0].count, self.results.sample.n_units)

    @property
    def state(self) -> str:
        """What such items are called."""
        return "running" if np.isinf(self.max_age) else "under warranty"

    def spares(self) -> int | None:
        """The stock that has a 95% chance to last the span, if failed items can be replaced."""
        settings = {k: v for k, v in self.settings.items() if k not in ("alpha", "cost")}
        try:
            return int(self.results.spares(self.horizon, **settings)["stock"].iloc[0])
        except Refusal:
            return None

    def headline(self) -> str:
        """The forecast, with a warning if it runs past the data."""
        end, until = self.total, ""
        if self.horizon is None:
            until = f", to the end of {period_name(self.table.index[-1])}"
        count = expected(end["expected"])
        said = (
            f"Expect {count} failure{'s' * (count != '1')} in the next {self.span}{until} "
            f"({coverage(self.alpha)} prediction interval {figure(end['lower'])} to "
            f"{figure(end['upper'])})."
        )
        if "cost" in end:
            cost, low, high = map(rounded, end[["cost", "cost_lower", "cost_upper"]])
            said += f" They will cost about {cost} ({low} to {high})."
        if end["beyond_data"]:
            sample, ages = self.results.sample, "ages past those in the data"
            if sample.after_failure == "lost" and not sample.one_item_each:
                ages = f"ages that some {unit_noun(self.results).many} have not yet reached"
            said += f" Part of it is a projection, to {ages}."
        return said

    def assumptions(self) -> str:
        """What the forecast takes for granted."""
        said, sample, noun = [], self.results.sample, unit_noun(self.results).one
        if not sample.has_ages:
            pace = self.settings.get("exposure")
            if np.isscalar(pace) and pace == 1:
                noun = noun if sample.n_units == len(sample) else "row in service"
                said.append(f"Each {noun} is taken to be one item that runs all the time.")
            elif pace is not None:
                said.append(f"Each {noun}'s exposure grows at the pace given.")
        else:
            if all(self.settings.get(name) is None for name in ("in_service", "items")):
                dated = sample.calendar is not None and not isinstance(sample.calendar, Periods)
                which = noun if sample.recurrent else "item that has not failed"
                gone = f" {'or' if not sample.recurrent else 'that has not'} left service"
                said.append(f"Every {which}{gone * dated} is taken to be still in service.")
            said.append(
                _AFTER_FAILURE[self.after_failure].format(noun if sample.recurrent else "item")
            )
        if np.isfinite(self.max_age):
            limit = describe_span(self.max_age, self.time_unit)
            said.append(f"Failures past the age of {limit} do not count.")
        if self.settings.get("shipments") is not None:
            said.append("The shipments still to come are counted.")
        elif isinstance(sample.calendar, Periods):
            said.append("Later shipments are not counted.")
        return " ".join(said)

    def paragraph(self) -> str:
        """The forecast, and then what it assumes."""
        return f"{self.headline()} {self.assumptions()}".strip()


def periods_in_words(periods: pd.Index) -> str:
    """So many months, or whatever the periods are."""
    dated = isinstance(periods, pd.PeriodIndex)
    return counted(len(periods), UNITS[periods.freqstr[0]] if dated else "periods")


def look_ahead(
    results: Results, horizon: float | None, time_unit: str | None, settings: dict[str, Any]
) -> Outlook | None:
    """The forecast asked for. If none was, the usual one, where the fit and the data give one."""
    for name in ("by", "cumulative"):
        if name in settings:
            raise Refusal("is chosen by the report itself", "leave it out", name)
    calendar, asked = results.calendar, horizon is not None or bool(settings)
    if horizon is None and settings.get("periods") is None:
        # Totals do not show how much is running now, so a forecast from them must be asked for.
        if not results.sample.has_ages:
            if settings:
                raise Refusal("A forecast from counts needs a horizon", "give $horizon")
            return None
        if calendar is None:
            horizon = _usual_horizon(results, time_unit)
        else:
            own = calendar.time_unit if isinstance(calendar, Periods) else None
            settings = settings | {"periods": _USUAL_PERIODS.get(str(own), 12)}
    try:
        table = results.forecast(None if horizon is None else fan_horizons(horizon), **settings)
    except Refusal:
        if asked:
            raise
        return None
    return Outlook(results, horizon, time_unit, settings, table)


def _usual_horizon(results: Results, time_unit: str | None) -> float:
    """A year if the data span one, or else about a quarter of the oldest age."""
    oldest, year = float(np.abs(results.sample.time).max()), per_year(time_unit)
    return year if year and oldest >= year else float(f"{oldest / 4:.1g}")
