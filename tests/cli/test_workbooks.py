"""A workbook is read as it looks, and in memory that is in proportion to its cells."""

import io
from datetime import date, datetime

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from odf import opendocument, table, text
from python_calamine import CalamineWorkbook

from compound_survival.cli.reading import excel

DATED = {"start": "start", "end": "end", "as_of": datetime(2024, 1, 31), "unit": ("lot",)}
LIFETIMES = {"duration": "hours", "event": "failed"}
START, END = date(2024, 1, 1), date(2024, 1, 11)
DATES = [["lot", "start", "end"], ["a", START, END], ["a", START], ["b", START], ["b", START]]


def xlsx(rows, merged=(), **cells):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for address, value in cells.items():
        book.active[address] = value
    for span in merged:
        book.active.merge_cells(span)
    book.save(file)
    return file.getvalue()


def ods(*rows):
    """Rows of text, or of the attributes of cells. A number stands for that many empty rows."""
    book, sheet, file = opendocument.OpenDocumentSpreadsheet(), table.Table(name="s"), io.BytesIO()
    for cells in rows:
        row = table.TableRow(numberrowsrepeated=cells if isinstance(cells, int) else 1)
        for cell in [{}] if isinstance(cells, int) else cells:
            if isinstance(cell, str):
                row.addElement(made := table.TableCell(valuetype="string"))
                made.addElement(text.P(text=cell))
            else:
                row.addElement(
                    table.CoveredTableCell() if cell is None else table.TableCell(**cell)
                )
        sheet.addElement(row)
    book.spreadsheet.addElement(sheet)
    book.write(file)
    return file.getvalue()


def day(value, **more):
    return {"valuetype": "date", "datevalue": str(value), **more}


def test_opendocument_is_read_as_excel_is(read):
    rows = {"lot": ["007", "x  y"], "hours": [1.234, 5], "failed": [True, False]}
    for engine in ("odf", "openpyxl"):
        pd.DataFrame(rows).to_excel(file := io.BytesIO(), engine=engine, startrow=2, startcol=1)
        fit = read(file.getvalue(), **LIFETIMES, unit=("lot",))
        assert fit["durations"].to_dict() == {4: 1.234, 5: 5}
        assert list(fit["unit"]["lot"]) == rows["lot"]
        assert list(fit["event_observed"].str.lower()) == ["true", "false"]


def test_opendocument_durations(read):
    spans = ["PT1234H30M00S", "PT00H00M01.5S", "P1DT2H", "PT0H0M59.9999S"]
    rows = [[{"valuetype": "time", "timevalue": span}, "1"] for span in spans]
    durations = read(ods(["hours", "failed"], *rows), **LIFETIMES)["durations"]
    assert list(durations.dt.total_seconds()) == [1234.5 * 3600, 1.5, 26 * 3600, 60]


@pytest.mark.parametrize(
    "content",
    [
        xlsx(DATES, ["A2:A3", "C2:C3", "C4:C5"]),
        xlsx([[], [], *([None, *row] for row in DATES)], ["B4:B5", "D4:D5"], XFD900="x"),
        ods(
            DATES[0],
            ["a", day(START), day(END, numberrowsspanned=2)],
            ["a", day(START), None],
            *[["b", day(START)]] * 2,
        ),
    ],
    ids=["xlsx", "xlsx closed up", "ods"],
)
def test_a_merged_cell_holds_for_each_of_its_rows(read, content):
    fit = read(content, **DATED)
    assert list(fit["unit"]["lot"]) == list("aabb")
    assert list(fit["rows"].time) == [10, 10, 30, 30]


def test_a_total_may_have_a_merged_label_and_no_result(read):
    rows = [["lot", "hours", "failed"], ["a", 5, 1], ["b", 6, 0], ["Total", None, "=SUM(C2:C3)"]]
    assert list(read(xlsx(rows, ["A4:B4"]), **LIFETIMES)["durations"]) == [5, 6]


def test_a_merge_that_could_mean_two_things_is_refused(read):
    with pytest.raises(ValueError, match="'end', row 3, is merged with the column before"):
        read(xlsx(DATES, ["B3:C3"]), **DATED)
    with pytest.raises(ValueError, match="'n', row 3, is merged with the row above"):
        read(xlsx([["n", "t"], [4, 10], [None, 20]], ["A2:A3"]), failures="n", exposure="t")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (xlsx(DATES, C3="=B3+10"), "'end', row 3, is a formula that was never calculated"),
        (xlsx(DATES, A3="=A2"), "'lot', row 3, is a formula that was never calculated"),
        (ods(DATES[0], ["a", day(START), {"formula": "of:=[.B2]+1"}]), "never calculated"),
        (xlsx(DATES, A3="#REF!"), "'#REF!' in column 'lot', row 3"),
        (xlsx(DATES, C3="#N/A"), "not a date .*'#N/A'.* in row 3"),
    ],
    ids=range(5),
)
def test_a_cell_without_a_value_is_not_a_running_item(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, **DATED)


def test_an_error_in_opendocument_is_not_the_zero_that_it_is_saved_as(read):
    calc = "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"
    error = {"valuetype": "float", "value": 0, "qattributes": {(calc, "value-type"): "error"}}
    with pytest.raises(ValueError, match="'failed', row 2, is not a value"):
        read(ods(["hours", "failed"], ["5", error]), **LIFETIMES)


def test_a_writers_stand_in_for_a_result_is_not_a_running_item(read):
    def written(*results):
        with xlsxwriter.Workbook(file := io.BytesIO()) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["hours", "failed", "unused"])
            for row, result in enumerate(results, 1):
                sheet.write_row(row, 0, [5, None, "=1+1"])
                sheet.write_formula(row, 1, "=1*(RAND()<0.5)", None, result)
        return file.getvalue()

    assert list(read(written(0, 1), **LIFETIMES)["event_observed"]) == ["0", "1"]
    with pytest.raises(ValueError, match="never calculated"):
        read(written(0, 0), **LIFETIMES)


def test_a_formula_whose_result_is_empty_text_is_a_running_item():
    xml = b'<c r="C2" t="str"><f>IF(D2,E2,"")</f><v></v></c><c r="D2"><f t="shared"/><v>0</v></c>'
    assert excel._mark_uncalculated(xml, stale=False) == xml


@pytest.mark.parametrize("stray", ["XFD1", "XFD7", "D1048576", "XFD1048576"])
def test_a_stray_cell_costs_no_memory(read, stray):
    content = xlsx([["hours", "failed"], [], *[[5, 1]] * 30], **{stray: "x"})
    mended = CalamineWorkbook.from_filelike(io.BytesIO(excel._mended(content)[0]))
    # One corner cell would otherwise ask for 500 GB, and end the process.
    assert mended.get_sheet_by_index(0, load_merged_cells=False).end <= (31, 2)
    assert read(content, **LIFETIMES)["durations"].to_dict() == dict.fromkeys(range(3, 33), 5)


def test_a_stray_cell_in_opendocument(read):
    stray = [{"numbercolumnsrepeated": 16_383}, "x"]
    content = ods(["hours", "failed"], 2, ["5", "1"], 1_000_000, stray)
    assert read(content, **LIFETIMES)["durations"].to_dict() == {4: 5}


def test_scattered_cells_are_refused(read):
    diagonal = {f"{openpyxl.utils.get_column_letter(i)}{i}": 1 for i in range(3, 1500)}
    with pytest.raises(ValueError, match="scattered"):
        read(xlsx([["hours", "failed"]], **diagonal), **LIFETIMES)


@pytest.mark.parametrize(("row", "column"), [(65_535, 255), (3, 255), (65_535, 5)])
def test_an_old_workbook_is_refused_only_where_a_stray_cell_would_fill_memory(read, row, column):
    sheet = (book := xlwt.Workbook()).add_sheet("fleet")
    for cell in [(0, 0, "hours"), (1, 0, 5), (2, 0, 7), (row, column, "checked")]:
        sheet.write(*cell)
    book.save(file := io.BytesIO())
    if row * column < 1e6:
        assert list(read(file.getvalue(), duration="hours", all_failed=True)["durations"]) == [5, 7]
    else:
        with pytest.raises(ValueError, match="stray cells"):
            read(file.getvalue(), duration="hours", all_failed=True)
