"""The items of a prediction: the fit's own, or those that the user lists."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, Ints, compact
from compound_survival.errors import Refusal
from compound_survival.sample.columns import Column, Columns, listing
from compound_survival.sample.items import Items
from compound_survival.sample.kinds import Lifetimes
from compound_survival.sample.table import Sample


@dataclass(frozen=True, eq=False)
class Roster:
    """Items, split into those of fitted units and those of units that the fit has not seen.

    Attributes
    ----------
    index
        The labels of the table that the items came from.
    known, unseen
        The items of fitted units, and of other units if there are any.
    unseen_units
        What is known of those other units: that their items have reached their ages.
    """

    index: pd.Index
    known: Items
    unseen: Items | None = None
    unseen_units: Lifetimes | None = None

    @property
    def parts(self) -> list[Items]:
        """The fitted units' items, and the unseen units' if there are any."""
        return [self.known] if self.unseen is None else [self.known, self.unseen]

    def limited(self, limit: Floats) -> Self:
        """The roster with an age limit for each row of its table."""
        known, *unseen = (replace(part, limit=limit[part.row]) for part in self.parts)
        return replace(self, known=known, unseen=unseen[0] if unseen else None)


def own_items(sample: Sample, in_service: Column = None, renewed: bool = False) -> Roster:
    """The sample's own items that are in service."""
    return Roster(sample.item_index, sample.in_service(in_service, renewed))


def other_items(
    sample: Sample, items: Any, negative: bool, time_unit: str | None, worn: bool
) -> Roster:
    """Items given as ages, or as a table with ``age`` and perhaps ``count``, units and covariates.

    An item of an unseen unit is `worn` if reaching its age shows that it has not failed.
    """
    table = items if isinstance(items, pd.DataFrame) else None
    arguments = {"age": items} if table is None else _columns_of(table, sample)
    columns = Columns(table, time_unit, **arguments)
    age = columns.numbers("age", negative=negative)
    count = columns.counts("count") if "count" in columns else np.ones(len(age))
    covariates, stratum = (None, None) if sample.design is None else sample.design.apply(columns)
    codes, labels = columns.codes("unit") if "unit" in columns else (None, None)
    unit = np.full(len(age), -1) if codes is None else _positions(sample, labels)[codes]
    listed = Items(np.arange(len(age)), unit, age, count, None, covariates, stratum)
    known_age = listed.age if worn else np.full(len(age), _birth(sample, negative))
    return _split(sample, columns.index, listed, known_age, codes, labels)


def _columns_of(table: pd.DataFrame, sample: Sample) -> dict[str, Any]:
    """The table's column for each role. A covariate's name is never taken for one."""
    design = sample.design
    taken = set() if design is None else set(design.variables)
    if "age" in taken and "item_age" not in table:
        raise Refusal('"age" is a covariate of the fit, so name the items\' ages "item_age"')
    found: dict[str, Any] = {"age": "item_age" if "item_age" in table else "age"}
    if "count" in table and "count" not in taken:
        found["count"] = "count"
    strata = None if design is None else design.strata
    near = {str(name).lower() for name in table}
    for role, labels in {"unit": sample.labels, "strata": strata}.items():
        names = [] if labels is None else list(labels.names)
        if names and set(names) <= set(table):
            found[role] = names
        elif role in table:
            found[role] = role
        elif near & {str(name).lower() for name in names}:
            raise Refusal(f"The items need the fit's {role} columns exactly: {listing(names)}")
    return found


def _positions(sample: Sample, labels: pd.Index) -> Ints:
    """Each label's position among the fitted units, or −1."""
    fitted = sample.unit_index
    if not fitted.is_unique:
        raise Refusal("The fitted rows have repeated labels, so they cannot be named as units")
    positions: Ints = fitted.get_indexer(labels)
    if positions.max() < 0 and (alike := labels.map(str).isin(fitted.map(str))).any():
        raise Refusal(
            f"The labels {listing(labels[alike])} differ from fitted units' only in type; use "
            f"labels like {listing(fitted[:1])}"
        )
    return positions


def _birth(sample: Sample, negative: bool) -> float:
    """An age that every item reaches."""
    return float(sample.time.min() - 10 * (np.ptp(sample.time) or 1.0)) if negative else 0.0


def _split(
    sample: Sample,
    index: pd.Index,
    items: Items,
    known_age: Floats,
    codes: Ints | None = None,
    labels: pd.Index | None = None,
) -> Roster:
    """Set apart the items whose unit is −1. Those with equal `codes` share an unseen unit."""
    known, new = items.take(items.unit >= 0), items.take(items.unit < 0)
    if not len(new):
        return Roster(index, known)
    unit = None
    if codes is not None and labels is not None:
        unit, labels = compact(codes[new.row])[0], labels[np.unique(codes[new.row])]
    record = Lifetimes(
        known_age[new.row],
        np.zeros(len(new)),
        new.count,
        index[new.row],
        unit=unit,
        labels=labels,
        covariates=new.covariates,
        stratum=new.stratum,
        design=sample.design,
    )
    return Roster(index, known, replace(new, unit=record.unit_codes), record)


def new_items(sample: Sample, units: Any, negative: bool = False) -> Roster:
    """One new item of each of some units, with the unit's average covariates and its stratum."""
    if isinstance(units, pd.DataFrame):
        return other_items(sample, units.assign(item_age=0.0), negative, None, worn=False)
    index = sample.unit_index
    unit: Ints = np.arange(sample.n_units)
    if units is not None:
        one = not pd.api.types.is_list_like(units) or (isinstance(units, tuple) and units in index)
        index = pd.Index([units] if one else list(units), name=index.name)
        if index.empty:
            raise Refusal("is empty", "give at least one label", "units")
        unit = _positions(sample, index)
    covariates = stratum = None
    if sample.covariates is not None:
        rows = np.maximum(sample.by_unit(1.0), 1e-300)
        means = np.column_stack([sample.by_unit(column) / rows for column in sample.covariates.T])
        covariates = means[unit] * (unit >= 0)[:, None]
    if sample.stratum is not None:
        if unit.min() < 0:
            raise Refusal("An unseen unit needs its stratum, so pass units as a DataFrame")
        stratum = np.empty(sample.n_units, dtype=int)
        stratum[sample.unit_codes] = sample.stratum
        stratum = stratum[unit]
    ones = np.ones(len(unit))
    items = Items(np.arange(len(unit)), unit, 0 * ones, ones, None, covariates, stratum)
    return _split(sample, index, items, _birth(sample, negative) * ones)
