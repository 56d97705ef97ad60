"""Turn a file's columns into the arguments of a fit."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from formulaic import Formula
from formulaic.errors import FormulaicError

from compound_survival.cli.ages import ages_from_dates
from compound_survival.cli.options import Options
from compound_survival.cli.reading import Table, read_numbers, read_table
from compound_survival.cli.reading.numbers import looks_numeric
from compound_survival.cli.reading.table import matches, name_key
from compound_survival.cli.reading.totals import refuse_sum
from compound_survival.presentation.report.times import named_unit, per_year, unit_in
from compound_survival.sample import Columns
from compound_survival.sample.columns import listing
from compound_survival.sample.events import read_failures

_COLUMNS = "duration event start end failures exposure age repair_date entry weights strata"


@dataclass(frozen=True)
class Arguments:
    """What a file gives to a fit.

    Attributes
    ----------
    fit
        The keyword arguments of the fitting call.
    forecast
        The keyword arguments of the forecast that come from columns.
    time_unit
        The unit of the times, if known.
    """

    fit: dict[str, Any]
    forecast: dict[str, Any]
    time_unit: str | None


def read_file(options: Options) -> Table:
    """The table that has the columns that the options name."""
    named = [getattr(options, role) for role in (*_COLUMNS.split(), "in_service", "usage")]
    return read_table(options, [*filter(None, named), *options.unit, *_variables(options.formula)])


def read_arguments(table: Table, options: Options) -> Arguments:
    """The columns as numbers, ages and labels. The library's validator judges their values."""
    roles = _numeric_roles(table, options)
    variables = _variables(options.formula)
    measured = [name for name, level in variables.items() if not level and _is_numeric(table, name)]
    mark = {"point": ".", "comma": ","}.get(options.decimal or "")
    numbers = read_numbers(table, [*roles.values(), *measured], mark)
    fit: dict[str, Any] = {role: numbers[name] for role, name in roles.items()}
    usage = fit.pop("usage", None)
    if options.kind == "counts" and not options.keep_totals:
        refuse_sum(table, [column for column in fit.values() if column.dtype.kind == "f"])
    if options.event:
        fit |= {"event_observed": _codes(table, options.event)}
    if options.age and options.end and "end" not in fit:
        fit["end"] = table.text(options.end)
    if options.unit:
        units = pd.concat([_labels(table, name) for name in options.unit], axis=1)
        fit["unit"] = units.loc[:, ~units.columns.duplicated()]
    if options.strata:
        fit["strata"] = _labels(table, options.strata)
    if options.formula:
        columns = {n: numbers[n] if n in measured else _labels(table, n) for n in variables}
        data = pd.DataFrame(columns, table.cells.index)
        fit["data"] = data.astype({name: object for name in variables if name not in measured})
    for name in ("failure_value", "weight_type", "entry_type", "formula"):
        if getattr(options, name) is not None:
            fit[name] = getattr(options, name)
    in_service: Any = _codes(table, options.in_service) if options.in_service else None
    if options.start:
        ages, running = ages_from_dates(table, options)
        fit |= ages
        _events_from_dates(table, options, fit)
        # Where no end date is blank, the dates say when items were last seen, not that they left.
        if in_service is None and options.end and running.any():
            in_service = running
    if in_service is not None and options.kind == "history":
        in_service = _by_machine(table, in_service, fit["unit"])
    _note_events(table, options, fit)
    time_unit = _time_unit(options, fit)
    fit["time_unit"] = time_unit if per_year(time_unit) else None
    forecast = {"in_service": in_service, "exposure": usage}
    return Arguments(fit, {k: v for k, v in forecast.items() if v is not None}, time_unit)


def _variables(formula: str | None) -> dict[str, bool]:
    """The columns of a formula, and whether each is marked as categorical."""
    if not formula:
        return {}
    try:
        names = sorted(map(str, Formula(formula).required_variables))
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"--formula cannot be read: {str(error).splitlines()[0]}") from None
    return {n: bool(re.search(rf"\bC\(\s*`?{re.escape(n)}`?\s*[,)]", formula)) for n in names}


def _numeric_roles(table: Table, options: Options) -> dict[str, str]:
    roles = {
        "durations": options.duration,
        "ages": options.age,
        "events" if options.kind == "counts" else "failures": options.failures,
        "exposure": options.exposure,
        "weights": options.weights,
        "usage": options.usage,
    }
    if not options.start:
        roles["entry"] = options.entry
        roles["end"] = options.end if options.end and _is_numeric(table, options.end) else None
    return {role: name for role, name in roles.items() if name}


def _is_numeric(table: Table, name: str) -> bool:
    """Most cells decide, so that one stray word is an error and does not make a column text."""
    cells = table.text(name).dropna()
    return bool(2 * looks_numeric(cells).sum() > len(cells))


def _codes(table: Table, name: str) -> pd.Series:
    """A column of codes, in which 1,00 is 1 and a spreadsheet's error is no code."""
    text = table.text(name)
    table.refuse(text, matches(text, r"#[A-Z/0_]+[!?]?|n/a|nan|null"), "is not a value")
    whole = pc.replace_substring_regex(pa.array(text), r"^(-?\d+)([.,]0*)?([eE]\+?0+)?$", r"\1")
    return pd.Series(whole, text.index, text.dtype, text.name)


def _labels(table: Table, name: str) -> pd.Series:
    text = table.text(name)
    distinct = pd.Series(text.unique()).dropna()
    alike = distinct[distinct.str.lower().duplicated(keep=False)]
    if len(alike):
        shown = listing(sorted(alike, key=name_key))
        table.notes.append(f"Labels that differ only in case are kept apart: {shown}.")
    return text


def _by_machine(table: Table, flags: pd.Series, units: pd.DataFrame) -> np.ndarray:
    """A log's column as one value for each machine, in order of first appearance."""
    machines = flags.groupby([labels for _, labels in units.items()], sort=False)
    varies = np.asarray(machines.transform("nunique") > 1)
    table.refuse(flags, varies, "varies within a unit", "give each unit one value")
    return np.asarray(machines.first())


def _events_from_dates(table: Table, options: Options, fit: dict[str, Any]) -> None:
    """Fill in the failures that blank dates imply."""
    dates = table.text(str(options.repair_date or options.end))
    blank = dates.isna()
    if options.kind == "history":
        counts = fit.setdefault("failures", 1.0 * ~blank)
        fit["failures"] = counts = counts.mask(blank & counts.isna(), 0)
        undated = np.asarray(blank & (counts > 0))
    elif options.event:
        events = Columns(None, event_observed=fit["event_observed"])
        failed = read_failures(events, "event_observed", options.failure_value)
        undated = np.asarray(blank) & failed
    else:
        fit["event_observed"] = ~blank
        table.notes.append("Every end date is read as a failure; if some are not, pass --event.")
        return
    table.refuse(dates, undated, "needs the date of the failure")


def _note_events(table: Table, options: Options, fit: dict[str, Any]) -> None:
    if options.duration and not options.event:
        table.notes.append("Every row is read as a failure; if some are not, pass --event.")
    if options.failure_value and len(values := fit["event_observed"].dropna().unique()) > 2:
        table.notes.append(
            f"Of the values {listing(values)}, only {options.failure_value!r} is read as a failure."
        )


def _time_unit(options: Options, fit: dict[str, Any]) -> str | None:
    times = next((fit[role] for role in ("durations", "ages", "exposure") if role in fit), None)
    unit = named_unit(options.time_unit) if options.time_unit else None
    if unit or times is None:
        return unit
    if times.dtype.kind == "m":
        return "days" if options.start else "hours"
    return unit_in(str(times.name))
