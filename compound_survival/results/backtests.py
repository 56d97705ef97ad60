"""A forecast from the data as they stood at a cut, beside what then came."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.prediction.backtest import Cut, cut_on_calendar, cut_sample, usual_cut
from compound_survival.results import arguments as read
from compound_survival.results.fit import Fit
from compound_survival.results.forecasts import Forecast
from compound_survival.results.horizons import Horizons, require_calendar
from compound_survival.results.modes import fit_sample, with_modes
from compound_survival.sample import Column, Sample
from compound_survival.sample.calendar import Periods
from compound_survival.sample.columns import aligned
from compound_survival.sample.inspections import at_upper_bounds
from compound_survival.sample.ties import ROUND_OFF


def backtest_table(
    fit: Fit, asked: tuple[Column, Any, Any], cuts: dict[str, Any], end: Column, by: Any
) -> pd.DataFrame:
    """The table of `Results.backtest`, given its horizons, periods and freq, and its `cuts`."""
    fit.hazards("a backtest")
    fit.require_ages("a backtest")
    cut, ahead = _cut(fit, asked, {k: v for k, v in cuts.items() if v is not None}, end)
    if not len(cut.roster.known):
        raise Refusal("No item was in service at the cut", "choose an earlier one")
    if not cut.sample.n_failures:
        raise Refusal("No failure came before the cut", "choose a later one")
    question = read.question(fit, ahead.times, None, cumulative=not ahead.by_period)
    earlier, roster, alpha = fit_sample(fit.settings, cut.sample), cut.roster, fit.settings.alpha
    if earlier.sample.calendar is not None:  # Its items have the ages that the refit gave them.
        known, shift = roster.known, (earlier.sample.time - cut.sample.time)[roster.known.row]
        usage = None if cut.sample.usage is None else cut.sample.usage[known.row]
        assert known.limit is not None
        known = replace(known, age=known.age + shift, limit=known.limit + shift, usage=usage)
        roster = replace(roster, known=known)
    forecast = Forecast.of(earlier, roster, question, ahead.labels, by)
    (sets,), labels = forecast.sets
    sets, size, modes = sets[cut.items], 1 if labels is None else len(labels), None
    if forecast.by_mode is not None:
        modes = with_modes(fit, 'by="mode"').labels
        assert cut.modes is not None
        places = modes.get_indexer(fit.data.modes).clip(0)  # Other modes' rows have no weight.
        sets, size = sets + size * places[cut.modes], size * len(modes)
    counts = cut.observed(ahead.times, sets, size)
    counts = counts if question.cumulative else np.diff(counts, prepend=0.0)
    if modes is None:
        return forecast.frame(alpha, observed=counts.ravel())
    # A mode that had not yet been seen was expected never to come.
    seen = forecast.labelled({"observed": counts.ravel()}, ahead.labels, modes)
    table = forecast.frame(alpha).reindex(seen.index, fill_value=0)
    return table.astype({"beyond_data": bool}).assign(observed=seen["observed"].to_numpy())


def _cut(
    fit: Fit, asked: tuple[Column, Any, Any], cuts: dict[str, Any], end: Column
) -> tuple[Cut, Horizons]:
    """The data as they stood at the cut, and the horizons that start there."""
    if len(cuts) > 1:
        raise Refusal("The cut is given twice", "give only one of $cut_date, $cut_age or $cut_back")
    sample = at_upper_bounds(replace(fit.data, rounding=fit.sample.rounding))
    if end is not None and sample.ends() is not None:
        raise Refusal("The data already show each item's end of observation", "leave out $end")
    calendar, unit = sample.calendar, fit.settings.time_unit
    if "cut_date" in cuts:
        time = require_calendar(calendar, "cut_date").end_of(cuts["cut_date"], "cut_date")
    else:
        ahead = read.horizons(fit, *asked)
        if "cut_age" in cuts or not ahead.on_calendar:
            if ahead.by_period:
                raise Refusal(
                    "gives items no common date", "use $cut_date with $periods", "cut_age"
                )
            ahead = Horizons.read(None, unit, asked[0])
            return _cut_by_age(fit, sample, cuts, end, ahead.times[-1]), ahead
        assert calendar is not None
        time = -ahead.times[-1]
        if "cut_back" in cuts:
            time = -read.horizons(fit, cuts["cut_back"], None, None, "cut_back").times[-1]
        elif ahead.by_period:  # The last periods that are complete.
            time = calendar.bounds(ahead.labels - len(ahead.labels), "periods")[0][0]
    assert calendar is not None
    time = float(np.floor(time + ROUND_OFF)) if isinstance(calendar, Periods) else time
    if time >= 0:
        raise Refusal(f"must be before {calendar}, where the records end", argument="cut_date")
    ahead = Horizons.read(calendar.moved(time), unit, *asked)
    if not ahead.on_calendar:
        problem = "The cut is a date, but the horizons are in the meter's unit"
        raise Refusal(problem, "give them as dates or timedeltas, or pass $periods")
    return cut_on_calendar(sample, time), ahead


def _cut_by_age(fit: Fit, sample: Sample, cuts: dict[str, Any], end: Column, last: float) -> Cut:
    """A cut at ages, which by default suits the `last` horizon."""
    cut_age, unit, ends = cuts.get("cut_age"), fit.settings.time_unit, sample.ends()
    age: Floats | float | None = None
    if pd.api.types.is_list_like(cut_age) or isinstance(cut_age, str):
        columns = aligned(sample.item_index, unit, cut_age=cut_age)
        age = columns.ages("cut_age", negative=True)[sample.item_of_row]
    elif cut_age is not None:
        age = read.span(fit, cut_age, "cut_age")
    back = read.span(fit, cuts["cut_back"], "cut_back") if "cut_back" in cuts else last
    if end is not None:
        columns = aligned(sample.index, unit, end=end)
        ends = columns.numbers("end")
        columns.refuse(ends < sample.time * (1 - ROUND_OFF), "end", "is before the row's own age")
    elif ends is None and age is None:
        if cuts:
            problem = "needs to know when each item's observation was to end, which a failure hides"
            raise Refusal(problem, "pass $end, or use $cut_age", "cut_back")
        age = usual_cut(sample)
    undated = replace(sample, calendar=None, watched=None, usage=None)
    if sample.calendar is not None:
        undated = replace(undated, item=sample.item_codes)
    return cut_sample(undated, age, back if age is None else None, ends)
