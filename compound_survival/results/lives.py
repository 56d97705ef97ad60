"""Whole lives of new items, laid out by the user's own labels: summaries and replacement."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from compound_survival.arrays import (
    TINY,
    Floats,
    Ints,
    check_table_size,
    compact,
    max_by,
    one_of_each,
)
from compound_survival.errors import Refusal
from compound_survival.posterior import Competing, Hazards, Predictive
from compound_survival.prediction import curves, fleet
from compound_survival.prediction.ages import Mesh, end_of_bulk
from compound_survival.prediction.curves import WORK, SetHazards
from compound_survival.prediction.forecast import Part
from compound_survival.prediction.life_summary import Lives, Summariser
from compound_survival.prediction.replacement import Policy, Replacement
from compound_survival.results import arguments as read
from compound_survival.results.fit import Fit
from compound_survival.results.modes import ModesFit, for_each_mode, level_and_mode, with_modes
from compound_survival.sample import Column, Items, Sample
from compound_survival.sample.columns import read_times
from compound_survival.sample.roster import new_items

_CURVE_WORK = 500  # So many scenarios × cohorts × atoms cost about as much as one more curve.
_SET_CELLS = 32 * 100 * 4  # A set's scenarios × ages, in a few tables.


class Curves(NamedTuple):
    """Cumulative hazards: the estimates as curves × ages, and draws as curves × draws × ages."""

    estimate: Floats
    draws: Floats


T = TypeVar("T", Lives, Policy, Curves)


def life_summary(fit: Fit, b: Column, by: Any, units: Any, alpha: float | None) -> pd.DataFrame:
    """The table of `Results.life_summary`."""
    alpha = fit.settings.alpha if alpha is None else read.probability(alpha, "alpha")
    percents = pd.unique(read_times(b, "b")) if np.size(b) and b is not None else np.zeros(0)
    if ((percents <= 0) | (percents >= 100)).any():
        raise Refusal(f"must hold percentages between 0 and 100, not {b!r}", argument="b")
    names = [*(f"B{p:.10g}" for p in percents), "mean life", "shape", "characteristic life"]

    def table(own: Fit, level: Hashable, _: Hashable) -> pd.DataFrame:
        lives, labels = _summaries(own, level, units, percents / 100, alpha)
        columns = {name: values.ravel() for name, values in lives._asdict().items()}
        return pd.DataFrame(columns, _crossed(labels, pd.Index(names, name="quantity")), copy=False)

    return _by(fit, by, units, "a life summary", table)


def _summaries(
    fit: Fit, level: Hashable, units: Any, failed: Floats, alpha: float
) -> tuple[Lives, pd.Index | None]:
    rows, negative = _lifetimes(fit), fit.rule.family.negative

    def summariser(count: int) -> Summariser:
        return Summariser(Mesh.of(rows, count, negative), rows, failed, alpha)

    def of_items(part: Part, oldest: Floats) -> Lives:
        check_table_size(len(part.items), 4 * (len(failed) + 3), "name fewer with $units")
        mean = part.posterior.predictive(part.items, "mean", work=WORK)
        drawn = _as_seen(part.posterior).predictive(part.items, work=WORK, smooth=True)
        return summariser(len(mean.cohorts)).of_items(mean, drawn, oldest)

    if level == "unit":
        return _each_unit(fit, units, of_items)
    sets, labels = _sets(fit, rows, level)
    # Totals have no risk sets, and in groups no one prior either, so their rows stand for them.
    whole = labels is None and (rows.has_ages or not rows.levels)
    predictive = _predictive(fit, rows, whole)
    mesh = Mesh.of(rows, max(sets.max() + 1, predictive.chances.size // _CURVE_WORK), negative)
    plug_in = bool(predictive.weights[0])
    if whole:
        mean, found = _fleet_hazards(fit, predictive, rows, mesh.ages, first=True)
    else:
        found = SetHazards.of_rows(predictive, rows, sets, mesh.ages)
        some = found.by_scenario[:, :1] if plug_in else found.by_scenario[:, 1:]
        mean = curves.averaged(some, np.full(some.shape[1], 1 / some.shape[1]))
    counts = predictive.items.count
    never = float(np.sum(predictive.never_fails * counts) / counts.sum())
    summary = Summariser(mesh, rows, failed, alpha, never)
    return summary.of_sets(found, mean, plug_in, _oldest(fit, rows, sets)), labels


def _is_of_the_prior(fit: Fit) -> bool:
    """Whether the fleet's curve is a new unit's, as in `Fit.cumulative_hazard`."""
    return not fit.sample.has_ages or fleet.is_plain(fit.sample)


def _predictive(fit: Fit, rows: Sample, whole: bool) -> Predictive:
    """That of some rows as new items, or of one new unit if it stands for the `whole` fleet."""
    if whole and _is_of_the_prior(fit):
        zero = np.zeros(1, dtype=np.intp)
        item = Items(zero, zero, np.zeros(1), np.ones(1))
        return _as_seen(fit.newcomer).predictive(item, work=WORK)
    return _as_seen(fit.hazards("a life")).predictive(rows.as_items(0 * rows.time), work=WORK / 2)


def _fleet_hazards(
    fit: Fit, predictive: Predictive, rows: Sample, ages: Floats, first: bool
) -> tuple[Floats, SetHazards]:
    """The estimate of the fleet's curve, as 1 × ages, and its scenarios."""
    estimate = fit.cumulative_hazard(ages, first)[None]
    if _is_of_the_prior(fit):
        return estimate, SetHazards.of_one_item(predictive, ages)
    found = SetHazards.of_rows(predictive, rows, np.zeros(len(rows), dtype=np.intp), ages)
    if rows.inspected:  # The estimate reads their risk sets more exactly.
        table = found.by_scenario * (estimate + TINY) / (found.by_scenario[:, :1] + TINY)
        found = replace(found, by_scenario=np.maximum.accumulate(table, axis=-1))
    return estimate, found


def _as_seen(hazards: Hazards) -> Hazards:
    """The hazards without the doubt about the next period, which is none about a whole life."""
    return hazards.without_shocks() if isinstance(hazards, Competing) else hazards


def hazard_curves(fit: Fit, ages: Floats, units: Any, first: bool) -> Curves:
    """The curves of `Results.hazard_curves`."""
    _require_lives(fit, "a curve with a band")
    if units is not None:

        def of_items(part: Part, _: Floats) -> Curves:
            drawn = _as_seen(part.posterior).predictive(
                part.items, work=WORK, smooth=True, exact=True
            )
            every = np.arange(len(part.items))
            draws = curves.drawn_hazards(drawn, every, ages, curves.draws_for(1))
            if first:
                return Curves(curves.mean_hazards(drawn, every, ages), draws)
            weights = drawn.chances * drawn.weights[:, None, None]
            table = curves.atom_hazards(drawn, every, ages)
            return Curves(np.einsum("sck,scka->ca", weights, table), draws)

        return _each_unit(fit, units, of_items)[0]
    rows = _lifetimes(fit) if first else fit.sample
    # The mix at risk must be followed from birth, whatever ages are asked for.
    mesh = np.union1d(ages, Mesh.of(rows, len(ages), fit.rule.family.negative).ages)
    mesh, predictive = mesh[mesh <= ages.max()], _predictive(fit, rows, whole=True)
    estimate, found = _fleet_hazards(fit, predictive, rows, mesh, first)
    asked = np.searchsorted(mesh, ages)
    return Curves(estimate[:, asked], found.draws(slice(1), curves.draws_for(1))[..., asked])


def replacement_age(
    fit: Fit, planned_cost: float, failure_cost: Any, by: Any, units: Any, after_failure: str | None
) -> pd.DataFrame:
    """The table of `Results.replacement_age`."""
    planned, costs = _cost(planned_cost, "planned_cost"), _failure_costs(fit, failure_cost)
    if after_failure not in (None, "replaced", "repaired"):
        problem = f'must be "replaced" or "repaired", not {after_failure!r}'
        raise Refusal(problem, argument="after_failure")
    repaired = after_failure == "repaired" or (after_failure is None and fit.sample.recurrent)
    if fit.sample.time.min() < 0:
        raise Refusal("Some of the fitted values are negative, so they are no ages to replace at")

    def table(own: Fit, level: Hashable, mode: Hashable) -> pd.DataFrame:
        prices = costs if own is fit else costs[[with_modes(fit, "").labels.get_loc(mode)]]
        policy, labels = _policies(own, level, units, planned, prices, repaired)
        index = pd.Index(["fleet"]) if labels is None else labels.copy()
        return pd.DataFrame(policy._asdict(), index, copy=False)

    found = _by(fit, by, units, "a replacement age", table)
    return found.droplevel(-1) if found.index.names == ["mode", None] else found


def _policies(
    fit: Fit, level: Hashable, units: Any, planned: float, prices: Floats, repaired: bool
) -> tuple[Policy, pd.Index | None]:
    sample = fit.sample

    def question(hazards: Hazards, items: Items, new_units: bool = False) -> Replacement:
        if isinstance(hazards, Competing):
            hazards = hazards.weighing(prices / prices.max())
        predictive = hazards.predictive(items, "mean", work=WORK / 2)
        mesh = Mesh.of(sample, predictive.chances.size // _CURVE_WORK + 1)
        return Replacement(predictive, mesh, planned, prices.max(), repaired, new_units)

    if level == "unit":
        return _each_unit(fit, units, lambda part, oldest: question(*part[:2]).of_items(oldest))
    sets, labels = _sets(fit, sample, level)
    last, oldest = ~sample.continued, _oldest(fit, sample, sets)
    items = sample.as_items(np.zeros(len(sample)))
    if not sample.has_ages:
        items = replace(items, count=sample.weights * sample.time)
    items, sets = items.take(last), sets[last]
    if sample.one_item_each:
        asked = question(fit.newcomer, replace(items, unit=0 * items.unit), new_units=True)
    else:
        asked = question(fit.hazards("a replacement age"), items)
    return asked.of_sets(sets, oldest), labels


def _cost(value: Any, name: str) -> float:
    if isinstance(value, bool) or (cost := read.number(value, name)) <= 0:
        raise Refusal(f"must be a positive number, not {value!r}", argument=name)
    return cost


def _failure_costs(fit: Fit, given: Any) -> Floats:
    """The cost of a failure by each cause."""
    if not isinstance(given, Mapping | pd.Series):
        count = len(fit.fits) if isinstance(fit, ModesFit) else 1
        return np.full(count, _cost(given, "failure_cost"))
    return np.array([_cost(v, "failure_cost") for v in for_each_mode(fit, given, "failure_cost")])


def _require_lives(fit: Fit, wanted: str) -> None:
    fit.hazards(wanted)
    if (family := fit.rule.family).discrete and fit.sample.has_ages:
        raise Refusal(f"The {family.name} family describes counts, and {wanted} needs lifetimes")


def _lifetimes(fit: Fit) -> Sample:
    """The fitted rows, and of a repair log those up to each first failure."""
    return fit.sample.first_failures() if fit.sample.recurrent else fit.sample


def _by(
    fit: Fit,
    by: Any,
    units: Any,
    wanted: str,
    table: Callable[[Fit, Hashable, Hashable], pd.DataFrame],
) -> pd.DataFrame:
    """The `table` of a fit at the level that `by` names, or those of its modes."""
    _require_lives(fit, wanted)
    level, place = level_and_mode(fit, by)
    if units is not None:
        if level not in (None, "unit"):
            raise Refusal("picks units, and not groups", "leave it out, or $by", "units")
        level = "unit"
    if place is None:
        return table(fit, level, None)
    modes = with_modes(fit, 'by="mode"')
    tables = [table(own, level, label) for own, label in zip(modes.fits, modes.labels, strict=True)]
    joined = pd.concat(tables, keys=modes.labels, names=["mode"])
    if not place:
        return joined
    each = tables[0].index
    size = len(each.levels[1]) if isinstance(each, pd.MultiIndex) else 1
    order = np.arange(len(joined)).reshape(len(tables), -1, size).swapaxes(0, 1).ravel()
    return joined.iloc[order].swaplevel(0, 1)


def _sets(fit: Fit, rows: Sample, level: Hashable) -> tuple[Ints, pd.Index | None]:
    """Each row's position among the labels of a level, or else one set of them all."""
    if level is None:
        return np.zeros(len(rows), dtype=np.intp), None
    codes = rows.stratum
    if rows.groups is not None and level in fit.level_names:
        codes = rows.groups[:, fit.level_names.index(level)]
    assert codes is not None
    sets, count = compact(codes)
    check_table_size(count, _SET_CELLS, "ask for the fleet, or for some $units")
    return sets, fit.levels[level][codes[one_of_each(sets, count)]]


def _oldest(fit: Fit, rows: Sample, sets: Ints) -> Floats:
    """The oldest age seen on the curves of each set."""
    ages = np.broadcast_to(fit.oldest(rows.as_items(rows.time)), len(rows))
    if rows.has_ages:
        ages = np.minimum(ages, end_of_bulk(rows))
    return max_by(sets, ages, int(sets.max()) + 1)


def _each_unit(fit: Fit, units: Any, answer: Callable[[Part, Floats], T]) -> tuple[T, pd.Index]:
    """The answers for a new item of each of some units, and their labels."""
    roster = new_items(fit.sample, units, fit.rule.family.negative)
    parts = fit.parts(roster, "a unit's life")
    found = [answer(part, np.broadcast_to(part.oldest, len(part.items))) for part in parts]
    labels = roster.index.to_flat_index().rename(roster.index.name or "unit")
    if len(found) == 1:
        return found[0], labels
    order = np.argsort(np.concatenate([part.items.row for part in parts]))
    return type(found[0])(*(np.concatenate(v)[order] for v in zip(*found, strict=True))), labels


def _crossed(labels: pd.Index | None, quantities: pd.Index) -> pd.Index:
    if labels is None:
        return quantities
    codes, distinct = labels.factorize()
    places = [codes.repeat(len(quantities)), np.tile(np.arange(len(quantities)), len(labels))]
    names = [labels.name, quantities.name]
    return pd.MultiIndex([distinct, quantities], places, names=names, verify_integrity=False)
