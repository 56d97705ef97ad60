"""All n delete-one product-limit curves, from one table of risk sets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from compound_survival.arrays import Floats, Ints
from compound_survival.product_limit.bands import bands
from compound_survival.product_limit.pieces import Masses, Piece
from compound_survival.product_limit.risk import RiskTable

_SMALLEST_BATCH, _MOST_BATCHES = 100_000, 8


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
        self._bands = bands(table, np.flatnonzero(matters))
        self._band, self._member = np.full((2, len(matters)), -1, dtype=np.int32)
        self.log_ratio: Floats = np.zeros(len(matters))
        self.zero = table.next_zero(table.stop * matters).astype(np.int32)
        for number, band in enumerate(self._bands):
            self._band[band.rows], self._member[band.rows] = number, np.arange(len(band.rows))
            self.log_ratio[band.rows] = band.log_ratio
            self.zero[band.rows] = np.minimum(self.zero[band.rows], band.zero)
            del band.rows, band.log_ratio, band.zero  # One copy is enough, for millions of rows.
        self.zero[table.first > table.next_zero(0)] = table.next_zero(0)

    @property
    def log_leftover(self) -> Floats:
        """The logarithm of the height at which each curve ends."""
        height = self.log_ratio + self.table.log_products[-1]
        return np.where(self.zero < len(self.table.times), -np.inf, height)

    def pieces(self, rows: Ints, start: Ints, stop: Ints, hazard: bool = False) -> Iterator[Piece]:
        """The jumps, or hazard increments, without each row, within its range of failure times.

        A piece's owners are positions in `rows`, which may repeat.
        """
        full, band_of = _masses(self.table, hazard), self._band[rows]
        for owner in _batches(np.arange(len(rows))):
            level = np.zeros(len(owner))
            whole = Piece(full, owner, start[owner], stop[owner], level)
            yield from self._off_risk(whole, rows[owner], hazard)
        for number, band in enumerate(self._bands):
            for owner in _batches(np.flatnonzero(band_of == number)):
                members = self._member[rows[owner]]
                yield from band.pieces(full, hazard, owner, members, start, stop)

    def _off_risk(self, whole: Piece, rows: Ints, hazard: bool) -> Iterator[Piece]:
        """The full masses before each row enters, and their multiple after it leaves."""
        table, matters = self.table, self._band[rows] >= 0
        first, left = table.first[rows] * matters, table.stop[rows] * matters
        yield from whole.within(0, np.minimum(first, _end(table, 0, hazard)))
        after = whole if hazard else replace(whole, log_scale=self.log_ratio[rows])
        yield from after.within(left, _end(table, left, hazard))


def _batches(owners: Ints) -> list[Ints]:
    """Batches bound the memory. Each builds its running sums anew, so there are only a few."""
    return np.array_split(owners, min(1 + len(owners) // _SMALLEST_BATCH, _MOST_BATCHES))


def _masses(table: RiskTable, hazard: bool) -> Masses:
    return Masses(np.log(table.hazard) if hazard else table.log_jumps)


def _end(table: RiskTable, start: Ints | int, hazard: bool) -> Ints | int:
    """Where full-sample masses run out: jumps stop at a factor of zero, and hazards go on."""
    return len(table.times) if hazard else table.next_zero(start) + 1
