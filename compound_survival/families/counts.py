"""The Poisson, negative binomial and geometric families."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Floats, log
from compound_survival.families.power_series import PowerSeries
from compound_survival.sample import Sample


def _log_tail(family: PowerSeries, tail: Floats, first: Floats, theta: Floats) -> Floats:
    """The logarithm of P(X ≥ first), taken as a geometric series where `tail` underflows."""
    if not (tail < TINY).any():
        return log(tail)
    decay = np.minimum(theta / family.ratio(first), 1 - 1e-12)
    return np.where(tail < TINY, family.log_density(first, theta) - np.log1p(-decay), log(tail))


@dataclass(frozen=True)
class Poisson(PowerSeries):
    """P(X = x) = exp(−θ)·θ^x / x!, where θ is the mean count in one unit of exposure."""

    name: ClassVar[str] = "poisson"

    def log_coefficient(self, x: Floats) -> Floats:
        """−log x!."""
        return np.asarray(-special.gammaln(x + 1))

    def log_normaliser(self, theta: Floats) -> Floats:
        """−θ."""
        return -theta

    def ratio(self, x: Floats) -> Floats:
        """T(x) = x + 1."""
        return x + 1

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(X > t | θ)."""
        first = np.maximum(np.floor(t) + 1, 0)
        return _log_tail(self, np.where(first, special.gammainc(first, theta), 1.0), first, theta)

    def guess(self, t: Floats) -> Floats:
        """The θ whose mean count is t + ½."""
        return t + 0.5

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random count for each θ."""
        return np.asarray(rng.poisson(theta), dtype=float)

    def takes_effects(self, sample: Sample) -> bool:
        """They multiply the rate of totals."""
        return not sample.has_ages

    def prepare(self, sample: Sample) -> Sample:
        """Leave totals as they are: with their exposures, they are the exponential's."""
        return super().prepare(sample) if sample.has_ages else sample


@dataclass(frozen=True)
class NegativeBinomial(PowerSeries):
    """P(X = x) ∝ θ^x·Γ(x + shape) / x!, with 0 < θ < 1 and mean shape·θ / (1 − θ).

    θ is one less SciPy's ``p``.

    Parameters
    ----------
    shape
        SciPy's ``n``. Estimated if not given.
    """

    shape: float | None = None
    name: ClassVar[str] = "negative-binomial"
    link: ClassVar[Literal["logit"]] = "logit"
    shape_name: ClassVar[str] = "shape"

    def log_coefficient(self, x: Floats) -> Floats:
        """The logarithm of Γ(x + shape) / (Γ(shape)·x!)."""
        return np.asarray(-special.betaln(self.known_shape, x + 1) - np.log(x + self.known_shape))

    def log_normaliser(self, theta: Floats) -> Floats:
        """shape·log(1 − θ)."""
        return np.asarray(special.xlog1py(self.known_shape, -theta))

    def ratio(self, x: Floats) -> Floats:
        """T(x) = (x + 1) / (x + shape)."""
        return (x + 1) / (x + self.known_shape)

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(X > t | θ)."""
        first = np.maximum(np.floor(t) + 1, 0)
        tail = np.where(first, special.betainc(np.maximum(first, 1), self.known_shape, theta), 1.0)
        return _log_tail(self, tail, first, theta)

    def guess(self, t: Floats) -> Floats:
        """The θ whose mean count is t + ½."""
        return (t + 0.5) / (t + 0.5 + (self.shape or 1.0))

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random count for each θ."""
        return np.asarray(rng.negative_binomial(self.known_shape, 1 - theta), dtype=float)


@dataclass(frozen=True)
class Geometric(NegativeBinomial):
    """P(X = x) = (1 − θ)·θ^x: the negative binomial of shape 1."""

    shape: float = field(default=1.0, init=False, repr=False)
    name: ClassVar[str] = "geometric"
