"""Find the row that names the columns, below any title."""

from collections.abc import Sequence
from difflib import get_close_matches

from compound_survival.cli.reading.table import name_key

HEADER_ROWS = 100
_SHOWN = 20


def _missing(row: Sequence[str], wanted: Sequence[str]) -> list[str]:
    names = set(map(name_key, row))
    return [name for name in wanted if name_key(name) not in names]


def has_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> bool:
    """Whether some row names every wanted column."""
    return any(not _missing(row, wanted) for row in rows)


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str], hint: str = "") -> int:
    """The position of the first row that names every wanted column."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    if not any(filled):
        raise ValueError("The file is empty.")
    best = min(range(len(rows)), key=lambda i: (len(_missing(rows[i], wanted)), -len(filled[i])))
    missing = _missing(rows[best], wanted)
    if not missing:
        return best
    names = {name_key(name): name for name in filled[best]}
    close = get_close_matches(name_key(missing[0]), names, n=1)
    shown = ", ".join(repr(name[:40]) for name in filled[best][:_SHOWN])
    shown += ", ..." * (len(filled[best]) > _SHOWN)
    advice = f"did you mean {names[close[0]]!r}?" if close else f"the columns are {shown}."
    raise ValueError(f"No column is named {missing[0]!r}; {advice}{hint * (len(names) == 1)}")
