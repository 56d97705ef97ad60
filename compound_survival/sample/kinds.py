"""The three kinds of sample: lifetimes, totals and repair logs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.sample.items import Items
from compound_survival.sample.links import pair_rows
from compound_survival.sample.table import Sample


@dataclass(frozen=True, eq=False)
class Lifetimes(Sample):
    """Items that fail at most once, each in one row or in start/stop rows."""

    after_failure = "lost"
    kind = "lifetimes"

    @cached_property
    def one_lifetime_each(self) -> bool:
        """Whether no unit has more than one lifetime."""
        return bool(self.unit is None or self.by_unit(1.0).max() <= 1)

    @cached_property
    def one_item_each(self) -> bool:
        """Whether each unit is one item that fails at most once, perhaps in start/stop rows."""
        return self.one_lifetime_each or bool(
            self.by_unit((~self.continuing).astype(float)).max() <= 1
            and not self.events @ self.continued
        )

    @cached_property
    def continued(self) -> Bools:
        """Whether a later row follows the same item."""
        return np.bincount(self._pairs[0], minlength=len(self)) > 0

    @cached_property
    def continuing(self) -> Bools:
        """Whether an earlier row followed the same item."""
        return np.bincount(self._pairs[1], minlength=len(self)) > 0

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints, bool]:
        if self.unit is None or self.entry is None:
            return np.arange(0), np.arange(0), True
        return pair_rows(self.unit, self.entry, self.time, self.failed, self.weights)

    def _items(self, renewed: bool) -> Items:
        return self.as_items(np.where(self.failed, 0.0, self.time) if renewed else self.time)

    def _running(self) -> Bools:
        if not self._pairs[2]:
            raise Refusal(
                "Every late entry is at an age where another row of its unit stops, so the rows "
                "may be start/stop rows or separate items with rounded ages",
                "pass $in_service",
            )
        return ~self.continued & ~self.failed


@dataclass(frozen=True, eq=False)
class Totals(Sample):
    """Counts of failures, whose `time` is the exposure in which they came."""

    has_ages = False
    kind = "counts"

    def _items(self, renewed: bool) -> Items:
        return self.as_items(np.zeros(len(self)))


@dataclass(frozen=True, eq=False)
class RepairLog(Sample):
    """Machines' lives, cut at each repair into start/stop rows, in order of unit and age."""

    recurrent = True
    kind = "history"

    @cached_property
    def continued(self) -> Bools:
        """Whether a later row follows the same machine."""
        return np.asarray(np.diff(self.unit_codes, append=-1) == 0)

    @cached_property
    def continuing(self) -> Bools:
        """Whether an earlier row followed the same machine."""
        return np.roll(self.continued, 1)

    @property
    def item_index(self) -> pd.Index:
        """The machines' labels."""
        return self.unit_index

    def _items(self, renewed: bool) -> Items:
        machines = self.as_items(self.time).take(~self.continued)
        return replace(machines, row=machines.unit)

    def first_failures(self) -> Lifetimes:
        """The time to each machine's first failure."""
        earlier: Ints = np.cumsum(self.failed) - self.failed
        starts = np.flatnonzero(~self.continuing)
        clean: Bools = earlier == np.repeat(earlier[starts], np.diff(starts, append=len(self)))
        rows = self.take(clean & (self.failed | ~self.continued))
        entry = None if self.entry is None or not self.entry[starts].any() else self.entry[starts]
        return rows.recast(Lifetimes, events=np.minimum(rows.events, 1.0), entry=entry)

    def ends(self) -> Floats:
        """The age at which each row's machine was last seen."""
        last = np.flatnonzero(~self.continued)
        return np.repeat(self.time[last], np.diff(last, prepend=-1))
