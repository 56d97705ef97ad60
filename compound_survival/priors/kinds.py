"""The kinds of prior that the default method averages over.

Each kind turns standard normal numbers into a prior's components, so its function states its
hyperprior. Distances are on the link scale, where 1 is a factor of e in a rate.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from compound_survival.arrays import Floats

Component: TypeAlias = tuple[Floats | float, Floats | float, Floats | float, Floats | float]
"""Weight, mode, scale and skew."""

T = dict(m=0.65, s=0.55, gap=1.4, gs=0.5, w=1.3, w0=0.0, n0=0.0, n=0.35, q=1.2)


class Kind(NamedTuple):
    """A kind of prior, its prior probability, and how many numbers describe one."""

    name: str
    probability: float
    size: int
    components: Callable[..., Sequence[Component]]


def _spread(z: Floats) -> Floats:
    """Mostly 0.25 to 1.3, with a long tail towards zero."""
    return np.asarray(T["m"] * np.exp(T["s"] * z - 0.15 * np.minimum(z, 0) ** 2))


def _cluster_spread(z: Floats) -> Floats:
    """As often as not, a cluster's units are alike."""
    return np.asarray(T["n"] * np.maximum(z + T["n0"], 0))


def _gap(z: Floats) -> Floats:
    return np.asarray(T["gap"] * np.exp(T["gs"] * z))


def _alike() -> list[Component]:
    return [(1.0, 0.0, 0.0, 0.0)]


def _normal(spread: Floats) -> list[Component]:
    return [(1.0, 0.0, _spread(spread), 0.0)]


def _gamma(spread: Floats) -> list[Component]:
    scale = _spread(spread)
    return [(1.0, 0.0, scale, scale)]


def _skewed(spread: Floats, skew: Floats) -> list[Component]:
    """A sharp upper end, as where rates are uniform."""
    q = T["q"] * np.exp(0.5 * skew)
    return [(1.0, 0.0, _spread(spread) / np.hypot(1, 0.7 * q), q)]


def _two(share: Floats, gap: Floats, spread: Floats) -> list[Component]:
    upper, distance = (
        special.expit(T["w"] * share + T["w0"] - 0.15 * np.minimum(share, 0) ** 4 / 2 - 1),
        _gap(gap),
    )
    scale = _cluster_spread(spread)
    return [(1 - upper, -upper * distance, scale, 0.0), (upper, (1 - upper) * distance, scale, 0.0)]


def _three(low: Floats, high: Floats, down: Floats, up: Floats, spread: Floats) -> list[Component]:
    odds = np.exp(low - 0.5), np.exp(high - 0.7 - 0.15 * np.minimum(high, 0) ** 4 / 2)
    total, scale = 1 + odds[0] + odds[1], _cluster_spread(spread)
    below, above = _gap(down), _gap(up)
    middle = (odds[0] * below - odds[1] * above) / total
    return [
        (odds[0] / total, middle - below, scale, 0.0),
        (1 / total, middle, scale, 0.0),
        (odds[1] / total, middle + above, scale, 0.0),
    ]


def _some_never_fail(share: Floats, spread: Floats) -> list[Component]:
    mortal = special.expit(2 * share - 0.5 * np.minimum(share, 0) ** 2)
    return [(mortal, -np.log(mortal), 2 * _cluster_spread(spread), 0.0)]


ALIKE = Kind("all alike", 0.08, 0, _alike)
NEVER_FAIL = Kind("some never fail", 0.04, 2, _some_never_fail)
KINDS = [
    ALIKE,
    Kind("normal", 0.22, 1, _normal),
    Kind("gamma", 0.25, 1, _gamma),
    Kind("skewed", 0.11, 2, _skewed),
    Kind("two clusters", 0.15, 3, _two),
    Kind("three clusters", 0.15, 5, _three),
    NEVER_FAIL,
]
