"""Backtests of simulated fleets, cut at a date."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal
from compound_survival.prediction.backtest import cut_sample
from compound_survival.sample import read_lifetimes


@pytest.fixture
def rows():
    """Batches born over ten years. The last is born after the cut, at year 6."""
    rng = np.random.default_rng(0)
    born, life = rng.uniform(0, 10, 600), rng.exponential(8, 600)
    columns = {"born": born, "age": np.minimum(life, 10 - born), "failed": life < 10 - born}
    return pd.DataFrame(columns | {"batch": born // 2.5})


def test_a_cut_at_a_date_is_the_fit_of_that_date(rows):
    def fit(data):
        return CompoundFitter("exponential", "gamma").fit("age", "failed", data=data, unit="batch")

    cut = 6 - rows["born"]
    then = rows.assign(age=rows["age"].clip(upper=cut), failed=rows["failed"] & (rows["age"] < cut))
    table = fit(rows).backtest(2, cut_age=cut[::-1], end=10 - rows["born"])
    assert_allclose(table["expected"], fit(then[cut > 0]).forecast(2)["expected"], rtol=0.01)
    came = rows["failed"] & (cut > 0) & (rows["age"] - cut).between(0, 2)
    assert table["observed"].item() == came.sum()


def units_of(cut):
    return cut.roster.known.unit[cut.items]


def test_failures_are_counted_by_unit(rows):
    sample, age = read_lifetimes("age", "failed", data=rows, unit="batch"), 6 - rows["born"]
    cut, horizons = cut_sample(sample, age.to_numpy(), None, None), np.array([1.0, 2.0])
    came = {h: rows["failed"] & (age > 0) & (rows["age"] - age).between(0, h) for h in horizons}
    expected = pd.DataFrame(came).groupby(rows["batch"]).sum().loc[sample.labels]
    assert_array_equal(cut.observed(horizons, units_of(cut), sample.n_units), expected)
    assert_array_equal(cut.observed(horizons)[0], expected.sum())


def test_a_failure_counts_in_the_unit_that_its_item_had_at_the_cut():
    sample = read_lifetimes([2, 5], [0, 1], entry=[0, 2], unit=["old", "new"], item=[7, 7])
    cut = cut_sample(sample, 1.0, None, None)
    assert cut.observed(np.array([9]), units_of(cut), 2).tolist() == [[1], [0]]
    with pytest.raises(Refusal, match="cut_age varies within an item"):
        cut_sample(sample, np.array([1.0, 3.0]), None, None)


def test_a_repair_log_takes_each_machines_age():
    ages = [1, 2, 4, 6, 1, 3, 5, 6, 2]
    fitted = CompoundFitter("exponential", "gamma").fit_history(
        ages, unit=list("aaaabbbbc"), end=[7] * 9
    )
    table = fitted.backtest([2, 4], cut_age=pd.Series({"c": -1, "b": 4.5, "a": 1.5}))
    assert list(table["observed"]) == [3, 4]
