"""What a fit shows, as facts and as plain sentences."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.families import Exponential, Flexible, HazardFamily, Normal
from compound_survival.methods import Rule
from compound_survival.methods.auto import AutoRule
from compound_survival.methods.bayes import BayesRule
from compound_survival.prediction.adequacy import check_shared_shape
from compound_survival.results.fit import Fit
from compound_survival.results.parameters import coefficients
from compound_survival.sample import Sample

DIFFER, RECOVERED = "probability that units differ", "share of spread recovered"


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """A fit in brief."""

    facts: pd.Series
    findings: list[str]
    coefficients: pd.DataFrame | None


def diagnose(fit: Fit) -> Diagnostics:
    """The facts of a fit, and what they show."""
    data, rule, settings = fit.data, fit.rule, fit.settings
    facts = _data_facts(data) | {"family": str(rule.family), "method": settings.method.name}
    if isinstance(rule.family, HazardFamily) and not isinstance(rule.family, Exponential):
        facts["reference age"] = rule.family.age
    facts["pooled estimate"] = fit.pooled
    facts |= {name.replace("_", " "): value for name, value in rule.settings().items()}
    findings = []
    if isinstance(rule, BayesRule):
        facts |= _posterior_facts(rule)
        findings = [*_on_units(data, rule, facts), *_on_family(fit, rule)]
    findings += _on_data(data, rule, facts)
    table = coefficients(rule, settings.alpha)
    return Diagnostics(pd.Series(facts, dtype=object), findings, table)


def _data_facts(data: Sample) -> dict[str, Any]:
    weights = data.weights if data.weight_type == "count" else 1.0 * (data.weights > 0)
    units = weights.sum() if data.unit is None else np.count_nonzero(data.unit_weights)
    facts: dict[str, Any] = {"units": int(units), "rows": int(weights.sum())}
    facts |= {"failures": int(data.events @ weights), "exposure": float(data.at_risk @ weights)}
    if data.has_ages and (early := int(data.events @ (weights * (data.time == 0)))):
        facts["failures at age zero"] = early
    if data.entry is not None and (not data.recurrent or data.entry[~data.continuing].any()):
        facts["entry"] = "selected the units" if data.selected else "opened a window on each row"
    if not data.recurrent and (continued := int(weights @ data.continued)):
        facts["rows that another continues"] = continued
    return facts


def _posterior_facts(rule: BayesRule) -> dict[str, Any]:
    posterior, facts = rule.posterior, dict[str, Any]()
    if isinstance(rule, AutoRule):
        facts[DIFFER] = rule.average.units_differ
        chances = rule.average.probabilities
        facts["likeliest kind of prior"] = max(chances, key=chances.__getitem__)
    if posterior.grid.has_zero and np.median(posterior.masses[..., 0]) > 0.005:
        facts["share that never fail"] = float(posterior.prior[0])
    if len(posterior.theta) > 1:
        weights, theta = np.maximum(posterior.classes.weights, 0), posterior.theta
        centred = theta - np.average(posterior.table @ theta, weights=weights)
        between = weights @ (posterior.table @ centred) ** 2
        facts[RECOVERED] = float(between / (weights @ posterior.table @ centred**2))
    return facts


def _on_units(data: Sample, rule: BayesRule, facts: dict[str, Any]) -> Iterator[str]:
    confounded = (
        data.one_item_each and rule.posterior.model.n_shapes > 0 and len(rule.posterior.theta) > 1
    )
    if confounded and isinstance(rule.family, Flexible | Normal):
        facts.pop(DIFFER, None)
        unknown = "a flexible baseline" if isinstance(rule.family, Flexible) else "sigma unknown"
        yield (
            f"With one lifetime a unit and {unknown}, the data cannot show whether units differ: "
            "the spread of the estimates is assumed. The fleet's curve and forecasts hold."
        )
        return
    if (chance := facts.get(DIFFER)) is not None:
        verdict = (
            "The units clearly differ"
            if chance > 0.99
            else "The units probably differ"
            if chance > 0.9
            else "The data do not show that the units differ"
        )
        odds = "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"
        yield f"{verdict}: from even odds, the probability that they do is {odds}."
    if (share := facts.get(RECOVERED)) is not None:
        amount = "much" if share > 0.7 else "something" if share > 0.3 else "little"
        yield (
            f"The data tell {amount} about a single unit: the estimates recover {share:.0%} of "
            "the variance between units."
        )
    if (share := facts.get("share that never fail")) is not None:
        yield f"About {share:.1%} of units seem never to fail, so the mean life is infinite."
    if confounded:
        yield (
            "With one lifetime a unit, the shape and the spread between units are hard to tell "
            "apart. Forecasts hardly depend on the split."
        )


def _on_family(fit: Fit, rule: BayesRule) -> Iterator[str]:
    if fit.settings.family is None and isinstance(rule.family, Flexible):
        yield "The data do not follow a Weibull, so the baseline hazard is flexible."
    elif fit.adequacy is not None and fit.adequacy.rejected:
        yield fit.adequacy.verdict(rule.family)
    shape = check_shared_shape(rule.central)
    if shape is not None and shape.rejected and rule.posterior.sample.stratum is None:
        yield (
            "The units do not share one shape: some fail earlier in life than others, so their "
            "order can change with age and their forecasts may be far off. A fit with the units "
            "as strata gives each its own shape."
        )


def _on_data(data: Sample, rule: Rule, facts: dict[str, Any]) -> Iterator[str]:
    moved = not (
        isinstance(rule.family, Exponential) or rule.family.negative or rule.family.discrete
    )
    if moved and "failures at age zero" in facts:
        yield "Failures at age zero count as failures at half the smallest positive age."
    if data.selected:
        yield "Only units that survived to entry are in the data; the prior is of units at birth."
