"""Write results, whole or not at all, with users' text staying text."""

import io
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import xlsxwriter
from xlsxwriter.exceptions import XlsxFileError

from compound_survival.errors import Refusal
from compound_survival.files import replacing

_EXCEL_ROWS = 1_048_576
_NOT_EXCEL = "write .csv or .parquet"
# What a spreadsheet would run as a formula. A plain number, such as -40, is harmless.
_FORMULA = r"^([=@\t\r]|[+-].*[^\d.])"


def table_bytes(frame: pd.DataFrame, suffix: str, title: str = "Estimates") -> bytes:
    """A table and its index, in the format that a file name's suffix stands for."""
    table = _flat(frame)
    buffer = io.BytesIO()
    match suffix.lower():
        case ".parquet":
            pyarrow.parquet.write_table(table, buffer)
        case ".xlsx":
            try:
                _write_excel(table, buffer, title)
            except XlsxFileError as error:
                raise Refusal(f"The workbook cannot be made ({error})", _NOT_EXCEL) from None
        case other:
            _write_delimited(table, buffer, "\t" if other == ".tsv" else ",")
    return buffer.getvalue()


def _flat(frame: pd.DataFrame) -> pa.Table:
    # A unit column may well be called "events" or "rank".
    names = [f"{name}_label" if name in frame else str(name) for name in frame.index.names]
    labels = [frame.index.get_level_values(level) for level in range(len(names))]
    # Periods, and the mixed labels of fitted and new units, have no type in a file but text.
    labels = [own if own.dtype.kind in "iuf" else own.map(_label) for own in labels]
    columns = [*labels, *(column for _, column in frame.items())]
    arrays = [pa.array(column, from_pandas=True) for column in columns]
    return pa.table(arrays, names=[*names, *frame.columns])


def _label(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _write_delimited(table: pa.Table, buffer: io.BytesIO, delimiter: str) -> None:
    def defused(text: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.replace_substring_regex(text, f"(?s){_FORMULA}", r"'\1")

    names = defused(pa.array(table.column_names))
    texts = [names, *filter(_is_text, table.columns)]
    if not all(pc.all(pc.string_is_ascii(text)).as_py() for text in texts):
        buffer.write("\ufeff".encode())  # Without the mark, Excel assumes the local code page.
    columns = [defused(column) if _is_text(column) else column for column in table.columns]
    options = pyarrow.csv.WriteOptions(delimiter=delimiter)
    pyarrow.csv.write_csv(pa.table(columns, names=names.to_pylist()), buffer, options)


def _write_excel(table: pa.Table, buffer: io.BytesIO, title: str) -> None:
    if len(table) >= _EXCEL_ROWS:
        raise Refusal(f"Excel cannot hold {len(table):,} rows", _NOT_EXCEL)
    with xlsxwriter.Workbook(buffer, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet(title)
        # Left to itself, the writer turns some text into formulas and links.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, table.num_columns - 1, 18)
        bold = book.add_format({"bold": True})
        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        for row, cells in enumerate(chain([table.column_names], rows)):
            # The writer cuts a long label short, drops the rest of its row, and returns a code.
            if sheet.write_row(row, 0, cells, None if row else bold):
                raise Refusal(f"Row {row + 1} of the results is too long for Excel", _NOT_EXCEL)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file in full beside its target, and only then put them in place."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            file = drafts.enter_context(replacing(path))
            file.write(content)
            file.flush()  # A full disk must show before any file is replaced.
