"""Turnbull's (1976) estimate of survival from failures that are known only within intervals.

lifelines' own takes no entry, reads the intervals as closed, and is quadratic in the rows. Here the
unknowns are cumulative hazards, in which the likelihood is concave with or without entry.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter
from lifelines.utils import CensoringType, median_survival_times
from scipy import optimize, sparse, special

from compound_survival.arrays import TINY, Floats, Ints, compact, one_of_each, sum_by
from compound_survival.product_limit.risk import with_limits
from compound_survival.sample import Sample

_MOST_STEPS, _TOLERANCE = 2000, 1e-11  # The gain in log-likelihood a failure at which to stop.
_NO_SURVIVOR = 1e-12  # Of a failure's weight. It keeps a last cell's hazard finite.
_LEAST_HAZARD = 1e-11
_NODES = 200  # Variances are exact at up to so many cells, and linear in the hazard between.
_POINTS, _POINTS_A_CELL = 1000, 8
_SHARE_STEPS = 300


@dataclass(frozen=True, eq=False)
class Turnbull:
    """The cells of age that hold failures, and the cumulative hazard after each.

    The data do not say where in a cell its failures came, so the curve falls evenly across it.

    Attributes
    ----------
    totals
        After k cells, for k from 0.
    first, stop, weights, mode
        Sets of like failures, each of which came in ``cells[first:stop]``.
    """

    starts: Floats
    ends: Floats
    totals: Floats
    first: Ints
    stop: Ints
    weights: Floats
    mode: Ints

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Fit lifetimes that have bounds."""
        assert sample.lower is not None
        assert sample.upper is not None
        weights = sample.row_weights
        failed, birth = sample.failed & (weights > 0), min(sample.time.min(), 0.0)
        entry = np.full(len(sample), -np.inf) if sample.entry is None else sample.entry
        entry = np.where((entry == 0) & (birth == 0), -np.inf, entry)
        ages, rank = np.unique([entry, sample.lower, sample.upper], return_inverse=True)
        # Each age has two marks, and an exact failure lies between them.
        entry_mark, lower, upper = 2 * rank.reshape(3, -1) + 1
        lower = lower - failed * (lower == upper)
        marks = 2 * len(ages)
        opens = np.bincount(lower, weights, marks) > 0
        closes = np.bincount(np.append(upper[failed], entry_mark), minlength=marks) > 0
        used = np.flatnonzero(opens | closes)
        covered = _covering(lower[failed], upper[failed], np.ones(failed.sum()), marks) > 0.5
        cells = opens[used[:-1]] & closes[used[1:]] & covered[used[:-1]]
        begin, end = used[:-1][cells], used[1:][cells]
        passed = np.cumsum(np.bincount(end, minlength=marks))
        survivors = _covering(passed[entry_mark], passed[lower], weights, len(end))

        mode = np.zeros(len(sample), dtype=np.intp) if sample.mode is None else sample.mode
        keys = passed[lower[failed]], passed[upper[failed]], mode[failed]
        code, count = compact(*keys) if failed.any() else (keys[0], 0)
        first, stop, mode = (key[one_of_each(code, count)] for key in keys)
        counts = sum_by(code, weights[failed], count)
        hazards = _maximise(first, stop, counts, survivors) if count else np.zeros(0)
        held = hazards > _LEAST_HAZARD
        kept = np.append(0, np.cumsum(held))
        starts, ends = (np.maximum(ages[side[held] // 2], birth) for side in (begin, end))
        totals = np.append(0.0, np.cumsum(hazards[held]))
        return cls(starts, ends, totals, kept[first], kept[stop], counts, mode)

    @cached_property
    def _points(self) -> tuple[Ints, Floats]:
        """The cells, and the shares of them, at which the curve is tabulated."""
        widths = self.ends - self.starts
        least = np.where(widths > 0, _POINTS_A_CELL if len(widths) <= _NODES else 1, 1)
        sizes = np.maximum(least, _POINTS * widths / (widths.sum() or 1.0)).astype(int)
        cell = np.repeat(np.arange(len(sizes)), sizes)
        return cell, (np.arange(len(cell)) + 1 - (np.cumsum(sizes) - sizes)[cell]) / sizes[cell]

    def _across(self, values: Floats) -> Floats:
        """A quantity that is known after k cells, at `times`."""
        cell, share = self._points
        return np.asarray(values[..., cell + 1] - (1 - share) * np.diff(values)[..., cell])

    @cached_property
    def times(self) -> Floats:
        """The ages at which the curve takes a step. A cell has many."""
        cell, share = self._points
        return np.asarray(self.ends[cell] - (1 - share) * (self.ends - self.starts)[cell])

    def passed(self, times: Floats) -> Ints:
        """How many steps are at or before each time."""
        return np.searchsorted(self.times, times, side="right")

    @cached_property
    def _levels(self) -> Floats:
        survival = np.exp(-self.totals)
        return np.where(survival > 1e3 * _NO_SURVIVOR, survival, 0.0)

    def survival(self, times: Floats) -> Floats:
        """The curve."""
        return np.append(1.0, self._across(self._levels))[self.passed(times)]

    @cached_property
    def _errors(self) -> tuple[sparse.csr_array, Floats]:
        """The cumulative hazards as sums of a few of them, and the covariance of those."""
        size = len(self.totals)
        nodes = np.unique(np.rint(np.linspace(0, size - 1, _NODES + 1)).astype(int))
        place = np.interp(self.totals, self.totals[nodes], np.arange(len(nodes)))
        below = np.minimum(place.astype(int), len(nodes) - 2)
        entries = np.column_stack([below + 1 - place, place - below]).ravel()
        columns = (below[:, None] + np.arange(2)).ravel()
        basis = sparse.csr_array((entries, columns, 2 * np.arange(size + 1)))[:, 1:]
        rises = basis[self.stop] - basis[self.first]
        bends = _derivatives(self.totals[self.stop] - self.totals[self.first], self.weights)[1]
        information = (rises.T @ (rises * bends[:, None])).toarray()
        scale = np.sqrt(np.diag(information) + TINY)
        scaled = information / np.outer(scale, scale) + 1e-12 * np.eye(len(scale))
        return basis, np.linalg.inv(scaled) / np.outer(scale, scale)

    def steps_with_limits(self, alpha: float) -> Floats:
        """The curve after k steps, for k from 0, and its log-log limits from the information."""
        if not len(self.ends):
            return np.ones((3, 1))
        basis, covariance = self._errors
        nodes = np.append(0.0, self.totals[basis.argmax(axis=0)])
        variances = np.interp(self.totals, nodes, np.append(0.0, np.diag(covariance)))
        with np.errstate(all="ignore"):
            reach = special.ndtri(1 - alpha / 2) * np.sqrt(variances) / self.totals
        return np.column_stack([np.ones(3), self._across(with_limits(self._levels, reach))])

    def variance_of(self, areas: Floats) -> float:
        """The variance of the sum of the areas under the curve after each step."""
        (cell, share), (basis, covariance), size = self._points, self._errors, len(self.totals)
        widths = areas / np.maximum(self._across(self._levels), TINY)
        weights = sum_by(cell + 1, widths * share, size) + sum_by(cell, widths * (1 - share), size)
        slopes = (weights * self._levels) @ basis
        return float(slopes @ covariance @ slopes)

    def incidence(self, modes: int) -> Floats:
        """Modes × steps: each cell's failures, shared among the modes by maximum likelihood."""
        masses = -np.diff(np.exp(-self.totals))
        table = np.tile(masses / modes, (modes, 1))
        first, stop = (ends + self.mode * (len(masses) + 1) for ends in (self.first, self.stop))
        for _ in range(_SHARE_STEPS):
            sums = np.pad(table.cumsum(axis=1), [(0, 0), (1, 0)]).ravel()
            chances = np.maximum(sums[stop] - sums[first], 1e-12)
            table = (
                table
                * _covering(first, stop, self.weights / chances, len(sums)).reshape(modes, -1)[
                    :, :-1
                ]
            )
            table *= masses / (table.sum(axis=0) + TINY)
        return self._across(np.pad(table.cumsum(axis=1), [(0, 0), (1, 0)]))


def _covering(first: Ints, stop: Ints, weights: Floats, size: int) -> Floats:
    """The weight of the spans ``first:stop`` that cover each position."""
    steps = sum_by(first, weights, size + 1) - sum_by(stop, weights, size + 1)
    return np.maximum(np.cumsum(steps[:size]), 0.0)


def _derivatives(rises: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The slope of the weighted log(1 − exp(−rise)), and minus its second derivative."""
    odds = 1 / np.expm1(np.clip(rises, 1e-15, 300.0))
    return weights * odds, weights * odds * (1 + odds)


def _maximise(first: Ints, stop: Ints, weights: Floats, survivors: Floats) -> Floats:
    """Each cell's hazard, by steps of EM and of the convex minorant (Wellner and Zhan, 1997)."""
    size = len(survivors)
    failing = _covering(first, stop, weights, size)
    survivors = np.where(survivors > 1e-9 * weights.min(), survivors, _NO_SURVIVOR * weights.min())

    def rises(hazards: Floats) -> Floats:
        totals = np.append(0.0, np.cumsum(hazards))
        return np.asarray(np.maximum(totals[stop] - totals[first], 1e-15))

    def log_likelihood(hazards: Floats) -> float:
        return float(weights @ np.log(-np.expm1(-rises(hazards))) - survivors @ hazards)

    hazards = np.log1p(_covering(first, stop, weights / (stop - first), size) / survivors)
    value = log_likelihood(hazards)
    for _ in range(_MOST_STEPS):
        slopes, bends = _derivatives(rises(hazards), weights)
        gradient = -np.diff(_covering(first, stop, slopes, size) - survivors, append=0.0)
        bends = (sum_by(first, bends, size + 1) + sum_by(stop, bends, size + 1))[1:]
        bends = np.maximum(bends, np.abs(gradient) + TINY)  # No step is then longer than 1.
        target = optimize.isotonic_regression(
            np.cumsum(hazards) + gradient / bends, weights=bends
        ).x
        step, before = np.diff(np.maximum(target, 0.0), prepend=0.0) - hazards, value
        for length in 0.5 ** np.arange(12):
            if log_likelihood(trial := np.maximum(hazards + length * step, 0.0)) > value:
                hazards = trial
                break
        slopes = _derivatives(rises(hazards), weights)[0]
        hazards = hazards * (_covering(first, stop, slopes, size) + failing) / (survivors + failing)
        if (value := log_likelihood(hazards)) - before < _TOLERANCE * weights.sum():
            break
    return hazards


class TurnbullFitter(KaplanMeierFitter):  # type: ignore[misc]
    """lifelines' fitter as its ``fit_interval_censoring`` leaves it, with limits too."""

    @classmethod
    def of(cls, sample: Sample, alpha: float) -> Self:
        """The fitter of lifetimes that have bounds."""
        assert sample.upper is not None
        curve, fitter = Turnbull.of(sample), cls(alpha=alpha, label="Turnbull")
        seen = sample.upper[sample.weights > 0]
        timeline = np.unique([min(seen.min(), 0.0), *curve.starts, *curve.times, seen.max()])
        index, level = pd.Index(timeline, name="timeline"), f"{1 - alpha:g}"
        names = ["Turnbull", f"Turnbull_lower_{level}", f"Turnbull_upper_{level}"]
        table = pd.DataFrame(curve.steps_with_limits(alpha).T[curve.passed(timeline)], index, names)
        fitter.timeline, fitter.survival_function_ = timeline, table[names[:1]]
        fitter.cumulative_density_ = 1 - table[names[:1]]
        fitter.confidence_interval_ = fitter.confidence_interval_survival_function_ = table[
            names[1:]
        ]
        fitter.confidence_interval_cumulative_density_ = (1 - table[names[:0:-1]]).set_axis(
            names[1:], axis=1
        )
        fitter._censoring_type = CensoringType.INTERVAL
        fitter._estimation_method = fitter._estimate_name = "survival_function_"
        fitter._median = median_survival_times(fitter.survival_function_)
        return fitter
