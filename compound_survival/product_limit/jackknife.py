"""Delete-one survival and restricted mean life, and their pseudo-values."""

from collections.abc import Iterable

import numpy as np

from compound_survival.arrays import Floats, Ints
from compound_survival.product_limit.delete_one import DeleteOneCurves, full_pieces
from compound_survival.product_limit.pieces import Piece
from compound_survival.product_limit.sums import tail_sums
from compound_survival.product_limit.windows import bounded_exp

_CHUNK = 16_384  # Stretches at a time, so that the temporaries stay in cache.


def delete_one_survival(curves: DeleteOneCurves, times: Floats) -> Floats:
    """Times × rows: the Kaplan-Meier curve without each row."""
    table = curves.table
    values = _losses(curves, times, area=False)
    for row, full, passed in zip(values, table.survival(times), table.passed(times), strict=True):
        row[:] = table.unsort(np.clip(full - row, 0, 1) * (passed <= curves.zero))
    return values


def pseudo_values(curves: DeleteOneCurves, times: Floats, area: bool) -> Floats:
    """Times × rows: (W·s − (W − w)·s₋ⱼ)/w, for survival or for the area under it.

    W is the total weight and w the weight removed. A row without weight gets s.
    """
    table = curves.table
    leverage = np.zeros(len(table.removed))
    np.divide(table.weight.sum() - table.removed, table.removed, leverage, where=table.removed > 0)
    estimates = (times if area else 1.0) - _full_losses(curves, times, area)
    values = _losses(curves, times, area)
    for row, estimate in zip(values, estimates, strict=True):
        row[:] = table.unsort(estimate + leverage * row)
    return values


def _losses(curves: DeleteOneCurves, times: Floats, area: bool) -> Floats:
    """Times × rows: how much lower the curve, or the area under it, is without each row."""
    table, rows = curves.table, np.arange(len(curves.zero))
    start, stop = (np.broadcast_to(end, len(rows)) for end in (0, table.passed(times).max()))
    values = _integrate(curves.pieces(rows, start, stop), table.times, times, area, len(rows))
    values -= _full_losses(curves, times, area)[:, None]
    return values


def _full_losses(curves: DeleteOneCurves, times: Floats, area: bool) -> Floats:
    table = curves.table
    pieces = full_pieces(table, np.array([0]), np.array([len(table.times)]))
    return _integrate(pieces, table.times, times, area, 1)[:, 0]


def _integrate(
    pieces: Iterable[Piece], failures: Floats, times: Floats, area: bool, n_curves: int
) -> Floats:
    """Times × curves: the sum of the jumps up to each time, for an area each × the time since."""
    totals = np.zeros((len(times), n_curves))
    for piece in pieces:
        masses = piece.masses
        ages, mass = failures[masses.span], masses.signed * np.exp(masses.log)
        # Sums from the far end stay precise however low the curve has fallen.
        tails = [tail_sums(mass), *([tail_sums(mass * ages)] if area else [])]
        cuts = np.searchsorted(ages, times, side="right")
        scales = piece.factor * bounded_exp(piece.log_scale)
        for first in range(0, len(scales), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            start, stop = piece.start[chunk] - masses.first, piece.stop[chunk] - masses.first
            for number in np.flatnonzero(cuts > start.min()):
                low, high = np.minimum(start, cuts[number]), np.minimum(stop, cuts[number])
                sums = _between(tails, low, high, times[number])
                np.add.at(totals[number], piece.owner[chunk], scales[chunk] * sums)
    return totals


def _between(tails: list[Floats], start: Ints, stop: Ints, time: float) -> Floats:
    mass, *moment = (tail[start] - tail[stop] for tail in tails)
    return time * mass - moment[0] if moment else mass
