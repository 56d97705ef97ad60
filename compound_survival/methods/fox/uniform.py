"""Estimates of θ, and of its distribution, for U(0, θ)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.families import Family, Uniform
from compound_survival.methods.base import Bounds, Rule
from compound_survival.methods.fox.base import (
    Cap,
    FoxMethod,
    FoxRule,
    cap_at,
    prior_table,
    ratio,
)
from compound_survival.methods.fox.tally import Tally
from compound_survival.sample import Sample


@dataclass(frozen=True)
class FoxUniform(FoxMethod):
    """x + min(a_n, (1 − F(x)) / k(x)) for U(0, θ), from the other units (4.6, 4.7).

    F is their distribution function, and k their density in the window (x − h, x]. ``prior_`` is
    the running maximum of F(t) − t·k(t) on a grid, with the window (t, t + h] (3.6). It ends at
    the upper bound, or else at the largest observation.

    Parameters
    ----------
    bandwidth
        h. By default 2·mean(x)·n^(−1/3), or an eighth of that for the estimates without `repair`.
    cap
        a_n, a number or a function of x. By default mean(x)·log(n) / 4.
    repair
        The thesis adds nothing to x below h, or where the window is empty. The repair uses the
        window (0, h] in the first case and the cap in the second, which cuts the regret by half
        or more.
    mesh
        The spacing of the prior's grid. By default its bandwidth.
    """

    bandwidth: float | None = None
    cap: Cap = None
    repair: bool = True
    mesh: float | None = None
    name: ClassVar[str] = "fox-uniform"
    needs: ClassVar[str] = 'family="uniform"'

    def suits(self, sample: Sample, family: Family) -> bool:
        """Whether the family is U(0, θ)."""
        return isinstance(family, Uniform)

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Tally the observations."""
        return _UniformRule(self, sample, family, bounds)


class _UniformRule(FoxRule):
    def __init__(self, method: FoxUniform, sample: Sample, family: Family, bounds: Bounds) -> None:
        self._tally = Tally(sample.time, sample.weights)
        n, mean = self._tally.total, float(np.average(sample.time, weights=sample.weights))
        self._prior_bandwidth = method.bandwidth or 2 * mean / float(np.cbrt(n))
        self._bandwidth = method.bandwidth or self._prior_bandwidth / (1 if method.repair else 8)
        self._mesh = method.mesh or self._prior_bandwidth
        self._cap = method.cap or mean * float(np.log(n)) / 4
        self._repair = method.repair
        super().__init__(method, sample, family, bounds)

    def evaluate(self, sample: Sample, own: Floats) -> Floats:
        x, h, cap = sample.time, self._bandwidth, cap_at(self._cap, sample.time)
        beyond = self._tally.total - self._tally.at_most(x)
        end = np.maximum(x, h)
        near = self._tally.within(end - h, end) - own
        undefined = np.where((beyond > 0) & np.isfinite(cap) & self._repair, cap, 0.0)
        excess = np.minimum(cap, ratio(h * beyond, near, undefined))
        return np.asarray(x + excess * (self._repair | (x >= h)))

    def prior(self) -> pd.DataFrame:
        tally, h = self._tally, self._prior_bandwidth
        end = tally.keys[-1] if self._bounds is None else self._bounds[1]
        # The maximum can rise only at the first grid point on or past an observation.
        steps = np.unique(np.floor(tally.keys / self._mesh))
        t = self._mesh * np.union1d(steps, steps + 1)
        t = t[t < end]
        raw = (tally.at_most(t) - t * tally.within(t, t + h) / h) / tally.total
        return prior_table(np.append(t, end), np.append(raw, 1.0))

    def settings(self) -> dict[str, float]:
        return {"bandwidth": self._bandwidth} | ({} if callable(self._cap) else {"cap": self._cap})
