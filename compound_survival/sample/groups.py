"""Further levels of partly pooled effects, nested or crossed."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from compound_survival.arrays import Ints, one_of_each
from compound_survival.errors import Refusal
from compound_survival.sample.columns import Column, Columns, listing, names_columns, positions
from compound_survival.sample.table import S, Sample


class Level(NamedTuple):
    """Each row's position among some labels, in order of first appearance."""

    codes: Ints
    labels: pd.Index


def read_levels(columns: Columns, groups: Column) -> list[Level]:
    """The levels that `groups` gives: a column, a list of columns or a table of them."""
    if isinstance(groups, pd.DataFrame):
        groups = [column for _, column in groups.items()]
    elif isinstance(table := nw.from_native(groups, pass_through=True), nw.DataFrame):
        groups = list(table.iter_columns())
    several = isinstance(groups, list | tuple) and (
        len(groups) != len(columns.index)
        or (columns.data is not None and names_columns(list(groups), columns.data))
    )
    if several and columns.data is None and np.isscalar(next(iter(groups), None)):
        several = False  # One column of the wrong length.
    levels = []
    for position, group in enumerate(groups if several else [] if groups is None else [groups], 1):
        columns.add("groups", group)
        (codes, labels), name = columns.codes("groups"), columns["groups"].name
        name = f"group_{position}" if name is None else name
        levels.append(Level(codes, labels.to_flat_index().rename(name)))
    return levels


def with_groups(sample: S, given: list[Level], strict: bool = True) -> S:
    """The sample with these levels, and those that a unit of several columns implies.

    A level that adds nothing is refused if it was given and `strict`, and otherwise dropped.
    """
    kept: list[Level] = []
    # An item that stands for the unit implies nothing: its columns only make its labels unique.
    by_item = sample.item is sample.unit
    implied = [] if by_item else _implied(sample.labels, sample.unit, sample.labels)
    for position, level in enumerate(given + implied):
        others = {"the unit": sample.unit_codes} | {repr(k.labels.name): k.codes for k in kept}
        twins = [name for name, codes in others.items() if np.array_equal(codes, level.codes)]
        if len(level.labels) == 1:
            problem = "has one label"
        elif twins:
            problem = f"divides the rows just as {twins[0]} does"
        elif repr(level.labels.name) in others:
            problem = "is the name of two levels"
        else:
            kept.append(level)
            continue
        if strict and position < len(given):
            raise Refusal(f"({level.labels.name!r}) {problem}", "leave it out", "groups")
    if not kept:
        return sample
    groups = np.column_stack([level.codes for level in kept])
    return replace(sample, groups=groups, levels=tuple(level.labels for level in kept))


def _implied(labels: pd.Index | None, codes: Ints | None, fitted: pd.Index | None) -> list[Level]:
    """A level for each proper prefix of the columns that name the `fitted` units."""
    if labels is None or fitted is None or None in fitted.names:
        return []
    levels = []
    for length in range(1, fitted.nlevels):
        prefixes = [_prefix(label, length) for label in labels]
        name = _prefix(tuple(fitted.names), length)
        among, distinct = pd.Index(prefixes, tupleize_cols=False).factorize()
        levels.append(Level(among[codes], distinct.rename(name)))
    return levels


def _prefix(label: Hashable, length: int) -> Hashable:
    """A label's first parts. One without parts, such as "new", is in a group of its own."""
    if not isinstance(label, tuple):
        return (None, label)
    return label[0] if length == 1 else label[:length]


def groups_of_new_rows(
    fitted: Sample,
    columns: Columns,
    units: Level | None,
    groups: Column = None,
    *,
    new_groups: bool = False,
) -> Ints | None:
    """New rows' codes in the fit's levels. Unseen labels get codes past those of the fit."""
    given = read_levels(columns, groups)
    names = [labels.name for labels in fitted.levels]
    if len(given) == len(names) and not any(level.labels.name in names for level in given):
        found = dict(zip(names, given, strict=True))
    else:
        found = {level.labels.name: level for level in given}
    if unknown := [name for name in found if name not in names]:
        raise Refusal(f"has levels that the fit has not: {listing(unknown)}", argument="groups")
    if units is not None:
        implied = _implied(units.labels, units.codes, fitted.labels)
        found = {level.labels.name: level for level in implied} | found
    codes = []
    for position, known in enumerate(fitted.levels):
        column = list(known.name) if isinstance(known.name, tuple) else known.name
        if (
            known.name not in found
            and columns.data is not None
            and names_columns(column, columns.data)
        ):
            found[known.name] = read_levels(columns, [column])[0]
        if known.name in found:
            places = positions(known, found[known.name].labels)
            fresh = len(known) - 1 + np.cumsum(places < 0)
            codes.append(np.where(places < 0, fresh, places)[found[known.name].codes])
        elif units is None:
            codes.append(len(known) + np.arange(len(columns.index)))
        else:
            codes.append(_group_of_units(fitted, position, units.labels, new_groups)[units.codes])
    return np.column_stack(codes) if codes else None


def _group_of_units(fitted: Sample, level: int, labels: pd.Index, or_new: bool) -> Ints:
    """The group that holds all of each of some fitted units, or else perhaps a new one."""
    assert fitted.groups is not None
    codes, unit = fitted.groups[:, level], fitted.unit_codes
    own = np.append(codes[one_of_each(unit, fitted.n_units)], -1)
    own[unit[own[unit] != codes]] = -1
    found: Ints = own[positions(fitted.unit_index, labels)]
    if found.min() < 0 and not or_new:
        name = fitted.levels[level].name
        raise Refusal(
            f"The units {listing(labels[found < 0])} are unseen or lie in more than one {name!r}",
            "give a table with that column",
        )
    return np.where(found < 0, len(fitted.levels[level]), found)
