"""Covariates and strata, and the recipe that builds them again for new rows."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.sample.columns import Columns, listing

MAX_TERMS = 200


class RedundantTermsError(ValueError):
    """The rows do not vary enough to tell a formula's terms apart."""


@dataclass(frozen=True, eq=False)
class Design:
    """How covariates and strata come from a table.

    Attributes
    ----------
    spec
        formulaic's record of the formula and its encodings, or None without covariates.
    means
        The average of each term, by name. Covariates are stored less these.
    strata
        The strata's labels, named after their column.
    """

    spec: Any
    means: pd.Series
    strata: pd.Index | None

    @classmethod
    def learn(
        cls, columns: Columns, formula: str | None, weights: Floats
    ) -> tuple[Self, Floats | None, Ints | None]:
        """The design of a fit, with its covariates and stratum codes."""
        stratum, strata = columns.codes("strata") if "strata" in columns else (None, None)
        if strata is not None and len(strata) > MAX_TERMS:
            raise ValueError(f"strata has {len(strata):,} values; the limit is {MAX_TERMS}.")
        if formula is None:
            return cls(None, pd.Series(dtype=float), strata), None, stratum
        spec, terms, values = _evaluate(formula, columns)
        means = weights @ values / weights.sum()
        centred = values - means
        _require_full_rank(centred, weights, terms, means)
        return cls(spec, pd.Series(means, index=terms), strata), centred, stratum

    def apply(self, columns: Columns) -> tuple[Floats | None, Ints | None]:
        """The covariates and stratum codes of new rows."""
        covariates = stratum = None
        if self.spec is not None:
            covariates = _evaluate(self.spec, columns)[2] - self.means.to_numpy()
        if self.strata is not None:
            if "strata" not in columns:
                raise ValueError("The fit has strata, so new rows need theirs too.")
            codes, labels = columns.codes("strata")
            stratum = self.strata.get_indexer(labels)[codes]
            columns.refuse(stratum < 0, "strata", "is not one of the fitted strata")
        return covariates, stratum

    def covers(self, new: Columns, learnt_from: pd.DataFrame) -> Bools:
        """Which new rows have only levels and strata that the design has met."""
        known = np.ones(len(new.index), dtype=bool)
        if self.strata is not None:
            known &= new["strata"].isin(list(self.strata)).to_numpy()
        if self.spec is None or new.data is None:
            return known
        for factor, coding in self.spec.factor_contrasts.items():
            for name in learnt_from.columns.intersection(list(self.spec.factor_variables[factor])):
                # A variable with more values than levels was cut into classes, as by C(load > 3).
                if len(values := learnt_from[name].unique()) <= len(coding.levels):
                    known &= new.data[name].isin(values).to_numpy()
        return known


def parse_formula(formula: Any, data: pd.DataFrame | None) -> Any:
    """Parse a formula, unless it is formulaic's record of one, and check its columns."""
    if data is None:
        raise ValueError("A formula names columns, so pass them in a DataFrame.")
    with _formula_errors():
        spec = Formula(formula) if isinstance(formula, str) else formula
    if not isinstance(spec, SimpleFormula | ModelSpec):
        raise ValueError('A formula is text that lists covariates, as "load + site", with no "~".')
    for name in data.columns.intersection(list(spec.required_variables)):
        values = data[name]
        if (missing := values.isna().to_numpy()).any():
            raise ValueError(
                f"The covariate {name!r} is missing in rows {listing(data.index[missing])}; fill "
                "in or remove those rows."
            )
        if isinstance(formula, str) and _has_too_many_levels(values, formula):
            raise ValueError(
                f"The covariate {name!r} has more than {MAX_TERMS} levels; use it as the unit."
            )
    return spec


def _has_too_many_levels(values: pd.Series, formula: str) -> bool:
    marked = re.search(rf"\bC\(\s*`?{re.escape(str(values.name))}`?\s*[,)]", formula)
    return bool((marked or values.dtype.kind not in "biuf") and values.nunique() > MAX_TERMS)


@contextmanager
def _formula_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except (FormulaicError, DataMismatchWarning, SyntaxError) as error:
        raise ValueError(f"The formula cannot be used: {str(error).splitlines()[0]}") from None


def _evaluate(formula: Any, columns: Columns) -> tuple[Any, pd.Index, Floats]:
    spec = parse_formula(formula, columns.data)
    assert columns.data is not None
    data = columns.data.reset_index(drop=True)
    with _formula_errors():
        matrix = spec.get_model_matrix(data, output="numpy", na_action="ignore", context={})
    terms = pd.Index(matrix.model_spec.column_names)
    kept = terms != "Intercept"
    if not kept.any():
        raise RedundantTermsError("The formula has no covariate that varies.")
    values = np.asfortranarray(np.asarray(matrix, dtype=float)[:, kept])
    if (bad := ~np.isfinite(values).all(axis=1)).any():
        raise ValueError(
            f"The formula is not finite in rows {listing(columns.index[bad])}; correct those rows."
        )
    return matrix.model_spec, terms[kept], values


def _require_full_rank(centred: Floats, weights: Floats, terms: pd.Index, means: Floats) -> None:
    if len(terms) > MAX_TERMS:
        raise ValueError(f"The formula has {len(terms):,} terms; the limit is {MAX_TERMS}.")
    gram = (centred.T * weights) @ centred / weights.sum()
    spread = np.sqrt(np.diag(gram))
    redundant = spread <= 1e-12 * np.abs(means)
    if not redundant.any():
        redundant = np.abs(np.diag(np.linalg.qr(gram / np.outer(spread, spread), "r"))) < 1e-10
    if redundant.any():
        raise RedundantTermsError(
            f"The formula's terms {listing(terms[redundant])} are constant or follow from the "
            "others; remove them."
        )
