"""Which items a prediction is about."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from compound_survival import CompoundFitter, families
from compound_survival.simulation import simulate_fleet


@pytest.fixture(scope="module")
def fleet():
    rng = np.random.default_rng(1)
    end = rng.uniform(0.5, 3, 300)
    rows = simulate_fleet(
        families.Weibull(1.5), stats.gamma(2, scale=0.2), 30, items=10, censoring=end, seed=rng
    )
    return rows.assign(end=end, x=rng.normal(size=300)).rename(columns={"unit": "batch"})


def fit(data, family="weibull", **options):
    return CompoundFitter(family, "gamma").fit(
        "duration", "failed", data=data, unit="batch", **options
    )


def split(rows, at):
    early = rows.assign(start=0.0, duration=at, failed=False)
    return pd.concat([early, rows.assign(start=at)], ignore_index=True)


def test_rounded_ages_do_not_make_separate_items_one():
    rng = np.random.default_rng(2)
    entry = rng.integers(0, 4, 2000)
    life, end = entry + rng.exponential(10, 2000), entry + rng.integers(1, 4, 2000)
    rows = pd.DataFrame(
        {"duration": np.minimum(life, end), "failed": life < end, "batch": np.arange(2000) % 10}
    )
    fitted = fit(rows, "exponential", entry=entry)
    assert fitted.remaining_life().index.equals(rows.index[~rows["failed"]])


def test_rows_that_could_be_either_are_refused(fleet):
    rounded = fleet.assign(duration=np.ceil(fleet["duration"]) + 1)
    rows = split(rounded, 1.0)
    fitted = fit(rows, entry="start")
    with pytest.raises(ValueError, match="pass in_service"):
        fitted.forecast(1)
    told = fitted.forecast(1, in_service=(rows["start"] > 0) & ~rows["failed"])
    assert_allclose(told["expected"], fit(rounded).forecast(1)["expected"], rtol=1e-3)


def test_splitting_rows_changes_no_backtest_or_replacement(fleet):
    rows = split(fleet, fleet["duration"] / 2)
    whole = fit(fleet).backtest(1, cut_back=1, end=fleet["end"])
    parts = fit(rows, entry="start").backtest(1, cut_back=1, end=rows["end"])
    assert_allclose(parts[["expected", "observed"]], whole[["expected", "observed"]], rtol=1e-3)
    alone, rows["batch"] = fleet.assign(batch=fleet.index), rows.index % 300
    whole = fit(alone, "exponential").forecast(3, after_failure="replaced")
    parts = fit(rows, "exponential", entry="start").forecast(3, after_failure="replaced")
    assert_allclose(parts["expected"], whole["expected"], rtol=1e-3)


def test_a_covariate_called_age_is_not_the_items_age(fleet):
    plain, clashing = fit(fleet, formula="x"), fit(fleet.assign(age=fleet["x"]), formula="age")
    items = pd.DataFrame({"batch": 3, "x": [-2.0, 2.0], "age": [1.0, 1.0]})
    renamed = items.rename(columns={"age": "item_age", "x": "age"})
    assert_allclose(
        clashing.predict_survival_function([1], renamed),
        plain.predict_survival_function([1], items),
    )
    assert_allclose(
        clashing.forecast(1, items=renamed)["expected"], plain.forecast(1, items=items)["expected"]
    )
    with pytest.raises(ValueError, match="item_age"):
        clashing.forecast(1, items=items)


def test_labels_that_nearly_match_are_refused(fleet):
    fitted = fit(fleet)
    with pytest.raises(ValueError, match="only in type"):
        fitted.forecast(1, items=pd.DataFrame({"batch": ["3"], "age": [1]}))
    with pytest.raises(ValueError, match="columns exactly: 'batch'"):
        fitted.forecast(1, items=pd.DataFrame({"Batch": [3], "age": [1]}))


def test_a_failed_row_in_service_is_its_new_replacement(fleet):
    fitted, failed = fit(fleet), fleet[fleet["failed"]]
    marked = fitted.forecast(1, in_service=fleet["failed"], after_failure="replaced")
    listed = fitted.forecast(1, items=failed.assign(age=0), after_failure="replaced")
    pd.testing.assert_frame_equal(marked, listed)


@pytest.mark.parametrize("shape", [3.0, 8.0])
def test_renewals_are_right_at_far_apart_horizons(shape):
    lives = np.random.default_rng(3).weibull(shape, 50_000)
    fitted = CompoundFitter(families.Weibull(shape), "pooled", reference_age=1).fit(lives)
    mean = special.gamma(1 + 1 / shape) * fitted.pooled_ ** (-1 / shape)
    expected = fitted.forecast([0.5, 50, 200], items=[0], after_failure="replaced")["expected"]
    first = -np.expm1(-fitted.pooled_ * 0.5**shape)
    assert_allclose(expected, [first, 50 / mean - 0.45, 200 / mean - 0.45], rtol=0.015)


def test_a_short_stratum_is_past_its_own_data(fleet):
    short = fleet["batch"] < 10
    rows = fleet.assign(
        short=short,
        duration=fleet["duration"].where(~short, fleet["duration"].clip(upper=0.5)),
        failed=fleet["failed"] & (~short | (fleet["duration"] < 0.5)),
    )
    items = pd.DataFrame({"batch": [0, 20], "short": [True, False], "age": 0.4})
    table = fit(rows, strata="short").forecast(1, items=items, by="unit")
    assert table["beyond_data"].tolist() == [True, False]


def test_a_new_item_of_the_normal_family_may_fail_below_zero():
    rows = simulate_fleet(families.Normal(1.0), stats.norm(0, 1), 200, items=3, seed=4)
    fitted = CompoundFitter("normal").fit("duration", data=rows, unit="unit")
    curve = fitted.predict_survival_function([-1, 0], units=["new"])["new"]
    assert_allclose(curve, [(rows["duration"] > t).mean() for t in (-1, 0)], atol=0.03)


def test_a_log_takes_healthy_machines_and_predicts_new_ones():
    log = pd.DataFrame(
        {"machine": list("aaabc"), "age": [2, 5, 7, None, 4], "end": [9, 9, 9, 8, 6]}
    )
    columns = {"unit": "machine", "end": "end", "data": log}
    fitted = CompoundFitter("exponential", "gamma").fit_history("age", **columns)
    assert fitted.estimates_[["events", "exposure"]].to_numpy().tolist() == [[3, 9], [0, 8], [1, 6]]
    assert_allclose(
        fitted.predict_history("age", **columns)["estimate"], fitted.estimates_["estimate"]
    )
    with pytest.raises(ValueError, match="predict_history"):
        fitted.predict("age", data=log.dropna(), unit=list("xxxy"))


def test_timedeltas_serve_as_horizons(fleet):
    days = fleet.assign(duration=pd.to_timedelta(fleet["duration"], "D"))
    fitted, ahead = fit(days, time_unit="days"), pd.Timedelta(hours=12)
    assert fitted.forecast(ahead).index.tolist() == [0.5]
    assert "0.5 days" in fitted.to_html(horizon=ahead, time_unit="days")


def test_items_counted_by_age_are_not_read_as_ages(fleet):
    fitted, ages = fit(fleet), pd.DataFrame({"age": [1.0] * 10 + [2.0] * 20})
    table = pd.DataFrame({"age": [1.0, 2.0], "count": [10, 20]})
    expected = fitted.forecast(1, items=table)["expected"]
    tallies = ages["age"].value_counts(), ages.groupby("age").size()
    for same in (*tallies, table.set_index("age"), table.to_records(index=False)):
        assert_allclose(fitted.forecast(1, items=same)["expected"], expected)
    with pytest.raises(ValueError, match="age"):
        fitted.forecast(1, items=fleet["batch"].value_counts())
