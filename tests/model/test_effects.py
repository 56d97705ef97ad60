"""Covariates' effects where they are strong, known, rare or beside an outlier."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from fleets import Fleet, batches, covers, forecast
from lifelines import WeibullAFTFitter
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter

METHODS = ["auto", "gamma", "pooled", "npmle"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", [None, "weibull", "lognormal"])
def test_a_very_strong_effect_is_not_held_back(family, method):
    """A standardised log hazard ratio of 13."""
    rng, stress = np.random.default_rng(0), np.repeat([0.0, 1, 2], 40)
    life = 1e4 * np.exp(-2.3 * stress) * rng.weibull(7, 120)
    table = pd.DataFrame({"age": life, "stress": stress, "unit": np.arange(120) % 8})
    theirs = WeibullAFTFitter().fit(table[["age", "stress"]], "age")
    fit = CompoundFitter(family, method).fit("age", data=table, unit="unit", formula="stress")
    slope, shape = theirs.params_["lambda_", "stress"], np.exp(theirs.params_["rho_", "Intercept"])
    wanted = slope if family == "lognormal" else -slope * shape
    assert fit.params_["stress"] == pytest.approx(wanted, rel=0.15)
    in_use = pd.DataFrame({"age": [0.0], "stress": -1.0})
    median = fit.remaining_life(items=in_use)["median"].item()
    assert median == pytest.approx(theirs.predict_median(in_use).item(), rel=0.25)


@pytest.fixture(scope="module")
def depots():
    """Fifty depots with no effect, of which the smaller half have hardly an item."""
    fleet = batches(1, lambda t: 0.1 * t**1.3, 2500)
    sizes = 0.88 ** np.arange(50)
    fleet.table["depot"] = np.random.default_rng(1).choice(50, 2500, p=sizes / sizes.sum())
    assert (fleet.table.groupby("depot")["failed"].sum() == 0).sum() > 15
    return fleet


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", [None, "weibull", "lognormal"])
def test_levels_without_a_failure_leave_the_forecast_alone(depots, family, method):
    fit = depots.fit(family, method, formula="C(depot)")
    row, without = forecast(fit, 0.3), forecast(depots.fit(family, method), 0.3)
    assert row["expected"] == pytest.approx(without["expected"], rel=0.2)
    assert covers(row, depots.due(0.3).sum())
    assert row["upper"] < 1.3 * without["upper"]
    assert fit.coefficients_["coef"].abs().max() < 6


@pytest.mark.parametrize("method", METHODS)
def test_levels_without_a_failure_in_totals(depots, method):
    totals = depots.table.groupby(["unit", "depot"], as_index=False)[["failed", "age"]].sum()
    fit = CompoundFitter(method=method)
    fit.fit_counts("failed", "age", data=totals, unit="unit", formula="C(depot)")
    row, count = forecast(fit, 1, exposure=totals["age"]), totals["failed"].sum()
    assert row["expected"] == pytest.approx(count, rel=0.12)
    assert 0.6 * count < row["lower"] < count < row["upper"] < 1.5 * count


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("first", ["a new one", "the new one"])
def test_a_level_with_a_clean_record_is_expected_to_do_better(first, method):
    fleet = batches(2, lambda t: 0.1 * t, 4000, spread=0.2)
    clean = ~fleet.table["failed"] & (fleet.table.index < 40)
    fleet.table["maker"] = np.where(clean, first, "old")
    fit = fleet.fit(None, method, formula="maker")
    launch = pd.DataFrame({"age": [0.0], "count": 10_000})
    new, old = (forecast(fit, 0.5, items=launch.assign(maker=name)) for name in (first, "old"))
    assert 0.1 < new["expected"] / old["expected"] < 0.7
    assert new["lower"] < 0.1 * old["expected"] < old["expected"] < new["upper"]
    # No failure where 1.8 were due allows about twice the rate.
    assert new["upper"] < 2.6 * old["expected"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("outlier", [-60.0, -9999.0])
def test_a_survivor_with_a_far_covariate_changes_nothing(outlier, method):
    rng, unit = np.random.default_rng(3), np.arange(900) % 15
    load = rng.normal(size=900)
    risk = rng.lognormal(0, 0.3, 15)[unit] * np.exp(0.6 * load)
    fleet = Fleet(rng, lambda t: 0.5 * risk * t**2, rng.random(900), unit=unit, load=load)
    clean = fleet.fit(None, method, formula="load")
    fleet.table.loc[900] = {"age": 0.8, "failed": False, "unit": 0, "load": outlier}
    fit = fleet.fit(None, method, formula="load")
    columns = ["coef", "se(coef)"]
    assert_allclose(fit.coefficients_[columns], clean.coefficients_[columns], rtol=0.03)
    assert_allclose(fit.estimates_["estimate"], clean.estimates_["estimate"], rtol=0.1)
    assert_allclose(
        forecast(fit, 0.2).iloc[:3].astype(float),
        forecast(clean, 0.2).iloc[:3].astype(float),
        rtol=0.06,
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", [4, 5])
def test_an_outlier_of_a_covariate_without_effect_does_not_blow_up_the_draws(seed, method):
    fleet = batches(seed, lambda t: 0.3 * t, 1200)
    fleet.table["noise"] = np.random.default_rng(4).normal(size=1200)
    clean = fleet.fit("weibull", method, formula="noise")
    far = -3000 * np.sign(clean.params_["noise"])
    fleet.table.loc[1200] = {"age": 0.8, "failed": False, "unit": 0, "noise": far}
    fit = fleet.fit("weibull", method, formula="noise")
    columns = ["estimate", "lower", "upper"]
    assert_allclose(fit.estimates_[columns], clean.estimates_[columns], rtol=0.2)
    columns = ["expected", "lower", "upper"]
    assert_allclose(fit.forecast(0.3)[columns], clean.forecast(0.3)[columns], rtol=0.1)


@pytest.fixture(scope="module")
def pipes():
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"length": rng.lognormal(3, 1, 400), "wet": rng.normal(size=400)})
    table["years"] = rng.uniform(1, 10, 400)
    table["rate"] = 0.005 * table["length"] * np.exp(0.4 * table["wet"])
    return table.assign(breaks=rng.poisson(table["rate"] * table["years"]), unit=table.index % 20)


def test_an_offset_is_that_of_a_poisson_regression(pipes):
    design, size = sm.add_constant(pipes["wet"]), pipes["length"] * pipes["years"]
    theirs = sm.GLM(pipes["breaks"], design, sm.families.Poisson(), exposure=size).fit()
    fit = CompoundFitter(method="pooled")
    fit.fit_counts("breaks", "years", data=pipes, formula="wet + offset(log(length))")
    assert fit.coefficients_.index.tolist() == ["wet"]
    found = fit.coefficients_.loc["wet", ["coef", "se(coef)"]]
    assert_allclose(found, [theirs.params["wet"], theirs.bse["wet"]], rtol=1e-4)
    ahead = fit.forecast(1, exposure=pipes["years"], by="unit")["expected"]
    assert_allclose(ahead, theirs.fittedvalues, rtol=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_an_offset_in_totals_is_more_exposure(pipes, method):
    fit, same = CompoundFitter(method=method), CompoundFitter(method=method)
    fit.fit_counts("breaks", "years", data=pipes, unit="unit", formula="wet + offset(log(length))")
    same.fit_counts(
        "breaks", pipes["years"] * pipes["length"], data=pipes, unit="unit", formula="wet"
    )
    assert_allclose(fit.estimates_["estimate"], same.estimates_["estimate"], rtol=0.02)
    assert_allclose(fit.coefficients_["coef"], same.coefficients_["coef"], rtol=0.01)
    ours, wanted = (
        forecast(fit, 1, exposure=np.ones(400)),
        forecast(same, 1, exposure=pipes["length"]),
    )
    assert ours["expected"] == pytest.approx(wanted["expected"], rel=0.01)


def test_an_offset_scales_a_lifetimes_hazard(pipes):
    rate, ends = pipes["rate"].to_numpy(), pipes["years"]
    fleet = Fleet(
        np.random.default_rng(6), lambda t: rate * t, ends, **pipes[["length", "wet", "unit"]]
    )
    fit = fleet.fit(formula="wet + offset(log(length))")
    assert forecast(fit, 1)["expected"] == pytest.approx(fleet.due(1).sum(), rel=0.25)
    items = pd.DataFrame({"age": 0.0, "wet": 0.0, "length": [1.0, 7.0]})
    short, long = fit.remaining_life(0.01, items=items)["failure_probability"]
    assert long / short == pytest.approx(7, rel=0.01)


def test_maximum_likelihood_that_runs_away_is_refused():
    table = pd.DataFrame(
        {
            "age": [1.41, 3.31, 2.41, 8.99, 5.04, 1.88, 1.09, 1.81, 8.38, 1.3],
            "site": [1, 1, 1, 0, 0, 1, 1, 0, 1, 0],
            "load": [0.22, 0.72, 1.48, -0.4, 0.38, -0.19, 1.11, 0.79, 0.95, 1.47],
        }
    )
    rows = {"event_observed": table.index < 2, "formula": "load", "groups": "site", "data": table}
    with pytest.raises(ValueError, match="no maximum"):
        CompoundFitter(method="gamma").fit("age", **rows)
    assert 0 < CompoundFitter().fit("age", **rows).forecast(1)["expected"].item() < 3
