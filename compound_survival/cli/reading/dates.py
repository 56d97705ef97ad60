"""What a file shows of its dates beyond their text, which the library reads."""

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools
from compound_survival.cli.reading.table import Origin, Table
from compound_survival.sample.spellings import (
    MONTH,
    PROOFS,
    SERIAL,
    matches,
    parse_dates,
    proven_order,
)


def looks_dated(text: pd.Series) -> Bools:
    """Which cells are dates with a full year, and so no version or part number."""
    day, month = r"[0-3]?\d", r"([0-3]?\d|\pL{3,9})"
    ends = rf"({day}[ ./-]{month}|{month}[ ./-]{day},?)[ ./-](19|20)\d\d"
    return matches(text, rf"((19|20)\d\d[/-][01]\d[/-]{day}|{ends})([T ,].*)?")


def date_text(table: Table, name: str) -> pd.Series:
    """A column of dates as text, with notes on how it will be read."""
    text = table.text(name)
    _refuse_half_converted(table, text, text[table.comes_from(name, Origin.STORED)])
    distinct = text.drop_duplicates()
    if matches(distinct, SERIAL).any():
        table.notes.append(f"Read {text.name!r} as Excel's day numbers (45292 is 2024-01-01).")
    if matches(distinct, MONTH).any():
        table.notes.append(f"Read a month in {text.name!r} as its first day.")
    return text


def read_instants(table: Table, name: str, order: str | None) -> pd.Series:
    """A column of dates in UTC. A time without a zone is in UTC already."""
    text = date_text(table, name)
    dates = parse_dates(text, order or proven_order({repr(name): text}))
    unread = np.asarray(dates["clock"].isna() & text.notna())
    table.refuse(text, unread & (unread.cumsum() == 1), "is not a date such as 2024-01-31")
    return dates["clock"] - dates["zone"].fillna(pd.Timedelta(0).as_unit("us"))


def _refuse_half_converted(table: Table, text: pd.Series, stored: pd.Series) -> None:
    """A spreadsheet set to the other order swaps day and month where it can, and only there."""
    dates = parse_dates(stored.dropna(), "dmy")["clock"]
    if dates.nunique() >= 3 and dates.dt.day.max() <= 12:
        problem = "is text among dates whose day and month the spreadsheet may have swapped"
        remedy = "import the dates again in their own order"
        table.refuse(text, matches(text, "|".join(PROOFS.values())), problem, remedy)
