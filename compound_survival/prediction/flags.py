"""Which units are bad: at equal age, or by the risk to their items over a horizon."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from compound_survival.arrays import TINY, Floats, Ints, compact, one_of_each, sum_by
from compound_survival.posterior import Hazards, Marginals
from compound_survival.sample import Items

_RANK_WORK, _FEWEST_QUANTILES, _MOST_QUANTILES = 400_000, 4, 64
_RISK_WORK = 10_000_000  # Units × scenarios × atoms.


def discoveries(chances: Floats, weights: Floats, fdr: float) -> Ints:
    """The most units whose expected share of false alarms is at most `fdr`, likeliest first.

    Sure units may leave room for doubtful ones, but not for one that looks no worse than a coin
    toss or the average unit.
    """
    least = min(max(0.5, float(np.average(chances, weights=weights))), 1 - fdr)
    likely = np.flatnonzero(chances > least)
    order = likely[np.argsort(-chances[likely], kind="stable")]
    excess = np.cumsum(weights[order] * (1 - chances[order] - fdr))
    ends_tie = np.diff(chances[order], append=0.0) < 0
    return order[: np.flatnonzero((excess <= 0) & ends_tie).max(initial=-1) + 1]


def expected_ranks(marginals: Marginals, weights: Floats) -> Floats:
    """Each unit's posterior mean rank, where 1 is the worst and ties share."""
    count = int(np.clip(_RANK_WORK / len(weights), _FEWEST_QUANTILES, _MOST_QUANTILES))
    draws = np.column_stack(marginals.quantiles((np.arange(count) + 0.5) / count))
    return _ranks(
        draws if marginals.family.larger_is_worse else -draws,
        np.full((1, count), 1 / count),
        weights,
    )


def _ranks(draws: Floats, chances: Floats, weights: Floats) -> Floats:
    """The same from a table of units × draws, in which larger is worse."""
    stride, masses = draws.size // _RANK_WORK + 1, np.broadcast_to(chances, draws.shape)
    values, codes = np.unique(draws[::stride], return_inverse=True)
    units = sum_by(codes.ravel(), (masses[::stride] * weights[::stride, None]).ravel(), len(values))
    units *= weights.sum() / units.sum()
    worse = units.sum() - np.cumsum(units) + units / 2
    some = np.unique(np.append(np.arange(0, len(values), len(values) // 4000 + 1), len(values) - 1))
    return np.asarray(0.5 + np.vecdot(masses, np.interp(draws, values[some], worse[some])))


@dataclass(frozen=True, eq=False)
class Risks:
    """The failures of an item in service within a horizon, on average over each unit's items.

    Attributes
    ----------
    units
        Those that have an item.
    expected
        The posterior mean.
    rates, relative, chances
        Units × draws: the failure rate that the risk amounts to; that over the fleet's in the same
        scenario, so that doubt about the whole fleet cancels; and the draws' probabilities.
    """

    units: Ints
    expected: Floats
    rates: Floats
    relative: Floats
    chances: Floats

    @classmethod
    def of(cls, posterior: Hazards, items: Items, horizon: float, recurrent: bool) -> Self:
        """The risks of items that are lost when they fail, unless failures are `recurrent`."""
        unit, count = compact(items.unit)
        predictive = posterior.predictive(items, apart=unit, smooth=True)
        ahead, chances = predictive.cohorts.window(horizon), predictive.chances
        own = items.window(horizon)
        table = predictive.hazards(ahead)
        if recurrent:
            each = predictive.expect(table)[predictive.cohort] * predictive.relative(ahead, own)
        else:
            table, each = -np.expm1(-table), -np.expm1(-predictive.item_hazards(ahead, own))
        sizes = sum_by(unit, items.count, count)
        weights = items.count * each / np.maximum(predictive.expect(table), TINY)[predictive.cohort]
        tally = sparse.csr_array(
            (weights / sizes[unit], (unit, predictive.cohort)), (count, len(ahead))
        )
        some = slice(1, 1 + max(2, _RISK_WORK // (count * table.shape[-1])))
        table, chances = table[some].transpose(1, 0, 2), chances[some].transpose(1, 0, 2)
        risks = (tally @ table.reshape(len(table), -1)).reshape(count, *table.shape[1:])
        fleet = (sizes @ tally / sizes.sum() @ np.vecdot(table, chances))[:, None]
        if not recurrent:
            risks, fleet = (-np.log1p(-np.minimum(v, 1 - 1e-12)) for v in (risks, fleet))
        example = one_of_each(unit, count)
        draws = (
            risks / horizon,
            risks / (fleet + TINY),
            chances[predictive.cohort[example]] / table.shape[1],
        )
        expected = sum_by(unit, items.count * each, count) / sizes
        return cls(items.unit[example], expected, *(v.reshape(count, -1) for v in draws))

    def above(self, threshold: float, *, relative: bool) -> Floats:
        """Each unit's probability that its rate, or that over the fleet's, exceeds a value."""
        draws = self.relative if relative else self.rates
        return np.asarray(np.minimum(np.vecdot(self.chances, draws > threshold), 1.0))

    def ranks(self, weights: Floats) -> Floats:
        """Each unit's posterior mean rank."""
        return _ranks(self.relative, self.chances, weights)
