"""Any family, by tabulating its likelihood at a modest number of ages."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize, sparse

from compound_survival.arrays import (
    OFF_EDGE,
    Bools,
    Floats,
    Ints,
    chunks,
    compact,
    one_of_each,
    sum_by,
)
from compound_survival.errors import Refusal
from compound_survival.families import Family
from compound_survival.priors.classes import Classes, Peaks
from compound_survival.priors.likelihood.base import Curves, Likelihood
from compound_survival.priors.model import Model, by_stratum
from compound_survival.sample import Sample

IMPOSSIBLE = -1e6  # Stands for the logarithm of zero.
_EXACT_AGES, _STEP = 512, 1e-5
_AGES_PER_WIDTH = 24
_EDGE = 4  # A curve with an edge counts as this many times narrower.


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Ages at which to tabulate, and how often each counts for each term and for each owner."""

    time: Floats
    failed: Bools
    stratum: Ints
    by_term: sparse.csr_array
    counts: sparse.csr_array
    constant: Floats


@dataclass(frozen=True, eq=False)
class GeneralCurves(Curves):
    """Sums of the curves of single lifetimes."""

    families: list[Family]
    nodes: _Nodes
    span: tuple[float, float]
    width: float
    ceiling: float = np.inf

    def __call__(self, x: Floats) -> Floats:
        """A table of classes × points on the link scale."""
        return np.asarray(self.nodes.counts @ self.singles(x) + self.nodes.constant[:, None])

    def singles(self, x: Floats) -> Floats:
        """A table of nodes × points on the link scale."""
        nodes, table = self.nodes, np.empty((len(self.nodes.time), len(x)))
        strata = by_stratum(nodes.stratum, len(self.families))
        with np.errstate(all="ignore"):
            for family, rows in zip(self.families, strata, strict=True):
                theta = family.from_link(x)
                table[rows] = family.log_likelihood(nodes.time[rows], nodes.failed[rows], theta)
        return np.fmax(table, IMPOSSIBLE)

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
        failures = counts @ self.nodes.failed.astype(float)
        # Where θ bounds the data, the curve narrows with their number and not with its root.
        width = curvature**-0.5 if smooth else self.width / np.maximum(failures, 1)
        return Peaks(position, width, failures > 1e-9)


class GeneralLikelihood(Likelihood):
    """Covariates act on the ages. Many distinct ages are then shared out between close nodes.

    Nodes are a 24th of a single lifetime's spread apart, which changes each log-likelihood by
    about 2·10⁻⁴ at most.
    """

    def __init__(self, model: Model, sample: Sample, near: Floats) -> None:
        super().__init__(model, sample)
        if not sample.has_ages:
            raise Refusal("The fit was made with fit, so new units go to predict")
        family, time = model.average_family(near), self.terms.time
        self._logged = not (family.negative or family.discrete)
        self._least = 0.01 * time.min(where=time > 0, initial=time.max() or 1.0)
        seen = self._ages(near)[0][: len(sample)][sample.row_weights > 0]
        ends = np.array([seen.min(), seen.max()])
        guesses, widths = family.to_link(family.guess(ends)), _width(family, ends)
        self._width = float(widths.min()) / (1 if family.smooth else _EDGE)
        reach = widths[1] * (3 if family.link == "identity" else 1)
        self._ceiling = float(guesses[1] + reach) if guesses[1] > guesses[0] else np.inf
        self._span = float((guesses - 5 * widths).min()), float((guesses + 5 * widths).max())
        self._fixed = None if model.n_effects else self._nodes(near)
        self._averaged: tuple[tuple[Classes, bytes], _Nodes] | None = None

    def _ages(self, shared: Floats) -> tuple[Floats, Floats]:
        """Each term's age without its covariates' effect, and the log Jacobian of that."""
        terms = self.terms
        time = np.maximum(terms.time, self._least) if self._logged else terms.time
        effects = self.model.effects(shared, terms.covariates, terms.stratum)
        if effects is None:
            return time, np.zeros(len(time))
        return self.model.family.remove_effect(time, effects)

    def _nodes(self, shared: Floats) -> _Nodes:
        terms, (time, jacobian) = self.terms, self._ages(shared)
        size, oldest, copies = len(time), time.max(), terms.copies
        if self.model.family.discrete or not _are_many(time):
            key, each = np.unique(time, return_inverse=True)[1], 1
        else:
            step, each = self._width / _AGES_PER_WIDTH, 2
            place = (np.log(time / oldest) if self._logged else time - oldest) / step
            below = np.floor(place)
            copies = np.column_stack(
                [copies * (below + 1 - place), copies * (place - below)]
            ).ravel()
            key = (below.astype(np.int64)[:, None] + np.arange(2)).ravel()
        stratum = np.zeros(size, dtype=int) if terms.stratum is None else terms.stratum
        failed = terms.events > 0
        code, count = compact((2 * stratum + failed).repeat(each), key)
        example = one_of_each(code, count)
        if each == 1:
            ages = time[example]
        else:
            ages = (
                oldest * np.exp(key[example] * step)
                if self._logged
                else oldest + key[example] * step
            )
        by_term = sparse.csr_array((copies, code, np.arange(size + 1) * each), (size, count))
        counts = by_term if terms.owner is None else self._owners @ by_term
        constant, rows = terms.total(jacobian * terms.events), example // each
        return _Nodes(ages, failed[rows], stratum[rows], by_term, counts, constant)

    @cached_property
    def _owners(self) -> sparse.csr_array:
        size = len(self.terms.time)
        entries = np.ones(size), (self.terms.owner, np.arange(size))
        return sparse.csr_array(entries, (len(self.terms.weights), size))

    def classes(self, shared: Floats, resolution: float, most: int, rough: bool = False) -> Classes:
        """Two numbers describe a sum of curves only roughly, so such units stay apart if few."""
        if self.terms.owner is not None and self.sample.unit is not None and self.size <= most:
            return Classes.exact(self.terms.weights)
        if not self.model.family.smooth:
            resolution /= _EDGE
        return super().classes(shared, resolution, most, rough)

    def unit_peaks(self, shared: Floats) -> Peaks:
        """Where each unit's curve peaks."""
        if self.terms.owner is not None:
            curves = self.curves(Classes.exact(self.terms.weights), shared)
            position, width, failed = curves.peaks
        else:
            family, time = self.model.average_family(shared), self._ages(shared)[0]
            position, failed = family.to_link(family.guess(time)), self.terms.events > 0
            width = _width(family, time) if family.discrete else np.full(len(time), self._width)
        return Peaks(position - self._span[1], width, failed)

    def gradient(self, shared: Floats, classes: Classes, weights: Floats, x: Floats) -> Floats:
        """The gradient in `shared` of Σ weights × curves at x. Effects need a class a unit."""
        model, terms, curves = self.model, self.terms, self.curves(classes, shared)
        pull, parts = curves.nodes.counts.T @ weights, [np.zeros(0)]
        if model.n_shapes:
            move = _STEP * (np.arange(model.size) < model.n_shapes)
            up, down = (replace(curves, families=model.families(shared + s)) for s in (move, -move))
            scores = np.vecdot(pull, up.singles(x) - down.singles(x)) / (2 * _STEP)
            parts.append(sum_by(curves.nodes.stratum, scores, len(model.shares)))
        if model.n_effects:
            # An effect moves a term's curve along x.
            step = _STEP * model.scale
            slopes = (curves.singles(x + step) - curves.singles(x - step)) / (2 * step)
            scores = np.empty(len(terms.time))
            for rows in chunks(len(scores), len(x), 2**20):
                owners = terms.owners(np.arange(len(scores))[rows])
                scores[rows] = np.vecdot(curves.nodes.by_term[rows] @ slopes, weights[owners])
            parts.append(model.effect_gradient(scores, terms.covariates, terms.stratum))
        return np.concatenate(parts)

    def alone(self, shared: Floats) -> Floats:
        """Each unit's most likely θ. Without a failure, that is the best that θ can be."""
        family, (position, _, failed) = self.model.family, self.unit_peaks(shared)
        best = -np.inf if family.larger_is_worse != family.discrete else np.inf
        x = np.where(failed, position + self._span[1], best)
        return family.from_link(x[: self.terms.n_units])

    def pooled(self, shared: Floats) -> float:
        """The one θ that fits all units best."""
        nodes, weights = self._fixed or self._nodes(shared), self.terms.weights
        total = replace(
            nodes, counts=sparse.csr_array(weights[None] @ nodes.counts), constant=np.zeros(1)
        )
        curve = GeneralCurves(self.model.families(shared), total, self._span, self._width)
        best = optimize.minimize_scalar(
            lambda x: -curve(np.array([x]))[0, 0],
            bounds=self._span,
            options={"xatol": 1e-7 * self._width},
        )
        return float(self.model.family.from_link(best.x))

    def curves(self, classes: Classes, shared: Floats) -> GeneralCurves:
        """The average curve of each class."""
        key = classes, b"" if self._fixed else shared.tobytes()
        if self._averaged is None or self._averaged[0] != key:
            nodes = self._fixed or self._nodes(shared)
            counts = nodes.counts
            if classes.peaks is not None:
                owners = np.arange(len(classes.code))
                counts = sparse.csr_array((classes.share, (classes.code, owners))) @ counts
            constant = classes.average(nodes.constant)
            self._averaged = key, replace(nodes, counts=counts, constant=constant)
        return GeneralCurves(
            self.model.families(shared), self._averaged[1], self._span, self._width, self._ceiling
        )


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
