"""Choose the sheet of a workbook that holds the table."""

import io
from collections.abc import Sequence
from zipfile import ZipFile

from compound_survival.cli.options import check_size
from compound_survival.cli.reading.excel import read_excel
from compound_survival.cli.reading.header import closeness
from compound_survival.cli.reading.opendocument import read_opendocument
from compound_survival.cli.reading.table import Table, name_key
from compound_survival.errors import Refusal
from compound_survival.sample.columns import listing


def read_workbook(raw: bytes, wanted: Sequence[str], sheet: str | None) -> Table:
    """The rows below the header, on the named sheet or the only one with the wanted columns."""
    try:
        parts = ZipFile(io.BytesIO(raw)).infolist() if raw.startswith(b"PK") else []
        check_size(sum(part.file_size for part in parts))
        read = read_opendocument if "content.xml" in (p.filename for p in parts) else read_excel
        sheets = dict(read(raw))
    except (Refusal, MemoryError, KeyboardInterrupt):
        raise
    except BaseException as error:  # Each layer has errors of its own, down to Rust's panics.
        problem = f"The file is no workbook, is damaged or cut short, or has a password ({error})"
        raise Refusal(problem, "save it again") from None
    chosen = [name for name in sheets if sheet is None or name_key(name) == name_key(sheet)]
    if not chosen:
        raise Refusal(f"No sheet is named {sheet!r}; the sheets are {listing(list(sheets))}")
    fits = {name: closeness(sheets[name].head, wanted) for name in chosen}
    if len(complete := [name for name, (found, _) in fits.items() if found == len(wanted)]) > 1:
        raise Refusal(f"The sheets {listing(complete)} have these columns", "choose a $sheet")
    return sheets[max(fits, key=fits.__getitem__)].table(wanted)
