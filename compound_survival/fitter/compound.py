"""The public fitter: its settings, and the ways to give it data."""

from collections.abc import Hashable
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from compound_survival import families, methods
from compound_survival.fitter.comparing import ComparingMixin
from compound_survival.fitter.deciding import DecidingMixin
from compound_survival.fitter.fit import Settings
from compound_survival.fitter.forecasting import ForecastingMixin
from compound_survival.fitter.plotting import PlottingMixin
from compound_survival.fitter.results import ResultsMixin
from compound_survival.fitter.sequence import SequenceMixin
from compound_survival.sample import (
    Column,
    EntryType,
    Sample,
    WeightType,
    read_counts,
    read_history,
    read_lifetimes,
)


class CompoundFitter(
    SequenceMixin, ResultsMixin, ForecastingMixin, DecidingMixin, ComparingMixin, PlottingMixin
):
    """Estimate each unit's own parameter, by borrowing strength from the other units.

    Parameters
    ----------
    family
        A name such as ``"exponential"``, or an object such as ``families.Weibull(shape=2)``. A
        shape that is not given is estimated. The default is the exponential for counts. For
        lifetimes it is the Weibull, or a flexible baseline where the data clearly reject that.
        For a repair log, a hint of a large misfit is enough.
    method
        A name such as ``"product-limit"``, or an object from `methods`.
    bounds
        The least and greatest possible parameter, on the scale of ``estimate``.
    reference_age
        For hazard families, ``estimate`` is the average failure rate up to this age. The default
        is the median age at failure.
    alpha
        The tail probability of every interval.
    label
        A name for curves, plots and reports.

    Attributes
    ----------
    estimates_ : DataFrame
        A row for each unit, in input order: ``estimate``; with a posterior ``lower`` and
        ``upper``; for rates ``relative_risk``, the estimate over the pooled rate; then ``events``
        and ``exposure``. With covariates or strata, a unit's estimate is its parameter at their
        average, which is its risk beyond what they explain.

    Examples
    --------
    >>> fleet = CompoundFitter().fit("hours", "failed", data=df, unit="model")
    >>> fleet.estimates_
    >>> fleet.forecast(8760)
    """

    def __init__(
        self,
        family: str | families.Family | None = None,
        method: str | methods.Method = "auto",
        *,
        bounds: tuple[float, float] | None = None,
        reference_age: float | None = None,
        alpha: float = 0.05,
        label: str | None = None,
    ) -> None:
        self.family = None if family is None else families.resolve(family)
        self.method = methods.resolve(method)
        if not (isinstance(alpha, Real) and 0 < alpha < 1):
            raise ValueError(f"alpha is a tail probability between 0 and 1, not {alpha!r}.")
        age = reference_age
        if age is not None and not (isinstance(age, Real) and 0 < age < np.inf):
            raise ValueError(f"reference_age must be a positive number, not {age!r}.")
        self.bounds = None if bounds is None else _read_bounds(bounds)
        self.reference_age, self.alpha, self.label = reference_age, alpha, label

    def fit(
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
    ) -> Self:
        """Fit right-censored lifetimes. Each column is array-like, or a name in `data`.

        Parameters
        ----------
        durations
            The age at failure, or at the end of observation.
        event_observed
            Whether each row failed: true/false, 1/0, or words such as F/S. By default all did.
        data
            The table whose columns the other arguments name.
        unit
            Rows with the same label share a parameter. By default each row is a unit.
        entry
            The age at which observation began.
        weights
            How many identical rows each row stands for.
        formula
            Covariates, such as ``"load + C(site)"``.
        strata
            Groups of units that each get their own baseline.
        nuisance
            The second measurement of a bivariate family.
        weight_type
            ``"sampling"`` admits fractional weights, which are constant within a unit.
        entry_type
            ``"selected"`` if only units that survived to entry are in the data, or ``"window"``
            if entry only opened the window on a row. The default is ``"selected"`` where every
            unit has one row.
        failure_value
            The value of `event_observed` that means a failure, where that is not plain.
        time_unit
            The unit in which timedeltas are read, such as ``"hours"``.

        Returns
        -------
        self
        """
        sample = read_lifetimes(
            durations,
            event_observed,
            data=data,
            unit=unit,
            entry=entry,
            weights=weights,
            formula=formula,
            strata=strata,
            nuisance=nuisance,
            weight_type=weight_type,
            entry_type=entry_type,
            failure_value=failure_value,
            time_unit=time_unit,
            negative=self.family is not None and self.family.negative,
        )
        return self._fit_sample(sample, time_unit)

    def fit_counts(
        self,
        events: Column,
        exposure: Column = None,
        *,
        data: pd.DataFrame | None = None,
        unit: Column = None,
        weights: Column = None,
        formula: str | None = None,
        nuisance: Column = None,
        weight_type: WeightType = "count",
        time_unit: str | None = None,
    ) -> Self:
        """Fit totals, with the exponential or a count family. Other arguments are as in `fit`.

        Parameters
        ----------
        events
            The number of failures.
        exposure
            The time at risk in which they came. By default 1.

        Returns
        -------
        self
        """
        sample = read_counts(
            events,
            exposure,
            data=data,
            unit=unit,
            weights=weights,
            formula=formula,
            nuisance=nuisance,
            weight_type=weight_type,
            time_unit=time_unit,
        )
        return self._fit_sample(sample, time_unit)

    def fit_history(
        self,
        ages: Column,
        failures: Column = None,
        *,
        unit: Column,
        data: pd.DataFrame | None = None,
        end: Column = None,
        entry: Column = None,
        formula: str | None = None,
        strata: Column = None,
        time_unit: str | None = None,
    ) -> Self:
        """Fit a log of repairs that leave a machine as it was. Other arguments are as in `fit`.

        Parameters
        ----------
        ages
            The machine's age at each row. Where `end` holds ages, a machine that never failed has
            one row with this left blank.
        failures
            The number of failures at that age. By default 1, and 0 on rows that `end` marks.
        unit
            The machine.
        end
            A mark on each machine's last row, or its age at the end of observation. Without it,
            a machine was last seen at its last row.

        Returns
        -------
        self
        """
        sample = read_history(
            ages,
            failures,
            unit=unit,
            data=data,
            end=end,
            entry=entry,
            formula=formula,
            strata=strata,
            time_unit=time_unit,
        )
        return self._fit_sample(sample, time_unit)

    def _settings(self, time_unit: str | None) -> Settings:
        family = None if self.family is None else families.resolve(self.family)
        method = methods.resolve(self.method)
        return Settings(family, method, self.bounds, self.reference_age, self.alpha, time_unit)

    def _fit_sample(self, sample: Sample, time_unit: str | None) -> Self:
        fit = self._settings(time_unit).fit(sample)
        table = fit.table(sample, fit.rule.columns(self.alpha))
        # Nothing is kept until nothing more can fail.
        self._finished, self._pending, self._sequence, self.estimates_ = fit, None, None, table
        return self

    def __repr__(self) -> str:
        fitted = f", {len(self.estimates_):,} units" if hasattr(self, "estimates_") else ""
        family = self._finished.rule.family if self._finished else self.family or "default family"
        return f'<CompoundFitter: {family}, "{methods.resolve(self.method).name}"{fitted}>'


def _read_bounds(bounds: tuple[float, float]) -> tuple[float, float]:
    pair = tuple(bounds) if pd.api.types.is_list_like(bounds) else ()
    if len(pair) != 2 or not all(isinstance(end, Real) for end in pair) or not pair[0] < pair[1]:
        raise ValueError(f"bounds must be a pair of numbers, the lower first, not {bounds!r}.")
    return float(pair[0]), float(pair[1])
