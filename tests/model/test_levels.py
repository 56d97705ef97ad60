"""Nested and crossed groups, against R's mixed models and the simulated truth."""

import numpy as np
import pandas as pd
import pytest
from fleets import Fleet, covers, forecast, width
from numpy.testing import assert_allclose
from statsmodels.formula.api import mixedlm

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal

TERMS = ["humidity", "load"]


def assert_same_effects(fit, wanted, levels):
    coef, se = (np.array([wanted[key][term] for term in TERMS]) for key in ("coef", "se"))
    assert_allclose((fit.coefficients_["coef"] - coef) / se, 0, atol=0.3)
    # R plugs its standard deviations in, by maximum likelihood, so its errors are a little smaller.
    assert (fit.coefficients_["se(coef)"] / se).between(0.93, 1.25).all()
    for level in levels:
        theirs, ours = wanted["levels"][level], fit.group_estimates_.loc[level].sort_index()
        assert fit.variance_components_.loc[level, "sd"] == pytest.approx(theirs["sd"], rel=0.15)
        assert_allclose(np.log(ours["relative_risk"]), theirs["modes"], atol=0.13)


@pytest.mark.parametrize("method", ["auto", "gamma"])
@pytest.mark.parametrize(
    ("case", "levels"), [("nested", ["site"]), ("crossed", ["site", "supplier"])]
)
def test_totals_match_glmer(r_values, r_table, case, levels, method):
    wanted, fit = r_values("fits")["glmer"][case], CompoundFitter(method=method)
    fit.fit_counts(
        case, "exposure", data=r_table("totals"), formula="humidity + load", groups=levels
    )
    assert_same_effects(fit, wanted, levels)
    for ours, theirs in zip([*levels, "unit"], [*levels, "machine"], strict=True):
        limits = [wanted["levels"][theirs][name] for name in ("sd", "lower", "upper")]
        assert_allclose(fit.variance_components_.loc[ours], limits, rtol=0.2)


@pytest.mark.parametrize("family", [None, "weibull"])
def test_lifetimes_match_coxme(r_values, r_table, family):
    wanted, data, fit = r_values("coxme"), r_table("nested"), CompoundFitter(family)
    fit.fit("time", "failed", data=data, unit="batch", groups="site", formula="humidity + load")
    assert_same_effects(fit, wanted, ["site"])
    assert covers(fit.variance_components_.loc["unit"], wanted["levels"]["batch"]["sd"])
    site, batch = (np.array(wanted["levels"][name]["modes"]) for name in ("site", "batch"))
    gaps = np.log(fit.estimates_["estimate"]) - site.repeat(5) - batch
    assert gaps.std() < 0.08


def test_a_unit_of_two_columns_is_nested_in_the_first(r_table):
    data, options = r_table("nested"), {"durations": "time", "event_observed": "failed"}
    data["place"] = data["batch"] % 5
    named = CompoundFitter("weibull").fit(**options, data=data, unit="batch", groups="site")
    implied = CompoundFitter("weibull").fit(**options, data=data, unit=["site", "place"])
    assert_allclose(implied.group_estimates_, named.group_estimates_, rtol=1e-3)
    assert_allclose(implied.variance_components_, named.variance_components_, rtol=0.05)


@pytest.fixture(scope="module")
def crossed():
    rng, unit = np.random.default_rng(0), np.arange(6000) % 120
    site, supplier = unit % 20, rng.integers(8, size=6000)
    effects = {"site": rng.normal(0, 0.7, 20), "supplier": rng.normal(0, 0.4, 8)}
    risk = np.exp(
        effects["site"][site] + effects["supplier"][supplier] + rng.normal(0, 0.2, 120)[unit]
    )
    columns = {"unit": unit, "site": site, "supplier": supplier}
    fleet = Fleet(rng, lambda t: 0.4 * risk * t**1.5, rng.random(6000), **columns)
    return fleet, fleet.fit(groups=["site", "supplier"]), effects


@pytest.mark.parametrize("level", ["site", "supplier"])
def test_group_estimates_hold_the_truth_and_the_counts(crossed, level):
    fleet, fit, effects = crossed
    table, true = fit.group_estimates_.loc[level].sort_index(), effects[level]
    assert covers(table, np.exp(true - true.mean())).mean() > 0.85
    assert np.corrcoef(np.log(table["relative_risk"]), true)[0, 1] > 0.9
    assert (table["upper"] / table["lower"]).between(1.3, 4).all()
    assert_allclose(
        table[["events", "exposure"]], fleet.table.groupby(level)[["failed", "age"]].sum()
    )
    assert covers(fit.variance_components_.loc[level], true.std())


@pytest.mark.parametrize("level", ["site", "supplier"])
def test_forecasts_by_group(crossed, level):
    fleet, fit, _ = crossed
    table = fit.forecast(0.2, by=level).droplevel("horizon").sort_index()
    due = fleet.due(0.2).groupby(fleet.table[level]).sum()
    assert table.index.name == level
    assert covers(table, due).all()
    assert np.abs(np.log(table["expected"] / due)).mean() < 0.16
    alone = forecast(fit, 0.2, in_service=~fleet.table["failed"] & (fleet.table[level] == 3))
    assert_allclose(
        table.loc[3].iloc[:3].astype(float), alone.iloc[:3].astype(float), rtol=0.05, atol=1
    )
    with pytest.raises(Refusal, match="site"):
        fit.forecast(0.2, by="region")


def test_an_unseen_group_has_the_whole_spread_of_its_level(crossed):
    _, fit, _ = crossed
    new = pd.DataFrame({"unit": 1000 + np.arange(200), "age": 0.0, "count": 500, "supplier": 0})
    known, one, many = (
        forecast(fit, 0.1, items=new.assign(site=site)) for site in (0, 99, 100 + np.arange(200))
    )
    sd = fit.variance_components_.loc["site", "sd"]
    assert np.log(one["upper"] / one["lower"]) == pytest.approx(3.92 * sd, rel=0.25)
    assert max(row["upper"] / row["lower"] for row in (known, many)) < 2.5
    assert one["expected"] == pytest.approx(many["expected"], rel=0.1)
    table = fit.forecast(0.1, items=new.assign(site=np.tile([0, 99], 100)), by="site")
    assert table.index.get_level_values("site").tolist() == [0, 99]


def test_a_new_unit_starts_from_its_group(crossed):
    _, fit, _ = crossed
    sites = fit.group_estimates_.loc["site", "relative_risk"]
    rows = pd.DataFrame({"age": 1e-3, "failed": False, "supplier": 0, "site": sites.index})
    new = fit.predict("age", "failed", data=rows, groups=["site", "supplier"])["estimate"]
    assert np.std(np.log(new.to_numpy() / sites)) < 0.03


def test_intervals_for_a_groups_covariate_cover():
    scores = {"site": [], None: []}
    for seed in range(30):
        rng, site = np.random.default_rng(seed), np.arange(120) % 15
        wet = rng.normal(size=15)
        rate = np.exp((0.3 * wet + rng.normal(0, 0.6, 15))[site] + rng.normal(0, 0.3, 120))
        table = pd.DataFrame({"count": rng.poisson(5 * rate), "site": site, "wet": wet[site]})
        for groups, found in scores.items():
            fit = CompoundFitter(method="gamma").fit_counts(
                "count", data=table, formula="wet", groups=groups
            )
            coef, se = fit.coefficients_.loc["wet", ["coef", "se(coef)"]]
            found.append((coef - 0.3) / se)
    assert 0.75 < np.std(scores["site"]) < 1.3
    assert np.std(scores[None]) > 1.7


@pytest.mark.parametrize("method", ["auto", "gamma"])
@pytest.mark.parametrize("family", ["normal", "lognormal"])
def test_normal_levels_match_restricted_maximum_likelihood(family, method):
    rng, unit = np.random.default_rng(1), np.arange(360) % 60
    site, scale = unit % 20, 50.0 if family == "normal" else 1.0
    wet = rng.normal(size=20)[site]
    y = (
        0.3 * wet
        + rng.normal(0, 0.8, 20)[site]
        + rng.normal(0, 0.4, 60)[unit]
        + rng.normal(0, 0.4, 360)
    )
    table = pd.DataFrame({"y": scale * y, "unit": unit, "site": site, "wet": wet})
    theirs = mixedlm(
        "y ~ wet", table, groups="site", re_formula="1", vc_formula={"unit": "0 + C(unit)"}
    ).fit()
    ages = table["y"] if family == "normal" else np.exp(table["y"])
    fit = CompoundFitter(family, method).fit(
        ages, data=table, unit="unit", groups="site", formula="wet"
    )
    found = fit.coefficients_.loc["wet"]
    assert found["coef"] == pytest.approx(theirs.params["wet"], abs=0.2 * theirs.bse["wet"])
    assert found["se(coef)"] == pytest.approx(theirs.bse["wet"], rel=0.1)
    spreads = np.sqrt([theirs.cov_re.iloc[0, 0], theirs.vcomp[0]])
    assert_allclose(fit.variance_components_["sd"], spreads, rtol=0.08)
    effects = [own.iloc[0] for own in theirs.random_effects.values()]
    assert_allclose(fit.group_estimates_.loc["site", "effect"], effects, atol=0.06 * scale)


def test_a_level_without_effects_is_found_small_and_costs_little():
    rng, site = np.random.default_rng(2), np.arange(300) % 30
    counts, exposure = rng.poisson(10 * rng.gamma(4, 0.25, 300)), np.ones(300)
    fit, plain = (
        CompoundFitter().fit_counts(counts, groups=site),
        CompoundFitter().fit_counts(counts),
    )
    assert fit.variance_components_["sd"].iloc[0] < 0.15
    assert plain.group_estimates_ is None
    assert_allclose(fit.estimates_["estimate"], plain.estimates_["estimate"], rtol=0.12)
    widths = [width(forecast(f, 1, exposure=exposure)) for f in (fit, plain)]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)
