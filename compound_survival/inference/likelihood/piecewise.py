"""The flexible hazard, for which failures and exposure by cell of age are sufficient."""

import numpy as np
import pandas as pd
from scipy import sparse

from compound_survival.arrays import TINY, Bools, Floats, Ints, chunks, compact, one_of_each, sum_by
from compound_survival.inference.likelihood.hazard import Baseline, Derivatives, HazardLikelihood
from compound_survival.inference.predictor import Predictor, Records
from compound_survival.inference.terms import Terms
from compound_survival.model.model import Model

_WILDEST_DRAW = 400.0  # The log of a cell's hazard, which must not overflow.


class PiecewiseLikelihood(HazardLikelihood):
    """Terms with the same owner and effects are one record, with a share of each cell's hazard."""

    def __init__(self, model: Model, terms: Terms, own_curves: Ints | None) -> None:
        super().__init__(model, terms)
        assert model.curve is not None
        self._curve = curve = model.curve
        record, records = _records(terms, own_curves)
        cell, share = curve.locate(terms.time)
        failed = np.flatnonzero(terms.events * terms.copies > 0)
        last, until = curve.locate(terms.upper[failed])
        self._cells = cells = int(max(curve.n_seen, cell.max() + 1, last.max(initial=0) + 1))
        self.predictor = Predictor(model, records, cells)

        # A term passes wholly through the cells before its own, so these sum from the right.
        places, passed = record * cells + cell, terms.copies * share
        steps = np.append(passed, (terms.copies - passed) * (cell > 0))
        places = np.append(places, places - (cell > 0))
        self._exposure = sum_by(places, steps, records.size * cells).reshape(-1, cells)
        for rows in chunks(records.size, cells, 2**15):
            self._exposure[rows] = np.maximum(self._exposure[rows] @ np.tri(cells), 0.0)

        counts, lower = (terms.events * terms.copies)[failed], terms.lower[failed]
        inexact, density = lower < terms.upper[failed], curve.log_density(terms.upper[failed], last)
        keys = [record[failed], last]
        if inexact.any():
            keys += [pd.factorize(ages * inexact)[0] for ages in (lower, terms.upper[failed])]
        code, count = compact(*keys) if len(failed) else (failed, 0)
        example = one_of_each(code, count)
        self.record, self.counts = keys[0][example], sum_by(code, counts, count)
        self.censored = inexact[example] & (not terms.recurrent)
        self._densities = sum_by(code, counts * density * ~inexact, count) / self.counts
        self._spread_over_cells(lower[example], last[example], until[example], inexact[example])

    def _spread_over_cells(self, lower: Floats, last: Ints, until: Floats, inexact: Bools) -> None:
        """List each set of failures' cells, and the share of each that its interval covers."""
        first, since = last.copy(), np.zeros(len(last))
        first[inexact], since[inexact] = self._curve.locate(lower[inexact] * (1 + 2e-9))
        first = np.minimum(first, last)
        self._set = np.repeat(np.arange(len(last)), last - first + 1)
        self._starts = np.append(0, np.cumsum(last - first + 1))
        self._cell = np.arange(len(self._set)) + (first - self._starts[:-1])[self._set]
        self._covered = np.ones(len(self._set))
        self._covered[self._starts[1:] - 1] = np.where(inexact, until, 1.0)
        self._covered[self._starts[:-1]] -= since
        self._cell_curve = self.predictor.curve[self.record[self._set]]

    def _increments(self, x: Floats) -> Floats:
        """The rise in the cumulative hazard, as any draws × curves × cells."""
        model, predictor, cells = self.model, self.predictor, self._cells
        logs = model.log_increments(x)[..., None, :cells]
        if model.has("stratum slopes"):
            logs = logs + model.departures(x, "stratum", np.arange(len(model.shares)), cells)
            logs = logs[..., predictor.strata, :]
        logs = logs + model.departures(x, "unit", predictor.own_curves, cells)
        if x.ndim > 1:
            np.minimum(logs, _WILDEST_DRAW, out=logs)
        return np.exp(logs, out=logs)

    def _parts(self, increments: Floats) -> tuple[Floats, Floats]:
        """The hazard of each set of failures in each of its cells, and in all."""
        parts = np.maximum(increments[self._cell_curve, self._cell] * self._covered, TINY)
        return parts, sum_by(self._set, parts, len(self.record))

    def baseline(self, x: Floats) -> Baseline:
        """The baseline hazard's part in each record and each set of failures."""
        increments = self._increments(x)
        if len(increments) == 1:
            exposure = self._exposure @ increments[0]
        else:
            exposure = np.vecdot(self._exposure, increments[self.predictor.curve])
        return Baseline(exposure, np.log(self._parts(increments)[1]) + self._densities)

    def derivatives(self, x: Floats, rates: Floats, slopes: Floats, bends: Floats) -> Derivatives:
        """The derivatives. A failure in an interval is shared among its cells by their hazard."""
        increments, basis = self._increments(x), self._basis(x)
        table = np.empty(self._exposure.shape)
        for rows in chunks(len(table), self._cells, 2**15):
            own = increments if len(increments) == 1 else increments[self.predictor.curve[rows]]
            np.multiply(self._exposure[rows], own, out=table[rows])
            table[rows] *= rates[rows, None]
        parts, totals = self._parts(increments)
        shares, places = parts / totals[self._set], (self.record[self._set], self._cell)
        observed = sparse.csr_array((slopes[self._set] * shares, places), table.shape)
        gradient = self.predictor.gradient(observed, basis) - self.predictor.gradient(table, basis)
        if self.censored.any():
            np.add.at(table, places, bends[self._set] * shares)
        if len(shares) == len(totals):
            return Derivatives(gradient, table, basis)
        weights = (slopes + bends) * self.predictor.records.spread(self.weights)[self.record]
        columns, size = self._cell_curve * self._cells + self._cell, len(increments) * self._cells
        split, weighted = (
            sparse.csr_array((values, columns, self._starts), (len(totals), size))
            for values in (shares, shares * weights[self._set])
        )
        lost = sparse.diags_array(weights @ split) - split.T @ weighted
        return Derivatives(gradient, table, basis, self.predictor.between_cells(lost, basis))

    def _basis(self, x: Floats) -> Floats:
        """The derivatives of the fleet's log increments, which are linear but for their scaling."""
        steps = 1e-5 * np.eye(self.model.n_common)
        up, down = (self.model.log_increments(x[: len(steps)] + s) for s in (steps, -steps))
        return np.asarray((up - down).T[: self._cells] / 2e-5)

    def baseline_draws(self, x: Floats, errors: Floats) -> Floats:
        """Each record's cumulative baseline hazard, as records × draws."""
        increments, exposure = self._increments(x + errors).transpose(1, 0, 2), self._exposure
        if (shares := self.shares_within(x)) is not None:
            places = self.record[self._set] * self._cells + self._cell
            within = sum_by(places, shares[self._set] * self._covered, exposure.size)
            exposure = exposure + within.reshape(exposure.shape)
        if len(increments) == 1:
            return np.asarray(exposure @ increments[0].T)
        totals = np.empty((len(exposure), len(errors)))
        for rows in chunks(len(totals), increments[0].size):
            own = increments[self.predictor.curve[rows]]
            totals[rows] = (own @ exposure[rows, :, None])[..., 0]
        return totals


def _records(terms: Terms, own_curves: Ints | None) -> tuple[Ints, Records]:
    """Each term's record, and the records."""
    code, owner = terms.owners, terms.owner
    count = len(terms.weights)
    keys = [] if terms.groups is None else list(terms.groups.T)
    if terms.covariates is not None:
        # Different rows all but never have the same sum with these weights.
        mixed = np.einsum(
            "ij,j->i", terms.covariates, np.sqrt(np.arange(terms.covariates.shape[1]) + np.pi)
        )
        keys.append(pd.factorize(mixed)[0])
    if owner is not None and keys:
        code, count = compact(code, *keys)
    example = np.zeros(count, dtype=np.intp)
    example[code] = np.arange(len(code))
    rows = terms if owner is None else terms.take(example)
    owner = owner[example] if owner is not None and keys else None
    own = None if own_curves is None else own_curves[terms.parents]
    effects = rows.covariates, rows.stratum, rows.groups
    return code, Records(count, owner, terms.weights, *effects, own)
