"""The local models that the smoother averages over.

A model is a known curve, its base, times exp(a + b·u + c·u²/2), where u is the distance from the
target on some `Scale`. For a hazard family it describes the fleet's hazard h, and a failure's η is
h′/h − h. For the others it describes the fleet's density f·u(x), and a failure's η is f′/f.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from compound_survival.arrays import Bools, Floats
from compound_survival.families import ExponentialFamily, HazardFamily
from compound_survival.product_limit.local.cells import SIZE, Cells, Grid
from compound_survival.product_limit.local.hazards import log_masses

_BANDWIDTHS = np.array([0.05, 0.1, 0.2, 0.4, 2.0])  # As fractions of the range of the cells.
_STRETCHES = (1, 3, 9)  # Of the scale's width.
# Penalties on b and c, with u in standard deviations of the failures, and the odds of each pair.
_FIXED = 1e30
_HAZARD_RIDGES = {(30.0, _FIXED): 0.6, (30.0, 100.0): 0.4, (0.1, 0.1): 1e-4}
_DENSITY_RIDGES = {(10.0, _FIXED): 0.4, (10.0, 10.0): 0.6, (0.1, 0.1): 1e-3}
_POOLED_ODDS = 1 / 8


class Models(NamedTuple):
    """Local models, one along the first axis of each field. The first is the pooled fit.

    Attributes
    ----------
    log_kernel, distance, ridge
        As in `Regressions`.
    log_base
        The logarithm of the base's integral over each cell.
    is_pooled
        Whether the base is the pooled fit, and so moves when a unit is deleted.
    drift, gain
        The log derivative of h, or of f, is drift + gain·b.
    odds
        The weight that the model has before the data are seen.
    """

    log_kernel: Floats
    distance: Floats
    ridge: Floats
    log_base: Floats
    is_pooled: Bools
    drift: Floats
    gain: Floats
    odds: Floats


def candidates(cells: Cells, family: ExponentialFamily, pooled: Floats) -> Models:
    """Every base, scale, bandwidth and penalty, after the pooled fit."""
    grid, failures = cells.grid, cells.failures[0]
    distance = np.abs(np.arange(SIZE) - np.arange(SIZE)[:, None])
    # A window spans three cells with failures, or it would take rounded times for real peaks.
    narrowest = np.sort(distance[:, failures > 0])[:, :3].max(axis=1, keepdims=True)
    bases = _bases(grid, family, pooled)
    scales = [_distances(grid, failures, stretch) for stretch in _STRETCHES]
    ridges = _HAZARD_RIDGES if isinstance(family, HazardFamily) else _DENSITY_RIDGES
    # A slope is far noisier than the level that the likelihood judges, so wide windows start ahead.
    odds = _BANDWIDTHS**2 / (_BANDWIDTHS**2).sum() / (len(bases) * len(scales))
    rows = [(0.0 * distance, scales[0][0], (_FIXED, _FIXED), *bases[0], scales[0][1], _POOLED_ODDS)]
    for bandwidth, share in zip(_BANDWIDTHS, odds, strict=True):
        log_kernel = -0.5 * (distance / np.maximum(SIZE * bandwidth, narrowest)) ** 2
        rows += [
            (log_kernel, u, ridge, *base, gain, share * ridges[ridge])
            for base, (u, gain), ridge in product(bases, scales, ridges)
        ]
    return Models(*map(np.array, zip(*rows, strict=True)))


def _bases(
    grid: Grid, family: ExponentialFamily, pooled: Floats
) -> list[tuple[Floats, bool, Floats]]:
    """The pooled fit, and a flatter curve for units that differ much, in the terms of `Models`."""
    zeros = np.zeros(SIZE)
    if isinstance(family, HazardFamily):
        return [(np.log(grid.widths), False, zeros)]
    alike = log_masses(family, grid.edges, pooled), True, pooled + zeros
    if family.link == "log":
        slow = np.asarray(-1e-3 / np.ptp(grid.edges))
        return [alike, (log_masses(family, grid.edges, slow), False, slow + zeros)]
    step = grid.widths / 8
    fall = family.log_carrier(grid.middles - step) - family.log_carrier(grid.middles + step)
    return [alike, (np.log(grid.widths), False, fall / (2 * step))]


def _distances(grid: Grid, failures: Floats, stretch: float) -> tuple[Floats, Floats]:
    """The u of each cell about each target, and du/dx there."""
    scale = replace(grid.scale, width=grid.scale.width * stretch)
    s, steps = scale(grid.middles), np.diff(scale(grid.edges))
    # Two more failures, spread evenly, keep a few close ones from passing for a narrow peak.
    weights = failures + 2 / SIZE
    centre = np.average(s, weights=weights)
    deviation = np.sqrt(np.average((s - centre) ** 2 + steps**2, weights=weights))
    return (s - s[:, None]) / deviation, steps / deviation / grid.widths
