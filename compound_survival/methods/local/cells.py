"""Failures and numbers at risk, summed in cells along the sufficient statistic."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, Ints, sum_by, weighted_quantile
from compound_survival.errors import Refusal
from compound_survival.families import ExponentialFamily
from compound_survival.methods.local.hazards import log_hazard
from compound_survival.sample import Sample

# A prime, so that round or symmetric data do not fall on an edge, where rounding would decide.
SIZE = 61
_HALF = 0.5 - 1e-9  # Likewise for a median that falls between two rows.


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
class Cells:
    """A sample in cells of equal width on a `Scale`.

    Attributes
    ----------
    edges, middles
        The cells' limits and centres, on the scale of the statistic.
    exits
        The weight that leaves in each cell: a row for the censored, and a row for the failed.
    at_risk
        The mean weight at risk across each cell.
    own_weight, own_risk
        What one unit adds to these, by its status and cell of exit. Where such units differ in
        entry or sampling weight, it is their mean.
    typical, worst
        The η that the median failure points to, and the lowest that the data can point to.
    scale
        The scale on which the cells are equal.
    spread
        One over the hazard at the median failure, under `typical`.
    """

    edges: Floats
    middles: Floats
    exits: Floats
    at_risk: Floats
    own_weight: Floats
    own_risk: Floats
    typical: Floats
    worst: float
    scale: Scale
    spread: float

    @classmethod
    def of(cls, sample: Sample, family: ExponentialFamily) -> Self:
        """Tabulate lifetimes in time linear in the rows, apart from a few quantiles."""
        weights = sample.row_weights
        if not weights.all():
            sample, weights = sample.take(weights > 0), weights[weights > 0]
        x = family.statistic(sample.time)
        entry = None if sample.entry is None else family.statistic(sample.entry)
        earliest = family.lower if entry is None else max(family.lower, entry.min())
        if x.max() <= earliest:
            raise Refusal("No unit was at risk for any time, so there is no hazard to smooth")
        scale, typical, spread = _choose_scale(sample, family, x, weights)
        start = max(earliest, x[np.isfinite(x)].min() - 3 * spread)
        low, high = scale(np.array([start, x.max()]))
        points = scale.inverse(np.linspace(low, high, 2 * SIZE + 1))
        edges = points[::2]

        def locate(values: Floats) -> tuple[Ints, Floats]:
            values = np.maximum(values, start)
            cell = ((scale(values) - low) * (SIZE / (high - low))).astype(int).clip(0, SIZE - 1)
            return cell, ((values - edges[cell]) / np.diff(edges)[cell]).clip(0, 1)

        leaving, entering = locate(x), None if entry is None else locate(entry)
        group = leaving[0] + SIZE * sample.failed

        def totals(values: Floats) -> tuple[Floats, Floats]:
            risk = _coverage(group, *leaving, values)
            if entering is not None:
                risk = np.maximum(risk - _coverage(group, *entering, values), 0)
            return sum_by(group, values, 2 * SIZE).reshape(2, SIZE), risk

        exits, risk = totals(weights)
        own, own_risk = (exits, risk) if sample.weight_type == "count" else totals(weights**2)
        share = 1 / np.where(exits > 0, exits, np.inf)
        at_risk = risk.sum(axis=(0, 1))
        # Late entry hides the units that would have failed before it.
        first = sample.time[sample.failed].min(keepdims=True)
        worst = family.to_natural(family.guess(first))[0] if entry is None else -np.inf
        own, own_risk = own * share, own_risk * share[..., None]
        return cls(
            edges, points[1::2], exits, at_risk, own, own_risk, typical, worst, scale, spread
        )

    @property
    def failures(self) -> Floats:
        """The weight that fails in each cell."""
        return np.asarray(self.exits[1])

    @cached_property
    def widths(self) -> Floats:
        """Each cell's width on the scale of the statistic."""
        return np.diff(self.edges)

    def without_own(self, failed: bool) -> tuple[Floats, Floats]:
        """Failures and numbers at risk, with row k lacking one unit that leaves in cell k."""
        failures = np.maximum(self.failures - failed * np.diag(self.own_weight[1]), 0)
        at_risk = np.maximum(self.at_risk - self.own_risk[int(failed)], 0)
        # A unit stays in where the others hold no failure or no time at risk to learn from.
        enough = (failures.sum(axis=1) > 1e-9 * self.failures.sum()) & (
            at_risk.sum(axis=1) > 1e-9 * self.at_risk.sum()
        )
        return (
            np.where(enough[:, None], failures, self.failures),
            np.where(enough[:, None], at_risk, self.at_risk),
        )


def _choose_scale(
    sample: Sample, family: ExponentialFamily, x: Floats, weights: Floats
) -> tuple[Scale, Floats, float]:
    """The scale, the median failure's η, and how far such a unit's failures spread."""
    inside = x > family.lower
    rows = inside & sample.failed if (inside & sample.failed).any() else inside
    count = weights[rows].sum()
    early = _HALF / 4.0 ** np.arange(1, 12)
    levels = np.array([_HALF, _HALF / 2, 1.5 * _HALF, *early[early * count > 5]])
    ages = weighted_quantile(sample.time[rows], weights[rows], levels)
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
    codes, shape = group * SIZE + cell, (2, SIZE, SIZE)
    whole = sum_by(codes, weights, 2 * SIZE**2).reshape(shape)
    covered = sum_by(codes, weights * fraction, 2 * SIZE**2).reshape(shape)
    covered[..., :-1] += np.cumsum(whole[..., :0:-1], axis=-1)[..., ::-1]
    return covered
