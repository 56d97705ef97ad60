"""Units' marginal posteriors and their atoms, against named distributions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from compound_survival import CompoundFitter, families
from compound_survival.posterior import Marginals

LEVELS = np.array([0.025, 0.3, 0.5, 0.9])
OWNER, CODE = np.array([2, 0, 1, 2]), np.array([0, 1, 1])
MEANS, SDS = np.array([-1.0, 0.5]), np.array([0.2, 0.5])
OFFSET, ERROR = np.array([0.1, 0.0, -0.3]), np.array([0.3, 0.05, 0.6])


def normal_histograms(link, error):
    """Marginals that are normal on the link scale, and each unit's true distribution."""
    edges, is_log = np.linspace(-6, 6, 2401), link == "log"
    own = stats.lognorm(SDS, scale=np.exp(MEANS)) if is_log else stats.norm(MEANS, SDS)
    family = families.Exponential() if is_log else families.Normal(1.0)
    cumulative = stats.norm.cdf(edges[1:], MEANS[:, None], SDS[:, None])
    marginals = Marginals(
        *(family, OWNER, CODE, family.to_link(own.mean()), own.var()),
        *(cumulative, edges[:-1], edges[1:], OFFSET, error, (-np.inf, np.inf)),
    )
    mean, sd = (
        (MEANS[CODE] + OFFSET)[OWNER],
        np.hypot(SDS[CODE], 0 if error is None else error)[OWNER],
    )
    return marginals, stats.lognorm(sd, scale=np.exp(mean)) if is_log else stats.norm(mean, sd)


@pytest.mark.parametrize("error", [None, ERROR], ids=["no error", "error"])
@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_normal_histogram_plus_a_normal_variate(link, error):
    marginals, exact = normal_histograms(link, error)
    assert_allclose(marginals.mean, exact.mean())
    assert_allclose(marginals.quantiles(LEVELS), exact.ppf(LEVELS[:, None]), atol=1e-3)
    for threshold in (0.05, 0.4, 1.3, 40.0):
        assert_allclose(marginals.above(threshold), exact.sf(threshold), atol=1e-3)
    # A rate's variance is right to first order in the error's.
    first_order = link == "log" and error is not None
    assert_allclose(marginals.variance, exact.var(), rtol=0.25 if first_order else 1e-9)


def test_nothing_lies_outside_the_limits():
    marginals, exact = normal_histograms("log", ERROR)
    limited = replace(marginals, limits=(np.log(0.5), np.log(1.5)))
    assert_allclose(limited.quantiles(LEVELS), exact.ppf(LEVELS[:, None]).clip(0.5, 1.5), atol=1e-3)
    assert_allclose([limited.above(0.4), limited.above(1.6)], [[1] * 4, [0] * 4])


@pytest.fixture(scope="module")
def totals():
    rng = np.random.default_rng(0)
    exposure = rng.lognormal(1, 1.5, 25)
    return rng.poisson(rng.gamma(1.5, 0.6, 25) * exposure), exposure


def posterior_of(fit):
    posterior = fit.results_._fit.rule.posterior
    return posterior, posterior.marginals.code[posterior.marginals.owner]


@pytest.mark.parametrize(("pairs", "error"), [(2, 0.02), (4, 0.003), (16, 0.0005)])
def test_atoms_keep_a_gammas_moments_and_nearly_its_survival(totals, pairs, error):
    fit, (events, exposure) = CompoundFitter(method="gamma").fit_counts(*totals), totals
    prior = 1 / fit.params_["frailty_variance"]
    shape, rate = prior + events, prior / fit.params_["prior_mean"] + exposure
    posterior, classes = posterior_of(fit)
    (theta,), (chances,) = posterior.central.atoms(classes, 1, pairs)
    assert min(theta.min(), chances.min()) >= 0
    moments = [np.vecdot(chances, theta**power) for power in range(3)]
    assert_allclose(moments, [shape**0, shape / rate, shape * (shape + 1) / rate**2], rtol=2e-3)
    for time in (0.3, 2.0):
        lasting = np.vecdot(chances, np.exp(-time * theta))
        assert_allclose(lasting, (1 + time / rate) ** -shape, atol=error)


def test_the_scenarios_atoms_average_to_the_marginals(totals):
    posterior, classes = posterior_of(CompoundFitter().fit_counts(*totals))
    theta, chances = posterior.drawn.atoms(classes, len(posterior.scenarios), 3)
    mean, square = (np.vecdot(chances, theta**power).mean(axis=0) for power in (1, 2))
    assert_allclose(mean, np.exp(posterior.marginals.centres[classes]), rtol=1e-3)
    assert_allclose(square - mean**2, posterior.marginals.variances[classes], rtol=0.01)


def test_units_that_never_fail_keep_an_atom_at_zero():
    rng = np.random.default_rng(1)
    events = rng.poisson(8 * (rng.random(200) < 0.4))
    fit = CompoundFitter(method="npmle").fit_counts(events, np.ones(200))
    posterior, classes = posterior_of(fit)
    (theta,), (chances,) = posterior.central.atoms(classes, 1, 2)
    assert_allclose(np.vecdot(chances, theta < 0.05), events == 0, atol=0.02)
