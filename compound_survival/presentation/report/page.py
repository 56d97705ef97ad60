"""Put the report's sections into one page, with no link to any other file."""

from collections.abc import Sequence

import jinja2

from compound_survival.presentation.plots import Fitted
from compound_survival.presentation.report.outlook import Outlook
from compound_survival.presentation.report.sections import Report


def render(
    fit: Fitted,
    title: str,
    time_unit: str | None,
    outlook: Outlook | None,
    notes: Sequence[str] = (),
) -> str:
    """The page. `notes` say how the data were read."""
    report = Report(fit, time_unit, outlook)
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
