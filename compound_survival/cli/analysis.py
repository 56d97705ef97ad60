"""Run `fit`: read the file, fit it, write the results and give the text to print."""

import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click
import pandas as pd

from compound_survival import families
from compound_survival.cli.arguments import Arguments, read_arguments
from compound_survival.cli.console import WIDTH
from compound_survival.cli.options import Kind, Options
from compound_survival.cli.writing import table_bytes, write_files
from compound_survival.errors import Refusal
from compound_survival.fitter import CompoundFitter
from compound_survival.presentation.report import Outlook, look_ahead, render
from compound_survival.presentation.report.times import read_span
from compound_survival.presentation.summary import as_text, worst_groups, worst_units
from compound_survival.results import Results


def analyse(options: Options, step: Callable[[str], None]) -> tuple[str, list[str]]:
    """The summary, and notes on what was assumed. `step` is told of each stage as it starts."""
    with _in_terms_of(options.flags), warnings.catch_warnings(record=True) as caught:
        text, notes = _analyse(options, step)
    return text, list(dict.fromkeys(notes + [str(warning.message) for warning in caught]))


@contextmanager
def _in_terms_of(flags: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise click.ClickException(refusal.worded(flags)) from None


def _analyse(options: Options, step: Callable[[str], None]) -> tuple[str, list[str]]:
    fitter = CompoundFitter(
        _family(options), options.method, reference_age=options.reference_age, alpha=options.alpha
    )
    step("Reading the file")
    arguments = read_arguments(options)
    horizon, settings = _forecast_settings(options, arguments)
    step("Fitting")
    calls: dict[Kind, Callable[..., CompoundFitter]]
    calls = {"lifetimes": fitter.fit, "counts": fitter.fit_counts, "history": fitter.fit_history}
    results = calls[options.kind](**arguments.fit).results_
    outlook: Outlook | None = None
    if horizon or settings or options.report:
        step("Forecasting")
        with _in_terms_of(options.flags | {"exposure": "--usage"}):
            outlook = look_ahead(results, horizon, arguments.time_unit, settings)
    files = {}
    if options.output:
        step("Writing the estimates")
        files[options.output] = table_bytes(
            _estimates(results, outlook if horizon else None), options.output.suffix
        )
    if options.report:
        step("Drawing the report")
        title = options.title or f"Reliability report: {options.file.name}"
        page = render(results, title, arguments.time_unit, outlook, arguments.notes)
        files[options.report] = page.encode(errors="replace")
    parts = [_summary(results, arguments.time_unit)]
    if outlook:
        parts.append(textwrap.fill(outlook.paragraph(), WIDTH))
    if files:
        write_files(files)
        parts.append(f"Wrote {' and '.join(map(str, files))}.")
    return "\n\n".join(parts), arguments.notes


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


def _forecast_settings(options: Options, read: Arguments) -> tuple[float | None, dict[str, Any]]:
    """The horizon, and the other arguments of a forecast that the user gave."""
    settings = dict(read.forecast)
    if options.after_failure:
        settings["after_failure"] = options.after_failure
    if options.max_age:
        settings["max_age"] = read_span(options.max_age, "--max-age", read.time_unit)
    if options.horizon is None:
        return None, settings
    return read_span(options.horizon, "--horizon", read.time_unit), settings


def _estimates(results: Results, outlook: Outlook | None) -> pd.DataFrame:
    table = results.estimates_
    if outlook is not None:
        table = table.assign(expected_failures=outlook.by_unit)
    return table.rename_axis([name or "row" for name in table.index.names])
