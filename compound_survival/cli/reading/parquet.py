"""Read Parquet."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from compound_survival.cli.options import MAX_ROWS
from compound_survival.cli.reading.header import find_header
from compound_survival.cli.reading.table import TEXT, Table, name_key


def read_parquet(raw: bytes, wanted: Sequence[str]) -> Table:
    """The wanted columns, which keep their types."""
    keys = set(map(name_key, wanted))
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw))
        if file.metadata.num_rows > MAX_ROWS:
            raise ValueError(f"The file has more rows than the limit of {MAX_ROWS:,}.")
        find_header([file.schema_arrow.names], wanted)
        table = file.read([name for name in file.schema_arrow.names if name_key(name) in keys])
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The file cannot be opened as Parquet: {error}") from None
    columns = map(_column, table.column_names, table.columns)
    cells = pd.concat(columns, axis=1)
    return Table(cells.set_axis(pd.RangeIndex(1, len(cells) + 1)))


def _column(name: str, values: pa.ChunkedArray) -> pd.Series:
    kind = values.type
    if pa.types.is_nested(kind):
        raise ValueError(f"The column {name!r} holds lists or records, not one value a row.")
    if pa.types.is_duration(kind) or pa.types.is_floating(kind):
        return values.to_pandas().rename(name)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return pd.Series(values, dtype=pd.ArrowDtype(kind), name=name)
    return pd.Series(values.cast(TEXT.pyarrow_dtype), dtype=TEXT, name=name)
