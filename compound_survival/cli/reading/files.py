"""Open a file of any supported format."""

from collections.abc import Sequence

import numpy as np

from compound_survival.cli.options import MAX_BYTES, Options, check_size
from compound_survival.cli.reading.delimited import read_delimited
from compound_survival.cli.reading.parquet import read_parquet
from compound_survival.cli.reading.table import Table
from compound_survival.cli.reading.workbook import read_workbook
from compound_survival.errors import Refusal

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def read_table(options: Options, wanted: Sequence[str]) -> Table:
    """The data rows of a file. Its first bytes tell the format, as exports are often misnamed."""
    check_size(options.file.stat().st_size)
    with options.file.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    check_size(len(raw))  # A pipe has no size until it is read.
    if raw.startswith(_PARQUET):
        table = read_parquet(raw, wanted, options.formula or "", options.usage or "")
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
    return table.without(left_out)
