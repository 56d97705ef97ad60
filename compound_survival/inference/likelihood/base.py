"""What solvers and posteriors need of a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from compound_survival.arrays import Floats, Ints, by_code, compact
from compound_survival.inference.classes import Classes, Peaks
from compound_survival.inference.gaussian import Information
from compound_survival.inference.grid import Grid
from compound_survival.inference.predictor import Predictor
from compound_survival.inference.terms import Terms
from compound_survival.inference.tuning import FLOOR
from compound_survival.model.model import Model

MOMENTS_TO_CELLS = np.array([[0.0, 1.0, 0.0], [-0.5, 0.0, 0.5], [0.5, -1.0, 0.5]])
"""Turns a value and its two derivatives in the log shape into the three cells of `SHAPE_STEPS`."""
_FEWEST_CLASSES = 40  # Of one form of curve.
SHAPE_STEP = 1e-4  # For differences, whose second ones are then good to seven digits.


class Curves(ABC):
    """The log-likelihood curves of some classes, at fixed parameters."""

    ceiling: float = np.inf
    """Where a larger θ means a longer life, the largest that the data can tell from the rest."""

    @abstractmethod
    def __call__(self, x: Floats) -> Floats:
        """A table of classes × points on the link scale."""

    @abstractmethod
    def take(self, classes: Ints) -> Self:
        """The curves of some of the classes."""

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
        least = 0.7 * grid.spacing(self.peaks.position - shift)
        if (narrow := self.peaks.width < least).any():
            table[narrow] *= (self.peaks.width[narrow] / least[narrow])[:, None] ** 2
        return np.exp(np.maximum(table, floor, out=table), out=table), top


Path: TypeAlias = Callable[[Floats], Curves]


class Expansion(NamedTuple):
    """A log-likelihood to second order."""

    value: float
    gradient: Floats
    information: Information


class Likelihood(ABC):
    """The likelihood of some terms under a model. `x` is the vector of its parameters."""

    predictor: Predictor

    def __init__(self, model: Model, terms: Terms) -> None:
        self.model, self.terms, self.weights = model, terms, terms.weights
        self.size = float(np.maximum(terms.weights, 0).sum())
        self.failures = terms.total(terms.events)

    def near(self, x: Floats) -> "Likelihood":
        """The same likelihood, in a form that is accurate near these parameters."""
        return self

    @abstractmethod
    def value(self, x: Floats) -> float:
        """The log-likelihood, with θ integrated over the prior of `x`'s level and spread."""

    @abstractmethod
    def expand(self, x: Floats, known: Information | None = None) -> Expansion:
        """The same, with its derivatives. The second ones may be `known` from a point nearby."""

    @abstractmethod
    def unit_peaks(self, x: Floats) -> Peaks:
        """Where each owner's curve peaks."""

    def unit_forms(self, x: Floats) -> Ints | None:
        """A code for the form of each owner's curve, if those with one peak can differ."""
        return None

    @abstractmethod
    def curves(self, classes: Classes, x: Floats) -> Curves:
        """The average curve of each class."""

    def along(self, classes: Classes, first: Floats, last: Floats) -> Path:
        """The classes' curves for any parameters between two that differ in their shape."""
        return partial(self.curves, classes)

    @abstractmethod
    def alone(self, x: Floats) -> Floats:
        """Each owner's θ from its own data alone."""

    @abstractmethod
    def pooled(self, x: Floats) -> float:
        """The one θ that fits all owners best."""

    @abstractmethod
    def information(self, x: Floats) -> Floats:
        """The precision with which each owner's own data would tell a θ at the level."""

    @abstractmethod
    def deviations(self, x: Floats, errors: Floats) -> Floats:
        """How far errors in the parameters move each curve down, as owners × draws."""

    def levels(self, x: Floats, errors: Floats, deviations: Floats) -> Floats:
        """The change in the best level that goes with each draw."""
        return errors[:, self.model.index("level")]

    def shifts(self, x: Floats, errors: Floats, deviations: Floats) -> Floats:
        """How far the errors move each owner's posterior, as owners × draws."""
        level, spread = self.model.index("level"), self.model.index("spread")
        odds = np.outer(self.information(x), (x[spread] + errors[:, spread]) ** 2)
        return np.asarray((errors[:, level] - odds * deviations) / (1 + odds))

    def classes(self, x: Floats, resolution: float, most: int, rough: bool = False) -> Classes:
        """Classes at a resolution. A fleet so small that they would save little gets none."""
        if self.size <= min(most, 16 / resolution) + 1e-6 and len(self.weights) <= 4 * most:
            return Classes.exact(self.weights)
        peaks, forms = self.unit_peaks(x), self.unit_forms(x)
        if forms is None or not forms.any():
            return Classes.binned(peaks, self.weights, resolution, most, rough)
        forms, count = compact(forms)
        room = np.sqrt(np.bincount(forms))
        code, series, share, weights = 0 * forms, 0 * forms, np.empty(len(forms)), np.empty(0)
        for form, rows in enumerate(by_code(forms, count)):
            own = Peaks(peaks.position[rows], peaks.width[rows], peaks.failed[rows])
            budget = max(int(most * room[form] / room.sum()), _FEWEST_CLASSES)
            part = Classes.binned(own, self.weights[rows], resolution, budget, rough)
            assert part.series is not None
            code[rows], series[rows] = part.code + len(weights), part.series * count + form
            share[rows], weights = part.share, np.append(weights, part.weights)
        return Classes(code, share, weights, peaks, series)

    def shape_basis(self) -> Floats:
        """The derivatives of a named family's three cells, or of its one, in the parameters."""
        basis = np.zeros((1 + 2 * self.model.has("shape"), self.model.n_common))
        basis[:, self.model["shape"]] = np.linspace(-1, 1, len(basis))[:, None]
        return basis


def shape_moments(down: Floats, value: Floats, up: Floats) -> tuple[Floats, Floats]:
    """The first two derivatives in the log shape, from values a step to each side."""
    return (up - down) / (2 * SHAPE_STEP), (up + down - 2 * value) / SHAPE_STEP**2


def log_marginals(masses: Floats, table: Floats, weights: Floats) -> Floats:
    """The logarithm of each class's likelihood under each prior, as priors × classes."""
    marginals = masses @ table.T
    if weights.min() < 0:
        # These divide. Were they to reach the floor too, a hopeless prior would look perfect.
        np.maximum(marginals, np.where(weights < 0, np.exp(FLOOR / 3), 0.0), out=marginals)
    return np.asarray(np.log(marginals, out=marginals))
