"""What every family provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy import special

from compound_survival.arrays import Bools, Floats, log
from compound_survival.errors import Refusal
from compound_survival.sample import Sample
from compound_survival.sample.columns import listing


def require_positive(name: str, value: object) -> None:
    """Refuse a setting that is not a positive number."""
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise Refusal(f"must be a positive number, not {value!r}", argument=name)


@dataclass(frozen=True)
class Family(ABC):
    """A lifetime distribution with one parameter θ for each unit, and perhaps a shared shape.

    A subclass is a frozen dataclass. θ is always on the scale of ``estimate``, and every method
    broadcasts over its arrays.

    Attributes
    ----------
    name
        The name that selects the family.
    link
        The scale on which θ ranges over the whole real line. Priors live on it.
    shape_name
        The field that holds the shared shape, if any. Where it is None, the shape is estimated.
    negative
        Whether observations may be negative.
    larger_is_worse
        Whether a unit with a larger θ fails sooner.
    smooth
        Whether the likelihood is smooth in θ. It is not where θ bounds the observations.
    discrete
        Whether observations are counts.
    """

    name: ClassVar[str] = "custom"
    link: ClassVar[Literal["log", "logit", "identity"]] = "log"
    shape_name: ClassVar[str | None] = None
    negative: ClassVar[bool] = False
    larger_is_worse: ClassVar[bool] = True
    smooth: ClassVar[bool] = True
    discrete: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.shape_value is not None:
            require_positive(str(self.shape_name), self.shape_value)

    @abstractmethod
    def log_density(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of f(t | θ)."""

    @abstractmethod
    def log_survival(self, t: Floats, theta: Floats) -> Floats:
        """The logarithm of P(T > t | θ)."""

    @abstractmethod
    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """One random lifetime for each θ."""

    @abstractmethod
    def guess(self, t: Floats) -> Floats:
        """The θ that one failure at t points to, strictly inside the parameter space."""

    def log_likelihood(self, t: Floats, failed: Bools, theta: Floats) -> Floats:
        """A table of rows × θ: the log density of failures and the log survival of the rest."""
        table = np.empty((len(t), len(theta)))
        table[failed] = self.log_density(t[failed, None], theta)
        table[~failed] = self.log_survival(t[~failed, None], theta)
        return table

    def to_link(self, theta: Floats) -> Floats:
        """Map θ to the real line."""
        return {"log": log, "logit": special.logit, "identity": np.asarray}[self.link](theta)  # type: ignore[no-any-return]

    def from_link(self, x: Floats) -> Floats:
        """Map the real line back to θ."""
        return {"log": np.exp, "logit": special.expit, "identity": np.asarray}[self.link](x)  # type: ignore[no-any-return]

    @property
    def shape_value(self) -> float | None:
        """The shared shape, where the family has one and it is known."""
        return getattr(self, self.shape_name) if self.shape_name else None

    @property
    def known_shape(self) -> float:
        """The shared shape, for formulas that cannot do without it."""
        if self.shape_value is None:
            raise Refusal(f"This needs a known shape: pass {self.shape_name}= to {self!r}")
        return self.shape_value

    @property
    def n_free(self) -> int:
        """How many shape parameters are left to estimate."""
        return int(self.shape_name is not None and self.shape_value is None)

    def typical_shape(self, sample: Sample) -> float:
        """The shape at the centre of the default prior on it."""
        return 1.0

    def with_free(self, free: float, typical: float) -> Self:
        """The family with its unknown shape set to typical × exp(free)."""
        if not self.n_free:
            return self
        shape: dict[str, Any] = {str(self.shape_name): typical * float(np.exp(free))}
        return replace(self, **shape)

    def takes_effects(self, sample: Sample) -> bool:
        """Whether covariates and groups can act on a sample."""
        return type(self).remove_effect is not Family.remove_effect

    def remove_effect(self, t: Floats, effect: Floats) -> tuple[Floats, Floats]:
        """Take a covariate effect, on the link scale, out of t. Also gives the log Jacobian."""
        raise Refusal(
            f"The {self.name} family takes no covariates",
            "use a hazard family, the gamma, the normal or the log-normal",
        )

    def adapted(self, sample: Sample, reference_age: float | None = None) -> Self:
        """The family with whatever it takes from the data, other than an estimated shape."""
        return self

    def prepare(self, sample: Sample) -> Sample:
        """Check that the family can describe a sample, and put the sample in its terms.

        A failure at age zero, where a density may be zero or infinite, moves to half the smallest
        positive age, unless it is read as an interval.
        """
        self.require_lifetimes(sample)
        at_zero = (sample.time == 0) & sample.failed
        if self.negative or sample.step or not at_zero.any():
            return sample
        ages = sample.time[(sample.time > 0) & (sample.weights > 0)]
        if not len(ages):
            raise Refusal("Every duration is zero, so there is no time scale to fit")
        time, entry = np.where(at_zero, ages.min() / 2, sample.time), sample.entry
        if sample.recurrent:  # Each row starts where the last one ended.
            entry = np.where(sample.continuing, np.roll(time, 1), sample.starts)
        if sample.lower is not None and sample.upper is not None:
            lower, upper = (np.where(at_zero, time, v) for v in (sample.lower, sample.upper))
            sample = replace(sample, lower=lower, upper=upper)
        return replace(sample, time=time, entry=entry)

    def require_lifetimes(self, sample: Sample) -> None:
        """Refuse totals and repair logs."""
        if not sample.has_ages:
            raise Refusal(
                f"Totals do not show the ages that the {self.name} family needs",
                "use the exponential or a count family, or pass lifetimes to fit",
            )
        if sample.recurrent:
            raise Refusal(
                f"The {self.name} family cannot describe a repair log",
                'use a hazard family, such as "weibull"',
            )

    def refuse(self, sample: Sample, bad: Bools, problem: str) -> None:
        """Refuse the rows that the family cannot have produced."""
        if bad.any():
            raise Refusal(
                f"The {self.name} family cannot describe rows {listing(sample.index[bad])}: "
                f"{problem}"
            )

    def __str__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.repr}
        shown = [f"{k} {v:.4g}" for k, v in values.items() if isinstance(v, Real)]
        return self.name + (f" ({', '.join(shown)})" if shown else "")
