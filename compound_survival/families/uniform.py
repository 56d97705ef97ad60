"""Lifetimes that are uniform up to a unit's own limit."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from compound_survival.arrays import TINY, Floats, log
from compound_survival.families.base import Family


@dataclass(frozen=True)
class Uniform(Family):
    """T ~ U(0, θ), where θ is the longest possible life."""

    name: ClassVar[str] = "uniform"
    larger_is_worse: ClassVar[bool] = False
    smooth: ClassVar[bool] = False

    def log_density(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of f(t | θ)."""
        return np.where(t <= theta, -log(theta), -np.inf)

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(T > t | θ)."""
        return log(np.clip(1 - t / theta, 0, 1))

    def guess(self, t: Floats) -> Floats:
        """1.5·t, the multiple of t with the least squared error."""
        return 1.5 * np.maximum(t, TINY)

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random lifetime for each θ."""
        return theta * (1 - rng.random(np.shape(theta)))

    def remove_effect(self, t: Floats, effect: Floats) -> tuple[Floats, Floats]:
        """Covariates multiply θ, which is to slow the clock."""
        return t * np.exp(-effect), -effect
