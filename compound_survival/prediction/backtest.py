"""Cut the data at an earlier point, and see what came after."""

from dataclasses import dataclass, replace

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.product_limit.risk import RiskTable
from compound_survival.sample import Lifetimes, Roster, Sample

_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Cut:
    """The data as they stood at a cut, and the items then in service.

    Attributes
    ----------
    roster
        Each item's limit is the age at which its observation was to end.
    waits, failures
        The time from the cut to each later failure of those items, and its count.
    """

    sample: Sample
    roster: Roster
    waits: Floats
    failures: Floats

    def observed(self, horizons: Floats) -> Floats:
        """The failures that came within each horizon."""
        order = np.argsort(self.waits)
        totals = np.append(0.0, np.cumsum(self.failures[order]))
        return totals[np.searchsorted(self.waits[order], horizons, side="right")]


def cut_sample(sample: Sample, age: float | None, back: float | None, end: Floats | None) -> Cut:
    """Cut every row at an `age`, or a time `back` from the `end` of its observation."""
    if sample.time.min() < 0:
        raise Refusal("A backtest follows items from age zero, and some durations are negative")
    end = _ends(sample) if end is None else end
    cut = np.full(len(sample), age) if back is None else end - back
    start = np.zeros(len(sample)) if sample.entry is None else sample.entry
    kept = np.flatnonzero((start < cut) | (sample.time <= cut) & (cut > 0))
    running = (sample.time > cut) & (start <= cut) & (cut > 0)
    running |= (sample.time == cut) & (end > cut) & (sample.recurrent | ~sample.failed)
    if not len(kept):
        raise Refusal("The cut leaves no data to fit", "choose a later one")
    events = sample.events * (sample.time <= cut)
    earlier = replace(sample, time=np.minimum(sample.time, cut), events=events).take(kept)
    items = earlier.recast(Lifetimes).in_service(running[kept])
    waiting = np.zeros(len(sample), dtype=bool)
    waiting[kept[items.row]] = True
    if sample.continued.any():
        # Later rows of an item that was in service are its later life.
        watched = np.bincount(sample.unit_codes, waiting, sample.n_units) > 0
        waiting |= watched[sample.unit_codes] & sample.continuing & (cut > 0)
    later = waiting & (sample.time > cut)
    roster = Roster(earlier.index, replace(items, limit=np.minimum(end[kept[items.row]], 1e300)))
    return Cut(earlier, roster, (sample.time - cut)[later], (sample.events * sample.weights)[later])


def _ends(sample: Sample) -> Floats:
    """The age at which each row's observation was to end.

    A failure hides that age. Ignoring this would credit failed items with longer watches than the
    others, so each gets an evenly spread draw from the censoring ages beyond its own.
    """
    if (ends := sample.ends()) is not None:
        return ends
    if sample.continued.any():
        raise Refusal("Start/stop rows do not show when each item's observation ends", "pass $end")
    censoring = RiskTable.of(replace(sample, events=1 - sample.events))
    failed = np.flatnonzero(sample.failed)
    failed = failed[np.argsort(sample.time[failed], kind="stable")]
    reached = censoring.survival(np.nextafter(sample.time[failed], -np.inf))
    levels = reached * ((0.5 + _GOLDEN * np.arange(len(failed))) % 1)
    picks = np.searchsorted(-censoring.survival(censoring.times), -levels)
    ends = sample.time.copy()
    ends[failed] = np.maximum(np.append(censoring.times, np.inf)[picks], sample.time[failed])
    return ends
