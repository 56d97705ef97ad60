"""Fox's families under the methods that fit a prior, with and without censoring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from compound_survival import CompoundFitter, families, methods, simulation


class OwnPoisson(families.PowerSeries):
    def log_coefficient(self, x):
        return -special.gammaln(x + 1)

    def log_normaliser(self, theta):
        return -theta


MEANS, CHANCES = stats.beta(2, 4, scale=10), stats.beta(4, 4)
# The family, the true prior, the censoring, and SciPy's distribution of an observation.
CASES = {
    "poisson": (families.Poisson(), MEANS, stats.randint(1, 9), stats.poisson),
    "own series": (OwnPoisson(), MEANS, stats.randint(1, 9), stats.poisson),
    "geometric": (
        families.Geometric(),
        CHANCES,
        stats.randint(0, 9),
        lambda p: stats.geom(1 - p, loc=-1),
    ),
    "negative binomial": (
        families.NegativeBinomial(3),
        CHANCES,
        stats.randint(1, 15),
        lambda p: stats.nbinom(3, 1 - p),
    ),
    "uniform": (
        families.Uniform(),
        stats.gamma(5, scale=0.4),
        stats.expon(scale=3),
        lambda p: stats.uniform(0, p),
    ),
    "shift": (families.UniformShift(), stats.norm(0, 0.5), stats.norm(1, 1), stats.uniform),
    "gamma location": (
        families.GammaLocation(2),
        stats.norm(),
        stats.norm(3, 2),
        lambda p: stats.gamma(2, p),
    ),
}
every_case = pytest.mark.parametrize("case", CASES)


def fleet_of(case, n, censored=True):
    family, prior, censoring, _ = CASES[case]
    return simulation.simulate_fleet(
        family, prior, n, censoring=censoring if censored else None, seed=1968
    )


def likelihood(case, fleet, theta):
    truth, t = CASES[case][3](theta), fleet[["duration"]].to_numpy()
    density = truth.pmf(t) if hasattr(truth, "pmf") else truth.pdf(t)
    return np.where(fleet[["failed"]], density, truth.sf(t))


def em(table, steps):
    masses = np.full(table.shape[1], 1 / table.shape[1])
    for _ in range(steps):
        masses *= 1 / (table @ masses) @ table / len(table)
    return masses


@pytest.mark.parametrize("censored", [False, True])
@pytest.mark.parametrize(("method", "share"), [("auto", 0.05), ("npmle", 0.1)])
@every_case
def test_regret_is_a_small_share_of_the_oracles_risk(case, method, share, censored):
    family, prior, *_ = CASES[case]
    fleet = fleet_of(case, 2000, censored)
    table = CompoundFitter(family, method).fit("duration", "failed", data=fleet).estimates_
    best = simulation.oracle(family, prior, fleet).to_numpy()
    assert np.mean((table["estimate"] - best) ** 2) < share * np.mean((best - fleet["truth"]) ** 2)
    if method == "auto":
        assert 0.9 < fleet["truth"].between(table["lower"], table["upper"]).mean() < 0.99


@every_case
def test_npmle_is_the_bayes_rule_of_a_most_likely_prior(case):
    fleet = fleet_of(case, 300)
    fitter = CompoundFitter(CASES[case][0], "npmle").fit("duration", "failed", data=fleet)
    theta, mass = fitter.prior_[["estimate", "mass"]].to_numpy().T
    table = likelihood(case, fleet, theta)
    expected = table @ (mass * theta) / (table @ mass)
    assert_allclose(fitter.estimates_["estimate"], expected, atol=0.02 * expected.std())
    rival = likelihood(case, fleet, CASES[case][1].ppf(np.linspace(1e-4, 1 - 1e-4, 100)))
    assert np.log(table @ mass).sum() > np.log(rival @ em(rival, 500)).sum() - 0.5


@pytest.mark.parametrize("case", ["poisson", "uniform"])
def test_npmle_stays_near_the_data_when_the_largest_value_is_censored(case):
    fleet = fleet_of(case, 300)
    largest = fleet["duration"].nlargest(3)
    fleet.loc[largest.index, "failed"] = False
    fitter = CompoundFitter(CASES[case][0], "npmle").fit("duration", "failed", data=fleet)
    assert fitter.estimates_["estimate"].max() < 3 * largest.max()


def test_npmle_within_bounds_is_tuckers_plug_in():
    fleet = fleet_of("poisson", 500, censored=False)
    fitter = CompoundFitter("poisson", "npmle", bounds=(0, 5)).fit_counts(fleet["duration"])
    assert fitter.prior_["estimate"].max() <= 5 + 1e-9
    theta, x = np.linspace(0, 5, 101), np.arange(15)
    terms = stats.poisson.pmf(x[:, None], theta) * em(likelihood("poisson", fleet, theta), 5000)
    assert_allclose(fitter.predict_counts(x)["estimate"], terms @ theta / terms.sum(1), atol=0.05)


@pytest.mark.parametrize("method", ["auto", "npmle"])
@pytest.mark.parametrize("case", ["poisson", "geometric", "uniform", "shift", "gamma location"])
def test_a_new_unit_far_outside_the_data_gets_a_possible_estimate(case, method):
    family = CASES[case][0]
    fitter = CompoundFitter(family, method).fit("duration", "failed", data=fleet_of(case, 100))
    t = np.array([-40.0 if family.negative else 1, 60, 60])
    found = fitter.predict(t, [1, 1, 0])["estimate"].to_numpy()
    assert np.isfinite(family.log_density(t, found)[:2]).all()
    assert np.isfinite(family.log_survival(t, found)[2])


@pytest.mark.parametrize("limit", [np.inf, 5])
def test_the_joint_prior_uses_the_second_measurement(limit):
    rng = np.random.default_rng(5)
    theta = MEANS.rvs(3000, random_state=rng)
    x, y = rng.poisson(theta), rng.normal(2 * theta, 2)
    fleet = fleet_of("poisson", 3000).assign(duration=np.minimum(x, limit), failed=x <= limit)
    atoms = MEANS.ppf((np.arange(200) + 0.5) / 200)
    table = likelihood("poisson", fleet, atoms) * stats.norm.pdf(y[:, None], 2 * atoms, 2)
    best = table @ atoms / table.sum(1)
    fitter = CompoundFitter("poisson-normal", methods.JointNPMLE(sigma=2))
    found = fitter.fit("duration", "failed", data=fleet, nuisance=y).estimates_["estimate"]
    count_alone = simulation.oracle("poisson", MEANS, fleet).to_numpy()
    assert np.mean((found - best) ** 2) < 0.2 * np.mean((count_alone - best) ** 2)
    assert_allclose(fitter.predict("duration", "failed", data=fleet, nuisance=y)["estimate"], found)


def test_the_joint_prior_takes_weights_exposure_and_bounds():
    rng = np.random.default_rng(6)
    x, y, weights = rng.poisson(4, 80), rng.normal(size=80), rng.integers(0, 3, 80)

    def fit(bounds, *rows, **options):
        fitter = CompoundFitter("poisson-normal", methods.JointNPMLE(1), bounds=bounds)
        return fitter.fit_counts(*rows, **options).estimates_["estimate"].to_numpy()

    repeated = fit((0, 4), x.repeat(weights), nuisance=y.repeat(weights))
    weighted = fit((0, 0.4), x, np.full(80, 10), nuisance=y, weights=weights)
    assert_allclose(10 * weighted.repeat(weights), repeated)
    assert repeated.max() <= 4
    with pytest.raises(ValueError, match=r"bivariate family.*npmle"):
        CompoundFitter("poisson", methods.JointNPMLE(1)).fit_counts(x)
