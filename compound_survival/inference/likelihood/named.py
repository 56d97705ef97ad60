"""A hazard family of a named form, evaluated at each term's own age."""

from typing import cast

import numpy as np

from compound_survival.arrays import TINY, Floats, by_code, log, sum_by
from compound_survival.families import HazardFamily
from compound_survival.inference.likelihood.base import MOMENTS_TO_CELLS, SHAPE_STEP, shape_moments
from compound_survival.inference.likelihood.hazard import Baseline, Derivatives, HazardLikelihood
from compound_survival.inference.predictor import Predictor, Records
from compound_survival.inference.terms import Terms
from compound_survival.model.model import Model


class NamedLikelihood(HazardLikelihood):
    """Each term is a record. Derivatives in the shape are differences, so any family will do."""

    def __init__(self, model: Model, terms: Terms) -> None:
        super().__init__(model, terms)
        log_exposure = None
        if model.has("exposure slope"):
            exposure = terms.row_exposure
            log_exposure = np.where(exposure > 0, log(exposure) - model.mean_log_exposure, 0.0)
        rows = terms.covariates, terms.stratum, terms.groups
        records = Records(len(terms.time), terms.owner, terms.weights, *rows, None, log_exposure)
        self.predictor = Predictor(model, records, len(self.shape_basis()))
        self.record = np.flatnonzero(terms.events * terms.copies > 0)
        self.counts = (terms.events * terms.copies)[self.record]
        self._lower, self._upper = terms.lower[self.record], terms.upper[self.record]
        self._inexact = self._lower < self._upper
        self.censored = self._inexact & (not terms.recurrent)
        strata = terms.stratum if model.has("stratum shapes") else None
        self._rows = by_code(strata, len(model.shares))
        self._sets = by_code(None if strata is None else strata[self.record], len(model.shares))
        self._cached: tuple[bytes, Baseline] | None = None

    def baseline(self, x: Floats, step: float = 0.0) -> Baseline:
        """The baseline hazard's part in each term and failure, with the log shapes moved a step."""
        model, terms = self.model, self.terms
        shapes = model.log_shapes(x) + step
        if self._cached is not None and self._cached[0] == shapes.tobytes():
            return self._cached[1]
        exposure, logs = np.empty(len(terms.time)), np.empty(len(self.record))
        for shape, rows, sets in zip(shapes, self._rows, self._sets, strict=False):
            family = cast(HazardFamily, model.family.with_free(shape, model.typical))
            exposure[rows] = family.statistic(terms.time[rows])
            lower, upper, inexact = self._lower[sets], self._upper[sets], self._inexact[sets]
            logs[sets] = family.log_slope(upper)
            if inexact.any():
                rises = np.maximum(family.statistic(upper) - family.statistic(lower), TINY)
                logs[sets] = np.where(inexact, np.log(rises), logs[sets])
        found = Baseline(np.multiply(exposure, terms.copies, out=exposure), logs)
        self._cached = self._cached if step else (shapes.tobytes(), found)
        return found

    def derivatives(self, x: Floats, rates: Floats, slopes: Floats, bends: Floats) -> Derivatives:
        """The derivatives, with those in the shape written as three cells."""
        (exposure, logs), basis, failed = self.baseline(x), self.shape_basis(), self.record
        table = np.empty((len(basis), len(exposure)))
        table[0], cells = exposure, np.ones((1, 1))
        observed, curvature = slopes[None], bends[None]
        if len(basis) > 1:
            down, up = (self.baseline(x, step) for step in (-SHAPE_STEP, SHAPE_STEP))
            table[1], table[2] = shape_moments(down.exposure, exposure, up.exposure)
            first, second = shape_moments(down.log_hazard, logs, up.log_hazard)
            observed, cells = np.stack([slopes, slopes * first]), MOMENTS_TO_CELLS
            curvature = np.stack(
                [bends + 0 * first, bends * first, bends * first**2 - slopes * second]
            )
        table *= rates
        scores = -table[:2]
        for row, values in zip([*scores, *table], [*observed, *curvature], strict=True):
            row[failed] += values
        gradient = self.predictor.gradient(scores.T @ cells[:2], basis)
        return Derivatives(gradient, table.T @ cells, basis)

    def baseline_draws(self, x: Floats, errors: Floats) -> Floats:
        """Each term's cumulative hazard at the central shape, whose part `deviations` adds."""
        return self._exposure(x, 0.0)[:, None]

    def _exposure(self, x: Floats, step: float) -> Floats:
        exposure, logs = self.baseline(x, step)
        if (shares := self.shares_within(x)) is None:
            return exposure
        return exposure + sum_by(self.record, shares * np.exp(logs * self.censored), len(exposure))

    def deviations(self, x: Floats, errors: Floats) -> Floats:
        """The change in each owner's log exposure, taken as a parabola in the log shape."""
        found, moves = super().deviations(x, errors), self.model.log_shapes(errors).T
        if (step := np.abs(moves).max() / 2) < 1e-9:
            return found
        factors, records = self._evaluate(x).factors, self.predictor.records
        down, middle, up = (
            np.log(np.maximum(records.total(factors * self._exposure(x, s)), TINY))[:, None]
            for s in (-step, 0.0, step)
        )
        strata = np.zeros(len(self.weights), dtype=np.intp)
        if self.model.has("stratum shapes") and self.terms.stratum is not None:
            strata[self.terms.owners] = self.terms.stratum
        moves = moves[strata] / step
        return np.asarray(
            found + np.clip(moves * (up - down + moves * (up + down - 2 * middle)) / 2, -50, 50)
        )
