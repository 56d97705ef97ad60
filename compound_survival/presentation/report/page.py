"""Put the report's sections into one page, with no link to any other file."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import jinja2

from compound_survival.files import replacing
from compound_survival.presentation.plots import style
from compound_survival.presentation.report.outlook import Outlook, look_ahead
from compound_survival.presentation.report.sections import Report
from compound_survival.presentation.report.times import named_unit, read_span
from compound_survival.results import Results


@style.exclusive()
def to_html(
    results: Results,
    /,
    path: str | PathLike[str] | None = None,
    *,
    title: str | None = None,
    time_unit: str | None = None,
    horizon: float | str | None = None,
    **options: Any,
) -> str | None:
    """Make a self-contained report: the ranking, the forecast and the evidence for them.

    Parameters
    ----------
    path
        The file to write. Without it, the page is returned.
    title
        By default, the fitter's label.
    time_unit
        The unit of the times, such as ``"hours"`` or ``"cycles"``; by default the fit's.
        With a unit of the calendar, rates are given per 100 years in service.
    horizon
        How far to forecast: a number, or a span such as ``"6 months"``. By default a year, or
        about a quarter of the oldest age where the data span less or their unit is unknown.
        Counts have no default, and with a horizon they need ``exposure`` or ``items``.
    **options
        Arguments of `forecast`, other than ``by`` and ``cumulative``.
    """
    time_unit = time_unit or results.settings.time_unit
    unit = named_unit(time_unit) if time_unit else None
    span = read_span(horizon, "horizon", unit) if isinstance(horizon, str) else horizon
    span = None if span is None else results.read_span(span, "horizon")
    outlook = look_ahead(results, span, unit, options)
    page = render(results, title or results.settings.label or "Reliability report", unit, outlook)
    if path is None:
        return page
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return None


@style.exclusive()
def render(
    results: Results,
    title: str,
    time_unit: str | None,
    outlook: Outlook | None,
    notes: Sequence[str] = (),
) -> str:
    """The page. `notes` say how the data were read."""
    report = Report(results, time_unit, outlook)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        title=title, tiles=report.tiles(), sections=report.sections(notes)
    )
