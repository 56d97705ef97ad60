"""Draws of the prior and the shared parameters: what a fit leaves uncertain."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from compound_survival.arrays import Floats
from compound_survival.priors.mixture import Mixture
from compound_survival.priors.reference import Reference

Limits = tuple[float, float]
UNLIMITED: Limits = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Draws:
    """Equally likely priors, in equal runs that each share one scenario.

    A scenario is one value of the shared parameters. Each costs a pass over the data, where a
    further prior costs next to nothing.

    Attributes
    ----------
    shared
        A row for each scenario.
    span
        The part of the link scale that the priors cover.
    limits
        The bounds on θ, on the link scale.
    level, level_error
        Where the priors of units that are all alike lie, so that a grid can resolve them.
    """

    shared: Floats
    priors: Mixture
    span: Limits
    limits: Limits
    level: Floats
    level_error: float

    def jittered(self, reference: Reference, covariance: Floats) -> Self:
        """Move each scenario by a normal error, and its priors by the level that goes with it."""
        errors = normal_draws(covariance, len(self.shared))
        shifts = reference.levels(self.shared + errors) - reference.levels(self.shared)
        priors = self.priors.shifted(np.repeat(shifts, len(self.priors) // len(shifts)))
        return replace(self, shared=self.shared + errors, priors=priors, level=self.level + shifts)


def normal_approximation(reference: Reference) -> tuple[Floats, Floats, Floats]:
    """Draws of the shared parameters, and runs of draws of the level and spread to go with each."""
    count, full = scenario_count(reference), reference.covariance
    errors = normal_draws(full[2:, 2:], count) if len(full) > 2 else np.zeros((1, 0))
    slopes = np.linalg.solve(full[2:, 2:], full[2:, :2])
    own = normal_draws(full[:2, :2] - full[:2, 2:] @ slopes, 128 // count * 2)
    moves = errors @ slopes
    if reference.spread == 0:
        best = reference.levels(np.vstack([reference.shared, reference.shared + errors]))
        moves[:, 0] = best[1:] - best[0]
    level, spread = (reference.point[:2] + moves[:, None] + own).reshape(-1, 2).T
    # Near zero the likelihood is far from normal in the spread, and its curvature means little.
    widest = 2 * reference.spread + 0.7 * reference.likelihood.model.scale
    return reference.shared + errors, level, np.minimum(np.abs(spread), widest)


def scenario_count(reference: Reference) -> int:
    """Enough scenarios for the shared parameters, and fewer where each pass is long."""
    size, rows = len(reference.shared), reference.likelihood.sample.row_weights.sum()
    return 1 if size == 0 else 12 if rows > 200_000.5 else 16 if size == 1 else 32


def normal_draws(covariance: Floats, count: int) -> Floats:
    """Fixed draws, in opposite pairs, whose covariance is exact where the count allows."""
    size = len(covariance)
    if size == 1:
        scores = special.ndtri((np.arange(count) + 0.5) / count)[:, None]
        return np.asarray(scores / scores.std() * np.sqrt(max(covariance[0, 0], 0.0)))
    noise = np.random.default_rng(1968).standard_normal((count // 2, size))
    left, _, right = np.linalg.svd(noise, full_matrices=False)
    white = left @ right * np.sqrt(max(noise.shape))
    values, vectors = np.linalg.eigh(covariance)
    half = white @ (vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T
    return np.stack([half, -half], axis=1).reshape(count, size)
