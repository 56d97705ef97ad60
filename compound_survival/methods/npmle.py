"""The nonparametric maximum likelihood estimate of the prior."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.families import Family
from compound_survival.methods.base import Bounds, Method
from compound_survival.methods.bayes import BayesRule, model_for
from compound_survival.priors.averaging import average_priors
from compound_survival.priors.draws import Draws, Limits, normal_approximation
from compound_survival.priors.grid import Grid
from compound_survival.priors.layout import can_be_zero, grid_for, limits_of, span_of
from compound_survival.priors.likelihood import Curves, likelihood_of
from compound_survival.priors.mixture import Mixture
from compound_survival.priors.npmle import solve_npmle
from compound_survival.priors.posterior import RESOLUTION, Posterior
from compound_survival.priors.reference import Reference, fit_reference
from compound_survival.sample import Sample, read_times

MAX_GRID = 10_000
_USUAL_TOP = np.log(32)  # Over the pooled rate.
_CLEAR_GAIN = 5.0


@dataclass(frozen=True)
class NPMLE(Method):
    """The prior of greatest likelihood among all priors on a grid. Its name is ``"npmle"``.

    ``params_["gap"]`` bounds how far the log-likelihood is from its maximum over the whole grid.
    Shapes and covariate effects come from the default method, since a free prior would drive the
    shape up without end. The fitted prior has few atoms, so intervals tend to be too short.

    Parameters
    ----------
    grid
        The values that θ may take. The default reaches a rate of zero. It stops at 32 times the
        pooled rate unless going further gains more than 5 in log-likelihood, as one early failure
        would otherwise earn an atom of its own.
    """

    grid: Sequence[float] | None = field(default=None, repr=False, compare=False)
    name: ClassVar[str] = "npmle"
    estimates_shape: ClassVar[bool] = True

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse a lone unit."""
        self.require_units(sample, 2)

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> BayesRule:
        """Maximise the marginal likelihood."""
        model, limits = model_for(sample, family), limits_of(family, bounds)
        reference, shared = None, np.zeros(0)
        if model.size:
            reference = fit_reference(sample, model, penalised=True)
            shared = average_priors(reference, limits).central.shared[0]
        likelihood = likelihood_of(model, sample, shared)
        classes = likelihood.classes(shared, RESOLUTION, 3000)
        curves, weights = likelihood.curves(classes, shared), classes.weights
        if self.grid is None:
            grid, usual = _default_grid(curves, weights, model.scale, model.family, limits)
        else:
            grid = Grid.of_atoms(self._read_grid(family, bounds), family)
            usual = len(grid)
        table = curves.table(grid)[0]
        masses, gap = solve_npmle(table, weights)
        if masses[usual:].any():
            short, short_gap = solve_npmle(table[:, :usual], weights)
            if weights @ np.log(table @ masses / (table[:, :usual] @ short)) < _CLEAR_GAIN:
                masses, gap = short, short_gap
        kept = np.flatnonzero(masses > 1e-14)
        theta = family.from_link(grid.points[kept])
        posterior = Posterior.from_atoms(likelihood, shared, theta, masses[kept], classes)
        return _NonparametricRule(family, reference, posterior, gap, limits)

    def _read_grid(self, family: Family, bounds: Bounds) -> Floats:
        theta = np.unique(read_times(self.grid, "grid", negative=family.link == "identity"))
        if bounds is not None:
            theta = theta[(bounds[0] <= theta) & (theta <= bounds[1])]
        if not 2 <= len(theta) <= MAX_GRID:
            raise Refusal(f"grid must have 2 to {MAX_GRID:,} distinct values within the bounds")
        if family.link == "logit" and theta[-1] >= 1:
            raise Refusal(f"grid must stay below 1 for the {family.name} family")
        return theta


def _default_grid(
    curves: Curves,
    weights: Floats,
    scale: float,
    family: Family,
    limits: Limits,
) -> tuple[Grid, int]:
    """A fine grid, and how many of its points are below the usual top."""
    level, width = curves.level(weights, 0.0), curves.peaks.width[weights > 0]
    levels = np.array([level])
    # Atoms far beyond the data would fit no better, and would pull the means with them.
    span = span_of([curves], weights, levels, scale / 4, family, limits)
    if family.link == "log":
        span = max(min(span[0], level - 7), limits[0]), min(max(span[1], level + 4), limits[1])
    span = span[0], min(span[1], max(curves.ceiling, span[0] + width.min()))
    pooled, has_zero = (levels, float(width.min())), can_be_zero(family, limits)
    x = grid_for([curves], weights, 0 * levels, pooled, span, False, 700, fineness=16).x
    usual = len(x)
    if family.link == "log" and curves.ceiling == np.inf:
        usual = max(2, int(np.searchsorted(x, level + _USUAL_TOP)) + 1)
    return Grid(x, 0 * x, has_zero), usual + has_zero


class _NonparametricRule(BayesRule):
    def __init__(
        self,
        family: Family,
        reference: Reference | None,
        posterior: Posterior,
        gap: float,
        limits: Limits,
    ) -> None:
        super().__init__(family, reference, posterior)
        self._gap, self._limits = gap, limits

    def columns(self, alpha: float) -> dict[str, np.ndarray]:
        return self.interval_columns(self.estimates, self.posterior, alpha)

    def predict_columns(self, sample: Sample, alpha: float) -> dict[str, np.ndarray]:
        posterior = self.new_units(self.posterior, sample)
        return self.interval_columns(posterior.mean(), posterior, alpha)

    @cached_property
    def uncertain(self) -> Posterior:
        """The atoms, moved together by the one-component fit's errors."""
        fitted, reference = self.posterior, self.reference
        shared, level, _ = normal_approximation(reference)
        shifts, x = level - reference.level, fitted.grid.x
        if not len(x):
            return fitted
        weight, mode = (np.tile(v, (len(level), 1)) for v in (fitted.prior[-len(x) :], x))
        priors = Mixture(weight, mode, 0 * mode, 0 * mode).shifted(shifts)
        margin = np.abs(shifts).max() + 1e-3 * fitted.model.scale
        span = max(x[0] - margin, self._limits[0]), min(x[-1] + margin, self._limits[1])
        centre = np.full(len(shared), reference.level)
        shared = shared - reference.shared + fitted.shared[0]
        draws = Draws(shared, priors, span, self._limits, centre, float(shifts.std()))
        return Posterior.from_draws(fitted.likelihood, draws, classes=fitted.classes)

    def settings(self) -> dict[str, float]:
        return {"gap": self._gap, "atoms": len(self.posterior.theta)}
