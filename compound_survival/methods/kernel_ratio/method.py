"""The rule of equation 3.2.5."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Bools, Floats, weighted_quantile
from compound_survival.errors import Refusal
from compound_survival.families import ExponentialFamily, Family
from compound_survival.methods.base import Bounds, Rule
from compound_survival.methods.kernel_ratio.density import Density
from compound_survival.methods.kernel_ratio.tails import ClippedTails
from compound_survival.methods.ratios import RatioMethod, clipped_ratio
from compound_survival.product_limit.kernels import Kernel, check_bandwidth
from compound_survival.product_limit.risk import RiskTable
from compound_survival.product_limit.smoothers import reference_bandwidth
from compound_survival.sample import Sample

_NARROWEST = 1e-9  # As a share of the statistic. A narrower window is lost in rounding.


@dataclass(frozen=True)
class KernelRatio(RatioMethod):
    """f̂′/f̂ at a failure, and ∫f̂′dμ / ∫f̂ dμ above a censoring time: Gogate's equation 3.2.5.

    f̂ smooths the product-limit estimator of the other units. The rule needs `bounds`, and is
    much noisier than ``"product-limit"``.

    Parameters
    ----------
    bandwidth
        c, on the scale of the family's statistic. By default it is
        1.84·s·m^(−1/(2r + 3)), for m failures whose statistics have the spread s.
    order
        r, the order of the kernels.
    origin
        The estimate from which the natural parameter is measured. It is 0, as in the thesis,
        for a rate and wherever `bandwidth` is given. Otherwise it is the median failure's
        statistic, so that a location family's default suits any origin or unit of time.
    """

    bandwidth: float | None = None
    order: int = 2
    origin: float | None = None
    name: ClassVar[str] = "kernel-ratio"

    def __post_init__(self) -> None:
        check_bandwidth(self.bandwidth)
        Kernel(self.order)  # Refuses a bad order.
        if not (
            self.origin is None or (isinstance(self.origin, Real) and np.isfinite(self.origin))
        ):
            raise Refusal(f"must be a finite number, not {self.origin!r}", argument="origin")

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse all but one lifetime a unit from a continuous exponential family."""
        super().check(sample, family)
        if not isinstance(family, ExponentialFamily):
            raise self.refuse("needs a continuous exponential family")
        if sample.entry is not None and not sample.selected:
            raise self.refuse('needs entry_type="selected", as Kaplan-Meier does')

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Smooth the product-limit estimator on the scale of the statistic."""
        assert isinstance(family, ExponentialFamily)
        bounds = self.required_bounds(family, bounds)
        sample.require_failure()
        table = RiskTable.of(sample)
        x, origin = family.statistic(table.times), self.origin
        if origin is None and self.bandwidth is None and family.link == "identity":
            median = weighted_quantile(table.times, table.deaths, np.array([0.5]))
            origin = float(family.guess(median)[0])
        origin = origin or 0.0
        bandwidth = self.bandwidth or reference_bandwidth(
            Kernel(self.order, 1), x, table.deaths, sample.n_failures
        )
        if bandwidth < (narrowest := _NARROWEST * np.abs(x).min()):
            if self.bandwidth:
                raise Refusal(
                    f"must be at least {narrowest:.3g} for these lifetimes", argument="bandwidth"
                )
            bandwidth = narrowest
        tilt = float(family.to_natural(np.array(origin)))
        density = Density(table, family, self.order, float(bandwidth), tilt)
        return _KernelRatioRule(family, density, sample.failed[table.order], bounds, origin)


@dataclass(eq=False)
class _KernelRatioRule(Rule):
    family: ExponentialFamily
    density: Density
    failed: Bools
    bounds: tuple[float, float]
    origin: float

    @cached_property
    def estimates(self) -> Floats:  # type: ignore[override]
        density, failed = self.density, self.failed
        sums = np.empty((2, len(failed)))
        sums[:, failed] = density.delete_one(np.flatnonzero(failed), density.exits[failed])
        if not failed.all():
            sums[:, ~failed] = self._tails.delete_one(np.flatnonzero(~failed))
        return density.table.unsort(self._ratio(sums, density.table.exit, failed))

    def predict(self, sample: Sample) -> Floats:
        x, failed = self.family.statistic(sample.time), sample.failed
        sums = np.empty((2, len(failed)))
        sums[:, failed] = self.density.full(x[failed])
        if not failed.all():
            sums[:, ~failed] = self._tails.full(x[~failed])
        return self._ratio(sums, sample.time, failed)

    def settings(self) -> dict[str, float]:
        origin = {"origin": self.origin} if self.origin else {}
        return {"bandwidth": self.density.bandwidth, **origin}

    @cached_property
    def _tails(self) -> ClippedTails:
        return ClippedTails(self.density, self.bounds)

    def _ratio(self, sums: Floats, time: Floats, failed: Bools) -> Floats:
        return clipped_ratio(sums, self.family, self.bounds, time, failed, self.density.tilt)
