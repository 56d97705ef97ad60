"""lifelines' Kaplan-Meier fitter, on validated input and exact risk sets."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter
from lifelines.utils import CensoringType

from compound_survival.arrays import Floats, Ints, sum_by
from compound_survival.errors import Refusal
from compound_survival.product_limit.risk import ROUND_OFF, RiskTable, percentiles
from compound_survival.product_limit.sums import exact_parts, head_sums
from compound_survival.sample import (
    Column,
    Columns,
    Sample,
    WeightType,
    read_lifetimes,
    read_times,
)


class CheckedKaplanMeierFitter(KaplanMeierFitter):  # type: ignore[misc]
    """Every result of lifelines' fitter. Each table is built when it is first read."""

    alpha: float
    _label: str | None

    def fit(
        self,
        durations: Column,
        event_observed: Column = None,
        timeline: Column = None,
        entry: Column = None,
        label: str | None = None,
        alpha: float | None = None,
        ci_labels: Sequence[str] | None = None,
        weights: Column = None,
        fit_options: dict[str, Any] | None = None,
        *,
        weight_type: WeightType = "count",
        data: pd.DataFrame | None = None,
        failure_value: Hashable | None = None,
        time_unit: str | None = None,
    ) -> Self:
        """Fit right-censored lifetimes.

        Parameters
        ----------
        durations, event_observed, entry, weights
            Array-likes, or column names of `data`. A row is at risk on (entry, duration].
        timeline, label, alpha, ci_labels, fit_options
            As in lifelines.
        weight_type
            A ``"count"`` weight stands for that many units, and one of them is deleted. A
            ``"sampling"`` weight goes with its row.
        data
            The table whose columns the other arguments name.
        failure_value
            The value of `event_observed` that means a failure, where that is not plain.
        time_unit
            The unit in which timedeltas are read.
        """
        sample = read_lifetimes(
            durations,
            event_observed,
            data=data,
            entry=entry,
            weights=weights,
            weight_type=weight_type,
            failure_value=failure_value,
            time_unit=time_unit,
        )
        if timeline is not None:
            timeline = np.unique(read_times(timeline, "timeline", time_unit=time_unit))
        return self._fit_sample(sample, timeline, label, alpha, ci_labels, time_unit)

    def _fit_sample(
        self,
        sample: Sample,
        timeline: Floats | None = None,
        label: str | None = None,
        alpha: float | None = None,
        ci_labels: Sequence[str] | None = None,
        time_unit: str | None = None,
    ) -> Self:
        if alpha is not None and not 0 < alpha <= 1:
            raise Refusal(f"must be between 0 and 1, not {alpha!r}", argument="alpha")
        if ci_labels is not None and len(ci_labels) != 2:
            raise Refusal("must be two names, for the lower and upper limits", argument="ci_labels")
        self._forget()
        CensoringType.set_censoring_type(self, CensoringType.RIGHT)
        self._label = next(name for name in (label, self._label, "KM_estimate") if name is not None)
        self._estimation_method = self._estimate_name = "survival_function_"
        self._sample, self._risk, self._time_unit = sample.tied, RiskTable.of(sample), time_unit
        self._interval = (alpha or self.alpha, ci_labels)
        self.durations, self.entry, self.weights = sample.time, sample.entry, sample.weights
        if timeline is not None:
            self.timeline = timeline
        return self

    def fit_left_censoring(
        self,
        durations: Column,
        event_observed: Column = None,
        timeline: Column = None,
        entry: Column = None,
        label: str | None = None,
        alpha: float | None = None,
        ci_labels: Sequence[str] | None = None,
        weights: Column = None,
        fit_options: dict[str, Any] | None = None,
    ) -> Self:
        """The left-censored fit of lifelines, on checked input. It has no delete-one results."""
        if entry is not None:
            raise Refusal("has no meaning under left censoring", "leave it out", "entry")
        sample = read_lifetimes(durations, event_observed, weights=weights)
        self._forget()
        with np.errstate():  # lifelines would leave NumPy's warnings switched off.
            super().fit_left_censoring(
                sample.time, sample.failed, timeline, None, label, alpha, ci_labels, sample.weights
            )
        return self

    def fit_interval_censoring(
        self, lower_bound: Column, upper_bound: Column, *args: Any, **options: Any
    ) -> Self:
        """The interval-censored fit of lifelines. It has no delete-one results."""
        if options.get("weights") is not None:
            options["weights"] = Columns(None, weights=options["weights"]).numbers("weights")
        self._forget()
        with np.errstate():
            super().fit_interval_censoring(lower_bound, upper_bound, *args, **options)
        return self

    def _forget(self) -> None:
        """Drop every result of an earlier fit."""
        alpha, label = self.alpha, self._label
        self.__dict__ = {}
        KaplanMeierFitter.__init__(self, alpha, label)

    @cached_property
    def event_observed(self) -> Ints:
        """1 for each failure, and 0 for each censored row."""
        return self._sample.failed.astype(int)

    @cached_property
    def event_table(self) -> pd.DataFrame:
        """The weight that leaves, fails, is censored, enters and is present at each time."""
        return _event_table(self._sample)

    @cached_property
    def timeline(self) -> Floats:
        """The times at which the tables are given."""
        time, entry = self._risk.exit, self._sample.entry
        return np.union1d(time, [min(0.0, time[0])] if entry is None else entry)

    @cached_property
    def survival_function_(self) -> pd.DataFrame:
        """The Kaplan-Meier curve."""
        curve = self._risk.survival(self.timeline)
        # lifelines' helpers compare the table with a level, so one half must be exactly that.
        curve = np.where(np.isclose(curve, curve.round(3), ROUND_OFF, 0), curve.round(3), curve)
        return pd.DataFrame({self._label: curve}, pd.Index(self.timeline, name="timeline"))

    @cached_property
    def cumulative_density_(self) -> pd.DataFrame:
        """One less the Kaplan-Meier curve."""
        return 1 - self.survival_function_

    @cached_property
    def confidence_interval_(self) -> pd.DataFrame:
        """Pointwise log-log limits: Greenwood's, or robust ones under sampling weights."""
        alpha, names = self._interval
        if names is None:
            names = [f"{self._label}_{side}_{1 - alpha:g}" for side in ("lower", "upper")]
        limits = self._risk.steps_with_limits(alpha)[1:, self._risk.passed(self.timeline)]
        return pd.DataFrame(limits.T, self.timeline, list(names))

    @cached_property
    def confidence_interval_survival_function_(self) -> pd.DataFrame:
        """The same as `confidence_interval_`."""
        return self.confidence_interval_

    @cached_property
    def confidence_interval_cumulative_density_(self) -> pd.DataFrame:
        """The limits of `cumulative_density_`."""
        limits = self.confidence_interval_
        return (1 - limits.iloc[:, ::-1]).set_axis(limits.columns, axis=1)

    @cached_property
    def _cumulative_sq_(self) -> pd.Series:
        """The variance of log S, which lifelines' test at a fixed time reads."""
        variance = self._risk.variance[self._risk.passed(self.timeline)]
        return pd.Series(variance, self.survival_function_.index)

    @cached_property
    def _median(self) -> float:
        return float(self.percentile(0.5))

    def percentile(self, p: Any) -> Any:
        """The first time at which survival is down to `p`, or infinity. Several give a table."""
        if "_risk" not in vars(self):
            return super().percentile(p)
        levels = read_times(p, "p")
        if levels.max() > 1:
            raise Refusal(f"must be between 0 and 1, not {p!r}", argument="p")
        times = percentiles(self.timeline, self.survival_function_.to_numpy()[:, 0], levels)
        return float(times[0]) if len(times) == 1 else pd.DataFrame({self._label: times}, levels)

    @property
    def conditional_time_to_event_(self) -> pd.DataFrame:
        """The median of the life that is left at each time."""
        if "_risk" not in vars(self):
            return super().conditional_time_to_event_
        curve = self.survival_function_.iloc[:, 0]
        left = percentiles(self.timeline, curve.to_numpy(), curve.to_numpy() / 2) - self.timeline
        name = f"{self._label} - Conditional median duration remaining to event"
        return pd.DataFrame({name: left}, curve.index)


def _event_table(sample: Sample) -> pd.DataFrame:
    late, weights = sample.entry is not None, sample.weights
    entry = np.array([min(0.0, sample.time.min())]) if sample.entry is None else sample.entry
    times, codes = np.unique(np.append(sample.time, entry), return_inverse=True)
    exits, size = codes[: len(sample)], len(times)
    entries = codes[len(sample) :] if late else np.full(len(sample), codes[-1])

    def present(values: Floats) -> Floats:
        entered, left = sum_by(entries, values, size), sum_by(exits, values, size)
        return np.cumsum(entered) - head_sums(left)[:-1]

    observed = sum_by(exits, weights * sample.failed, size)
    censored = sum_by(exits, weights * ~sample.failed, size)
    columns = {
        "removed": observed + censored,
        "observed": observed,
        "censored": censored,
        "entrance": sum_by(entries, weights, size),
        "at_risk": np.add(*map(present, exact_parts(weights))),
    }
    table = pd.DataFrame(columns, index=pd.Index(times, name="event_at"))
    return table.astype(int) if sample.weight_type == "count" else table
