"""Intervals and modes against R: on simulated data, and on its values for public data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter

TERMS = ["load", "siteb", "sitec"]


def weibull_of(fit):
    shape, age = fit.family_.shape, fit.reference_age_
    return shape, age * (fit.pooled_ * age) ** (-1 / shape)


@pytest.mark.parametrize("family", ["exponential", "weibull", "lognormal", "normal"])
def test_interval_regression_matches_survreg(r_values, r_table, family):
    wanted = r_values("inspections")["survreg"][
        family.replace("normal", "gaussian", family == "normal")
    ]
    fit = CompoundFitter(family, "pooled").fit_interval_censoring(
        "lower", "upper", data=r_table("inspections"), formula="load + site", weights="count"
    )
    coef, se = (np.array([wanted[key][term] for term in TERMS]) for key in ("coef", "se"))
    factor = 1 if "normal" in family else -1 / wanted["scale"]
    assert fit.log_likelihood_ == pytest.approx(wanted["log_likelihood"], abs=0.02)
    assert_allclose(fit.coefficients_["coef"], factor * coef, atol=5e-4)
    # A Weibull's coefficients of the hazard also carry the uncertainty of its shape.
    assert_allclose(
        fit.coefficients_["se(coef)"], abs(factor) * se, 0.03 if family == "weibull" else 0.005
    )


@pytest.mark.parametrize("entry", [None, "entry"])
def test_observed_incidence_matches_survfit(r_values, r_table, entry):
    wanted = r_values("inspections")["incidence"][entry or "plain"]
    fit = CompoundFitter("weibull", "pooled")
    fit.fit("time", data=r_table("inspections"), mode="mode", entry=entry)
    table = fit.compare_km([1, 2, 3, 4]).table.filter(like="incidence", axis=0)
    estimate = table["kaplan_meier"]
    assert_allclose(estimate, np.ravel(wanted["estimate"]))
    error = np.log(np.log(table["lower"]) / np.log(estimate)) / 1.96 * estimate * -np.log(estimate)
    # R's errors are the infinitesimal jackknife's, which entry makes differ from Greenwood's.
    assert_allclose(error, np.ravel(wanted["se"]), 0.03 if entry else 1e-3)


@pytest.mark.parametrize(
    ("name", "shape", "life", "log_likelihood"),
    [
        ("turbine_wheels", 2.17578, 4677.723, -189.28719),
        ("heat_exchanger", 1.345515, 23.619924, -54.414705),
    ],
)
def test_inspected_fleets_match_survreg(public, name, shape, life, log_likelihood):
    fit = CompoundFitter("weibull", "pooled")
    fit.fit_interval_censoring("lower", "upper", data=public(name), weights="count")
    assert_allclose([*weibull_of(fit), fit.log_likelihood_], [shape, life, log_likelihood], 1e-5)


def test_the_shock_absorbers_modes_match_survreg_and_survfit(public):
    fit = CompoundFitter("weibull", "pooled")
    fit.fit("km", "failed", data=public("shock_absorbers"), mode="mode")
    found = [weibull_of(mode) for mode in fit.modes_.values()]
    assert_allclose(found, [[3.383946, 31205.798], [2.822211, 40865.861]], 1e-5)
    table = fit.compare_km([15_000, 25_000]).table.filter(like="incidence", axis=0)
    assert_allclose(table["kaplan_meier"], [0.1062055, 0.2395523, 0.0665002, 0.2216179], 1e-6)
    assert fit.forecast(1e6, by="mode")["expected"].sum() == pytest.approx(27, abs=0.01)


@pytest.mark.parametrize(
    ("name", "columns", "times"),
    [
        ("circuit_packs", {"entry": "entry", "weights": "count"}, [10, 100, 1000, 5000, 10_000]),
        ("turbine_wheels", {"weights": "count"}, [1000, 1800, 2600, 3400, 4600]),
        ("device_g", {"durations": "kilocycles"}, [50, 150, 250, 300]),
        ("appliance_b", {"durations": "days", "weights": "count"}, [50, 150, 250, 300]),
    ],
)
def test_the_default_follows_the_nonparametric_curve(public, name, columns, times):
    data, fit = public(name), CompoundFitter()
    if "mode" in data:
        data = data[data["source"] == "Field"] if "source" in data else data
        fit.fit(event_observed="failed", data=data, mode="mode", **columns)
    else:
        fit.fit_interval_censoring("lower", "upper", data=data, **columns)
    comparison = fit.compare_km(times)
    table = comparison.table.filter(like=" at ", axis=0).query("lower < upper")
    assert table["compound"].between(table["lower"], table["upper"]).all()
    assert comparison.fits is not False
