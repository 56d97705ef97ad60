"""Counts that vary by more than the Poisson allows."""

from typing import NamedTuple

import numpy as np

from compound_survival.arrays import Floats, sum_by
from compound_survival.inference import tuning
from compound_survival.inference.amplitudes import log_prior
from compound_survival.inference.likelihood.hazard import log_rising
from compound_survival.model import hyperpriors
from compound_survival.sample import Sample

_VARIATIONS = np.append(0.0, np.geomspace(0.01, 4, 48))


class Dispersion(NamedTuple):
    """A row's count of mean m has the variance `batch` × m × (1 + `rows` × m)."""

    batch: float = 1.0
    rows: float = 0.0

    def discount(self, means: Floats | float) -> Floats | float:
        """The weight at which such a row counts in a Poisson likelihood (Wedderburn, 1974)."""
        return 1 / (self.batch * (1 + self.rows * means))


def batch_size(sample: Sample) -> float:
    """How much failures that come in batches inflate the variance of a repair log's counts.

    Failures that share an age only because ages are rounded do not count.
    """
    if not sample.recurrent or sample.events.max() <= 1:
        return 1.0
    period = np.diff(np.unique(np.append(sample.tied.time, 0.0))).min()
    rates = sample.by_unit(sample.events) / np.maximum(sample.by_unit(sample.at_risk), period)
    extra = sample.events - 1 - period * rates[sample.unit_codes]
    return max(1.0, 1 + float(sample.events @ extra / sample.events.sum()))


def row_dispersion(sample: Sample, means: Floats, spread: float) -> float:
    """The posterior mean of the squared variation of a unit's rate between its rows of totals.

    The rows are negative binomial about their fitted `means`. Each unit's rate is integrated out
    as by Cox and Reid (1987).
    """
    unit, copies, counts = sample.unit_codes, sample.copies, sample.events
    stride = len(sample) // (5 * tuning.PILOT_ROWS) + 1
    if sample.n_units > 100 * stride:
        unit, copies, counts, means = (v[unit % stride == 0] for v in (unit, copies, counts, means))
    (distinct, which), weights = np.unique(counts, return_inverse=True), sample.unit_weights
    logs = log_prior(hyperpriors.ROW_DISPERSION, _VARIATIONS)
    for index, variance in enumerate(_VARIATIONS**2 + 1e-12):
        rows = log_rising(distinct, variance)[0][which]
        rows -= (counts + 1 / variance) * np.log1p(variance * means)
        information = sum_by(unit, copies * means / (1 + variance * means), len(weights))
        logs[index] += (copies * weights[unit]) @ rows
        logs[index] -= weights @ np.log1p(spread**2 * information) / 2
    chances = np.exp(logs - logs.max())
    return float(chances @ _VARIATIONS**2 / chances.sum())
