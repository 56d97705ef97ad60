"""The modes' curves by which their failures' intervals are read, from EM on a few of the rows."""

from typing import cast

import numpy as np
import pandas as pd

from compound_survival.arrays import TINY, by_code, sum_by
from compound_survival.errors import Refusal
from compound_survival.families import Exponential, HazardFamily
from compound_survival.methods.imputation import ModeCurves, rows_of_mode, score_shift
from compound_survival.methods.parametric import Pooled
from compound_survival.sample import Lifetimes, Sample

_ROWS = 1000  # Of each mode, and of the running rows. The curves only share out the intervals.
_ROUNDS, _SETTLED = 15, 0.05  # EM ends once it would move no mode by so many standard errors.


def pilot_curves(sample: Sample, family: HazardFamily) -> ModeCurves | None:
    """Pooled curves of a family, or None where the intervals' middles will do.

    A prior would trade its spread against the shape from one round to the next, and a flexible
    curve would take its own imputations for data.
    """
    if sample.lower is None or sample.mode is None or sample.recurrent:
        return None
    rows = _thinned(sample)
    failures = sum_by(sample.mode + 1, sample.row_weights, 0)[1:]
    rates = failures / (sample.at_risk @ sample.row_weights + TINY)
    modes, curves = range(len(rates)), ModeCurves([Exponential()] * len(rates), tuple(rates))
    before = [rows_of_mode(rows, mode) for mode in modes]
    for count in range(_ROUNDS):
        after = [rows_of_mode(rows, mode, curves) for mode in modes]
        shift = max(score_shift(before[mode], after[mode], mode, curves) for mode in modes)
        if shift < _SETTLED:
            return curves if count else None
        try:
            rules = [Pooled().fit(own, family, None) for own in after]
        except Refusal:  # A rare mode may have no maximum, which need not stop a fit with priors.
            break
        fitted = [cast(HazardFamily, rule.family) for rule in rules]
        before, curves = after, ModeCurves(fitted, tuple(rule.estimates[0] for rule in rules))
    return curves


def _thinned(sample: Sample) -> Lifetimes:
    """Weighted rows that stand for the sample's, with nothing but their ages and modes."""
    assert sample.mode is not None
    assert sample.lower is not None
    assert sample.upper is not None
    weights, kept = sample.row_weights.copy(), np.arange(len(sample))
    for group in by_code(sample.mode + 1, sample.mode.max() + 2):
        if len(rows := kept[group]) > _ROWS:
            rows = rows[np.lexsort((sample.starts[rows], sample.lower[rows], sample.upper[rows]))]
            step = weights[rows].sum() / _ROWS
            weights[rows] = step * np.diff(np.floor(weights[rows].cumsum() / step + 0.5), prepend=0)
    own = sample.take(weights > 0)
    columns = {
        name: getattr(own, name) for name in ("entry", "lower", "upper", "mode", "modes", "step")
    }
    return Lifetimes(own.time, own.events, weights[weights > 0], pd.RangeIndex(len(own)), **columns)
