"""A rule's parameters as labelled tables."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import special

from compound_survival.arrays import sum_by
from compound_survival.methods.bayes import BayesRule
from compound_survival.results.fit import Fit
from compound_survival.results.modes import ModesFit

T = TypeVar("T")


def _by_mode(table: Callable[[Fit], T]) -> Callable[[Fit], T]:
    """Let a table of a fit with modes be those of its modes, under a first level."""

    @wraps(table)
    def joined(fit: Fit) -> Any:
        if not isinstance(fit, ModesFit):
            return table(fit)
        tables = dict(zip(fit.labels, map(table, fit.fits), strict=True))
        found = {label: own for label, own in tables.items() if own is not None}
        return (
            pd.concat(found.values(), keys=pd.Index(found, name="mode", tupleize_cols=False))
            if found
            else None
        )

    return joined


@_by_mode
def prior(fit: Fit) -> pd.DataFrame | None:
    """The parameters' distribution."""
    return fit.rule.prior()


@_by_mode
def parameters(fit: Fit) -> pd.Series:
    """The shape, each stratum's own, the coefficients, and the method's settings."""
    rule, design, name = fit.rule, fit.sample.design, str(fit.rule.family.shape_name)
    values = {} if rule.family.shape_value is None else {name: rule.family.shape_value}
    if isinstance(rule, BayesRule) and design is not None:
        model = rule.effects.model
        if design.strata is not None and model.has("shape"):
            shapes = zip(design.strata, model.stratum_shapes(rule.effects.means), strict=True)
            values |= {f"{name}[{label}]": shape for label, shape in shapes}
        slopes = zip(design.means.index, rule.effects.coefficients, design.offsets, strict=False)
        values |= {term: slope for term, slope, is_offset in slopes if not is_offset}
    return pd.Series(values | rule.settings(), dtype=float, name="value")


@_by_mode
def coefficients(fit: Fit) -> pd.DataFrame | None:
    """Covariates' coefficients, and strata's levels less their average, in lifelines' layout."""
    rule, design, alpha = fit.rule, fit.sample.design, fit.settings.alpha
    if not isinstance(rule, BayesRule) or design is None:
        return None
    names, effects = list(design.means.index), rule.effects
    if effects.model.has("strata") and design.strata is not None:
        names += [f"{design.strata.name or 'stratum'}[{label}]" for label in design.strata]
    if not (free := effects.errors > 0).any():
        return None
    coef, error = effects.coefficients[free], effects.errors[free]
    below, above = (side[free] for side in effects.margins(alpha))
    level = f"{100 * (1 - alpha):g}%"
    table = {
        "coef": coef,
        "exp(coef)": np.exp(np.minimum(coef, 700)),
        "se(coef)": error,
        f"coef lower {level}": coef - below,
        f"coef upper {level}": coef + above,
        "z": coef / error,
        "p": 2 * special.ndtr(-np.abs(coef / error)),
    }
    if effects.model.family.link != "log":
        del table["exp(coef)"]
    return pd.DataFrame(table, pd.Index(names, name="covariate")[free])


@_by_mode
def group_estimates(fit: Fit) -> pd.DataFrame | None:
    """Each group's effect beyond the other levels, with its failures and time at risk."""
    rule, sample, tables = fit.rule, fit.sample, {}
    if not isinstance(rule, BayesRule) or sample.groups is None:
        return None
    effects, score = rule.effects, special.ndtri(1 - fit.settings.alpha / 2)
    for level, (labels, codes) in enumerate(zip(sample.levels, sample.groups.T, strict=True)):
        found = effects.amplitudes[f"groups {level}"]
        mean, margin = found.means, score * np.sqrt(found.variances)
        table = {"effect": mean, "lower": mean - margin, "upper": mean + margin}
        if effects.model.family.link == "log":
            table = dict(
                zip(["relative_risk", "lower", "upper"], np.exp([*table.values()]), strict=True)
            )
        weights = sample.weights if sample.weight_type == "count" else 1.0
        table["events"] = np.rint(sum_by(codes, sample.events * weights, len(labels))).astype(
            np.int64
        )
        table["exposure"] = sum_by(codes, sample.at_risk * weights, len(labels))
        tables[level] = pd.DataFrame(table)
    names = pd.Index([labels.name for labels in sample.levels], tupleize_cols=False)
    groups = pd.Index([label for labels in sample.levels for label in labels], tupleize_cols=False)
    index = [names.repeat([len(labels) for labels in sample.levels]), groups]
    return pd.concat(tables).set_axis(pd.MultiIndex.from_arrays(index, names=["level", "group"]))


@_by_mode
def variance_components(fit: Fit) -> pd.DataFrame:
    """The standard deviation of each level's effects on the link scale, and of the units'."""
    fit.bayes("variance components")
    rule, alpha, levels = fit.single_rule, fit.settings.alpha, fit.sample.levels
    shares = np.array([0.5, alpha / 2, 1 - alpha / 2])
    rows = [rule.effects.amplitudes[f"groups {k}"].quantiles(shares) for k in range(len(levels))]
    names = [*(labels.name for labels in levels), "unit"]
    index = pd.Index(names, name="level", tupleize_cols=False)
    return pd.DataFrame([*rows, rule.population.spread(shares)], index, ["sd", "lower", "upper"])
