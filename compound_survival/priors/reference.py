"""The best fit with a one-component prior: gamma frailty, its normal twin, or one pooled θ."""

from dataclasses import dataclass, replace

import numpy as np

from compound_survival.arrays import Floats, compact
from compound_survival.families import HazardFamily
from compound_survival.priors.likelihood import GeneralLikelihood, HazardLikelihood, Likelihood
from compound_survival.priors.marginal import gamma_marginal, grid_marginal
from compound_survival.priors.model import Model
from compound_survival.priors.search import WIDEST, Search
from compound_survival.sample import Sample

_PILOT_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Reference:
    """A fit and its normal approximation.

    Attributes
    ----------
    point, covariance
        Of the prior's mode and spread on the link scale, then the shared parameters.
    """

    likelihood: Likelihood
    point: Floats
    covariance: Floats
    log_likelihood: float

    @property
    def level(self) -> float:
        """The prior's mode on the link scale. For a gamma, that is the log of its mean."""
        return float(self.point[0])

    @property
    def spread(self) -> float:
        """The normal's standard deviation, or the gamma's coefficient of variation."""
        return abs(float(self.point[1]))

    @property
    def shared(self) -> Floats:
        """The shapes and effects."""
        return self.point[2:]

    def levels(self, shared: Floats) -> Floats:
        """The best level for each row of shared parameters, up to a constant."""
        likelihood, full = self.likelihood, self.covariance
        if not isinstance(likelihood, HazardLikelihood) or likelihood.sample.n_failures > 2000:
            return np.asarray(shared @ np.linalg.solve(full[2:, 2:], full[2:, 0]))
        # With few failures, the errors are too large for a straight line.
        classes = likelihood.classes(self.shared, 0.2, 300, rough=True)
        curves = (likelihood.curves(classes, point) for point in shared)
        return np.array([own.level(classes.weights, self.spread**2) for own in curves])


def fit_reference(
    sample: Sample, model: Model, *, pooled: bool = False, penalised: bool = False
) -> Reference:
    """Maximise the likelihood or, if `penalised`, the posterior under mild priors."""
    search = Search(model, pooled, penalised)
    if isinstance(model.family, HazardFamily):
        return _fit_hazard(sample, search)
    return _fit_general(sample, search)


def _fit_hazard(sample: Sample, search: Search) -> Reference:
    likelihood, zero = HazardLikelihood(search.model, sample), np.zeros(search.model.size)
    exposure = float(likelihood.terms.weights @ likelihood.exposure(zero))
    if exposure <= 0:
        raise ValueError("The rows hold no time at risk, so there is no rate to estimate.")
    start = search.start(np.log(sample.n_failures / exposure))
    covariance = search.rough_covariance(sample)
    if (stride := len(sample) // _PILOT_ROWS) > 2:
        # A small share of the data gets near the answer, and learns the curvature, almost free.
        keys = sample.unit_codes if sample.n_units > 200 * stride else np.arange(len(sample))
        pilot = _thinned(sample, keys % stride == 0)
        if pilot.n_failures >= 200:
            rough = _fit_hazard(pilot, search)
            start, covariance = rough.point, rough.covariance / stride
            if sample.n_units <= 200 * stride:
                covariance = covariance + search.rough_covariance(sample)
    return Reference(
        likelihood, *search.maximise(gamma_marginal(likelihood), start, covariance, zero)
    )


def _thinned(sample: Sample, kept: np.ndarray) -> Sample:
    pilot = sample.take(np.flatnonzero(kept))
    if pilot.unit is None or pilot.labels is None:
        return pilot
    codes, count = compact(pilot.unit)
    return replace(pilot, unit=codes, labels=pilot.labels[:count])


def _fit_general(sample: Sample, search: Search) -> Reference:
    """A grid suits only shapes near those it was made for, so the search moves in stages."""
    model = search.model
    point, covariance = search.start(np.nan), search.rough_covariance(sample)
    reach = np.where(np.arange(model.size) < model.n_shapes, 0.7, WIDEST)
    for _ in range(30):
        near = point[2:]
        likelihood = GeneralLikelihood(model, sample, near)
        objective, level = grid_marginal(likelihood, point, search.pooled)
        point = np.append(level, point[1:])
        point, covariance, value = search.maximise(objective, point, covariance, near, reach)
        settled = np.abs(point[2:] - near).max(initial=0.0) < 0.5
        if settled or np.abs(model.free(point[2:])).max(initial=0.0) > 2 * WIDEST:
            break
    return Reference(likelihood, point, covariance, value)
