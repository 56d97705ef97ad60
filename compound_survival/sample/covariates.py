"""Covariates and strata, and the recipe that builds them again for new rows."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser import types
from formulaic.transforms import C

from compound_survival.arrays import Bools, Floats, Ints, check_table_size, chunks
from compound_survival.errors import Refusal
from compound_survival.sample.columns import Columns, listing, unit_of_time
from compound_survival.sample.formula import (
    MAX_TERMS,
    Factor,
    ParsedFormula,
    check_term_count,
    unusable,
)
from compound_survival.sample.variables import Category, evaluate, read_variables

_END = "\0"
"""Ends a factor's name within formulaic, so that a column called "1" is not the intercept."""
_CONSTANT, _COLLINEAR = 1e-12, 1e-10
"""Round-off in a column's spread relative to its mean, and in a pivot of the correlations."""


class RedundantTermsError(Refusal):
    """The rows do not vary enough to tell a formula's terms apart."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """A formula, and what it learnt from the rows of a fit.

    Attributes
    ----------
    variables
        The columns that it reads, with their types and no rows.
    states
        Each factor's means, knots or levels.
    time_unit
        The unit of dates and timedeltas.
    by_row
        Whether a row's covariates follow from that row alone, unlike those of ``load.rank()``.
    """

    terms: list[tuple[Factor, ...]]
    variables: pd.DataFrame
    states: dict[Factor, dict[str, Any]]
    time_unit: pd.Timedelta
    by_row: bool = True

    def factors(self, variables: pd.DataFrame) -> dict[Factor, Any]:
        """Each factor's values."""
        distinct = dict.fromkeys(factor for term in self.terms for factor in term)
        return {f: evaluate(f, variables, self.states[f], self.time_unit) for f in distinct}

    def read(self, data: pd.DataFrame | None) -> pd.DataFrame:
        """The formula's columns in new rows."""
        if not self.by_row:
            problem = "makes a row's value depend on the other rows, so it cannot read new ones"
            raise Refusal(problem, "put that value in a column, and fit again", "formula")
        return read_variables(data, list(self.variables), like=self.variables)

    def repeats(self, variables: pd.DataFrame, values: Floats) -> bool:
        """Whether a few rows, taken alone and in another order, get the same covariates."""
        rows = np.linspace(len(values) - 1, 0, 4).astype(int)
        few = variables.iloc[rows].reset_index(drop=True)
        try:
            return np.allclose(self.matrix(few, few.index)[0], values[rows])
        except Refusal:
            return False

    def matrix(self, variables: pd.DataFrame, index: pd.Index) -> tuple[Floats, list[str], Ints]:
        """The covariates, with each column's name and term."""
        factors = self.factors(variables)
        check_table_size(len(index), _count_columns(self.terms, factors), "use fewer terms")
        context = {}
        for factor, value in factors.items():
            if factor.is_offset and _width(value) != (1, False):
                raise unusable(f"{factor.label} is not one number a row")
            if isinstance(value, Category):
                if (unknown := value.data.isna()).any():
                    levels, rows = listing(value.data.categories), listing(index[unknown])
                    raise unusable(
                        f"{factor.label} is none of its levels ({levels}) in rows {rows}"
                    )
                value = C(value.data, value.contrasts, spans_intercept=value.spans_intercept)
            context[factor.label + _END] = value
        terms = [
            types.Term([types.Factor(f.label + _END, eval_method="lookup") for f in term])
            for term in self.terms
        ]
        try:
            matrix = formulaic.Formula(["1", *terms], _ordering="none").get_model_matrix(
                variables[[]], context=context, output="numpy", na_action="ignore"
            )
        except (ValueError, TypeError, LookupError) as error:  # Contrasts unsuited to the levels.
            raise unusable(str(error)) from None
        values = np.array(np.asarray(matrix)[:, 1:], dtype=float, order="F")
        if (bad := ~np.isfinite(values).all(axis=1)).any():
            raise Refusal(f"is not finite in rows {listing(index[bad])}", "correct them", "formula")
        names = [name.replace(_END, "") for name in matrix.model_spec.column_names[1:]]
        widths = [len(term.columns) for term in matrix.model_spec.structure[1:]]
        return values, names, np.repeat(np.arange(len(widths)), widths)


@dataclass(frozen=True, eq=False)
class Design:
    """How covariates and strata come from a table.

    Attributes
    ----------
    encoding
        The formula, or None without covariates.
    means
        The average of each column of covariates, by name, or 0 for an offset. Covariates are
        stored less these.
    offsets
        Which columns come from ``offset()``, and so have a coefficient of 1.
    indicators
        Which of the other columns hold only 0 and 1.
    terms
        The term of the formula that each column comes from.
    strata
        The strata's labels, named after their column.
    """

    encoding: Encoding | None
    means: pd.Series
    offsets: Bools
    indicators: Bools
    terms: Ints
    strata: pd.Index | None

    @classmethod
    def learn(
        cls, columns: Columns, formula: str | None, weights: Floats
    ) -> tuple[Self, Floats | None, Ints | None]:
        """The design of a fit, with its covariates and stratum codes."""
        stratum, strata = columns.codes("strata") if "strata" in columns else (None, None)
        if strata is not None and len(strata) > MAX_TERMS:
            raise Refusal(f"has {len(strata):,} values", f"the limit is {MAX_TERMS}", "strata")
        if formula is None:
            none = np.zeros(0, dtype=bool)
            design = cls(None, pd.Series(dtype=float), none, none, none.astype(int), strata)
            return design, None, stratum
        parsed = ParsedFormula(formula, [] if columns.data is None else columns.data.columns)
        variables = read_variables(columns.data, parsed.columns)
        time_unit = unit_of_time(columns.time_unit or "days")
        states: dict[Factor, dict[str, Any]] = {f: {} for term in parsed.terms for f in term}
        encoding = Encoding(parsed.terms, variables.iloc[:0].copy(), states, time_unit)
        values, names, terms = encoding.matrix(variables, columns.index)
        if not names:
            raise RedundantTermsError("has no covariate that varies", argument="formula")
        encoding = replace(encoding, by_row=encoding.repeats(variables, values))
        offsets = np.array([parsed.terms[term][0].is_offset for term in terms])
        indicators = ((values == 0) | (values == 1)).all(axis=0) & ~offsets
        means = pd.Series(np.where(offsets, 0, weights @ values / weights.sum()), names)
        values -= means.to_numpy()
        _require_full_rank(values, weights, means, ~offsets)
        return cls(encoding, means, offsets, indicators, terms, strata), values, stratum

    @property
    def variables(self) -> pd.Index:
        """The columns of a table that the formula reads."""
        return pd.Index([]) if self.encoding is None else self.encoding.variables.columns

    def apply(self, columns: Columns) -> tuple[Floats | None, Ints | None]:
        """The covariates and stratum codes of new rows."""
        covariates = stratum = None
        if self.encoding is not None:
            covariates = self.encoding.matrix(self.encoding.read(columns.data), columns.index)[0]
            covariates -= self.means.to_numpy()
        if self.strata is not None:
            if "strata" not in columns:
                raise Refusal("The fit has strata, so new rows need theirs too")
            codes, labels = columns.codes("strata")
            stratum = self.strata.get_indexer(labels)[codes]
            columns.refuse(stratum < 0, "strata", "is not one of the fitted strata")
        return covariates, stratum

    def covers(self, new: Columns) -> Bools:
        """Which new rows have only levels and strata that the design has met."""
        known = np.ones(len(new.index), dtype=bool)
        if self.strata is not None:
            known &= new["strata"].isin(list(self.strata)).to_numpy()
        if self.encoding is not None:
            for value in self.encoding.factors(self.encoding.read(new.data)).values():
                if isinstance(value, Category):
                    known &= value.data.notna()
        return known


def _width(value: Any) -> tuple[int, bool]:
    """The columns of a factor, and whether it has one more where no other term stands for that."""
    if isinstance(value, Category):
        return len(value.data.categories) - 1, True
    return len(value) if isinstance(value, dict) else math.prod(value.shape[1:]), False


def _count_columns(terms: list[tuple[Factor, ...]], factors: dict[Factor, Any]) -> int:
    """The matrix's width, checked before it is built. A term implies its categories' margins."""
    widths = {factor: _width(value) for factor, value in factors.items()}
    margins: set[frozenset[Factor]] = set()
    for term in terms:
        check_term_count(math.prod(max(widths[f][0], 1) + widths[f][1] for f in term) - 1)
        choices = [(f, None) if widths[f][1] else (f,) for f in term]
        margins.update(frozenset(filter(None, choice)) for choice in product(*choices))
    count = sum(math.prod(widths[f][0] for f in margin) for margin in margins if margin)
    check_term_count(count)
    return count


def _require_full_rank(centred: Floats, weights: Floats, means: pd.Series, free: Bools) -> None:
    gram = np.zeros((len(means), len(means)))
    for rows in chunks(*centred.shape):
        gram += (centred[rows].T * weights[rows]) @ centred[rows] / weights.sum()
    gram, means = gram[np.ix_(free, free)], means[free]
    spread = np.sqrt(np.diag(gram))
    redundant = spread <= _CONSTANT * np.abs(means.to_numpy())
    if not redundant.any():
        pivots = np.diag(np.linalg.qr(gram / np.outer(spread, spread), "r"))
        redundant = np.abs(pivots) < _COLLINEAR
    if redundant.any():
        names = listing(means.index[redundant])
        problem = f"has terms that are constant or follow from the others: {names}"
        raise RedundantTermsError(problem, "remove them", "formula")
