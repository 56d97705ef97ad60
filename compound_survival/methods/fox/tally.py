"""Weighted counts of observations in windows, each by one binary search."""

import numpy as np

from compound_survival.arrays import Floats, sum_by

_ROUNDING = 16 * float(np.finfo(float).eps)


def nudge(t: Floats, size: float) -> Floats:
    """Move t up by its rounding error, so that a value on a window's edge counts in any unit."""
    return t + _ROUNDING * (np.abs(t) + size)


class Tally:
    """Counts of the observations in a window, perhaps within one of several groups.

    Attributes
    ----------
    keys
        The distinct observations, in order. With groups they are group + i·value, since NumPy
        sorts complex numbers by their real part first.
    weights
        How often each occurs.
    size
        A typical magnitude, which sets the rounding error of an edge near zero.
    """

    def __init__(self, values: Floats, weights: Floats, groups: Floats | None = None) -> None:
        kept = weights > 0
        keys = values if groups is None else groups + 1j * values
        self.keys, position = np.unique(keys[kept], return_inverse=True)
        self.weights = sum_by(position, weights[kept], len(self.keys))
        self._running = np.append(0.0, np.cumsum(self.weights))
        self.size = float(np.median(np.abs(values[kept])))
        self.total = float(self._running[-1])

    def rank(self, t: Floats, group: Floats | None = None) -> np.ndarray:
        """How many of `keys` are at most t, with those of all earlier groups."""
        edge = nudge(t, self.size)
        return np.searchsorted(self.keys, edge if group is None else group + 1j * edge, "right")

    def at_most(self, t: Floats, group: Floats | None = None) -> Floats:
        """N(−∞, t], with all earlier groups."""
        return np.asarray(self._running[self.rank(t, group)])

    def within(self, low: Floats, high: Floats, group: Floats | None = None) -> Floats:
        """N(low, high] in the group."""
        return self.at_most(high, group) - self.at_most(low, group)


class Comb:
    """Counts of the observations in all the windows (t − r, t − r + h], r = 0, 1, 2, ….

    Such a count asks for whole parts below one limit and fractional parts below another. A
    Fenwick tree over the whole parts answers in a time that does not grow with the data's range.
    """

    def __init__(self, values: Floats, weights: Floats) -> None:
        whole = np.floor(values)
        self._cells, cell = np.unique(whole, return_inverse=True)
        self.size = 1 + float(np.median(np.abs(values)))
        self._counts = np.append(0.0, np.cumsum(np.bincount(cell, weights)))
        # Whole parts are counted from the first, which keeps their sums exact.
        moments = np.bincount(cell, weights * (whole - self._cells[0]))
        self._moments = np.append(0.0, np.cumsum(moments))
        self._levels = [
            Tally(values - whole, weights, 1.0 * (cell >> level))
            for level in range(len(self._cells).bit_length())
        ]

    def within(self, t: Floats, h: float) -> Floats:
        """The sum over r ≥ 0 of N(t − r, t − r + h]."""
        return self._at_most(t + h) - self._at_most(t)

    def _at_most(self, t: Floats) -> Floats:
        """The sum over r ≥ 0 of N(−∞, t − r]."""
        whole, fraction = np.divmod(nudge(t, self.size), 1.0)
        cells = np.searchsorted(self._cells, whole, "right")
        total = (whole - self._cells[0]) * self._counts[cells] - self._moments[cells]
        for level, tally in enumerate(self._levels):
            rows = np.flatnonzero((cells >> level) & 1)
            block = (cells[rows] >> level) - 1
            total[rows] += tally.at_most(fraction[rows], 1.0 * block) - self._counts[block << level]
        return np.asarray(total)
