"""From the smoothed fleet to a rule's two curves, monotone as those of every Bayes rule are."""

import numpy as np
from scipy import optimize

from compound_survival.arrays import Floats
from compound_survival.families import ExponentialFamily, HazardFamily
from compound_survival.product_limit.local import LocalFit
from compound_survival.product_limit.local.cells import SIZE
from compound_survival.product_limit.local.hazards import log_hazard, matching

# The ceiling is taken where these shares of the failures are still to come.
_LATER_SHARES = np.array([0.701, 0.301, 0.051])


def posterior_means(fit: LocalFit, last: Floats) -> Floats:
    """Replicates × statuses × cells: the η of a censored and of a failed unit at each middle."""
    cells, grid = fit.cells, fit.cells.grid
    exposure = cells.at_risk * grid.widths
    expected = exposure * fit.hazard
    if isinstance(fit.family, HazardFamily):
        censored, failed = rising(-fit.hazard, exposure), rising(fit.slope, expected)
    else:
        at_end = np.take_along_axis(cells.at_risk, cells.last[:, None], 1)
        eta = rising(np.column_stack([fit.slope, last]), np.hstack([expected, at_end]))
        eta = eta.clip(np.minimum(cells.worst, fit.pooled[:, None]), _ceiling(fit, last))
        failed, beyond = eta[:, :-1], _survivors(fit.family, grid.middles[-1], *eta.T[[-1, -2]])
        censored = ahead(fit, failed, beyond)
    # A failure is never better news than survival to the same age.
    return np.stack([censored, np.minimum(failed, censored)], axis=1)


def ahead(fit: LocalFit, values: Floats, beyond: Floats) -> Floats:
    """For a survivor at each middle, the mean of a value over the ages where it may yet fail.

    `values` has the leading replicates × cells, and `beyond` their means past the data.
    """
    some, means = slice(len(values)), np.empty_like(values)
    seen = np.arange(SIZE) <= fit.cells.last[some, None]
    halves = np.exp(-fit.hazard[some] * seen * fit.cells.grid.widths / 2)
    for k in reversed(range(SIZE)):
        means[:, k] = values[:, k] + halves[:, k] * (beyond - values[:, k])
        beyond = values[:, k] + halves[:, k] * (means[:, k] - values[:, k])
    return means


def last_parameter(fit: LocalFit) -> Floats:
    """For each replicate, the η of the fleet's last hazard.

    A density gives a hazard only through the product-limit curve, whose far end is noise. So η is
    matched while enough units remain, and then moves as a failure's η does.
    """
    family, grid, at_risk, eta = fit.family, fit.cells.grid, fit.cells.at_risk[0], fit.slope
    if isinstance(family, HazardFamily):
        return -fit.hazard[:, -1]
    k = np.flatnonzero(at_risk >= min(2 * np.sqrt(at_risk.max()), at_risk.max() / 2))[-1]
    if family.link == "log" and eta[0, [k, -1]].max() >= 0:
        k = SIZE - 1
    steps = fit.hazard[:, k] * grid.widths[k]
    matched = matching(family, grid.edges[k : k + 2], np.ones((len(eta), 1)), steps, fit.pooled[0])
    with np.errstate(invalid="ignore"):
        link = family.to_link(family.from_natural(np.stack([matched, eta[:, k], eta[:, -1]])))
        moved = family.to_natural(family.from_link(link[0] + link[2] - link[1]))
    return np.fmax(matched, moved)


def rising(values: Floats, weights: Floats) -> Floats:
    """The isotonic regression of each row."""
    values, weights = values.copy(), np.maximum(weights / weights.max(), 1e-12)
    for row in np.flatnonzero((np.diff(values) < 0).any(axis=1)):
        values[row] = optimize.isotonic_regression(values[row], weights=weights[row]).x
    return values


def _ceiling(fit: LocalFit, last: Floats) -> Floats:
    """A failure's η is at most the one that fits all later ages, in any mixture.

    A density's slope can break this where the data spread less than the family allows.
    """
    cells, pooled = fit.cells, fit.pooled
    later = np.cumsum(cells.failures[:, ::-1], axis=1)[:, ::-1]
    checks = np.unique((later[0] >= later[0, 0] * _LATER_SHARES[:, None]).sum(axis=1) - 1)
    fits = [
        matching(fit.family, cells.grid.edges[k:], cells.at_risk[:, k:], later[:, k], pooled[0])
        for k in checks
    ]
    limits = np.maximum.accumulate([pooled, *fits, last])[1:]
    return np.asarray(limits[np.searchsorted(checks, np.arange(SIZE + 1))].T)


def _survivors(family: ExponentialFamily, x: Floats, matched: Floats, failed: Floats) -> Floats:
    """The mean η of the units that outlive x, from the η that matches their hazard and a failure's.

    Both fall short of the mean by multiples of the survivors' variance. To second order, the first
    gap is ρ = h·h″/2h′² times the second, with derivatives in η.
    """
    eta = matched[0]
    step = 0.01 * (-eta if family.link == "log" else np.exp(log_hazard(family, x, eta)))
    below, at, above = log_hazard(family, x, eta + step * np.array([-1.0, 0.0, 1.0]))
    with np.errstate(all="ignore"):
        rho = np.nan_to_num(0.5 + 2 * (below - 2 * at + above) / (above - below) ** 2).clip(0, 0.5)
    near, far = family.to_link(family.from_natural(np.array([matched, failed])))
    return family.to_natural(family.from_link(near + rho / (1 - rho) * (near - far)))
