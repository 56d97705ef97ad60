"""Turn a file's columns into the arguments of a fit."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools
from compound_survival.cli.options import Options, is_number
from compound_survival.cli.reading import Table, read_numbers, read_table
from compound_survival.cli.reading.dates import date_text, looks_dated, read_instants
from compound_survival.cli.reading.header import find_header
from compound_survival.cli.reading.labels import read_codes, read_labels
from compound_survival.cli.reading.numbers import is_numeric
from compound_survival.cli.reading.totals import find_totals
from compound_survival.errors import Refusal
from compound_survival.presentation.report.times import per_year
from compound_survival.presentation.words import named_unit, unit_in
from compound_survival.sample.columns import listing
from compound_survival.sample.formula import ParsedFormula
from compound_survival.sample.spellings import matches

_COLUMNS = (
    "duration event start end lower upper failures exposure age repair_date weights strata item "
    "mode in_service"
)
_ONE_DATE, _INFINITY = r"\d{4}-\d\d-\d\d", r"\+?(inf|infinity|∞)"
_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+)?"
# What follows the unit in a name such as "hours_per_day". The "per" in "operating" is no word.
_PER = r"(?i:(?<![a-z])per(?![a-z])|perday|/|daily)|Per(?=[A-Z])"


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
    """The columns as numbers, dates and labels. The library's validator judges their values."""
    named = [getattr(options, role) for role in _COLUMNS.split()]
    named += [*options.unit, *options.groups, *value_columns(options)]
    if not (options.start and re.fullmatch(_ONE_DATE, options.entry or "")):
        named.append(options.entry)
    table = read_table(options, wanted := [*filter(None, named)])
    roles = _numeric_roles(table, options)
    covariates, measured = _formula_columns(table, options.formula)
    numbers = read_numbers(table, [*roles.values(), *measured], options.decimal_mark)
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
            unread &= ~(matches(text, _INFINITY) & (name == options.upper))
            table.refuse(text, np.asarray(unread & text.notna()), "is not a number")
    fit: dict[str, Any] = {role: numbers[name] for role, name in roles.items()}
    forecast = given_values(options) | {k: fit.pop(k) for k in ("usage", "cost") if k in fit}
    if options.event:
        fit["event_observed"] = read_codes(table, options.event)
    if options.age and options.end and "end" not in fit:
        fit["end"] = table.text(options.end)
    for role in ("unit", "groups"):
        if names := getattr(options, role):
            labels = pd.concat([read_labels(table, name) for name in names], axis=1)
            fit[role] = labels.loc[:, ~labels.columns.duplicated()]
    for role in ("strata", "item", "mode"):
        if name := getattr(options, role):
            fit[role] = read_labels(table, name)
    if options.formula:
        columns = {name: numbers[name] for name in measured}
        for name in covariates.keys() - measured:
            columns[name] = read_covariate(table, name, covariates[name], options.date_order)
        fit["data"] = pd.DataFrame(columns, table.cells.index)
    for name in ("failure_value", "weight_type", "entry_type", "rounding", "formula"):
        if getattr(options, name) is not None:
            fit[name] = getattr(options, name)
    if options.in_service:
        forecast["in_service"] = read_codes(table, options.in_service)
    if options.age or options.repair_date:
        machines = fit["unit"].groupby(list(fit["unit"]), sort=False, dropna=False).ngroup()
        own = {k: v for k, v in forecast.items() if isinstance(v, pd.Series)}
        if options.start:
            own.pop("usage", None)
        forecast |= {name: _by_machine(table, values, machines) for name, values in own.items()}
    if options.start:
        fit |= _dates(table, options, fit)
        if "usage" in forecast and not options.duration:
            fit["usage"] = forecast.pop("usage")
    if options.failure_value and len(values := fit["event_observed"].dropna().unique()) > 2:
        table.notes.append(
            f"Of the values {listing(values)}, only {options.failure_value!r} is read as a failure."
        )
    time_unit = _time_unit(options, fit)
    fit["time_unit"] = time_unit if per_year(time_unit) or options.start else None
    return Arguments(fit, forecast, time_unit, table.notes)


def value_columns(options: Options) -> list[str]:
    """The columns that hold a forecast's values for each item."""
    return [text for text in (options.usage, options.cost) if text and not is_number(text)]


def given_values(options: Options) -> dict[str, Any]:
    """Those that were given as one number for all."""
    texts = {"usage": options.usage, "cost": options.cost}
    return {name: float(text) for name, text in texts.items() if text and is_number(text)}


def _numeric_roles(table: Table, options: Options) -> dict[str, str]:
    roles = {
        "age" if options.start else "durations": options.duration,
        "ages": options.age,
        "lower_bound": options.lower,
        "upper_bound": options.upper,
        "events" if options.kind == "counts" else "failures": options.failures,
        "exposure": options.exposure,
        "weights": options.weights,
    }
    roles |= {
        k: v for k in ("usage", "cost") if (v := getattr(options, k)) in value_columns(options)
    }
    entry = options.entry
    if not options.start:
        roles["entry"] = entry
        roles["end"] = options.end if options.end and is_numeric(table, options.end) else None
    elif options.duration and entry and entry in table and is_numeric(table, entry):
        roles["entry"] = entry  # The meter's first reading.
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


def read_covariate(table: Table, name: str, categories: bool, date_order: str | None) -> pd.Series:
    """A column that is no measurement, in the type that a formula would meet in Python."""
    text = table.text(name)
    if matches(text, "true|false").all():
        return pd.Series(matches(text, "true"), text.index)
    if matches(text, _PLAIN_NUMBER).all():
        numbers = text.astype("float64[pyarrow]")
        if numbers.nunique() == text.nunique():  # As labels, 1.1 and 1.10 differ.
            return numbers
    if not categories and 2 * looks_dated(text).sum() > len(text):
        return read_instants(table, name, date_order)
    return read_labels(table, name)


def _by_machine(table: Table, flags: pd.Series, machines: pd.Series) -> np.ndarray:
    """A log's column as one value for each machine, in order of first appearance."""
    groups = flags.groupby(machines)
    varies = np.asarray(groups.transform("nunique") > 1)
    table.refuse(flags, varies, "varies within a unit", "give each unit one value")
    return np.asarray(groups.first())


def _dates(table: Table, options: Options, fit: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `fit_dates` that the other layouts lack."""
    names = {role: getattr(options, role) for role in ("start", "end", "entry", "repair_date")}
    found: dict[str, Any] = {"as_of": options.as_of, "date_order": options.date_order}
    for role, name in names.items():
        if name and role not in fit:
            found[role] = date_text(table, name) if name in table else name
    if options.all_failed:
        found["event_observed"] = np.ones(len(table.cells), dtype=bool)
    elif not (options.event or options.mode or options.repair_date):
        if not found["end"].hasnans:
            problem = "No end date is blank, so the dates do not show which rows failed"
            raise Refusal(problem, "pass $event with its column, or $all_failed if all did")
        table.notes.append("Every end date is read as a failure; if some are not, pass --event.")
    return found


def _time_unit(options: Options, fit: dict[str, Any]) -> str | None:
    if options.time_unit:
        return named_unit(options.time_unit)
    roles = ("durations", "ages", "age", "exposure", "upper_bound", "usage")
    times = next((fit[role] for role in roles if role in fit), None)
    if times is None:
        return "days" if options.start else None
    if "usage" in fit:
        return unit_in(re.split(_PER, str(getattr(times, "name", "")))[0])
    return "hours" if times.dtype.kind == "m" else unit_in(str(times.name))
