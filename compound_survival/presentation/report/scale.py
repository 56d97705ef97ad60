"""A scale on which a reader can picture the estimates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from compound_survival import families
from compound_survival.presentation.plots.style import is_failure_rate, parameter_name
from compound_survival.presentation.report.figures import figure
from compound_survival.presentation.report.times import per_year


@dataclass(frozen=True)
class Scale:
    """A multiple of ``estimate``, its name, and the sign that follows each value."""

    factor: float
    name: str
    sign: str = ""

    @classmethod
    def of(cls, family: families.Family, pooled: float, time_unit: str | None) -> Self:
        """The scale of a family's parameter."""
        if is_failure_rate(family):
            return cls.of_rate(pooled, time_unit)
        return cls(1.0, parameter_name(family))

    @classmethod
    def of_rate(cls, typical: float, time_unit: str | None) -> Self:
        """Percent a year or else failures in a round time, in place of rates such as 2.3e-06."""
        year = per_year(time_unit)
        if year and typical * year < 1:
            return cls(100 * year, "Annual failure rate", "%")
        factor, unit = 10.0 ** max(0, -np.floor(np.log10(typical))), time_unit or "units of time"
        span = f"{factor:,.0f} {unit}" if factor > 1 else unit.replace("units", "unit").rstrip("s")
        return cls(factor, f"Failures per {span}")

    @property
    def label(self) -> str:
        """The name on an axis."""
        return f"{self.name} ({self.sign})" if self.sign else self.name

    def show(self, value: float) -> str:
        """A value of ``estimate`` on this scale."""
        return figure(value * self.factor) + self.sign * bool(np.isfinite(value))
