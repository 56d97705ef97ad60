"""Read numbers with a decimal point or comma, and with thousands set apart."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools
from compound_survival.cli.reading.table import TEXT, Table, matches

_ELAPSED = r"\d+:[0-5]\d:[0-5]\d(\.\d+)?"


def _spelling(point: str, group: str) -> str:
    """Numbers with a given decimal mark. Groups are of three, or of two and three as in India."""
    grouped = rf"[1-9]\d{{0,2}}([{group} '’]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"
    return rf"[+-]?((\d+|{grouped})([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def looks_numeric(text: pd.Series) -> Bools:
    """Which cells are numbers, with either decimal mark."""
    return matches(text, "|".join(_SPELLINGS.values()))


def read_numbers(table: Table, names: Sequence[str], decimal: str | None) -> dict[str, pd.Series]:
    """Columns as floats, or as timedeltas if they hold h:mm:ss. Blank cells are missing.

    The columns share one decimal mark: the one given, or else the one that some value proves.
    """
    read = {name: table[name] for name in names}
    texts = {}
    for name, column in read.items():
        if column.dtype != TEXT:
            read[name] = column if column.dtype.kind == "m" else column.astype(float)
        elif matches(column.dropna().iloc[:1], _ELAPSED).any():
            table.refuse(column, _filled(column) & ~matches(column, _ELAPSED), "is not h:mm:ss")
            read[name] = pd.to_timedelta(column.astype(object))
        else:
            texts[name] = column
    # Where each decimal mark can read the cells that someone typed.
    typed = {name: _filled(text) & ~table.is_stored(name) for name, text in texts.items()}
    fits = {n: {m: matches(t, s) for m, s in _SPELLINGS.items()} for n, t in texts.items()}
    for name, text in texts.items():
        readable = fits[name]["."] | fits[name][","]
        table.refuse(text, _filled(text) & ~readable, "is not a number")
    mark = decimal or _decimal_mark(table, texts, typed, fits)
    for name, text in texts.items():
        table.refuse(text, typed[name] & ~fits[name][mark], "does not fit --decimal")
        read[name] = _floats(text, typed[name], mark)
    return read


def _filled(text: pd.Series) -> Bools:
    return np.asarray(text.notna())


def _decimal_mark(
    table: Table,
    texts: dict[str, pd.Series],
    typed: dict[str, Bools],
    fits: dict[str, dict[str, Bools]],
) -> str:
    proofs = {
        mark: table.cite(text, only)
        for name, text in texts.items()
        for mark, other in (".,", ",.")
        if (only := typed[name] & ~fits[name][other]).any()
    }
    if len(proofs) > 1:
        raise ValueError(
            f"Decimal marks are mixed: {proofs['.']}, but {proofs[',']}; write them one way."
        )
    if proofs:
        return next(iter(proofs))
    for name, text in texts.items():
        doubtful = typed[name] & matches(text, ".*,.*" if table.comma_separated else ".*[.,].*")
        problem = "could have decimals or thousands"
        table.refuse(text, doubtful, problem, "pass --decimal point or --decimal comma")
    return "."


def _floats(text: pd.Series, typed: Bools, mark: str) -> pd.Series:
    group = "," if mark == "." else "."
    plain = text.str.replace(f"[{group} '’+]", "", regex=True).str.replace(",", ".", regex=False)
    values = plain.where(typed, text).astype("float64[pyarrow]")
    return pd.Series(values.to_numpy(float, na_value=np.nan), text.index, name=text.name)
