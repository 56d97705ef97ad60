"""The fleet's hazard and a failure's η in each cell, averaged over the local models."""

from typing import NamedTuple

import numpy as np
from scipy import special

from compound_survival.arrays import Floats, log
from compound_survival.families import ExponentialFamily, HazardFamily
from compound_survival.methods.local.cells import SIZE, Cells
from compound_survival.methods.local.hazards import matching
from compound_survival.methods.local.models import Models, candidates
from compound_survival.methods.local.regression import LocalFits, fit_locally

_NEGLIGIBLE = 1e-10  # Models with less weight are not refitted.


class Smooth(NamedTuple):
    """At each cell's middle: the fleet's hazard, and the η of a failure there."""

    hazard: Floats
    eta: Floats


class Smoother:
    """Local fits to the cells, weighted by their odds and their penalised likelihood.

    Attributes
    ----------
    pooled
        The one η under which the fleet expects as many failures as it had.
    full
        The average fit to all the units.
    pooled_weight, degrees_of_freedom
        The pooled fit's share of the average, and the effective number of parameters.
    """

    def __init__(self, cells: Cells, family: ExponentialFamily) -> None:
        self._cells, self._of_hazard = cells, isinstance(family, HazardFamily)
        failures, at_risk = cells.failures, cells.at_risk
        self.pooled = matching(family, cells.edges, at_risk, failures.sum(), cells.typical)
        self._models = candidates(cells, family, self.pooled)
        fits = self._fit(failures, at_risk)
        freedom = fits.influence @ failures
        likelihood = fits.level @ failures - np.exp(fits.level) @ at_risk
        weights = special.softmax(likelihood - freedom + np.log(self._models.odds))
        self.pooled_weight, self.degrees_of_freedom = float(weights[0]), float(weights @ freedom)
        kept = weights > _NEGLIGIBLE
        self._weights = weights[kept] / weights[kept].sum()
        self._models = Models(*(field[kept] for field in self._models))
        # Local fits need not add up, so scale them to expect as many failures as there were.
        self._factor = failures.sum() / (self._weights @ np.exp(fits.level[kept]) @ at_risk)
        self.full = self._average(LocalFits(*(field[kept] for field in fits)))

    def without_own(self, failed: bool) -> Smooth:
        """In each cell, the fit without one unit of this status that leaves there."""
        occupied = np.flatnonzero(self._cells.exits[int(failed)])
        if not len(occupied):
            return self.full
        refit = self._average(self._fit(*self._cells.without_own(failed)))

        def filled(change: Floats) -> Floats:
            # Rows are read off between middles, so empty cells follow their neighbours.
            return np.interp(np.arange(SIZE), occupied, change[occupied])

        hazard, eta = self.full
        return Smooth(hazard * filled(refit.hazard / hazard), eta + filled(refit.eta - eta))

    def _fit(self, failures: Floats, at_risk: Floats) -> LocalFits:
        """Every model's fits, whose level is the log of a cell's cumulative hazard."""
        models = self._models
        # A density is a hazard times the product-limit curve.
        survival = 0.0 if self._of_hazard else _log_survival(failures, at_risk)
        base = models.log_base[:, None] - np.broadcast_to(survival, (SIZE, SIZE))
        exposure = base + log(at_risk)
        fits = fit_locally(models.log_kernel, models.features, models.ridge, failures, exposure)
        return fits._replace(level=(fits.level + base.diagonal(0, 1, 2)).clip(-100, 50))

    def _average(self, fits: LocalFits) -> Smooth:
        hazard = self._factor * self._weights @ np.exp(fits.level) / self._cells.widths
        slope = self._weights @ (self._models.drift + self._models.gain * fits.slope)
        return Smooth(hazard, slope - hazard if self._of_hazard else slope)


def _log_survival(failures: Floats, at_risk: Floats) -> Floats:
    """The logarithm of the product-limit curve's mean over each cell."""
    # Half a unit more at risk keeps a lone early entrant's failure from ending the curve.
    steps = failures / (at_risk + 0.5)
    return np.asarray(steps - np.cumsum(steps, axis=-1) + np.log(special.exprel(-steps)))
