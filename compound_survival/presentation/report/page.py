"""Put the report's sections into one page, with no link to any other file."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import jinja2

from compound_survival.errors import Refusal
from compound_survival.files import replacing
from compound_survival.presentation.plots import style
from compound_survival.presentation.report import summary
from compound_survival.presentation.report.fleet import Fleet
from compound_survival.presentation.report.outlook import Outlook, look_ahead
from compound_survival.presentation.report.times import is_span, per_year, read_span
from compound_survival.presentation.words import named_unit, time_unit_of
from compound_survival.results import Results


@style.exclusive()
def to_html(
    results: Results,
    /,
    path: str | PathLike[str] | None = None,
    *,
    title: str | None = None,
    time_unit: str | None = None,
    horizon: Any = None,
    **options: Any,
) -> str | None:
    """Make a self-contained report: the failures to come, where from, and the evidence.

    Parameters
    ----------
    path
        The file to write. Without it, the page is returned.
    title
        By default, the fitter's label.
    time_unit
        The unit of the times, such as ``"hours"`` or ``"cycles"``; by default the fit's, or what
        the column's name states. With a unit of the calendar, rates are in percent a year.
    horizon
        How far to forecast: a number, a span such as ``"6 months"``, or with a calendar a date.
        By default a year, by period if there is a calendar; or about a quarter of the oldest age
        where the data span less or their unit is unknown.
        Counts have no default, and with a horizon they need ``exposure`` or ``items``.
    **options
        Arguments of `forecast`, such as ``periods`` and ``cost``, but not ``by`` or ``cumulative``.
    """
    unit = named_unit(time_unit) if time_unit else time_unit_of(results)
    _refuse_a_meters_span(results, horizon, unit)
    if isinstance(horizon, str) and (results.calendar is None or is_span(horizon)):
        horizon = read_span(horizon, "horizon", unit)
    span = None if horizon is None else results.read_span(horizon, "horizon")
    outlook = look_ahead(results, span, unit, options)
    page = render(results, title or results.settings.label or "Reliability report", unit, outlook)
    if path is None:
        return page
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return None


def _refuse_a_meters_span(results: Results, horizon: object, unit: str | None) -> None:
    """Hours on a meter would pass for the calendar's, though items may run a few a day."""
    metered = results.calendar is not None and results.calendar.time_unit is None
    if metered and horizon is not None and per_year(unit):
        remedy = "pass $periods, or give $time_unit to fit_dates"
        raise Refusal("is in the meter's unit, and not on the calendar", remedy, "horizon")


@style.exclusive()
def render(
    results: Results,
    title: str,
    time_unit: str | None,
    outlook: Outlook | None,
    notes: Sequence[str] = (),
) -> str:
    """The page. `notes` say how the data were read."""
    fleet = Fleet(results, time_unit, outlook)
    points, sections = summary.contents(fleet, notes)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        title=title,
        description=summary.description(fleet),
        tiles=summary.tiles(fleet),
        points=points,
        sections=sections,
    )
