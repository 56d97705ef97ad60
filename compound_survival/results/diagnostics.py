"""What a fit shows, as facts and as plain sentences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.families import Exponential, Flexible, HazardFamily, Normal
from compound_survival.methods.auto import CURVES_DIFFER, DIFFER, WEIBULL
from compound_survival.methods.bayes import BayesRule
from compound_survival.prediction.adequacy import check_shared_shape
from compound_survival.results.fit import Fit
from compound_survival.results.modes import ModesFit
from compound_survival.results.parameters import coefficients
from compound_survival.sample import Sample

RECOVERED, NEVER = "share of spread recovered", "share that never fail"
PROBABLY, _CLEAR = 0.9, 0.99  # The bars for saying that units differ.
SOMETHING, _MUCH = 0.3, 0.7  # Of their variance, for what the data tell of one.
_NOTICEABLE_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """A fit in brief."""

    facts: pd.Series
    findings: list[str]
    coefficients: pd.DataFrame | None


def diagnose(fit: Fit) -> Diagnostics:
    """The facts of a fit, and what they show."""
    data, rule, settings = fit.data, fit.rule, fit.settings
    facts = _data_facts(data, fit.sample) | {
        "family": str(rule.family),
        "method": settings.method.name,
    }
    if isinstance(rule.family, HazardFamily) and not isinstance(rule.family, Exponential):
        facts["reference age"] = rule.family.age
    facts["pooled estimate"] = fit.pooled
    findings = []
    if isinstance(fit, ModesFit):
        counts = [
            f"{label} ({_failures(own.data):,})"
            for label, own in zip(fit.labels, fit.fits, strict=True)
        ]
        facts["modes"] = ", ".join(counts)
        for label, own in zip(fit.labels, fit.fits, strict=True):
            its_rule = own.single_rule
            its = _posterior_facts(own.sample, its_rule)
            found = [
                *islice(_on_units(own.data, its_rule, its), 1),
                *_on_family(own, its_rule, its),
            ]
            findings += [f"Mode {label}: {finding}" for finding in found]
    elif isinstance(rule, BayesRule):
        facts |= _posterior_facts(fit.sample, rule)
        findings = [*_on_units(data, rule, facts), *_on_family(fit, rule, facts)]
    else:
        facts |= rule.settings()
    findings += _on_data(fit, facts)
    facts = {name.replace("_", " "): value for name, value in facts.items()}
    return Diagnostics(pd.Series(facts, dtype=object), findings, coefficients(fit))


def _counts(data: Sample) -> Floats:
    return data.weights if data.weight_type == "count" else np.sign(data.weights)


def _failures(data: Sample) -> int:
    return int(data.events @ _counts(data))


def _data_facts(data: Sample, read: Sample) -> dict[str, Any]:
    weights = _counts(data)
    units = weights.sum() if data.unit is None else np.count_nonzero(data.unit_weights)
    facts: dict[str, Any] = {"units": int(units), "rows": int(weights.sum())}
    facts |= {"failures": _failures(data), "exposure": float(data.at_risk @ weights)}
    if data.has_ages and (early := int(data.events @ (weights * (data.time == 0)))):
        facts["failures at age zero"] = early
    if data.inspected:
        facts["failures within intervals"] = int(weights @ (data.time != data.upper))
    if read.step:
        facts["rounding"] = f"{read.rounding}, in steps of {read.step:.4g}"
    if data.entry is not None and (not data.recurrent or data.entry[~data.continuing].any()):
        facts["entry"] = "selected the units" if data.selected else "opened a window on each row"
    if not data.recurrent and (continued := int(weights @ data.continued)):
        facts["rows that another continues"] = continued
    return facts


def _posterior_facts(sample: Sample, rule: BayesRule) -> dict[str, Any]:
    facts: dict[str, Any] = dict(rule.facts)
    if (never := rule.population.never_fail()).size and np.median(never) > _NOTICEABLE_SHARE:
        facts[NEVER] = float(never.mean())
    marginals, weights = rule.posterior.marginals, sample.unit_weights
    between = float(np.cov(marginals.mean, aweights=weights, ddof=0))
    if len(rule.prior()) > 1:
        facts[RECOVERED] = between / (between + np.average(marginals.variance, weights=weights))
    if rule.posterior.row_dispersion:
        facts["variation between a unit's rows"] = rule.posterior.row_dispersion**0.5
    if (model := rule.effects.model).has("exposure slope"):
        facts["slope of log rate on log exposure"] = rule.effects.means[
            model.index("exposure slope")
        ]
    return facts


def _on_units(data: Sample, rule: BayesRule, facts: dict[str, Any]) -> Iterator[str]:
    confounded = data.one_item_each and rule.effects.model.has("shape") and RECOVERED in facts
    if confounded and (isinstance(rule.family, Normal) or facts.get(WEIBULL, 1.0) < 1 - PROBABLY):
        facts.pop(DIFFER, None)
        unknown = (
            "a hazard that is no Weibull's"
            if isinstance(rule.family, Flexible)
            else "sigma unknown"
        )
        yield (
            f"With one lifetime a unit and {unknown}, the data cannot show whether units differ: "
            "the spread of the estimates is assumed. The fleet's curve and forecasts hold."
        )
        return
    if (chance := facts.get(DIFFER)) is not None:
        verdict = (
            "The units clearly differ"
            if chance > _CLEAR
            else "The units probably differ"
            if chance > PROBABLY
            else "The data do not show that the units differ"
        ) + (" within their groups" if rule.effects.model.has("groups 0") else "")
        odds = "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"
        yield f"{verdict}: from even odds, the probability that they do is {odds}."
    if (share := facts.get(RECOVERED)) is not None:
        amount = "much" if share > _MUCH else "something" if share > SOMETHING else "little"
        yield (
            f"The data tell {amount} about a single unit: the estimates recover {share:.0%} of "
            "the variance between units."
        )
    if (share := facts.get(NEVER)) is not None:
        yield f"About {share:.1%} of units seem never to fail, so the mean life is infinite."
    if confounded:
        yield (
            "With one lifetime a unit, the shape and the spread between units are hard to tell "
            "apart. Forecasts hardly depend on the split."
        )


def _on_family(fit: Fit, rule: BayesRule, facts: dict[str, Any]) -> Iterator[str]:
    if facts.get(WEIBULL, 1.0) < 1 - _CLEAR:
        yield "The fleet's hazard is not a Weibull's, and the fit follows its own course."
    if facts.get(CURVES_DIFFER, 0.0) > PROBABLY:
        yield (
            "The units age differently, and have curves of their own. Their order can change with "
            "age, so rank them over a horizon."
        )
    if isinstance(rule.family, Flexible):
        return
    if fit.adequacy is not None and fit.adequacy.rejected:
        yield fit.adequacy.verdict(rule.family)
    shape = check_shared_shape(fit.sample, rule.family, rule.posterior.batch)
    if shape is not None and shape.rejected:
        yield (
            "The units do not share one shape, as this family has them do: some fail earlier in "
            "life than others. The default family gives each its own curve."
        )


def _on_data(fit: Fit, facts: dict[str, Any]) -> Iterator[str]:
    sample, family = fit.sample, fit.rule.family
    if (step := sample.step) and sample.rounding in ("up", "down", "nearest"):
        where = {"up": "ends", "down": "begins", "nearest": "is centred"}[sample.rounding]
        watches = "half a period longer than their ages" if sample.overrun else "to their ages"
        yield (
            f"Ages are read as rounded: a failure came in the period of {step:.4g} that {where} at "
            f"its age, and running items lasted {watches}."
        )
    elif "failures at age zero" in facts and not (
        isinstance(family, Exponential) or family.negative or family.discrete
    ):
        yield "Failures at age zero count as failures at half the smallest positive age."
    curve = fit.rule.effects.model.curve if isinstance(fit.rule, BayesRule) else None
    if curve is not None and curve.oldest < sample.time[sample.weights > 0].max():
        yield f"A few items are far older than the rest, and count only to age {curve.oldest:.4g}."
    if sample.selected:
        yield "Only units that survived to entry are in the data; the prior is of units at birth."
