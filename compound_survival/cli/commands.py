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

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
_POSITIVE = click.FloatRange(0, min_open=True)
_CHANCE = click.FloatRange(0, 1, min_open=True, max_open=True)


def _column(name: str, text: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(name, metavar="COLUMN", help=text, **settings)


def _choice(name: str, choices: str, text: str, **settings: Any) -> Callable[[Any], Any]:
    kind = click.Choice(choices.split(), case_sensitive=False)
    return click.option(name, type=kind, help=text, **settings)


def _rows(_: Any, __: Any, values: tuple[str, ...]) -> tuple[tuple[int, int], ...]:
    parts = [part for value in values for part in value.split(",")]
    spans = [re.fullmatch(r"\s*(\d{1,12})(?:-(\d{1,12}))?\s*", part) for part in parts]
    if not all(span and int(span[1]) <= int(span[2] or span[1]) for span in spans):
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


def _conditions(_: Any, __: Any, values: tuple[str, ...]) -> tuple[tuple[str, bool, str], ...]:
    found = [re.fullmatch(r"(.+?)(!?)==?(.*)", value) for value in values]
    if not all(found):
        raise click.BadParameter("give COLUMN=VALUE or COLUMN!=VALUE.")
    return tuple((parts[1].strip(), not parts[2], parts[3]) for parts in found if parts)


def _shared(command: Callable[..., None]) -> Callable[..., None]:
    """The options of a forecast, and those that settle how a file is read."""
    option = click.option
    for add in reversed(
        [
            option("--horizon", metavar="TIME", help='How far to forecast: 300, 90d, "1 year".'),
            option(
                "--periods",
                type=click.IntRange(1),
                metavar="N",
                help="Or, with dates, so many periods.",
            ),
            _choice("--freq", "D W M Q Y", "Their length.  [default: M, or a chart's own]"),
            option(
                "--by",
                metavar="NAME",
                multiple=True,
                help="Rows for each unit, mode, group or stratum.",
            ),
            option(
                "--shipments", metavar="FILE", help="Items to come, by period. Or so many in each."
            ),
            _column(
                "--usage", "Age gained a day. For counts, exposure per unit of time. Or a number."
            ),
            _column("--cost", "The cost of a failure. Or a number."),
            _choice(
                "--after-failure", "lost replaced repaired", "What becomes of an item that fails."
            ),
            option(
                "--max-age", metavar="TIME", help="No failure counts past this age: a warranty."
            ),
            option("--forecast", type=_OUTPUT, help="Write the forecast as a table."),
            option("--life", type=_OUTPUT, help="Write B-lives and the mean life as a table."),
            option("--spares", type=_OUTPUT, help="Write the stock that lasts the horizon."),
            option(
                "--service-level",
                type=_CHANCE,
                metavar="NUMBER",
                help="The least chance that it does.  [default: 0.95]",
            ),
            option("--report", type=_OUTPUT, help="Write a self-contained HTML report."),
            option("--title", help="The report's title."),
            option("--sheet", metavar="NAME", help="The workbook's sheet."),
            option(
                "--encoding", metavar="NAME", callback=_encoding, help="If not Unicode or cp1252."
            ),
            option(
                "--delimiter", metavar="CHARACTER", callback=_delimiter, help="If not detected."
            ),
            _choice("--decimal", "point comma", "Settles numbers such as 1.234."),
            _choice("--date-order", "dmy mdy ymd", "Settles dates such as 01/02/2024."),
            option(
                "--skip", metavar="ROWS", multiple=True, callback=_rows, help="Leave out: 2,40-45."
            ),
            option(
                "--where",
                metavar="COLUMN=VALUE",
                multiple=True,
                callback=_conditions,
                help="Use only such rows, or with != the others.",
            ),
            option("--keep-totals", is_flag=True, help="Read rows that look like totals as data."),
        ]
    ):
        command = add(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def commands() -> None:
    """Each unit's own failure rate, from lifetimes, failure counts, repairs or warranty returns."""


@commands.command(no_args_is_help=True)
@click.argument("file", type=_INPUT)
@_column("--duration", "Age at failure, or when last seen. With dates: a meter's reading.")
@_column("--event", "Whether the row failed: 1/0, yes/no, F/S.")
@click.option("--all-failed", is_flag=True, help="In place of --event: every row is a failure.")
@click.option("--failure-value", metavar="VALUE", help="The value of --event that is a failure.")
@_column("--start", "Date put in service.")
@_column("--end", "Date of failure or removal, blank if running. In a repair log: when last seen.")
@click.option("--as-of", metavar="DATE", help="The last date in the records, such as 2024-12-31.")
@_column("--lower", "Age at the last inspection passed; blank or 0 if none was.")
@_column("--upper", "Age at which it was found failed, blank if running.")
@click.option("--shipped", metavar="COLUMN|FILE", help="For a warranty chart: the numbers shipped.")
@_choice("--shipped-at", "start middle end", "When in its period a shipment enters service.")
@click.option("--by-age", is_flag=True, help="The chart's numbered columns are ages.")
@_choice("--gather", "W M Q Y", "Gather the chart's dates into such periods.")
@_column("--mode", "The cause of each failure.")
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
    "--alpha", type=_CHANCE, metavar="NUMBER", default=0.05, help="0.05 gives 95% intervals."
)
@click.option("--save", type=_OUTPUT, help="Store the fit, for the forecast command.")
@click.option("--output", "-o", type=_OUTPUT, help="Write the estimates: csv, tsv, xlsx, parquet.")
@_shared
def fit(**given: Any) -> None:
    """Fit a CSV, TSV, Excel, OpenDocument or Parquet file of up to 1 GB.

    \b
    Lifetimes   --duration hours --event failed [--unit model]
                --start installed --end failed_on --as-of 2024-12-31
    Inspections --lower last_sound --upper found_failed
    Warranty    --shipped sold --periods 12
    Counts      --failures failures --exposure hours [--unit pump]
    Repair log  --unit engine --age days --failures replaced
                --unit engine --start installed --repair-date repaired --as-of 2024-12-31

    Column names match in any case.
    """  # noqa: D301
    _run(Options(**given))


@commands.command(no_args_is_help=True)
@click.argument("stored", metavar="FIT", type=_INPUT)
@click.argument("file", metavar="[ITEMS]", type=_INPUT, required=False)
@_column("--age", "The items' ages.  [default: age, or the fit's own column]")
@_column("--weights", "How many items the row stands for.  [default: count, or the fit's own]")
@click.option("--output", "-o", type=_OUTPUT, help="Write each item's remaining life.")
@_shared
def forecast(**given: Any) -> None:
    """Forecast from a fit that --save stored, for its own items or for a table of others.

    The table names its units, groups and covariates as the fitted file did.
    """
    _run(Options(**given))


def _run(options: Options) -> None:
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
