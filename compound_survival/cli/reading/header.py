"""Find the row that names the columns, below any title."""

from collections.abc import Sequence
from difflib import get_close_matches

from compound_survival.cli.reading.table import name_key
from compound_survival.errors import Refusal

HEADER_ROWS = 100
_SHOWN = 20


def closeness(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """How many of the wanted names the likeliest header has, and how many names in all."""
    keys = list(map(name_key, wanted))
    names = ([name_key(cell) for cell in row if cell.strip()] for row in rows)
    return max(((sum(key in row for key in keys), len(row)) for row in names), default=(0, 0))


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str], hint: str = "") -> int:
    """The position of the first row that names every wanted column."""
    if not closeness(rows, wanted)[1]:
        raise Refusal("The file is empty")
    best = max(range(len(rows)), key=lambda i: closeness([rows[i]], wanted))
    if not wanted:  # The first row that is about full. A chart's corner may be empty.
        least = max(closeness(rows, wanted)[1] - 1, min(closeness(rows, wanted)[1], 2))
        return next(i for i, row in enumerate(rows) if closeness([row], wanted)[1] >= least)
    names = {name_key(name): name.strip() for name in rows[best] if name.strip()}
    missing = [name for name in wanted if name_key(name) not in names]
    if not missing:
        return best
    shown = ", ".join(repr(name[:40]) for name in list(names.values())[:_SHOWN])
    advice = f"the columns are {shown}{', ...' * (len(names) > _SHOWN)}"
    if close := get_close_matches(name_key(missing[0]), names, n=1):
        advice = f"did you mean {names[close[0]]!r}?"
    raise Refusal(f"No column is named {missing[0]!r} ({advice})", hint * (len(names) == 1))
