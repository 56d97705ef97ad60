"""Lay a grid out to suit some likelihood curves."""

from collections.abc import Sequence

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.families import Family
from compound_survival.inference import tuning
from compound_survival.inference.grid import Grid
from compound_survival.inference.likelihood import Curves

Limits = tuple[float, float]
UNLIMITED: Limits = (-np.inf, np.inf)
_WIDTHS = 6  # A curve is negligible so many widths from its peak.
_EVIDENCE = 3.9  # Three failures and their halves: fewer, however early, show no enormous rate.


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
        raise Refusal(f"bounds={bounds} lie outside the {family.name} family's parameters")
    return float(low), float(high)


def span_of(
    curves: Sequence[Curves],
    weights: Floats,
    levels: Floats,
    spread: float,
    family: Family,
    limits: Limits,
) -> Limits:
    """The part of the link scale that holds every failed unit's curve, and a prior's tails."""
    below, above = tuning.SUPPORT[family.link]
    level, peaks = levels[len(levels) // 2], curves[len(curves) // 2].peaks
    kept = peaks.failed & (weights > 0)
    position, width = peaks.position[kept], peaks.width[kept]
    low = float((position - _WIDTHS * width).min(initial=level - below * spread))
    tops = position + _WIDTHS * np.minimum(width, spread / 3)
    if family.link == "log" and family.larger_is_worse:
        order = np.argsort(-tops)
        tops = tops[order][np.cumsum((weights[kept] / width**2)[order]) > _EVIDENCE]
    high = float(tops.max(initial=level + above * spread))
    high = min(high, 30.0) if family.link == "logit" else high
    # Where the data lie wholly outside the limits, the nearest part of the limits is left.
    low = max(min(low, limits[1] - spread), limits[0])
    high = min(max(high, limits[0] + spread), limits[1])
    return low, high


def grid_for(
    curves: Sequence[Curves],
    weights: Floats,
    shifts: Floats,
    pooled: tuple[Floats, Floats | float],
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
    spacings = np.concatenate(widths) * (tuning.SPACING / fineness)
    return Grid.around(np.concatenate([*anchors, pooled[0]]), spacings, span, most, has_zero)
