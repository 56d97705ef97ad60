"""Each unit's log-likelihood, as a curve in θ and as a function of what units share."""

from compound_survival.arrays import Floats, Ints
from compound_survival.families import HazardFamily
from compound_survival.inference.likelihood.base import Curves, Likelihood
from compound_survival.inference.likelihood.general import GeneralLikelihood
from compound_survival.inference.likelihood.hazard import HazardLikelihood
from compound_survival.inference.likelihood.named import NamedLikelihood
from compound_survival.inference.likelihood.piecewise import PiecewiseLikelihood
from compound_survival.inference.terms import Terms
from compound_survival.model.model import Model

__all__ = ["Curves", "HazardLikelihood", "Likelihood", "likelihood_of"]


def likelihood_of(
    model: Model, terms: Terms, near: Floats, own_curves: Ints | None = None
) -> Likelihood:
    """The likelihood of some terms, accurate for parameters `near` these.

    `own_curves` holds each unit's position among those that have a curve, or −1.
    """
    if model.curve is not None:
        return PiecewiseLikelihood(model, terms, own_curves)
    if isinstance(model.family, HazardFamily):
        return NamedLikelihood(model, terms)
    return GeneralLikelihood(model, terms, near)
