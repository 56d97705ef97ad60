"""Lifetime distributions: likelihoods, sufficient statistics and sampling."""

import re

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
    """The family that a name stands for. Case, hyphens and spaces do not matter."""
    if isinstance(family, Family):
        return family
    classes = [globals()[name] for name in __all__]
    named = {kind.name: kind for kind in classes if kind.name != Family.name}
    for name, kind in named.items():
        if re.sub(r"[\W_]", "", name) == re.sub(r"[\W_]", "", str(family)).lower():
            chosen: Family = kind()
            return chosen
    raise ValueError(
        f"family={family!r} is unknown; use an object such as families.Weibull(), or one of "
        f"{', '.join(named)}."
    )
