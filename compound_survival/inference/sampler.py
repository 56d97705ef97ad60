"""Sequential Monte Carlo, for several models side by side."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.inference.tuning import CHAINS, KEPT_SHARE

_ACCEPTANCE = 0.4  # The share of proposals that the stride is steered to.
_INFLATION = 1.3  # Of the covariance, which few states underrate.
_RISES = np.geomspace(1, 1e-9, 61)
_NEGLIGIBLE = 7.0  # A model so far behind in log evidence is not worth its last moves.

LogLikelihood: TypeAlias = Callable[[Floats, Ints], Floats]


class Sampled(NamedTuple):
    """Posterior draws, as models × draws × dimensions, and each model's log evidence."""

    draws: Floats
    log_evidence: Floats


def sample_models(log_likelihood: LogLikelihood, used: Bools, moves: int) -> Sampled:
    """Sample posteriors whose priors are standard normal, with a fixed seed.

    The likelihood is switched on by degrees. At each stage, chains start from a resample of all
    the states that the last stage visited, and take Crank-Nicolson steps around a normal fitted
    to those states. The models share their random numbers, so that like models err alike.

    Parameters
    ----------
    log_likelihood
        Maps some models × chains × dimensions, and those models' positions, to models × chains.
    used
        Which dimensions each model has.
    moves
        How many steps each chain takes at each stage.
    """
    rng, (models, size) = np.random.default_rng(1989), used.shape
    states = rng.standard_normal((moves * CHAINS, size)) * used[:, None]
    parts = np.split(states, moves, axis=1)
    values = np.hstack([log_likelihood(part, np.arange(models)) for part in parts])
    left, log_evidence, stride = np.ones(models), np.zeros(models), np.full(models, 0.7)

    def stage(chosen: Ints, weights: Floats, count: int) -> tuple[Floats, Floats]:
        mean, root = _fit_normal(states[chosen], weights[chosen], used[chosen])
        picks = chosen[:, None], np.array([resample(row, CHAINS) for row in weights[chosen]])
        z, value, heat, visited = states[picks], values[picks], 1 - left[chosen, None], []
        white = (z - mean) @ np.linalg.inv(root).mT
        for _ in range(count):
            # Steps of mixed length serve both the bulk and narrow ridges.
            lengths = _in_pairs(rng.lognormal(0, 0.7, (CHAINS // 2, 1)), 1)
            step = np.minimum(stride[chosen, None, None] * lengths, 1)
            noise = _in_pairs(rng.standard_normal((CHAINS // 2, size)), -1) * used[chosen, None]
            new_white = np.sqrt(1 - step**2) * white + step * noise
            new_z = mean + new_white @ root.mT
            new_value = log_likelihood(new_z, chosen)
            odds = ((z**2 - white**2 - new_z**2 + new_white**2).sum(axis=2)) / 2
            moved = odds + heat * (new_value - value) > -rng.standard_exponential(CHAINS)
            z = np.where(moved[..., None], new_z, z)
            white = np.where(moved[..., None], new_white, white)
            value = np.where(moved, new_value, value)
            change = np.exp(1.5 * (moved.mean(axis=1) - _ACCEPTANCE))
            stride[chosen] = np.clip(stride[chosen] * change, 0.01, 2.0)
            visited.append((z, value))
        every_z, every_value = (np.concatenate(v, axis=1) for v in zip(*visited, strict=True))
        return every_z, every_value

    while True:
        rise = _largest_rise(values, left)
        behind = np.flatnonzero(rise < left)
        if len(behind):  # The others wait, at no cost, to take their last rise together.
            rise[rise == left] = 0.0
        left -= rise
        top = values.max(axis=1)
        weights = np.exp(rise[:, None] * (values - top[:, None]))
        log_evidence += rise * top + np.log(weights.mean(axis=1))
        weights /= weights.sum(axis=1, keepdims=True)
        if not len(behind):
            break
        states[behind], values[behind] = stage(behind, weights, moves)
    picks = np.array([resample(row, (moves + 2) * CHAINS) for row in weights])
    draws = states[np.arange(models)[:, None], picks]
    likely = np.flatnonzero(log_evidence > log_evidence.max() - _NEGLIGIBLE)
    draws[likely] = stage(likely, weights, moves + 2)[0]
    return Sampled(draws, log_evidence)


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
