"""Hazard families, in which two totals hold all that a unit's rows say about its θ."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from compound_survival.arrays import TINY, Bools, Floats, Ints, chunks, sum_by
from compound_survival.inference import tuning
from compound_survival.inference.classes import Classes, Peaks
from compound_survival.inference.likelihood.base import Curves, Expansion, Likelihood, Path

_LARGEST_EFFECT = 200.0
_MANY_FAILURES = 500  # For each parameter. The best level is then linear in the others.


@dataclass(frozen=True, eq=False)
class HazardCurves(Curves):
    """constant + events·log θ − exposure·θ."""

    events: Floats
    exposure: Floats
    constant: Floats

    def __call__(self, x: Floats) -> Floats:
        """A table of classes × points on the link scale."""
        terms = np.column_stack([self.constant, self.events, self.exposure])
        return np.asarray(terms @ np.stack([np.ones(len(x)), x, -np.exp(x)]))

    def take(self, classes: Ints) -> Self:
        """The curves of some of the classes."""
        return type(self)(self.events[classes], self.exposure[classes], self.constant[classes])

    @cached_property
    def peaks(self) -> Peaks:
        """Where the curves peak, with half a failure added so that every curve does."""
        least = self.exposure.min(where=self.exposure > 0, initial=self.exposure.max() or 1.0)
        count = self.events + 0.5
        position = np.log(count) - np.log(np.maximum(self.exposure, least))
        return Peaks(position, 1 / np.sqrt(count), self.events > 0)

    def level(self, weights: Floats, variance: float) -> float:
        """The log mean of the best gamma prior of this variance. At zero, the log pooled rate."""
        # A failure in an interval that was all but certain to hold one counts for nothing.
        events = max(float(weights @ self.events), 1e-3)
        level = np.log(events / max(float(weights @ self.exposure), TINY))
        expected = np.exp(level) * self.exposure[:, None]
        return float(level + _best_levels(weights, self.events, expected, variance, 40)[0])


def _best_levels(
    weights: Floats, events: Floats, expected: Floats, variance: Floats | float, steps: int
) -> Floats:
    """For each column of expected failures, the log factor at which a gamma prior fits best."""
    levels, real = np.zeros(expected.shape[1]), np.maximum(weights, 0.0)
    for _ in range(steps):
        scaled = expected * np.exp(levels)
        damping = 1 / (1 + variance * scaled)
        scaled *= damping
        slope = (weights * events) @ damping - weights @ scaled
        scaled *= damping
        step = slope / (real @ scaled + variance * ((real * events) @ scaled) + TINY)
        levels += np.clip(step, -1, 1)
        if np.abs(step).max() < 1e-2 ** (5 if len(levels) == 1 else 1):
            break
    return levels


class Baseline(NamedTuple):
    """Each record's cumulative hazard, and the log of each failure's, or of its interval's."""

    exposure: Floats
    log_hazard: Floats


class Derivatives(NamedTuple):
    """Tables of records × cells, and the cells' derivatives in the common parameters."""

    gradient: Floats
    information: Floats
    basis: Floats
    correction: Floats | float = 0.0


class _State(NamedTuple):
    """A likelihood at some parameters. Each owner's curve is its `HazardCurves` near `rate`."""

    factors: Floats | float
    rate: Floats
    curves: HazardCurves
    exposure: Floats
    constant: float
    slopes: Floats
    bends: Floats


class HazardLikelihood(Likelihood):
    """Exposure is time at risk as measured by the baseline hazard, times the effects.

    A failure within an interval over which the hazard rises by y adds g = log(1 − exp(−y)). The
    one-component fit takes that at the unit's likeliest θ. For the posterior, it stands as the
    failures and exposure that have the same two derivatives in log θ.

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
        (mean, variance), events, size = self._prior(x), self.failures, len(self.weights)
        rate = (1 + variance * events) / (1 / mean + variance * exposure)
        slopes, bends, sets = self.counts, np.zeros(1), np.flatnonzero(self.censored)
        curves = HazardCurves(events, exposure, sum_by(self._owner, self.counts * logs, size))
        constant = float(self.weights @ curves.constant)
        if len(sets):
            owner, counts, rises = self._owner[sets], self.counts[sets], np.exp(logs[sets])
            others = events - sum_by(owner, counts, size)
            for _ in range(50):
                y = np.maximum(rate[owner] * rises, 1e-8)
                slope = 1 / special.exprel(y)
                bend = slope * (slope + y - 1)
                equal_events = others + sum_by(owner, counts * (slope + bend), size)
                equal_exposure = exposure + sum_by(owner, counts * bend * rises / y, size)
                before = rate
                rate = (1 + variance * equal_events) / (1 / mean + variance * equal_exposure)
                if np.abs(np.log(rate / before)).max() < 1e-7:
                    break
            rate = before
            # What g adds to a failure at a known age, and the share of its interval spent at risk.
            extra = sum_by(owner, counts * np.log(special.exprel(-y)), size)
            waited = sum_by(owner, counts * rises * (1 - slope) / y, size)
            constant += float(self.weights @ (extra + rate * waited))
            extra += (events - equal_events) * np.log(rate) + (equal_exposure - exposure) * rate
            curves = HazardCurves(equal_events, equal_exposure, curves.constant + extra)
            exposure, slopes, bends = exposure + waited, slopes.copy(), np.zeros(len(slopes))
            slopes[sets], bends[sets] = counts * slope, counts * bend
        self._last = x.tobytes(), _State(factors, rate, curves, exposure, constant, slopes, bends)
        return self._last[1]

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

    def expand(self, x: Floats) -> Expansion:
        """The same, with its derivatives."""
        state, predictor, (mean, variance) = self._evaluate(x), self.predictor, self._prior(x)
        rates = predictor.records.spread(state.rate) * state.factors
        gradient, table, basis, correction = self.derivatives(x, rates, state.slopes, state.bends)
        stiffness = state.rate * (variance * state.curves.exposure + 1 / mean)
        information = predictor.information(table, basis, variance / stiffness)
        information.common[:] += correction
        value, slope = self._marginal(state.exposure, mean, variance)
        at, size = self.model.index("spread"), self.model.n_common
        if spread := x[at]:
            gradient[at], step = 2 * spread * slope, 1e-4 * (variance + 1e-3)
            bend = (self._marginal(state.exposure, mean, variance + step)[1] - slope) / step
            residuals = self.failures - state.rate * state.exposure
            column = predictor.gradient(table, basis, 2 * spread * residuals / stiffness)
            column[at] = -2 * slope - 4 * variance * bend
            information.common[at] = information.common[:, at] = column[:size]
            information.cross[:, at] = column[size:]
        return Expansion(value + state.constant, gradient, information)

    def fitted(self, x: Floats) -> Floats:
        """Each record's expected failures, at its owner's posterior mean."""
        state = self._evaluate(x)
        rates = self.predictor.records.spread(state.rate) * state.factors
        return np.asarray(rates * self.baseline(x).exposure)

    def unit_peaks(self, x: Floats) -> Peaks:
        """Where each owner's curve peaks, measured from the pooled rate."""
        own, weights = self._evaluate(x).curves, np.maximum(self.weights, 0.0)
        pooled = (weights @ own.events + 0.5) / (weights @ own.exposure or 1.0)
        return HazardCurves(own.events, pooled * own.exposure, own.constant).peaks

    def curves(self, classes: Classes, x: Floats) -> HazardCurves:
        """The average curve of each class."""
        own = self._evaluate(x).curves
        return HazardCurves(*map(classes.average, (own.events, own.exposure, own.constant)))

    def along(self, classes: Classes, first: Floats, last: Floats) -> Path:
        """The curves between two points, from a polynomial, since each point costs a pass."""
        at = self.model.index("shape")
        if not (self.model.has("shape") and (length := last[at] - first[at])):
            return super().along(classes, first, last)
        nodes = chebyshev.chebpts1(3 if length < 0.1 else 5 if length < 0.4 else tuning.NODES)
        curves = [self.curves(classes, first + (last - first) * (1 + u) / 2) for u in nodes]
        values = [[c.events, np.log(c.exposure + TINY), c.constant] for c in curves]
        series = np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1)), values, 1)

        def at_point(x: Floats) -> HazardCurves:
            events, logs, constant = chebyshev.chebval(2 * (x[at] - first[at]) / length - 1, series)
            return HazardCurves(
                events * (curves[0].events > 0), np.exp(logs) * (curves[0].exposure > 0), constant
            )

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
        return self._prior(x)[0] * self._evaluate(x).exposure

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
        expected = self.information(x)[:, None] * np.exp(deviations + guess)
        variances = (x[at] + errors[:, at]) ** 2
        return guess + _best_levels(self.weights, self.failures, expected, variances, 12)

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
