"""Prediction intervals for counts, from their moments."""

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Floats, Ints, compact, one_of_each

_EDGES = special.ndtr(np.linspace(-2.4, 2.4, 13))  # Runs of scenarios are shortest in the tails.
_MANY_COUNTS, _STEPS = 1000, 500  # Among so many, moments that agree to 1 in 500 share an interval.


def count_interval(mean: Floats, variance: Floats, alpha: float) -> tuple[Floats, Floats]:
    """The interval of each row's count, given its moments in equally likely scenarios."""
    code: Ints = np.arange(len(mean))
    size = mean.shape[1]
    starts = np.unique(np.append(0, np.rint(_EDGES * size).clip(max=size - 1))).astype(int)
    order, sizes = np.argsort(mean, axis=1), np.diff(starts, append=size)
    mean, variance = (np.take_along_axis(table, order, 1) for table in (mean, variance))
    merged = np.add.reduceat(mean, starts, axis=1) / sizes
    variance = variance + (mean - merged.repeat(sizes, axis=1)) ** 2
    mean, variance = merged, np.add.reduceat(variance, starts, axis=1) / sizes
    if size == 1 and len(mean) > _MANY_COUNTS:
        keys = (np.rint(_STEPS * np.log(np.maximum(v[:, 0], 1e-4))) for v in (mean, variance))
        code, count = compact(*keys)
        mean, variance = (table[one_of_each(code, count)] for table in (mean, variance))
    lower, upper = (
        count_quantile(mean, variance, sizes / size, p) for p in (alpha / 2, 1 - alpha / 2)
    )
    return lower[code], upper[code]


def count_quantile(mean: Floats, variance: Floats, weights: Floats, level: float) -> Floats:
    """A quantile of each row's count, which is a mixture over the columns.

    Each component is the binomial or negative binomial of its mean and variance.
    """
    mean = np.maximum(mean, 1e-12)
    ratio = np.maximum(variance / mean, 1e-6)
    ratio = np.where(np.abs(ratio - 1) < 1e-6, 1 + 1e-6, ratio)
    size, wide = mean / np.abs(ratio - 1), ratio > 1
    chance = np.where(wide, 1 / ratio, ratio)
    spread = np.sqrt(mean * ratio / min(level, 1 - level))  # Cantelli's inequality brackets it.
    low = np.maximum(np.floor((mean - spread).min(axis=1)), 0) - 1
    high = np.ceil((mean + spread).max(axis=1))
    while len(rows := np.flatnonzero(high - low > np.maximum(1, 1e-9 * high))):
        middle = np.floor((low[rows] + high[rows]) / 2)
        first = np.where(wide[rows], size[rows], size[rows] - middle[:, None])
        below = special.betainc(np.maximum(first, TINY), middle[:, None] + 1, chance[rows])
        reached = below @ weights >= level
        high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]
    return np.asarray(high)
