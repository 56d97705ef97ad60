"""Priors as mixtures of skewed bell curves on the link scale."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, Ints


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

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The priors of several lists in one, padded with components of no weight."""
        width = max(part.weight.shape[1] for part in parts)

        def padded(table: Floats) -> Floats:
            return np.pad(table, [(0, 0), (0, width - table.shape[1])])

        return cls(*(np.vstack([padded(getattr(p, f.name)) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: Ints | slice) -> Self:
        """Some of the priors."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def shifted(self, shift: Floats) -> Self:
        """Each prior moved along the link scale."""
        return replace(self, mode=self.mode + shift[:, None])

    def widened(self, clusters: Floats, every: float) -> Self:
        """The priors with a spread added to every component, and another where they are several."""
        several = np.count_nonzero(self.weight, axis=1, keepdims=True) > 1
        return replace(self, scale=np.sqrt(self.scale**2 + clusters**2 * several + every**2))
