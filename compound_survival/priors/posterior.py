"""Each unit's posterior, averaged over draws of the prior and the shared parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Bools, Floats
from compound_survival.families import Family
from compound_survival.priors.classes import Classes
from compound_survival.priors.draws import Draws
from compound_survival.priors.grid import Grid
from compound_survival.priors.layout import can_be_zero, grid_for, span_of
from compound_survival.priors.likelihood import Curves, Likelihood, likelihood_of
from compound_survival.priors.likelihood.base import log_marginals
from compound_survival.priors.likelihood.general import IMPOSSIBLE
from compound_survival.priors.likelihood.hazard import HazardCurves
from compound_survival.priors.mixture import FLOOR
from compound_survival.priors.model import Model
from compound_survival.sample import Sample

RESOLUTION, EXACT_NEW_UNITS, _MOST_POINTS = 0.04, 4096, 3000


class Scenario(NamedTuple):
    """One value of the shared parameters, with its priors and the classes' likelihoods.

    Class c's posterior under prior b is masses[b] × table[c] × scale[c, b].
    """

    shared: Floats
    masses: Floats
    table: Floats
    scale: Floats

    @property
    def posteriors(self) -> Floats:
        """Classes × grid points, averaged over the priors."""
        return self.table * (self.scale @ self.masses / len(self.masses))

    def expect(self, values: Floats) -> Floats:
        """The posterior mean of a table of classes × grid points, as classes × priors."""
        return (self.table * values) @ self.masses.T * self.scale


@dataclass(frozen=True, eq=False)
class Posterior:
    """The posteriors of a sample's units.

    Attributes
    ----------
    shared, masses
        Scenarios × shared parameters, and scenarios × priors × grid points.
    draws
        The priors in a form that suits any grid, unless they are atoms.
    new
        Whether the units are new to the fit. Their data then weigh the priors, as the fitted
        units' data already have.
    """

    likelihood: Likelihood
    classes: Classes
    curves: list[Curves]
    grid: Grid
    shared: Floats
    masses: Floats
    draws: Draws | None = None
    new: bool = False

    @classmethod
    def from_draws(
        cls,
        likelihood: Likelihood,
        draws: Draws,
        *,
        classes: Classes | None = None,
        new: bool = False,
    ) -> Self:
        """Posteriors under mixtures, on a grid laid out for these units."""
        classes, curves = _classify(likelihood, draws.shared, classes)
        family, span = likelihood.model.family, draws.span
        if new:
            unit = (span[1] - span[0]) / 1e3
            reach = span_of(curves, classes.weights, draws.level, unit, family, draws.limits)
            span = min(span[0], reach[0] - 1e2 * unit), max(span[1], reach[1] + 1e2 * unit)
            span = max(span[0], draws.limits[0]), min(span[1], draws.limits[1])
        pooled, has_zero = (draws.level, draws.level_error), can_be_zero(family, draws.limits)
        fineness = 1.0 if len(draws.priors) > 1 else 3.0
        grid = grid_for(
            curves, classes.weights, 0 * draws.level, pooled, span, has_zero, _MOST_POINTS, fineness
        )
        masses = draws.priors.masses(grid).reshape(len(draws.shared), -1, len(grid))
        return cls(likelihood, classes, curves, grid, draws.shared, masses, draws, new)

    @classmethod
    def from_atoms(
        cls,
        likelihood: Likelihood,
        shared: Floats,
        theta: Floats,
        masses: Floats,
        classes: Classes | None = None,
    ) -> Self:
        """Posteriors under one discrete prior."""
        classes, curves = _classify(likelihood, shared[None], classes)
        grid = Grid.of_atoms(theta, likelihood.model.family)
        return cls(likelihood, classes, curves, grid, shared[None], masses[None, None])

    def of_new_units(self, sample: Sample) -> Self:
        """The posteriors of units that took no part in the fit, on its grid if that suits them."""
        new = self._on_own_grid(sample)
        if self.draws is None or not new._unresolved().any():
            return new
        return self.from_draws(new.likelihood, self.draws, classes=new.classes, new=True)

    def unresolved(self, sample: Sample) -> Bools:
        """The new units that need a finer or a longer grid."""
        new = self._on_own_grid(sample)
        return new._unresolved()[new.classes.code[: sample.n_units]]

    def _on_own_grid(self, sample: Sample) -> Self:
        likelihood = likelihood_of(self.model, sample, self.shared.mean(axis=0))
        few = sample.n_units <= EXACT_NEW_UNITS
        exact = Classes.exact(likelihood.terms.weights) if few else None
        classes, curves = _classify(likelihood, self.shared, exact)
        return replace(self, likelihood=likelihood, classes=classes, curves=curves, new=True)

    def _unresolved(self) -> Bools:
        curves, grid = self.curves[len(self.curves) // 2], self.grid
        position, width, failed = curves.peaks
        if self.draws is None:  # The prior is on the grid's own points.
            return np.zeros(len(position), dtype=bool)
        position = np.clip(position, *self.draws.limits)
        beyond = np.abs(position - np.clip(position, grid.x[0], grid.x[-1])) > width / 10
        # Without exposure a curve has no peak, and is given one that depends on the batch.
        peaked = curves.exposure > 0 if isinstance(curves, HazardCurves) else True
        return np.asarray(peaked & ((beyond & failed) | (width < grid.spacing(position))))

    def hedged(self, clusters: float, every: float) -> Self:
        """The posteriors under widened priors."""
        if self.draws is None:
            return self
        masses = self.draws.priors.widened(clusters, every).masses(self.grid)
        return replace(self, masses=masses.reshape(self.masses.shape))

    def at_resolution(self, resolution: float, most: int) -> Self:
        """The same posteriors with coarser or finer classes."""
        classes = self.likelihood.classes(self.shared.mean(axis=0), resolution, most)
        if self.draws is not None:
            return self.from_draws(self.likelihood, self.draws, classes=classes, new=self.new)
        return replace(
            self, classes=classes, curves=_classify(self.likelihood, self.shared, classes)[1]
        )

    @cached_property
    def coarse(self) -> Self:
        """The same posteriors in fewer classes, for sums over many items."""
        return self.at_resolution(0.15, 1500) if len(self.classes) > 600 else self

    @property
    def model(self) -> Model:
        """The meaning of the shared parameters."""
        return self.likelihood.model

    @property
    def sample(self) -> Sample:
        """The units' data."""
        return self.likelihood.sample

    @cached_property
    def family(self) -> Family:
        """The family at the posterior mean of its shape."""
        return self.model.average_family(self.shared.mean(axis=0))

    @cached_property
    def theta(self) -> Floats:
        """θ at each grid point."""
        return self.model.family.from_link(self.grid.points)

    @property
    def prior(self) -> Floats:
        """The mean prior's mass at each grid point."""
        return np.asarray(self.masses.mean(axis=(0, 1)))

    def scenarios(self) -> Iterator[Scenario]:
        """The scenarios, which are equally likely."""
        for index, (curves, masses) in enumerate(zip(self.curves, self.masses, strict=True)):
            table, top = self._tabulate(curves)
            if self.new:
                scale = np.exp(top - self._log_marginals)[:, None] * np.ones(len(masses))
            else:
                scale = 1 / np.maximum(table @ masses.T, TINY)
            yield Scenario(self.shared[index], masses, table, scale)

    def _tabulate(self, curves: Curves) -> tuple[Floats, Floats]:
        # A new unit may lie where the priors are at their floor, and its own data must then win.
        return curves.table(self.grid, floor=2.2 * FLOOR if self.new else FLOOR)

    @cached_property
    def _log_marginals(self) -> Floats:
        """Each class's log-likelihood, averaged over all the draws."""
        logs = []
        for curves, masses in zip(self.curves, self.masses, strict=True):
            table, top = self._tabulate(curves)
            mean = masses.mean(axis=0, keepdims=True)
            logs.append(log_marginals(mean, table, self.classes.weights)[0] + top)
        return np.asarray(special.logsumexp(logs, axis=0) - np.log(len(logs)))

    def log_likelihood(self) -> float:
        """The sum of the units' log marginal likelihoods."""
        fine = self
        if self.classes.peaks is not None:
            fine = self.at_resolution(RESOLUTION / 20, 20_000_000 // len(self.grid))
        return float(fine.classes.weights @ fine._log_marginals)

    @cached_property
    def table(self) -> Floats:
        """Each class's posterior, as classes × grid points."""
        total = np.zeros((len(self.classes), len(self.grid)))
        for scenario in self.scenarios():
            total += scenario.posteriors
        total /= total.sum(axis=1, keepdims=True)
        return total

    def for_units(self, values: Floats) -> Floats:
        """Each real unit's value of a quantity that is known for the classes."""
        return self.classes.interpolate(values, slice(self.sample.n_units))

    def _on_link(self, x: Floats) -> Floats:
        """Each unit's θ from the classes' values on the link scale, where they run straightest."""
        ends = self.grid.x[[0, -1]] if len(self.grid.x) else np.zeros(2)
        theta = self.model.family.from_link(np.clip(self.for_units(np.clip(x, *ends)), *ends))
        if (below := x < ends[0]).any():
            code = self.classes.code[: len(theta)]
            return np.where(below[code], self.model.family.from_link(x)[code], theta)
        return theta

    def mean(self) -> Floats:
        """Each unit's posterior mean of θ."""
        mean = self._on_link(self.model.family.to_link(self.table @ self.theta))
        if self.new and self.draws is None and not self.model.family.smooth:
            # No atom may be able to produce a new unit's data, which then speak for themselves.
            impossible = self._log_marginals[self.classes.code[: len(mean)]] < IMPOSSIBLE / 2
            return np.where(impossible, self.likelihood.alone(self.shared[0]), mean)
        return mean

    def expect(self, values: Floats) -> Floats:
        """Each unit's posterior mean of a quantity that is given at the grid points."""
        return np.clip(self.for_units(self.table @ values), values.min(), values.max())

    def quantile(self, level: float) -> Floats:
        """Each unit's posterior quantile of θ."""
        cumulative, rows = np.cumsum(self.table, axis=1), np.arange(len(self.table))
        cell = np.minimum((cumulative < level).sum(axis=1), len(self.grid) - 1)
        share = 1 - (cumulative[rows, cell] - level) / np.maximum(self.table[rows, cell], TINY)
        low, high = (edge[cell] for edge in self.grid.cells)
        return self._on_link(low + np.clip(share, 0, 1) * (high - low))

    def beyond(self, threshold: float) -> Floats:
        """The share of each grid point's cell in which θ exceeds a value."""
        low, high = (self.model.family.from_link(edge) for edge in self.grid.cells)
        beyond = np.clip(high - threshold, 0, high - low) / np.where(high > low, high - low, 1.0)
        return np.where(high > low, beyond, low > threshold)


def _classify(
    likelihood: Likelihood, shared: Floats, classes: Classes | None
) -> tuple[Classes, list[Curves]]:
    if classes is None:
        classes = likelihood.classes(
            shared.mean(axis=0), RESOLUTION, max(3000, 60_000 // (len(shared) + 2))
        )
    return classes, [likelihood.curves(classes, point) for point in shared]
