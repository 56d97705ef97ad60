"""Hazard families, in which two totals hold all that a unit's rows say about its θ."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints, sum_by
from compound_survival.families import HazardFamily
from compound_survival.priors.classes import Classes, Peaks
from compound_survival.priors.likelihood.base import Curves, Likelihood
from compound_survival.priors.model import Model, by_stratum
from compound_survival.sample import Sample


@dataclass(frozen=True, eq=False)
class HazardCurves(Curves):
    """constant + events·log θ − exposure·θ."""

    events: Floats
    exposure: Floats
    constant: Floats

    def __call__(self, x: Floats) -> Floats:
        """A table of classes × points on the link scale."""
        terms = np.column_stack([self.constant, self.events, self.exposure])
        return np.asarray(terms @ np.stack([np.ones(len(x)), x, -np.exp(x)]))

    @cached_property
    def peaks(self) -> Peaks:
        """Where the curves peak, with half a failure added so that every curve does."""
        least = self.exposure.min(where=self.exposure > 0, initial=self.exposure.max() or 1.0)
        count = self.events + 0.5
        position = np.log(count / np.maximum(self.exposure, least))
        return Peaks(position, 1 / np.sqrt(count), self.events > 0)

    def level(self, weights: Floats, variance: float) -> float:
        """The log mean of the best gamma prior of this variance. At zero, the log pooled rate."""
        level = np.log(weights @ self.events / max(float(weights @ self.exposure), TINY))
        real, gain = np.maximum(weights, 0.0), 1 + variance * self.events
        for _ in range(40 if variance else 0):
            expected = np.exp(level) * self.exposure
            damping = 1 / (1 + variance * expected)
            step = (
                weights
                @ ((self.events - expected) * damping)
                / (real @ (gain * expected * damping**2))
            )
            level += np.clip(step, -1, 1)
            if abs(step) < 1e-10:
                break
        return float(level)


class HazardLikelihood(Likelihood):
    """Exposure is time at risk as measured by the baseline hazard, times the covariates' effect."""

    def __init__(self, model: Model, sample: Sample) -> None:
        super().__init__(model, sample)
        terms, strata = self.terms, len(model.shares)
        self.events = terms.total(terms.events)
        self._rows = by_stratum(terms.stratum, strata)
        self._failed = np.flatnonzero(terms.events * terms.copies > 0)
        self._failure_ages = terms.time[self._failed]
        self._failure_owner = terms.owners(self._failed)
        self._failure_counts = (terms.events * terms.copies)[self._failed]
        self._failure_weights = self._failure_counts * terms.weights[self._failure_owner]
        stratum = None if terms.stratum is None else terms.stratum[self._failed]
        self._failure_rows = by_stratum(stratum, strata)
        self._tallied: tuple[Classes, Ints, Floats, Floats] | None = None
        self._last: tuple[bytes, tuple[Floats, Floats, Floats | None, Floats]] | None = None

    def _evaluate(self, shared: Floats) -> tuple[Floats, Floats, Floats | None, Floats]:
        """Each owner's exposure, each failure's log hazard, each term's factor and exposure."""
        if self._last is not None and self._last[0] == shared.tobytes():
            return self._last[1]
        terms = self.terms
        exposure, log_hazard = np.empty(len(terms.time)), np.empty(len(self._failed))
        families = cast(list[HazardFamily], self.model.families(shared))
        for family, rows, failures in zip(families, self._rows, self._failure_rows, strict=True):
            exposure[rows] = family.statistic(terms.time[rows])
            log_hazard[failures] = family.log_slope(self._failure_ages[failures])
        factors = self.model.effects(shared, terms.covariates, terms.stratum)
        if factors is not None:
            log_hazard += factors[self._failed]
            exposure *= np.exp(np.minimum(factors, 200.0, out=factors), out=factors)
        totals = exposure if terms.owner is None else np.maximum(terms.total(exposure), 0.0)
        self._last = shared.tobytes(), (totals, log_hazard, factors, exposure)
        return self._last[1]

    def exposure(self, shared: Floats) -> Floats:
        """Each owner's exposure."""
        return self._evaluate(shared)[0]

    def constant(self, shared: Floats) -> float:
        """The part of the whole log-likelihood that has no θ in it."""
        return float(self._failure_weights @ self._evaluate(shared)[1])

    def gradient(self, shared: Floats, rates: Floats) -> Floats:
        """The gradient in `shared` of the constant less Σ weight·rate·exposure."""
        model, terms = self.model, self.terms
        if not model.size:
            return np.zeros(0)
        _, _, factors, exposure = self._evaluate(shared)
        pull, parts = terms.spread(rates * terms.weights), []
        family = cast(HazardFamily, model.family)
        if family.n_free:
            scaled = pull if factors is None else pull * factors
            for free, rows, at in zip(
                model.free(shared), self._rows, self._failure_rows, strict=True
            ):
                failures = self._failure_ages[at], self._failure_weights[at]
                exits = terms.time[rows], scaled[rows]
                parts.append(family.shape_score(free, model.typical, failures, exits))
        if model.n_effects:
            residuals = -pull * exposure
            residuals[self._failed] += self._failure_weights
            parts.append(model.effect_gradient(residuals, terms.covariates, terms.stratum))
        return np.concatenate(parts)

    def unit_peaks(self, shared: Floats) -> Peaks:
        """Where each unit's curve peaks, measured from the pooled rate."""
        exposure, weights = self.exposure(shared), np.maximum(self.terms.weights, 0.0)
        expected = exposure * ((weights @ self.events + 0.5) / (weights @ exposure or 1.0))
        return HazardCurves(self.events, expected, exposure).peaks

    def curves(self, classes: Classes, shared: Floats) -> HazardCurves:
        """The average curve of each class."""
        exposure, log_hazard = self._evaluate(shared)[:2]
        if self._tallied is None or self._tallied[0] is not classes:
            say = self._failure_counts * classes.share[self._failure_owner]
            code = classes.code[self._failure_owner]
            self._tallied = classes, code, say, sum_by(code, say, len(classes))
        _, code, say, events = self._tallied
        constant = sum_by(code, say * log_hazard, len(classes))
        return HazardCurves(events, classes.average(exposure), constant)

    def alone(self, shared: Floats) -> Floats:
        """Each unit's failures over its exposure."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.events / self.exposure(shared))[: self.terms.n_units]

    def pooled(self, shared: Floats) -> float:
        """All the failures over all the exposure."""
        weights = self.terms.weights
        with np.errstate(divide="ignore"):
            return float(weights @ self.events / (weights @ self.exposure(shared)))
