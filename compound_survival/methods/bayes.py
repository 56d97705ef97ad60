"""Rules that fit a prior, and estimate by the posterior mean."""

from functools import cached_property

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.families import Exponential, Family
from compound_survival.methods.base import Rule
from compound_survival.priors.model import Model
from compound_survival.priors.posterior import Posterior
from compound_survival.priors.reference import Reference, fit_reference
from compound_survival.sample import Sample


def model_for(sample: Sample, family: Family) -> Model:
    """The model to fit. Poisson counts over exposures have the exponential's likelihood."""
    return Model.of(sample, family if sample.has_ages else Exponential())


class BayesRule(Rule):
    """A fitted prior.

    Attributes
    ----------
    posterior
        Gives the estimates and expected values.
    """

    def __init__(self, family: Family, reference: Reference | None, posterior: Posterior) -> None:
        self.posterior = posterior
        if reference is not None:
            self.reference = reference
        self.family = posterior.family if posterior.sample.has_ages else family
        self.estimates = posterior.mean()

    @cached_property
    def reference(self) -> Reference:
        """The one-component fit, whose curvature gives the shared parameters' standard errors."""
        return fit_reference(self.posterior.sample, self.posterior.model, penalised=True)

    @property
    def uncertain(self) -> Posterior:
        """The posterior that carries the uncertainty of the fit. It gives the intervals."""
        return self.posterior

    @property
    def central(self) -> Posterior:
        """The posterior in one central scenario."""
        return self.posterior

    @cached_property
    def log_likelihood(self) -> float:
        """The sum of the units' log marginal likelihoods."""
        return self.posterior.log_likelihood()

    def predict(self, sample: Sample) -> Floats:
        """Estimates for new units, from all the fitted ones."""
        return self.new_units(self.posterior, sample).mean()

    def columns(self, alpha: float) -> dict[str, np.ndarray]:
        """The posterior means and equal-tailed intervals."""
        return self.interval_columns(self.estimates, self.uncertain, alpha)

    def predict_columns(self, sample: Sample, alpha: float) -> dict[str, np.ndarray]:
        """The same columns for new units."""
        uncertain = self.new_units(self.uncertain, sample)
        estimates = uncertain.mean() if self.uncertain is self.posterior else self.predict(sample)
        return self.interval_columns(estimates, uncertain, alpha)

    def prior(self) -> pd.DataFrame:
        """The mean prior."""
        mass = self.posterior.prior
        return pd.DataFrame(
            {"estimate": self.posterior.theta[mass > 1e-12], "mass": mass[mass > 1e-12]}
        )

    def new_units(self, posterior: Posterior, sample: Sample) -> Posterior:
        """One of the rule's posteriors, for new units."""
        if self.family.discrete and sample.has_ages and not posterior.sample.has_ages:
            raise Refusal("The fit was made with fit_counts, so new units go to predict_counts")
        return posterior.of_new_units(sample)

    def interval_columns(
        self, estimates: Floats, posterior: Posterior, alpha: float
    ) -> dict[str, np.ndarray]:
        """Estimates with a posterior's equal-tailed intervals, stretched to hold them."""
        lower = np.minimum(posterior.quantile(alpha / 2), estimates)
        upper = np.maximum(posterior.quantile(1 - alpha / 2), estimates)
        return {"estimate": estimates, "lower": lower, "upper": upper}
