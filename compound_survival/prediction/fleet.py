"""The fleet's fitted curve, which estimates what Kaplan-Meier does."""

from typing import NamedTuple

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints, check_table_size, chunks, max_by, sum_by
from compound_survival.posterior import Hazards
from compound_survival.prediction import curves
from compound_survival.sample import Items, Sample
from compound_survival.sample.inspections import at_upper_bounds

_MESH = 200
_STAND_IN = 1e-9  # The weight of all the rows at ages at which none is watched.
_SURVIVORS = 10  # With so many, a unit's oldest row shows how far it was watched.
_WORK = 400_000  # Cohorts × atoms × ages, or scenarios × atoms × ages.


def is_plain(sample: Sample) -> bool:
    """Whether the rows are a draw from the prior, so that the fleet's curve is its marginal."""
    windows = sample.entry is not None and not sample.selected
    return sample.one_lifetime_each and sample.design is None and not (windows or sample.levels)


def marginal_hazard(newcomer: Hazards, sample: Sample, times: Floats) -> Floats:
    """−log of the survival of a unit drawn from the prior, at the average effects."""
    zero, unseen = np.zeros(1, dtype=np.intp), np.array([list(map(len, sample.levels))])
    item = Items(zero, zero, np.zeros(1), np.ones(1), groups=unseen if sample.levels else None)
    predictive = newcomer.predictive(item, "mean", scenarios=64)
    return predictive.survival(times, zero.repeat(len(times)), aged=False).hazard


def risk_set_hazard(posterior: Hazards, sample: Sample, times: Floats, negative: bool) -> Floats:
    """The cumulative hazard that averages posterior hazards over each risk set.

    Where no row is at risk, all the rows stand in, each by its chance of lasting so long.
    """
    ages = at_upper_bounds(sample).time[sample.weights > 0]
    low, high = ages.min(), ages.max()
    parts = [times, np.linspace(low, high, _MESH)]
    if not negative:
        parts += [np.zeros(1), np.geomspace(max(low, 1e-9 * high), high, _MESH)]
        parts += [low * np.geomspace(1e-4, 1, _MESH // 10)] * sample.inspected
    mesh = np.unique(np.concatenate(parts))
    if sample.inspected:
        return np.asarray(
            _expected_risk_sets(posterior, sample, mesh)[np.searchsorted(mesh, times)]
        )
    items, one = sample.as_items(0 * sample.time), np.zeros(len(sample), dtype=np.intp)
    predictive = posterior.predictive(items, "central", work=_WORK / len(mesh))
    check_table_size(len(predictive.cohorts), 8 * len(mesh), "ask for fewer times at once")
    hazard = curves.SetHazards.of_rows(predictive, sample, one, mesh).by_scenario[0, 0]
    return np.asarray(hazard[np.searchsorted(mesh, times)])


def _expected_risk_sets(posterior: Hazards, sample: Sample, mesh: Floats) -> Floats:
    """The same where inspections hide who was at risk, so each row counts by its chance to be.

    The hazard is of the causes by their worth.
    """
    rows, size = sample.take(~sample.continuing), len(mesh)
    predictive = posterior.predictive(rows.as_items(0 * rows.time), "central", work=_WORK / size)
    count = len(predictive.cohorts)

    def passing(ages: Floats) -> Floats:
        """Ages × cohorts: the weight of the rows whose own age comes just before each."""
        cells = np.searchsorted(mesh, ages) * count + predictive.cohort
        return sum_by(cells, rows.weights, (size + 1) * count).reshape(-1, count)[:-1]

    entering = passing(np.full(len(rows), -np.inf) if rows.entry is None else rows.entry)
    entering[0] += _STAND_IN * predictive.cohorts.count
    leaving = passing(_ends_of_watch(sample)[~sample.continuing]).cumsum(axis=0)
    watched = np.maximum(1 - leaving / (entering.cumsum(axis=0) + TINY), _STAND_IN)
    lasting = predictive.chances * entering[0, :, None]
    steps, before = np.zeros(size), [np.zeros(1)] * 2
    for place, age in enumerate(mesh):
        now = predictive.worth_hazards(np.full(count, age), aged=False)[:2]
        rise, counted = (np.maximum(new - old, 0.0) for new, old in zip(now, before, strict=True))
        at_risk, before = lasting * watched[max(place - 1, 0), :, None] + TINY, now
        lost, kept = at_risk * -np.expm1(-rise), np.exp(-np.minimum(rise, 30.0))
        share = np.vdot(lost, counted / (rise + TINY)) / (lost.sum() + TINY)
        steps[place] = share * np.log1p(lost.sum() / np.vdot(at_risk, kept))
        lasting = lasting * kept + predictive.chances * entering[place, :, None] * (place > 0)
    return np.cumsum(steps)


def _ends_of_watch(sample: Sample) -> Floats:
    """The age to which each row was to be watched, where its own fate does not hide that."""
    if (ends := sample.ends()) is not None:
        return np.maximum(ends, at_upper_bounds(sample).time)
    running = sample.by_unit(1 - sample.events)
    oldest = max_by(sample.unit_codes, at_upper_bounds(sample).time, sample.n_units)
    known = (running >= _SURVIVORS) & (sample.unit is not None)
    return np.where(known, oldest, np.inf)[sample.unit_codes]


def expected_failures(posterior: Hazards, sample: Sample, mesh: Floats) -> Floats:
    """The failures that the fit expects among the rows at risk, up to each age from the last."""
    table, cohort, factor = row_hazards(posterior, sample, mesh)
    rates = curves.at_risk(sample, mesh, sample.row_weights * factor, cohort)
    return np.asarray((rates * np.diff(table, prepend=0.0)).sum(axis=0))


class RowHazards(NamedTuple):
    """Cumulative hazards as cohorts × ages, and each row's cohort and hazard over that one's."""

    table: Floats
    cohort: Ints
    factor: Floats


def row_hazards(posterior: Hazards, sample: Sample, mesh: Floats) -> RowHazards:
    """The rows' posterior mean cumulative hazards at some ages."""
    predictive = posterior.predictive(
        sample.as_items(0 * sample.time), "central", work=_WORK / len(mesh)
    )
    count = len(predictive.cohorts)
    check_table_size(count, 4 * len(mesh), "ask for fewer times at once")
    rows = np.arange(count).repeat(len(mesh))
    ages = np.tile(mesh, count)
    hazards = np.empty(count * len(mesh))
    for part in chunks(len(rows), predictive.chances.shape[-1]):
        hazards[part] = predictive.expect(
            predictive.hazards(ages[part], rows[part], aged=False), rows[part]
        )
    factor = predictive.relative(np.full(count, np.median(sample.time)), aged=False)
    return RowHazards(hazards.reshape(count, -1), predictive.cohort, factor)
