"""Read dates, without ever guessing between day first and month first."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compound_survival.arrays import Bools
from compound_survival.cli.reading.table import Origin, Table, matches

_ISO = r"\d{4}-\d\d-\d\d([T ][\d:.]+)?|\d{8}T[\d.]+"
_ZONED = (
    r"(?P<clock>.*(?:\d:\d\d|T\d+)[\d:.]*(?: [ap]m)?) ?(?:Z|UTC|GMT|(?:UTC|GMT)? ?"
    r"(?P<sign>[+-])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?(?: UTC)?)"
)
_MONTH = r"\d{4}[/-]\d\d?|(\d\d?[./-]|\pL+[ -])\d{4}"
_SERIAL = r"[1-6]\d{4}(\.\d+)?"
_OVER_12 = r"(1[3-9]|[23]\d)"
_MARKS = "[ ,./-]+"
_PAIR = rf"{{}}{_MARKS}{{}}{_MARKS}\d\d(\d\d)?([ ,./-].*)?"
_ANY = r"\d\d?"
_DAY_AND_MONTH = _PAIR.format(_ANY, _ANY)
_PROOFS = {"dmy": _PAIR.format(_OVER_12, _ANY), "mdy": _PAIR.format(_ANY, _OVER_12)}
_SAME_EITHER_WAY = "|".join(_PAIR.format(f"0?{n}", f"0?{n}") for n in range(1, 13))
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M%p", " %I:%M:%S%p")
# What varies between spellings and means nothing, with what stands for it in the formats.
_NOISE = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)\pL*,? (.*\pL{3})": r"\1",
    r"\b(\pL{3})(?:uary|ruary|ch|il|e|y|ust|t|t?ember|o?ber)\b": r"\1",
    r"(\d)(?:st|nd|rd|th)\b| at| ?(?:utc|gmt|z)$| ([ap]m)$": r"\1\2",
    _MARKS: " ",
}


def looks_dated(text: pd.Series) -> Bools:
    """Which cells are dates with a full year, and so no version or part number."""
    day, month = r"[0-3]?\d", r"([0-3]?\d|\pL{3,9})"
    ends = rf"({day}[ ./-]{month}|{month}[ ./-]{day},?)[ ./-](19|20)\d\d"
    return matches(text, rf"((19|20)\d\d[/-][01]\d[/-]{day}|{ends})([T ,].*)?")


def read_dates(table: Table, names: Sequence[str], order: str | None) -> dict[str, pd.DataFrame]:
    """Each column's `clock` times as written, and their `zone`, an offset from UTC, where given.

    The columns share one order of day and month: the one given, or the one that some date proves.
    """
    texts = {name: table.text(name) for name in names}
    order = order or _order(table, [t[matches(t, _DAY_AND_MONTH)] for t in texts.values()])
    read = {}
    for name, text in texts.items():
        codes, distinct = pd.factorize(text)
        dates = _parse(pd.Series(distinct), order).reindex(codes).set_axis(text.index)
        unread = np.asarray(dates["clock"].isna() & text.notna())
        # Parsing stops at the first bad date, so later ones may be sound.
        table.refuse(text, unread & (unread.cumsum() == 1), "is not a date such as 2024-01-31")
        _refuse_half_converted(table, text, dates["clock"][table.comes_from(name, Origin.STORED)])
        if matches(text, _SERIAL).any():
            table.notes.append(f"Read {text.name!r} as Excel's day numbers (45292 is 2024-01-01).")
        if matches(text, _MONTH).any():
            table.notes.append(f"Read a month in {text.name!r} as its first day.")
        read[name] = dates
    return read


def _order(table: Table, texts: Sequence[pd.Series]) -> str:
    """The order of day and month, from the dates that start with both."""
    proofs = ((way, text, matches(text, proof)) for text in texts for way, proof in _PROOFS.items())
    order = table.proven(proofs, "Dates are in two orders")
    for text in () if order else texts:
        doubtful = ~matches(text, _SAME_EITHER_WAY)
        remedy = "pass $date_order dmy or $date_order mdy"
        table.refuse(text, doubtful, "could have the day or the month first", remedy)
    return order or "dmy"


def _parse(text: pd.Series, order: str) -> pd.DataFrame:
    """Distinct dates in order of appearance, up to the first that cannot be read."""
    # Given several dates at once, pandas carries one's zone over to the next that has none.
    zoned = text[matches(text, _ZONED)].str.extract(f"(?i)^{_ZONED}$")
    hours, minutes = (zoned[part].replace("", "0").astype(int) for part in ("hours", "minutes"))
    zone = pd.to_timedelta((60 * hours + minutes) * np.where(zoned["sign"] == "-", -1, 1), "min")
    text = zoned["clock"].reindex(text.index).fillna(text)
    iso, serial, month = (matches(text, pattern) for pattern in (_ISO, _SERIAL, _MONTH))
    dates = pd.Series(pd.NaT, text.index, "datetime64[ns]")
    dates[iso] = _instants(text[iso].astype(object), "ISO8601")
    dates[serial] = pd.to_datetime(text[serial].astype(float), unit="D", origin="1899-12-30")
    for rows, formats in ((month, ["%Y %m", "%m %Y", "%b %Y"]), (~month, _formats(order))):
        rest = _plain(text[rows & dates.isna()])
        while len(rest) and (spelling := _first_to_fit(rest.iloc[0], formats)):
            formats.remove(spelling)
            dates[rest.index] = _instants(rest, spelling)
            rest = rest[dates[rest.index].isna()]
    # Ages in nanoseconds would overflow at 292 years.
    return pd.DataFrame({"clock": dates.dt.as_unit("us"), "zone": zone.dt.as_unit("us")})


def _plain(text: pd.Series) -> pd.Series:
    cells = pa.array(text, pa.string())
    for pattern, replacement in _NOISE.items():
        cells = pc.replace_substring_regex(cells, f"(?i){pattern}", replacement)
    return pd.Series(cells.to_pylist(), text.index, object)


def _instants(text: pd.Series, spelling: str) -> pd.Series:
    """Missing where the spelling does not fit, and for a stand-in such as 9999-12-31."""
    dates = pd.to_datetime(text, format=spelling, errors="coerce")
    return dates.where(dates.dt.year.between(1700, 2200))


def _formats(order: str) -> list[str]:
    short = " ".join(f"%{letter}" for letter in order)
    named = "%d %b %Y", "%d %b %y", "%b %d %Y", "%d%b%Y"
    days = "%Y %m %d", short.replace("y", "Y"), short, *named, "%Y%m%d"
    return [day + clock for day in days for clock in _CLOCKS]


def _first_to_fit(value: str, formats: Sequence[str]) -> str | None:
    for spelling in formats:
        with suppress(ValueError):
            datetime.strptime(value, spelling)
            # Without separators, 202411 would pass for 1 January 2024.
            if not value.isdigit() or len(value) == 8:
                return spelling
    return None


def _refuse_half_converted(table: Table, text: pd.Series, stored: pd.Series) -> None:
    """A spreadsheet set to the other order swaps day and month where it can, and only there."""
    if stored.nunique() >= 3 and stored.dt.day.max() <= 12:
        problem = "is text among dates whose day and month the spreadsheet may have swapped"
        remedy = "import the dates again in their own order"
        table.refuse(text, matches(text, "|".join(_PROOFS.values())), problem, remedy)
