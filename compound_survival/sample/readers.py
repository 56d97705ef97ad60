"""Build a sample from lifetimes, from totals or from a repair log."""

from collections.abc import Hashable
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.sample.columns import Column, Columns, Table
from compound_survival.sample.covariates import Design
from compound_survival.sample.events import read_failures, read_flags
from compound_survival.sample.kinds import Lifetimes, RepairLog, Totals
from compound_survival.sample.table import EntryType, S, WeightType


def read_lifetimes(
    durations: Column,
    event_observed: Column = None,
    *,
    data: Table = None,
    unit: Column = None,
    entry: Column = None,
    weights: Column = None,
    formula: str | Design | None = None,
    strata: Column = None,
    nuisance: Column = None,
    weight_type: WeightType = "count",
    entry_type: EntryType | None = None,
    failure_value: Hashable | None = None,
    time_unit: str | None = None,
    negative: bool = False,
) -> Lifetimes:
    """Validate right-censored lifetimes.

    The arguments are those of `CompoundFitter.fit`. New rows take a fit's `Design` as their
    formula, and `negative` admits any real duration.
    """
    _require(durations=durations)
    columns = Columns(
        data,
        time_unit,
        durations=durations,
        event_observed=event_observed,
        unit=unit,
        entry=entry,
        weights=weights,
        strata=strata,
        nuisance=nuisance,
    )
    time = columns.ages("durations", negative=negative)
    failed = read_failures(columns, "event_observed", failure_value)
    sample = _assemble(Lifetimes, columns, time, failed.astype(float), formula, weight_type)
    if "nuisance" in columns:
        sample = replace(sample, nuisance=columns.numbers("nuisance", negative=True))
    if entry_type not in (None, *get_args(EntryType)):
        raise Refusal(f'must be "selected" or "window", not {entry_type!r}', argument="entry_type")
    if "entry" not in columns:
        return sample
    start = columns.ages("entry", negative=negative)
    columns.refuse(start > time, "entry", "is after the exit", "a duration is the age at exit")
    _refuse_failure_at_entry(columns, failed & (start == time) & (negative | (time != 0)))
    if not negative and not start.any():
        return sample
    selected = entry_type == "selected" if entry_type else sample.one_lifetime_each
    return replace(sample, entry=start, selected=selected)


def read_counts(
    events: Column,
    exposure: Column = None,
    *,
    data: Table = None,
    unit: Column = None,
    weights: Column = None,
    formula: str | Design | None = None,
    nuisance: Column = None,
    weight_type: WeightType = "count",
    time_unit: str | None = None,
) -> Totals:
    """Validate failure totals. The arguments are those of `CompoundFitter.fit_counts`."""
    _require(events=events)
    columns = Columns(
        data,
        time_unit,
        events=events,
        exposure=exposure,
        unit=unit,
        weights=weights,
        nuisance=nuisance,
    )
    counts = columns.counts("events")
    time = columns.numbers("exposure") if "exposure" in columns else np.ones(len(counts))
    if "exposure" in columns:
        columns.refuse((time == 0) & (counts > 0), "exposure", "is zero despite failures")
    second = columns.numbers("nuisance", negative=True) if "nuisance" in columns else None
    sample = _assemble(Totals, columns, time, counts, formula, weight_type)
    return replace(sample, nuisance=second)


def read_history(
    ages: Column,
    failures: Column = None,
    *,
    unit: Column,
    data: Table = None,
    end: Column = None,
    entry: Column = None,
    formula: str | Design | None = None,
    strata: Column = None,
    time_unit: str | None = None,
) -> RepairLog:
    """Validate a repair log. The arguments are those of `CompoundFitter.fit_history`."""
    _require(ages=ages, unit=unit)
    if failures is None and end is None:
        raise Refusal(
            "A repair log must show when each unit was last seen",
            "give $end, or give $failures with a row of 0 at that age",
        )
    columns = Columns(
        data,
        time_unit,
        ages=ages,
        failures=failures,
        unit=unit,
        end=end,
        entry=entry,
        strata=strata,
    )
    ends_are_ages = "end" in columns and _holds_ages(columns["end"])
    blank = columns["ages"].isna().to_numpy() & ends_are_ages
    if blank.any():  # A unit without a repair.
        columns["ages"] = (
            columns["ages"].astype(object).mask(blank, columns["end"].to_numpy(object))
        )
    age = columns.ages("ages")
    counts = columns.counts("failures") if "failures" in columns else 1 - blank.astype(float)
    columns.refuse_missing(blank & (counts > 0), "ages")
    log = _assemble(RepairLog, columns, age, counts, formula, "count")
    codes = log.unit_codes
    last = _largest(codes, age)
    if ends_are_ages:
        closing = _same_within_unit(columns, "end", codes, columns.numbers("end"))
        columns.refuse(closing < last, "end", "is before the unit's last row")
        last = closing
    elif "end" in columns:
        marked = read_flags(columns, "end")
        unmarked = _largest(codes, np.where(marked, age, -1.0)) < last
        remedy = "mark the row at which each unit was last seen"
        columns.refuse(unmarked & (age == last), "end", "does not mark the unit's last row", remedy)
        columns.refuse(marked & (age < last), "end", "is followed by later rows", remedy)
        counts = counts if "failures" in columns else (~marked).astype(float)
    start = np.zeros(len(age))
    if "entry" in columns:
        start = _same_within_unit(columns, "entry", codes, columns.ages("entry"))
        columns.refuse(start > age, "entry", "is after the row's age")
        _refuse_failure_at_entry(columns, (counts > 0) & (start == age) & (age != 0))
    return _start_stop_rows(replace(log, events=counts, entry=start), last)


def _holds_ages(end: pd.Series) -> bool:
    """Whether `end` holds ages, and not marks of each unit's last row."""
    values = end.dropna().drop_duplicates().astype(object).infer_objects()
    numbers = pd.to_numeric(values, errors="coerce").dropna()
    return bool(values.dtype.kind == "m" or not numbers.astype(float).isin([0, 1]).all())


def _refuse_failure_at_entry(columns: Columns, never_at_risk: Bools) -> None:
    columns.refuse(never_at_risk, "entry", "equals the age at failure", "move the entry earlier")


def _start_stop_rows(log: RepairLog, last: Floats) -> RepairLog:
    """Sort a log, close each unit at its last age, and start each row where the last one ended."""
    order = np.lexsort((log.time, log.unit_codes))
    is_final = np.append(np.diff(log.unit_codes[order]) != 0, True)
    picks = np.repeat(order, 1 + (is_final & (log.time < last)[order]))
    added = np.append(False, np.diff(picks) == 0)
    rows = log.take(picks)
    time = np.where(added, last[picks], rows.time)
    assert rows.entry is not None
    entry = np.where(rows.continuing, np.roll(time, 1), rows.entry)
    return replace(rows, time=time, entry=entry, events=rows.events * ~added)


def _require(**arguments: Column) -> None:
    for name, value in arguments.items():
        if value is None:
            raise Refusal("is required", argument=name)


def _largest(codes: Ints, values: Floats) -> Floats:
    """The largest value of each row's unit."""
    largest = np.full(codes.max() + 1, -np.inf)
    np.maximum.at(largest, codes, values)
    return largest[codes]


def _same_within_unit(columns: Columns, name: str, codes: Ints, values: Floats) -> Floats:
    varies = values != _largest(codes, values)
    columns.refuse(varies, name, "varies within a unit", "give each unit one value")
    return values


def _assemble(
    kind: type[S],
    columns: Columns,
    time: Floats,
    events: Floats,
    formula: str | Design | None,
    weight_type: WeightType,
) -> S:
    unit, labels = columns.codes("unit") if "unit" in columns else (None, None)
    weights = _read_weights(columns, weight_type, unit)
    design = covariates = stratum = None
    if isinstance(formula, Design):
        design, (covariates, stratum) = formula, formula.apply(columns)
    elif formula is not None or "strata" in columns:
        design, covariates, stratum = Design.learn(columns, formula, weights)
    if unit is not None and stratum is not None:
        _same_within_unit(columns, "strata", unit, stratum.astype(float))
    return kind(
        time,
        events,
        weights,
        columns.index,
        weight_type=weight_type,
        unit=unit,
        labels=labels,
        covariates=covariates,
        stratum=stratum,
        design=design,
    )


def _read_weights(columns: Columns, weight_type: WeightType, unit: Ints | None) -> Floats:
    if weight_type not in get_args(WeightType):
        raise Refusal(f'must be "count" or "sampling", not {weight_type!r}', argument="weight_type")
    if "weights" not in columns:
        return np.ones(len(columns.index))
    if weight_type == "count":
        remedy = 'weights count identical rows, and fractions need $weight_type="sampling"'
        weights = columns.counts("weights", remedy)
    else:
        weights = columns.numbers("weights")
        if unit is not None:
            _same_within_unit(columns, "weights", unit, weights)
    if not weights.any():
        raise Refusal("are all zero, so there is nothing to fit", argument="weights")
    return weights
