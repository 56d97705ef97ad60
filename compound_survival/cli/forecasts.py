"""The forecast that the options ask for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from compound_survival.cli.arguments import Arguments
from compound_survival.cli.options import Options
from compound_survival.cli.reading.table import name_key
from compound_survival.cli.tables import read_shipments
from compound_survival.errors import Refusal
from compound_survival.presentation.report import Outlook, look_ahead
from compound_survival.presentation.report.times import per_year, read_span
from compound_survival.results import Results

_USUAL_PERIODS, _SHOWN_ROWS, _DAYS_A_YEAR = 12, 24, 365.25


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of a forecast.

    Attributes
    ----------
    settings
        All but its horizon and `by`.
    wanted
        Whether any option asks for a forecast.
    """

    results: Results
    horizon: float | None
    time_unit: str | None
    settings: dict[str, Any]
    by: Any
    wanted: bool

    @classmethod
    def of(cls, options: Options, results: Results, read: Arguments) -> Self:
        """Read the options, in the terms of a fit."""
        settings, unit, calendar = dict(read.forecast), read.time_unit, results.calendar
        if "usage" in settings and not results.sample.has_ages:
            settings["exposure"] = settings.pop("usage")
        elif "usage" in settings and calendar is None and (year := per_year(unit)):
            settings["usage"] = settings["usage"] * _DAYS_A_YEAR / year  # It was given for a day.
        if options.shipments:
            settings["shipments"] = read_shipments(options, results.sample)
        if options.max_age:
            settings["max_age"] = read_span(options.max_age, "--max-age", unit)
        for name in ("after_failure", "periods", "freq"):
            if getattr(options, name):
                settings[name] = getattr(options, name)
        horizon = options.horizon and read_span(options.horizon, "--horizon", unit)
        asked = bool(options.forecast or options.stored or options.shipments or options.cost)
        if calendar and not horizon and (asked or options.by):
            settings.setdefault("periods", _USUAL_PERIODS)
        if (asked or options.by) and not (horizon or results.sample.has_ages):
            raise Refusal("A forecast from counts needs a horizon", "give $horizon")
        sample = results.sample
        names = ["unit", "mode", sample.unit_index.name, *(level.name for level in sample.levels)]
        names += [sample.source.columns.get("strata")]
        spelt = {name_key(str(name)): name for name in names}
        spelt[name_key(str(sample.source.columns.get("mode")))] = "mode"
        by = [spelt.get(name_key(name), name) for name in options.by]
        wanted = bool(asked or horizon or settings or by or options.report)
        level = by[0] if len(by) == 1 else by or None
        return cls(results, horizon or None, unit, settings, level, wanted)

    @property
    def periods(self) -> bool:
        """Whether the forecast is by period."""
        return "periods" in self.settings

    @cached_property
    def outlook(self) -> Outlook | None:
        """The fleet's forecast, as a report has it."""
        if not self.wanted:
            return None
        return look_ahead(self.results, self.horizon, self.time_unit, self.settings)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The forecast, with a row for each period, or the one horizon, and each label."""
        return self.results.forecast(self._span, by=self.by, **self.settings)

    @property
    def _span(self) -> float | None:
        """The horizon, which is None if the forecast is by period."""
        if self.periods:
            return None
        return self.horizon or (self.outlook.horizon if self.outlook else None)

    def text(self) -> str:
        """The table for a terminal. Of many labels, those with the most failures are shown."""
        table, note = self.table, ""
        if len(table) > _SHOWN_ROWS and table.index.nlevels > 1:
            labels = list(range(table.index.nlevels - 1))
            sums = table["expected"].groupby(level=labels, sort=False).transform("sum")
            each = len(table.index.unique(-1))
            order = (-sums.to_numpy()).argsort(kind="stable")
            table = table.iloc[order[: max(_SHOWN_ROWS // each, 1) * each]]
            note = f"\nThe other {len(self.table) - len(table):,} rows are in --forecast's table."
        shown = table.to_string(float_format=lambda v: f"{v:,.1f}".removesuffix(".0"))
        return f"Forecast\n{shown}{note}"

    def estimates(self) -> pd.DataFrame:
        """The units' table, with their failures to expect if a horizon was given."""
        table = self.results.estimates_
        if self.outlook and (self.horizon or self.periods):
            return table.assign(expected_failures=self.outlook.by_unit)
        return table

    def items(self) -> pd.DataFrame:
        """Each item's remaining life, and its chance of failing within the forecast's span."""
        names = ("periods", "freq", "items", "usage")
        chosen = {name: self.settings.get(name) for name in names}
        life, items = self.results.remaining_life(self._span, **chosen), chosen["items"]
        if items is None:
            return life
        units = items.columns.intersection(self.results.sample.unit_index.names)
        return life.set_index([life.index, *(items[name] for name in units)])

    def spares(self, service_level: float | None) -> pd.DataFrame:
        """The stock that lasts the forecast's span, for the fleet or for each label."""
        chosen = {name: value for name, value in self.settings.items() if name != "cost"}
        chosen |= {} if service_level is None else {"service_level": service_level}
        return self.results.spares(self._span, by=self.by, **chosen)
