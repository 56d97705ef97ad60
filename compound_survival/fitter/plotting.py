"""The fitter's plots and its report."""

from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from compound_survival.arrays import Ints
from compound_survival.files import replacing
from compound_survival.presentation.plots import Fitted, curves, prior, style
from compound_survival.presentation.plots import units as unit_plots
from compound_survival.presentation.report import look_ahead, render
from compound_survival.presentation.report.times import named_unit, read_span
from compound_survival.product_limit import kaplan_meier
from compound_survival.sample import Sample
from compound_survival.sample.columns import listing
from compound_survival.sample.roster import new_items

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class PlottingMixin:
    """Each plot draws on `ax`, by default the current axes, and returns it."""

    def plot_estimates(self: Fitted, ax: "Axes | None" = None, *, units: Any = None) -> "Axes":
        """Plot the estimates with their intervals, worst first. Up to 30 units are named.

        Parameters
        ----------
        ax
            The axes to draw on.
        units
            The labels of the units to show, from the top. By default, all of them.
        """
        family, table = self.family_, self.estimates_
        if units is None:
            order = unit_plots.worst_first(table, family)
        else:
            order = _positions(self._sample, units)
        return unit_plots.draw_estimates(
            style.axes(ax), table, order, self.pooled_, family, self.alpha
        )

    def plot_shrinkage(self: Fitted, ax: "Axes | None" = None) -> "Axes":
        """Plot how each estimate moves from the unit's own data to the compound value.

        A triangle marks a value off the scale, such as the zero rate of a unit without failures.
        """
        alone, table = self.unpooled_.to_numpy(), self.estimates_
        return unit_plots.draw_shrinkage(style.axes(ax), table, alone, self.pooled_, self.family_)

    def plot_prior(self: Fitted, ax: "Axes | None" = None) -> "Axes":
        """Plot the fitted distribution of the units' parameters."""
        if (fitted := self.prior_) is None:
            raise self.method.refuse("fits no prior to plot")
        return prior.draw_prior(style.axes(ax), fitted, self.pooled_, self.family_)

    def plot_rule(self: Fitted, ax: "Axes | None" = None) -> "Axes":
        """Plot the estimate against age, for failed and for censored units.

        Where a unit has more than one lifetime, its exposure takes the place of age.
        """
        sample, table, ages = self._sample, self.estimates_, None
        if sample.one_lifetime_each:
            ages = sample.by_unit(sample.time)
        return unit_plots.draw_rule(style.axes(ax), table, ages, self.family_)

    def plot_survival_function(
        self: Fitted, ax: "Axes | None" = None, *, units: Any = None
    ) -> "Axes":
        """Plot the fleet's fitted survival curve over Kaplan-Meier's curve and band.

        Parameters
        ----------
        ax
            The axes to draw on.
        units
            The labels of up to 8 units, to show each one's own Kaplan-Meier curve beside its
            compound curve instead.
        """
        if units is None:
            steps = curves.kaplan_meier_steps(self.kaplan_meier_)
            fitted = self.survival_function_at_times(curves.times_across(steps))
            fitted = fitted.rename(self.label or "Compound")
            return curves.draw_comparison(style.axes(ax), steps, fitted, "Kaplan-Meier", "Survival")
        self._fit.require_ages("Kaplan-Meier")
        rows, codes = self._fit.data.first_failures(), _positions(self._sample, units)
        if len(codes) > len(style.PALETTE):
            raise ValueError(f"units has {len(codes)} labels; one plot can show up to 8.")
        labels = list(rows.unit_index[codes])
        fits = (
            kaplan_meier(rows.take(rows.unit_codes == code), None, self.alpha) for code in codes
        )
        own = dict(zip(labels, map(curves.kaplan_meier_steps, fits), strict=True))
        fitted = self.predict_survival_function(curves.times_across(*own.values()), units=labels)
        return curves.draw_units(style.axes(ax), own, fitted)

    def plot_cumulative_repairs(self: Fitted, ax: "Axes | None" = None) -> "Axes":
        """Plot a repair log's mean cumulative repairs a unit, fitted and observed."""
        if self._sample.kind != "history":
            raise ValueError("Cumulative repairs need a repair log, fitted with fit_history.")
        steps = curves.repair_steps(self._sample)
        fitted = self.cumulative_hazard_at_times(curves.times_across(steps))
        fitted = fitted.rename(self.label or "Compound")
        return curves.draw_comparison(style.axes(ax), steps, fitted, "Observed", "Repairs a unit")

    def plot_forecast(
        self: Fitted, horizon: float, ax: "Axes | None" = None, **options: Any
    ) -> "Axes":
        """Plot the fleet's cumulative failures up to a horizon, with their prediction interval.

        Parameters
        ----------
        horizon
            How far ahead to look.
        ax
            The axes to draw on.
        **options
            Arguments of `forecast`, other than ``by`` and ``cumulative``.
        """
        table = self.forecast(curves.fan_horizons(self._one_time(horizon, "horizon")), **options)
        return curves.draw_forecast(style.axes(ax), table, self.alpha)

    def to_html(
        self: Fitted,
        path: str | PathLike[str] | None = None,
        *,
        title: str | None = None,
        time_unit: str | None = None,
        horizon: float | str | None = None,
        **options: Any,
    ) -> str | None:
        """Make a self-contained report: the ranking, the forecast and the evidence for them.

        Parameters
        ----------
        path
            The file to write. Without it, the page is returned.
        title
            By default, the fitter's label.
        time_unit
            The unit of the times, such as ``"hours"`` or ``"cycles"``; by default the fit's.
            With a unit of the calendar, rates are given per 100 years in service.
        horizon
            How far to forecast: a number, or a span such as ``"6 months"``. By default a year, or
            about a quarter of the oldest age where the data span less or their unit is unknown.
            Counts have no default.
        **options
            Arguments of `forecast`, other than ``by`` and ``cumulative``.
        """
        time_unit = time_unit or self._fit.settings.time_unit
        unit = named_unit(time_unit) if time_unit else None
        span = read_span(horizon, "horizon", unit) if isinstance(horizon, str) else horizon
        span = None if span is None else self._one_time(span, "horizon")
        outlook = look_ahead(self, span, unit, options)
        page = render(self, title or self.label or "Reliability report", unit, outlook)
        if path is None:
            return page
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))
        return None


def _positions(sample: Sample, units: Any) -> Ints:
    """The positions of one label or several, each of a fitted unit."""
    roster = new_items(sample, units)
    if roster.unseen_units is not None:
        unknown = listing(roster.unseen_units.index)
        raise ValueError(f"units has labels that were not fitted: {unknown}.")
    return np.array(list(dict.fromkeys(roster.known.unit)))
