"""The marginal likelihood under a one-component prior, with its gradient."""

import numpy as np
from scipy import special

from compound_survival.arrays import Floats, compact, sum_by
from compound_survival.priors.classes import Classes
from compound_survival.priors.grid import Grid
from compound_survival.priors.likelihood import GeneralLikelihood, HazardLikelihood
from compound_survival.priors.likelihood.base import log_marginals
from compound_survival.priors.mixture import Mixture
from compound_survival.priors.search import Objective

_STEP = 1e-5


def gamma_marginal(likelihood: HazardLikelihood) -> Objective:
    """The marginal likelihood under a gamma prior, which has a closed form."""
    events, weights = likelihood.events, likelihood.terms.weights
    codes, count = compact(np.rint(events))
    tally, counts = sum_by(codes, weights, count), np.zeros(count)
    counts[codes] = events
    failures, weighted_events = tally @ counts, weights * events

    def objective(x: Floats) -> tuple[float, Floats]:
        mean, variance, shared = np.exp(x[0]), x[1] ** 2 + 1e-12, x[2:]
        # With a million units, each new array costs as much as the arithmetic on it.
        scaled = likelihood.exposure(shared) * (mean * variance)
        logs = np.log1p(scaled)
        rates = (mean * variance) * events + mean
        rates /= np.add(scaled, 1, out=scaled)
        explained = (weights * rates) @ likelihood.exposure(shared)
        rising, rising_slope = _log_rising(counts, variance)
        spread = weights @ logs / variance
        value = tally @ rising + failures * x[0] - spread - weighted_events @ logs
        slope = tally @ rising_slope + (spread - explained) / variance
        own = [failures - explained, 2 * x[1] * slope]
        gradient = np.append(own, likelihood.gradient(shared, rates))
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


def grid_marginal(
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

    def objective(x: Floats) -> tuple[float, Floats]:
        curves = likelihood.curves(classes, x[2:])
        points = np.vstack([np.zeros(2), np.eye(2), -np.eye(2)]) * (_STEP * model.scale) + x[:2]
        if pooled:
            values, at, posterior = (
                weights @ curves(points[:, 0]),
                x[:1],
                np.ones((len(weights), 1)),
            )
        else:
            (posterior, top), at = curves.table(grid), grid.x
            masses = Mixture.single(points[:, 0], points[:, 1], gamma).masses(grid)
            logs = log_marginals(masses, posterior, weights)
            values = (logs + top) @ weights
            posterior *= masses[0]
            posterior *= np.exp(-logs[0])[:, None]
        posterior *= weights[:, None]
        own = (values[1:3] - values[3:]) / (2 * _STEP * model.scale)
        return float(values[0]), np.append(own, likelihood.gradient(x[2:], classes, posterior, at))

    return objective, float(level)
