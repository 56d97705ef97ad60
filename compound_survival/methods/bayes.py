"""Rules that fit a prior, and estimate by the posterior mean."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.families import Exponential, Family
from compound_survival.inference.classes import Classes
from compound_survival.inference.fitting import SharedFit
from compound_survival.inference.likelihood import Likelihood, likelihood_of
from compound_survival.inference.population import Population
from compound_survival.inference.priors import PriorTable
from compound_survival.inference.summary import Effects
from compound_survival.inference.terms import Terms
from compound_survival.methods.base import Method, Rule
from compound_survival.model.model import Model
from compound_survival.posterior import Competing, Posterior
from compound_survival.posterior.total import Total
from compound_survival.sample import Sample


@dataclass(frozen=True)
class BayesMethod(Method):
    """A method with a prior, which has a likelihood and so can estimate a shape."""

    has_likelihood: ClassVar[bool] = True

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse a lone unit."""
        self.require_units(sample, 2)


@dataclass(frozen=True, eq=False)
class BayesRule(Rule):
    """A fitted population, and the posterior of the fitted units.

    Attributes
    ----------
    effects
        What the shared parameters were found to be.
    facts
        What the method chose or measured.
    parametric
        Whether the prior is of the form that the likelihood integrates over by itself.
    """

    family: Family
    likelihood: Likelihood
    population: Population
    posterior: Posterior
    effects: Effects
    facts: dict[str, float | str]
    parametric: bool = True

    @classmethod
    def of(
        cls,
        sample: Sample,
        family: Family,
        shared: SharedFit,
        population: Population,
        deviations: Floats | None,
        facts: dict[str, float | str],
        classes: Classes | None = None,
    ) -> Self:
        """The rule of a population that was fitted to a sample."""
        population, posterior = population.fitted(shared.laplace.likelihood, deviations, classes)
        effects = Effects.of(shared.laplace, population.scenarios)
        family = effects.model.fitted_family(effects.means) if sample.has_ages else family
        return cls(family, shared.laplace.likelihood, population, posterior, effects, facts)

    @property
    def estimates(self) -> Floats:  # type: ignore[override]
        """The posterior means."""
        return self.posterior.marginals.mean

    @cached_property
    def log_likelihood(self) -> float:
        """The sum of the units' log marginal likelihoods."""
        if self.population.plug_in and self.parametric:
            return self.likelihood.value(self.population.centre)
        return self.population.log_likelihood(self.likelihood)

    def of_new_units(self, sample: Sample) -> Posterior:
        """The posterior of units that took no part in the fit."""
        if sample.has_ages and self.family.discrete and not self.posterior.family.discrete:
            raise Refusal("The fit was made with fit_counts, so new units go to predict_counts")
        return self.population.posterior(sample)

    def hazards(self, new_units: Sample | None = None) -> Competing:
        """The posterior of the fitted units, or of new ones, as the one cause of failure."""
        return Competing(
            (self.posterior if new_units is None else self.population.posterior(new_units),)
        )

    def predict(self, sample: Sample) -> Floats:
        """Estimates for new units, from all the fitted ones."""
        return self.of_new_units(sample).marginals.mean

    def columns(self, alpha: float) -> dict[str, np.ndarray]:
        """The posterior means and equal-tailed intervals."""
        return interval_columns(self.posterior, alpha)

    def predict_columns(self, sample: Sample, alpha: float) -> dict[str, np.ndarray]:
        """The same columns for new units."""
        return interval_columns(self.of_new_units(sample), alpha)

    def settings(self) -> dict[str, float]:
        """What the method chose or measured, where it is one of the fit's parameters."""
        return {} if not self.population.plug_in else {k: float(v) for k, v in self.facts.items()}

    def prior(self) -> pd.DataFrame:
        """The mean prior."""
        table = self.population.central if self.population.plug_in else self.population.drawn
        assert isinstance(table, PriorTable)
        theta = self.posterior.family.from_link(table.grid.points)
        mass = table.masses.mean(axis=(0, 1))
        return pd.DataFrame({"estimate": theta[mass > 1e-12], "mass": mass[mass > 1e-12]})


def own_and_pooled(rule: Rule, sample: Sample) -> tuple[Floats, float]:
    """Each unit's θ from its own data alone, and the one θ that fits all of them best."""
    if isinstance(rule, BayesRule):
        likelihood, x = rule.likelihood, rule.population.centre
        # An estimate includes the groups that hold all of its unit, and its own curve.
        moves = rule.population.own_effects(likelihood)[:, 0]
    else:
        model = Model.of(sample, rule.family if sample.has_ages else Exponential())
        x, moves = np.zeros(model.size), np.zeros(1)
        likelihood = likelihood_of(model, Terms.of(sample, model.family), x)
    family = likelihood.model.family
    alone = family.from_link(family.to_link(likelihood.alone(x)) + moves)
    return alone[likelihood.terms.units], likelihood.pooled(x)


def interval_columns(posterior: Posterior | Total, alpha: float) -> dict[str, np.ndarray]:
    """Estimates with their equal-tailed intervals, stretched to hold them."""
    mean = posterior.marginals.mean
    lower, upper = posterior.intervals.quantiles(np.array([alpha / 2, 1 - alpha / 2]))
    return {
        "estimate": mean.copy(),
        "lower": np.minimum(lower, mean),
        "upper": np.maximum(upper, mean),
    }
