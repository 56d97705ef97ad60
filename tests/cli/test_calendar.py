"""Inspections, modes, dates, charts and stored fits give at the command line what Python gives."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter, load
from compound_survival.cli import main

DAY, AS_OF = pd.Timedelta(days=1), pd.Timestamp("2024-12-31")
MODEL = "--family weibull --method gamma"
DATED = f"--start start --end end --as-of 2024-12-31 --unit model {MODEL}"
MONTHS = pd.period_range("2024-01", periods=8, freq="M")


def simulated():
    rng, size = np.random.default_rng(0), 600
    start = AS_OF - rng.integers(10, 900, size) * DAY
    end = pd.Series(start + np.ceil(1200 * rng.weibull(1.5, size)) * DAY)
    rows = pd.DataFrame({"model": rng.integers(7, 11, size), "start": start})
    rows = rows.assign(end=end.where(end <= AS_OF), failed=1 * (end <= AS_OF))
    rows = rows.assign(use=rng.integers(2, 20, size), days=(end.clip(upper=AS_OF) - start).dt.days)
    cause = pd.Series(rng.choice(["seal", "fuse"], size)).where(end <= AS_OF)
    return rows.assign(first=40, hours=40 + rows["use"] * rows["days"], cause=cause)


FLEET = simulated()
LAGS = np.arange(8) - np.arange(8)[:, None]
CHART = pd.DataFrame(np.random.default_rng(1).poisson(9, (8, 8)), MONTHS, MONTHS).where(LAGS >= 0)
SHIPPED = pd.Series(np.arange(5000, 5800, 100), MONTHS)


def fitter():
    return CompoundFitter("weibull", "gamma")


def dated(**options):
    return fitter().fit_dates("start", "end", data=FLEET, as_of=AS_OF, unit="model", **options)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FLEET.to_csv("fleet.csv", index=False)
    CHART.assign(sold=SHIPPED).to_csv("chart.csv")

    def run(line, status=0):
        found, out, err = main(line.split()), *capsys.readouterr()
        assert found == status, err
        return err if status else out

    return run


def assert_written(expected, path="out.csv"):
    written = pd.read_csv(path)
    assert_allclose(written[expected.columns].astype(float), expected.astype(float), rtol=1e-6)
    return written


def test_bounds_and_modes(run):
    lower = FLEET["days"].mask(FLEET["failed"] == 1, FLEET["days"] // 100 * 100)
    rows = FLEET.assign(lower=lower, upper=(lower + 100.0).where(FLEET["failed"] == 1, np.inf))
    rows.to_csv("rows.csv")
    line = f"--lower lower --upper upper --mode cause --unit model {MODEL} --horizon 90 --by Cause"
    run(f"fit rows.csv {line} --forecast out.csv")
    fit = fitter().fit_interval_censoring("lower", "upper", data=rows, unit="model", mode="cause")
    assert list(assert_written(fit.forecast(90, by="mode"))["mode"]) == ["fuse", "seal"]


def test_modes_show_which_rows_failed(run):
    run(f"fit fleet.csv --duration days --mode cause --unit model {MODEL} -o out.csv")
    assert_written(fitter().fit("days", data=FLEET, mode="cause", unit="model").estimates_)


def test_a_meter_and_a_filter_give_quarters_by_model(run):
    pd.concat([FLEET.assign(suspect=0.0), FLEET[:2].assign(hours=1, suspect=1)]).to_csv("rows.csv")
    line = f"fit rows.csv {DATED} --duration hours --entry first --periods 4 --freq q --by model"
    assert re.search(r"rows 602, 603; .* --where COLUMN=VALUE", run(line, status=1))
    out = run(f"{line} --where suspect=0 --forecast out.csv --life life.csv -o units.csv")
    fit = dated(age="hours", entry="first", time_unit="hours")
    expected = fit.forecast(periods=4, freq="Q", by="model")
    assert list(assert_written(expected)["period"][:2]) == ["2025Q1", "2025Q2"]
    assert_written(fit.life_summary(by="model"), "life.csv")
    total = pd.read_csv("units.csv")["expected_failures"].sum()
    assert total == pytest.approx(expected["expected"].sum(), 0.01)
    assert "2025Q4" in out


def test_shipments_usage_and_costs(run):
    plan = pd.DataFrame({"Month": ["Jan 2025", "Mar 2025"], "Model": [7, 12], "Qty": [900, 1000]})
    plan.to_excel("plan.xlsx", sheet_name="Plan", index=False)
    line = "--usage use --cost 20 --shipments plan.xlsx:Plan --periods 6 --by unit --report r.html"
    run(f"fit fleet.csv {DATED} {line} --forecast out.csv")
    options = {"cost": 20, "shipments": plan.rename(columns={"Model": "model"}), "by": "unit"}
    written = assert_written(dated(usage="use").forecast(periods=6, **options))
    assert set(written["model"]) == {7, 8, 9, 10, 12}


def test_without_dates_usage_is_still_for_a_day(run):
    line = f"--duration hours --event failed --unit model {MODEL} --usage use --cost first"
    run(f"fit fleet.csv {line} --horizon 30d --forecast out.csv")
    fit = fitter().fit("hours", "failed", data=FLEET, unit="model")
    assert_written(fit.forecast(30, usage=FLEET["use"], cost=40))


def as_a_workbook():
    book = openpyxl.Workbook()
    sheet, sales = book.active, book.create_sheet("Sales")
    for row in (["Returns of pumps"], [], [None, *MONTHS.start_time, "Total"]):
        sheet.append(row)
    sales.append(["Month", "Units"])
    for month, row in CHART.iterrows():
        sheet.append([month.start_time, *row.astype(object).where(row.notna(), None), row.sum()])
        sales.append([month.start_time, SHIPPED[month]])
    sheet.append(["Total", *CHART.sum(), CHART.sum().sum()])
    book.save("book.xlsx")
    return "book.xlsx --sheet sheet --shipped book.xlsx:sales"


def as_german_text():
    labels = MONTHS.strftime("%m.%Y")
    table = CHART.astype("Int64").set_axis(labels, axis=1)
    table.insert(0, "Verkauft", SHIPPED.map("{:,}".format).str.replace(",", "."))
    table.set_axis(labels).to_csv("de.csv", sep=";", na_rep="-", index_label="Monat")
    return "de.csv --shipped verkauft"


def as_long_tables():
    long = CHART.stack(future_stack=True).dropna().rename_axis(["a", "b"]).reset_index(name="c")
    long.astype({"a": str, "b": str}).assign(d=7).to_parquet("long.parquet")
    SHIPPED.rename_axis("A").rename("units").to_csv("sales.csv")
    return "long.parquet --shipped sales.csv --start a --end b --failures c"


@pytest.mark.parametrize(
    "saved", [lambda: "chart.csv --shipped sold", as_a_workbook, as_german_text, as_long_tables]
)
def test_a_chart_as_people_save_it(run, saved):
    line = "--max-age 1y --periods 6 --shipments 6000 --cost 35 --forecast out.csv --report r.html"
    run(f"fit {saved()} {MODEL} {line}")
    fit = fitter().fit_warranty(CHART, SHIPPED, max_age=12)
    written = assert_written(fit.forecast(periods=6, shipments=6000, cost=35))
    assert written["period"][0] == "2024-09"


@pytest.mark.parametrize("ages", ["", "--duration hours --entry first", "--usage use"])
def test_a_stored_fit_forecasts_its_own_items_or_others(run, ages):
    run(f"fit fleet.csv {DATED} {ages} --save fleet.fit")
    run("forecast fleet.fit --forecast out.csv")
    assert_written(load("fleet.fit").forecast(periods=12))
    run("forecast fleet.fit fleet.csv --periods 3 --forecast out.csv")
    assert_written(load("fleet.fit").forecast(periods=3))


@pytest.mark.parametrize("ages", ["", "--usage use"])
def test_a_stored_fit_scores_items_and_orders_spares(run, ages):
    run(f"fit fleet.csv {DATED} {ages} --save fleet.fit")
    line = "--periods 3 --by model --cost 5 -o each.csv --spares out.csv --service-level 0.8"
    run(f"forecast fleet.fit fleet.csv {line}")
    fit = load("fleet.fit")
    assert_written(fit.spares(periods=3, service_level=0.8, by="model"))
    each = pd.read_csv("each.csv")
    assert each["model"].tolist() == FLEET["model"][FLEET["failed"] == 0].tolist()
    chances = each["failure_probability"]
    assert chances.sum() == pytest.approx(fit.forecast(periods=3)["expected"].sum(), 0.01)


def test_a_fit_from_python_knows_its_labels_in_a_file(run):
    fit = fitter().fit("days", "failed", data=FLEET, unit="model", formula="use")
    fit.save("fleet.fit")
    items = pd.DataFrame({"model": [7, 99], "use": 5.5, "age": [100, 0], "count": [200, 300]})
    items.set_axis(["MODEL", "Use", "served", "Count"], axis=1).assign(bin=4).to_csv("items.csv")
    line = "--age served --horizon 90 --by model --forecast out.csv -o each.csv"
    run(f"forecast fleet.fit items.csv {line}")
    assert_written(fit.forecast(90, items=items, by="model"))
    assert_written(fit.remaining_life(90, items=items), "each.csv")
    run("forecast fleet.fit fleet.csv --horizon 90d --forecast out.csv")
    assert pd.read_csv("out.csv")["expected"][0] == pytest.approx(fit.forecast(90).iloc[0, 0], 0.01)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("fit fleet.csv --lower hours --upper days", 1, "--lower .* is above the upper bound"),
        ("fit fleet.csv --lower hours", 2, "--lower needs --upper"),
        ("fit fleet.csv --duration days --event failed --mode model", 1, "given without a failure"),
        ("fit chart.csv --shipped 20", 1, "The chart has more returns than shipments"),
        ("fit chart.csv --shipped sales.csv", 1, "No column is named 'sales.csv'"),
        ("fit chart.csv --shipped sold --event sold", 2, "--event does not go with --shipped"),
        ("fit fleet.csv --start start --end end --periods 2", 2, "--periods needs --as-of"),
        (f"fit fleet.csv {DATED} --periods 2 --horizon 5", 2, "does not go with --periods"),
        (f"fit fleet.csv {DATED} --where model=1", 1, "--where leaves no row"),
        (f"fit fleet.csv {DATED} --where model", 2, "COLUMN=VALUE"),
        (f"fit fleet.csv {DATED} --by site", 1, "--by must be one of"),
        (f"fit fleet.csv {DATED} --forecast a.csv --life a.csv", 2, "name the same file"),
        (f"fit fleet.csv {DATED} --shipments chart.csv --save chart.csv", 2, "is the input file"),
        (f"fit fleet.csv --duration days --mode cause {MODEL} --periods 2", 1, "needs a calendar"),
        (f"fit fleet.csv {DATED} --spares a.csv", 2, "--spares needs the lead time"),
        (f"fit fleet.csv {DATED} --service-level 0.9", 2, "--service-level needs --spares"),
        ("forecast fleet.csv", 1, "stored fit"),
    ],
)
def test_mistakes(run, line, status, cause):
    assert re.search(cause, run(line, status))


def test_a_long_chart_may_name_its_returns_count_with_a_capital(run):
    cells = CHART.stack(future_stack=True).dropna().rename_axis(["Sold", "Back"])
    cells.reset_index(name="Count").to_csv("long.csv", index=False)
    run(f"fit long.csv --shipped 5000 --failures Count {MODEL} -o out.csv")
    assert_written(fitter().fit_warranty(CHART, 5000).estimates_[["estimate"]])


def test_shipments_may_have_a_covariate_named_age_with_a_capital(run):
    rows = FLEET.rename(columns={"use": "Age"})
    plan = pd.DataFrame({"when": [10, 20], "count": [50, 70], "Age": [3, 15]})
    rows.to_csv("rows.csv", index=False)
    plan.to_csv("plan.csv", index=False)
    line = f"--duration days --event failed --unit model --formula Age {MODEL} --horizon 90"
    run(f"fit rows.csv {line} --shipments plan.csv --forecast out.csv")
    fit = fitter().fit("days", "failed", data=rows, unit="model", formula="Age")
    assert_written(fit.forecast(90, shipments=plan))


@pytest.mark.parametrize("name", ["operating_hours_per_day", "HoursPerDay", "hours/day"])
def test_the_name_of_a_daily_usage_states_the_unit_of_age(read, name):
    content = f"start,end,{name}\n2024-01-01,2024-03-01,8\n2024-01-05,,6\n"
    found = read(content, start="start", end="end", as_of="2024-12-31", usage=name)
    assert found["time_unit"] == "hours"
