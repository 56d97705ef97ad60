"""Families in which a unit's rate multiplies a shared baseline hazard."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from compound_survival.arrays import TINY, Floats, log, weighted_quantile
from compound_survival.errors import Refusal
from compound_survival.families.exponential_family import ExponentialFamily
from compound_survival.sample import Sample

_LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class HazardFamily(ExponentialFamily):
    """S(t | θ) = exp(−θ·H(t)), with H scaled so that H(reference_age) = reference_age.

    So θ is the unit's average failure rate up to the reference age, whatever the shape. To add a
    family, give `baseline` and, for speed, `log_baseline_hazard`, at any scale.

    Attributes
    ----------
    reference_age
        The age at which θ is read. A fit sets it; elsewhere it defaults to 1.
    """

    reference_age: float | None = field(default=None, kw_only=True, repr=False)

    @abstractmethod
    def baseline(self, t: Floats) -> Floats:
        """The cumulative baseline hazard, up to a constant factor."""

    def log_baseline_hazard(self, t: Floats) -> Floats:
        """The logarithm of the derivative of `baseline`."""
        step = 1e-6 * t
        return log((self.baseline(t + step) - self.baseline(t - step)) / (2 * step))

    @property
    def age(self) -> float:
        """The reference age in force."""
        return self.reference_age or 1.0

    @property
    def _factor(self) -> float:
        return self.age / float(self.baseline(np.array([self.age]))[0])

    def statistic(self, t: Floats) -> Floats:
        """The scaled cumulative baseline hazard H(t)."""
        return self.baseline(t) * self._factor

    def log_slope(self, t: Floats) -> Floats:
        """The logarithm of the scaled baseline hazard."""
        return self.log_baseline_hazard(t) + float(np.log(self._factor))

    def log_carrier(self, x: Floats) -> Floats:
        """Zero: the carrier is 1."""
        return np.zeros(np.shape(x))

    def log_tail(self, x: Floats, eta: Floats) -> Floats:
        """The logarithm of the integral of exp(ηs) over s > x."""
        return eta * x - log(-eta)

    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(T > t | θ)."""
        return -theta * self.statistic(t)

    def age_at(self, x: Floats) -> Floats:
        """The age at which H reaches x, here by bisection in log age."""
        low, high = np.full(x.shape, -80.0), np.full(x.shape, 80.0)
        for _ in range(50):
            middle = (low + high) / 2
            with np.errstate(over="ignore"):
                short = self.statistic(self.age * np.exp(middle)) < x
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.where(high == 80, np.inf, self.age * np.exp(high))

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random lifetime for each θ. A rate of zero gives an infinite life."""
        with np.errstate(divide="ignore"):
            return self.age_at(rng.exponential(size=theta.shape) / theta)

    def adapted(self, sample: Sample, reference_age: float | None = None) -> Self:
        """The family with its reference age: the one given, or the median age at failure."""
        age = reference_age or self.reference_age
        if age is None:
            weights = sample.events * sample.row_weights * (sample.time > 0)
            ages = sample.time[weights > 0]
            age = float(weighted_quantile(ages, weights[weights > 0], 0.5)) if len(ages) else 1.0
        return replace(self, reference_age=age)

    def takes_effects(self, sample: Sample) -> bool:
        """They multiply the hazard."""
        return True

    def require_lifetimes(self, sample: Sample) -> None:
        """Refuse totals. A repair log is a Poisson process with this hazard."""
        if not sample.has_ages:
            super().require_lifetimes(sample)


@dataclass(frozen=True)
class Exponential(HazardFamily):
    """S(t) = exp(−θt): a constant failure rate θ."""

    name: ClassVar[str] = "exponential"

    def baseline(self, t: Floats) -> Floats:
        """The age itself."""
        return t

    def log_baseline_hazard(self, t: Floats) -> Floats:
        """Zero: the hazard is constant."""
        return np.zeros(np.shape(t))

    def age_at(self, x: Floats) -> Floats:
        """The age at which H reaches x."""
        return x

    def prepare(self, sample: Sample) -> Sample:
        """Any sample with some exposure, failures at age zero included."""
        return sample


@dataclass(frozen=True)
class Weibull(HazardFamily):
    """H(t) ∝ t^shape: wear-out above shape 1, and early failures below it.

    Parameters
    ----------
    shape
        Estimated if not given.
    """

    shape: float | None = None
    name: ClassVar[str] = "weibull"
    shape_name: ClassVar[str] = "shape"

    def baseline(self, t: Floats) -> Floats:
        """(t / reference age)^shape."""
        return np.exp(np.minimum(self.known_shape * log(t / self.age), _LARGEST_EXPONENT))

    def log_baseline_hazard(self, t: Floats) -> Floats:
        """The logarithm of the derivative of `baseline`."""
        shape = self.known_shape
        return (shape - 1) * np.log(np.maximum(t / self.age, TINY)) + float(
            np.log(shape / self.age)
        )

    def age_at(self, x: Floats) -> Floats:
        """The age at which H reaches x."""
        with np.errstate(over="ignore"):
            return self.age * (x / self.age) ** (1 / self.known_shape)


@dataclass(frozen=True)
class Rayleigh(Weibull):
    """H(t) ∝ t²: the Weibull of shape 2."""

    shape: float = field(default=2.0, init=False, repr=False)
    name: ClassVar[str] = "rayleigh"


@dataclass(frozen=True)
class Gompertz(HazardFamily):
    """H(t) ∝ exp(shape·t) − 1: a hazard that grows exponentially.

    Parameters
    ----------
    shape
        The growth rate of the hazard, per unit of time. Estimated if not given.
    """

    shape: float | None = None
    name: ClassVar[str] = "gompertz"
    shape_name: ClassVar[str] = "shape"

    def baseline(self, t: Floats) -> Floats:
        """exp(shape·t) − 1."""
        return np.expm1(np.minimum(self.known_shape * t, _LARGEST_EXPONENT))

    def log_baseline_hazard(self, t: Floats) -> Floats:
        """The logarithm of the derivative of `baseline`."""
        shape = self.known_shape
        return np.minimum(shape * t, _LARGEST_EXPONENT) + float(np.log(shape))

    def age_at(self, x: Floats) -> Floats:
        """The age at which H reaches x."""
        return np.log1p(x / self._factor) / self.known_shape

    def typical_shape(self, sample: Sample) -> float:
        """A hazard that grows e-fold over the record."""
        return 1 / float(sample.time[sample.weights > 0].max())


@dataclass(frozen=True)
class Pareto(HazardFamily):
    """H(t) ∝ log(t / scale) above `scale`: a power-law tail.

    Parameters
    ----------
    scale
        The shortest possible life. If not given, it is the earliest failure.
    """

    scale: float | None = None
    name: ClassVar[str] = "pareto"
    shape_name: ClassVar[str] = "scale"

    @property
    def age(self) -> float:
        """The reference age in force. Outside a fit, it defaults to e × scale."""
        return self.reference_age or np.e * self.known_shape

    def baseline(self, t: Floats) -> Floats:
        """log(t / scale), and zero below the scale."""
        return np.log(np.maximum(t / self.known_shape, 1.0))

    def log_baseline_hazard(self, t: Floats) -> Floats:
        """The logarithm of the derivative of `baseline`."""
        return np.where(t < self.known_shape, -np.inf, -log(t))

    def age_at(self, x: Floats) -> Floats:
        """The age at which H reaches x."""
        with np.errstate(over="ignore"):
            return self.known_shape * np.exp(x / self._factor)

    def adapted(self, sample: Sample, reference_age: float | None = None) -> Self:
        """The family with its scale, and a reference age above it."""
        scale = self.scale or float(sample.time[sample.failed & (sample.weights > 0)].min())
        family = replace(super().adapted(sample, reference_age), scale=scale)
        if family.age > scale:
            return family
        if reference_age or self.reference_age:
            raise Refusal(f"must be above the Pareto scale, {scale:g}", argument="reference_age")
        return replace(family, reference_age=np.e * scale)

    def prepare(self, sample: Sample) -> Sample:
        """Refuse failures before the shortest possible life."""
        sample = super().prepare(sample)
        ages = sample.time if sample.upper is None else sample.upper
        early = sample.failed & (ages < (self.scale or 0)) & (sample.weights > 0)
        self.refuse(sample, early, "they fail before its scale, so lower it")
        return sample
