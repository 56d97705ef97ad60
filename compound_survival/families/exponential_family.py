"""Continuous exponential families, the setting of Gogate's chapter 3."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import integrate
from scipy.optimize import elementwise

from compound_survival.arrays import Floats, log
from compound_survival.families.base import Family


@dataclass(frozen=True)
class ExponentialFamily(Family):
    """A family whose statistic x(t) has the density d(η)·exp(ηx)·u(x) above `lower`.

    To add one, give its `statistic`, which must increase with t, and its `log_carrier`. The rest
    follows by quadrature, and closed forms may override it for speed. By default θ is −η, a
    positive rate, as it must be for a carrier that does not vanish fast in the upper tail.

    Attributes
    ----------
    lower
        The smallest value of the statistic.

    Examples
    --------
    >>> class Maxwell(ExponentialFamily):
    ...     def statistic(self, t):
    ...         return t**2
    ...
    ...     def log_carrier(self, x):
    ...         return np.log(x) / 2
    """

    lower: ClassVar[float] = 0.0

    @abstractmethod
    def statistic(self, t: Floats) -> Floats:
        """The sufficient statistic x of a lifetime t."""

    @abstractmethod
    def log_carrier(self, x: Floats) -> Floats:
        """The logarithm of u(x)."""

    def to_natural(self, theta: Floats) -> Floats:
        """The natural parameter η, which is linear in θ."""
        return -theta

    def from_natural(self, eta: Floats) -> Floats:
        """The θ of a natural parameter."""
        return -eta

    def log_tail(self, x: Floats, eta: Floats) -> Floats:
        """The logarithm of the integral of exp(ηs)·u(s) over s > x."""
        x, eta = np.broadcast_arrays(x, eta)
        # In steps of 1/|η|, the integrand decays at one pace whatever the unit of time.
        step = 1 / np.abs(eta) if self.link == "log" else np.ones(eta.shape)

        def integrand(s: Floats, eta: Floats, step: Floats) -> Floats:
            return eta * step * s + self.log_carrier(step * s)

        with np.errstate(all="ignore"):
            result = integrate.tanhsinh(integrand, x / step, np.inf, args=(eta, step), log=True)
        return np.asarray(result.integral.real + np.log(step))

    def log_normaliser(self, eta: Floats) -> Floats:
        """The logarithm of d(η)."""
        return -self.log_tail(np.asarray(self.lower), eta)

    def log_slope(self, t: Floats) -> Floats:
        """The logarithm of dx/dt."""
        step = 1e-6 * np.where(t == 0, 1.0, np.abs(t))
        return log((self.statistic(t + step) - self.statistic(t - step)) / (2 * step))

    def log_density(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of f(t | θ)."""
        x, eta = self.statistic(t), self.to_natural(theta)
        return self.log_normaliser(eta) + eta * x + self.log_carrier(x) + self.log_slope(t)

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(T > t | θ)."""
        eta = self.to_natural(theta)
        return np.minimum(self.log_normaliser(eta) + self.log_tail(self.statistic(t), eta), 0.0)

    def guess(self, t: Floats) -> Floats:
        """The θ that one failure at t points to."""
        x = self.statistic(t)
        if self.link == "log":
            return 1 / np.maximum(x - self.lower, 1e-300)
        # The η at which x is the mode.
        step = 1e-5 * (1 + np.abs(x))
        return self.from_natural(
            (self.log_carrier(x - step) - self.log_carrier(x + step)) / step / 2
        )

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random lifetime for each θ, by inverting the survival function."""
        stretch = np.sinh if self.negative else np.exp

        def gap(s: Floats, theta: Floats, target: Floats) -> Floats:
            return self.log_survival(stretch(s), theta) + target

        args = (theta, rng.exponential(size=theta.shape))
        bracket = elementwise.bracket_root(gap, -1.0, 1.0, args=args).bracket
        root = elementwise.find_root(gap, bracket, args=args, tolerances={"xatol": 1e-9})
        return np.asarray(stretch(root.x))
