"""One unit's hazard on the scale of the statistic, and the parameter that a hazard points to."""

import numpy as np
from scipy import optimize, special
from scipy.optimize import elementwise

from compound_survival.arrays import Floats, log
from compound_survival.families import ExponentialFamily, HazardFamily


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
    family: ExponentialFamily, edges: Floats, at_risk: Floats, failures: float, guess: Floats
) -> Floats:
    """The η under which those at risk between the edges expect so many failures."""
    start = family.to_link(family.from_natural(guess))
    # A step of 1 in these units changes the hazard about e-fold, whatever the unit of time.
    unit = 1.0 if family.link != "identity" else family.from_natural(1 / np.diff(edges[[0, -1]]))[0]

    def natural(step: float) -> Floats:
        return family.to_natural(family.from_link(start + unit * step))

    def excess(step: float) -> float:
        expected = special.logsumexp(log_increments(family, edges, natural(step)), b=at_risk)
        return float(expected - np.log(failures))

    with np.errstate(all="ignore"):
        found = elementwise.bracket_root(np.vectorize(excess), -1.0, 1.0, maxiter=60)
        return natural(optimize.brentq(excess, *found.bracket)) if found.success else guess
