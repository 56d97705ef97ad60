"""Plots with a mark for each unit. Past a few hundred units, they show an even selection."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, Ints
from compound_survival.families import Family
from compound_survival.presentation.plots import style
from compound_survival.presentation.plots.style import BLUE, GREY, RED
from compound_survival.presentation.words import coverage
from compound_survival.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 30
_MOST_RANKS = 300
_MOST_LINES = 120
_MOST_POINTS = 600
_REACH = 30  # A unit's own estimate is drawn up to so many times the highest compound one.
_UNCLIPPED: dict[str, Any] = {"clip_on": False, "in_layout": False}


@style.exclusive()
def plot_estimates(results: Results, ax: "Axes | None" = None, *, units: Any = None) -> "Axes":
    """Plot the estimates with their intervals, worst first. Up to 30 units are named.

    Parameters
    ----------
    ax
        The axes to draw on.
    units
        The labels of the units to show, from the top. By default, all of them.
    """
    order = results.worst_first(by_estimate=True) if units is None else results.positions(units)
    fleet = results.pooled_, results.family_, results.settings.alpha
    return draw_estimates(style.axes(ax), results.estimates_, order, *fleet)


@style.exclusive()
def plot_shrinkage(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Plot how each estimate moves from the unit's own data to the compound value.

    A triangle marks a value off the scale, such as the zero rate of a unit without failures.
    """
    table, alone = results.estimates_, results.unpooled_.to_numpy()
    return draw_shrinkage(style.axes(ax), table, alone, results.pooled_, results.family_)


def draw_estimates(
    ax: "Axes", estimates: pd.DataFrame, order: Ints, pooled: float, family: Family, alpha: float
) -> "Axes":
    """Estimates and their intervals, with the first in `order` at the top."""
    places = style.spread(len(order), _MOST_RANKS)
    shown, named = estimates.iloc[order[places]], len(order) <= MOST_NAMED
    estimate = shown["estimate"].to_numpy()
    values = np.append(estimate, pooled)
    logarithmic = style.is_wide(np.append(values, shown.get("upper", [])), family)
    if "lower" in shown:
        # One interval that reaches nearly to zero must not squeeze all the others.
        floor = values.min() / 10 if logarithmic else -np.inf
        values = np.concatenate([values, np.maximum(shown["lower"], floor), shown["upper"]])
    limits = style.fit_axis(ax, "x", values, logarithmic)
    if "lower" in shown:
        ends = shown["lower"].clip(*limits), shown["upper"].clip(*limits)
        width = float(np.clip(200 / len(shown), 1, 3))
        label = f"{coverage(alpha)} interval"
        ax.hlines(places + 1, *ends, color=BLUE, alpha=0.35, linewidth=width, label=label)
    size = 5 if named else 2
    ax.plot(estimate.clip(*limits), places + 1, "o", color=BLUE, ms=size, label="Estimate")
    ax.axvline(pooled, color=GREY, linestyle="--", linewidth=1, label="Whole fleet")
    ax.set(
        xlabel=style.parameter_name(family), ylim=(1.02 * len(order) + 0.5, 0.5 - len(order) / 50)
    )
    if named:
        labels = [style.plain(label) for label in shown.index]
        ax.set_yticks(places + 1, labels, fontsize="small" if len(order) > 15 else None)
    else:
        ax.set_ylabel("Rank, worst first")
        ax.yaxis.set_major_formatter(lambda rank, _: f"{rank:,.0f}" if rank >= 0 else "")
    style.legend_on_top(ax)
    return ax


def draw_shrinkage(
    ax: "Axes", estimates: pd.DataFrame, alone: Floats, pooled: float, family: Family
) -> "Axes":
    """A line for each unit, from its own data's estimate to the compound one."""
    compound, failed = estimates["estimate"].to_numpy(), estimates["events"].to_numpy() > 0
    groups = []
    for rows, colour, label in _by_outcome(failed & ~np.isnan(alone), ~failed & ~np.isnan(alone)):
        picks = rows[np.argsort(compound[rows])[style.spread(len(rows), _MOST_LINES // 2)]]
        groups.append((np.array([alone[picks], compound[picks]]), colour, label))
    values = np.concatenate([[pooled], *(ends.ravel() for ends, _, _ in groups)])
    if logarithmic := style.is_wide(values, family):
        # A failure in the first instant must not push the compound estimates off the scale.
        values = np.minimum(values, _REACH * max(compound.max(), pooled))
    limits = style.fit_axis(ax, "y", values, logarithmic)
    for ends, colour, label in groups:
        drawn = ends.clip(*limits)
        lines = ax.plot([0, 1], drawn, color=colour, linewidth=0.9, alpha=0.55)
        lines[0].set_label(label)
        sides = np.broadcast_to([[0], [1]], ends.shape)
        for marker, where in (("o", ends == drawn), ("v", ends < drawn), ("^", ends > drawn)):
            ax.plot(sides[where], drawn[where], marker, color=colour, ms=4, **_UNCLIPPED)
    ax.axhline(pooled, color=GREY, linestyle="--", linewidth=1, label="Whole fleet")
    ax.set_xticks([0, 1], ["Each unit alone", "Compound"])
    ax.set(xlim=(-0.15, 1.15), ylabel=style.parameter_name(family))
    style.legend_on_top(ax)
    return ax


@style.exclusive()
def plot_rule(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Plot the estimate against age, for failed and for censored units.

    Where a unit has more than one lifetime, its exposure takes the place of age.
    """
    sample, family, estimates = results.sample, results.family_, results.estimates_
    ax, ages = style.axes(ax), sample.by_unit(sample.time) if sample.one_lifetime_each else None
    estimate, failed = estimates["estimate"].to_numpy(), estimates["events"].to_numpy() > 0
    x = estimates["exposure"].to_numpy() if ages is None else ages
    if ages is None and np.ptp(x) == 0:
        x, name = estimates["events"].to_numpy(), "Failures"
    else:
        name = "Exposure" if ages is None else "Age"
    shown = []
    for rows, colour, label in _by_outcome(failed, ~failed, single=ages is not None):
        rows = rows[np.argsort(x[rows])]
        picks = rows[style.cover(x[rows], _MOST_POINTS)]
        size = 5 if len(picks) < 100 else 2.5
        ax.plot(x[picks], estimate[picks], "o", color=colour, ms=size, label=label, **_UNCLIPPED)
        shown.append(estimate[picks])
    values = np.concatenate(shown)
    style.fit_axis(ax, "y", values, values.min() > 0 and style.is_wide(values, family))
    if name == "Exposure" and x.min() > 0 and x.max() > 100 * x.min():
        ax.set_xscale("log")
    ax.set(xlabel=name, ylabel=style.parameter_name(family))
    style.legend(ax)
    return ax


def _by_outcome(
    failed: np.ndarray, rest: np.ndarray, *, single: bool = False
) -> list[tuple[Ints, str, str]]:
    names = ("Failed", "Censored") if single else ("With a failure", "Without a failure")
    groups = zip((failed, rest), (RED, BLUE), names, strict=True)
    return [(np.flatnonzero(rows), colour, name) for rows, colour, name in groups if rows.any()]
