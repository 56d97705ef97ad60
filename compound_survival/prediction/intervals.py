"""Prediction intervals for counts, from their moments."""

import numpy as np
from scipy import special

from compound_survival.arrays import Floats


def count_quantile(mean: Floats, variance: Floats, level: float) -> Floats:
    """A quantile of each row's count, which is an equal mixture over the columns.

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
        below = special.betainc(np.maximum(first, 1e-300), middle[:, None] + 1, chance[rows])
        reached = below.mean(axis=1) >= level
        high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]
    return np.asarray(high)
