"""Gogate's chapter 4, and the promises of `fit_sequence` and `update`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lifelines.exceptions import StatisticalWarning
from methods import test_kernel_ratio as chapter_3
from methods import test_known_censoring as chapter_2
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

from compound_survival import CompoundFitter, families, methods, simulation

pytestmark = pytest.mark.filterwarnings("ignore:No rule can be fitted yet")
BOUNDS, CENSORING = chapter_2.BOUNDS, chapter_2.CENSORING


def fleet(n=60, seed=0, family="exponential", censoring=CENSORING):
    prior = stats.uniform(0.5, 2.5)
    table = simulation.simulate_fleet(family, prior, n, censoring=censoring, seed=seed)
    rng = np.random.default_rng(seed + 100)
    return table.assign(
        unit=rng.choice(list("abcdefghijklmnopqrst"), n),
        copies=rng.integers(1, 4, n),
        start=table["duration"] * rng.uniform(0, 0.5, n) * (np.arange(n) > 15),
        load=rng.normal(size=n),
        site=np.where(np.arange(n) > 47, "new", rng.choice(["north", "south"], n)),
    )


def sequence(table, family="exponential", method="kernel-ratio", bounds=BOUNDS, **options):
    fitter = CompoundFitter(family, method, bounds=bounds)
    return fitter.fit_sequence("duration", "failed", data=table, **options)


def observed(table):
    return table["duration"].to_numpy(), table["failed"].to_numpy()


@pytest.mark.parametrize("order", [None, 2, 3])
def test_the_exact_known_censoring_rules_are_those_of_chapter_4(order):
    table = fleet(40)
    time, failed = observed(table)
    found = sequence(table, method=chapter_2.method(None, order), refit_growth=0).estimates_
    assert list(found["fitted_rows"]) == [0, *range(2, 41)]
    for j in range(2, 41):
        c = 2 * time[:j].mean() * (order * j ** (-1 / (1 + 2 * order)) if order else j**-0.2)
        earlier, row = slice(j - 1), [j - 1]
        expected = chapter_2.equation(
            time[earlier], failed[earlier], time[row], failed[row], c, order
        )
        assert_allclose(found["estimate"][row], expected, atol=1e-7)


@pytest.mark.parametrize("name", ["exponential", "gamma", "normal"])
def test_the_exact_kernel_ratio_is_that_of_chapter_4(name):
    case = chapter_3.CASES[name]
    table = fleet(30, family=case.family)
    time, failed = observed(table)
    fitter = sequence(table, case.family, methods.KernelRatio(0.9), case.bounds, refit_growth=0)
    expected = np.array(
        [
            chapter_3.equation(
                case,
                time[:j],
                failed[:j],
                np.ones(j),
                np.full(j, -np.inf),
                time[j],
                failed[j],
                0.9,
                2,
            )
            for j in range(5, 30)
        ]
    )
    defined = ~np.isnan(expected)
    assert defined.sum() > 20
    found = fitter.estimates_["estimate"][5:][defined]
    assert_allclose(found, expected[defined], atol=chapter_3.TOLERANCE * np.ptp(case.bounds))


def test_the_default_schedule_refits_at_each_quarter_of_growth():
    table = fleet()
    found = sequence(table).estimates_
    stages = [2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 18, 22, 27, 33, 41, 51]
    assert list(found["fitted_rows"].unique()) == [0, *stages]
    for size, rows in found[1:].groupby("fitted_rows"):
        batch = CompoundFitter("exponential", "kernel-ratio", bounds=BOUNDS)
        batch.fit(*observed(table[:size]))
        expected = batch.predict(*observed(table.loc[rows.index]))["estimate"].to_numpy().copy()
        expected[0] = batch.estimates_["estimate"].iloc[-1]
        assert rows.index[0] == size - 1
        assert_allclose(rows["estimate"], expected)


SETTINGS = {
    "kernel-ratio": {"weights": "copies", "entry": "start"},
    "divided-difference": {"method": methods.DividedDifference(CENSORING)},
    "known-censoring-kernel": {"method": methods.KnownCensoringKernel(CENSORING)},
    "reference age": {"family": families.Weibull(2)},
    "product-limit": {"method": "product-limit", "bounds": None, "refit_growth": 0.6},
    "npmle": {"method": "npmle", "bounds": None},
    "estimated shape": {"family": "lognormal", "method": "auto", "refit_growth": 0.6},
    "default": {"family": None, "method": "auto", "bounds": None, "refit_growth": 0.6},
    "units": {"method": "auto", "unit": "unit", "weights": "copies", "entry": "start"},
    "covariates": {"method": "auto", "bounds": None, "formula": "load + site"},
    "strata": {"family": "weibull", "method": "auto", "strata": "site", "refit_growth": 0.6},
    "selected entry": {"method": "gamma", "entry": "start"},
    "sampling weights": {"weights": "start", "weight_type": "sampling"},
}
every_setting = pytest.mark.parametrize("options", SETTINGS.values(), ids=SETTINGS)


def with_failures_at_zero(table):
    return table.assign(duration=table["duration"].mask(table.index == 42, 0)).assign(
        failed=table["failed"] | (table.index == 42),
        start=table["start"].mask(table.index == 42, 0),
    )


@every_setting
def test_no_estimate_depends_on_a_later_row(options):
    table = with_failures_at_zero(fleet())
    other = fleet(seed=1)[44:].assign(unit="z", duration=np.geomspace(1e-4, 3, 16), start=0.0)
    alone = sequence(table[:44], **options).estimates_
    followed = sequence(pd.concat([table[:44], other]), **options).estimates_
    assert_frame_equal(followed.loc[alone.index], alone, rtol=1e-9)
    assert 30 < alone["fitted_rows"].max() < 43


@every_setting
def test_pieces_give_the_same_result_as_all_at_once(options):
    table = with_failures_at_zero(fleet())
    fitter = sequence(table[:17], **options)
    for start, stop in [(17, 18), (18, 19), (19, 45), (45, 51), (51, 60)]:
        fitter = pickle.loads(pickle.dumps(fitter)).update(data=table[start:stop])
    assert_frame_equal(fitter.estimates_, sequence(table, **options).estimates_, rtol=1e-9)


@pytest.mark.parametrize("family", ["exponential", families.LogNormal(0.6)])
def test_a_unit_is_estimated_at_its_latest_row_from_all_its_rows(family):
    table = fleet(700)
    table.loc[555:680, "unit"] = "large"
    found = sequence(table, family, "auto", None, unit="unit", refit_growth=1).estimates_
    assert list(found.index) == list(table["unit"].unique())
    assert found.loc["large", "fitted_rows"] == 512
    for size, rows in found.groupby("fitted_rows"):
        batch = CompoundFitter(family).fit("duration", "failed", data=table[:size], unit="unit")
        expected = batch.predict("duration", "failed", data=table, unit="unit").loc[rows.index]
        assert_frame_equal(rows[expected.columns], expected, rtol=0.05, atol=0.01)
        assert_allclose(rows["estimate"], expected["estimate"], atol=0.005)


def test_a_new_level_gets_a_rough_estimate_until_the_next_refit():
    found = sequence(fleet(), method="auto", formula="site").estimates_
    assert list(found["fitted_rows"][47:52]) == [41, 0, 0, 51, 51]


def test_the_other_results_come_from_a_fit_to_all_the_rows():
    table, options = fleet(), {"unit": "unit", "formula": "load"}
    fitter = sequence(table[:40], method="auto", **options)
    assert fitter.summary["rows"] == 40
    made = fitter.update(data=table[40:]).estimates_.copy()
    batch = CompoundFitter("exponential", bounds=BOUNDS)
    batch.fit("duration", "failed", data=table, **options)
    assert_frame_equal(fitter.forecast(1), batch.forecast(1))
    assert_frame_equal(fitter.estimates_, made)
    with pytest.raises(ValueError, match="call fit_sequence first"):
        fitter.fit([1, 2, 3]).update(data=table)


def test_values_may_arrive_one_at_a_time():
    counts = np.random.default_rng(0).poisson(3, 25)
    fitter = CompoundFitter("poisson", methods.FoxTest(3)).fit_sequence(counts[0])
    for count in counts[1:]:
        fitter.update(count)
    expected = CompoundFitter("poisson", methods.FoxTest(3)).fit_sequence(counts).estimates_
    assert_frame_equal(fitter.estimates_, expected)
    assert expected["above"].dtype == "boolean"


def test_the_first_rows_get_a_rough_pooled_estimate():
    fitter = CompoundFitter("exponential", "kernel-ratio", bounds=(0.02, 0.2))
    with pytest.warns(StatisticalWarning, match="No rule can be fitted yet.*no failure"):
        fitter.fit_sequence([0, 1, 9, 30], [0, 0, 0, 0])
    assert_allclose(fitter.estimates_["estimate"], [0.11, 0.2, 0.5 / 10, 0.02])
    assert list(fitter.update([5], [1]).estimates_["fitted_rows"]) == [0, 0, 0, 0, 5]


@pytest.mark.parametrize(
    "family", [families.Weibull(2), families.Gamma(2), families.Normal(1), families.LogNormal(1)]
)
def test_estimates_are_finite_from_the_first_row(family):
    table = fleet(12, family=family).assign(failed=np.arange(12) > 3)
    found = sequence(table, family).estimates_
    assert found["estimate"].between(*BOUNDS).all()
    assert_array_equal(found["fitted_rows"] > 0, table["failed"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"durations": [1, -1], "event_observed": [1, 1]}, "durations is negative"),
        ({"durations": [1]}, "given event_observed, so update needs it"),
        ({"durations": [1], "event_observed": [1], "weights": [2]}, "not given weights"),
        ({"data": pd.DataFrame({"duration": [1]})}, "'failed' is not a column"),
        ({"data": pd.DataFrame({"duration": [1.0] * 30, "failed": 0})}, "needs uncensored data"),
    ],
)
def test_a_failed_update_changes_nothing(arguments, message):
    table = fleet(family="uniform", censoring=None)
    fitter = sequence(table[:40], "uniform", "fox-uniform")
    before = fitter.estimates_.copy()
    with pytest.raises(ValueError, match=message):
        fitter.update(**arguments)
    assert_frame_equal(fitter.estimates_, before)
    expected = sequence(table, "uniform", "fox-uniform").estimates_
    assert_frame_equal(fitter.update(data=table[40:]).estimates_, expected)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: sequence(fleet(), bounds=None), "needs bounds"),
        (lambda: sequence(fleet(), refit_growth=-1), "refit_growth must be"),
        (lambda: sequence(fleet(20_001), refit_growth=0), "20,001 refits"),
        (lambda: sequence(fleet(), formula="load"), "takes no covariates"),
        (lambda: sequence(fleet(), unit="unit"), "one row a unit"),
        (lambda: CompoundFitter(method="robbins").update([1]), "call fit_sequence first"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
