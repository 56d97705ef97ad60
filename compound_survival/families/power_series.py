"""Power series families of counts, the discrete setting of Fox's thesis."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Floats, check_table_size, log
from compound_survival.errors import Refusal
from compound_survival.families.base import Family
from compound_survival.sample import Lifetimes, Sample

_TAIL_TERMS = 2_000
_LARGEST_DRAW = 1_000_000


@dataclass(frozen=True)
class PowerSeries(Family):
    """P(X = x | θ) = θ^x·C(θ)·m(x) on x = 0, 1, 2, …, with every m(x) positive.

    To add one, give `log_coefficient` and `log_normaliser`, and set ``link = "logit"`` if θ must
    stay below 1. The rest follows by summation, and closed forms may override it for speed. The
    count takes the place of a lifetime, so a count censored at c is known to exceed c.

    Examples
    --------
    >>> class ShiftedLogarithmic(PowerSeries):
    ...     link = "logit"
    ...
    ...     def log_coefficient(self, x):
    ...         return -np.log1p(x)
    ...
    ...     def log_normaliser(self, theta):
    ...         return np.log(-theta / np.log1p(-theta))
    """

    discrete: ClassVar[bool] = True

    @abstractmethod
    def log_coefficient(self, x: Floats) -> Floats:
        """The logarithm of m(x)."""

    @abstractmethod
    def log_normaliser(self, theta: Floats) -> Floats:
        """The logarithm of C(θ)."""

    def ratio(self, x: Floats) -> Floats:
        """T(x) = m(x) / m(x + 1), which is all that Fox's rules know of the family."""
        return np.exp(self.log_coefficient(x) - self.log_coefficient(x + 1))

    def log_density(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(X = t | θ)."""
        power = t * np.log(np.maximum(theta, np.finfo(float).tiny))
        return power + self.log_normaliser(theta) + self.log_coefficient(t)

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(X > t | θ)."""
        levels, level = np.unique(theta, return_inverse=True)
        first = np.maximum(np.floor(t) + 1, 0)
        terms = int(first.max(initial=0)) + _TAIL_TERMS
        check_table_size(terms, 4 * len(levels), "give the family a closed-form log_survival")
        table = self.log_density(np.arange(terms, dtype=float)[:, None], levels)
        rest = 1 - np.cumsum(np.exp(table), axis=0) + np.exp(table)
        # One less the head cancels far out, where the tail's own terms soon converge.
        tail = np.logaddexp.accumulate(table[::-1])[::-1]
        table = np.where(rest > 1e-7, log(np.clip(rest, 0, 1)), tail)
        return np.asarray(table[first.astype(int), level.reshape(np.shape(theta))])

    def guess(self, t: Floats) -> Floats:
        """The θ whose mean count is t + ½, by bisection."""
        low, high = np.full(np.shape(t), -20.0), np.full(np.shape(t), 20.0)
        for _ in range(30):
            middle = (low + high) / 2
            below, above = self.from_link(middle - 1e-3), self.from_link(middle + 1e-3)
            with np.errstate(all="ignore"):
                fall = self.log_normaliser(below) - self.log_normaliser(above)
                short = fall / np.log(above / below) < t + 0.5
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return self.from_link(high)

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random count for each θ, by inverting the distribution function."""
        flat = np.ravel(theta)
        counts, left, rows = np.zeros(flat.size), rng.random(flat.size), np.arange(flat.size)
        for _ in range(_LARGEST_DRAW):
            left[rows] -= np.exp(self.log_density(counts[rows], flat[rows]))
            rows = rows[left[rows] > 1e-12]
            if not len(rows):
                return counts.reshape(np.shape(theta))
            counts[rows] += 1
        raise Refusal(f"A count is past {_LARGEST_DRAW:,}", "give the family its own draw")

    def prepare(self, sample: Sample) -> Sample:
        """Put each count in the place of a lifetime."""
        if not sample.has_ages:
            if sample.time.min() < sample.time.max():
                raise Refusal(
                    f"The {self.name} family needs one exposure for all rows",
                    'for unequal exposures use $family="exponential"',
                )
            observed = np.ones(len(sample))
            return sample.recast(Lifetimes, time=sample.events, events=observed)
        self.require_lifetimes(sample)
        if sample.entry is not None:
            raise Refusal(f"The {self.name} family describes counts, which have no entry")
        self.refuse(sample, sample.time != np.rint(sample.time), "counts are whole numbers")
        return sample
