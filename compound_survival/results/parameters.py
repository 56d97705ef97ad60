"""A rule's parameters as labelled tables."""

import numpy as np
import pandas as pd
from scipy import special

from compound_survival.families import Family, Flexible
from compound_survival.methods import Rule
from compound_survival.methods.bayes import BayesRule


def parameters(rule: Rule) -> pd.Series:
    """The shape, each stratum's own, the coefficients, and the method's settings."""
    values = _shapes(rule.family)
    if isinstance(rule, BayesRule) and (design := rule.posterior.sample.design) is not None:
        model, shared = rule.posterior.model, rule.posterior.shared.mean(axis=0)
        if design.strata is not None and model.n_shapes:
            for label, family in zip(design.strata, model.families(shared), strict=True):
                values |= {f"{name}[{label}]": value for name, value in _shapes(family).items()}
        values |= dict(zip(design.means.index, model.coefficients(shared), strict=True))
    return pd.Series(values | rule.settings(), dtype=float, name="value")


def _shapes(family: Family) -> dict[str, float]:
    if isinstance(family, Flexible):
        knots = np.array(family.knots)
        hazards = np.exp(family.log_slope(knots))
        return {f"baseline at {age:.6g}": value for age, value in zip(knots, hazards, strict=True)}
    return {} if family.shape_value is None else {str(family.shape_name): family.shape_value}


def coefficients(rule: Rule, alpha: float) -> pd.DataFrame | None:
    """Covariates' coefficients, and strata's levels less their average, in lifelines' layout."""
    if not isinstance(rule, BayesRule) or not rule.posterior.model.n_effects:
        return None
    model, design = rule.posterior.model, rule.posterior.sample.design
    assert design is not None
    names, basis = list(design.means.index), np.eye(model.size)
    rows = model.coefficients(basis).T
    if model.has_levels and design.strata is not None:
        names += [f"{design.strata.name or 'stratum'}[{label}]" for label in design.strata]
        rows = np.vstack([rows, np.array([model.levels(vector) for vector in basis]).T])
    draws = rule.posterior.shared @ rows.T
    variance = np.vecdot(rows @ rule.reference.covariance[2:, 2:], rows)
    # Doubt about the kind of prior can add to what the one-component fit's curvature shows.
    coef, error = draws.mean(axis=0), np.sqrt(np.maximum(variance, draws.var(axis=0)))
    margin, level = special.ndtri(1 - alpha / 2) * error, f"{100 * (1 - alpha):g}%"
    table = {
        "coef": coef,
        "exp(coef)": np.exp(np.minimum(coef, 700)),
        "se(coef)": error,
        f"coef lower {level}": coef - margin,
        f"coef upper {level}": coef + margin,
        "z": coef / error,
        "p": 2 * special.ndtr(-np.abs(coef / error)),
    }
    if model.family.link != "log":
        del table["exp(coef)"]
    return pd.DataFrame(table, pd.Index(names, name="covariate"))
