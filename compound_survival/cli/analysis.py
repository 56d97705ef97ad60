"""Run `fit` or `forecast`: read the files, answer, write the results and give the text to print."""

import tempfile
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import pandas as pd

from compound_survival import families, storage
from compound_survival.cli.arguments import Arguments, given_values, read_arguments, value_columns
from compound_survival.cli.console import WIDTH
from compound_survival.cli.forecasts import Request
from compound_survival.cli.options import Options
from compound_survival.cli.tables import read_chart, read_items
from compound_survival.cli.writing import table_bytes, write_files
from compound_survival.errors import Refusal
from compound_survival.fitter import CompoundFitter
from compound_survival.presentation.report import render
from compound_survival.presentation.report.times import read_span
from compound_survival.presentation.summary import as_text, worst_groups, worst_units
from compound_survival.presentation.words import time_unit_of
from compound_survival.results import Results
from compound_survival.sample import read_warranty
from compound_survival.sample.columns import REMOVE_ROWS

Step = Callable[[str], None]
_CALLS = {
    "lifetimes": "fit",
    "intervals": "fit_interval_censoring",
    "dates": "fit_dates",
    "warranty": "fit_warranty",
    "counts": "fit_counts",
    "history": "fit_history",
}


def analyse(options: Options, step: Step) -> tuple[str, list[str]]:
    """The summary, and notes on what was assumed. `step` is told of each stage as it starts."""
    with _in_terms_of(options.flags), warnings.catch_warnings(record=True) as caught:
        results, read = _opened(options, step) if options.stored else _fitted(options, step)
        text = _answer(options, results, read, step)
    return text, list(dict.fromkeys(read.notes + [str(warning.message) for warning in caught]))


@contextmanager
def _in_terms_of(flags: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if refusal.remedy.endswith(REMOVE_ROWS):
            remedy = f"{refusal.remedy} (by number with $skip, or with $where COLUMN=VALUE)"
            refusal = Refusal(refusal.problem, remedy, refusal.argument)
        raise click.ClickException(refusal.worded(flags)) from None


def _fitted(options: Options, step: Step) -> tuple[Results, Arguments]:
    fitter = CompoundFitter(
        _family(options), options.method, reference_age=options.reference_age, alpha=options.alpha
    )
    step("Reading the file")
    chart = options.kind == "warranty"
    read = read_chart(options) if chart else read_arguments(options)
    step("Fitting")
    with _in_terms_of(options.flags | {"freq": "--gather"}):
        if chart and options.max_age:  # It is in the chart's periods, which reading it shows.
            calendar = read_warranty(**read.fit, max_age=float("inf")).calendar
            assert calendar is not None
            read.fit["max_age"] = read_span(options.max_age, "--max-age", calendar.time_unit)
        results = getattr(fitter, _CALLS[options.kind])(**read.fit).results_
    return results, replace(read, time_unit=read.time_unit or results.settings.time_unit)


def _opened(options: Options, step: Step) -> tuple[Results, Arguments]:
    step("Opening the fit")
    results = storage.read(str(options.stored))
    read = Arguments({}, given_values(options), None, [])
    if options.file:
        step("Reading the items")
        read = read_items(options, results.sample)
    elif value_columns(options):
        raise Refusal("A column of costs or of usage needs a table of items", "or give one number")
    # A meter's name does not make its readings calendar time.
    unit = results.settings.time_unit if results.calendar else time_unit_of(results)
    return results, replace(read, time_unit=unit)


def _answer(options: Options, results: Results, read: Arguments, step: Step) -> str:
    parts = [] if options.stored else [_summary(results, read.time_unit)]
    tables: dict[str, pd.DataFrame] = {}
    with _in_terms_of(options.flags | {"exposure": "--usage"}):
        step("Forecasting")
        request = Request.of(options, results, read)
        if request.outlook:
            parts.append(textwrap.fill(request.outlook.paragraph(), WIDTH))
        if request.periods or options.by or options.cost:
            parts.append(request.text())
        if options.forecast:
            tables["forecast"] = request.table
        if options.spares:
            tables["spares"] = request.spares(options.service_level)
        if options.output:
            tables["output"] = request.items() if options.stored else request.estimates()
    if options.life:
        tables["life"] = results.life_summary(by=request.by)
    step("Writing the results")
    files: dict[Path, bytes] = {}
    for name, table in tables.items():
        path, title = getattr(options, name), name.title().replace("Output", "Estimates")
        table = table.rename_axis([name or "row" for name in table.index.names])
        files[path] = table_bytes(table, path.suffix, title)
    if options.report:
        step("Drawing the report")
        source = options.file or options.stored
        title = options.title or f"Reliability report: {source and source.name}"
        page = render(results, title, read.time_unit, request.outlook, read.notes)
        files[options.report] = page.encode(errors="replace")
    if options.save:
        with tempfile.TemporaryDirectory() as folder:
            storage.save(results, draft := Path(folder, "fit"))
            files[options.save] = draft.read_bytes()
    if files:
        write_files(files)
        *others, last = map(str, files)
        parts.append(f"Wrote {', '.join(others)}{' and ' * bool(others)}{last}.")
    return "\n\n".join(parts)


def _summary(results: Results, time_unit: str | None) -> str:
    summary = results.diagnostics
    facts = pd.concat([summary.facts, pd.Series({"time unit": time_unit}).dropna()])
    worst = worst_units(results)
    worst.index.names = [name or "row" for name in worst.index.names]
    return as_text(replace(summary, facts=facts), worst, worst_groups(results))


def _family(options: Options) -> families.Family | None:
    if options.family is None:
        return None
    family = families.resolve(options.family)
    if options.shape is None:
        return family
    if family.shape_name is None:
        raise Refusal(f"The {family.name} family has no shape", "leave out $shape")
    shape: dict[str, Any] = {family.shape_name: options.shape}
    return replace(family, **shape)
