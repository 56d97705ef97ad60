"""The forecast that a report shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.presentation.plots.curves import fan_horizons
from compound_survival.presentation.report.figures import counted, figure
from compound_survival.presentation.report.times import describe_span, per_year
from compound_survival.results import Results

_AFTER_FAILURE = {
    "lost": "An item that fails is not replaced.",
    "replaced": "An item that fails is replaced by a new one, which may fail too.",
    "repaired": "A unit that fails is repaired to the state it was in, and may fail again.",
}


@dataclass(frozen=True, eq=False)
class Outlook:
    """A fleet's forecast up to one horizon.

    Attributes
    ----------
    settings
        The other arguments of the forecast.
    table
        The forecast at even steps up to the horizon.
    """

    results: Results
    horizon: float
    time_unit: str | None
    settings: dict[str, Any]
    table: pd.DataFrame

    @property
    def span(self) -> str:
        """The horizon in words that follow "the next"."""
        return describe_span(self.horizon, self.time_unit).removeprefix("1 ")

    @cached_property
    def by_unit(self) -> Floats:
        """The failures to expect from each unit."""
        expected = self.results.forecast(self.horizon, by="unit", **self.settings)["expected"]
        units = self.results.estimates_.index.to_flat_index()
        return np.asarray(expected.droplevel(-1).reindex(units, fill_value=0.0))

    def headline(self) -> str:
        """The forecast, with a warning if it runs past the data."""
        end = self.table.iloc[-1]
        warning = " It rests on ages past those in the data, where the fit is a projection."
        level = f"{100 * (1 - self.results.settings.alpha):g}%"
        return (
            f"Expect {counted(end['expected'], 'failures')} in the next {self.span} "
            f"({level} prediction interval {figure(end['lower'])} to "
            f"{figure(end['upper'])}).{warning if end['beyond_data'] else ''}"
        )

    def paragraph(self) -> str:
        """The forecast, and then what it assumes."""
        said, sample = [self.headline()], self.results.sample
        if not sample.has_ages:
            pace = self.settings.get("exposure")
            if np.isscalar(pace) and pace == 1:
                said.append("Each unit is taken to be one item that runs all the time.")
            elif pace is not None:
                said.append("Each unit's exposure grows at the pace given.")
        else:
            if not {"in_service", "items"} & set(self.settings):
                which = "unit" if sample.recurrent else "item that has not failed"
                said.append(f"Every {which} is taken to be still in service.")
            said.append(_AFTER_FAILURE[self.settings.get("after_failure") or sample.after_failure])
        if limit := self.settings.get("max_age"):
            said.append(f"Failures past age {describe_span(limit, self.time_unit)} do not count.")
        return " ".join(said)


def look_ahead(
    results: Results, horizon: float | None, time_unit: str | None, settings: dict[str, Any]
) -> Outlook | None:
    """The forecast asked for. If none was, the usual one, where the fit and the data give one."""
    counts = not results.sample.has_ages
    # Totals do not show how much is running now, so a forecast from them must be asked for.
    if counts and horizon is None:
        if settings:
            raise Refusal("A forecast from counts needs a horizon", "give $horizon")
        return None
    span = _usual_horizon(results, time_unit) if horizon is None else horizon
    try:
        table = results.forecast(fan_horizons(span), **settings)
    except Refusal:
        if horizon is None and not settings:
            return None
        raise
    return Outlook(results, span, time_unit, settings, table)


def _usual_horizon(results: Results, time_unit: str | None) -> float:
    """A year if the data span one, or else about a quarter of the oldest age."""
    oldest, year = float(np.abs(results.sample.time).max()), per_year(time_unit)
    return year if year and oldest >= year else float(f"{oldest / 4:.1g}")
