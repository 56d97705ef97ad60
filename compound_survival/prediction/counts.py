"""How many times one item of known θ fails ahead, by what happens to it when it does."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.posterior import CERTAIN, Predictive

AfterFailure: TypeAlias = Literal["lost", "replaced", "repaired"]
FromNew: TypeAlias = Callable[[Floats, Ints | None, bool], Floats]
"""The hazards of some cohorts' replacements up to some ages, perhaps only the central ones."""

_RENEWAL_STEPS, _FIRST_STEPS = 120, 12
_CAUSE_STEPS, _MANY_LIVES = (
    6,
    25.0,
)  # At a hazard of 1, and the hazard past which they stop growing.
_LATTICE = 1.25  # The lattice reaches past the horizon, for scenarios in which lives are shorter.


class _Step(NamedTuple):
    """The chance of a first failure within a span, and its mean worth and squared worth."""

    chance: Floats
    worth: Floats | float = 1.0
    square: Floats | float = 1.0


def count_moments(
    predictive: Predictive,
    horizons: Floats,
    after: AfterFailure,
    newcomers: Predictive | None = None,
) -> Iterator[tuple[Floats, Floats]]:
    """For each horizon, the mean and variance of the count, as scenarios × cohorts × atoms.

    Each failure counts by its cause's worth. A replacement has its item's θ, unless it is one of
    the `newcomers`, which are new units.
    """
    if after == "repaired" and predictive.is_marginal:
        raise Refusal(
            "The fleet's curve is of first failures, and says nothing of repaired items",
            'pass $after_failure="lost" or "replaced", or use $method="auto"',
        )

    def from_new(ages: Floats, rows: Ints | None, central: bool) -> Floats:
        hazards = (newcomers or predictive).hazards(ages, rows, aged=False, central=central)
        if newcomers is None:
            return hazards
        chances = newcomers.chances[: len(hazards), slice(None) if rows is None else rows]
        return np.asarray(
            -np.log1p(np.maximum(np.vecdot(np.expm1(-hazards), chances), 1e-15 - 1))[..., None]
        )

    renewals = cache(partial(_Renewals, from_new, len(predictive.cohorts)))
    longest = predictive.cohorts.window(horizons[-1]).max()
    for horizon in horizons:
        window = predictive.cohorts.window(horizon)
        if after == "repaired" and predictive.counts_all:
            expected = predictive.hazards(window)
            yield expected, expected
        elif after == "repaired":
            _, mean, variance = predictive.worth_hazards(window)
            yield mean, variance
        elif after == "lost" or not window.any():
            mean = square = np.zeros(1)
            for step in _first_failures(predictive, window, _ends(predictive, window)):
                mean, square = mean + step.chance * step.worth, square + step.chance * step.square
            yield mean, np.maximum(square - mean**2, 0.0)
        else:
            # Horizons within a factor of 4 share a lattice.
            later = renewals(longest / 4 ** np.floor(np.log2(longest / window.max()) / 2))
            yield _with_renewals(predictive, newcomers, window, later)


def _ends(predictive: Predictive, window: Floats) -> Floats:
    """Shares of a window, within each of which the causes' hazards are about in proportion."""
    steps = 1
    if not predictive.counts_all:  # Which cause comes first matters only if both may come.
        (hazards,) = np.vecdot(predictive.hazards(window, central=True), predictive.chances[:1])
        failures = predictive.cohorts.count * np.minimum(hazards, 1.0) + TINY
        typical = np.average(np.minimum(hazards, _MANY_LIVES), weights=failures)
        steps = int(np.ceil(_CAUSE_STEPS * np.sqrt(typical + TINY)))
    return np.linspace(0, 1, steps + 1)[1:] ** 2


def _first_failures(
    predictive: Predictive, window: Floats, ends: Floats, *, aged: bool = True
) -> Iterator[_Step]:
    """The first failure within each of the spans that end at some shares of a window."""
    before, earlier = np.zeros(1), [np.zeros(1)] * 3
    for end in ends:
        if predictive.counts_all:
            reached = -np.expm1(-predictive.hazards(end * window, aged=aged))
            yield _Step(reached - before)
        else:
            hazards = predictive.worth_hazards(end * window, aged=aged)
            rise, *worths = (now - then for now, then in zip(hazards, earlier, strict=True))
            reached, earlier = -np.expm1(-hazards[0]), hazards
            yield _Step(
                reached - before, *(np.maximum(v, 0) / np.maximum(rise, TINY) for v in worths)
            )
        before = reached


def _with_renewals(
    predictive: Predictive, newcomers: Predictive | None, window: Floats, later: "_Renewals"
) -> tuple[Floats, Floats]:
    """The first failure starts a renewal process, which runs for the rest of the window."""
    ends = np.linspace(0, 1, _FIRST_STEPS + 1) ** 2
    rests = 1 - (ends[1:] + ends[:-1]) / 2
    mean = square = np.zeros(1)
    steps = _first_failures(predictive, window, ends[1:])
    firsts = _new_items_failures(predictive, newcomers, window, rests)
    for (chance, own, own_square), rest, first in zip(steps, rests, firsts, strict=True):
        count, variance = later.moments(window * rest)
        gain = count
        if first is not None:
            # A cause that comes early in life leaves more of the window to further renewals.
            total, worth, worth_square = first[0] + count * (first[0] - first[1] / rest)
            worth, worth_square = (v / np.maximum(total, TINY) for v in (worth, worth_square))
            gain, variance = count * worth, count * (worth_square - worth**2) + variance * worth**2
        mean = mean + chance * (own + gain)
        square = square + chance * (own_square + gain * (2 * own + gain) + variance)
    return mean, np.maximum(square - mean**2, 0.0)


def _new_items_failures(
    predictive: Predictive, newcomers: Predictive | None, window: Floats, rests: Floats
) -> list[Floats | None]:
    """A new item's failure within each falling share of a window, if causes differ in worth.

    Each table holds the means of its worth to the powers 0, 1 and 2, and of those times its age.
    """
    if predictive.counts_all:
        return [None] * len(rests)
    ends, totals, found = rests[::-1], np.zeros(1), list[Floats | None]()
    steps = _first_failures(newcomers or predictive, window, ends, aged=False)
    for step, age in zip(steps, ends - np.diff(ends, prepend=0.0) / 2, strict=True):
        rises = np.stack([step.chance, step.chance * step.worth, step.chance * step.square])
        if newcomers is not None:
            rises = np.vecdot(rises, newcomers.chances)[..., None]
        found.append(totals := totals + np.stack([rises, age * rises]))
    return found[::-1]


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
