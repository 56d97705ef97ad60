"""The sections on the failures to come: how many, and from where."""

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, sum_by, weighted_quantile
from compound_survival.errors import Refusal
from compound_survival.presentation.plots import forecasts
from compound_survival.presentation.plots.style import unit_name
from compound_survival.presentation.report.blocks import Block, Column, Grid, Picture, Section
from compound_survival.presentation.report.figures import (
    capital,
    expected,
    figure,
    intervals,
    listed,
    percent,
    rounded,
)
from compound_survival.presentation.report.fleet import Fleet
from compound_survival.presentation.report.outlook import Outlook
from compound_survival.presentation.report.times import describe_span
from compound_survival.presentation.words import coverage

_HEADING = "Where the failures will come from"
_SHOWN, _FOLDED, _NAMED = 10, 500, 3
_AGE_BANDS, _EVEN = 5, 1.5  # Bands whose risks are within this factor are called alike.
_NOTABLE = 0.1  # After the chief source, a sentence names those with this share of the failures.


def forecast(fleet: Fleet) -> Section:
    """The forecast over time."""
    if (outlook := fleet.outlook) is None:
        return Section()
    table, alpha = outlook.table, outlook.alpha
    if outlook.horizon is None:
        when = Column("Period", list(map(forecasts.period_name, table.index)), "label")
        caption = "The failures in each period."
        if table["beyond_data"].any():
            caption += " Hatched bars rest on ages past those in the data."
        picture = Picture.of(lambda ax: forecasts.draw_periods(ax, table, alpha), caption)
    else:
        caption = "Failures from now on, added up. The real count should stay in the band."
        picture = Picture.of(
            lambda ax: forecasts.draw_forecast(ax, outlook.table, alpha, fleet.time_unit), caption
        )
        table = table.iloc[2::3]
        when = Column("Within", [describe_span(h, fleet.time_unit) for h in table.index], "label")
    columns = [when, *_counts(table, outlook)]
    if "cost" in table:
        columns.append(Column("Cost", list(map(rounded, table["cost"]))))
    return Section("Forecast", [*filter(None, [outlook.assumptions()]), picture, Grid(columns)])


def _counts(table: pd.DataFrame, outlook: Outlook, *, shares: bool = False) -> list[Column]:
    """The columns of a forecast's counts, with bars if they are `shares` of a whole."""
    counts = table["expected"]
    bars = list(counts / (counts.max() or 1.0)) if shares else []
    interval = f"{coverage(outlook.alpha)} interval"
    return [
        Column("Expected failures", list(map(expected, counts)), bars=bars),
        Column(interval, intervals(table), "minor" if shares else "number"),
    ]


def _risks(fleet: Fleet, outlook: Outlook, table: pd.DataFrame, running: Floats) -> list[Column]:
    """The counts, between the number in service and the risk to each."""
    risks = table["expected"].to_numpy() / np.where(running > 0, running, np.nan)
    risk = Column("Percent to fail", list(map(percent, risks)))
    if outlook.after_failure != "lost":
        each = fleet.noun.one if fleet.results.sample.recurrent else "item"
        risk = Column(f"Failures per {each}", list(map(figure, risks)))
    count = Column(capital(outlook.state), list(map(figure, running)))
    return [count, *_counts(table, outlook, shares=True), risk]


def sources(fleet: Fleet) -> Section:
    """The forecast by unit if the data tell units apart, or else by age."""
    if (outlook := fleet.outlook) is None:
        return Section()
    if fleet.units_differ and fleet.estimates.index.is_unique:
        return _by_unit(fleet, outlook)
    section = _by_age(fleet, outlook)
    if fleet.has_items_to_list:
        return section._replace(heading=_HEADING, blocks=[*section.blocks, *_items(fleet, outlook)])
    return section


def _by_unit(fleet: Fleet, outlook: Outlook) -> Section:
    every = outlook.units[outlook.units["expected"] > 0]
    if every.empty:
        return Section()
    table = every.iloc[np.argsort(-every["expected"].to_numpy(), kind="stable")[:_FOLDED]]
    place = fleet.estimates.index.to_flat_index().get_indexer(table.index)
    columns = [Column(capital(fleet.noun.one), list(map(unit_name, table.index)), "label")]
    running = outlook.running_by_unit
    if running is None or running.max() <= 1:
        running = None
        columns += _counts(table, outlook, shares=True)
    else:
        running = np.where(place >= 0, running[place], np.nan)
        columns += _risks(fleet, outlook, table, running)
    shares = table["expected"].to_numpy() / every["expected"].sum()
    columns.append(Column("Share of all", list(map(percent, shares)), "minor"))
    if fleet.flagged.any():
        marks = np.where(fleet.flagged[place] & (place >= 0), "yes", "")
        columns.append(Column("Worse than the fleet", list(marks), "minor"))
    grid = Grid(columns, f"The next {outlook.span}, most failures first.")
    shown = len(table) if len(table) <= 2 * _SHOWN else _SHOWN
    blocks = [grid.part(slice(shown))]
    if len(table) > shown:
        rest = f"{len(table) - shown} more of the {fleet.counted(len(every))}"
        blocks.append(grid.part(slice(shown, None), rest))

    named = max(1, int((shares[:_NAMED] >= _NOTABLE).sum()))
    if shares[0] < _NOTABLE / 2:
        return Section(_HEADING, blocks, [f"No one {fleet.noun.one} accounts for many of them."])
    parts = []
    for row, name in enumerate(fleet.names(table.index[:named])):
        count, risk = table["expected"].iloc[row], ""
        if running is not None and running[row] > 0 and outlook.after_failure == "lost":
            share = percent(count / running[row])
            risk = f", or {share} of its {figure(running[row])} {outlook.state}"
        parts.append(f"{name} ({expected(count)}{risk})")
    point = f"{percent(shares[:named].sum())} of them will come from {listed(parts)}."
    return Section(_HEADING, blocks, [point])


def _by_age(fleet: Fleet, outlook: Outlook) -> Section:
    if outlook.settings.get("items") is not None or not outlook.n_running:
        return Section()
    items, labels = outlook.running[0], fleet.results.sample.item_index
    low, high = weighted_quantile(items.age, items.count, np.array([1e-12, 0.995]))
    rough = (high - low) / _AGE_BANDS or 1.0
    decade = 10 ** np.floor(np.log10(rough))
    step = decade * next(m for m in (1, 2, 5, 10) if m * decade >= 0.7 * rough)
    bands, band = np.unique(np.minimum(items.age, high) // step, return_inverse=True)
    if len(bands) < 2:
        return Section()
    tables = []
    for code in range(len(bands)):
        chosen = np.bincount(items.row[band == code], minlength=len(labels)) > 0
        tables.append(outlook.whole(in_service=chosen, shipments=None, cost=None))
    table, running = pd.concat(tables), sum_by(band, items.count, len(bands))
    names = [f"{figure(start)} to {figure(start + step)}" for start in bands * step]
    names[-1] = f"{figure(bands[-1] * step)} or more"
    columns = [
        Column(fleet.timed("Age now"), names, "label"),
        *_risks(fleet, outlook, table, running),
    ]
    grid = Grid(columns, f"The next {outlook.span}, by the age of what is in service now.")

    # The ages to name are those at the greatest risk that hold half of the failures.
    counts = table["expected"].to_numpy()
    order = np.argsort(-counts / running, kind="stable")
    some = np.sort(order[: np.searchsorted(np.cumsum(counts[order]), counts.sum() / 2) + 1])
    share, of_fleet = counts[some].sum() / (counts.sum() or 1), running[some].sum() / running.sum()
    if np.max(counts / running) < _EVEN * np.min(counts / running):
        return Section(_HEADING, [grid], ["The risk is much the same at all the ages in service."])
    joining = outlook.settings.get("shipments") is not None  # Their failures are in no band.
    if joining or np.ptp(some) >= len(some) or len(some) == len(bands):
        return Section(_HEADING, [grid])
    ages = figure(bands[some[0]] * step)
    last = some[-1] == len(bands) - 1
    ages += (
        f" {fleet.time_unit or ''} or more"
        if last
        else f" to {fleet.age((bands[some[-1]] + 1) * step)}"
    )
    things = fleet.noun.many if not fleet.has_items else "items"
    point = (
        f"{percent(share)} of them will come from the {figure(running[some].sum())} {things} aged "
        f"{' '.join(ages.split())}, which are {percent(of_fleet)} of those {outlook.state}."
    )
    return Section(_HEADING, [grid], [point])


def _items(fleet: Fleet, outlook: Outlook) -> list[Block]:
    """The running items that covariates, groups and age put most at risk."""
    sample, settings = fleet.results.sample, outlook.settings
    # An item's remaining life knows nothing of rates of use, or of a warranty's end.
    if any(v is not None for v in (sample.usage, *map(settings.get, ("usage", "max_age")))):
        return []
    chosen = {name: settings.get(name) for name in ("in_service", "items")}
    try:
        table = fleet.results.remaining_life(outlook.horizon or outlook.table.index[-1], **chosen)
    except Refusal:
        return []
    table, name = table.nlargest(_SHOWN, "failure_probability"), "Row"
    if sample.unit is not None and chosen["items"] is None and sample.index.is_unique:
        units = sample.unit_codes[sample.index.get_indexer(table.index)]
        table, name = table.set_axis(sample.unit_index[units]), capital(fleet.noun.one)
    columns = [
        Column(name, list(map(unit_name, table.index)), "label"),
        Column(fleet.timed("Age"), list(map(figure, table["age"]))),
        Column("Chance of failing", list(map(percent, table["failure_probability"]))),
    ]
    return [Grid(columns, f"The running {fleet.noun.many} most at risk in that time.")]
