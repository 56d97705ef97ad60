"""Numbers as people write them."""

from numbers import Real
from typing import Any

import numpy as np


def figure(value: float) -> str:
    """A number to three significant digits, or to its last whole digit."""
    if np.isnan(value):
        return "-"
    if 99.95 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def fact(value: Any) -> str:
    """A number as a `figure`, and anything else as it is."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return figure(float(value)) if is_number else str(value)


def counted(amount: float, plural: str) -> str:
    """An amount of something, such as "1 year" or "8,766 hours"."""
    shown = figure(amount)
    return f"{shown} {plural.removesuffix('s') if shown == '1' else plural}"
