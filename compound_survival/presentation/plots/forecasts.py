"""Plots of the failures to come."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.presentation.plots import style
from compound_survival.presentation.plots.style import BLUE, GREY, RED
from compound_survival.presentation.words import coverage, time_unit_of
from compound_survival.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FAN_STEPS = 12
_INCHES_A_LETTER = 0.09
_BEYOND = "Projected"


@style.exclusive()
def plot_forecast(
    results: Results, /, horizon: Any = None, ax: "Axes | None" = None, **options: Any
) -> "Axes":
    """Plot the fleet's cumulative failures up to a horizon, with their prediction interval.

    Parameters
    ----------
    horizon
        How far ahead to look.
    ax
        The axes to draw on.
    **options
        Arguments of `forecast`, other than ``by``. With ``periods``, each period has a bar.
    """
    if options.get("by") is not None:
        raise Refusal("is of no use in a plot of the whole fleet", "choose its $items", "by")
    alpha = options.get("alpha") or results.settings.alpha
    if horizon is None or options.get("periods") is not None:
        table = results.forecast(horizon, **options)
        return draw_periods(style.axes(ax), table, alpha)
    if options.get("cumulative") is False:
        raise Refusal("must be true in a plot up to a horizon", "or pass $periods", "cumulative")
    table = results.forecast(fan_horizons(results.read_span(horizon, "horizon")), **options)
    return draw_forecast(style.axes(ax), table, alpha, time_unit_of(results))


def fan_horizons(horizon: float) -> Floats:
    """Even steps up to a horizon."""
    return np.linspace(0, horizon, _FAN_STEPS + 1)[1:]


def draw_forecast(ax: "Axes", forecast: pd.DataFrame, alpha: float, unit: str | None) -> "Axes":
    """Cumulative failures from now, inside their prediction interval, and any ``observed``."""
    time = np.append(0.0, forecast.index)
    expected, lower, upper = (np.append(0.0, forecast[c]) for c in ("expected", "lower", "upper"))
    beyond = np.append(False, forecast["beyond_data"].to_numpy(dtype=bool))
    label = f"{coverage(alpha)} interval"
    ax.fill_between(time, lower, upper, color=BLUE, alpha=0.2, linewidth=0, label=label)
    if (within := int((~beyond).sum())) > 1:
        ax.plot(time[:within], expected[:within], color=BLUE, linewidth=2, label="Expected")
    if beyond.any():
        rest = slice(within - 1, None)
        ax.plot(time[rest], expected[rest], "--", color=BLUE, linewidth=2, label=_BEYOND)
    if "observed" in forecast:
        ax.plot(time[1:], forecast["observed"], "o", color=RED, label="Observed", clip_on=False)
    ax.set(xlabel=style.timed("Time from now", unit), xlim=(0, time[-1]))
    style.plain_numbers(ax)
    _count_axis(ax)
    style.legend(ax)
    return ax


def period_name(period: Any) -> str:
    """A period as people write it: a month by its name, and a week by its first day."""
    if not isinstance(period, pd.Period):
        return f"Period {period}"
    if period.freqstr == "M":
        return str(period.strftime("%b %Y"))
    return str(period).split("/")[0]


def draw_periods(ax: "Axes", forecast: pd.DataFrame, alpha: float) -> "Axes":
    """A bar for each period, with its prediction interval and any ``observed`` count."""
    places, beyond = np.arange(len(forecast)), forecast["beyond_data"].to_numpy(dtype=bool)
    for rows, label, hatch in ((~beyond, "Expected", None), (beyond, _BEYOND, "//")):
        if rows.any():
            look: dict[str, Any] = {"color": BLUE, "alpha": 0.45, "hatch": hatch}
            ax.bar(places[rows], forecast["expected"][rows], edgecolor="white", label=label, **look)
    ends = forecast["lower"], forecast["upper"]
    ax.vlines(places, *ends, color=GREY, linewidth=1.5, label=f"{coverage(alpha)} interval")
    if "observed" in forecast:
        ax.plot(places, forecast["observed"], "o", color=RED, label="Observed", clip_on=False)
    names = list(map(period_name, forecast.index))
    room = ax.bbox.width / ax.figure.dpi / (_INCHES_A_LETTER * (1 + max(map(len, names))))
    step = int(np.ceil(len(names) / max(room, 1)))
    ax.set_xticks(places[::step], names[::step])
    _count_axis(ax)
    style.legend_on_top(ax)
    return ax


def _count_axis(ax: "Axes") -> None:
    ax.set(ylabel="Failures", ylim=(0, None))
    ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
