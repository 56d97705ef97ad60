"""A scale on which a reader can picture the estimates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from compound_survival import families
from compound_survival.presentation.plots.style import is_failure_rate, parameter_name
from compound_survival.presentation.report.times import per_year


@dataclass(frozen=True)
class Scale:
    """A multiple of ``estimate``, and its name."""

    factor: float
    name: str

    @classmethod
    def of(cls, family: families.Family, pooled: float, time_unit: str | None) -> Self:
        """Failures in 100 years or else in a round time, in place of rates such as 2.3e-06."""
        if not is_failure_rate(family):
            return cls(1.0, parameter_name(family))
        year = per_year(time_unit)
        if year and pooled * year < 1:
            return cls(100 * year, "Failures per 100 years in service")
        factor, unit = 10.0 ** max(0, -np.floor(np.log10(pooled))), time_unit or "units of time"
        span = f"{factor:,.0f} {unit}" if factor > 1 else unit.replace("units", "unit").rstrip("s")
        return cls(factor, f"Failures per {span}")
