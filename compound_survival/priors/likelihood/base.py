"""What solvers and posteriors need of a likelihood."""

from abc import ABC, abstractmethod

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.priors.classes import Classes, Peaks
from compound_survival.priors.grid import Grid
from compound_survival.priors.mixture import FLOOR
from compound_survival.priors.model import Model
from compound_survival.priors.terms import Terms
from compound_survival.sample import Sample


class Curves(ABC):
    """The log-likelihood curves of some classes, at fixed shared parameters."""

    ceiling: float = np.inf
    """Where a larger θ means a longer life, the largest that the data can tell from the rest."""

    @abstractmethod
    def __call__(self, x: Floats) -> Floats:
        """A table of classes × points on the link scale."""

    @property
    @abstractmethod
    def peaks(self) -> Peaks:
        """Where the curves peak."""

    def level(self, weights: Floats, variance: float) -> float:
        """A middle of the curves on the link scale, were θ to vary with this variance."""
        position, width, _ = self.peaks
        return float(np.average(position, weights=np.maximum(weights, 0) / (width**2 + variance)))

    def table(self, grid: Grid, shift: float = 0.0, floor: float = FLOOR) -> tuple[Floats, Floats]:
        """Likelihoods on a shifted grid, each row over its largest, and the logs of those.

        A curve that would slip between the points is widened until the grid can hold it.
        """
        table = self(grid.points + shift)
        top = table.max(axis=1)
        table -= top[:, None]
        spacing = grid.spacing(self.peaks.position - shift)
        if (narrow := self.peaks.width < 0.7 * spacing).any():
            table[narrow] *= (self.peaks.width[narrow] / (0.7 * spacing[narrow]))[:, None] ** 2
        return np.exp(np.maximum(table, floor, out=table), out=table), top


class Likelihood(ABC):
    """The likelihood of a sample under a model."""

    def __init__(self, model: Model, sample: Sample) -> None:
        self.model, self.sample = model, sample
        self.terms = Terms.of(sample, model.family.negative)
        self.size = float(sample.unit_weights.sum())

    @abstractmethod
    def unit_peaks(self, shared: Floats) -> Peaks:
        """Where each unit's curve peaks."""

    @abstractmethod
    def curves(self, classes: Classes, shared: Floats) -> Curves:
        """The average curve of each class."""

    @abstractmethod
    def alone(self, shared: Floats) -> Floats:
        """Each unit's θ from its own data alone."""

    @abstractmethod
    def pooled(self, shared: Floats) -> float:
        """The one θ that fits all units best."""

    def classes(self, shared: Floats, resolution: float, most: int, rough: bool = False) -> Classes:
        """Classes at a resolution. A fleet so small that they would save little gets none."""
        if self.size <= min(most, 16 / resolution) + 1e-6 and len(self.terms.weights) <= 4 * most:
            return Classes.exact(self.terms.weights)
        return Classes.binned(self.unit_peaks(shared), self.terms.weights, resolution, most, rough)


def log_marginals(masses: Floats, table: Floats, weights: Floats) -> Floats:
    """The logarithm of each class's likelihood under each prior, as priors × classes."""
    marginals = masses @ table.T
    if weights.min() < 0:
        # A shadow divides. Were it to reach the floor too, a hopeless prior would look perfect.
        np.maximum(marginals, np.where(weights < 0, np.exp(FLOOR / 3), 0.0), out=marginals)
    return np.asarray(np.log(marginals, out=marginals))
