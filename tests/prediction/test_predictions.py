"""Predictions against closed forms, direct sums and simulation."""

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import qth_survival_time, restricted_mean_survival_time
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks.mixed_fleets import count_distribution
from compound_survival import CompoundFitter, Refusal, families
from compound_survival.prediction.distribution import count_quantile
from compound_survival.simulation import simulate_counts, simulate_fleet

PRIOR = stats.gamma(2, scale=0.5)


def weibull_fleet(n, items, seed=0, shape=2.0):
    family = families.Weibull(shape)
    return simulate_fleet(family, PRIOR, n, items=items, censoring=stats.uniform(0, 1.5), seed=seed)


def gamma_fit(n, items, load=False):
    """A fit whose posteriors are gammas, and each running item's shape and rate."""
    fleet = weibull_fleet(n, items)
    fleet["load"] = np.random.default_rng(1).normal(size=len(fleet))
    fleet["duration"] *= np.exp(-0.25 * fleet["load"] * load)
    fit = CompoundFitter(families.Weibull(2.0), "gamma", reference_age=1)
    fit.fit("duration", "failed", data=fleet, unit="unit", formula="load" if load else None)
    factor = np.exp(fit.params_.get("load", 0) * (fleet["load"] - fleet["load"].mean()))
    prior = 1 / fit.params_["frailty_variance"]
    shape = prior + fleet.groupby("unit")["failed"].transform("sum")
    exposure = (fleet["duration"] ** 2 * factor).groupby(fleet["unit"]).transform("sum")
    rate = (prior / fit.params_["prior_mean"] + exposure) / factor
    return fit, fleet.assign(a=shape, b=rate)[~fleet["failed"]]


def survival(running, ahead):
    return (1 + ((running.duration + ahead) ** 2 - running.duration**2) / running.b) ** -running.a


@pytest.mark.parametrize("load", [False, True])
@pytest.mark.parametrize(("n", "items", "error"), [(40, 3, 1e-3), (5000, 1, 0.02), (1500, 5, 0.02)])
def test_remaining_life_and_forecasts_match_closed_forms(n, items, error, load):
    fit, running = gamma_fit(n, items, load)
    life = fit.remaining_life(0.5, p=0.9)
    assert life.index.equals(running.index)
    assert_allclose(life["failure_probability"], 1 - survival(running, 0.5), rtol=error)
    for column, p in [("median", 0.5), ("percentile_0.9", 0.9)]:
        age = np.sqrt(running.duration**2 + running.b * (p ** (-1 / running.a) - 1))
        assert_allclose(life[column], age - running.duration, rtol=error)
    mean = np.mean([survival(running, s) for s in (np.arange(200) + 0.5) / 400], axis=0) / 2
    assert_allclose(life["restricted_mean"], mean, rtol=error)
    assert life["failure_probability"].idxmax() == life["rank"].idxmin()

    by_unit = (1 - survival(running, 0.5)).groupby(running["unit"]).sum()
    assert fit.forecast(0.5)["expected"].item() == pytest.approx(by_unit.sum(), rel=error / 5)
    assert_allclose(fit.forecast(0.5, by="unit")["expected"], by_unit, rtol=2 * error)
    repairs = running.a / running.b * ((running.duration + 0.5) ** 2 - running.duration**2)
    repaired = fit.forecast(0.5, after_failure="repaired")["expected"].item()
    assert repaired == pytest.approx(repairs.sum(), rel=error / 2)


@pytest.mark.parametrize("shape", [0.6, 1.0, 4.0])
def test_replacements_match_simulated_renewals(shape):
    rng, family = np.random.default_rng(2), families.Weibull(shape)
    fit = CompoundFitter(family, "pooled", reference_age=1).fit(rng.weibull(shape, 200_000))
    rate, horizons = fit.pooled_, [0.3, 2.0, 12.0]
    lives = (rng.exponential(size=(20_000, 60)) / rate) ** (1 / shape)
    lives[:, 0] = (0.5**shape + lives[:, 0] ** shape) ** (1 / shape) - 0.5
    counts = np.array([(lives.cumsum(axis=1) <= h).sum(axis=1) for h in horizons])
    items = pd.DataFrame({"age": [0.5], "count": [100]})
    table = fit.forecast(horizons, after_failure="replaced", items=items)
    assert_allclose(table["expected"], 100 * counts.mean(axis=1), rtol=0.03)
    assert_allclose(table["upper"] - table["lower"], 3.92 * 10 * counts.std(axis=1), rtol=0.15)


def test_count_quantiles_are_those_of_the_named_distributions():
    for known in [
        stats.binom(12, 0.7),
        stats.poisson(3.3),
        stats.nbinom(2.5, 0.01),
        stats.poisson(1e7),
    ]:
        moments = np.array([[known.mean()]]), np.array([[known.var()]])
        for level in (0.025, 0.975):
            assert count_quantile(*moments, np.ones(1), level).item() == pytest.approx(
                known.ppf(level), abs=0.5, rel=1e-7
            )


def test_forecast_intervals_cover_grouped_fleets():
    covered = []
    for seed in range(40):
        fleet = weibull_fleet(15, 20, seed)
        running = fleet[~fleet["failed"]]
        hazard = running.truth * ((running.duration + 0.4) ** 2 - running.duration**2)
        row = CompoundFitter().fit("duration", "failed", data=fleet, unit="unit").forecast(0.4)
        masses = count_distribution(-np.expm1(-hazard.to_numpy()))
        covered.append(masses[int(row["lower"].item()) : int(row["upper"].item()) + 1].sum())
    assert 0.93 < np.mean(covered) < 0.99


def test_periods_limits_and_other_fleets():
    fit, running = gamma_fit(40, 3)
    whole = fit.forecast([0.2, 0.5])["expected"]
    assert_allclose(fit.forecast([0.2, 0.5], cumulative=False)["expected"].cumsum(), whole)
    covered = 1 - survival(running, np.clip(1 - running.duration, 0, 0.5))
    assert fit.forecast(0.5, max_age=1)["expected"].item() == pytest.approx(covered.sum(), rel=1e-3)
    same = running.rename(columns={"duration": "age"})
    assert_allclose(fit.forecast([0.2, 0.5], items=same)["expected"], whole)
    chosen = pd.Series(np.isin(np.arange(120), running.index[:3]))
    some = fit.forecast(0.5, in_service=chosen[::-1])["expected"].item()
    assert some == pytest.approx((1 - survival(running[:3], 0.5)).sum(), rel=1e-3)
    shape = 1 / fit.params_["frailty_variance"]
    unseen = pd.DataFrame({"duration": [0, 1.0], "a": shape})
    unseen["b"] = shape / fit.params_["prior_mean"] + unseen.duration**2
    life = fit.remaining_life(0.5, items=unseen.duration)
    assert_allclose(life["failure_probability"], 1 - survival(unseen, 0.5), rtol=1e-3)
    assert fit.forecast([0.01, 5])["beyond_data"].tolist() == [False, True]


def test_new_items_curves_average_over_the_posterior():
    fit, running = gamma_fit(40, 3)
    first = running.iloc[0]
    curves = fit.predict_survival_function([0, 0.5, 2], units=[first["unit"], "unseen"])
    times, shape = np.array([0, 0.5, 2]), 1 / fit.params_["frailty_variance"]
    assert_allclose(curves.iloc[:, 0], (1 + times**2 / first.b) ** -first.a, rtol=1e-3)
    marginal = (1 + times**2 * fit.params_["prior_mean"] / shape) ** -shape
    assert_allclose(curves["unseen"], marginal, rtol=1e-3)


def test_totals_need_a_future_exposure():
    fleet = simulate_counts(PRIOR, 5.0, 30, seed=3)
    fit = CompoundFitter().fit_counts("events", "exposure", data=fleet)
    with pytest.raises(ValueError, match="pass exposure"):
        fit.forecast(1)
    ahead = np.arange(30.0)
    expected = fit.forecast(2, exposure=ahead)["expected"].item()
    assert expected == pytest.approx(2 * ahead @ fit.estimates_["estimate"])
    fit.fit_counts("events", "exposure", data=fleet, unit=np.repeat(list("cab"), 10))
    expected = fit.forecast(1, exposure=pd.Series({"a": 1, "b": 2, "c": 0}))["expected"].item()
    assert expected == pytest.approx(fit.estimates_["estimate"] @ [0, 1, 2])


def test_totals_with_groups_have_a_fleet_curve():
    fit = CompoundFitter().fit_counts([9, 11, 10, 10], [100] * 4, groups=list("aabb"))
    assert fit.survival_function_at_times(5).item() == pytest.approx(np.exp(-0.5), 0.1)


def test_an_empty_fleet_is_refused_and_not_forecast_as_zero():
    fit = CompoundFitter().fit([1, 2, 3, 4.0])
    for call in (fit.forecast, fit.remaining_life):
        with pytest.raises(ValueError, match="No item is in service"):
            call(1)


def test_flags_hold_their_false_discovery_rate():
    false, found = [], 0
    for seed in range(20):
        fleet = simulate_counts(stats.lognorm(0.8), stats.uniform(1, 5), 300, seed=seed)
        flagged = CompoundFitter().fit_counts("events", "exposure", data=fleet).flag(estimate=1.5)
        false.append((fleet.loc[flagged.index, "truth"] <= 1.5).mean())
        found += len(flagged) / (fleet["truth"] > 1.5).sum() / 20
    assert 0.06 < np.mean(false) < 0.12
    assert found > 0.45


def test_one_exposure_for_all_is_refused_where_rows_may_be_past_years():
    unit, year = np.divmod(np.arange(200), 20)
    fit = CompoundFitter().fit_counts(np.full(200, 3), np.ones(200), unit=unit)
    with pytest.raises(Refusal, match="several rows"):
        fit.forecast(1, exposure=1)
    latest = fit.forecast(1, exposure=1, in_service=year == 19)
    assert latest["expected"].item() == pytest.approx(30, rel=0.02)


def test_close_times_keep_a_row_each_beside_kaplan_meier():
    fit = CompoundFitter("exponential").fit(np.arange(1, 31) * 1e5)
    rows = fit.compare_km([1_000_001, 1_000_002]).table.index[:2]
    assert list(rows) == ["survival at 1000001", "survival at 1000002"]


def test_surely_bad_units_come_worst_first():
    events, exposure = [100] * 20 + [3000, 30, 600], [100] * 20 + [1000, 1, 100]
    flagged = CompoundFitter(method="gamma").fit_counts(events, exposure).flag(estimate=2)
    assert list(flagged.index) == [21, 22, 20]


def test_by_default_a_unit_a_trifle_above_the_fleet_is_not_flagged():
    counts = [95_000, 95_000, 95_000, 75_000, 107_000, 133_000]
    fit = CompoundFitter().fit_counts(counts)
    assert list(fit.flag().index) == list(fit.flag(horizon=1).index) == [5]
    assert set(fit.flag(relative_risk=1).index) == {4, 5}


def test_ranks_and_decisions_follow_the_posterior():
    fleet = simulate_counts(PRIOR, stats.lognorm(1.5), 25, seed=4)
    fit = CompoundFitter(method="gamma").fit_counts("events", "exposure", data=fleet)
    shape = 1 / fit.params_["frailty_variance"]
    posterior = stats.gamma(
        shape + fleet.events, scale=1 / (shape / fit.params_["prior_mean"] + fleet.exposure)
    )
    ranks = stats.rankdata(-posterior.rvs((20_000, 25), random_state=0), axis=1).mean(axis=0)
    assert_allclose(fit.rank()["expected_rank"].sort_index(), ranks, atol=0.2)
    assert fit.decide(1.0)["above"].tolist() == list(posterior.mean() > 1)


def test_short_lives_are_the_bad_ones_where_theta_is_a_mean():
    fleet = simulate_fleet(families.LogNormal(0.3), stats.norm(), 20, items=10, seed=5)
    fit = CompoundFitter("lognormal").fit("duration", data=fleet, unit="unit")
    truth = fleet.groupby("unit")["truth"].first()
    assert truth[fit.flag(estimate=0.0).index].mean() < -0.3
    assert fit.rank().index[0] in truth.nsmallest(2)


def test_the_comparison_gives_lifelines_figures():
    fleet = weibull_fleet(30, 20, seed=6)
    fit = CompoundFitter().fit("duration", "failed", data=fleet, unit="unit")
    km, comparison = KaplanMeierFitter().fit(fleet.duration, fleet.failed), fit.compare_km([0.5])
    band = km.confidence_interval_.loc[:0.5].iloc[-1]
    assert_allclose(comparison.table.iloc[0, :3], [km.predict(0.5), *band])
    mean = restricted_mean_survival_time(km, fleet.duration.max())
    wanted = [qth_survival_time(0.9, km.survival_function_), km.median_survival_time_, mean]
    assert_allclose(comparison.table["kaplan_meier"].iloc[1:], wanted, rtol=1e-3)
    assert_allclose(comparison.table["compound"].iloc[1:], wanted, rtol=0.1)
    assert comparison.fits
    own = fit.compare_units([0.3, 0.9, 9])["kaplan_meier"]
    for unit, rows in fleet.groupby("unit"):
        curve = KaplanMeierFitter().fit(rows.duration, rows.failed)
        times = [t for t in (0.3, 0.9, 9) if t <= rows.duration.max() or curve.predict(t) == 0]
        assert_allclose(own[unit].dropna(), curve.survival_function_at_times(times), atol=1e-12)


def test_held_out_scores_find_the_true_family_and_the_value_of_units():
    fleet = weibull_fleet(20, 30, seed=7, shape=3.0)
    fit = CompoundFitter("weibull").fit("duration", "failed", data=fleet, unit="unit")
    assert (
        fit.compare_families(["exponential", "weibull", "lognormal"], folds=3)
        .index[0]
        .startswith("weibull")
    )
    scores = fit.compare_methods(folds=3)
    assert scores.index[-1] == "pooled"
    assert scores.loc["pooled", "difference"] < -10


def test_a_backtest_counts_what_came_after_the_cut():
    fleet = weibull_fleet(30, 40, seed=8)
    fit = CompoundFitter().fit("duration", "failed", data=fleet, unit="unit")
    row = fit.backtest(0.3, cut_age=0.6).iloc[0]
    assert row["observed"] == (fleet.failed & fleet.duration.between(0.6, 0.9)).sum()
    assert row["lower"] <= row["observed"] <= row["upper"]
    with pytest.raises(ValueError, match="pass end"):
        fit.backtest(0.3, cut_back=0.3)


def cylinders(public, family=None):
    log = public("engine_cylinders")
    return CompoundFitter(family).fit_history(
        "days", "replaced", unit="engine", end="end", data=log
    )


def test_the_cylinders_wear_out_levels_off_in_a_backtest(public):
    fits = cylinders(public), cylinders(public, "weibull")
    default, weibull = (fit.backtest(365, cut_age=1400).iloc[0] for fit in fits)
    assert 69 == default["observed"] < default["expected"] < 0.85 * weibull["expected"]
    assert fits[0].cumulative_hazard_at_times(1400).item() == pytest.approx(137 / 120, rel=0.08)


@pytest.mark.xfail(reason="A known miss, stated in docs/accuracy.md")
def test_the_cylinders_backtest_holds_the_real_count(public):
    row = cylinders(public).backtest(365, cut_age=1400).iloc[0]
    assert row["lower"] <= row["observed"] <= row["upper"]


def test_a_defective_item_is_replaced_from_stock_and_not_by_its_twin():
    fleet = simulate_fleet("exponential", [0, 20], 5000, masses=[0.9, 0.1], censoring=1.0, seed=9)
    fit = CompoundFitter("exponential").fit("duration", "failed", data=fleet)
    share, launch = fleet["failed"].mean(), pd.DataFrame({"age": [0], "count": [1000]})
    expected = fit.forecast(1, items=launch, after_failure="replaced")["expected"].item()
    assert expected == pytest.approx(1000 * share / (1 - share), rel=0.03)
