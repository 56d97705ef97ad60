"""Against R, on simulated data. The scripts beside this file made the tables and R's values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln

from compound_survival import CompoundFitter, DeleteOneKaplanMeierFitter, methods

TERMS = ["load", "siteb", "sitec"]


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("plain", {}),
        ("entry", {"entry": "entry"}),
        ("count", {"weights": "count"}),
        ("weight", {"weights": "weight", "weight_type": "sampling"}),
    ],
)
def test_kaplan_meier_matches_survfit(r_values, r_table, case, options):
    wanted, data = r_values("fits")["survfit"][case], r_table("lifetimes")
    km, time = (
        DeleteOneKaplanMeierFitter().fit("time", "failed", data=data, **options),
        wanted["time"],
    )
    assert_allclose(km.predict(time), wanted["survival"])
    assert_allclose(km.cumulative_hazard_at_times(time), wanted["cumulative_hazard"])
    assert_allclose(km.confidence_interval_.loc[time].T, [wanted["lower"], wanted["upper"]])
    assert_allclose([km.percentile(0.75), km.median_survival_time_], wanted["percentiles"])

    fit = CompoundFitter("exponential", "pooled").fit("time", "failed", data=data, **options)
    table = fit.compare_km(time[50]).table[["kaplan_meier", "lower", "upper"]]
    assert_allclose(table.iloc[0], [wanted[name][50] for name in ("survival", "lower", "upper")])
    assert table.loc["median life", "kaplan_meier"] == pytest.approx(wanted["percentiles"][1])


@pytest.mark.parametrize("family", ["exponential", "weibull", "lognormal"])
def test_pooled_regression_matches_survreg(r_values, r_table, family):
    wanted, fit = r_values("fits")["survreg"][family], CompoundFitter(family, "pooled")
    fit.fit("time", "failed", data=r_table("lifetimes"), formula="load + site")
    coef, se = (np.array([wanted[key][term] for term in TERMS]) for key in ("coef", "se"))
    factor = 1 if family == "lognormal" else -1 / wanted["scale"]
    assert fit.log_likelihood_ == pytest.approx(wanted["log_likelihood"], abs=1e-4)
    assert_allclose(fit.coefficients_["coef"], factor * coef, atol=2e-4)
    # A Weibull's coefficients of the hazard also carry the uncertainty of its shape.
    rtol = 0.02 if family == "weibull" else 1e-3
    assert_allclose(fit.coefficients_["se(coef)"], abs(factor) * se, rtol)


@pytest.mark.parametrize("formula", [None, "load + site"])
@pytest.mark.parametrize("family", ["exponential", "weibull"])
def test_gamma_frailty_matches_its_closed_form(r_values, r_table, family, formula):
    wanted = r_values("fits")["gamma_frailty"][family]["covariates" if formula else "plain"]
    fit = CompoundFitter(family, "gamma")
    fit.fit("time", "failed", data=r_table("lifetimes"), unit="batch", formula=formula)
    assert fit.log_likelihood_ == pytest.approx(wanted["log_likelihood"], abs=1e-4)
    assert fit.params_["frailty_variance"] == pytest.approx(wanted["variance"], rel=1e-3)
    assert fit.params_.get("shape", 1) == pytest.approx(wanted["shape"], rel=1e-3)
    assert_allclose(fit.estimates_["estimate"] / fit.params_["prior_mean"], wanted["frailty"], 1e-3)
    if formula:
        for ours, theirs in {"coef": "coef", "se(coef)": "se"}.items():
            assert_allclose(fit.coefficients_[ours], [wanted[theirs][t] for t in TERMS], atol=5e-4)


def test_the_default_fit_is_near_coxphs_frailty_fit(r_values, r_table):
    """The two differ in their baselines and priors, so they agree only within the noise."""
    wanted, fit = r_values("fits")["coxph"], CompoundFitter()
    fit.fit("time", "failed", data=r_table("lifetimes"), unit="batch", formula="load + site")
    gaps = fit.coefficients_["coef"] - [wanted["coef"][term] for term in TERMS]
    assert (gaps.abs() < fit.coefficients_["se(coef)"] / 2).all()
    frailty = fit.estimates_["estimate"] / fit.estimates_["estimate"].mean()
    assert np.abs(np.log(frailty) - wanted["log_frailty"]).mean() < 0.1


def test_totals_match_the_negative_binomial_regression(r_values, r_table):
    wanted, fit = r_values("fits")["glm.nb"], CompoundFitter(method="gamma")
    fit.fit_counts("nested", "exposure", data=r_table("totals"), formula="humidity + load")
    assert fit.params_["frailty_variance"] == pytest.approx(wanted["variance"], rel=1e-3)
    assert_allclose(fit.coefficients_["coef"], list(wanted["coef"].values())[1:], atol=2e-4)


def test_the_npmle_matches_mixsqp(r_values, r_table):
    wanted, data = r_values("fits")["mixsqp"], r_table("totals")
    fit = CompoundFitter(method=methods.NPMLE(np.array(wanted["grid"])))
    fit.fit_counts("nested", "exposure", data=data)
    # R's Poisson probabilities have a factor that is free of the rates.
    constant = np.sum(data["nested"] * np.log(data["exposure"]) - gammaln(data["nested"] + 1))
    assert fit.log_likelihood_ + constant == pytest.approx(wanted["log_likelihood"], abs=1e-3)
    assert_allclose(fit.estimates_["estimate"], wanted["posterior_mean"], rtol=2e-3)
