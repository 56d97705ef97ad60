"""A mesh of ages on which whole lives are worked out, from birth to far past the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from compound_survival.arrays import TINY, Floats, weighted_quantile
from compound_survival.sample import Sample

BEYOND = 0.1
"""The share of a life, or of a forecast's time, past the oldest age seen that earns a warning."""

_REACH = 28.0  # In log age. What has not failed at 10¹² times the oldest age never does.
_LINEAR_REACH = 1000.0  # The same in spans of the data, where ages may be negative.
_BEFORE, _PAST = 0.12, 0.3  # The shares of the ages that lie before the failures and past the data.
_FEWEST, _MOST, _CELLS = 100, 600, 6000  # The ages number `_CELLS` over the curves, within limits.


@dataclass(frozen=True, eq=False)
class Mesh:
    """Increasing places on a scale on which a log cumulative hazard is nearly straight.

    The scale is log age, unless the ages may be `negative`.
    """

    places: Floats
    negative: bool

    @classmethod
    def of(cls, rows: Sample, curves: int, negative: bool = False) -> Self:
        """A mesh that is finest where some rows failed, and coarser for many curves."""
        size = int(np.clip(_CELLS / curves, _FEWEST, _MOST))
        levels = np.linspace(0.005, 1, 40)
        if rows.has_ages:
            failed = rows.failed & (rows.weights > 0)
            ages = weighted_quantile(rows.time[failed], rows.weights[failed], levels)
            oldest = float(rows.time[rows.weights > 0].max())
        else:
            mean_life = float(rows.at_risk @ rows.row_weights) / rows.n_failures
            ages = -np.log1p(-0.99 * levels) * mean_life
            oldest = float(ages[-1])
        if not negative:
            ages = np.log(np.maximum(ages, 1e-9 * oldest))
        low, high = ages[0], oldest if negative else np.log(oldest)
        span = high - low or (abs(high) if negative else 0.0) or 1.0
        fine = np.linspace(high - span, high, 400)
        by_age = fine if negative else np.exp(fine)
        progress = sum(
            (v - v[0]) / (np.ptp(v) + TINY) for v in (fine, by_age, np.interp(fine, ages, levels))
        )
        assert isinstance(progress, np.ndarray)
        even = np.linspace(0, progress[-1], int((1 - _BEFORE - _PAST) * size))
        reach, first = _LINEAR_REACH * span if negative else _REACH, 10 * min(span, 0.5) / size
        before, past = (
            np.geomspace(first * (span / min(span, 0.5) / 4 if negative else 1), reach, int(n))
            for n in (_BEFORE * size, _PAST * size)
        )
        parts = [fine[0] - before[::-1], np.interp(even, progress, fine), high + past]
        return cls(np.concatenate(parts), negative)

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def ages(self) -> Floats:
        """The ages themselves."""
        return self.age_at(self.places)

    def age_at(self, places: Floats) -> Floats:
        """The ages at some places on the scale."""
        return places if self.negative else np.exp(places)

    def reaching(self, hazards: Floats, levels: Floats) -> Floats:
        """The places at which cumulative hazards, along their last axis, reach some levels.

        A place is infinite where its level is never reached.
        """
        logs, targets = np.log(np.clip(hazards, 1e-30, 1e30)).reshape(-1, len(self)), np.log(levels)
        never = targets > logs[:, -1:]
        # With the curves laid end to end, one interpolation inverts them all.
        offsets = 200.0 * np.arange(len(logs))[:, None]
        wanted = np.clip(targets, logs[:, :1], logs[:, -1:]) + offsets
        found = np.interp(wanted, (logs + offsets).ravel(), np.tile(self.places, len(logs)))
        return np.where(never, np.inf, found).reshape(*hazards.shape[:-1], len(levels))

    def time_in_service(self, hazards: Floats) -> Floats:
        """The integral of survival from zero up to each age, by Simpson's rule in log age."""
        ages, survival = self.ages, np.exp(-hazards)
        weights = np.array([ages[:-1], 4 * np.sqrt(ages[:-1] * ages[1:]), ages[1:]])
        first, middle, last = weights * (np.diff(ages) / weights.sum(axis=0))
        roots = np.sqrt(hazards)
        areas = np.exp(-roots[..., :-1] * roots[..., 1:]) * middle
        areas += survival[..., :-1] * first + survival[..., 1:] * last
        return np.concatenate([survival[..., :1] * ages[0], areas], axis=-1).cumsum(axis=-1)


def end_of_bulk(rows: Sample) -> float:
    """The oldest age, without the oldest thousandth of the rows if they span over half the ages."""
    low, bulk, oldest = weighted_quantile(rows.time, rows.weights, np.array([1e-12, 0.999, 1]))
    low, last = min(low, 0.0), np.median(rows.time[rows.failed]) if rows.failed.any() else bulk
    return float(bulk if oldest - low > 2 * (bulk - low) and bulk >= last else oldest)
