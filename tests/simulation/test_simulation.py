import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from compound_survival import families
from compound_survival.simulation import (
    modified_regret,
    oracle,
    regret,
    simulate_counts,
    simulate_fleet,
)

GAMMA = stats.gamma(2, scale=0.5)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        ("exponential", stats.expon(scale=0.5)),
        (families.Weibull(3), stats.weibull_min(3, scale=2 ** (-1 / 3))),
        (families.Gamma(3), stats.gamma(3, scale=0.5)),
        (families.Normal(4), stats.norm(2, 4)),
        (families.LogNormal(0.5), stats.lognorm(0.5, scale=np.exp(2))),
    ],
)
def test_lifetimes_follow_the_family(family, law):
    fleet = simulate_fleet(family, [2.0], 2000, seed=1)
    assert fleet["failed"].all()
    assert stats.kstest(fleet["duration"], law.cdf).pvalue > 0.01


def test_items_share_a_parameter_and_a_seed_repeats_the_fleet():
    options = {"masses": [9, 1], "censoring": 0.5, "items": 3, "seed": 2}
    fleet = simulate_fleet("exponential", [0, 6], 1000, **options)
    pd.testing.assert_frame_equal(fleet, simulate_fleet("exponential", [0, 6], 1000, **options))
    assert list(fleet) == ["unit", "duration", "failed", "truth"]
    assert (fleet.groupby("unit")["truth"].nunique() == 1).all()
    assert (fleet["failed"] == (fleet["duration"] < 0.5)).all()
    assert fleet["failed"].mean() == pytest.approx(0.1 * (1 - np.exp(-3)), abs=0.025)


@pytest.mark.parametrize("items", [1, 40])
def test_oracle_is_the_conjugate_mean(items):
    fleet = simulate_fleet("exponential", GAMMA, 600, censoring=stats.expon(), items=items, seed=3)
    fleet = fleet.sample(frac=1, random_state=0)
    totals = fleet.groupby("unit", sort=False).sum()
    expected = (2 + totals["failed"]) / (2 + totals["duration"])
    assert_allclose(oracle("exponential", GAMMA, fleet), expected, rtol=1e-7)


def test_oracle_for_counts_and_for_normal_means():
    counts = simulate_counts(GAMMA, stats.uniform(1, 5), 2000, seed=4)
    expected = (2 + counts["events"]) / (2 + counts["exposure"])
    assert_allclose(oracle("exponential", GAMMA, counts), expected, rtol=1e-6)
    assert counts["events"].sum() / counts["exposure"].sum() == pytest.approx(1, abs=0.06)
    fleet = simulate_fleet(families.Normal(1), stats.norm(), 200, seed=4)
    assert_allclose(oracle(families.Normal(1), stats.norm(), fleet), fleet["duration"] / 2, 1e-6)


class UpTo(families.Family):
    def log_density(self, t, theta):
        return stats.uniform.logpdf(t, 0, theta)

    def log_survival(self, t, theta):
        return stats.uniform.logsf(t, 0, theta)

    def draw(self, theta, rng):
        return rng.uniform(0, theta)

    def guess(self, t):
        return t


def test_oracle_for_a_discontinuous_likelihood():
    prior = stats.uniform(1, 2)
    fleet = simulate_fleet(UpTo(), prior, 1500, seed=5)
    least = np.maximum(fleet["duration"], 1)
    assert_allclose(oracle(UpTo(), prior, fleet), (3 - least) / np.log(3 / least), rtol=0.01)
    with pytest.raises(ValueError, match="impossible"):
        oracle(UpTo(), [0.5], fleet)


def test_discrete_distributions_equal_their_atoms():
    fleet = simulate_fleet("exponential", stats.randint(1, 4), 50, seed=6)
    expected = oracle("exponential", [1, 2, 3], fleet)
    assert_allclose(oracle("exponential", stats.randint(1, 4), fleet), expected)


def test_regrets_match_brute_force():
    fleet = simulate_fleet("exponential", GAMMA, 2000, censoring=2.0, seed=7)
    time, failed, theta = (fleet[name].to_numpy() for name in ("duration", "failed", "truth"))
    bayes = (2 + failed) / (2 + time)
    assert regret(1.0, "exponential", GAMMA, fleet) == pytest.approx(np.mean((1 - bayes) ** 2))
    best = special.softmax(np.outer(failed, np.log(theta)) - np.outer(time, theta), axis=1) @ theta
    expected = np.mean((bayes - theta) ** 2 - (best - theta) ** 2)
    assert modified_regret(bayes, "exponential", fleet) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate_fleet("weibull", GAMMA, 5), "known shape"),
        (lambda: simulate_fleet("exponential", [-1], 5), "prior reaches -1"),
        (lambda: simulate_fleet("exponential", "gamma", 5), "frozen SciPy"),
        (lambda: simulate_fleet("exponential", [0], 5), "never fail"),
        (lambda: simulate_fleet("exponential", GAMMA, 0), "n must be"),
        (lambda: simulate_fleet("exponential", [1, 2], 5, masses=[1]), "masses must"),
        (lambda: simulate_fleet("exponential", GAMMA, 5, masses=[1]), "masses go with"),
        (lambda: simulate_fleet("exponential", GAMMA, 5, censoring=[1, 2]), "or 5 times"),
        (lambda: simulate_fleet("exponential", GAMMA, 5, censoring=-1), "negative"),
        (lambda: simulate_counts(GAMMA, 2.0), "n is required"),
        (lambda: simulate_counts(GAMMA, [1, -1]), "negative"),
        (lambda: oracle("rayleigh", GAMMA, simulate_counts(GAMMA, [1])), "need the exponential"),
        (lambda: oracle("exponential", GAMMA, pd.DataFrame()), "lacks the columns"),
        (lambda: regret([1, 2], "exponential", GAMMA, simulate_counts(GAMMA, [1])), "one number"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
