"""Turn a file's columns into the arguments of a fit."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools
from compound_survival.cli.ages import ages_from_dates, in_utc
from compound_survival.cli.options import Options
from compound_survival.cli.reading import Table, read_dates, read_numbers, read_table
from compound_survival.cli.reading.dates import looks_dated
from compound_survival.cli.reading.header import find_header
from compound_survival.cli.reading.labels import read_codes, read_labels
from compound_survival.cli.reading.numbers import is_numeric
from compound_survival.cli.reading.table import matches
from compound_survival.cli.reading.totals import find_totals
from compound_survival.errors import Refusal
from compound_survival.presentation.report.times import named_unit, per_year, unit_in
from compound_survival.sample.columns import Columns, listing
from compound_survival.sample.events import read_failures
from compound_survival.sample.formula import ParsedFormula

_COLUMNS = "duration event start end failures exposure age repair_date entry weights strata item"
_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+)?"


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
    notes
        What the reader assumed or left out, to tell the user.
    """

    fit: dict[str, Any]
    forecast: dict[str, Any]
    time_unit: str | None
    notes: list[str]


def read_arguments(options: Options) -> Arguments:
    """The columns as numbers, ages and labels. The library's validator judges their values."""
    pace = options.usage if re.fullmatch(r"\d*\.?\d+", options.usage or "") else None
    named = [getattr(options, role) for role in (*_COLUMNS.split(), "in_service")]
    named += [*options.unit, *options.groups, None if pace else options.usage]
    table = read_table(options, wanted := [*filter(None, named)])
    roles = _numeric_roles(table, options)
    covariates, measured = _formula_columns(table, options.formula)
    mark = {"point": ".", "comma": ","}.get(options.decimal or "")
    numbers = read_numbers(table, [*roles.values(), *measured], mark)
    if not options.keep_totals:
        totals = _totals(table, options, numbers)
        table, numbers = table.without(totals), {k: v[~totals] for k, v in numbers.items()}
    amounts = options.failures, options.exposure, options.weights, options.usage
    for name in (*wanted, *numbers, *covariates):
        table.refuse_valueless(name, additive=name in amounts)
    for name, values in numbers.items():
        time_as_count = values.dtype.kind == "m" and name in (options.failures, options.weights)
        if (unread := values.isna() | time_as_count).any():
            text = table.text(name)
            table.refuse(text, np.asarray(unread & text.notna()), "is not a number")
    fit: dict[str, Any] = {role: numbers[name] for role, name in roles.items()}
    usage = fit.pop("usage", pace and float(pace))
    if options.event:
        fit["event_observed"] = read_codes(table, options.event)
    if options.age and options.end and "end" not in fit:
        fit["end"] = table.text(options.end)
    for role in ("unit", "groups"):
        if names := getattr(options, role):
            labels = pd.concat([read_labels(table, name) for name in names], axis=1)
            fit[role] = labels.loc[:, ~labels.columns.duplicated()]
    for role in ("strata", "item"):
        if name := getattr(options, role):
            fit[role] = read_labels(table, name)
    if options.formula:
        columns = {name: numbers[name] for name in measured}
        for name in covariates.keys() - measured:
            columns[name] = _covariate(table, name, covariates[name], options.date_order)
        fit["data"] = pd.DataFrame(columns, table.cells.index)
    for name in ("failure_value", "weight_type", "entry_type", "rounding", "formula"):
        if getattr(options, name) is not None:
            fit[name] = getattr(options, name)
    machines = None
    if options.kind == "history":
        machines = fit["unit"].groupby(list(fit["unit"]), sort=False, dropna=False).ngroup()
    in_service: Any = read_codes(table, options.in_service) if options.in_service else None
    if options.start:
        fit |= _ages(table, options, machines)
        _events_from_dates(table, options, fit)
        # Where no end date is blank, the dates say when items were last seen, not that they left.
        if in_service is None and options.end and (running := table[options.end].isna()).any():
            in_service = running
    if in_service is not None and machines is not None:
        in_service = _by_machine(table, in_service, machines)
    if options.failure_value and len(values := fit["event_observed"].dropna().unique()) > 2:
        table.notes.append(
            f"Of the values {listing(values)}, only {options.failure_value!r} is read as a failure."
        )
    time_unit = _time_unit(options, fit)
    fit["time_unit"] = time_unit if per_year(time_unit) else None
    forecast = {k: v for k, v in [("in_service", in_service), ("exposure", usage)] if v is not None}
    return Arguments(fit, forecast, time_unit, table.notes)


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
        roles["end"] = options.end if options.end and is_numeric(table, options.end) else None
    return {role: name for role, name in roles.items() if name and name in table}


def _formula_columns(table: Table, formula: str | None) -> tuple[dict[str, bool], list[str]]:
    """Whether the formula marks each of its columns as categories, and which are measurements."""
    if not formula:
        return {}, []
    header = list(table.cells.columns)
    parsed = ParsedFormula(formula, header)
    names = {str(name): name in parsed.categorical for name in parsed.columns}
    find_header([header], list(names))
    return names, [name for name in names if not names[name] and is_numeric(table, name)]


def _totals(table: Table, options: Options, numbers: dict[str, pd.Series]) -> Bools:
    summed = options.duration, options.failures or options.age, options.exposure, options.weights
    amounts = [numbers[name] for name in summed if name]
    if options.event and not options.failure_value:
        codes, values = pd.factorize(table.text(options.event), use_na_sentinel=False)
        failed = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(float)[codes]
        if np.isnan(failed).mean() < 0.5:  # Words, such as yes and no, have no sum.
            amounts.append(pd.Series(failed))
    dated = np.zeros(len(table.cells), bool)
    if options.start:
        dated = matches(table.text(options.start), r".*\d.*")
    return find_totals(table, options.unit, amounts, dated)


def _covariate(table: Table, name: str, categories: bool, date_order: str | None) -> pd.Series:
    """A column that is no measurement, in the type that a formula would meet in Python."""
    text = table.text(name)
    if matches(text, "true|false").all():
        return pd.Series(matches(text, "true"), text.index)
    if matches(text, _PLAIN_NUMBER).all():
        numbers = text.astype("float64[pyarrow]")
        if numbers.nunique() == text.nunique():  # As labels, 1.1 and 1.10 differ.
            return numbers
    if not categories and 2 * looks_dated(text).sum() > len(text):
        return in_utc(read_dates(table, [name], date_order)[name])
    return read_labels(table, name)


def _by_machine(table: Table, flags: pd.Series, machines: pd.Series) -> np.ndarray:
    """A log's column as one value for each machine, in order of first appearance."""
    groups = flags.groupby(machines)
    varies = np.asarray(groups.transform("nunique") > 1)
    table.refuse(flags, varies, "varies within a unit", "give each unit one value")
    return np.asarray(groups.first())


def _ages(table: Table, options: Options, machines: pd.Series | None) -> dict[str, pd.Series]:
    """The fit's arguments that come from dates."""
    roles = ("start", "end", "entry", "repair_date")
    names = {role: name for role in roles if (name := getattr(options, role))}
    read = read_dates(table, list(names.values()), options.date_order)

    def refuse(role: str, bad: pd.Series, problem: str, remedy: str) -> None:
        if bad.any():
            table.refuse(table.text(names[role]), np.asarray(bad), problem, remedy)

    dates = {role: read[name] for role, name in names.items()}
    ages = ages_from_dates(dates, options.as_of, machines, refuse)
    arguments = {"repair_date": "ages"} if options.repair_date else {"end": "durations"}
    return {arguments.get(role, role): age.rename(names.get(role)) for role, age in ages.items()}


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
    elif options.all_failed:
        undated = np.asarray(blank)
    elif blank.any():
        fit["event_observed"] = ~blank
        table.notes.append("Every end date is read as a failure; if some are not, pass --event.")
        return
    else:
        problem = "No end date is blank, so the dates do not show which rows failed"
        raise Refusal(problem, "pass $event with its column, or $all_failed if all did")
    table.refuse(dates, undated, "needs the date of the failure")


def _time_unit(options: Options, fit: dict[str, Any]) -> str | None:
    times = next((fit[role] for role in ("durations", "ages", "exposure") if role in fit), None)
    unit = named_unit(options.time_unit) if options.time_unit else None
    if unit or times is None:
        return unit
    if times.dtype.kind == "m":
        return "days" if options.start else "hours"
    return unit_in(str(times.name))
