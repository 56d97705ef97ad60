"""A table of risk sets, summed in cells along a family's sufficient statistic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, Ints, sum_by
from compound_survival.errors import Refusal
from compound_survival.families import ExponentialFamily
from compound_survival.product_limit.local.hazards import log_hazard, log_increments
from compound_survival.product_limit.risk import RiskTable

# A prime, so that round or symmetric data do not fall on an edge, where rounding would decide.
SIZE = 61
_HALF = 0.5 - 1e-9  # Likewise for a median that falls between two rows.
_ROUND_OFF = 1e-12


@dataclass(frozen=True)
class Scale:
    """A scale s(x) that is linear within `width` of `origin`, and logarithmic beyond."""

    origin: float
    width: float
    one_sided: bool

    def __call__(self, x: Floats) -> Floats:
        """The s of each x."""
        z = (x - self.origin) / self.width
        return np.log1p(z) if self.one_sided else np.arcsinh(z)

    def inverse(self, s: Floats) -> Floats:
        """The x of each s."""
        return self.origin + self.width * (np.expm1(s) if self.one_sided else np.sinh(s))


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells of equal width on a `Scale`, over the ages seen.

    Attributes
    ----------
    edges, middles
        The cells' limits and centres, on the scale of the statistic.
    typical
        The η that the median failure points to.
    spread
        One over the hazard at the median failure, under `typical`.
    power
        In the first cell, where the hazard may be infinite, the cumulative hazard is taken for
        this power of the distance from its start. In the others it is linear.
    """

    scale: Scale
    edges: Floats
    middles: Floats
    typical: Floats
    spread: float
    power: float

    @classmethod
    def of(cls, table: RiskTable, family: ExponentialFamily, weights: Floats) -> Self:
        """The cells for a table's rows, of which those with weight count."""
        present = slice(None) if weights.all() else weights > 0
        ages, failed, weights = table.exit[present], table.failed[present], weights[present]
        x, earliest = family.statistic(ages), family.lower
        if table.entry is not None:
            entry = table.entry[present]
            earliest = max(earliest, family.statistic(entry.min(keepdims=True))[0])
        if x[-1] <= earliest:
            raise Refusal("No unit was at risk for any time, so there is no hazard to smooth")
        inside = x > family.lower
        rows = inside & failed if (inside & failed).any() else inside
        scale, typical, spread = _choose_scale(family, ages[rows], weights[rows])
        start = max(earliest, x[np.isfinite(x).argmax()] - 3 * spread)
        low, high = scale(np.array([start, x[-1]]))
        points = scale.inverse(np.linspace(low, high, 2 * SIZE + 1))
        points[[0, -1]] = start, x[-1]
        early, late = log_increments(family, points[:3], typical)
        power = np.logaddexp(0, late - early) / np.log(np.ptp(points[:3]) / np.ptp(points[:2]))
        return cls(scale, points[::2], points[1::2], typical, spread, min(float(power), 1.0))

    @cached_property
    def widths(self) -> Floats:
        """Each cell's width on the scale of the statistic."""
        return np.diff(self.edges)

    def locate(self, x: Floats) -> tuple[Ints, Floats]:
        """Each x's cell, and the share of that cell's cumulative hazard that lies before it."""
        x, (low, high) = x.clip(*self.edges[[0, -1]]), self.scale(self.edges[[0, -1]])
        cell = ((self.scale(x) - low) * (SIZE / (high - low))).astype(int).clip(0, SIZE - 1)
        share = ((x - self.edges[cell]) / self.widths[cell]).clip(0, 1)
        if self.power < 1 - 1e-9:
            share[cell == 0] **= self.power
        return cell, share

    def accumulated(self, steps: Floats, curve: Ints | int | slice, x: Floats) -> Floats:
        """A curve's cumulative hazard at x, from curves × its rise across each cell."""
        cell, share = self.locate(x)
        return np.asarray((np.cumsum(steps, 1) - steps)[curve, cell] + share * steps[curve, cell])

    def extended(self, table: Floats) -> Floats:
        """Values at the middles, on the last axis, carried on in a line to the two outer edges."""
        outer, inner, middles = [0, -1], [1, -2], self.middles
        reach = (self.edges[outer] - middles[outer]) / (middles[outer] - middles[inner])
        ends = table[..., outer] + reach * (table[..., outer] - table[..., inner])
        return np.concatenate([ends[..., :1], table, ends[..., 1:]], axis=-1)

    def read(self, tables: Sequence[Floats], curve: Ints | int, x: Floats) -> list[Floats]:
        """From each table of `extended` curves, a curve's value at x, or else at the nearer end."""
        knots = np.concatenate([self.edges[:1], self.middles, self.edges[-1:]])
        place = np.interp(x, knots, np.arange(SIZE + 2))
        before = np.minimum(place.astype(int), SIZE)
        place -= before
        before = before + np.multiply(curve, SIZE + 2, dtype=int)
        return [t.take(before) + place * np.diff(t.ravel()).take(before) for t in tables]


@dataclass(frozen=True, eq=False)
class Cells:
    """Failures and numbers at risk on a `Grid`, in the whole sample and without one unit.

    Replicate 0 is the whole sample. Each of the others lacks one unit of some status and cell of
    exit: its failure, and all its time at risk. Where such units differ, it lacks their mean.

    Attributes
    ----------
    failures, at_risk
        Replicates × cells: the weight that fails in each cell, and the mean weight at risk there.
    exits
        Statuses × cells: the weight that leaves censored, and failed.
    without
        For each row, in the sample's order, the replicate that lacks one of its units.
    jackknife
        For how many deletions each replicate stands in a variance.
    worst
        The lowest η that the data can point to.
    """

    grid: Grid
    failures: Floats
    at_risk: Floats
    exits: Floats
    without: Ints
    jackknife: Floats
    worst: float

    @classmethod
    def of(cls, table: RiskTable, family: ExponentialFamily) -> Self:
        """Sum a table's risk sets."""
        weights, removed = table.weight, table.removed
        if table.sampled:  # They count for Kish's effective size, whatever their scale.
            weights = removed = weights * (weights.sum() / (weights @ weights))
        grid = Grid.of(table, family, weights)
        leaving, entering = grid.locate(family.statistic(table.exit)), None
        if table.entry is not None:
            entering = grid.locate(family.statistic(table.entry))
        group = leaving[0] + SIZE * table.failed

        def totals(values: Floats) -> tuple[Floats, Floats]:
            risk = _coverage(group, *leaving, values)
            if entering is not None:
                risk = np.maximum(risk - _coverage(group, *entering, values), 0)
            return sum_by(group, values, 2 * SIZE), risk

        exits, risk = totals(weights)
        own, own_risk = totals(weights * removed) if table.sampled else (exits, risk)
        groups = np.flatnonzero(exits)
        share = 1 / exits[groups, None]
        lost_failures = np.eye(2 * SIZE)[groups, SIZE:] * own[groups, None] * share
        lost_risk, counts = own_risk[groups] * share, exits[groups] ** 2 / own[groups]
        worst = family.to_natural(family.guess(table.exit[table.failed.argmax(), None]))[0]
        if entering is not None:
            # A mean row hides how entries differ, so variances come from deleting failures alone.
            failed = groups >= SIZE
            lost_failures = np.vstack([lost_failures, lost_failures[failed]])
            lost_risk = np.vstack([lost_risk, 0 * lost_risk[failed]])
            counts = np.append(0 * counts, counts[failed])
            worst = -np.inf  # Late entry hides the units that would have failed before it.
        replicates = _replicates(exits[SIZE:], risk.sum(axis=0), lost_failures, lost_risk)
        without = np.empty(len(group), dtype=np.int16)
        without[table.order] = np.cumsum(exits > 0, dtype=np.int16)[group] * (weights > 0)
        return cls(grid, *replicates, exits.reshape(2, SIZE), without, np.append(0, counts), worst)

    @cached_property
    def last(self) -> Ints:
        """Each replicate's last cell with a unit in it."""
        return np.asarray(SIZE - 1 - (self.at_risk + self.failures > 0)[:, ::-1].argmax(axis=1))

    def errors(self, values: Floats) -> Floats:
        """For replicates × anything, a table whose columns have the jackknife covariance."""
        return np.asarray(((values - values[0]).T * np.sqrt(self.jackknife)).T)

    def variance(self, values: Floats) -> Floats:
        """The jackknife variance of each value, from replicates × anything."""
        return np.asarray((self.errors(values) ** 2).sum(axis=0))


def _replicates(
    failures: Floats, at_risk: Floats, lost_failures: Floats, lost_risk: Floats
) -> tuple[Floats, Floats]:
    """The totals, and then the totals less each loss."""
    pairs = (failures, lost_failures), (at_risk, lost_risk)
    left = [np.where(lost < total * (1 - _ROUND_OFF), total - lost, 0) for total, lost in pairs]
    # A unit stays in where the others hold no failure or no time at risk to learn from.
    enough = left[0].any(axis=1, keepdims=True) & left[1].any(axis=1, keepdims=True)
    return (
        np.vstack([failures, np.where(enough, left[0], failures)]),
        np.vstack([at_risk, np.where(enough, left[1], at_risk)]),
    )


def _choose_scale(
    family: ExponentialFamily, ages: Floats, weights: Floats
) -> tuple[Scale, Floats, float]:
    """From the failures in order: the scale, the median's η, and how far its failures spread."""
    passed = np.cumsum(weights)
    early = _HALF / 4.0 ** np.arange(1, 12)
    levels = np.array([_HALF, _HALF / 2, 1.5 * _HALF, *early[early * passed[-1] > 5]])
    ages = ages[np.searchsorted(passed, levels * passed[-1])]
    quantiles = family.statistic(ages)
    typical = family.to_natural(family.guess(ages[:1]))[0]
    spread = float(np.exp(-log_hazard(family, quantiles[0], typical)))
    if family.lower == -np.inf:
        width = 2 * max(quantiles[2] - quantiles[1], spread)
        return Scale(quantiles[0], width, one_sided=False), typical, spread
    # The width is the median, unless many failures come far sooner than the family explains.
    above = quantiles - family.lower
    hazard = -family.log_tail(quantiles, typical) - family.log_normaliser(typical)
    relative = np.maximum(above / above[0], hazard / hazard[0])[3:]
    factor = max(np.min(2 * relative / levels[3:], initial=1.0) ** 2, relative.min(initial=1.0))
    width = max(above[0], spread) * factor
    return Scale(family.lower, width, one_sided=True), typical, spread


def _coverage(group: Ints, cell: Ints, fraction: Floats, weights: Floats) -> Floats:
    """For each group of rows, the weight that has passed through each cell by a given point."""
    codes, shape = group * SIZE + cell, (2 * SIZE, SIZE)
    whole = sum_by(codes, weights, 2 * SIZE**2).reshape(shape)
    covered = sum_by(codes, weights * fraction, 2 * SIZE**2).reshape(shape)
    covered[..., :-1] += np.cumsum(whole[..., :0:-1], axis=-1)[..., ::-1]
    return covered
