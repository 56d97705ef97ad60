"""The rules to beat, written without the package. Each maps events and exposures to rates."""

import numpy as np
from scipy import optimize, special


def pooled(events: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """One rate for all."""
    return np.full(len(events), events.sum() / exposure.sum())


def gamma_frailty(events: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Posterior means under the gamma prior of greatest likelihood."""
    rate = events.sum() / exposure.sum()
    # Γ(1/v + d)/Γ(1/v)·v^d is the product of 1 + kv over k < d, which stays exact as v → 0.
    k = np.arange(events.max())
    more_than_k = (events[:, None] > k).sum(axis=0)

    def best_mean(variance: float) -> float:
        def score(mean: float) -> float:
            return np.sum((events - mean * exposure) / (1 + variance * mean * exposure))

        return optimize.brentq(score, 1e-6 * rate, 1e12 * rate, xtol=1e-12 * rate)

    def loss(log_variance: float) -> float:
        variance = np.exp(log_variance)
        mean = best_mean(variance)
        spread = (1 / variance + events) @ np.log1p(variance * mean * exposure)
        return spread - more_than_k @ np.log1p(k * variance) - events.sum() * np.log(mean)

    best = optimize.minimize_scalar(loss, bounds=(-20, 6), options={"xatol": 1e-7})
    variance = np.exp(best.x)
    mean = best_mean(variance)
    return mean * (1 + variance * events) / (1 + variance * mean * exposure)


def npmle_prior(likelihood: np.ndarray, tolerance: float = 1e-7) -> np.ndarray:
    """The masses of greatest likelihood, given a table of units × rates, by constrained Newton.

    It stops when no rate has a mean likelihood ratio above 1 + tolerance, which puts the
    log-likelihood within n × tolerance of its maximum.
    """
    n, size = likelihood.shape
    masses = np.full(size, 1 / size)
    support = np.arange(size) % 20 == 0
    for _ in range(500):
        marginal = likelihood @ masses
        gradient = (1 / marginal) @ likelihood / n
        if gradient.max() < 1 + tolerance:
            return masses
        padded = np.pad(gradient, 1)
        support |= (gradient >= padded[:-2]) & (gradient >= padded[2:])
        # The quadratic model is |(ratios − 2)·m|² on the simplex. Adding a row of ones gives the
        # same direction from a problem that only needs m ≥ 0.
        ratios = likelihood[:, support] / marginal[:, None]
        system = np.vstack([(ratios - 2) / np.sqrt(n), np.ones(support.sum())])
        solution = optimize.nnls(system, np.arange(n + 1) == n, maxiter=10_000)[0]
        proposal = np.zeros(size)
        proposal[support] = solution / solution.sum()
        change, step = likelihood @ proposal / marginal - 1, 1.0
        while step > 1e-9 and special.log1p(step * change).sum() < step * change.sum() / 3:
            step /= 2
        masses += step * (proposal - masses)
        support = (proposal > 0) | (masses > 1e-2 / np.sqrt(size))
    raise RuntimeError("The NPMLE did not converge.")


def npmle(events: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Posterior means under the NPMLE on 300 log-spaced rates within 32 times the pooled rate."""
    rates = events.sum() / exposure.sum() * np.geomspace(1 / 32, 32, 300)
    table = np.outer(events, np.log(rates)) - np.outer(exposure, rates)
    likelihood = np.exp(np.maximum(table - table.max(axis=1, keepdims=True), -200))
    masses = npmle_prior(likelihood)
    return likelihood @ (masses * rates) / (likelihood @ masses)


PEERS = {"pooled": pooled, "gamma frailty": gamma_frailty, "NPMLE": npmle}


def surpyval_gamma_frailty(failed: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """What `gamma_frailty` stands in for: the rates of surpyval's fit, one lifetime a unit."""
    from surpyval import ExponentialFrailty

    model = ExponentialFrailty.fit(durations, c=1 - failed, groups=np.arange(len(failed)))
    return model.dist_params[0] * np.array([model.frailties[str(i)] for i in range(len(failed))])
