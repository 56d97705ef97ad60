"""The kinds of sample: lifetimes, warranty returns, totals and repair logs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.sample.columns import listing
from compound_survival.sample.events import all_running
from compound_survival.sample.items import Items
from compound_survival.sample.links import infer_items
from compound_survival.sample.table import Sample


@dataclass(frozen=True, eq=False)
class Lifetimes(Sample):
    """Items that fail at most once, each in one row or in start/stop rows."""

    after_failure = "lost"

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

    @property
    def item_codes(self) -> Ints:
        """A code for each row's item. Rows that do not settle this are refused."""
        self._require_settled()
        return self._items[0]

    def _require_settled(self) -> None:
        if not self._items[1]:
            raise Refusal(
                "Rows begin where others stop, or just after, so they may be one item's start/stop "
                "rows or separate items",
                "name each row's item with $item in the fit, or pass $in_service",
            )

    @cached_property
    def _items(self) -> tuple[Ints, bool]:
        if self.item is not None:
            return self.item, True
        if self.entry is None or self.calendar is not None:  # Dates show which rows are running.
            return np.arange(len(self)), True
        codes, settled = infer_items(self)
        # Without units, the fit has taken each row for an item of its own.
        return codes, settled and (self.unit is not None or codes.max() + 1 == len(self))

    @cached_property
    def successions(self) -> tuple[Ints, Ints]:
        """The rows that a later row of their item follows, and those rows."""
        if self.item is None and (self.unit is None or self.entry is None):
            return np.arange(0), np.arange(0)
        codes = self._items[0]
        shared = np.flatnonzero(np.bincount(codes)[codes] > 1)
        order = shared[np.lexsort(((self.starts + self.time)[shared], codes[shared]))]
        same = np.diff(codes[order]) == 0
        return order[:-1][same], order[1:][same]

    @cached_property
    def continued(self) -> Bools:
        """Whether a later row follows the same item."""
        return np.bincount(self.successions[0], minlength=len(self)) > 0

    @cached_property
    def continuing(self) -> Bools:
        """Whether an earlier row followed the same item."""
        return np.bincount(self.successions[1], minlength=len(self)) > 0

    @property
    def _running(self) -> Bools:
        return ~self.failed if self.retired is None else ~(self.failed | self.retired)

    def of_mode(self, mode: int) -> Self:
        """The rows in which only one mode's failures count, and the others censor."""
        rows = super().of_mode(mode)
        if self.unit is None or self.entry is None or not self._items[1]:
            return rows
        # A row that another mode ended must not pass for one that a later row continues.
        return replace(rows, item=self._items[0])

    def _in_service(self, flags: Bools | None, renewed: bool) -> Items:
        if flags is None:
            outcomes = self.source.other_outcomes
            if self.calendar is None and not all_running(self.source.failure_value, outcomes):
                raise Refusal(
                    f"The rows that did not fail are marked {listing(sorted(outcomes))}, and some "
                    "may have been lost to another cause",
                    "say which are running with $in_service",
                )
            self._require_settled()
            flags = self._running
        if self.continued.any() and self._items[1]:
            flags = flags & ~self.continued
        age = np.where(self.failed, 0.0, self.time) if renewed else self.time
        return self.as_items(age).take(np.flatnonzero(flags))


@dataclass(frozen=True, eq=False)
class Returns(Lifetimes):
    """A warranty chart. Each shipment has a row for its items still out, and one for each cell."""

    @property
    def item_index(self) -> pd.Index:
        """The shipments' labels."""
        return self.unit_index

    def _in_service(self, flags: Bools | None, renewed: bool) -> Items:
        assert self.watched is not None
        # Items go on ageing past the warranty, though their watch has ended.
        items = self.as_items(self.time - self.watched[:, 1])
        items = items.take(self._running & (True if flags is None else flags[self.unit_codes]))
        return replace(items, row=items.unit)


@dataclass(frozen=True, eq=False)
class Totals(Sample):
    """Counts of failures, whose `time` is the exposure in which they came."""

    has_ages = False

    def _in_service(self, flags: Bools | None, renewed: bool) -> Items:
        items = self.as_items(np.zeros(len(self)))
        return items if flags is None else items.take(flags)


@dataclass(frozen=True, eq=False)
class RepairLog(Sample):
    """Machines' lives, cut at each repair into start/stop rows, in order of unit and age."""

    recurrent = True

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

    @property
    def item_codes(self) -> Ints:
        """Each row's machine."""
        return self.unit_codes

    def _in_service(self, flags: Bools | None, renewed: bool) -> Items:
        serving = ~self.continued
        if flags is not None:
            serving = serving & flags[self.unit_codes]
        elif self.retired is not None:
            serving = serving & ~self.retired
        machines = self.as_items(self.time).take(serving)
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
