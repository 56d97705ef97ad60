"""The clipped integrals that equation 3.2.5 gives a censored unit.

Clipping is not linear, so they need quadrature. The full-sample integrands are summed once, by
the midpoint rule on cells that break wherever they jump. Deleting a unit changes them by a share
of about 1/(number at risk), and only that change is integrated for each unit, on a number of
nodes in proportion to it. Those numbers add up to O(n).
"""

import numpy as np

from compound_survival.arrays import Floats, Ints
from compound_survival.families import ExponentialFamily
from compound_survival.methods.kernel_ratio.density import Density
from compound_survival.product_limit.sums import head_sums, ranges
from compound_survival.product_limit.windows import bounded_exp

_CELLS_PER_BANDWIDTH, _FEWEST_CELLS, _MOST_CELLS = 128, 2_000, 1_000_000
_NODES = 20_000  # For a unit whose deletion changes the integrands outright.
_MOST_NODES = 2_000_000
_PARAMETERS = 1025


class ClippedTails:
    """∫ clip(f̂, 0, m) dμ and ∫ clip(f̂′, −L·m, L·m) dμ from a point upward, as two rows."""

    def __init__(self, density: Density, bounds: tuple[float, float]) -> None:
        self._density, family = density, density.family
        self._limit = np.abs(family.to_natural(np.array(bounds)) - density.tilt).max()
        self._edges = _edges(density)
        self._envelope = _Envelope(family, bounds, self._edges[[0, -1]])
        self._middles, self._widths = _cells(self._edges[:-1], self._edges[1:])
        values = density.full(self._middles)
        self._values = self._clip(values, self._middles)
        self._size = np.array([1, 1 / self._limit]) @ self._clip(np.abs(values), self._middles)
        self._tails = np.array([_from_top(row * self._widths) for row in self._values])

    def full(self, points: Floats) -> Floats:
        """The integrals from all the units."""
        points, cell = self._locate(points)
        middles, widths = _cells(points, self._edges[cell])
        return self._tails[:, cell] + widths * self._clip(self._density.full(middles), middles)

    def delete_one(self, rows: Ints) -> Floats:
        """The integrals from each censored row's statistic, without one unit of that row."""
        density, table = self._density, self._density.table
        start, stop = self._locate(density.exits[rows])[1], self._locate(density.reach(rows))[1]
        # Far from its unit, a curve is this multiple of the full one, unless its leftover moved.
        multiple = np.exp(density.curves.log_ratio[rows]) * ~density.alone[rows]
        share = table.removed[rows] / np.append(np.inf, table.at_risk)[table.stop[rows]]
        change = np.clip(1 - multiple + share, 0, 1)
        wanted = change * _NODES * _fineness(density)
        wanted /= max(1, wanted.sum() / _MOST_NODES)
        owner, cell, weight = self._nodes(start, stop, np.ceil(wanted).astype(int))

        points = self._middles[cell]
        excess = self._clip(density.delete_one(rows[owner], points), points)
        excess -= multiple[owner] * self._values[:, cell]
        corrections = [np.bincount(owner, weight * row, len(rows)) for row in excess]
        return np.asarray(multiple * self._tails[:, start] + corrections)

    def _nodes(self, start: Ints, stop: Ints, counts: Ints) -> tuple[Ints, Ints, Floats]:
        """Each node's range, cell and weight: at even quantiles of the integrands' size."""
        size, above = self._size, _from_top(self._size * self._widths)
        total = above[start] - above[stop]
        owner, nth = ranges(np.zeros_like(counts), counts * (total > 0))
        step = total[owner] / counts[owner]
        level = above[stop[owner]] + (nth + 0.5) * step
        cell = len(size) - np.searchsorted(above[::-1], level).clip(1, len(size))
        return owner, cell, np.divide(step, size[cell], np.zeros(len(cell)), where=size[cell] > 0)

    def _locate(self, points: Floats) -> tuple[Floats, Ints]:
        """Points moved into the range of the cells, and the first edge at or above each."""
        points = np.clip(points, self._edges[0], self._edges[-1])
        return points, np.searchsorted(self._edges, points)

    def _clip(self, values: Floats, points: Floats) -> Floats:
        cap = self._envelope(points)
        steepest = self._limit * cap
        return np.array([np.clip(values[0], 0, cap), np.clip(values[1], -steepest, steepest)])


class _Envelope:
    """u·m: the highest density within the bounds. log m is the upper envelope of lines in x."""

    def __init__(self, family: ExponentialFamily, bounds: tuple[float, float], x: Floats) -> None:
        self._family = family
        ends = family.to_link(np.array(bounds))
        ends = np.nan_to_num(ends, neginf=ends[1] - 70)  # A rate of zero has no density.
        # Wide bounds would leave few lines where they matter, so close in on the range of x.
        for _ in range(3):
            grid = np.linspace(ends[0], ends[1], _PARAMETERS)
            eta = family.to_natural(family.from_link(grid))
            order = np.argsort(eta)
            self._eta, self._log_d = eta[order], family.log_normaliser(eta[order])
            with np.errstate(all="ignore"):
                self._crossings = -np.diff(self._log_d) / np.diff(self._eta)
            first, last = np.searchsorted(self._crossings, x)
            if last - first > _PARAMETERS // 2:
                break
            ends = grid[order][[max(first - 1, 0), min(last + 1, _PARAMETERS - 1)]]

    def __call__(self, x: Floats) -> Floats:
        line = np.searchsorted(self._crossings, x)
        with np.errstate(divide="ignore"):
            log_carrier = self._family.log_carrier(x)
        return bounded_exp(self._log_d[line] + self._eta[line] * x + log_carrier)


def _edges(density: Density) -> Floats:
    """Cell edges: at every jump and every censored unit, and close wherever there is mass."""
    c, lower = density.bandwidth, density.family.lower
    masses = np.union1d(density.positions, density.ends[density.ends > -np.inf])
    near_lower = lower + c * np.geomspace(1e-12, 1, 500)  # A carrier may be singular there.
    knots = [masses - c, masses + c, density.exits[~density.table.failed], near_lower]
    edges = np.unique(np.clip(np.concatenate(knots), max(lower, masses[0] - c), masses[-1] + c))

    middles, widths = _cells(edges[:-1], edges[1:])
    covered = widths * np.less(*np.searchsorted(masses, [middles - c, middles + c]))
    total = covered.sum()
    n_cells = max(total / c * _CELLS_PER_BANDWIDTH, _FEWEST_CELLS)
    n_cells = min(n_cells * _fineness(density), _MOST_CELLS)
    parts = np.maximum(np.ceil(covered * n_cells / total), 1).astype(int)
    cell, nth = ranges(np.zeros_like(parts), parts)
    return np.append(edges[cell] + nth * (widths / parts)[cell], edges[-1])


def _fineness(density: Density) -> int:
    """Kernels of higher order change sign often, and clipping can sharpen that into steps."""
    return 8 if density.order > 2 else 1


def _cells(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    return (low + high) / 2, high - low


def _from_top(values: Floats) -> Floats:
    return head_sums(values[::-1])[::-1]
