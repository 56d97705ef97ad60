"""The kinds of prior that the default method averages over.

Each kind turns standard normal numbers into a prior's components, so its function states its
hyperprior, with the range that it implies. Distances are on the link scale, where 1 is a factor of
e in a rate. The numbers, and the kinds' probabilities, were tuned on the accuracy scoreboard.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from compound_survival.arrays import Floats
from compound_survival.model.mixture import Mixture

Component: TypeAlias = tuple[Floats | float, Floats | float, Floats | float, Floats | float]
"""Weight, mode, scale and skew."""

GAMMA = 2
"""The position of the gamma among the kinds. The first is a point."""
WIDEST_SCALE = 2.5
"""Distances are stretched by the one-component fit's spread, up to this, to suit a wide fleet."""
_MOST_COMPONENTS = 5
_LEVEL_SCALE = 0.6  # Of a prior's middle about the one-component fit's, with long tails.
_FEW_FAILED = 0.15  # Where more have failed, "some never fail" already covers a defective few.
_TAIL_POWER, _TAIL_ONSET = 1.25, 2.0  # The penalty sets in at this squared variation of the rates.


class Kind(NamedTuple):
    """A kind of prior, its prior probability, and how many numbers describe one."""

    name: str
    probability: float
    size: int
    components: Callable[..., Sequence[Component]]


def _spread(z: Floats) -> Floats:
    """Mostly 0.3 to 1.2, with a long tail towards zero."""
    return np.asarray(0.65 * np.exp(0.55 * z - 0.15 * np.minimum(z, 0) ** 2))


def _cluster_spread(z: Floats) -> Floats:
    """As often as not, a cluster's units are alike."""
    return np.maximum(z, 0) * 0.35


def _gap(z: Floats) -> Floats:
    """Mostly a factor of 2 to 10 in a rate."""
    return np.exp(0.5 * z) * 1.4


def _rare(z: Floats) -> Floats:
    """Log odds with a long lower tail, for a few bad units in a large fleet."""
    return np.asarray(z - 0.075 * np.square(np.minimum(z, 0) ** 2))


def _alike() -> list[Component]:
    return [(1.0, 0.0, 0.0, 0.0)]


def _normal(spread: Floats) -> list[Component]:
    return [(1.0, 0.0, _spread(spread), 0.0)]


def _gamma(spread: Floats) -> list[Component]:
    scale = _spread(spread)
    return [(1.0, 0.0, scale, scale)]


def _skewed(spread: Floats, skew: Floats) -> list[Component]:
    """A bell with a sharp upper end."""
    q = 1.5 * np.exp(0.5 * skew)
    return [(1.0, 0.0, _spread(spread) / np.hypot(1, 0.7 * q), q)]


def _two_clusters(share: Floats, gap: Floats, spread: Floats) -> list[Component]:
    upper, distance = special.expit(_rare(share) + 0.3 * share - 1), _gap(gap)
    scale = _cluster_spread(spread)
    return [(1 - upper, -upper * distance, scale, 0.0), (upper, (1 - upper) * distance, scale, 0.0)]


def _three_clusters(
    low: Floats, high: Floats, down: Floats, up: Floats, spread: Floats
) -> list[Component]:
    odds = np.exp(low - 0.5), np.exp(_rare(high) - 0.7)
    total, scale = 1 + odds[0] + odds[1], _cluster_spread(spread)
    below, above = _gap(down), _gap(up)
    middle = (odds[0] * below - odds[1] * above) / total
    return [
        (odds[0] / total, middle - below, scale, 0.0),
        (1 / total, middle, scale, 0.0),
        (odds[1] / total, middle + above, scale, 0.0),
    ]


def _free_form(spread: Floats, *logits: Floats) -> list[Component]:
    """Five evenly spaced bells of any weights, which can make a plateau or a shoulder."""
    step, places = 0.8 * _spread(spread), np.arange(-2, 3)[:, None]
    odds = np.exp(1.2 * np.array([*logits[:2], 0 * spread, *logits[2:]]) - 0.15 * places**2)
    weights = odds / odds.sum(axis=0)
    modes = step * (places - (weights * places).sum(axis=0))
    return [(weight, mode, 0.45 * step, 0.0) for weight, mode in zip(weights, modes, strict=True)]


def _some_never_fail(share: Floats, spread: Floats) -> list[Component]:
    mortal = special.expit(1.5 * share + 0.5)
    return [(mortal, -np.log(mortal), 2 * _cluster_spread(spread), 0.0)]


def _few_can_fail(failed: float, hazard: Floats, spread: Floats) -> list[Component]:
    """A defective few, most of which have failed by now. `failed` is the share of all that have."""
    reached = np.exp(0.5 + hazard)
    mortal = np.minimum(failed / -np.expm1(-reached), 1.0)
    return [(mortal, np.log(reached / failed), 2 * _cluster_spread(spread), 0.0)]


def kinds_for(can_be_zero: bool, failed: float) -> list[Kind]:
    """The kinds that suit a fleet in which this share of units has failed."""
    kinds = [
        Kind("all alike", 0.07, 0, _alike),
        Kind("normal", 0.12, 1, _normal),
        Kind("gamma", 0.42, 1, _gamma),
        Kind("skewed", 0.08, 2, _skewed),
        Kind("two clusters", 0.11, 3, _two_clusters),
        Kind("three clusters", 0.11, 5, _three_clusters),
        Kind("free form", 0.07, 5, _free_form),
    ]
    if can_be_zero:
        kinds.append(Kind("some never fail", 0.02, 2, _some_never_fail))
    if can_be_zero and failed < _FEW_FAILED:
        kinds.append(Kind("few can fail", 0.005, 2, partial(_few_can_fail, failed)))
    return kinds


def priors(kinds: list[Kind], levels: Floats, numbers: Floats, scale: float) -> Mixture:
    """The priors that some standard normal numbers describe, as kinds × draws, in one list."""
    parts = np.zeros((4, *levels.shape, _MOST_COMPONENTS))
    for index, kind in enumerate(kinds):
        for column, component in enumerate(kind.components(*numbers[index, :, : kind.size].T)):
            for part, values in zip(parts, component, strict=True):
                part[index, :, column] = values
    weight, mode, spread, skew = parts.reshape(4, -1, _MOST_COMPONENTS)
    level = _LEVEL_SCALE * np.sinh(levels).reshape(-1, 1)
    return Mixture(weight, (mode + level) * scale, spread * scale, skew)


def tail_penalty(masses: Floats, rates: Floats) -> Floats:
    """A log prior against a few enormous rates, which data seldom rule out and means feel most.

    It falls off as a power of the squared coefficient of variation of the units that can fail.
    """
    powers = np.column_stack([rates > 0, rates, rates**2])
    share, mean, square = np.maximum(masses @ powers, 1e-100).T
    return np.asarray(-_TAIL_POWER * np.log1p(((share * square / mean**2 - 1) / _TAIL_ONSET) ** 2))
