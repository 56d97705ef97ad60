"""What Fox's rules share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.families import Family
from compound_survival.families.base import require_positive
from compound_survival.methods.base import Bounds, Method, Rule
from compound_survival.sample import Sample

Cap: TypeAlias = float | Callable[[Floats], Floats] | None


@dataclass(frozen=True)
class FoxMethod(Method):
    """A method for one uncensored observation a unit.

    Attributes
    ----------
    needs
        The families that the method is for, in words.
    """

    needs: ClassVar[str]

    def __post_init__(self) -> None:
        for name in ("bandwidth", "cap", "cutoff", "divisions", "mesh", "step"):
            value = getattr(self, name, None)
            if value is None or (name == "cap" and (callable(value) or value == np.inf)):
                continue
            require_positive(name, value)

    @abstractmethod
    def suits(self, sample: Sample, family: Family) -> bool:
        """Whether the method is for this family."""

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse other families, groups, covariates, censoring and entry."""
        if not self.suits(sample, family):
            raise self.refuse(f"is for {self.needs}, not the {family.name} family")
        self.require_one_row_each(sample)
        if sample.has_ages and not sample.failed[sample.weights > 0].all():
            raise self.refuse("needs uncensored data")
        if sample.entry is not None:
            raise self.refuse("takes no entry")
        if sample.weight_type != "count":
            raise self.refuse("takes no sampling weights")


class FoxRule(Rule):
    """A function of a unit's observation and of the other units' tallies.

    A subclass sets up what `evaluate` needs, and then calls this constructor.
    """

    def __init__(
        self,
        method: FoxMethod,
        sample: Sample,
        family: Family,
        bounds: Bounds,
        *,
        delete_one: bool = True,
    ) -> None:
        method.require_units(sample, 2)
        self._method, self.family, self._bounds = method, family, bounds
        self.estimates = self._estimate(sample, 1.0 * (sample.weights > 0) * delete_one)

    @abstractmethod
    def evaluate(self, sample: Sample, own: Floats) -> Floats:
        """The rule at each row, with `own` copies of the row taken out of the tallies."""

    def predict(self, sample: Sample) -> Floats:
        """Estimates for new units, from all the fitted ones."""
        self._method.check(sample, self.family)
        return self._estimate(sample, np.zeros(len(sample)))

    def bounded(self, estimates: Floats) -> Floats:
        """Clip estimates to the bounds, if there are any."""
        return estimates if self._bounds is None else np.clip(estimates, *self._bounds)

    def _estimate(self, sample: Sample, own: Floats) -> Floats:
        # Binary searches for values in order stay in the cache, and run several times faster.
        order = np.argsort(sample.time)
        estimates = np.empty(len(sample))
        estimates[order] = self.bounded(self.evaluate(sample.take(order), own[order]))
        return estimates


def ratio(top: Floats, bottom: Floats, undefined: Floats | float = 0.0) -> Floats:
    """The quotient, or `undefined` where the bottom is zero."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1.0), undefined)


def cap_at(cap: Cap, x: Floats) -> Floats | float:
    """The cap a_n(x). None stands for no cap."""
    return cap(x) if callable(cap) else cap or np.inf


def deviation(values: Floats, weights: Floats) -> float:
    """The standard deviation of repeated rows."""
    centred = values - np.average(values, weights=weights)
    return float(np.sqrt(np.average(centred**2, weights=weights)))


def prior_table(points: Floats, cumulative: Floats) -> pd.DataFrame:
    """The atoms of the least distribution function that is at least `cumulative` at the points."""
    mass = np.diff(np.maximum.accumulate(np.append(0.0, cumulative)))
    return pd.DataFrame({"estimate": points[mass > 0], "mass": mass[mass > 0]})
