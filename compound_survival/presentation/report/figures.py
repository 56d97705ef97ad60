"""Numbers as people write them."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

_LISTED = 3


def figure(value: float) -> str:
    """A number to three significant digits, or to its last whole digit."""
    if np.isnan(value):
        return "-"
    if 99.95 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def rounded(value: float) -> str:
    """An estimate to three significant digits, since more would claim too much."""
    return "∞" if value == np.inf else figure(float(f"{value:.3g}"))


def expected(count: float) -> str:
    """A mean number of failures."""
    if 0 < count < 0.005:
        return "under 0.01"
    return figure(round(count, 2 if count < 1 else 1 if count < 100 else 0))


def percent(share: float) -> str:
    """A share to two significant digits."""
    if 0 < share < 5e-5:
        return "under 0.01%"
    return "-" if np.isnan(share) else f"{figure(float(f'{100 * share:.2g}'))}%"


def intervals(table: pd.DataFrame, show: Callable[[float], str] = figure) -> list[str]:
    """Each row's ``lower`` and ``upper`` ends."""
    return [f"{show(low)} to {show(high)}" for low, high in table[["lower", "upper"]].to_numpy()]


def listed(names: Sequence[str]) -> str:
    """Some names in a sentence, and how many more there are."""
    rest = len(names) - _LISTED
    *others, last = [*names[:_LISTED], f"{rest:,} more"] if rest > 0 else names
    return f"{', '.join(others)} and {last}" if others else last


def capital(text: str) -> str:
    """Text that starts a sentence or a heading."""
    return text[:1].upper() + text[1:]


def fact(value: Any) -> str:
    """A number as a `figure`, and anything else as it is."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return figure(float(value)) if is_number else str(value)


def counted(amount: float, plural: str) -> str:
    """An amount of something, such as "1 year" or "8,766 hours"."""
    shown = figure(amount)
    return f"{shown} {plural.removesuffix('s') if shown == '1' else plural}"
