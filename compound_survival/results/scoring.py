"""Score settings by how well they predict rows that they were not fitted to."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.methods.bayes import BayesRule
from compound_survival.results.fit import Fit
from compound_survival.results.settings import Settings
from compound_survival.sample import Sample

FAMILIES = ("exponential", "weibull", "gompertz", "gamma", "lognormal", "flexible")
METHODS = ("auto", "gamma", "npmle", "product-limit", "pooled")


def held_out_scores(
    sample: Sample, candidates: Mapping[str, Settings], folds: int, *, skip: bool
) -> pd.DataFrame:
    """Each candidate's held-out log-likelihood, best first. It may `skip` any that is refused."""
    if not (isinstance(folds, int) and 2 <= folds <= 100):
        raise Refusal(f"must be a whole number from 2 to 100, not {folds!r}", argument="folds")
    held, scores = sample.folds(folds), {}
    for name, settings in candidates.items():
        try:
            scores[name] = [_score(sample, settings, weights) for weights in held if weights.any()]
        except Refusal as error:
            if not skip:
                words = f"{name} cannot be scored.", error.argument, error.problem
                raise Refusal(" ".join(filter(None, words)), error.remedy) from None
    if not scores:
        raise Refusal("Too few failures are left in the folds to score anything")
    by_fold = pd.DataFrame(scores)
    gaps = by_fold.sub(by_fold[by_fold.sum().idxmax()], axis=0)
    table = {"score": by_fold.sum(), "difference": gaps.sum(), "se": gaps.std() * len(gaps) ** 0.5}
    return pd.DataFrame(table).sort_values("score", ascending=False)


def _score(sample: Sample, settings: Settings, held: Floats) -> float:
    fit = Fit.of(settings, _weighted(sample, sample.weights - held))
    if not isinstance(fit.rule, BayesRule):
        return _curve_score(fit, _weighted(sample, held))
    posterior, prepare = fit.rule.posterior, fit.rule.family.prepare
    whole = prepare(sample)
    if sample.weight_type == "sampling":
        # Unit weights are rescaled with each sample, so the held rows are scored by their share.
        part = _weighted(whole, held)
        if sample.unit is None or sample.selected:
            scale = (
                held
                @ (sample.row_weights / np.maximum(sample.weights, 1e-300))
                / part.row_weights.sum()
            )
            return float(scale * posterior.of_new_units(part).log_likelihood())
    # What the held rows add to the likelihood of their units' other rows.
    both, rest = (
        posterior.of_new_units(s) for s in (whole, _weighted(whole, whole.weights - held))
    )
    return both.log_likelihood() - rest.log_likelihood()


def _weighted(sample: Sample, weights: Floats) -> Sample:
    return replace(sample, weights=weights).take(np.flatnonzero(weights))


def _curve_score(fit: Fit, held: Sample) -> float:
    """The log-likelihood of lifetimes under a fleet curve, with its density by differences."""
    held = fit.rule.family.prepare(held)
    ages = held.time[held.failed]
    step = (
        1e-4 * (np.ptp(held.time) or 1.0)
        if fit.rule.family.negative
        else 1e-3 * ages + 1e-12 * held.time.max()
    )
    rise = fit.cumulative_hazard(ages + step) - fit.cumulative_hazard(ages)
    hazard = fit.cumulative_hazard(held.time)
    if held.entry is not None:
        hazard = hazard - fit.cumulative_hazard(held.entry)
    weights = held.row_weights
    return float(weights[held.failed] @ np.log(np.maximum(rise / step, 1e-300)) - weights @ hazard)
