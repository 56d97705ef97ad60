"""Dates as people write them give the right ages, or an error that names the cause."""

import io
from datetime import datetime

import pandas as pd
import pytest

DATED = {"start": "start", "end": "end", "as_of": datetime(2024, 12, 31)}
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
    assert list(fit["rows"].time) == DAYS
    assert list(fit["rows"].failed) == [True, False, True]
    assert fit["time_unit"] == "days"


def test_stored_dates_give_the_same_ages(read):
    frame, book = pd.DataFrame({"start": STARTS, "end": ENDS}), io.BytesIO()
    frame.to_excel(book, index=False)
    serials = frame.apply(lambda dates: (dates - pd.Timestamp("1899-12-30")).dt.days)
    for content in (book.getvalue(), frame.to_parquet(), serials.to_csv(index=False)):
        assert list(read(content, **DATED)["rows"].time) == DAYS


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("01/02/2024,03/04/2024", "day or the month first; pass --date-order"),
        ("13/02/2024,02/14/2024", "two orders"),
        ("2024-02-30,", "is not a date .* in row 2"),
        ("Sep-22,", "is not a date"),
        ("2024-02-01 10:00 IST,", "is not a date"),
        ("2024-02-01,9999-12-31", "is not a date"),
        ("2024-02-01 10:00+09:00,2024-02-02 10:00", "has no time zone"),
        ('"01.02.2024, 10:00",', "day or the month first"),
        ("2024-02-01,2024-01-01", "is before the start"),
        ("2024-02-01,2025-01-01", "is after the as-of date"),
        (",2024-01-01", "is missing in row 2"),
    ],
)
def test_doubtful_dates_are_refused(read, rows, cause):
    with pytest.raises(ValueError, match=cause):
        read(f"start,end\n{rows}\n2024-01-01,\n", **DATED)


@pytest.mark.parametrize(("order", "days"), [("dmy", 2), ("mdy", 60)])
def test_the_order_of_day_and_month_can_be_given(read, order, days):
    fit = read("start,end\n01/02/2024,03/02/2024\n", **DATED, date_order=order, all_failed=True)
    assert list(fit["rows"].time) == [days]


def test_running_items_need_an_as_of_date(read):
    with pytest.raises(ValueError, match="still running in row 2; pass --as-of"):
        read("start,end\n2024-01-01,\n", start="start", end="end")


def test_an_item_removed_without_failing_is_not_in_service(read):
    text = "start,end,failed\n2024-01-01,2024-02-01,1\n2024-01-01,2024-03-01,0\n2024-01-01,,0\n"
    assert list(read(text, **DATED, event="failed")["rows"].in_service().row) == [2]


def test_a_dated_repair_log_keeps_units_without_a_repair(read):
    text = "pump,start,fixed\na,2024-01-01,2024-01-11\na,2024-01-01,2024-01-31\nb,2024-12-01,\n"
    fit = read(text, start="start", repair_date="fixed", unit=("pump",), as_of=DATED["as_of"])
    assert list(fit["rows"].time) == [10, 30, 365, 30]
    assert list(fit["rows"].events) == [1, 1, 0, 0]


def test_a_machine_with_an_end_date_has_left_service(read):
    text = "pump,start,fixed,end\nb,2024-01-01,2024-01-11,2024-02-01\n" + "a,2024-01-01,,\n" * 2
    log = read(text, **DATED, repair_date="fixed", unit=("pump",))["rows"]
    assert list(log.in_service().row) == [1]


@pytest.mark.parametrize(
    ("start", "utc"),
    [
        ("2022-09-27 16:00:00 UTC", "2022-09-27 16:00"),
        ("2022-09-27 16:00:00.5 +0000 UTC", "2022-09-27 16:00:00.5"),
        ("2022-09-27T16:00:00.250+05:30", "2022-09-27 10:30:00.25"),
        ("2022-09-27 16:00:00-03", "2022-09-27 19:00"),
        ("2022-09-27 16:00 GMT+2", "2022-09-27 14:00"),
        ("20220927T160000Z", "2022-09-27 16:00"),
        ("2022-09-27, 16:00", "2022-09-27 16:00"),
        ("27.09.2022, 16:00", "2022-09-27 16:00"),
        ("27/09/2022 16:00 -0330", "2022-09-27 19:30"),
        ("9/27/2022, 4:00:00\u202fPM", "2022-09-27 16:00"),
        ("Sep 27, 2022, 4:00 PM UTC", "2022-09-27 16:00"),
        ("September 27, 2022 at 4:00 PM", "2022-09-27 16:00"),
        *[(month, "2022-09-01") for month in ("2022-09", "9/2022", "Sep 2022", "September-2022")],
    ],
)
def test_times_zones_and_months(read, start, utc):
    fit = read(f'start,end\n"{start}",2023-01-01\n2024-01-01,\n', **DATED)
    seconds = (pd.Timestamp("2023-01-01") - pd.Timestamp(utc)).total_seconds()
    assert 86400 * fit["rows"].time[0] == pytest.approx(seconds, abs=1e-3)


def test_a_time_zone_stays_in_its_own_row(read):
    rows = ["2024-01-01T00:00+12:00,2024-01-02T00:00Z", "2024-01-01 06:00,2024-01-02 06:00"]
    for order in (1, -1):
        fit = read("\n".join(["start,end", *rows[::order]]), **DATED, all_failed=True)
        assert 24 * fit["rows"].time == pytest.approx([36, 24][::order])


def test_a_failure_on_the_evening_of_the_as_of_day(read):
    text = "start,end\n2024-12-31T10:00-08:00,2024-12-31T20:00-08:00\n2024-12-30,\n"
    assert 24 * read(text, **DATED)["rows"].time == pytest.approx([10, 24])
    log = "pump,start,fixed\na,2024-12-30,2024-12-30 06:00\na,2024-12-30,2024-12-31 20:00\n"
    options = {"start": "start", "repair_date": "fixed", "unit": ("pump",), "as_of": DATED["as_of"]}
    assert 24 * read(log + "b,2024-12-30,\n", **options)["rows"].time == pytest.approx([6, 44, 24])


def test_dates_that_do_not_show_which_rows_failed(read):
    text = "start,end\n2024-01-01,2024-02-01\n"
    with pytest.raises(ValueError, match=r"pass --event .* or --all-failed"):
        read(text, **DATED)
    with pytest.raises(ValueError, match="needs the date of the failure in row 3"):
        read(text + "2024-01-01,\n", **DATED, all_failed=True)


@pytest.mark.parametrize(
    "start",
    [
        "15. 9. 2024",
        "Sept 15, 2024",
        "15th September 2024",
        "Sun, 15 Sep 2024 00:00:00 GMT",
        "9/15/2024 12:00AM",
        "2024-09-15 UTC",
        "15.09.2024 00:00:00,000",
    ],
)
def test_punctuation_and_weekdays_change_no_date(read, start):
    assert 24 * read(f"start;end\n{start};\n", **DATED)["rows"].time == pytest.approx([107 * 24])


@pytest.mark.parametrize("start", ["1. 2. 2024", "01 02 2024", "Thu 01/02/2024", "2024.5"])
def test_a_loose_spelling_is_not_guessed_at(read, start):
    with pytest.raises(ValueError, match=r"month first|is not a date"):
        read(f"start;end\n{start};\n", **DATED)
