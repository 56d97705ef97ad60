"""What the units share: shapes and covariate effects, as one vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from compound_survival.arrays import Floats, Ints, sum_by
from compound_survival.families import Family
from compound_survival.sample import Sample

# Prior standard deviations: of a log shape, of a stratum's departure from it, and of an effect.
_SHAPE_SD, _STRATUM_SD, _EFFECT_SD = 1.0, 0.5, 2.5


@dataclass(frozen=True, eq=False)
class Model:
    """The meaning of the vector `shared`: each stratum's free shapes, coefficients, then levels.

    Every element is dimensionless and near zero for ordinary data, so that priors and solvers
    work alike in any unit of measurement.

    Attributes
    ----------
    typical
        The shape when its free parameter is zero.
    scale
        A natural step in θ on the link scale.
    slopes
        The coefficient of each covariate when its element is 1.
    shares
        Each stratum's share of the rows.
    has_levels
        Whether strata differ in level. A stratum that is a single unit has θ for its level.
    """

    family: Family
    typical: float
    scale: float
    slopes: Floats
    shares: Floats
    has_levels: bool

    @classmethod
    def of(cls, sample: Sample, family: Family) -> Self:
        """The model of a sample."""
        weights = sample.row_weights / sample.row_weights.sum()
        typical = family.typical_shape(sample) if family.n_free else 1.0
        scale = 1.0
        if family.link == "identity":
            guess = family.with_free(np.zeros(1), typical).guess(sample.time)
            seen = np.isfinite(guess)
            variance = np.cov(guess[seen], aweights=weights[seen], ddof=0)
            scale = max(float(np.sqrt(variance)), family.shape_value or 0.0) or 1.0
        slopes, shares, has_levels = np.zeros(0), np.ones(1), False
        if sample.covariates is not None:
            spreads = np.einsum("i,ij,ij->j", weights, sample.covariates, sample.covariates)
            slopes = scale / np.sqrt(spreads)
        if sample.stratum is not None:
            assert sample.design is not None
            assert sample.design.strata is not None
            shares = sum_by(sample.stratum, weights, len(sample.design.strata))
            has_levels = 1 < len(shares) < sample.unit_weights.sum() - 1e-9
        return cls(family, typical, scale, slopes, shares, has_levels)

    @property
    def n_shapes(self) -> int:
        """How many elements are shapes."""
        return self.family.n_free * len(self.shares)

    @property
    def n_effects(self) -> int:
        """How many elements are coefficients or levels."""
        return len(self.slopes) + self.has_levels * (len(self.shares) - 1)

    @property
    def size(self) -> int:
        """The length of the vector."""
        return self.n_shapes + self.n_effects

    @cached_property
    def precision(self) -> Floats:
        """The inverse covariance of the vector's normal prior, which is centred on zero."""
        strata = len(self.shares)
        between = _SHAPE_SD**2 + (strata > 1) * _STRATUM_SD**2 * np.eye(strata)
        shapes = np.kron(np.linalg.inv(between), np.eye(self.family.n_free))
        return np.asarray(linalg.block_diag(shapes, np.eye(self.n_effects) / _EFFECT_SD**2))

    def free(self, shared: Floats) -> Floats:
        """The free shape parameters, a row for each stratum."""
        return shared[: self.n_shapes].reshape(len(self.shares), self.family.n_free)

    def families(self, shared: Floats) -> list[Family]:
        """Each stratum's family."""
        return [self.family.with_free(free, self.typical) for free in self.free(shared)]

    def average_family(self, shared: Floats) -> Family:
        """The family whose shape is the average over the strata."""
        return self.family.with_free(self.shares @ self.free(shared), self.typical)

    def coefficients(self, shared: Floats) -> Floats:
        """The covariates' coefficients, along the last axis."""
        return shared[..., self.n_shapes : self.n_shapes + len(self.slopes)] * self.slopes

    def levels(self, shared: Floats) -> Floats:
        """Each stratum's effect, less their average."""
        levels = np.append(0.0, shared[self.n_shapes + len(self.slopes) :]) * self.scale
        return levels - self.shares @ levels if self.has_levels else 0 * self.shares

    def effects(
        self, shared: Floats, covariates: Floats | None, stratum: Ints | None
    ) -> Floats | None:
        """What each row adds to θ on the link scale, or None if the model has no effects."""
        effects = None if covariates is None else covariates @ self.coefficients(shared)
        if self.has_levels:
            return self.levels(shared)[stratum] + (0.0 if effects is None else effects)
        return effects

    def effect_gradient(
        self, scores: Floats, covariates: Floats | None, stratum: Ints | None
    ) -> Floats:
        """Turn derivatives in each row's effect into derivatives in the vector."""
        parts = [np.zeros(0) if covariates is None else scores @ covariates * self.slopes]
        if self.has_levels:
            assert stratum is not None
            totals = sum_by(stratum, scores, len(self.shares))
            parts.append((totals - self.shares * totals.sum())[1:] * self.scale)
        return np.concatenate(parts)


def by_stratum(stratum: Ints | None, count: int) -> list[Ints | slice]:
    """The positions of each stratum's rows."""
    if stratum is None or count == 1:
        return [slice(None)]
    ends = np.cumsum(np.bincount(stratum, minlength=count))[:-1]
    return list(np.split(np.argsort(stratum.astype(np.int16), kind="stable"), ends))
