"""Each unit's total rate, from the rates of independent causes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import qmc

from compound_survival.arrays import OFF_EDGE, TINY, Floats, Ints, compact, one_of_each, sum_by
from compound_survival.posterior.marginals import Marginals
from compound_survival.posterior.posterior import Posterior

_DRAWS = 512  # Sobol's points, which put a 2.5% limit within about 0.3 of a percentage point.
_FORMS, _FINEST = 1000, 0.02  # Units whose causes' shares of the sum agree to this have one form.
_EDGES = 0.002 * np.sinh(np.linspace(-9.6, 9.6, 400))  # Of the log of a rate over its mean.


@dataclass(frozen=True, eq=False)
class Total:
    """The marginals of a sum, with the meanings that they have in a `Posterior`."""

    marginals: Marginals
    uncertain: Marginals
    intervals: Marginals

    @classmethod
    def of(cls, causes: list[Posterior]) -> Self:
        """Add the causes' rates. The means are exact, and the rest comes from draws."""
        owner, count = compact(*(cause.marginals.owner for cause in causes))
        units = one_of_each(owner, count)
        means = np.array([cause.marginals.mean[units] for cause in causes])
        total = means.sum(axis=0) + TINY
        code: Ints = np.arange(count)
        spreads = np.sqrt([cause.uncertain.variance[units] for cause in causes]) / total
        features, step = np.vstack([means / total, np.log(spreads + _FINEST) / 3]), _FINEST
        while count > _FORMS:
            code, count = compact(*np.floor(features / step + OFF_EDGE))
            step *= 1.5
        examples = one_of_each(code, count)
        levels = qmc.Sobol(len(causes), scramble=False).random(_DRAWS).T + 0.5 / _DRAWS

        def histograms(parts: list[Marginals]) -> Floats:
            pairs = zip(parts, levels, strict=True)
            draws = sum(part.take(units[examples]).table(own) for part, own in pairs)
            bins = np.searchsorted(_EDGES[1:-1], np.log(draws / total[examples] + TINY))
            width = len(_EDGES) - 1
            cells = (bins + width * np.arange(count)).ravel()
            counts = sum_by(cells, np.ones(len(cells)), count * width).reshape(count, width)
            return np.asarray(counts.cumsum(axis=1) / _DRAWS)

        variances = sum(cause.marginals.variance[units[examples]] for cause in causes)
        uncertain = Marginals(
            *(causes[0].family, owner, code, np.zeros(count), variances / total[examples] ** 2),
            *(histograms([cause.uncertain for cause in causes]), _EDGES[:-1], _EDGES[1:]),
            *(np.log(total), None, (-np.inf, np.inf)),
        )
        widened = histograms([cause.intervals for cause in causes])
        return cls(uncertain, uncertain, replace(uncertain, cumulative=widened))
