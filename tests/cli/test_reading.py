"""A table as people save it gives the same numbers, or an error that names the cause."""

import io
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compound_survival.cli.arguments import read_arguments, read_file
from compound_survival.cli.options import Options
from compound_survival.cli.reading import files
from compound_survival.cli.reading.delimited import read_delimited

FLEET = pd.DataFrame(
    {
        "model": ["007", "Müller", "=1+1", "NA", "a, b", "007"],
        "hours": [1234.5, 20.25, 1_000_000.0, 0.125, 98_765.43, 7.0],
        "failed": [1, 0, 1, 0, 0, 1],
    }
)
PLAIN = FLEET.to_csv(index=False)
COLUMNS = {"duration": "hours", "event": "failed", "unit": ("model",)}
DATED = {"start": "start", "end": "end", "as_of": datetime(2024, 12, 31)}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "fleet"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        chosen = Options(path, **options)
        table = read_file(chosen)
        arguments = read_arguments(table, chosen)
        return arguments.fit | arguments.forecast | {"notes": " ".join(table.notes)}

    return read


def spelled(sep, group, point):
    marks = str.maketrans({",": group, ".": point})
    hours = [f"{value:,}".translate(marks) for value in FLEET["hours"]]
    return FLEET.assign(hours=hours).to_csv(index=False, sep=sep)


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(buffer)
    return buffer.getvalue()


ROWS = [list(FLEET), *FLEET.to_numpy().tolist()]
SAME = {
    "plain": PLAIN,
    "tabs": FLEET.to_csv(index=False, sep="\t"),
    "decimal commas": spelled(";", "", ","),
    "thousands": spelled(",", ",", "."),
    "German thousands": spelled(";", ".", ","),
    "French thousands": spelled(";", "\u202f", ","),
    "Swiss thousands": spelled(";", "'", "."),
    "byte-order mark": FLEET.to_csv(index=False, quoting=1).encode("utf-8-sig"),
    "UTF-16": FLEET.to_csv(index=False, sep="\t").encode("utf-16"),
    "Windows-1252": PLAIN.encode("cp1252"),
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "title": "Fleet export, 2024\n\n" + PLAIN,
    "separator line": "sep=;\n" + spelled(";", "", ","),
    "empty rows": PLAIN.replace("\n", "\n\n,,\n"),
    "capitals": PLAIN.replace("model,hours,failed", "MODEL, Hours ,Failed"),
    "trailing delimiter": PLAIN.replace("\n", ",\n").replace("failed,", "failed"),
    "separate accents": PLAIN.replace("ü", "u\u0308"),
    "padding": PLAIN.replace("Müller", "Müller\0\0 "),
    "total": PLAIN + "Total,1100027.305,3\n",
    "events as decimals": FLEET.astype({"failed": float}).to_csv(sep=";", decimal=","),
    "Excel": workbook(notes=[["Read me"]], data=[["Title"], [], *ROWS]),
    "Parquet": FLEET.to_parquet(),
    "Parquet with an index": FLEET.astype({"model": "category"}).set_index("model").to_parquet(),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_table(read, name):
    fit = read(SAME[name], **COLUMNS)
    assert list(fit["unit"].iloc[:, 0]) == list(FLEET["model"])
    assert list(fit["durations"]) == list(FLEET["hours"])
    assert list(fit["event_observed"].astype(int)) == list(FLEET["failed"])
    assert fit["time_unit"] == "hours"


HEAD = "model,hours,failed\n"
REFUSED = {
    "The file is empty": "",
    "no rows below": HEAD,
    "did you mean 'hour'": "model,hour,failed\na,1,1\n",
    "2 columns are named": "model,hours,hours,failed\na,1,2,1\n",
    "'n/a' in column 'hours', row 4, is not a number.*--skip 4": HEAD + "a,1,1\n\nb,n/a,0\n",
    "'1.234' .* decimals or thousands; pass --decimal": "model;hours;failed\na;1.234;1\nb;5;0\n",
    "'1,234' .* decimals or thousands": HEAD + 'a,"1,234",1\nb,5,0\n',
    "Decimal marks are mixed": "model;hours;failed\na;1.5;1\nb;2,5;0\n",
    "Row 3 has 4 fields": HEAD + "a,1,1\nb,1,5,0\nc,2,0\n",
    "quotation mark in row 2": HEAD + '"3.5 disk,1,1\nb,2,0\n"3.5 disk,3,1\nc,4,0\n',
    "row 3, looks like a total": HEAD + "a,1,1\na Total,1,1\nb,2,0\n",
    "'#N/A' .* is not a value": HEAD + "a,1,#N/A\n",
    "choose a --sheet": workbook(north=ROWS, south=ROWS),
    "damaged or cut short": workbook(data=ROWS)[:2000],
    "cannot be opened as Parquet": FLEET.to_parquet()[:500],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_doubtful_file_is_refused_with_the_cause(read, cause):
    with pytest.raises(ValueError, match=cause):
        read(REFUSED[cause], **COLUMNS)


@pytest.mark.parametrize(
    ("content", "options", "hours"),
    [
        ("model;hours;failed\na;1.234;1\n", {"decimal": "comma"}, [1234]),
        ("model;hours;failed\na;1.234;1\n", {"decimal": "point"}, [1.234]),
        (HEAD + "a,1.234,1\n", {}, [1.234]),
        (HEAD + "-,h,-\na,1,1\n", {"skip": ((2, 2),)}, [1]),
        (HEAD + "a,1,1\nTotal,2,1\n", {"keep_totals": True}, [1, 2]),
        ("model hours failed\na 3 1\n", {"delimiter": " "}, [3]),
        (workbook(north=ROWS, south=ROWS[:2]), {"sheet": "South"}, [1234.5]),
    ],
    ids=range(7),
)
def test_an_option_settles_the_doubt(read, content, options, hours):
    assert list(read(content, **COLUMNS, **options)["durations"]) == hours


def test_another_code_page_is_noted_or_named(read):
    content = (HEAD + "Насос,1,1\n").encode("cp1251")
    assert "--encoding" in read(content, **COLUMNS)["notes"]
    assert read(content, **COLUMNS, encoding="cp1251")["unit"].iloc[0, 0] == "Насос"


def test_an_accent_far_down_the_file_decides_the_encoding(read):
    content = HEAD + "a,1,1\n" * 50_000 + "é,2,0\n"
    for encoding in ("utf-8", "cp1252"):
        assert read(content.encode(encoding), **COLUMNS)["unit"].iloc[-1, 0] == "é"


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 50)
    with pytest.raises(ValueError, match="limit"):
        read(PLAIN, **COLUMNS)


@given(
    st.lists(st.text("aé,;\t\"'|\n=1", min_size=1).map("x{}x".format), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_any_label_survives_quoting(labels, delimiter):
    text = pd.DataFrame({"model": labels, "hours": 1}).to_csv(index=False, sep=delimiter)
    table = read_delimited(text.encode(), ["model", "hours"], "utf-8", delimiter)
    assert list(table["model"]) == labels


STARTS = pd.to_datetime(["2023-01-02", "2023-03-25", "2024-02-29"])
ENDS = pd.to_datetime(["2023-02-01", None, "2024-03-01"])
DAYS = [30, 647, 1]


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d", "%F %T"],
)
def test_every_spelling_of_dates_gives_the_same_ages(read, spelling):
    text = pd.DataFrame({"start": STARTS, "end": ENDS}).to_csv(index=False, date_format=spelling)
    fit = read(text, **DATED)
    assert list(fit["durations"].dt.days) == DAYS
    assert list(fit["event_observed"]) == [True, False, True]
    assert fit["time_unit"] == "days"


def test_stored_dates_give_the_same_ages(read):
    frame, book = pd.DataFrame({"start": STARTS, "end": ENDS}), io.BytesIO()
    frame.to_excel(book, index=False)
    serials = frame.apply(lambda dates: (dates - pd.Timestamp("1899-12-30")).dt.days)
    for content in (book.getvalue(), frame.to_parquet(), serials.to_csv(index=False)):
        assert list(read(content, **DATED)["durations"].dt.days) == DAYS


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("01/02/2024,03/04/2024", "day or the month first; pass --date-order"),
        ("13/02/2024,02/14/2024", "two orders"),
        ("2024-02-30,", "row 2, is not a date"),
        ("March 2024,", "is not a date"),
        ("2024-02-01,2024-01-01", "is before the start"),
        ("2024-02-01,2025-01-01", "is after --as-of"),
        (",2024-01-01", "needs a date"),
    ],
)
def test_doubtful_dates_are_refused(read, rows, cause):
    with pytest.raises(ValueError, match=cause):
        read(f"start,end\n{rows}\n", **DATED)


@pytest.mark.parametrize(("order", "days"), [("dmy", 2), ("mdy", 60)])
def test_the_order_of_day_and_month_can_be_given(read, order, days):
    fit = read("start,end\n01/02/2024,03/02/2024\n", **DATED, date_order=order)
    assert list(fit["durations"].dt.days) == [days]


def test_running_items_need_an_as_of_date(read):
    with pytest.raises(ValueError, match="still running; pass --as-of"):
        read("start,end\n2024-01-01,\n", start="start", end="end")


def test_an_error_in_a_workbook_is_not_a_running_item(read):
    with pytest.raises(ValueError, match="'#N/A'"):
        read(workbook(data=[["start", "end"], [datetime(2024, 1, 1), "#N/A"]]), **DATED)


def test_an_item_removed_without_failing_is_not_in_service(read):
    text = "start,end,failed\n2024-01-01,2024-02-01,1\n2024-01-01,2024-03-01,0\n2024-01-01,,0\n"
    assert list(read(text, **DATED, event="failed")["in_service"]) == [False, False, True]


def test_a_dated_repair_log_keeps_units_without_a_repair(read):
    text = "pump,start,fixed\na,2024-01-01,2024-01-11\na,2024-01-01,2024-01-31\nb,2024-12-01,\n"
    fit = read(text, start="start", repair_date="fixed", unit=("pump",), as_of=DATED["as_of"])
    assert list(fit["ages"].dt.days) == [10, 30, 30]
    assert list(fit["failures"]) == [1, 1, 0]
    assert list(fit["end"].dt.days) == [365, 365, 30]


def test_a_machine_with_an_end_date_has_left_service(read):
    text = "pump,start,fixed,end\nb,2024-01-01,2024-01-11,2024-02-01\n" + "a,2024-01-01,,\n" * 2
    assert list(read(text, **DATED, repair_date="fixed", unit=("pump",))["in_service"]) == [0, 1]


def test_an_unlabelled_sum_of_counts_is_refused(read):
    text = "n,hours\n1,10\n2,20\n3,30\n4,40\n10,100\n"
    with pytest.raises(ValueError, match="Row 6 is the sum"):
        read(text, failures="n", exposure="hours")


def test_a_formula_gets_numbers_and_levels(read):
    text = "Hours;Load kN;site\n1;1,5;01\n2;2,5;1\n"
    data = read(text, duration="hours", formula="np.log(`load kn`) + C(SITE)")["data"]
    np.testing.assert_array_equal(data["load kn"], [1.5, 2.5])
    assert list(data["SITE"]) == ["01", "1"]
