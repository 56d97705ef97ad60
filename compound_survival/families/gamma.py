"""Gamma lifetimes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Floats, log
from compound_survival.families.exponential_family import ExponentialFamily


def log_upper_gamma(shape: float, z: Floats) -> Floats:
    """The logarithm of Q(shape, z), finite however far into the tail z lies."""
    tail = special.gammaincc(shape, z)
    if not (tail < TINY).any():
        return log(tail)
    far = np.maximum(z, shape + 1)
    # The first term of the continued fraction, exact to O(shape/z²) where Q underflows.
    asymptote = shape * np.log(far) - far - np.log(far + 1 - shape) - special.gammaln(shape)
    return np.where(tail < TINY, asymptote, log(tail))


@dataclass(frozen=True)
class Gamma(ExponentialFamily):
    """f(t) ∝ t^(shape − 1)·exp(−θt), where θ is the rate.

    Parameters
    ----------
    shape
        Estimated if not given.
    """

    shape: float | None = None
    name: ClassVar[str] = "gamma"
    shape_name: ClassVar[str] = "shape"

    def statistic(self, t: Floats) -> Floats:
        """The lifetime itself."""
        return t

    def log_slope(self, t: Floats) -> Floats:
        """Zero: the statistic is the lifetime."""
        return np.zeros(np.shape(t))

    def log_carrier(self, x: Floats) -> Floats:
        """(shape − 1)·log x."""
        return np.asarray(special.xlogy(self.known_shape - 1, x))

    def log_normaliser(self, eta: Floats) -> Floats:
        """The logarithm of rate^shape / Γ(shape)."""
        return self.known_shape * log(-eta) - float(special.gammaln(self.known_shape))

    def log_tail(self, x: Floats, eta: Floats) -> Floats:
        """The logarithm of the integral of exp(ηs)·u(s) over s > x."""
        return log_upper_gamma(self.known_shape, -eta * x) - self.log_normaliser(eta)

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(T > t | θ)."""
        return log_upper_gamma(self.known_shape, theta * t)

    def guess(self, t: Floats) -> Floats:
        """The rate whose mean life is t."""
        return (self.shape or 1.0) / np.maximum(t, TINY)

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random lifetime for each θ."""
        return rng.gamma(self.known_shape, 1 / theta)

    def remove_effect(self, t: Floats, effect: Floats) -> tuple[Floats, Floats]:
        """Covariates multiply the rate, which is to speed up the clock."""
        return t * np.exp(effect), effect
