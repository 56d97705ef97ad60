"""From the smoothed fleet to a rule's two curves, monotone as those of every Bayes rule are."""

import numpy as np
from scipy import optimize

from compound_survival.arrays import Floats
from compound_survival.families import ExponentialFamily, HazardFamily
from compound_survival.methods.local.cells import SIZE, Cells
from compound_survival.methods.local.hazards import log_hazard
from compound_survival.methods.local.smoothing import Smooth


def monotone_curves(
    cells: Cells, family: ExponentialFamily, smooth: Smooth, last: Floats
) -> tuple[Floats, Floats]:
    """The η of a censored and of a failed unit at each cell's middle.

    `last` is the η whose hazard is the fleet's at the end of follow-up.
    """
    exposure = cells.at_risk * cells.widths
    expected = exposure * smooth.hazard
    if isinstance(family, HazardFamily):
        return _rising(-smooth.hazard, exposure), _rising(smooth.eta, expected)
    eta = _rising(np.append(smooth.eta, last), np.append(expected, cells.at_risk[-1]))
    if family.link == "log":
        eta = np.minimum(eta, last / 10)  # A rate stays positive.
    # A survivor's η is the mean of those that it would get at the ages where it may yet fail.
    ahead = _survivors(family, cells.middles[-1], eta[-1], eta[-2])
    censored, halves = np.empty(SIZE), np.exp(-smooth.hazard * cells.widths / 2)
    for k in reversed(range(SIZE)):
        censored[k] = eta[k] + halves[k] * (ahead - eta[k])
        ahead = eta[k] + halves[k] * (censored[k] - eta[k])
    return censored, eta[:-1]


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
