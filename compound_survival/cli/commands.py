"""The commands and their options. Numerical libraries load only once a command runs."""

import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from compound_survival import __version__
from compound_survival.cli.console import progress, show
from compound_survival.cli.options import Options

_OUTPUT = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
_POSITIVE = click.FloatRange(0, min_open=True)


def _column(name: str, text: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(name, metavar="COLUMN", help=text, **settings)


def _choice(name: str, choices: str, text: str, **settings: Any) -> Callable[[Any], Any]:
    kind = click.Choice(choices.split(), case_sensitive=False)
    return click.option(name, type=kind, help=text, **settings)


def _rows(_: Any, __: Any, values: tuple[str, ...]) -> tuple[tuple[int, int], ...]:
    parts = [part for value in values for part in value.split(",")]
    spans = [re.fullmatch(r"\s*(\d{1,12})(?:-(\d{1,12}))?\s*", part) for part in parts]
    if not all(spans):
        raise click.BadParameter("give row numbers, such as 2 or 2,40-45.")
    return tuple((int(span[1]), int(span[2] or span[1])) for span in spans if span)


def _delimiter(_: Any, __: Any, value: str | None) -> str | None:
    value = {"tab": "\t", r"\t": "\t", "space": " "}.get(str(value).lower(), value)
    if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n'):
        raise click.BadParameter("give one character, or tab.")
    return value


def _encoding(_: Any, __: Any, value: str | None) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), value)
    except LookupError:
        raise click.BadParameter("give a name such as utf-8, cp1251 or shift-jis.") from None
    return value


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def commands() -> None:
    """Each unit's own failure rate, from lifetimes, failure counts or a repair log."""


@commands.command(no_args_is_help=True)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_column("--duration", "Age at failure, or when last seen.")
@_column("--event", "Whether the row failed: 1/0, yes/no, F/S.")
@click.option("--all-failed", is_flag=True, help="In place of --event: every row is a failure.")
@click.option("--failure-value", metavar="VALUE", help="The value of --event that is a failure.")
@_column("--start", "Date put in service.")
@_column("--end", "Date of failure or removal, blank if running. In a repair log: when last seen.")
@click.option(
    "--as-of",
    type=click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S"]),
    metavar="YYYY-MM-DD",
    help="The date to which running items were watched.",
)
@_column("--failures", "Number of failures.")
@_column("--exposure", "Time at risk that goes with --failures.")
@_column("--age", "The unit's age at each row of a repair log.")
@_column("--repair-date", "Date of each repair, blank for a unit without any.")
@_column("--unit", "Rows that share a rate, such as a model. Repeat for several.", multiple=True)
@_column("--groups", "A further level, such as a site. Repeat for several.", multiple=True)
@_column("--item", "Rows that are one physical item, such as a serial number.")
@_column("--entry", "Age, or date, at which watching began.")
@_choice("--entry-type", "selected window", "Whether entry selected the unit or opened a window.")
@_choice("--rounding", "auto up down nearest none", "How ages were rounded.  [default: auto]")
@_column("--weights", "How many items the row stands for.")
@_choice("--weight-type", "count sampling", "What the weights are.  [default: count]")
@click.option("--formula", metavar="TERMS", help='Covariates, such as "load + C(site)".')
@_column("--strata", "Sets of units, each with its own baseline hazard.")
@_column("--in-service", "Whether the row is still in service.  [default: all that did not fail]")
@click.option("--time-unit", metavar="UNIT", help="hours, days, ...  [default: from column name]")
@click.option("--family", metavar="NAME", help="flexible, exponential, weibull, ...")
@click.option("--shape", type=_POSITIVE, metavar="NUMBER", help="The family's shape, if known.")
@click.option("--method", metavar="NAME", default="auto", help="auto, product-limit, npmle, ...")
@click.option("--reference-age", type=_POSITIVE, metavar="AGE", help="Rates are averages up to it.")
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="NUMBER",
    default=0.05,
    help="0.05 gives 95% intervals.",
)
@click.option("--horizon", metavar="TIME", help='How far to forecast: 300, 90d, "1 year".')
@_choice("--after-failure", "lost replaced repaired", "What becomes of an item that fails.")
@click.option("--max-age", metavar="TIME", help="Forecast no failure past this age: a warranty.")
@_column("--usage", "To forecast counts: items running, or other exposure per unit of time. Or 1.")
@click.option("--output", "-o", type=_OUTPUT, help="Write the estimates: csv, tsv, xlsx, parquet.")
@click.option("--report", type=_OUTPUT, help="Write a self-contained HTML report.")
@click.option("--title", help="The report's title.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet.")
@click.option("--encoding", metavar="NAME", callback=_encoding, help="If not Unicode or cp1252.")
@click.option("--delimiter", metavar="CHARACTER", callback=_delimiter, help="If not detected.")
@_choice("--decimal", "point comma", "Settles numbers such as 1.234.")
@_choice("--date-order", "dmy mdy ymd", "Settles dates such as 01/02/2024.")
@click.option("--skip", metavar="ROWS", multiple=True, callback=_rows, help="Leave out: 2,40-45.")
@click.option("--keep-totals", is_flag=True, help="Read rows that look like totals as data.")
def fit(**given: Any) -> None:
    """Fit a CSV, TSV, Excel, OpenDocument or Parquet file of up to 1 GB.

    \b
    Lifetimes   --duration hours --event failed [--unit model]
                --start installed --end failed_on --as-of 2024-12-31
    Counts      --failures failures --exposure hours [--unit pump]
    Repair log  --unit engine --age days --failures replaced
                --unit engine --start installed --repair-date repaired --as-of 2024-12-31

    Column names match in any case.
    """  # noqa: D301
    options = Options(**given)
    with progress() as step:
        from compound_survival.cli.analysis import analyse

        text, notes = analyse(options, step)
    for note in notes:
        show(f"Note: {note}", err=True)
    show(text)


@commands.command()
@click.option("--units", type=click.IntRange(100, 10_000_000), default=5000, help="Fleet size.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the simulation.")
def demo(units: int, seed: int) -> None:
    """Fit a simulated fleet, and score the estimates against its known rates."""
    with progress() as step:
        from compound_survival.cli.demo import run_demo

        text = run_demo(units, seed, step)
    show(text)
