"""The fleet's fitted curve, which estimates what Kaplan-Meier does."""

from typing import NamedTuple

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints, check_table_size, chunks, sum_by
from compound_survival.posterior import Hazards
from compound_survival.prediction import curves
from compound_survival.sample import Items, Sample
from compound_survival.sample.inspections import at_upper_bounds

_MESH = 200
_WORK = 400_000  # Cohorts × atoms × ages, or scenarios × atoms × ages.


def is_plain(sample: Sample) -> bool:
    """Whether the rows are a draw from the prior, so that the fleet's curve is its marginal."""
    windows = sample.entry is not None and not sample.selected
    return sample.one_lifetime_each and sample.design is None and not (windows or sample.levels)


def marginal_hazard(newcomer: Hazards, times: Floats) -> Floats:
    """−log of the survival of a unit drawn from the prior, at the average effects."""
    zero = np.zeros(1, dtype=np.intp)
    item = Items(zero, zero, np.zeros(1), np.ones(1))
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
    rows = sample.take(~sample.continuing)
    predictive = posterior.predictive(
        rows.as_items(0 * rows.time), "central", work=_WORK / len(mesh)
    )
    count, entries = (
        len(predictive.cohorts),
        0 if rows.entry is None else np.searchsorted(mesh, rows.entry),
    )
    joining = sum_by(entries * count + predictive.cohort, rows.weights, (len(mesh) + 1) * count)
    at_risk, steps, before = (
        np.zeros(predictive.chances.shape),
        np.zeros(len(mesh)),
        [np.zeros(1)] * 2,
    )
    # Before anyone has entered, all the rows stand in.
    entering = joining.reshape(-1, count)[:-1] + 1e-9 * np.outer(
        np.arange(len(mesh)) == 0, predictive.cohorts.count
    )
    for place, age in enumerate(mesh):
        now = predictive.worth_hazards(np.full(count, age), aged=False)[:2]
        rise, counted = (np.maximum(new - old, 0.0) for new, old in zip(now, before, strict=True))
        shares = (
            at_risk / at_risk.sum()
            if place
            else predictive.chances * (entering[0] / entering[0].sum())[:, None]
        )
        lost, before = shares * -np.expm1(-rise), now
        if (failing := lost.sum()) > 0:
            lasting = max(np.vdot(shares, np.exp(-rise)), TINY)
            steps[place] = (
                np.log1p(failing / lasting) * np.vdot(lost, counted / (rise + TINY)) / failing
            )
        at_risk = (
            at_risk * np.exp(-np.minimum(rise, 30.0))
            + predictive.chances * entering[place, :, None]
            + TINY
        )
    return np.cumsum(steps)


def expected_failures(posterior: Hazards, sample: Sample, mesh: Floats) -> Floats:
    """The failures that the fit expects among the rows at risk, up to each age from the last."""
    table, cohort, factor = row_hazards(posterior, sample, mesh)
    rates = curves.at_risk(sample, mesh, sample.row_weights * factor, cohort)
    return np.asarray((rates * np.diff(table, prepend=0.0)).sum(axis=0))


def at_risk(sample: Sample, mesh: Floats, weights: Floats) -> Floats:
    """The average weight at risk, up to each age from the last."""
    return np.asarray(curves.at_risk(sample, mesh, weights, np.zeros(len(sample), dtype=int))[0])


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
