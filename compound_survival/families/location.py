"""Families in which θ is the shortest possible life, and the excess has a known distribution."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from compound_survival.arrays import Floats, log
from compound_survival.errors import Refusal
from compound_survival.families.base import Family, require_positive
from compound_survival.families.gamma import log_upper_gamma
from compound_survival.sample import Sample


@dataclass(frozen=True)
class LocationFamily(Family):
    """T = θ + a positive excess. Observations may be any real numbers."""

    link: ClassVar[Literal["identity"]] = "identity"
    negative: ClassVar[bool] = True
    larger_is_worse: ClassVar[bool] = False
    smooth: ClassVar[bool] = False

    def remove_effect(self, t: Floats, effect: Floats) -> tuple[Floats, Floats]:
        """Covariates shift θ."""
        return t - effect, np.zeros(np.shape(effect))


@dataclass(frozen=True)
class UniformShift(LocationFamily):
    """T ~ U[θ, θ + width).

    Parameters
    ----------
    width
        Known, in the unit of the data.
    """

    width: float = 1.0
    name: ClassVar[str] = "uniform-shift"

    def __post_init__(self) -> None:
        require_positive("width", self.width)

    def log_density(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of f(t | θ)."""
        return np.where((theta <= t) & (t < theta + self.width), -np.log(self.width), -np.inf)

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(T > t | θ)."""
        return log(np.clip(1 - (t - theta) / self.width, 0, 1))

    def guess(self, t: Floats) -> Floats:
        """The θ whose mean life is t."""
        return t - self.width / 2

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random lifetime for each θ."""
        return theta + self.width * rng.random(np.shape(theta))


@dataclass(frozen=True)
class GammaLocation(LocationFamily):
    """T − θ ~ Gamma(shape, scale).

    Parameters
    ----------
    shape
        Known, and at least 1. It cannot be estimated: a smaller shape with more spread in θ gives
        the same data.
    scale
        Known, in the unit of the data.
    """

    shape: float | None = None
    scale: float = 1.0
    name: ClassVar[str] = "gamma-location"
    shape_name: ClassVar[str] = "shape"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("scale", self.scale)
        if self.shape is not None and self.shape < 1:
            raise Refusal(f"must be at least 1, not {self.shape!r}", argument="shape")

    def log_density(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of f(t | θ)."""
        z, shape = (t - theta) / self.scale, self.known_shape
        constant = special.gammaln(shape) + np.log(self.scale)
        return np.where(z >= 0, special.xlogy(shape - 1, np.abs(z)) - z - constant, -np.inf)

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(T > t | θ)."""
        return log_upper_gamma(self.known_shape, np.maximum(t - theta, 0) / self.scale)

    def guess(self, t: Floats) -> Floats:
        """The θ whose mean life is t."""
        return t - self.known_shape * self.scale

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random lifetime for each θ."""
        return theta + rng.gamma(self.known_shape, self.scale, np.shape(theta))

    def prepare(self, sample: Sample) -> Sample:
        """Require the shape."""
        if self.shape is None:
            raise Refusal(
                f"The {self.name} family's shape cannot be told from the spread of θ",
                "pass families.GammaLocation(shape=..., scale=...)",
            )
        return super().prepare(sample)
