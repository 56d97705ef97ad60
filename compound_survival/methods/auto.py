"""The default method."""

from dataclasses import dataclass
from typing import ClassVar

from compound_survival.families import Family
from compound_survival.inference.averaging import average_priors
from compound_survival.inference.fitting import SharedFit
from compound_survival.inference.layout import limits_of
from compound_survival.inference.population import Population
from compound_survival.inference.scenarios import Errors, scenarios_of
from compound_survival.methods.base import Bounds
from compound_survival.methods.bayes import BayesMethod, BayesRule
from compound_survival.sample import Sample

DIFFER, WEIBULL = "probability that units differ", "probability of a Weibull"
CURVES_DIFFER = "probability that units age differently"


@dataclass(frozen=True)
class Auto(BayesMethod):
    """E[θ | all the data], with the prior and the shape integrated out. Its name is ``"auto"``.

    The prior may be a point, a gamma, a normal or a skewed bell on the link scale, two or three
    clusters, or a bell beside units that never fail. Each kind counts by its evidence. The
    sampler's seed is fixed, so every run gives the same answer.
    """

    name: ClassVar[str] = "auto"

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> BayesRule:
        """Average over priors."""
        shared, limits = SharedFit.of(sample, family, "full"), limits_of(family, bounds)
        laplace = shared.laplace
        average = average_priors(laplace, limits)
        errors = Errors.of(laplace, average.line.direction)
        scenarios = scenarios_of(laplace, errors, average.places, plug_in=False)
        population = Population(
            *(scenarios, average.central, average.drawn, limits, False),
            *(shared.dispersion, shared.own_curves, average.widening),
        )
        chances = average.probabilities
        facts: dict[str, float | str] = {DIFFER: average.units_differ}
        facts["likeliest kind of prior"] = max(chances, key=chances.__getitem__)
        if laplace.model.curve is not None:
            facts[WEIBULL] = errors.weibull
        if laplace.model.has("unit slopes"):
            facts[CURVES_DIFFER] = laplace.chance_of_effects("unit")
        return BayesRule.of(sample, family, shared, population, errors.deviations, facts)
