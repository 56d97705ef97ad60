"""Open a file of any supported format."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools
from compound_survival.cli.options import MAX_BYTES, Options, check_size, other_file
from compound_survival.cli.reading.delimited import read_delimited
from compound_survival.cli.reading.parquet import read_parquet
from compound_survival.cli.reading.table import Table, name_key
from compound_survival.cli.reading.workbook import read_workbook
from compound_survival.errors import Refusal

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def read_table(options: Options, wanted: Sequence[str], *, whole: bool = False) -> Table:
    """The data rows of a file. Its first bytes tell the format, as exports are often misnamed.

    Columns that the options do not mention may be left out, unless it is read `whole`.
    """
    assert options.file is not None
    wanted = [*wanted, *(name for name, _, _ in options.where)]
    check_size(options.file.stat().st_size)
    with options.file.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    check_size(len(raw))  # A pipe has no size until it is read.
    if raw.startswith(_PARQUET):
        table = read_parquet(raw, wanted, None if whole else options.formula or "")
    elif raw.startswith((_ZIP, _OLD_EXCEL)):
        table = read_workbook(raw, wanted, options.sheet)
    else:
        table = read_delimited(raw, wanted, options.encoding, options.delimiter)
    # Parquet has no empty lines: a row of nulls is a record with its values missing.
    left_out = table.blank_rows() & (not raw.startswith(_PARQUET))
    rows = np.asarray(table.cells.index)
    for first, last in options.skip:
        left_out |= (first <= rows) & (rows <= last)
    if left_out.all():
        raise Refusal("The file has no rows below its header")
    table = table.without(left_out)
    for name, equal, value in options.where:
        table = table.without(_holds(table, name, value) != equal)
        if table.cells.empty:
            raise Refusal(f"leaves no row, once {name!r} is held against {value!r}", "", "where")
    return table


def _holds(table: Table, name: str, value: str) -> Bools:
    """Which cells of a column are a value, in any case, and with 1.0 as 1."""
    codes, distinct = pd.factorize(table.text(name).fillna(""))
    keys = [re.sub(r"^(-?\d+)[.,]0+$", r"\1", name_key(text)) for text in (*distinct, value)]
    return np.asarray(np.array([key == keys[-1] for key in keys])[codes])


def read_other(options: Options, named: str) -> Table:
    """The whole of a further table, named as FILE or FILE:SHEET."""
    path, sheet = other_file(named)
    own = Options(path, stored=path, sheet=sheet, encoding=options.encoding)
    try:
        return read_table(own, [], whole=True)
    except Refusal as refusal:
        raise refusal.about(f"{named} cannot be read.") from None
