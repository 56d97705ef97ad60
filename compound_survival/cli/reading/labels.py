"""Read codes and labels, which stay text."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compound_survival.cli.reading.table import Table, name_key
from compound_survival.sample.columns import listing
from compound_survival.sample.spellings import matches

_ERROR = r"#N/A|#[A-Z/0_]+[!?]|Err:\d+"


def read_codes(table: Table, name: str) -> pd.Series:
    """A column of codes, in which 1,00 is 1 and a spreadsheet's error is no code."""
    text = table.text(name)
    table.refuse(text, matches(text, f"{_ERROR}|#[A-Z/0_]+|n/a|nan|null"), "is not a value")
    whole = pc.replace_substring_regex(pa.array(text), r"^(-?\d+)([.,]0*)?([eE]\+?0+)?$", r"\1")
    return pd.Series(whole, text.index, text.dtype, text.name)


def read_labels(table: Table, name: str) -> pd.Series:
    """A column as it is written, with a note of labels that may be meant as one."""
    text = table.text(name)
    table.refuse(text, matches(text, _ERROR), "is a spreadsheet's error")
    distinct = pd.Series(text.unique()).dropna()
    alike = distinct[distinct.str.lower().duplicated(keep=False)]
    if len(alike):
        shown = listing(sorted(alike, key=name_key))
        table.notes.append(f"Labels that differ only in case are kept apart: {shown}.")
    return text
