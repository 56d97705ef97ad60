"""Robbins' rule for counts, truncated, and its version with a nuisance parameter."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.families import Bivariate, Family
from compound_survival.methods.base import Bounds, Rule
from compound_survival.methods.fox.base import (
    Cap,
    FoxMethod,
    FoxRule,
    cap_at,
    deviation,
    ratio,
)
from compound_survival.methods.fox.counts import Counts, holds_counts
from compound_survival.sample import Sample


@dataclass(frozen=True)
class Robbins(FoxMethod):
    """min(β, T(x)·N(x + 1) / N(x)), where N(x) units have the count x (Fox's section 5.1).

    T(x) is x + 1 for the Poisson. β is the upper bound, by default the θ whose mean is the largest
    count. An undefined ratio is 0, and so is the estimate at the largest count: the rule needs
    thousands of units, and is poor in the tail even then.

    For a `Bivariate` family, N counts only units whose second measurement is within `bandwidth`
    of the unit's own (5.19, 5.24).

    Parameters
    ----------
    delete_one
        Whether a unit is left out of its own N(x). False gives the plain form of the textbooks.
    bandwidth
        For a bivariate family. By default 6·sd(y)·n^(−1/5).
    cap
        The limit a_n on N(x + 1) / N(x), a number or a function of x. By default there is none.
    cutoff
        The estimate is 0 where x or |y| is past this. By default there is none.
    """

    delete_one: bool = True
    bandwidth: float | None = None
    cap: Cap = None
    cutoff: float | None = None
    name: ClassVar[str] = "robbins"
    needs: ClassVar[str] = 'counts (fit_counts, or a family such as "poisson")'

    def suits(self, sample: Sample, family: Family) -> bool:
        """Whether the data are counts."""
        return holds_counts(sample, family)

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Tally the counts."""
        return _RobbinsRule(self, sample, family, bounds)


class _RobbinsRule(FoxRule):
    def __init__(self, method: Robbins, sample: Sample, family: Family, bounds: Bounds) -> None:
        self._cap, self._cutoff, self._window = method.cap, method.cutoff or np.inf, None
        if isinstance(family, Bivariate):
            y, weights = np.asarray(sample.nuisance), sample.weights
            # Equal measurements say nothing, and any window that holds them all will do.
            spread = max(deviation(y, weights), 1e-9 * float(np.abs(y).max())) or 1.0
            self._window = method.bandwidth or 6 * spread * float(weights.sum()) ** -0.2
        elif method.bandwidth:
            raise Refusal(
                'is for a bivariate family, such as "poisson-normal"', argument="bandwidth"
            )
        self._counts = Counts(method, sample, family, self._window)
        if bounds is None:
            largest = self._counts.read(sample)[sample.weights > 0].max(keepdims=True)
            bounds = (0.0, float(self._counts.own_estimate(largest)[0]))
        self._upper = bounds[1]
        super().__init__(method, sample, family, bounds, delete_one=method.delete_one)

    def evaluate(self, sample: Sample, own: Floats) -> Floats:
        factor, above, here = self._counts.terms(sample, own)
        x = self._counts.read(sample)
        reach = np.maximum(x, np.abs(np.asarray(sample.nuisance))) if self._window else x
        estimates = factor * np.minimum(cap_at(self._cap, x), ratio(above, here))
        return np.where(reach <= self._cutoff, estimates / self._counts.exposure, 0.0)

    def settings(self) -> dict[str, float]:
        return {"upper_bound": self._upper} | ({"bandwidth": self._window} if self._window else {})
