"""Hazard families, in which two totals hold all that a unit's rows say about its θ."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from compound_survival.arrays import TINY, Bools, Floats, Ints, chunks, sum_by
from compound_survival.inference import tuning
from compound_survival.inference.classes import Classes, Peaks
from compound_survival.inference.gaussian import Information
from compound_survival.inference.likelihood.base import Expansion, Likelihood, Path
from compound_survival.inference.likelihood.curves import HazardCurves, IntervalCurves, best_levels
from compound_survival.inference.likelihood.intervals import Intervals, Tangent

_LARGEST_EFFECT = 200.0
_MANY_FAILURES = 500  # For each parameter. The best level is then linear in the others.


class Baseline(NamedTuple):
    """Each record's cumulative hazard, and the log of each failure's, or of its interval's."""

    exposure: Floats
    log_hazard: Floats


class Derivatives(NamedTuple):
    """Tables of records × cells, and the cells' derivatives in the common parameters.

    `lost` is the information that goes with not knowing the cell of a failure.
    """

    gradient: Floats
    information: Floats
    basis: Floats
    lost: Information | None = None


@dataclass(frozen=True, eq=False)
class _State:
    """A likelihood at some parameters.

    Attributes
    ----------
    rate, near
        Each owner's posterior mean under the gamma prior, and its curve near there, as if its
        ages were exact.
    exposure, constant, variance_slope
        The arguments of the negative binomial, and what must be added to it and to its derivative.
    slopes, bends
        For each set of failures, the derivatives in the log of its hazard.
    """

    factors: Floats | float
    rate: Floats
    near: HazardCurves
    exposure: Floats
    constant: float
    slopes: Floats
    bends: Floats
    variance_slope: float = 0.0
    intervals: tuple[Intervals, Tangent] | None = None

    @cached_property
    def curves(self) -> HazardCurves:
        """Each owner's curve at any θ."""
        if self.intervals is None:
            return self.near
        intervals, tangent = self.intervals
        exposure, constant, *equal = intervals.as_equal(tangent)
        return IntervalCurves(intervals.events, exposure, self.near.constant + constant, *equal)


class HazardLikelihood(Likelihood):
    """Exposure is time at risk as measured by the baseline hazard, times the effects.

    A failure within an interval over which the hazard rises by y adds g = log(1 − exp(−y)). Its
    tangent in θ is more exposure, for which a gamma prior has a closed form.

    Attributes
    ----------
    record, counts, censored
        Each set of like failures: its record, its number, and whether it has the form of g.
    """

    record: Ints
    counts: Floats
    censored: Bools
    _last: tuple[bytes, _State] | None = None

    @abstractmethod
    def baseline(self, x: Floats) -> Baseline:
        """The baseline hazard's part in each record and each set of failures."""

    @abstractmethod
    def derivatives(self, x: Floats, rates: Floats, slopes: Floats, bends: Floats) -> Derivatives:
        """The derivatives of Σ g − Σ rate × exposure, given g's first two in log y for each set."""

    @abstractmethod
    def baseline_draws(self, x: Floats, errors: Floats) -> Floats:
        """Each record's cumulative baseline hazard, as records × draws."""

    @cached_property
    def _owner(self) -> Ints:
        owner = self.predictor.records.owner
        return self.record if owner is None else owner[self.record]

    def _prior(self, x: Floats) -> tuple[float, float]:
        """The gamma prior's mean and squared coefficient of variation."""
        level, spread = x[self.model.index("level")], x[self.model.index("spread")]
        return float(np.exp(np.clip(level, -600, 600))), float(spread**2 + 1e-12)

    def _evaluate(self, x: Floats) -> _State:
        if self._last is not None and self._last[0] == x.tobytes():
            return self._last[1]
        (exposure, logs), effects = self.baseline(x), self.predictor.effects(x)
        factors: Floats | float = 1.0
        if effects is not None:
            logs = logs + np.minimum(effects, _LARGEST_EFFECT, out=effects)[self.record]
            factors = np.exp(effects, out=effects)
            exposure = exposure * factors
        exposure = np.maximum(self.predictor.records.total(exposure), 0.0)
        (mean, variance), events = self._prior(x), self.failures
        rate = (1 + variance * events) / (1 / mean + variance * exposure)
        near = HazardCurves(events, exposure, sum_by(self._owner, self.counts * logs, len(events)))
        constant = float(self.weights @ near.constant)
        state = _State(factors, rate, near, exposure, constant, self.counts, np.zeros(1))
        if self.censored.any():
            state = self._with_intervals(state, np.exp(logs[self.censored]), x)
        self._last = x.tobytes(), state
        return state

    def _with_intervals(self, state: _State, rises: Floats, x: Floats) -> _State:
        sets, prior = np.flatnonzero(self.censored), self._prior(x)
        intervals = Intervals(
            self._owner[sets], self.counts[sets], rises, self.failures, state.exposure
        )
        at = intervals.tangent(*prior)
        rate, slopes, bends = at.rate.copy(), self.counts.copy(), np.zeros(len(self.counts))
        slopes[sets], bends[sets] = at.slopes, at.bends
        constant, slope = state.constant + float(self.weights @ at.constant), 0.0
        if x[self.model.index("spread")]:
            rest = intervals.remainder(at, *prior)
            rate[rest.units], slopes[sets[rest.sets]] = rest.rate, rest.slopes
            constant += float(self.weights[rest.units] @ rest.value)
            slope = float(self.weights[rest.units] @ rest.slope)
        near, exposure = (
            HazardCurves(at.events, at.exposure, state.near.constant),
            state.exposure + at.waited,
        )
        return _State(
            state.factors, rate, near, exposure, constant, slopes, bends, slope, (intervals, at)
        )

    @cached_property
    def _tally(self) -> tuple[Floats, Floats]:
        """The distinct numbers of failures, and the weight of the owners that have each."""
        if (self.failures != np.rint(self.failures)).any() or self.failures.max() > 1e6:
            return self.failures, self.weights
        weights = np.bincount(self.failures.astype(np.intp), self.weights)
        return np.flatnonzero(weights).astype(float), weights[weights != 0]

    def _marginal(self, exposure: Floats, mean: float, variance: float) -> tuple[float, float]:
        """The negative binomial's log-likelihood, and its derivative in the variance."""
        (counts, tally), weights, events = self._tally, self.weights, self.failures
        scaled = exposure * (mean * variance)
        logs, (rising, rising_slope) = np.log1p(scaled), log_rising(counts, variance)
        value = tally @ (rising + counts * np.log(mean)) - weights @ (
            logs * (1 / variance + events)
        )
        share = scaled / (1 + scaled)
        excess = np.where(scaled < 1e-4, scaled**2 * (0.5 - scaled / 1.5), logs - share)
        slope = tally @ rising_slope + weights @ (excess / variance - events * share) / variance
        return float(value), float(slope)

    def value(self, x: Floats) -> float:
        """The log-likelihood under a gamma prior, which has a closed form."""
        state = self._evaluate(x)
        return self._marginal(state.exposure, *self._prior(x))[0] + state.constant

    def _first_order(self, x: Floats) -> tuple[float, float, Derivatives]:
        """The value, its derivative in the prior's variance, and the other derivatives."""
        state = self._evaluate(x)
        rates = self.predictor.records.spread(state.rate) * state.factors
        found = self.derivatives(x, rates, state.slopes, state.bends)
        value, slope = self._marginal(state.exposure, *self._prior(x))
        return value + state.constant, slope + state.variance_slope, found

    def expand(self, x: Floats, known: Information | None = None) -> Expansion:
        """The same, with its derivatives."""
        state, predictor, (mean, variance) = self._evaluate(x), self.predictor, self._prior(x)
        value, slope, (gradient, table, basis, lost) = self._first_order(x)
        at, size = self.model.index("spread"), self.model.n_common
        if known is not None:
            gradient[at] = 2 * x[at] * slope
            return Expansion(value, gradient, known)
        stiffness = state.rate * (variance * state.near.exposure + 1 / mean)
        information = predictor.information(table, basis, variance / stiffness)
        information = information if lost is None else information.less(lost)
        if spread := x[at]:
            step = 1e-4 * (variance + 1e-3)
            if state.variance_slope:  # Wide intervals leave no closed form.
                moved, step, last = x.copy(), 10 * step, self._last
                moved[at] = np.sqrt(spread**2 + step) * np.sign(spread)
                _, further, found = self._first_order(moved)
                column, self._last = 2 * spread * (gradient - found.gradient) / step, last
            else:
                further = self._marginal(state.exposure, mean, variance + step)[1]
                residuals = self.failures - state.rate * state.exposure
                column = predictor.gradient(table, basis, 2 * spread * residuals / stiffness)
            gradient[at] = 2 * spread * slope
            column[at] = -2 * slope - 4 * variance * (further - slope) / step
            information.common[at] = information.common[:, at] = column[:size]
            information.cross[:, at] = column[size:]
        return Expansion(value, gradient, information)

    def fitted(self, x: Floats) -> Floats:
        """Each record's expected failures, at its owner's posterior mean."""
        state = self._evaluate(x)
        rates = self.predictor.records.spread(state.rate) * state.factors
        return np.asarray(rates * self.baseline(x).exposure)

    def unit_peaks(self, x: Floats) -> Peaks:
        """Where each owner's curve peaks, measured from the pooled rate."""
        state, weights = self._evaluate(x), np.maximum(self.weights, 0.0)
        pooled = (weights @ state.near.events + 0.5) / (weights @ state.near.exposure or 1.0)
        peaks = state.curves.peaks
        return peaks._replace(position=peaks.position - np.log(pooled))

    def unit_forms(self, x: Floats) -> Ints | None:
        """Wide intervals give a curve another form than exact ages do."""
        return self._evaluate(x).curves.forms

    def curves(self, classes: Classes, x: Floats) -> HazardCurves:
        """The average curve of each class."""
        return self._evaluate(x).curves.averaged(classes)

    def along(self, classes: Classes, first: Floats, last: Floats) -> Path:
        """The curves between two points, from a polynomial, since each point costs a pass."""
        at = self.model.index("shape")
        if not (self.model.has("shape") and (length := last[at] - first[at])):
            return super().along(classes, first, last)
        nodes = chebyshev.chebpts1(3 if length < 0.1 else 5 if length < 0.4 else tuning.NODES)
        curves = [self.curves(classes, first + (last - first) * (1 + u) / 2) for u in nodes]
        logged, example = curves[0].logged, curves[0].columns
        values = [
            [np.log(v + TINY) if k in logged else v for k, v in c.columns.items()] for c in curves
        ]
        series = np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1)), values, 1)

        def at_point(x: Floats) -> HazardCurves:
            found = chebyshev.chebval(2 * (x[at] - first[at]) / length - 1, series)
            columns = {
                name: (np.exp(values) if name in logged else values) * (example[name] != 0)
                for name, values in zip(example, found, strict=True)
            }
            return replace(curves[0], **columns | {"constant": found[2]})

        return at_point

    def alone(self, x: Floats) -> Floats:
        """Each owner's failures over its exposure."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.failures / self._evaluate(x).exposure

    def pooled(self, x: Floats) -> float:
        """All the failures over all the exposure."""
        with np.errstate(divide="ignore"):
            return float(self.weights @ self.failures / (self.weights @ self._evaluate(x).exposure))

    def information(self, x: Floats) -> Floats:
        """Each owner's expected failures, were its θ the prior's mean."""
        return self._prior(x)[0] * self._evaluate(x).near.exposure

    def shares_within(self, x: Floats) -> Floats | None:
        """How many of each set's intervals count as exposure in `information`."""
        if (found := self._evaluate(x).intervals) is None:
            return None
        intervals, at = found
        shares = np.zeros(len(self.counts))
        shares[self.censored] = at.bends / np.maximum(
            at.rate[intervals.owner] * intervals.rises, 1e-8
        )
        return shares

    def deviations(self, x: Floats, errors: Floats) -> Floats:
        """The change in each owner's log exposure, as owners × draws."""
        errors = np.vstack([0 * x, errors])
        exposure, effects = self.baseline_draws(x, errors), self.predictor.effects(x + errors)
        if effects is not None:
            np.exp(np.minimum(effects, _LARGEST_EFFECT, out=effects), out=effects)
            exposure = np.multiply(effects, exposure, out=effects)
        logs = np.maximum(self.predictor.records.total(exposure), TINY)
        logs -= np.log(logs, out=logs)[:, :1].copy()
        return np.broadcast_to(np.clip(logs, -50, 50, out=logs), (len(logs), len(errors)))[:, 1:]

    def levels(self, x: Floats, errors: Floats, deviations: Floats) -> Floats:
        """The change in the best level that goes with each draw."""
        guess, at = errors[:, self.model.index("level")], self.model.index("spread")
        if self.failures @ self.weights > _MANY_FAILURES * self.model.size:
            return guess
        expected, events = self.information(x)[:, None], self._evaluate(x).near.events
        variances = (x[at] + errors[:, at]) ** 2
        levels = best_levels(
            self.weights, events, expected * np.exp(deviations + guess), variances, 12
        )
        if self.censored.any():  # Exact ages that stand in for intervals have another best level.
            levels -= best_levels(self.weights, events, expected, x[at] ** 2, 12)
        return guess + levels

    def shifts(self, x: Floats, errors: Floats, deviations: Floats) -> Floats:
        """The same under a gamma prior, where the change in θ is exactly one of scale."""
        level, at = errors[:, self.model.index("level")], self.model.index("spread")
        shifts = np.empty(deviations.shape)
        variances = (x[at] + errors[:, at]) ** 2
        expected = self.information(x)
        for rows in chunks(len(shifts), len(errors), 2**15):
            odds = np.outer(expected[rows], variances)
            shifts[rows] = np.log((1 + odds) / (np.exp(-level) + odds * np.exp(deviations[rows])))
        return shifts


def log_rising(d: Floats, v: float) -> tuple[Floats, Floats]:
    """Σ log(1 + kv) over k < d, and its derivative in v. A series takes over as v → 0."""
    first, second = d * (d - 1) / 2, d * (d - 1) * (2 * d - 1) / 6
    small = v * (d + 1) < 1e-3
    value = special.gammaln(1 / v + d) - special.gammaln(1 / v) + d * np.log(v)
    slope = (d - (special.digamma(1 / v + d) - special.digamma(1 / v)) / v) / v
    return (
        np.where(small, v * first - v**2 * second / 2 + v**3 * first**2 / 3, value),
        np.where(small, first - v * second + v**2 * first**2, slope),
    )
