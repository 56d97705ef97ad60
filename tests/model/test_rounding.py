"""Rounded ages are read as intervals."""

import numpy as np
import pandas as pd
import pytest
from fleets import Fleet, batches, covers, forecast, width
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal

ROUND = {"up": np.ceil, "down": np.floor, "nearest": np.rint}


def monthly(mode, month=1.0, shape=1.0, items=15_000, seed=0):
    """Ten alike lots, each watched for a whole number of months."""
    unit = np.arange(items) % 10
    fleet = Fleet(np.random.default_rng(seed), lambda t: (t / 25) ** shape, unit + 1.0, unit=unit)
    fleet.table["age"] = ROUND[mode](fleet.table["age"]) * month
    return fleet


@pytest.mark.parametrize("formula", [None, "load"])
@pytest.mark.parametrize("family", ["exponential", "weibull", "lognormal"])
@pytest.mark.parametrize("mode", ROUND)
def test_pooled_fits_match_survreg_on_intervals(r_values, r_table, mode, family, formula):
    wanted = r_values("fits")["rounded"][mode][formula or "plain"][family]
    fit = CompoundFitter(family, "pooled")
    fit.fit(mode, "failed", data=r_table("months"), formula=formula, rounding=mode)
    assert fit.log_likelihood_ == pytest.approx(wanted["log_likelihood"], abs=1e-3)
    factor = 1 if family == "lognormal" else -1 / wanted["scale"]
    if family != "exponential":
        shape = wanted["scale"] if family == "lognormal" else -factor
        assert fit.family_.shape_value == pytest.approx(shape, rel=1e-3)
    if formula:
        coef, se = fit.coefficients_.loc["load", ["coef", "se(coef)"]]
        assert coef == pytest.approx(factor * wanted["coef"]["load"], abs=5e-4)
        assert se == pytest.approx(abs(factor) * wanted["se"]["load"], rel=0.02)


@pytest.mark.parametrize("shape", [0.7, 1.6])
@pytest.mark.parametrize(("mode", "option"), [("up", "auto"), ("down", "auto"), ("nearest",) * 2])
def test_alike_lots_with_monthly_returns_stay_alike(mode, option, shape):
    fleet = monthly(mode, shape=shape)
    fit, due = fleet.fit(rounding=option), fleet.due(2).sum()
    row = forecast(fit, 2)
    assert row["expected"] == pytest.approx(due, rel=0.1)
    assert covers(row, due)
    assert fit.summary["probability that units differ"] < 0.7
    assert fit.flag(relative_risk=1.1).empty
    assert fit.summary["rounding"] == f"{mode}, in steps of 1"
    where = {"up": "ends", "down": "begins", "nearest": "is centred"}[mode]
    words = f"period of 1 that {where} at its age, and running items lasted to their ages"
    assert any(words in finding for finding in fit.findings_)


def test_ages_read_as_exact_say_nothing_of_rounding_and_mislead():
    fleet = monthly("up", shape=0.7)
    fit = fleet.fit("weibull", rounding="none")
    assert "rounding" not in fit.summary
    assert forecast(fit, 2)["expected"] > 1.25 * fleet.due(2).sum()


@pytest.mark.parametrize(("month", "decimals"), [(1 / 12, 2), (30.4375, 0), (730.5, 1)])
@pytest.mark.parametrize("mode", ["up", "down"])
def test_months_may_be_written_in_any_unit(mode, month, decimals):
    fleet, other = monthly(mode, items=4000), monthly(mode, month, items=4000)
    other.table["age"] = other.table["age"].round(decimals)
    fit = other.fit("weibull", "gamma")
    assert fit.results_.sample.step == pytest.approx(month, rel=0.01)
    wanted = forecast(fleet.fit("weibull", "gamma"), 2)["expected"]
    assert forecast(fit, 2 * month)["expected"] == pytest.approx(wanted, rel=0.03)


def test_watches_that_were_rounded_down_too_lasted_half_a_period_more():
    rng = np.random.default_rng(1)
    fleet = Fleet(rng, lambda t: t / 10, rng.uniform(0, 4, 40_000))
    fleet.table["age"] = np.floor(fleet.table["age"])
    fit = fleet.fit("exponential", "pooled")
    assert any("half a period longer" in finding for finding in fit.findings_)
    assert fit.pooled_ == pytest.approx(0.1, rel=0.04)


def test_fine_rounding_is_left_alone_and_a_false_claim_is_refused():
    life = 1000 * np.random.default_rng(2).weibull(2, 300)
    fit = CompoundFitter("weibull", "pooled")
    assert "rounding" not in fit.fit(np.ceil(life)).summary
    assert fit.fit(np.ceil(life), rounding="up").summary["rounding"] == "up, in steps of 1"
    with pytest.raises(Refusal, match="not multiples of any period"):
        fit.fit(life, rounding="up")
    with pytest.raises(Refusal, match="fail at age zero"):
        fit.fit(np.floor(life / 500), rounding="up")


@pytest.mark.parametrize(("mode", "option"), [("up", "auto"), ("down", "auto"), ("nearest",) * 2])
def test_a_repair_log_in_whole_months(mode, option):
    rng = np.random.default_rng(3)
    machine = np.repeat(np.arange(300), rng.poisson(12 * rng.gamma(5, 0.2, 300)))
    ages = ROUND[mode](8 * rng.random(len(machine)) ** (1 / 0.7))
    fit = CompoundFitter("weibull").fit_history(
        ages, unit=machine, end=8 + 0 * ages, rounding=option
    )
    assert fit.summary["rounding"] == f"{mode}, in steps of 1"
    assert fit.params_["shape"] == pytest.approx(0.7, abs=0.04)
    due = len(machine) * ((10 / 8) ** 0.7 - 1)
    assert forecast(fit, 2)["expected"] == pytest.approx(due, rel=0.07)


@pytest.mark.parametrize("mode", ROUND)
def test_new_rows_are_read_like_the_fits(mode):
    rng, unit = np.random.default_rng(4), np.arange(1500) % 50
    risk = rng.gamma(2, 0.2, 50)[unit]
    fleet = Fleet(rng, lambda t: risk * t**1.3, np.full(1500, 3), unit=unit)
    table = fleet.table = fleet.table.assign(age=ROUND[mode](fleet.table["age"]))
    fit = fleet.fit("weibull", "gamma", rounding=mode)
    again = fit.predict("age", "failed", data=table[unit == 7], unit="unit")
    assert again["estimate"].item() == pytest.approx(fit.estimates_.loc[7, "estimate"], rel=5e-3)
    # One failure alone shows no period.
    row = fit.predict([1.0], [True])["estimate"].item()
    lower = 1 - {"up": 1, "down": 0, "nearest": 0.5}[mode]
    shape, hazards = (
        1 / fit.params_["frailty_variance"],
        fit.family_.statistic(lower + np.arange(2.0)),
    )
    rates = shape / fit.params_["prior_mean"] + hazards
    exact = shape * np.diff(rates ** -(shape + 1)) / np.diff(rates**-shape)
    assert row == pytest.approx(exact.item(), rel=0.02)


@pytest.mark.parametrize("mode", ["up", "down"])
def test_a_sequence_reads_its_rows_as_one_fit_does(mode):
    fleet = monthly(mode, items=3000)
    table, sequence = fleet.table, CompoundFitter("weibull", "gamma")
    sequence.fit_sequence("age", "failed", data=table[:2500], unit="unit", refit_growth=4)
    sequence.update(data=table[2500:])
    assert sequence.summary["rounding"] == f"{mode}, in steps of 1"
    pd.testing.assert_frame_equal(sequence.forecast(2), fleet.fit("weibull", "gamma").forecast(2))
    exponential = CompoundFitter("exponential", "pooled")
    exponential.fit_sequence("age", "failed", data=table, unit="unit")
    assert_allclose(exponential.estimates_["estimate"], 1 / 25, rtol=0.1)


def test_ties_that_are_read_as_exact_do_not_roughen_the_curve():
    fleet = batches(0, lambda t: 0.8 * t**0.5, 1500, youngest=0.99)
    exact = forecast(fleet.fit(), 0.5)
    fleet.table["age"] = np.ceil(fleet.table["age"] * 300) / 300
    tied = forecast(fleet.fit(rounding="none"), 0.5)
    assert width(tied) < 2 * width(exact)


def test_a_lone_failure_in_an_interval_that_was_all_but_certain_to_hold_it():
    rows = {"unit": [1, 1, 0, 1, 0, 0], "strata": [1, 1, 0, 1, 0, 0], "entry": [2, 0, 2, 0, 2, 0]}
    table = pd.DataFrame({"age": [9, 2, 4, 2, 4, 4], "make": list("aabbba")})
    fit = CompoundFitter().fit(
        "age", np.arange(6) == 0, data=table, formula="make", rounding="down", **rows
    )
    assert np.isfinite(fit.estimates_.to_numpy(float)).all()
