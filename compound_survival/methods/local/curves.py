"""From the smoothed fleet to a rule's two curves, monotone as those of every Bayes rule are."""

from functools import cached_property

import numpy as np
from scipy import optimize

from compound_survival.arrays import Floats
from compound_survival.families import ExponentialFamily, HazardFamily
from compound_survival.methods.local.cells import SIZE, Cells
from compound_survival.methods.local.hazards import log_hazard, matching
from compound_survival.methods.local.smoothing import Smooth, Smoother

# The ceiling is taken where these shares of the failures are still to come.
_LATER_SHARES = np.array([0.701, 0.301, 0.051])


class Shaper:
    """Gives a smooth fit the shape of a Bayes rule.

    Attributes
    ----------
    last
        The η whose hazard is the fleet's at the end of follow-up.
    """

    def __init__(self, cells: Cells, family: ExponentialFamily, smoother: Smoother) -> None:
        self._cells, self._family, self._pooled = cells, family, smoother.pooled
        self.last = _last(cells, family, smoother)

    def curves(self, smooth: Smooth) -> tuple[Floats, Floats]:
        """The η of a censored and of a failed unit at each cell's middle."""
        cells = self._cells
        exposure = cells.at_risk * cells.widths
        expected = exposure * smooth.hazard
        if isinstance(self._family, HazardFamily):
            return _rising(-smooth.hazard, exposure), _rising(smooth.eta, expected)
        eta = _rising(np.append(smooth.eta, self.last), np.append(expected, cells.at_risk[-1]))
        eta = eta.clip(np.minimum(cells.worst, self._pooled), self._ceiling)
        # A survivor's η is the mean of those that it would get at the ages where it may yet fail.
        ahead = _survivors(self._family, cells.middles[-1], eta[-1], eta[-2])
        censored, halves = np.empty(SIZE), np.exp(-smooth.hazard * cells.widths / 2)
        for k in reversed(range(SIZE)):
            censored[k] = eta[k] + halves[k] * (ahead - eta[k])
            ahead = eta[k] + halves[k] * (censored[k] - eta[k])
        return censored, eta[:-1]

    @cached_property
    def _ceiling(self) -> Floats:
        """A failure's η is at most the one that fits all later ages, in any mixture.

        A density's slope can break this where the data spread less than the family allows.
        """
        cells = self._cells
        later = np.cumsum(cells.failures[::-1])[::-1]
        checks = np.unique((later >= later[0] * _LATER_SHARES[:, None]).sum(axis=1) - 1)
        fits = [
            matching(
                self._family, cells.edges[k:], cells.at_risk[k:], float(later[k]), self._pooled
            )
            for k in checks
        ]
        limits = np.maximum.accumulate([self._pooled, *fits, self.last])[1:]
        return np.asarray(limits[np.searchsorted(checks, np.arange(SIZE + 1))])


def _last(cells: Cells, family: ExponentialFamily, smoother: Smoother) -> Floats:
    """The η of the fleet's last hazard.

    A density gives a hazard only through the product-limit curve, whose far end is noise. So η is
    matched while enough units remain, and then moves as a failure's η does.
    """
    hazard, eta = smoother.full
    most = cells.at_risk.max()
    k = np.flatnonzero(cells.at_risk >= min(2 * np.sqrt(most), most / 2))[-1]
    if isinstance(family, HazardFamily) or (family.link == "log" and eta[[k, -1]].max() >= 0):
        k = SIZE - 1
    step = hazard[k] * cells.widths[k]
    matched = matching(family, cells.edges[k : k + 2], np.ones(1), step, smoother.pooled)
    if eta[-1] <= eta[k]:
        return matched
    link = family.to_link(family.from_natural(np.array([matched, eta[k], eta[-1]])))
    return family.to_natural(family.from_link(link[0] + link[2] - link[1]))


def _rising(values: Floats, weights: Floats) -> Floats:
    positive = np.maximum(weights / weights.max(), 1e-12)
    return np.asarray(optimize.isotonic_regression(values, weights=positive).x)


def _survivors(family: ExponentialFamily, x: Floats, matched: Floats, failed: Floats) -> Floats:
    """The mean η of the units that outlive x, from the η that matches their hazard and a failure's.

    Both fall short of the mean by multiples of the survivors' variance. To second order, the first
    gap is ρ = h·h″/2h′² times the second, with derivatives in η.
    """
    step = 0.01 * (-matched if family.link == "log" else np.exp(log_hazard(family, x, matched)))
    below, at, above = log_hazard(family, x, matched + step * np.array([-1.0, 0.0, 1.0]))
    with np.errstate(all="ignore"):
        rho = np.nan_to_num(0.5 + 2 * (below - 2 * at + above) / (above - below) ** 2).clip(0, 0.5)
    near, far = family.to_link(family.from_natural(np.array([matched, failed])))
    return family.to_natural(family.from_link(near + rho / (1 - rho) * (near - far)))
