"""Which items are in service, in simulated start/stop rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal
from compound_survival.sample import read_lifetimes


def machines(seed, size=200, late=False):
    rng = np.random.default_rng(seed)
    batch, start = rng.integers(0, 8, size), late * rng.uniform(0, 3, size)
    life = (start**1.5 + rng.exponential(12, size) / (1 + batch / 4)) ** (1 / 1.5)
    end = start + rng.uniform(2, 5, size)
    columns = {"start": start, "stop": np.minimum(life, end), "failed": life < end, "end": end}
    return pd.DataFrame(columns | {"machine": np.arange(size), "batch": batch})


def split(rows, seed, gap=0.0):
    """Each row in up to four, in random order, with joins that are off by round-off or a gap."""
    rng = np.random.default_rng(seed)
    parts = rows.loc[rows.index.repeat(rng.integers(1, 5, len(rows)))].reset_index(drop=True)
    shares = pd.Series(rng.uniform(0.5, 1, len(parts))).groupby(parts["machine"])
    reach = shares.cumsum() / shares.transform("sum")
    last, first = ~parts["machine"].duplicated(keep="last"), ~parts["machine"].duplicated()
    stop = parts["stop"].where(last, parts["start"] + reach * (parts["stop"] - parts["start"]))
    start = parts["start"].where(first, (stop.shift() + 2000) - 2000 + gap)
    parts = parts.assign(start=start, stop=stop, failed=parts["failed"] & last)
    return parts[parts["start"] < parts["stop"]].sample(frac=1, random_state=seed)


def read(rows, **options):
    return read_lifetimes("stop", "failed", data=rows, entry="start", **options)


def serving(rows, **options):
    return sorted(rows["machine"].iloc[read(rows, **options).in_service().row])


def running(rows):
    return list(rows["machine"][~rows["failed"]])


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("seed", "options"),
    list(enumerate([{"item": "machine"}, {"item": "machine", "unit": "batch"}, {"unit": "batch"}])),
)
def test_splitting_rows_changes_no_result(seed, options, late):
    def results(rows):
        fitted = CompoundFitter("weibull", "gamma").fit(
            "stop", "failed", data=rows, entry="start", **options
        )
        life = fitted.remaining_life(1)
        return [
            fitted.estimates_.sort_index(),
            life.set_axis(rows["machine"][life.index]).sort_index().drop(columns="rank"),
            fitted.forecast([1, 2])["expected"],
            fitted.forecast(2, after_failure="replaced")["expected"],
            fitted.kaplan_meier_.predict([1, 3]),
            fitted.backtest([0.5, 1], cut_age=3)[["expected", "observed"]],
            fitted.backtest(1, end=rows["end"])[["expected", "observed"]],
        ]

    rows = machines(seed, late=late)
    for whole, parts in zip(results(rows), results(split(rows, seed)), strict=True):
        assert_allclose(parts, whole, rtol=2e-3, atol=1e-9)


@pytest.mark.parametrize("unit", ["machine", "batch", None])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("gap", [0.001, -0.001, 0.1])
def test_gaps_are_refused_until_the_items_are_named(unit, late, gap):
    rows = machines(1, late=late)
    parts = split(rows, 2, gap)
    with pytest.raises(Refusal, match=r"item in the fit, or pass in_service"):
        serving(parts, unit=unit)
    if gap > 0:
        last = parts.sort_values("stop").drop_duplicates("machine", keep="last")
        assert serving(parts, unit=unit, item="machine") == sorted(running(last))


@pytest.mark.parametrize("unit", ["machine", "batch", None])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("per_year", [12, 365])
@pytest.mark.parametrize("inclusive", [0, 1])
def test_whole_days_are_right_or_refused(unit, late, per_year, inclusive):
    parts = split(machines(3, late=late), 4)
    parts[["start", "stop"]] = np.ceil(parts[["start", "stop"]].round(9) * per_year)
    parts["start"] += inclusive
    parts = parts[parts["start"] < parts["stop"]]
    if per_year == 12 and (
        late or inclusive
    ):  # Only the order of the rows is left to give them away.
        parts = parts.sort_values(["machine", "start"])
    truth = serving(parts, item="machine")
    try:
        found = serving(parts, unit=unit)
    except Refusal:
        assert inclusive or unit != "machine"
    else:
        assert len(found) == len(truth)


@pytest.mark.parametrize("latest_first", [False, True])
def test_gaps_of_any_length_in_rows_listed_by_item_are_refused(latest_first):
    rows = machines(5)
    first = rows.assign(stop=rows["stop"] * 0.3, failed=False)
    second = rows.assign(start=rows["stop"] * np.random.default_rng(5).uniform(0.4, 0.9, 200))
    parts = pd.concat([first, second]).sort_values(["machine", "start"], ascending=not latest_first)
    with pytest.raises(Refusal, match="separate items"):
        serving(parts, unit="batch")


@pytest.mark.parametrize("unit", ["batch", None])
@pytest.mark.parametrize("per_year", [12, 365, 1e9])
@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize("order", ["machine", "start", "stop"])
def test_a_fleet_whose_records_began_on_one_date_is_of_separate_items(
    unit, per_year, growing, order
):
    rng = np.random.default_rng(0)
    end = rng.exponential(3, 2000) if growing else rng.uniform(0, 10, 2000)
    start = np.maximum(end - 2, 0)
    life = start + rng.exponential(15, 2000)
    rows = machines(0, 2000).assign(
        start=np.floor(start * per_year), stop=np.ceil(np.minimum(life, end) * per_year)
    )
    rows = rows.assign(failed=life < end).sort_values(order)
    assert serving(rows, unit=unit) == sorted(running(rows))


@pytest.mark.parametrize("unit", ["batch", None])
@pytest.mark.parametrize("digits", [3, 15])
@pytest.mark.parametrize("share", [0.1, 1])
def test_items_that_merely_entered_late_are_separate(unit, digits, share):
    rows = machines(6, 1000, late=np.arange(1000) < 1000 * share).round(digits)
    rows = rows[rows["start"] < rows["stop"]]
    assert serving(rows, unit=unit) == running(rows)


@pytest.mark.parametrize("options", [{"unit": "machine"}, {"unit": "batch"}, {"item": "machine"}])
def test_rows_of_no_length_are_no_items(options):
    rows = machines(7)
    parts = split(rows, 7)
    points = parts[~parts["failed"]][::3]
    parts = pd.concat([parts, points.assign(start=points["stop"])])
    assert serving(parts, **options) == running(rows)


def test_a_count_that_changes_between_rows_is_refused():
    sample = read_lifetimes([2, 5], [0, 0], entry=[0, 2], unit=[1, 1], weights=[10, 3])
    with pytest.raises(Refusal, match="separate items"):
        sample.in_service()


@pytest.mark.parametrize("options", [{"unit": "machine"}, {"item": "machine"}])
def test_a_mark_on_every_row_of_an_item_counts_it_once(options):
    parts = split(machines(8), 8)
    assert len(read(parts, **options).in_service(parts["machine"] < 50)) == 50


def test_an_item_that_moves_is_in_its_latest_unit():
    sample = read_lifetimes([5, 2], [0, 0], entry=[2, 0], unit=["new", "old"], item=[7, 7])
    assert list(sample.labels[sample.in_service().unit]) == ["new"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "item is at risk twice at one age in row 1"),
        ({"entry": [0, 1]}, "at risk twice"),
        ({"entry": [0, 2], "unit": [1, 1], "weights": [2, 3]}, "varies within an item"),
        ({"item": [1, 2], "weights": [1, 3]}, "weights is above 1 in row 1"),
        ({"item": [1, None]}, "item is missing in row 1"),
    ],
)
def test_rows_that_cannot_be_one_item_are_refused(options, message):
    with pytest.raises(Refusal, match=message):
        read_lifetimes([2, 5], [0, 0], **{"item": [7, 7]} | options)


@pytest.mark.parametrize(
    ("others", "settled"),
    [
        (["running", "crack"], False),
        ([0, 2], False),
        (["Retired", "retired"], False),
        (["crack", "crack"], False),
        ([2, 2], False),
        (["In service", "OK"], True),
        (["running", "censored"], True),
        (["fine", "Fine"], True),
    ],
)
def test_rows_lost_to_another_cause_are_not_taken_to_be_running(others, settled):
    sample = read_lifetimes([1, 2, 3], ["wear", *others], failure_value="wear")
    assert list(sample.in_service([0, 1, 0]).age) == [2]
    if settled:
        assert len(sample.in_service()) == 2
    else:
        with pytest.raises(Refusal, match="another cause; say which are running with in_service"):
            sample.in_service()


def test_a_backtest_counts_only_the_first_failure_of_items_seen_at_the_cut():
    rows = machines(9)
    # The first is repaired at 2.5 and fails again. The second is out of sight at the cut.
    extra = {"start": [0, 2.5, 0, 2.2], "stop": [2.5, 2.8, 1, 2.6], "failed": [1, 1, 0, 1]}
    more = pd.concat([rows, pd.DataFrame(extra | {"machine": [-1, -1, -2, -2], "batch": 0})])
    fitted = CompoundFitter("weibull", "gamma").fit(
        "stop", more["failed"] == 1, data=more, entry="start", unit="batch", item="machine"
    )
    observed = fitted.backtest(1, cut_age=2)["observed"].item()
    assert observed == 1 + (rows["failed"] & rows["stop"].between(2, 3)).sum()


@pytest.mark.parametrize(("failure", "other"), [("failed", "spinning"), (2, 1), (0, 1), ("x", 0)])
def test_the_opposite_of_a_failure_is_running(failure, other):
    sample = read_lifetimes([1, 2, 3], [failure, other, other], failure_value=failure)
    assert len(sample.in_service()) == 2


@pytest.mark.parametrize("whole_days", [False, True])
def test_one_meeting_joins_rows_only_if_ages_are_unrounded(whole_days):
    rows = machines(10, 60, late=True).assign(failed=False, batch=0)
    rows.loc[0, ["start", "stop"]] = rows["stop"][1], 9
    rows[["start", "stop"]] = (rows[["start", "stop"]] * 3_650_000).round(0 if whole_days else 9)
    assert len(serving(rows, unit="batch")) == 59 + whole_days


@pytest.mark.parametrize("gap", [0, 1])
def test_entries_that_keep_pace_with_exits_are_separate_items(gap):
    rng = np.random.default_rng(0)
    ages = rng.geometric(0.3, 12000).clip(max=8)
    start, stop = np.append(0 * ages, ages + gap), np.append(ages, 0 * ages + 12)
    rows = pd.DataFrame({"start": start, "stop": stop, "failed": False, "machine": range(24000)})
    rows["apart"] = rng.integers(0, 120, 24000)
    rows["together"] = np.tile(rows["apart"][:12000], 2)
    rows = rows.sample(frac=1, random_state=0)
    assert serving(rows, unit="apart") == list(range(24000))
    with pytest.raises(Refusal, match="separate items"):
        serving(rows, unit="together")
