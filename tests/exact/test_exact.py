"""The default method against the exact posterior, and that against closed forms."""

from unittest import mock

import numpy as np
import pytest
from scipy import integrate, stats

from compound_survival.model import kinds
from tests.exact import comparison, fleets
from tests.exact.problem import Problem
from tests.exact.quadrature import Quadrature, draws_by_quadrature

# In the units of `comparison`, with room for the noise of the engine's own sampler.
BOUNDS = {
    "estimates": 0.15,
    "lower ends": 0.15,
    "upper ends": 0.5,
    "shape": 0.35,
    "coefficients": 0.25,
    "standard errors": 0.16,
    "spreads": 0.5,
    "fleet's mean": 0.05,
    "fleet's lower": 0.15,
    "fleet's upper": 0.07,
    "units' means": 0.08,
    "units' ends": 0.25,
}


def solved(fleet, size):
    case = fleet(np.random.default_rng(1))
    return case, draws_by_quadrature(Problem.of(case.fitter), case.horizon, size)


@pytest.mark.parametrize(
    ("fleet", "size"),
    [
        (fleets.exponential_singles, 2048),
        (fleets.totals, 8192),
        (fleets.six_covariates, 16384),
        (fleets.selected_entry, 4096),
        (fleets.log_normal_batches, 2048),
        (fleets.whole_months, 2048),
    ],
)
def test_the_engine_is_near_the_exact_posterior(fleet, size):
    case, draws = solved(fleet, size)
    assert draws.effective > 500
    errors = comparison.errors(case, draws)
    assert not {k: errors[k] for k in errors.keys() & BOUNDS if not abs(errors[k]) < BOUNDS[k]}


def test_a_level_without_a_failure_has_a_lopsided_interval():
    case, draws = solved(fleets.a_level_without_a_failure, 16384)
    model = Problem.of(case.fitter).model
    exact = model.regression.coefficients(draws.parameters[:, model["coefficients"]])[:, 1]
    ends = case.fitter.coefficients_.loc["maker[T.c]", ["coef lower 95%", "coef upper 95%"]]
    assert ends.to_numpy() == pytest.approx(np.quantile(exact, comparison.LEVELS), rel=0.3)


def test_the_reference_matches_a_closed_form_where_units_are_alike():
    case = fleets.totals(np.random.default_rng(1))
    problem = Problem.of(case.fitter)
    with mock.patch.object(kinds, "kinds_for", return_value=kinds.kinds_for(True, 1.0)[:1]):
        draws = draws_by_quadrature(problem, case.horizon, 4096)
    # The level's prior is so wide that the rate's posterior is all but this gamma.
    rate = stats.gamma(problem.sample.events.sum(), scale=1 / problem.sample.time.sum())
    assert draws.estimates.mean() == pytest.approx(rate.mean(), rel=0.005)
    assert draws.estimates.std() == pytest.approx(rate.std(), rel=0.05)


@pytest.mark.parametrize("fleet", [fleets.selected_entry, fleets.whole_months])
def test_the_reference_likelihood_matches_adaptive_quadrature(fleet):
    problem = Problem.of(fleet(np.random.default_rng(1), units=15).fitter)
    exact, sample, age = Quadrature(problem), problem.sample, problem.model.family.age
    (kind,) = (kind for kind in exact.kinds if kind.name == "gamma")
    states = np.array([[0.5, 0.2, -0.3], [0.1, -0.4, 0.6]])
    masses, rates = exact.masses(kind, states), np.append(0, np.exp(exact.grid[1:]))

    def log_likelihood(log_shape, mean, variance):
        prior, shape = stats.gamma(mean**2 / variance, scale=variance / mean), np.exp(log_shape)
        theta = np.geomspace(*prior.ppf([1e-9, 1 - 1e-9]), 2001)
        lives = stats.weibull_min(shape, scale=age * (theta[:, None] * age) ** (-1 / shape))
        if sample.step:
            failing = lives.sf(sample.time - 1) - lives.sf(sample.time)
        else:
            failing = lives.pdf(sample.time)
        rows = np.where(sample.events > 0, failing, lives.sf(sample.time))

        def log_marginal(rows):
            units = np.exp(problem.by_unit(np.log(rows + 1e-300)))
            return np.log(integrate.simpson(units.T * prior.pdf(theta), x=theta)).sum()

        return log_marginal(rows) - (sample.selected and log_marginal(lives.sf(sample.entry)))

    means = masses @ rates
    expected = list(map(log_likelihood, states[:, 0], means, masses @ rates**2 - means**2))
    found = exact.joint(kind, states)[0] - exact.tail_penalty(exact.parameters(states), masses)
    assert np.diff(found) == pytest.approx(np.diff(expected), abs=1e-3)
