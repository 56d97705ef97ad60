"""The public fitter: arguments in, the results' answers out."""

import inspect
import os
from collections.abc import Callable, Hashable
from copy import deepcopy
from typing import Any, Self, cast

import pandas as pd

from compound_survival import families, methods, storage
from compound_survival.errors import Refusal
from compound_survival.fitter.borrowing import arguments_of, attribute, call
from compound_survival.presentation import plots, report
from compound_survival.presentation import summary as text
from compound_survival.results import Results, Settings
from compound_survival.sample import (
    Column,
    Sample,
    read_counts,
    read_dates,
    read_history,
    read_intervals,
    read_lifetimes,
    read_warranty,
)
from compound_survival.sample.stream import Stream


class NotFittedError(Refusal, AttributeError):
    """A result was asked for before any fit."""


class CompoundFitter:
    """Estimate each unit's own parameter, by borrowing strength from the other units.

    A fit keeps the settings as they stood, so changing one afterwards affects only the next fit.
    Each result is the caller's own copy. Each plot draws on `ax`, by default the current axes.

    Parameters
    ----------
    family
        A name such as ``"exponential"``, or an object such as ``families.Weibull(shape=2)``. A
        shape that is not given is estimated. The default is the exponential for counts. For
        ages it is ``"flexible"``: a hazard that departs from the Weibull as far as the data show,
        with a partly pooled curve for each unit whose data support one.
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
        self.bounds = bounds
        self.reference_age = reference_age
        self.alpha = alpha
        self.label = label
        self._results: Results | None = None
        self._settings()

    @arguments_of(read_lifetimes)
    def fit(self, **columns: Any) -> Self:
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
            Rows with the same label share a parameter. By default each item is a unit.
        item
            Rows with the same label are one physical item, whose latest row says whether it is in
            service. In `update`, a known item's new rows continue or supersede its earlier ones.
        mode
            The cause of each failure, and blank on running rows. Each mode gets its own curve, and
            its own rate for each unit. Without `event_observed`, the rows that have a mode failed.
        entry
            The age at which observation began.
        weights
            How many identical rows each row stands for.
        formula
            Covariates, such as ``"load + C(site)"``. A known size is ``offset(log(length))``.
        strata
            Sets of units that each get their own baseline.
        groups
            Further levels with partly pooled effects, nested or crossed, such as
            ``["site", "supplier"]``. ``unit=["site", "machine"]`` makes ``site`` one too.
        rounding
            How the ages were rounded: ``"up"``, ``"down"``, ``"nearest"`` or ``"none"``. ``"auto"``
            looks for a period that is coarse enough to matter.
        nuisance
            The second measurement of a bivariate family.
        weight_type
            ``"sampling"`` admits fractional weights, which are constant within a unit.
        entry_type
            ``"selected"`` if only units that survived to entry are in the data, or ``"window"``
            if entry only opened the window on a row. The default is ``"selected"`` where every
            unit has one row or, given `item`, is one item that fails at most once.
        failure_value
            The value of `event_observed` that means a failure, where that is not plain.
        time_unit
            The unit in which timedeltas are read, such as ``"hours"``.

        Returns
        -------
        self
        """
        return self._fit(read_lifetimes(**columns, negative=self._negative), columns["time_unit"])

    @arguments_of(read_intervals)
    def fit_interval_censoring(self, **columns: Any) -> Self:
        """Fit failures that were found at inspections. Other arguments are as in `fit`.

        Parameters
        ----------
        lower_bound
            The last age at which the item was known to be sound. 0 or blank is left censoring.
        upper_bound
            The age at which it was found to have failed. Infinity or blank is a running item, and
            equal bounds are an exact age.

        Returns
        -------
        self
        """
        return self._fit(read_intervals(**columns, negative=self._negative), columns["time_unit"])

    @arguments_of(read_dates)
    def fit_dates(self, **columns: Any) -> Self:
        """Fit dated records, after which forecasts can come by month or quarter.

        Dates may be datetimes, periods or text. Other arguments are as in `fit`.

        Parameters
        ----------
        start
            The date on which each item was put in service, or one date for all.
        end
            The date of its failure or removal, and blank while it is running.
        event_observed
            Whether each row failed. By default those with an end date did. An end date without a
            failure is a removal, unless none is blank and it is the as-of date.
        as_of
            The last date in the records, which forecasts follow. None gives no calendar.
        entry
            The date on which observation began, for each row or for all; or the age.
        age
            A meter's reading at the end, such as hours run, to use as the age. A number in `entry`
            is then its reading at `start`. Each item goes on at the rate of use that these show.
        usage
            The age that each item gains in a day, such as hours run, where no meter was read.
        repair_date, failures
            For a repair log, whose machines are the units: the date of each repair, blank for a
            machine without any, and their number. `end` is then the machine's removal.
        time_unit
            The unit of the ages, and of horizons that are plain numbers. By default days, unless
            `age` or `usage` gives the ages.
        date_order
            ``"dmy"``, ``"mdy"`` or ``"ymd"``, for text such as 01/02/2024.

        Returns
        -------
        self
        """
        plain = columns["age"] is None and columns["usage"] is None
        sample, unit = read_dates(**columns), columns["time_unit"]
        return self._fit(sample, unit or ("days" if plain else None))

    @arguments_of(read_warranty)
    def fit_warranty(self, **columns: Any) -> Self:
        """Fit a Nevada chart. Each period's shipment is a unit, and ages are in periods.

        Parameters
        ----------
        chart
            The returns, with a row for each period of shipment and a column for each period of
            return or each age; or a long table with a row for each such cell, or for each return.
            Periods are labelled by periods, dates, text such as "Jan 2024", or whole numbers.
            Totals are passed over.
        shipped
            The number shipped in each period: a Series, a dictionary or a table by period; the
            name of a column of the chart; a value for each shipment; or one for all.
        as_of, entry
            The last and first periods in which returns were recorded. By default the chart's.
            Returns and shipments after `as_of` are left out.
        max_age
            The warranty's length in periods, after which no return is seen or forecast.
        shipped_at
            When in its period a shipment enters service: ``"start"``, ``"middle"`` or ``"end"``.
            By default the middle, so that a return in the same period came before age ½ and one in
            the next between ½ and 1½. If the chart lacks that diagonal, by default the end.
        by_age
            Whether numbers in place of the periods of return count the periods since shipment. By
            default the chart's labels and shape show it.
        freq
            ``"W"``, ``"M"``, ``"Q"`` or ``"Y"``, to gather dates or shorter periods into these.
        ship_period, return_period, returns
            The names of a long table's columns, where those are not plain.
        unit
            Columns of both tables that divide a period's shipment further, such as the plant.
        mode
            The chart's column with the cause of each row's returns.
        groups, formula, strata
            As in `fit`, naming columns of the shipments or of the chart.
        date_order
            As in `fit_dates`.

        Returns
        -------
        self
        """
        sample = read_warranty(**columns)
        return self._fit(sample, sample.calendar and sample.calendar.time_unit)  # type: ignore[arg-type]

    @arguments_of(read_counts)
    def fit_counts(self, **columns: Any) -> Self:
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
        return self._fit(read_counts(**columns), columns["time_unit"])

    @arguments_of(read_history)
    def fit_history(self, **columns: Any) -> Self:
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
        return self._fit(read_history(**columns), columns["time_unit"])

    # A type cannot add a keyword to borrowed arguments, so these are checked when it is called.
    @arguments_of(cast("Callable[..., Sample]", read_lifetimes))
    def fit_sequence(self, *, refit_growth: float = 0.25, **columns: Any) -> Self:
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
        settings = self._settings(columns["time_unit"])
        rows = {name: columns.pop(name) for name in _ROW_ARGUMENTS}
        stream = Stream.open(arguments=rows, negative=self._negative, **columns)
        self._results = Results.in_sequence(settings, stream, refit_growth)
        return self

    def update(
        self,
        durations: Column = None,
        event_observed: Column = None,
        *,
        data: pd.DataFrame | None = None,
        unit: Column = None,
        item: Column = None,
        entry: Column = None,
        weights: Column = None,
        strata: Column = None,
        groups: Column = None,
        nuisance: Column = None,
    ) -> Self:
        """Add rows to a sequence, with the same result as if they had come with the others.

        It takes the row arguments that `fit_sequence` took. Those that were column names may be
        left out, so ``update(data=new_rows)`` is often enough. If it fails, nothing changes.
        """
        rows = {name: value for name, value in locals().items() if name in _ROW_ARGUMENTS}
        if self._results is None or not self._results.is_sequence:
            raise Refusal("update adds rows to a sequence, so call fit_sequence first")
        self._results = self._results.extended(data, rows)
        return self

    @property
    def results_(self) -> Results:
        """The latest fit, as one immutable object that gives all of the fitter's answers."""
        if self._results is None:
            remedy = "call fit, or another of the fit_ methods"
            raise NotFittedError("There is no fit yet", remedy)
        return self._results

    @property
    def modes_(self) -> "dict[Hashable, CompoundFitter] | None":
        """Each failure mode's own fit, by label, as if no other mode could end a life."""
        modes = self.results_.modes_
        return modes and {label: _holding(own) for label, own in modes.items()}  # type: ignore[return-value]

    estimates_ = attribute(Results.estimates_)
    family_ = attribute(Results.family_)
    reference_age_ = attribute(Results.reference_age_)
    has_posterior = attribute(Results.has_posterior)
    pooled_ = attribute(Results.pooled_)
    unpooled_ = attribute(Results.unpooled_)
    prior_ = attribute(Results.prior_)
    params_ = attribute(Results.params_)
    coefficients_ = attribute(Results.coefficients_)
    group_estimates_ = attribute(Results.group_estimates_)
    variance_components_ = attribute(Results.variance_components_)
    log_likelihood_ = attribute(Results.log_likelihood_)
    kaplan_meier_ = attribute(Results.kaplan_meier_)
    summary = attribute(Results.summary)
    findings_ = attribute(Results.findings_)

    cumulative_hazard_at_times = call(Results.cumulative_hazard_at_times)
    survival_function_at_times = call(Results.survival_function_at_times)
    cumulative_incidence = call(Results.cumulative_incidence)
    predict = call(Results.predict)
    predict_history = call(Results.predict_history)
    predict_counts = call(Results.predict_counts)
    predict_survival_function = call(Results.predict_survival_function)
    remaining_life = call(Results.remaining_life)
    forecast = call(Results.forecast)
    forecast_samples = call(Results.forecast_samples)
    spares = call(Results.spares)
    life_summary = call(Results.life_summary)
    replacement_age = call(Results.replacement_age)
    backtest = call(Results.backtest)
    flag = call(Results.flag)
    rank = call(Results.rank)
    decide = call(Results.decide)
    compare_km = call(Results.compare_km)
    compare_units = call(Results.compare_units)
    compare_families = call(Results.compare_families)
    compare_methods = call(Results.compare_methods)

    plot_estimates = call(plots.plot_estimates)
    plot_shrinkage = call(plots.plot_shrinkage)
    plot_prior = call(plots.plot_prior)
    plot_rule = call(plots.plot_rule)
    plot_survival_function = call(plots.plot_survival_function)
    plot_probability = call(plots.plot_probability)
    plot_hazard = call(plots.plot_hazard)
    plot_cumulative_repairs = call(plots.plot_cumulative_repairs)
    plot_forecast = call(plots.plot_forecast)
    print_summary = call(text.print_summary)
    to_html = call(report.to_html)
    save = call(storage.save)

    def _settings(self, time_unit: str | None = None) -> Settings:
        family = None if self.family is None else families.resolve(self.family)
        others = self.bounds, self.reference_age, self.alpha, self.label
        # A method or a family may hold an array that its owner goes on to change.
        return deepcopy(Settings(family, methods.resolve(self.method), *others, time_unit))

    @property
    def _negative(self) -> bool:
        return self.family is not None and families.resolve(self.family).negative

    def _fit(self, sample: Sample, time_unit: str | None) -> Self:
        self._results = Results.of(self._settings(time_unit), sample)
        return self

    def __repr__(self) -> str:
        if self._results is not None:
            return repr(self._results).replace("Results", "CompoundFitter", 1)
        family, name = self.family or "default family", methods.resolve(self.method).name
        return f'<CompoundFitter: {family}, "{name}">'

    def _repr_html_(self) -> str | None:
        # Showing a sequence must not start its fit to all the rows.
        if (results := self._results) is None or results.is_sequence:
            return None
        return text.as_html(
            results.diagnostics, text.worst_units(results), text.worst_groups(results)
        )


def load(path: str | os.PathLike[str]) -> CompoundFitter:
    """Open a fit that `CompoundFitter.save` stored. Nothing is refitted, and no code is run.

    The fitter has the settings with which the fit was made. A file that is damaged, is no stored
    fit or comes from a later release raises `Refusal`.
    """
    return _holding(storage.read(path))


def _holding(results: Results) -> CompoundFitter:
    """The fitter that has some results, and their settings."""
    settings = vars(deepcopy(results.settings))
    fitter = CompoundFitter(
        **{k: settings[k] for k in inspect.signature(CompoundFitter).parameters}
    )
    fitter._results = results  # noqa: SLF001
    return fitter


_ROW_ARGUMENTS = [
    name
    for name in inspect.signature(CompoundFitter.update).parameters
    if name not in ("self", "data")
]
