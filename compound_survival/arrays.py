"""Array types and the few array helpers that every layer uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

MAX_TABLE_CELLS = 200_000_000
TINY = 1e-300


def log(values: Floats | float) -> Floats:
    """Natural logarithm that gives −∞ at zero without a warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


def sum_by(codes: Ints, values: Floats, size: int) -> Floats:
    """Sum `values` within each of the codes 0 … size − 1."""
    return np.asarray(np.bincount(codes, values, size), dtype=float)


def weighted_quantile(values: Floats, weights: Floats, levels: Floats | float) -> Floats:
    """Quantiles that equal those of repeated rows, and that are themselves data values."""
    unequal = None if weights.min() == weights.max() else weights
    return np.asarray(np.quantile(values, levels, weights=unequal, method="inverted_cdf"))


def check_table_size(rows: int, columns: int, remedy: str) -> None:
    """Refuse a result table that could exhaust memory."""
    if rows * columns > MAX_TABLE_CELLS:
        raise ValueError(
            f"A table of {rows:,} × {columns:,} is past the limit of {MAX_TABLE_CELLS:,} cells; "
            f"{remedy}."
        )
