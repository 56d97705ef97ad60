"""Read Parquet."""

from collections.abc import Sequence
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from compound_survival.cli.options import MAX_ROWS
from compound_survival.cli.reading.header import find_header
from compound_survival.cli.reading.table import Table, name_key
from compound_survival.errors import Refusal
from compound_survival.sample.spellings import TEXT


def read_parquet(raw: bytes, wanted: Sequence[str], mentions: str | None) -> Table:
    """The wanted columns, and any whose name is in `mentions`, or all. Numbers keep their types."""
    keys = set(map(name_key, wanted))
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw))
        if file.metadata.num_rows > MAX_ROWS:
            raise Refusal(f"The file has more rows than the limit of {MAX_ROWS:,}")
        schema = file.schema_arrow
        find_header([schema.names], wanted)
        flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
        keys |= {
            key for key in map(name_key, flat) if mentions is None or key in name_key(mentions)
        }
        table = file.read([name for name in schema.names if name_key(name) in keys])
        cells = pd.concat(map(_column, table.column_names, table.columns), axis=1)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise Refusal(f"The file cannot be read as Parquet ({error})", "save it again") from None
    return Table(cells.set_axis(pd.RangeIndex(1, len(cells) + 1)))


def _column(name: str, values: pa.ChunkedArray) -> pd.Series:
    kind = getattr(values.type, "storage_type", values.type)
    values = values.cast(kind)
    if pa.types.is_nested(kind):
        raise Refusal(f"The column {name!r} holds lists or records, not one value a row")
    if pa.types.is_duration(kind) or pa.types.is_floating(kind):
        return values.to_pandas().rename(name)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return pd.Series(values, dtype=pd.ArrowDtype(kind), name=name)
    if kind == pa.binary(16):
        encoded = values.combine_chunks().dictionary_encode()
        ids = [str(UUID(bytes=value)) for value in encoded.dictionary.to_pylist()]
        values = pa.array(ids, pa.string()).take(encoded.indices)
    return pd.Series(values.cast(TEXT.pyarrow_dtype), dtype=TEXT, name=name)
