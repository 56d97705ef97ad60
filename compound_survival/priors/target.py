"""The likelihood that the default method's sampler explores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from compound_survival.arrays import Floats
from compound_survival.priors import kinds as catalogue
from compound_survival.priors.draws import Limits
from compound_survival.priors.layout import can_be_zero, grid_for, span_of
from compound_survival.priors.likelihood import Curves, HazardLikelihood
from compound_survival.priors.likelihood.base import log_marginals
from compound_survival.priors.mixture import Mixture
from compound_survival.priors.reference import Reference
from compound_survival.sample import Sample

_NODES = 7


@dataclass(frozen=True, eq=False)
class Line:
    """The direction in which shared parameters trade off against the spread of θ.

    The sampler explores u in [−1, 1] along it. Across it, the reference's normal approximation
    serves, with covariance `rest`. The `confounding` of shape and spread runs from 0 to 1.
    """

    centre: Floats
    reach: Floats
    rest: Floats
    confounding: float = 0.0

    @classmethod
    def of(cls, reference: Reference) -> Self:
        """The line through a reference fit."""
        covariance, sample = reference.covariance[2:, 2:], reference.likelihood.sample
        if not len(covariance):
            return cls(np.zeros(0), np.zeros(0), covariance)
        direction = reference.covariance[2:, 1] + 1e-300
        direction = _rounded(direction / direction[np.abs(direction).argmax()], 2.0**-10)
        error = (direction @ np.linalg.solve(covariance, direction)) ** -0.5
        # Where a unit seldom fails twice, the gamma prior can mislead the reference's shape by
        # far more than its standard error.
        firsts = _failed_units(sample) / sample.n_failures
        reach = min(float(4.5 * error + 0.5 * firsts**2), 1.6)
        errors = np.sqrt(np.diag(covariance))
        return cls(
            _rounded(reference.shared, 2 ** np.floor(np.log2(errors / 32))),
            direction * 2 ** _rounded(np.log2(reach), 0.25),
            covariance - error**2 * np.outer(direction, direction),
            firsts**2 * min(1.0, float(error) / 0.02) * bool(reference.likelihood.model.n_shapes),
        )

    def at(self, u: Floats) -> Floats:
        """The shared parameters at some places."""
        return self.centre + u[..., None] * self.reach


def _failed_units(sample: Sample) -> float:
    return float(sample.unit_weights @ (sample.by_unit(sample.events) > 0))


def _rounded(values: Floats, step: Floats | float) -> Floats:
    """Rounding keeps an optimiser's last digits from steering the sampler down another path."""
    return np.asarray(np.rint(values / step) * step)


class Target:
    """The likelihood of the sampler's states: the level, the place on the line, then the kind's."""

    def __init__(self, reference: Reference, line: Line, limits: Limits) -> None:
        likelihood, model = reference.likelihood, reference.likelihood.model
        size, self.n_nodes = likelihood.size, _NODES if model.size else 1
        resolution = float(np.clip(2.2 * size**-0.25, 0.15, 0.5))
        classes = likelihood.classes(line.centre, resolution, 250 if model.size else 600, True)
        self.line, self.weights = line, classes.weights
        nodes = chebyshev.chebpts1(self.n_nodes)
        shared = line.at(nodes)
        curves = [likelihood.curves(classes, point) for point in shared]
        levels, pooled = _levels(reference, shared, curves, self.weights)
        self.to_series = np.linalg.inv(chebyshev.chebvander(nodes, self.n_nodes - 1)).T
        self.level_series, self.pooled_series = levels @ self.to_series, pooled @ self.to_series

        widths = curves[self.n_nodes // 2].peaks.width
        self.level_error = float(np.maximum(self.weights, 0) @ widths**-2.0) ** -0.5
        self.unit = _unit(reference, float(widths[self.weights > 0].min()))
        sharpness = np.average(widths**-2.0, weights=np.maximum(self.weights, 0))
        self.blur = min(0.35 * float(sharpness) ** -0.5, 0.35 * self.unit)
        middle = float(levels[self.n_nodes // 2])
        self.span = span_of(curves, self.weights, levels, self.unit, model.family, limits)
        anchors = (pooled - levels)[: self.n_nodes // 2 + 1], self.level_error * size**0.25
        has_zero = can_be_zero(model.family, limits)
        span = self.span[0] - middle, self.span[1] - middle
        self.grid = grid_for(curves, self.weights, levels, anchors, span, has_zero, 300)
        tables, tops = zip(
            *(c.table(self.grid, level) for c, level in zip(curves, levels, strict=True)),
            strict=True,
        )
        self.table, self.all_weights = np.vstack(tables), np.tile(self.weights, self.n_nodes)
        constants = np.array(tops) @ self.weights - np.vecdot(shared @ model.precision, shared) / 2
        self.constants = constants - constants.max()
        self.rates = np.exp(self.grid.points) if model.family.link == "log" else None
        self.headroom = 5 + likelihood.sample.n_failures
        self.tolerance = 1 + 1e-4 * size
        self.kinds = catalogue.kinds_for(has_zero, _failed_units(likelihood.sample) / size)
        self.used = np.arange(2 + max(k.size for k in self.kinds)) < np.array(
            [[2 + kind.size] for kind in self.kinds]
        )
        self.used[:, 1] = model.size > 0

    def priors(self, states: Floats) -> Mixture:
        """The states' priors, measured from the level at their node, one kind after another."""
        parts = np.zeros((4, *states.shape[:2], catalogue.MOST_COMPONENTS))
        for index, kind in enumerate(self.kinds):
            components = kind.components(*states[index, :, 2 : 2 + kind.size].T)
            for column, component in enumerate(components):
                for part, values in zip(parts, component, strict=True):
                    part[index, :, column] = values
        weight, mode, scale, skew = parts.reshape(4, -1, catalogue.MOST_COMPONENTS)
        level = 0.6 * np.sinh(states[..., 0]).reshape(-1, 1)
        return Mixture(weight, (mode + level) * self.unit, scale * self.unit, skew)

    @staticmethod
    def place(states: Floats) -> Floats:
        """The states' places on the line, which are uniform a priori."""
        return np.asarray(special.erf(states[..., 1].ravel() / np.sqrt(2)))

    def __call__(self, states: Floats) -> Floats:
        """The log-likelihoods, interpolated along the line between Chebyshev nodes."""
        values = self._at_nodes(self.priors(states))
        if self.n_nodes == 1:
            return values.reshape(states.shape[:2])
        series, ceiling, error = self._series(values)
        cosines = np.cos(np.arccos(self.place(states))[:, None] * np.arange(self.n_nodes))
        # A series that has not converged may overshoot, so it is held back by its own error.
        doubt = np.maximum(error - self.tolerance, 0.0)
        found = ceiling - np.exp(np.vecdot(series, cosines)) - 2 * doubt
        return np.asarray(found.reshape(states.shape[:2]))

    def _series(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Chebyshev series of log(ceiling − value), the ceilings, and the errors near the top.

        A likelihood falls exponentially in a log shape, which the logarithm straightens.
        """
        ceiling = values.max(axis=1) + self.headroom
        series = np.log(ceiling[:, None] - values) @ self.to_series
        third, second, last = np.abs(series[:, -3:]).T
        error = np.maximum(last, second**2 / np.maximum(third, second + 1e-12))
        return series, ceiling, error * self.headroom

    def _at_nodes(self, priors: Mixture) -> Floats:
        masses = priors.masses(self.grid)
        logs = log_marginals(masses, self.table, self.all_weights)
        values = (logs.reshape(-1, len(self.weights)) @ self.weights).reshape(-1, self.n_nodes)
        if self.rates is not None:
            values += catalogue.restraint(masses, self.rates)[:, None]
        return np.asarray(values + self.constants)

    @classmethod
    def of(cls, reference: Reference, limits: Limits) -> Self:
        """The target on as much of the line as the nodes can describe.

        Far along it, the likelihood may plunge too steeply for a polynomial to follow.
        """
        target = cls(reference, Line.of(reference), limits)
        spreads = np.array([0.0, 0.5, 1.0, 1.5]) * target.unit
        probes = Mixture.single(0 * spreads, spreads, gamma=False)
        for _ in range(8 if target.n_nodes > 1 else 0):
            values = target._at_nodes(probes)
            if target._series(values)[2].max() < target.tolerance:
                break
            line, side = target.line, np.sign(values[:, 0].max() - values[:, -1].max())
            trimmed = replace(
                line, centre=line.centre - side * line.reach / 8, reach=line.reach * 7 / 8
            )
            target = cls(reference, trimmed, limits)
        return target


def _levels(
    reference: Reference, shared: Floats, curves: list[Curves], weights: Floats
) -> tuple[Floats, Floats]:
    """At each node, a level near the prior's middle, and one near the pooled θ."""
    if isinstance(reference.likelihood, HazardLikelihood):
        variance = 4 ** float(_rounded(np.log2(reference.spread), 0.25))
        levels, pooled = np.array([[c.level(weights, v) for c in curves] for v in (variance, 0.0)])
        return levels, pooled
    full, scale = reference.covariance, reference.likelihood.model.scale
    levels = reference.level + (shared - reference.shared) @ np.linalg.solve(
        full[2:, 2:], full[2:, 0]
    )
    origin, nodes = curves[0].level(weights, 0.0), chebyshev.chebpts1(len(levels))
    step = 2 ** np.floor(np.log2(np.sqrt(full[0, 0]) / scale / 4)) * scale
    tilt = _rounded((levels[-1] - levels[0]) / (2 * nodes[-1] or 1), step)
    levels = origin + _rounded(levels[len(levels) // 2] - origin, step) + tilt * nodes
    return levels, levels


def _unit(reference: Reference, sharpest: float) -> float:
    """What the hyperpriors' distances are multiplied by, so that they suit a wide fleet too."""
    model = reference.likelihood.model
    if model.family.link != "identity":
        return float(2 ** _rounded(np.log2(np.clip(reference.spread, 1.0, 2.5)), 0.125))
    single = model.average_family(reference.shared).shape_value or sharpest
    wanted = max(reference.spread, min(single, model.scale))
    return float(model.scale * 2 ** _rounded(np.log2(wanted / model.scale), 0.125))
