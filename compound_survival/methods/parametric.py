"""One-component priors, by maximum likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from compound_survival.arrays import Floats
from compound_survival.families import Family, Normal
from compound_survival.methods.base import Bounds, Method
from compound_survival.methods.bayes import BayesRule, model_for
from compound_survival.priors.draws import Draws, Limits, normal_approximation
from compound_survival.priors.layout import limits_of
from compound_survival.priors.mixture import Mixture
from compound_survival.priors.posterior import Posterior
from compound_survival.priors.reference import Reference, fit_reference
from compound_survival.sample import Sample


@dataclass(frozen=True)
class GammaFrailty(Method):
    """θ ~ gamma, by maximum likelihood: the familiar frailty model. Its name is ``"gamma"``.

    Where θ is not a positive scale, as in the normal and log-normal families, the prior is normal
    on the link scale. Estimates plug the fit in, and intervals add its normal approximation.
    """

    name: ClassVar[str] = "gamma"
    estimates_shape: ClassVar[bool] = True

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse a lone unit, and a sigma that the data cannot tell from the prior's."""
        self.require_units(sample, 2)
        if isinstance(family, Normal) and family.n_free and sample.one_lifetime_each:
            raise self.refuse(
                "cannot tell sigma from the spread between units with one lifetime each, unless "
                "the family is given its sigma"
            )

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> BayesRule:
        """Maximise the marginal likelihood."""
        reference = fit_reference(sample, model_for(sample, family))
        return _ParametricRule(family, reference, limits_of(family, bounds))


@dataclass(frozen=True)
class Pooled(Method):
    """One θ for all units, by maximum likelihood. Its name is ``"pooled"``."""

    name: ClassVar[str] = "pooled"
    estimates_shape: ClassVar[bool] = True

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse families in which a single θ may make the data impossible."""
        if not family.smooth:
            raise self.refuse(f"cannot fit the {family.name} family, whose θ bounds the data")

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> BayesRule:
        """Maximise the likelihood."""
        reference = fit_reference(sample, model_for(sample, family), pooled=True)
        return _ParametricRule(family, reference, limits_of(family, bounds))


class _ParametricRule(BayesRule):
    def __init__(self, family: Family, reference: Reference, limits: Limits) -> None:
        self.reference, self._limits = reference, limits
        self._is_pooled = reference.covariance[1, 1] == 0
        self._is_gamma = family.link == "log"
        likelihood, shared = reference.likelihood, reference.shared
        level, spread = reference.point[:1], reference.point[1:2]
        if reference.spread < 1e-4 * likelihood.model.scale:
            theta = family.from_link(np.clip(level, *limits))
            posterior = Posterior.from_atoms(likelihood, shared, theta, np.ones(1))
        else:
            posterior = Posterior.from_draws(likelihood, self._draws(shared[None], level, spread))
        super().__init__(family, reference, posterior)
        self.log_likelihood = reference.log_likelihood

    def _draws(self, shared: Floats, level: Floats, spread: Floats) -> Draws:
        error, widest = np.sqrt(self.reference.covariance[0, 0]), np.abs(spread).max()
        below = above = 8 * widest
        if self._is_gamma:  # Its lower tail is long in log θ, and its upper tail short.
            below, above = min(below + 20 * widest**2, 600), np.log1p(above + 30 * widest**2)
        ends = np.array([level.min() - below - error / 2, level.max() + above + error / 2])
        low, high = np.clip(ends, *self._limits)
        span = (low, high) if low < high else (low - 1e-9, high + 1e-9)
        priors, levels = (
            Mixture.single(level, spread, self._is_gamma),
            level.reshape(len(shared), -1),
        )
        sharpest = max(error / 2, np.abs(spread).min()) if len(level) > 1 else widest
        draws = Draws(shared, priors, span, self._limits, levels.mean(axis=1), float(sharpest))
        return replace(draws, limits=span) if self._is_pooled else draws

    @cached_property
    def uncertain(self) -> Posterior:
        draws = self._draws(*normal_approximation(self.reference))
        return Posterior.from_draws(
            self.posterior.likelihood, draws, classes=self.posterior.classes
        )

    def interval_columns(
        self, estimates: Floats, posterior: Posterior, alpha: float
    ) -> dict[str, np.ndarray]:
        if not self._is_pooled:
            return super().interval_columns(estimates, posterior, alpha)
        margin = special.ndtri(1 - alpha / 2) * np.sqrt(self.reference.covariance[0, 0])
        ends = np.clip(self.reference.level + np.array([-margin, margin]), *self._limits)
        lower, upper = (np.full(len(estimates), end) for end in self.family.from_link(ends))
        return {"estimate": estimates, "lower": lower, "upper": upper}

    def settings(self) -> dict[str, float]:
        level, variance = self.reference.level, self.reference.spread**2
        if self._is_pooled:
            return {}
        if self._is_gamma:
            return {"prior_mean": float(np.exp(level)), "frailty_variance": variance}
        return {"prior_mean": level, "prior_variance": variance}
