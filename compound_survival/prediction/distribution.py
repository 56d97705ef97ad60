"""The distributions of counts, from their moments in equally likely scenarios."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Bools, Floats, Ints, compact, one_of_each

_EDGES = special.ndtr(np.linspace(-2.4, 2.4, 13))  # Runs of scenarios are shortest in the tails.
_MANY_COUNTS, _STEPS = 1000, 500  # Among so many, moments that agree to 1 in 500 share an interval.


class Summary(NamedTuple):
    """The mean of each count, and the ends of its interval."""

    expected: Floats
    lower: Floats
    upper: Floats


class _Mixture(NamedTuple):
    """Rows × components, the components' weights, and each count's row."""

    mean: Floats
    variance: Floats
    weights: Floats
    row: Ints


@dataclass(frozen=True, eq=False)
class Counts:
    """In each scenario, a count is the binomial or negative binomial of its mean and variance.

    Attributes
    ----------
    mean, variance
        Counts × scenarios.
    most
        The greatest that each count can be.
    """

    expected: Floats
    mean: Floats
    variance: Floats
    most: Floats

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Several sets of counts, one after another."""
        size = min(part.mean.shape[1] for part in parts)
        columns = [(p.expected, p.mean[:, :size], p.variance[:, :size], p.most) for p in parts]
        return cls(*map(np.concatenate, zip(*columns, strict=True)))

    def per(self, unit: Floats) -> Self:
        """Each count as a multiple of some amount, as a cost is of one failure's."""
        column = unit[:, None]
        moments = self.mean / column, self.variance / column**2
        return type(self)(self.expected / unit, *moments, self.most / unit)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self.mean, axis=1)

    @cached_property
    def _starts(self) -> Ints:
        size = self.mean.shape[1]
        return np.unique(np.append(0, np.rint(_EDGES * size).clip(max=size - 1))).astype(int)

    @cached_property
    def _mixture(self) -> _Mixture:
        """Runs of like scenarios as one component each, which also smooths between them."""
        size, starts = self.mean.shape[1], self._starts
        sizes = np.diff(starts, append=size)
        mean, variance = (np.take_along_axis(v, self._order, 1) for v in (self.mean, self.variance))
        merged = np.add.reduceat(mean, starts, axis=1) / sizes
        variance = variance + (mean - merged.repeat(sizes, axis=1)) ** 2
        mean, variance = merged, np.add.reduceat(variance, starts, axis=1) / sizes
        row: Ints = np.arange(len(mean))
        if size == 1 and len(mean) > _MANY_COUNTS:
            keys = (np.rint(_STEPS * np.log(np.maximum(v[:, 0], 1e-4))) for v in (mean, variance))
            row, count = compact(*keys)
            mean, variance = (table[one_of_each(row, count)] for table in (mean, variance))
        return _Mixture(mean, variance, sizes / size, row)

    def quantile(self, level: float) -> Floats:
        """The least number that each count stays within with this probability."""
        mean, variance, weights, row = self._mixture
        return np.minimum(count_quantile(mean, variance, weights, level)[row], self.most)

    def summary(self, alpha: float) -> Summary:
        """The means, with equal-tailed prediction intervals."""
        return Summary(self.expected, self.quantile(alpha / 2), self.quantile(1 - alpha / 2))

    def shortage(self, stock: Floats) -> Floats:
        """The mean of what each count exceeds a whole number by."""
        mean, variance, weights, row = self._mixture
        counts, stock = _Count.of(mean[row], variance[row]), stock[:, None]
        # k·P(N = k) is the mean times P(M = k − 1), for an M of one more success or one less trial.
        biased = counts._replace(size=counts.size + np.where(counts.wide, 1.0, -1.0))
        reaches = np.where(stock > 0, 1 - biased.at_most(np.maximum(stock - 1, 0.0)), 1.0)
        excess = np.maximum(mean[row] * reaches - stock * (1 - counts.at_most(stock)), 0.0)
        return np.asarray(excess @ weights * (stock[:, 0] < self.most))

    def draws(self, size: int, rng: np.random.Generator) -> Ints:
        """Draws × counts. All the counts of one draw are in the same scenario."""
        mean, variance, _, row = self._mixture
        scenarios = rng.permutation(np.resize(rng.permutation(self.mean.shape[1]), size))
        ranks = np.argsort(self._order, axis=1)
        run = (np.searchsorted(self._starts, ranks, side="right") - 1).T[scenarios]
        mean, variance = mean[row, run], variance[row, run]
        counts, found = _Count.of(mean, variance), np.empty(mean.shape, dtype=np.int64)
        wide, trials = counts.wide, np.ceil(counts.size[~counts.wide] - 1e-6).clip(1)
        found[wide] = rng.negative_binomial(counts.size[wide], counts.chance[wide])
        found[~wide] = rng.binomial(trials.astype(np.int64), np.minimum(mean[~wide] / trials, 1.0))
        return np.minimum(found, np.ceil(np.minimum(self.most, 2.0**62)).astype(np.int64))


class _Count(NamedTuple):
    """Negative binomials where they are `wide`, and otherwise binomials of 1 − `chance`."""

    size: Floats
    chance: Floats
    wide: Bools

    @classmethod
    def of(cls, mean: Floats, variance: Floats) -> Self:
        mean = np.maximum(mean, 1e-12)
        ratio = np.maximum(variance / mean, 1e-6)
        ratio = np.where(np.abs(ratio - 1) < 1e-6, 1 + 1e-6, ratio)
        return cls(mean / np.abs(ratio - 1), np.where(ratio > 1, 1 / ratio, ratio), ratio > 1)

    def at_most(self, count: Floats, rows: Ints | slice = slice(None)) -> Floats:
        first = np.where(self.wide[rows], self.size[rows], self.size[rows] - count)
        return np.asarray(special.betainc(np.maximum(first, TINY), count + 1, self.chance[rows]))


def count_quantile(mean: Floats, variance: Floats, weights: Floats, level: float) -> Floats:
    """A quantile of each row's count, which is a mixture over the columns."""
    counts = _Count.of(mean, variance)
    # Cantelli's inequality brackets it.
    spread = np.sqrt(np.maximum(variance, 1e-6 * mean) / min(level, 1 - level))
    low = np.maximum(np.floor((mean - spread).min(axis=1)), 0) - 1
    high = np.ceil((mean + spread).max(axis=1))
    while len(rows := np.flatnonzero(high - low > np.maximum(1, 1e-9 * high))):
        middle = np.floor((low[rows] + high[rows]) / 2)
        reached = counts.at_most(middle[:, None], rows) @ weights >= level
        high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]
    return np.asarray(high)
