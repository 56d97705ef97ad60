"""Weibull paper and the hazard, with bands."""

from collections.abc import Hashable
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.prediction.ages import end_of_bulk
from compound_survival.presentation.plots import observed, style
from compound_survival.presentation.plots.style import BLUE, GREY, PALETTE
from compound_survival.presentation.words import time_unit_of
from compound_survival.results import Results
from compound_survival.sample import Sample
from compound_survival.sample.inspections import at_upper_bounds

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS, _MOST_MARKS = 100, 300
_CELLS = 30  # Of a hazard's curve. With more, the flexible hazard's own cells show as teeth.
_MARGIN = 2.0  # Weibull paper runs this factor before the first failure and past the oldest age.
_TICKS = np.array([*np.outer(10.0 ** np.arange(-9, -1), [1, 2, 5]).ravel(), 0.1, 0.2, 0.3, 0.5])
_TICKS = np.append(_TICKS, [0.632, 0.8, 0.9, 0.99, 0.999])
_TICK_INCHES = 0.2
_WIDE = 12  # Hazards whose peaks differ by this factor need a logarithmic axis.


class _Line(NamedTuple):
    """One curve of a plot: of a fit's fleet, or of one `unit`, given as a list of its label."""

    label: Hashable
    results: Results
    rows: Sample
    unit: list[Hashable] | None = None

    def oldest(self) -> float:
        return end_of_bulk(at_upper_bounds(self.rows))


def _lines(results: Results, units: Any, plot: str, *, first: bool) -> list[_Line]:
    """The curves to draw: the chosen units, or else each mode, or else the fleet."""

    def rows_of(fit: Results) -> Sample:
        return fit.sample.first_failures() if first else fit.sample

    if not results.sample.has_ages:
        raise Refusal(f"Totals do not show the ages that {plot} needs", "pass them to fit")
    if (family := results.family_).discrete:
        raise Refusal(f"The {family.name} family describes counts, and {plot} needs lifetimes")
    if units is not None:
        rows, positions = rows_of(results), style.few_units(results, units)
        return [
            _Line(label, results, rows.take(rows.unit_codes == unit), [label])
            for unit, label in zip(positions, rows.unit_index[positions], strict=True)
        ]
    modes = results.modes_ or {results.settings.label or "Compound": results}
    return [_Line(label, own, rows_of(own)) for label, own in modes.items()]


@style.exclusive()
def plot_probability(results: Results, ax: "Axes | None" = None, *, units: Any = None) -> "Axes":
    """Plot the share failed on Weibull paper, with the fitted curve and its band.

    The points are median ranks, or Turnbull's estimate for intervals. Each failure mode has its own
    line, as if it alone acted. A repair log shows its first failures.

    Parameters
    ----------
    ax
        The axes to draw on.
    units
        The labels of up to 8 units, to show each one's own line instead.
    """
    lines = _lines(results, units, "Weibull paper", first=True)
    if results.sample.time.min() < 0:
        raise Refusal("Some of the fitted values are negative, and Weibull paper has none")
    points = [observed.plotting_positions(line.rows) for line in lines]
    points = [(ages[ages > 0], shares[ages > 0]) for ages, shares in points]
    failures, oldest = np.concatenate([p[0] for p in points]), [line.oldest() for line in lines]
    low = failures.min(initial=max(oldest) / _MARGIN) / _MARGIN
    ages = np.geomspace(low, _MARGIN * max(max(oldest), failures.max(initial=0)), _POINTS)
    curves = [line.results.hazard_curves(ages, line.unit) for line in lines]
    names = [f"{style.plain(line.label)}{_weibull(line)}" for line in lines]
    ax, handles = style.axes(ax), []
    for curve, (x, y), end, colour in zip(curves, points, oldest, cycle(PALETTE)):
        failed, (lower, upper) = -np.expm1(-curve.estimate[0]), _band(results, curve.draws[0])
        if len(lines) <= style.MOST_BANDS:
            band = -np.expm1(-lower), -np.expm1(-upper)
            ax.fill_between(ages, *band, color=colour, alpha=0.15, linewidth=0)
        seen = int(np.searchsorted(ages, end))
        handles += ax.plot(ages[: seen + 1], failed[: seen + 1], color=colour, linewidth=2)
        ax.plot(ages[seen:], failed[seen:], "--", color=colour, linewidth=1.5)
        marks = style.cover(np.log(x), _MOST_MARKS // len(lines))
        look: dict[str, Any] = {"ms": 5 if len(marks) < 60 else 3, "mfc": "white", "mew": 1}
        ax.plot(x[marks], y[marks], "o", color=GREY if len(lines) == 1 else colour, **look)
    ends = [-np.expm1(-curve.estimate[0, [_POINTS // 4, -1]]) for curve in curves]
    shares = np.concatenate([y for _, y in points] + [own[len(failures) > 0 :] for own in ends])
    _weibull_paper(ax, ages, shares)
    ax.set_xlabel(style.timed("Age", time_unit_of(results)))
    ax.set_ylabel("Failed at least once" if results.sample.recurrent else "Failed")
    style.legend(ax, handles, names, "upper left")
    return ax


def _weibull(line: _Line) -> str:
    """The nearest Weibull, as it follows a line's name."""
    shape, scale = line.results.life_summary((), units=line.unit)["estimate"].iloc[-2:]
    life = f"{scale:,.0f}" if 1000 <= scale < 1e9 else f"{scale:.3g}"
    return f": β = {shape:.2f}, η = {life}" if np.isfinite(shape * scale) else ""


def _band(results: Results, draws: Floats) -> Floats:
    alpha = results.settings.alpha
    return np.asarray(np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0, method="hazen"))


def _height(shares: Any) -> Floats:
    return np.asarray(np.log(-np.log1p(-np.clip(shares, 1e-300, 1 - 1e-15))))


def _share(heights: Any) -> Floats:
    return np.asarray(-np.expm1(-np.exp(np.minimum(heights, 100))))


def _weibull_paper(ax: "Axes", ages: Floats, shares: Floats) -> None:
    """Scale the axes so that a Weibull is straight, and so that some shares show."""
    style.fit_axis(ax, "x", ages[[0, -1]], logarithmic=True)
    ax.set_xlim(ages[0], ages[-1])
    ax.set_yscale("function", functions=(_height, _share))
    heights = _height(np.clip(shares, 1e-9, 0.999))
    low, high = min(heights.min(), heights.max() - 2) - 0.7, heights.max() + 0.4
    ax.set_ylim(*_share(np.array([low, high])))
    # Round shares get their ticks first, and the others where there is still room.
    gap, ticks = _TICK_INCHES * (high - low) * ax.figure.dpi / ax.bbox.height, list[float]()
    for tick in sorted(_TICKS, key=lambda t: f"{t:e}"[:3] not in ("1.0", "6.3", "9.9")):
        if low <= _height(tick) <= high and (np.abs(_height(ticks) - _height(tick)) > gap).all():
            ticks.append(tick)
    ax.set_yticks(sorted(ticks))
    ax.yaxis.set_major_formatter(style.as_percent)
    ax.grid(which="both", color="#e8e8e8", linewidth=0.6)
    ax.set_axisbelow(True)


@style.exclusive()
def plot_hazard(results: Results, ax: "Axes | None" = None, *, units: Any = None) -> "Axes":
    """Plot the failure rate against age, with its band. Each failure mode has its own.

    A single curve lies over steps that show the rate observed. For a repair log, it is the rate of
    repairs.

    Parameters
    ----------
    ax
        The axes to draw on.
    units
        The labels of up to 8 units, to show each one's own rate instead.
    """
    unit = time_unit_of(results)
    name = f"Failure rate (per {unit.removesuffix('s')})" if unit else "Failure rate"
    return draw_hazard(ax, results, units, 1.0, name)


def draw_hazard(
    ax: "Axes | None", results: Results, units: Any, factor: float, name: str
) -> "Axes":
    """The plot of `plot_hazard`, with the rates times a factor."""
    lines, sample = _lines(results, units, "a hazard", first=False), results.sample
    start, drawn = min(0.0, float(sample.time.min())), []
    for line in lines:
        edges = np.linspace(start, line.oldest() or sample.time.max(), _CELLS + 1)
        curves = line.results.hazard_curves(edges, line.unit, first=False)
        rates, draws = (factor * np.diff(table[0]) / np.diff(edges) for table in curves)
        drawn.append((edges, rates, *_band(results, draws)))
    ax, handles, names = style.axes(ax), list[Any](), [style.plain(line.label) for line in lines]
    top = max(max(rates.max(), min(upper.max(), 2 * rates.max())) for _, rates, _, upper in drawn)
    for (edges, rates, lower, upper), colour in zip(drawn, cycle(PALETTE)):
        middles = (edges[1:] + edges[:-1]) / 2
        if len(lines) <= style.MOST_BANDS:
            ax.fill_between(middles, lower, upper, color=colour, alpha=0.15, linewidth=0)
        handles += ax.plot(middles, rates, color=colour if len(lines) > 1 else BLUE, linewidth=2)
    if len(lines) == 1 and (failures := lines[0].rows.n_failures):
        count = next((n for n in (_CELLS, 15, 10, 6, 5) if 2 * n**2 <= failures), 3)
        edges = drawn[0][0][:: _CELLS // count]
        rates = factor * observed.mean_hazards(lines[0].rows, edges)
        handles.append(ax.stairs(rates, edges, baseline=None, color=GREY, linewidth=1))
        names, top = [*names, "Observed"], max(top, min(np.nan_to_num(rates).max(), 1.5 * top))
    ax.set(ylabel=style.plain(name, None), ylim=(0, 1.08 * top or None))
    peaks = np.array([rates.max() for _, rates, _, _ in drawn])
    if peaks.max() > _WIDE * peaks.min() > 0:
        least = min(np.quantile(rates[rates > 0], 0.2) for _, rates, _, _ in drawn)
        style.fit_axis(ax, "y", np.array([least / 2, top]), logarithmic=True)
    style.age_axis(ax, results, start)
    style.legend(ax, handles, names)
    return ax
