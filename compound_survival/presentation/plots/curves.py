"""Plots against age of fitted curves over observed ones."""

from collections.abc import Hashable, Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.presentation.plots import style
from compound_survival.presentation.plots.observed import mean_repairs
from compound_survival.presentation.plots.style import BLUE, GREY, PALETTE
from compound_survival.presentation.words import unit_noun
from compound_survival.product_limit.incidence import observed_incidence
from compound_survival.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_STEPS = 1000
_POINTS = 150
_COLUMNS = ["observed", "lower", "upper"]


@style.exclusive()
def plot_survival_function(
    results: Results,
    ax: "Axes | None" = None,
    *,
    units: Any = None,
    by: Literal["mode"] | None = None,
) -> "Axes":
    """Plot the fleet's fitted survival curve over Kaplan-Meier's, or Turnbull's, and its band.

    Parameters
    ----------
    ax
        The axes to draw on.
    units
        The labels of up to 8 units, to show each one's own curve beside its compound curve instead.
    by
        ``"mode"`` shows each mode's cumulative incidence instead, fitted and observed.
    """
    if by not in (None, "mode"):
        raise Refusal(f'must be None or "mode", not {by!r}', "name units with $units", "by")
    if by and units is not None:
        raise Refusal("The modes' incidences are the whole fleet's", "give $by or $units, not both")
    name = "Turnbull" if results.sample.inspected else "Kaplan-Meier"
    if by:
        return _plot_incidence(results, ax)
    if units is None:
        steps = _kaplan_meier_steps(results.kaplan_meier_)
        fitted = results.survival_function_at_times(_times_across(steps))
        return _draw_comparison(style.axes(ax), results, steps, fitted, name, "Survival")
    fits = results.kaplan_meier_by_unit(style.few_units(results, units))
    own = {label: _kaplan_meier_steps(fit) for label, fit in fits.items()}
    curves = results.predict_survival_function(_times_across(*own.values()), units=list(own))
    return _draw_pairs(style.axes(ax), results, own, curves, name, "Survival")


def _plot_incidence(results: Results, ax: "Axes | None") -> "Axes":
    results.cumulative_incidence(0.0)  # Refuses a fit without modes.
    rows, ages = results.sample.first_failures(), _kaplan_meier_steps(results.kaplan_meier_).index
    observed = observed_incidence(rows, ages.to_numpy(), results.settings.alpha)
    assert rows.modes is not None
    steps = {
        mode: pd.DataFrame(observed[:, k].T, ages, _COLUMNS) for k, mode in enumerate(rows.modes)
    }
    fitted = results.cumulative_incidence(_times_across(*steps.values()))
    name = "Turnbull" if rows.inspected else "Aalen-Johansen"
    ax = _draw_pairs(style.axes(ax), results, steps, fitted, name, "Failed by each mode")
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(style.as_percent)
    return ax


@style.exclusive()
def plot_cumulative_repairs(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Plot a repair log's mean cumulative repairs a unit: fitted, over Nelson's and its band."""
    if not results.sample.recurrent:
        raise Refusal("Cumulative repairs need a repair log, fitted with fit_history")
    steps = mean_repairs(results.sample, results.settings.alpha)
    steps = steps.iloc[style.cover(steps.index.to_numpy(), _MOST_STEPS)]
    fitted = results.cumulative_hazard_at_times(_times_across(steps))
    quantity = f"Repairs per {unit_noun(results).one}"
    return _draw_comparison(style.axes(ax), results, steps, fitted, "Observed", quantity)


def _kaplan_meier_steps(fitter: KaplanMeierFitter) -> pd.DataFrame:
    """A lifelines fitter's curve and band, at no more times than a plot can show."""
    times = fitter.timeline
    bulk = times[: len(times) - len(times) // 1000]
    # A few stray ages must not take up most of the axis.
    rows = style.cover(bulk if np.ptp(times) > 2 * np.ptp(bulk) else times, _MOST_STEPS)
    parts = fitter.survival_function_.iloc[rows], fitter.confidence_interval_.iloc[rows]
    return pd.concat(parts, axis=1).set_axis(_COLUMNS, axis=1)


def _times_across(*steps: pd.DataFrame) -> Floats:
    """Times at which to draw a smooth curve over observed ones."""
    times = np.unique(np.concatenate([table.index for table in steps]))
    return np.union1d(
        np.linspace(times[0], times[-1], _POINTS), times[style.spread(len(times), 30)]
    )


def _draw_comparison(
    ax: "Axes", results: Results, steps: pd.DataFrame, fitted: pd.Series, name: str, quantity: str
) -> "Axes":
    """The fleet's fitted curve over the observed one, which has this `name`, and its band."""
    _draw_steps(ax, steps, GREY, 0.2).set_label(name)
    label = style.plain(results.settings.label or "Compound")
    ax.plot(fitted.index, fitted, color=BLUE, linewidth=2, label=label)
    ax.set_ylabel(style.plain(quantity))
    style.age_axis(ax, results, steps.index[0])
    style.legend(ax)
    return ax


def _draw_pairs(
    ax: "Axes",
    results: Results,
    steps: Mapping[Hashable, pd.DataFrame],
    fitted: pd.DataFrame,
    name: str,
    quantity: str,
) -> "Axes":
    """Each label's observed curve beside its fitted one, in one colour."""
    handles = []
    for (_, curve), table, colour in zip(fitted.items(), steps.values(), cycle(PALETTE)):
        _draw_steps(ax, table, colour, 0.12 if len(steps) <= style.MOST_BANDS else 0)
        handles += ax.plot(curve.index, curve, "--", color=colour, linewidth=2)
    keys = [*ax.plot([], [], color=GREY, linewidth=1), *ax.plot([], [], "--", color=GREY, lw=2)]
    style.legend(ax, handles + keys, [*map(style.plain, steps), name, "Compound"])
    ax.set_ylabel(quantity)
    style.age_axis(ax, results, fitted.index[0])
    return ax


def _draw_steps(ax: "Axes", steps: pd.DataFrame, colour: str, shade: float) -> Any:
    if shade:
        band = steps.index, steps["lower"], steps["upper"]
        ax.fill_between(*band, step="post", color=colour, alpha=shade, linewidth=0)
    return ax.step(steps.index, steps["observed"], where="post", color=colour, linewidth=1)[0]
