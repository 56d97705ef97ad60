"""What every method provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.families import Family
from compound_survival.posterior import Hazards
from compound_survival.sample import Sample

Bounds: TypeAlias = tuple[float, float] | None


class Rule(ABC):
    """A fitted method.

    Attributes
    ----------
    family
        The family, with any estimated shape filled in.
    estimates
        One estimate for each fitted unit.
    """

    family: Family
    estimates: Floats

    @abstractmethod
    def predict(self, sample: Sample) -> Floats:
        """Estimates for new units, from all the fitted ones."""

    def columns(self, alpha: float) -> dict[str, np.ndarray]:
        """The method's columns of the table of estimates."""
        return {"estimate": self.estimates}

    def predict_columns(self, sample: Sample, alpha: float) -> dict[str, np.ndarray]:
        """The same columns for new units."""
        return {"estimate": self.predict(sample)}

    def settings(self) -> dict[str, float]:
        """What the method chose or measured, such as a bandwidth."""
        return {}

    def survival(self, times: Floats) -> Floats | None:
        """The fleet's survival curve, if the method has one."""
        return None

    def hazards(self, new_units: Sample | None = None) -> Hazards | None:
        """What predictions need of the fitted units, or of new ones, if the method has it."""
        return None

    def prior(self) -> pd.DataFrame | None:
        """The parameters' distribution, as columns ``estimate`` and ``mass``, if there is one."""
        return None


@dataclass(frozen=True)
class Method(ABC):
    """A way to turn a sample and a family into estimates. A subclass is a frozen dataclass.

    Attributes
    ----------
    name
        The name that selects the method.
    has_likelihood
        Whether the method deals with an unknown shape, rounded ages and groups. If not, it is
        given the shape of the default method's fit.
    """

    name: ClassVar[str] = "custom"
    has_likelihood: ClassVar[bool] = False

    def check(self, sample: Sample, family: Family) -> None:  # noqa: B027
        """Refuse data that the method cannot handle, naming a method that can."""

    @abstractmethod
    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Fit the rule to a checked sample that the family has prepared."""

    def refuse(self, reason: str, instead: str = "auto") -> Refusal:
        """The error for data that the method cannot handle."""
        return Refusal(f'The "{self.name}" method {reason}', f'use $method="{instead}"')

    def require_one_row_each(self, sample: Sample) -> None:
        """Refuse units with several rows, covariates and strata."""
        grouped = sample.unit is not None and (
            sample.n_units < len(sample) or sample.copies.max() > 1
        )
        if grouped or sample.recurrent:
            raise self.refuse("needs one row a unit")
        if sample.design is not None:
            raise self.refuse("takes no covariates or strata")

    def require_units(self, sample: Sample, fewest: int) -> None:
        """Refuse too few units."""
        if (
            count := max(sample.unit_weights.sum(), np.count_nonzero(sample.unit_weights))
        ) < fewest:
            raise Refusal(
                f'The "{self.name}" method needs at least {fewest} units to borrow strength, and '
                f"there are {count:g}",
                '$method="pooled" still gives their common parameter',
            )
