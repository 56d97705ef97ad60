"""Read dates, without ever guessing between day first and month first."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd

from compound_survival.cli.reading.table import Table, matches

_ISO = r"\d{4}-\d\d-\d\d([T ].*)?"
_SERIAL = r"[1-6]\d{4}(\.\d+)?"
_OVER_12 = r"(1[3-9]|[23]\d)"
_PAIR = r"{}[./-]{}[./-]\d\d(\d\d)?( .*)?"
_ANY = r"\d\d?"
_PROOFS = {"dmy": _PAIR.format(_OVER_12, _ANY), "mdy": _PAIR.format(_ANY, _OVER_12)}
_SAME_EITHER_WAY = "|".join(_PAIR.format(f"0?{n}", f"0?{n}") for n in range(1, 13))
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y")


def read_dates(table: Table, names: Sequence[str], order: str | None) -> dict[str, pd.Series]:
    """Columns as timestamps, in UTC where they give a zone. Blank cells are missing.

    The columns share one order of day and month: the one given, or the one that some date proves.
    """
    texts = {name: table.text(name) for name in names}
    order = order or _order(table, list(texts.values()))
    read = {}
    for name, text in texts.items():
        codes, distinct = pd.factorize(text)
        dates = _parse(pd.Series(distinct), order)
        read[name] = pd.Series(dates.array.take(codes, allow_fill=True), text.index, name=text.name)
        unread = np.asarray(read[name].isna() & text.notna())
        # Parsing stops at the first bad date, so later ones may be sound.
        table.refuse(text, unread & (unread.cumsum() == 1), "is not a date such as 2024-01-31")
        _refuse_half_converted(table, text, read[name][table.is_stored(name)])
        if matches(text, _SERIAL).any():
            table.notes.append(f"Read {text.name!r} as Excel's day numbers (45292 is 2024-01-01).")
    return read


def _order(table: Table, texts: Sequence[pd.Series]) -> str:
    proofs = {
        order: table.cite(text, rows)
        for text in texts
        for order, pattern in _PROOFS.items()
        if (rows := matches(text, pattern)).any()
    }
    if len(proofs) > 1:
        raise ValueError(
            f"Dates are in two orders: {proofs['dmy']}, but {proofs['mdy']}; write them one way."
        )
    for text in () if proofs else texts:
        doubtful = matches(text, _PAIR.format(_ANY, _ANY)) & ~matches(text, _SAME_EITHER_WAY)
        remedy = "pass --date-order dmy or --date-order mdy"
        table.refuse(text, doubtful, "could have the day or the month first", remedy)
    return next(iter(proofs), "dmy")


def _parse(text: pd.Series, order: str) -> pd.Series:
    """Distinct dates in order of appearance, up to the first that cannot be read."""
    iso, serial = matches(text, _ISO), matches(text, _SERIAL)
    text = text.astype(object)
    dates = pd.Series(pd.NaT, text.index, "datetime64[ns]")
    stamps = pd.to_datetime(text[iso], format="ISO8601", utc=True, errors="coerce")
    dates[iso] = stamps.dt.tz_localize(None)
    dates[serial] = pd.to_datetime(text[serial].astype(float), unit="D", origin="1899-12-30")
    rest, formats = text[dates.isna()], _formats(order)
    while len(rest) and (spelling := _first_to_fit(rest.iloc[0], formats)):
        formats.remove(spelling)
        dates[rest.index] = pd.to_datetime(rest, format=spelling, errors="coerce")
        rest = text[dates.isna()]
    return dates


def _formats(order: str) -> list[str]:
    short = [f"%{letter}" for letter in order]
    orders = (["%Y", "%m", "%d"], [part.replace("y", "Y") for part in short], short)
    days = [mark.join(parts) for parts in orders for mark in "/.-"]
    return [day + clock for day in (*days, *_NAMED, "%Y%m%d") for clock in _CLOCKS]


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
