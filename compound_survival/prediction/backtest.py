"""Cut the data at an earlier point, and see what came after."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints, sum_by, weighted_quantile
from compound_survival.errors import Refusal
from compound_survival.product_limit.risk import RiskTable
from compound_survival.sample import Roster, Sample
from compound_survival.sample.columns import listing
from compound_survival.sample.inspections import middles
from compound_survival.sample.ties import ROUND_OFF, same_age, tie_ages

NO_LIMIT = 1e300
"""An age that no item reaches, and that can still be averaged."""
_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Cut:
    """The data as they stood at a cut, and the items then in service.

    Attributes
    ----------
    roster
        Each item's limit is the age at which its observation was to end.
    soonest, waits, failures, items, modes
        For each later failure of those items: the least and the most time from the cut to it, its
        count, its item's position in the roster, and any mode.
    """

    sample: Sample
    roster: Roster
    soonest: Floats
    waits: Floats
    failures: Floats
    items: Ints
    modes: Ints | None

    def observed(self, horizons: Floats, sets: Ints | None = None, size: int = 1) -> Floats:
        """Sets × horizons: the failures that came within each, given each failure's set if any.

        One whose interval holds the horizon counts by the share of the interval that came before.
        """
        sets = 0 * self.items if sets is None else sets
        lengths, table = self.waits - self.soonest, np.empty((size, len(horizons)))
        for column, horizon in zip(table.T, horizons, strict=True):
            part = np.clip(horizon - self.soonest, 0.0, lengths) / np.where(lengths, lengths, 1.0)
            came = np.maximum(part, self.waits <= horizon * (1 + ROUND_OFF))
            column[:] = sum_by(sets, self.failures * came, size)
        return table


def usual_cut(sample: Sample) -> float:
    """The median age at failure, or the nearest inspection to it that no interval spans."""
    counts = sample.events * sample.weights
    median = float(weighted_quantile(sample.time, counts, 0.5))
    if sample.lower is None:
        return median
    lower, upper = np.sort(sample.lower[counts > 0]), np.sort(sample.time[counts > 0])
    begun, ended = np.searchsorted(lower, upper), np.searchsorted(upper, upper, side="right")
    free = upper[(begun <= ended) & (upper < sample.time.max())]
    return float(free[np.abs(free - median).argmin()]) if len(free) else median


def cut_on_calendar(sample: Sample, time: float) -> Cut:
    """Cut the records at a time on their calendar. A meter ran evenly between its readings."""
    assert sample.watched is not None
    assert sample.calendar is not None
    (first, last), item = sample.watched.T, sample.item_codes
    rate = np.divide(sample.at_risk, last - first, out=np.zeros(len(sample)), where=last > first)
    slack = ROUND_OFF * abs(time)
    begun, over = first <= time + slack, last <= time + slack
    age = np.where(over, sample.time, sample.starts + np.maximum(time - first, 0.0) * rate)
    age = _of_item(item, np.where(begun, age, -1.0), "max")
    watched = np.minimum(sample.watched - time, 0.0)
    moved = replace(sample, calendar=sample.calendar.moved(time), watched=watched)
    return cut_sample(moved, age, None, sample.ends(), (begun, np.where(over, 0.0, last - time)))


def cut_sample(
    sample: Sample,
    age: Floats | float | None,
    back: float | None,
    end: Floats | None,
    dated: tuple[Bools, Floats] | None = None,
) -> Cut:
    """Cut each row at an `age`, or a time `back` from the `end` of its observation.

    A cut that is `dated` comes with whether each row had begun, and how much later it ended.
    """
    if sample.time.min() < 0:
        raise Refusal("A backtest follows items from age zero, and some durations are negative")
    item = sample.item_codes
    end = _ends(sample) if end is None else _of_item(item, end, "max")
    cut = np.full(len(sample), age) if back is None else end - back
    start, time, cut, end = tie_ages(sample.starts, sample.time, cut, end)
    if (cut != _of_item(item, cut, "max")).any():
        raise Refusal("varies within an item", "give each item one value", "cut_age")
    # A failure whose age was rounded down came after that age.
    delayed = sample.failed & (sample.rounding == "down")
    after = (time > cut) | (time == cut) & delayed
    begun = (cut > 0) & ((start < cut) | ~after)
    waits = (time - cut) * (1 + 4 * ROUND_OFF * delayed)
    if dated is not None:
        (begun, waits), after = dated, dated[1] > 0
    kept = np.flatnonzero(begun)
    if not len(kept):
        raise Refusal("The cut leaves no data to fit", "choose a later one")
    entry = None if sample.entry is None else start
    events = sample.events * ~after
    earlier = replace(sample, time=np.minimum(time, cut), entry=entry, events=events, item=item)
    soonest = time
    if sample.lower is not None:
        soonest = np.where(same_age(sample.lower, cut), cut, sample.lower)
        if (spanned := after & (soonest < cut) & (sample.weights > 0)).any():
            raise Refusal(
                f"The cut falls within the intervals of rows {listing(sample.index[spanned])}, so "
                "it is not known how those items then stood",
                "cut at an age at which all were inspected, with $cut_age",
            )
        lower = np.where(events > 0, np.minimum(soonest, earlier.time), earlier.time)
        earlier = replace(
            earlier, time=middles(lower, earlier.time), lower=lower, upper=earlier.time
        )
    goes_on = sample.recurrent | sample.continued | ~sample.failed
    running = after | (time == cut) & (end > cut) & goes_on
    retired = None if dated is None else ~running & (events == 0)
    earlier = replace(earlier, retired=retired).take(kept)
    items = earlier.as_items(earlier.time).take(
        running[kept] & ~earlier.continued & (earlier.weights > 0)
    )
    in_roster = np.full(item.max() + 1, -1)
    in_roster[item[kept[items.row]]] = np.arange(len(items))
    later = np.flatnonzero((in_roster[item] >= 0) & after & sample.failed)
    if not sample.recurrent:  # The forecast loses an item at its first failure.
        later = later[time[later] == _of_item(item[later], time[later], "min")]
    roster = Roster(earlier.index, replace(items, limit=np.minimum(end[kept[items.row]], NO_LIMIT)))
    failures = sample.events * sample.weights
    spans = (waits - (time - soonest))[later], waits[later]
    modes = None if sample.mode is None else sample.mode[later]
    return Cut(earlier, roster, *spans, failures[later], in_roster[item[later]], modes)


def _of_item(item: Ints, values: Floats, statistic: str) -> Floats:
    """The least or greatest value of each row's item."""
    return np.asarray(pd.Series(values).groupby(item).transform(statistic))


def _ends(sample: Sample) -> Floats:
    """The age at which the observation of each row's item was to end."""
    if (ends := sample.ends()) is not None:
        return ends
    item, last = sample.item_codes, ~sample.continued
    entry = None if sample.entry is None else _of_item(item, sample.entry, "min")
    ends = np.zeros(len(sample))
    ends[last] = _impute_ends(replace(sample, entry=entry).take(last).tied)
    return _of_item(item, ends, "max")


def _impute_ends(sample: Sample) -> Floats:
    """The ends of observation of items with one row each.

    A failure hides that age. Ignoring this would credit failed items with longer watches than the
    others, so each gets an evenly spread draw from the censoring ages beyond its own.
    """
    censoring = RiskTable.of(replace(sample, events=1 - sample.events))
    failed = np.flatnonzero(sample.failed)
    failed = failed[np.argsort(sample.time[failed], kind="stable")]
    reached = censoring.survival(np.nextafter(sample.time[failed], -np.inf))
    levels = reached * ((0.5 + _GOLDEN * np.arange(len(failed))) % 1)
    picks = np.searchsorted(-censoring.survival(censoring.times), -levels)
    ends = sample.time.copy()
    ends[failed] = np.maximum(np.append(censoring.times, np.inf)[picks], sample.time[failed])
    return ends
