"""The best fit with a one-component prior: gamma frailty, its normal twin, or one pooled θ."""

from dataclasses import dataclass

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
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
    return _fit(sample, Search(model, pooled, penalised))


def _fit(sample: Sample, search: Search) -> Reference:
    start, covariance = search.start(np.nan), search.rough_covariance(sample)
    is_hazard = isinstance(search.model.family, HazardFamily)
    if (stride := len(sample) // _PILOT_ROWS) > 2 and (is_hazard or search.model.n_effects):
        # A small share of the data gets near the answer, and learns the curvature, almost free.
        many = sample.n_units > 200 * stride
        keys = sample.unit_codes if many else np.arange(len(sample))
        pilot = sample.select(np.flatnonzero(keys % stride == 0))
        if pilot.n_failures >= 200:
            rough = _fit(pilot, search)
            start, covariance = rough.point, rough.covariance / stride + (not many) * covariance
    return (_fit_hazard if is_hazard else _fit_general)(sample, search, start, covariance)


def _fit_hazard(sample: Sample, search: Search, start: Floats, covariance: Floats) -> Reference:
    likelihood, zero = HazardLikelihood(search.model, sample), np.zeros(search.model.size)
    if np.isnan(start[0]):
        if not 0 < (rate := likelihood.pooled(zero)) < np.inf:
            raise Refusal("The rows hold no time at risk, so there is no rate to estimate")
        start = search.start(np.log(rate))
    return Reference(
        likelihood, *search.maximise(gamma_marginal(likelihood), start, covariance, zero)
    )


def _fit_general(sample: Sample, search: Search, point: Floats, covariance: Floats) -> Reference:
    """A grid suits only shapes near those it was made for, so the search moves in stages."""
    model = search.model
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
