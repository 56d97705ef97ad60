"""Read the arguments of a question, in the terms of one fit."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.prediction.backtest import Cut, cut_sample, usual_cut
from compound_survival.prediction.counts import AfterFailure
from compound_survival.prediction.forecast import MAX_HORIZONS, Question
from compound_survival.results.fit import Fit
from compound_survival.sample import Column, Roster, Sample, read_times
from compound_survival.sample.columns import aligned, listing
from compound_survival.sample.inspections import at_upper_bounds
from compound_survival.sample.roster import new_items, other_items, own_items
from compound_survival.sample.ties import ROUND_OFF


def number(value: object, name: str) -> float:
    """One finite number."""
    if not (isinstance(value, Real) and np.isfinite(float(value))):
        raise Refusal(f"must be one number, not {value!r}", argument=name)
    return float(value)


def probabilities(values: Column, name: str) -> Floats:
    """Any number of probabilities, none of which is 0 or 1."""
    levels = np.zeros(0) if values is None else read_times(values, name)
    if ((levels <= 0) | (levels >= 1)).any():
        raise Refusal(f"must hold probabilities between 0 and 1, not {values!r}", argument=name)
    return levels


def whole(value: object, name: str, least: int = 1) -> int:
    """One whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise Refusal(f"must be a whole number from {least} up, not {value!r}", argument=name)
    return int(value)


def probability(value: object, name: str) -> float:
    """One probability that is neither 0 nor 1."""
    if not 0 < (chance := number(value, name)) < 1:
        raise Refusal(f"must be between 0 and 1, not {value!r}", argument=name)
    return chance


def candidates(given: Any, usual: tuple[str, ...]) -> list[Any]:
    """The families or methods to compare: one, several, or by default the usual ones."""
    chosen = usual if given is None else given
    return list(chosen) if pd.api.types.is_list_like(chosen) else [chosen]


def ages(fit: Fit, times: Column) -> Floats:
    """Ages, which some families allow to be negative."""
    return read_times(times, negative=fit.rule.family.negative, time_unit=fit.settings.time_unit)


def span(fit: Fit, value: Any, name: str) -> float:
    """One positive length of time."""
    times = read_times(value, name, time_unit=fit.settings.time_unit)
    if len(times) != 1 or times[0] == 0:
        raise Refusal(f"must be one positive time, not {value!r}", argument=name)
    return float(times[0])


def positions(fit: Fit, units: Any) -> Ints:
    """The positions of one label or several, each of a fitted unit."""
    roster = new_items(fit.sample, units)
    if roster.unseen_units is not None:
        unknown = listing(roster.unseen_units.index)
        raise Refusal(f"has labels that were not fitted: {unknown}", argument="units")
    return np.asarray(pd.unique(roster.known.unit))


def new_rows(fit: Fit, columns: dict[str, Any]) -> dict[str, Any]:
    """A reader's options for the rows of new units."""
    if "formula" in columns or ("strata" in columns and fit.sample.stratum is None):
        raise Refusal("New units take the fit's own formula and strata")
    own = {"formula": fit.data.design, "fitted": fit.data}
    design, data = fit.data.design, columns.get("data")
    strata = None if design is None else design.strata
    if strata is not None and isinstance(data, pd.DataFrame) and set(strata.names) <= set(data):
        own["strata"] = data[list(strata.names)]
    return {"time_unit": fit.settings.time_unit} | own | columns


def threshold(
    fit: Fit, estimate: float | None, relative_risk: float | None, *, relative: bool = False
) -> float:
    """A threshold given on either scale, as an estimate unless it may stay `relative`."""
    if estimate is not None:
        if relative_risk is not None:
            raise Refusal(
                "The threshold is given twice", "give $estimate or $relative_risk, not both"
            )
        return number(estimate, "estimate")
    if relative_risk is not None and not (fit.has_rates or relative):
        raise Refusal(f"The {fit.rule.family.name} family has no relative risk", "use $estimate")
    ratio = 1.0 if relative_risk is None else number(relative_risk, "relative_risk")
    return ratio if relative else ratio * fit.pooled


def needs_horizon(in_service: Column) -> None:
    """Refuse items in service where units are compared at equal age."""
    if in_service is not None:
        raise Refusal("matters only over a horizon", "pass $horizon too", "in_service")


def question(fit: Fit, horizons: Column, after: AfterFailure | None, cumulative: bool) -> Question:
    """What a forecast asks, whatever its items."""
    sample, family = fit.sample, fit.rule.family
    times = np.unique(read_times(horizons, "horizons", time_unit=fit.settings.time_unit))
    if len(times) > MAX_HORIZONS:
        raise Refusal(f"has {len(times):,} values", f"the limit is {MAX_HORIZONS:,}", "horizons")
    after = after or sample.after_failure
    if after not in get_args(AfterFailure):
        problem = f'must be "lost", "replaced" or "repaired", not {after!r}'
        raise Refusal(problem, argument="after_failure")
    if not sample.has_ages and after == "replaced":
        after = "repaired"  # At a constant rate, a new item is as good as an old one.
    if after != "lost" and family.negative:
        raise Refusal(f'The {family.name} family allows negative lives, so items must be "lost"')
    newcomer = fit.newcomer if after == "replaced" and sample.one_item_each else None
    return Question(times, after, cumulative, newcomer)


def roster(fit: Fit, in_service: Column, items: Any, after: AfterFailure) -> Roster:
    """The items in service: the fit's own, or another fleet."""
    sample, family = fit.sample, fit.rule.family
    if family.discrete and sample.has_ages:
        raise Refusal(f"The {family.name} family describes counts, which have no life left")
    if items is None:
        found = own_items(sample, in_service, renewed=after == "replaced")
    elif in_service is None:
        worn = "repaired" not in (after, sample.after_failure)
        found = other_items(sample, items, family.negative, fit.settings.time_unit, worn)
    else:
        raise Refusal("The items are given twice", "give $in_service or $items, not both")
    if not len(found.known) and found.unseen is None:
        problem = "No item is in service. By default the censored rows are"
        raise Refusal(problem, "say which rows are with $in_service")
    return found


def at_pace(fit: Fit, items: Roster, exposure: Column, *, own: bool) -> Roster:
    """The items, where a fit's `own` totals count by their exposure in one unit of the horizon."""
    sample, known = fit.sample, items.known
    if sample.has_ages or not own:
        if exposure is not None:
            problem = "is for the rows of a fit to totals; other items each count 1"
            raise Refusal(problem, argument="exposure")
        return items
    if exposure is None:
        raise Refusal(
            "Totals do not show how much service lies ahead",
            "pass $exposure, each row's exposure in one unit of the horizon, such as its number "
            "of running items",
        )
    if isinstance(exposure, pd.Series) and _is_by_unit(exposure, sample):
        shares = exposure.loc[sample.unit_index].to_numpy() / np.maximum(sample.by_unit(1.0), 1)
        exposure = shares[sample.unit_codes]
    pace = aligned(items.index, exposure=exposure).numbers("exposure")
    return replace(items, known=replace(known, count=known.count * pace[known.row]))


def _is_by_unit(values: pd.Series, sample: Sample) -> bool:
    """Whether a Series is labelled by the units, and not by the rows."""
    units, index = sample.unit_index, values.index
    named = index.name is not None and index.name == units.name
    complete = len(index) == len(units) and bool(units.isin(index).all())
    return complete and (named or not index.isin(sample.index).all() or len(index) != len(sample))


def limited(fit: Fit, items: Roster, max_age: Column) -> Roster:
    """The items, with any age past which their failures do not count."""
    if max_age is None:
        return items
    fit.require_ages("max_age")
    limits = aligned(items.index, fit.settings.time_unit, max_age=max_age)
    return items.with_values(limit=limits.numbers("max_age"))


def cut(fit: Fit, cut_age: Column, cut_back: float | None, end: Column, last: float) -> Cut:
    """The data as they stood at a backtest's cut, which by default suits the `last` horizon."""
    sample, ends = at_upper_bounds(replace(fit.data, rounding=fit.sample.rounding)), None
    if cut_age is not None and cut_back is not None:
        raise Refusal("The cut is given twice", "give $cut_age or $cut_back, not both")
    age: Floats | float | None = None
    if pd.api.types.is_list_like(cut_age) or isinstance(cut_age, str):
        columns = aligned(sample.item_index, fit.settings.time_unit, cut_age=cut_age)
        age = columns.ages("cut_age", negative=True)
        age = age[sample.unit_codes] if sample.recurrent else age
    elif cut_age is not None:
        age = span(fit, cut_age, "cut_age")
    back = last if cut_back is None else span(fit, cut_back, "cut_back")
    shows_ends = sample.ends() is not None
    if end is not None:
        if shows_ends:
            raise Refusal("A repair log already shows each machine's end of observation")
        columns = aligned(sample.index, fit.settings.time_unit, end=end)
        ends = columns.numbers("end")
        columns.refuse(ends < sample.time * (1 - ROUND_OFF), "end", "is before the row's own age")
    elif not shows_ends and age is None:
        if cut_back is not None:
            problem = "needs to know when each item's observation was to end, which a failure hides"
            raise Refusal(problem, "pass $end, or use $cut_age", "cut_back")
        age = usual_cut(sample)
    earlier = cut_sample(sample, age, back if age is None else None, ends)
    if not len(earlier.roster.known):
        raise Refusal("No item was in service at the cut", "choose an earlier one")
    if not earlier.sample.n_failures:
        raise Refusal("No failure came before the cut", "choose a later one")
    return earlier
