"""Kernel sums over ranges of sorted positions, in constant time each and without binning."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from numpy.polynomial import polynomial

from compound_survival.arrays import Floats, Ints
from compound_survival.product_limit.kernels import Kernel
from compound_survival.product_limit.sums import accumulate_groups

_CHUNK = 16_384  # Queries at a time, so that the temporaries stay in cache.
_LARGEST_EXPONENT = 600.0


def bounded_exp(exponent: Floats) -> Floats:
    """The exponential, capped far above any useful value so that products stay finite."""
    return np.exp(np.minimum(exponent, _LARGEST_EXPONENT))


class WindowSums:
    """Sums of mass × K((position − point)/c) / c^(ν + 1), for kernels that share a side.

    A polynomial's sum over a range is a difference of running sums of mass × positionᵖ. These
    restart in blocks no wider than a window, each with its own centre and its own scale, so
    neither a far origin nor masses of very different sizes cost precision.

    Parameters
    ----------
    positions
        Sorted, and at least one.
    log_mass, signed
        Each position's mass is ``signed * exp(log_mass)``.
    """

    def __init__(
        self,
        kernels: Sequence[Kernel],
        bandwidth: float,
        positions: Floats,
        log_mass: Floats,
        signed: Floats | float = 1.0,
    ) -> None:
        low, high = kernels[0].support
        self._radius, self._offset = bandwidth * (high - low) / 2, bandwidth * (high + low) / 2
        self._taylor = [_taylor(k.powers / bandwidth ** (k.derivative + 1)) for k in kernels]
        n_moments = max(map(len, self._taylor))

        # High powers are expanded about centres near the window, where they are still small.
        width = 2 * self._radius / ceil(n_moments / 4)
        opens = np.diff(np.floor((positions - positions[0]) / width), prepend=-1) > 0
        starts = np.flatnonzero(opens)
        self._block, self._stop = np.cumsum(opens) - 1, np.append(starts[1:], len(positions))
        self._centre = (positions[starts] + positions[self._stop - 1]) / 2
        self._log_scale = np.maximum(np.maximum.reduceat(log_mass, starts), -1e300)

        # Each block gets a spare slot for its empty sum: first going up, and last going down.
        sizes, slots = self._stop - starts + 1, np.arange(len(positions)) + self._block
        self._n_slots = int(sizes.sum())
        self._sums = np.zeros((n_moments, 2 * self._n_slots))
        up, down = np.split(self._sums, 2, axis=1)
        term = signed * np.exp(log_mass - self._log_scale[self._block])
        centred = (positions - self._centre[self._block]) / self._radius
        for power in range(n_moments):
            up[power, 1:][slots] = term
            term = term * centred
        np.negative(up[:, 1:], out=down[:, :-1])
        accumulate_groups(up, sizes)
        accumulate_groups(down[:, ::-1], sizes[::-1])

    def __call__(self, points: Floats, start: Ints, stop: Ints, log_scale: Floats) -> Floats:
        """Kernels × points: each sum over ``positions[start:stop]``, times exp(log_scale)."""
        sums = np.zeros((len(self._taylor), len(points)))
        for first in range(0, len(points), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            live = first + np.flatnonzero(start[chunk] < stop[chunk])
            low = start[live]
            while len(live):
                block, end = self._block[low], stop[live]
                high = np.minimum(end, self._stop[block])
                scale = bounded_exp(log_scale[live] + self._log_scale[block])
                parts = self._in_block(points[live], block, low, high)
                for total, part in zip(sums, parts, strict=True):
                    total[live] += scale * part
                unfinished = high < end
                live, low = live[unfinished], high[unfinished]
        return sums

    def _in_block(self, points: Floats, block: Ints, start: Ints, stop: Ints) -> list[Floats]:
        low, high, mass = start + block, stop + block, self._sums[0]
        # Subtract from whichever end of the block leaves less to cancel.
        shift = self._n_slots * (np.abs(mass[low + self._n_slots]) < np.abs(mass[high]))
        low, high = low + shift, high + shift
        moments = [sums[high] - sums[low] for sums in self._sums]
        centre = (self._centre[block] - points - self._offset) / self._radius
        return [
            sum(
                (m * polynomial.polyval(centre, c) for m, c in zip(moments, taylor, strict=False)),
                start=np.zeros(1),
            )
            for taylor in self._taylor
        ]


def _taylor(powers: Floats) -> list[Floats]:
    """The polynomials K⁽ᵖ⁾/p!, for p up to the degree of K."""
    terms = [powers]
    for power in range(1, len(powers)):
        terms.append(terms[-1][1:] * np.arange(1, len(terms[-1])) / power)
    return terms
