"""What every validated sample has."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints, sum_by
from compound_survival.errors import Refusal
from compound_survival.sample.calendar import Calendar
from compound_survival.sample.columns import Column, aligned
from compound_survival.sample.covariates import Design
from compound_survival.sample.events import read_flags
from compound_survival.sample.items import Items
from compound_survival.sample.ties import tie_ages

WeightType: TypeAlias = Literal["count", "sampling"]
EntryType: TypeAlias = Literal["selected", "window"]
Rounding: TypeAlias = Literal["auto", "up", "down", "nearest", "none"]
S = TypeVar("S", bound="Sample")
_ROW_FIELDS = (
    "time events weights index entry unit item groups covariates stratum nuisance lower upper "
    "mode retired watched usage"
)


@dataclass(frozen=True)
class Source:
    """How the user's table was laid out, which says how to read others like it.

    Attributes
    ----------
    columns
        The name of each argument's column.
    other_outcomes
        The words in the column of events that do not mean a failure.
    """

    columns: dict[str, Hashable] = field(default_factory=dict)
    failure_value: Hashable | None = None
    other_outcomes: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Sample(ABC):
    """Rows at risk on (entry, time], each ending in `events` failures.

    Attributes
    ----------
    has_ages
        Whether `time` is an age, and not a total exposure.
    recurrent
        Whether the rows follow machines from one repair to the next.
    after_failure
        What becomes of a failed item, unless a forecast says otherwise.
    index, labels
        The input's row labels and, if rows share units, the units' labels.
    unit
        Each row's position in `labels`, or None where each row is its own unit.
    item
        A code for each row's physical item, where the user named them.
    groups, levels
        Rows × levels: each row's position among the labels of each further level, such as sites.
        A level is named after its column, or by a tuple if it combines several.
    rounding
        How the ages were rounded when they were recorded.
    lower, upper
        The ages between which each row's failures came, from inspections or once rounded ages have
        been read as intervals. Where the two are equal, the age is exact.
    step, overrun
        The period of such rounded ages, and what was added to the ages of running items.
    mode, modes
        Each row's position among the labels of the failure modes, or −1 if it did not fail.
    retired
        Whether each row left service without a failure that counts here.
    calendar, watched
        When the records end; and rows × 2, the times on that calendar at which each row's watch
        began and ended. The records' end is 0.
    usage
        The age that each row's item gains in one unit of the calendar's time, where that is not 1.
    selected
        Whether entry selected the unit, or only opened the window on a row.
    covariates, stratum, design
        Centred covariates, stratum codes, and the recipe that makes both for new rows.
    nuisance
        The second measurement of a bivariate family.
    """

    has_ages: ClassVar[bool] = True
    recurrent: ClassVar[bool] = False
    after_failure: ClassVar[Literal["lost", "repaired"]] = "repaired"

    time: Floats
    events: Floats
    weights: Floats
    index: pd.Index
    weight_type: WeightType = "count"
    entry: Floats | None = None
    selected: bool = False
    unit: Ints | None = None
    labels: pd.Index | None = None
    covariates: Floats | None = None
    stratum: Ints | None = None
    design: Design | None = None
    nuisance: Floats | None = None
    item: Ints | None = None
    groups: Ints | None = None
    levels: tuple[pd.Index, ...] = ()
    rounding: Rounding = "auto"
    step: float = 0.0
    overrun: float = 0.0
    lower: Floats | None = None
    upper: Floats | None = None
    mode: Ints | None = None
    modes: pd.Index | None = None
    retired: Bools | None = None
    calendar: Calendar | None = None
    watched: Floats | None = None
    usage: Floats | None = None
    source: Source = field(default_factory=Source)

    def __len__(self) -> int:
        return len(self.time)

    @property
    def unit_index(self) -> pd.Index:
        """The label of each unit."""
        return self.index if self.labels is None else self.labels

    @property
    def n_units(self) -> int:
        """The number of units that get an estimate."""
        return len(self.unit_index)

    @property
    def unit_codes(self) -> Ints:
        """Each row's position among the units."""
        return np.arange(len(self)) if self.unit is None else self.unit

    @cached_property
    def failed(self) -> Bools:
        """Whether each row ends in a failure."""
        return self.events > 0

    @property
    def inspected(self) -> bool:
        """Whether the user gave bounds on the failures' ages. `time` is then their middle."""
        return self.lower is not None and not self.step

    @cached_property
    def copies(self) -> Floats:
        """How many times each row occurs within its unit."""
        shared = self.unit is not None and self.weight_type == "count"
        return self.weights if shared else np.ones(len(self))

    @cached_property
    def unit_weights(self) -> Floats:
        """How many independent units each unit counts for.

        Sampling weights are scaled to sum to Kish's effective size, so their scale is irrelevant.
        """
        if self.weight_type == "count":
            return self.weights if self.unit is None else np.sign(self.by_unit(1.0))
        weights = self.by_unit(self.weights) / np.maximum(self.by_unit(1.0), 1)
        weights = weights / weights.max()
        return np.asarray(weights * (weights.sum() / (weights @ weights)))

    @cached_property
    def row_weights(self) -> Floats:
        """How much evidence each row carries: its copies times its unit's weight."""
        if self.weight_type == "count":
            return self.weights
        return self.unit_weights[self.unit_codes]

    @cached_property
    def n_failures(self) -> float:
        """The number of failures, counted by `row_weights`."""
        return float(self.events @ self.row_weights)

    @property
    def one_lifetime_each(self) -> bool:
        """Whether no unit has more than one lifetime."""
        return False

    @property
    def one_item_each(self) -> bool:
        """Whether each unit is one item that fails at most once, perhaps in start/stop rows."""
        return False

    @property
    def starts(self) -> Floats:
        """Each row's entry, which is zero where there is none."""
        return np.zeros(len(self)) if self.entry is None else self.entry

    @property
    def watched_from(self) -> Floats:
        """The entries, for risk sets. Failures rounded down to an item's entry came after it."""
        if self.rounding != "down":
            return self.starts
        return np.where(self.continuing, self.starts, np.nextafter(self.starts, -np.inf))

    @property
    def tied(self) -> Self:
        """The sample with ages that differ only by round-off made equal.

        Likelihoods do not depend on ties, so only what counts risk sets or joins rows pays for it.
        """
        return self if self._tied is None else self._tied

    @cached_property
    def _tied(self) -> Self | None:
        time, *entry = tie_ages(self.time, *([] if self.entry is None else [self.entry]))
        if time is self.time:
            return None
        return replace(self, time=time, entry=entry[0] if entry else None)

    @property
    def at_risk(self) -> Floats:
        """Each row's time at risk."""
        return self.time if self.entry is None else self.time - self.entry

    def by_unit(self, values: Floats | float) -> Floats:
        """Sum a row quantity over each unit's rows, with their copies."""
        if self.unit is None:
            return np.broadcast_to(values, len(self))
        return sum_by(self.unit, self.copies * values, self.n_units)

    @property
    def item_codes(self) -> Ints:
        """A code for each row's item. Rows that do not settle this are refused."""
        return np.arange(len(self))

    @property
    def continued(self) -> Bools:
        """Whether a later row follows the same item."""
        return np.zeros(len(self), dtype=bool)

    @property
    def continuing(self) -> Bools:
        """Whether an earlier row followed the same item."""
        return np.zeros(len(self), dtype=bool)

    @property
    def item_index(self) -> pd.Index:
        """The labels by which the sample's own items are named."""
        return self.index

    @property
    def item_of_row(self) -> Ints:
        """Each row's position in `item_index`."""
        return np.arange(len(self)) if self.item_index is self.index else self.unit_codes

    def in_service(self, flags: Column = None, renewed: bool = False) -> Items:
        """The items that are still running, or else those that `flags` marks in `item_index`.

        A failed item that is marked has been `renewed`, or else repaired.
        """
        if flags is not None:
            flags = read_flags(aligned(self.item_index, in_service=flags), "in_service")
        items = self._in_service(flags, renewed)
        return items.take(items.count > 0)

    @abstractmethod
    def _in_service(self, flags: Bools | None, renewed: bool) -> Items: ...

    def as_items(self, age: Floats) -> Items:
        """Each row as items of some age."""
        rows = np.arange(len(self))
        effects = self.covariates, self.stratum, self.groups
        return Items(rows, self.unit_codes, age, self.weights, None, *effects)

    def first_failures(self) -> "Sample":
        """The rows up to each item's first failure, as Kaplan-Meier reads them."""
        return self.tied

    def of_mode(self, mode: int) -> Self:
        """The rows in which only one mode's failures count, and the others censor."""
        assert self.mode is not None
        other = self.failed & (self.mode != mode)
        rows = replace(self, events=self.events * ~other, mode=None, modes=None)
        if self.recurrent:
            return rows
        return replace(rows, retired=other if self.retired is None else other | self.retired)

    def ends(self) -> Floats | None:
        """The age at which each row's item was to leave observation, if the data show it."""
        if self.watched is None:
            return None
        left = -self.watched[:, 1] * (1.0 if self.usage is None else self.usage)
        return np.minimum(self.time + left * self.failed, self.max_age)

    @property
    def max_age(self) -> float:
        """The age past which no failure is recorded, such as the end of a warranty."""
        return np.inf if self.calendar is None else self.calendar.max_age

    def folds(self, count: int) -> list[Floats]:
        """The weight of each row that each fold of a cross-validation holds out.

        Rows are dealt in order of outcome, so folds are alike and the input's order does not
        matter. A machine's rows in a repair log, and a selected unit's rows, stay together.
        """
        if self.recurrent or (self.selected and self.unit is not None):
            place = _places(self.by_unit(self.at_risk), self.by_unit(self.events))[self.unit_codes]
        else:
            place = _places(self.time, self.events)
            if self.weight_type == "count":
                after = np.cumsum(self.weights[np.argsort(place)])[place]
                before = after - self.weights
                return [(after + k) // count - (before + k) // count for k in range(count)]
        return [self.weights * (place % count == k) for k in range(count)]

    def recast(self, kind: type[S], **changes: Any) -> S:
        """The rows as another kind of sample, with some fields changed."""
        return kind(**{f.name: getattr(self, f.name) for f in fields(Sample)} | changes)

    def take(self, rows: Ints | Bools | slice) -> Self:
        """The sample of some rows. Units keep their codes, even those left without a row."""
        columns = {name: getattr(self, name) for name in _ROW_FIELDS.split()}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})

    def select(self, rows: Ints) -> Self:
        """The sample of some rows, with only the units that have one."""
        sample = self.take(rows)
        if sample.unit is None:
            return sample
        units, codes = np.unique(sample.unit, return_inverse=True)
        return replace(sample, unit=codes, labels=self.unit_index[units])

    def in_levels(self, levels: tuple[pd.Index, ...]) -> Self:
        """The sample with only these levels, whose labels are the first of its own."""
        if self.groups is None or not levels:
            return replace(self, groups=None, levels=())
        names = [labels.name for labels in self.levels]
        columns = [names.index(labels.name) for labels in levels]
        return replace(self, groups=self.groups[:, columns], levels=levels)

    def require_failure(self) -> None:
        """Refuse a sample without a failure, or with nothing else, saying what it still shows."""
        if self.lower is not None and self.n_failures > 0:
            birth = min(self.lower.min(), 0.0) if self.entry is None else self.entry
            if not ((self.lower > birth) & (self.weights > 0)).any():
                raise Refusal(
                    "No item was found sound at any inspection, so the data give only an upper "
                    "limit on lives",
                    "add the items that are still running, or the ages at which these last were",
                )
        if self.n_failures > 0:
            return
        exposure = float(self.at_risk @ self.row_weights)
        bound = f", under {3 / exposure:.3g} if it is constant (95%)" if exposure > 0 else ""
        raise Refusal(
            "The data hold no failure, so units cannot be told apart. All they give is an upper "
            f"limit on the fleet's failure rate{bound}"
        )


def _places(time: Floats, events: Floats) -> Ints:
    return np.argsort(np.lexsort((time, events)))
