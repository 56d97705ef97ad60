"""Open a file of any supported format."""

import io
import zipfile
from collections.abc import Sequence

import numpy as np

from compound_survival.cli.options import MAX_BYTES, Options
from compound_survival.cli.reading.delimited import read_delimited
from compound_survival.cli.reading.parquet import read_parquet
from compound_survival.cli.reading.table import Table
from compound_survival.cli.reading.totals import without_totals
from compound_survival.cli.reading.workbook import read_workbook

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def read_table(options: Options, wanted: Sequence[str]) -> Table:
    """The data rows of a file. Its first bytes tell the format, as exports are often misnamed."""
    _check_size(options.file.stat().st_size)
    with options.file.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    _check_size(_unpacked_size(raw))
    if raw.startswith(_PARQUET):
        table = read_parquet(raw, wanted)
    elif raw.startswith((_ZIP, _OLD_EXCEL)):
        table = read_workbook(raw, wanted, options.sheet)
    else:
        table = read_delimited(raw, wanted, options.encoding, options.delimiter)
    # Parquet has no empty lines: a row of nulls is a record with its values missing.
    left_out = table.blank_rows() & (not raw.startswith(_PARQUET))
    rows = np.asarray(table.cells.index)
    for first, last in options.skip:
        left_out |= (first <= rows) & (rows <= last)
    table = table.without(left_out)
    if len(table.cells) and not options.keep_totals:
        table = without_totals(table, options.unit)
    if table.cells.empty:
        raise ValueError("The file has no rows below its header.")
    return table


def _unpacked_size(raw: bytes) -> int:
    if not raw.startswith(_ZIP):
        return len(raw)
    try:
        return sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist())
    except zipfile.BadZipFile:
        raise ValueError("The workbook is damaged or cut short; save it again.") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"The file holds more than the limit of {MAX_BYTES / 1e9:g} GB; keep only the columns "
            "in use, or fit it from Python."
        )
