"""The top of the report: what the data are, the headline figures, and what to do."""

from collections.abc import Sequence
from typing import NamedTuple

from compound_survival.presentation.plots.forecasts import period_name
from compound_survival.presentation.report import checks, coming, lives, units
from compound_survival.presentation.report.blocks import Section
from compound_survival.presentation.report.figures import (
    counted,
    expected,
    figure,
    percent,
    rounded,
)
from compound_survival.presentation.report.fleet import Fleet
from compound_survival.presentation.report.times import per_year
from compound_survival.sample.calendar import Periods


class Tile(NamedTuple):
    """A headline figure, what it is, and what qualifies it."""

    value: str
    name: str
    note: str = ""


def description(fleet: Fleet) -> str:
    """What was fitted."""
    facts, calendar = fleet.diagnostics.facts, fleet.results.calendar
    what = fleet.counted(facts["units"])
    if fleet.has_items:
        items = facts["rows"] - facts.get("rows that another continues", 0)
        what = f"{counted(items, 'items')} across {what}"
    service, year = "", per_year(fleet.time_unit)
    if fleet.rate_scale is not None and fleet.time_unit:
        in_years = year is not None and facts["exposure"] > 10 * year
        time = (
            f"{rounded(facts['exposure'] / (year or 1))} years"
            if in_years
            else fleet.age(facts["exposure"])
        )
        service = f" in {time} of service"
    end = ""
    if calendar is not None:
        last = period_name(calendar.as_of) if isinstance(calendar, Periods) else calendar
        end = f" The records run to {last}."
    return f"{what}, with {counted(facts['failures'], 'failures')}{service}.{end}"


def tiles(fleet: Fleet) -> list[Tile]:
    """The headline figures."""
    found, outlook = [], fleet.outlook
    if outlook is not None:
        total, name = outlook.total, f"Failures expected in the next {outlook.span}"
        ends = f"{figure(total['lower'])} to {figure(total['upper'])}"
        found.append(Tile(expected(total["expected"]), name, ends))
        if running := outlook.n_running:
            things = "Items" if fleet.has_items else fleet.noun.many.capitalize()
            plain = outlook.after_failure == "lost" and outlook.settings.get("shipments") is None
            note = f"{percent(total['expected'] / running)} of them to fail" * plain
            found.append(Tile(figure(running), f"{things} {outlook.state}", note))
    if (scale := fleet.rate_scale) is not None:
        found.append(Tile(scale.show(fleet.rate), scale.name, "over the whole record"))
    else:
        found.append(Tile(fleet.scale.show(fleet.results.pooled_), fleet.scale.name))
    if fleet.life is not None:
        b10 = fleet.life.loc["B10"]
        ends = f"{rounded(b10['lower'])} to {rounded(b10['upper'])}"
        ends = "past the ages seen" if b10["beyond_data"] else ends
        found.append(Tile(lives.life_figure(b10), fleet.timed("B10 life"), ends))
    if fleet.units_differ and fleet.results.has_posterior:
        count, name = (
            int(fleet.flagged.sum()),
            f"{fleet.noun.many.capitalize()} worse than the fleet",
        )
        found.append(Tile(figure(count), name, f"of {figure(len(fleet.flagged))}"))
    return found


def contents(fleet: Fleet, notes: Sequence[str]) -> tuple[list[str], list[Section]]:
    """The sentences of the summary, and the sections in their order. `notes` are on the reading."""
    sources, ranking, groups = coming.sources(fleet), units.ranking(fleet), units.groups(fleet)
    modes, ageing, trust = lives.modes(fleet), lives.ageing(fleet), checks.trust(fleet)
    points = [*sources.points, *modes.points, *ranking.points, *groups.points]
    if (outlook := fleet.outlook) is not None:
        points.insert(0, outlook.headline())
        if stock := outlook.spares():
            things = "repairs" if outlook.after_failure == "repaired" else "replacements"
            points.append(
                f"Provide for {counted(stock, things)}, which has a 95% chance of being enough for "
                f"the next {outlook.span}."
            )
    sections = [sources, coming.forecast(fleet), modes, ranking, groups, units.covariates(fleet)]
    sections += [ageing, trust, checks.method(fleet), Section("How the data were read", notes)]
    return [*points, *ageing.points, *trust.points], [own for own in sections if own.blocks]
