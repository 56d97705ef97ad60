"""Lifetimes that arrive in pieces, read so that no row is affected by a later one."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Ints
from compound_survival.errors import Refusal
from compound_survival.sample.columns import Column, Columns, Table, names_columns
from compound_survival.sample.extracts import refuse_repeats, supersede
from compound_survival.sample.formula import ParsedFormula
from compound_survival.sample.groups import Level, read_levels, with_groups
from compound_survival.sample.kinds import Lifetimes
from compound_survival.sample.readers import read_lifetimes
from compound_survival.sample.table import Source
from compound_survival.sample.variables import read_variables


@dataclass(frozen=True, eq=False)
class Stream:
    """The rows so far, and how to read more.

    Attributes
    ----------
    given
        The row arguments in use, each with its column's name, or None if it came as values.
    rows, variables, groups
        The checked values of those arguments, the formula's columns, and each level's labels.
    options
        The other arguments of `read_lifetimes`.
    revised
        Whether the last piece superseded earlier rows.
    """

    given: dict[str, Column]
    rows: pd.DataFrame
    variables: pd.DataFrame
    groups: pd.DataFrame
    formula: str | None
    source: Source
    options: dict[str, Any]
    revised: bool = False

    @classmethod
    def open(
        cls, data: Table, arguments: dict[str, Column], formula: str | None, **options: Any
    ) -> Self:
        """Read the first piece."""
        if options.pop("mode", None) is not None:
            raise Refusal("has no place in a sequence", "call fit on all the rows", "mode")
        arguments = {name: value for name, value in arguments.items() if value is not None}
        # A piece alone cannot show that a level adds nothing, so its groups are read apart.
        others = {name: value for name, value in arguments.items() if name != "groups"}
        everything: dict[str, Any] = {"durations": None} | others | options
        piece = read_lifetimes(data=data, **everything)
        columns = Columns(data, **others)
        table, index = columns.data, piece.index
        given = {
            name: value if table is not None and names_columns(value, table) else None
            for name, value in arguments.items()
        }
        # Whether a unit has just one row is known only at the end, so it cannot set the default.
        options["entry_type"] = options["entry_type"] or ("window" if "unit" in given else None)
        options["rounding"] = piece.rounding  # The first rows alone may be too few to show it.
        variables = pd.DataFrame(index=index)
        if formula is not None:
            names = ParsedFormula(formula, [] if table is None else table.columns).columns
            variables = read_variables(table, names).set_axis(index).copy()
        levels = read_levels(columns, arguments.get("groups"))
        groups = pd.DataFrame({labels.name: labels[codes] for codes, labels in levels}, index)
        rows = pd.DataFrame({name: _values(piece, columns, name) for name in others}, index)
        return cls(given, rows, variables, groups, formula, piece.source, options)

    def extended(self, data: Table, arguments: dict[str, Column]) -> Self:
        """The stream with one more piece. A column that was named at first is named again."""
        arguments = self.given | {k: v for k, v in arguments.items() if v is not None}
        # Named items that were seen from birth may go on in start/stop rows.
        optional = {"entry"} if "item" in self.given and not self.options["negative"] else set()
        for name, value in arguments.items():
            if name not in {*self.given, *optional}:
                raise Refusal(f"fit_sequence was not given {name}, so update cannot take it")
            if value is None or (data is None and value is self.given.get(name)):
                raise Refusal(f"fit_sequence was given {name}, so update needs it too")
        piece = Stream.open(data, arguments, self.formula, **self.options)
        if piece.groups.shape[1] != self.groups.shape[1]:
            raise Refusal("must have the levels that fit_sequence was given", argument="groups")
        named = set(piece.groups) == set(self.groups)
        groups = piece.groups if named else piece.groups.set_axis(self.groups.columns, axis=1)
        labelled = any(isinstance(v, pd.Series | pd.DataFrame) for v in (data, *arguments.values()))
        kept, earlier = np.ones(len(self), dtype=bool), self.rows
        if "item" in self.given:
            kept, stops = supersede(earlier, piece.rows)
            earlier = earlier.assign(durations=stops)
            if "event_observed" in earlier:
                earlier["event_observed"] &= stops == self.rows["durations"]
        else:
            refuse_repeats(earlier, piece.rows, labelled)
        added = piece.rows.index if labelled else pd.RangeIndex(len(piece)) + len(self)

        def joined(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
            return pd.concat([old[kept], new]).set_axis(old.index[kept].append(added))

        later = read_variables(piece.variables, list(self.variables), like=self.variables)
        # pandas would turn categories that have grown into plain values.
        variables = self.variables.astype(later.select_dtypes("category").dtypes)
        outcomes = self.source.other_outcomes | piece.source.other_outcomes
        return replace(
            self,
            rows=joined(earlier, piece.rows).fillna({"entry": 0.0}),
            variables=joined(variables, later),
            groups=joined(self.groups, groups),
            options=piece.options,
            source=replace(self.source, other_outcomes=outcomes),
            revised=not (kept.all() and earlier["durations"].equals(self.rows["durations"])),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def sample(self) -> Lifetimes:
        """All the rows, without their covariates."""
        return self.head(len(self), covariates=False)

    def head(self, size: int, *, covariates: bool = True) -> Lifetimes:
        """The first rows, as if there were no others."""
        names: dict[str, Hashable] = self.source.columns
        arguments = {k: v.rename(names.get(k)) for k, v in self.rows.iloc[:size].items()}
        options: dict[str, Any] = self.options | {"failure_value": None}
        if "event_observed" in arguments:
            options["failure_value"] = True
        formula = self.formula if covariates else None
        sample = read_lifetimes(
            data=self.variables.iloc[:size], formula=formula, **arguments, **options
        )
        levels = []
        for name, column in self.groups.iloc[:size].items():
            codes, labels = pd.factorize(column)
            levels.append(Level(codes, labels.rename(name)))
        return with_groups(replace(sample, source=self.source), levels, strict=False)

    def columns(self, rows: Ints) -> Columns:
        """The covariates and strata of some rows, for a design to read."""
        part = self.rows.iloc[rows]
        return Columns(
            self.variables.iloc[rows], durations=part["durations"], strata=part.get("strata")
        )


def _values(piece: Lifetimes, columns: Columns, name: str) -> Any:
    """An argument's checked values, in the form in which they are stored."""
    if name in ("unit", "item", "strata"):
        codes, labels = columns.codes(name)
        return labels.to_flat_index()[codes]
    return {
        "durations": piece.time,
        "event_observed": piece.failed,
        "entry": piece.starts,
        "weights": piece.weights,
        "nuisance": piece.nuisance,
    }[name]
