"""The life that each item has left, and the survival curves of new items."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import elementwise

from compound_survival.arrays import TINY, Floats, Ints, check_table_size
from compound_survival.posterior import Predictive
from compound_survival.prediction.curves import LEAST_POWER, LEAST_RATIO
from compound_survival.prediction.forecast import Part

_WORK = 100_000  # A percentile takes a dozen passes, and a restricted mean up to 21.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(7)


def remaining_life(
    parts: list[Part], index: pd.Index, horizon: float | None, levels: Floats, scale: float
) -> pd.DataFrame:
    """A row for each item. `levels` are survival probabilities, and `scale` is a typical life.

    Within the `horizon`, each item ages at its own rate of use.
    """
    tables = [_remaining_life(part, horizon, levels, scale) for part in parts]
    life = tables[0] if len(tables) == 1 else pd.concat(tables).sort_index()
    if (life["count"] == 1).all():
        del life["count"]
    risk = -life["median"] if horizon is None else life["failure_probability"]
    life["rank"] = stats.rankdata(-risk.to_numpy(), "min").astype(np.int64)
    if "seen" in life:  # No model stands behind a percentile past the ages seen.
        seen, ends = life.pop("seen"), life.filter(regex="median|percentile")
        life["beyond_data"] = life.pop("asked") > seen
        life[ends.columns] = ends.mask(ends.gt(seen, axis=0))
    return life.set_axis(index[life.index])


def _remaining_life(
    part: Part, horizon: float | None, levels: Floats, scale: float
) -> pd.DataFrame:
    posterior, items = part[:2]
    predictive = posterior.predictive(items, "mean", work=_WORK)
    table, median = {"age": items.age, "count": items.count}, _percentile(predictive, 0.5, scale)
    if horizon is not None:
        # From as many scenarios as a forecast has, so that the two agree.
        finer = posterior.predictive(items, "mean") if predictive.thinned else predictive
        hazards = finer.item_hazards(finer.cohorts.window(horizon), items.window(horizon))
        table["failure_probability"] = -np.expm1(-hazards)
        if predictive.is_marginal:
            drawn = posterior.predictive(items)
            lost = np.expm1(-drawn.hazards(drawn.cohorts.window(horizon)))
            table["se"] = lost[1:, :, 0].std(axis=0)[drawn.cohort]
    table["median"] = _for_items(predictive, median)
    for level in levels:
        table[f"percentile_{level:g}"] = _for_items(
            predictive, _percentile(predictive, level, scale)
        )
    if horizon is not None:
        table["restricted_mean"] = _restricted_mean(predictive, median, horizon)
    if predictive.is_marginal:
        table["seen"] = part.oldest - items.age
        table["asked"] = table["median"] if horizon is None else items.window(horizon)
    else:
        table["never_fails"] = np.broadcast_to(predictive.never_fails, len(items)).round(12)
    return pd.DataFrame(table, items.row, copy=False)


def _percentile(predictive: Predictive, survival: float, scale: float) -> Floats:
    """How much longer each cohort lasts with this probability."""
    target = np.log(-np.log(survival))

    def gap(x: Floats, rows: Ints) -> Floats:
        rows = np.broadcast_to(rows, x.shape).ravel().astype(int)
        hazard = predictive.survival(scale * np.exp(x).ravel(), rows).hazard
        return np.asarray(np.log(np.maximum(hazard, 1e-30)) - target).reshape(x.shape)

    rows = np.arange(len(predictive.cohorts))
    found = elementwise.bracket_root(gap, -2.0, 2.0, args=(rows,), maxiter=4)
    root = elementwise.find_root(gap, found.bracket, args=(rows,), tolerances={"xatol": 1e-4})
    beyond = np.where(found.f_bracket[1] < 0, np.inf, 0.0)
    return np.where(found.success, scale * np.exp(root.x), beyond)


def _for_items(predictive: Predictive, times: Floats) -> Floats:
    """The times in which the items meet as much hazard as their cohorts do in these."""
    if predictive.is_exact:
        return times[predictive.cohort]
    ahead = np.where((times > 0) & (times < np.inf), times, 1.0)
    near, far = (predictive.typical_hazard(ahead * factor) + TINY for factor in (0.95, 1.05))
    powers = np.maximum(np.log(far / near) / np.log(1.05 / 0.95), LEAST_POWER)
    ratios = np.maximum(predictive.relative(ahead), LEAST_RATIO)
    return np.asarray(times[predictive.cohort] * ratios ** (-1 / powers)[predictive.cohort])


def _restricted_mean(predictive: Predictive, median: Floats, horizon: float) -> Floats:
    """The integral of survival, in panels whose nodes crowd where the curve may be steep."""
    window, own = predictive.cohorts.window(horizon), predictive.items.window(horizon)
    middle, totals = np.clip(median, 1e-12 * window, window), np.zeros((2, len(median)))
    every, rest = np.arange(len(median)), np.flatnonzero(middle < window)
    reach = np.log(window[rest] / middle[rest])

    def add(rows: Ints, ahead: Floats, weights: Floats) -> None:
        hazard, elasticity = predictive.survival(ahead, rows)
        totals[:, rows] += weights * np.exp(-hazard) * [np.ones(len(rows)), hazard * elasticity]

    for node, weight in zip((_NODES + 1) / 2, _WEIGHTS / 2, strict=True):
        add(every, middle * node**2 * (3 - 2 * node), weight * middle * 6 * node * (1 - node))
        for low, high in ((0.0, 0.4), (0.4, 1.0)):
            share = low + (high - low) * node
            ahead = middle[rest] * np.exp(reach * share**2)
            add(rest, ahead, weight * (high - low) * 2 * share * reach * ahead)
    mean, elasticity = totals[0], totals[1] / (totals[0] + TINY)
    ratios = np.maximum(predictive.relative(0.75 * middle), LEAST_RATIO)
    cohort, window = predictive.cohort, window + TINY
    # A longer window adds to the mean as far as the items last through it.
    longer = (own / window[cohort]) ** (mean / window)[cohort]
    return np.asarray(np.minimum(mean[cohort] * ratios ** -elasticity[cohort] * longer, own))


def survival_curves(parts: list[Part], index: pd.Index, times: Floats) -> pd.DataFrame:
    """Times × items: the chance that each, from new, outlives each time."""
    check_table_size(len(times), len(index), "name fewer units or times")
    table = np.empty((len(times), len(index)))
    for posterior, items, *_ in parts:
        predictive = posterior.predictive(items, "mean", work=_WORK)
        for row, time in zip(table, times, strict=True):
            ahead = np.full(len(predictive.cohorts), time)
            row[items.row] = np.exp(-predictive.item_hazards(ahead, aged=False))
    return pd.DataFrame(table, times, index, copy=False)
