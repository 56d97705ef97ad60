"""All that a fit knows, free of its rows and of how it was computed.

A posterior is a set of weighted scenarios, in each of which the units are independent. Scenarios
may come from different models, as when some have a Weibull hazard and others do not.
"""

from compound_survival.posterior.competing import Competing
from compound_survival.posterior.marginals import Marginals
from compound_survival.posterior.posterior import Posterior
from compound_survival.posterior.predictive import WORK, Hazards, Predictive
from compound_survival.posterior.scenarios import CERTAIN, Scenarios

__all__ = [
    "CERTAIN",
    "WORK",
    "Competing",
    "Hazards",
    "Marginals",
    "Posterior",
    "Predictive",
    "Scenarios",
]
