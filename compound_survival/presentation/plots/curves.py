"""Plots against time: fitted curves over observed ones, and the forecast."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter

from compound_survival.arrays import Floats, sum_by
from compound_survival.errors import Refusal
from compound_survival.presentation.plots import style
from compound_survival.presentation.plots.style import BLUE, GREY, PALETTE
from compound_survival.results import Results
from compound_survival.sample import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_STEPS = 1000
_POINTS = 150
_FAN_STEPS = 12


@style.exclusive()
def plot_survival_function(
    results: Results, ax: "Axes | None" = None, *, units: Any = None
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
        steps = _kaplan_meier_steps(results.kaplan_meier_)
        fitted = results.survival_function_at_times(_times_across(steps))
        fitted.name = results.settings.label or "Compound"
        return _draw_comparison(style.axes(ax), steps, fitted, "Kaplan-Meier", "Survival")
    if len(positions := results.positions(units)) > len(PALETTE):
        remedy = f"one plot can show up to {len(PALETTE)}"
        raise Refusal(f"has {len(positions)} labels", remedy, "units")
    fits = results.kaplan_meier_by_unit(positions)
    own = {label: _kaplan_meier_steps(fit) for label, fit in fits.items()}
    curves = results.predict_survival_function(_times_across(*own.values()), units=list(own))
    return _draw_units(style.axes(ax), own, curves)


@style.exclusive()
def plot_cumulative_repairs(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Plot a repair log's mean cumulative repairs a unit, fitted and observed."""
    if not results.sample.recurrent:
        raise Refusal("Cumulative repairs need a repair log, fitted with fit_history")
    steps = _repair_steps(results.sample)
    fitted = results.cumulative_hazard_at_times(_times_across(steps))
    fitted.name = results.settings.label or "Compound"
    return _draw_comparison(style.axes(ax), steps, fitted, "Observed", "Repairs a unit")


@style.exclusive()
def plot_forecast(
    results: Results, /, horizon: float, ax: "Axes | None" = None, **options: Any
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
    table = results.forecast(fan_horizons(results.read_span(horizon, "horizon")), **options)
    return draw_forecast(style.axes(ax), table, results.settings.alpha)


def _kaplan_meier_steps(fitter: KaplanMeierFitter) -> pd.DataFrame:
    """A lifelines fitter's curve and band, at no more times than a plot can show."""
    times = fitter.timeline
    bulk = times[: len(times) - len(times) // 1000]
    # A few stray ages must not take up most of the axis.
    rows = style.cover(bulk if np.ptp(times) > 2 * np.ptp(bulk) else times, _MOST_STEPS)
    parts = fitter.survival_function_.iloc[rows], fitter.confidence_interval_.iloc[rows]
    return pd.concat(parts, axis=1).set_axis(["observed", "lower", "upper"], axis=1)


def _repair_steps(log: Sample) -> pd.DataFrame:
    """Nelson's mean cumulative function: the running sum of repairs for each unit watched."""
    assert log.entry is not None
    ages, codes = np.unique(np.append(0.0, log.time), return_inverse=True)
    repairs = sum_by(codes[1:], log.events, len(ages))
    continued, continuing = log.continued, log.continuing
    entered = np.searchsorted(np.sort(log.entry[~continuing]), ages, side="right")
    watched = entered - np.searchsorted(np.sort(log.time[~continued]), ages)
    rows = style.cover(ages, _MOST_STEPS)
    return pd.DataFrame({"observed": np.cumsum(repairs / np.maximum(watched, 1))[rows]}, ages[rows])


def _times_across(*steps: pd.DataFrame) -> Floats:
    """Times at which to draw a smooth curve over observed ones."""
    times = np.unique(np.concatenate([table.index for table in steps]))
    return np.union1d(
        np.linspace(times[0], times[-1], _POINTS), times[style.spread(len(times), 30)]
    )


def _draw_comparison(
    ax: "Axes", steps: pd.DataFrame, fitted: pd.Series, observed_name: str, quantity: str
) -> "Axes":
    """The fleet's fitted curve over the observed one and its band."""
    _draw_steps(ax, steps, GREY, 0.2).set_label(observed_name)
    ax.plot(fitted.index, fitted, color=BLUE, linewidth=2, label=style.plain(fitted.name))
    ax.set(xlabel="Age", ylabel=quantity, xlim=(steps.index[0], None))
    style.legend(ax)
    return ax


def _draw_units(ax: "Axes", steps: Mapping[Hashable, pd.DataFrame], fitted: pd.DataFrame) -> "Axes":
    """Each unit's own Kaplan-Meier curve beside its compound one, in one colour."""
    handles = []
    for (_, curve), table, colour in zip(fitted.items(), steps.values(), PALETTE, strict=False):
        _draw_steps(ax, table, colour, 0.12 if len(steps) <= 3 else 0)
        handles += ax.plot(curve.index, curve, "--", color=colour, linewidth=2)
    keys = [*ax.plot([], [], color=GREY, linewidth=1), *ax.plot([], [], "--", color=GREY, lw=2)]
    style.legend(ax, handles + keys, [*map(style.plain, steps), "Kaplan-Meier", "Compound"])
    ax.set(xlabel="Age", ylabel="Survival", xlim=(fitted.index[0], None))
    return ax


def _draw_steps(ax: "Axes", steps: pd.DataFrame, colour: str, shade: float) -> Any:
    if shade and "lower" in steps:
        band = steps.index, steps["lower"], steps["upper"]
        ax.fill_between(*band, step="post", color=colour, alpha=shade, linewidth=0)
    return ax.step(steps.index, steps["observed"], where="post", color=colour, linewidth=1)[0]


def fan_horizons(horizon: float) -> Floats:
    """Even steps up to a horizon."""
    return np.linspace(0, horizon, _FAN_STEPS + 1)[1:]


def draw_forecast(ax: "Axes", forecast: pd.DataFrame, alpha: float) -> "Axes":
    """Cumulative failures from now, inside their prediction interval."""
    time = np.append(0.0, forecast.index)
    expected, lower, upper = (np.append(0.0, forecast[c]) for c in ("expected", "lower", "upper"))
    beyond = np.append(False, forecast["beyond_data"].to_numpy(dtype=bool))
    label = f"{100 * (1 - alpha):g}% prediction interval"
    ax.fill_between(time, lower, upper, color=BLUE, alpha=0.2, linewidth=0, label=label)
    if (within := int((~beyond).sum())) > 1:
        ax.plot(time[:within], expected[:within], color=BLUE, linewidth=2, label="Expected")
    if beyond.any():
        rest, label = slice(within - 1, None), "Expected, past the ages in the data"
        ax.plot(time[rest], expected[rest], "--", color=BLUE, linewidth=2, label=label)
    ax.set(xlabel="Time from now", ylabel="Failures", xlim=(0, time[-1]), ylim=(0, None))
    style.legend(ax)
    return ax
