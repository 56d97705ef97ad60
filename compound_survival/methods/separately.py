"""Predictions in which no unit has a say in another's.

A posterior for new units lays its grid out, and bins the units, to suit the whole batch. That is
fast, but it lets a later row move an earlier row's interval by several percent.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from compound_survival.arrays import Bools
from compound_survival.families import HazardFamily
from compound_survival.methods.base import Rule
from compound_survival.methods.bayes import BayesRule
from compound_survival.priors.classes import Classes
from compound_survival.priors.likelihood import Curves, likelihood_of
from compound_survival.priors.likelihood.hazard import HazardCurves
from compound_survival.priors.posterior import Posterior
from compound_survival.sample import Sample

_HAZARD_ROWS = 4096
_OTHER_ROWS = 128  # Twice as many, with their entries, are still tabulated at their exact ages.


def predict_separately(rule: Rule, sample: Sample, alpha: float) -> dict[str, np.ndarray]:
    """The rule's columns for new units, each as it would be in a batch of its own."""
    if not isinstance(rule, BayesRule):
        return rule.predict_columns(sample, alpha)
    order = np.argsort(sample.unit_codes, kind="stable")
    sizes = np.bincount(sample.unit_codes)
    edges = np.append(0, np.cumsum(sizes))

    def units(first: int, stop: int) -> Sample:
        return sample.select(order[edges[first] : edges[stop]])

    most = _HAZARD_ROWS if isinstance(rule.family, HazardFamily) else _OTHER_ROWS
    # A new batch starts after every `most` rows, and on both sides of a larger unit.
    cuts = np.flatnonzero((np.diff(edges[:-1] // most) > 0) | (sizes[1:] > most)) + 1
    batches = []
    for first, stop in zip([0, *cuts], [*cuts, len(sizes)], strict=True):
        columns, unresolved = _on_fitted_grids(rule, units(first, stop), alpha)
        for unit in np.flatnonzero(unresolved).tolist():
            alone = rule.predict_columns(units(first + unit, first + unit + 1), alpha)
            for name, values in alone.items():
                columns[name][unit] = values[0]
        batches.append(columns)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _on_fitted_grids(
    rule: BayesRule, sample: Sample, alpha: float
) -> tuple[dict[str, np.ndarray], Bools]:
    """The columns from the fit's own grids, and the units that need a finer or a longer one."""
    unresolved = np.zeros(sample.n_units, dtype=bool)

    def new_units(posterior: Posterior, sample: Sample) -> Posterior:
        likelihood = likelihood_of(posterior.model, sample, posterior.shared.mean(axis=0))
        classes = Classes.exact(likelihood.terms.weights)
        curves = [likelihood.curves(classes, shared) for shared in posterior.shared]
        unresolved[_misses(posterior, curves[len(curves) // 2])[: sample.n_units]] = True
        return replace(posterior, likelihood=likelihood, classes=classes, curves=curves, new=True)

    fixed = copy(rule)
    fixed.new_units = new_units  # type: ignore[method-assign]
    return fixed.predict_columns(sample, alpha), unresolved


def _misses(posterior: Posterior, curves: Curves) -> Bools:
    """Which curves are too sharp for a posterior's grid, or peak beyond it."""
    (position, width, failed), grid = curves.peaks, posterior.grid
    if posterior.draws is None:  # The prior is on the grid's own points.
        return np.zeros(len(position), dtype=bool)
    position = np.clip(position, *posterior.draws.limits)
    beyond = np.abs(position - np.clip(position, grid.x[0], grid.x[-1])) > width / 10
    # Without exposure a curve has no peak, and is given one that depends on the batch.
    peaked = curves.exposure > 0 if isinstance(curves, HazardCurves) else True
    return np.asarray(peaked & ((beyond & failed) | (width < grid.spacing(position))))
