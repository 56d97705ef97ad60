"""The continuous exponential families against SciPy, at ordinary and extreme scales of time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from compound_survival import families
from compound_survival.errors import Refusal
from compound_survival.sample import read_counts, read_lifetimes


class Maxwell(families.ExponentialFamily):
    def statistic(self, t):
        return t**2

    def log_carrier(self, x):
        return np.log(x) / 2


class LogLogisticBaseline(families.HazardFamily):
    def baseline(self, t):
        return np.log1p((t / self.age) ** 2)


def hazard(kind, *shape):
    return lambda s: kind(*shape, reference_age=s)


# Each case gives, for the time scale s: the family, its θ at a level v, and SciPy's equivalent.
def rate(s, v):
    return v / s


CASES = {
    "exponential": (hazard(families.Exponential), rate, lambda s, v: stats.expon(0, s / v)),
    "weibull": (
        hazard(families.Weibull, 0.6),
        rate,
        lambda s, v: stats.weibull_min(0.6, 0, s * v ** (-1 / 0.6)),
    ),
    "rayleigh": (
        hazard(families.Rayleigh),
        rate,
        lambda s, v: stats.rayleigh(0, s / (2 * v) ** 0.5),
    ),
    "gompertz": (
        lambda s: families.Gompertz(0.7 / s, reference_age=s),
        rate,
        lambda s, v: stats.gompertz(v / np.expm1(0.7), 0, s / 0.7),
    ),
    "pareto": (
        lambda s: families.Pareto(s / 50, reference_age=s),
        rate,
        lambda s, v: stats.pareto(v / np.log(50), 0, s / 50),
    ),
    "own hazard": (
        hazard(LogLogisticBaseline),
        rate,
        lambda s, v: stats.burr12(2, v / np.log(2), 0, s),
    ),
    "gamma": (lambda s: families.Gamma(2.5), rate, lambda s, v: stats.gamma(2.5, 0, s / v)),
    "normal": (families.Normal, lambda s, v: s * v, lambda s, v: stats.norm(s * v, s)),
    "lognormal": (
        lambda s: families.LogNormal(0.6),
        lambda s, v: np.log(s * v),
        lambda s, v: stats.lognorm(0.6, 0, s * v),
    ),
    "own family": (
        lambda s: Maxwell(),
        lambda s, v: v / s**2,
        lambda s, v: stats.maxwell(0, s / (2 * v) ** 0.5),
    ),
}
LEVELS = np.array([0.3, 1.0, 4.0])
every_case = pytest.mark.parametrize("case", CASES)
every_scale = pytest.mark.parametrize("s", [1e-6, 1.0, 1e9])


@every_scale
@every_case
def test_likelihoods_match_scipy(case, s):
    family, theta, scipy = CASES[case]
    t, failed = s * np.geomspace(0.03, 6, 24), np.arange(24) % 2 == 0
    truth = scipy(s, LEVELS)
    expected = np.where(failed[:, None], truth.logpdf(t[:, None]), truth.logsf(t[:, None]))
    table = family(s).log_likelihood(t, failed, theta(s, LEVELS))
    assert_allclose(table, expected, rtol=1e-7, atol=1e-7)


@every_scale
@every_case
def test_the_exponential_form_gives_the_same_distribution(case, s):
    family, theta, scipy = CASES[case]
    family, t = family(s), s * np.geomspace(0.03, 6, 9)[:, None]
    x, eta = family.statistic(t), family.to_natural(theta(s, LEVELS))
    density = family.log_normaliser(eta) + eta * x + family.log_carrier(x) + family.log_slope(t)
    survival = family.log_normaliser(eta) + family.log_tail(x, eta)
    assert_allclose(density, scipy(s, LEVELS).logpdf(t), rtol=1e-7, atol=1e-7)
    assert_allclose(survival, scipy(s, LEVELS).logsf(t), rtol=1e-7, atol=1e-7)
    assert_allclose(family.from_natural(eta), theta(s, LEVELS))


@every_scale
@every_case
def test_draws_follow_the_distribution(case, s):
    family, theta, scipy = CASES[case]
    draws = family(s).draw(np.full(300, theta(s, 2.0)), np.random.default_rng(0))
    assert stats.kstest(draws, scipy(s, 2.0).cdf).pvalue > 0.01


@every_scale
@pytest.mark.parametrize("case", [name for name in CASES if name != "own family"])
def test_the_guess_is_the_most_likely_parameter(case, s):
    family, t = CASES[case][0](s), s * np.array([[0.2], [3.0]])
    around = family.guess(t) * np.array([0.99, 1, 1.01])
    assert (family.log_density(t, around).argmax(axis=1) == 1).all()


@every_scale
@pytest.mark.parametrize("case", ["gamma", "normal", "lognormal"])
def test_a_covariate_effect_moves_the_parameter_on_its_link(case, s):
    family, theta, _ = CASES[case]
    family, theta, t = family(s), theta(s, LEVELS), s * np.array([[0.4], [2.0]])
    effect = np.array(0.5 * s if case == "normal" else 0.5)
    moved = family.from_link(family.to_link(theta) + effect)
    plain, log_jacobian = family.remove_effect(t, effect)
    assert_allclose(family.log_density(plain, theta) + log_jacobian, family.log_density(t, moved))


def test_gamma_survival_stays_exact_where_scipy_underflows():
    z = np.array([800.0, 1e9])
    assert_allclose(families.Gamma(2).log_survival(z, np.ones(1)), np.log1p(z) - z)


def own_gamma(shape, start=0.0):
    class OwnGamma(families.ExponentialFamily):
        lower = start

        def statistic(self, t):
            return t

        def log_carrier(self, x):
            return (shape - 1) * np.log(x - start)

    return OwnGamma()


def own_normal(sigma):
    class OwnNormal(families.ExponentialFamily):
        lower, link, negative = -np.inf, "identity", True

        def statistic(self, t):
            return t

        def log_carrier(self, x):
            return -((x / sigma) ** 2) / 2

        def to_natural(self, theta):
            return theta / sigma**2

    return OwnNormal()


@pytest.mark.parametrize(
    ("family", "theta", "exact"),
    [
        *(
            (own_gamma(shape), theta, stats.gamma(shape, scale=1 / theta))
            for shape in (0.001, 0.02, 200, 1e6)
            for theta in (1e-9, 1e9)
        ),
        *((own_gamma(shape, 5.0), 1.0, stats.gamma(shape, 5)) for shape in (0.1, 1e4)),
        *(
            (own_normal(sigma), sigmas * sigma, stats.norm(sigmas * sigma, sigma))
            for sigma in (1e-6, 1e3, 1e9)
            for sigmas in (0, 1e3)
        ),
    ],
)
def test_a_users_family_may_have_a_pole_or_a_spike(family, theta, exact):
    t = exact.isf([1e-12, 1e-3, 0.1, 0.5, 0.9, 0.999])
    assert_allclose(family.log_survival(t, np.array([theta])), exact.logsf(t), atol=1e-5)


def test_a_density_that_cannot_be_integrated_is_refused():
    class Jagged(Maxwell):
        def log_carrier(self, x):
            return np.floor(50 * x) % 2

    for family in (own_gamma(-0.5), Jagged()):
        with pytest.raises(Refusal, match="cannot be integrated at θ = 1;"):
            family.log_survival(np.ones(1), np.ones(1))


def test_a_draw_that_is_not_found_is_refused():
    class Bounded(Maxwell):
        def statistic(self, t):
            return np.tanh(t) / 1000

    with pytest.raises(Refusal, match="cannot be integrated"):
        Bounded().draw(np.ones(3), np.random.default_rng(0))


def test_a_failure_at_age_zero_moves_to_half_the_smallest_age():
    sample = read_lifetimes([0, 0, 4, 1], [1, 0, 0, 1], weights=[1, 1, 1, 0])
    assert list(families.Weibull().prepare(sample).time) == [2, 0, 4, 1]
    assert families.Exponential().prepare(sample) is sample


def test_the_reference_age_is_the_median_age_at_failure():
    sample = read_lifetimes([1, 2, 3, 50], [1, 1, 1, 0], weights=[1, 1, 5, 9])
    assert families.Weibull().adapted(sample).reference_age == 3
    assert families.Weibull().adapted(sample, 10).reference_age == 10


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: families.Weibull(shape=0), "shape must be a positive"),
        (lambda: families.Normal(sigma=np.nan), "sigma must be a positive"),
        (lambda: families.resolve("wiebull"), "unknown.*weibull"),
        (lambda: families.Weibull().prepare(read_counts([1])), "use the exponential"),
        (lambda: families.Pareto(2).prepare(read_lifetimes([1, 3])), "rows 0.*before its scale"),
        (lambda: families.Gamma().prepare(read_lifetimes([0, 0])), "Every duration is zero"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
