import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from compound_survival import families
from compound_survival.sample import read_counts, read_lifetimes


class OwnPoisson(families.PowerSeries):
    def log_coefficient(self, x):
        return -special.gammaln(x + 1)

    def log_normaliser(self, theta):
        return -theta


class ShiftedLogarithmic(families.PowerSeries):
    link = "logit"

    def log_coefficient(self, x):
        return -np.log1p(x)

    def log_normaliser(self, theta):
        return np.log(-theta / np.log1p(-theta))


MEANS, CHANCES = np.array([0.2, 3.0, 20.0]), np.array([0.05, 0.5, 0.9])
COUNTS = [
    (families.Poisson(), MEANS, stats.poisson),
    (families.PoissonNormal(), MEANS, stats.poisson),
    (OwnPoisson(), MEANS, stats.poisson),
    (families.Geometric(), CHANCES, lambda p: stats.geom(1 - p, loc=-1)),
    (families.NegativeBinomial(2.5), CHANCES, lambda p: stats.nbinom(2.5, 1 - p)),
    (ShiftedLogarithmic(), CHANCES, lambda p: stats.logser(p, loc=-1)),
]
CONTINUOUS = [
    (families.Uniform(), MEANS, lambda p: stats.uniform(0, p)),
    (families.UniformShift(2.5), MEANS - 1, lambda p: stats.uniform(p, 2.5)),
    (families.GammaLocation(1, 3), MEANS - 1, lambda p: stats.gamma(1, p, 3)),
    (families.GammaLocation(2.5, 0.5), MEANS - 1, lambda p: stats.gamma(2.5, p, 0.5)),
]


@pytest.mark.parametrize(("family", "theta", "scipy"), COUNTS)
def test_counts_match_scipy(family, theta, scipy):
    x = np.arange(60.0)[:, None]
    assert_allclose(family.log_density(x, theta), scipy(theta).logpmf(x), atol=1e-10)
    assert_allclose(family.ratio(x) * scipy(0.5).pmf(x + 1) / scipy(0.5).pmf(x), 0.5)
    terms = scipy(theta).pmf(np.arange(1.0, 1000)[:, None])
    tails = np.cumsum(terms[::-1], axis=0)[::-1][:60]
    assert_allclose(family.log_survival(x, theta), np.log(tails), atol=1e-6)
    assert_allclose(family.log_survival(x + 0.5, theta), np.log(tails), atol=1e-6)
    assert_allclose(family.log_survival(np.array([-1.0]), theta), 0, atol=1e-12)
    assert_allclose(scipy(family.guess(x)).mean(), x + 0.5, rtol=1e-3)


def test_a_count_far_in_the_tail_keeps_a_finite_likelihood():
    exact = special.logsumexp(stats.poisson.logpmf(np.arange(501, 600), 2.0))
    tail = families.Poisson().log_survival(np.array([500.0]), np.array([2.0]))
    assert_allclose(tail, exact, atol=1e-6)


@pytest.mark.parametrize(("family", "theta", "scipy"), CONTINUOUS)
def test_continuous_families_match_scipy(family, theta, scipy):
    t = np.linspace(0.013, 25, 70)[:, None]
    assert_allclose(family.log_density(t, theta), scipy(theta).logpdf(t), atol=1e-10)
    assert_allclose(family.log_survival(t, theta), scipy(theta).logsf(t), atol=1e-10)
    assert np.isfinite(family.log_density(t, family.guess(t))).all()


@pytest.mark.parametrize(("family", "theta", "scipy"), COUNTS + CONTINUOUS)
def test_draws_follow_the_distribution(family, theta, scipy):
    draws = family.draw(np.full(20_000, theta[1]), np.random.default_rng(0))
    points = np.quantile(draws, [0.1, 0.5, 0.9], method="lower")
    assert_allclose((draws[:, None] <= points).mean(0), scipy(theta[1]).cdf(points), atol=0.012)


def test_totals_become_observed_counts_except_for_the_poisson():
    totals = read_counts([0, 3, 1], [2, 2, 2])
    prepared = families.Geometric().prepare(totals)
    assert (prepared.has_ages, list(prepared.time)) == (True, [0, 3, 1])
    assert prepared.failed.all()
    assert families.Poisson().prepare(totals) is totals


@pytest.mark.parametrize(
    ("family", "sample", "message"),
    [
        (families.Geometric(), read_counts([0, 3], [1, 2]), "exponential"),
        (families.Poisson(), read_lifetimes([1, 2.5]), "whole numbers"),
        (families.Poisson(), read_lifetimes([1, 3], entry=[0, 1]), "no entry"),
        (families.PoissonNormal(), read_counts([0, 3]), "pass nuisance"),
        (families.GammaLocation(), read_lifetimes([1, 2.5]), "shape="),
        (families.Uniform(), read_counts([0, 3]), "Totals"),
    ],
)
def test_data_outside_a_family_are_refused(family, sample, message):
    with pytest.raises(ValueError, match=message):
        family.prepare(sample)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (families.UniformShift, {"width": 0}),
        (families.GammaLocation, {"shape": 0.5}),
        (families.GammaLocation, {"scale": None}),
        (families.NegativeBinomial, {"shape": -1}),
    ],
)
def test_bad_settings_are_refused(kind, settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        kind(**settings)
