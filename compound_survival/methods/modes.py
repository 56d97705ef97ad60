"""Failure modes: a rule for each, fitted to the rows in which the other modes censor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from compound_survival.arrays import TINY, Floats, compact, one_of_each
from compound_survival.families import Family, HazardFamily
from compound_survival.methods.base import Rule
from compound_survival.methods.bayes import BayesRule, interval_columns
from compound_survival.posterior import Competing, Posterior
from compound_survival.posterior.total import Total
from compound_survival.sample import Sample

_EDGES = np.linspace(0, 1, 17) ** 2  # Of an interval. Early failures crowd at its start.
_RISES = np.geomspace(1e-6, 30, 400)


@dataclass(frozen=True, eq=False)
class ModesRule(Rule):
    """Independent modes, whose rates add up to a unit's estimate.

    Attributes
    ----------
    family
        The modes' family, without a shape, as each has its own.
    shares, rates
        Each mode's share of the failures, and its rate in the fleet as a whole.
    """

    family: Family
    rules: tuple[BayesRule, ...]
    shares: tuple[float, ...]
    rates: tuple[float, ...]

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
        return sum(rule.log_likelihood for rule in self.rules)

    def split(self, sample: Sample) -> list[Sample]:
        """Each mode's rows, with its failures' intervals read by the fitted hazards."""
        curves = Curves.of(self) if sample.lower is not None else None
        return [rows_of_mode(sample, mode, curves) for mode in range(len(self.rules))]

    def _of_new_units(self, sample: Sample) -> list[Posterior]:
        rows = [sample] * len(self.rules) if sample.mode is None else self.split(sample)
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


@dataclass(frozen=True, eq=False)
class Curves:
    """Each mode's cumulative hazard in a typical unit."""

    families: list[HazardFamily]
    rates: tuple[float, ...]

    @classmethod
    def of(cls, rule: ModesRule) -> Self:
        """The curves of a fit."""
        return cls(
            [f for own in rule.rules if isinstance(f := own.family, HazardFamily)], rule.rates
        )

    def __call__(self, ages: Floats) -> Floats:
        """Modes × the ages' shape."""
        pairs = zip(self.families, self.rates, strict=True)
        return np.array([rate * f.statistic(ages.ravel()).reshape(ages.shape) for f, rate in pairs])


def rows_of_mode(sample: Sample, mode: int, curves: Curves | None) -> Sample:
    """One mode's rows, each with the exposure to it that the row is expected to have had.

    The likelihood of a failure within an interval is no product over the modes. Given the `curves`,
    another mode's failure censors where its expected exposure ends, and the mode's own interval is
    shortened until its expected exposure is right, as the other modes made a late failure unlikely.
    Without them, another mode's failure censors in the middle.
    """
    rows = sample.of_mode(mode)
    if sample.lower is None or sample.upper is None or sample.mode is None:
        return rows
    own = np.flatnonzero(sample.failed & (sample.lower < sample.upper))
    lower, upper, mine = sample.lower.copy(), sample.upper.copy(), sample.mode[own] == mode
    ends = np.where(mine, upper[own], (lower[own] + upper[own]) / 2)
    if curves is not None and len(own) and not sample.recurrent:
        code, count = compact(sample.mode[own], *(pd.factorize(v[own])[0] for v in (lower, upper)))
        each = own[one_of_each(code, count)]
        ends = _ends(lower[each], upper[each], sample.mode[each], mode, curves)[code]
    upper[own], lower[own[~mine]] = ends, ends[~mine]
    time = (
        sample.time
        if sample.recurrent
        else np.where(rows.failed, np.minimum(rows.time, upper), upper)
    )
    return replace(rows, time=time, lower=lower, upper=upper)


def _ends(lower: Floats, upper: Floats, causes: np.ndarray, mode: int, curves: Curves) -> Floats:
    ages = lower[:, None] + (upper - lower)[:, None] * _EDGES
    hazards = curves(ages)
    hazards -= hazards[..., :1]
    rises, total = np.diff(hazards), hazards.sum(axis=0)
    steps = np.diff(total)
    chances = np.exp(-total[:, :-1]) * special.exprel(-steps) * rises[causes, np.arange(len(ages))]
    within = hazards[mode, :, :-1] + rises[mode] * _waited(steps) / np.maximum(steps, TINY)
    waited = np.vecdot(chances, within) / (chances.sum(axis=1) + TINY)
    rise = np.where(causes == mode, np.interp(waited, _waited(_RISES), _RISES), waited)
    rise = np.where((causes == mode) & (waited < _RISES[0]), 2 * waited, rise)
    cell = np.minimum((hazards[mode, :, 1:] < rise[:, None]).sum(axis=1), len(_EDGES) - 2)
    at = np.arange(len(ages)), cell
    share = np.clip((rise - hazards[mode][at]) / (rises[mode][at] + TINY), 1e-6, 1.0)
    return np.asarray(np.minimum(ages[at] + share * np.diff(ages)[at], upper))


def _waited(rises: Floats) -> Floats:
    """The mean cumulative hazard before a failure that comes within such a rise."""
    return np.where(rises < 1e-6, rises / 2, 1 - 1 / special.exprel(np.minimum(rises, 300.0)))
