"""The best fit with a one-component prior: gamma frailty, its normal twin, or one pooled θ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import optimize, special

from compound_survival.arrays import Floats, compact, sum_by
from compound_survival.families import HazardFamily
from compound_survival.priors.classes import Classes
from compound_survival.priors.grid import Grid
from compound_survival.priors.likelihood import GeneralLikelihood, HazardLikelihood, Likelihood
from compound_survival.priors.likelihood.base import log_marginals
from compound_survival.priors.mixture import Mixture
from compound_survival.priors.model import Model
from compound_survival.sample import Sample

Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]
"""A log-likelihood and its gradient in (level, spread, shared parameters…)."""

_PILOT_ROWS = 20_000
_USUAL_SPREAD = 0.6
_WIDEST = 6.0  # Keeps a shape or effect finite where the likelihood rises without end.


@dataclass(frozen=True, eq=False)
class Reference:
    """A fit and its normal approximation.

    Attributes
    ----------
    point, covariance
        Of the prior's mode and spread on the link scale, then the shared parameters.
    """

    likelihood: Likelihood
    point: Floats
    covariance: Floats
    log_likelihood: float

    @property
    def level(self) -> float:
        """The prior's mode on the link scale. For a gamma, that is the log of its mean."""
        return float(self.point[0])

    @property
    def spread(self) -> float:
        """The normal's standard deviation, or the gamma's coefficient of variation."""
        return abs(float(self.point[1]))

    @property
    def shared(self) -> Floats:
        """The shapes and effects."""
        return self.point[2:]

    def levels(self, shared: Floats) -> Floats:
        """The best level for each row of shared parameters, up to a constant."""
        likelihood, full = self.likelihood, self.covariance
        if not isinstance(likelihood, HazardLikelihood) or likelihood.sample.n_failures > 2000:
            return np.asarray(shared @ np.linalg.solve(full[2:, 2:], full[2:, 0]))
        # With few failures, the errors are too large for a straight line.
        classes = likelihood.classes(self.shared, 0.2, 300)
        curves = (likelihood.curves(classes, point) for point in shared)
        return np.array([own.level(classes.weights, self.spread**2) for own in curves])


def fit_reference(
    sample: Sample, model: Model, *, pooled: bool = False, penalised: bool = False
) -> Reference:
    """Maximise the likelihood or, if `penalised`, the posterior under mild priors."""
    search = _Search(model, pooled, penalised)
    if isinstance(model.family, HazardFamily):
        return _fit_hazard(sample, search)
    return _fit_general(sample, search)


@dataclass(frozen=True)
class _Search:
    model: Model
    pooled: bool
    penalised: bool

    def start(self, level: float) -> Floats:
        spread = 0.0 if self.pooled else _USUAL_SPREAD * self.model.scale
        return np.append([level, spread], np.zeros(self.model.size))

    def penalty(self, x: Floats, near: Floats, reach: Floats | float) -> tuple[float, Floats]:
        """The negative log prior, with a wall where the shared parameters stray from `near`."""
        beyond = x[2:] - np.clip(x[2:], near - reach, near + reach)
        pull = self.model.precision @ x[2:] * (1.0 if self.penalised else 1e-9)
        value = pull @ x[2:] / 2 + 1e4 * np.sum(beyond**4)
        gradient = np.append([0.0, 0.0], pull + 4e4 * beyond**3)
        if self.penalised and not self.pooled:
            ratio = np.log(abs(x[1]) / (_USUAL_SPREAD * self.model.scale))
            value, gradient[1] = value + ratio**2 / 2, ratio / x[1]
        return float(value), gradient

    def maximise(
        self,
        objective: Objective,
        start: Floats,
        covariance: Floats,
        near: Floats,
        reach: Floats | float = _WIDEST,
    ) -> tuple[Floats, Floats, float]:
        """The best point, its covariance and its log-likelihood, given guesses of the first two."""
        moving = np.flatnonzero((np.arange(len(start)) != 1) | (not self.pooled))
        scales = np.append([self.model.scale] * 2, np.ones(self.model.size))[moving]
        basis = np.zeros((len(start), len(moving)))
        basis[moving] = np.linalg.cholesky(covariance[np.ix_(moving, moving)])

        def loss(x: Floats) -> tuple[float, Floats]:
            with np.errstate(all="ignore"):
                value, gradient = objective(x)
            penalty, pull = self.penalty(x, near, reach)
            finite = np.isfinite(value) and np.isfinite(gradient).all()
            return (penalty - value, pull - gradient) if finite else (np.inf, 0 * x)

        def whitened(z: Floats) -> tuple[float, Floats]:
            value, gradient = loss(start + basis @ z)
            return value, gradient @ basis

        options = {"gtol": 1e-3 if self.penalised else 1e-5}
        found = optimize.minimize(whitened, 0 * scales, jac=True, method="BFGS", options=options)
        x, slope = start + basis @ found.x, np.linalg.solve(basis[moving].T, found.jac) * scales
        steps = 1e-4 * np.eye(len(x))[moving] * scales[:, None]
        hessian = np.array([(loss(x + s)[1][moving] * scales - slope) / 1e-4 for s in steps])
        # A flat direction gets the variance of a vague prior.
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        inverse = (vectors / np.maximum(values, _WIDEST**-2)) @ vectors.T
        if slope @ inverse @ slope < 1e-3:
            x[moving] -= inverse @ slope * scales
        covariance = np.zeros((len(x), len(x)))
        covariance[np.ix_(moving, moving)] = inverse * np.outer(scales, scales)
        return x, covariance, float(self.penalty(x, near, reach)[0] - found.fun)

    def rough_covariance(self, sample: Sample) -> Floats:
        scales = np.append([self.model.scale] * 2, np.ones(self.model.size))
        return np.diag(scales**2) / (sample.n_failures + 4)


def _fit_hazard(sample: Sample, search: _Search) -> Reference:
    likelihood, zero = HazardLikelihood(search.model, sample), np.zeros(search.model.size)
    exposure = likelihood.terms.weights @ likelihood.exposure(zero)
    if exposure <= 0:
        raise ValueError("The rows hold no time at risk, so there is no rate to estimate.")
    start = search.start(np.log(sample.n_failures / exposure))
    covariance = search.rough_covariance(sample)
    if (stride := len(sample) // _PILOT_ROWS) > 2:
        # A small share of the data gets near the answer, and learns the curvature, almost free.
        keys = sample.unit_codes if sample.n_units > 200 * stride else np.arange(len(sample))
        pilot = _thinned(sample, keys % stride == 0)
        if pilot.n_failures >= 200:
            rough = _fit_hazard(pilot, search)
            start, covariance = rough.point, rough.covariance / stride
            if sample.n_units <= 200 * stride:
                covariance = covariance + search.rough_covariance(sample)
    return Reference(likelihood, *search.maximise(_frailty(likelihood), start, covariance, zero))


def _thinned(sample: Sample, kept: np.ndarray) -> Sample:
    pilot = sample.take(np.flatnonzero(kept))
    if pilot.unit is None or pilot.labels is None:
        return pilot
    codes, count = compact(pilot.unit)
    return replace(pilot, unit=codes, labels=pilot.labels[:count])


def _frailty(likelihood: HazardLikelihood) -> Objective:
    """The marginal likelihood under a gamma prior, which has a closed form."""
    events, weights = likelihood.events, likelihood.terms.weights
    codes, count = compact(np.rint(events))
    tally, counts = sum_by(codes, weights, count), np.zeros(count)
    counts[codes] = events
    failures = tally @ counts

    def objective(x: Floats) -> tuple[float, Floats]:
        mean, variance, shared = np.exp(x[0]), x[1] ** 2 + 1e-12, x[2:]
        expected = mean * likelihood.exposure(shared)
        scaled = variance * expected
        logs, gain = np.log1p(scaled), 1 + variance * events
        frailty = gain / (1 + scaled)
        rising, rising_slope = _log_rising(counts, variance)
        value = tally @ rising + failures * x[0] - (weights * gain) @ logs / variance
        explained = (weights * frailty) @ expected
        slope = tally @ rising_slope + (weights @ logs / variance - explained) / variance
        own = [failures - explained, 2 * x[1] * slope]
        gradient = np.append(own, likelihood.gradient(shared, mean * frailty))
        return float(value) + likelihood.constant(shared), gradient

    return objective


def _log_rising(d: Floats, v: float) -> tuple[Floats, Floats]:
    """Σ log(1 + kv) over k < d, and its derivative in v. A series takes over as v → 0."""
    first, second = d * (d - 1) / 2, d * (d - 1) * (2 * d - 1) / 6
    small = v * d < 1e-3
    value = special.gammaln(1 / v + d) - special.gammaln(1 / v) + d * np.log(v)
    slope = (d - (special.digamma(1 / v + d) - special.digamma(1 / v)) / v) / v
    return (
        np.where(small, v * first - v**2 * second / 2 + v**3 * first**2 / 3, value),
        np.where(small, first - v * second + v**2 * first**2, slope),
    )


def _fit_general(sample: Sample, search: _Search) -> Reference:
    """A grid suits only shapes near those it was made for, so the search moves in stages."""
    model = search.model
    point, covariance = search.start(np.nan), search.rough_covariance(sample)
    reach = np.where(np.arange(model.size) < model.n_shapes, 0.7, _WIDEST)
    for _ in range(30):
        near = point[2:]
        likelihood = GeneralLikelihood(model, sample, near)
        objective, level = _integrated(likelihood, point, search.pooled)
        point = np.append(level, point[1:])
        point, covariance, value = search.maximise(objective, point, covariance, near, reach)
        settled = np.abs(point[2:] - near).max(initial=0.0) < 0.5
        if settled or np.abs(model.free(point[2:])).max(initial=0.0) > 2 * _WIDEST:
            break
    return Reference(likelihood, point, covariance, value)


def _integrated(
    likelihood: GeneralLikelihood, point: Floats, pooled: bool
) -> tuple[Objective, float]:
    """The marginal likelihood by summing over a grid, and a level to start from."""
    model, near = likelihood.model, point[2:]
    classes = Classes.exact(likelihood.terms.weights)
    if not model.n_effects:
        classes = likelihood.classes(near, 0.05, 1000)
    curves, weights = likelihood.curves(classes, near), classes.weights
    peaks = curves.peaks
    position, width = peaks.position[weights > 0], peaks.width[weights > 0]
    level = curves.level(weights, point[1] ** 2) if np.isnan(point[0]) else point[0]
    # Effects move the curves, so the grid is fine throughout.
    seen = position[peaks.failed[weights > 0]]
    anchors = np.append(np.linspace(seen.min(), seen.max(), 400), level)
    spacings = np.append(np.full(400, 0.5), 0.15) * width.min()
    margin = 8 * max(model.scale, abs(point[1]))
    span = min(seen.min(), level) - margin, max(seen.max(), level) + margin
    grid = Grid.around(anchors, spacings, span, 600, has_zero=False)
    gamma = model.family.link == "log"
    last: dict[bytes, tuple[Floats, Floats]] = {}

    def value(x: Floats) -> float:
        if pooled:
            return float(weights @ likelihood.curves(classes, x[2:])(x[:1])[:, 0])
        if (key := x[2:].tobytes()) not in last:
            last.clear()
            last[key] = likelihood.curves(classes, x[2:]).table(grid)
        table, top = last[key]
        masses = Mixture.single(x[:1], x[1:2], gamma).masses(grid)
        return float((log_marginals(masses, table, weights)[0] + top) @ weights)

    def objective(x: Floats) -> tuple[float, Floats]:
        steps = 1e-5 * np.append([model.scale] * 2, np.ones(model.size))
        centre = value(x)
        changes = [value(x + step) - value(x - step) for step in np.diag(steps)]
        return centre, np.array(changes) / (2 * steps)

    return objective, float(level)
