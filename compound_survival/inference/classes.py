"""Classes of units whose likelihoods are nearly the same."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from compound_survival.arrays import OFF_EDGE, Bools, Floats, Ints, compact, one_of_each, sum_by


class Peaks(NamedTuple):
    """Where likelihood curves peak on the link scale, their widths, and which saw a failure."""

    position: Floats
    width: Floats
    failed: Bools


@dataclass(frozen=True, eq=False)
class Classes:
    """A class stands for its units by the average of their log-likelihood curves.

    Averaging cancels errors of first order, so the error is of order resolution² a unit.

    Attributes
    ----------
    code
        Each unit's class. Classes run in order of position within each series.
    share
        Each unit's share of its class.
    weights
        Each class's total weight, which is negative for owners that condition on entry.
    peaks, series
        Each unit's peak, and the set of curves of one form that it belongs to. None if no two
        units share a class.
    """

    code: Ints
    share: Floats
    weights: Floats
    peaks: Peaks | None = None
    series: Ints | None = None

    @classmethod
    def exact(cls, weights: Floats) -> Self:
        """A class for each unit."""
        return cls(np.arange(len(weights)), np.ones(len(weights)), weights)

    @classmethod
    def binned(
        cls, peaks: Peaks, weights: Floats, resolution: float, most: int, rough: bool
    ) -> Self:
        """Up to about `most` classes, each spanning `resolution` of its curves' width if it can.

        Otherwise the narrowest curves get wider bins first, since they need no shrinking.
        `rough` classes, which only serve to fit a prior, then also ignore how narrow those are.
        """
        log_width, blur = np.log(peaks.width / peaks.width.max()), -np.inf
        kind = peaks.failed + 2 * (weights < 0)
        while True:
            band = max(resolution / 2, 0.04)
            sharpness = np.rint((np.maximum(log_width, blur) if rough else log_width) / band)
            step = np.exp(np.maximum(sharpness * band, blur)) * (resolution * peaks.width.max())
            series = (4 * sharpness).astype(np.int64) + kind
            code, count = compact(series, np.floor(peaks.position / step + OFF_EDGE))
            if count <= most:
                break
            excess = max(0.4, np.log(count / most))
            blur = min(0.0, max(blur, log_width.min()) + excess)
            resolution *= np.exp(excess * (0.1 if blur < -2 else 0.4))
        # A class alone in its series is cut in two, so that there is a line to follow through it.
        own = series[one_of_each(code, count)]
        lone = (np.diff(own, prepend=own[0] - 1) != 0) & (np.diff(own, append=own[-1] + 1) != 0)
        if (rows := np.flatnonzero(lone[code])).size > lone.sum():
            low, high = np.full(count, np.inf), np.full(count, -np.inf)
            np.minimum.at(low, code[rows], peaks.position[rows])
            np.maximum.at(high, code[rows], peaks.position[rows])
            upper = np.zeros(len(code), dtype=bool)
            upper[rows] = (
                peaks.position[rows] > (low[code[rows]] + high[code[rows]]) / 2 + 1e-9 * step[rows]
            )
            code, count = compact(code, upper)
        # Units of no weight still need an estimate, so they get a vanishing share.
        share = np.abs(weights) + 1e-12
        share /= sum_by(code, share, count)[code]
        return cls(code, share, sum_by(code, weights, count), peaks, series)

    def __len__(self) -> int:
        return len(self.weights)

    def average(self, values: Floats) -> Floats:
        """The average of a unit quantity in each class."""
        return values if self.peaks is None else sum_by(self.code, self.share * values, len(self))

    def coarseness(self) -> float:
        """The least spread of a prior under which bins wider than their curves leave no trace."""
        if self.peaks is None:
            return 0.0
        position, width, _ = self.peaks
        scatter = self.average((position - self.average(position)[self.code]) ** 2)
        return float(np.sqrt((4 * scatter - self.average(width**2)).max(initial=0.0)))

    @cached_property
    def neighbours(self) -> tuple[Ints, Floats]:
        """For each unit, a class, and how far the unit lies from that class towards the next."""
        if self.peaks is None or self.series is None:
            return self.code, np.zeros(len(self.code))
        position, precision = self.peaks.position, 1 / self.peaks.width**2
        centre = self.average(position * precision) / self.average(precision)
        series = self.series[one_of_each(self.code, len(self))]
        has_next = np.append(series[1:] == series[:-1], False)
        gap = np.where(has_next, np.diff(centre, append=0.0), np.inf)
        own = np.arange(len(self))
        before = own - np.append(False, has_next[:-1])
        choices = np.column_stack([before, np.where(has_next, own, before)]).ravel()
        below = choices[2 * self.code + (position > centre[self.code])]
        return below, np.clip((position - centre[below]) / gap[below], -1.0, 2.0)

    def interpolate(self, values: Floats) -> Floats:
        """The units' values of a smooth quantity that is known for the classes."""
        below, fraction = self.neighbours
        return values[below] + np.diff(values, append=0.0)[below] * fraction
