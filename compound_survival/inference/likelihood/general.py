"""The marginal likelihood of any family under a one-component prior, by sums over a grid."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from compound_survival.arrays import Floats, Ints, by_code, chunks
from compound_survival.inference import tuning
from compound_survival.inference.classes import Classes
from compound_survival.inference.gaussian import Information
from compound_survival.inference.grid import Grid
from compound_survival.inference.likelihood.base import (
    MOMENTS_TO_CELLS,
    SHAPE_STEP,
    Expansion,
    log_marginals,
    shape_moments,
)
from compound_survival.inference.likelihood.tabulated import (
    GeneralCurves,
    TabulatedLikelihood,
    log_likelihood,
)
from compound_survival.inference.terms import Terms
from compound_survival.model.mixture import Mixture
from compound_survival.model.model import Model

_STEP = 1e-3  # For differences in θ, in a lifetime's widths. Less would magnify round-off.
_STENCIL = np.vstack([np.zeros(2), np.eye(2), -np.eye(2)])


class _Sums(NamedTuple):
    """The log-likelihood at each point of `_STENCIL`, and the weighted posteriors at the first."""

    values: Floats
    curves: GeneralCurves
    points: Floats
    posteriors: Floats


class GeneralLikelihood(TabulatedLikelihood):
    """The gradient is exact, and so is the curvature in the level, the spread and the shape.

    The curvature in the effects is taken at each owner's posterior mean.
    """

    def __init__(self, model: Model, terms: Terms, near: Floats) -> None:
        super().__init__(model, terms, near)
        self._near = near
        self._tabulated: tuple[bytes, Floats, Floats] | None = None

    def near(self, x: Floats) -> "GeneralLikelihood":
        """The nodes and the grid suit only parameters near those that they were made for."""
        moves = np.abs(x - self._near)[: self.model.n_common]
        moves[self.model["level"]] = 0.0
        moves[self.model["spread"]] /= max(self.model.scale, self._near[self.model.index("spread")])
        far = moves.max() > tuning.LONGEST_STEP / 2
        return GeneralLikelihood(self.model, self.terms, x) if far else self

    @cached_property
    def _layout(self) -> tuple[Classes, Grid]:
        model, x, classes = self.model, self._near, Classes.exact(self.weights)
        if not (model.has_effects or model.random_effects):
            classes = self.classes(x, tuning.RESOLUTION, tuning.MOST_CLASSES // 3)
        real, level = classes.weights > 0, x[model.index("level")]
        position, width, failed = self.curves(classes, x).take(np.flatnonzero(real)).peaks
        # Effects move the curves, so the grid is fine throughout.
        anchors = np.append(np.linspace(position[failed].min(), position[failed].max(), 400), level)
        spacings = np.append(np.full(400, tuning.SPACING), tuning.SPACING / 3) * width.min()
        margin = 8 * max(model.scale, abs(x[model.index("spread")]))
        span = anchors.min() - margin, anchors.max() + margin
        return classes, Grid.around(anchors, spacings, span, 600, has_zero=False)

    def _sums(self, x: Floats) -> _Sums:
        (classes, grid), model = self._layout, self.model
        curves, weights = self.curves(classes, x), classes.weights
        prior = [model.index("level"), model.index("spread")]
        levels, spreads = (x[prior] + _STENCIL * _STEP * self.width).T
        if not spreads[0]:
            return _Sums(weights @ curves(levels), curves, levels[:1], weights[:, None])
        key = np.delete(x, prior).tobytes()
        if self._tabulated is None or self._tabulated[0] != key:
            self._tabulated = key, *curves.table(grid)
        _, table, top = self._tabulated
        masses = grid.masses(Mixture.single(levels, spreads, model.family.link == "log"))
        logs = log_marginals(masses, table, weights)
        posteriors = table * masses[0]
        posteriors *= (weights * np.exp(-logs[0]))[:, None]
        return _Sums((logs + top) @ weights, curves, grid.x, posteriors)

    def value(self, x: Floats) -> float:
        """The log-likelihood under a gamma prior on a positive θ, and otherwise a normal."""
        return float(self._sums(x).values[0])

    def _gradient(self, x: Floats, sums: _Sums) -> Floats:
        model, (values, curves, points, posteriors) = self.model, sums
        step, gradient, slopes = _STEP * self.width, np.zeros(model.size), []
        if model.has("shape"):
            move = SHAPE_STEP * np.eye(model.size, 1, -model.index("shape"))[:, 0]
            up, down = (replace(curves, families=model.families(x + s)) for s in (move, -move))
            slopes.append((up.singles(points) - down.singles(points)) / (2 * SHAPE_STEP))
            gradient[model["shape"]] = np.vdot(curves.nodes.counts.T @ posteriors, slopes[0])
        if model.has_effects or model.random_effects:
            # An effect moves a term's curve along the link scale.
            moved = curves.singles(points + step) - curves.singles(points - step)
            slopes.insert(0, moved / (2 * step))
            scores = _term_means(curves.nodes.by_term, slopes, posteriors, self.terms.owners)
            cells = MOMENTS_TO_CELLS[:2] if model.has("shape") else np.ones((1, 1))
            unweighted = 1 / np.where(self.weights, self.weights, 1.0)
            gradient = self.predictor.gradient(scores @ cells, self.shape_basis(), unweighted)
        prior = [model.index("level"), model.index("spread")]
        gradient[prior] = (values[1:3] - values[3:]) / (2 * step)
        return gradient

    def _curvature(self, x: Floats, means: Floats) -> Floats:
        """Minus each term's second derivatives in its effect and its shape, as cells."""
        model, terms, (lower, upper, _) = self.model, self.terms, self._ages(x)
        if not model.family.smooth:
            return (terms.copies / self.width**2)[:, None]
        step, shapes = 10 * _STEP * self.width, [-SHAPE_STEP, 0.0, SHAPE_STEP]
        points = means[:, None] + step * np.arange(-1, 2)
        upper = np.where(terms.events, upper, np.inf)
        table = np.empty((3, len(lower), 3))
        for shape, rows in zip(
            model.log_shapes(x), by_code(terms.stratum, len(model.shares)), strict=True
        ):
            for index, move in enumerate(shapes if model.has("shape") else [0.0]):
                family = model.family.with_free(shape + move, model.typical)
                table[index, rows] = log_likelihood(family, lower[rows], upper[rows], points[rows])
        bends = np.maximum(-np.diff(table[int(model.has("shape"))], 2)[:, 0] / step**2, 0.0)
        if not model.has("shape"):
            return np.asarray((bends * terms.copies)[:, None])
        first, second = shape_moments(*table)
        moments = np.column_stack([bends, (first[:, 0] - first[:, 2]) / (2 * step), -second[:, 1]])
        return np.asarray(moments * terms.copies[:, None] @ MOMENTS_TO_CELLS)

    def expand(self, x: Floats, known: Information | None = None) -> Expansion:
        """The log-likelihood with its derivatives."""
        model, sums, records = self.model, self._sums(x), self.predictor.records
        gradient, spread = self._gradient(x, sums), x[model.index("spread")]
        if known is not None:
            return Expansion(float(sums.values[0]), gradient, known)
        table = np.zeros((len(self.terms.time), len(self.shape_basis())))
        if model.has_effects or model.random_effects:
            means = sums.posteriors @ sums.points / np.where(self.weights, self.weights, 1.0)
            table = self._curvature(x, records.spread(means))
        variances = spread**2 / (1 + spread**2 * np.abs(records.total(table.sum(axis=1))))
        information = self.predictor.information(table, self.shape_basis(), variances)
        for name, step in {"level": self.width, "spread": self.width, "shape": 1.0}.items():
            if model.has(name) and (spread or name != "spread"):
                at, moved = model.index(name), x.copy()
                moved[at] += 5 * _STEP * step
                column = (gradient - self._gradient(moved, self._sums(moved))) / (moved - x)[at]
                information.common[at] = information.common[:, at] = column[: model.n_common]
                information.cross[:, at] = column[model.n_common :]
        return Expansion(float(sums.values[0]), gradient, information)


def _term_means(
    by_term: sparse.csr_array, tables: list[Floats], posteriors: Floats, owners: Ints
) -> Floats:
    """Terms × tables: the mean of each table of nodes × points under the term's posterior."""
    means = np.empty((len(owners), len(tables)))
    for rows in chunks(len(means), posteriors.shape[1], 2**17):
        nodes, own = by_term[rows], posteriors[owners[rows]]
        means[rows] = np.column_stack([np.vecdot(nodes @ table, own) for table in tables])
    return means
