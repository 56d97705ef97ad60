"""Kernel smoothers of the product-limit estimator, full-sample and delete-one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from compound_survival.arrays import Floats, Ints, weighted_quantile
from compound_survival.product_limit.delete_one import DeleteOneCurves, full_pieces
from compound_survival.product_limit.kernels import Kernel
from compound_survival.product_limit.pieces import Piece
from compound_survival.product_limit.risk import RiskTable
from compound_survival.product_limit.windows import WindowSums

_NORMAL_IQR = 1.349
_BOX_FACTOR = 1.84  # The normal-reference constant of the two-sided kernel of order 2.


@dataclass(frozen=True, eq=False)
class Smoother:
    """c^−(ν+1) ∫ K((x − point)/c)·v(x) dF(x), where F is a product-limit curve or its hazard.

    Results are kernels × points, and sorted points are fastest.

    Attributes
    ----------
    positions, log_weights
        x and log v at each failure time. x must not decrease.
    hazard
        Whether to smooth the Nelson-Aalen increments, in place of the curve's jumps.
    """

    kernels: Sequence[Kernel]
    bandwidth: float
    positions: Floats
    log_weights: Floats
    hazard: bool = False

    def full(self, table: RiskTable, points: Floats, log_scale: Floats | float = 0.0) -> Floats:
        """The full-sample values, times exp(log_scale)."""
        pieces = full_pieces(table, *self._window(points), self.hazard)
        return self._sum(pieces, points, log_scale)

    def delete_one(
        self, curves: DeleteOneCurves, rows: Ints, points: Floats, log_scale: Floats | float = 0.0
    ) -> Floats:
        """The value at each point without one unit of the matching row, times exp(log_scale)."""
        pieces = curves.pieces(rows, *self._window(points), self.hazard)
        return self._sum(pieces, points, log_scale)

    def _window(self, points: Floats) -> tuple[Ints, Ints]:
        return self.kernels[0].window(self.positions, points, self.bandwidth)

    def _sum(self, pieces: Iterable[Piece], points: Floats, log_scale: Floats | float) -> Floats:
        log_scale = np.broadcast_to(log_scale, len(points))
        values = np.zeros((len(self.kernels), len(points)))
        for piece in pieces:
            (masses, start, stop), owner = piece.trimmed(), piece.owner
            positions, log_mass = self.positions[masses.span], self.log_weights[masses.span]
            sums = WindowSums(
                self.kernels, self.bandwidth, positions, log_mass + masses.log, masses.signed
            )
            parts = sums(points[owner], start, stop, piece.log_scale + log_scale[owner])
            for total, part in zip(values, parts, strict=True):
                np.add.at(total, owner, piece.factor * part)
        return values


def reference_bandwidth(kernel: Kernel, positions: Floats, deaths: Floats, count: float) -> float:
    """1.84·s·m^(−1/(2r + 2ν + 1)), for m failures whose positions have the spread s."""
    rate = -1 / (2 * kernel.order + 2 * kernel.derivative + 1)
    return float(_BOX_FACTOR * _spread(positions, deaths) * max(count, 1.0) ** rate)


def _spread(values: Floats, weights: Floats) -> float:
    """The smaller of the standard deviation and the normal-scaled interquartile range.

    Where ties make one zero, it is the other. Where all values are equal, it is their size.
    """
    values, weights = values[weights > 0], weights[weights > 0]
    if not len(values) or values.min() == values.max():
        return float(np.abs(values).max(initial=0)) or 1.0
    centred = values - np.average(values, weights=weights)
    reach = np.abs(centred).max()
    deviation = reach * np.sqrt(np.average((centred / reach) ** 2, weights=weights))
    middle = np.ptp(weighted_quantile(values, weights, np.array([0.25, 0.75]))) / _NORMAL_IQR
    return float(min(deviation, middle or np.inf))
