"""Fit a prior of as many bells as the data can tell apart, each with its own weight and spread."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Floats
from compound_survival.inference.gaussian import normal_scores
from compound_survival.inference.grid import Grid
from compound_survival.inference.likelihood.base import log_marginals
from compound_survival.model import hyperpriors
from compound_survival.model.mixture import Mixture

_MOST_BELLS, _SMOOTH_BELLS = 40, 10  # To start from, and in their place where there would be more.
_MOST_STEPS, _TOLERANCE = 25, 0.05  # Of the search, and the gain in log posterior that ends it.
_DIFFERENCE = 1e-5  # The step for derivatives.
_HOPELESS = 10.0  # Merging stops once the score has fallen so far below its best.
_DAMPINGS = np.append(0.0, np.geomspace(4, 4**11, 11))
_CORRECTIONS, _STIFFNESS = 2, 30.0  # They move a draw only in directions that are well determined.


class BellFit(NamedTuple):
    """A mode, with the classes' scores, minus the Hessian and the degrees of freedom there."""

    x: Floats
    log_likelihood: float
    scores: Floats
    information: Floats
    freedom: float

    @property
    def score(self) -> float:
        """The log-likelihood, less the cost of its parameters."""
        return self.log_likelihood - hyperpriors.PARAMETER_COST * self.freedom


@dataclass(frozen=True, eq=False)
class Bells:
    """The likelihood of priors, at one shape.

    A prior's parameters are the bells' log odds, their modes, their log spreads, and last the log
    odds of never failing. For rates a bell is a gamma, and otherwise a normal on the link scale.

    Attributes
    ----------
    table, weights, constant
        Classes × grid points, the classes' weights, and what their log-likelihood lacks.
    scale
        The fleet's natural step on the link scale.
    sharpest
        The least spread that the classes can show.
    """

    grid: Grid
    table: Floats
    weights: Floats
    constant: float
    is_rate: bool
    scale: float
    sharpest: float = 0.0

    def priors(self, x: Floats) -> Mixture:
        """The priors of some rows of parameters."""
        odds, mode, log_spread = np.split(x[:, :-1], 3, axis=1)
        never = x[:, -1:] if self.grid.has_zero else x[:, :0]
        weight = special.softmax(np.hstack([odds, never]), axis=1)[:, : odds.shape[1]]
        spread = np.hypot(np.exp(log_spread), self._least_spread(mode))
        return Mixture(weight, mode, spread, spread * self.is_rate)

    def log_likelihoods(self, masses: Floats) -> Floats:
        """Of some rows of masses on the grid."""
        return log_marginals(masses, self.table, self.weights) @ self.weights + self.constant

    def ladder(self, masses: Floats) -> list[BellFit]:
        """Fits of ever fewer bells, from the NPMLE's masses, by merging neighbours."""
        x = self._start(masses)
        fits: list[BellFit] = []
        while len(x) > 4:
            merged, loss = self._merged(x)
            # A merger that loses less than its parameters cost is sure to be an improvement.
            if loss > 2 * hyperpriors.PARAMETER_COST:
                fits.append(self.fit(x))
                if fits[-1].score < max(fit.score for fit in fits) - _HOPELESS:
                    return fits
                merged = self._merged(fits[-1].x)[0]
            x = merged
        return [*fits, self.fit(x)]

    def fit(self, x: Floats) -> BellFit:
        """The mode near a start, by Levenberg and Marquardt's method."""
        mean, precision = self._hyperprior(x)
        steps, damping = self._steps(len(x) // 3), 1.0

        def log_prior(x: Floats) -> Floats:
            return np.asarray(-np.vecdot((x - mean) @ precision, x - mean) / 2)

        for remaining in range(_MOST_STEPS, -1, -1):
            value, scores, information = self._expand(x)
            gradient = self.weights @ scores - precision @ (x - mean)
            dampings = damping * np.array([0.03, 0.3, 3, 30, 1000])
            systems = information + precision + dampings[:, None, None] * np.diag(steps**-2.0)
            tried = x + np.clip(np.linalg.solve(systems, gradient), -2 * steps, 2 * steps)
            gains = self._values(tried) + log_prior(tried) - value - log_prior(x)
            if not (remaining and gains.max() > _TOLERANCE):
                break
            x, damping = tried[gains.argmax()], float(np.clip(dampings[gains.argmax()], 1, 1e4))
        freedom = float(np.trace(np.linalg.solve(information + precision, information)))
        # A bell that sits on one unit has no scores to show it, yet has chosen a weight and a mode.
        freedom = max(freedom, 2 * (len(x) // 3) - 1)
        return BellFit(x, value, scores, information + precision, freedom)

    def draws(self, fit: BellFit, count: int) -> Mixture:
        """Priors from Laplace's approximation, taken in the classes' likelihoods.

        Overlapping bells lie on curved ridges, which straight draws would leave. So Gauss-Newton
        steps give each draw the likelihoods that the tangent predicts. If it still fits worse than
        one from the posterior would, its loosest directions are damped.
        """
        steps, normals = self._steps(len(fit.x) // 3), normal_scores(count, len(fit.x))
        values, vectors = np.linalg.eigh(fit.information * np.outer(steps, steps))
        # The tightest directions come first, to get the most even numbers.
        values, directions = values[::-1], vectors.T[::-1] * steps
        slopes, centre = directions @ fit.scores.T, self._marginals(fit.x[None])
        x, astray = np.empty(normals.shape), np.arange(count)
        for damping in _DAMPINGS:
            moves = normals[astray] / np.sqrt(values + damping)
            wanted = 1 + moves @ slopes
            for _ in range(_CORRECTIONS):
                gaps = np.clip(wanted - self._marginals(fit.x + moves @ directions) / centre, -1, 1)
                moves += (gaps * self.weights) @ slopes.T / (values + damping + _STIFFNESS)
            x[astray] = fit.x + moves @ directions
            astray = astray[~(fit.log_likelihood - self._values(x[astray]) < 2 + fit.freedom)]
            if not len(astray):
                break
        return self.priors(x)

    def _start(self, masses: Floats) -> Floats:
        """A bell for each of the NPMLE's atoms, which a grid splits among adjacent points.

        Very many atoms are well-observed units of a smooth prior, on which chance clumps would pass
        for clusters. Those are pooled into a few broad bells.
        """
        grid, least = self.grid, 1e-3 / np.abs(self.weights).sum()
        atoms = masses[grid.has_zero :]
        kept = np.flatnonzero((atoms > least) | (atoms == atoms.max()))
        bell = np.cumsum(np.diff(kept, prepend=kept[0]) > 1)
        if bell[-1] >= _MOST_BELLS:
            bell = bell * _SMOOTH_BELLS // (bell[-1] + 1)
        atoms, x = atoms[kept] + TINY, grid.x[kept]
        weight = np.bincount(bell, atoms)
        mode = np.bincount(bell, atoms * x) / weight
        squares = (x - mode[bell]) ** 2 + grid.widths[kept] ** 2 / 16
        variance, never = np.bincount(bell, atoms * squares) / weight, masses[0] * grid.has_zero
        parts = np.log(weight), mode, np.log(variance) / 2, [np.log(never + 1e3 * least)]
        return np.concatenate(parts)

    def _marginals(self, x: Floats) -> Floats:
        return self.grid.masses(self.priors(x)) @ self.table.T + TINY

    def _values(self, x: Floats) -> Floats:
        return self.log_likelihoods(self.grid.masses(self.priors(x)))

    def _least_spread(self, mode: Floats) -> Floats:
        return np.maximum(self.grid.spacing(mode) / 2, self.sharpest)

    def _steps(self, count: int) -> Floats:
        """A natural step in each parameter."""
        return np.repeat([1.0, self.scale / 4, 0.5, 1.0], [count, count, count, 1])

    def _hyperprior(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean and precision of parameters that start from these."""
        count, prior = len(x) // 3, hyperpriors.BELLS
        sizes = [count, count, count, 1]
        mean = [-np.log(count), 0.0, np.log(prior.spread * self.scale), prior.never_fail]
        sd = np.repeat([prior.odds_sd, prior.mode_sd, prior.own_spread_sd, prior.odds_sd], sizes)
        modes = slice(count, 2 * count)
        # A side is open if some likelihood stays level out to the grid's end.
        is_open = self.table[:, np.where(x[modes] > 0, -1, 0)].max(axis=0) > 0.5
        sd[modes][is_open & (not self.is_rate)] = hyperpriors.OPEN_MODE_SD
        sd[modes] *= self.scale
        covariance = np.diag(sd**2)
        covariance[2 * count : -1, 2 * count : -1] += prior.common_spread_sd**2
        return np.repeat(mean, sizes), np.linalg.inv(covariance)

    def _each_bell(self, mode: Floats, log_spread: Floats) -> Floats:
        """Classes × bells: the likelihood under each bell alone."""
        spread = np.hypot(np.exp(log_spread), self._least_spread(mode))
        return self.table @ self.grid.masses(Mixture.single(mode, spread, self.is_rate)).T

    def _expand(self, x: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, the classes' scores, and the information that they show."""
        _, mode, log_spread = np.split(x[:-1], 3)
        weight, step = self.priors(x[None]).weight[0], _DIFFERENCE * self.scale
        modes = np.concatenate([mode, mode + step, mode])
        log_spreads = np.concatenate([log_spread, log_spread, log_spread + _DIFFERENCE])
        own, moved, wider = np.split(self._each_bell(modes, log_spreads) * np.tile(weight, 3), 3, 1)
        never = max(1 - weight.sum(), 0.0) * self.grid.has_zero
        zero = self.table[:, :1] * never
        marginal = np.maximum(own.sum(axis=1, keepdims=True) + zero, TINY)
        slopes = [own - marginal * weight, (moved - own) / step, (wider - own) / _DIFFERENCE]
        scores = np.hstack([*slopes, zero - marginal * never]) / marginal
        gradient, information = self.weights @ scores, (scores.T * self.weights) @ scores
        if self.weights.min() < 0:  # Selection by entry subtracts, and by chance may overdo it.
            values, vectors = np.linalg.eigh(information)
            information = (vectors * np.abs(values)) @ vectors.T
        # Where a weight or a variance is pressed towards zero, the scores miss its log's curvature.
        powers = np.repeat([1, 0, 2, 1], [len(mode)] * 3 + [1])
        information += np.diag(powers * np.maximum(-gradient, 0.0))
        return float(self._values(x[None])[0]), scores, information

    def _merged(self, x: Floats) -> tuple[Floats, float]:
        """The best merger of two neighbours that keeps their moments, and the likelihood's loss."""
        parts = x[:-1].reshape(3, -1)
        odds, mode, log_spread = parts = parts[:, np.argsort(parts[1])]
        weight = self.priors(np.append(parts, x[-1])[None]).weight[0]
        upper, gap, variance = special.expit(np.diff(odds)), np.diff(mode), np.exp(2 * log_spread)
        variance = variance[:-1] + upper * np.diff(variance) + upper * (1 - upper) * gap**2
        rise = np.log1p(upper * np.expm1(gap)) if self.is_rate else upper * gap
        pairs = np.stack(
            [np.logaddexp(odds[:-1], odds[1:]), mode[:-1] + rise, np.log(variance) / 2]
        )
        own = self._each_bell(mode, log_spread) * weight
        never = max(1 - weight.sum(), 0.0) * self.grid.has_zero
        marginal = own.sum(axis=1, keepdims=True) + self.table[:, :1] * never + TINY
        change = self._each_bell(*pairs[1:]) * (weight[:-1] + weight[1:]) - own[:, :-1] - own[:, 1:]
        if self.grid.has_zero:  # The lowest bell's other neighbour is the rate of zero.
            change = np.hstack([change, self.table[:, :1] * weight[0] - own[:, :1]])
        losses = -self.weights @ np.log(np.maximum(1 + change / marginal, 1e-12))
        if (best := int(losses.argmin())) == len(gap):
            return np.append(parts[:, 1:], np.logaddexp(odds[0], x[-1])), float(losses[best])
        parts[:, best] = pairs[:, best]
        return np.append(np.delete(parts, best + 1, axis=1), x[-1]), float(losses[best])
