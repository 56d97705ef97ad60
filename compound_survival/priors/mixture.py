"""Priors as mixtures of skewed bell curves on the link scale."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, Ints
from compound_survival.priors.grid import Grid

FLOOR = -300.0
"""The least log probability kept. Products of two stay clear of slow subnormal numbers."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """Several priors at once: each array has a row for a prior and a column for a component.

    A component's log density is (qz − exp(qz))/q², where z = (x − mode)/scale and q is the skew.
    Skew 0 is the normal, and a skew equal to the scale makes exp(x) a gamma.

    Attributes
    ----------
    weight
        Whatever a row's weights leave over is the share of units that never fail.
    """

    weight: Floats
    mode: Floats
    scale: Floats
    skew: Floats

    @classmethod
    def single(cls, mode: Floats, scale: Floats, gamma: bool) -> Self:
        """Priors of one component, which is a gamma in exp(x) or else a normal."""
        mode, scale = mode[:, None], np.abs(scale)[:, None]
        return cls(np.ones(mode.shape), mode, scale, scale * gamma)

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: Ints | slice) -> Self:
        """Some of the priors."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def shifted(self, shift: Floats) -> Self:
        """Each prior moved along the link scale."""
        return replace(self, mode=self.mode + shift[:, None])

    def widened(self, clusters: float, every: float) -> Self:
        """The priors with a spread added to every component, and another where they are several."""
        several = np.count_nonzero(self.weight, axis=1, keepdims=True) > 1
        return replace(self, scale=np.sqrt(self.scale**2 + clusters**2 * several + every**2))

    def masses(self, grid: Grid) -> Floats:
        """A table of priors × grid points. No component is narrower than the grid can hold."""
        used = self.weight > 0
        mode = np.clip(self.mode[used], grid.x[0], grid.x[-1])
        scale = np.maximum(self.scale[used], 0.5 * grid.spacing(mode))
        skew = self.skew[used]
        skew = np.where(np.abs(skew) < 1e-5, 1e-5, skew)[:, None]
        table = grid.x - mode[:, None]
        table *= skew / scale[:, None]
        table -= np.expm1(np.minimum(table, 50.0))
        table *= skew**-2
        np.exp(np.maximum(table, FLOOR, out=table), out=table)
        table *= (self.weight[used] / (table @ grid.widths))[:, None]
        parts = used.sum(axis=1)
        first = np.cumsum(parts) - parts
        total = table[first]
        for extra in range(1, parts.max()):
            total[parts > extra] += table[first[parts > extra] + extra]
        masses = np.empty((len(self), len(grid)))
        masses[:, 0] = 1 - self.weight.sum(axis=1)
        masses[masses[:, 0] < 1e-12, 0] = 0.0
        np.multiply(total, grid.widths, out=masses[:, grid.has_zero :])
        return masses
