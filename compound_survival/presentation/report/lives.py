"""The sections on how long items last, and on the ways in which they fail."""

import numpy as np
import pandas as pd

from compound_survival.arrays import weighted_quantile
from compound_survival.presentation.plots import curves, lives
from compound_survival.presentation.plots.style import one_line, unit_name
from compound_survival.presentation.report.blocks import Block, Column, Grid, Section
from compound_survival.presentation.report.figures import (
    capital,
    expected,
    figure,
    listed,
    percent,
    rounded,
)
from compound_survival.presentation.report.fleet import Fleet

_VAGUE = 30  # Bounds that differ by this factor leave nothing to say but the lower one.
_STAGES = np.array([0.1, 0.25, 0.4, 0.6, 0.8, 0.98])  # Of life, by the share of failures so far.
_TURN = 1.5  # A hazard has turned if its middle differs by this factor from both of its ends.
_MEANINGS = {
    "B1": "B1: 1% have failed",
    "B10": "B10: 10% have failed",
    "B50": "B50: half have failed",
    "shape": "Weibull shape, β",
    "characteristic life": "Characteristic life, η",
}


def _is_vague(row: pd.Series) -> bool:
    """Whether a life lies so far past the data that only its lower bound means anything."""
    return bool(row["beyond_data"] and not row["upper"] < _VAGUE * row["lower"])


def life_figure(row: pd.Series) -> str:
    """A row of a life summary as its estimate, or as its lower bound if that is all there is."""
    return f"over {rounded(row['lower'])}" if _is_vague(row) else rounded(row["estimate"])


def _bounds(row: pd.Series) -> str:
    return "-" if _is_vague(row) else f"{rounded(row['lower'])} to {rounded(row['upper'])}"


def ageing(fleet: Fleet) -> Section:
    """Whether the fleet wears out, and its lives."""
    if (table := fleet.life) is None:
        return Section()
    results, table = fleet.results, table.dropna()
    b10, first = table.loc["B10"], " to the first failure" * results.sample.recurrent
    life = f"The B10 life{first}, by which 10% have failed, is "
    if np.isinf(b10["lower"]):
        life += "never reached."
    elif _is_vague(b10):
        life += f"over {fleet.age(b10['lower'])}, which is all that the data can say."
    else:
        life += f"{fleet.age(b10['estimate'])} ({_bounds(b10)})"
        life += ", a projection past the ages seen." if b10["beyond_data"] else "."
    rows = [row for _, row in table.iterrows()]
    names = [
        _MEANINGS.get(name, capital(name)) + " *" * far
        for name, far in table["beyond_data"].items()
    ]
    columns = [
        Column(fleet.timed(f"Life{first}"), names, "label"),
        Column("Estimate", list(map(life_figure, rows))),
        Column(f"{fleet.level} bounds", list(map(_bounds, rows))),
    ]
    caption = "The shape and the characteristic life are those of the nearest Weibull."
    caption += " * A projection past the ages in the data." * bool(table["beyond_data"].any())
    point = f"{_trend(fleet, table)} {life}".strip()
    blocks: list[Block] = [Grid(columns, caption)]
    if (scale := fleet.rate_scale) is not None:
        each = " Each mode has its line, as if it alone acted." * (results.modes_ is not None)
        caption = "Weibull paper, on which a Weibull is a straight line. The points are the data."
        blocks.append(fleet.against_age(lives.plot_probability, caption + each))
        caption = f"The failure rate at each age, with its {fleet.level} band."
        options = {"units": None, "factor": scale.factor, "name": scale.label}
        blocks.append(fleet.against_age(lives.draw_hazard, caption, **options))
        blocks.append(beside_the_data(fleet))
    return Section("Life and wear-out", blocks, [point])


def beside_the_data(fleet: Fleet) -> Block:
    """The fitted curve over the observed one."""
    plot, caption = curves.plot_survival_function, "The share still working at each age."
    if fleet.results.sample.recurrent:
        return fleet.against_age(
            curves.plot_cumulative_repairs,
            f"Repairs per {fleet.noun.one} by each age. The grey steps are the data alone.",
        )
    return fleet.against_age(plot, f"{caption} The grey steps are the data alone.")


def _trend(fleet: Fleet, table: pd.DataFrame) -> str:
    """How the failure rate moves with age."""
    results, sample = fleet.results, fleet.results.sample
    if "shape" not in table.index:
        return ""
    shape, low, high = table.loc["shape", ["estimate", "lower", "upper"]]
    if np.isclose(low, high, rtol=1e-3) and np.isclose(shape, 1, rtol=1e-3):
        return "The failure rate is taken to be the same at every age."
    weibull = f"Weibull shape {shape:.2f}, with bounds {low:.2f} to {high:.2f}"
    ends, peak = weighted_quantile(sample.time, sample.events * sample.weights, _STAGES), ""
    if len(ages := np.unique([0, *ends])) > 3:
        rates = np.diff(results.hazard_curves(ages, first=False).draws[0]) / np.diff(ages)
        typical, sure = np.median(rates, axis=0), 1 - results.settings.alpha / 2
        outer, top = rates[:, [0, -1]], typical.argmax()
        if np.mean(outer.min(axis=1) > _TURN * rates[:, typical.argmin()]) > sure:
            return "The fleet has early failures, and later wears out: its rate is a bathtub."
        if np.mean(rates[:, top] > _TURN * outer.max(axis=1)) > sure:
            peak = f" The rate has a peak at about {fleet.age(ages[top : top + 2].mean())}."
    if low > 1:
        return f"The fleet wears out: its failure rate rises with age ({weibull}).{peak}"
    if high < 1:
        return f"The fleet does not wear out: its failure rate falls with age ({weibull}).{peak}"
    return f"The data show no clear wear-out ({weibull}).{peak}"


def modes(fleet: Fleet) -> Section:
    """The failures of each mode, past and to come."""
    results, outlook = fleet.results, fleet.outlook
    if (fits := results.modes_) is None:
        return Section()
    past = pd.Series(
        {k: own.summary["failures"] for k, own in enumerate(fits.values())}, dtype=float
    )
    labels, coming = pd.Index(list(fits), tupleize_cols=False), past
    if outlook is not None:
        by_mode = outlook.whole(by="mode", cost=None)["expected"]
        coming = by_mode.reindex(labels, fill_value=0.0).reset_index(drop=True)
    order = np.argsort(-coming.to_numpy(), kind="stable")
    labels, past, coming = labels[order], past[order], coming[order]
    summaries = [fits[label].life_summary(10) for label in labels]
    columns = [
        Column("Mode", list(map(unit_name, labels)), "label"),
        Column("Failures so far", list(map(figure, past))),
    ]
    if outlook is not None:
        bars = list(coming / (coming.max() or 1.0))
        columns.append(
            Column(f"Expected, next {outlook.span}", list(map(expected, coming)), bars=bars)
        )
    for name, row in (("Weibull shape", "shape"), (fleet.timed("B10 life"), "B10")):
        rows = [own.loc[row] for own in summaries]
        columns.append(Column(name, list(map(life_figure, rows))))
        columns.append(Column(f"{fleet.level} bounds", list(map(_bounds, rows)), "minor"))
    caption = "The share that has failed by each mode. The steps are the data alone."
    blocks: list[Block] = [
        Grid(columns, "A mode's life is its own, as if no other could end it."),
        fleet.against_age(curves.plot_survival_function, caption, by="mode"),
    ]
    when = "so far" if outlook is None else "to come"
    share = percent(coming.iloc[0] / (coming.sum() or 1.0))
    point = f"The chief mode is {one_line(labels[0])}, with {share} of the failures {when}."
    wearing = [
        one_line(k)
        for k, own in zip(labels, summaries, strict=True)
        if own.at["shape", "lower"] > 1.001
    ]
    point += f" Wear-out shows in {listed(wearing)}." if wearing else ""
    return Section("Failure modes", blocks, [point])
