"""The fitted distribution of the units' parameters."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from compound_survival.errors import Refusal
from compound_survival.families import Family
from compound_survival.presentation.plots import style
from compound_survival.presentation.plots.style import BLUE, GREY
from compound_survival.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 40
_MOST_STEMS = 25
_TAIL = 0.005


@style.exclusive()
def plot_prior(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Plot the fitted distribution of the units' parameters."""
    if (prior := results.prior_) is None:
        raise results.settings.method.refuse("fits no prior to plot")
    if results.modes_ is not None:
        raise Refusal("Each failure mode has its own prior, so plot that of one of modes_")
    return draw_prior(style.axes(ax), prior, results.pooled_, results.family_)


def draw_prior(ax: "Axes", prior: pd.DataFrame, pooled: float, family: Family) -> "Axes":
    """A stem for each of a few atoms, or else a histogram of all but the farthest tails."""
    merged = prior.groupby("estimate")["mass"].sum()
    atoms, mass = merged.index.to_numpy(), merged.to_numpy()
    never = (atoms == 0) & (family.link == "log")
    share, atoms, mass = mass[never].sum(), atoms[~never], mass[~never]
    heavy = mass > 1e-6
    stems = len(atoms) <= _MOST_STEMS
    # Each atom of a histogram is spread as far as its neighbours.
    first, last = np.searchsorted(np.cumsum(mass), mass.sum() * np.array([_TAIL, 1 - _TAIL]))
    ends = atoms[heavy] if stems else atoms.take([first - 1, last + 1], mode="clip")
    logarithmic = style.is_wide(ends, family)
    limits = style.fit_axis(ax, "x", np.append(ends, pooled), logarithmic)
    if stems:
        ax.vlines(atoms[heavy].clip(*limits), 0, mass[heavy], color=BLUE, linewidth=3)
    else:
        edges = (np.geomspace if logarithmic else np.linspace)(*limits, _BINS + 1)
        # Counting atoms by bin would show the grid's beat against the bins.
        below = np.interp(edges, atoms, np.cumsum(mass) - mass / 2, 0, mass.sum())
        ax.stairs(np.diff(below), edges, color=BLUE, alpha=0.7, fill=True)
    ax.axvline(pooled, color=GREY, linestyle="--", linewidth=1, label="Whole fleet")
    if share >= _TAIL:
        ax.plot([], [], " ", label=f"Not shown: {share:.0%} never fail")
    ax.set(xlabel=style.parameter_name(family), ylabel="Share of units", ylim=(0, None))
    ax.yaxis.set_major_formatter(style.as_percent)
    style.legend_on_top(ax)
    return ax
