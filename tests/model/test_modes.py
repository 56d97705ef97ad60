"""Failure modes, against closed forms and simulation."""

import numpy as np
import pandas as pd
import pytest
from fleets import covers, inspected, width
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

from compound_survival import CompoundFitter, Refusal, methods

SHAPES = {"early": 0.7, "random": 1.0, "wear": 3.0}
RATES = {"early": 0.1, "random": 0.15, "wear": 0.3}


def fleet(items=1500, units=15, seed=0, spread=0.4, modes=tuple(SHAPES), bad=1.0):
    rng, unit = np.random.default_rng(seed), np.arange(items) % units
    risks = rng.lognormal(0, spread, (units, len(modes)))
    risks[0, 0] *= bad
    scaled = rng.exponential(size=(items, len(modes))) / (risks[unit] * [RATES[m] for m in modes])
    lives, end = scaled ** (1 / np.array([SHAPES[m] for m in modes])), rng.uniform(0.2, 1.5, items)
    life = lives.min(axis=1)
    mode = np.where(life < end, np.array(modes)[lives.argmin(axis=1)], None)
    return pd.DataFrame({"age": np.minimum(life, end), "mode": mode, "unit": unit, "life": life})


def fitted(rows, family="weibull", method="auto", **options):
    return CompoundFitter(family, method).fit("age", data=rows, mode="mode", **options)


@pytest.fixture(scope="module")
def pooled():
    return fitted(fleet(4000, spread=0), method="pooled")


@pytest.fixture(scope="module")
def by_unit():
    return fitted(fleet(), None, unit="unit")


def weibulls(fit):
    """Each mode's rate and shape, in the cumulative hazard rate × age^shape."""
    shapes = np.array([own.family_.shape for own in fit.modes_.values()])
    rates = [own.pooled_ for own in fit.modes_.values()] * fit.reference_age_ ** (1 - shapes)
    return rates, shapes


def first_failures(rates, shapes, age, horizon):
    def density(t):
        return rates * shapes * t ** (shapes - 1) * np.exp(rates @ (age**shapes - t**shapes))

    return integrate.quad_vec(density, age, age + horizon)[0]


def test_a_mode_is_the_fit_in_which_the_others_censor(pooled):
    rows = fleet(4000, spread=0)
    alone = CompoundFitter("weibull", "pooled", reference_age=pooled.reference_age_)
    fits = [alone.fit("age", rows["mode"] == m, data=rows).results_ for m in SHAPES]
    assert_allclose(pooled.params_, [own.params_["shape"] for own in fits])
    assert pooled.log_likelihood_ == pytest.approx(sum(own.log_likelihood_ for own in fits))
    assert_allclose(pooled.estimates_["estimate"], sum(own.pooled_ for own in fits))
    # An item that another mode has ended is not in service.
    assert len(pooled.modes_["wear"].remaining_life()) == rows["mode"].isna().sum()


@pytest.mark.parametrize("horizon", [0.05, 1.0, 30.0])
def test_forecasts_by_mode_match_the_integrals(pooled, horizon):
    (rates, shapes), items = weibulls(pooled), pd.DataFrame({"age": [0, 0.3, 1.2], "count": 100})

    def wanted(rates):
        return 100 * sum(first_failures(rates, shapes, age, horizon) for age in items["age"])

    table = pooled.forecast(horizon, by="mode", items=items)
    assert table.index.names == ["mode", "horizon"]
    assert_allclose(table["expected"], wanted(rates), 0.02)
    total = pooled.forecast(horizon, items=items, cost={"early": 1, "random": 0, "wear": 7})
    assert table["expected"].sum() == pytest.approx(total["expected"].item(), 1e-9)
    assert total["cost"].item() == pytest.approx(wanted(rates) @ [1, 0, 7], 0.01)
    mended = pooled.forecast(horizon, by="mode", items=items, without="wear")
    assert_allclose(mended["expected"], wanted(rates * [1, 1, 0])[:2], 0.03)


def test_cumulative_incidence_matches_the_integrals(pooled):
    table = pooled.cumulative_incidence([0.1, 1, 2])
    assert list(table) == list(SHAPES)
    assert_allclose(table, [first_failures(*weibulls(pooled), 0, t) for t in table.index], 2e-3)
    assert_allclose(table.sum(axis=1), 1 - pooled.survival_function_at_times(table.index))


def test_replacements_by_mode_match_simulated_renewals(pooled):
    (rates, shapes), rng, size = weibulls(pooled), np.random.default_rng(0), 100_000
    clock, age, counts = np.zeros(size), 0.8, np.zeros((size, 3))
    while clock.min() < 2:
        lives = (age**shapes + rng.exponential(size=(size, 3)) / rates) ** (1 / shapes) - age
        clock, age = clock + lives.min(axis=1), 0.0
        counts[np.arange(size), lives.argmin(axis=1)] += clock < 2
    items = pd.DataFrame({"age": [0.8], "count": 40})
    table = pooled.forecast(2, by="mode", items=items, after_failure="replaced")
    assert_allclose(table["expected"], 40 * counts.mean(axis=0), 0.04)
    assert_allclose(width(table), 3.92 * np.sqrt(40) * counts.std(axis=0), 0.25)


@pytest.mark.parametrize("units", [300, 3000])
def test_a_units_interval_is_that_of_the_sum_of_its_rates(units):
    rows = fleet(20 * units, units, spread=0.8)
    fit, rng = fitted(rows, "exponential", "gamma", unit="unit"), np.random.default_rng(0)
    assert_allclose(
        fit.estimates_["estimate"], sum(own.estimates_["estimate"] for own in fit.modes_.values())
    )
    total = 0
    for own in fit.modes_.values():
        shape, table = 1 / own.params_["frailty_variance"], own.estimates_[:50]
        rates = shape / own.params_["prior_mean"] + table["exposure"]
        total += rng.gamma(shape + table["events"], 1 / rates, (20_000, 50))
    wanted = np.quantile(total, [0.025, 0.975], 0)
    assert_allclose(fit.estimates_[["lower", "upper"]][:50].T, wanted, 0.08)


def test_the_modes_doubts_do_not_move_together():
    rng, labels = np.random.default_rng(0), np.arange(9).repeat(10)
    rows = {"durations": rng.uniform(1, 2, 90), "weights": np.ones(90)}
    items, fit = pd.DataFrame({"age": [0], "count": 1e6}), CompoundFitter("exponential", "pooled")
    one, nine = (
        fit.fit(**rows, mode=mode).forecast(0.01, items=items) for mode in (None, labels + 1)
    )
    assert width(nine).item() == pytest.approx(width(one).item(), 0.25)


@pytest.mark.parametrize("units", [15, 1500])
def test_the_parts_add_up_and_agree_with_remaining_life(units):
    fit = fitted(fleet(3000, units), None, unit="unit")
    total, both = fit.forecast(0.3)["expected"].item(), fit.forecast(0.3, by=["unit", "mode"])
    assert both.index.names == ["unit", "mode", "horizon"]
    assert both["expected"].sum() == pytest.approx(total, 0.02)
    by_mode = fit.forecast(0.3, by="mode")["expected"]
    assert_allclose(both["expected"].groupby("mode").sum(), by_mode, 0.04)
    assert fit.remaining_life(0.3)["failure_probability"].sum() == pytest.approx(total, 0.02)


def test_merged_atoms_keep_the_spread_of_many_modes():
    rng, unit = np.random.default_rng(1), np.arange(2000) % 100
    lives = rng.exponential(size=(2000, 6)) / rng.gamma(1, 0.05, (100, 6))[unit]
    mode = np.where(lives.min(axis=1) < 1, lives.argmin(axis=1) + 1, 0)
    fit = CompoundFitter("exponential", "gamma").fit(
        lives.min(axis=1).clip(max=1), mode=mode, unit=unit
    )
    options = {
        "items": pd.DataFrame({"age": [0], "count": 1e6, "unit": 3}),
        "after_failure": "repaired",
    }
    parts = [own.forecast_samples(1, 20_000, **options).var() for own in fit.modes_.values()]
    assert fit.forecast_samples(1, 20_000, **options).var() == pytest.approx(sum(parts), 0.2)


def test_a_lot_can_be_bad_in_one_way_only():
    fit = fitted(fleet(4500, spread=0, bad=4), None, unit="unit")
    assert list(fit.flag(by="mode").index) == [("early", 0)]
    assert fit.rank(by="mode").loc["early"].index[0] == 0
    assert list(fit.flag(by="mode", horizon=0.2).index) == [("early", 0)]


def test_a_backtest_counts_each_mode():
    rows = fleet()
    table = fitted(rows, unit="unit").backtest(0.3, cut_age=0.7, by="mode")
    came = rows[rows["age"].between(0.7, 1.0)]["mode"].value_counts()
    assert table["observed"].droplevel("horizon").to_dict() == came.to_dict()
    assert covers(table, table["observed"]).all()


def test_a_mode_that_comes_after_the_cut_was_not_expected():
    rows = fleet(300)
    rows.loc[rows["age"].where(rows["mode"].notna()).idxmax(), "mode"] = "late"
    table = fitted(rows).backtest(5, cut_age=0.5, by="mode")
    assert table.loc["late", ["expected", "observed"]].to_numpy().tolist() == [[0, 1]]


def test_new_units_need_their_modes(by_unit):
    rows = fleet().assign(unit=lambda t: t["unit"] + 100)
    new = by_unit.predict("age", data=rows, mode="mode", unit="unit")
    assert_allclose(new["estimate"], by_unit.estimates_["estimate"], 0.1)
    with pytest.raises(Refusal, match="new failures need theirs"):
        by_unit.predict([1.0], [1])
    with pytest.raises(Refusal, match="labels that the fit has not: 'rust'"):
        by_unit.predict([1.0], mode=["rust"])


def test_families_are_compared_on_all_the_modes():
    scores = fitted(fleet(), method="pooled").compare_families(["exponential", "weibull"], folds=2)
    assert scores.loc["exponential", "difference"] < -20


def test_a_repair_logs_modes_add():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": rng.uniform(0, 10, 400), "machine": rng.integers(0, 20, 400)})
    log = log.assign(
        end=10.0, mode=np.where(log["age"] > rng.uniform(0, 20, 400), "wear", "random")
    )
    fit = CompoundFitter("weibull", "pooled")
    fit.fit_history("age", data=log, unit="machine", end="end", mode="mode")
    rates, shapes = weibulls(fit)
    assert_allclose(
        fit.forecast(2, by="mode")["expected"], 20 * rates * (12**shapes - 10**shapes), 0.005
    )
    assert fit.cumulative_incidence(10).sum(axis=1).item() == pytest.approx(1)


@pytest.mark.parametrize("visits", [1, 3])
def test_modes_within_intervals_have_nearly_the_exact_maximum(visits):
    rng = np.random.default_rng(visits)
    lives = rng.weibull([0.6, 3], (1000, 2)) * [3, 1.2]
    lower, upper = inspected(lives.min(axis=1), np.sort(rng.uniform(0.1, 2, (1000, visits))))
    failed, mode = upper < np.inf, lives.argmin(axis=1)
    ages = lower[failed, None] + (upper - lower)[failed, None] * np.linspace(0, 1, 60) ** 3

    def loss(p):
        rates, shapes = np.exp(p).reshape(2, 2, 1, 1)
        rises, survival = np.diff(rates * ages**shapes), np.exp(-(rates * ages**shapes).sum(axis=0))
        chances = (-np.diff(survival) * rises / rises.sum(axis=0)).sum(axis=2)
        return (rates * lower[~failed] ** shapes).sum() - np.log(
            np.choose(mode[failed], chances)
        ).sum()

    best = optimize.minimize(loss, np.log([0.5, 0.6, 0.6, 3]), options={"gtol": 0.01})
    fit = CompoundFitter("weibull", "pooled")
    fit.fit_interval_censoring(lower, upper, mode=np.where(failed, mode, np.nan))
    assert loss(np.log(weibulls(fit)).ravel()) < best.fun + 0.15
    assert fit.log_likelihood_ == pytest.approx(-best.fun, abs=0.3)
    comparison = fit.compare_km([0.8, 1.5])
    table = comparison.table.filter(like="incidence", axis=0)
    assert_allclose(table["compound"], table["kaplan_meier"], atol=0.09)
    assert comparison.fits


def test_imputed_ages_leave_no_ripple_in_a_flexible_curve():
    rng, ages = np.random.default_rng(0), np.linspace(0.2, 2, 19)
    lives = rng.exponential(2, (12_000, 2))
    lower, upper = inspected(lives.min(axis=1), rng.uniform(0.1, 2.5, (12_000, 1)))
    fit = CompoundFitter(method="pooled")
    fit.fit_interval_censoring(lower, upper, mode=(1 + lives.argmin(axis=1)) * (upper < np.inf))
    for own in fit.modes_.values():
        assert_allclose(np.diff(own.cumulative_hazard_at_times(ages)), 0.05, 0.2)


def test_the_test_of_fit_names_the_mode_that_fails_it():
    verdict = fitted(fleet(3000, modes=("random", "wear")), "exponential").compare_km().verdict
    assert verdict.startswith("Mode wear: The exponential family does not fit")


def test_blanks_may_be_written_in_any_of_the_usual_ways():
    ages, fit = [1, 2, 3, 4, 5], CompoundFitter("exponential", "pooled")
    for modes in (
        ["b", "a", None, "a", np.nan],
        ["b", "a", "", "a", " "],
        ["b", "a", "none", "a", "Censored"],
        pd.Categorical(["b", "a", None, "a", None]),
        [2, 1, 0, 1, 0],
        [2, 1, None, 1, None],
    ):
        for failed in (None, [1, 1, 0, 1, 0]):
            found = fit.fit(ages, failed, mode=modes).modes_
            assert list(map(str, found)) in (["a", "b"], ["1", "2"])
            assert_allclose([own.pooled_ for own in found.values()], [2 / 15, 1 / 15])
    assert list(fit.fit(ages, [1, 1, 0, 1, 0], mode=[1, 0, None, 0, None]).modes_) == [0, 1]


@pytest.mark.parametrize(
    ("fitter", "failed", "modes", "message"),
    [
        ({}, [1, 1, 0], ["a", "b", "a"], "mode is given without a failure in row 2"),
        ({}, [1, 1, 0], ["a", None, None], "mode is blank despite a failure in row 1"),
        ({}, [1, 1, 1], ["Wear", "wear ", "b"], "differ only in case or spacing"),
        ({}, None, ["S", "W", "W"], "may be a mode or mark a running row"),
        ({}, None, [0, 1, None], "may be a mode or mark a running row"),
        ({}, None, [None, None, None], "no failure"),
        ({"family": "lognormal"}, None, list("aab"), "needs rates that add"),
        ({"method": "product-limit"}, None, list("aab"), "takes no failure modes"),
        ({"bounds": (0, 1)}, None, list("aab"), "cannot limit a sum"),
    ],
)
def test_bad_modes_are_refused(fitter, failed, modes, message):
    with pytest.raises(Refusal, match=message):
        CompoundFitter(**fitter).fit([1, 2, 3], failed, mode=modes)


def test_a_refusal_names_the_mode_that_it_was_met_in(monkeypatch):
    def refuse(*_):
        raise Refusal("It has no maximum")

    monkeypatch.setattr(methods.Pooled, "fit", refuse)
    with pytest.raises(Refusal, match=r"The mode 'early' cannot be fitted\. It has no maximum"):
        fitted(fleet(), method="pooled")


def test_questions_about_modes_are_checked(pooled):
    plain = CompoundFitter("exponential").fit(
        stats.expon.rvs(size=9, random_state=0), [1] * 8 + [0]
    )
    for ask, message in [
        (lambda: plain.forecast(1, by="mode"), "has no failure modes"),
        (lambda: plain.cumulative_incidence(1), "has no failure modes"),
        (lambda: plain.flag(by="mode"), "has no failure modes"),
        (lambda: pooled.forecast(1, without="rust"), "must name some of the modes"),
        (lambda: pooled.forecast(1, without=list(SHAPES)), "names every mode"),
        (lambda: pooled.forecast(1, cost={"wear": 1}), "a value for each of the modes"),
        (lambda: CompoundFitter().fit(range(1, 200), mode=range(1, 200)), "limit is 100"),
        (lambda: CompoundFitter().fit_sequence([1, 2], mode=["a", "b"]), "no place in a sequence"),
    ]:
        with pytest.raises(Refusal, match=message):
            ask()
