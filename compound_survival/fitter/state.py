"""What the parts of the fitter share."""

from collections.abc import Callable

import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.fitter.fit import Fit
from compound_survival.sample import Column, Sample, read_times


class NotFittedError(ValueError, AttributeError):
    """A result was asked for before any fit."""


class FitterState:
    """The latest fit. A sequence puts off its fit to all the rows until one is needed."""

    label: str | None
    alpha: float
    bounds: tuple[float, float] | None
    reference_age: float | None
    estimates_: pd.DataFrame
    _finished: Fit | None = None
    _pending: Callable[[], Fit] | None = None

    @property
    def _fit(self) -> Fit:
        if self._finished is None:
            if self._pending is None:
                raise NotFittedError("There is no fit yet; call fit, fit_counts or fit_history.")
            self._finished = self._pending()
        return self._finished

    @property
    def _sample(self) -> Sample:
        return self._fit.sample

    def _times(self, times: Column, name: str = "times", *, ages: bool = True) -> Floats:
        negative = ages and self._fit.rule.family.negative
        return read_times(times, name, negative=negative, time_unit=self._fit.settings.time_unit)
