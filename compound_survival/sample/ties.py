"""Tie ages that differ only by round-off."""

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats

ROUND_OFF = float(np.sqrt(np.finfo(float).eps))
"""The relative tolerance of ``aeqSurv`` in R's survival package."""


def tie_ages(*columns: Floats) -> list[Floats]:
    """The columns, with each run of nearly equal ages moved to the least of them.

    As in R, the tolerance is relative to the mean distinct age. Below a hundredth of that mean it
    shrinks with the age, since the early failures of a long-tailed law are not round-off.
    """
    ages = np.unique(np.concatenate(columns))
    sizes, gaps = np.abs(ages), np.diff(ages)
    close = np.flatnonzero(gaps <= ROUND_OFF * sizes.mean())
    near_zero = 1e-4 * sizes[len(sizes) // 2]
    close = close[gaps[close] <= ROUND_OFF * (100 * sizes[close] + near_zero)]
    if not len(close):
        return list(columns)
    least = np.maximum.accumulate(np.where(np.diff(close, prepend=-2) > 1, close, 0))
    moved, targets = pd.Index(ages[close + 1]), ages[least]
    places = [moved.get_indexer(column) for column in columns]
    return [np.where(at < 0, old, targets[at]) for old, at in zip(columns, places, strict=True)]


def same_age(first: Floats, second: Floats) -> Bools:
    """Whether two ages of one row differ by no more than the error of a few sums."""
    return np.asarray(np.abs(first - second) <= 1e-12 * np.abs(second))
