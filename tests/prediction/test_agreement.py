"""A forecast, its parts by unit, by group and by period, and its items' chances all add up."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks import mixed_fleets
from compound_survival import CompoundFitter


def assert_parts_agree(fit, horizon, levels, **options):
    periods = horizon * np.array([0.2, 0.5, 1])
    whole = fit.forecast(periods, **options)
    assert (whole["lower"] <= whole["expected"]).all()
    assert (whole["expected"] <= whole["upper"] + 1).all()
    assert fit.forecast(horizon, **options)["expected"].item() == pytest.approx(
        whole["expected"].iloc[-1], rel=0.01
    )
    each = fit.forecast(periods, cumulative=False, **options)["expected"]
    assert_allclose(each.cumsum(skipna=False), whole["expected"], rtol=0.01)
    for level in ["unit", *levels]:
        parts = fit.forecast(periods, by=level, **options)["expected"].unstack("horizon")
        assert_allclose(parts.sum(skipna=False), whole["expected"], rtol=0.02)
    return whole["expected"].iloc[-1]


@pytest.mark.parametrize("number", range(20))
def test_on_fleets_of_mixed_traits(number):
    fleet = mixed_fleets.draw(41, number, sizes=(200, 3000))
    fit = fleet.fit()
    expected = assert_parts_agree(fit, fleet.horizon, mixed_fleets.GROUPS[fleet.traits.groups])
    chances = fit.remaining_life(fleet.horizon)["failure_probability"]
    assert chances.sum(skipna=False) == pytest.approx(expected, rel=0.02)


def machines(rng, count):
    table = pd.DataFrame({"unit": np.arange(count), "load": rng.normal(size=count)})
    table["site"], table["watched"] = table["unit"] % 6, rng.lognormal(0, 0.6, count)
    risk = rng.normal(0, 0.5, 6)[table["site"]] + rng.normal(0, 0.5, count) + 0.4 * table["load"]
    options = {"formula": rng.choice([None, "load"]), "groups": rng.choice([None, "site"])}
    return table.assign(rate=4 * np.exp(risk)), options, ["site"] * bool(options["groups"])


@pytest.mark.parametrize("seed", range(8))
def test_on_totals(seed):
    rng = np.random.default_rng(seed)
    table, options, levels = machines(rng, [30, 500][seed % 2])
    table = pd.concat([table] * rng.choice([1, 4]), ignore_index=True)
    rates = table["rate"] * rng.gamma(3, 1 / 3, len(table)) * table["watched"] ** -rng.integers(2)
    table["count"] = rng.poisson(rates * table["watched"])
    fit = CompoundFitter(method=["auto", "auto", "gamma"][seed % 3])
    fit.fit_counts("count", "watched", data=table, unit="unit", **options)
    expected = assert_parts_agree(fit, 1.0, levels, exposure=table["watched"])
    assert expected == pytest.approx(table["count"].sum(), rel=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_on_repair_logs(seed):
    rng = np.random.default_rng(seed)
    table, options, levels = machines(rng, [25, 400][seed % 2])
    shape = rng.uniform(0.7, 2) * rng.lognormal(0, 0.2, len(table))
    rows = table.index.repeat(1 + rng.poisson(table["rate"] * table["watched"] ** shape))
    log = table.loc[rows].reset_index(drop=True)
    log["age"] = log["watched"] * rng.random(len(log)) ** (1 / shape[rows])
    fit = CompoundFitter([None, None, "weibull"][seed % 3])
    fit.fit_history("age", data=log, unit="unit", end="watched", **options)
    repairs = assert_parts_agree(fit, 0.2, levels)
    first = assert_parts_agree(fit, 0.2, levels, after_failure="lost")
    assert fit.remaining_life(0.2)["failure_probability"].sum() == pytest.approx(first, rel=0.02)
    assert first < repairs


def test_kaplan_meier_is_blank_past_the_data_after_a_repeated_time():
    fit = CompoundFitter("exponential", "pooled").fit([1, 2, 3, 4], [1, 1, 1, 0])
    column = fit.compare_km([2, 2, 9, 3]).table["kaplan_meier"]
    assert_allclose(column[[f"survival at {age}" for age in (2, 9, 3)]], [0.5, np.nan, 0.25])
