"""Failure modes: a rule for each, fitted to the rows in which the other modes censor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.families import Family
from compound_survival.methods.base import Rule
from compound_survival.methods.bayes import BayesRule, interval_columns
from compound_survival.methods.imputation import ModeCurves, rows_of_mode
from compound_survival.posterior import Competing, Posterior
from compound_survival.posterior.total import Total
from compound_survival.sample import Sample


@dataclass(frozen=True, eq=False)
class ModesRule(Rule):
    """Independent modes, whose rates add up to a unit's estimate.

    Attributes
    ----------
    family
        The modes' family, without a shape, as each has its own.
    shares
        Each mode's share of the failures.
    curves
        By which failures' intervals are read, unless their middles will do.
    lost_likelihood
        What the sum of the modes' log-likelihoods leaves out, where failures lie within intervals.
    """

    family: Family
    rules: tuple[BayesRule, ...]
    shares: tuple[float, ...]
    curves: ModeCurves | None
    lost_likelihood: float

    @cached_property
    def posterior(self) -> Total:
        """The fitted units' total rates."""
        return Total.of([rule.posterior for rule in self.rules])

    @property
    def estimates(self) -> Floats:  # type: ignore[override]
        """The posterior means."""
        return self.posterior.marginals.mean

    @property
    def log_likelihood(self) -> float:
        """The sum of the modes'."""
        return sum(rule.log_likelihood for rule in self.rules) + self.lost_likelihood

    def _of_new_units(self, sample: Sample) -> list[Posterior]:
        modes = range(len(self.rules))
        rows = [
            sample if sample.mode is None else rows_of_mode(sample, mode, self.curves)
            for mode in modes
        ]
        pairs = zip(self.rules, rows, strict=True)
        return [rule.of_new_units(rule.family.prepare(own)) for rule, own in pairs]

    def hazards(self, new_units: Sample | None = None) -> Competing:
        """The modes' posteriors, of the fitted units or of new ones."""
        fitted = [rule.posterior for rule in self.rules]
        causes = fitted if new_units is None else self._of_new_units(new_units)
        return Competing(tuple(causes), self.shares, (1.0,) * len(causes))

    def predict(self, sample: Sample) -> Floats:
        """Estimates for new units, from all the fitted ones."""
        return Total.of(self._of_new_units(sample)).marginals.mean

    def columns(self, alpha: float) -> dict[str, np.ndarray]:
        """The posterior means and equal-tailed intervals."""
        return interval_columns(self.posterior, alpha)

    def predict_columns(self, sample: Sample, alpha: float) -> dict[str, np.ndarray]:
        """The same columns for new units."""
        return interval_columns(Total.of(self._of_new_units(sample)), alpha)
