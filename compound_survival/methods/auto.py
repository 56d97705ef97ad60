"""The default method."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.families import Family
from compound_survival.methods.base import Bounds, Method
from compound_survival.methods.bayes import BayesRule, model_for
from compound_survival.priors.averaging import Average, average_priors
from compound_survival.priors.layout import limits_of
from compound_survival.priors.posterior import Posterior
from compound_survival.priors.reference import Reference, fit_reference
from compound_survival.sample import Sample


@dataclass(frozen=True)
class Auto(Method):
    """E[θ | all the data], with the prior and the shape integrated out. Its name is ``"auto"``.

    The prior may be a point, a gamma, a normal or a skewed bell on the link scale, two or three
    clusters, or a bell beside units that never fail. Each kind counts by its evidence. The
    sampler's seed is fixed, so every run gives the same answer.
    """

    name: ClassVar[str] = "auto"
    estimates_shape: ClassVar[bool] = True

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse a lone unit."""
        self.require_units(sample, 2)

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> "AutoRule":
        """Average over priors."""
        model = model_for(sample, family)
        reference = fit_reference(sample, model, penalised=True)
        return AutoRule(family, reference, average_priors(reference, limits_of(family, bounds)))


class AutoRule(BayesRule):
    """The average over priors."""

    def __init__(self, family: Family, reference: Reference, average: Average) -> None:
        self.average = average
        super().__init__(
            family, reference, Posterior.from_draws(reference.likelihood, average.draws)
        )

    @cached_property
    def central(self) -> Posterior:
        """The posterior in one central scenario."""
        if self.average.central is self.average.draws:
            return self.posterior
        likelihood, classes = self.posterior.likelihood, self.posterior.classes
        return Posterior.from_draws(likelihood, self.average.central, classes=classes)

    def interval_columns(
        self, estimates: Floats, posterior: Posterior, alpha: float
    ) -> dict[str, np.ndarray]:
        """Intervals under widened priors.

        Short records cannot tell sharp clusters from a smooth prior, nor the prior's spread from
        the shape. The means hardly suffer, but the narrower reading's intervals would.
        """
        return super().interval_columns(estimates, posterior.hedged(*self.average.hedge), alpha)
