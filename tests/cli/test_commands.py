"""The command gives what the library gives, or one clear line."""

import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from compound_survival import CompoundFitter, families, simulation
from compound_survival.cli import main
from compound_survival.cli.console import progress

LIFETIMES = "--duration HOURS --event Failed --unit model"
LABELS = ["007", "<script>", "$x$", "Müller", "b", "c", "d", "e"]


@pytest.fixture(scope="module")
def fleet():
    rows = simulation.simulate_fleet(
        "exponential", [1e-5, 1e-4], 8, items=25, censoring=1e4, seed=1
    )
    model = np.array(LABELS)[rows["unit"]]
    return pd.DataFrame({"model": model, "hours": rows["duration"], "failed": 1 * rows["failed"]})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, fleet):
    monkeypatch.chdir(tmp_path)
    fleet.to_csv("fleet.csv", index=False)
    return lambda line: (main(line.split()), *capsys.readouterr())


def assert_written(expected):
    written = pd.read_parquet("out.parquet")
    assert list(written.iloc[:, 0]) == list(map(str, expected.index))
    np.testing.assert_allclose(written[expected.columns], expected, rtol=1e-6)


def test_lifetimes_give_the_estimates_the_forecast_and_a_report(run, fleet, tmp_path):
    status, out, err = run(f"fit fleet.csv {LIFETIMES} --horizon 1y -o out.parquet --report r.html")
    fit = CompoundFitter().fit("hours", "failed", data=fleet, unit="model")
    assert (status, err) == (0, "")
    assert_written(fit.estimates_)
    expected = fit.forecast(8766)["expected"].iloc[0]
    assert pd.read_parquet("out.parquet")["expected_failures"].sum() == pytest.approx(
        expected, 0.01
    )
    assert f"Expect {expected:.3g} failures in the next year" in out
    assert f"Expect {expected:.3g} failures" in (tmp_path / "r.html").read_text("utf-8")
    assert all(label in out for label in LABELS)


def test_counts_are_forecast_at_the_usage_given(run):
    counts = pd.DataFrame({"n": [0, 3, 9, 1], "days": [90.0, 80, 70, 65], "items": [1, 2, 3, 0]})
    counts.set_axis(list("abcd")).rename_axis("site").to_excel("counts.xlsx")
    line = "--failures n --exposure days --unit site --usage items --horizon 2w -o out.parquet"
    assert run(f"fit counts.xlsx {line}")[0] == 0
    fit = CompoundFitter().fit_counts("n", "days", data=counts, unit=list("abcd"))
    rate = fit.estimates_["estimate"]
    assert_written(fit.estimates_)
    written = pd.read_parquet("out.parquet")["expected_failures"]
    np.testing.assert_allclose(written, rate * 14 * counts["items"].to_numpy(), rtol=0.01)
    assert run(f"fit counts.xlsx {line.replace('items', '3')}")[0] == 0
    written = pd.read_parquet("out.parquet")["expected_failures"]
    np.testing.assert_allclose(written, rate * 14 * 3, rtol=0.01)


@pytest.mark.parametrize(
    "formula",
    [
        "scale(load)+poly(lag,2)",
        "`amb.temp`:lag+offset(log(load))",
        "C(lot,contr.treatment(base=10))+I(load*new)",
    ],
)
def test_a_formula_gives_what_it_gives_in_python(run, fleet, formula):
    rng = np.random.default_rng(0)
    rows = fleet.assign(**{name: 1 + rng.random(200) for name in ("load", "lag", "amb.temp")})
    rows = rows.assign(lot=rng.integers(9, 12, 200), new=rng.random(200) < 0.5, unused=[[1]] * 200)
    fitter = CompoundFitter("exponential", "gamma")
    fitter.fit("hours", "failed", data=rows, unit="model", formula=formula)
    rows.to_csv("rows.csv")
    rows.to_parquet("rows.parquet")
    model = f"--family exponential --method gamma --formula {formula} -o out.parquet"
    for name in ("rows.csv", "rows.parquet"):
        assert run(f"fit {name} {LIFETIMES} {model}")[0] == 0
        assert_written(fitter.estimates_)


def test_an_items_rows_are_one_item_in_the_forecast(run, fleet):
    rows = fleet.assign(serial=fleet.index, entry=fleet["hours"] / 2)
    earlier = rows.assign(entry=0, hours=rows["entry"] - 1e-3, failed=0)
    pd.concat([earlier, rows]).to_csv("rows.csv")
    model = f"{LIFETIMES} --family exponential --method gamma --horizon 1y -o out.parquet"
    expected = []
    for source in ("fleet.csv", "rows.csv --item serial --entry entry"):
        assert run(f"fit {source} {model}")[0] == 0
        expected.append(pd.read_parquet("out.parquet")["expected_failures"].sum())
    assert expected[1] == pytest.approx(expected[0], 0.01)


def test_every_row_may_be_a_failure(run, fleet):
    assert run("fit fleet.csv --duration hours --all-failed --unit model -o out.parquet")[0] == 0
    assert pd.read_parquet("out.parquet")["events"].sum() == len(fleet)


def test_a_fault_in_the_program_is_one_line_too(run, monkeypatch):
    monkeypatch.setattr(CompoundFitter, "fit", lambda *_, **__: {}["key"])
    error = "Error: The program failed with KeyError: 'key'\n"
    assert run(f"fit fleet.csv {LIFETIMES}") == (70, "", error)


def test_a_repair_log_by_age_or_by_date(run):
    ages = {"a": [100, 200, 250, 280], "b": [150], "c": [], "d": [40, 260]}
    rows = [(unit, age, 1 * (age == 300)) for unit in ages for age in [*ages[unit], 300]]
    log = pd.DataFrame(rows, columns=["pump", "days", "end"])
    family = families.Weibull(shape=2)
    expected = CompoundFitter(family).fit_history("days", unit="pump", end="end", data=log)
    start = pd.Timestamp("2024-01-01")
    fixed = (start + pd.to_timedelta(log["days"], "D")).mask(log["end"] == 1)
    log.assign(start=start, fixed=fixed).to_csv("log.csv")
    for layout in ("--age days --end end", "--start start --repair-date fixed --as-of 2024-10-27"):
        assert (
            run(f"fit log.csv --unit pump {layout} --family weibull --shape 2 -o out.parquet")[0]
            == 0
        )
        assert_written(expected.estimates_)


def test_dates_give_the_estimates_of_their_ages(run, fleet):
    days, today = np.ceil(fleet["hours"] / 24), pd.Timestamp("2024-12-31")
    start = today - pd.to_timedelta(days, "D")
    dated = fleet.assign(start=start, end=pd.Series(today, fleet.index).where(fleet["failed"] == 1))
    dated.to_csv("dated.csv", sep=";", date_format="%d.%m.%Y")
    line = "--start start --end end --as-of 2024-12-31 --unit model --method gamma -o out.parquet"
    assert run(f"fit dated.csv {line}")[0] == 0
    fit = CompoundFitter(method="gamma").fit(days, fleet["failed"], unit=fleet["model"])
    assert_written(fit.estimates_)


def test_a_method_without_a_posterior_still_reports(run):
    line = "--duration hours --event failed --family exponential --method product-limit"
    status, out, _ = run(f"fit fleet.csv {line} --report r.html")
    assert status == 0
    assert "Worst units" in out
    assert "prediction interval" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.csv --duration hours --all-failed", "does not exist"),
        ("fleet.csv --duration hours", "pass --event with its column, or --all-failed"),
        ("fleet.csv --duration hours --event failed --all-failed", "does not go with --event"),
        ("fleet.csv --failures failed --exposure hours --horizon 5", "pass --usage"),
        (
            "fleet.csv --duration hours --all-failed --formula scale(lod)",
            "No column is named 'lod'",
        ),
        ("fleet.csv --unit model", "Say what the file holds"),
        ("fleet.csv --duration hour --all-failed", "did you mean 'hours'"),
        ("fleet.csv --duration model --all-failed", "in column 'model', row 27, is not a number"),
        ("fleet.csv --duration hours --event model", "--event .* with --failure-value"),
        (
            "fleet.csv --duration hours --all-failed --exposure hours",
            "--exposure does not go with --duration",
        ),
        ("fleet.csv --duration hours --all-failed --weights hours", '--weight-type="sampling"'),
        ("fleet.csv --duration hours --all-failed --family weibul", "--family 'weibul' is unknown"),
        (
            "fleet.csv --duration hours --all-failed --family exponential --shape 2",
            "leave out --shape",
        ),
        (
            "fleet.csv --duration hours --all-failed --horizon soon",
            "--horizon must be a positive time",
        ),
        (
            "fleet.csv --duration hours --all-failed --time-unit cycles --horizon 1y",
            "a --time-unit such as",
        ),
        ("fleet.csv --duration hours --all-failed --horizon 5 --method pooled", "in service"),
        ("fleet.csv --duration hours --all-failed --formula a+(", "--formula cannot be used"),
        ("fleet.csv --age hours --unit model", "give --end, or give --failures"),
        ("fleet.csv --duration hours --all-failed -o fleet.csv", "is the input file"),
        ("fleet.csv --duration hours --all-failed --report nowhere/r.html", "does not exist"),
    ],
)
def test_a_mistake_gives_one_line_and_touches_nothing(run, tmp_path, arguments, cause):
    for name in ("out.csv", "r.html"):
        (tmp_path / name).write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = run(f"fit -o out.csv --report r.html {arguments}")
    assert status != 0
    assert out == ""
    assert re.fullmatch(f"Error: .*{cause}.*\n", err)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_demo_shows_both_methods_beating_the_simple_ones(run):
    status, out, _ = run("demo")
    scores = re.findall(r"^(unit alone|pooled|product-limit|default) +\S+ +(\S+)$", out, re.M)
    regret = {name: float(value.replace(",", "")) for name, value in scores}
    assert status == 0
    assert "Kaplan-Meier" in out
    assert max(regret["default"], regret["product-limit"]) < regret["pooled"] / 10
    assert regret["pooled"] < regret["unit alone"]


def test_help_loads_no_numerical_library():
    script = (
        "import sys; from compound_survival.cli import main; main(['--help']);"
        "main(['fit', '--help']); print({'numpy', 'pandas', 'pyarrow'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "--duration" in out
    assert out.endswith("set()\n")


def test_progress_shows_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress() as step:
        step("Reading the file")
    assert "Reading the file" in terminal.getvalue()


def test_groups_and_rounding_reach_the_fit(run, fleet):
    rows = fleet.assign(
        hours=fleet["hours"] // 1000,
        site=np.where(fleet["model"].isin(LABELS[:4]), "north", "south"),
        maker=np.resize(list("xyz"), len(fleet)),
    )
    rows.to_csv("fleet.csv", index=False)
    options = "--groups site --groups maker --rounding nearest -o out.parquet"
    assert run(f"fit fleet.csv {LIFETIMES} {options}")[0] == 0
    arguments = {"unit": "model", "groups": ["site", "maker"], "rounding": "nearest"}
    assert_written(CompoundFitter().fit("hours", "failed", data=rows, **arguments).estimates_)


def test_a_reversed_range_of_rows_is_refused(run):
    status, _, err = run(f"fit fleet.csv {LIFETIMES} --skip 45-40")
    assert status == 2
    assert "40-45" in err
