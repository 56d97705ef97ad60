"""Normal and log-normal lifetimes."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from compound_survival.arrays import Floats, log
from compound_survival.errors import Refusal
from compound_survival.families.exponential_family import ExponentialFamily
from compound_survival.sample import Sample


@dataclass(frozen=True)
class Normal(ExponentialFamily):
    """T ~ N(θ, sigma²), where θ is the mean.

    Parameters
    ----------
    sigma
        The standard deviation within a unit. Estimated if not given.
    """

    sigma: float | None = None
    name: ClassVar[str] = "normal"
    link: ClassVar[Literal["identity"]] = "identity"
    shape_name: ClassVar[str] = "sigma"
    negative: ClassVar[bool] = True
    larger_is_worse: ClassVar[bool] = False
    lower: ClassVar[float] = -np.inf

    def statistic(self, t: Floats) -> Floats:
        """The lifetime itself."""
        return t

    def log_slope(self, t: Floats) -> Floats:
        """The logarithm of dx/dt."""
        return np.zeros(np.shape(t))

    def log_carrier(self, x: Floats) -> Floats:
        """−x²/2σ²."""
        return -0.5 * (x / self.known_shape) ** 2

    def to_natural(self, theta: Floats) -> Floats:
        """The natural parameter θ/σ²."""
        return theta / self.known_shape**2

    def from_natural(self, eta: Floats) -> Floats:
        """The mean of a natural parameter."""
        return eta * self.known_shape**2

    def log_normaliser(self, eta: Floats) -> Floats:
        """The logarithm of d(η)."""
        sigma = self.known_shape
        return -0.5 * (eta * sigma) ** 2 - float(np.log(sigma * np.sqrt(2 * np.pi)))

    def log_tail(self, x: Floats, eta: Floats) -> Floats:
        """The logarithm of the integral of exp(ηs)·u(s) over s > x."""
        z = (self.from_natural(eta) - x) / self.known_shape
        return np.asarray(special.log_ndtr(z) - self.log_normaliser(eta))

    def log_density(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of f(t | θ), centred so that large means do not cancel."""
        peak = self.log_normaliser(np.zeros(1)) + self.log_slope(t)
        return self.log_carrier(self.statistic(t) - theta) + peak

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(T > t | θ)."""
        return np.asarray(special.log_ndtr((theta - self.statistic(t)) / self.known_shape))

    def guess(self, t: Floats) -> Floats:
        """The statistic itself."""
        return self.statistic(t)

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random lifetime for each θ."""
        return rng.normal(theta, self.known_shape)

    def typical_shape(self, sample: Sample) -> float:
        """The standard deviation of the statistic over all rows."""
        x = self.statistic(sample.time)
        x, weights = x[np.isfinite(x)], sample.row_weights[np.isfinite(x)]
        variance = np.average((x - np.average(x, weights=weights)) ** 2, weights=weights)
        if variance <= (1e-12 * np.abs(x).max()) ** 2:
            raise Refusal(f"The durations are all equal, so give the {self.name} its sigma")
        return float(np.sqrt(variance))

    def remove_effect(self, t: Floats, effect: Floats) -> tuple[Floats, Floats]:
        """Covariates shift the mean."""
        return t - effect, np.zeros(np.shape(effect))


@dataclass(frozen=True)
class LogNormal(Normal):
    """log T ~ N(θ, sigma²), where θ is the mean of log T.

    Parameters
    ----------
    sigma
        The standard deviation of log T within a unit. Estimated if not given.
    """

    name: ClassVar[str] = "lognormal"
    negative: ClassVar[bool] = False

    def statistic(self, t: Floats) -> Floats:
        """The logarithm of the lifetime."""
        return log(t)

    def log_slope(self, t: Floats) -> Floats:
        """The logarithm of dx/dt."""
        return -log(t)

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random lifetime for each θ."""
        return np.exp(super().draw(theta, rng))

    def remove_effect(self, t: Floats, effect: Floats) -> tuple[Floats, Floats]:
        """Covariates shift the mean of log T, which is to slow the clock."""
        return t * np.exp(-effect), -effect
