"""A hazard family's log-likelihood in θ."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints
from compound_survival.inference.classes import Classes, Peaks
from compound_survival.inference.likelihood.base import Curves
from compound_survival.inference.likelihood.intervals import log_share, slope_and_bend

_PEAK_STEPS, _LEVEL_STEPS = 30, 6
_FORM_STEP, _LEAST_FORM, _MOST_FORM = 0.5, -2.0, 8.0
"""In the log of the intervals' exposure over the rest. Below the least, they are as exact ages."""


@dataclass(frozen=True, eq=False)
class HazardCurves(Curves):
    """constant + events·log θ − exposure·θ."""

    logged: ClassVar[tuple[str, ...]] = ("exposure",)
    """The fields that change smoothly with a shape only in their logarithms."""

    events: Floats
    exposure: Floats
    constant: Floats

    def __call__(self, x: Floats) -> Floats:
        """A table of classes × points on the link scale."""
        terms = np.column_stack([self.constant, self.events, self.exposure])
        return np.asarray(terms @ np.stack([np.ones(len(x)), x, -np.exp(x)]))

    @property
    def columns(self) -> dict[str, Floats]:
        """The fields by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, classes: Ints) -> Self:
        """The curves of some of the classes."""
        return type(self)(*(column[classes] for column in self.columns.values()))

    def averaged(self, classes: Classes) -> Self:
        """The average curve of each class."""
        return type(self)(*map(classes.average, self.columns.values()))

    @cached_property
    def peaks(self) -> Peaks:
        """Where the curves peak, with half a failure added so that every curve does."""
        least = self.exposure.min(where=self.exposure > 0, initial=self.exposure.max() or 1.0)
        count = self.events + 0.5
        position = np.log(count) - np.log(np.maximum(self.exposure, least))
        return Peaks(position, 1 / np.sqrt(count), self.events > 0)

    @property
    def forms(self) -> Ints | None:
        """A code for each form of curve, if those with the same peak can differ."""
        return None

    def level(self, weights: Floats, variance: float) -> float:
        """The log mean of the best gamma prior of this variance. At zero, the log pooled rate."""
        # A failure in an interval that was all but certain to hold one counts for nothing.
        events = max(float(weights @ self.events), 1e-3)
        level = np.log(events / max(float(weights @ self.exposure), TINY))
        expected = np.exp(level) * self.exposure[:, None]
        return float(level + best_levels(weights, self.events, expected, variance, 40)[0])


@dataclass(frozen=True, eq=False)
class IntervalCurves(HazardCurves):
    """The same plus `intervals` × log((1 − exp(−y)) / y), where y is θ × `within` / `intervals`.

    So many of the events came in intervals of equal length, whose exposure comes to `within`.
    """

    logged = ("exposure", "within")

    intervals: Floats
    within: Floats

    @cached_property
    def _rises(self) -> Floats:
        return self.within / np.maximum(self.intervals, 1e-9)

    def __call__(self, x: Floats) -> Floats:
        """A table of classes × points on the link scale."""
        table, rows = super().__call__(x), np.flatnonzero(self.within > 0)
        table[rows] += self.intervals[rows, None] * log_share(
            np.outer(self._rises[rows], np.exp(x))
        )
        return table

    def _like(self, rates: Floats) -> HazardCurves:
        """The curves without intervals that have the same two derivatives at some rates."""
        slope, bend = slope_and_bend(rates * self._rises)
        events = self.events - self.intervals * (1 - slope - bend)
        return HazardCurves(events, self.exposure + self.intervals * bend / rates, self.constant)

    @cached_property
    def peaks(self) -> Peaks:
        """Where the curves' slopes have fallen to a half, as one that only rises has no peak."""
        rows, rates = np.flatnonzero(self.within > 0), np.ones(len(self.events))
        some = self.take(rows)
        count, rises = some.events - np.minimum(some.events, 1.0) / 2, self._rises[rows]
        rate = count / (some.exposure + some.within / 2)
        for _ in range(_PEAK_STEPS):
            slope, bend = slope_and_bend(rate * rises)
            gap = count - some.intervals * (1 - slope) - some.exposure * rate
            step = gap / (some.exposure * rate + some.intervals * bend)
            rate *= 1 + np.minimum(step, 1.0)
            if np.abs(step).max(initial=0.0) < 1e-3:
                break
        rates[rows] = rate
        return self._like(rates).peaks

    @property
    def forms(self) -> Ints:
        """A code for how much of each curve's exposure lies within intervals."""
        odds = np.log((self._rises + TINY) / (self.exposure + 1e-9 * self._rises + TINY))
        steps = (np.clip(odds, _LEAST_FORM, _MOST_FORM) - _LEAST_FORM) / _FORM_STEP
        return np.asarray(steps, dtype=np.intp)

    def level(self, weights: Floats, variance: float) -> float:
        """The log mean of about the best gamma prior of this variance."""
        like = HazardCurves(self.events, self.exposure + self.within / 2, self.constant)
        for _ in range(_LEVEL_STEPS):
            level = like.level(weights, variance)
            like = self._like(
                (1 + variance * like.events) / (np.exp(-level) + variance * like.exposure)
            )
        return like.level(weights, variance)


def best_levels(
    weights: Floats, events: Floats, expected: Floats, variance: Floats | float, steps: int
) -> Floats:
    """For each column of expected failures, the log factor at which a gamma prior fits best."""
    levels, real = np.zeros(expected.shape[1]), np.maximum(weights, 0.0)
    for _ in range(steps):
        scaled = expected * np.exp(levels)
        damping = 1 / (1 + variance * scaled)
        scaled *= damping
        slope = (weights * events) @ damping - weights @ scaled
        scaled *= damping
        step = slope / (real @ scaled + variance * ((real * events) @ scaled) + TINY)
        levels += np.clip(step, -1, 1)
        if np.abs(step).max() < 1e-2 ** (5 if len(levels) == 1 else 1):
            break
    return levels
