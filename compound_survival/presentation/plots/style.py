"""What the plots share: colours, labels, scales and thinning."""

import re
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from compound_survival import families
from compound_survival.arrays import Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.presentation.words import time_unit_of
from compound_survival.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, RED, GREY = "#0072b2", "#d55e00", "#666666"
PALETTE = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")

MOST_BANDS = 3
"""More bands than this hide each other, so the curves then go without."""

_LABEL_LENGTH = 40
_LOG_RATIO = 12
_DECADES = 5
_LEGEND_INCHES = 0.3
_LEGEND: dict[str, Any] = {"fontsize": "small", "framealpha": 0.9, "edgecolor": "none"}
_DRAWING = threading.RLock()


@contextmanager
def exclusive() -> Iterator[None]:
    """Make one plot or report at a time.

    matplotlib's settings and the warning filters belong to the whole process. We and the libraries
    change them for a while, so overlapping threads would each restore the other's changes.
    """
    with _DRAWING:
        yield


def axes(ax: "Axes | None") -> "Axes":
    """The axes given, or else the current ones, as in lifelines."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.gca()


def unit_name(label: Hashable) -> str:
    """A unit's label as one string."""
    return " / ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def one_line(label: Hashable, length: int | None = _LABEL_LENGTH) -> str:
    """A label without control characters. A long one loses its middle."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", unit_name(label))
    if length and len(text) > length:
        return f"{text[: length // 2]}…{text[1 - length // 2 :]}"
    return text


def plain(label: Hashable, length: int | None = _LABEL_LENGTH) -> str:
    """A label on one line, which matplotlib will not read as mathematics."""
    return one_line(label, length).replace("$", r"\$")


def is_failure_rate(family: families.Family) -> bool:
    """Whether ``estimate`` is a number of failures for each unit of time."""
    return isinstance(family, families.HazardFamily | families.Poisson)


def parameter_name(family: families.Family) -> str:
    """What ``estimate`` is."""
    names = {"gamma": "Rate", "normal": "Mean", "lognormal": "Mean of log age"}
    return "Failure rate" if is_failure_rate(family) else names.get(family.name, "Parameter")


def timed(name: str, unit: str | None) -> str:
    """An axis's label, with the unit of time if that is known."""
    return plain(f"{name} ({unit})" if unit else name, None)


def age_axis(ax: "Axes", results: Results, start: float) -> None:
    """Label a linear axis of age."""
    ax.set(xlabel=timed("Age", time_unit_of(results)), xlim=(start, None))
    plain_numbers(ax)


def plain_numbers(ax: "Axes") -> None:
    """Write the times on an axis in full, and few enough of them not to touch."""
    ax.xaxis.set_major_formatter("{x:,.10g}")
    ax.locator_params("x", nbins=int(np.clip(1.5 * ax.bbox.width / ax.figure.dpi, 5, 9)))


def as_percent(share: float, _: object = None) -> str:
    """A tick's label."""
    return f"{100 * share:.6g}%"


def few_units(results: Results, units: Any) -> Ints:
    """The positions of as many fitted units as one plot has colours for."""
    if len(positions := results.positions(units)) > len(PALETTE):
        remedy = f"one plot can show up to {len(PALETTE)}"
        raise Refusal(f"has {len(positions)} labels", remedy, "units")
    return positions


def legend(
    ax: "Axes", handles: Sequence[Any] | None = None, names: Sequence[str] = (), place: Any = "best"
) -> None:
    """Add a legend. Names are set afterwards, since matplotlib hides those that start with _."""
    entries = () if handles is None else (handles, [" "] * len(names))
    box = ax.legend(*entries, loc=place, **_LEGEND)
    for text, name in zip(box.get_texts(), names, strict=False):
        text.set_text(name)


def legend_on_top(ax: "Axes") -> None:
    """Add a legend in a row of its own, where marks leave no corner free."""
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(np.array(ax.get_ylim()))
    room = min(_LEGEND_INCHES * ax.figure.dpi / ax.bbox.height, 0.3)
    ax.set_ylim(top=scale.inverted().transform(np.array([top + room * (top - bottom)]))[0])
    ax.legend(loc="upper center", ncols=4, columnspacing=1, handlelength=1.4, **_LEGEND)


def spread(count: int, most: int) -> Ints:
    """At most `most` evenly spaced positions among `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def cover(ordered: Floats, most: int) -> Ints:
    """Positions in sorted values, spaced evenly in rank and in value, so that tails show too."""
    if len(ordered) <= most:
        return np.arange(len(ordered))
    by_value = np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], most // 2))
    return np.union1d(spread(len(ordered), most // 2), by_value)


def is_wide(values: Floats, family: families.Family) -> bool:
    """Whether positive parameters differ enough to need a logarithmic axis."""
    positive = values[(values > 0) & np.isfinite(values)]
    if family.link != "log" or not len(positive):
        return False
    return bool(positive.max() > _LOG_RATIO * positive.min())


def fit_axis(
    ax: "Axes", side: Literal["x", "y"], values: Floats, logarithmic: bool
) -> tuple[float, float]:
    """Scale an axis to the values that it can show, and give its limits."""
    values = values[np.isfinite(values) & ((values > 0) | (not logarithmic))]
    low, high = float(values.min()), float(values.max())
    if logarithmic:
        # A far outlier must not push the bulk off the scale.
        low = max(low, min(high / 10**_DECADES, float(np.median(values)) / 10))
        margin = (high / low) ** 0.05
        limits = low / margin, high * margin
    else:
        margin = 0.05 * ((high - low) or abs(high) or 1)
        limits = (max(low - margin, 0) if low >= 0 else low - margin), high + margin
    ax.set(**{f"{side}scale": "log" if logarithmic else "linear", f"{side}lim": limits})
    if logarithmic:
        axis = ax.xaxis if side == "x" else ax.yaxis
        axis.set_minor_formatter("")
        if limits[1] < 300 * limits[0]:
            marks = (1, 2, 5) if limits[1] < 30 * limits[0] else (1, 3)
            axis.get_major_locator().set_params(subs=marks)  # type: ignore[call-arg]
        short = limits[0] > 1e-4 and limits[1] < 1e6
        axis.set_major_formatter("{x:,.10g}" if short else "{x:.0e}")
    return limits
