"""A count with a second measurement, whose own parameter is a nuisance."""

from dataclasses import dataclass
from typing import ClassVar

from compound_survival.errors import Refusal
from compound_survival.families.counts import Poisson
from compound_survival.families.power_series import PowerSeries
from compound_survival.sample import Sample


@dataclass(frozen=True)
class Bivariate(PowerSeries):
    """f(x, y | θ, ξ) = C₁(θ)·θ^x·m(x) × C₂(ξ)·exp(ξy)·r(y), for a count x and a real y.

    y is passed as ``nuisance=``. It tells about θ as far as ξ and θ go together across units.
    The factor in y cancels from Fox's rule, so a subclass describes only the count, as a
    `PowerSeries` does. ``"robbins"`` and `methods.JointNPMLE` read y; other methods use the count
    alone.
    """

    def prepare(self, sample: Sample) -> Sample:
        """Require the second measurement."""
        if sample.nuisance is None:
            raise Refusal(f"The {self.name} family needs its second measurement", "pass $nuisance")
        return super().prepare(sample)


@dataclass(frozen=True)
class PoissonNormal(Bivariate, Poisson):
    """X ~ Poisson(θ) and, independently, Y ~ N(ξ, σ²), with any σ that all units share."""

    name: ClassVar[str] = "poisson-normal"
