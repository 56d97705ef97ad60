"""The product-limit method and its fitted rule."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from compound_survival.arrays import Floats, Ints, one_of_each
from compound_survival.families import ExponentialFamily, Family
from compound_survival.methods.base import Bounds, Method, Rule
from compound_survival.methods.local import shrinkage
from compound_survival.methods.local.curves import last_parameter, posterior_means
from compound_survival.methods.local.fleet import FleetCurve, FleetHazards
from compound_survival.product_limit import kaplan_meier
from compound_survival.product_limit.local import Grid, LocalFit
from compound_survival.sample import Sample

_MOST_TO_REFIT = 2000  # Units. Among more, one counts for too little to be worth a second fit.


@dataclass(frozen=True)
class ProductLimit(Method):
    """Gogate's delete-one product-limit rule, with local likelihood in place of kernel ratios.

    A unit that fails at x gets f′(x)/f(x), where f·u is the fleet's density, and a censored unit
    gets the mean of that over the ages ahead of it. Where the evidence is weak, both fall back on
    the pooled fit. The method fits no prior, and needs no bounds or bandwidth. It takes one
    lifetime a unit from any continuous exponential family, with weights and delayed entry.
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
        fit = kaplan_meier(sample).local_fit(family)
        rule, cells = ProductLimitRule.of(sample, fit, bounds), fit.cells
        if cells.exits.sum() <= _MOST_TO_REFIT and cells.last.min() < cells.last[0]:
            # The oldest unit alone set where the cells end, so no replicate stands in for a refit.
            oldest = cells.last[cells.without] < cells.last[0]
            others = sample.select(np.flatnonzero(~oldest))
            refit = ProductLimitRule.of(others, kaplan_meier(others).local_fit(family), bounds)
            unit = sample.unit_codes[oldest]
            rule.estimates[unit] = refit.predict(sample)[unit]
        return rule


def _check_rows(method: Method, sample: Sample) -> None:
    if not sample.has_ages:
        raise method.refuse("needs lifetimes, not totals")
    method.require_one_row_each(sample)
    if sample.entry is not None and not sample.selected:
        raise method.refuse('reads entry as Kaplan-Meier does, not as entry_type="window"')


@dataclass(frozen=True, eq=False)
class ProductLimitRule(Rule):
    """Two curves against the statistic: the estimate of a censored unit, and of a failed one.

    Attributes
    ----------
    curves, spreads
        Statuses × the grid's knots: θ on the link scale, and its standard deviation.
    sample
        The fitted rows.
    """

    family: ExponentialFamily
    bounds: Bounds
    sample: Sample
    fleet: FleetCurve
    curves: Floats
    spreads: Floats
    facts: dict[str, float]
    estimates: Floats
    sd: Floats

    @classmethod
    def of(cls, sample: Sample, fit: LocalFit, bounds: Bounds) -> Self:
        """Make each replicate of the smoother a rule, and read each unit off the one without it."""
        family, grid, pooled = fit.family, fit.cells.grid, fit.pooled[:, None, None]
        last = last_parameter(fit)
        means = posterior_means(fit, last)
        share = shrinkage.kept_share(fit, means)
        shrunk = share[:, None, None] * means + (1 - share[:, None, None]) * pooled
        curves = grid.extended(family.to_link(family.from_natural(shrunk)))
        # At the outer edges too, a failure is no better news than survival.
        worse = np.maximum if family.larger_is_worse else np.minimum
        curves[:, 1] = worse(curves[:, 0], curves[:, 1])
        spreads = np.abs(family.from_natural(shrinkage.deviations(fit, means, share, shrunk)))
        spreads = np.pad(spreads, [(0, 0), (1, 1)], "edge")
        facts = {
            "degrees of freedom": fit.degrees_of_freedom,
            "weight of the pooled fit": float(1 - share[0] * (1 - fit.pooled_weight[0])),
        }
        columns = _read(family, bounds, grid, curves, spreads, sample, fit.cells.without)
        entry = -np.inf if sample.entry is None else sample.entry[sample.weights > 0].min()
        fleet = FleetCurve.of(fit, float(last[0]), float(entry))
        return cls(family, bounds, sample, fleet, curves[0], spreads, facts, *columns.values())

    def predict(self, sample: Sample) -> Floats:
        """Estimates for new units. Outside the fitted ages they are those at the nearer end."""
        return self.predict_columns(sample, 1.0)["estimate"]

    def columns(self, alpha: float) -> dict[str, np.ndarray]:
        """The estimates and their posterior standard deviations."""
        return {"estimate": self.estimates, "sd": self.sd}

    def predict_columns(self, sample: Sample, alpha: float) -> dict[str, np.ndarray]:
        """The same columns for new units."""
        _check_rows(ProductLimit(), sample)
        return _read(
            self.family, self.bounds, self.fleet.grid, self.curves, self.spreads, sample, 0
        )

    def settings(self) -> dict[str, float]:
        """How flexible a fit the data chose."""
        return dict(self.facts)

    def survival(self, times: Floats) -> Floats:
        """The smoothed curve. Past the data it is that of one unit with the fleet's last hazard."""
        return np.exp(-self.fleet.up_to(times)).ravel()

    def hazards(self, new_units: Sample | None = None) -> FleetHazards:
        """The fleet's curve, for the running units or for new ones."""
        return FleetHazards(self.fleet, self.sample if new_units is None else new_units)


def _read(
    family: ExponentialFamily,
    bounds: Bounds,
    grid: Grid,
    curves: Floats,
    spreads: Floats,
    sample: Sample,
    replicate: Ints | int,
) -> dict[str, np.ndarray]:
    """Each unit's columns, from the curves of a replicate."""
    tables, x = [curves, np.broadcast_to(spreads, curves.shape)], family.statistic(sample.time)
    link, sd = grid.read(tables, 2 * replicate + sample.failed, x)
    estimates = family.from_link(link)
    if bounds is not None:
        estimates, sd = estimates.clip(*bounds), np.minimum(sd, (bounds[1] - bounds[0]) / 2)
    if sample.unit is not None:
        rows = one_of_each(sample.unit, sample.n_units)
        estimates, sd = estimates[rows], sd[rows]
    return {"estimate": estimates, "sd": sd}
