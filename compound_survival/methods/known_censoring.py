"""Gogate's chapter 2: rules for a known censoring distribution."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from compound_survival.arrays import Floats, log
from compound_survival.errors import Refusal
from compound_survival.families import Family, HazardFamily
from compound_survival.methods.base import Bounds, Rule
from compound_survival.methods.ratios import RatioMethod, clipped_ratio
from compound_survival.product_limit.kernels import EDGE, Kernel, check_bandwidth
from compound_survival.product_limit.windows import WindowSums
from compound_survival.sample import Sample
from compound_survival.sample.columns import listing

_BANDWIDTH_FACTOR = 2.0


@dataclass(frozen=True, eq=False)
class _Group:
    """The units of one status: their sorted statistics, and their log weights."""

    positions: Floats
    log_weights: Floats

    def log_scale(self, points: Floats) -> Floats:
        """A factor for each point's sums that keeps them near 1, and cancels in their ratio."""
        following = np.searchsorted(self.positions, points, side="right")
        return -self.log_weights[np.minimum(following, len(self.positions) - 1)]


@dataclass(frozen=True)
class _KnownCensoring(RatioMethod):
    """What the two rules share: all but the estimates of a function and of its slope."""

    censoring: Any
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        check_bandwidth(self.bandwidth)
        try:
            usable = np.isfinite(self.censoring.logpdf(self.censoring.median()))
            usable &= np.ndim(self.censoring.logsf(1.0)) == 0
        except (AttributeError, TypeError):
            usable = False
        if not np.all(usable) or isinstance(self.censoring, stats.rv_continuous):
            raise Refusal(
                "must be one frozen continuous SciPy distribution, such as "
                f"scipy.stats.expon(scale=1000), not {self.censoring!r}",
                argument="censoring",
            )

    @abstractmethod
    def _default_span(self, n_units: float) -> float:
        """The default bandwidth, in mean durations."""

    @abstractmethod
    def _level_and_slope(self, group: _Group, points: Floats, c: float) -> tuple[Floats, Floats]:
        """Estimates of a function and its derivative, up to a common factor at each point."""

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse all but one lifetime a unit from a hazard family, seen from birth."""
        super().check(sample, family)
        if not isinstance(family, HazardFamily):
            raise self.refuse("needs the exponential or another hazard family", "product-limit")
        if sample.entry is not None:
            raise self.refuse("takes no delayed entry", "product-limit")

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Weight each unit by the inverse of its chance of being seen as it was."""
        assert isinstance(family, HazardFamily)
        bounds = self.required_bounds(family, bounds)
        x, weights = family.statistic(sample.time), sample.row_weights
        groups = {failed: self._group(sample, family, x, failed) for failed in (True, False)}
        scale = float(np.average(x, weights=weights)) or 1.0
        bandwidth = self.bandwidth or scale * self._default_span(float(weights.sum()))
        return _KnownCensoringRule(self, family, sample, groups, float(bandwidth), bounds)

    def _group(self, sample: Sample, family: HazardFamily, x: Floats, failed: bool) -> _Group:
        # Windows open to the right of a statistic, so none holds a statistic of zero.
        rows = (sample.failed == failed) & (sample.weights > 0) & (x > 0)
        time = sample.time[rows]
        with np.errstate(divide="ignore"):
            log_chance = (self.censoring.logsf if failed else self.censoring.logpdf)(time)
        if not failed:
            log_chance = log_chance - family.log_slope(time)
        if (impossible := ~np.isfinite(log_chance)).any():
            raise Refusal(
                f"Rows {listing(sample.index[rows][impossible])} could not have been "
                f"{'seen to fail' if failed else 'censored'} when they were, under this censoring "
                "distribution",
                'check its scale, or use $method="product-limit"',
            )
        order = np.argsort(x[rows])
        return _Group(x[rows][order], (log(sample.row_weights[rows]) - log_chance)[order])


@dataclass(frozen=True)
class DividedDifference(_KnownCensoring):
    """(W(z, z+c] − W(z+c, z+2c]) / (c·W(z, z+c]), clipped to the bounds: equations 2.4.1-2.4.5.

    W sums over the units of the same status, each weighted by 1/(1 − G) if it failed and by 1/g
    if it was censored. The rule needs `bounds`.

    Parameters
    ----------
    censoring
        G, the distribution of the censoring times, as a frozen SciPy distribution.
    bandwidth
        c, on the scale of the family's statistic. By default it is the mean statistic times
        2·n^(−1/5).
    """

    name: ClassVar[str] = "divided-difference"

    def _default_span(self, n_units: float) -> float:
        return float(_BANDWIDTH_FACTOR * n_units ** (-1 / 5))

    def _level_and_slope(self, group: _Group, points: Floats, c: float) -> tuple[Floats, Floats]:
        box = WindowSums([Kernel()], c / 2, group.positions, group.log_weights)
        step = c * (1 + EDGE)
        edges = [np.searchsorted(group.positions, points + i * step, "right") for i in range(3)]
        scale = group.log_scale(points)
        near, far = (box(points + (i + 0.5) * c, edges[i], edges[i + 1], scale)[0] for i in (0, 1))
        return near, (far - near) / c


@dataclass(frozen=True)
class KnownCensoringKernel(_KnownCensoring):
    """−Σ w·K₁((Z − z)/c) / (c·Σ w·K₀((Z − z)/c)), clipped to the bounds: equations 2.7.1-2.7.4.

    The kernels vanish off (0, 1). The sums and weights are those of `DividedDifference`, and the
    rule needs `bounds`.

    Parameters
    ----------
    censoring
        G, the distribution of the censoring times, as a frozen SciPy distribution.
    bandwidth
        c, on the scale of the family's statistic. By default it is the mean statistic times
        2r·n^(−1/(1 + 2r)).
    order
        r, the order of the kernels.
    """

    order: int = 2
    name: ClassVar[str] = "known-censoring-kernel"

    def __post_init__(self) -> None:
        super().__post_init__()
        Kernel(self.order)  # Refuses a bad order.

    def _default_span(self, n_units: float) -> float:
        return float(_BANDWIDTH_FACTOR * self.order * n_units ** (-1 / (1 + 2 * self.order)))

    def _level_and_slope(self, group: _Group, points: Floats, c: float) -> tuple[Floats, Floats]:
        kernels = Kernel.pair(self.order, "right")
        sums = WindowSums(kernels, c, group.positions, group.log_weights)
        window = kernels[0].window(group.positions, points, c)
        level, slope = sums(points, *window, group.log_scale(points))
        return level, slope


@dataclass(eq=False)
class _KnownCensoringRule(Rule):
    method: _KnownCensoring
    family: HazardFamily
    sample: Sample
    groups: dict[bool, _Group]
    bandwidth: float
    bounds: tuple[float, float]

    @cached_property
    def estimates(self) -> Floats:  # type: ignore[override]
        # A unit lies outside its own window, so there is nothing to delete.
        return self.predict(self.sample)

    def predict(self, sample: Sample) -> Floats:
        x = self.family.statistic(sample.time)
        order = np.argsort(x)
        sums = np.zeros((2, len(sample)))
        for failed, group in self.groups.items():
            rows = order[sample.failed[order] == failed]
            if len(group.positions):
                sums[:, rows] = self.method._level_and_slope(group, x[rows], self.bandwidth)
        return clipped_ratio(sums, self.family, self.bounds, sample.time, sample.failed)

    def settings(self) -> dict[str, float]:
        return {"bandwidth": self.bandwidth}
