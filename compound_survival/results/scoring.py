"""Score settings by how well they predict rows that they were not fitted to."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from compound_survival.arrays import TINY, Floats
from compound_survival.errors import Refusal
from compound_survival.methods.bayes import BayesRule
from compound_survival.methods.imputation import rows_of_mode
from compound_survival.results.fit import Fit
from compound_survival.results.modes import require_modes
from compound_survival.results.settings import Settings
from compound_survival.sample import Sample
from compound_survival.sample.rounding import read_rounding

T = TypeVar("T")
FAMILIES = ("exponential", "weibull", "gompertz", "gamma", "lognormal", "flexible")
METHODS = ("auto", "gamma", "npmle", "product-limit", "pooled")
_MANY_ROWS = 50_000  # Two thirds of so many fit nearly as well as all.
_MANY_FAILURES = 10_000  # With more, doubt about the shape adds next to nothing to a score.
_SLOW_ROWS = 5000  # From so many, a comparison takes seconds.
_FINENESS = 4  # Of the classes. Their error is then far below that from fold to fold.


def held_out_scores(
    sample: Sample, candidates: Mapping[str, Settings], folds: int | None, *, skip: bool
) -> pd.DataFrame:
    """Each candidate's held-out log-likelihood, best first. It may `skip` any that is refused."""
    folds = (3 if len(sample) >= _MANY_ROWS else 5) if folds is None else folds
    if not (isinstance(folds, int) and 2 <= folds <= 100):
        raise Refusal(f"must be a whole number from 2 to 100, not {folds!r}", argument="folds")
    # All must score the same thing: densities, or else the chances of the same intervals.
    if all(
        s.method.has_likelihood and (s.family is None or s.family.smooth)
        for s in candidates.values()
    ):
        sample = replace(sample, rounding=read_rounding(sample).rounding)
    elif sample.rounding == "auto":
        sample = replace(sample, rounding="none")
    held, scores = [weights for weights in sample.folds(folds) if weights.any()], {}
    parts = [sample]
    if sample.modes is not None:
        # The modes' likelihoods multiply. One whose failures a fold takes away cannot be scored.
        rows = read_rounding(sample)
        parts = [rows_of_mode(rows, mode) for mode in range(len(sample.modes))]
        parts = [p for p in parts if all(p.events @ (p.weights - weights) for weights in held)]
    for name, settings in _with_progress(list(candidates.items()) if parts else [], len(sample)):
        try:
            if sample.modes is not None:
                require_modes(settings, sample)
            scores[name] = [sum(_score(p, settings, weights) for p in parts) for weights in held]
        except Refusal as error:
            if not skip:
                raise error.about(f"{name} cannot be scored.") from None
    if not scores:
        raise Refusal("Too few failures are left in the folds to score anything")
    by_fold = pd.DataFrame(scores)
    gaps = by_fold.sub(by_fold[by_fold.sum().idxmax()], axis=0)
    table = {"score": by_fold.sum(), "difference": gaps.sum(), "se": gaps.std() * len(gaps) ** 0.5}
    return pd.DataFrame(table).sort_values("score", ascending=False)


def _with_progress(candidates: list[T], rows: int) -> Iterable[T]:
    """The candidates, with a passing bar where someone is there to wait for them."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    shown = rows >= _SLOW_ROWS and (console.is_terminal or console.is_jupyter)
    return track(candidates, "Scoring", console=console, transient=True) if shown else candidates


def _score(sample: Sample, settings: Settings, held: Floats) -> float:
    fit = Fit.of(settings, _weighted(sample, sample.weights - held))
    if not isinstance(fit.rule, BayesRule):
        return _curve_score(fit, _weighted(sample, held))
    population, whole = fit.rule.population, fit.prepare(sample)
    if sample.n_failures > _MANY_FAILURES:
        population = population.at_centre()

    def log_likelihood(rows: Sample) -> float:
        return population.log_likelihood(population.likelihood(rows, fitted_units=True), _FINENESS)

    if sample.weight_type == "sampling" and (sample.unit is None or sample.selected):
        # Unit weights are rescaled with each sample, so the held rows are scored by their share.
        part = _weighted(whole, held)
        scale = held @ (sample.row_weights / np.maximum(sample.weights, TINY))
        return float(scale / part.row_weights.sum() * log_likelihood(part))
    # What the held rows add to the likelihood of their units' other rows.
    return log_likelihood(whole) - log_likelihood(_weighted(whole, whole.weights - held))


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
    return float(weights[held.failed] @ np.log(np.maximum(rise / step, TINY)) - weights @ hazard)
