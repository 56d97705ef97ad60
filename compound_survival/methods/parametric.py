"""One-component priors, by maximum likelihood."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.families import Family, Normal
from compound_survival.inference.fitting import SharedFit
from compound_survival.inference.laplace import Laplace
from compound_survival.inference.layout import Limits, limits_of
from compound_survival.inference.population import Population
from compound_survival.inference.priors import PriorDraws, PriorTable
from compound_survival.inference.scenarios import Errors, scenarios_of
from compound_survival.methods.base import Bounds
from compound_survival.methods.bayes import BayesMethod, BayesRule
from compound_survival.model.mixture import Mixture
from compound_survival.sample import Sample

_NO_SPREAD = 1e-4  # Below this, the prior is one atom.
_REACH = 8  # Standard deviations of a normal prior that its grid covers.


@dataclass(frozen=True)
class GammaFrailty(BayesMethod):
    """θ ~ gamma, by maximum likelihood: the familiar frailty model. Its name is ``"gamma"``.

    Where θ is not a positive scale, as in the normal and log-normal families, the prior is normal
    on the link scale. Estimates plug the fit in, and intervals add its normal approximation.
    """

    name: ClassVar[str] = "gamma"

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse a lone unit, and a sigma that the data cannot tell from the prior's."""
        super().check(sample, family)
        if isinstance(family, Normal) and family.n_free and sample.one_lifetime_each:
            raise self.refuse(
                "cannot tell sigma from the spread between units with one lifetime each, unless "
                "the family is given its sigma"
            )

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> BayesRule:
        """Maximise the marginal likelihood."""
        shared = SharedFit.of(sample, family, "frailty")
        level, variance = shared.laplace.level, shared.laplace.spread**2
        facts: dict[str, float | str] = {"prior_mean": level, "prior_variance": variance}
        if family.link == "log":
            facts = {"prior_mean": float(np.exp(level)), "frailty_variance": variance}
        return _rule(sample, family, shared, limits_of(family, bounds), facts)


@dataclass(frozen=True)
class Pooled(BayesMethod):
    """One θ for all units, by maximum likelihood. Its name is ``"pooled"``."""

    name: ClassVar[str] = "pooled"

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse families in which a single θ may make the data impossible."""
        if not family.smooth:
            raise self.refuse(f"cannot fit the {family.name} family, whose θ bounds the data")

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> BayesRule:
        """Maximise the likelihood."""
        shared = SharedFit.of(sample, family, "pooled")
        return _rule(sample, family, shared, limits_of(family, bounds), {})


def _rule(
    sample: Sample, family: Family, shared: SharedFit, limits: Limits, facts: dict[str, float | str]
) -> BayesRule:
    fit = shared.laplace
    model, errors = fit.model, Errors.of(fit)
    atom = model.family.from_link(np.clip([fit.level], *limits))
    central: PriorDraws | PriorTable = PriorTable.of_atoms(model.family, atom, np.ones(1))
    drawn = central
    if fit.spread:
        drawn = _priors(fit, fit.spread + errors.values[:, model.index("spread")], limits)
    if fit.spread > _NO_SPREAD * model.scale:
        central = _priors(fit, np.array([fit.spread]), limits)
    scenarios = scenarios_of(fit, errors, np.stack([fit.mode, fit.mode]), plug_in=True)
    population = Population(scenarios, central, drawn, limits, True, shared.dispersion)
    return BayesRule.of(sample, family, shared, population, errors.deviations, facts)


def _priors(fit: Laplace, spreads: Floats, limits: Limits) -> PriorDraws:
    """Priors of the fit's level and of some spreads."""
    is_gamma, widest = fit.model.family.link == "log", float(spreads.max()) + 1e-9
    below = above = _REACH * widest
    if is_gamma:  # Its lower tail is long in log θ, and its upper tail short.
        below, above = min(below + 20 * widest**2, 600), np.log1p(above + 30 * widest**2)
    low, high = np.clip([fit.level - below, fit.level + above], *limits)
    span = (low, high) if low < high else (low - 1e-9, high + 1e-9)
    priors = Mixture.single(np.full(len(spreads), fit.level), spreads, is_gamma)
    return PriorDraws(priors, span, limits, np.array([fit.level]), max(spreads.min(), widest / 20))
