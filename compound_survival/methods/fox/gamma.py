"""The estimate of θ for the gamma location family."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.families import Family, GammaLocation
from compound_survival.methods.base import Bounds, Rule
from compound_survival.methods.fox.base import (
    Cap,
    FoxMethod,
    FoxRule,
    cap_at,
    deviation,
    ratio,
)
from compound_survival.methods.fox.tally import Tally
from compound_survival.sample import Sample


@dataclass(frozen=True)
class FoxGamma(FoxMethod):
    """x − shape·min(a_n, I(x) / k(x)) for the gamma location family, from the other units (4.30).

    I(x) is the mean of exp((x_j − x) / scale)·1{x_j ≤ x}, and k is the density in the window
    (x, x + h].

    Parameters
    ----------
    bandwidth
        h. By default 2·sd(x)·n^(−1/3).
    cap
        a_n, a number or a function of x. By default scale·(1 + n^(1/4) / (4·√shape)).
    repair
        Whether an empty window gives the cap. In the thesis it gives 0.
    """

    bandwidth: float | None = None
    cap: Cap = None
    repair: bool = True
    name: ClassVar[str] = "fox-gamma"
    needs: ClassVar[str] = "families.GammaLocation"

    def suits(self, sample: Sample, family: Family) -> bool:
        """Whether the family is the gamma location family."""
        return isinstance(family, GammaLocation)

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Tally the observations."""
        assert isinstance(family, GammaLocation)
        return _GammaRule(self, sample, family, bounds)


class _GammaRule(FoxRule):
    def __init__(
        self, method: FoxGamma, sample: Sample, family: GammaLocation, bounds: Bounds
    ) -> None:
        tally = self._tally = Tally(sample.time, sample.weights)
        n, spread = tally.total, deviation(tally.keys - tally.keys[0], tally.weights)
        self._bandwidth = method.bandwidth or 2 * (spread or family.scale) / float(np.cbrt(n))
        self._cap = method.cap or family.scale * float(1 + n**0.25 / 4 / family.known_shape**0.5)
        self._repair, self._scale = method.repair, family.scale
        # The running sum is kept as a logarithm, since exp(x) overflows on wide data.
        terms = np.log(tally.weights) + self._standardised(tally.keys)
        self._log_sums = np.append(-np.inf, np.logaddexp.accumulate(terms))
        super().__init__(method, sample, family, bounds)

    def _standardised(self, x: Floats) -> Floats:
        return np.asarray((x - self._tally.keys[0]) / self._scale)

    def evaluate(self, sample: Sample, own: Floats) -> Floats:
        x, h, cap = sample.time, self._bandwidth, cap_at(self._cap, sample.time)
        below = np.exp(self._log_sums[self._tally.rank(x)] - self._standardised(x))
        undefined = np.where(np.isfinite(cap) & self._repair, cap, 0.0)
        excess = ratio(h * np.maximum(below - own, 0), self._tally.within(x, x + h), undefined)
        return np.asarray(x - self.family.known_shape * np.minimum(cap, excess))

    def settings(self) -> dict[str, float]:
        return {"bandwidth": self._bandwidth} | ({} if callable(self._cap) else {"cap": self._cap})
