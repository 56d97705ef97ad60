"""The sections that say how far to trust the rest."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from compound_survival.errors import Refusal
from compound_survival.presentation.plots import forecasts, prior
from compound_survival.presentation.plots.style import plain, timed
from compound_survival.presentation.report import lives
from compound_survival.presentation.report.blocks import Block, Column, Grid, Picture, Section
from compound_survival.presentation.report.figures import capital, expected, fact, figure, intervals
from compound_survival.presentation.report.fleet import Fleet
from compound_survival.presentation.report.outlook import periods_in_words
from compound_survival.presentation.report.times import describe_span, per_year

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HELD_OUT = 1 / 3  # At most this share of the record is held out, so that enough is left to fit.


def trust(fleet: Fleet) -> Section:
    """A backtest, and the test of the model against the data."""
    results = fleet.results
    if not results.sample.has_ages:
        return Section()
    blocks, points = list[Block](), []
    if fleet.outlook is not None:
        try:
            _, found, said = (_on_calendar if results.calendar else _by_age)(fleet)
            blocks, points = list(found), list(said)
        except Refusal as refusal:
            why = f"{capital(refusal.problem)}."
            if results.sample.inspected and results.calendar is None:
                why = "The inspections do not show how every item stood at an earlier age."
            blocks.append(f"The data allow no backtest. {why}")
    try:
        comparison = results.compare_km()
    except Refusal as refusal:
        blocks.append(str(refusal))
    else:
        # The rest of the verdict is about the comparison's table, which the report leaves out.
        verdict = comparison.verdict.partition(" The failures lie within intervals")[0]
        blocks.append(verdict)
        points += [verdict] * (comparison.fits is False)
        if fleet.life is None or fleet.rate_scale is None:
            blocks.append(lives.beside_the_data(fleet))
    return Section("How far to trust it", blocks, points)


def _on_calendar(fleet: Fleet) -> Section:
    results, calendar, watched = fleet.results, fleet.results.calendar, fleet.results.sample.watched
    assert calendar is not None
    assert fleet.outlook is not None
    freq, index = fleet.outlook.settings.get("freq"), fleet.outlook.table.index
    coming = calendar.coming(12, None) if fleet.outlook.horizon is not None else index
    record = results.sample.time.max() if watched is None else -watched[:, 0].min()
    count = max(1, int((calendar.bounds(coming, "periods")[1] <= _HELD_OUT * record).sum()))
    table = results.backtest(periods=count, freq=freq)
    inside, span = int(_inside(table).sum()), periods_in_words(table.index)
    outcome = (
        f"{expected(table['expected'].sum())} failures for the last {span.removeprefix('1 ')}, and "
        f"{figure(table['observed'].sum())} came"
    )
    point = f"A backtest on these data forecast {outcome}."
    said = (
        f"From the earlier records alone, the same method forecast {outcome}. The count lay within "
        f"the {fleet.level} interval in {inside} of the {span}."
    )
    caption = "The backtest: each period's forecast from the earlier records, and what then came."
    alpha = results.settings.alpha
    picture = Picture.of(lambda ax: forecasts.draw_periods(ax, table, alpha), caption)
    names = list(map(forecasts.period_name, table.index))
    return Section(
        "", [said, picture, _table(fleet, table, Column("Period", names, "label"))], [point]
    )


def _by_age(fleet: Fleet) -> Section:
    results, sample, unit = fleet.results, fleet.results.sample, fleet.time_unit
    assert fleet.outlook is not None
    assert fleet.outlook.horizon is not None
    horizon = fleet.outlook.horizon
    if horizon > (longest := _HELD_OUT * float(np.abs(sample.time).max())):
        horizon = float(f"{longest:.1g}")
    table, span = results.backtest(forecasts.fan_horizons(horizon)), describe_span(horizon, unit)
    end = table.iloc[-1]
    cut = "with every record cut at the median age at failure"
    if sample.ends() is not None:
        cut = f"without the last {span.removeprefix('1 ')} of each record"
    verdict = "within" if _inside(table).iloc[-1] else "outside"
    outcome = (
        f"{expected(end['expected'])} failures, and {figure(end['observed'])} came, which is "
        f"{verdict} its interval of {figure(end['lower'])} to {figure(end['upper'])}"
    )
    point = f"A backtest on these data forecast {outcome}."
    said = (
        f"The same method was fitted {cut}. For the {span.removeprefix('1 ')} that followed, it "
        f"forecast {outcome}."
    )

    def draw(ax: "Axes") -> None:
        forecasts.draw_forecast(ax, table, results.settings.alpha, unit)
        ax.set_xlabel(timed("Time from the cut", unit))

    caption = "The backtest: the forecast from the earlier records, and what then came."
    rows = table.iloc[2::3]
    when = Column("Within", [describe_span(h, unit) for h in rows.index], "label")
    return Section("", [said, Picture.of(draw, caption), _table(fleet, rows, when)], [point])


def _inside(table: pd.DataFrame) -> pd.Series:
    return table["observed"].between(table["lower"], table["upper"])


def _table(fleet: Fleet, table: pd.DataFrame, when: Column) -> Grid:
    return Grid(
        [
            when,
            Column("Expected", list(map(expected, table["expected"]))),
            Column(f"{fleet.level} interval", intervals(table)),
            Column("Observed", list(map(figure, table["observed"]))),
        ]
    )


def method(fleet: Fleet) -> Section:
    """How the estimates are made, and what the fit found."""
    results, noun, scale = fleet.results, fleet.noun, fleet.scale
    findings = [_in_own_words(fleet, finding) for finding in fleet.diagnostics.findings]
    blocks: list[Block] = [" ".join(findings)] if findings else []
    if fleet.rate_scale is not None and fleet.rate_scale.sign:
        year = per_year(fleet.time_unit)
        hours = f", where a year is {year:,.0f} hours of running" * (fleet.time_unit == "hours")
        blocks.append(f"An annual failure rate is the failures in 100 years of service{hours}.")
    if fleet.units_differ and results.modes_ is None and (atoms := results.prior_) is not None:
        atoms["estimate"] *= scale.factor

        def spread(ax: "Axes") -> None:
            prior.draw_prior(ax, atoms, results.pooled_ * scale.factor, results.family_)
            ax.set(xlabel=plain(scale.label, None), ylabel=plain(f"Share of {noun.many}"))

        within = " within their groups" * bool(results.sample.levels)
        blocks.append(
            Picture.of(spread, f"How much the {noun.many} differ{within}, as fitted.", 2.6)
        )
    facts = fleet.diagnostics.facts
    details = [Column("", list(facts.index), "label"), Column("", list(map(fact, facts)), "label")]
    return Section("The method", [*blocks, Grid(details, folded="The fit in detail")])


def _in_own_words(fleet: Fleet, finding: str) -> str:
    """A finding, with the user's word for the units. A mode's label stays as it is."""
    labels = (f"Mode {label}: " for label in fleet.results.modes_ or ())
    start = next(filter(finding.startswith, labels), "")
    one, many = fleet.noun
    words = {"a unit": f"a{'n' * (one[0] in 'aeio')} {one}", "units": many, "unit": one}
    # In one pass, since the user's word may itself hold "unit".
    return start + re.sub(r"\b(a unit|units?)\b", lambda m: words[m[0]], finding[len(start) :])
