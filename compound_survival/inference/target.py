"""The likelihood that the default method's sampler explores."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from compound_survival.arrays import Floats, Ints
from compound_survival.inference import tuning
from compound_survival.inference.classes import Classes
from compound_survival.inference.grid import Grid
from compound_survival.inference.laplace import Laplace
from compound_survival.inference.layout import Limits, can_be_zero, grid_for, span_of
from compound_survival.inference.likelihood import Curves, HazardLikelihood
from compound_survival.inference.likelihood.base import Path, log_marginals
from compound_survival.model import kinds
from compound_survival.model.mixture import Mixture

_CLASSES = {1: 600, tuning.NODES: 250}  # The sampler's time goes with classes × nodes.
_POINTS = 300
_CONFOUNDED = 0.5  # A correlation of shape and spread above which the line follows their ridge.


@dataclass(frozen=True, eq=False)
class Line:
    """The line along which the shape moves, with the other parameters at their best for it.

    A shape trades off against the spread of θ, so the sampler explores u in [−1, 1] along the line.
    Across it, Laplace's approximation serves.

    Attributes
    ----------
    first_failures
        The share of the failures that are their units' first.
    spread
        Priors are measured from the best level of a gamma prior of this spread.
    """

    centre: Floats
    direction: Floats
    reach: float = 0.0
    first_failures: float = 0.0
    spread: float = 0.0

    @classmethod
    def of(cls, fit: Laplace, first_failures: float) -> Self:
        """The line through a fit, in which this share of the failures are their units' first."""
        model, covariance = fit.model, fit.gaussian.covariance
        if not model.has("shape"):
            return cls(fit.mode, 0 * fit.mode, spread=fit.spread)
        shape, spread = model.index("shape"), model.index("spread")
        error = np.sqrt(covariance[shape, shape])
        ridge = (
            abs(covariance[shape, spread]) > _CONFOUNDED * error * covariance[spread, spread] ** 0.5
        )
        move = covariance[spread if ridge else shape]
        reach = tuning.LINE_ERRORS * error + tuning.LINE_BIAS * first_failures**2
        direction = fit.gaussian.with_random(move / move[shape])
        return cls(
            fit.mode, direction, min(float(reach), tuning.LONGEST_LINE), first_failures, fit.spread
        )

    def at(self, u: Floats) -> Floats:
        """The parameters at some places."""
        return self.centre + self.reach * u[..., None] * self.direction

    def part(self, middle: float, share: float) -> Self:
        """The line about another place, with a share of the reach."""
        return replace(self, centre=self.at(np.array(middle)), reach=self.reach * share)


@dataclass(frozen=True, eq=False)
class Nodes:
    """The classes' likelihoods at Chebyshev nodes along the line, on one grid.

    Attributes
    ----------
    levels, pooled
        At each node, the middle of the prior, from which the grid is measured, and the pooled θ.
    scale
        What the hyperpriors' distances are multiplied by, so that they suit a wide fleet too.
    tables, constants
        Nodes and classes × grid points, and the part of each node's log posterior that they lack.
    """

    line: Line
    classes: Classes
    path: Path
    widths: Floats
    levels: Floats
    pooled: Floats
    scale: float
    span: Limits
    grid: Grid
    tables: Floats
    constants: Floats

    @classmethod
    def of(cls, fit: Laplace, line: Line, limits: Limits, longer: "Nodes | None" = None) -> Self:
        """Tabulate a fit's likelihood, from the nodes of a `longer` line if there is one."""
        likelihood, family = fit.likelihood, fit.model.family
        points = line.at(chebyshev.chebpts1(tuning.NODES if line.reach else 1))
        if longer is None:
            # The error from classes falls as resolution², and must stay below that from the data.
            # It matters most on the ridge of shape and spread, where units seldom fail twice.
            resolution = float(np.clip(2.2 * likelihood.size**-0.25, 0.15, 0.5))
            resolution /= 1 + 1.5 * line.first_failures**2
            classes = likelihood.classes(line.centre, resolution, _CLASSES[len(points)], rough=True)
            path = likelihood.along(classes, *line.at(np.array([-1.0, 1.0])))
        else:
            classes, path = longer.classes, longer.path
        curves, weights, middle = list(map(path, points)), classes.weights, len(points) // 2
        levels = pooled = points[:, fit.model.index("level")]
        if isinstance(likelihood, HazardLikelihood):
            levels, pooled = np.array(
                [[c.level(weights, v) for c in curves] for v in (line.spread**2, 0.0)]
            )
        widths = curves[middle].peaks.width
        scale = _scale(fit, float(widths[weights > 0].min()))
        span = span_of(curves, weights, levels, scale, family, limits)
        spacing = _level_error(weights, widths) * likelihood.size**0.25
        anchors = ((pooled - levels)[: middle + 1], spacing)
        centred = (span[0] - levels[middle], span[1] - levels[middle])
        grid = grid_for(
            curves, weights, levels, anchors, centred, can_be_zero(family, limits), _POINTS
        )
        tables, tops = zip(*map(Curves.table, curves, [grid] * len(curves), levels), strict=True)
        constants = np.array(tops) @ weights + fit.prior.log_density(points)
        parts = levels, pooled, scale, span, grid, np.vstack(tables), constants - constants.max()
        return cls(line, classes, path, widths, *parts)

    @property
    def level_error(self) -> float:
        """The standard error of the θ of units that are all alike."""
        return _level_error(self.classes.weights, self.widths)

    def unit_errors(self) -> tuple[Floats, Floats]:
        """Points on the link scale, and the typical standard error of the units at each."""
        middle, count = len(self.levels) // 2, len(self.classes)
        table = self.tables[middle * count : (middle + 1) * count, self.grid.has_zero :]
        weights = np.maximum(self.classes.weights, 0.0) / self.widths
        variances = weights @ table / ((weights / self.widths**2) @ table)
        return self.grid.x + self.levels[middle], np.sqrt(variances)

    @property
    def above_pooled(self) -> float:
        """How far the level lies above the pooled θ, at the middle of the line."""
        return float((self.levels - self.pooled)[len(self.levels) // 2])

    def along(self, values: Floats, u: Floats) -> Floats:
        """Interpolate between values at the nodes."""
        return np.asarray(chebyshev.chebval(u, values @ _to_series(len(values))))


class Target:
    """The log-likelihood of the sampler's states: a level, a place on the line, a kind's own."""

    def __init__(
        self, fit: Laplace, limits: Limits, failed_share: float, first_failures: float
    ) -> None:
        likelihood, line = fit.likelihood, Line.of(fit, first_failures)
        self._fit, self._limits, self.nodes = fit, limits, Nodes.of(fit, line, limits)
        self._headroom = 5 + float(np.maximum(likelihood.weights, 0) @ likelihood.failures)
        self._cut_short = failed_share * first_failures**2
        self._tolerance = 1 + 1e-4 * likelihood.size
        self._leverages = fit.leverages() if fit.is_restricted else None
        self.kinds = kinds.kinds_for(self.nodes.grid.has_zero, failed_share)
        sizes = np.array([[2 + kind.size] for kind in self.kinds])
        self.used = np.arange(sizes.max()) < sizes
        self.used[:, 1] = line.reach > 0

    def trim(self) -> None:
        """Shorten the line where the likelihood plunges too steeply for a polynomial to follow."""
        spreads = np.array([0.0, 0.5, 1.0, 1.5]) * self.nodes.scale
        for _ in range(6 if self.nodes.line.reach else 0):
            values = self._at_nodes(Mixture.single(0 * spreads, spreads, gamma=False))
            if self._series(values)[2].max() < self._tolerance:
                break
            side = np.sign(values[:, 0].max() - values[:, -1].max())
            line = self.nodes.line.part(-side / 6, 5 / 6)
            self.nodes = Nodes.of(self._fit, line, self._limits, self.nodes)

    def move(self, line: Line) -> None:
        """Go on with another line."""
        self.nodes = Nodes.of(self._fit, line, self._limits)

    def priors(self, states: Floats, chosen: Ints | None = None) -> Mixture:
        """The priors of some kinds' states in turn, measured from the level at their place."""
        own = self.kinds if chosen is None else [self.kinds[index] for index in chosen]
        scale, pooled = self.nodes.scale, -self.nodes.above_pooled
        return kinds.priors(own, states[..., 0], states[..., 2:], scale, pooled)

    @staticmethod
    def place(states: Floats) -> Floats:
        """The states' places on the line, which are uniform a priori."""
        return np.asarray(special.erf(states[..., 1].ravel() / np.sqrt(2)))

    def __call__(self, states: Floats, chosen: Ints) -> Floats:
        """The log-likelihoods, interpolated along the line."""
        priors = self.priors(states, chosen)
        values = self._at_nodes(priors)
        if values.shape[1] > 1:
            series, ceiling, error = self._series(values)
            cosines = np.cos(np.arccos(self.place(states))[:, None] * np.arange(values.shape[1]))
            # A series that has not converged may overshoot, so it is held back by its own error.
            doubt = np.maximum(error - self._tolerance, 0.0)
            values = ceiling - np.exp(np.vecdot(series, cosines)) - 2 * doubt
        return np.asarray(values.reshape(states.shape[:2]))

    def _series(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Chebyshev series of log(ceiling − value), the ceilings, and the errors near the top.

        A likelihood falls exponentially in a log shape, which the logarithm straightens.
        """
        ceiling = values.max(axis=1) + self._headroom
        series = np.log(ceiling[:, None] - values) @ _to_series(values.shape[1])
        third, second, last = np.abs(series[:, -3:]).T
        error = np.maximum(last, second**2 / np.maximum(third, second + 1e-12))
        return series, ceiling, error * self._headroom

    def _at_nodes(self, priors: Mixture) -> Floats:
        nodes, weights = self.nodes, self.nodes.classes.weights
        masses, count = nodes.grid.masses(priors), len(nodes.constants)
        logs = log_marginals(masses, nodes.tables, np.tile(weights, count))
        values = (logs.reshape(-1, len(weights)) @ weights).reshape(-1, count) + nodes.constants
        return np.asarray(values + self.corrections(priors, masses, nodes.grid)[:, None])

    def corrections(self, priors: Mixture, masses: Floats, grid: Grid) -> Floats:
        """What is added to the log-likelihood of some priors, which have these masses on a grid."""
        total = np.zeros(len(priors)) + self._restricted(priors)
        if self._fit.model.family.link == "log":
            rates = np.exp(np.minimum(grid.points + self.nodes.above_pooled, -tuning.FLOOR))
            total += kinds.tail_penalty(masses, rates, self._cut_short)
        return total

    def _restricted(self, priors: Mixture) -> Floats | float:
        """The correction, as in REML, for effects that were fitted to the same units."""
        if self._leverages is None:
            return 0.0
        nodes, weights = self.nodes, np.maximum(self.nodes.classes.weights, 0.0)
        spreads = priors.scale[..., None] ** 2 + nodes.widths**2
        information = np.einsum("pk,pkc->pc", priors.weight, 1 / spreads)
        changes = information * (self._fit.spread**2 + nodes.widths**2)
        return np.asarray(
            -np.log1p(nodes.classes.average(self._leverages) * (changes - 1)) @ weights / 2
        )


@cache
def _to_series(count: int) -> Floats:
    return np.asarray(np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(count), count - 1)).T)


def _level_error(weights: Floats, widths: Floats) -> float:
    return float((np.maximum(weights, 0) @ widths**-2.0) ** -0.5)


def _scale(fit: Laplace, sharpest: float) -> float:
    model = fit.model
    if model.family.link != "identity":
        return float(np.clip(fit.spread, 1.0, kinds.WIDEST_SCALE))
    single = model.fitted_family(fit.mode).shape_value or sharpest
    return max(fit.spread, min(single, model.scale))
