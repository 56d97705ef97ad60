"""Regression on pseudo-values, by statsmodels' generalised estimating equations."""

from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import optimize

from compound_survival.arrays import Floats, check_table_size
from compound_survival.errors import Refusal
from compound_survival.sample import Columns, Design, Sample, Table

Kind: TypeAlias = Literal["survival", "rmst"]
Link: TypeAlias = Literal["identity", "log", "logit", "cloglog"]

_LINKS = {
    "survival": {"identity": "Identity", "log": "Log", "logit": "Logit", "cloglog": "CLogLog"},
    "rmst": {"identity": "Identity", "log": "Log"},
}
_SETTLED = 1e-3  # A further step this long, on the link's scale, shows an effect without bound.


def regress(
    pseudo_values: pd.DataFrame, sample: Sample, formula: str, data: Table, kind: Kind, link: Link
) -> Any:
    """Fit an intercept for each time and one effect for each covariate, to rows × times."""
    # statsmodels takes half a second to import.
    from statsmodels.genmod import families, generalized_estimating_equations

    if link not in (links := _LINKS[kind]):
        raise Refusal(f'must be one of {list(links)} for "{kind}", not {link!r}', argument="link")
    family = families.Gaussian(getattr(families.links, links[link])(), check_link=False)
    family.safe_links = [type(family.link)]
    name: str = kind
    if link == "cloglog":
        pseudo_values, name = 1 - pseudo_values, "failure"

    rows, count = np.flatnonzero(sample.weights), pseudo_values.shape[1]
    covariates, offsets = _covariates(sample, formula, data)
    design = _stacked(covariates.iloc[rows], pseudo_values.columns)
    values = pd.Series(pseudo_values.to_numpy()[rows].ravel(), design.index, name=name)
    each = rows.repeat(count)
    x, y, weights, offset = (
        design.to_numpy(),
        values.to_numpy(),
        sample.weights[each],
        offsets[each],
    )
    if sample.weight_type == "sampling":
        weights = weights / weights.mean()

    # statsmodels' steps are undamped and loop over the rows, so it starts at the solution.
    means = np.average(pseudo_values, axis=0, weights=sample.weights)
    start = _solve(x, y, weights, offset, family.link, family.link(means))
    model = generalized_estimating_equations.GEE(
        values,
        design,
        sample.unit_codes[each],
        family=family,
        offset=offset if offset.any() else None,
        weights=None if (weights == 1).all() else weights,
        update_dep=False,
    )
    slopes = model.mean_deriv(x, x @ start + offset)
    results = model.fit(start_params=start, ctol=1e-6 * np.abs(slopes.T * weights * y).sum())
    if sample.weight_type == "count" and sample.unit is None and model.weights is not None:
        # statsmodels takes a row of weight w for one unit, where a count is w independent ones.
        scores = (slopes * results.resid.to_numpy()[:, None]).reshape(len(rows), count, -1).sum(1)
        scores = scores @ np.linalg.inv(slopes.T * weights @ slopes)
        results.cov_robust[:] = scores.T * sample.weights[rows] @ scores
        results.normalized_cov_params[:] = results.cov_robust / results.scale
    return results


def _covariates(sample: Sample, formula: str, data: Table) -> tuple[pd.DataFrame, Floats]:
    """The formula's columns and the sum of its offsets, for the sample's rows in their order."""
    if data is None:
        raise Refusal("must be the table that holds the covariates", argument="data")
    table, index = Columns(data).data, sample.index
    assert table is not None
    if len(table) != len(index):
        problem = f"has {len(table):,} rows where the fit has {len(index):,}"
        raise Refusal(problem, "give one row for each fitted row", "data")
    if isinstance(data, pd.DataFrame) and not table.index.equals(index):
        places = table.index.get_indexer(index) if table.index.is_unique else np.array([-1])
        reordered = index.is_unique and places.min() >= 0
        # Plain arrays were given the labels 0, 1, … and go by position.
        labelled = bool(sample.source.columns) or not index.equals(pd.RangeIndex(len(index)))
        if labelled != reordered:
            raise Refusal(
                "has row labels that leave it unclear which fitted row is which",
                "call fit with the same table as $data",
                "data",
            )
        table = table.iloc[places] if labelled else table
    design, centred, _ = Design.learn(Columns(table), formula, sample.weights)
    if centred is None:
        raise Refusal('must list covariates, as in "load + site"', argument="formula")
    columns = pd.DataFrame(centred + design.means.to_numpy(), index, design.means.index)
    return columns.loc[:, ~design.offsets], centred[:, design.offsets].sum(axis=1)


def _stacked(covariates: pd.DataFrame, times: pd.Index) -> pd.DataFrame:
    """A row for each row and time, with each time's intercept before the covariates."""
    size, count = len(covariates), len(times)
    check_table_size(size * count, count + covariates.shape[1], "ask for fewer times")
    names = ["Intercept"] if count == 1 else [f"Intercept[{time:.15g}]" for time in times]
    values = np.hstack([np.tile(np.eye(count), (size, 1)), covariates.to_numpy().repeat(count, 0)])
    index = pd.MultiIndex.from_product([covariates.index.to_flat_index(), times.rename("time")])
    return pd.DataFrame(values, index, [*names, *covariates])


def _solve(
    x: Floats, y: Floats, weights: Floats, offset: Floats, link: Any, intercepts: Floats
) -> Floats:
    """The weighted least-squares fit of link(y), which solves the estimating equations."""
    basis, triangle = np.linalg.qr(x)
    root = np.sqrt(weights / weights.sum()) / y.std()
    level = np.resize(intercepts, len(y))
    level += offset - offset.mean()
    scale = np.sqrt(len(y)) * y.std() / np.abs(link.inverse_deriv(intercepts)).max()

    def residuals(b: Floats) -> Floats:
        return np.asarray(root * (link.inverse(level + scale * basis @ b) - y))

    def jacobian(b: Floats) -> Floats:
        slope = link.inverse_deriv(level + scale * basis @ b)
        return np.asarray(basis * (scale * root * slope)[:, None])

    with np.errstate(all="ignore"):
        found = optimize.least_squares(
            residuals, np.zeros(x.shape[1]), jacobian, ftol=1e-14, xtol=1e-12, gtol=1e-12
        )
    step, _, rank, _ = np.linalg.lstsq(found.jac, found.fun)
    if rank < len(step) or np.abs(basis @ step).max() * np.sqrt(len(y)) > _SETTLED:
        raise Refusal(
            "makes an effect infinite, as where none or all of a level's rows fail",
            'merge that level with another, or use $link="identity"',
            "link",
        )
    return np.asarray(np.linalg.solve(triangle, basis.T @ (level - offset) + scale * found.x))
