"""The fleet's hazard and density, averaged over local models, with and without each unit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import integrate, special

from compound_survival.arrays import Floats, Ints, log
from compound_survival.families import ExponentialFamily, HazardFamily
from compound_survival.product_limit.local.cells import SIZE, Cells
from compound_survival.product_limit.local.hazards import (
    log_hazard,
    log_increments,
    log_masses,
    matching,
)
from compound_survival.product_limit.local.models import candidates
from compound_survival.product_limit.local.poisson import Fits, Regressions
from compound_survival.product_limit.risk import RiskTable

_NEGLIGIBLE = 1e-4  # Models with less weight are left out, which saves refitting them.
_WIDEST_GAP = 1.0  # In log hazard. Where no unit fails, a loose model's falls without bound.
_STEP = 1e-4  # Of the age, in the differences that give the family's own derivatives.


@dataclass(frozen=True, eq=False)
class LocalFit:
    """Local fits to the `Cells`, weighted by their odds and their penalised likelihood.

    Arrays have the cells' replicates on their first axis. All are on the scale of the family's
    statistic x, whose density in the fleet is f(x)·u(x), for the family's carrier u.

    Attributes
    ----------
    hazard, slope
        In each cell: the mean hazard, and f′/f at its middle.
    pooled
        The one η under which the fleet expects as many failures as it had.
    pooled_weight
        The pooled fit's share of the average.
    errors
        Anything × cells: a factor of the covariance of the log hazard. It is the jackknife's plus,
        for the bias of smoothing, the spread of the models that the data alone would support.
    degrees_of_freedom
        The effective number of parameters in the fit to all the rows.
    """

    family: ExponentialFamily
    cells: Cells
    hazard: Floats
    slope: Floats
    pooled: Floats
    pooled_weight: Floats
    errors: Floats
    degrees_of_freedom: float

    @classmethod
    def of(cls, table: RiskTable, family: ExponentialFamily) -> Self:
        """Smooth a table's risk sets."""
        cells, of_hazard = Cells.of(table, family), isinstance(family, HazardFamily)
        grid, failures, at_risk = cells.grid, cells.failures, cells.at_risk
        pooled = matching(family, grid.edges, at_risk, failures.sum(axis=1), grid.typical)
        models = candidates(cells, family, pooled[0])
        # A density is a hazard times the product-limit curve.
        log_survival = 0 * at_risk if of_hazard else _log_survival(failures, at_risk)
        base = models.log_base - log_survival[0]
        regressions = Regressions(*models[:3], failures[0], base + log(at_risk[0]))

        whole = Fits(*(values[..., None] for values in regressions.fits))
        whole = whole._replace(level=_bounded(whole.level + base[..., None]))
        weights = _weights(cells, whole, models.odds)[:, 0]
        freedom = float(weights @ whole.influence[..., 0] @ failures[0])
        kept = np.append(True, weights[1:] > _NEGLIGIBLE)

        # A replicate has its own pooled η, and to change η is to tilt the base by exp(ηx).
        shift = models.is_pooled[kept, None] * (pooled - pooled[0])
        tilt = shift[..., None] * (grid.middles - np.average(grid.middles, weights=failures[0]))
        change = _bounded(tilt + log_survival[0] - log_survival)
        ratio = np.exp(change) * (at_risk / np.where(at_risk[0] > 0, at_risk[0], np.inf))
        level, slope, influence = regressions.refits(kept, failures, ratio)
        level = _bounded(level + base[kept, :, None] + change.transpose(0, 2, 1))
        slope = models.drift[kept, :, None] + shift[:, None] + models.gain[kept, :, None] * slope
        refits = Fits(level, slope, influence)
        weights = _weights(cells, refits, models.odds[kept])
        hazard, slope = _average(cells, refits, weights)
        if of_hazard:
            slope -= hazard

        gaps = whole.level[..., 0] - np.log(hazard[0] * grid.widths)
        spread = np.sqrt(_weights(cells, whole, 1.0)) * gaps.clip(-_WIDEST_GAP, _WIDEST_GAP)
        errors = np.vstack([cells.errors(np.log(hazard)), spread])
        return cls(family, cells, hazard, slope, pooled, weights[0], errors, freedom)

    def log_likelihood(self, slope: Floats) -> Floats:
        """Up to a constant, that of a density whose f′/f is given, as … × replicates × cells."""
        cells, grid, pooled = self.cells, self.cells.grid, self.pooled[0]
        base = log_masses(self.family, grid.edges, pooled) + log(cells.at_risk)
        tilt = integrate.cumulative_trapezoid(slope - pooled, grid.middles, initial=0)
        total = special.logsumexp(base - _log_survival(cells.failures, cells.at_risk) + tilt, -1)
        return np.asarray(np.vecdot(tilt, cells.failures) - cells.failures.sum(axis=1) * total)

    def at(self, ages: Floats, replicate: Ints | int, derivative: int, hazard: bool) -> Floats:
        """A replicate's density or hazard in age, or a derivative; NaN outside the ages seen."""
        family, grid, pooled = self.family, self.cells.grid, self.pooled[0]
        steps, slopes = self.hazard * grid.widths, grid.extended(self.slope)
        # Within a cell, the hazard keeps the pooled fit's shape.
        ratios = grid.extended(np.log(steps) - log_increments(family, grid.edges, pooled))
        step = _STEP * (np.full(len(ages), grid.spread) if family.negative else ages)

        def slope_of(function: Callable[[Floats], Floats], t: Floats) -> Floats:
            change = function(t + step) - function(t - step)
            return np.asarray(np.where(change == 0, 0, change / (2 * step)))

        def own_shape(t: Floats) -> Floats:
            return family.log_carrier(family.statistic(t)) + family.log_slope(t)

        def density_slope(t: Floats) -> Floats:
            """The derivative of the logarithm of the density in age."""
            eta = grid.read([slopes], replicate, family.statistic(t))[0]
            return eta * np.exp(family.log_slope(t)) + slope_of(own_shape, t)

        with np.errstate(all="ignore"):
            x = family.statistic(ages)
            logs = grid.read([ratios], replicate, x)[0] + log_hazard(family, x, pooled)
            rate = np.exp(logs + family.log_slope(ages))
            values = rate if hazard else rate * np.exp(-grid.accumulated(steps, replicate, x))
            if derivative:
                slope = density_slope(ages) + hazard * rate
            if derivative == 1:
                values = values * slope
            elif derivative == 2:
                values = values * (slope * (slope + hazard * rate) + slope_of(density_slope, ages))
        return np.where((grid.edges[0] <= x) & (x <= grid.edges[-1]), values, np.nan)


def _weights(cells: Cells, fits: Fits, odds: Floats | float) -> Floats:
    """Models × the leading replicates. A level is the log of the cumulative hazard in a cell."""
    failures, at_risk = (
        table[: fits.level.shape[-1]].T for table in (cells.failures, cells.at_risk)
    )
    scores = failures * (fits.level - fits.influence) - at_risk * np.exp(fits.level)
    return np.asarray(special.softmax(scores.sum(axis=1) + log(odds).reshape(-1, 1), axis=0))


def _average(cells: Cells, fits: Fits, weights: Floats) -> tuple[Floats, Floats]:
    """The models' mean hazard and slope, each as replicates × cells."""
    steps, slope = (np.einsum("mr,mcr->rc", weights, t) for t in (np.exp(fits.level), fits.slope))
    # Local fits need not add up, so scale them to expect as many failures as there were.
    steps *= (cells.failures.sum(axis=1) / np.vecdot(steps, cells.at_risk))[:, None]
    # A replicate that ends sooner says nothing of later cells.
    seen = np.minimum(np.arange(SIZE), cells.last[:, None])
    return np.take_along_axis(steps / cells.grid.widths, seen, 1), np.take_along_axis(
        slope, seen, 1
    )


def _bounded(logs: Floats) -> Floats:
    return logs.clip(-100, 50)


def _log_survival(failures: Floats, at_risk: Floats) -> Floats:
    """The logarithm of the product-limit curve's mean over each cell."""
    # Half a unit more at risk keeps a lone early entrant's failure from ending the curve.
    steps = failures / (at_risk + 0.5)
    return np.asarray(steps - np.cumsum(steps, axis=-1) + np.log(special.exprel(-steps)))
