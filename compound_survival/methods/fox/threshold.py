"""Compound tests of whether each unit's parameter is above a threshold."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Bools, Floats, log, weighted_quantile
from compound_survival.errors import Refusal
from compound_survival.families import ExponentialFamily, Family, Normal
from compound_survival.methods.base import Bounds, Rule
from compound_survival.methods.fox.base import FoxMethod, FoxRule, deviation, ratio
from compound_survival.methods.fox.counts import Counts, holds_counts
from compound_survival.methods.fox.tally import Tally
from compound_survival.sample import Sample

_LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class FoxTest(FoxMethod):
    """Accept θ ≤ a where T(x)·N(x + 1) < a·N(x): the compound test under linear loss.

    For counts, N is the number of units with that count (2.11, 2.26). For a continuous exponential
    family it is the number in a window: two-sided on the real line (2.30, 2.39), and to the right
    on a half-line. There x moves by `step`, and the thesis's θ is exp(η·step) for the natural
    parameter η. So the loss is linear in exp(mean/σ) for the normal, and in the chance of
    surviving `step` for the exponential. Ties reject.

    The decision is the column ``above``. ``estimate`` is the threshold at which the two sides
    would balance, or the unit's own estimate if there is none, kept on the decision's side.

    Parameters
    ----------
    threshold
        On the scale of ``estimate``.
    delete_one
        Whether a unit is left out of its own N(x). A window to the right never holds it.
    bandwidth
        On the statistic's scale. By default step·min(1, 4·n^(−1/5)) on the real line, and
        4·median(x)·n^(−1/5) on a half-line.
    step
        On the statistic's scale. By default σ for the normal, and 1 / threshold for a rate.
    """

    threshold: float
    delete_one: bool = True
    bandwidth: float | None = None
    step: float | None = None
    name: ClassVar[str] = "fox-test"
    needs: ClassVar[str] = "counts and exponential families"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.threshold, Real) and np.isfinite(self.threshold)):
            raise Refusal(f"must be a finite number, not {self.threshold!r}", argument="threshold")

    def suits(self, sample: Sample, family: Family) -> bool:
        """Whether the family is an exponential one, discrete or continuous."""
        return holds_counts(sample, family) or isinstance(family, ExponentialFamily)

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Tally the observations."""
        low, high = family.from_link(np.array([-np.inf, np.inf]))
        low, high = bounds or (low, high)
        if not low < self.threshold < high:
            raise Refusal(f"must be between {low:g} and {high:g}, as θ is", argument="threshold")
        if holds_counts(sample, family):
            return _CountTest(self, sample, family, bounds)
        assert isinstance(family, ExponentialFamily)
        return _WindowTest(self, sample, family, bounds)


class _Test(FoxRule):
    def __init__(self, method: FoxTest, sample: Sample, family: Family, bounds: Bounds) -> None:
        self._threshold, self._counted = method.threshold, holds_counts(sample, family)
        super().__init__(method, sample, family, bounds, delete_one=method.delete_one)

    @abstractmethod
    def decide(self, sample: Sample, own: Floats) -> tuple[Bools, Floats]:
        """Whether each θ is taken to be above the threshold, and the θ that balances the test."""

    def evaluate(self, sample: Sample, own: Floats) -> Floats:
        if holds_counts(sample, self.family) != self._counted:
            raise self._method.refuse("cannot mix totals and lifetimes")
        above, balance = self.decide(sample, own)
        past = np.nextafter(self._threshold, np.inf)
        return np.where(above, np.maximum(balance, past), np.minimum(balance, self._threshold))

    def columns(self, alpha: float) -> dict[str, np.ndarray]:
        return self._table(self.estimates)

    def predict_columns(self, sample: Sample, alpha: float) -> dict[str, np.ndarray]:
        return self._table(self.predict(sample))

    def _table(self, estimates: Floats) -> dict[str, np.ndarray]:
        return {"estimate": estimates, "above": estimates > self._threshold}

    def settings(self) -> dict[str, float]:
        return {"threshold": self._threshold}


class _CountTest(_Test):
    def __init__(self, method: FoxTest, sample: Sample, family: Family, bounds: Bounds) -> None:
        if method.bandwidth or method.step:
            raise Refusal("bandwidth and step are for continuous families, not for counts")
        self._counts = Counts(method, sample, family)
        super().__init__(method, sample, family, bounds)

    def decide(self, sample: Sample, own: Floats) -> tuple[Bools, Floats]:
        factor, above, here = self._counts.terms(sample, own)
        top, bottom = factor * above, here * self._counts.exposure
        alone = self._counts.own_estimate(self._counts.read(sample))
        balance = np.minimum(ratio(top, bottom, alone), self.family.from_link(np.array(np.inf)))
        # Whole counts tie often, and rounding in the threshold must not break those ties.
        return top >= self._threshold * bottom * (1 - 1e-12), balance


class _WindowTest(_Test):
    family: ExponentialFamily

    def __init__(
        self, method: FoxTest, sample: Sample, family: ExponentialFamily, bounds: Bounds
    ) -> None:
        x, weights = family.statistic(sample.time), sample.weights
        self._tally = Tally(x, weights)
        shrink = 4 * self._tally.total**-0.2
        self._two_sided = family.lower == -np.inf
        if self._two_sided:
            unit = family.known_shape if isinstance(family, Normal) else deviation(x, weights)
            self._step = method.step or unit or 1.0
            self._bandwidth = method.bandwidth or self._step * min(1.0, shrink)
        else:
            median = float(weighted_quantile(x, weights, 0.5)) - family.lower
            natural = abs(float(family.to_natural(np.array(method.threshold))))
            self._step = method.step or 1 / (natural or 1.0)
            self._bandwidth = method.bandwidth or shrink * (median or self._step)
        super().__init__(method, sample, family, bounds)

    def decide(self, sample: Sample, own: Floats) -> tuple[Bools, Floats]:
        family, step, h = self.family, self._step, self._bandwidth
        x, back = family.statistic(sample.time), h * self._two_sided
        ahead, here = (
            self._tally.within(x + (at - back), x + (at + h)) - own * (at < back)
            for at in (step, 0.0)
        )
        log_factor = family.log_carrier(x) - family.log_carrier(x + step)
        level, higher = family.to_natural(
            self._threshold + np.array([0, abs(self._threshold) or 1])
        )
        exponent = np.clip(log_factor - level * step, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        rejected = np.exp(exponent) * ahead >= here

        quotient = ratio(ahead, here)
        balance = family.from_natural((log_factor + log(quotient)) / step)
        lowest = family.from_link(np.array(-np.inf))
        balance = np.where(quotient > 0, np.maximum(balance, lowest), family.guess(sample.time))
        # A rate falls as the natural parameter rises, so there the sides change places.
        return rejected == (higher > level), balance

    def settings(self) -> dict[str, float]:
        return super().settings() | {"step": self._step, "bandwidth": self._bandwidth}
