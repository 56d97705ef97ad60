"""Array types and the few array helpers that every layer uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from compound_survival.errors import Refusal

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

MAX_TABLE_CELLS = 200_000_000
TINY = 1e-300
OFF_EDGE = 0.3183
"""Added before rounding down, to keep round numbers off edges where rounding error decides."""


def log(values: Floats | float) -> Floats:
    """Natural logarithm that gives −∞ at zero without a warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


def sum_by(codes: Ints, values: Floats, size: int) -> Floats:
    """Sum `values` within each of the codes 0 … size − 1."""
    return np.asarray(np.bincount(codes, values, size), dtype=float)


def max_by(codes: Ints, values: Floats, size: int) -> Floats:
    """The largest of `values` within each of the codes 0 … size − 1, or −∞ where there is none."""
    largest = np.full(size, -np.inf)
    np.maximum.at(largest, codes, values)
    return largest


def summing(codes: Ints, size: int, weights: Floats | None = None) -> sparse.csc_array:
    """The matrix that sums a table's weighted rows within each of the codes 0 … size − 1."""
    values = np.ones(len(codes)) if weights is None else weights
    return sparse.csc_array((values, codes, np.arange(len(codes) + 1)), (size, len(codes)))


def by_code(codes: Ints | None, count: int) -> list[Ints | slice]:
    """The positions of each of a few codes."""
    if codes is None or count == 1:
        return [slice(None)]
    ends = np.cumsum(np.bincount(codes, minlength=count))[:-1]
    return list(np.split(np.argsort(codes.astype(np.int16), kind="stable"), ends))


def weighted_quantile(values: Floats, weights: Floats, levels: Floats | float) -> Floats:
    """Quantiles that equal those of repeated rows, and that are themselves data values."""
    unequal = None if weights.min() == weights.max() else weights
    return np.asarray(np.quantile(values, levels, weights=unequal, method="inverted_cdf"))


def check_table_size(rows: int, columns: int, remedy: str) -> None:
    """Refuse a result table that could exhaust memory."""
    if rows * columns > MAX_TABLE_CELLS:
        raise Refusal(
            f"A table of {rows:,} × {columns:,} is past the limit of {MAX_TABLE_CELLS:,} cells",
            remedy,
        )


def compact(*keys: Floats | Ints | Bools) -> tuple[Ints, int]:
    """Number the distinct combinations of whole-number keys, in order. Also gives their count."""
    codes, count = np.zeros(len(keys[0]), dtype=np.int64), 1
    for position, key in enumerate(keys, 1):
        low = int(key.min())
        span = int(key.max()) - low + 1
        codes *= span
        codes += key.astype(np.int64, copy=False)
        codes -= low
        count *= span
        if count > 4 * len(codes) + 4096:
            distinct, codes = np.unique(codes, return_inverse=True)
            count = len(distinct)
        elif position == len(keys):
            present = np.bincount(codes, minlength=count) > 0
            codes, count = (np.cumsum(present) - 1)[codes], int(present.sum())
    return codes, count


def one_of_each(codes: Ints, count: int) -> Ints:
    """The position of one occurrence of each of the codes 0 … count − 1."""
    positions = np.empty(count, dtype=np.intp)
    positions[codes] = np.arange(len(codes))
    return positions


def chunks(rows: int, columns: int, cells: int = 2**18) -> list[slice]:
    """Runs of rows that keep a table of this many columns small enough for the cache."""
    step = max(1, cells // max(1, columns))
    return [slice(start, start + step) for start in range(0, rows, step)]
