"""Read the arguments of a question, in the terms of one fit."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.prediction.backtest import NO_LIMIT
from compound_survival.prediction.counts import AfterFailure
from compound_survival.prediction.forecast import Question
from compound_survival.results.fit import Fit
from compound_survival.results.horizons import Horizons
from compound_survival.sample import Column, Roster, Sample, read_times
from compound_survival.sample.calendar import Dates
from compound_survival.sample.columns import aligned, listing
from compound_survival.sample.roster import joined, new_items, other_items, own_items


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
    """One positive length of time. On a calendar of the ages' own unit, also that up to a date."""
    calendar = fit.sample.calendar
    calendar = calendar if calendar and calendar.time_unit else None
    times = Horizons.read(calendar, fit.settings.time_unit, value, name=name).times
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


def horizons(fit: Fit, given: Column, periods: Any, freq: Any, name: str = "horizons") -> Horizons:
    """How far ahead to look."""
    return Horizons.read(fit.sample.calendar, fit.settings.time_unit, given, periods, freq, name)


def question(fit: Fit, times: Floats, after: AfterFailure | None, cumulative: bool) -> Question:
    """What a forecast asks, whatever its items."""
    sample, family = fit.sample, fit.rule.family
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


def roster(
    fit: Fit,
    in_service: Column,
    items: Any,
    after: AfterFailure,
    shipments: pd.DataFrame | None = None,
) -> Roster:
    """The items in service, the fit's own or another fleet, and any that are to join them."""
    sample, family = fit.sample, fit.rule.family
    survivor = "repaired" not in (after, sample.after_failure)
    options = family.negative, fit.settings.time_unit, survivor
    if family.discrete and sample.has_ages:
        raise Refusal(f"The {family.name} family describes counts, which have no life left")
    if items is None:
        found = own_items(sample, in_service, renewed=after == "replaced")
        if shipments is not None:
            found = joined(found, other_items(sample, shipments, *options))
    elif in_service is None:
        found = other_items(sample, items, *options, shipments)
    else:
        raise Refusal("The items are given twice", "give $in_service or $items, not both")
    if not len(found.known) and found.unseen is None:
        problem = "No item is in service. By default the censored rows are"
        raise Refusal(problem, "say which rows are with $in_service")
    return found


def at_pace(fit: Fit, items: Roster, exposure: Column, in_service: Column, *, own: bool) -> Roster:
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
    if np.isscalar(exposure) and in_service is None and sample.n_units < len(sample):
        raise Refusal(
            "is one number, but units have several rows, which may be past periods or parts",
            "mark the rows that go on with $in_service, or give each row its own value",
            "exposure",
        )
    if isinstance(exposure, pd.Series) and _is_by_unit(exposure, sample):
        shares = exposure.loc[sample.unit_index].to_numpy() / np.maximum(sample.by_unit(1.0), 1)
        exposure = shares[sample.unit_codes]
    pace = aligned(items.index, exposure=exposure).numbers("exposure")
    pace = np.append(pace, np.ones(items.n_rows - len(pace)))
    return replace(items, known=replace(known, count=known.count * pace[known.row]))


def _is_by_unit(values: pd.Series, sample: Sample) -> bool:
    """Whether a Series is labelled by the units, and not by the rows."""
    units, index = sample.unit_index, values.index
    named = index.name is not None and index.name == units.name
    complete = len(index) == len(units) and bool(units.isin(index).all())
    return complete and (named or not index.isin(sample.index).all() or len(index) != len(sample))


def each_item(fit: Fit, items: Roster, name: str, given: Column, default: float) -> Floats:
    """An argument with one value for all items or one for each, else as their table has it."""
    if given is None:
        return items.column(name, default)
    size, listed = len(items.index), pd.api.types.is_list_like(given)
    own = aligned(items.index, fit.settings.time_unit, **{name: given}).ages(name, blank=np.inf)
    if np.isinf(own).any() and (name != "max_age" or pd.isna(np.asarray(given)).any()):
        raise Refusal("is missing or infinite", "give a number for every item", name)
    values = items.column(name, default if listed else own[0])
    values[:size] = own
    if np.isnan(values).any():
        raise Refusal("has no value for the shipments", f'give them a column "{name}"', name)
    return values


def limited(fit: Fit, items: Roster, max_age: Column) -> Roster:
    """The items, with any age past which their failures do not count."""
    default = fit.sample.max_age if max_age is None else np.nan
    limits = each_item(fit, items, "max_age", max_age, default)
    if np.isinf(limits).all():
        return items
    fit.require_ages("max_age")
    return items.with_values(limit=np.minimum(limits, NO_LIMIT))


def in_use(fit: Fit, items: Roster, usage: Column, *, on_calendar: bool, own: bool) -> Roster:
    """The items with their rates of use: those given or, on the calendar, those of the fit."""
    sample, calendar = fit.sample, fit.sample.calendar
    known = sample.usage if on_calendar else None
    listed = items.table is not None and "usage" in items.table and (on_calendar or not calendar)
    if usage is None and known is None and not listed:
        return items
    day = calendar.day if isinstance(calendar, Dates) else 1.0
    rates, typical = np.full(items.n_rows, np.nan), 1.0
    if usage is not None or listed:
        rates = each_item(fit, items, "usage", usage, np.inf) / day
        typical = float(np.mean(rates[np.isfinite(rates)])) if usage is not None else typical
    if usage is None and known is not None:
        typical = float(np.average(known, weights=sample.weights))
        if own:
            rates[sample.item_of_row] = known
    return items.with_values(usage=np.where(np.isfinite(rates), rates, typical))
