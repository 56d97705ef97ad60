"""Life summaries and replacement ages, against closed forms, brute force and other libraries."""

import math

import numpy as np
import pandas as pd
import pytest
from lifelines import WeibullFitter
from scipy import integrate, optimize, special, stats

from compound_survival import CompoundFitter, families
from compound_survival.errors import Refusal
from compound_survival.simulation import simulate_fleet
from tests.fleets import Fleet, batches, covers

LIVES = ["B1", "B10", "B50"]


def weibull_rows(shape, count=200, end=1.2, seed=0):
    rng = np.random.default_rng(seed)
    life, ends = rng.weibull(shape, count), rng.uniform(0.3, 1, count) * end
    return pd.DataFrame({"age": 100 * np.minimum(life, ends), "failed": life < ends})


def one_weibull(rows, **options):
    return CompoundFitter("weibull", "pooled").fit("age", "failed", data=rows, **options)


def lifelines_fit(rows):
    return WeibullFitter().fit(rows["age"], rows["failed"])


@pytest.fixture(scope="module")
def grouped():
    fleet = batches(1, lambda t: (t / 0.9) ** 2.5, 1200, units=12, youngest=0.3)
    fleet.table["site"] = np.where(fleet.table["unit"] < 5, "north", "south")
    return fleet.fit("weibull", groups="site"), fleet.table


@pytest.fixture(scope="module")
def two_modes():
    rng = np.random.default_rng(2)
    lives = np.array([rng.weibull(4, 400), 3 * rng.exponential(size=400), np.full(400, 1.1)])
    mode = np.array(["wear", "shock", None])[lives.argmin(axis=0)]
    rows = pd.DataFrame({"age": lives.min(axis=0), "failed": pd.notna(mode), "mode": mode})
    return one_weibull(rows.assign(unit=np.arange(400) % 3), mode="mode", unit="unit"), rows


@pytest.mark.parametrize("shape", [0.4, 1, 3, 25])
def test_one_weibull_gives_the_usual_output(shape):
    rows = weibull_rows(shape)
    theirs, ours = lifelines_fit(rows), one_weibull(rows).life_summary([0.1, 10, 99])
    truth = stats.weibull_min(theirs.rho_, scale=theirs.lambda_)
    expected = [*truth.ppf([0.001, 0.1, 0.99]), truth.mean(), theirs.rho_, theirs.lambda_]
    assert list(ours.index) == ["B0.1", "B10", "B99", "mean life", "shape", "characteristic life"]
    np.testing.assert_allclose(ours["estimate"], expected, rtol=1e-3)
    logs = np.log([theirs.rho_, theirs.lambda_])
    errors = theirs.summary.loc[["rho_", "lambda_"], "se(coef)"].to_numpy() / np.exp(logs)
    for side, z in (("lower", -1.96), ("upper", 1.96)):
        scores = (np.log(ours[side].to_numpy()[-2:]) - logs) / errors
        np.testing.assert_allclose(scores, z, atol=0.35)


@pytest.mark.parametrize(
    ("name", "shape", "scale", "b10"),
    [
        ("turbine_wheels", 2.17578, 4677.723, 1662.846),
        ("heat_exchanger", 1.345515, 23.619924, 4.435301),
        ("bearing_cage", 2.035319, 11792.178, 3903.127),
    ],
)
def test_public_data_give_survregs_values(public, name, shape, scale, b10):
    rows, fit = public(name), CompoundFitter("weibull", "pooled")
    if "lower" in rows:
        fit.fit_interval_censoring("lower", "upper", data=rows, weights="count")
    else:
        fit.fit("hours", "failed", data=rows, weights="count")
    found = fit.life_summary().loc[["shape", "characteristic life", "B10"], "estimate"]
    np.testing.assert_allclose(found, [shape, scale, b10], rtol=2e-5)


def test_bounds_cover():
    truth = stats.weibull_min(2, scale=100)
    values = [*truth.ppf([0.01, 0.1, 0.5]), truth.mean(), 2, 100]
    hits = [
        covers(one_weibull(weibull_rows(2, 50, seed=seed)).life_summary(alpha=0.3), values)
        for seed in range(50)
    ]
    assert 0.6 < np.mean(hits) < 0.8


@pytest.mark.parametrize("family", ["gamma", "log-normal", "normal"])
def test_other_families_give_their_own_lives(family):
    ages = np.random.default_rng(0).gamma(30, size=150) - 40 * (family == "normal")
    fit = CompoundFitter(family, "pooled").fit(ages)
    truth = {
        "gamma": lambda: stats.gamma(*stats.gamma.fit(ages, floc=0)),
        "log-normal": lambda: stats.lognorm(*stats.lognorm.fit(ages, floc=0)),
        "normal": lambda: stats.norm(*stats.norm.fit(ages)),
    }[family]()
    table = fit.life_summary()
    expected = [*truth.ppf([0.01, 0.1, 0.5]), truth.mean()]
    np.testing.assert_allclose(table["estimate"][:4], expected, rtol=2e-3)
    assert np.isnan(table.loc["shape", "estimate"]) == (family == "normal")
    assert (table["lower"][:4] < table["upper"][:4]).all()


def test_the_nearest_weibull_is_near_the_one_that_the_data_give():
    rng = np.random.default_rng(0)
    fleet = Fleet(rng, lambda t: 0.2 * t**0.7 + t**5, rng.uniform(0, 1, 5000))
    theirs, ours = lifelines_fit(fleet.table), fleet.fit().life_summary()["estimate"]
    np.testing.assert_allclose(ours[-2:], [theirs.rho_, theirs.lambda_], rtol=0.06)


def test_the_fleet_and_the_units_agree_with_their_curves(grouped):
    fit = grouped[0]
    fleet = fit.life_summary()["estimate"]
    np.testing.assert_allclose(
        fit.survival_function_at_times(fleet[LIVES]), [0.99, 0.9, 0.5], atol=1e-3
    )
    assert fleet["B10"] == pytest.approx(fit.compare_km().table.at["B10 life", "compound"], 2e-3)
    units, ages = fit.life_summary(by="unit")["estimate"].unstack(), np.linspace(0, 4, 300)
    curves = fit.predict_survival_function(ages)
    np.testing.assert_allclose(units["mean life"], integrate.trapezoid(curves.T, ages), rtol=0.01)
    np.testing.assert_allclose(np.diag(fit.predict_survival_function(units["B10"])), 0.9, atol=1e-3)


def test_bounds_on_a_fleet_and_a_group_allow_for_their_units(grouped):
    fit, rows = grouped
    table = fit.life_summary(10, by="site").xs("B10", level="quantity")
    table.loc["all"] = fit.life_summary(10).loc["B10"]
    for site, own in [*rows.groupby("site"), ("all", rows)]:
        plain = one_weibull(own).life_summary(10).loc["B10"]
        assert table.at[site, "estimate"] == pytest.approx(plain["estimate"], 0.06)
        width = table.at[site, "upper"] - table.at[site, "lower"]
        assert 0.55 < width / (plain["upper"] - plain["lower"]) < 1.2
    halves = fit.life_summary(50, by="site").xs("B50", level="quantity")
    failures = rows.groupby("site")["failed"].sum()
    least = 2 * 1.96 / np.sqrt(failures) / 2.5
    np.testing.assert_allclose(np.log(halves["upper"] / halves["lower"]), least, rtol=0.25)


@pytest.mark.parametrize("count", [30, 3000])
def test_a_units_lives_follow_its_gamma_posterior(count):
    rng = np.random.default_rng(0)
    exposure = rng.uniform(5, 20, count)
    events = rng.poisson(exposure * rng.gamma(4, 0.25, count))
    fit = CompoundFitter(method="gamma").fit_counts(events, exposure)
    rates, table = fit.estimates_, fit.life_summary(10, by="unit")
    b10 = table.xs("B10", level="quantity")
    np.testing.assert_allclose(b10["estimate"], -np.log(0.9) / rates["estimate"], rtol=0.03)
    for ours, theirs in (("lower", "upper"), ("upper", "lower")):
        errors = np.log(b10[ours] * rates[theirs] / -np.log(0.9))
        assert abs(errors).mean() < 0.04
    assert not table["beyond_data"].any()


def test_lives_at_other_covariates_and_of_unseen_units():
    rng, load = np.random.default_rng(0), np.arange(600) % 3
    fleet = Fleet(rng, lambda t: t**2 * np.exp(load), np.ones(600), load=load)
    fit = fleet.fit("weibull", "pooled", formula="load")
    table = fit.life_summary(10, units=pd.DataFrame({"load": [0, -2]}, ["test", "use"]))
    b10 = table.xs("B10", level="quantity")
    assert list(b10.index) == ["test", "use"]
    assert covers(b10, np.sqrt(-np.log(0.9) * np.exp([0, 2]))).all()


def test_units_come_in_the_order_asked(grouped):
    fit = grouped[0]
    every, some = fit.life_summary(by="unit"), fit.life_summary(units=[7, 2])
    pd.testing.assert_frame_equal(some, every.loc[[7, 2]], rtol=0.03)


def test_lives_past_the_data_say_so_and_those_never_reached_are_infinite():
    early = one_weibull(weibull_rows(2, 2000, end=0.4)).life_summary()
    assert list(early["beyond_data"]) == [False, False, True, True, False, True]
    rows = simulate_fleet("exponential", [0, 1], 4000, masses=[0.7, 0.3], censoring=12.0, seed=1)
    table = CompoundFitter("exponential").fit("duration", "failed", data=rows).life_summary()
    assert table.at["B10", "estimate"] == pytest.approx(np.log(1.5), 0.15)
    assert table.loc[["B50", "mean life"], "beyond_data"].all()
    assert (table.loc[["B50", "mean life"], "upper"] == np.inf).all()


def test_a_mode_has_its_own_life(two_modes):
    fit, rows = two_modes
    table = fit.life_summary(by="mode")["estimate"]
    for mode in ("wear", "shock"):
        theirs = lifelines_fit(rows.assign(failed=rows["mode"] == mode))
        np.testing.assert_allclose(table[mode][-2:], [theirs.rho_, theirs.lambda_], rtol=1e-3)
    both = fit.life_summary(by=["unit", "mode"])
    assert both.index.names == ["unit", "mode", "quantity"]
    assert both.index.get_level_values("unit").is_monotonic_increasing
    np.testing.assert_allclose(both.loc[1, "estimate"][table.index], table, rtol=2e-3)
    whole, unit = fit.life_summary(), fit.life_summary(units=0).droplevel(0)
    pd.testing.assert_frame_equal(unit.iloc[:, :3], whole.iloc[:, :3], rtol=0.08)
    assert fit.survival_function_at_times(whole.at["B50", "estimate"]).item() == pytest.approx(
        0.5, 1e-3
    )


def repair_log(shape, machines=40, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(4, machines)
    unit = np.append(np.arange(machines).repeat(counts), np.arange(machines))
    ages = np.append(10 * rng.uniform(size=counts.sum()) ** (1 / shape), np.full(machines, 10))
    return {"ages": ages, "failures": ages < 10, "unit": unit}


def test_a_repair_log_gives_the_time_to_first_failure_and_the_age_to_overhaul():
    fit = CompoundFitter("weibull", "pooled").fit_history(**repair_log(2.5))
    shape, scale = fit.life_summary()["estimate"][-2:]
    assert fit.cumulative_hazard_at_times(scale).item() == pytest.approx(1, 1e-3)
    assert shape == pytest.approx(fit.params_["shape"], 1e-3)
    best = fit.replacement_age(3, 1).iloc[0]
    age = scale * (3 / (shape - 1)) ** (1 / shape)
    assert best["age"] == pytest.approx(age, 2e-3)
    assert best["cost_rate"] == pytest.approx(3 * shape / (shape - 1) / age, 1e-3)
    steady = CompoundFitter().fit_history(**repair_log(1)).replacement_age(3, 1).iloc[0]
    assert (steady["age"], steady["saving"]) == (np.inf, 0)
    assert steady["cost_rate"] == pytest.approx(0.4, 0.15)


def cost_rate(age, shape, scale, planned, failure):
    hazard = (age / scale) ** shape
    service = scale * special.gamma(1 + 1 / shape) * special.gammainc(1 / shape, hazard)
    return (failure + (planned - failure) * np.exp(-hazard)) / service


def least(cost, top):
    return optimize.minimize_scalar(cost, bounds=(1e-3 * top, top), options={"xatol": 1e-7 * top})


@pytest.mark.parametrize(("shape", "failure"), [(1.6, 5), (2.5, 100), (8, 1.5)])
def test_one_weibulls_replacement_age(shape, failure):
    rows = weibull_rows(shape, 500)
    theirs, ours = lifelines_fit(rows), one_weibull(rows).replacement_age(1, failure).iloc[0]
    best = least(lambda age: cost_rate(age, theirs.rho_, theirs.lambda_, 1, failure), 130)
    never = cost_rate(1e4, theirs.rho_, theirs.lambda_, 1, failure)
    expected = [best.x, best.fun, never, 1 - best.fun / never]
    np.testing.assert_allclose(ours[:4].astype(float), expected, rtol=2e-3)


def test_units_keep_their_rates_from_one_replacement_to_the_next(grouped):
    fit = grouped[0]
    lives = fit.life_summary(by="unit")["estimate"].unstack()
    shape, scales = lives["shape"].mean(), lives["characteristic life"].to_numpy()
    each = [least(lambda age, s=s: cost_rate(age, shape, s, 1, 8), 2) for s in scales]
    table = fit.replacement_age(1, 8, by="unit")
    np.testing.assert_allclose(
        table[["age", "cost_rate"]], [(b.x, b.fun) for b in each], rtol=0.015
    )
    sets = pd.concat([fit.replacement_age(1, 8), fit.replacement_age(1, 8, by="site")])
    for label, some in (("fleet", scales), ("north", scales[:5])):
        best = least(lambda age, some=some: cost_rate(age, shape, some, 1, 8).mean(), 2)
        np.testing.assert_allclose(
            sets.loc[label][:2].astype(float), [best.x, best.fun], rtol=0.015
        )


def test_many_units_each_get_their_own_age():
    fleet = batches(0, lambda t: t**3, 8000, units=400, youngest=0.8)
    fit = fleet.fit(families.Weibull(shape=3), "gamma")
    scaled = fit.replacement_age(1, 50, by="unit")["age"] * fit.estimates_["estimate"] ** (1 / 3)
    assert scaled.std() < 0.003 * scaled.mean()
    scaled = fit.life_summary(1, by="unit")["estimate"][:, "B1"] ** 3 * fit.estimates_["estimate"]
    assert scaled.std() < 0.003 * scaled.mean()


def test_a_replacement_of_a_lone_item_is_a_new_unit():
    rows = simulate_fleet(families.Weibull(shape=3), stats.gamma(1.5), 3000, seed=0)
    fit = CompoundFitter(families.Weibull(shape=3), "gamma")
    fit.fit("duration", "failed", data=rows)
    ages = np.linspace(0, 2, 2001)
    survival = fit.survival_function_at_times(ages).to_numpy()
    rates = (4 - 3 * survival[1:]) / integrate.cumulative_trapezoid(survival, ages)
    best = fit.replacement_age(1, 4).iloc[0]
    assert best["age"] == pytest.approx(ages[1 + rates.argmin()], 0.01)
    assert best["cost_rate"] == pytest.approx(rates.min(), 1e-3)


def test_modes_may_have_their_own_costs(two_modes):
    fit, costs = two_modes[0], {"wear": 20, "shock": 2}
    own, ages = fit.life_summary(by="mode")["estimate"].unstack(), np.linspace(0, 1, 4001)
    hazards = [(ages / own.at[m, "characteristic life"]) ** own.at[m, "shape"] for m in costs]
    survival = np.exp(-np.sum(hazards, axis=0))
    spent = integrate.cumulative_trapezoid(survival, np.dot(list(costs.values()), hazards))
    rates = (survival[1:] + spent) / integrate.cumulative_trapezoid(survival, ages)
    best = fit.replacement_age(1, costs).iloc[0]
    assert best["age"] == pytest.approx(ages[1 + rates.argmin()], 0.01)
    assert best["cost_rate"] == pytest.approx(rates.min(), 2e-3)
    each = fit.replacement_age(1, costs, by="mode")["age"]
    assert each["wear"] == fit.modes_["wear"].replacement_age(1, 20)["age"].item()
    assert each["shock"] == np.inf


@pytest.mark.parametrize("shape", [0.6, 1])
def test_replacing_never_pays_without_wear_out(shape):
    for seed in range(4):
        fit = CompoundFitter().fit("age", "failed", data=weibull_rows(shape, 1000, 0.3, seed))
        best = fit.replacement_age(1, 10).iloc[0]
        assert (best["age"], best["saving"], best["beyond_data"]) == (np.inf, 0, False)
        assert best["cost_rate"] == best["run_to_failure"]


def test_replacing_never_pays_if_it_costs_as_much_as_a_failure():
    assert one_weibull(weibull_rows(5)).replacement_age(2, 2)["age"].item() == np.inf


def test_an_age_past_the_data_says_so():
    best = one_weibull(weibull_rows(2, 4000, end=0.2)).replacement_age(1, 4).iloc[0]
    assert 30 < best["age"] < 120
    assert best["beyond_data"]


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: fit.life_summary([0, 10]), "b must hold percentages"),
        (lambda fit: fit.life_summary(by="shop"), "by must be one of 'unit', 'site'"),
        (lambda fit: fit.life_summary(by="mode"), "no failure modes"),
        (lambda fit: fit.life_summary(by="site", units=[1]), "units picks units"),
        (lambda fit: fit.replacement_age(0, 5), "planned_cost must be a positive"),
        (lambda fit: fit.replacement_age(1, "5"), "failure_cost must be one number"),
        (lambda fit: fit.replacement_age(1, {"a": 5}), "no failure modes"),
        (lambda fit: fit.replacement_age(1, 5, after_failure="lost"), "after_failure must be"),
        (lambda _: CompoundFitter("poisson").fit([0, 1, 4, 2]).life_summary(), "describes counts"),
        (lambda _: CompoundFitter("normal").fit([-1, 1, 4]).replacement_age(1, 2), "negative"),
    ],
)
def test_refusals(grouped, ask, words):
    with pytest.raises(Refusal, match=words):
        ask(grouped[0])


def test_a_few_projected_lives_do_not_make_a_fleets_mean():
    rng, unit = np.random.default_rng(0), np.arange(60_000) % 60
    shapes, rates = rng.lognormal(0.5, 0.25, 60)[unit], rng.lognormal(0, 0.5, 60)[unit]
    life, ends = (rng.exponential(size=60_000) / rates) ** (1 / shapes), rng.uniform(0, 1, 60_000)
    fit = CompoundFitter().fit(np.minimum(life, ends), life < ends, unit=unit)
    assert 0.8 < fit.life_summary().at["mean life", "lower"] / life.mean() < 1.3


def test_an_item_of_age_zero_changes_no_bound():
    ages, lot = np.random.default_rng(0).uniform(100, 700, 240), np.arange(240) % 6
    failed = np.arange(240) < 5
    without = CompoundFitter().fit(ages[:-1], failed[:-1], unit=lot[:-1]).life_summary(10)
    found = CompoundFitter().fit(np.append(ages[:-1], 0), failed, unit=lot).life_summary(10)
    np.testing.assert_allclose(found["lower"], without["lower"], 0.2)


def test_units_whose_hazards_fall_do_not_make_a_mean_life_of_ages():
    rng, unit = np.random.default_rng(0), np.arange(20_000) % 40
    shapes = np.where(np.arange(40) % 2, 0.25, 3)[unit]
    lives = (rng.exponential(size=20_000) / 0.2) ** (1 / shapes)
    table = CompoundFitter().fit(lives.clip(max=1), lives < 1, unit=unit).life_summary()
    # Twice the power of the nearest Weibull's lives, from the hazard of 0.2 at the oldest age.
    power = 2 / table.loc["shape", "lower"]
    assert table.loc["mean life", "estimate"] < 5**power * math.gamma(1 + power)
