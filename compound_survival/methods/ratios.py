"""What Gogate's rules share: a ratio of two estimates, clipped to known bounds."""

from dataclasses import dataclass

import numpy as np

from compound_survival.arrays import Bools, Floats
from compound_survival.errors import Refusal
from compound_survival.families import ExponentialFamily, Family
from compound_survival.methods.base import Bounds, Method
from compound_survival.sample import Sample


@dataclass(frozen=True)
class RatioMethod(Method):
    """A rule for one lifetime a unit, whose parameters lie within known bounds."""

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse all but one lifetime each from two or more units."""
        self.require_one_row_each(sample)
        if not sample.has_ages:
            raise self.refuse("needs lifetimes, not totals")
        self.require_units(sample, 2)

    def required_bounds(self, family: Family, bounds: Bounds) -> tuple[float, float]:
        """The bounds, which must be given, finite and possible for the family."""
        if bounds is None:
            raise self.refuse("needs bounds=(lowest, highest) on the estimate", "product-limit")
        low, high = map(float, bounds)
        if not -np.inf < low < high < np.inf:
            raise Refusal(
                f"must be two finite numbers in increasing order, not {bounds!r}", argument="bounds"
            )
        if family.link == "log" and low < 0:
            raise Refusal(f"on a rate cannot be negative, as in {bounds!r}", argument="bounds")
        return low, high


def clipped_ratio(
    sums: Floats,
    family: ExponentialFamily,
    bounds: tuple[float, float],
    time: Floats,
    failed: Bools,
    tilt: float = 0.0,
) -> Floats:
    """The θ, within the bounds, whose natural parameter is `tilt` + ``sums[1] / sums[0]``.

    At 0/0 no other unit is near, and a unit gets what its own row points to: for a censored
    one, that is the bound with the longest lives.
    """
    with np.errstate(all="ignore"):
        eta = tilt + sums[1] / sums[0]
    alone = np.isnan(eta)
    eta[alone] = np.inf
    eta[alone & failed] = family.to_natural(family.guess(time[alone & failed]))
    return np.clip(family.from_natural(eta), *bounds)
