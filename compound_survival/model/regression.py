"""How covariates add to θ on the link scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, Ints, weighted_quantile
from compound_survival.model import hyperpriors
from compound_survival.sample import Sample

_ROWS_FOR_QUARTILES = 20_000


@dataclass(frozen=True, eq=False)
class Regression:
    """Coefficients as `offsets` + `coding` @ parameters, which are dimensionless.

    A number's parameter is its standardised coefficient. A category has a parameter for every
    level, the first too, so that the prior does not depend on which is the reference.

    Attributes
    ----------
    centre
        The average covariates, at which estimates are given.
    term
        The term of the formula that each parameter belongs to.
    failures
        For a level of a category, its failures, and otherwise NaN.
    """

    centre: Floats
    offsets: Floats
    coding: Floats
    term: Ints
    failures: Floats

    @classmethod
    def of(cls, sample: Sample, scale: float) -> Self:
        """The regression on a sample's covariates, for a link scale with this natural step."""
        design, values = sample.design, sample.covariates
        if design is None or values is None:
            none = np.zeros(0)
            return cls(none, none, np.zeros((0, 0)), none.astype(int), none)
        weights, counts = sample.row_weights, sample.events * sample.row_weights
        identity, means = np.eye(values.shape[1]), design.means.to_numpy()
        centre, parts = np.zeros(len(means)), [(identity[:, :0], np.zeros(0), 0)]
        for term in np.unique(design.terms[~design.offsets]):
            columns = np.flatnonzero(design.terms == term)
            block = values[:, columns]
            if design.indicators[columns].all() and (
                block.sum(axis=1).max() + means[columns].sum() < 1.5
            ):
                failures = counts @ block + counts.sum() * means[columns]
                coding = np.column_stack([-identity[:, columns].sum(axis=1), identity[:, columns]])
                parts.append((coding, np.append(counts.sum() - failures.sum(), failures), term))
                continue
            centre[columns], spreads = np.array([_moments(x, weights) for x in block.T]).T
            spreads[design.indicators[columns]] = 1.0
            parts.append((identity[:, columns] / spreads, np.full(len(columns), np.nan), term))
        codings, failures_by_term, terms = zip(*parts, strict=True)
        return cls(
            centre,
            design.offsets.astype(float),
            scale * np.hstack(codings),
            np.repeat(terms, [len(part) for part in failures_by_term]),
            np.concatenate(failures_by_term),
        )

    @property
    def scales(self) -> Floats:
        """The scale of each parameter's prior."""
        is_number = np.isnan(self.failures)
        return np.where(is_number, hyperpriors.COEFFICIENT_SCALE, hyperpriors.CATEGORY_SCALE)

    def coefficients(self, parameters: Floats) -> Floats:
        """The covariates' coefficients, along the last axis."""
        return parameters @ self.coding.T + self.offsets

    def effects(self, coefficients: Floats, covariates: Floats) -> Floats:
        """What each row adds to θ, as rows × any draws."""
        effects = covariates @ coefficients.T
        effects -= coefficients @ self.centre
        return effects


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """The mean and standard deviation, with wild outliers drawn in."""
    some = slice(None, None, len(values) // _ROWS_FOR_QUARTILES + 1)
    for tail in (0.25, 0.05, 0.01):
        levels = np.array([tail, 0.5, 1 - tail])
        low, middle, high = weighted_quantile(values[some], weights[some] + 1e-12, levels)
        if low < high:
            reach = hyperpriors.OUTLIER * (high - low) / 1.35
            values = np.clip(values, middle - reach, middle + reach)
            break
    mean = float(np.average(values, weights=weights))
    return mean, float(np.sqrt(np.average((values - mean) ** 2, weights=weights))) or 1.0
