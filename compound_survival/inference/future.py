"""The fleet's flexible hazard in each scenario, with the doubt that no data can settle."""

import numpy as np
from scipy import constants, special

from compound_survival.arrays import Floats, weighted_quantile
from compound_survival.inference.gaussian import normal_scores
from compound_survival.inference.laplace import Laplace
from compound_survival.model import hyperpriors
from compound_survival.model.model import PROCESSES
from compound_survival.posterior.scenarios import FEWEST_SCENARIOS

_COLUMNS = 40  # More than the processes have wholly past the data.
_LONGEST_STRETCH = 20.0


def log_increments(fit: Laplace, common: Floats, amplitudes: Floats) -> tuple[Floats, Floats]:
    """Scenarios × cells, from the common parameters and amplitudes; and the shocks within them.

    The first scenario is the central one, and gets no noise.
    """
    model, common, (roughness, bending) = fit.model, common.copy(), amplitudes.T
    assert model.curve is not None
    first = model.log_increments(common)[:, :1]
    # What lies wholly past the data costs no pass over them, so every scenario has its own.
    seeds = range(len(common) // FEWEST_SCENARIOS)
    runs = [normal_scores(FEWEST_SCENARIOS, _COLUMNS, seed) for seed in seeds]
    noise = iter(np.vstack([np.zeros(_COLUMNS), *runs]).T)
    for name, amplitude in zip(PROCESSES, amplitudes.T, strict=True):
        process = model.blocks[name].process
        assert process is not None
        for column in np.flatnonzero(~model.curve.is_seen(process.basis)):
            common[:, model.index(name) + column] = amplitude * next(noise)

    wandering = np.hypot(roughness / hyperpriors.ROUGHNESS.mean, bending / hyperpriors.BENDING.mean)
    rising = common[:, model.index("shape")] > 0
    persistence = np.where(rising, hyperpriors.RISE_PERSISTENCE, hyperpriors.FALL_PERSISTENCE)
    stretch = np.clip(_span_of_effects(fit) - hyperpriors.ORDINARY_EFFECTS, 0, _LONGEST_STRETCH)
    logs = model.log_increments(common, persistence * np.exp(stretch) / (wandering + 1e-9))
    logs += first - logs[:, :1]

    shock = hyperpriors.CALENDAR_SHOCK * roughness**2 / (roughness**2 + hyperpriors.SHOCK_ONSET**2)
    # Doubt is no reason to expect more failures, so its log-normal factor has a mean of 1.
    ahead, length = np.maximum(model.curve.log_ages, 0.0), hyperpriors.BEND_LENGTH
    shocks = shock * _golden_scores(len(common) - 1) - np.append(0.0, shock[1:] ** 2 / 2)
    logs += shocks[:, None]
    variances = np.outer(roughness**2, ahead)
    variances += np.outer(2 * (bending * length) ** 2, ahead / length + np.expm1(-ahead / length))
    logs[1:] -= variances[1:] / 2
    # Far ahead, one scenario that keeps its power law would make the whole mean.
    past = slice(model.curve.n_seen, None)
    ceiling = np.quantile(logs[:, past], hyperpriors.HIGHEST_FUTURE, axis=0) + np.log(2)
    logs[:, past] = np.minimum(logs[:, past], ceiling)
    return np.maximum(logs, -600.0), shocks


def _golden_scores(count: int) -> Floats:
    """Zero, then normal scores in opposite pairs, of which any leading run is evenly spread."""
    sizes = special.ndtri((1 + (np.arange(1, count // 2 + 1) * constants.golden) % 1) / 2)
    return np.append(0.0, np.outer(sizes, [1.0, -1.0]))


def _span_of_effects(fit: Laplace) -> float:
    """The range of the covariates' effects over the middle nine tenths of the failures."""
    terms, regression = fit.likelihood.terms, fit.model.regression
    if terms.covariates is None:
        return 0.0
    failed = np.flatnonzero(terms.events * terms.copies > 0)
    effects = terms.covariates[failed] @ (regression.coding @ fit.mode[fit.model["coefficients"]])
    weights = terms.copies[failed] * terms.weights[terms.owners[failed]] + 1e-12
    return float(np.ptp(weighted_quantile(effects, weights, np.array([0.05, 0.95]))))
