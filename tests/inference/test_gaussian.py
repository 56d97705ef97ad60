"""The sparse normal distribution, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from compound_survival.inference.amplitudes import AmplitudePosterior
from compound_survival.inference.gaussian import Gaussian, Information, normal_scores
from compound_survival.inference.scenarios import evenly_ordered
from compound_survival.model.hyperpriors import Amplitude
from compound_survival.model.model import Block

COMMON = 4
DESIGNS = {"no groups": [], "one level": [9], "crossed": [7, 12, 5], "many": [150, 60]}


def regression(levels):
    """The posterior of a linear model with crossed random intercepts, and its covariance."""
    rng, rows = np.random.default_rng(0), 50 + 8 * sum(levels)
    columns = [np.ones((rows, 1)), rng.normal(1, 1, (rows, COMMON - 1)) * [1, 1e-3, 1e3]]
    design = np.hstack(
        columns + [np.eye(count)[rng.integers(count, size=rows)] for count in levels]
    )
    full, diagonal = design.T @ design, rng.uniform(1, 4, design.shape[1])
    random = sparse.csc_array(full[COMMON:, COMMON:]) if levels else None
    information = Information(full[:COMMON, :COMMON], full[COMMON:, :COMMON], random)
    blocks = [Block(1, 1.0, count=count) for count in levels]
    return Gaussian(information, diagonal, blocks), np.linalg.inv(full + np.diag(diagonal))


@pytest.mark.parametrize("design", DESIGNS)
def test_steps_and_variances(design):
    gaussian, covariance = regression(DESIGNS[design])
    gradient = np.random.default_rng(1).normal(size=len(covariance))
    assert_allclose(gaussian.solve(gradient), covariance @ gradient, rtol=1e-6)
    assert_allclose(gaussian.covariance, covariance[:COMMON, :COMMON], rtol=1e-6)
    assert_allclose(gaussian.with_random(gaussian.covariance), covariance[:COMMON], rtol=1e-6)
    errors = np.abs(gaussian.variances / np.diag(covariance) - 1)
    assert errors.mean() < (0.06 if design == "many" else 1e-8)
    assert errors.max() < 0.35


@pytest.mark.parametrize("design", DESIGNS)
def test_draws_have_the_exact_mean_and_covariance(design):
    gaussian, covariance = regression(DESIGNS[design])
    draws, sd = gaussian.draws(512), np.sqrt(np.diag(covariance))
    assert_allclose(draws[::2], -draws[1::2], atol=1e-12)
    assert_allclose((draws.T @ draws / 512 - covariance) / np.outer(sd, sd), 0, atol=1e-7)


def test_large_effects_do_not_drown_what_the_data_say_of_small_ones():
    # Each of 60 strata has a tiny effect, and holds 20 units with large ones.
    design = np.hstack([np.eye(60).repeat(20, axis=0), np.eye(1200)])
    full, diagonal = 10 * design.T @ design, np.repeat([1e4, 10.0], [60, 1200])
    information = Information(np.eye(1), np.zeros((1260, 1)), sparse.csc_array(full))
    blocks = [Block(1, 1.0, count=60), Block(1, 1.0, count=1200)]
    found = Gaussian(information, np.append(0, diagonal), blocks).variances[1:61]
    exact = np.diag(np.linalg.inv(full + np.diag(diagonal)))[:60]
    assert_allclose(1 / found - 1e4, 1 / exact - 1e4, rtol=0.01)


def test_a_saddle_counts_by_the_size_of_its_curvature():
    information = Information(np.diag([4.0, -25.0]), np.zeros((0, 2)))
    assert_allclose(Gaussian(information, np.zeros(2)).solve(np.ones(2)), [1 / 4, 1 / 25])


def test_scores_keep_their_variance_where_they_outnumber_the_draws():
    scores = normal_scores(16, 500)
    assert_allclose(scores.mean(axis=0), 0, atol=1e-12)
    assert_allclose(scores.var(axis=0), 1)
    assert_allclose(np.corrcoef(scores[:, :8].T), np.eye(8), atol=1e-12)


def test_every_leading_run_of_an_even_order_is_evenly_spread():
    order = evenly_ordered(64)
    for count in (2, 4, 8, 16, 32, 64):
        assert sorted(order[:count] // (64 // count)) == list(range(count))


@pytest.mark.parametrize("current", [0.1, 0.5, 2.0])
@pytest.mark.parametrize("true", [0.0, 0.6])
def test_an_amplitudes_posterior_is_that_of_the_normal_means_model(true, current):
    rng, prior = np.random.default_rng(2), Amplitude(0.5, chance_of_zero=0.3)
    noise = rng.uniform(0.2, 0.8, 25)
    seen = rng.normal(0, np.hypot(true, noise))
    variances = 1 / (noise**-2 + current**-2)
    found = AmplitudePosterior.of(prior, current, variances * seen / noise**2, variances)
    values = np.append(0, np.arange(0.0005, 6, 0.001))
    masses = np.append(0.3, 0.7 * stats.expon.pdf(values[1:], scale=0.5) * 0.001)
    masses *= stats.norm.pdf(seen, 0, np.hypot(values[:, None], noise)).prod(axis=1)
    masses /= masses.sum()
    assert found.chances[0] == pytest.approx(masses[0], abs=0.02)
    assert found.chances @ found.values == pytest.approx(masses @ values, abs=0.01)
    upper = values[np.searchsorted(masses.cumsum(), 0.9)]
    assert found.quantiles(np.array([0.9])).item() == pytest.approx(upper, rel=0.15)
