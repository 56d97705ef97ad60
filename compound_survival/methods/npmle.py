"""The nonparametric maximum likelihood estimate of the prior."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.families import Family
from compound_survival.inference import tuning
from compound_survival.inference.averaging import average_priors
from compound_survival.inference.fitting import SharedFit
from compound_survival.inference.grid import Grid
from compound_survival.inference.layout import Limits, can_be_zero, grid_for, limits_of, span_of
from compound_survival.inference.likelihood import Curves
from compound_survival.inference.npmle import solve_npmle
from compound_survival.inference.population import Population
from compound_survival.inference.priors import PriorTable
from compound_survival.inference.scenarios import Errors, scenarios_of
from compound_survival.methods.base import Bounds
from compound_survival.methods.bayes import BayesMethod, BayesRule
from compound_survival.sample import Sample, read_times

MAX_GRID = 10_000
_USUAL_TOP = np.log(32)  # Over the pooled rate.
_CLEAR_GAIN = 5.0  # In log-likelihood, for the grid to go past that top.


@dataclass(frozen=True)
class NPMLE(BayesMethod):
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

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> BayesRule:
        """Maximise the marginal likelihood."""
        shared, limits = SharedFit.of(sample, family, "regularised"), limits_of(family, bounds)
        laplace = shared.laplace
        likelihood, model, x = laplace.likelihood, laplace.model, laplace.mode
        if model.has("shape"):
            x = average_priors(laplace, limits).places[0]
        classes = likelihood.classes(x, tuning.RESOLUTION, tuning.MOST_CLASSES)
        curves, weights = likelihood.curves(classes, x), classes.weights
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
        prior, errors = PriorTable.of_atoms(model.family, theta, masses[kept]), Errors.of(laplace)
        scenarios = scenarios_of(laplace, errors, np.stack([x, x]), plug_in=True)
        population = Population(scenarios, prior, prior, limits, True, shared.dispersion)
        facts: dict[str, float | str] = {"gap": gap, "atoms": len(theta)}
        rule = BayesRule.of(sample, family, shared, population, errors.deviations, facts, classes)
        return replace(rule, parametric=False)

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
