"""Read numbers with a decimal point or comma, and with thousands set apart."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from compound_survival.cli.reading.table import Origin, Table
from compound_survival.sample.spellings import TEXT, matches

_ELAPSED = r"\d{1,9}:[0-5]\d:[0-5]\d(\.\d+)?"


def _spelling(point: str, group: str) -> str:
    """Numbers with a given decimal mark. Groups are of three, or of two and three as in India."""
    grouped = rf"[1-9]\d{{0,2}}([{group} '’]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"
    return rf"[+-]?((\d+|{grouped})([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def is_numeric(table: Table, name: str) -> bool:
    """Most cells decide, so that one stray word is an error and does not make a column text."""
    cells = table.text(name).dropna()
    return bool(2 * matches(cells, "|".join([*_SPELLINGS.values(), _ELAPSED])).sum() > len(cells))


def read_numbers(table: Table, names: Sequence[str], decimal: str | None) -> dict[str, pd.Series]:
    """Columns as floats, or as timedeltas if they hold h:mm:ss. Any other cell is missing.

    The columns share one decimal mark: the one given, or else the one that some value proves.
    """
    read = {name: table[name] for name in names}
    texts = {}
    for name, column in read.items():
        if column.dtype.kind == "m":
            continue
        if column.dtype != TEXT:
            read[name] = _floats(table.text(name)) if column.dtype.kind == "O" else _floats(column)
        elif matches(column.dropna().iloc[:1], _ELAPSED).any():
            read[name] = _elapsed(column.where(matches(column, _ELAPSED)))
        else:
            texts[name] = column
    # Where each decimal mark can read the cells that someone typed.
    fits = {n: {m: matches(t, s) for m, s in _SPELLINGS.items()} for n, t in texts.items()}
    numeric = {name: fit["."] | fit[","] for name, fit in fits.items()}
    typed = {name: numeric[name] & ~table.comes_from(name, Origin.STORED) for name in texts}
    pairs = product(texts.items(), (".,", ",."))
    proofs = ((mark, text, typed[n] & ~fits[n][other]) for (n, text), (mark, other) in pairs)
    known = decimal or table.proven(proofs, "Decimal marks are mixed")
    mark = known or "."
    group = "," if mark == "." else "."
    for name, text in texts.items():
        if not known:
            doubtful = typed[name] & matches(text, ".*,.*" if table.comma_separated else ".*[.,].*")
            problem = "could have decimals or thousands"
            table.refuse(text, doubtful, problem, "pass $decimal point or $decimal comma")
        table.refuse(text, typed[name] & ~fits[name][mark], "does not fit --decimal")
        plain = text.str.replace(f"[{group} '’+]", "", regex=True).str.replace(",", ".")
        read[name] = _floats(plain.where(typed[name], text).where(numeric[name]))
    return read


def _floats(column: pd.Series) -> pd.Series:
    column = column.astype("float64[pyarrow]") if column.dtype == TEXT else column
    return pd.Series(column.to_numpy(float, na_value=np.nan), column.index, name=column.name)


def _elapsed(text: pd.Series) -> pd.Series:
    """In microseconds, since a fleet's total hours can pass the 292 years that nanoseconds hold."""
    parts = text.str.extract(r"(?P<h>\d+):(?P<m>\d+):(?P<s>.+)").apply(_floats)
    ticks = np.rint(parts.to_numpy() @ [3600e6, 60e6, 1e6])
    return pd.Series(ticks.astype("m8[us]"), text.index, name=text.name)
