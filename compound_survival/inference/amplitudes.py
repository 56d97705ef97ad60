"""The posterior of a standard deviation that the data are to show."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, log
from compound_survival.model.hyperpriors import Amplitude

_POINTS, _REACH = (
    41,
    5.0,
)  # A grid reaches a factor of e⁵ to each side, and is finest at the middle.
_SMALLEST = 0.01  # Of the prior's mean, so that the grid can always reach back up.
_LARGEST_SCORE = 100.0  # Squared. A larger one comes from noise in a variance, not from the data.


def log_prior(prior: Amplitude, values: Floats) -> Floats:
    """The log prior mass that each of some increasing values stands for. The first is zero."""
    edges = np.concatenate([[0.0], np.sqrt(values[1:-1] * values[2:]), [np.inf]]) / prior.mean
    masses = np.log1p(-prior.chance_of_zero) - edges[:-1] + log(-np.expm1(-np.diff(edges)))
    return np.append(log(prior.chance_of_zero), masses)


@dataclass(frozen=True, eq=False)
class AmplitudePosterior:
    """A distribution on a grid.

    Attributes
    ----------
    working
        The one value that would shrink the effects as the distribution does.
    means, variances
        Of the effects, averaged over the distribution.
    """

    values: Floats
    chances: Floats
    working: float
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, prior: Amplitude, current: float, means: Floats, variances: Floats) -> Self:
        """The posterior, from some effects' own under the `current` value.

        Dividing out their prior leaves a normal likelihood for each, taken as independent. Where
        the result is the current value, the score is that of the Laplace approximation.
        """
        scores, precisions = means / variances, np.maximum(1 / variances - current**-2, 1e-9)
        least = scores**2 / (_LARGEST_SCORE * (1 + precisions * current**2))
        precisions = np.maximum(precisions, least)
        width = (1 + np.sum((1 - variances / current**2) ** 2)) ** -0.5
        steps = width * np.sinh(np.linspace(-1, 1, _POINTS) * np.arcsinh(_REACH / width))
        values = np.append(0.0, current * np.exp(steps))
        odds = np.outer(values**2, precisions)
        shares = odds / (1 + odds)
        logs = (shares @ (scores**2 / precisions) - np.log1p(odds).sum(axis=1)) / 2
        logs += log_prior(prior, values)
        chances, freedom = np.exp(logs - logs.max()), shares.sum(axis=1)
        chances /= chances.sum()
        working = np.sqrt(np.interp(chances @ freedom, freedom, values**2))
        mean, square = chances @ shares, chances @ shares**2
        alone = scores / precisions
        moments = mean * alone, mean / precisions + (square - mean**2) * alone**2
        return cls(values, chances, max(float(working), _SMALLEST * prior.mean), *moments)

    def quantiles(self, levels: Floats) -> Floats:
        """Some quantiles."""
        return np.interp(levels, np.cumsum(self.chances) - self.chances / 2, self.values)
