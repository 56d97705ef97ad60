"""The nonparametric maximum likelihood estimate of a prior, by constrained Newton steps."""

import numpy as np
from scipy import optimize

from compound_survival.arrays import TINY, Floats

_STEPS = 300


def solve_npmle(table: Floats, weights: Floats, tolerance: float = 1e-6) -> tuple[Floats, float]:
    """The best masses, and a bound on how far their log-likelihood is from the maximum.

    Parameters
    ----------
    table
        Likelihoods, as classes × grid points.
    weights
        Negative weights divide, as selection by entry does. The problem is then not concave, and
        the bound is on the gain from the next step only.
    tolerance
        The bound at which to stop.
    """
    real, size = weights > 0, table.shape[1]
    likelihood, counts = table[real], weights[real]
    divisors, entered = table[weights < 0], -weights[weights < 0]
    total, masses = counts.sum(), np.full(size, 1 / size)

    def cost_of(masses: Floats) -> Floats:
        # A divisor's −log is convex, so its tangent is a lower bound, and every step gains.
        tangent = entered / np.maximum(divisors @ masses, TINY) @ divisors
        return np.asarray(tangent + (total - entered.sum()))

    for _ in range(20):
        masses *= counts / (likelihood @ masses) @ likelihood / cost_of(masses)
        masses /= masses.sum()
    support, gap = _peaks(masses), np.inf
    for _ in range(_STEPS * (1 + 10 * bool(len(entered)))):
        cost, marginal = np.maximum(cost_of(masses), TINY), likelihood @ masses
        gradient = counts / marginal @ likelihood / cost
        if (gap := total * float(np.log(gradient.max()))) < tolerance:
            break
        support |= _peaks(gradient) & (gradient > 1)
        # In shares of the cost, the masses of the tangent problem lie on a plain simplex.
        ratios = likelihood[:, support] * (total / cost[support]) / marginal[:, None]
        shares = _best_shares(ratios, counts / total)
        proposal = np.zeros(size)
        proposal[support] = shares * total / cost[support]
        change, step = ratios @ shares - 1, 1.0
        gain = counts @ change
        while (
            step > 1e-10 and counts @ np.log(np.maximum(1 + step * change, TINY)) < step * gain / 3
        ):
            step /= 2
        if gain <= 0 or step <= 1e-10:
            if support.all():
                break
            support[:] = True
            continue
        masses = masses + step * (proposal - masses)
        masses /= masses.sum()
        support = (proposal > 0) | (_peaks(masses) & (masses > 1e-9))
    return masses, max(gap, 0.0)


def _peaks(values: Floats) -> np.ndarray:
    padded = np.pad(values, 1)
    return np.asarray((values >= padded[:-2]) & (values > padded[2:]))


def _best_shares(ratios: Floats, weights: Floats) -> Floats:
    """Minimise the quadratic model Σ w·(ratios·p − 2)² over the simplex.

    A row of ones makes non-negative least squares give a multiple of the answer.
    """
    system = np.vstack([(ratios - 2) * np.sqrt(weights)[:, None], np.ones(ratios.shape[1])])
    norms = np.linalg.norm(system, axis=0)
    target = np.append(np.zeros(len(ratios)), 1.0)
    shares = optimize.nnls(system / norms, target, maxiter=50 * len(norms))[0] / norms
    return np.asarray(shares / shares.sum())
