"""Run `fit`: read the file, fit it, write the results and give the text to print."""

import textwrap
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from compound_survival import families
from compound_survival.cli.arguments import Arguments, read_arguments, read_file
from compound_survival.cli.console import WIDTH
from compound_survival.cli.options import Options
from compound_survival.cli.wording import translate
from compound_survival.cli.writing import check_rows, table_bytes, write_files
from compound_survival.fitter import CompoundFitter
from compound_survival.presentation.report import Outlook, look_ahead, render
from compound_survival.presentation.report.times import read_span
from compound_survival.presentation.summary import as_text, worst_units

_CALLS = {"lifetimes": "fit", "counts": "fit_counts", "history": "fit_history"}


def analyse(options: Options, step: Callable[[str], None]) -> tuple[str, list[str]]:
    """The summary, and notes on what was assumed. `step` is told of each stage as it starts."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            text, notes = _analyse(options, step)
    except ValueError as error:
        raise ValueError(translate(str(error), options)) from None
    notes += [translate(str(warning.message), options) for warning in caught]
    return text, list(dict.fromkeys(notes))


def _analyse(options: Options, step: Callable[[str], None]) -> tuple[str, list[str]]:
    fitter = CompoundFitter(
        _family(options), options.method, reference_age=options.reference_age, alpha=options.alpha
    )
    step("Reading the file")
    table = read_file(options)
    arguments = read_arguments(table, options)
    horizon, settings = _forecast_settings(options, arguments)
    step(f"Fitting {len(table.cells):,} rows")
    getattr(fitter, _CALLS[options.kind])(**arguments.fit)
    if options.output:
        check_rows(len(fitter.estimates_), options.output.suffix)
    outlook: Outlook | None = None
    if horizon or settings or options.report:
        step("Forecasting")
        outlook = look_ahead(fitter.results_, horizon, arguments.time_unit, settings)
    files = {}
    if options.output:
        step("Writing the estimates")
        files[options.output] = table_bytes(
            _estimates(fitter, outlook if horizon else None), options.output.suffix
        )
    if options.report:
        step("Drawing the report")
        title = options.title or f"Reliability report: {options.file.name}"
        page = render(fitter.results_, title, arguments.time_unit, outlook, table.notes)
        files[options.report] = page.encode(errors="replace")
    parts = [_summary(fitter, options, arguments.time_unit)]
    if outlook:
        parts.append(textwrap.fill(outlook.paragraph(), WIDTH))
    if files:
        write_files(files)
        parts.append(f"Wrote {' and '.join(map(str, files))}.")
    return "\n\n".join(parts), table.notes


def _summary(fitter: CompoundFitter, options: Options, time_unit: str | None) -> str:
    summary = fitter.results_.diagnostics
    findings = [translate(finding, options) for finding in summary.findings]
    facts = pd.concat([summary.facts, pd.Series({"time unit": time_unit}).dropna()])
    worst = worst_units(fitter.results_)
    worst.index.names = [name or "row" for name in worst.index.names]
    return as_text(replace(summary, facts=facts, findings=findings), worst)


def _family(options: Options) -> families.Family | None:
    if options.family is None:
        return None
    family = families.resolve(options.family)
    if options.shape is None:
        return family
    if family.shape_name is None:
        raise ValueError(f"The {family.name} family has no --shape.")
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


def _estimates(fitter: CompoundFitter, outlook: Outlook | None) -> pd.DataFrame:
    table = fitter.estimates_
    if outlook is not None:
        table = table.assign(expected_failures=outlook.by_unit)
    return table.rename_axis([name or "row" for name in table.index.names])
