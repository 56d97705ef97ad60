"""The public fitter."""

from typing import Any, Self

import pandas as pd

from compound_survival import families, methods
from compound_survival.fitter.fit import fit_rule
from compound_survival.sample import Sample, read_counts, read_lifetimes, read_times


class CompoundFitter:
    """Estimate each unit's own parameter."""

    def __init__(
        self,
        family: Any = None,
        method: Any = "auto",
        *,
        bounds: Any = None,
        reference_age: float | None = None,
        alpha: float = 0.05,
        label: str | None = None,
    ) -> None:
        self.family = None if family is None else families.resolve(family)
        self.method = methods.resolve(method)
        self.bounds, self.reference_age, self.alpha, self.label = (
            bounds,
            reference_age,
            alpha,
            label,
        )

    def _fit(self, sample: Sample, default: families.Family) -> Self:
        _, self._rule = fit_rule(
            sample, self.family or default, self.method, self.bounds, self.reference_age
        )
        self.family_ = self._rule.family
        self.estimates_ = pd.DataFrame(self._rule.columns(self.alpha), index=sample.unit_index)
        self.prior_ = self._rule.prior()
        return self

    def fit(self, *args: Any, **options: Any) -> Self:
        """Fit lifetimes."""
        negative = self.family is not None and self.family.negative
        return self._fit(read_lifetimes(*args, negative=negative, **options), families.Weibull())

    def fit_counts(self, *args: Any, **options: Any) -> Self:
        """Fit totals."""
        return self._fit(read_counts(*args, **options), families.Exponential())

    def predict(self, *args: Any, **options: Any) -> pd.DataFrame:
        """Estimates for new units."""
        sample = read_lifetimes(*args, negative=self.family_.negative, **options)
        return pd.DataFrame({"estimate": self._rule.predict(self.family_.prepare(sample))}, sample.unit_index)

    def predict_counts(self, *args: Any, **options: Any) -> pd.DataFrame:
        """Estimates for new units, from their totals."""
        sample = read_counts(*args, **options)
        return pd.DataFrame({"estimate": self._rule.predict(self.family_.prepare(sample))}, sample.unit_index)

    def survival_function_at_times(self, times: Any) -> pd.Series:
        """The fleet's curve."""
        times = read_times(times, negative=self.family_.negative)
        return pd.Series(self._rule.survival(times), times)
