"""Fitting rows in the order in which they arrive."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd
from lifelines.exceptions import StatisticalWarning

from compound_survival import families
from compound_survival.fitter.fit import Fit, Settings, totals
from compound_survival.fitter.state import FitterState
from compound_survival.methods.sequence import Sequence
from compound_survival.sample import Column, EntryType, WeightType
from compound_survival.sample.stream import Stream


class SequenceMixin(FitterState, ABC):
    """Estimates that never look ahead."""

    _sequence: Sequence[Fit] | None = None

    @abstractmethod
    def _settings(self, time_unit: str | None) -> Settings: ...

    def fit_sequence(
        self,
        durations: Column,
        event_observed: Column = None,
        *,
        data: pd.DataFrame | None = None,
        unit: Column = None,
        entry: Column = None,
        weights: Column = None,
        formula: str | None = None,
        strata: Column = None,
        nuisance: Column = None,
        weight_type: WeightType = "count",
        entry_type: EntryType | None = None,
        failure_value: Hashable | None = None,
        time_unit: str | None = None,
        refit_growth: float = 0.25,
    ) -> Self:
        """Fit as `fit` does, but estimate row j from rows 1…j only. `update` adds more rows.

        A unit with several rows is estimated at its latest one. With `unit`, `entry_type` is
        ``"window"`` unless given. ``estimates_`` gains the column ``fitted_rows``: how many rows
        the unit's rule was fitted to. It is 0 where no rule could be fitted yet, and the estimate
        is then a rough one for all the rows so far. The other calls use a fit to all the rows.

        Parameters
        ----------
        refit_growth
            The rule is refitted whenever the rows have grown by this share, and the rows in
            between are predicted by the last fit. 0 refits at every row, which is Gogate's
            sequence rule and takes quadratic time.
        """
        if not (isinstance(refit_growth, Real) and 0 <= refit_growth < np.inf):
            raise ValueError(f"refit_growth must be a number from 0 up, not {refit_growth!r}.")
        settings = self._settings(time_unit)
        family = settings.family or families.Weibull()
        stream = Stream.open(
            data,
            _rows(durations, event_observed, unit, entry, weights, strata, nuisance),
            formula,
            weight_type=weight_type,
            entry_type=entry_type,
            failure_value=failure_value,
            time_unit=time_unit,
            negative=family.negative,
        )
        known = settings.method, settings.bounds, settings.reference_age, settings.alpha
        start = Sequence(settings.fit, family, *known, refit_growth, stream)
        return self._keep_sequence(start.caught_up())

    def update(
        self,
        durations: Column = None,
        event_observed: Column = None,
        *,
        data: pd.DataFrame | None = None,
        unit: Column = None,
        entry: Column = None,
        weights: Column = None,
        strata: Column = None,
        nuisance: Column = None,
    ) -> Self:
        """Add rows to a sequence, with the same result as if they had come with the others.

        It takes the row arguments that `fit_sequence` took. Those that were column names may be
        left out, so ``update(data=new_rows)`` is often enough. If it fails, nothing changes.
        """
        if self._sequence is None:
            raise ValueError("update adds rows to a sequence, so call fit_sequence first.")
        rows = _rows(durations, event_observed, unit, entry, weights, strata, nuisance)
        stream = self._sequence.stream.extended(data, rows)
        return self._keep_sequence(replace(self._sequence, stream=stream).caught_up())

    def _keep_sequence(self, sequence: Sequence[Fit]) -> Self:
        if sequence.stage.fit is None:
            message = (
                f"No rule can be fitted yet, so the estimates are rough. {sequence.stage.refusal}"
            )
            warnings.warn(message, StatisticalWarning, stacklevel=3)
        rows = sequence.stream.sample
        table = sequence.table.set_axis(rows.unit_index).assign(**totals(rows))
        last = [
            name for name in ("events", "exposure", "reference_age", "fitted_rows") if name in table
        ]
        self.estimates_ = table[[*table.columns.drop(last), *last]]
        self._sequence, self._finished, self._pending = sequence, None, sequence.fit_all
        return self


def _rows(*values: Column) -> dict[str, Column]:
    names = ("durations", "event_observed", "unit", "entry", "weights", "strata", "nuisance")
    return dict(zip(names, values, strict=True))
