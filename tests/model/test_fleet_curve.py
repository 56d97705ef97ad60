"""The fleet's hazard follows the data where they leave the Weibull, and doubts what lies past."""

import numpy as np
import pandas as pd
import pytest
from fleets import Fleet, batches, covers, forecast, width
from numpy.testing import assert_allclose
from scipy import special

from compound_survival.model import hyperpriors
from compound_survival.model.curve import end_of_record
from compound_survival.sample import read_lifetimes

WEIBULL = "probability of a Weibull"
HAZARDS = {
    "bathtub": lambda t: 0.15 * t**0.3 + 0.4 * t**6,
    "step up": lambda t: 0.1 * t + 0.5 * np.maximum(t - 0.55, 0),
    "step down": lambda t: 0.1 * t + 0.5 * np.minimum(t, 0.3),
    "hump": lambda t: 0.1 * t + 0.2 * special.ndtr((t - 0.4) / 0.08),
    "defective few": lambda t: 0.01 * t - np.log1p(0.08 * np.expm1(-((t / 0.15) ** 2))),
}


@pytest.fixture
def steady(monkeypatch):
    """Leave out the doubt that the times will change, which would mask that about the curve."""
    monkeypatch.setattr(hyperpriors, "CALENDAR_SHOCK", 0.0)


def cohort(age, count=100_000):
    return pd.DataFrame({"unit": np.arange(20), "age": age, "count": count // 20})


@pytest.mark.usefixtures("steady")
@pytest.mark.parametrize("name", HAZARDS)
def test_the_default_follows_a_hazard_that_no_weibull_does(name):
    fleet = batches(0, HAZARDS[name], 20_000)
    fit, due = fleet.fit(), fleet.due(0.1).sum()
    row = forecast(fit, 0.1)
    assert row["expected"] == pytest.approx(due, rel=0.12)
    assert covers(row, due)
    assert width(row) < 0.5 * due
    assert fit.summary[WEIBULL] < 1e-3
    assert any("not a Weibull's" in finding for finding in fit.findings_)
    ages = np.array([0.1, 0.25, 0.5, 0.7, 0.9])
    true = np.array([1 - np.exp(-fleet.hazard(age)).mean() for age in ages])
    assert_allclose(1 - fit.survival_function_at_times(ages), true, rtol=0.07, atol=0.002)


def test_a_named_family_stays_that_family_and_flexible_is_the_default():
    fleet = batches(1, HAZARDS["bathtub"], 3000, spread=0)
    hazard = fleet.fit("weibull", "pooled").cumulative_hazard_at_times([0.05, 0.2, 0.8])
    assert np.diff(np.log(hazard), 2) == pytest.approx(0, abs=1e-3)
    assert WEIBULL not in fleet.fit("weibull").summary
    pd.testing.assert_frame_equal(fleet.fit("flexible").forecast(0.2), fleet.fit().forecast(0.2))


def test_a_defective_few_among_single_items_do_not_go_on_failing():
    rng = np.random.default_rng(2)
    life = np.where(rng.random(4000) < 0.03, 0.1 * rng.weibull(1.2, 4000), np.inf)
    fleet = Fleet(rng, lambda t: 1e9 * (t > life), np.ones(4000))
    row = forecast(fleet.fit(), 1.0)
    assert row["lower"] == 0
    assert row["expected"] < 4
    assert forecast(fleet.fit("exponential", "pooled"), 1.0)["expected"] > 100


def test_single_items_of_two_kinds_are_read_as_a_mix_of_weibulls():
    rng = np.random.default_rng(7)
    rates = np.where(rng.random(3000) < 0.2, 200, 0.5)
    fleet = Fleet(rng, lambda t: rates * t**3, rng.uniform(0.3, 1, 3000))
    fit = fleet.fit()
    assert fit.summary[WEIBULL] > 0.5
    assert fit.params_["shape"] == pytest.approx(3, rel=0.1)
    row, due = forecast(fit, 0.5), fleet.due(0.5).sum()
    assert covers(row, due)
    assert width(row) < 0.5 * due


@pytest.fixture(scope="module")
def weibull():
    return batches(3, lambda t: 0.5 * t**3, 6000)


def test_a_true_weibull_keeps_weight_on_the_exact_weibull(weibull):
    fit, named = weibull.fit(), weibull.fit("weibull")
    assert 0.1 < fit.summary[WEIBULL] < 0.95
    assert forecast(fit, 0.2)["expected"] == pytest.approx(weibull.due(0.2).sum(), rel=0.1)
    assert width(forecast(fit, 0.2)) < 1.7 * width(forecast(named, 0.2))
    # Only the exact Weibull goes on wearing out at full speed, far past the data.
    far, theirs = (forecast(f, 0.01, items=cohort(3.0)) for f in (fit, named))
    assert far["lower"] < theirs["expected"] / 3
    assert far["upper"] > theirs["expected"]


def test_an_irregular_past_widens_the_forecast_and_leaves_its_mean(request):
    fleet = batches(0, HAZARDS["step up"], 10_000)
    row = forecast(fleet.fit(), 0.1)
    request.getfixturevalue("steady")
    calm = forecast(fleet.fit(), 0.1)
    assert row["expected"] == pytest.approx(calm["expected"], rel=0.02)
    assert 1.3 < width(row) / width(calm) < 6


@pytest.mark.usefixtures("steady")
def test_doubt_grows_with_the_distance_past_the_data():
    fit = batches(4, HAZARDS["step down"], 6000).fit()
    rows = pd.DataFrame([forecast(fit, 0.1, items=cohort(age)) for age in (0.6, 1.2, 3, 20)])
    doubt = np.log(rows["upper"] / rows["lower"]).to_numpy()
    assert (doubt[1:] > 1.3 * doubt[:-1]).all()
    assert doubt[0] < 0.7
    assert 3 < doubt[2] < 7
    assert rows["beyond_data"].tolist() == [False, True, True, True]


def test_wear_out_that_has_only_begun_carries_on():
    fleet = batches(0, HAZARDS["bathtub"], 8000, youngest=0.8)
    assert forecast(fleet.fit(), 0.2)["expected"] == pytest.approx(fleet.due(0.2).sum(), rel=0.17)


@pytest.mark.parametrize(("shape", "least", "most"), [(3, 5, 60), (0.4, 0.28, 0.7)])
def test_a_power_law_partly_fades_far_past_the_data(shape, least, most):
    """At ten times the oldest age, the power laws would give factors of 100 and 0.25."""
    fit = batches(5, lambda t: 0.4 * t**shape, 8000).fit()
    near, far = (forecast(fit, 1e-3, items=cohort(age))["expected"] for age in (1.0, 10.0))
    assert least < far / near < most


def test_early_failures_do_not_make_the_hazard_fall_for_ever():
    fit = batches(5, lambda t: 0.05 * t + 0.3 * np.minimum(t, 0.05), 8000).fit()
    assert covers(forecast(fit, 0.01, items=cohort(30.0)), 50)


def test_sharp_steps_are_not_smoothed_away():
    """The hazard is 0.1, but 0.7 in two windows."""
    ages = np.array([0.3, 0.45, 0.6, 0.75])

    def hazard(t):
        return 0.1 * t + 0.6 * (np.clip(t - 0.3, 0, 0.15) + np.clip(t - 0.6, 0, 0.15))

    fit = batches(0, hazard, 30_000, spread=0).fit()
    rates = np.diff(fit.cumulative_hazard_at_times(ages)) / 0.15
    assert_allclose(rates, [0.7, 0.1, 0.7], atol=0.09)


@pytest.mark.parametrize("failed", [False, True])
@pytest.mark.parametrize("strays", [[12.0], [9.0, 100.0]])
def test_mistyped_ages_do_not_settle_the_extrapolation(strays, failed):
    fleet, items = batches(6, lambda t: 0.2 * t**2.5, 2500), cohort(0.9, 2000)
    clean = forecast(fleet.fit(), 0.8, items=items)
    typed = pd.DataFrame({"age": strays, "failed": failed, "unit": 3})
    fleet.table = pd.concat([fleet.table, typed], ignore_index=True)
    fit = fleet.fit()
    row = forecast(fit, 0.8, items=items)
    assert row["expected"] == pytest.approx(clean["expected"], rel=0.12)
    assert row["beyond_data"]
    assert any("far older than the rest" in finding for finding in fit.findings_)


@pytest.mark.parametrize(
    ("oldest", "counts", "end"),
    [
        ([150], [1], 150),
        ([900], [1], 100),
        ([900, 950, 9000], [1, 1, 1], 100),
        ([900, 910, 920, 930, 940], [1] * 5, 940),
        ([900], [30], 900),
    ],
)
def test_the_record_ends_before_a_few_stray_items_only(oldest, counts, end):
    ages, weights = np.append(np.arange(1.0, 101), oldest), np.append(np.ones(100), counts)
    assert end_of_record(read_lifetimes(ages, ages < 50, weights=weights)) == end


def test_a_record_whose_only_failure_is_the_oldest_keeps_it():
    ages = np.append(np.arange(1.0, 101), 900)
    assert end_of_record(read_lifetimes(ages, ages > 100)) == 900


def test_a_forecast_with_few_scenarios_is_as_wide_as_one_with_all(monkeypatch):
    fit = batches(0, lambda t: 0.1 * t + 0.5 * np.maximum(t - 0.5, 0), 20_000).fit()
    wide = width(forecast(fit, 0.02))
    monkeypatch.setattr("compound_survival.prediction.forecast.WORK", 1)
    assert width(forecast(fit, 0.02)) == pytest.approx(wide, rel=0.2)
