"""Read dates from text, without ever guessing between day first and month first."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compound_survival.arrays import Bools
from compound_survival.errors import Refusal

DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
TEXT = pd.ArrowDtype(pa.large_string())
FIRST_YEAR, LAST_YEAR = 1700, 2200
"""The years of a date, within those that pandas holds in nanoseconds."""

_ISO = r"\d{4}-\d\d-\d\d([T ][\d:.]+)?|\d{8}T[\d.]+"
_ZONED = (
    r"(?P<clock>.*(?:\d:\d\d|T\d+)[\d:.]*(?: [ap]m)?) ?(?:Z|UTC|GMT|(?:UTC|GMT)? ?"
    r"(?P<sign>[+-])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?(?: UTC)?)"
)
MONTH = r"\d{4}[/-]\d\d?|(\d\d?[./-]|\pL+[ -])\d{4}"
SERIAL = r"[1-6]\d{4}(\.\d+)?"
_OVER_12 = r"(1[3-9]|[23]\d)"
_MARKS = "[ ,./-]+"
_PAIR = rf"{{}}{_MARKS}{{}}{_MARKS}\d\d(\d\d)?([ ,./-].*)?"
_ANY = r"\d\d?"
_DAY_AND_MONTH = _PAIR.format(_ANY, _ANY)
PROOFS = {"dmy": _PAIR.format(_OVER_12, _ANY), "mdy": _PAIR.format(_ANY, _OVER_12)}
_SAME_EITHER_WAY = "|".join(_PAIR.format(f"0?{n}", f"0?{n}") for n in range(1, 13))
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M%p", " %I:%M:%S%p")
# What varies between spellings and means nothing, with what stands for it in the formats.
_NOISE = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)\pL*,? (.*\pL{3})": r"\1",
    r"\b(\pL{3})(?:uary|ruary|ch|il|e|y|ust|t|t?ember|o?ber)\b": r"\1",
    r"(\d)(?:st|nd|rd|th)\b| at| ?(?:utc|gmt|z)$| ([ap]m)$": r"\1\2",
    _MARKS: " ",
}


def matches(text: pd.Series, pattern: str) -> Bools:
    """Whether the whole of each cell fits a regular expression, in any case."""
    found = pc.match_substring_regex(pa.array(text), f"^(?:{pattern})$", ignore_case=True)
    return np.asarray(found.fill_null(False))


def as_text(values: pd.Series) -> pd.Series:
    """Values as they would be written, with blanks missing."""
    if values.dtype == TEXT:
        return values
    codes, distinct = pd.factorize(values)
    written = pd.Series([str(v).removesuffix(".0").strip() or None for v in distinct], dtype=TEXT)
    return written.reindex(codes).set_axis(values.index).rename(values.name)


def proven_order(texts: Mapping[str, pd.Series]) -> DateOrder:
    """The order of day and month that some arguments share, from the dates that start with both."""
    texts = {name: text.drop_duplicates() for name, text in texts.items()}
    texts = {name: text[matches(text, _DAY_AND_MONTH)] for name, text in texts.items()}
    proofs = {
        order: text[found].iloc[0]
        for text in texts.values()
        for order, proof in PROOFS.items()
        if (found := matches(text, proof)).any()
    }
    if len(proofs) > 1:
        problem = f"Dates are in two orders: {proofs['dmy']!r}, but {proofs['mdy']!r}"
        raise Refusal(problem, "write them one way")
    for name, text in () if proofs else texts.items():
        if len(doubtful := text[~matches(text, _SAME_EITHER_WAY)]):
            problem = f"holds {doubtful.iloc[0]!r}, which could have the day or the month first"
            raise Refusal(problem, 'pass $date_order "dmy" or "mdy"', name)
    return "mdy" if "mdy" in proofs else "dmy"


def parse_dates(text: pd.Series, order: str) -> pd.DataFrame:
    """Each cell's `clock` time as written, and its `zone`, an offset from UTC, where given.

    Parsing stops at the first cell that is no date, so later ones may be missing though sound.
    """
    codes, distinct = pd.factorize(text)
    return _parse(pd.Series(distinct), order).reindex(codes).set_axis(text.index)


def _parse(text: pd.Series, order: str) -> pd.DataFrame:
    """Distinct dates in order of appearance, up to the first that cannot be read."""
    # Given several dates at once, pandas carries one's zone over to the next that has none.
    zoned = text[matches(text, _ZONED)].str.extract(f"(?i)^{_ZONED}$")
    hours, minutes = (zoned[part].replace("", "0").astype(int) for part in ("hours", "minutes"))
    zone = pd.to_timedelta((60 * hours + minutes) * np.where(zoned["sign"] == "-", -1, 1), "min")
    text = zoned["clock"].reindex(text.index).fillna(text)
    iso, serial, month = (matches(text, pattern) for pattern in (_ISO, SERIAL, MONTH))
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
    return dates.where(dates.dt.year.between(FIRST_YEAR, LAST_YEAR))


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
