"""Dated records give the fit of their ages, and forecasts on the calendar."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from compound_survival import CompoundFitter, families, load
from compound_survival.errors import Refusal
from compound_survival.sample import read_dates

AS_OF, DAY = pd.Timestamp("2024-12-31"), pd.Timedelta(days=1)


def simulated(size=2000, seed=0, scale=1500):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("2022-01-01") + rng.integers(0, 1090, size) * DAY
    end = pd.Series(start + np.ceil(scale * rng.weibull(1.5, size)) * DAY)
    table = pd.DataFrame({"start": start, "end": end.where(end <= AS_OF)})
    return table.assign(
        model=rng.choice(list("abc"), size),
        site=rng.choice(list("wxyz"), size),
        load=rng.normal(size=size),
        use=rng.uniform(2, 12, size),
        failed=table["end"].notna(),
        days=(table["end"].fillna(AS_OF) - table["start"]).dt.days,
    )


FLEET = simulated()
RUNNING = FLEET[~FLEET["failed"]]


def assert_same(found, expected, rtol=1e-7):
    assert_allclose(found.astype(float), expected.astype(float), rtol)


def pooled(data=FLEET, **options):
    options = {"as_of": AS_OF, "unit": "model"} | options
    return CompoundFitter("weibull", "pooled").fit_dates("start", "end", data=data, **options)


def failures(fit, ages, gains):
    """The expected count by the fitted Weibull, which the posterior's mean is close to."""
    rate, shape, age = fit.estimates_["estimate"].iloc[0], fit.family_.shape, fit.reference_age_
    before, after = (rate * age * (np.asarray(t) / age) ** shape for t in (ages, ages + gains))
    return -np.expm1(before - after)


@pytest.fixture(scope="module")
def fit():
    return pooled()


def test_dates_give_the_fit_of_their_ages():
    options = {"unit": "model", "groups": "site", "formula": "load", "weights": "n"}
    data = FLEET.assign(n=1 + FLEET.index % 3, mode=FLEET["site"].where(FLEET["failed"]) < "y")
    data["mode"] = data["mode"].map({True: "seal", False: "shaft"}).where(data["failed"])
    options |= {"data": data, "mode": "mode"}
    dated = CompoundFitter("weibull").fit_dates("start", "end", as_of="2024-12-31", **options)
    aged = CompoundFitter("weibull").fit("days", "failed", **options)
    assert_frame_equal(dated.estimates_, aged.estimates_)
    by_month = dated.forecast(periods=2, by="mode")
    plain = aged.forecast([31, 59], by="mode", cumulative=False)
    assert_allclose(by_month["expected"], plain["expected"])
    assert list(dated.backtest(periods=2, by="mode").index.names) == ["mode", "period"]


@pytest.mark.parametrize(
    "written",
    [
        lambda c: c.dt.strftime("%d/%m/%Y"),
        lambda c: c.dt.strftime("%b %d, %Y").fillna(""),
        lambda c: c.dt.date,
        lambda c: c.dt.to_period("D"),
        lambda c: c.dt.tz_localize("Europe/Berlin"),
        lambda c: c.astype("datetime64[s]").to_numpy(),
        lambda c: c.astype("timestamp[us][pyarrow]"),
        lambda c: c.dt.strftime("%Y%m%d").astype(float),
    ],
)
def test_every_type_of_date_gives_the_same_ages(written):
    rows = read_dates(written(FLEET["start"]), written(FLEET["end"]), as_of=AS_OF.date())
    assert list(rows.time) == list(FLEET["days"])
    assert list(rows.failed) == list(FLEET["failed"])


@pytest.mark.parametrize(
    ("as_of", "freq", "labels", "days"),
    [
        ("2024-12-31", "M", ["2025-01", "2025-02"], [31, 59]),
        ("Dec 2024", "quarter", ["2025Q1", "2025Q2"], [90, 181]),
        ("2024-12-31", "Y", ["2025", "2026"], [365, 730]),
        ("2025-01-20", "ME", ["2025-01", "2025-02"], [11, 39]),
        ("2025-01-20 12:00", "M", ["2025-01", "2025-02"], [11.5, 39.5]),
        ("2024-12-31", "W", ["2024-12-30/2025-01-05", "2025-01-06/2025-01-12"], [5, 12]),
    ],
)
def test_periods_have_their_own_lengths(as_of, freq, labels, days):
    fit = pooled(as_of=as_of)
    table = fit.forecast(periods=2, freq=freq)
    assert isinstance(table.index, pd.PeriodIndex)
    assert list(table.index.astype(str)) == labels
    assert_same(table, fit.forecast(days, cumulative=False))
    assert_same(fit.forecast(periods=2, freq=freq, cumulative=True), fit.forecast(days))


def test_a_horizon_is_a_time_a_date_or_periods(fit):
    expected = fit.forecast(90)["expected"].item()
    hours = pooled(time_unit="hours")
    for own in (fit, hours):
        for horizon in ("2025-03-31", pd.Period("2025Q1"), pd.Timedelta(days=90)):
            assert own.forecast(horizon)["expected"].item() == pytest.approx(expected, 1e-3)
    assert_frame_equal(fit.spares(periods=3), fit.spares(90))
    assert_frame_equal(fit.spares("2025-03-31"), fit.spares(90))
    assert fit.forecast_samples(periods=1, freq="Q").equals(fit.forecast_samples(90))


def test_a_removed_item_is_not_in_service():
    data = FLEET.assign(failed=FLEET["failed"] & (FLEET.index % 2 == 0))
    assert pooled(data, event_observed="failed").remaining_life().index.equals(RUNNING.index)
    last_seen = data.assign(end=data["end"].fillna(AS_OF))
    serving = data.index[(last_seen["end"] == AS_OF) & ~data["failed"]]
    assert pooled(last_seen, event_observed="failed").remaining_life().index.equals(serving)


def test_entry_is_a_date_for_each_row_or_for_all_or_an_age():
    data = FLEET[~(FLEET["end"] <= "2023-06-30")]
    ages = (pd.Timestamp("2023-06-30") - data["start"]).dt.days.clip(lower=0)
    for entry in ("2023-06-30", pd.Series(pd.Timestamp("2023-06-30"), data.index), ages):
        rows = read_dates("start", "end", data=data, as_of=AS_OF, entry=entry)
        assert list(rows.entry) == list(ages)
        assert_allclose(rows.watched[:, 0], (data["start"] - AS_OF).dt.days + ages)


def test_a_failure_on_the_day_of_entry_was_watched_for():
    rows = read_dates(["2024-01-01"] * 2, ["2024-02-01", None], as_of=AS_OF, entry="2024-02-01")
    assert list(rows.entry) == [30.5, 31]


@pytest.mark.parametrize(("freq", "mean"), [("D", 4.0), ("M", 120.0)])
def test_ages_from_whole_dates_are_rounded_to_the_nearest(freq, mean):
    rng, size = np.random.default_rng(1), 40_000
    now = AS_OF + DAY
    start = pd.Series(now - pd.to_timedelta(rng.uniform(0, 3 * mean, size), "D"))
    end = start + pd.to_timedelta(mean * rng.exponential(size=size), "D")
    dates = (column.dt.to_period(freq) for column in (start, end.where(end < now)))
    fit = CompoundFitter("exponential", "pooled").fit_dates(*dates, as_of=AS_OF)
    assert fit.results_.sample.rounding == "nearest"
    assert fit.estimates_["estimate"].iloc[0] == pytest.approx(1 / mean, rel=0.02)


def test_each_item_ages_at_its_own_rate_of_use(fit):
    gains = 90 * RUNNING["use"] / 6
    table = fit.forecast(periods=1, freq="Q", usage=FLEET["use"] / 6)
    assert table["expected"].item() == pytest.approx(
        failures(fit, RUNNING["days"], gains).sum(), 0.01
    )
    assert_same(fit.forecast(45, usage=2), fit.forecast(90), rtol=1e-3)


@pytest.mark.parametrize("time_unit", [None, "hours", "miles"])
def test_a_meter_gives_the_ages_and_the_rates_of_use(time_unit):
    data = FLEET.assign(first=50.0, hours=50 + FLEET["days"] * FLEET["use"])
    fit = pooled(data, age="hours", entry="first", time_unit=time_unit)
    running = data[~data["failed"]]
    expected = failures(fit, running["hours"], 90 * running["use"]).sum()
    assert fit.forecast(periods=3)["expected"].sum() == pytest.approx(expected, 0.01)
    assert fit.forecast(90 * DAY)["expected"].item() == pytest.approx(expected, 0.01)
    listed = running[["model", "hours"]].assign(usage=running["use"])
    assert fit.forecast(90 * DAY, items=listed)["expected"].item() == pytest.approx(expected, 0.01)
    gains = 90 * running["use"] if time_unit == "hours" else 2160
    plain = failures(fit, running["hours"], gains).sum()
    assert fit.forecast(2160)["expected"].item() == pytest.approx(plain, 0.01)


@pytest.mark.parametrize("size", [200, 2000])
def test_remaining_life_follows_each_items_rate_of_use(size):
    data = FLEET.assign(hours=FLEET["days"] * FLEET["use"]).head(size)
    fit, running = pooled(data, age="hours", time_unit="hours"), data[~data["failed"]]
    gains = 90 * running["use"].to_numpy()
    life = fit.remaining_life("2025-03-31")
    assert_same(life["failure_probability"], failures(fit, running["hours"], gains), rtol=0.08)
    lasting = [1 - failures(fit, running["hours"], s * gains) for s in np.arange(0.05, 1, 0.1)]
    assert_same(life["restricted_mean"], gains * np.mean(lasting, axis=0), rtol=0.01)
    assert_frame_equal(fit.remaining_life(periods=3), life)
    assert_same(
        fit.remaining_life(90 * DAY, usage=running["use"].reindex(data.index, fill_value=1)),
        life,
        1e-3,
    )
    assert fit.remaining_life(periods=3, usage=0)["restricted_mean"].max() == 0


def test_usage_turns_days_into_ages():
    data = FLEET.assign(hours=FLEET["days"] * FLEET["use"])
    given, metered = pooled(usage="use"), pooled(data, age="hours")
    assert_frame_equal(given.estimates_, metered.estimates_)
    assert_same(given.forecast(periods=2), metered.forecast(periods=2), rtol=0.01)


def test_shipments_join_on_their_dates(fit):
    own = fit.forecast(periods=4)["expected"].to_numpy()
    ends = np.array([31, 59, 90, 120])
    joins = np.concatenate([np.linspace(0, 31, 500), np.linspace(59, 90, 500)])
    added = np.diff([0, *(60 * failures(fit, 0, np.maximum(t - joins, 0)).sum() for t in ends)])
    months = pd.PeriodIndex(["2025-01", "2025-03"], freq="M")
    for shipments in (
        [30_000, 0, 30_000],
        {"Jan 2025": 30_000, "Mar 2025": 30_000},
        pd.Series(30_000, months),
        pd.Series([30_000, 0, 30_000]),
        {202501: 30_000, 202503: 30_000},
        pd.DataFrame({"month": months, "model": ["a", "new"], "quantity": 30_000}),
        pd.Series(60, joins),
    ):
        table = fit.forecast(periods=4, shipments=shipments)
        assert_allclose(table["expected"] - own, added, rtol=0.04)


def test_a_years_number_is_that_year_and_no_shipment_is_none(fit):
    year = fit.forecast(periods=12, shipments={pd.Period("2025"): 900})
    assert_frame_equal(fit.forecast(periods=12, shipments={2025: 900}), year)
    assert_frame_equal(fit.forecast(periods=2, shipments=0), fit.forecast(periods=2))


def test_shipments_need_no_calendar_and_may_be_of_known_or_new_units():
    fit = CompoundFitter("weibull").fit("days", "failed", data=FLEET, unit="model")
    plan = pd.DataFrame({"delay": [100, 200], "model": ["a", "new"], "count": 500, "cost": [2, 3]})
    table = fit.forecast(300, shipments=plan, in_service=False, by="unit", cost=FLEET["use"])
    for (unit, count, cost), left in zip(plan.iloc[:, 1:].to_numpy(), (200, 100), strict=True):
        alone = fit.forecast(left, items=pd.DataFrame({"age": [0], "model": unit, "count": count}))
        assert table.loc[unit, "expected"].item() == pytest.approx(alone["expected"].item(), 0.01)
        assert table.loc[unit, "cost"].item() == pytest.approx(
            cost * alone["expected"].item(), 0.01
        )
    both = fit.forecast(
        300, shipments=plan, items=RUNNING[["days", "model"]].set_axis(["age", "model"], axis=1)
    )
    assert_allclose(both["expected"], fit.forecast(300, shipments=plan)["expected"], rtol=0.01)


def test_a_plain_shipment_is_a_new_unit_in_new_groups():
    fitter = CompoundFitter("weibull")
    fit = fitter.fit_dates("start", "end", data=FLEET, as_of=AS_OF, unit="model", groups="site")
    table = fit.forecast(200, shipments={100: 900}, by="site")
    alone = fit.forecast(100, items=pd.DataFrame({"age": [0], "count": 900}))
    assert table.loc["shipment 100", "expected"].item() == pytest.approx(alone.iloc[0, 0], 0.05)
    with pytest.raises(Refusal, match="shipments lacks the covariates 'load'"):
        pooled(formula="load").forecast(periods=1, shipments=5)


def test_other_items_may_be_given_by_their_start_dates(fit):
    starts = pd.DataFrame({"start": ["2024-12-01", "2025-01-30"], "model": "a", "count": 10**5})
    expected = 1e5 * failures(fit, np.array([30, 0]), np.array([400, 370])).sum()
    assert fit.forecast(400, items=starts)["expected"].item() == pytest.approx(expected, 0.01)


@pytest.mark.parametrize("options", [{}, {"usage": "use"}])
def test_a_backtest_is_the_forecast_that_the_records_then_gave(options):
    cut = pd.Timestamp("2024-06-30")
    then = FLEET[FLEET["start"] <= cut]
    past = pooled(then.assign(end=then["end"].where(then["end"] <= cut)), as_of=cut, **options)
    fit = pooled(**options)
    table = fit.backtest(periods=6, cut_date="2024-06-30")
    assert_allclose(table["expected"], past.forecast(periods=6)["expected"], rtol=2e-3)
    came = then["end"].dt.to_period("M").value_counts()
    assert list(table["observed"]) == list(came[table.index])
    assert_frame_equal(table, fit.backtest(periods=6))
    assert fit.backtest(184 * DAY)["observed"].item() == table["observed"].sum()


def test_a_backtest_is_the_same_when_items_come_in_several_rows():
    middle = FLEET["start"] + FLEET["days"] // 2 * DAY
    rows = [FLEET.assign(end=middle, failed=False), FLEET.assign(entry=middle)]
    rows = pd.concat(rows).rename_axis("serial").reset_index()
    split = pooled(rows, event_observed="failed", item="serial", entry="entry")
    columns = ["expected", "observed"]
    assert_same(split.backtest(periods=4)[columns], pooled().backtest(periods=4)[columns], 1e-5)
    assert_same(
        split.forecast(periods=4)["expected"], pooled().forecast(periods=4)["expected"], 1e-5
    )


def test_a_backtest_of_monthly_dates_is_the_forecast_that_they_then_gave():
    data = simulated(20_000, scale=300)[["start", "end"]].apply(lambda c: c.dt.to_period("M"))
    then = data[data["start"] <= "2024-09"]
    then = then.assign(end=then["end"].where(then["end"] <= "2024-09"))
    past = pooled(then, as_of="2024-09", unit=None).forecast(periods=3)
    table = pooled(data, unit=None).backtest(periods=3)
    assert_allclose(table["expected"], past["expected"], rtol=2e-3)
    assert_allclose(table["expected"], table["observed"], rtol=0.1)


def test_a_backtest_follows_a_removed_item_only_while_it_served():
    gone = FLEET["end"].fillna(pd.Series(pd.Timestamp("2024-07-31"), FLEET.index))
    data = FLEET.assign(end=gone)[FLEET["start"] < "2024-06"]
    table = pooled(data, event_observed="failed").backtest(periods=2, cut_date="2024-06")
    assert table["expected"].iloc[1] < 0.2 * table["expected"].iloc[0]


def test_a_repair_log_by_date():
    rng = np.random.default_rng(2)
    machines = pd.DataFrame({"pump": range(40), "start": AS_OF - rng.integers(300, 900, 40) * DAY})
    log = machines.loc[machines.index.repeat(5)].reset_index(drop=True)
    log["end"] = pd.Series(AS_OF - 10 * DAY, log.index).where(log["pump"] < 4)
    span = (log["end"].fillna(AS_OF) - log["start"]).dt.days
    log["age"] = np.ceil(rng.random(len(log)) * span)
    log["fixed"] = log["start"] + log["age"] * DAY
    dated = CompoundFitter("weibull").fit_dates(
        "start", "end", repair_date="fixed", unit="pump", data=log, as_of=AS_OF
    )
    aged = CompoundFitter("weibull").fit_history("age", unit="pump", end=span, data=log)
    assert_frame_equal(dated.estimates_, aged.estimates_)
    assert_same(dated.forecast(periods=1), aged.forecast(31, in_service=machines.index >= 4))
    observed = dated.backtest(periods=1, freq="Q")["observed"].item()
    assert observed == (log["fixed"] >= "2024-10-01").sum()


def test_a_stored_fit_keeps_its_calendar(tmp_path):
    (fit := pooled(usage="use")).save(tmp_path / "fit")
    assert_frame_equal(load(tmp_path / "fit").forecast(periods=3), fit.forecast(periods=3))


def test_a_method_without_a_posterior_takes_dates():
    fitter = CompoundFitter(families.Weibull(shape=1.5), "product-limit")
    dated = fitter.fit_dates("start", "end", data=FLEET, as_of=AS_OF).estimates_
    assert_frame_equal(dated, fitter.fit("days", "failed", data=FLEET).estimates_)


@pytest.mark.parametrize(
    ("start", "end", "options", "message"),
    [
        ("2024-03-01", "2024-02-01", {}, "end is before the start in row 0"),
        ("2024-03-01", "2025-01-01", {}, "end is after the as-of date"),
        (None, "2024-02-01", {}, "start is missing"),
        ("2024-02-30", None, {}, "is not a date"),
        ("01/02/2024", None, {}, "pass date_order"),
        ("2024-03-01", None, {"as_of": None}, "pass as_of"),
        ("2024-03-01", None, {"as_of": "soon"}, "as_of has the label 'soon'"),
        ("2024-03-01", None, {"event_observed": [1]}, "needs the date of the failure"),
        ("2024-03-01", None, {"mode": ["seal"]}, "needs the date of the failure"),
        ("2024-03-01", None, {"age": [5], "entry": [6]}, "entry is after the exit"),
        ("2024-03-01", None, {"age": [5], "usage": 2}, "usage follows from the meter"),
        ("2024-03-01", None, {"time_unit": "miles"}, "is unknown"),
    ],
)
def test_bad_records_are_refused(start, end, options, message):
    with pytest.raises(Refusal, match=message):
        read_dates([start], [end], **{"as_of": AS_OF} | options)


def test_dates_of_last_sight_do_not_pass_for_failures():
    with pytest.raises(Refusal, match="pass event_observed"):
        read_dates(FLEET["start"], FLEET["end"].fillna(AS_OF), as_of=AS_OF)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "how far ahead"),
        ({"horizons": 5, "periods": 2}, "given twice"),
        ({"periods": 0}, "whole number"),
        ({"periods": 2, "freq": "h"}, "freq must be"),
        ({"horizons": "2024-12-31"}, "must come after 2024-12-31"),
        ({"periods": 2, "shipments": {"2024-11": 5}}, "periods that are over"),
        ({"periods": 2, "shipments": [5, -1]}, "shipments is negative"),
        ({"horizons": 5, "shipments": 100}, "does not say when"),
        ({"periods": 2, "shipments": 5, "cost": FLEET["use"]}, "no value for the shipments"),
        ({"periods": 2, "usage": -1}, "usage is negative"),
    ],
)
def test_bad_questions_are_refused(fit, options, message):
    with pytest.raises(Refusal, match=message):
        fit.forecast(**options)


def test_periods_need_a_calendar():
    fit = CompoundFitter("weibull", "pooled").fit("days", "failed", data=FLEET)
    for ask in (lambda: fit.forecast(periods=2), lambda: fit.backtest(5, cut_date="2024-01-01")):
        with pytest.raises(Refusal, match="needs a calendar"):
            ask()
