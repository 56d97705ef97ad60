"""How many times one item of known θ fails ahead, by what happens to it when it does."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.posterior import Predictive
from compound_survival.prediction.renewals import Renewals

AfterFailure: TypeAlias = Literal["lost", "replaced", "repaired"]

_FIRST_STEPS = 12  # The spans of a window in which a renewal process may start.
_CAUSE_STEPS, _MANY_LIVES = 6, 25.0
"""The steps that tell causes apart at a hazard of 1, and the hazard past which they get no more."""


class _Step(NamedTuple):
    """The chance of a first failure within a span, and its mean worth and squared worth."""

    chance: Floats
    worth: Floats | float = 1.0
    square: Floats | float = 1.0


def count_moments(
    predictive: Predictive,
    horizons: Floats,
    after: AfterFailure,
    newcomers: Predictive | None,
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

    renewals = cache(partial(Renewals, from_new, len(predictive.cohorts)))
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
    predictive: Predictive, newcomers: Predictive | None, window: Floats, later: Renewals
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
