"""Failures that are known only within intervals."""

import numpy as np
import pandas as pd
import pytest
from fleets import inspected
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from compound_survival import CompoundFitter, Refusal, families, methods

INF = np.inf


def fleet(items=600, each=10, visits=2, variance=0.5, seed=1, hazard=lambda e: e ** (1 / 1.5)):
    rng, unit = np.random.default_rng(seed), np.arange(items) // each
    load = rng.normal(size=items)
    rate = rng.gamma(1 / variance, variance, items)[unit] * np.exp(0.7 * load)
    ages = np.sort(rng.uniform(0.1, 2.5, (items, visits)))
    lower, upper = inspected(hazard(rng.exponential(size=items) / rate), ages)
    return pd.DataFrame({"lower": lower, "upper": upper, "unit": unit, "load": load})


def fitted(rows, family=None, method="auto", **options):
    return CompoundFitter(family, method).fit_interval_censoring(
        "lower", "upper", data=rows, **options
    )


def exact_likelihoods(rows, rates, shape, slope=0.0):
    """Units × rates, for the cumulative hazard rate × exp(slope × load) × age^shape."""
    factors = np.outer(np.exp(slope * rows["load"]), rates)
    lower, upper = (rows[[name]].to_numpy() ** shape for name in ("lower", "upper"))
    logs = np.log(-np.expm1(-factors * (upper - lower))) - factors * lower
    return pd.DataFrame(logs).groupby(rows["unit"]).sum().to_numpy()


@pytest.mark.parametrize(("each", "visits", "variance"), [(1, 1, 1.0), (1, 2, 2.0), (4, 1, 1.0)])
def test_gamma_frailty_has_the_exact_maximum(each, visits, variance):
    rows, x = fleet(240, each, visits, variance), np.linspace(-30, 5, 200)

    def joint(p):
        prior = stats.loggamma.logpdf(x + p[1], np.exp(p[1])) + np.log(x[1] - x[0])
        return exact_likelihoods(rows, np.exp(p[0] + x), 1.5, p[2]) + prior

    best = optimize.minimize(lambda p: -special.logsumexp(joint(p), axis=1).sum(), [0, 0, 0.5])
    fit = fitted(rows, families.Weibull(1.5), "gamma", unit="unit", formula="load")
    assert fit.log_likelihood_ == pytest.approx(-best.fun, abs=0.01)
    assert_allclose(
        fit.params_[["frailty_variance", "load"]], [np.exp(-best.x[1]), best.x[2]], 0.01
    )
    ratios = fit.estimates_["estimate"] / (special.softmax(joint(best.x), axis=1) @ np.exp(x))
    assert ratios.max() / ratios.min() < 1.06


@pytest.mark.parametrize(("items", "each"), [(300, 1), (5000, 1), (900, 3)])
def test_a_free_prior_has_the_exact_likelihood_and_estimates(items, each):
    rows, grid = fleet(items, each, 2, 3.0).assign(load=0.0), np.geomspace(0.01, 50, 40)
    fitter = CompoundFitter(families.Weibull(1.5), methods.NPMLE(grid), reference_age=1)
    fit = fitter.fit_interval_censoring("lower", "upper", data=rows, unit="unit")
    rates, masses = fit.prior_.to_numpy().T
    joint = exact_likelihoods(rows, rates, 1.5) + np.log(masses)
    wanted = special.logsumexp(joint, axis=1).sum()
    assert fit.log_likelihood_ == pytest.approx(wanted, abs=0.002 * items if each > 1 else 0.1)
    errors = np.log(fit.estimates_["estimate"] / (special.softmax(joint, axis=1) @ rates))
    assert np.abs(errors).mean() < 0.03


@pytest.mark.parametrize("method", ["pooled", "gamma", "npmle", "auto"])
@pytest.mark.parametrize("family", ["flexible", "weibull", "gompertz", "gamma", "lognormal"])
def test_every_family_and_prior_follows_turnbull(family, method):
    unit = "unit" if method == "gamma" else None
    table = fitted(fleet(300), family, method, unit=unit).compare_km([0.5, 1, 2]).table[:3]
    assert table["compound"].between(table["lower"] - 0.03, table["upper"] + 0.03).all()


@pytest.mark.parametrize("family", ["exponential", "rayleigh", "pareto", "normal", "uniform"])
def test_the_other_families_find_the_bad_units(family):
    rows = fleet(400, 40, variance=1.0)
    fit, share = (
        fitted(rows, family, unit="unit"),
        (rows["upper"] < INF).groupby(rows["unit"]).mean(),
    )
    assert stats.spearmanr(fit.rank()["expected_rank"].sort_index(), share).statistic < -0.8


@pytest.mark.parametrize(
    "options", [{}, {"unit": "unit"}, {"formula": "load"}, {"mode": "mode", "unit": "unit"}]
)
def test_one_inspection_each_gives_the_true_fleet_curve(options):
    rows, rng, ages = fleet(10_000, 5, visits=1), np.random.default_rng(0), np.array([0.3, 1, 2])
    rows["mode"] = pd.Series(rng.integers(1, 3, len(rows))).where(rows["upper"] < INF)
    rates = rng.gamma(2, 0.5, 10**5) * rng.lognormal(0, 0.7, 10**5)
    wanted = np.exp(-np.outer(ages**1.5, rates)).mean(axis=1)
    assert_allclose(fitted(rows, **options).survival_function_at_times(ages), wanted, atol=0.02)


def test_a_young_bad_lot_does_not_count_at_ages_that_it_has_not_reached():
    rng, lot = np.random.default_rng(0), np.arange(9000) % 3
    life = rng.exponential(np.where(lot, 10, 1))
    lower, upper = inspected(life, np.outer(np.where(lot, 1, 0.25), [1, 2, 3, 4]))
    fit = CompoundFitter("exponential").fit_interval_censoring(lower, upper, unit=lot)
    assert np.ptp(fit.cumulative_hazard_at_times([2, 4])) == pytest.approx(0.2, 0.1)


def test_the_test_of_fit_sees_a_wrong_family_and_not_a_right_one():
    bathtub = fleet(3000, variance=0.01, hazard=lambda e: np.minimum(20 * e**3, 2 + e / 10))
    assert fitted(bathtub, "weibull", "pooled", formula="load").compare_km().fits is False
    assert fitted(bathtub, "weibull", "pooled").compare_km().fits is False
    for seed in range(4):
        rows = fleet(1500, visits=1 + seed % 2, seed=seed)
        assert fitted(rows, "weibull", unit="unit", formula="load").compare_km().fits


def test_bounds_may_be_written_in_any_of_the_usual_ways():
    plain = CompoundFitter("weibull", "pooled").fit_interval_censoring([0, 1, 2, 3], [1, 3, 2, INF])
    for lower, upper in [
        ([None, 1, 2, 3], [1, 3, 2, None]),
        ([np.nan, 1, 2, 3], [1, 3, 2, np.nan]),
        (["", "1", "2", "3"], ["1", "3", "2", " "]),
        ([-INF, 1, 2, 3], pd.array([1, 3, 2, pd.NA], dtype="Int64")),
        (pd.to_timedelta([None, 1, 2, 3], "h"), pd.to_timedelta([1, 3, 2, None], "h")),
    ]:
        fit = CompoundFitter("weibull", "pooled").fit_interval_censoring(
            lower, upper, time_unit="h"
        )
        assert fit.log_likelihood_ == pytest.approx(plain.log_likelihood_)


def test_equal_bounds_are_plain_lifetimes_for_every_method():
    life = np.random.default_rng(0).exponential(size=200)
    age, failed = np.minimum(life, 1.5), life < 1.5
    fit = CompoundFitter("exponential", "product-limit")
    wanted = fit.fit(age, failed).estimates_
    assert_allclose(fit.fit_interval_censoring(age, np.where(failed, age, INF)).estimates_, wanted)


def test_left_censoring_starts_at_entry():
    options = {"entry": [0, 2, 2, 0], "weights": [3, 4, 9, 8]}
    fit = CompoundFitter("exponential", "pooled")
    fit.fit_interval_censoring([0, 0, 3, 1], [1, 3, INF, INF], **options)
    assert fit.pooled_ == pytest.approx(-np.log(17 / 24), 1e-4)


@pytest.mark.parametrize(
    ("lower", "upper", "options", "message"),
    [
        ([1, 5], [2, 3], {}, "lower_bound is above the upper bound in row 1"),
        ([1, None], [2, None], {}, "lower_bound is blank, and so is the upper bound, in row 1"),
        ([-1, 1], [2, 3], {}, "lower_bound is negative in row 0"),
        ([1, INF], [2, INF], {}, "lower_bound is infinite in row 1"),
        ([1, 2], [2, "soon"], {}, "upper_bound is not a number"),
        ([1, 2], [3, 4], {"entry": [2, 0]}, "entry is above the lower bound in row 0"),
        ([0, 2], [3, 4], {"entry": [3, 0]}, "entry equals the upper bound in row 0"),
        ([1, 2], [INF, INF], {}, "no failure"),
        ([1, 2], [3, INF], {"mode": ["wear", "wear"]}, "mode is given without a failure in row 1"),
    ],
)
def test_bad_bounds_are_refused(lower, upper, options, message):
    with pytest.raises(Refusal, match=message):
        CompoundFitter().fit_interval_censoring(lower, upper, **options)


@pytest.mark.parametrize("method", ["product-limit", "kernel-ratio"])
def test_a_rule_that_needs_exact_ages_says_so(method):
    with pytest.raises(Refusal, match="needs exact ages"):
        fitted(fleet(), "exponential", method)


def test_new_units_may_have_bounds():
    rows = fleet(300)
    fit = fitted(rows, "weibull", "gamma", unit="unit")
    new = fit.predict(lower_bound="lower", upper_bound="upper", data=rows, unit=rows["unit"] + 99)
    assert_allclose(new["estimate"], fit.estimates_["estimate"], 1e-3)


def test_a_backtest_cuts_at_an_inspection():
    life = 3 * np.random.default_rng(2).weibull(2, 2000)
    lower, upper = inspected(life, np.tile(np.arange(1.0, 6), (2000, 1)))
    fit = CompoundFitter("weibull", "pooled").fit_interval_censoring(lower, upper)
    table = fit.backtest([1, 1.5])
    came = [((life > k) & (life <= k + 1)).sum() for k in (3, 4)]
    assert_allclose(table["observed"], [came[0], came[0] + came[1] / 2])
    assert table["lower"].iloc[0] < came[0] < table["upper"].iloc[0]
    with pytest.raises(Refusal, match="cut falls within the intervals"):
        fit.backtest(1, cut_age=2.5)


def test_each_unit_has_its_own_turnbull_curve():
    rows = {"unit": list("aabb"), "weights": [1, 3, 2, 2]}
    fit = CompoundFitter("exponential").fit_interval_censoring(
        [0, 1, 0, 1], [1, INF, 1, INF], **rows
    )
    assert_allclose(fit.compare_units([1, 2])["kaplan_meier"], [0.75, np.nan, 0.5, np.nan], 1e-5)


def test_a_gamma_of_small_shape_is_found_though_few_have_failed():
    life = np.random.default_rng(0).gamma(0.5, size=5000)
    fit = CompoundFitter(families.Gamma(0.5), "pooled").fit(life.clip(max=8e-5), life < 8e-5)
    assert fit.pooled_ == pytest.approx(1, abs=0.3)
