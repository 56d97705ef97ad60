"""Lay a grid out to suit some likelihood curves."""

from collections.abc import Sequence

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.families import Family
from compound_survival.priors.draws import UNLIMITED, Limits
from compound_survival.priors.grid import Grid
from compound_survival.priors.likelihood import Curves

_SPACING = 0.45  # As a share of a curve's width. Sums over so fine a grid are all but exact.


def can_be_zero(family: Family, limits: Limits) -> bool:
    """Whether θ may be zero, which is a unit that never fails."""
    return family.link == "log" and family.larger_is_worse and bool(limits[0] == -np.inf)


def limits_of(family: Family, bounds: tuple[float, float] | None) -> Limits:
    """Bounds on θ, on the link scale."""
    if bounds is None:
        return UNLIMITED
    possible = family.from_link(np.array(UNLIMITED))
    low, high = family.to_link(np.clip(bounds, *possible))
    if low == high:
        raise ValueError(f"bounds={bounds} lie outside the {family.name} family's parameters.")
    return float(low), float(high)


def span_of(
    curves: Sequence[Curves],
    weights: Floats,
    levels: Floats,
    unit: float,
    family: Family,
    limits: Limits,
) -> Limits:
    """The part of the link scale that holds every failed unit's curve, and a prior's tails.

    A rate's upper tail is kept short, since the mean is sensitive to it.
    """
    below, above = {"log": (12, 4), "logit": (10, 10), "identity": (10, 10)}[family.link]
    level, peaks = levels[len(levels) // 2], curves[len(curves) // 2].peaks
    kept = peaks.failed & (weights > 0)
    position, width = peaks.position[kept], peaks.width[kept]
    low = float((position - 6 * width).min(initial=level - below * unit))
    high = float((position + 6 * np.minimum(width, unit / 3)).max(initial=level + above * unit))
    if family.link == "logit":
        high = min(high, 30.0)
    low, high = max(low, limits[0]), min(high, limits[1])
    if low < high:
        return low, high
    return (
        (limits[0], min(limits[0] + unit, limits[1]))
        if low == limits[0]
        else (
            max(limits[1] - unit, limits[0]),
            limits[1],
        )
    )


def grid_for(
    curves: Sequence[Curves],
    weights: Floats,
    shifts: Floats,
    pooled: tuple[Floats, float],
    span: Limits,
    has_zero: bool,
    most: int,
    fineness: float = 1.0,
) -> Grid:
    """A grid that resolves every curve, less its shift, and the pooled levels with their error."""
    kept = weights > 0
    anchors = [own.peaks.position[kept] - shift for own, shift in zip(curves, shifts, strict=True)]
    widths = [own.peaks.width[kept] for own in curves]
    widths.append(np.full(len(pooled[0]), pooled[1]))
    spacings = np.concatenate(widths) * (_SPACING / fineness)
    return Grid.around(np.concatenate([*anchors, pooled[0]]), spacings, span, most, has_zero)
