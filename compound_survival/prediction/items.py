"""The items that a prediction is about."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.priors.posterior import Posterior
from compound_survival.sample import Column, Columns, Sample
from compound_survival.sample.events import read_flags


@dataclass(frozen=True, eq=False)
class Items:
    """Rows of `count` identical items, each belonging to a unit of some posterior.

    Attributes
    ----------
    row
        Each row's position in the table that it came from.
    limit
        The age past which a failure does not count.
    """

    row: Ints
    unit: Ints
    age: Floats
    count: Floats
    limit: Floats | None = None
    covariates: Floats | None = None
    stratum: Ints | None = None

    def __len__(self) -> int:
        return len(self.row)

    def take(self, rows: Ints | Bools) -> Self:
        """Some of the rows."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})


@dataclass(frozen=True, eq=False)
class Roster:
    """Items, split into those of fitted units and those of units that the fit has not seen.

    Attributes
    ----------
    index
        The labels of the table that the items came from.
    strangers
        What is known of the unseen units, and their items.
    """

    index: pd.Index
    known: Items
    strangers: tuple[Sample, Items] | None = None

    @property
    def parts(self) -> list[Items]:
        """The fitted units' items, and the strangers' if there are any."""
        return [self.known] if self.strangers is None else [self.known, self.strangers[1]]

    def groups(self, posterior: Posterior, weigh: bool = True) -> list[tuple[Posterior, Items]]:
        """Each part that has items, with the posterior of its units."""
        groups = [(posterior, self.known)] if len(self.known) else []
        if self.strangers is not None:
            unseen = replace(posterior.of_new_units(self.strangers[0]), new=weigh)
            groups.append((unseen, self.strangers[1]))
        return groups

    def limited(self, limit: Floats) -> Self:
        """The roster with an age limit for each row of its table."""
        known, strangers = replace(self.known, limit=limit[self.known.row]), self.strangers
        if strangers is not None:
            strangers = strangers[0], replace(strangers[1], limit=limit[strangers[1].row])
        return replace(self, known=known, strangers=strangers)


def own_items(sample: Sample, in_service: Column = None, renewed: bool = False) -> Roster:
    """The fitted rows that are in service: by default those that are censored and not continued.

    In a repair log each machine is an item, and `in_service` has a value for each machine. A
    failed row that is in service has been `renewed`, or else repaired.
    """
    if in_service is None and not sample.links_are_certain:
        raise ValueError(
            "Every late entry is at an age where another row of its unit stops, so the rows may be "
            "start/stop rows or separate items with rounded ages; pass in_service."
        )
    last = ~sample.links[0]
    rows = np.flatnonzero(last) if sample.kind == "history" else np.arange(len(sample))
    index = sample.unit_index if sample.kind == "history" else sample.index
    is_new = sample.kind == "counts" or (renewed and sample.kind == "lifetimes" and sample.failed)
    age = np.where(is_new, 0.0, sample.time)
    items = Items(
        np.arange(len(sample)),
        sample.unit_codes,
        age,
        sample.weights,
        None,
        sample.covariates,
        sample.stratum,
    )
    if sample.kind == "history":
        items = replace(items.take(rows), row=sample.unit_codes[rows])
    serving = (
        (last & ~sample.failed) if sample.kind == "lifetimes" else np.ones(len(rows), dtype=bool)
    )
    if in_service is not None:
        serving = read_flags(aligned(index, in_service=in_service), "in_service")[items.row]
    return Roster(index, items.take(np.flatnonzero(serving & (items.count > 0))))


def aligned(index: pd.Index, time_unit: str | None = None, **arguments: Column) -> Columns:
    """Arguments with a value for each label, or one value for all."""
    for name, value in arguments.items():
        if isinstance(value, str):
            raise ValueError(
                f"{name} takes the column itself, as in data[{value!r}], not its name."
            )
        if not pd.api.types.is_list_like(value):
            arguments[name] = pd.Series(value, index)
    return Columns(pd.DataFrame(index=index), time_unit, **arguments)
