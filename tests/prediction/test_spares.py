"""Spares, draws and costs, against closed forms and simulation."""

import numpy as np
import pandas as pd
import pytest
from fleets import batches, width
from numpy.testing import assert_allclose
from scipy import stats

from compound_survival import CompoundFitter, Refusal
from compound_survival.prediction.distribution import Counts

KNOWN = [stats.binom(12, 0.7), stats.binom(1, 0.2), stats.poisson(3.3), stats.nbinom(2.5, 0.05)]


def counts_like(known):
    mean = np.array([[known.mean()]])
    return Counts(mean[0], mean, np.array([[known.var()]]), np.array([np.inf]))


@pytest.mark.parametrize("known", KNOWN)
def test_shortages_and_draws_are_those_of_the_named_distributions(known):
    counts, values = counts_like(known), np.arange(2000)
    for stock in (0, 1, known.ppf(0.9)):
        wanted = known.pmf(values) @ np.maximum(values - stock, 0)
        assert counts.shortage(np.array([stock])).item() == pytest.approx(wanted, abs=1e-4)
    draws = counts.draws(20_000, np.random.default_rng(0))
    assert np.abs((draws <= values).mean(axis=0) - known.cdf(values)).max() < 0.012


@pytest.fixture(scope="module")
def sure():
    """A constant rate of 0.1 that is all but known."""
    return CompoundFitter("exponential", "pooled").fit([10, 10], [1, 1], weights=[1e7, 1e7])


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_at_a_known_constant_rate_the_stock_is_poissons(sure, level):
    known, values = stats.poisson(30 * 0.1 * 8), np.arange(200)
    row = sure.spares(8, level, items=np.ones(30)).iloc[0]
    assert row["stock"] == known.ppf(level)
    assert row["expected"] == pytest.approx(known.mean(), 0.005)
    assert row["shortage"] == pytest.approx(
        known.pmf(values) @ (values - row["stock"]).clip(0), 0.08
    )
    lost = sure.spares(8, level, items=np.ones(30), after_failure="lost")
    assert lost["stock"].item() == stats.binom(30, -np.expm1(-0.8)).ppf(level)


def test_alpha_and_cost_match_the_binomial(sure):
    known = stats.binom(400, -np.expm1(-0.3))
    row = sure.forecast(3, items=np.ones(400), alpha=0.2, cost=25).iloc[0]
    assert_allclose(row[["lower", "upper"]].to_numpy(float), known.interval(0.8))
    assert_allclose(row.iloc[4:].to_numpy(float), 25 * row.iloc[:3].to_numpy(float))


@pytest.mark.parametrize("cumulative", [True, False])
def test_each_item_may_have_its_own_cost(sure, cumulative):
    costs = np.random.default_rng(0).lognormal(3, 1, 2000)
    chance = np.exp(-0.1 * (not cumulative)) - np.exp(-0.3)
    table = sure.forecast([1, 3], items=np.ones(2000), cost=costs, cumulative=cumulative)
    row, error = table.iloc[1], np.sqrt(chance * (1 - chance) * costs @ costs)
    assert row["cost"] == pytest.approx(chance * costs.sum(), 1e-3)
    assert row["cost_upper"] - row["cost_lower"] == pytest.approx(3.92 * error, 0.03)


def test_draws_agree_with_the_forecast_and_units_draws_add_up():
    fit = batches(0, lambda t: t**2, 4000).fit()
    row, draws = fit.forecast(0.5).iloc[0], fit.forecast_samples(0.5, 4000)
    assert_allclose(draws.quantile([0.025, 0.975]), row[["lower", "upper"]].to_numpy(float), 0.02)
    by_unit = fit.forecast_samples(0.5, 4000, by="unit")
    assert_allclose(by_unit.mean(), fit.forecast(0.5, by="unit")["expected"], 0.02)
    assert by_unit.sum(axis=1).std() == pytest.approx(width(row) / 3.92, 0.15)
    assert by_unit.sum(axis=1).var() > 1.5 * by_unit.var().sum()
    assert draws.equals(fit.forecast_samples(0.5, 4000))
    assert not draws.equals(fit.forecast_samples(0.5, 4000, seed=1))


def test_many_units_draws_still_vary_together():
    fit = batches(0, lambda t: t**2, 8000, units=2000, spread=0.1).fit()
    total = fit.forecast_samples(0.6, 500, by="unit").sum(axis=1)
    assert total.std() == pytest.approx(fit.forecast_samples(0.6, 500).std(), 0.2)


def test_replacing_adds_failures_though_few_have_been_seen():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        lives, end = rng.weibull(3, (40, 2)) * [1, 1.3], rng.uniform(0.3, 1, 40)
        mode = (1 + lives.argmin(axis=1)) * (lives.min(axis=1) < end)
        fit = CompoundFitter().fit(np.minimum(lives.min(axis=1), end), mode=mode)
        ratio = fit.spares(0.05)["expected"].item() / fit.forecast(0.05)["expected"].item()
        assert ratio == pytest.approx(1, abs=0.01)


def test_a_stock_lasts_about_as_often_as_it_should():
    lasted = []
    for seed in range(12):
        rng, unit = np.random.default_rng(seed), np.arange(1500) % 30
        rate, end = rng.gamma(4, 0.25, 30)[unit], rng.uniform(0.1, 1, 1500)
        life = np.sqrt(rng.exponential(size=1500) / rate)
        fit = CompoundFitter("weibull").fit(np.minimum(life, end), life < end, unit=unit)
        renewals = np.sqrt(rng.exponential(size=(5, 1500)) / rate).cumsum(axis=0)
        later = (life > end) * ((life + np.vstack([0 * life, renewals])) < end + 0.7).sum(axis=0)
        lasted += list(np.bincount(unit, later) <= fit.spares(0.7, 0.9, by="unit")["stock"])
    assert 0.88 < np.mean(lasted) < 0.96


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.spares(1, 95), "service_level must be between 0 and 1"),
        (lambda fit: fit.spares([1, 2]), "lead_time must be one positive time"),
        (lambda fit: fit.forecast(1, items=[1], alpha=5), "alpha must be between 0 and 1"),
        (lambda fit: fit.forecast(1, items=[1], cost=-1), "cost is negative"),
        (lambda fit: fit.forecast(1, items=[1], cost=[1, 2]), "cost has 2 rows"),
        (lambda fit: fit.forecast(1, items=[1], cost=pd.NA), "cost is missing"),
        (lambda fit: fit.forecast_samples(1, 0.5, items=[1]), "size must be a whole number"),
        (lambda fit: fit.forecast_samples(1, 10**9, items=[1]), "past the limit"),
    ],
)
def test_bad_arguments_are_refused(sure, ask, message):
    with pytest.raises(Refusal, match=message):
        ask(sure)
