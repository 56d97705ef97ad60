"""Which units are bad."""

import numpy as np

from compound_survival.arrays import Floats, Ints
from compound_survival.priors.posterior import Posterior


def chance_worse(posterior: Posterior, threshold: float) -> Floats:
    """Each unit's posterior probability of being worse than a threshold."""
    above = posterior.above(threshold)
    return above if posterior.family.larger_is_worse else 1 - above


def discoveries(chances: Floats, weights: Floats, fdr: float) -> Ints:
    """The most units, likeliest first, whose expected share of false alarms is at most `fdr`.

    A unit that is more likely good than bad is never taken, even where sure ones leave room.
    """
    likely = np.flatnonzero(chances > 0.5)
    order = likely[np.argsort(-chances[likely], kind="stable")]
    excess = np.cumsum(weights[order] * (1 - chances[order] - fdr))
    ends_tie = np.diff(chances[order], append=0.0) < 0
    return order[: np.flatnonzero((excess <= 0) & ends_tie).max(initial=-1) + 1]


def expected_ranks(posterior: Posterior) -> Floats:
    """Each unit's posterior mean rank, where 1 is the worst and ties share."""
    units = np.maximum(posterior.classes.weights, 0.0) @ posterior.table
    better = np.cumsum(units) - units / 2
    return 0.5 + posterior.mean(
        units.sum() - better if posterior.family.larger_is_worse else better
    )
