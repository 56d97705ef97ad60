"""A table as people save it gives the same numbers, or an error that names the cause."""

import io
from decimal import Decimal
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compound_survival.cli import options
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
    "tabs, with commas in the header": FLEET.assign(**{"a, b, c, d, e": "1,2,3,4,5"}).to_csv(
        sep="\t"
    ),
    "bars, with semicolons in the header": FLEET.assign(**{"a;b;c;d": "1;2;3;4"}).to_csv(sep="|"),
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
    "Parquet decimals": FLEET.assign(
        hours=[Decimal(str(hours)) for hours in FLEET["hours"]],
        failed=[Decimal(f"{failed}.00") for failed in FLEET["failed"]],
    ).to_parquet(),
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
    "Row 3 looks like a total": HEAD + "a,1,1\na Total,1,1\nb,2,0\n",
    "'#N/A' .* is not a value": HEAD + "a,1,#N/A\n",
    "choose a --sheet": workbook(north=ROWS, south=ROWS),
    "damaged or cut short": workbook(data=ROWS)[:2000],
    "cannot be read as Parquet": FLEET.to_parquet()[:500],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_doubtful_file_is_refused_with_the_cause(read, cause):
    with pytest.raises(ValueError, match=cause):
        read(REFUSED[cause], **COLUMNS)


@pytest.mark.parametrize(
    ("content", "given", "hours"),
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
def test_an_option_settles_the_doubt(read, content, given, hours):
    assert list(read(content, **COLUMNS, **given)["durations"]) == hours


def test_another_code_page_is_noted_or_named(read):
    content = (HEAD + "Насос,1,1\n").encode("cp1251")
    assert "--encoding" in read(content, **COLUMNS)["notes"]
    assert read(content, **COLUMNS, encoding="cp1251")["unit"].iloc[0, 0] == "Насос"


def test_an_accent_far_down_the_file_decides_the_encoding(read):
    content = HEAD + "a,1,1\n" * 50_000 + "é,2,0\n"
    for encoding in ("utf-8", "cp1252"):
        assert read(content.encode(encoding), **COLUMNS)["unit"].iloc[-1, 0] == "é"


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(options, "MAX_BYTES", 50)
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


def test_a_formula_gets_numbers_and_levels(read):
    text = "Hours;Load kN;site\n1;1,5;01\n2;2,5;1\n"
    data = read(text, duration="hours", all_failed=True, formula="np.log(`load kn`) + C(SITE)")[
        "data"
    ]
    np.testing.assert_array_equal(data["load kn"], [1.5, 2.5])
    assert list(data["SITE"]) == ["01", "1"]


def test_covariates_have_the_types_that_they_would_in_python(read):
    text = "t,lot,version,new,built\n1,10,1.1,TRUE,31/01/2020\n2,9,1.10,false,01/02/2020\n"
    formula = "C(lot) + C(version) + new + built"
    data = read(text, duration="t", all_failed=True, formula=formula)["data"]
    assert data.to_dict("list") == {
        "lot": [10, 9],
        "version": ["1.1", "1.10"],
        "new": [True, False],
        "built": [pd.Timestamp("2020-01-31"), pd.Timestamp("2020-02-01")],
    }


@pytest.mark.parametrize("kind", [pa.binary(16), getattr(pa, "uuid", lambda: pa.binary(16))()])
def test_parquet_uuids_are_labels(read, kind):
    ids = [UUID(int=2**127 + n % 2) for n in range(3)]
    models = pa.array([uuid.bytes for uuid in ids], pa.binary(16)).cast(kind)
    table = pa.table({"model": models, "hours": [5, 6, 7], "failed": [True, False, True]})
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    assert list(read(file.getvalue(), **COLUMNS)["unit"]["model"]) == list(map(str, ids))


def test_elapsed_time_may_pass_three_centuries(read):
    fit = read("n,time\n1,4000000:30:00\n2,0:00:01.5\n", failures="n", exposure="time")
    assert list(fit["exposure"].dt.total_seconds()) == [4_000_000.5 * 3600, 1.5]


def test_a_time_is_no_count(read):
    with pytest.raises(ValueError, match="'2:00:00' in column 'n', row 2, is not a number"):
        read("n,hours\n2:00:00,5\n", failures="n", exposure="hours")
