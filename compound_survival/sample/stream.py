"""Lifetimes that arrive in pieces, read so that no row is affected by a later one."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Ints
from compound_survival.errors import Refusal
from compound_survival.sample.columns import Column, Columns, names_columns, to_pandas
from compound_survival.sample.formula import formula_columns
from compound_survival.sample.readers import read_lifetimes
from compound_survival.sample.table import Sample
from compound_survival.sample.variables import read_variables


@dataclass(frozen=True, eq=False)
class Stream:
    """The rows so far, and how to read more.

    Attributes
    ----------
    given
        The row arguments in use, each with its column's name, or None if it came as values.
    rows, variables
        The checked values of those arguments, and the columns that the formula mentions.
    options
        The other arguments of `read_lifetimes`.
    """

    given: dict[str, Column]
    rows: pd.DataFrame
    variables: pd.DataFrame
    formula: str | None
    unit_name: Hashable
    options: dict[str, Any]

    @classmethod
    def open(
        cls,
        data: pd.DataFrame | None,
        arguments: dict[str, Column],
        formula: str | None,
        **options: Any,
    ) -> Self:
        """Read the first piece."""
        data = to_pandas(data)
        piece = read_lifetimes(data=data, **arguments, **options)
        given = {
            name: value if data is not None and names_columns(value, data) else None
            for name, value in arguments.items()
            if value is not None
        }
        # Whether a unit has just one row is known only at the end, so it cannot set the default.
        options["entry_type"] = options["entry_type"] or ("window" if "unit" in given else None)
        names = piece.unit_index.names
        unit_name = tuple(names) if len(names) > 1 else names[0]
        variables = _variables(formula, data, piece.index)
        return cls(given, _values(piece, given), variables, formula, unit_name, options)

    def extended(self, data: pd.DataFrame | None, arguments: dict[str, Column]) -> Self:
        """The stream with one more piece. A column that was named at first is named again."""
        arguments = self.given | {k: v for k, v in arguments.items() if v is not None}
        for name, value in arguments.items():
            if (
                name not in self.given
                or value is None
                or (data is None and value is self.given[name])
            ):
                state = "needs it too" if name in self.given else "cannot take it"
                verb = "was" if name in self.given else "was not"
                raise Refusal(f"fit_sequence {verb} given {name}, so update {state}")
        piece = Stream.open(data, arguments, self.formula, **self.options)
        rows = pd.concat([self.rows, piece.rows])
        if not any(isinstance(v, pd.Series | pd.DataFrame) for v in (data, *arguments.values())):
            rows.index = self.rows.index.append(pd.RangeIndex(len(self), len(rows)))
        variables = pd.concat([self.variables, piece.variables]).set_axis(rows.index)
        return replace(self, rows=rows, variables=variables)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def sample(self) -> Sample:
        """All the rows, without their covariates."""
        return self.head(len(self), covariates=False)

    def head(self, size: int, *, covariates: bool = True) -> Sample:
        """The first rows, as if there were no others."""
        arguments = dict(self.rows.iloc[:size].items())
        if "unit" in arguments:
            arguments["unit"] = arguments["unit"].rename(self.unit_name)
        data = self.variables.iloc[:size]
        options: dict[str, Any] = self.options | {"failure_value": None}
        formula = self.formula if covariates else None
        return read_lifetimes(data=data, formula=formula, **arguments, **options)

    def columns(self, rows: Ints) -> Columns:
        """The covariates and strata of some rows, for a design to read."""
        part = self.rows.iloc[rows]
        return Columns(
            self.variables.iloc[rows], durations=part["durations"], strata=part.get("strata")
        )


def _values(piece: Sample, given: dict[str, Column]) -> pd.DataFrame:
    values = {
        "durations": piece.time,
        "event_observed": piece.failed,
        "entry": np.zeros(len(piece)) if piece.entry is None else piece.entry,
        "weights": piece.weights,
        "nuisance": piece.nuisance,
    }
    if piece.labels is not None:
        values["unit"] = piece.labels.to_flat_index()[piece.unit]
    if piece.design is not None and piece.design.strata is not None:
        values["strata"] = piece.design.strata.to_flat_index()[piece.stratum]
    return pd.DataFrame({name: values[name] for name in given}, piece.index)


def _variables(formula: str | None, data: pd.DataFrame | None, index: pd.Index) -> pd.DataFrame:
    if formula is None:
        return pd.DataFrame(index=index)
    names = formula_columns(formula, [] if data is None else data.columns)
    return read_variables(data, names).set_axis(index).copy()
