"""Counts at many horizons, from those at a few."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from compound_survival.arrays import TINY, Floats, Ints
from compound_survival.posterior import Predictive
from compound_survival.prediction.counts import AfterFailure

_EVEN, _GEOMETRIC = 16, 8  # Horizons that are worked out, on each of the two scales.
_WORK = 20_000_000  # Horizons × scenarios × cohorts × atoms, up to which all of them are.


class Moments(NamedTuple):
    """Sets × horizons, and then any scenarios.

    Attributes
    ----------
    within, shared
        The variance from chance, which adds over periods, and that from doubt about the rates.
    """

    expected: Floats
    mean: Floats
    within: Floats
    shared: Floats

    @classmethod
    def stacked(cls, each: list[Self]) -> Self:
        """The moments at several horizons."""
        return cls(*(np.stack(column, axis=1) for column in zip(*each, strict=True)))

    def at(self, anchors: Ints, progress: Floats, cumulative: bool) -> Self:
        """The moments at all the horizons, of which these are at some.

        `progress` is sets × all the horizons, and rises in step with the counts.
        """
        span = np.searchsorted(anchors, np.arange(progress.shape[1]))
        start = np.pad(progress[:, anchors], [(0, 0), (1, 0)])[:, span]
        gain = progress - start if cumulative else np.diff(progress, prepend=0.0)
        shares = gain / np.maximum(progress[:, anchors[span]] - start, TINY)

        def between(table: Floats) -> Floats:
            share = shares if table.ndim == 2 else shares[..., None]
            before = np.concatenate([0 * table[:, :1], table], axis=1)[:, span] * cumulative
            return np.asarray(before + share * (table[:, span] - before))

        expected, mean, within, spread = map(between, (*self[:3], np.sqrt(self.shared)))
        return type(self)(expected, mean, within, spread**2)


def anchors_among(horizons: Floats, predictive: Predictive) -> Ints:
    """The positions of the horizons that are to be worked out."""
    if len(horizons) * predictive.chances.size <= _WORK or predictive.row_exposure is not None:
        return np.arange(len(horizons))
    first, last = horizons[horizons > 0].min(initial=horizons[-1]) or 1.0, horizons[-1] or 1.0
    wanted = np.append(np.linspace(0, last, _EVEN + 1), np.geomspace(first, last, _GEOMETRIC))
    places = np.minimum(np.searchsorted(horizons, wanted), len(horizons) - 1)
    return np.arange(len(horizons)) if len(horizons) <= len(wanted) else np.unique(places)


def progress(
    predictive: Predictive, sets: Ints, count: int, horizons: Floats, after: AfterFailure
) -> Floats:
    """Sets × horizons: a rough count, which has the true one's bends and corners."""
    items, cohorts = predictive.items, predictive.cohorts
    table = np.empty((len(horizons), len(cohorts)))
    for row, horizon in zip(table, horizons, strict=True):
        row[:] = cohorts.window(horizon)
        if after != "replaced":
            (hazards,) = predictive.hazards(row, central=True)
            counts = hazards if after == "repaired" else -np.expm1(-hazards)
            row[:] = np.vecdot(counts, predictive.chances[0])
    tally = sparse.csr_array((items.count, (sets, predictive.cohort)), (count, len(cohorts)))
    return np.asarray(tally @ table.T)
