"""What the default promises, on simulated and on real data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from surpyval.datasets import load_meeker_lfp

from compound_survival import CompoundFitter, families
from compound_survival.simulation import regret, simulate_counts, simulate_fleet

DIFFER, WEIBULL = "probability that units differ", "probability of a Weibull"


def follows_kaplan_meier(fit, times):
    table = fit.compare_km(times).table.iloc[: len(times)]
    return table["compound"].between(table["lower"], table["upper"]).all()


def test_it_sees_a_few_bad_units_that_gamma_frailty_misses():
    prior, masses = [0.7, 6], [0.9, 0.1]
    fleet = simulate_counts(prior, stats.uniform(1, 5), 1000, masses=masses, seed=1)
    scores = {
        method: regret(
            CompoundFitter(method=method)
            .fit_counts("events", "exposure", data=fleet)
            .estimates_["estimate"],
            "exponential",
            prior,
            fleet,
            masses=masses,
        )
        for method in ("auto", "gamma")
    }
    assert scores["auto"] < scores["gamma"] / 20


@pytest.mark.parametrize(
    ("family", "prior"),
    [(families.Weibull(2.0), stats.lognorm(0.8)), (families.LogNormal(0.5), stats.norm(0, 0.6))],
    ids=lambda value: getattr(value, "name", ""),
)
def test_intervals_hold_the_truth_with_an_estimated_shape(family, prior):
    covered = []
    for seed in range(15):
        fleet = simulate_fleet(family, prior, 30, items=4, censoring=2.0, seed=seed)
        fit = CompoundFitter(family.name, reference_age=1)
        table = fit.fit("duration", "failed", data=fleet, unit="unit").estimates_
        covered += list(fleet.groupby("unit")["truth"].first().between(table.lower, table.upper))
    assert 0.91 < np.mean(covered) < 0.99


def test_the_measure_of_difference_is_calibrated():
    def chances(prior):
        fleets = (simulate_counts(prior, 4.0, 100, seed=seed) for seed in range(30))
        fits = (CompoundFitter().fit_counts("events", "exposure", data=f) for f in fleets)
        return np.array([fit.summary[DIFFER] for fit in fits])

    alike = chances([1.0])
    assert np.median(alike) < 0.2
    assert (alike > 0.9).sum() <= 1
    assert (chances(stats.gamma(2, scale=0.5)) > 0.99).all()


def test_covariates_and_strata_are_recovered():
    rng = np.random.default_rng(2)
    unit = np.repeat(np.arange(300), 8)
    data = pd.DataFrame({"unit": unit, "load": rng.normal(50, 10, 2400), "site": unit % 2})
    frailty = rng.gamma(3, 1 / 3, 300)
    rate, shape = frailty[unit] * np.exp(0.04 * (data.load - 50)), np.where(data.site, 2.5, 0.8)
    data["life"] = (rng.exponential(size=2400) / rate) ** (1 / shape)
    fit = CompoundFitter("weibull").fit(
        "life", data=data, unit="unit", formula="load", strata="site"
    )
    coefficient = fit.coefficients_.loc["load"]
    assert abs(coefficient["coef"] - 0.04) < 3 * coefficient["se(coef)"] < 0.01
    assert_allclose(fit.params_[["shape[0]", "shape[1]"]], [0.8, 2.5], rtol=0.08)
    assert np.corrcoef(fit.estimates_["estimate"], frailty)[0, 1] > 0.75


def test_the_default_leaves_the_weibull_only_where_it_must():
    rng = np.random.default_rng(3)
    unit = np.repeat(np.arange(100), 20)
    scale = rng.gamma(4, 0.25, 100)[unit]
    weibull = (rng.exponential(size=2000) / scale) ** 0.5
    assert CompoundFitter().fit(weibull, unit=unit).summary[WEIBULL] > 0.2
    bathtub = np.minimum((3 * rng.exponential(size=2000) / scale) ** 2, weibull**0.3 * 3)
    fit = CompoundFitter().fit(bathtub, unit=unit)
    assert fit.summary[WEIBULL] < 1e-6
    assert follows_kaplan_meier(fit, [0.1, 1, 2, 2.5, 3])
    assert CompoundFitter("weibull").fit(bathtub, unit=unit).compare_km().fits is False


def test_the_summary_says_when_shapes_differ():
    rng, unit = np.random.default_rng(4), np.repeat(np.arange(10), 60)

    def says_so(shapes):
        fit = CompoundFitter("weibull").fit(rng.weibull(shapes[unit]), unit=unit)
        return any("do not share one shape" in finding for finding in fit.findings_)

    assert says_so(np.linspace(0.7, 3, 10))
    assert not says_so(np.full(10, 1.5))


def test_it_follows_kaplan_meier_where_most_never_fail():
    data = load_meeker_lfp()
    fit = CompoundFitter().fit(data["x"], data["c"].to_numpy() == 0, weights=data["n"])
    assert follows_kaplan_meier(fit, [1, 10, 100, 1000])
    assert fit.forecast(1370)["expected"].item() < 3


def test_it_follows_kaplan_meier_on_wear_out_and_truncation(public, reference):
    cages = CompoundFitter().fit("hours", "failed", data=public("bearing_cage"), weights="count")
    assert follows_kaplan_meier(cages, [500, 1000, 1500, 2000])
    data = pd.DataFrame(reference("kaplan_meier")["power_transformer"]["input"])
    transformers = CompoundFitter().fit("time", "event", data=data, entry="entry")
    assert follows_kaplan_meier(transformers, [20, 40, 60, 80])
    assert transformers.summary["entry"] == "selected the units"


def test_a_well_observed_unit_gets_its_own_rate(public):
    data = public("backblaze_models")
    fit = CompoundFitter().fit_counts("failures", "drive_days", data=data, unit="model")
    row = fit.estimates_.sort_values("events").iloc[-1]
    own = stats.gamma(row["events"], scale=1 / row["exposure"])
    assert_allclose(row[["estimate", "lower", "upper"]], [own.mean(), *own.interval(0.95)], 2e-3)


def test_backblaze_models_do_not_share_a_shape(public):
    fit = CompoundFitter().fit("hours", "failed", data=public("backblaze_drives"), unit="model")
    assert any("age differently" in finding for finding in fit.findings_)
    assert follows_kaplan_meier(fit, [10_000, 20_000, 40_000])


def test_a_new_outlier_is_not_pulled_back_by_units_that_are_alike():
    fleet = simulate_counts([1.0], 5.0, 50, seed=5)
    fit = CompoundFitter().fit_counts("events", "exposure", data=fleet)
    new = fit.predict_counts([20_000, 0], [1000, 0])
    assert new["estimate"].tolist() == pytest.approx([20, fit.pooled_], rel=0.03)


def test_relative_risks_average_one_over_the_exposure():
    fleet = simulate_fleet(families.Weibull(3.0), stats.lognorm(1.5), 30, items=20, seed=6)
    table = CompoundFitter().fit("duration", data=fleet, unit="unit").estimates_
    assert np.average(table["relative_risk"], weights=table["exposure"]) == pytest.approx(1)
    table = CompoundFitter("exponential").fit("duration", data=fleet, unit="unit").estimates_
    assert_allclose(table["estimate"] / table["relative_risk"], 600 / fleet["duration"].sum())


@pytest.mark.parametrize("seed", range(1060, 1072))
def test_a_plunging_likelihood_does_not_lead_the_sampler_astray(seed):
    rng = np.random.default_rng(seed)
    life = stats.gompertz(0.15 * rng.lognormal(0, 0.6, 450)).rvs(random_state=rng)
    end = rng.uniform(0.5, 3, 450)
    fits = (
        CompoundFitter("gompertz", m).fit(np.minimum(life, end), life < end)
        for m in ("auto", "gamma")
    )
    ours, best = (fit.log_likelihood_ for fit in fits)
    assert ours > best - 2.5


def test_the_npmle_keeps_its_intervals_within_bounds():
    fleet = simulate_fleet(families.Weibull(1.5), stats.gamma(2), 30, items=5, seed=7)
    fit = CompoundFitter("weibull", "npmle", bounds=(0.3, 0.4)).fit(
        "duration", data=fleet, unit="unit"
    )
    assert fit.estimates_[["lower", "upper"]].stack().between(0.3 - 1e-9, 0.4 + 1e-9).all()
