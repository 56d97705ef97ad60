"""Read CSV and TSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compound_survival.cli.reading.header import HEADER_ROWS, closeness, find_header
from compound_survival.cli.reading.table import Table, from_columns
from compound_survival.errors import Refusal
from compound_survival.sample.spellings import TEXT

# A table has too few letters to tell one code page from another, so the others must be named.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DELIMITERS = ",;\t|"
_BATCH = 500


def read_delimited(
    raw: bytes, wanted: Sequence[str], encoding: str | None, delimiter: str | None
) -> Table:
    """The rows below the header of a text file."""
    found = encoding or _encoding(raw)
    lines = io.TextIOWrapper(io.BytesIO(raw), found)
    try:
        sample = [lines.readline().removeprefix("\ufeff"), *islice(lines, HEADER_ROWS)]
        delimiter = delimiter or _delimiter(sample, wanted)
        records = _records(chain(sample, lines), delimiter)
        head = list(islice(records, HEADER_ROWS))
        position = find_header(head, wanted, "if that is several columns, name the $delimiter")
        rows = _collect(chain(head[position + 1 :], records))
    except UnicodeError:
        raise Refusal(f"The file is not {found} text", "name its $encoding") from None
    header, first = head[position], position + 2
    _refuse_extra_fields(rows, len(header), first, delimiter)
    columns = [
        pc.list_slice(rows, i, i + 1, return_fixed_size_list=True) for i in range(len(header))
    ]
    cells = from_columns(map(pc.list_flatten, columns), header, pd.RangeIndex(len(rows)) + first)
    table = Table(cells, comma_separated=delimiter == ",")
    if not encoding and "1252" in found and not raw.isascii():
        table.notes.append("Read as Windows-1252; if names look wrong, name the --encoding.")
    return table


def _encoding(raw: bytes) -> str:
    guess = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)
    if guess["encoding"] is None:
        raise Refusal("The file is not CSV, TSV, Excel, OpenDocument or Parquet")
    return guess["encoding"]


def _delimiter(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """The one that sets the wanted names apart, whatever else the header and the rows hold."""

    def names_found(delimiter: str) -> tuple[int, int]:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            return closeness(list(rows), wanted)
        except csv.Error:
            return 0, 0

    return max(_DELIMITERS, key=names_found)


def _records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    # A lenient reader would let two stray quotation marks swallow the rows between them.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    done = 0
    try:
        for record in reader:
            yield record
            done += 1
    except csv.Error:
        raise Refusal(
            f"A quotation mark in row {done + 1} is not closed where its field ends",
            "close it, and double any quotation mark inside a field",
        ) from None


def _collect(records: Iterator[list[str]]) -> pa.Array:
    """The records in Arrow's memory, which takes a fraction of Python's."""
    kind = pa.large_list(TEXT.pyarrow_dtype)
    batches = iter(lambda: list(islice(records, _BATCH)), [])
    return pa.chunked_array((pa.array(batch, kind) for batch in batches), kind).combine_chunks()


def _refuse_extra_fields(rows: pa.Array, width: int, first: int, delimiter: str) -> None:
    """A delimiter that ends every row is harmless. One in some rows may have shifted cells."""
    lengths = np.asarray(pc.list_value_length(rows))
    if lengths.max(initial=0) <= width:
        return

    def filled(fields: pa.Array) -> np.ndarray:
        joined = pc.binary_join(fields, pa.scalar("", TEXT.pyarrow_dtype))
        return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(joined), ""))

    used = filled(rows)
    usual = max(width, lengths[used].min(initial=lengths.max()))
    if (bad := filled(pc.list_slice(rows, width)) | (used & (lengths > usual))).any():
        raise Refusal(
            f"Row {first + bad.argmax()} has {lengths[bad][0]} fields where the header has {width}",
            f"put quotation marks around a value that holds {delimiter!r}, or name the $delimiter",
        )
