"""Any family, by tabulating its likelihood at a modest number of ages."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from compound_survival.arrays import (
    OFF_EDGE,
    TINY,
    Floats,
    Ints,
    by_code,
    chunks,
    compact,
    one_of_each,
    summing,
)
from compound_survival.families import Family
from compound_survival.inference.classes import Classes, Peaks
from compound_survival.inference.likelihood.base import Curves, Likelihood, Path
from compound_survival.inference.predictor import Predictor, Records
from compound_survival.inference.terms import Terms
from compound_survival.model.model import Model

IMPOSSIBLE = -1e6  # Stands for the logarithm of zero.
_EXACT_AGES = 512
_AGES_PER_WIDTH = 24  # Of a single lifetime's spread. That changes a log-likelihood by 2·10⁻⁴.
_LENGTH_STEP = 0.01  # Intervals whose lengths agree to this share may have one node.
_FARTHEST = 60  # Widths. Only a gamma of small shape, of which few have failed, goes past 5.
_EDGE = 4  # A curve with an edge counts as this many times narrower.


@dataclass(frozen=True, eq=False)
class Nodes:
    """Ages at which to tabulate, and how often each counts for each term and for each class.

    A node survives past `lower` and fails by `upper`, which is infinite where it is censored.
    """

    lower: Floats
    upper: Floats
    stratum: Ints
    by_term: sparse.csr_array
    counts: sparse.csr_array
    constant: Floats


def log_likelihood(family: Family, lower: Floats, upper: Floats, x: Floats) -> Floats:
    """The log-likelihood of each lifetime at some points on the link scale, or at its own."""
    theta = np.broadcast_to(family.from_link(x), (len(lower), x.shape[-1]))
    table, exact = np.empty(theta.shape), lower == upper
    with np.errstate(all="ignore"):
        for rows, function in ((exact, family.log_density), (~exact, family.log_survival)):
            table[rows] = function(lower[rows, None], theta[rows] if x.ndim > 1 else theta[:1])
        if (rows := ~exact & (upper < np.inf)).any():
            table[rows] += np.log(
                -np.expm1(family.log_survival(upper[rows, None], theta[rows]) - table[rows])
            )
    return np.fmax(table, IMPOSSIBLE)


@dataclass(frozen=True, eq=False)
class GeneralCurves(Curves):
    """Sums of the curves of single lifetimes."""

    families: list[Family]
    nodes: Nodes
    span: tuple[float, float]
    width: float
    ceiling: float = np.inf

    def __call__(self, x: Floats) -> Floats:
        """A table of classes × points on the link scale."""
        return np.asarray(self.nodes.counts @ self.singles(x) + self.nodes.constant[:, None])

    def take(self, classes: Ints) -> Self:
        """The curves of some of the classes."""
        counts, constant = self.nodes.counts[classes], self.nodes.constant[classes]
        return replace(self, nodes=replace(self.nodes, counts=counts, constant=constant))

    def singles(self, x: Floats) -> Floats:
        """A table of nodes × points on the link scale."""
        nodes, table = self.nodes, np.empty((len(self.nodes.lower), len(x)))
        strata = by_code(nodes.stratum, len(self.families))
        for family, rows in zip(self.families, strata, strict=True):
            table[rows] = log_likelihood(family, nodes.lower[rows], nodes.upper[rows], x)
        return table

    @cached_property
    def peaks(self) -> Peaks:
        """Where the curves peak, by a parabola, under a wide prior so that every curve does."""
        low, high = self.span
        smooth, counts = self.families[0].smooth, self.nodes.counts
        steps = int(np.clip((high - low) / self.width * 2 + OFF_EDGE, 32, 400))
        x, step = np.linspace(low, high, steps, retstep=True)
        singles = self.singles(x)
        prior = -0.5 * ((x - x.mean()) / ((high - low) / 3)) ** 2
        position, curvature = np.empty((2, counts.shape[0]))
        for rows in chunks(counts.shape[0], steps):
            table = counts[rows] @ singles + prior
            best = np.clip(table.argmax(axis=1), 1, steps - 2)
            left, top, right = (table[np.arange(len(best)), best + k] for k in (-1, 0, 1))
            bend = np.maximum(2 * top - left - right, (3 * step / (high - low)) ** 2)
            position[rows] = x[best] + step * np.clip((right - left) / (2 * bend), -1, 1) * smooth
            curvature[rows] = bend / step**2
        failures = counts @ np.isfinite(self.nodes.upper).astype(float)
        # Where θ bounds the data, the curve narrows with their number and not with its root.
        width = curvature**-0.5 if smooth else self.width / np.maximum(failures, 1)
        return Peaks(position, width, failures > 1e-9)


class TabulatedLikelihood(Likelihood):
    """Effects act on the ages. Many distinct ages are then shared out between close nodes."""

    def __init__(self, model: Model, terms: Terms, near: Floats) -> None:
        super().__init__(model, terms)
        rows = terms.covariates, terms.stratum, terms.groups
        records = Records(len(terms.time), terms.owner, terms.weights, *rows)
        self.predictor = Predictor(model, records, len(self.shape_basis()))
        family, time = model.fitted_family(near), terms.upper
        self._logged = not (family.negative or family.discrete)
        self._least = 0.01 * time.min(where=time > 0, initial=time.max() or 1.0)
        seen = self._ages(near)[1][terms.copies * records.spread(terms.weights) > 0]
        ends = np.array([seen.min(), seen.max()])
        guesses, widths = family.to_link(family.guess(ends)), _width(family, ends)
        self.width = float(widths.min()) / (1 if family.smooth else _EDGE)
        reach = widths[1] * (3 if family.link == "identity" else 1)
        self._ceiling = float(guesses[1] + reach) if guesses[1] > guesses[0] else np.inf
        share = (
            self.failures @ self.weights / np.abs(terms.copies * records.spread(self.weights)).sum()
        )
        far = [*(guesses - 5 * widths), *(guesses + 5 * widths)]
        far.append(_seldom_failing(family, ends[1], guesses[1], widths[1], share / 10))
        self._span = float(min(far)), float(max(far))
        self._fixed = None if model.has_effects else self._nodes(near)
        self._averaged: tuple[tuple[Classes, bytes], Nodes] | None = None

    def _ages(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Each term's two ages without its effects, and the log Jacobian of taking them out."""
        terms, effects = self.terms, self.predictor.effects(x)
        upper = np.maximum(terms.upper, self._least) if self._logged else terms.upper
        lower = np.maximum(terms.lower, 1e-9 * upper) if self._logged else terms.lower
        lower = np.where(terms.lower == terms.upper, upper, lower)
        if effects is None:
            return lower, upper, np.zeros(len(upper))
        remove = self.model.family.remove_effect
        return remove(lower, effects)[0], *remove(upper, effects)

    def _nodes(self, x: Floats) -> Nodes:
        terms, (lower, upper, jacobian) = self.terms, self._ages(x)
        size, oldest, copies, inexact = len(upper), upper.max(), terms.copies, lower < upper
        stratum = np.zeros(size, dtype=int) if terms.stratum is None else terms.stratum
        keys = [2 * stratum + (terms.events > 0)]
        if self.model.family.discrete or not _are_many(upper):
            key, each = np.unique(upper, return_inverse=True)[1], 1
            keys += [pd.factorize(lower)[0]] if inexact.any() else []
        else:
            step, each = self.width / _AGES_PER_WIDTH, 2
            place = (np.log(upper / oldest) if self._logged else upper - oldest) / step
            below = np.floor(place)
            copies = np.column_stack([copies * (below + 1 - place), copies * (place - below)])
            key = (below.astype(np.int64)[:, None] + np.arange(2)).ravel()
            if inexact.any():
                lengths = np.log(upper / lower) if self._logged else upper - lower
                keys.append(np.rint(np.log(lengths / step + 1e-9) / _LENGTH_STEP))
        code, count = compact(*(k.repeat(each) for k in keys), key)
        example = one_of_each(code, count)
        rows = example // each
        ages, starts = upper[rows], lower[rows]
        if each == 2 and self._logged:
            ages = oldest * np.exp(key[example] * step)
            starts = ages * (starts / upper[rows])
        elif each == 2:
            ages = oldest + key[example] * step
            starts = ages + (starts - upper[rows])
        entries = copies.ravel(), code, np.arange(size + 1) * each
        by_term = sparse.csr_array(entries, (size, count))
        counts = sparse.csr_array(self.predictor.records.total(by_term))
        constant = terms.total(jacobian * terms.events * ~inexact)
        ends = np.where(terms.events[rows] > 0, ages, np.inf)
        return Nodes(starts, ends, stratum[rows], by_term, counts, constant)

    def classes(self, x: Floats, resolution: float, most: int, rough: bool = False) -> Classes:
        """Two numbers describe a sum of curves only roughly, so such units stay apart if few."""
        several = len(self.terms.time) > len(self.weights) or self.terms.copies.max() > 1
        if several and self.size <= most:
            return Classes.exact(self.weights)
        resolution /= 1 if self.model.family.smooth else _EDGE
        return super().classes(x, resolution, most, rough)

    def unit_peaks(self, x: Floats) -> Peaks:
        """Where each owner's curve peaks."""
        if self.terms.owner is not None:
            position, width, failed = self.curves(Classes.exact(self.weights), x).peaks
        else:
            family, time = self.model.fitted_family(x), self._ages(x)[1]
            position, failed = family.to_link(family.guess(time)), self.terms.events > 0
            width = _width(family, time) if family.discrete else np.full(len(time), self.width)
        return Peaks(position - self._span[1], width, failed)

    def alone(self, x: Floats) -> Floats:
        """Each owner's most likely θ. Without a failure, that is the best that θ can be."""
        family, (position, _, failed) = self.model.family, self.unit_peaks(x)
        best = -np.inf if family.larger_is_worse != family.discrete else np.inf
        return family.from_link(np.where(failed, position + self._span[1], best))

    def pooled(self, x: Floats) -> float:
        """The one θ that fits all owners best."""
        nodes = self._fixed or self._nodes(x)
        counts = sparse.csr_array(self.weights[None] @ nodes.counts)
        total = replace(nodes, counts=counts, constant=np.zeros(1))
        curve = GeneralCurves(self.model.families(x), total, self._span, self.width)
        best = optimize.minimize_scalar(
            lambda point: -curve(np.array([point]))[0, 0],
            bounds=self._span,
            options={"xatol": 1e-7 * self.width},
        )
        return float(self.model.family.from_link(best.x))

    def curves(self, classes: Classes, x: Floats) -> GeneralCurves:
        """The average curve of each class."""
        effects = np.append(x[self.model["coefficients"]], x[self.model.n_common :])
        key = classes, b"" if self._fixed else effects.tobytes()
        if self._averaged is None or self._averaged[0] != key:
            nodes = self._fixed or self._nodes(x)
            counts = nodes.counts
            if classes.peaks is not None:
                counts = summing(classes.code, len(classes), classes.share).tocsr() @ counts
            constant = classes.average(nodes.constant)
            self._averaged = key, replace(nodes, counts=counts, constant=constant)
        families = self.model.families(x)
        return GeneralCurves(families, self._averaged[1], self._span, self.width, self._ceiling)

    def along(self, classes: Classes, first: Floats, last: Floats) -> Path:
        """The curves between two points. Effects that hardly change keep the same nodes."""
        moves = self.model.effects(last - first, self.terms, offsets=False)
        if self._fixed or np.std(moves) > self.width / _AGES_PER_WIDTH / 4:
            return super().along(classes, first, last)
        middle = self.curves(classes, (first + last) / 2)
        return lambda x: replace(middle, families=self.model.families(x))

    def information(self, x: Floats) -> Floats:
        """The curvature of each owner's curve at its peak."""
        return self.unit_peaks(x).width ** -2.0

    def deviations(self, x: Floats, errors: Floats) -> Floats:
        """The change in each owner's mean effect, less the move of the θ that a shape implies."""
        model, terms, records = self.model, self.terms, self.predictor.records
        guesses = [
            np.mean(family.to_link(family.guess(terms.upper[:1] + 1.0)))
            for family in (model.family.with_free(step, model.typical) for step in (0.0, 1.0))
        ]
        moves = model.log_shapes(errors).T * (guesses[0] - guesses[1])
        moves = moves[terms.stratum if model.has("stratum shapes") else 0]
        copies = np.abs(terms.copies)[:, None] + 1e-12
        moves = (moves + model.effects(errors, terms, offsets=False)) * copies
        return records.total(moves) / np.maximum(records.total(copies), TINY)


def _seldom_failing(family: Family, age: float, guess: float, width: float, share: float) -> float:
    """The θ on the link scale at which only a share fail by an age."""
    if family.discrete or not family.smooth or not share > 0:
        return guess
    x = guess + width * np.arange(_FARTHEST) * (-1 if family.larger_is_worse else 1)
    hazards = -log_likelihood(family, np.array([age]), np.array([np.inf]), x)[0]
    return float(x[np.argmax(np.append(hazards[:-1] < share, True))])


def _are_many(ages: Floats) -> bool:
    return any(len(np.unique(part)) > _EXACT_AGES for part in (ages[: 8 * _EXACT_AGES], ages))


def _width(family: Family, time: Floats) -> Floats:
    """How sharply one failure at each age tells θ, on the link scale."""
    x = family.to_link(family.guess(time))
    if not family.smooth:
        draws = family.draw(np.full(256, family.from_link(x[0])), np.random.default_rng(0))
        return np.full(len(x), family.to_link(family.guess(draws)).std() / 2)
    step = 0.01 * ((family.shape_value or 1.0) if family.link == "identity" else 1.0)
    left, top, right = (
        family.log_density(time, family.from_link(x + k * step)) for k in (-1, 0, 1)
    )
    return np.asarray(step / np.sqrt(np.maximum(2 * top - left - right, 1e-6)))
