"""A file's cells under their header, indexed by the row numbers that a spreadsheet shows."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag, auto
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compound_survival.arrays import Bools, Ints
from compound_survival.errors import Refusal
from compound_survival.sample.columns import listing
from compound_survival.sample.spellings import TEXT


def name_key(name: str) -> str:
    """A name without the case and spacing that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _tidy(cells: pd.Series) -> pd.Series:
    """Text without what cannot be seen, so that cells that look alike are equal."""
    text = pa.array(cells)
    if not pc.all(pc.ascii_is_printable(text)).as_py():
        text = pc.replace_substring_regex(text, r"[\x00\x{200b}\x{feff}]", "")
        text = pc.replace_substring_regex(text, r"\p{Zs}", " ")
        if pc.any(pc.match_substring_regex(text, r"[\pM\x{1100}-\x{11ff}]")).as_py():
            # Arrow's own normalisation does not compose accents in every release.
            text = pa.array(pd.Series(text, dtype=TEXT).str.normalize("NFC"))
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.equal(text, ""), None, text)
    return pd.Series(text, cells.index, TEXT, cells.name)


class Origin(IntFlag):
    """Where the text of a workbook's cell came from."""

    STORED = auto()  # A number or a date, so that its spelling is not in doubt.
    ROW_ABOVE = auto()  # A merged range.
    COLUMN_BEFORE = auto()
    UNCALCULATED = auto()  # A formula without a result.


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a file.

    Attributes
    ----------
    cells
        Text, except where the format types its columns.
    origins
        For a workbook, each cell's `Origin`.
    comma_separated
        Whether commas part the fields, which makes a point a decimal point.
    notes
        What the reader assumed or left out, to tell the user.
    """

    cells: pd.DataFrame
    origins: Ints | None = None
    comma_separated: bool = False
    notes: list[str] = field(default_factory=list)

    def _position(self, name: str) -> int:
        header = list(self.cells.columns)
        found = [i for i, title in enumerate(header) if name_key(title) == name_key(name)]
        found = [i for i in found if header[i] == name] or found
        if len(found) > 1:
            raise Refusal(f"{len(found)} columns are named {name!r}", "rename all but one")
        return found[0]

    def __contains__(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.cells.columns)

    def __getitem__(self, name: str) -> pd.Series:
        """A column by its name in any case, with blank cells missing."""
        column = self.cells.iloc[:, self._position(name)]
        return _tidy(column) if column.dtype == TEXT else column

    def text(self, name: str) -> pd.Series:
        """A column as text, whatever its type."""
        column = self[name]
        if column.dtype == TEXT:
            return column
        text = pa.array(column, from_pandas=True).cast(pa.large_string())
        return pd.Series(text, column.index, TEXT, column.name)

    def comes_from(self, name: str, origin: Origin) -> Bools:
        """Which cells of a column have an origin."""
        if self.origins is None:
            return np.zeros(len(self.cells), dtype=bool)
        return np.asarray(self.origins[:, self._position(name)] & origin, bool)

    def refuse_valueless(self, name: str, *, additive: bool) -> None:
        """Refuse a workbook's cells whose value is missing or in doubt, though they look sound."""
        causes = {
            Origin.UNCALCULATED: (
                "a formula that was never calculated",
                "recalculate the workbook",
            ),
            Origin.COLUMN_BEFORE: ("merged with the column before", ""),
        }
        if additive:  # The value could be each row's, or their sum.
            causes[Origin.ROW_ABOVE] = "merged with the row above", "give each row its own"
        for origin, (problem, remedy) in causes.items():
            if (cells := self.comes_from(name, origin)).any():
                self.refuse(self[name], cells, f"is {problem}", remedy)

    def without(self, rows: Bools) -> Self:
        """The table less some rows."""
        if not rows.any():
            return self
        origins = None if self.origins is None else self.origins[~rows]
        return replace(self, cells=self.cells[~rows], origins=origins)

    def blank_rows(self) -> Bools:
        """Which rows hold nothing."""
        blank = np.ones(len(self.cells), dtype=bool)
        for _, column in self.cells.items():
            rest = column if blank.all() else column[blank]
            blank[blank] = (_tidy(rest) if rest.dtype == TEXT else rest).isna()
        return blank

    def proven(self, proofs: Iterable[tuple[str, pd.Series, Bools]], mixed: str) -> str | None:
        """The one convention, if any, that cells prove. A proof is a convention and its cells."""
        found = {way: self._cite(column, rows) for way, column, rows in proofs if rows.any()}
        if len(found) > 1:
            raise Refusal(f"{mixed}: {', but '.join(found.values())}", "write them one way")
        return next(iter(found), None)

    def _cite(self, column: pd.Series, rows: Bools) -> str:
        """The first of some cells, by value, column and row."""
        first = int(np.argmax(rows))
        value = "the empty cell" if pd.isna(column.iloc[first]) else _shown(column.iloc[first])
        return f"{value} in column {column.name!r}, row {column.index[first]}"

    def refuse(self, column: pd.Series, bad: Bools, problem: str, remedy: str = "") -> None:
        """Raise an error that names the first bad cell, the other bad rows and the remedy."""
        if not bad.any():
            return
        first, others = column.index[bad][0], column.index[bad][1:]
        also = f" (also row{'s' * (len(others) > 1)} {listing(others)})"
        remedy = remedy or f"correct it, or leave it out with $skip {first}"
        cell, also = self._cite(column, bad), also if len(others) else ""
        raise Refusal(f"{cell[0].upper()}{cell[1:]}, {problem}{also}", remedy)


def _shown(value: Any) -> str:
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "...")


def from_columns(columns: Iterable[Any], header: Sequence[str], rows: pd.Index) -> pd.DataFrame:
    """Cells from columns of text, their names and the rows' numbers in the file."""
    cells = pd.DataFrame({i: pd.array(column, TEXT) for i, column in enumerate(columns)})
    return cells.set_axis(rows).set_axis([name.strip() for name in header], axis=1)
