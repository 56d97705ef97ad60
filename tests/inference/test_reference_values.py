"""Against R's parfm, mixsqp and MASS, and against published fits."""

import numpy as np
import pandas as pd
import pytest
from lifelines import LogNormalFitter, WeibullAFTFitter, WeibullFitter
from lifelines.datasets import load_rossi
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter, families, methods

FRAILTY_FITS = [
    ("kidney", "exponential"),
    ("kidney", "weibull"),
    ("kidney", "exponential_female_age"),
    ("kidney", "weibull_female_age"),
    ("proschan", "exponential"),
    ("proschan", "weibull"),
    ("valve_seat", "exponential"),
]
NPMLE_CASES = [
    "genfan",
    "kidney",
    "proschan_rows",
    "meeker_lfp",
    "bearing_cage",
    "proschan_aircraft",
    "pumps",
    "backblaze_models",
]


@pytest.mark.parametrize(("case", "name"), FRAILTY_FITS)
def test_gamma_frailty_matches_parfm(reference, case, name):
    entry = reference("gamma_frailty")[case]
    data, wanted = pd.DataFrame(entry["input"]), entry["fits"][name]
    formula = "female + age" if "female" in name else None
    fit = CompoundFitter(wanted["baseline"], "gamma")
    fit.fit("time", "event", data=data, unit="unit", formula=formula)
    params = wanted["parameters"]
    assert fit.log_likelihood_ == pytest.approx(wanted["log_likelihood"], abs=1e-5)
    assert fit.params_["frailty_variance"] == pytest.approx(params["theta"], abs=2e-4)
    assert fit.params_.get("shape", 1) == pytest.approx(params.get("rho", 1), abs=2e-4)
    frailty = fit.estimates_["estimate"] / fit.params_["prior_mean"]
    assert_allclose(frailty.loc[wanted["unit"]], wanted["frailty"], rtol=5e-4)
    if formula:
        coefficients = [params["female"], params["age"]]
        assert_allclose(fit.coefficients_["coef"], coefficients, atol=2e-4)


@pytest.mark.parametrize("case", NPMLE_CASES)
def test_npmle_matches_mixsqp(reference, case):
    entry = reference("npmle_exponential")[case]
    grid = np.geomspace(entry["grid"]["low"], entry["grid"]["high"], entry["grid"]["points"])
    data = pd.DataFrame(entry["input"])
    fit = CompoundFitter(method=methods.NPMLE(grid))
    fit.fit_counts("events", "exposure", data=data, weights=data.get("weight"))
    assert fit.log_likelihood_ == pytest.approx(entry["log_likelihood"], abs=1e-3)
    assert fit.params_["gap"] < 1e-5
    assert_allclose(fit.estimates_["estimate"], entry["posterior_mean"], rtol=2e-3)


def test_gamma_prior_matches_the_negative_binomial_fits(reference, public):
    published, norberg = reference("published"), public("norberg")
    params = (
        CompoundFitter(method="gamma").fit_counts(norberg.deaths, norberg.exposure / 344).params_
    )
    shape = 1 / params["frailty_variance"]
    wanted = published["norberg"]["computed"]
    assert_allclose([shape, shape / params["prior_mean"]], [wanted["shape"], wanted["rate"]], 1e-6)

    pumps = CompoundFitter(method="gamma").fit_counts(
        "failures", "thousand_hours", data=public("pumps")
    )
    assert_allclose(
        pumps.estimates_["estimate"], published["pumps"]["computed"]["posterior_mean"], 2e-4
    )

    claims = published["thyrion"]["input"]
    thyrion = CompoundFitter("poisson", "gamma").fit_counts(
        claims["claims"], weights=claims["policies"]
    )
    assert_allclose(
        thyrion.estimates_["estimate"], published["thyrion"]["computed"]["posterior_mean"], 2e-4
    )


def test_medfly_gamma_frailty(reference, public):
    wanted = reference("published")["medfly_gamma_frailty"]["computed"]
    fit = CompoundFitter("weibull", "gamma").fit(
        "age_days", data=public("medflies"), weights="count", rounding="none"
    )
    shape, age = fit.params_["shape"], fit.reference_age_
    scale = age * (fit.params_["prior_mean"] * age) ** (-1 / shape)
    found = [shape, scale, fit.params_["frailty_variance"]]
    assert_allclose(found, [wanted["shape"], wanted["scale"], wanted["variance"]], rtol=1e-5)


@pytest.mark.parametrize("position", [1, 3, 5])
def test_medfly_weibull_mixture(reference, public, position):
    wanted, flies = reference("published")["medfly_weibull_mixture"]["computed"], public("medflies")
    shape = wanted["shape"][position]
    grid = np.geomspace(flies.age_days.max() ** -shape, flies.age_days.min() ** -shape, 300)
    fit = CompoundFitter(families.Weibull(shape), methods.NPMLE(grid), reference_age=1)
    fit.fit("age_days", data=flies, weights="count", rounding="none")
    assert fit.log_likelihood_ == pytest.approx(wanted["log_likelihood_pooled"][position], abs=0.2)


def test_pooled_weibull_matches_survreg(reference, public):
    wanted = reference("published")["bearing_cage"]["computed"]
    fit = CompoundFitter("weibull", "pooled")
    fit.fit("hours", "failed", data=public("bearing_cage"), weights="count")
    assert fit.params_["shape"] == pytest.approx(wanted["shape"], rel=1e-6)
    assert fit.log_likelihood_ == pytest.approx(wanted["log_likelihood"], abs=1e-6)
    assert fit.compare_km().table.loc["B10 life", "compound"] == pytest.approx(
        wanted["b10_life"], 1e-3
    )
    expected = fit.forecast(300)["expected"].item()
    assert expected == pytest.approx(wanted["expected_failures_next_300_hours"], rel=1e-6)


@pytest.mark.parametrize("entry_type", ["selected", "window"])
@pytest.mark.parametrize(
    ("family", "peer"), [("weibull", WeibullFitter), ("lognormal", LogNormalFitter)]
)
def test_pooled_fits_match_lifelines(family, peer, entry_type):
    rng = np.random.default_rng(1)
    life, entry = rng.weibull(1.7, 400) * 30, rng.uniform(0, 10, 400)
    life, entry = life[life > entry], entry[life > entry]
    time, failed = np.minimum(life, 35), life < 35
    theirs = peer().fit(time, failed, entry=entry)
    ours = CompoundFitter(family, "pooled").fit(time, failed, entry=entry, entry_type=entry_type)
    assert ours.log_likelihood_ == pytest.approx(theirs.log_likelihood_, abs=0.05)
    times = [5, 20, 34]
    assert_allclose(ours.survival_function_at_times(times), theirs.predict(times), atol=5e-4)


def test_pooled_regression_matches_lifelines():
    data = load_rossi()[["week", "arrest", "fin", "age", "prio"]]
    theirs = WeibullAFTFitter().fit(data, "week", "arrest")
    ours = CompoundFitter("weibull", "pooled")
    ours.fit("week", "arrest", data=data, formula="fin + age + prio")
    shape = np.exp(theirs.params_["rho_"].item())
    wanted = theirs.summary.loc["lambda_"].loc[["fin", "age", "prio"]]
    assert ours.log_likelihood_ == pytest.approx(theirs.log_likelihood_, abs=1e-4)
    assert_allclose(ours.coefficients_["coef"], -shape * wanted["coef"], rtol=1e-3)
    assert_allclose(ours.coefficients_["z"], -wanted["z"], rtol=0.04)


def test_standard_errors_match_statsmodels():
    import statsmodels.api as sm

    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(5, 2, 300), "exposure": rng.uniform(1, 5, 300)})
    data["events"] = rng.poisson(rng.gamma(2, 0.5, 300) * np.exp(0.2 * data.x - 1) * data.exposure)
    model = sm.NegativeBinomial(data.events, sm.add_constant(data.x), exposure=data.exposure)
    theirs = model.fit(method="newton", disp=0, start_params=[-1, 0.2, 0.5])
    ours = CompoundFitter(method="gamma").fit_counts("events", "exposure", data=data, formula="x")
    found = ours.coefficients_.loc["x", ["coef", "se(coef)"]]
    assert_allclose(found, [theirs.params["x"], theirs.bse["x"]], rtol=1e-3)
