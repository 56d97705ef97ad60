"""A warranty chart gives its own likelihood's fit, however it is laid out."""

import numpy as np
import pandas as pd
import pytest
from lifelines import WeibullFitter
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, stats

from compound_survival import CompoundFitter, load
from compound_survival.errors import Refusal
from compound_survival.sample import read_warranty

MONTHS = pd.period_range("2024-01", periods=10, freq="M")
SHIPPED = pd.Series(np.arange(4000, 5000, 100), MONTHS)
LAGS = np.arange(10) - np.arange(10)[:, None]


def chances(shape, scale, gone, limit=np.inf, lags=LAGS):
    ages = np.clip([lags - gone, lags + 1 - gone], 0, limit)
    return np.diff(stats.weibull_min.cdf(ages, shape, scale=scale), axis=0)[0]


def simulated(gone=0.5, limit=np.inf, seed=0):
    rng, p = np.random.default_rng(seed), chances(1.3, 80, gone, limit)
    counts = [
        rng.multinomial(n, [*row, 1 - row.sum()])[:-1] for n, row in zip(SHIPPED, p, strict=True)
    ]
    return pd.DataFrame(counts, MONTHS, MONTHS).where(p > 0)


CHART = simulated()
LONG = CHART.stack(future_stack=True).dropna().rename_axis(["sold", "back"]).reset_index(name="n")
BY_AGE = LONG.assign(age=LONG["back"].array.asi8 - LONG["sold"].array.asi8).drop(columns="back")
AGES = BY_AGE.pivot(index="sold", columns="age", values="n").rename_axis(columns=None)


def pooled(chart=CHART, shipped=SHIPPED, **options):
    return CompoundFitter("weibull", "pooled").fit_warranty(chart, shipped, **options)


def weibull(fit):
    shape, age = fit.family_.shape, fit.reference_age_
    return shape, age * (fit.estimates_["estimate"].iloc[0] * age) ** (-1 / shape)


@pytest.mark.parametrize(
    ("gone", "limit", "options"),
    [
        (0.5, np.inf, {}),
        (1.0, np.inf, {}),
        (0.0, np.inf, {"shipped_at": "start"}),
        (0.5, 6, {"max_age": 6}),
        (1.0, 6, {"max_age": 6}),
    ],
)
def test_the_pooled_fit_maximises_the_multinomial_likelihood(gone, limit, options):
    chart = simulated(gone, limit)
    counts = chart.fillna(0).to_numpy()

    def cost(logs):
        p = chances(*np.exp(logs), gone, limit)
        left = SHIPPED.to_numpy() - counts.sum(axis=1)
        return -(counts[p > 0] @ np.log(p[p > 0]) + left @ np.log1p(-p.sum(axis=1)))

    best = np.exp(optimize.minimize(cost, [0, 4], method="Nelder-Mead", tol=1e-9).x)
    fit = pooled(chart, **options)
    assert_allclose(weibull(fit), best, rtol=2e-3)

    # The next months, with two more shipments, by the same convention.
    sizes, born = np.append(SHIPPED, [3000, 6000]), np.arange(12)[:, None]
    left = sizes - np.append(counts.sum(axis=1), [0, 0])
    lasted = 1 - chances(*best, gone, limit, np.arange(10) - born).sum(axis=1)
    expected = left / lasted @ chances(*best, gone, limit, np.arange(10, 14) - born)
    table = fit.forecast(periods=4, shipments=[3000, 6000], cost=25)
    assert table.index.equals(pd.period_range("2024-11", periods=4, freq="M"))
    assert_allclose(table["expected"], expected, rtol=0.01)
    assert_allclose(table["cost_upper"], 25 * table["upper"])


def test_lifelines_agrees():
    left = SHIPPED - CHART.sum(axis=1)
    lower = np.append(np.maximum(BY_AGE["age"] - 0.5, 1e-9), 9.5 - np.arange(10))
    upper = np.append(BY_AGE["age"] + 0.5, np.full(10, np.inf))
    weights = np.append(BY_AGE["n"], left)
    theirs = WeibullFitter().fit_interval_censoring(lower, upper, weights=weights + 1e-12)
    assert_allclose(weibull(pooled()), [theirs.rho_, theirs.lambda_], rtol=5e-3)


def relabelled(labels):
    return CHART.set_axis(labels).set_axis(labels, axis=1), SHIPPED.set_axis(labels)


def as_a_sheet():
    chart, shipped = relabelled(MONTHS.strftime("%b-%y"))
    sheet = chart.assign(Total=chart.sum(axis=1))
    sheet.insert(0, "Sold", shipped)
    sheet.loc["Grand Total"] = sheet.sum()
    return sheet.astype(object).where(sheet.notna(), "-").rename_axis("Month").reset_index(), "Sold"


def with_a_row_for_each_return():
    rows = LONG.loc[LONG.index.repeat(LONG["n"])]
    days = pd.to_timedelta(np.arange(len(rows)) % 28, "D")
    dates = {"claimed": rows["back"].dt.start_time + days, "sold": rows["sold"].dt.start_time}
    return pd.DataFrame(dates), SHIPPED


LAYOUTS = {
    "text": relabelled(MONTHS.strftime("%b %Y")),
    "first days": relabelled(MONTHS.start_time),
    "last days": relabelled(MONTHS.end_time.normalize().date),
    "day first": relabelled(MONTHS.strftime("01/%m/%Y")),
    "month first": relabelled(MONTHS.strftime("%m/01/%Y")),
    "digits": relabelled(MONTHS.strftime("%Y%m").astype(int)),
    "quarters": relabelled([f"Q{i % 4 + 1} {2020 + i // 4}" for i in range(10)]),
    "weeks": relabelled(pd.date_range("2024-01-03", periods=10, freq="7D")),
    "numbers": relabelled(np.arange(1, 11)),
    "years": relabelled(np.arange(2015, 2025).astype(str)),
    "words": relabelled([f"Month {i}" for i in range(1, 11)]),
    "arrays": (CHART.to_numpy(), list(SHIPPED)),
    "zeros": (CHART.fillna(0), SHIPPED.to_dict()),
    "shuffled": (CHART.iloc[::-1, ::-1], SHIPPED),
    "months to come": (CHART.reindex(columns=MONTHS.union(MONTHS + 2)), SHIPPED.to_numpy()),
    "labels last": (CHART.assign(lot=MONTHS).reset_index(drop=True), SHIPPED),
    "spaced": relabelled(MONTHS.strftime("%Y %m")),
    "sheet": as_a_sheet(),
    "margins": (LONG.pivot_table("n", "sold", "back", "sum", margins=True), SHIPPED),
    "by age": (AGES, SHIPPED),
    "by age with zeros": (AGES.fillna(0), SHIPPED),
    "numbers by age": (AGES.set_axis(range(1, 11)), SHIPPED.to_numpy()),
    "long": (LONG, SHIPPED.rename_axis("sold").reset_index(name="units")),
    "long as text": (LONG[["n", "back", "sold"]].astype(str), SHIPPED),
    "long with sizes": (LONG.assign(size=LONG["sold"].map(SHIPPED)), "size"),
    "long by age": (BY_AGE, SHIPPED),
    "stacked": (CHART.stack(future_stack=True), SHIPPED),
    "returns": with_a_row_for_each_return(),
}


def rows_of(sample):
    columns = [sample.unit, sample.lower, sample.upper, sample.events, sample.starts]
    totals = pd.Series(sample.weights).groupby(columns).sum()
    return totals.reset_index().to_numpy()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_rows(layout):
    found = rows_of(read_warranty(*LAYOUTS[layout]))
    assert_allclose(found, rows_of(read_warranty(CHART, SHIPPED)))


def test_a_chart_without_its_diagonal_in_other_layouts():
    chart = simulated(gone=1.0).iloc[:-1, 1:]
    expected = rows_of(read_warranty(chart, SHIPPED[:-1]))
    numbered = chart.set_axis(range(1, 10)).set_axis(range(2, 11), axis=1)
    ages = pd.DataFrame([row.dropna().to_list() for _, row in chart.iterrows()], chart.index)
    ages.columns += 1
    for other in (chart.fillna(0), numbered, ages, ages.set_axis(range(1, 10))):
        assert_allclose(rows_of(read_warranty(other, SHIPPED[:-1].to_numpy())), expected)


def test_numbered_periods_go_on_in_the_forecast():
    fit = pooled(*LAYOUTS["numbers"])
    table = fit.forecast(periods=2, shipments={11: 500})
    assert list(table.index) == [11, 12]
    assert_allclose(table["expected"], pooled().forecast(periods=2, shipments=[500])["expected"])


def test_quarters_add_up_their_months():
    fit, plan = pooled(), {"2025Q1": 9000}
    quarters = fit.forecast(periods=2, freq="Q", shipments=plan)["expected"]
    months = fit.forecast(periods=5, shipments=[0, 0, 3000, 3000, 3000])["expected"]
    assert list(quarters.index.astype(str)) == ["2024Q4", "2025Q1"]
    assert_allclose(quarters, [months.iloc[:2].sum(), months.iloc[2:].sum()], rtol=1e-3)


def test_other_items_may_be_joined_by_shipments():
    fit, options = pooled(), {"periods": 2, "shipments": 1000}
    parts = fit.forecast(in_service=False, **options), fit.forecast(periods=2, items=[3, 4])
    both = fit.forecast(items=[3, 4], **options)
    assert_allclose(both["expected"], sum(part["expected"] for part in parts), rtol=1e-3)


def test_a_chart_that_starts_late_does_not_show_that_nothing_came_before():
    rows = read_warranty(CHART.iloc[:, 4:], SHIPPED)
    assert list(rows.entry[~rows.failed][:6]) == [3.5, 2.5, 1.5, 0.5, 0, 0]
    assert_allclose(weibull(pooled(CHART.iloc[:, 4:])), (1.3, 80), rtol=0.15)
    assert read_warranty(CHART.iloc[:, 4:], SHIPPED, entry="2024-01").entry is None


def test_the_oldest_shipments_may_simply_have_had_no_returns():
    chart = CHART.copy()
    chart.iloc[:3] *= 0
    assert read_warranty(chart, SHIPPED).entry is None


def test_a_lone_zero_at_the_oldest_age_shows_no_end_of_warranty():
    chart = CHART.copy()
    chart.iloc[0, 8], chart.iloc[1, 9], chart.iloc[0, 9] = 9, 9, 0
    assert read_warranty(chart, SHIPPED).max_age == np.inf


def test_a_longer_warranty_takes_in_the_items_whose_cover_had_ended():
    fit = pooled(simulated(limit=6), max_age=6)
    covered, longer = (fit.forecast(1, by="unit", max_age=age)["expected"] for age in (None, 24))
    assert list(covered > 0) == [False] * 4 + [True] * 6
    lasted = stats.weibull_min(weibull(fit)[0], scale=weibull(fit)[1]).sf([9.5, 10.5])
    left = 4000 - fit.estimates_["events"].iloc[0]
    assert longer.iloc[0] == pytest.approx(left * (1 - lasted[1] / lasted[0]), 0.01)


def test_a_backtest_is_the_forecast_that_the_chart_then_gave():
    table = pooled().backtest(periods=3)
    then = pooled(as_of="2024-07").forecast(periods=3)
    assert_allclose(table["expected"], then["expected"], rtol=1e-3)
    assert list(table["observed"]) == list(CHART.iloc[:7, 7:].sum())
    assert_frame_equal(table, pooled().backtest(periods=3, cut_date="Jul 2024"))


@pytest.mark.parametrize("gone", [0.5, 1.0])
def test_a_backtest_keeps_a_charts_warranty_and_its_late_start(gone):
    chart = simulated(gone, limit=4).iloc[:, 3:]
    table = pooled(chart, max_age=4).backtest(periods=2, by="unit")
    then = pooled(chart, max_age=4, as_of="2024-08").forecast(periods=2, by="unit")
    assert_allclose(table["expected"], then["expected"][table.index], rtol=1e-3)
    assert table["expected"].sum() == pytest.approx(then["expected"].sum(), 1e-3)
    assert table["observed"].sum() == chart.iloc[:8, -2:].sum().sum()


def test_plants_modes_groups_and_covariates(tmp_path):
    parts = [
        LONG.assign(plant=plant, cause=cause, n=LONG["n"] // part)
        for plant, cause, part in [
            ("A", "seal", 1),
            ("A", "fuse", 2),
            ("B", "seal", 3),
            ("B", "fuse", 2),
        ]
    ]
    lots = pd.concat(
        [SHIPPED.rename_axis("sold").reset_index(name="units").assign(plant=p) for p in "AB"]
    )
    lots = lots.assign(heat=np.arange(20) % 3, supplier=list("xyzx") * 5)
    options = {"unit": "plant", "mode": "cause", "groups": "supplier", "formula": "heat"}
    fit = CompoundFitter("weibull").fit_warranty(pd.concat(parts), lots, **options)
    assert fit.estimates_.index.names == ["plant", "sold"]
    assert fit.estimates_["events"].sum() == sum(part["n"].sum() for part in parts)
    table = fit.forecast(periods=1, by=["plant", "mode"])["expected"].droplevel("period")
    assert table["A", "seal"] > 2 * table["B", "seal"]
    assert table["A", "fuse"] == pytest.approx(table["B", "fuse"], 0.15)
    plan = lots.tail(1).assign(sold=MONTHS[-1] + 1)
    more = fit.forecast(periods=2, shipments=plan, by="plant")["expected"]
    assert more["B"].sum() > 1.02 * fit.forecast(periods=2, by="plant")["expected"]["B"].sum()
    fit.save(tmp_path / "fit")
    assert_frame_equal(load(tmp_path / "fit").backtest(periods=1), fit.backtest(periods=1))


def test_a_bad_month_is_flagged():
    chart = CHART.copy()
    chart.iloc[7] *= 3
    assert list(CompoundFitter().fit_warranty(chart, SHIPPED).flag().index) == [MONTHS[7]]


def changed(row, column, value):
    chart = CHART.astype(object)
    chart.iloc[row, column] = value
    return chart


@pytest.mark.parametrize(
    ("chart", "shipped", "options", "message"),
    [
        (
            changed(3, 1, 2),
            SHIPPED,
            {},
            r"before its shipment \(2 in 2024-02 from the shipment 2024-04",
        ),
        (changed(3, 1, 2).set_axis(range(10)).set_axis(range(10), axis=1), 5000, {}, "before its"),
        (CHART.T, SHIPPED, {}, "before its shipment"),
        (changed(3, 5, 5000), SHIPPED, {}, "more returns than shipments: .* 4,300 of 2024-04"),
        (CHART, SHIPPED[1:], {}, "more returns than shipments: .* 0 of 2024-01"),
        (changed(3, 5, -1), SHIPPED, {}, "negative in row '2024-04, 2024-06'"),
        (changed(3, 5, 0.5), SHIPPED, {}, "not a whole number"),
        (changed(3, 5, "tbc"), SHIPPED, {}, "not a number"),
        (CHART, [1, 2], {}, "2 values for the chart's 10 shipments"),
        (CHART, "sold", {}, "'sold' is not a column"),
        (CHART * 0, SHIPPED, {}, "holds no return"),
        (CHART.rename(columns={MONTHS[4]: "Mya 2024"}), SHIPPED, {}, "'Mya 2024', which is no"),
        (CHART, SHIPPED, {"max_age": 6}, "after the warranty"),
        (CHART, SHIPPED, {"shipped_at": "end"}, "in the period of shipment"),
        (CHART, SHIPPED, {"entry": "2024-03"}, "before the entry"),
        (CHART, SHIPPED, {"as_of": 5}, "as_of must be one period"),
        (simulated(limit=6), SHIPPED, {}, "ends 6 periods after shipment.* max_age"),
        (CHART.iloc[:8, :8], SHIPPED, {}, "no return after 2024-08"),
        (LONG[LONG["back"] < MONTHS[8]], SHIPPED, {}, "no return after 2024-08"),
        (CHART.reindex(columns=MONTHS.union(MONTHS + 2), fill_value=0), SHIPPED, {}, "as_of"),
        (simulated(limit=6).fillna(0), SHIPPED, {}, "ends 6 periods after shipment"),
        (LONG.assign(cost=1.5, other=2).drop(columns="n"), SHIPPED, {}, "name it with returns"),
        (AGES.iloc[:, ::3], SHIPPED, {}, "not single periods"),
    ],
)
def test_bad_charts_are_refused(chart, shipped, options, message):
    with pytest.raises(Refusal, match=message):
        read_warranty(chart, shipped, **options)


@pytest.mark.parametrize("date_order", ["mdy", None])
def test_a_long_chart_with_the_month_first_takes_a_list_of_shipments(date_order):
    weeks = pd.date_range("2024-01-01", periods=5, freq="7D")
    cells = [(f"{a:%m/%d/%Y}", f"{b:%m/%d/%Y}", 2) for a in weeks for b in weeks if b > a]
    chart = pd.DataFrame(cells[::-1], columns=["sold", "back", "n"])
    sample = read_warranty(chart, [100, 200, 300, 400], date_order=date_order, freq="W")
    assert list(sample.by_unit(1.0)) == [100, 200, 300, 400]
