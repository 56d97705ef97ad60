"""Sequential Monte Carlo, for several models side by side."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from compound_survival.arrays import Bools, Floats
from compound_survival.inference.tuning import CHAINS, KEPT_SHARE

_ACCEPTANCE = 0.4  # The share of proposals that the stride is steered to.
_INFLATION = 1.3  # Of the covariance, which few states underrate.
_RISES = np.geomspace(1, 1e-9, 61)


class Sampled(NamedTuple):
    """Posterior draws, as models × draws × dimensions, and each model's log evidence."""

    draws: Floats
    log_evidence: Floats


def sample_models(log_likelihood: Callable[[Floats], Floats], used: Bools, moves: int) -> Sampled:
    """Sample posteriors whose priors are standard normal, with a fixed seed.

    The likelihood is switched on by degrees. At each stage, chains start from a resample of all
    the states that the last stage visited, and take Crank-Nicolson steps around a normal fitted
    to those states. The models share their random numbers, so that like models err alike.

    Parameters
    ----------
    log_likelihood
        Maps models × chains × dimensions to models × chains.
    used
        Which dimensions each model has.
    moves
        How many steps each chain takes at each stage.
    """
    rng, (models, size) = np.random.default_rng(1989), used.shape
    each = np.arange(models)[:, None]
    states = rng.standard_normal((moves * CHAINS, size)) * used[:, None]
    values = np.hstack([log_likelihood(part) for part in np.split(states, moves, axis=1)])
    heat, log_evidence, stride = np.zeros(models), np.zeros(models), np.full(models, 0.7)
    while True:
        rise = _largest_rise(values, 1 - heat)
        heat = np.where(rise == 1 - heat, 1.0, heat + rise)
        top = values.max(axis=1)
        weights = np.exp(rise[:, None] * (values - top[:, None]))
        log_evidence += rise * top + np.log(weights.mean(axis=1))
        weights /= weights.sum(axis=1, keepdims=True)
        mean, root = _fit_normal(states, weights, used)
        picks = np.array([resample(row, CHAINS) for row in weights])
        z, value = states[each, picks], values[each, picks]
        white = (z - mean) @ np.linalg.inv(root).mT
        visited, done = [], bool(heat.min() == 1)
        for _ in range(moves + 2 * done):
            # Steps of mixed length serve both the bulk and narrow ridges.
            lengths = _in_pairs(rng.lognormal(0, 0.7, (CHAINS // 2, 1)), 1)
            step = np.minimum(stride[:, None, None] * lengths, 1)
            noise = _in_pairs(rng.standard_normal((CHAINS // 2, size)), -1) * used[:, None]
            new_white = np.sqrt(1 - step**2) * white + step * noise
            new_z = mean + new_white @ root.mT
            new_value = log_likelihood(new_z)
            odds = ((z**2 - white**2 - new_z**2 + new_white**2).sum(axis=2)) / 2
            odds += heat[:, None] * (new_value - value)
            moved = odds > -rng.standard_exponential(CHAINS)
            z = np.where(moved[..., None], new_z, z)
            white = np.where(moved[..., None], new_white, white)
            value = np.where(moved, new_value, value)
            stride = np.clip(stride * np.exp(1.5 * (moved.mean(axis=1) - _ACCEPTANCE)), 0.01, 2.0)
            visited.append((z, value))
        states, values = (np.concatenate(part, axis=1) for part in zip(*visited, strict=True))
        if done:
            return Sampled(states, log_evidence)


def resample(weights: Floats, count: int) -> np.ndarray:
    """Evenly spread picks, in proportion to weights that sum to 1."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.4817) / count)


def _in_pairs(half: Floats, sign: int) -> Floats:
    """Chains step in opposite pairs. With a fixed seed, chance would otherwise be a steady bias."""
    return np.concatenate([half, sign * half])


def _largest_rise(values: Floats, left: Floats) -> Floats:
    rises = left[:, None] * _RISES
    below = values - values.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(rises[..., None] * below[:, None], -50))
    enough = weights.sum(axis=2) ** 2 >= KEPT_SHARE * values.shape[1] * np.vecdot(weights, weights)
    enough[:, -1] = True
    return np.asarray(rises[np.arange(len(left)), enough.argmax(axis=1)])


def _fit_normal(states: Floats, weights: Floats, used: Bools) -> tuple[Floats, Floats]:
    """The mean and a root of the covariance."""
    mean = weights[:, None] @ states
    centred = states - mean
    covariance = _INFLATION * (centred * weights[..., None]).mT @ centred
    diagonal = 1e-3 * np.diagonal(covariance, axis1=1, axis2=2) + np.where(used, 1e-14, 1.0)
    covariance += diagonal[..., None] * np.eye(used.shape[1])
    return mean, np.asarray(np.linalg.cholesky(covariance), dtype=float)
