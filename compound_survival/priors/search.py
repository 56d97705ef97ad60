"""Maximise a likelihood, and measure its curvature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import optimize

from compound_survival.arrays import Floats
from compound_survival.priors.model import Model
from compound_survival.sample import Sample

Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]
"""A log-likelihood and its gradient in (level, spread, shared parameters…)."""

_USUAL_SPREAD = 0.6
WIDEST = 6.0  # Keeps a shape or effect finite where the likelihood rises without end.


@dataclass(frozen=True)
class Search:
    """Quasi-Newton search over the level, the spread unless `pooled`, and the shared parameters."""

    model: Model
    pooled: bool
    penalised: bool

    def start(self, level: float) -> Floats:
        """A point to start from."""
        spread = 0.0 if self.pooled else _USUAL_SPREAD * self.model.scale
        return np.append([level, spread], np.zeros(self.model.size))

    def penalty(self, x: Floats, near: Floats, reach: Floats | float) -> tuple[float, Floats]:
        """The negative log prior, with a wall where the shared parameters stray from `near`."""
        beyond = x[2:] - np.clip(x[2:], near - reach, near + reach)
        pull = self._precision @ x[2:]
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
        reach: Floats | float = WIDEST,
    ) -> tuple[Floats, Floats, float]:
        """The best point, its covariance and its log-likelihood, given guesses of the first two."""
        moving = np.flatnonzero((np.arange(len(start)) != 1) | (not self.pooled))
        block, x = np.ix_(moving, moving), start.copy()

        def whitened(z: Floats, origin: Floats, basis: Floats) -> tuple[float, Floats]:
            point = origin + basis @ z
            with np.errstate(all="ignore"):
                value, gradient = objective(point)
            penalty, pull = self.penalty(point, near, reach)
            if not (np.isfinite(value) and np.isfinite(gradient).all()):
                return np.inf, 0 * z
            return penalty - value, (pull - gradient) @ basis

        # BFGS learns many parameters' curvature slowly, so it is measured afresh now and then.
        options = {"gtol": 1e-3 if self.penalised else 1e-5, "maxiter": 8 if len(x) > 20 else 100}
        for _ in range(30):
            basis = np.zeros((len(x), len(moving)))
            basis[moving] = np.linalg.cholesky(covariance[block])
            zero = np.zeros(len(moving))
            found = optimize.minimize(whitened, zero, (x, basis), "BFGS", True, options=options)
            x = x + basis @ found.x
            slope = np.linalg.solve(basis[moving].T, found.jac)
            hessian = self._hessian(objective, x, near, reach) * np.outer(
                self._scales, self._scales
            )
            # A flat direction gets the variance of a vague prior.
            values, vectors = np.linalg.eigh(hessian[block])
            vectors = vectors * self._scales[moving, None]
            covariance = np.zeros(hessian.shape)
            covariance[block] = (vectors / np.clip(np.abs(values), WIDEST**-2, 1e12)) @ vectors.T
            value = self.penalty(x, near, reach)[0] - found.fun
            if slope @ covariance[block] @ slope < 1e-3:
                x[moving] -= covariance[block] @ slope
                break
            if found.nit < options["maxiter"]:
                break
        return x, covariance, float(value)

    def _hessian(
        self, objective: Objective, x: Floats, near: Floats, reach: Floats | float
    ) -> Floats:
        """The loss's Hessian, by differences of the gradient.

        No unit spans two strata, so one step can move the same shape in every stratum at once.
        """
        model, steps, hessian = self.model, 1e-4 * self._scales, np.zeros((len(x), len(x)))
        shapes = 2 + np.arange(model.n_shapes).reshape(len(model.shares), -1)
        others = np.setdiff1d(np.arange(len(x)), [*shapes.flat, *[1] * self.pooled])
        with np.errstate(all="ignore"):
            base = objective(x)[1]
            for columns in [*shapes.T, *others[:, None]]:
                moved = x.copy()
                moved[columns] += steps[columns]
                change = np.nan_to_num(base - objective(moved)[1]) / steps[columns[0]]
                if columns[0] in others:
                    hessian[columns[0]] = hessian[:, columns[0]] = change
                else:
                    hessian[shapes, columns[:, None]] = change[shapes]
        beyond = x[2:] - np.clip(x[2:], near - reach, near + reach)
        hessian[2:, 2:] += self._precision + np.diag(12e4 * beyond**2)
        if self.penalised and not self.pooled:
            hessian[1, 1] += (1 - np.log(abs(x[1]) / (_USUAL_SPREAD * model.scale))) / x[1] ** 2
        return (hessian + hessian.T) / 2

    @cached_property
    def _scales(self) -> Floats:
        return np.append([self.model.scale] * 2, np.ones(self.model.size))

    @cached_property
    def _precision(self) -> Floats:
        # Several shapes keep their prior, or they would run off wherever little has failed.
        model = self.model
        kept = self.penalised | (np.arange(model.size) < model.n_shapes) & (model.n_shapes > 1)
        return model.precision * np.where(kept, 1.0, 1e-9)

    def rough_covariance(self, sample: Sample) -> Floats:
        """A first guess at the covariance."""
        return np.diag(self._scales**2 / (sample.n_failures + 4))
