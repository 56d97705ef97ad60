"""The validated sample."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints, sum_by
from compound_survival.sample.covariates import Design
from compound_survival.sample.links import pair_rows

WeightType: TypeAlias = Literal["count", "sampling"]
EntryType: TypeAlias = Literal["selected", "window"]
_ROW_FIELDS = "time events weights index entry unit covariates stratum nuisance".split()  # noqa: SIM905


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows at risk on (entry, time], each ending in `events` failures.

    Attributes
    ----------
    kind
        In ``"lifetimes"`` the events are 0 or 1. In ``"counts"`` the time is an exposure. A
        ``"history"`` is a repair log cut into start/stop rows, in order of unit and age.
    index, labels
        The input's row labels and, if rows share units, the units' labels.
    unit
        Each row's position in `labels`, or None where each row is its own unit.
    selected
        Whether entry selected the unit, or only opened the window on a row.
    covariates, stratum, design
        Centred covariates, stratum codes, and the recipe that makes both for new rows.
    nuisance
        The second measurement of a bivariate family.
    """

    time: Floats
    events: Floats
    weights: Floats
    index: pd.Index
    kind: Literal["lifetimes", "counts", "history"] = "lifetimes"
    weight_type: WeightType = "count"
    entry: Floats | None = None
    selected: bool = False
    unit: Ints | None = None
    labels: pd.Index | None = None
    covariates: Floats | None = None
    stratum: Ints | None = None
    design: Design | None = None
    nuisance: Floats | None = None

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

    @cached_property
    def one_lifetime_each(self) -> bool:
        """Whether no unit has more than one lifetime."""
        return self.kind == "lifetimes" and bool(self.unit is None or self.by_unit(1.0).max() <= 1)

    @property
    def at_risk(self) -> Floats:
        """Each row's time at risk."""
        return self.time if self.entry is None else self.time - self.entry

    def by_unit(self, values: Floats | float) -> Floats:
        """Sum a row quantity over each unit's rows, with their copies."""
        if self.unit is None:
            return np.broadcast_to(values, len(self))
        return sum_by(self.unit, self.copies * values, self.n_units)

    @cached_property
    def links(self) -> tuple[Bools, Bools]:
        """Among start/stop rows, those that a later row continues, and those that continue one."""
        continued, continuing = np.zeros((2, len(self)), dtype=bool)
        if self.unit is None or self.entry is None:
            return continued, continuing
        if self.kind == "history":
            continued[:-1] = continuing[1:] = self.unit[1:] == self.unit[:-1]
            return continued, continuing
        first, second = self._pairs[:2]
        continued[first] = continuing[second] = True
        return continued, continuing

    @property
    def links_are_certain(self) -> bool:
        """False where rows may as well be separate items whose rounded ages happen to meet."""
        return self.kind == "history" or self.unit is None or self.entry is None or self._pairs[2]

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints, bool]:
        assert self.unit is not None
        assert self.entry is not None
        return pair_rows(self.unit, self.entry, self.time, self.failed, self.weights)

    @cached_property
    def one_item_each(self) -> bool:
        """Whether each unit is one item that fails at most once, perhaps in start/stop rows."""
        if self.kind != "lifetimes" or self.one_lifetime_each:
            return self.one_lifetime_each
        continued, continuing = self.links
        return bool(
            self.by_unit((~continuing).astype(float)).max() <= 1 and not self.events @ continued
        )

    def take(self, rows: Ints | Bools | slice) -> Self:
        """The sample of some rows. Units keep their codes, even those left without a row."""
        columns = {name: getattr(self, name) for name in _ROW_FIELDS}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})

    def select(self, rows: Ints) -> Self:
        """The sample of some rows, with only the units that have one."""
        sample = self.take(rows)
        if sample.unit is None:
            return sample
        units, codes = np.unique(sample.unit, return_inverse=True)
        return replace(sample, unit=codes, labels=self.unit_index[units])

    def require_failure(self) -> None:
        """Refuse a sample without a failure, saying what it still shows."""
        if self.n_failures > 0:
            return
        exposure = float(self.at_risk @ self.row_weights)
        bound = f", under {3 / exposure:.3g} if it is constant (95%)" if exposure > 0 else ""
        raise ValueError(
            "The data hold no failure, so units cannot be told apart. All they give is an upper "
            f"limit on the fleet's failure rate{bound}."
        )
