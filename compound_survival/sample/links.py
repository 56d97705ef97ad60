"""Where the items are not named, tell one item's start/stop rows from separate items."""

import numpy as np
import pandas as pd
from scipy import sparse

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.sample.table import Sample
from compound_survival.sample.ties import ROUND_OFF, same_age

_SLACK = 0.1
"""The share of its length by which a row may overlap the next of the same item."""
_MANY = 0.3
"""The share of late rows that a way of writing start/stop rows leaves its mark on, at the least."""
_ERRORS = 3.5
"""The standard errors by which a count is beyond chance, in all but one fleet in thousands."""
_FOLD = 10
"""Fewer meetings count only at this multiple of chance, which yearly cohorts do not reach."""
_BLUR = 2
"""The ticks by which rounding can move a difference of two ages, or twice that difference."""
_TICKS, _NO_GAP, _PER_UNIT = 2**30, 2**32, 2**35
"""The ticks in the greatest age; more than any gap within a unit; and from one unit to the next."""
_AS_COMMON = 0.8
"""The share of the commonest gap's count at which another gap is about as common."""
_MANY_GAPS = 50
"""Among so many gaps between rounded ages, one would come twice."""


def infer_items(sample: Sample) -> tuple[Ints, bool]:
    """Each row's item, and whether the rows settle which items are still running."""
    separate = np.arange(len(sample))
    unit = np.zeros_like(separate) if sample.unit is None else sample.unit
    start, stop, kept = sample.starts, sample.time, sample.weights > 0
    almost = stop - _SLACK * (stop - start)
    if np.bincount(unit, kept * (almost - start)).max() <= stop.max() - start.min():
        order = separate[kept][np.lexsort(((start + stop)[kept], unit[kept]))]
        same_unit = np.diff(unit[order]) == 0
        first, second = order[:-1][same_unit], order[1:][same_unit]
        if (start[second] >= almost[first] - ROUND_OFF * np.abs(almost[first])).all():
            # No unit has two rows at once. Past a gap, the item may be the same or another.
            meets = sample.tied.starts[second] == sample.tied.time[first]
            meets &= sample.weights[second] == sample.weights[first]
            settled = bool((meets | sample.failed[first]).all())
            return _join(len(sample), first[meets], second[meets]), settled
    return _among_many(sample, unit, almost)


def _among_many(sample: Sample, unit: Ints, almost: Floats) -> tuple[Ints, bool]:
    """Where units hold several items at once, rows are separate unless they look continued."""
    separate, start, stop = np.arange(len(sample)), sample.starts, sample.time
    kept = sample.weights > 0
    late, running = kept & (start > start.min()), kept & ~sample.failed
    lasting = ~same_age(start, stop)  # A row of no length would meet itself.
    if not ((late & lasting).any() and (running & lasting).any()):
        return separate, True
    # One axis of whole numbers, on which each unit has a stretch of its own.
    tick = max(stop.max(), -start.min()) / _TICKS
    starts, stops = (
        np.sort(unit[rows] * _PER_UNIT + np.rint(ages[rows] / tick).astype(np.int64))
        for rows, ages in ((late & lasting, start), (running & lasting, stop))
    )
    gap, rounded = _commonest_gap(starts, stops, np.median((stop - almost)[running]) / tick)
    rounded = rounded or not (stop % 1).any()
    # Rounded ages meet by chance about as often at other multiples of that gap.
    counts = _meetings(starts, stops, gap * np.array([0, 1, -1, 2]))
    exact, shifted = (
        _stands_out(counts, i, len(starts))
        and not _vary_apart(unit, start / (gap * tick), stop / (gap * tick) + i, late, running)
        for i in (0, 1)
    )
    met, gapped, *chance = counts.sum(axis=1)
    # Unrounded ages never meet by chance. Within units, rows that could all be chained are in
    # doubt even if chance explains that.
    if exact or (met and not rounded) or (met == len(starts) and sample.unit is not None):
        first, second = _pair(sample.tied, unit, separate[kept], separate[late])
        late[second] = False
        proven = not (any(chance) or _listed_in_turn(unit, start, almost, late, running))
        fine = len(np.unique(sample.tied.time[kept])) > kept.sum() / 2
        whole = not late.any() or (proven and len(first) >= met)
        return _join(len(sample), first, second), bool(whole and fine)
    shifted = shifted and gapped > _MANY * len(starts)
    return separate, not (shifted or _listed_in_turn(unit, start, almost, late, running))


def _join(size: int, first: Ints, second: Ints) -> Ints:
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (size, size))
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1])


def _pair(tied: Sample, unit: Ints, rows: Ints, late: Ints) -> tuple[Ints, Ints]:
    """Rows that stop, and late rows of their units that start at that age, one to one."""
    # A failure more often ends an item's record, and a row of no length lies between two others.
    empty = tied.starts == tied.time
    rows = rows[np.lexsort((empty[rows], tied.failed[rows]))]
    late = late[np.argsort(~empty[late], kind="stable")]
    ends = []
    for some, ages in ((rows, tied.time), (late, tied.starts)):
        end = pd.DataFrame({"unit": unit[some], "weight": tied.weights[some], "age": ages[some]})
        ends.append(end.assign(tie=end.groupby(list(end), sort=False).cumcount(), row=some))
    pairs = ends[0].merge(ends[1], on=["unit", "weight", "age", "tie"])
    first, second = pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy()
    return first[first != second], second[first != second]


def _commonest_gap(starts: Ints, stops: Ints, overlap: float) -> tuple[int, bool]:
    """The commonest gap from a stop to a start nearby, and whether ages may be rounded.

    They are not if, of many gaps, none comes twice.
    """
    # A spread of starts, and the ten distinct stops around each, are enough to find it.
    some, ages = np.unique(starts[:: len(starts) // 10_000 + 1]), np.unique(stops)
    near = np.searchsorted(ages, some) + np.arange(-8, 2)[:, None]
    gaps = (some - ages[np.clip(near, 0, len(ages) - 1)])[(near >= 0) & (near < len(ages))]
    gaps = gaps[(np.abs(gaps) > _BLUR) & (gaps > -overlap) & (gaps < _NO_GAP)]
    values, often = np.unique(np.append(gaps, _NO_GAP), return_counts=True)
    # On a lattice all gaps are about as common, and its step is the one wanted.
    common = values[often >= _AS_COMMON * often.max()]
    rounded = bool(often.max() > 1 or len(gaps) < _MANY_GAPS)
    return int(common[np.abs(common - _BLUR).argmin()]), rounded


def _meetings(starts: Ints, stops: Ints, gaps: Ints) -> Ints:
    """Gaps × distinct starts: how many of those starts have a stop of their own that far before."""
    distinct, counts = np.unique(starts, return_counts=True)
    low, high = (np.searchsorted(stops, distinct - gaps[:, None] + k) for k in (-_BLUR, _BLUR + 1))
    return np.asarray(np.minimum(high - low, counts))


def _stands_out(meetings: Ints, gap: int, starts: int) -> bool:
    """Whether one gap has far more meetings than each other, or alone accounts for every start."""
    own, others = meetings[gap], np.delete(meetings, gap, axis=0)
    chance = others.sum(axis=1)
    excess = own.sum() - chance
    if own.sum() == starts > _ERRORS**2:
        return bool(excess.min() > 0)
    # Items that were installed together meet together, so the errors are taken age by age.
    significant = excess > _ERRORS * np.linalg.norm(own - others, axis=1)
    large = excess > np.minimum(_MANY * (starts - chance), _FOLD * chance)
    return bool((significant & large).all())


def _vary_apart(unit: Ints, start: Floats, stop: Floats, late: Bools, running: Bools) -> bool:
    """Whether a unit with more starts than usual in a period plainly has no more stops in it.

    Separate items meet more often than at other gaps if the fleet's entries and exits happen to
    keep pace. Only continued rows make them do so unit by unit.
    """
    periods = np.unique(np.rint(np.append(start, stop)), return_inverse=True)[1].reshape(2, -1)
    shape = unit.max() + 1, periods.max() + 1
    if min(shape) < _ERRORS or shape[0] * shape[1] > late.sum():
        return False
    residuals = []
    for rows, period in zip((late, running), periods, strict=True):
        table = np.zeros(shape)
        np.add.at(table, (unit[rows], period[rows]), 1)
        residuals.append(table - np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum())
    starts, stops = residuals
    shared = starts * stops
    return bool(shared.sum() + _ERRORS * np.linalg.norm(shared) < _MANY * np.sum(starts**2))


def _listed_in_turn(unit: Ints, start: Floats, stop: Floats, late: Bools, running: Bools) -> bool:
    """Whether late rows follow on from the row above far more often than from the one below.

    Separate items do not, whether they are in no order or sorted by entry or by exit.
    """
    same = np.diff(unit) == 0
    above = np.sum(same & late[1:] & running[:-1] & (start[1:] >= stop[:-1]))
    below = np.sum(same & late[:-1] & running[1:] & (start[:-1] >= stop[1:]))
    return bool(abs(above - below) > max(_ERRORS * np.sqrt(above + below), _MANY * late.sum()))
