"""Predictions in which no new unit affects another's.

A large batch of new units is binned, and one unusual unit changes the grid for all. Either would
let a later row move an earlier row's estimate slightly.
"""

import numpy as np

from compound_survival.families import HazardFamily
from compound_survival.inference.tuning import EXACT_NEW_UNITS
from compound_survival.methods.base import Rule
from compound_survival.methods.bayes import BayesRule
from compound_survival.sample import Sample

_OTHER_ROWS = 128  # Twice as many, with their entries, are still tabulated at their exact ages.


def predict_separately(rule: Rule, sample: Sample, alpha: float) -> dict[str, np.ndarray]:
    """The rule's columns for new units, each as it would be in a batch of its own."""
    if not isinstance(rule, BayesRule):
        return rule.predict_columns(sample, alpha)
    order = np.argsort(sample.unit_codes, kind="stable")
    sizes = np.bincount(sample.unit_codes)
    edges = np.append(0, np.cumsum(sizes))
    most = EXACT_NEW_UNITS if isinstance(rule.family, HazardFamily) else _OTHER_ROWS
    # A new batch starts after every `most` rows, and on both sides of a larger unit.
    cuts = np.flatnonzero((np.diff(edges[:-1] // most) > 0) | (sizes[1:] > most)) + 1
    columns: dict[str, np.ndarray] = {}
    for first, stop in zip([0, *cuts], [*cuts, len(sizes)], strict=True):
        batch = sample.select(order[edges[first] : edges[stop]])
        apart = rule.population.unresolved(batch)
        for units in filter(len, [np.flatnonzero(~apart), *np.flatnonzero(apart)[:, None]]):
            part = batch.select(np.flatnonzero(np.isin(batch.unit_codes, units)))
            for name, values in rule.predict_columns(part, alpha).items():
                columns.setdefault(name, np.empty(len(sizes)))[first + units] = values
    return columns
