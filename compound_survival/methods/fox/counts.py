"""The two sides of Robbins' ratio, for the estimate and for the test."""

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.families import Exponential, Family, Poisson, PowerSeries
from compound_survival.methods.base import Method
from compound_survival.methods.fox.tally import Tally
from compound_survival.sample import Sample


def holds_counts(sample: Sample, family: Family) -> bool:
    """Whether the data are counts. The exponential's totals are Poisson."""
    totals = isinstance(family, Exponential) and not sample.has_ages
    return totals or isinstance(family, PowerSeries)


class Counts:
    """How many units have each count, among all or among those with a like second measurement.

    Parameters
    ----------
    window
        The half-width of the window on the second measurement. None ignores that measurement.
    """

    def __init__(
        self, method: Method, sample: Sample, family: Family, window: float | None = None
    ) -> None:
        self._method, self._window = method, window
        self._series = family if isinstance(family, PowerSeries) else Poisson()
        self.exposure = 1.0 if sample.has_ages else float(sample.time.max())
        x = self.read(sample)
        if window is None:
            self._tally = Tally(x, sample.weights)
        else:
            self._tally = Tally(np.asarray(sample.nuisance), sample.weights, x)

    def read(self, sample: Sample) -> Floats:
        """The counts, which must all have the fitted exposure."""
        totals = not sample.has_ages
        if not np.allclose(sample.time if totals else 1.0, self.exposure, rtol=1e-9, atol=0):
            raise self._method.refuse("needs the same exposure for all units, fitted or new")
        return sample.events if totals else sample.time

    def own_estimate(self, x: Floats) -> Floats:
        """The θ whose mean count is x."""
        return self._series.guess(x - 0.5) / self.exposure

    def terms(self, sample: Sample, own: Floats) -> tuple[Floats, Floats, Floats]:
        """T(x), N(x + 1) and N(x), less `own` copies of each row."""
        x = self.read(sample)
        if self._window is None:
            above, here = (self._tally.within(at - 0.5, at) for at in (x + 1, x))
        else:
            y = np.asarray(sample.nuisance)
            low, high = y - self._window, y + self._window
            above, here = (self._tally.within(low, high, at) for at in (x + 1, x))
        return self._series.ratio(x), above, here - own
