"""Read tables whose columns the library tells apart: charts, shipments and other items."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.cli.arguments import Arguments, given_values, read_covariate, value_columns
from compound_survival.cli.options import Options, is_number, other_file
from compound_survival.cli.reading import Table, read_numbers, read_table
from compound_survival.cli.reading.dates import read_instants
from compound_survival.cli.reading.files import read_other
from compound_survival.cli.reading.labels import read_codes, read_labels
from compound_survival.cli.reading.numbers import is_numeric
from compound_survival.cli.reading.table import name_key
from compound_survival.cli.reading.totals import find_totals
from compound_survival.errors import Refusal
from compound_survival.sample import Columns, Sample
from compound_survival.sample.calendar import Periods
from compound_survival.sample.events import read_failures
from compound_survival.sample.formula import ParsedFormula
from compound_survival.sample.modes import read_modes
from compound_survival.sample.roster import OWN_VALUES, fit_columns
from compound_survival.sample.spellings import as_text, matches

_WHOLE, _DASH = r"[+-]?\d+([,. '’]\d{3})*([.,]0+)?", "[-–—]+"
_COUNTS = ("count", "item_count")
_MEASURES = ("age", "item_age", *_COUNTS, *OWN_VALUES)


def read_chart(options: Options) -> Arguments:
    """The arguments of `fit_warranty`."""
    shipped = str(options.shipped)
    in_file = other_file(shipped)[0].is_file()
    roles = {"ship_period": options.start, "return_period": options.end, "mode": options.mode}
    roles["returns"] = options.failures
    roles["shipped"] = None if in_file or is_number(shipped) else shipped
    if value_columns(options):
        raise Refusal("With a chart, a cost or a usage is one number for all", "correct $cost")
    tables = [read_table(options, [*filter(None, [*roles.values(), *options.unit])], whole=True)]
    tables += [read_other(options, shipped)] if in_file else []
    spelt = {name_key(name): name for table in tables[::-1] for name in table.cells}
    fit: dict[str, Any] = {role: name and spelt[name_key(name)] for role, name in roles.items()}
    for role in ("unit", "groups", "strata"):
        names = np.atleast_1d(getattr(options, role) or []).tolist()
        fit[role] = [spelt.get(name_key(name), name) for name in names] or None
    labels = [fit["mode"], *(k for role in ("unit", "groups", "strata") for k in fit[role] or [])]
    formula = ParsedFormula(options.formula, spelt.values()) if options.formula else None
    labels += [] if formula is None else formula.columns
    frames = []
    for table in tables:
        # The chart's spelling of a name holds for the shipments too.
        table = replace(table, cells=table.cells.rename(columns=lambda k: spelt[name_key(k)]))
        frame = _frame(table, options, labels)
        for name in frame.columns.intersection([] if formula is None else formula.columns):
            frame[name] = _variable(table, name, options, formula and name in formula.categorical)
        frames.append(_measures_renamed(frame, but=[*labels, *(fit[role] for role in roles)]))
    fit["chart"] = frames[0]
    fit["shipped"] = frames[1] if in_file else fit["shipped"] or float(shipped)
    fit |= {
        k: getattr(options, k) for k in ("as_of", "entry", "shipped_at", "formula", "date_order")
    }
    fit |= {"by_age": options.by_age or None, "freq": options.gather}
    return Arguments(fit, given_values(options), None, [n for t in tables for n in t.notes])


def read_shipments(options: Options, sample: Sample) -> pd.DataFrame | float:
    """The items to come: a table, or their number in each period."""
    named = str(options.shipments)
    if is_number(named):
        return float(named)
    table = read_other(options, named)
    own = _as_fitted(table, options, sample)
    others = _frame(table, options, []).drop(columns=[table[k].name for k in own if k in table])
    return pd.concat([_measures_renamed(others), own], axis=1)


def read_items(options: Options, sample: Sample) -> Arguments:
    """The arguments of a forecast for a table of items. Rows that are out of service are left."""
    wanted = [*filter(None, [options.age, options.weights]), *value_columns(options)]
    source = {role: k for role, k in sample.source.columns.items() if isinstance(k, str)}
    table = read_table(options, wanted, whole=True)
    ages = ("durations", "age", "ages", "lower_bound")
    names = {
        "item_age": [options.age, "item_age", *["age"] * ("age" not in fit_columns(sample))],
        "item_count": [options.weights, *_COUNTS, source.get("weights")],
        "usage": [options.usage, source.get("usage")],
        "cost": [options.cost],
    }
    names["item_age"] += [source.get(role) for role in ages]
    found = {k: next((n for n in v if n and n in table), None) for k, v in names.items()}
    roles = {role: name for role, name in found.items() if name}
    if not options.keep_totals:
        counts = [*read_numbers(table, [*roles.values()], options.decimal_mark).values()]
        table = table.without(find_totals(table, [], counts, np.zeros(len(table.cells), bool)))
    if (gone := _out_of_service(table, options, sample, source)).any():
        table.notes.append(f"Left out {gone.sum():,} rows that have failed or left service.")
        table = table.without(gone)
    items = _as_fitted(table, options, sample)
    for role, name in roles.items():
        items[role] = _numbers(table, name, options)
    if sample.calendar and (start := source.get("start", "")) and start in table:
        items[start] = read_instants(table, start, options.date_order)
        if (entry := source.get("entry", "")) and entry in table and "age" in source:
            items[entry] = _variable(table, entry, options, categories=False)
    elif not sample.has_ages:
        items["item_age"] = 0.0
    if "item_age" not in items and ("age" in source or source.get("start") not in items):
        raise Refusal("The table has no column of ages", "name it with $age")
    values = {
        name: items.pop(name) for name in ("usage", "cost") if getattr(options, name) in wanted
    }
    return Arguments({}, {"items": items} | given_values(options) | values, None, table.notes)


def _out_of_service(
    table: Table, options: Options, sample: Sample, source: dict[str, str]
) -> np.ndarray:
    """The rows that the fit's own columns, where the table has them, show to be gone."""
    gone = np.zeros(len(table.cells), dtype=bool)
    own = {role: name for role, name in source.items() if name in table and not sample.recurrent}
    if "event_observed" in own:
        events = Columns(None, event_observed=read_codes(table, own["event_observed"]))
        gone |= read_failures(events, "event_observed", sample.source.failure_value)
    elif "mode" in own:
        gone |= read_modes(Columns(None, mode=table.text(own["mode"])), None)[0] >= 0
    if "upper_bound" in own:
        gone |= matches(table.text(own["upper_bound"]), r".*\d.*")
    if "end" in own and (ends := table.text(own["end"])).hasnans:
        gone |= ends.notna().to_numpy()
    elif "end" in own:  # They are dates of last sight.
        dates = read_instants(table, own["end"], options.date_order)
        gone |= (dates < dates.max()).to_numpy(bool)
    return gone


def _as_fitted(table: Table, options: Options, sample: Sample) -> pd.DataFrame:
    """The columns that the fit knows, under its names, and with labels of its types."""
    known: dict[Hashable, pd.Index] = {}
    strata = None if sample.design is None else sample.design.strata
    for labels in (sample.labels, strata, *sample.levels):
        if labels is not None:
            known |= {k: labels.get_level_values(i).unique() for i, k in enumerate(labels.names)}
    if isinstance(sample.calendar, Periods) and sample.labels is not None:
        del known[sample.labels.names[-1]]  # Those are periods, however they are written.
    columns = {}
    for name in fit_columns(sample):
        if not isinstance(name, str) or name not in table:
            continue
        if name in known:
            text, fitted = read_labels(table, name), known[name]
            spelt = dict(zip(as_text(fitted.to_series()), fitted, strict=True))
            columns[name] = text.astype(object).map(
                lambda label, spelt=spelt: spelt.get(label, label)
            )
        elif sample.design and (encoding := sample.design.encoding) and name in encoding.variables:
            numbers = encoding.variables[name].dtype.kind in "iufm"
            columns[name] = _variable(table, name, options, not numbers)
    return pd.DataFrame(columns, table.cells.index)


def _variable(table: Table, name: str, options: Options, categories: object) -> pd.Series:
    if not categories and is_numeric(table, name):
        return _numbers(table, name, options)
    return read_covariate(table, name, bool(categories), options.date_order)


def _numbers(table: Table, name: str, options: Options) -> pd.Series:
    values, text = read_numbers(table, [name], options.decimal_mark)[name], table.text(name)
    table.refuse(text, np.asarray(values.isna() & text.notna()), "is not a number")
    return values


def _frame(table: Table, options: Options, labels: Collection[str]) -> pd.DataFrame:
    """Every column: as numbers if it holds counts or a forecast's values, and else as text."""
    header = [name or f"Unnamed: {place}" for place, name in enumerate(table.cells, 1)]
    table = replace(table, cells=table.cells.set_axis(header, axis=1))
    columns = {name: table.text(name) for name in header}
    measures = [name for name in header if name_key(name) in _MEASURES and is_numeric(table, name)]
    counts = [
        name
        for name, text in columns.items()
        if name not in labels and matches(text.dropna(), f"{_WHOLE}|{_DASH}").all()
    ]
    # No count has a fraction, so a mark before three digits that are not 000 sets thousands apart.
    marks = {
        decimal
        for name in {*counts} - {*measures}
        for group, decimal in (",.", ".,")
        if matches(columns[name], rf".*[{group}]([1-9]\d\d|0[1-9]\d|00[1-9])").any()
    }
    mark = options.decimal_mark or (marks.pop() if len(marks) == 1 else None)
    frame = pd.DataFrame(columns).astype(object)
    for name in header:
        table.refuse_valueless(name, additive=False)
    for name, values in read_numbers(table, [*counts, *measures], mark).items():
        if matches(columns[name][values.isna()].dropna(), _DASH).all():
            frame[name] = values
    return frame


def _measures_renamed(frame: pd.DataFrame, but: Collection[str] = ()) -> pd.DataFrame:
    """Names such as "Count" as the library spells them, `but` for those that options name."""
    names = {k: name_key(k) for k in frame if name_key(k) in _MEASURES and k not in but}
    return frame.rename(columns=names)
