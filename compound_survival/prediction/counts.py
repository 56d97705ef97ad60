"""How many times one item of known θ fails ahead, by what happens to it when it does."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints
from compound_survival.posterior import CERTAIN, Predictive
from compound_survival.sample import Items

AfterFailure: TypeAlias = Literal["lost", "replaced", "repaired"]
FromNew: TypeAlias = Callable[[Floats, Ints | None, bool], Floats]
"""The hazards of some cohorts' replacements up to some ages, perhaps only the central ones."""

_RENEWAL_STEPS, _FIRST_STEPS = 120, 12
_LATTICE = 1.25  # The lattice reaches past the horizon, for scenarios in which lives are shorter.


def windows(items: Items, horizon: float) -> Floats:
    """How much of a horizon counts for each item."""
    if items.limit is None:
        return np.full(len(items), horizon)
    return np.clip(items.limit - items.age, 0.0, horizon)


def count_moments(
    predictive: Predictive,
    horizons: Floats,
    after: AfterFailure,
    newcomers: Predictive | None = None,
) -> Iterator[tuple[Floats, Floats]]:
    """For each horizon, the mean and variance of the count, as scenarios × cohorts × atoms.

    A replacement has its item's θ, unless it is one of the `newcomers`, which are new units.
    """

    def from_new(ages: Floats, rows: Ints | None, central: bool) -> Floats:
        hazards = (newcomers or predictive).hazards(ages, rows, aged=False, central=central)
        if newcomers is None:
            return hazards
        chances = newcomers.atoms.chances[: len(hazards), slice(None) if rows is None else rows]
        return np.asarray(
            -np.log1p(np.maximum(np.vecdot(np.expm1(-hazards), chances), 1e-15 - 1))[..., None]
        )

    renewals = cache(partial(_Renewals, from_new, len(predictive.cohorts)))
    for horizon in horizons:
        window = windows(predictive.cohorts, horizon)
        expected = predictive.hazards(window)
        if after == "repaired":
            yield expected, expected
            continue
        mean = -np.expm1(-expected)
        if after == "lost" or horizon == 0:
            yield mean, mean * (1 - mean)
            continue
        # Horizons within a factor of 4 share a lattice.
        later = renewals(horizons[-1] / 4 ** np.floor(np.log2(horizons[-1] / horizon) / 2))
        # The first failure starts a renewal process, which runs for the rest of the window.
        square, before = mean.copy(), np.zeros(1)
        for low, high in pairwise(np.linspace(0, 1, _FIRST_STEPS + 1) ** 2):
            reached = -np.expm1(-predictive.hazards(high * window))
            first, variance = later.moments(window * (1 - (low + high) / 2))
            chance, before = reached - before, reached
            mean, square = mean + chance * first, square + chance * (first * (2 + first) + variance)
        yield mean, np.maximum(square - mean**2, 0.0)


class _Renewals:
    """Renewal processes up to a horizon.

    They are solved in the central scenario. In the others, a life is that of the nearest central
    atom on a faster or slower clock, which is exact where scenarios differ in a Weibull's rate.
    """

    def __init__(self, from_new: FromNew, count: int, horizon: float) -> None:
        step, edges = _LATTICE * horizon / _RENEWAL_STEPS, np.arange(_RENEWAL_STEPS + 2.0)
        ages = np.union1d(np.geomspace(1e-5, 8, 100), edges[1:])
        totals = from_new(step * ages.repeat(count), np.tile(np.arange(count), len(ages)), True)
        totals = np.minimum(totals.reshape(len(ages), count, -1), CERTAIN)
        self._tables = _lattice_moments(totals, ages, edges)
        # Clocks are compared at a typical life, or at the horizon if that comes sooner.
        at = np.clip(
            (np.median(totals, axis=2) < 1).sum(axis=0),
            8,
            np.searchsorted(ages, _RENEWAL_STEPS / _LATTICE),
        )
        near, far = (np.log(totals[i, np.arange(count)] + TINY) for i in (at - 8, at))
        slopes = np.maximum((far - near) / np.log(ages[at] / ages[at - 8])[:, None], 0.1)
        gaps = (
            np.log(np.minimum(from_new(step * ages[at], None, False), CERTAIN) + TINY)[..., None]
            - far[:, None]
        )
        nearest = np.abs(gaps).argmin(axis=-1)
        self._series = np.arange(count)[:, None] * totals.shape[2] + nearest
        gap = np.take_along_axis(gaps, nearest[..., None], -1)[..., 0]
        self._pace = np.exp(np.clip(gap / slopes.ravel()[self._series], -30, 10)) / step

    def moments(self, times: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the renewals within each cohort's time."""
        steps = times[:, None] * self._pace
        whole = np.minimum(steps.astype(np.intp), _RENEWAL_STEPS - 1)
        at, share = whole * self._tables[0][0].size + self._series, steps - whole
        mean, variance = (
            (low := table.take(at)) + share * (table.take(at + table[0].size) - low)
            for table in self._tables
        )
        return mean, np.maximum(variance, 0.0)


def _lattice_moments(totals: Floats, ages: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a renewal count at each step, from cumulative hazards at some ages.

    Lives are moved to the lattice in a way that keeps their mean, so the long-run rate is right
    even where a life is shorter than a step.
    """
    rises = np.maximum(np.diff(totals, axis=0, prepend=0.0), TINY)
    areas = np.exp(rises - totals) * -np.expm1(-rises) / rises
    areas *= np.diff(ages, prepend=0.0)[:, None, None]
    lasting = np.add.reduceat(areas, np.searchsorted(ages, edges[:-1], side="right"))
    lasting[0] = np.maximum(lasting[0], 1e-9)
    chances = -np.diff(lasting, axis=0, prepend=1.0)
    # Expected renewals at each lattice point, the start included, and their convolution.
    visits, pairs = np.empty((2, *chances.shape))
    visits[0] = 1 / lasting[0]
    for j in range(1, len(chances)):
        visits[j] = np.einsum("jkg,jkg->kg", chances[1 : j + 1], visits[j - 1 :: -1]) / lasting[0]
    visits[0] -= 1
    for j in range(len(chances)):
        pairs[j] = np.einsum("jkg,jkg->kg", visits[: j + 1], visits[j::-1])
    # Half of what lands on a lattice point came before it.
    first, both = (np.cumsum(v, axis=0) - v / 2 for v in (visits, pairs))
    first[0] = both[0] = 0.0
    return first, first + 2 * both - first**2
