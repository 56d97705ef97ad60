"""Continuous exponential families, the setting of Gogate's chapter 3."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import integrate
from scipy.optimize import elementwise

from compound_survival.arrays import OFF_EDGE, TINY, Bools, Floats, chunks, log
from compound_survival.errors import Refusal
from compound_survival.families.base import Family

_TOLERANCE = 1e-6
"""The relative error that an integral may have, beyond the round-off of its integrand."""
_NODES = 2**10
"""About how often an integrand is evaluated, which sets how many are held at once."""
_NOTHING = -1e300
"""The logarithm of zero, kept finite for the search for a peak."""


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
        tails = np.where(x == np.inf, -np.inf, np.nan)
        usable = np.flatnonzero((x < np.inf) & np.isfinite(eta))
        with np.errstate(all="ignore"):
            for part in chunks(len(usable), _NODES, cells=2**22):
                at = usable[part]
                tails.flat[at] = self._integrate(x.flat[at], eta.flat[at])
        return tails

    def _log_integrand(self, v: Floats, eta: Floats) -> Floats:
        """In v = log(x − lower), which tames a pole at `lower`; or in x, if that has no bound."""
        x, jacobian = (v, 0.0) if self.lower == -np.inf else (self.lower + np.exp(v), v)
        return np.fmax(eta * x + self.log_carrier(x) + jacobian, _NOTHING)

    def _peak(self, eta: Floats) -> Floats:
        """The v at which the integrand is highest."""

        def depth(v: Floats, eta: Floats) -> Floats:
            return -self._log_integrand(v, eta)

        eta, inverse = np.unique(eta, return_inverse=True)
        # SciPy's search stalls if it starts exactly on the peak, so it avoids round numbers.
        start = OFF_EDGE - np.log(np.abs(eta) + (eta == 0)) * (self.lower > -np.inf)
        bracket = elementwise.bracket_minimum(depth, start, args=(eta,)).bracket
        peak = elementwise.find_minimum(depth, bracket, args=(eta,), tolerances={"fatol": 0.01})
        self._require(peak.success, eta)
        return np.asarray(peak.x[inverse])

    def _integrate(self, x: Floats, eta: Floats) -> Floats:
        """Integrate outwards from the peak, since tanhsinh resolves a spike only at an end."""
        start, sliver = x, np.full(len(x), -np.inf)
        if self.lower > -np.inf:
            # Closer to `lower` than floats resolve, the integrand is taken for a power of x.
            v, edge = log(np.maximum(x - self.lower, 0)), np.log(1e-8 * abs(self.lower) or TINY)
            start, height = np.maximum(v, edge), self._log_integrand(np.asarray(edge), eta)
            power = self._log_integrand(np.asarray(edge + 1), eta) - height
            share = log(-np.expm1(power * (v - edge)) / power)
            sliver = np.where((v < edge) & (height > _NOTHING), height + share, sliver)
        top = np.maximum(start, self._peak(eta))
        height = self._log_integrand(top, eta)

        def relative(
            step: Floats, side: Floats, top: Floats, height: Floats, eta: Floats
        ) -> Floats:
            return np.exp(
                np.minimum(self._log_integrand(top + side * step, eta) - height, -log(TINY))
            )

        reach, sides = np.stack([top - start, np.full(len(x), np.inf)]), np.array([[-1.0], [1.0]])
        args = (sides, top, height, eta)
        result = integrate.tanhsinh(relative, 0, reach, args=args, minlevel=4, rtol=_TOLERANCE**2)
        total, error = result.integral.sum(axis=0), np.nan_to_num(result.error).sum(axis=0)
        tails = np.logaddexp(height + log(total), sliver)
        round_off = 1e-13 * np.abs(height)
        self._require((error <= (_TOLERANCE + round_off) * total) & (tails < np.inf), eta)
        return np.asarray(tails)

    def _require(self, converged: Bools, eta: Floats) -> None:
        if not converged.all():
            raise Refusal(
                f"The {self.name} family's density cannot be integrated at θ = "
                f"{self.from_natural(eta[~converged])[0]:g}",
                "check its log_carrier, or give its log_tail in closed form",
            )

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
            return 1 / np.maximum(x - self.lower, TINY)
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
        with np.errstate(over="ignore"):  # Twelve doublings of s span all floats.
            bracket = elementwise.bracket_root(gap, -1.0, 1.0, args=args, maxiter=12).bracket
            root = elementwise.find_root(gap, bracket, args=args, tolerances={"xatol": 1e-9})
        self._require(root.success, self.to_natural(theta))
        return np.asarray(stretch(root.x))
