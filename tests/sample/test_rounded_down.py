"""Simulated ages in whole months, rounded down, where an item can fail as it enters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal
from compound_survival.prediction.backtest import cut_sample
from compound_survival.prediction.unit_curves import survival_by_unit
from compound_survival.product_limit.risk import RiskTable
from compound_survival.sample import read_history, read_lifetimes


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    entry = rng.integers(0, 6, 400)
    life = entry + rng.exponential(8, 400)
    return pd.DataFrame({"entry": entry, "age": np.floor(life).clip(max=12), "failed": life < 12})


def read(rows, **options):
    return read_lifetimes("age", "failed", data=rows, entry="entry", **options)


@pytest.mark.parametrize("month", [1, 1 / 12, 30.4375])
def test_whole_periods_show_that_ages_were_rounded_down(rows, month):
    rows[["entry", "age"]] = (rows[["entry", "age"]] * month).round(0 if month > 1 else 3)
    assert read(rows).rounding == "down"
    log = read_history("age", "failed", data=rows, unit=rows.index, entry="entry")
    assert log.rounding == "down"
    assert read(rows.query("age > entry")).rounding == "auto"


@pytest.mark.parametrize("rounding", ["auto", "up", "nearest", "none"])
def test_other_failures_at_entry_are_refused(rows, rounding):
    rows = rows[:4] if rounding == "auto" else rows
    rows = rows.assign(age=rows["age"].mask(rows.index == 0, rows["entry"]), failed=True)
    assert read(rows, rounding="down").n_failures == len(rows)
    with pytest.raises(Refusal, match=r'equals the age at failure.* rounding="down"'):
        read(rows, rounding=rounding)


def test_an_item_is_at_risk_in_the_period_of_its_entry(rows):
    months = np.arange(12.0)
    hazards = [(rows.query("entry <= @m <= age")["age"] == m).mean() for m in range(12)]
    # Start/stop rows are at risk once at the age where they meet.
    long = rows.query("entry < 3 < age")
    parts = pd.concat(
        [rows.drop(long.index), long.assign(age=3, failed=False), long.assign(entry=3)]
    )
    for sample in (
        read(rows, unit=np.zeros(400)),
        read(parts, unit=0 * parts.index, item=parts.index),
    ):
        assert_allclose(RiskTable.of(sample).survival(months), np.cumprod(1 - np.array(hazards)))
        assert_allclose(survival_by_unit(sample, months)[0], np.cumprod(1 - np.array(hazards)))


def test_a_failure_in_the_period_after_a_cut_comes_after_it(rows):
    cut = cut_sample(read(rows), 4.0, None, None)
    assert cut.sample.n_failures == (rows["age"] < 4).sum()
    assert cut.observed(np.array([2.0])) == len(rows.query("entry < 4 <= age < 6"))


def test_a_sequence_and_new_units_are_read_like_the_fit(rows):
    fitted, new = CompoundFitter("exponential", "gamma"), rows.query("age == entry > 0")[:1]
    fitted.fit_sequence("age", "failed", data=rows, entry="entry").update(data=new)
    assert np.isfinite(fitted.estimates_["estimate"]).sum() == 401
    assert fitted.predict("age", "failed", data=new, entry="entry")["estimate"].item() > 0


def test_the_product_limit_rule_takes_failures_at_entry(rows):
    fitted = CompoundFitter("exponential", "product-limit")
    estimates = fitted.fit("age", "failed", data=rows, entry="entry").estimates_["estimate"]
    assert estimates.between(0.03, 0.5).all()


def test_running_items_show_the_period_where_failures_are_few(rows):
    failed = pd.DataFrame({"entry": [0, 2, 1], "age": [7, 2, 10], "failed": True})
    rows = pd.concat([failed, rows.assign(failed=False)], ignore_index=True)
    assert read(rows).rounding == "down"
    log = read_history("age", "failed", data=rows, unit=rows.index, entry="entry")
    assert log.rounding == "down"
