"""Which units are bad."""

import numpy as np

from compound_survival.arrays import Floats, Ints
from compound_survival.priors.posterior import Posterior


def discoveries(posterior: Posterior, threshold: float, fdr: float) -> tuple[Ints, Floats]:
    """The units worse than a threshold, likeliest first, and their probabilities of being so.

    They are the most units whose expected share of false alarms is at most `fdr`. Sure units may
    leave room for doubtful ones, but not for one that looks better than a coin toss or a stranger.
    """
    above = posterior.beyond(threshold)
    worse = above if posterior.family.larger_is_worse else 1 - above
    chances, weights = posterior.expect(worse), posterior.sample.unit_weights
    likely = np.flatnonzero(chances > min(max(0.5, float(posterior.prior @ worse)), 1 - fdr))
    order = likely[np.argsort(-chances[likely], kind="stable")]
    excess = np.cumsum(weights[order] * (1 - chances[order] - fdr))
    ends_tie = np.diff(chances[order], append=0.0) < 0
    rows = order[: np.flatnonzero((excess <= 0) & ends_tie).max(initial=-1) + 1]
    return rows, chances[rows]


def expected_ranks(posterior: Posterior) -> Floats:
    """Each unit's posterior mean rank, where 1 is the worst and ties share."""
    units = np.maximum(posterior.classes.weights, 0.0) @ posterior.table
    better = np.cumsum(units) - units / 2
    return 0.5 + posterior.expect(
        units.sum() - better if posterior.family.larger_is_worse else better
    )
