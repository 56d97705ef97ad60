"""Plots that stay legible, and quick, from ten units to a million."""

from compound_survival.presentation.plots.curves import (
    plot_cumulative_repairs,
    plot_survival_function,
)
from compound_survival.presentation.plots.forecasts import plot_forecast
from compound_survival.presentation.plots.lives import plot_hazard, plot_probability
from compound_survival.presentation.plots.prior import plot_prior
from compound_survival.presentation.plots.units import plot_estimates, plot_rule, plot_shrinkage

__all__ = [
    "plot_cumulative_repairs",
    "plot_estimates",
    "plot_forecast",
    "plot_hazard",
    "plot_prior",
    "plot_probability",
    "plot_rule",
    "plot_shrinkage",
    "plot_survival_function",
]
