"""Each source of doubt reaches the intervals, at its right size."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from fleets import batches, covers, forecast, width
from numpy.testing import assert_allclose
from scipy import stats

from compound_survival import CompoundFitter

METHODS = ["auto", "gamma", "pooled", "npmle"]


def log_width(table):
    return np.log(table["upper"] / table["lower"])


@pytest.mark.parametrize("method", METHODS)
def test_a_coefficients_error_reaches_a_forecast_far_from_the_average_load(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"load": rng.normal(size=600), "unit": np.arange(600) % 5})
    table["age"] = rng.exponential(size=600) * np.exp(-0.3 * table["load"])
    design = sm.add_constant(table["load"])
    theirs = sm.GLM(np.ones(600), design, sm.families.Poisson(), exposure=table["age"]).fit()
    fit = CompoundFitter("exponential", method).fit("age", data=table, unit="unit", formula="load")
    items = pd.DataFrame({"unit": range(5), "age": 0.0, "load": 6.0, "count": 10**6})
    row = forecast(fit, 1e-3, items=items)
    wanted = np.exp(theirs.t_test([1, 6]).conf_int()[0]) * 5000
    assert_allclose([row["lower"], row["upper"]], wanted, rtol=0.08)


@pytest.mark.parametrize("method", METHODS)
def test_a_shapes_error_reaches_a_forecast_far_from_the_data(method):
    life = np.random.default_rng(1).weibull(2, 400)
    fit = CompoundFitter("weibull", method).fit(life, unit=np.arange(400) % 4)
    items = pd.DataFrame({"unit": range(4), "age": 0.0, "count": 10**10})
    # The variance of a complete sample's fitted log cumulative hazard, where that is w.
    w = fit.params_["shape"] * np.log(1e-3)
    error = np.sqrt((1.1087 - 0.514 * w + 0.6079 * w**2) / 400)
    assert log_width(forecast(fit, 1e-3, items=items)) == pytest.approx(3.92 * error, rel=0.12)


@pytest.mark.parametrize("method", ["auto", "gamma"])
def test_the_error_of_a_units_covariate_reaches_its_interval(method):
    """With a thousand failures a unit, nearly all the doubt about its risk is the coefficient's."""
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"load": np.linspace(-2, 2, 41)})
    table["count"] = rng.poisson(1000 * rng.gamma(10, 0.1, 41))
    fit = CompoundFitter(method=method).fit_counts("count", data=table, formula="load")
    errors = np.hypot(table["count"] ** -0.5, table["load"] * fit.coefficients_["se(coef)"].item())
    assert_allclose(log_width(fit.estimates_), 3.92 * errors, rtol=0.15)


@pytest.mark.parametrize("method", ["auto", "gamma"])
def test_the_units_own_doubt_reaches_the_fleets_forecast(method):
    rng = np.random.default_rng(3)
    counts = rng.poisson(50 * rng.gamma(2, 0.5, 40))
    fit = CompoundFitter(method=method).fit_counts(counts, np.ones(40))
    row = forecast(fit, 20, exposure=np.ones(40))
    wanted = stats.nbinom(counts.sum(), 1 / 21).interval(0.95)
    assert_allclose([row["lower"], row["upper"]], wanted, atol=0.05 * np.diff(wanted).item())


def test_a_units_items_share_its_doubt():
    fleet = batches(4, lambda t: 0.5 * t, 3000, spread=0.8)
    fit = fleet.fit("exponential", "gamma")
    items = pd.DataFrame({"unit": 3, "age": np.linspace(0, 1, 50), "count": 10**4})
    row = forecast(fit, 0.01, items=items, after_failure="repaired")
    assert width(row) == pytest.approx(5000 * width(fit.estimates_.loc[3]), rel=0.12)


def test_loose_clusters_that_look_sharp_are_still_covered():
    held = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rates = np.where(rng.random(150) < 0.3, 8, 1) * rng.lognormal(0, 0.2, 150)
        fit = CompoundFitter().fit_counts(rng.poisson(3 * rates), np.full(150, 3.0))
        held.append(covers(fit.estimates_, rates).mean())
    assert 0.95 < np.mean(held) < 0.98
    assert np.quantile(held, 0.1) > 0.885


@pytest.mark.parametrize("family", ["weibull", "lognormal"])
def test_a_spread_that_hides_behind_the_shape_is_still_covered(family):
    held = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        true = rng.normal(0, 0.8, 200)
        life = np.exp(true + rng.normal(0, 0.6, 200))
        if family == "weibull":
            true = np.exp(true)
            life = (rng.exponential(size=200) / true) ** 0.5
        fit = CompoundFitter(family, reference_age=1).fit(np.minimum(life, 1.5), life < 1.5)
        held.append(covers(fit.estimates_, true).mean())
    assert 0.95 < np.mean(held) < 0.995


def test_two_early_failures_do_not_suggest_enormous_rates():
    life = np.append([1e-3, 2e-3], np.random.default_rng(0).exponential(size=100))
    fit = CompoundFitter("exponential").fit(np.minimum(life, 0.3), life < 0.3)
    assert 1.2 < fit.estimates_["estimate"].max() < 30


def test_groups_without_a_failure_get_no_log_normal_tail():
    rng, site = np.random.default_rng(0), np.arange(200) % 100
    counts = rng.poisson(0.5 * rng.lognormal(0, 2.5, 100)[site])
    fit = CompoundFitter().fit_counts(counts, np.ones(200), groups=site)
    clean = (np.bincount(site, counts) == 0)[site]
    # Under the true prior, such a site's mean rate is 0.17.
    expected = forecast(fit, 1, exposure=clean / clean.sum())["expected"]
    assert 0.12 < expected < 0.35
    assert fit.estimates_["estimate"][clean].mean() == pytest.approx(expected, rel=0.05)
