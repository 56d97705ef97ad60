"""Failures within intervals. One over which the hazard rises by y adds log(1 − exp(−y))."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Floats, Ints, chunks, max_by, sum_by, summing

_NODES = np.linspace(-4.0, 2.4, 24)  # Their sinh is log θ from its mode, in standard deviations.
_NEGLIGIBLE, _LEAST_VARIANCE = 1e-4, 0.3
"""A unit needs no quadrature if that would add less to its log-likelihood, at such a variance."""
_FEW_FAILURES = 3  # With more, what it adds depends less and less on the parameters.
_RISES = np.geomspace(1e-2, 300, 400)


def log_share(y: Floats) -> Floats:
    """log((1 − exp(−y)) / y): what an interval adds to a failure at the age where it starts."""
    y = np.clip(y, 1e-100, 1e300)
    return np.log(np.expm1(-y) / -y)


def slope_and_bend(y: Floats) -> tuple[Floats, Floats]:
    """The derivative of log(1 − exp(−y)) in log y, and minus the second."""
    y = np.clip(y, 1e-8, 600.0)
    slope = y / np.expm1(y)
    return slope, slope * (slope + y - 1)


class Tangent(NamedTuple):
    """The intervals at each unit's likeliest θ. Slopes and bends are by set, and the rest by unit.

    Attributes
    ----------
    events, exposure
        Those of exact ages that would give the same two derivatives in log θ.
    waited, constant
        The tangent in θ of what the intervals add: it is constant − θ × waited.
    """

    rate: Floats
    slopes: Floats
    bends: Floats
    events: Floats
    exposure: Floats
    waited: Floats
    constant: Floats


class Remainder(NamedTuple):
    """What the tangent leaves out of some units' marginal likelihoods, and their posterior means.

    Attributes
    ----------
    value, slope
        By unit: the gain in log-likelihood, and its derivative in the prior's variance.
    """

    units: Ints
    value: Floats
    slope: Floats
    rate: Floats
    sets: Ints
    slopes: Floats


@dataclass(frozen=True, eq=False)
class Intervals:
    """Sets of like intervals: their owners, their numbers, and their rises in hazard at θ = 1.

    Attributes
    ----------
    events, exposure
        By owner: all its failures, and its exposure outside the intervals.
    """

    owner: Ints
    counts: Floats
    rises: Floats
    events: Floats
    exposure: Floats

    def _total(self, values: Floats) -> Floats:
        return sum_by(self.owner, self.counts * values, len(self.events))

    def tangent(self, mean: float, variance: float) -> Tangent:
        """The tangent at the posterior mode of log θ under a gamma prior."""
        events, exposure = self.events, self.exposure + self._total(self.rises) / 2
        rate = (1 + variance * events) / (1 / mean + variance * exposure)
        for _ in range(50):
            own = rate[self.owner]
            slope, bend = slope_and_bend(own * self.rises)
            events = self.events - self._total(1 - slope - bend)
            exposure = self.exposure + self._total(bend) / rate
            better = (1 + variance * events) / (1 / mean + variance * exposure)
            if np.abs(np.log(better / rate)).max() < 1e-7:
                break
            rate = better
        lost = self._total(1 - slope)
        constant = self._total(log_share(own * self.rises)) + lost
        slopes, bends = self.counts * slope, self.counts * bend
        return Tangent(rate, slopes, bends, events, exposure, lost / rate, constant)

    def remainder(self, at: Tangent, mean: float, variance: float) -> Remainder:
        """The rest of the integral over θ, by quadrature, for the units in which it matters."""
        curvature = self._total(1 - (at.slopes + at.bends) / self.counts)
        gains = curvature / (2 * (1 / max(variance, _LEAST_VARIANCE) + self.events))
        chosen = gains > _NEGLIGIBLE * np.maximum(self.events / _FEW_FAILURES, 1.0)
        units, sets = np.flatnonzero(chosen), np.flatnonzero(chosen[self.owner])
        sets = sets[np.argsort(self.owner[sets], kind="stable")]
        value, slope, rate, slopes = *np.empty((3, len(units))), np.empty(len(sets))
        for part in chunks(len(units), len(_NODES), 2**16):
            some, shape = units[part], 1 / variance
            rows = slice(*np.searchsorted(self.owner[sets], [some[0], some[-1] + 1]))
            own, place = sets[rows], np.searchsorted(some, self.owner[sets[rows]])
            logs = np.outer(np.minimum((shape + at.events[some]) ** -0.5, 1.0), np.sinh(_NODES))
            excess = np.expm1(logs)
            theta = at.rate[some, None] * (1 + excess)
            # The tangent's own integral is known, so errors of the quadrature largely cancel.
            tangent = (shape + self.events[some, None]) * (logs - excess) + np.log(np.cosh(_NODES))
            rises = theta[place] * self.rises[own, None]
            exact = summing(place, len(some), self.counts[own]) @ log_share(rises)
            exact += tangent + at.waited[some, None] * theta - at.constant[some, None]
            value[part] = special.logsumexp(exact, axis=1) - special.logsumexp(tangent, axis=1)
            chances = special.softmax(exact, axis=1)
            scores = logs - excess - excess * (at.rate[some, None] / mean - 1)
            slope[part] = -(shape**2) * np.vecdot(
                chances - special.softmax(tangent, axis=1), scores
            )
            rate[part] = np.vecdot(chances, theta)
            slopes[rows] = self.counts[own] * np.vecdot(chances[place], slope_and_bend(rises)[0])
        return Remainder(units, value, slope, rate, sets, slopes)

    def as_equal(self, at: Tangent) -> tuple[Floats, Floats, Floats, Floats]:
        """Equal intervals that give each owner the same value and derivatives at its likeliest θ.

        They are exact where an owner's intervals are all alike. Gives the exposure outside them,
        what is left to the constant, their number, and the exposure within them.
        """
        size, y = len(self.events), at.rate[self.owner] * self.rises
        shortest, longest = -max_by(self.owner, -y, size), max_by(self.owner, y, size)
        # Intervals that are short beside the owner's longest are nearly exposure.
        short = at.bends * at.slopes / self.counts * (1 - y / (longest[self.owner] + TINY))
        plain = sum_by(self.owner, short, size)
        lost, bends = at.waited * at.rate - plain, sum_by(self.owner, at.bends, size) - plain
        slope, bend = slope_and_bend(_RISES)
        rise = np.interp(-bends / (lost + TINY), -bend / (1 - slope), _RISES)
        rise = np.maximum(np.clip(rise, shortest, longest), 0.0)
        count = np.minimum(lost / (1 - slope_and_bend(rise)[0]), self._total(np.ones(len(y))))
        constant = at.constant - lost - count * log_share(rise)
        return self.exposure + plain / at.rate, constant, count, count * rise / at.rate
