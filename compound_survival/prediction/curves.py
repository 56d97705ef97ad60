"""Cumulative hazards from birth, with their doubt: of new items, and of whole sets of rows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import constants, sparse, special

from compound_survival.arrays import (
    TINY,
    Bools,
    Floats,
    Ints,
    chunks,
    compact,
    max_by,
    one_of_each,
    sum_by,
    summing,
)
from compound_survival.posterior import CERTAIN, Predictive
from compound_survival.prediction.ages import Mesh
from compound_survival.sample import Sample

WORK = 100_000
"""Scenarios × cohorts × atoms. Each is then worked out at a hundred ages or more."""
LEAST_RATIO = 0.1
"""Of an item's hazard to its cohort's, where the item's lives are scaled from the cohort's."""

LEAST_POWER = 0.1
"""Of age in a cumulative hazard, there too. A flat stretch would scale lives without end."""

_FEWEST_DRAWS, _MOST_DRAWS = 128, 1024  # With 128, a 95% interval's width errs by about 3%.
_DRAWS = 40_000  # For all the curves together, within those limits.
_FEW_UNITS = 20  # More than so many alike stand for the whole of their posterior.


def atom_hazards(predictive: Predictive, cohorts: Ints, ages: Floats) -> Floats:
    """Scenarios × some cohorts × atoms × ages."""
    table = predictive.hazards(np.tile(ages, len(cohorts)), cohorts.repeat(len(ages)), aged=False)
    return table.reshape(len(table), len(cohorts), len(ages), -1).swapaxes(2, 3)


def averaged(hazards: Floats, weights: Floats) -> Floats:
    """−log of the mean survival, over the last axis but one."""
    failing = (weights[..., None, :] @ -np.expm1(-np.minimum(hazards, CERTAIN)))[..., 0, :]
    return _hazard_of(failing)


def _hazard_of(failing: Floats) -> Floats:
    return np.asarray(-np.log1p(-np.minimum(failing, 1 - 1e-16)))


def in_runs(predictive: Predictive, ages: int) -> list[Ints]:
    """The cohorts, in runs whose tables at so many ages fit in the cache."""
    every = np.arange(len(predictive.cohorts))
    return [every[run] for run in chunks(len(every), predictive.chances[:, 0].size * ages)]


def scenario_hazards(predictive: Predictive, ages: Floats) -> Floats:
    """Scenarios × cohorts × ages, with each cohort's θ averaged over."""
    tables = [
        averaged(atom_hazards(predictive, run, ages), predictive.chances[:, run])
        for run in in_runs(predictive, len(ages))
    ]
    return np.concatenate(tables, axis=1)


def mean_hazards(predictive: Predictive, cohorts: Ints, ages: Floats) -> Floats:
    """Some cohorts × ages: −log of the survival averaged over the posterior."""
    hazard = predictive.survival(np.tile(ages, len(cohorts)), cohorts.repeat(len(ages)), aged=False)
    return hazard.hazard.reshape(len(cohorts), -1)


def stretches(predictive: Predictive, mesh: Mesh, places: Floats) -> Floats:
    """How far along a mesh's scale each item lags its cohort, near a place for each cohort."""
    if predictive.is_exact:
        return np.zeros(len(predictive.items))
    places, step = np.clip(places, *mesh.places[[0, -1]]), float(np.median(np.diff(mesh.places)))
    near, far = (
        predictive.typical_hazard(mesh.age_at(places + side), aged=False) + TINY
        for side in (-step, step)
    )
    slopes = np.maximum(np.log(far / near), LEAST_POWER * step) / (2 * step)
    ratios = np.maximum(predictive.relative(mesh.age_at(places), aged=False), LEAST_RATIO)
    return np.asarray(-np.log(ratios) / slopes[predictive.cohort])


def draws_for(curves: int) -> int:
    """How many draws each of so many curves gets."""
    return int(np.clip(_DRAWS / curves, _FEWEST_DRAWS, _MOST_DRAWS))


def _levels(scenarios: int, draws: int, step: float = constants.golden) -> Floats:
    """Probabilities as scenarios × picks, evenly spread within each scenario and over all."""
    picks = -(-draws // scenarios)
    ranks = np.argsort(np.argsort(np.arange(scenarios) * step % 1))
    return np.asarray((np.arange(picks) + (ranks[:, None] + 0.5) / scenarios) / picks)


def drawn_hazards(
    predictive: Predictive, cohorts: Ints, ages: Floats, draws: int, *, central: bool = False
) -> Floats:
    """Some cohorts × equally likely draws × ages, from the `central` scenario or the others."""
    *others, last = predictive.causes
    scenarios = slice(1 if central else None)
    chances = predictive.chances[scenarios, cohorts]
    chances = chances.reshape(*chances.shape[:2], -1, last.theta.shape[-1])
    count, first = len(chances), 0 if central else 1
    total: Floats | float = 0.0
    stop, item = np.tile(ages, len(cohorts)), np.arange(len(cohorts)).repeat(len(ages))
    for causes, own, step in (
        ([last], chances.sum(axis=2), constants.golden),
        (others, chances.sum(axis=3), np.sqrt(2)),
    ):
        if not causes:
            continue
        levels = _levels(count - first, draws, step)[np.arange(count) - first]
        if causes is others:  # Paired in order, the causes' rates would rise and fall together.
            levels = np.random.default_rng(0).permuted(levels, axis=1)
        thetas = _quantiles([cause.theta[scenarios, cohorts] for cause in causes], own, levels)
        for cause, theta in zip(causes, thetas, strict=True):
            curve = cause.curve[cohorts][item]
            total = total + cause.baselines.between(theta[:, item], None, stop, curve)[first:]
    table = np.reshape(total, (count - first, len(cohorts), len(ages), -1))
    return table.transpose(1, 0, 3, 2).reshape(len(cohorts), -1, len(ages))


def _quantiles(thetas: list[Floats], chances: Floats, levels: Floats) -> list[Floats]:
    """Values between shared atoms, at each scenario's levels of their distribution."""
    order = np.argsort(np.sum(thetas, axis=0), axis=-1)
    chances = np.take_along_axis(chances, order, -1)
    width, ends = chances.shape[-1], chances.cumsum(axis=-1)
    middles = special.ndtri(np.clip(ends - chances / 2, 1e-9, 1 - 1e-9))
    scores = special.ndtri(levels)[:, None]
    above = np.minimum((middles[..., None, :] < scores[..., None]).sum(axis=-1), width - 1)
    below = np.maximum(above - 1, 0)
    low, high = (np.take_along_axis(middles, v, -1) for v in (below, above))
    share = np.clip((scores - low) / (high - low + TINY), 0.0, 1.0)
    values = []
    for theta in thetas:
        theta = np.take_along_axis(theta, order, -1)
        low, high = (np.take_along_axis(theta, v, -1) for v in (below, above))
        # A rate of zero is a real atom, and stands for no values around it.
        past = levels[:, None] > np.take_along_axis(ends, below, -1)
        values.append(low + np.where(low == 0, past, share) * (high - low))
    return values


@dataclass(frozen=True, eq=False)
class SetHazards:
    """The cumulative hazards of some sets of rows.

    Attributes
    ----------
    by_scenario
        Sets × scenarios × ages.
    spread
        Sets × ages: the standard deviation of their log within a scenario, from doubt about the
        sets' own units.
    """

    by_scenario: Floats
    spread: Floats

    @classmethod
    def of_one_item(cls, predictive: Predictive, ages: Floats) -> Self:
        """The curve of all the units that one new unit stands for."""
        return cls(scenario_hazards(predictive, ages).swapaxes(0, 1), np.zeros((1, len(ages))))

    @classmethod
    def of_rows(cls, predictive: Predictive, rows: Sample, sets: Ints, ages: Floats) -> Self:
        """Hazards averaged over each set's rows at risk, which is what Kaplan-Meier estimates.

        At ages where none is at risk all stand in, each by its chance of lasting so long.

        Parameters
        ----------
        predictive
            Of the rows as new items.
        sets
            Each row's set, as a code from zero.
        ages
            Increasing, and close enough for the mix at risk to change little between them.
        """
        pairs = _Pairs.of(sets, predictive.cohort)
        typical = np.median(rows.time[:: len(rows) // 1000 + 1])
        factor = predictive.relative(np.full(len(predictive.cohorts), typical), aged=False)
        sharing = _sharing(rows, pairs) if len(predictive.weights) > 1 else np.zeros(1)
        few = max_by(pairs.cohort, sharing, len(predictive.cohorts)) > 1 / _FEW_UNITS
        means, lasting, variation = _cohort_hazards(predictive, ages, few)
        sizes = rows.weights * (~rows.continuing if rows.has_ages else rows.time) + TINY
        members = (pairs.sum(sizes) / sum_by(sets, sizes, 0)[pairs.owner])[:, None]
        if rows.recurrent:
            whole = pairs.in_sets(members, means)
        else:
            whole = _hazard_of(pairs.in_sets(members, -np.expm1(-lasting)))
        weights, rises = rows.weights * rows.has_ages, np.diff(means, prepend=0.0)
        counts = at_risk(rows, ages, weights, sets)
        empty = counts < 1e-9 * rows.weights[rows.weights > 0].min()
        shares = at_risk(rows, ages, weights * factor, pairs.code)
        shares = np.where(empty[pairs.owner], members, shares / (counts + empty)[pairs.owner])
        steps = np.where(empty[:, None], np.diff(whole, prepend=0.0), pairs.in_sets(shares, rises))
        spread = np.zeros(counts.shape)
        if len(means) > 1:
            parts = np.cumsum(shares * np.minimum(rises[0, pairs.cohort], CERTAIN), axis=1)
            variances = (parts * variation[pairs.cohort]) ** 2 * sharing[:, None]
            spread = np.log1p(pairs.tally @ variances / ((pairs.tally @ parts) ** 2 + TINY)) ** 0.5
        return cls(np.maximum(steps, 0.0).cumsum(axis=-1), spread)

    def draws(self, sets: slice, draws: int, *, central: bool = False) -> Floats:
        """Some sets × equally likely draws × ages, from the `central` scenario or the others."""
        table = self.by_scenario[sets, :1] if central else self.by_scenario[sets, 1:]
        if not self.spread.any():
            return table
        scores = special.ndtri(_levels(table.shape[1], draws))[..., None]
        spread = self.spread[sets, None, None]
        moved = table[:, :, None] * np.exp(spread * (scores - spread / 2))
        return np.maximum.accumulate(moved.reshape(len(table), -1, table.shape[-1]), axis=-1)


class _Pairs(NamedTuple):
    """The rows of one set and one cohort. `tally` sums a table of pairs within their sets."""

    code: Ints
    owner: Ints
    cohort: Ints
    tally: sparse.csc_array

    @classmethod
    def of(cls, sets: Ints, cohorts: Ints) -> Self:
        code, count = compact(sets, cohorts)
        example = one_of_each(code, count)
        return cls(code, sets[example], cohorts[example], summing(sets[example], sets.max() + 1))

    def sum(self, values: Floats) -> Floats:
        return sum_by(self.code, values, len(self.owner))

    def in_sets(self, weights: Floats, table: Floats) -> Floats:
        """Sets × scenarios × ages, from pairs' weights and scenarios × cohorts × ages."""
        return np.stack([self.tally @ (weights * own[self.cohort]) for own in table], axis=1)


def _sharing(rows: Sample, pairs: _Pairs) -> Floats:
    """For each pair, 1 over the number of independent units that its rows' errors amount to."""
    # A row that has only just started still counts where all the rows stand in.
    times = np.abs(rows.at_risk)
    exposure = rows.weights * np.maximum(times, times.mean() / 10) + TINY**0.25
    unit = compact(rows.unit_codes, pairs.owner[pairs.code])[0]
    copies = np.maximum(rows.weights, 1) if rows.unit is None else 1.0
    together = pairs.sum(exposure * sum_by(unit, exposure, 0)[unit] / copies)
    return np.asarray(together / pairs.sum(exposure) ** 2)


def _cohort_hazards(
    predictive: Predictive, ages: Floats, few: Bools
) -> tuple[Floats, Floats, Floats]:
    """Mean hazards and −log survival as scenarios × cohorts × ages, and the central variation.

    For a cohort of `few` units, each later scenario's survival is at one draw of θ. A slight chance
    that such a unit never fails is then a doubt, and no share of every scenario's items.
    """
    means, lasting = np.empty((2, *predictive.chances.shape[:2], len(ages)))
    variation, (unit, count) = np.empty(means.shape[1:]), compact(predictive.cohorts.unit)
    levels = (np.arange(len(means) - 1) + 0.5) / max(len(means) - 1, 1)
    levels = np.random.default_rng(0).permuted(np.tile(levels[:, None], count), axis=0)[:, unit]
    for run in in_runs(predictive, len(ages)):
        table = np.minimum(atom_hazards(predictive, run, ages), 1e100)
        chances = predictive.chances[:, run]
        means[:, run] = (chances[:, :, None] @ table)[:, :, 0]
        atom = (chances[1:].cumsum(axis=-1)[..., :-1] < levels[:, run, None]).sum(axis=-1)
        lasting[1:, run] = np.take_along_axis(table[1:], atom[..., None, None], 2)[:, :, 0]
        lasting[0, run], many = averaged(table[0], chances[0]), ~few[run]
        lasting[1:, run[many]] = averaged(table[1:, many], chances[1:, many])
        errors = table[0] / (means[0, run, None] + TINY) - 1
        variation[run] = np.sqrt((chances[0, :, None] @ np.minimum(errors, 1e100) ** 2)[:, 0])
    return means, lasting, variation


def at_risk(rows: Sample, ages: Floats, weights: Floats, sets: Ints | None = None) -> Floats:
    """Sets × ages: the mean weight at risk, up to each age from the last. By default, one set."""
    sets = np.zeros(len(rows), dtype=np.intp) if sets is None else sets
    size, count = len(ages), int(sets.max()) + 1
    table = np.zeros((count, size))
    for ends, sign in ((rows.time, 1), (rows.entry, -1)):
        if ends is not None:
            place = np.interp(ends, ages, np.arange(1.0, size + 1))
            whole = place.astype(np.intp)
            cell, cells = sets * (size + 1) + whole, count * (size + 1)
            ending = sum_by(cell, weights, cells).reshape(count, -1)
            partly = sum_by(cell, weights * (place - whole), cells).reshape(count, -1)
            table += sign * (np.cumsum(ending[:, :0:-1], axis=1)[:, ::-1] + partly[:, :-1])
    return np.maximum(table, 0.0)
