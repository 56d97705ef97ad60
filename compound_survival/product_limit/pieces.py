"""The pieces from which delete-one curves are spliced."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Masses:
    """Masses ``signed * exp(log)`` at consecutive failure times, from the one numbered `first`."""

    log: Floats
    first: int = 0
    signed: Floats | float = 1.0

    @property
    def span(self) -> slice:
        """The failure times that the masses are at."""
        return slice(self.first, self.first + len(self.log))


@dataclass(frozen=True, eq=False)
class Piece:
    """Stretches of shared masses, each rescaled for the curve that it is part of.

    Curve ``owner[i]`` has the masses at failure times ``start[i]`` up to ``stop[i]``, multiplied
    by ``factor[i] * exp(log_scale[i])``. A curve's jumps are the sum of all its stretches.
    """

    masses: Masses
    owner: Ints
    start: Ints
    stop: Ints
    log_scale: Floats
    factor: Floats | float = 1.0

    def trimmed(self) -> tuple[Masses, Ints, Ints]:
        """Only the masses that the stretches use, and the stretches' ends among those."""
        masses, first = self.masses, int(self.start.min())
        used = slice(first - masses.first, self.stop.max() - masses.first)
        signed = masses.signed[used] if isinstance(masses.signed, np.ndarray) else masses.signed
        return Masses(masses.log[used], first, signed), self.start - first, self.stop - first

    def within(self, start: Ints | int, stop: Ints | int) -> Iterator[Self]:
        """The piece cut to a range of failure times for each stretch, unless nothing is left."""
        start, stop = np.maximum(self.start, start), np.minimum(self.stop, stop)
        live = np.flatnonzero((start < stop) & (self.log_scale > -np.inf))
        if len(live) == len(start) > 0:
            yield replace(self, start=start, stop=stop)
        elif len(live):
            factor = self.factor[live] if isinstance(self.factor, np.ndarray) else self.factor
            columns = self.owner[live], start[live], stop[live], self.log_scale[live]
            yield type(self)(self.masses, *columns, factor)
