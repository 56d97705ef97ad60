"""The items of a prediction: the fit's own, or those that the user lists."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import TINY, Floats, Ints, compact
from compound_survival.errors import Refusal
from compound_survival.sample.calendar import Dates, Periods
from compound_survival.sample.columns import Column, Columns, listing, positions, to_pandas
from compound_survival.sample.dates import rates_of_use, time_served
from compound_survival.sample.groups import Level, groups_of_new_rows
from compound_survival.sample.inspections import BEFORE_ALL
from compound_survival.sample.items import Items
from compound_survival.sample.kinds import Lifetimes
from compound_survival.sample.table import Sample

_IDENTIFIER = re.compile(r"serial|year|index|(?<![a-z])(id|sn|row)(?![a-z])", re.I)
OWN_VALUES = ("usage", "cost", "max_age")
"""Arguments of a forecast that a table of items may hold as columns."""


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
    table
        The rows of the tables of other items and of shipments, by their positions. Those of
        shipments come after the rows that `index` labels.
    """

    index: pd.Index
    known: Items
    unseen: Items | None = None
    unseen_units: Lifetimes | None = None
    table: pd.DataFrame | None = None

    @property
    def parts(self) -> list[Items]:
        """The fitted units' items, and the unseen units' if there are any."""
        return [self.known] if self.unseen is None else [self.known, self.unseen]

    @property
    def n_rows(self) -> int:
        """The number of rows that the items came from, those of shipments too."""
        return len(self.index) if self.table is None else int(self.table.index[-1]) + 1

    @property
    def joins_later(self) -> bool:
        """Whether some items are not yet in service."""
        return any(part.delay is not None for part in self.parts)

    def column(self, name: str, default: float) -> Floats:
        """For each row, shipments' too, its table's value of an argument, or else a default."""
        table, values = self.table, np.full(self.n_rows, default)
        if table is not None and name in table:
            given = Columns(table[[name]], **{name: name}).ages(name, blank=np.inf)
            values[table.index] = np.where(table[name].isna(), default, given)
        return values

    def with_values(self, **columns: Floats) -> Self:
        """The roster with fields of its items set, from a value for each row of its table."""
        known, *unseen = (
            replace(part, **{name: values[part.row] for name, values in columns.items()})  # type: ignore[arg-type]
            for part in self.parts
        )
        return replace(self, known=known, unseen=unseen[0] if unseen else None)


def own_items(sample: Sample, in_service: Column = None, renewed: bool = False) -> Roster:
    """The sample's own items that are in service."""
    return Roster(sample.item_index, sample.in_service(in_service, renewed))


def other_items(
    sample: Sample,
    items: Any,
    negative: bool,
    time_unit: str | None,
    survivor: bool,
    shipments: pd.DataFrame | None = None,
) -> Roster:
    """Items given as ages, or as a table with ``age`` and perhaps ``count``, units and covariates.

    An item of an unseen unit is a `survivor` if reaching its age shows that it has not failed.
    """
    table = _as_table(items, sample)
    table = None if table is None else _aged(table, sample)
    arguments = {"age": items} if table is None else _columns_of(table, sample)
    columns = Columns(table, time_unit, **arguments)
    if table is not None and "count" not in arguments:
        _refuse_stray_counts(table, arguments, sample)
    index = columns.index
    if shipments is not None:
        roles = {"item_age": columns.ages("age", negative=negative), "item_count": 1.0}
        roles |= {"item_count": columns["count"]} if "count" in columns else {}
        table = (pd.DataFrame(index=index) if table is None else table).assign(**roles)
        table = pd.concat([table, _labelled_alike(shipments, columns, sample)], ignore_index=True)
        columns = Columns(table, time_unit, **_columns_of(table, sample))
    found = replace(_listed(sample, columns, negative, survivor), index=index)
    if table is None:
        return found
    others = [name for name in OWN_VALUES if name in fit_columns(sample) and name in table]
    found = replace(found, table=table.drop(columns=others).reset_index(drop=True))
    if "item_delay" not in table:
        return found
    return found.with_values(delay=found.column("item_delay", 0.0))


def _labelled_alike(shipments: pd.DataFrame, items: Columns, sample: Sample) -> pd.DataFrame:
    """Shipments whose names as new units are in the items' column of units, if those have one."""
    made_up = "unit"
    if isinstance(sample.calendar, Periods):
        made_up = sample.unit_index.names[-1]
    elif "unit" in items:
        return shipments.rename(columns={made_up: items.names.get("unit")})
    return shipments if "unit" in items else shipments.drop(columns=made_up, errors="ignore")


def joined(own: Roster, shipments: Roster) -> Roster:
    """A fit's own items, and after them those of some shipments."""
    assert shipments.table is not None
    size, first = len(own.index), own.known
    known, *unseen = (replace(part, row=part.row + size) for part in shipments.parts)
    columns = vars(replace(first, delay=np.zeros(len(first))))
    known = Items(
        **{k: np.concatenate([v, getattr(known, k)]) for k, v in columns.items() if v is not None}
    )
    table = shipments.table.set_axis(shipments.table.index + size)
    return Roster(own.index, known, unseen[0] if unseen else None, shipments.unseen_units, table)


def _aged(table: pd.DataFrame, sample: Sample) -> pd.DataFrame:
    """A table of items in the terms of a dated fit: with its meter's readings, or its starts."""
    names, calendar = sample.source.columns, sample.calendar
    if not isinstance(calendar, Dates):
        return table
    if names.get("usage") in table:
        table = table.assign(usage=table[names["usage"]])
    start, entry = names.get("start", "start"), names.get("entry")
    if "item_age" not in table and names.get("age") in table:
        table = table.assign(item_age=table[names["age"]])
    age = "item_age" if "item_age" in table or "age" in fit_columns(sample) else "age"
    if "age" in names and "usage" not in table and {start, age, entry or age} <= {*table}:
        columns = Columns(table, calendar.time_unit, start=start, age=age, entry=entry)
        gains, served = columns.ages("age"), np.maximum(time_served(columns, calendar), 0.0)
        if entry is not None and columns["entry"].dtype.kind in "iufm":
            gains = np.maximum(gains - columns.ages("entry"), 0.0)
        if served.any():
            table = table.assign(usage=rates_of_use(gains, served, calendar) * calendar.day)
    if age in table or "age" in names or start not in table:
        return table
    served = time_served(Columns(table, start=start), calendar)
    rate: Floats | float = 1.0
    if sample.usage is not None:
        rate = Columns(table, usage="usage").ages("usage") / calendar.day
    table = table.assign(item_age=np.maximum(served, 0.0) * rate)
    return table.assign(item_delay=np.maximum(-served, 0.0)) if served.min() < 0 else table


def _listed(sample: Sample, columns: Columns, negative: bool, survivor: bool) -> Roster:
    age, count = columns.ages("age", negative=negative), np.ones(len(columns.index))
    if "count" in columns:
        count = (columns.counts if sample.weight_type == "count" else columns.numbers)("count")
    covariates, stratum = (None, None) if sample.design is None else sample.design.apply(columns)
    units, unit = None, np.full(len(age), -1)
    if "unit" in columns:
        units = Level(*columns.codes("unit"))
        unit = positions(sample.unit_index, units.labels)[units.codes]
    groups = groups_of_new_rows(sample, columns, units)
    listed = Items(np.arange(len(age)), unit, age, count, None, covariates, stratum, groups)
    known_age = age if survivor else np.full(len(age), _birth(sample, negative))
    return _split(sample, columns.index, listed, known_age, units)


def _roles(sample: Sample) -> dict[str, list[Any]]:
    """The names of the fit's columns that a table of items may have too."""
    design = sample.design
    strata = None if design is None else design.strata
    levels = [labels.name for labels in sample.levels]
    return {
        "unit": [] if sample.labels is None else list(sample.labels.names),
        "strata": [] if strata is None else list(strata.names),
        "groups": [part for n in levels for part in (n if isinstance(n, tuple) else [n])],
        "covariates": [] if design is None else list(design.variables),
    }


def fit_columns(sample: Sample) -> set[Any]:
    """All of those names."""
    return {name for columns in _roles(sample).values() for name in columns}


def _as_table(value: Any, sample: Sample) -> pd.DataFrame | None:
    """A table, one row of a table, ages by unit or counts by age, as a table. Otherwise None."""
    value, names = to_pandas(value), fit_columns(sample) - {None}
    ages = {"age", "item_age"} - names
    if hasattr(value, "_asdict"):  # A row from itertuples.
        value = pd.Series(value._asdict(), dtype=object)
    if isinstance(value, pd.Series):
        fields = {*names, "age", "item_age", "count", *sample.source.columns.values()}
        # A row is labelled by columns' names, and is itself named by its place in the table.
        if value.index.inferred_type == "string" and (
            value.index.str.lower().isin([str(name).lower() for name in fields]).any()
            or (pd.api.types.is_integer(value.name) and value.index.name is None)
        ):
            value = pd.DataFrame([value.to_dict()], [0 if value.name is None else value.name])
        elif value.name == "count" or ages & set(value.index.names):  # As from value_counts.
            value = value.to_frame("count")
        elif names & set(value.index.names):
            value = value.to_frame("item_age")
    if not isinstance(value, pd.DataFrame):
        return None
    in_index = [name for name in value.index.names if name in names | ages and name not in value]
    return value.reset_index(in_index).set_axis(value.index) if in_index else value


def _columns_of(table: pd.DataFrame, sample: Sample) -> dict[str, Any]:
    """The table's column for each role. A name that the fit used keeps its meaning."""
    roles, taken = _roles(sample), fit_columns(sample)
    weights = sample.source.columns.get("weights")
    if "age" in {*taken, weights} and "item_age" not in table:
        raise Refusal('"age" has another meaning in the fit', 'name the items\' ages "item_age"')
    found: dict[str, Any] = {"age": "item_age" if "item_age" in table else "age"}
    counts = [
        name for name in ("item_count", "count", weights) if name in table and name not in taken
    ]
    if counts:
        found["count"] = table[counts[0]]
    near = {str(name).lower() for name in table if name not in roles["groups"]}
    for role in ("unit", "strata"):
        names = roles[role]
        if names and set(names) <= set(table):
            found[role] = table[names]
        elif role in table and role not in taken:
            found[role] = role
        elif near & {str(name).lower() for name in names}:
            raise Refusal(f"The items need the fit's {role} columns exactly: {listing(names)}")
    return found


def _refuse_stray_counts(table: pd.DataFrame, used: dict[str, Any], sample: Sample) -> None:
    """Refuse a column of whole numbers that has no role, and so may be meant as the count."""
    own = set(sample.source.columns.values())
    roles = {*fit_columns(sample), *OWN_VALUES, "item_delay"}
    if own - roles - {"age"} and own <= set(table):
        return  # Rows of the fit's own table, whose other columns were no counts there.
    for name, column in table.items():
        if name in {*own, *roles, *used, used["age"]} or _IDENTIFIER.search(str(name)):
            continue
        values = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
        if column.dtype.kind not in "mM" and values.max() > 1 and (values % 1 == 0).all():
            raise Refusal(
                f"has a column {name!r} that may count the items",
                'name it "count" (or "item_count") if it does, and otherwise leave it out',
                "items",
            )


def newborn(sample: Sample, negative: bool) -> Lifetimes:
    """The record of a unit like the sample's, of which nothing is known yet."""
    row, age = sample.take(slice(1)), np.full(1, _birth(sample, negative))
    effects = {
        name: getattr(row, name) for name in ("covariates", "stratum", "groups", "design", "levels")
    }
    return Lifetimes(age, np.zeros(1), np.ones(1), pd.RangeIndex(1), **effects)


def _birth(sample: Sample, negative: bool) -> float:
    """An age that every item reaches."""
    return float(sample.time.min() - BEFORE_ALL * (np.ptp(sample.time) or 1.0)) if negative else 0.0


def _split(
    sample: Sample,
    index: pd.Index,
    items: Items,
    known_age: Floats,
    units: Level | None = None,
) -> Roster:
    """Set apart the items whose unit is −1. Without `units`, each row is a unit of its own."""
    known, new = items.take(items.unit >= 0), items.take(items.unit < 0)
    if not len(new):
        return Roster(index, known)
    unit = labels = None
    if units is not None:
        codes = units.codes[new.row]
        unit, labels = compact(codes)[0], units.labels[np.unique(codes)]
    record = Lifetimes(
        known_age[new.row],
        np.zeros(len(new)),
        # Only survivors are listed, so a unit's many tell no more of it than one of them does.
        new.count
        if unit is None
        else new.count / np.maximum(np.bincount(unit, new.count), 1)[unit],
        index[new.row],
        unit=unit,
        labels=labels,
        covariates=new.covariates,
        stratum=new.stratum,
        design=sample.design,
        groups=new.groups,
        levels=sample.levels,
    )
    return Roster(index, known, replace(new, unit=record.unit_codes), record)


def new_items(
    sample: Sample, units: Any, negative: bool = False, *, new_groups: bool = True
) -> Roster:
    """One new item of each of some units, with the unit's average covariates and its stratum.

    Where no one group of a level holds its unit, it is in a new one if there may be `new_groups`.
    """
    units = to_pandas(units)
    table = _as_table(units, sample)
    # A column of labels stays one, whatever its own index is.
    if table is not None and not (isinstance(units, pd.Series) and "item_age" in table):
        table = table.assign(item_age=0.0, item_count=1)
        return _listed(
            sample, Columns(table, **_columns_of(table, sample)), negative, survivor=False
        )
    index = sample.unit_index
    unit: Ints = np.arange(sample.n_units)
    if units is not None:
        one = not pd.api.types.is_list_like(units) or (isinstance(units, tuple) and units in index)
        index = pd.Index([units] if one else list(units), name=index.name)
        if index.empty:
            raise Refusal("is empty", "give at least one label", "units")
        if isinstance(units, dict) or (
            index.inferred_type == "boolean" != sample.unit_index.inferred_type
        ):
            raise Refusal("must be labels or a table, not a mask or a dictionary", argument="units")
        unit = positions(sample.unit_index, index)
    covariates = stratum = None
    if sample.covariates is not None:
        rows = np.maximum(sample.by_unit(1.0), TINY)
        means = np.column_stack([sample.by_unit(column) / rows for column in sample.covariates.T])
        covariates = means[unit] * (unit >= 0)[:, None]
    if sample.stratum is not None:
        if unit.min() < 0:
            raise Refusal("An unseen unit needs its stratum, so pass units as a DataFrame")
        stratum = np.empty(sample.n_units, dtype=int)
        stratum[sample.unit_codes] = sample.stratum
        stratum = stratum[unit]
    ones = np.ones(len(unit))
    groups = None
    if sample.levels:
        columns, level = Columns(None, unit=unit), Level(*index.factorize())
        groups = groups_of_new_rows(sample, columns, level, new_groups=new_groups)
    items = Items(np.arange(len(unit)), unit, 0 * ones, ones, None, covariates, stratum, groups)
    return _split(sample, index, items, _birth(sample, negative) * ones)
