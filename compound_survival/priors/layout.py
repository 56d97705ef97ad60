"""Lay a grid out to suit some likelihood curves."""

from collections.abc import Sequence

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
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
        raise Refusal(f"bounds={bounds} lie outside the {family.name} family's parameters")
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
    tops = position + 6 * np.minimum(width, unit / 3)
    if family.link == "log" and family.larger_is_worse:
        # One or two very early failures are no evidence of an enormous rate.
        order = np.argsort(-tops)
        tops = tops[order][np.cumsum((weights[kept] / width**2)[order]) > 3.9]
    high = float(tops.max(initial=level + above * unit))
    high = min(high, 30.0) if family.link == "logit" else high
    # Where the data lie wholly outside the limits, the nearest part of the limits is left.
    low, high = (
        max(min(low, limits[1] - unit), limits[0]),
        min(max(high, limits[0] + unit), limits[1]),
    )
    return low, high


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
