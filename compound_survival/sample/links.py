"""Where the items are not named, tell one item's start/stop rows from separate items."""

import numpy as np
import pandas as pd
from scipy import sparse

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.sample.table import Sample
from compound_survival.sample.ties import ROUND_OFF, same_age

_SLACK = 0.1
"""The share of its length by which a row may overlap the next of the same item."""
_MANY = 0.25
"""The share of rows that a way of writing start/stop rows leaves its mark on, at the least."""
_MOST = 0.6
"""If this share of late entries meet a stop, even chance meetings could hide start/stop rows."""
_PROOF = 10
"""This many meetings, where none come by chance, prove that rows continue one another."""
_BLUR = 2
"""The ticks by which rounding can move a difference of two ages, or twice that difference."""


def infer_items(sample: Sample) -> tuple[Ints, bool]:
    """Each row's item, and whether the rows settle which items are still running."""
    separate = np.arange(len(sample))
    unit = np.zeros_like(separate) if sample.unit is None else sample.unit
    start, stop, kept = sample.starts, sample.time, sample.weights > 0
    almost = stop - _SLACK * (stop - start)
    time_at_risk = np.bincount(unit, kept * (almost - start))
    if time_at_risk.max() <= stop.max() - start.min():
        order = separate[kept][np.lexsort(((start + stop)[kept], unit[kept]))]
        same_unit = np.diff(unit[order]) == 0
        first, second = order[:-1][same_unit], order[1:][same_unit]
        if (start[second] >= almost[first] - ROUND_OFF * np.abs(almost[first])).all():
            # No unit has two rows at once. Past a gap, the item may be the same or another.
            meets = sample.tied.starts[second] == sample.tied.time[first]
            meets &= sample.weights[second] == sample.weights[first]
            settled = bool((meets | sample.failed[first]).all())
            return _join(len(sample), first[meets], second[meets]), settled
    late = np.flatnonzero(kept & (start > start.min()))
    running = np.flatnonzero(kept & ~sample.failed & ~same_age(start, stop))
    if not (len(late) and len(running)):
        return separate, True
    # One axis of whole numbers, on which each unit has a stretch of its own.
    tick = max(stop.max(), -start.min()) / 2**30
    starts, stops, almosts = (
        unit[rows] * 2**35 + np.rint(ages[rows] / tick).astype(np.int64)
        for rows, ages in ((late, start), (running, stop), (running, almost))
    )
    exact, shifted, chance = _count_meetings(np.sort(starts), np.sort(stops), stops - almosts)
    # Four standard errors, with a floor for a count by chance that happens to be zero.
    beyond_chance = min(chance + 4 * np.sqrt(chance + len(late) / 1000), _MOST * len(late))
    if shifted > max(beyond_chance, _MANY * len(late), exact, 2):
        return separate, False
    proven = chance == 0 and exact >= _PROOF
    if proven or exact > min(beyond_chance, len(late) / 2):
        first, second = _pair(sample.tied, unit, separate[kept], late)
        if len(first) == len(late) or (proven and len(first) >= exact):
            distinct = len(np.unique(sample.tied.time[kept])) > kept.sum() / 2
            return _join(len(sample), first, second), bool(distinct)
    if exact > beyond_chance or _listed_in_turn(sample, unit, tick) > max(
        _MANY * len(late), _PROOF
    ):
        return separate, False
    few, weights = len(late) < _MANY * len(running), (sample.weights[running], sample.weights[late])
    return separate, few or not _each_follows(almosts, starts, *weights)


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


def _count_meetings(starts: Ints, stops: Ints, slack: Ints) -> tuple[int, int, int]:
    """How many sorted starts meet a stop: exactly, after the commonest gap, and by chance.

    Rounded ages meet by chance about as often at other multiples of that gap.
    """
    distinct, counts = np.unique(starts, return_counts=True)

    def meetings(gap: int) -> int:
        low, high = (np.searchsorted(stops, distinct - gap + k) for k in (-_BLUR, _BLUR + 1))
        return int(np.minimum(high - low, counts).sum())

    # A spread of starts, and the ten distinct stops around each, are enough to find that gap.
    some, ages = starts[:: len(starts) // 10_000 + 1], np.unique(stops)
    near = np.searchsorted(ages, some) + np.arange(-8, 2)[:, None]
    gaps = (some - ages[np.clip(near, 0, len(ages) - 1)])[(near >= 0) & (near < len(ages))]
    gaps = gaps[(np.abs(gaps) > _BLUR) & (gaps > -np.median(slack)) & (gaps < 2**32)]
    if not len(gaps):
        return meetings(0), 0, 0
    values, often = np.unique(gaps, return_counts=True)
    gap = values[often.argmax()]
    return meetings(0), meetings(gap), max(meetings(-gap), meetings(2 * gap))


def _listed_in_turn(sample: Sample, unit: Ints, tick: float) -> int:
    """How many more rows begin at one gap after the row above than after the row above that."""

    def gaps(lag: int) -> Floats:
        gap: Floats = np.rint((sample.starts[lag:] - sample.time[:-lag]) / tick)
        usable: Bools = (gap >= 0) & (unit[lag:] == unit[:-lag]) & ~sample.failed[:-lag]
        return gap[usable]

    values, often = np.unique(np.append(gaps(1), 0), return_counts=True)
    return int(often.max() - np.sum(gaps(2) == values[often.argmax()]))


def _each_follows(stops: Ints, starts: Ints, stopping: Floats, starting: Floats) -> bool:
    """Whether each starting item has one of its own, in its unit, that stopped earlier."""
    keys = np.append(2 * stops, 2 * starts + 1)
    order = np.argsort(keys)
    units = (keys[order] + 2**35) >> 36
    change = pd.Series(np.append(stopping, -starting)[order])
    return bool(change.groupby(units).cumsum().min() >= 0)
