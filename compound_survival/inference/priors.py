"""Fitted priors, and the posteriors of classes of units under them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Bools, Floats, Ints
from compound_survival.families import Family
from compound_survival.inference import tuning
from compound_survival.inference.grid import Grid
from compound_survival.inference.layout import Limits, can_be_zero, grid_for, span_of
from compound_survival.inference.likelihood import Curves
from compound_survival.inference.likelihood.base import log_marginals
from compound_survival.inference.likelihood.curves import HazardCurves
from compound_survival.model.mixture import Mixture
from compound_survival.posterior.predictive import Atoms

_FINER = 3.0  # A grid's blur goes with the square of its spacing, and regret with that of the blur.
_AGREEING = 0.25  # The share of the priors that must have a cluster between the same two points.


class Widening(NamedTuple):
    """What units' intervals allow for, because the data could hide it.

    Attributes
    ----------
    modes, clusters
        The spread that is added to a cluster at each of some modes.
    every
        The spread that is added to every prior.
    never_fail
        The least chance that a unit without a failure has a rate of zero.
    """

    modes: Floats
    clusters: Floats
    every: float
    never_fail: float


@dataclass(frozen=True, eq=False)
class PriorDraws:
    """Equally likely priors, in an equal run for each place, in a form that suits any grid.

    Attributes
    ----------
    span, limits
        The part of the link scale that the priors cover, and the bounds on θ there.
    level, level_error
        At each place, where the priors of units that are all alike lie, so a grid can resolve them.
    """

    priors: Mixture
    span: Limits
    limits: Limits
    level: Floats
    level_error: float

    def on_grid(self, family: Family, curves: list[Curves], weights: Floats) -> "PriorTable":
        """The priors on a grid that is laid out for some classes."""
        has_zero, shifts = can_be_zero(family, self.limits), np.zeros(len(curves))
        most, fineness = tuning.MOST_POINTS, 1.0 if len(self.priors) > 1 else _FINER

        def grid_around(anchors: tuple[Floats, Floats]) -> Grid:
            return grid_for(curves, weights, shifts, anchors, self.span, has_zero, most, fineness)

        errors = np.full(len(self.level), self.level_error)
        grid = grid_around((self.level, errors))
        if len(atoms := self._sharp_clusters(grid)):
            widths = grid.spacing(atoms) / (_FINER * tuning.SPACING)
            grid = grid_around((np.append(self.level, atoms), np.append(errors, widths)))
        return PriorTable(
            grid, grid.masses(self.priors).reshape(len(self.level), -1, len(grid)), self
        )

    def _sharp_clusters(self, grid: Grid) -> Floats:
        """The modes of the clusters that many priors agree on, and that a grid would blur."""
        priors = self.priors
        sharp = (priors.weight > 0) & (priors.weight < 1)
        modes = priors.mode[sharp & (priors.scale < grid.spacing(priors.mode) / 2)]
        cell = np.searchsorted(grid.x, modes)
        return np.asarray(modes[np.bincount(cell)[cell] > _AGREEING * len(priors)])


@dataclass(frozen=True, eq=False)
class PriorTable:
    """Masses, as places × priors × grid points. Without `draws`, the points are atoms."""

    grid: Grid
    masses: Floats
    draws: PriorDraws | None = None

    @classmethod
    def of_atoms(cls, family: Family, theta: Floats, masses: Floats) -> Self:
        """One discrete prior."""
        return cls(Grid.of_atoms(theta, family), masses[None, None])

    def on_grid(self, family: Family, curves: list[Curves], weights: Floats) -> "PriorTable":
        """The priors for some new classes, on the same grid if that suits them."""
        if self.draws is None or not self.unresolved(curves[0]).any():
            return self
        (low, high), limits = self.draws.span, self.draws.limits
        margin = (high - low) / 10
        reach = span_of(curves, weights, self.draws.level, margin / 100, family, limits)
        span = (
            max(min(low, reach[0] - margin), limits[0]),
            min(max(high, reach[1] + margin), limits[1]),
        )
        return replace(self.draws, span=span).on_grid(family, curves, weights)

    def unresolved(self, curves: Curves) -> Bools:
        """The classes that need a finer or a longer grid."""
        (position, width, failed), grid = curves.peaks, self.grid
        if self.draws is None:
            return np.zeros(len(position), dtype=bool)
        position = np.clip(position, *self.draws.limits)
        beyond = np.abs(position - np.clip(position, grid.x[0], grid.x[-1])) > width / 10
        # Without exposure a curve has no peak, and is given one that depends on the batch.
        peaked = curves.exposure > 0 if isinstance(curves, HazardCurves) else True
        return np.asarray(peaked & ((beyond & failed) | (width < grid.spacing(position))))

    def widened(self, widening: Widening) -> Self:
        """The priors with a further spread."""
        assert self.draws is not None
        priors = self.draws.priors
        clusters = np.interp(priors.mode, widening.modes, widening.clusters)
        masses = self.grid.masses(priors.widened(clusters, widening.every))
        return replace(self, masses=masses.reshape(self.masses.shape))


@dataclass(frozen=True, eq=False)
class ClassPosteriors:
    """Each class's posterior at each place, under each prior.

    Attributes
    ----------
    new
        Whether the units are new to the fit. Their data then weigh the priors, as the fitted
        units' data already have.
    """

    family: Family
    curves: list[Curves]
    weights: Floats
    priors: PriorTable
    new: bool

    @cached_property
    def theta(self) -> Floats:
        """θ at each grid point."""
        return self.family.from_link(self.priors.grid.points)

    def _likelihoods(self, curves: list[Curves]) -> Iterator[tuple[Floats, Floats]]:
        # A new unit may lie where the priors are at their floor, and its own data must then win.
        floor = tuning.FLOOR * (2.2 if self.new else 1)
        return (own.table(self.priors.grid, floor=floor) for own in curves)

    @cached_property
    def log_marginals(self) -> Floats:
        """Each class's log-likelihood, averaged over all the priors."""
        means = self.priors.masses.mean(axis=1, keepdims=True)
        logs = [
            log_marginals(mean, table, self.weights)[0] + top
            for mean, (table, top) in zip(means, self._likelihoods(self.curves), strict=True)
        ]
        return np.asarray(special.logsumexp(logs, axis=0) - np.log(len(logs)))

    def tables(self, *others: PriorTable) -> Floats:
        """The posteriors as classes × grid points, under the priors and under any others."""
        priors = [self.priors, *others]
        totals = np.zeros((len(priors), len(self.weights), len(self.theta)))
        for place, (table, top) in enumerate(self._likelihoods(self.curves)):
            for total, masses in zip(totals, (own.masses[place] for own in priors), strict=True):
                if self.new:
                    total += table * np.outer(np.exp(top - self.log_marginals), masses.mean(axis=0))
                else:
                    total += table * (1 / np.maximum(table @ masses.T, TINY) @ masses)
        return np.asarray(totals / totals.sum(axis=2, keepdims=True))

    def atoms(self, classes: Ints, scenarios: int, pairs: int) -> Atoms:
        """Some classes' posteriors in the first scenarios, which go round the places.

        The grid is cut into runs, each of which becomes two atoms that keep its mean and variance.
        """
        theta, masses, places = self.theta, self.priors.masses, len(self.curves)
        tables = [table for table, _ in self._likelihoods([c.take(classes) for c in self.curves])]
        joint = [table * prior for table, prior in zip(tables, masses.mean(axis=1), strict=True)]
        overall = np.mean([own / own.sum(axis=1, keepdims=True) for own in joint], axis=0)
        member = _runs(overall, theta if self.family.link == "log" else None, pairs)
        each = min(-(-scenarios // places), masses.shape[1])
        moments = np.empty((3, each, places, *member.shape[:2]))
        for place, table in enumerate(tables):
            powers = masses[place, :each] * theta ** np.arange(3)[:, None, None]
            weighted = (member * table[:, None]).reshape(-1, len(theta))
            moments[:, :, place] = (powers @ weighted.T).reshape(3, each, *member.shape[:2])
        mass, first, second = moments.reshape(3, -1, *member.shape[:2])[:, :scenarios]
        least = theta[member.argmax(axis=2)]
        mean = np.where(mass > TINY, first / np.maximum(mass, TINY), least)
        variance = np.maximum(second / np.maximum(mass, TINY) - mean**2, 0.0)
        below = np.clip(0.9 * (mean - least), 0.0, np.sqrt(variance))
        lower_share = np.where(
            below > 1e-100, variance / np.maximum(below**2 + variance, TINY), 1.0
        )
        above = np.divide(variance, below, out=0 * below, where=lower_share < 1)
        mass /= np.maximum(mass.sum(axis=2, keepdims=True), TINY)
        return Atoms(
            np.concatenate([mean - below, np.minimum(mean + above, theta[-1])], axis=2),
            np.concatenate([mass * lower_share, mass * (1 - lower_share)], axis=2),
        )


def _runs(table: Floats, rates: Floats | None, count: int) -> Bools:
    """Classes × runs × grid points. Runs of equal mass^⅓ lose least (Panter and Dite, 1951)."""
    zero = rates is not None and rates[0] == 0 and table[:, 0].max() > 1e-3
    # A rate's upper tail counts for more, and units that never fail get a run of their own.
    tilted = table if rates is None else table * (1 + rates / (table @ rates + TINY)[:, None])
    measure = np.cbrt(tilted)
    measure[:, 0] *= not zero
    middles = np.cumsum(measure, axis=1) - measure / 2
    run = np.minimum(
        middles * (count / (measure.sum(axis=1, keepdims=True) + TINY)), count - 1
    ).astype(int)
    run[:, 1:] += zero
    return np.asarray(run[:, None] == np.arange(count + zero)[:, None])
