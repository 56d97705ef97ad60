"""The risk sets of a sample, and the product-limit curve that they give."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Bools, Floats, Ints, sum_by
from compound_survival.product_limit.sums import exact_parts, head_sums
from compound_survival.sample import Sample

ROUND_OFF = 1e-10
"""The relative error of a product of millions of factors is below this, and their steps above."""


@dataclass(frozen=True, eq=False)
class RiskTable:
    """Who is at risk at each failure time. Rows are held in order of exit.

    Each count is made when it is first read.

    Attributes
    ----------
    order
        Each row's position in the sample.
    exit, failed, weight
        Each row's duration, status and weight.
    removed
        The weight that deleting one unit takes from each row.
    entry
        Each row's entry, if any is delayed.
    sampled
        Whether the weights are sampling weights.
    """

    order: Ints
    exit: Floats
    failed: Bools
    weight: Floats
    removed: Floats
    entry: Floats | None
    sampled: bool

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Tabulate lifetimes. At a tie, failures come before censorings, and then entries."""
        sample, sampled = sample.tied, sample.weight_type == "sampling"
        order = np.argsort(sample.time)
        weight = sample.weights[order]
        failed = sample.failed[order] & (weight > 0)
        if sampled:
            weight /= weight.max()
        removed = weight if sampled else np.minimum(weight, 1.0)
        entry = None if sample.entry is None else sample.watched_from[order]
        return cls(order, sample.time[order], failed, weight, removed, entry, sampled)

    @cached_property
    def times(self) -> Floats:
        """The distinct failure times."""
        ages = self.exit[self.failed]
        return ages[np.diff(ages, prepend=-np.inf) > 0]

    @cached_property
    def stop(self) -> Ints:
        """A row is at risk at ``times[first:stop]``."""
        return self.passed(self.exit)

    @cached_property
    def first(self) -> Ints:
        """See `stop`."""
        if self.entry is None:
            return np.zeros(len(self.exit), dtype=int)
        return np.minimum(_first_at_risk(self.times, self.entry), self._last)

    @cached_property
    def deaths(self) -> Floats:
        """The weight that fails at each time."""
        return self._dying(self.weight)

    @cached_property
    def survivors(self) -> Floats:
        """The weight at risk that outlives each time."""
        if not self.sampled:
            return self.n_survivors
        total = np.add(*map(self._surviving, exact_parts(self.weight)))
        return np.asarray(np.maximum(total, TINY) * (self.n_survivors > 0))

    @cached_property
    def n_deaths(self) -> Floats:
        """`deaths` in units."""
        return self._dying(np.sign(self.weight)) if self.sampled else self.deaths

    @cached_property
    def n_survivors(self) -> Floats:
        """`survivors` in units, which tells an empty set from rounding error."""
        return self._surviving(np.sign(self.weight) if self.sampled else self.weight)

    @property
    def at_risk(self) -> Floats:
        """The weight at risk at each failure time."""
        return self.deaths + self.survivors

    @property
    def hazard(self) -> Floats:
        """The Nelson-Aalen increments."""
        return self.deaths / self.at_risk

    @property
    def log_factors(self) -> Floats:
        """The logarithms of the product-limit factors, with 1 in place of a factor of zero."""
        return -np.log1p(self._per_survivor(self.deaths))

    @cached_property
    def log_products(self) -> Floats:
        """The logarithm of the product of the first k non-zero factors, for k from 0.

        Deleting a row can remove a zero, so the curve's shape beyond it is still needed.
        """
        return head_sums(self.log_factors)

    @cached_property
    def log_jumps(self) -> Floats:
        """The logarithms of the jumps that go with `log_products`."""
        return self.log_products[:-1] + np.log(self.hazard)

    def next_zero(self, start: Ints | int) -> Ints:
        """The first time from `start` on with a factor of zero, or the number of times."""
        zeros = np.append(np.flatnonzero(self.n_survivors == 0), len(self.times))
        return np.asarray(zeros[np.searchsorted(zeros, start)])

    def passed(self, times: Floats) -> Ints:
        """How many failure times are at or before each time."""
        return np.searchsorted(self.times, times, side="right")

    def survival(self, times: Floats) -> Floats:
        """The Kaplan-Meier curve."""
        passed = self.passed(times)
        return np.where(passed > self.next_zero(0), 0.0, np.exp(self.log_products[passed]))

    def steps_with_limits(self, alpha: float) -> Floats:
        """The curve after k failure times, for k from 0, and its lower and upper log-log limits."""
        steps = np.append(1.0, self.survival(self.times))
        with np.errstate(all="ignore"):
            reach = special.ndtri(1 - alpha / 2) * np.sqrt(self.variance) / -np.log(steps)
        return with_limits(steps, reach)

    @cached_property
    def variance(self) -> Floats:
        """The variance of log S after k failure times, for k from 0.

        It is Greenwood's, or under sampling weights the infinitesimal jackknife's.
        """
        drift, size = head_sums(self._per_survivor(self.hazard)), len(self.times) + 1
        if not self.sampled:
            return drift
        squares, at_entry = self.weight**2, drift[self.first]
        own = np.append(0.0, self._per_survivor(np.ones(size - 1)))[self.stop] * self.failed

        def entered(values: Floats) -> Floats:
            return np.cumsum(sum_by(self.first, values, size) - sum_by(self.stop, values, size))

        settled = np.cumsum(
            sum_by(self.stop, squares * (drift[self.stop] - at_entry - own) ** 2, size)
        )
        moments = [entered(squares * at_entry**power) for power in range(3)]
        return np.maximum(settled + drift**2 * moments[0] - 2 * drift * moments[1] + moments[2], 0)

    def unsort(self, values: Floats) -> Floats:
        """Put the last axis, which runs over the rows, back in the sample's order."""
        return np.take(values, self._rank, axis=-1)

    @cached_property
    def _rank(self) -> Ints:
        rank = np.empty(len(self.order), dtype=np.int32)
        rank[self.order] = np.arange(len(rank))
        return rank

    @property
    def _last(self) -> Ints:
        """How many failure times each row outlives."""
        return self.stop - self.failed

    def _dying(self, values: Floats) -> Floats:
        return sum_by(self._last[self.failed], values[self.failed], len(self.times))

    def _surviving(self, values: Floats) -> Floats:
        size = len(self.times) + 1
        return np.cumsum(sum_by(self.first, values, size) - sum_by(self._last, values, size))[:-1]

    def _per_survivor(self, values: Floats) -> Floats:
        return values / np.where(self.n_survivors > 0, self.survivors, np.inf)


def with_limits(shares: Floats, reach: Floats) -> Floats:
    """Probabilities, and their lower and upper limits at ± `reach` in log(−log)."""
    with np.errstate(all="ignore"):
        power = np.exp(reach)
        curves = [shares, shares**power, shares ** (1 / power)]
    return np.where((shares > 0) & (shares < 1), curves, shares)


def percentiles(times: Floats, curve: Floats, levels: Floats | float) -> Floats:
    """The first of the times at which a curve is down to each level, or infinity.

    Round-off must not carry a curve that reaches a level exactly on to its next step.
    """
    lowest = np.minimum.accumulate(curve)
    return np.asarray(np.append(times, np.inf)[np.searchsorted(-lowest, -levels * (1 + ROUND_OFF))])


def _first_at_risk(times: Floats, entry: Floats) -> Ints:
    # Searching in sorted order is several times faster, even with the sort.
    order = np.argsort(entry)
    first = np.empty_like(order)
    first[order] = np.searchsorted(times, entry[order], side="right")
    if entry.min() == 0:
        first[entry == 0] = 0  # Rows seen from birth are at risk of a failure at age zero.
    return first
