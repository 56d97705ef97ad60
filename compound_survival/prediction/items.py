"""The items that a prediction is about."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints, compact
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

    def groups(self, posterior: Posterior, weigh: bool = True) -> list[tuple[Posterior, Items]]:
        """Each part that has items, with the posterior of its units."""
        groups = [(posterior, self.known)] if len(self.known) else []
        if self.strangers is not None:
            unseen = replace(posterior.of_new_units(self.strangers[0]), new=weigh)
            groups.append((unseen, self.strangers[1]))
        return groups

    def limited(self, limit: Floats | None) -> Self:
        """The roster with an age limit for each row of its table."""
        if limit is None:
            return self
        known, strangers = replace(self.known, limit=limit[self.known.row]), self.strangers
        if strangers is not None:
            strangers = strangers[0], replace(strangers[1], limit=limit[strangers[1].row])
        return replace(self, known=known, strangers=strangers)


def own_items(sample: Sample, in_service: Column = None) -> Roster:
    """The fitted rows that are in service: by default those that are censored and not continued.

    In a repair log each machine is an item, and `in_service` has a value for each machine.
    """
    last = ~sample.links[0]
    rows = np.flatnonzero(last) if sample.kind == "history" else np.arange(len(sample))
    index = sample.unit_index if sample.kind == "history" else sample.index
    age = np.zeros(len(sample)) if sample.kind == "counts" else sample.time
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


def other_items(
    sample: Sample, items: Any, negative: bool, time_unit: str | None, worn: bool
) -> Roster:
    """Items given as ages, or as a table with ``age`` and perhaps ``count``, units and covariates.

    An item of an unseen unit is `worn` if reaching its age shows that it has not failed.
    """
    table = items if isinstance(items, pd.DataFrame) else None
    arguments = {"age": items if table is None else "age"}
    if table is not None:
        strata = None if sample.design is None else sample.design.strata
        names = {"count": ["count"], "unit": _names(sample.labels), "strata": _names(strata)}
        for role, wanted in names.items():
            if found := next((c for c in (wanted, [role]) if c and set(c) <= set(table)), None):
                arguments[role] = found
    columns = Columns(table, time_unit, **arguments)
    age = columns.numbers("age", negative=negative)
    count = columns.counts("count") if "count" in columns else np.ones(len(age))
    covariates, stratum = (None, None) if sample.design is None else sample.design.apply(columns)
    codes, labels = columns.codes("unit") if "unit" in columns else (None, None)
    unit = np.full(len(age), -1)
    if codes is not None:
        unit = sample.unit_index.get_indexer_for(labels)[codes]
    listed = Items(np.arange(len(age)), unit, age, count, None, covariates, stratum)
    return split(sample, columns.index, listed, codes, labels, worn)


def split(
    sample: Sample,
    index: pd.Index,
    items: Items,
    codes: Ints | None,
    labels: pd.Index | None,
    worn: bool,
) -> Roster:
    """Set apart the items whose unit is −1. Those with equal `codes` share an unseen unit."""
    known, new = items.take(items.unit >= 0), items.take(items.unit < 0)
    if not len(new):
        return Roster(index, known)
    unit = None
    if codes is not None and labels is not None:
        unit, labels = compact(codes[new.row])[0], labels[np.unique(codes[new.row])]
    newborn = -1e300 if sample.time.min() < 0 else 0.0
    record = Sample(
        new.age if worn else np.full(len(new), newborn),
        np.zeros(len(new)),
        new.count,
        index[new.row],
        unit=unit,
        labels=labels,
        covariates=new.covariates,
        stratum=new.stratum,
        design=sample.design,
    )
    return Roster(index, known, (record, replace(new, unit=record.unit_codes)))


def new_items(sample: Sample, units: Any) -> Roster:
    """One new item of each of some units, with the unit's average covariates and its stratum."""
    if isinstance(units, pd.DataFrame):
        return other_items(sample, units.assign(age=0.0), False, None, worn=False)
    index, unit = sample.unit_index, np.arange(sample.n_units)
    if units is not None:
        one = not pd.api.types.is_list_like(units) or (isinstance(units, tuple) and units in index)
        if not index.is_unique:
            raise ValueError("The fitted rows have repeated labels, so units cannot name them.")
        index = pd.Index([units] if one else list(units), name=index.name)
        unit = sample.unit_index.get_indexer(index)
    covariates = stratum = None
    if sample.covariates is not None:
        rows = np.maximum(sample.by_unit(1.0), 1e-300)
        means = np.column_stack([sample.by_unit(column) / rows for column in sample.covariates.T])
        covariates = means[unit] * (unit >= 0)[:, None]
    if sample.stratum is not None:
        if unit.min() < 0:
            raise ValueError("An unseen unit needs its stratum, so pass units as a DataFrame.")
        stratum = np.empty(sample.n_units, dtype=int)
        stratum[sample.unit_codes] = sample.stratum
        stratum = stratum[unit]
    ones = np.ones(len(unit))
    items = Items(np.arange(len(unit)), unit, 0 * ones, ones, None, covariates, stratum)
    return split(sample, index, items, None, None, worn=False)


def _names(labels: pd.Index | None) -> list[Any]:
    return [] if labels is None else list(labels.names)
