"""A fitter's arguments, as they stood when it was fitted."""

from dataclasses import dataclass
from numbers import Real

import pandas as pd

from compound_survival.errors import Refusal
from compound_survival.families import Exponential, Family, Flexible
from compound_survival.families.base import require_positive
from compound_survival.methods import Method
from compound_survival.methods.base import Bounds
from compound_survival.sample import Sample


@dataclass(frozen=True, eq=False)
class Settings:
    """The checked arguments of `CompoundFitter`, and the unit in which timedeltas are read."""

    family: Family | None
    method: Method
    bounds: Bounds
    reference_age: float | None
    alpha: float
    label: str | None
    time_unit: str | None

    def __post_init__(self) -> None:
        alpha, age = self.alpha, self.reference_age
        if not (isinstance(alpha, Real) and 0 < alpha < 1):
            raise Refusal(f"is a tail probability between 0 and 1, not {alpha!r}", argument="alpha")
        if age is not None:
            require_positive("reference_age", age)
        if self.bounds is not None:
            object.__setattr__(self, "bounds", _read_bounds(self.bounds))

    def family_for(self, data: Sample) -> Family:
        """The family, or the default for such data."""
        return self.family or (Flexible() if data.has_ages else Exponential())


def _read_bounds(bounds: tuple[float, float]) -> tuple[float, float]:
    pair = tuple(bounds) if pd.api.types.is_list_like(bounds) else ()
    if len(pair) != 2 or not all(isinstance(end, Real) for end in pair) or not pair[0] < pair[1]:
        problem = f"must be a pair of numbers, the lower first, not {bounds!r}"
        raise Refusal(problem, argument="bounds")
    return float(pair[0]), float(pair[1])
