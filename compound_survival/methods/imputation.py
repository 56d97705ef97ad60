"""One mode's rows, where failures lie within intervals and the modes' likelihoods do not part.

They part given the age at which another mode ended the item's life, or would have. So a few
values of that age are imputed, and refitting is a step of EM.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from compound_survival.arrays import TINY, Floats, Ints, chunks, compact, one_of_each
from compound_survival.families import HazardFamily
from compound_survival.sample import Sample
from compound_survival.sample.modes import Imputed

_EDGES = np.linspace(0, 1, 25) ** 2  # Of an interval. Early failures crowd at its start.
_LEAST_SPREAD = 0.1  # Of the log ages at failure, which may all have one interval.
_TERMS, _FEWEST, _MOST = 20_000, 4, 16  # In all, and the imputations of one row.
_OFFSETS = 13
"""Rows take their imputations at different quantiles, or a flexible curve would follow the beat."""


@dataclass(frozen=True, eq=False)
class ModeCurves:
    """Each mode's cumulative hazard in a typical unit."""

    families: list[HazardFamily]
    rates: tuple[float, ...]

    def of_mode(self, mode: int, ages: Floats) -> Floats:
        """One mode's, at ages of any shape."""
        return self.rates[mode] * self.families[mode].statistic(ages.ravel()).reshape(ages.shape)

    def within(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Ages across some intervals, and each mode's hazard from their starts to those ages."""
        ages = lower[:, None] + (upper - lower)[:, None] * _EDGES
        hazards = np.array([self.of_mode(mode, ages) for mode in range(len(self.rates))])
        return ages, hazards - hazards[..., :1]


def rows_of_mode(sample: Sample, mode: int, curves: ModeCurves | None = None) -> Sample:
    """A mode's rows. Without `curves`, another mode's failure censors in its interval's middle."""
    rows = sample.of_mode(mode)
    if sample.lower is None or sample.upper is None or sample.mode is None:
        return rows
    other = sample.failed & ~rows.failed
    middles = (sample.lower + sample.upper) / 2
    lower, upper = (np.where(other, middles, ages) for ages in (sample.lower, sample.upper))
    rows = replace(rows, lower=lower, upper=upper)
    if sample.recurrent:
        return rows
    rows = replace(rows, time=np.where(other, middles, rows.time))
    ends, shares = upper[:, None], np.ones((len(upper), 1))
    if curves is not None and len(wide := np.flatnonzero(sample.lower < sample.upper)):
        code, count = _distinct(sample, wide)[0], int(np.clip(_TERMS / len(wide), _FEWEST, _MOST))
        offsets = 8 * np.argsort(np.argsort(code, kind="stable")) % _OFFSETS
        code, size = compact(code, offsets)
        distinct, found = one_of_each(code, size), np.empty((2, size, count + 1))
        for part in chunks(size, count * len(_EDGES)):
            some, places = wide[distinct[part]], (offsets[distinct[part], None] + 0.5) / _OFFSETS
            across = curves.within(sample.lower[some], sample.upper[some])
            found[:, part] = _ends(
                *across, sample.mode[some], mode, (np.arange(count) + places) / count
            )
        ends, shares = (
            table.repeat(found.shape[2], axis=1) for table in (ends, shares / found.shape[2])
        )
        ends[wide], shares[wide] = found[:, code]
    return rows.recast(Imputed, imputed=ends, shares=shares)


def _distinct(sample: Sample, rows: Ints) -> tuple[Ints, Ints]:
    """A code for some rows' intervals and modes, and one row of each."""
    assert sample.mode is not None
    bounds = (
        pd.factorize(ages[rows])[0] for ages in (sample.lower, sample.upper) if ages is not None
    )
    code, count = compact(sample.mode[rows], *bounds)
    return code, rows[one_of_each(code, count)]


def _chances(hazards: Floats, causes: Ints) -> Floats:
    """The chance that each row's cause ends its life in each part of its interval."""
    total, own = hazards.sum(axis=0), hazards[causes, np.arange(len(causes))]
    return np.asarray(np.exp(-total[:, :-1]) * special.exprel(-np.diff(total)) * np.diff(own))


def _ends(
    ages: Floats, hazards: Floats, causes: Ints, mode: int, places: Floats
) -> tuple[Floats, Floats]:
    """Rows × imputations: where the other modes stop the mode's exposure, and the shares."""
    own, others, mine = hazards[mode], hazards.sum(axis=0) - hazards[mode], causes == mode
    # After a failure of the mode's own, the others would have come later, perhaps past the bound.
    rises = np.column_stack([(own[:, 1:] + own[:, :-1]) / 2, own[:, -1]])
    later = np.diff(np.exp(-others), append=0.0) * np.expm1(-rises)
    reached = (np.where(mine[:, None], later[:, :-1], _chances(hazards, causes)) + TINY).cumsum(
        axis=1
    )
    within = reached[:, -1:] / (reached[:, -1:] + mine[:, None] * later[:, -1:])
    reached = np.pad(reached / reached[:, -1:], [(0, 0), (1, 0)])
    # Even places become levels that crowd at both ends, where the integrands are steep.
    levels, weights = (
        places - np.sin(2 * np.pi * places) / (2 * np.pi),
        1 - np.cos(2 * np.pi * places),
    )
    at = np.arange(len(ages))[:, None], (reached[:, None, 1:] < levels[..., None]).sum(axis=-1)
    ends = ages[at] + (levels - reached[at]) / np.diff(reached)[at] * np.diff(ages)[at]
    shares = np.hstack([within * weights / places.shape[1], 1 - within])
    return np.hstack([ends, ages[:, -1:]]), shares


def score_shift(before: Sample, after: Sample, mode: int, curves: ModeCurves) -> float:
    """About how many standard errors a new reading of a mode's rows moves its level or shape."""
    assert isinstance(before, Imputed)
    assert isinstance(after, Imputed)
    assert after.lower is not None
    rows, counts = np.flatnonzero(np.ptp(after.imputed, axis=1)), after.events * after.row_weights
    logs = np.log(after.time[counts > 0] + TINY)
    middle = np.average(logs, weights=counts[counts > 0])
    spread = max(float(np.cov(logs, aweights=counts[counts > 0], ddof=0)) ** 0.5, _LEAST_SPREAD)

    def scores(own: Imputed, lower: Floats) -> Floats:
        ages = np.column_stack([lower[rows], own.imputed[rows]])
        hazards = curves.of_mode(mode, ages)
        moves = np.stack([hazards, hazards * (np.log(ages + TINY) - middle) / spread])
        rises = np.clip(hazards[:, 1:] - hazards[:, :1], 1e-100, 300.0)
        failing = (moves[..., 1:] - moves[..., :1]) / np.expm1(rises)
        terms = np.where(own.failed[rows, None], failing, -moves[..., 1:])
        return np.asarray(np.vecdot(terms, own.shares[rows]) @ own.row_weights[rows])

    change = scores(after, after.lower) - scores(before, after.lower)
    return float(np.abs(change).max() / np.sqrt(after.n_failures))


def lost_likelihood(sample: Sample, modes: list[Sample], curves: ModeCurves) -> float:
    """What the modes' log-likelihoods fall short of the whole one by, for typical units."""
    if sample.lower is None or sample.upper is None or sample.mode is None or sample.recurrent:
        return 0.0
    if not len(wide := np.flatnonzero(sample.lower < sample.upper)):
        return 0.0
    code, distinct = _distinct(sample, wide)
    gaps = np.empty(len(distinct))
    for part in chunks(len(distinct), len(_EDGES)):
        some = distinct[part]
        lower, causes = sample.lower[some], sample.mode[some]
        gaps[part] = np.log(
            _chances(curves.within(lower, sample.upper[some])[1], causes).sum(axis=1) + TINY
        )
        for mode, rows in enumerate(modes):
            assert isinstance(rows, Imputed)
            rises = curves.of_mode(mode, rows.imputed[some]) - curves.of_mode(mode, lower[:, None])
            logs = np.log(np.maximum(-np.expm1(-rises), TINY))
            gaps[part] -= np.vecdot(
                np.where((causes == mode)[:, None], logs, -rises), rows.shares[some]
            )
    return float(sample.row_weights[wide] @ gaps[code])
