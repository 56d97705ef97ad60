"""Lifetime distributions: likelihoods, sufficient statistics and sampling."""

from compound_survival.families.base import Family
from compound_survival.families.bivariate import Bivariate, PoissonNormal
from compound_survival.families.counts import Geometric, NegativeBinomial, Poisson
from compound_survival.families.exponential_family import ExponentialFamily
from compound_survival.families.flexible import Flexible
from compound_survival.families.gamma import Gamma
from compound_survival.families.hazard import (
    Exponential,
    Gompertz,
    HazardFamily,
    Pareto,
    Rayleigh,
    Weibull,
)
from compound_survival.families.location import GammaLocation, UniformShift
from compound_survival.families.normal import LogNormal, Normal
from compound_survival.families.power_series import PowerSeries
from compound_survival.families.uniform import Uniform
from compound_survival.names import by_name

__all__ = [
    "Bivariate",
    "Exponential",
    "ExponentialFamily",
    "Family",
    "Flexible",
    "Gamma",
    "GammaLocation",
    "Geometric",
    "Gompertz",
    "HazardFamily",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "Pareto",
    "Poisson",
    "PoissonNormal",
    "PowerSeries",
    "Rayleigh",
    "Uniform",
    "UniformShift",
    "Weibull",
]


def resolve(family: str | Family) -> Family:
    """The family that a name stands for."""
    if isinstance(family, Family):
        return family
    chosen: Family = by_name(family, "family", "families", map(globals().get, __all__))
    return chosen
