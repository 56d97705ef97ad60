"""Each unit's log-likelihood as a curve in θ."""

from compound_survival.arrays import Floats
from compound_survival.families import HazardFamily
from compound_survival.priors.likelihood.base import Curves, Likelihood
from compound_survival.priors.likelihood.general import GeneralLikelihood
from compound_survival.priors.likelihood.hazard import HazardLikelihood
from compound_survival.priors.model import Model
from compound_survival.sample import Sample

__all__ = ["Curves", "GeneralLikelihood", "HazardLikelihood", "Likelihood", "likelihood_of"]


def likelihood_of(model: Model, sample: Sample, near: Floats) -> Likelihood:
    """The likelihood of a sample, accurate for shared parameters `near` these."""
    if isinstance(model.family, HazardFamily):
        return HazardLikelihood(model, sample)
    return GeneralLikelihood(model, sample, near)
