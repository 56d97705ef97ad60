"""The default method."""

from dataclasses import dataclass, replace
from typing import ClassVar

from scipy import special

from compound_survival.families import Family
from compound_survival.inference.averaging import average_priors
from compound_survival.inference.fitting import SharedFit
from compound_survival.inference.layout import Limits, limits_of
from compound_survival.inference.population import Population
from compound_survival.inference.scenarios import Errors, scenarios_of
from compound_survival.methods.base import Bounds
from compound_survival.methods.bayes import BayesMethod, BayesRule
from compound_survival.model import hyperpriors
from compound_survival.sample import Sample

DIFFER, WEIBULL = "probability that units differ", "probability of a Weibull"
CURVES_DIFFER = "probability that units age differently"
_SECOND_MODE = 0.4  # Where a Weibull is likelier than this, the two modes are one.


@dataclass(frozen=True)
class Auto(BayesMethod):
    """E[θ | all the data], with the prior and the shape integrated out. Its name is ``"auto"``.

    The prior may be a point, a bell or a plateau on the link scale, or a few clusters, perhaps
    beside units that never fail. Each kind counts by its evidence. Where none of them fits, a
    mixture of as many bells as the data can tell apart takes over. The sampler's seed is fixed,
    so every run gives the same answer.
    """

    name: ClassVar[str] = "auto"

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> BayesRule:
        """Average over priors."""
        shared, limits = SharedFit.of(sample, family, "full"), limits_of(family, bounds)
        rule, laplace = _average(sample, family, shared, limits), shared.laplace
        if sample.one_item_each and float(rule.facts.get(WEIBULL, 1.0)) < _SECOND_MODE:
            # With single lifetimes, a mix of rates bends the fleet's hazard too, as a defective few
            # do. The posterior then has a second mode, and the one with more evidence serves.
            straight = _average(
                sample, family, replace(shared, laplace=laplace.straightened()), limits
            )
            fits = [own.population.log_likelihood(own.likelihood, 2) for own in (straight, rule)]
            odds = fits[0] - hyperpriors.MIXTURE_COST - fits[1] - laplace.log_occam_factor()
            if odds + special.logit(hyperpriors.EXACT_WEIBULL) > 0:
                facts = straight.facts | {WEIBULL: float(special.expit(odds))}
                return replace(straight, facts=facts)
        return rule


def _average(sample: Sample, family: Family, shared: SharedFit, limits: Limits) -> BayesRule:
    laplace = shared.laplace
    average = average_priors(laplace, limits)
    errors = Errors.of(laplace, average.line.direction)
    population = Population(
        scenarios_of(laplace, errors, average.places, plug_in=False),
        average.central,
        average.drawn,
        limits,
        plug_in=False,
        dispersion=shared.dispersion,
        own_curves=shared.own_curves,
        widening=average.widening,
    )
    chances = average.probabilities
    facts: dict[str, float | str] = {DIFFER: average.units_differ}
    facts["likeliest kind of prior"] = max(chances, key=chances.__getitem__)
    if laplace.model.curve is not None:
        # As for the others, from even odds: the prior's would read as a verdict of the data.
        odds = special.logit(errors.weibull) - special.logit(hyperpriors.EXACT_WEIBULL)
        facts[WEIBULL] = float(special.expit(odds))
    if laplace.model.has("unit slopes"):
        facts[CURVES_DIFFER] = laplace.chance_of_effects("unit")
    return BayesRule.of(sample, family, shared, population, errors.deviations, facts)
