"""One unit's hazard on the scale of the statistic, and the parameter that a hazard points to."""

import numpy as np
from scipy import optimize, special

from compound_survival.arrays import Floats, log
from compound_survival.families import ExponentialFamily, HazardFamily

_STEP = 1e-3  # Of the differences that stand for a derivative.


def log_hazard(family: ExponentialFamily, x: Floats, eta: Floats) -> Floats:
    """The logarithm of the hazard at x."""
    if isinstance(family, HazardFamily):  # The general form cancels once ηx is huge.
        return log(-eta) + np.zeros(np.shape(x))
    return eta * x + family.log_carrier(x) - family.log_tail(x, eta)


def log_increments(family: ExponentialFamily, edges: Floats, eta: Floats) -> Floats:
    """The logarithm of the cumulative hazard between each edge and the next."""
    steps = -np.diff(family.log_tail(edges, eta))
    # Small differences are lost to rounding, and there the midpoint rule takes over.
    midpoint = log_hazard(family, (edges[1:] + edges[:-1]) / 2, eta) + np.log(np.diff(edges))
    return np.where(steps > 1e-6, np.log(np.maximum(steps, 1e-6)), midpoint)


def log_masses(family: ExponentialFamily, edges: Floats, eta: Floats) -> Floats:
    """The logarithm of the chance of failing between each edge and the next, up to a constant."""
    steps = log_increments(family, edges, eta)
    return family.log_tail(edges[:-1], eta) + steps + log(special.exprel(-np.exp(steps)))


def matching(
    family: ExponentialFamily, edges: Floats, at_risk: Floats, failures: Floats, guess: Floats
) -> Floats:
    """For each replicate, the η under which those at risk between the edges expect its failures.

    The first is solved for, and the others, which differ by one unit, are a Newton step from it.
    """
    start = family.to_link(family.from_natural(guess))
    # A step of 1 in these units changes the hazard about e-fold, whatever the unit of time.
    unit = 1.0 if family.link != "identity" else family.from_natural(1 / np.diff(edges[[0, -1]]))[0]

    def natural(step: Floats | float) -> Floats:
        return family.to_natural(family.from_link(start + unit * step))

    def excess(step: float, some: slice) -> Floats:
        logs = log_increments(family, edges, natural(step)) + log(at_risk[some])
        return np.asarray(np.logaddexp.reduce(logs, axis=1) - np.log(failures[some]))

    def first(step: float) -> float:
        return float(excess(step, slice(1))[0])

    with np.errstate(all="ignore"):
        reach = next((r for r in 2.0 ** np.arange(60) if first(-r) * first(r) <= 0), None)
        if reach is None:
            return np.full(len(failures), guess)
        root = optimize.brentq(first, -reach, reach)
        here, near = (excess(root + step, slice(None)) for step in (0, _STEP))
        steps = _STEP * here / (here - near)
    return natural(root + np.where(np.isfinite(steps), steps, 0))
