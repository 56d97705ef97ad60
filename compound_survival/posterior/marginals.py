"""Each unit's own parameter, averaged over the scenarios."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Floats, Ints
from compound_survival.families import Family

_SCORES = np.linspace(-5, 5, 129)  # A power of 2 intervals, for bisection.


@dataclass(frozen=True, eq=False)
class Marginals:
    """On the link scale, a unit's parameter is one of some histograms, plus a normal variate.

    Attributes
    ----------
    owner, code
        Each unit's owner, which equal units share, and each owner's histogram.
    centres, variances
        Each histogram's mean on the link scale, and its variance on the parameter's own.
    cumulative, low, high
        Histograms × bins, and the bins' ends.
    offset, error
        Each owner's normal variate. Its error is None where that is zero throughout.
    """

    family: Family
    owner: Ints
    code: Ints
    centres: Floats
    variances: Floats
    cumulative: Floats
    low: Floats
    high: Floats
    offset: Floats
    error: Floats | None
    limits: tuple[float, float]

    def _for_units(self, x: Floats) -> Floats:
        return self.family.from_link(np.clip(x, *self.limits))[self.owner]

    @cached_property
    def mean(self) -> Floats:
        """Each unit's estimate."""
        x = self.centres[self.code] + self.offset
        if self.error is not None and self.family.link == "log":
            x += self.error**2 / 2
        return self._for_units(x)

    @property
    def variance(self) -> Floats:
        """Each unit's posterior variance."""
        variances, errors = self.variances[self.code], 0.0 if self.error is None else self.error**2
        if self.family.link != "log":
            return (variances + errors)[self.owner]
        relative = variances / (np.exp(2 * self.centres) + TINY)[self.code]
        return np.asarray((relative + errors)[self.owner] * self.mean**2)

    def _histogram_quantiles(self, levels: Floats) -> Floats:
        count, size = self.cumulative.shape
        rows = np.arange(count)[:, None]
        bins = (
            np.searchsorted((self.cumulative + 2 * rows).ravel(), levels + 2 * rows) - size * rows
        )
        bins = np.minimum(bins, size - 1)
        reached, before = self.cumulative[rows, bins], self.cumulative[rows, bins - 1] * (bins > 0)
        share = np.clip((levels - before) / np.maximum(reached - before, TINY), 0, 1)
        return np.asarray(self.low[bins] + share * (self.high - self.low)[bins])

    @cached_property
    def _medians(self) -> Floats:
        return np.asarray(self._histogram_quantiles(np.array([0.5]))[self.code, 0])

    def _with_normal(self, quantiles: Floats, scores: Floats | float) -> Floats:
        """The owners' quantiles. Distances from the median add in quadrature, as a normal's do."""
        if self.error is not None:
            spread = np.sqrt((quantiles - self._medians) ** 2 + (scores * self.error) ** 2)
            quantiles = self._medians + np.sign(scores) * spread
        return quantiles + self.offset

    def quantiles(self, levels: Floats) -> list[Floats]:
        """Each unit's quantile at each level."""
        columns = zip(self._histogram_quantiles(levels).T, special.ndtri(levels), strict=True)
        return [self._for_units(self._with_normal(x[self.code], score)) for x, score in columns]

    def table(self, levels: Floats) -> Floats:
        """The same as levels × units, which is faster for many levels and few units."""
        x = self._histogram_quantiles(levels)[self.code].T
        return self._for_units(self._with_normal(x, special.ndtri(levels)[:, None]).T).T

    def take(self, units: Ints) -> Self:
        """The marginals of some of the units."""
        owners = self.owner[units]
        kept, code = np.unique(self.code[owners], return_inverse=True)
        histograms = self.centres[kept], self.variances[kept], self.cumulative[kept]
        normal = self.offset[owners], None if self.error is None else self.error[owners]
        bins, owner = (self.low, self.high), np.arange(len(units))
        return type(self)(self.family, owner, code, *histograms, *bins, *normal, self.limits)

    def above(self, threshold: float) -> Floats:
        """Each unit's probability that its parameter exceeds a value."""
        least, most = self.family.from_link(np.array(self.limits))
        if not least <= threshold < most:
            return np.full(len(self.owner), float(threshold < least))
        x = max(float(self.family.to_link(np.array(threshold))), -1e3 if least == 0 else -np.inf)
        table = self._histogram_quantiles(special.ndtr(_SCORES)).ravel()
        first, at = self.code * len(_SCORES), np.zeros(len(self.code), dtype=np.intp)
        for stride in 2 ** np.arange(6, -1, -1):
            at += stride * (
                self._with_normal(table[first + at + stride], _SCORES[at + stride]) <= x
            )
        low, high = (self._with_normal(table[first + i], _SCORES[i]) for i in (at, at + 1))
        share = np.where(x < low, -np.inf, (x - low) / (high - low + 1e-100))
        scores = _SCORES[at] + np.where(x >= high, np.inf, share) * (_SCORES[1] - _SCORES[0])
        return np.asarray(special.ndtr(-scores)[self.owner])
