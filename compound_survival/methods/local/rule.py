"""The product-limit method and its fitted rule."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.families import ExponentialFamily, Family
from compound_survival.methods.base import Bounds, Method, Rule
from compound_survival.methods.local.cells import Cells
from compound_survival.methods.local.curves import Shaper
from compound_survival.methods.local.smoothing import Smoother
from compound_survival.sample import Sample


@dataclass(frozen=True)
class ProductLimit(Method):
    """Gogate's delete-one product-limit rule, with local likelihood in place of kernel ratios.

    A unit that fails at x gets f′(x)/f(x), where f·u is the fleet's density, and a censored unit
    gets the mean of that over the ages ahead of it. The method fits no prior, and needs no bounds
    or bandwidth. It takes one lifetime a unit from any continuous exponential family, with weights
    and delayed entry.
    """

    name: ClassVar[str] = "product-limit"

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse anything but one lifetime a unit from a continuous exponential family."""
        if not isinstance(family, ExponentialFamily):
            raise self.refuse(f"needs a continuous exponential family, not the {family.name}")
        _check_rows(self, sample)
        self.require_units(sample, 2)

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Smooth the fleet, and read each unit's estimate off the fit without it."""
        assert isinstance(family, ExponentialFamily)
        return ProductLimitRule(sample, family, bounds)


def _check_rows(method: Method, sample: Sample) -> None:
    if not sample.has_ages:
        raise method.refuse("needs lifetimes, not totals")
    method.require_one_row_each(sample)
    if sample.entry is not None and not sample.selected:
        raise method.refuse('reads entry as Kaplan-Meier does, not as entry_type="window"')


class ProductLimitRule(Rule):
    """Two curves against the statistic: the estimate of a censored unit, and of a failed one."""

    family: ExponentialFamily

    def __init__(self, sample: Sample, family: ExponentialFamily, bounds: Bounds) -> None:
        self.family, self._bounds = family, bounds
        cells = Cells.of(sample, family)
        smoother = Smoother(cells, family)
        shaper = Shaper(cells, family, smoother)
        self._edges, self._middles = cells.edges, cells.middles
        self._cumulative_hazard = np.append(0.0, np.cumsum(smoother.full.hazard * cells.widths))
        self._curves, self._last = shaper.curves(smoother.full), shaper.last
        self._settings = {
            "degrees of freedom": smoother.degrees_of_freedom,
            "weight of the pooled fit": smoother.pooled_weight,
        }
        censored, failed = (
            shaper.curves(smoother.without_own(status))[status] for status in (False, True)
        )
        self.estimates = self._read(sample, censored, failed)

    def predict(self, sample: Sample) -> Floats:
        """Estimates for new units. Outside the fitted ages they are those at the nearer end."""
        _check_rows(ProductLimit(), sample)
        return self._read(sample, *self._curves)

    def settings(self) -> dict[str, float]:
        """How flexible a fit the data chose."""
        return dict(self._settings)

    def survival(self, times: Floats) -> Floats:
        """The smoothed curve. Past the data it is that of one unit with the fleet's last hazard."""
        end = self._edges[-1]
        with np.errstate(all="ignore"):
            x = self.family.statistic(times)
            hazard = np.interp(x, self._edges, self._cumulative_hazard)
            tails = self.family.log_tail(np.append(end, x[x > end]), self._last)
        # A tail too far out to compute is empty.
        hazard[x > end] += np.nan_to_num(tails[0] - tails[1:], nan=np.inf, posinf=np.inf).clip(0)
        return np.asarray(np.exp(-hazard))

    def _read(self, sample: Sample, censored: Floats, failed: Floats) -> Floats:
        family, middles = self.family, self._middles
        knots = np.concatenate([self._edges[:1], middles, self._edges[-1:]])
        outer, inner = [0, -1], [1, -2]
        reach = (knots[outer] - middles[outer]) / (middles[outer] - middles[inner])

        def to_edges(eta: Floats) -> Floats:
            link = family.to_link(family.from_natural(eta))
            ends = link[outer] + reach * (link[outer] - link[inner])
            return np.concatenate([ends[:1], link, ends[1:]])

        # A failure is never better news than survival to the same age.
        better = np.minimum if family.larger_is_worse else np.maximum
        died = to_edges(np.minimum(failed, censored))
        survived = better(to_edges(censored), died)
        x, values = family.statistic(sample.time), np.empty(len(sample))
        for rows, curve in ((~sample.failed, survived), (sample.failed, died)):
            values[rows] = np.interp(x[rows], knots, curve)
        estimates = np.empty(sample.n_units)
        estimates[sample.unit_codes] = family.from_link(values)
        return estimates if self._bounds is None else estimates.clip(*self._bounds)
