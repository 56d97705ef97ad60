"""Counts that vary beyond the Poisson, and rates that are related to exposure."""

import numpy as np
import pytest
from fleets import covers, forecast, width
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter

DIFFER, ROWS = "probability that units differ", "variation between a unit's rows"
SLOPE = "slope of log rate on log exposure"


def months(seed, variation, spread, units=40, count=10):
    """A fit to each unit's months of 20 expected failures, the true rates, and the next month."""
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(0, spread, units)
    noise = rng.gamma(variation**-2, variation**2, (count + 1, units)) if variation else 1
    counts = rng.poisson(20 * rates * noise, (count + 1, units))
    unit = np.tile(np.arange(units), count)
    fit = CompoundFitter().fit_counts(counts[1:].ravel(), np.full(len(unit), 20.0), unit=unit)
    return fit, rates, counts[0]


def ahead(fit, horizon, **options):
    return fit.forecast(horizon, exposure=0 * fit.estimates_["estimate"] + 20, **options)


def test_noisy_months_do_not_make_alike_units_differ():
    fit, _, _ = months(0, 0.5, 0)
    assert fit.summary[ROWS] == pytest.approx(0.5, rel=0.12)
    assert fit.summary[DIFFER] < 0.6
    assert fit.flag(relative_risk=1.05).empty


def test_poisson_months_are_left_as_they_are():
    fit, _, _ = months(1, 0, 0.5)
    assert fit.summary.get(ROWS, 0) < 0.07
    summed = CompoundFitter().fit_counts(fit.estimates_["events"], fit.estimates_["exposure"])
    assert_allclose(width(fit.estimates_), width(summed.estimates_), rtol=0.05)


def test_intervals_cover_rates_and_the_next_month():
    rates_held, counts_held = [], []
    for seed in range(10):
        fit, rates, counts = months(seed, 0.5, 0.5)
        rates_held.append(covers(fit.estimates_, rates))
        counts_held.append(covers(ahead(fit, 1, by="unit"), counts))
    assert 0.92 < np.mean(rates_held) < 0.985
    assert 0.92 < np.mean(counts_held) < 0.985


@pytest.mark.parametrize("horizon", [1, 12])
def test_a_longer_period_averages_over_its_months(horizon):
    fit, _, _ = months(2, 0.5, 0, units=20, count=100)
    month = 20 + 20**2 * 0.25
    variance = 20 * horizon * month * (1 + horizon / 100)
    assert width(ahead(fit, horizon)).item() == pytest.approx(3.92 * variance**0.5, rel=0.12)


def test_a_new_units_months_are_discounted_too():
    fit, _, _ = months(3, 0.5, 0.5)
    new = fit.predict_counts([10, 30, 15, 25], [20] * 4, unit=["new"] * 4).iloc[0]
    assert np.log(new["upper"] / new["lower"]) == pytest.approx(
        3.92 / (4 / 0.3 + 4) ** 0.5, rel=0.2
    )


def retired_early(seed, slope, units=300):
    rng = np.random.default_rng(seed)
    exposure = rng.lognormal(0, 1, units)
    rates = 2 * exposure**slope * rng.lognormal(0, 0.3, units)
    return CompoundFitter().fit_counts(rng.poisson(rates * exposure), exposure), rates


@pytest.mark.parametrize("slope", [-0.7, 0.5])
def test_a_rate_may_be_related_to_its_exposure(slope):
    fit, rates = retired_early(4, slope)
    assert fit.summary[SLOPE] == pytest.approx(slope, abs=0.12)
    row = forecast(fit, 1, exposure=np.ones(300))
    assert row["expected"] == pytest.approx(rates.sum(), rel=0.1)
    assert covers(row, rates.sum())
    fleets = (retired_early(seed, slope) for seed in range(12))
    assert 0.87 < np.mean([covers(own.estimates_, true) for own, true in fleets]) < 0.98


def test_units_with_several_rows_get_no_slope():
    rng, unit = np.random.default_rng(0), np.arange(600) // 2
    exposure = rng.lognormal(0, 1, 300)[unit]
    fit = CompoundFitter().fit_counts(rng.poisson(2 * exposure**0.3), exposure, unit=unit)
    assert SLOPE not in fit.summary


def test_unrelated_rates_mostly_get_no_slope():
    slopes = [retired_early(seed, 0, 40)[0].summary.get(SLOPE, 0) for seed in range(12)]
    assert np.count_nonzero(slopes) <= 3
    assert np.abs(slopes).max() < 0.15


def test_no_slope_is_found_where_failures_cut_some_unlike_units_tests_short():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        rates = 3 * rng.lognormal(0, 0.5, 300)
        times = rng.exponential(size=(300, 3)).cumsum(axis=1) / rates[:, None]
        fit = CompoundFitter().fit_counts((times < 0.5).sum(axis=1), np.minimum(times[:, -1], 0.5))
        assert SLOPE not in fit.summary


@pytest.mark.parametrize("failures", [1, 2, 5])
@pytest.mark.parametrize("limit", [np.inf, 1.0])
def test_no_slope_is_found_where_failures_end_the_exposure(failures, limit):
    """Alike units are each tested to a set number of failures, or to a time limit."""
    times = np.random.default_rng(5).exponential(size=(400, failures)).cumsum(axis=1) / failures
    counts, exposure = (times < limit).sum(axis=1), np.minimum(times[:, -1], limit)
    fit = CompoundFitter().fit_counts(counts, exposure)
    assert SLOPE not in fit.summary
    assert np.std(fit.estimates_["estimate"] / failures) < 0.1


@pytest.mark.parametrize("failures", [2, 3, 10])
def test_no_slope_is_found_in_a_small_test_to_failure(failures):
    for seed in range(5):
        times = np.random.default_rng(seed).exponential(1 / failures, (20, failures)).cumsum(axis=1)
        fit = CompoundFitter().fit_counts((times < 1).sum(axis=1), np.minimum(times[:, -1], 1))
        assert SLOPE not in fit.summary


def repair_log(batch, spread, machines=60):
    """Faults that each take `batch` parts, at 10 parts a machine in unit time."""
    rng = np.random.default_rng(6)
    faults = rng.poisson(40 / batch * rng.lognormal(0, spread, machines))
    machine = np.repeat(np.arange(machines), faults)
    ages, ones = rng.uniform(0, 4, len(machine)), np.ones(len(machine))
    fit = CompoundFitter("exponential")
    return fit.fit_history(ages, batch * ones, unit=machine, end=4 * ones), (ages, machine)


def test_failures_in_batches_count_as_one_in_the_fit():
    assert repair_log(4, 0)[0].summary[DIFFER] < 0.6
    fit, (ages, machine) = repair_log(4, 0.6)
    faults = CompoundFitter("exponential").fit_history(ages, unit=machine, end=4 + 0 * ages)
    columns = ["estimate", "lower", "upper"]
    assert_allclose(fit.estimates_[columns], 4 * faults.estimates_[columns], rtol=0.05)
    own = ages[machine == 0]
    new = fit.predict_history(own, 4 + 0 * own, unit=0 * own, end=4 + 0 * own)
    assert_allclose(new[columns], fit.estimates_[columns][:1], rtol=0.05)


@pytest.mark.parametrize("batch", [1, 4])
def test_failures_in_batches_widen_the_forecast(batch):
    row = forecast(repair_log(batch, 0)[0], 1)
    assert width(row) == pytest.approx(3.92 * np.sqrt(batch * 600 * (1 + 1 / 4)), rel=0.1)
