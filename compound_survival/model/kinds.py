"""The kinds of prior that the default method averages over.

Each kind turns standard normal numbers into a prior's components, so its function states its
hyperprior, with the range that it implies. Distances are on the link scale, where 1 is a factor of
e in a rate. The numbers, and the kinds' probabilities, were tuned on the accuracy scoreboard
and the tuning scenarios.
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
_QUADRATURE = np.polynomial.legendre.leggauss(_MOST_COMPONENTS)
_LEVEL_SCALE = 0.6  # Of a prior's middle about the one-component fit's, with long tails.
_FEW_FAILED = 0.15  # Where more have failed, "some never fail" already covers a defective few.
_MANY_CUT_SHORT = 0.25  # The share from which the tail penalty counts the mean in full.
# The penalty's power changes at these multiples of the pooled rate. It eases over the range in
# which a few truly bad units are found, since their failures then show them clearly.
_TAIL_BENDS, _TAIL_POWERS = (3.5, 7.5, 33.0), (0.0, 6.5, 1.7, 3.0)


class Kind(NamedTuple):
    """A kind of prior, its prior probability, and how many numbers describe one.

    A kind that `holds_zero` has units that never fail. They would inflate the one-component fit's
    level and spread, so it is measured from the pooled rate, and is not stretched.
    """

    name: str
    probability: float
    size: int
    components: Callable[..., Sequence[Component]]
    holds_zero: bool = False


def _spread(z: Floats) -> Floats:
    """Mostly 0.3 to 1.2, with a long tail towards zero."""
    return np.asarray(0.65 * np.exp(0.55 * z - 0.15 * np.minimum(z, 0) ** 2))


def _cluster_spread(z: Floats) -> Floats:
    """As often as not, a cluster's units are alike."""
    return np.maximum(z, 0) * 0.35


def _gap(z: Floats) -> Floats:
    """Mostly a factor of 2 to 10 in a rate."""
    return np.exp(0.5 * z) * 1.6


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
    """A bell with a sharp upper end or, as often, an upper tail that falls as a power."""
    q = 1.1 * np.sinh(skew) + 0.1
    return [(1.0, 0.0, _spread(spread) / np.hypot(1, 0.7 * q), q)]


def _plateau(spread: Floats, tilt: Floats) -> list[Component]:
    """A power law between two sharp ends, as bells at the nodes of Gauss's quadrature."""
    reach, (places, widths) = 1.9 * _spread(spread), _QUADRATURE
    logs = np.log(widths)[:, None] + np.outer(places, reach * (0.65 + 0.6 * tilt))
    weights = special.softmax(logs, axis=0)
    modes = reach * (places[:, None] - places @ weights) - 0.5
    return list(zip(weights, modes, np.outer(0.3 * widths, reach), 0 * places, strict=True))


def _outliers(share: Floats, gap: Floats, spread: Floats, scatter: Floats) -> list[Component]:
    """A narrow bell, and a few units that are scattered about or far above it."""
    few, distance = special.expit(0.8 * share - 2.4), 2.1 + gap
    return [
        (1 - few, -few * distance, _cluster_spread(spread), 0.0),
        (few, (1 - few) * distance, 2 * _cluster_spread(scatter + 0.5), 0.0),
    ]


def _two_clusters(share: Floats, gap: Floats, spread: Floats) -> list[Component]:
    upper, distance = special.expit(_rare(share) + 0.3 * share - 1), 1.15 * _gap(gap)
    scale = _cluster_spread(spread)
    return [(1 - upper, -upper * distance, scale, 0.0), (upper, (1 - upper) * distance, scale, 0.0)]


def _three_clusters(
    low: Floats, high: Floats, down: Floats, up: Floats, spread: Floats
) -> list[Component]:
    odds = np.exp(low - 0.5), np.exp(_rare(high) - 0.7)
    total, scale = 1 + odds[0] + odds[1], _cluster_spread(spread - 0.6)
    below, above = _gap(down), _gap(up)
    middle = (odds[0] * below - odds[1] * above) / total
    return [
        (odds[0] / total, middle - below, scale, 0.0),
        (1 / total, middle, scale, 0.0),
        (odds[1] / total, middle + above, scale, 0.0),
    ]


def _five_clusters(spread: Floats, *numbers: Floats) -> list[Component]:
    """Four numbers give the odds against the middle cluster, and four the gaps."""
    logs = 0.8 * np.array([*numbers[:2], 0 * spread, *numbers[2:4]])
    weights, scale = special.softmax(logs, axis=0), _cluster_spread(spread - 0.5)
    modes = np.cumsum([0 * spread, *(0.55 * _gap(z) for z in numbers[4:])], axis=0)
    modes -= (weights * modes).sum(axis=0) + 0.3
    return [(weight, mode, scale, 0.0) for weight, mode in zip(weights, modes, strict=True)]


def _some_never_fail(share: Floats, *clusters: Floats) -> list[Component]:
    """The rest are in two clusters, which often overlap into one bell."""
    mortal, (upper, gap, spread) = special.expit(1.4 * share + 0.4), clusters
    parts = _two_clusters(upper, 1.3 * gap - 1, spread + 0.5)
    return [(mortal * w, mode - np.log(mortal), scale, skew) for w, mode, scale, skew in parts]


def _few_can_fail(failed: float, hazard: Floats, spread: Floats) -> list[Component]:
    """A defective few, most of which have failed by now. `failed` is the share of all that have."""
    reached = np.exp(0.5 + hazard)
    mortal = np.minimum(failed / -np.expm1(-reached), 1.0)
    return [(mortal, np.log(reached / failed), 2 * _cluster_spread(spread), 0.0)]


def kinds_for(can_be_zero: bool, failed: float) -> list[Kind]:
    """The kinds that suit a fleet in which this share of units has failed."""
    kinds = [
        Kind("all alike", 0.045, 0, _alike),
        Kind("normal", 0.08, 1, _normal),
        Kind("gamma", 0.24, 1, _gamma),
        Kind("skewed", 0.06, 2, _skewed),
        Kind("plateau", 0.17, 2, _plateau),
        Kind("outliers", 0.055, 4, _outliers),
        Kind("two clusters", 0.04, 3, _two_clusters),
        Kind("three clusters", 0.25, 5, _three_clusters),
        Kind("five clusters", 0.04, 9, _five_clusters),
    ]
    if can_be_zero:
        kinds.append(Kind("some never fail", 0.02, 4, _some_never_fail, True))
    if can_be_zero and failed < _FEW_FAILED:
        kinds.append(Kind("few can fail", 0.005, 2, partial(_few_can_fail, failed), True))
    return kinds


def priors(
    kinds: list[Kind], levels: Floats, numbers: Floats, scale: float, pooled: float = 0.0
) -> Mixture:
    """The priors that some standard normal numbers describe, as kinds × draws, in one list.

    They, and the `pooled` rate, are measured from the one-component fit's level.
    """
    parts = np.zeros((4, *levels.shape, _MOST_COMPONENTS))
    for index, kind in enumerate(kinds):
        for column, component in enumerate(kind.components(*numbers[index, :, : kind.size].T)):
            for part, values in zip(parts, component, strict=True):
                part[index, :, column] = values
    weight, mode, spread, skew = parts.reshape(4, -1, _MOST_COMPONENTS)
    level = _LEVEL_SCALE * np.sinh(levels).reshape(-1, 1)
    holds_zero = np.repeat([kind.holds_zero for kind in kinds], levels.shape[1])[:, None]
    stretch = np.where(holds_zero, 1.0, scale)
    return Mixture(weight, (mode + level) * stretch + pooled * holds_zero, spread * stretch, skew)


def tail_penalty(masses: Floats, rates: Floats, cut_short: float) -> Floats:
    """A log prior against a few enormous rates, which data seldom rule out and means feel most.

    It falls off as a power of (1 + CV²) × the mean, where the `rates` are relative to the pooled
    rate. The mean exceeds that rate as failures end bad units' exposure. Where only a small share
    of the records are so `cut_short`, or can be, it is left out, or it would only bias the level.
    """
    powers = np.column_stack([rates > 0, rates, rates**2])
    share, mean, square = np.log(np.maximum(masses @ powers, 1e-100)).T
    size = share + square - 2 * mean + mean * np.exp(share) * min(cut_short / _MANY_CUT_SHORT, 1.0)
    excess = size - np.log(_TAIL_BENDS)[:, None]
    return np.asarray(-np.diff(_TAIL_POWERS) @ np.logaddexp(0, 4 * excess) / 4)
