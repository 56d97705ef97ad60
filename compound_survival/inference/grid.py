"""The values of θ at which priors and likelihoods are tabulated."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from compound_survival.arrays import OFF_EDGE, Floats
from compound_survival.families import Family
from compound_survival.inference.tuning import FLOOR
from compound_survival.model.mixture import Mixture

_GROWTH = 0.2  # How fast the spacing grows with the distance from the nearest anchor.
_SMOOTHING = np.array([1, 6, 15, 20, 15, 6, 1]) / 64
_FAR_BELOW = -1e4  # Stands for the logarithm of zero.


@dataclass(frozen=True, eq=False)
class Grid:
    """Increasing points on the link scale, perhaps after a point for units that never fail.

    Attributes
    ----------
    x
        The finite points.
    widths
        The length that each stands for. The spacing changes smoothly, so sums converge fast.
    has_zero
        Whether θ = 0 comes first.
    """

    x: Floats
    widths: Floats
    has_zero: bool = False

    @classmethod
    def around(
        cls,
        anchors: Floats,
        spacings: Floats,
        span: tuple[float, float],
        most: int,
        has_zero: bool,
    ) -> Self:
        """At most about `most` points over a span, spaced at each anchor as it asks if they can."""
        where = np.concatenate([span[:1], np.clip(anchors, *span), span[1:]])
        order = np.argsort(where, kind="stable")
        widest = (span[1] - span[0]) / 16
        where = where[order]
        spacings = np.minimum(np.concatenate([[widest], spacings, [widest]])[order], widest)
        while (x := _points(where, spacings, most)) is None:
            spacings = np.maximum(spacings, 1.5 * spacings.min())
        padded = np.pad(x, len(_SMOOTHING) // 2, mode="reflect", reflect_type="odd")
        x = np.convolve(padded, _SMOOTHING, mode="valid")
        widths = np.gradient(x)
        widths[1:-1] -= np.diff(widths, 2) / 6
        return cls(x, widths, has_zero)

    @classmethod
    def of_atoms(cls, theta: Floats, family: Family) -> Self:
        """Increasing values of θ that stand only for themselves."""
        x = family.to_link(theta)
        has_zero = bool(x[0] == -np.inf)
        return cls(x[has_zero:], np.zeros(len(x) - has_zero), has_zero)

    def __len__(self) -> int:
        return len(self.x) + self.has_zero

    @property
    def points(self) -> Floats:
        """Every point on the link scale, with a finite stand-in for θ = 0."""
        return np.append([_FAR_BELOW] * self.has_zero, self.x)

    @property
    def cells(self) -> tuple[Floats, Floats]:
        """The two ends of the interval that each point stands for."""
        if not self.widths.any():
            return self.points, self.points
        edges = np.concatenate([self.x[:1], (self.x[1:] + self.x[:-1]) / 2, self.x[-1:]])
        zero = [_FAR_BELOW] * self.has_zero
        return np.append(zero, edges[:-1]), np.append(zero, edges[1:])

    def spacing(self, x: Floats) -> Floats:
        """The spacing near some points."""
        return np.interp(x, self.x, self.widths)

    def masses(self, priors: Mixture) -> Floats:
        """A table of priors × points. No component is narrower than the grid can hold."""
        used = priors.weight > 0
        mode = np.clip(priors.mode[used], self.x[0], self.x[-1])
        scale = np.maximum(priors.scale[used], 0.5 * self.spacing(mode))
        table = self.x - mode[:, None]
        table *= 1 / scale[:, None]
        skewed = np.flatnonzero(np.abs(skew := priors.skew[used]) > 1e-5)
        bent = table[skewed] * skew[skewed, None]
        bent -= np.expm1(np.minimum(bent, 50.0))
        table *= table
        table *= -0.5
        table[skewed] = bent * skew[skewed, None] ** -2
        np.exp(np.maximum(table, FLOOR, out=table), out=table)
        shares, ends = priors.weight[used] / (table @ self.widths), np.cumsum(used.sum(axis=1))
        total = sparse.csr_array((shares, np.arange(len(shares)), np.append(0, ends))) @ table
        masses = np.empty((len(priors), len(self)))
        masses[:, 0] = 1 - priors.weight.sum(axis=1)
        masses[masses[:, 0] < 1e-12, 0] = 0.0
        np.multiply(total, self.widths, out=masses[:, self.has_zero :])
        return masses


def _points(where: Floats, wanted: Floats, most: int) -> Floats | None:
    """Points whose spacing is the least, over anchors, of wanted + growth × distance."""
    ramp = _GROWTH * (where - where[0])
    from_left = np.minimum.accumulate(wanted - ramp) + ramp
    spacing = np.minimum(from_left, np.minimum.accumulate((wanted + ramp)[::-1])[::-1] - ramp)
    # Between two anchors the spacing rises to a peak and falls, geometrically from point to point.
    knots = np.repeat(spacing, 2)[:-1]
    knots[1::2] = (spacing[1:] + spacing[:-1] + np.diff(ramp)) / 2
    counts = np.append(0.0, np.cumsum(np.abs(np.diff(np.log(knots))))) / _GROWTH
    if counts[-1] > most:
        return None
    steps = np.linspace(0, counts[-1], int(counts[-1] + OFF_EDGE) + 2)
    knot = np.minimum(np.searchsorted(counts, steps, side="right") - 1, len(knots) - 2)
    anchor = (knot + 1) // 2
    distance = np.expm1(_GROWTH * np.abs(steps - counts[2 * anchor])) * spacing[anchor] / _GROWTH
    return np.asarray(where[anchor] + np.where(knot % 2, -distance, distance))
