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
    values, _ = _losses(curves, times, area=False)
    for row, full, passed in zip(values, table.survival(times), table.passed(times), strict=True):
        row[:] = table.unsort(np.clip(full - row, 0, 1) * (passed <= curves.zero))
    return values


def pseudo_values(curves: DeleteOneCurves, times: Floats, area: bool) -> Floats:
    """Times × rows: (W·s − (W − w)·s₋ⱼ)/w, for survival or for the area under it.

    W is the total weight and w the weight removed. A row without weight gets s.
    """
    table = curves.table
    values, full = _losses(curves, times, area)
    leverage = np.zeros(len(table.removed))
    np.divide(table.weight.sum() - table.removed, table.removed, leverage, where=table.removed > 0)
    for row, estimate in zip(values, (times if area else 1.0) - full, strict=True):
        row[:] = table.unsort(estimate + leverage * row)
    return values


def _losses(curves: DeleteOneCurves, times: Floats, area: bool) -> tuple[Floats, Floats]:
    """The extra fall of the curve or its area without each row (times × rows), and the fall."""
    table, rows = curves.table, np.arange(len(curves.zero), dtype=np.int32)
    start, stop = (np.broadcast_to(end, len(rows)) for end in (0, table.passed(times).max()))
    full = _integrate(full_pieces(table, start[:1], stop[:1]), table.times, times, area, 1)
    values = _integrate(curves.pieces(rows, start, stop), table.times, times, area, len(rows))
    values -= full
    return values, full[:, 0]


def _integrate(
    pieces: Iterable[Piece], failures: Floats, times: Floats, area: bool, n_curves: int
) -> Floats:
    """Times × curves: the sum of the jumps up to each time, for an area each × the time since."""
    totals = np.zeros((len(times), n_curves))
    for piece in pieces:
        masses, starts, stops = piece.trimmed()
        ages, mass = failures[masses.span], masses.signed * np.exp(masses.log)
        # Sums from the far end stay precise however low the curve has fallen.
        tails = [tail_sums(mass), *([tail_sums(mass * ages)] if area else [])]
        cuts = np.searchsorted(ages, times, side="right")
        for first in range(0, len(starts), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            start, stop = starts[chunk], stops[chunk]
            scale = np.broadcast_to(piece.factor, len(starts))[chunk]
            scale = scale * bounded_exp(piece.log_scale[chunk])
            whole, end = _between(tails, start, stop), stop.max()
            for number in np.flatnonzero(cuts > start.min()):
                cut = cuts[number]
                sums = whole if cut >= end else _between(tails, start, stop, cut)
                loss = times[number] * sums[0] - sums[1] if area else sums[0]
                np.add.at(totals[number], piece.owner[chunk], scale * loss)
    return totals


def _between(tails: list[Floats], start: Ints, stop: Ints, cut: int | None = None) -> list[Floats]:
    if cut is not None:
        # Most stretches of a chunk lie alike, and an end that they share needs one look-up.
        start = start if start.max() <= cut else np.minimum(start, cut)
        stop = np.array([cut]) if stop.min() >= cut else np.minimum(stop, cut)
    return [tail[start] - tail[stop] for tail in tails]
