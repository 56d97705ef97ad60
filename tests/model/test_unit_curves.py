"""Units and strata that age differently, and the answers that then depend on age."""

import numpy as np
import pandas as pd
import pytest
from fleets import Fleet, batches, covers, forecast, width
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal

CURVES_DIFFER = "probability that units age differently"
SHAPES = np.array([0.5, 0.7, 1.0, 1.4, 2.2, 3.5])


def by_unit(fit, horizon, **options):
    return fit.forecast(horizon, by="unit", **options).droplevel("horizon")


@pytest.fixture(scope="module")
def models():
    """Six models. Those that fail most when young fail least from now on."""
    rng, unit = np.random.default_rng(0), np.arange(18_000) % 6
    level = np.array([0.36, 0.33, 0.3, 0.28, 0.26, 0.25])[unit]
    fleet = Fleet(rng, lambda t: level * t ** SHAPES[unit], rng.uniform(0.6, 1, 18_000), unit=unit)
    return fleet, fleet.fit()


def test_each_large_unit_is_forecast_from_its_own_curve(models):
    fleet, fit = models
    due, table = fleet.due(0.1).groupby(fleet.table["unit"]).sum(), by_unit(fit, 0.1)
    assert_allclose(table["expected"], due, rtol=0.25)
    assert covers(table, due).all()
    assert np.abs(by_unit(fleet.fit("weibull"), 0.1)["expected"] / due - 1).max() > 0.6
    assert fit.summary[CURVES_DIFFER] > 0.99
    assert any("age differently" in finding for finding in fit.findings_)
    ages = np.array([0.3, 0.6, 0.9])
    true = np.exp(-np.array([fleet.hazard(age)[:6] for age in ages]))
    assert_allclose(fit.predict_survival_function(ages), true, atol=0.025)


def test_an_estimate_is_the_units_own_average_rate_to_the_reference_age(models):
    fleet, fit = models
    true = fleet.hazard(fit.reference_age_)[:6] / fit.reference_age_
    assert_allclose(fit.estimates_["estimate"], true, rtol=0.3)


def test_the_order_of_units_changes_with_a_horizon(models):
    fleet, fit = models
    ranked, running = fit.rank(0.1), fleet.table[~fleet.table["failed"]]
    assert fit.rank().index[0] == ranked.index[-1] == 0
    assert fit.rank().index[-1] == ranked.index[0] == 5
    assert ranked["expected_rank"].sum() == pytest.approx(21, abs=0.05)
    each = by_unit(fit, 0.1)["expected"] / running.groupby("unit").size()
    assert_allclose(ranked["risk"].sort_index(), each, rtol=0.01)
    assert {0, 1} <= set(fit.flag().index) <= {0, 1, 2}
    assert {4, 5} <= set(fit.flag(horizon=0.1).index) <= {3, 4, 5}
    assert set(fit.flag(horizon=0.1, estimate=0.37, fdr=0.01).index) == {4, 5}
    assert fit.flag(horizon=0.1, relative_risk=3).empty


def test_only_units_in_service_are_ranked_over_a_horizon(models):
    fleet, fit = models
    chosen = ~fleet.table["failed"] & fleet.table["unit"].isin([1, 4])
    assert fit.rank(0.1, in_service=chosen).index.tolist() == [4, 1]
    with pytest.raises(Refusal, match="horizon"):
        fit.rank(in_service=chosen)


def test_a_backtest_by_unit_counts_each_units_own_failures(models):
    fleet, fit = models
    table = fit.backtest([0.1, 0.2], cut_back=0.2, end=fleet.ends, by="unit")
    for horizon in (0.1, 0.2):
        since = fleet.table["age"] - (fleet.ends - 0.2)
        came = fleet.table["failed"] & since.between(0, horizon, inclusive="right")
        observed = table.xs(horizon, level="horizon")["observed"]
        assert observed.tolist() == came.groupby(fleet.table["unit"]).sum().tolist()
    assert covers(table, table["observed"]).mean() > 0.8
    assert (width(table) < 12 * table["expected"] ** 0.5).all()
    whole = fit.backtest([0.1, 0.2], cut_back=0.2, end=fleet.ends)[["expected", "observed"]]
    assert_allclose(table.groupby("horizon")[["expected", "observed"]].sum(), whole, rtol=0.01)


def test_one_units_hump_is_its_own():
    rng, unit = np.random.default_rng(0), np.arange(16_000) % 4
    hump = 0.9 * (unit == 0)
    fleet = Fleet(
        rng, lambda t: 0.3 * t + hump * np.clip(t - 0.3, 0, 0.3), np.ones(16_000), unit=unit
    )
    ages = np.array([0.1, 0.3, 0.6, 1])
    rates = -np.diff(np.log(fleet.fit().predict_survival_function(ages)).T) / np.diff(ages)
    assert_allclose(rates, [[0.3, 1.2, 0.3]] + [[0.3] * 3] * 3, rtol=0.3)


def test_units_that_age_alike_keep_one_curve():
    fleet = batches(1, lambda t: 0.4 * t**1.8, 8000, units=8)
    fit = fleet.fit()
    assert fit.summary[CURVES_DIFFER] < 0.5
    ours, shared = (by_unit(f, 0.1)["expected"] for f in (fit, fleet.fit("weibull")))
    assert_allclose(ours, shared, rtol=0.1)


def test_thousands_of_units_have_curves_too():
    rng, unit = np.random.default_rng(2), np.arange(60_000) % 2000
    shape = rng.lognormal(0.2, 0.45, 2000)[unit]
    fleet = Fleet(rng, lambda t: 0.7 * t**shape, rng.uniform(0.7, 1, 60_000), unit=unit)
    due, fit = fleet.due(0.2).groupby(unit).sum(), fleet.fit()
    ours, shared = (by_unit(f, 0.2)["expected"] for f in (fit, fleet.fit("weibull")))
    assert np.mean((ours - due) ** 2) < 0.7 * np.mean((shared - due) ** 2)
    assert ours.sum() == pytest.approx(due.sum(), rel=0.1)
    assert fit.summary[CURVES_DIFFER] > 0.99


def test_many_small_units_show_their_slopes_together():
    rng, unit = np.random.default_rng(2), np.arange(24_000) % 2000
    shape = rng.lognormal(0.2, 0.5, 2000)[unit]
    fleet = Fleet(rng, lambda t: t**shape, rng.uniform(0.7, 1, 24_000), unit=unit)
    assert fleet.fit().summary[CURVES_DIFFER] > 0.99


def test_a_young_unit_is_beyond_its_own_data_and_borrows_no_others_wear_out():
    rng, unit = np.random.default_rng(3), np.arange(12_000) % 4
    shape, oldest = np.array([4, 1, 1, 1])[unit], np.array([1, 1, 1, 0.3])[unit]
    ends = oldest * rng.uniform(0.2, 1, 12_000)
    fleet = Fleet(rng, lambda t: 0.5 * t**shape, ends, unit=unit)
    table = by_unit(
        fleet.fit(), 0.1, items=pd.DataFrame({"unit": range(4), "age": 0.6, "count": 1e4})
    )
    assert table["beyond_data"].tolist() == [False, False, False, True]
    assert covers(table.loc[3], 1e4 * -np.expm1(-0.05))
    ratios = table["upper"] / table["lower"]
    assert ratios[3] > 1.2 * ratios[2]


@pytest.mark.parametrize("units", [12, 3, None], ids=["batches", "strata as units", "single items"])
def test_strata_have_their_own_levels_and_curves(units):
    rng, row = np.random.default_rng(4), np.arange(4500)
    kind = row % 3
    level, shape = np.array([0.2, 0.5, 1.0])[kind], np.array([0.6, 1.2, 3.0])[kind]
    columns = {"kind": np.array(list("abc"))[kind]} | ({"unit": row % units} if units else {})
    fleet = Fleet(rng, lambda t: level * t**shape, rng.uniform(0.3, 1, 4500), **columns)
    fit, due = fleet.fit(strata="kind"), fleet.due(0.1)
    assert_allclose(fit.params_[["shape[a]", "shape[b]", "shape[c]"]], [0.6, 1.2, 3], rtol=0.2)
    for own in range(3):
        row = forecast(fit, 0.1, in_service=(kind == own) & ~fleet.table["failed"])
        assert row["expected"] == pytest.approx(due[kind == own].sum(), rel=0.25)
        assert covers(row, due[kind == own].sum())


def test_flags_over_a_horizon_hold_their_false_discovery_rate():
    false, found = [], []
    for seed in range(8):
        rng, unit = np.random.default_rng(seed), np.arange(4000) % 100
        level, shape = rng.lognormal(-0.7, 0.5, 100)[unit], rng.lognormal(0.4, 0.25, 100)[unit]
        ends = rng.uniform(0.4, 1, 100)[unit]
        fleet = Fleet(rng, lambda t, a=level, b=shape: a * t**b, ends, unit=unit)
        due = fleet.due(0.15)[~fleet.table["failed"]]
        worse = due.groupby(fleet.table["unit"]).mean() > due.mean()
        flagged = fleet.fit().flag(horizon=0.15, relative_risk=1, fdr=0.15).index
        false.append(1 - worse[flagged].mean())
        found.append(worse[flagged].sum() / worse.sum())
    assert 0.08 < np.mean(false) < 0.2
    assert np.mean(found) > 0.55


def test_a_rise_at_the_end_of_a_short_repair_log_does_not_run_away():
    rng, unit = np.random.default_rng(0), np.arange(600) % 10
    end = np.where(unit == 0, 3.0, 10.0)
    shape = np.where(unit == 0, 8, np.geomspace(0.3, 6, 10)[unit])
    fit = CompoundFitter().fit_history(end * rng.random(600) ** (1 / shape), unit=unit, end=end)
    last_rate = 60 * 8 / 3
    assert 0.5 < by_unit(fit, 6)["expected"][0] / (6 * last_rate) < 2


def test_a_machine_keeps_the_level_at_which_it_entered_before_then():
    rng = np.random.default_rng(3)
    unit = np.repeat(np.arange(1, 60), rng.poisson(10, 59))
    log = pd.DataFrame({"unit": unit, "age": rng.uniform(0, 10, len(unit)), "entry": 0, "end": 10})
    ages = 5 - np.log(np.linspace(0.03, 0.99, 100))  # From a rate of 100 times the others'.
    log = pd.concat([log, pd.DataFrame({"unit": 0, "age": ages, "entry": 5, "end": ages.max()})])
    fit = CompoundFitter().fit_history("age", unit="unit", entry="entry", end="end", data=log)
    assert fit.estimates_["estimate"][0] == pytest.approx(100, rel=0.55)


def test_far_ahead_the_expected_repairs_stay_within_their_interval(public):
    log = public("engine_cylinders")
    fit = CompoundFitter().fit_history("days", "replaced", unit="engine", end="end", data=log)
    table = fit.forecast([1e4, 1e5, 1e6])
    assert covers(table, table["expected"]).all()


def test_new_rows_find_their_strata_by_name():
    fleet = batches(0, lambda t: t**2, 400)
    fleet.table["kind"] = fleet.table["unit"] % 2
    fit, rows = fleet.fit(strata="kind"), {"data": fleet.table.head(20)}
    assert fit.predict("age", "failed", **rows).equals(
        fit.predict("age", "failed", strata="kind", **rows)
    )


def test_many_small_units_of_one_shape_are_not_found_to_age_differently():
    fit = batches(0, lambda t: 1.5 * t**1.5, 20_000, units=2000, spread=0.7).fit()
    assert fit.summary.get("probability that units age differently", 0) < 0.5
