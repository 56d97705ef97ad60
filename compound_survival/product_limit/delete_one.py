"""All n delete-one product-limit curves, from one table of risk sets."""

from collections.abc import Iterator

import numpy as np

from compound_survival.arrays import Floats, Ints
from compound_survival.product_limit.bands import bands
from compound_survival.product_limit.pieces import Masses, Piece
from compound_survival.product_limit.risk import RiskTable


def full_pieces(table: RiskTable, start: Ints, stop: Ints, hazard: bool = False) -> Iterator[Piece]:
    """The full-sample jumps, or hazard increments, within each range of failure times."""
    whole = Piece(_masses(table, hazard), np.arange(len(start)), start, stop, np.zeros(len(start)))
    return whole.within(0, _end(table, 0, hazard))


class DeleteOneCurves:
    """The curves without one unit of each row. Rows are numbered as in the table.

    Such a curve is the full one until the row enters, thinned while the row is at risk, and a
    multiple of the full one after it leaves.

    Attributes
    ----------
    log_ratio
        The logarithm of that multiple.
    zero
        The failure time at which each curve reaches zero, or else the number of times.
    """

    def __init__(self, table: RiskTable) -> None:
        self.table = table
        matters = (table.first < table.stop) & (table.removed > 0)
        self._first, self._stop = table.first * matters, table.stop * matters
        self._bands = list(bands(table, np.flatnonzero(matters)))
        self._band, self._member = np.full((2, len(matters)), -1, dtype=np.int32)
        self.log_ratio: Floats = np.zeros(len(matters))
        self.zero = table.next_zero(self._stop)
        for number, band in enumerate(self._bands):
            self._band[band.rows], self._member[band.rows] = number, np.arange(len(band.rows))
            self.log_ratio[band.rows] = band.log_ratio
            self.zero[band.rows] = np.minimum(self.zero[band.rows], band.zero)
        self.zero[self._first > table.next_zero(0)] = table.next_zero(0)

    @property
    def log_leftover(self) -> Floats:
        """The logarithm of the height at which each curve ends."""
        height = self.log_ratio + self.table.log_products[-1]
        return np.where(self.zero < len(self.table.times), -np.inf, height)

    def pieces(self, rows: Ints, start: Ints, stop: Ints, hazard: bool = False) -> Iterator[Piece]:
        """The jumps, or hazard increments, without each row, within its range of failure times.

        A piece's owners are positions in `rows`, which may repeat.
        """
        table, full = self.table, _masses(self.table, hazard)
        owner, level, left = np.arange(len(rows)), np.zeros(len(rows)), self._stop[rows]
        yield from Piece(full, owner, start, stop, level).within(
            0, np.minimum(self._first[rows], _end(table, 0, hazard))
        )
        yield from Piece(
            full, owner, start, stop, level if hazard else self.log_ratio[rows]
        ).within(left, _end(table, left, hazard))
        for number, band in enumerate(self._bands):
            owner = np.flatnonzero(self._band[rows] == number)
            yield from band.pieces(full, hazard, owner, self._member[rows[owner]], start, stop)


def _masses(table: RiskTable, hazard: bool) -> Masses:
    return Masses(np.log(table.hazard) if hazard else table.log_jumps)


def _end(table: RiskTable, start: Ints | int, hazard: bool) -> Ints | int:
    """Where full-sample masses run out: jumps stop at a factor of zero, and hazards go on."""
    return len(table.times) if hazard else table.next_zero(start) + 1
