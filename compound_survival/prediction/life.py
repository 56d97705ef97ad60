"""The life that each item has left, and the survival curves of new items."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import elementwise

from compound_survival.arrays import Floats, Ints, check_table_size
from compound_survival.methods.bayes import BayesRule
from compound_survival.prediction.cells import EXACT_ITEMS, Cells, with_posteriors
from compound_survival.sample import Items, Roster

_WORK = 3_000_000  # Cells × scenarios × grid points, past which one central scenario serves.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(7)


def _cells(rule: BayesRule, roster: Roster) -> list[tuple[Cells, Items]]:
    count = sum(map(len, roster.parts))
    posterior = rule.posterior
    if count <= EXACT_ITEMS or (not posterior.model.n_effects and count <= 100_000):
        groups = [
            (Cells.of(own, items), items) for own, items in with_posteriors(roster, posterior)
        ]
        size = sum(len(c) * len(c.posterior.shared) * len(c.posterior.theta) for c, _ in groups)
        if size <= _WORK:
            return groups
    return [
        (Cells.of(own.coarse, items), items) for own, items in with_posteriors(roster, rule.central)
    ]


def remaining_life(
    rule: BayesRule, roster: Roster, horizon: float | None, levels: Floats
) -> pd.DataFrame:
    """A row for each item. `levels` are the survival probabilities of further percentiles."""
    tables = []
    for cells, items in _cells(rule, roster):
        posterior = cells.posterior
        never = posterior.table[:, 0] * posterior.grid.has_zero
        scale = _time_scale(rule)
        median = _percentile(cells, 0.5, never, scale)
        table = {"age": items.age, "count": items.count}
        if horizon is not None:
            hazard = cells.hazard(np.full(len(cells), horizon))
            table["failure_probability"] = -np.expm1(-cells.for_items(hazard))
        table["median"] = cells.for_items(median)
        for level in levels:
            table[f"percentile_{level:g}"] = cells.for_items(
                _percentile(cells, level, never, scale)
            )
        if horizon is not None:
            mean = cells.for_items(_restricted_mean(cells, median, horizon))
            table["restricted_mean"] = np.minimum(mean, horizon)
        table["never_fails"] = np.clip(posterior.classes.interpolate(never, items.unit), 0, 1)
        tables.append(pd.DataFrame(table, items.row, copy=False))
    life = tables[0] if len(tables) == 1 else pd.concat(tables).sort_index()
    if (life["count"] == 1).all():
        del life["count"]
    risk = -life["median"] if horizon is None else life["failure_probability"]
    life["rank"] = stats.rankdata(-risk.to_numpy(), "min").astype(np.int64)
    return life.set_axis(roster.index[life.index])


def _time_scale(rule: BayesRule) -> float:
    time = rule.posterior.sample.time
    return float(np.ptp(time) or np.abs(time).max() or 1.0)


def _percentile(cells: Cells, survival: float, never: Floats, scale: float) -> Floats:
    """How much longer each cell lasts with this probability."""
    target = np.log(-np.log(survival))

    def gap(x: Floats, rows: Ints) -> Floats:
        hazard = cells.hazard(
            scale * np.exp(x).ravel(), np.broadcast_to(rows, x.shape).ravel().astype(int)
        )
        return np.asarray(np.log(np.maximum(hazard, 1e-30)) - target).reshape(x.shape)

    result, rows = np.full(len(cells), np.inf), np.flatnonzero(never[cells.classes] < survival)
    if len(rows):
        found = elementwise.bracket_root(gap, -2.0, 2.0, args=(rows,), maxiter=4)
        root = elementwise.find_root(gap, found.bracket, args=(rows,), tolerances={"xatol": 1e-4})
        beyond = np.where(found.f_bracket[1] < 0, np.inf, 0.0)
        result[rows] = np.where(found.success, scale * np.exp(root.x), beyond)
    return result


def _restricted_mean(cells: Cells, median: Floats, horizon: float) -> Floats:
    """The integral of survival, in two panels whose nodes crowd where the curve may be steep."""
    middle, total = np.clip(median, 1e-12 * horizon, horizon), np.zeros(len(cells))
    rest = np.flatnonzero(middle < horizon)
    reach = np.log(horizon / middle[rest])
    for node, weight in zip((_NODES + 1) / 2, _WEIGHTS / 2, strict=True):
        ahead = middle * node**2 * (3 - 2 * node)
        total += weight * middle * 6 * node * (1 - node) * np.exp(-cells.hazard(ahead))
        for low, high in ((0.0, 0.4), (0.4, 1.0)):
            share = low + (high - low) * node
            ahead = middle[rest] * np.exp(reach * share**2)
            slope = weight * (high - low) * 2 * share * reach * ahead
            total[rest] += slope * np.exp(-cells.hazard(ahead, rest))
    return total


def survival_curves(rule: BayesRule, roster: Roster, times: Floats) -> pd.DataFrame:
    """Times × items: the chance that each, from new, outlives each time."""
    check_table_size(len(times), len(roster.index), "name fewer units or times")
    table = np.empty((len(times), len(roster.index)))
    for cells, items in _cells(rule, roster):
        every = np.tile(np.arange(len(cells)), len(times))
        hazards = cells.hazard(times.repeat(len(cells)), every, aged=False).reshape(len(times), -1)
        for row, hazard in zip(table, hazards, strict=True):
            row[items.row] = np.exp(-cells.for_items(hazard))
    return pd.DataFrame(table, times, roster.index, copy=False)
