"""The chain rule, from derivatives in each record's log hazard to derivatives in the parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import sparse

from compound_survival.arrays import Floats, Ints, chunks, compact, one_of_each, summing
from compound_survival.inference.gaussian import Information
from compound_survival.model.model import Model, codes_of

A = TypeVar("A", Floats, Ints)


@dataclass(frozen=True, eq=False)
class Records:
    """Sets of terms that share an owner and all their effects.

    Attributes
    ----------
    owner
        Each record's owner, or None where each is its own.
    weights
        Each owner's weight.
    own_curve, log_exposure
        Each owner's position among the units that have a curve, or −1; and its log exposure less
        the mean. Either is None where the model has no use for it.
    """

    size: int
    owner: Ints | None
    weights: Floats
    covariates: Floats | None
    stratum: Ints | None
    groups: Ints | None
    own_curve: Ints | None = None
    log_exposure: Floats | None = None

    @cached_property
    def _owners(self) -> sparse.csr_array:
        assert self.owner is not None
        return summing(self.owner, len(self.weights)).tocsr()

    def total(self, values: Floats) -> Floats:
        """Sum the rows of a table by owner."""
        return values if self.owner is None else self._owners @ values

    def spread(self, values: A) -> A:
        """Give each record its owner's value."""
        return values if self.owner is None else values[self.owner]


class Predictor:
    """The log hazard of records × cells, which is linear in the parameters near some point.

    It is the sum of `columns` × coefficients, of random intercepts, and of a value for each cell
    from the fleet's curve and from any curves of strata and units.

    Attributes
    ----------
    curve, strata, own_curves
        Each record's curve, and each curve's stratum and unit's code.
    """

    def __init__(self, model: Model, records: Records, cells: int) -> None:
        self.model, self.records, self._cells, size = model, records, cells, records.size
        self._weights = records.spread(records.weights)
        columns = [np.ones((size, 1))]
        if records.covariates is not None:
            columns.append(records.covariates - model.regression.centre)
        if records.log_exposure is not None:
            columns.append(records.spread(records.log_exposure)[:, None])
        self.columns = np.hstack(columns)
        self._coding = np.zeros((self.columns.shape[1], model.n_common))
        self._coding[0, model["level"]] = self._coding[-1, model["exposure slope"]] = 1.0
        covariates = slice(1, 1 + len(model.regression.centre))
        self._coding[covariates, model["coefficients"]] = model.regression.coding

        zeros: Ints = np.zeros(size, dtype=np.intp)
        strata = zeros if records.stratum is None else records.stratum
        own = zeros - 1 if records.own_curve is None else records.spread(records.own_curve)
        self.curve, example = zeros, zeros[:1]
        if len(model.random_effects) > len(model.intercepts):
            self.curve, count = compact(strata, own)
            example = one_of_each(self.curve, count)
        self.strata, self.own_curves = strata[example], own[example]
        if model.random_effects:
            self._lay_out_random_effects()

    @property
    def work(self) -> int:
        """The cost of a pass, in records."""
        return self.records.size + len(self.strata) * self._cells // 4

    def _lay_out_random_effects(self) -> None:
        """Sparse maps from the random effects: to records, and to each curve's coefficients."""
        model, records, cells, curves = self.model, self.records, self._cells, len(self.strata)
        intercepts, self._bases, self._loadings = [], [], []
        shapes, places, start = [np.empty((cells, 0))], [np.empty((curves, 0), np.intp)], 0
        for block in model.random_effects.values():
            width = block.count * block.width
            if block.process is None:
                basis, loading = np.ones((cells, 1)), _indicators(codes_of(records, block), width)
                intercepts.append(loading)
            else:
                codes = self.strata if block.by == "stratum" else self.own_curves
                basis, loading = block.process.basis[:cells], _indicators(codes, block.count)
                loading = loading[self.curve]
                intercepts.append(sparse.csr_array((records.size, width)))
                own = start + codes[:, None] * block.width + np.arange(block.width)
                shapes.append(basis)
                places.append(np.where(codes[:, None] < 0, -1, own))
            self._bases.append(basis)
            self._loadings.append(loading)
            start += width
        self._intercepts = sparse.hstack(intercepts, format="csr")
        self._shapes = np.hstack(shapes)
        self._coefficients = _indicators(np.hstack(places).ravel(), start)

    @cached_property
    def _departures(self) -> sparse.csr_array:
        """The map from the random effects to curves × cells."""
        each_curve = sparse.eye_array(len(self.strata))
        return sparse.kron(each_curve, self._shapes, "csr") @ self._coefficients

    def _within_curves(self, by_curve: Floats) -> tuple[Floats, sparse.csr_array]:
        """The curves' information with each cell and with each other, from curves × cells."""
        shapes, coefficients, curves = self._shapes, self._coefficients, len(by_curve)
        if not (width := shapes.shape[1]):
            size = coefficients.shape[1]
            return np.zeros((size, self._cells)), sparse.csr_array((size, size))
        with_cells = sum(
            coefficients[column::width].T @ by_curve * shapes[:, column] for column in range(width)
        )
        products = by_curve @ (shapes[:, :, None] * shapes[:, None]).reshape(self._cells, -1)
        entries = products.reshape(-1, width, width), np.arange(curves), np.arange(curves + 1)
        blocks = sparse.bsr_array(entries).tocsr()
        return np.asarray(with_cells), coefficients.T.tocsr() @ (blocks @ coefficients)

    def effects(self, x: Floats) -> Floats | None:
        """What each record adds to θ, as records × any draws, or None if nothing is added."""
        model, records = self.model, self.records
        if records.log_exposure is None:
            return np.asarray(model.effects(x, records)) if model.has_effects else None
        slope = x[..., model.index("exposure slope")]
        return np.multiply.outer(self.columns[:, -1], slope) + model.effects(x, records)

    def gradient(self, scores: Floats, basis: Floats, factors: Floats | float = 1.0) -> Floats:
        """The gradient, from a table of derivatives, which each owner's factor multiplies.

        `basis` holds the derivatives of the fleet's curve, as cells × common parameters.
        """
        weights = self.records.spread(self.records.weights * factors)
        rows = weights * (scores @ np.ones(self._cells))
        common = rows @ self.columns @ self._coding + weights @ scores @ basis
        if not self.model.random_effects:
            return np.asarray(common)
        by_curve = summing(self.curve, len(self.strata), weights) @ scores
        by_curve = by_curve.toarray() if sparse.issparse(by_curve) else by_curve
        of_curves = (by_curve @ self._shapes).ravel() @ self._coefficients
        return np.append(common, rows @ self._intercepts + of_curves)

    def information(self, table: Floats, basis: Floats, variances: Floats) -> Information:
        """Minus the Hessian, from a table of second derivatives, with θ eliminated.

        `variances` are those of each owner's θ on the link scale, given the parameters.
        """
        records, columns, weights = self.records, self.columns, self._weights
        rows, split = table @ np.ones(self._cells), columns.shape[1]
        by_column, coupling = rows[:, None] * columns, records.weights * variances
        slopes = [records.total(by_column), records.total(table)]
        full = np.diag(np.append(np.zeros(split), weights @ table))
        full[:split] = _gram([columns], weights, [by_column, table])
        full[split:, :split] = full[:split, split:].T
        full -= _gram(slopes, coupling, slopes)
        coding = np.vstack([self._coding, basis])
        if not self.model.random_effects:
            return Information(coding.T @ full @ coding, np.zeros((0, self.model.n_common)))

        jacobian = sparse.hstack(
            [_scaled(z, table @ b) for z, b in zip(self._loadings, self._bases, strict=True)], "csr"
        )
        with_cells, random = self._within_curves(
            summing(self.curve, len(self.strata), weights) @ table
        )
        intercepts = (self._intercepts * weights[:, None]).T
        unit_slopes = records.total(jacobian)
        coupled = (unit_slopes * coupling[:, None]).T
        cross = [
            jacobian.T @ (weights[:, None] * columns) - coupled @ slopes[0],
            intercepts @ table + with_cells - coupled @ slopes[1],
        ]
        random -= coupled @ unit_slopes
        if self.model.intercepts:
            mixed = intercepts @ jacobian
            random += mixed + mixed.T - intercepts @ (self._intercepts * rows[:, None])
        return Information(coding.T @ full @ coding, np.hstack(cross) @ coding, random.tocsc())

    def between_cells(self, matrix: sparse.csr_array, basis: Floats) -> Information:
        """The same from second derivatives in pairs of (curve, cell), which leave θ alone."""
        each_cell = summing(np.arange(matrix.shape[0]) % self._cells, self._cells)
        by_cell = matrix @ each_cell.T
        common = basis.T @ (each_cell @ by_cell) @ basis
        if not self.model.random_effects:
            return Information(common, np.zeros((0, self.model.n_common)))
        random = self._departures.T @ matrix @ self._departures
        return Information(common, self._departures.T @ by_cell @ basis, random.tocsc())


def _indicators(codes: Ints, count: int) -> sparse.csr_array:
    """Rows × codes, with an empty row where the code is out of range."""
    valid = (codes >= 0) & (codes < count)
    entries = np.ones(valid.sum()), codes[valid], np.append(0, np.cumsum(valid))
    return sparse.csr_array(entries, (len(codes), count))


def _scaled(indicators: sparse.csr_array, values: Floats) -> sparse.csr_array:
    """Each row's values, placed in the block of columns that its indicator marks."""
    (rows, count), width = indicators.shape, values.shape[1]
    columns = indicators.indices[:, None] * width + np.arange(width)
    data = values[np.diff(indicators.indptr) > 0]
    entries = data.ravel(), columns.ravel(), indicators.indptr * width
    return sparse.csr_array(entries, (rows, count * width))


def _gram(left: list[Floats], weights: Floats, right: list[Floats]) -> Floats:
    """The weighted products of two lists of tables' columns, in runs that suit the cache."""
    total = np.zeros(1)
    for rows in chunks(len(weights), sum(table.shape[1] for table in right), 2**16):
        first = np.hstack([table[rows] for table in left])
        second = first if right is left else np.hstack([table[rows] for table in right])
        total = total + (first.T * weights[rows]) @ second
    return total
