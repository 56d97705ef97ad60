"""Polynomial kernels of any order."""

from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.polynomial import Legendre, Polynomial

from compound_survival.arrays import Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.families.base import require_positive

Side: TypeAlias = Literal["both", "right", "left"]
MAX_ORDER = 20
# Rounded ages often lie exactly a bandwidth apart. Within this share of it they count as on the
# window's edge, so that the unit of time does not decide which side they fall.
EDGE = 1e-10
_SUPPORTS = {"both": (-1.0, 1.0), "right": (0.0, 1.0), "left": (-1.0, 0.0)}


@dataclass(frozen=True)
class Kernel:
    """The polynomial K of degree below r with ∫ yⁱ·K(y) dy = ν!·1{i = ν} for i = 0 … r − 1.

    Parameters
    ----------
    order
        r, from 2 to 20.
    derivative
        ν, below the order.
    side
        K vanishes off [−1, 1] for ``"both"``, (0, 1) for ``"right"`` and (−1, 0) for ``"left"``.
    """

    order: int = 2
    derivative: int = 0
    side: Side = "both"

    def __post_init__(self) -> None:
        if not (isinstance(self.order, Integral) and 2 <= self.order <= MAX_ORDER):
            problem = f"must be a whole number from 2 to {MAX_ORDER}, not {self.order!r}"
            raise Refusal(problem, argument="order")
        if not (isinstance(self.derivative, Integral) and 0 <= self.derivative < self.order):
            problem = f"must be a whole number from 0 to order − 1 = {self.order - 1}"
            raise Refusal(f"{problem}, not {self.derivative!r}", argument="derivative")
        if self.side not in _SUPPORTS:
            raise Refusal(f'must be "both", "right" or "left", not {self.side!r}', argument="side")

    @classmethod
    def pair(cls, order: int, side: Side = "both") -> tuple[Self, Self]:
        """The kernels for a function and for its derivative."""
        return cls(order, 0, side), cls(order, 1, side)

    @property
    def support(self) -> tuple[float, float]:
        """The ends of the interval off which the kernel vanishes."""
        return _SUPPORTS[self.side]

    @property
    def powers(self) -> Floats:
        """The coefficients of the kernel in powers of its support, mapped to [−1, 1]."""
        return _powers(self)

    def __call__(self, y: Floats) -> Floats:
        """K(y)."""
        y, (low, high) = np.asarray(y, dtype=float), self.support
        low, high = low * self._stretch, high * self._stretch
        inside = (low <= y) & (y <= high) if self.side == "both" else (low < y) & (y < high)
        values = np.zeros(y.shape)
        values[inside] = _series(self)(y[inside])
        return values

    def window(self, positions: Floats, points: Floats, bandwidth: float) -> tuple[Ints, Ints]:
        """The range of the sorted positions that the kernel covers at each point."""
        (low, high), closed = self.support, self.side == "both"
        bandwidth *= self._stretch
        start = np.searchsorted(positions, points + low * bandwidth, "left" if closed else "right")
        stop = np.searchsorted(positions, points + high * bandwidth, "right" if closed else "left")
        return start, stop

    @property
    def _stretch(self) -> float:
        return 1 + EDGE if self.side == "both" else 1 - EDGE


@cache
def _series(kernel: Kernel) -> Legendre:
    """The kernel on its support, in orthogonal polynomials."""
    low, high = kernel.support
    basis = [Legendre.basis(degree, kernel.support) for degree in range(kernel.order)]
    at_zero = np.array([member.deriv(kernel.derivative)(0.0) for member in basis])
    norms = (high - low) / (2 * np.arange(kernel.order) + 1)
    return Legendre(at_zero / norms, kernel.support).trim()


@cache
def _powers(kernel: Kernel) -> Floats:
    return np.asarray(_series(kernel).convert(kind=Polynomial, domain=kernel.support).coef, float)


def check_bandwidth(bandwidth: float | None) -> None:
    """Refuse a bandwidth that is given and is not a positive number."""
    if bandwidth is not None:
        require_positive("bandwidth", bandwidth)
