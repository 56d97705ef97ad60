"""Predictions from the product-limit method's fleet curve. All fleets are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from compound_survival import CompoundFitter, families, simulation
from compound_survival.errors import Refusal

RATES, LIVES = stats.gamma(2, scale=0.5), stats.lomax(2, scale=2)


def draw(n, seed=0):
    return simulation.simulate_fleet(
        "exponential", RATES, n, censoring=stats.uniform(0, 3), seed=seed
    )


def fit(fleet, family="exponential", **options):
    return CompoundFitter(family, "product-limit").fit("duration", "failed", data=fleet, **options)


@pytest.fixture(scope="module")
def large():
    fleet = draw(30_000)
    return fit(fleet), fleet["duration"][~fleet["failed"]]


def test_remaining_life_is_the_true_law_s_within_the_ages_seen(large):
    fitter, ages = large
    life = fitter.remaining_life(0.5, p=0.9)
    assert life["beyond_data"].equals(ages + 0.5 > ages.max())
    within = ages < 2
    chance = 1 - LIVES.sf(ages + 0.5) / LIVES.sf(ages)
    assert (np.abs(life["failure_probability"] - chance) < 3.5 * life["se"])[within].all()
    assert life["se"][within].max() < 0.01
    median = LIVES.isf(LIVES.sf(ages) / 2) - ages
    assert_allclose(life["median"][ages < 1], median[ages < 1], rtol=0.06)
    assert life["median"][ages + median > 3.2].isna().all()
    assert life["percentile_0.9"][within].notna().all()
    life = fitter.remaining_life()
    assert life["beyond_data"].equals(life["median"].isna())


@pytest.mark.parametrize("family", [families.Exponential(), families.LogNormal(1)], ids=str)
@pytest.mark.parametrize("n", [200, 3000])
def test_a_forecast_sums_the_fitted_curve(family, n):
    fleet = draw(n)
    fitter, ages = fit(fleet, family), fleet["duration"][~fleet["failed"]].to_numpy()
    table, curve = fitter.forecast([0.1, 5]), fitter.survival_function_at_times
    sums = [(1 - curve(ages + h).to_numpy() / curve(ages).to_numpy()).sum() for h in table.index]
    assert_allclose(table["expected"], sums, rtol=2e-3)
    assert list(table["beyond_data"]) == [False, True]


def test_intervals_for_many_new_units_are_about_kaplan_meier_s(large):
    fitter, count = large[0], 1e9
    row = fitter.forecast(1, items=pd.DataFrame({"age": [0], "count": count})).iloc[0]
    lower, upper = fitter.kaplan_meier_.confidence_interval_.loc[:1].iloc[-1]
    assert 0.75 < (row["upper"] - row["lower"]) / count / (upper - lower) < 1.25
    assert row["lower"] < count * LIVES.cdf(1) < row["upper"]


def test_replacements_are_new_units_of_the_fleet(large):
    lives = LIVES.rvs((100_000, 12), random_state=0)
    items = pd.DataFrame({"age": [0], "count": 1000})
    found = large[0].forecast(2, items=items, after_failure="replaced")["expected"]
    assert_allclose(found / 1000, (lives.cumsum(axis=1) < 2).sum(axis=1).mean(), rtol=0.02)


def test_order_unit_of_time_and_counts_change_no_forecast():
    fleet = draw(120).assign(w=2)
    base = fit(fleet, weights="w").forecast(0.3).to_numpy(float)
    repeated = pd.concat([fleet, fleet]).sample(frac=1, random_state=0).reset_index()
    scaled = repeated.assign(duration=repeated["duration"] * 1e6)
    assert_allclose(fit(scaled).forecast(3e5).to_numpy(float), base, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: fit(f).forecast(1, after_failure="repaired"), "first failures"),
        (lambda f: fit(f).forecast(1, in_service=np.ones(len(f), bool)), "still running"),
        (lambda f: fit(f).predict_survival_function([1]), "further item"),
        (
            lambda f: fit(f, unit="unit").forecast(
                1, items=pd.DataFrame({"unit": ["new"], "age": 0, "count": 5})
            ),
            "further item",
        ),
        (lambda f: late(f).forecast(0.1, items=[0.2]), "before age 0.5"),
        (lambda f: late(f).forecast(0.1, after_failure="replaced"), "before age 0.5"),
    ],
)
def test_what_the_fleet_curve_cannot_show_is_refused(call, message):
    with pytest.raises(Refusal, match=message):
        call(draw(100))


def late(fleet):
    return fit(fleet[fleet["duration"] > 0.5].assign(entry=0.5), entry="entry")


def test_running_units_are_forecast_under_delayed_entry():
    fleet = draw(10_000)
    ages = fleet["duration"][~fleet["failed"] & (fleet["duration"] > 0.5)]
    expected = (1 - LIVES.sf(ages + 0.1) / LIVES.sf(ages)).sum()
    assert late(fleet).forecast(0.1)["expected"].iloc[0] == pytest.approx(expected, rel=0.1)
