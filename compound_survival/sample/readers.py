"""Build a sample from lifetimes, from totals or from a repair log."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints, max_by
from compound_survival.errors import Refusal
from compound_survival.sample.columns import (
    CORRECT_ROWS,
    MAX_COUNT,
    Column,
    Columns,
    Table,
    listing,
    positions,
)
from compound_survival.sample.covariates import Design
from compound_survival.sample.events import coded_alike, other_outcomes, read_failures, read_flags
from compound_survival.sample.groups import Level, groups_of_new_rows, read_levels, with_groups
from compound_survival.sample.kinds import Lifetimes, RepairLog, Totals
from compound_survival.sample.modes import read_modes
from compound_survival.sample.rounding import coarse_period
from compound_survival.sample.table import EntryType, Rounding, S, Sample, Source, WeightType
from compound_survival.sample.ties import ROUND_OFF, same_age, tie_ages

_LONGEST = 1e100
"""The cubes of longer times would overflow."""


def read_lifetimes(
    durations: Column,
    event_observed: Column = None,
    *,
    data: Table = None,
    unit: Column = None,
    item: Column = None,
    mode: Column = None,
    entry: Column = None,
    weights: Column = None,
    groups: Column = None,
    formula: str | Design | None = None,
    strata: Column = None,
    nuisance: Column = None,
    weight_type: WeightType = "count",
    entry_type: EntryType | None = None,
    rounding: Rounding = "auto",
    failure_value: Hashable | None = None,
    time_unit: str | None = None,
    fitted: Sample | None = None,
    negative: bool = False,
) -> Lifetimes:
    """Validate right-censored lifetimes.

    The arguments are those of `CompoundFitter.fit`. New rows come with the `fitted` sample, and
    its `Design` as their formula. `negative` admits any real duration.
    """
    require(durations=durations)
    choose("rounding", rounding, Rounding)
    columns = Columns(
        data,
        time_unit,
        durations=durations,
        event_observed=event_observed,
        unit=unit,
        item=item,
        mode=mode,
        entry=entry,
        weights=weights,
        strata=strata,
        nuisance=nuisance,
    )
    time = columns.ages("durations", negative=negative)
    if failure_value is None and fitted is not None and "event_observed" in columns:
        coding = fitted.source.failure_value, fitted.source.other_outcomes
        if coding[0] is not None and coded_alike(columns, "event_observed", *coding):
            failure_value = coding[0]
    failed = read_failures(columns, "event_observed", failure_value)
    if "mode" in columns and "event_observed" not in columns:
        failed = read_modes(columns, None)[0] >= 0
    entry = read_entry(columns, time, negative)
    if entry is not None:
        at_entry = failed & same_age(entry, time) & (negative | (time != 0))
        rounding = rounding_at_entry(columns, at_entry, entry, time, failed, rounding, fitted)
    options = groups, formula, weight_type, entry_type, fitted
    source = source_of(columns, failed, failure_value)
    return lifetimes_of(
        columns, time, failed, *options, entry=entry, rounding=rounding, source=source
    )


def source_of(columns: Columns, failed: Bools, failure_value: Hashable | None) -> Source:
    """The table's layout, with its codes of events where those are not plain."""
    if failure_value is None:
        return Source(columns.names)
    return Source(columns.names, failure_value, other_outcomes(columns, "event_observed", failed))


def lifetimes_of(
    columns: Columns,
    time: Floats,
    failed: Bools,
    groups: Column,
    formula: str | Design | None,
    weight_type: WeightType,
    entry_type: EntryType | None,
    fitted: Sample | None,
    **fields: Any,
) -> Lifetimes:
    """Lifetimes whose ages have been read, with the columns that all have and some more fields."""
    choose("entry_type", entry_type or "window", EntryType)
    sample = _assemble(Lifetimes, columns, time, failed.astype(float), formula, weight_type)
    sample = _with_modes(replace(sample, **fields), columns, fitted)
    if "item" in columns:
        _check_items(columns, sample)
    if sample.entry is not None:
        single = sample.one_item_each if "item" in columns else sample.one_lifetime_each
        sample = replace(sample, selected=entry_type == "selected" if entry_type else single)
    return _unless_fitted(_grouped(sample, columns, groups, fitted), fitted)


def _with_modes(sample: S, columns: Columns, fitted: Sample | None) -> S:
    """The sample with its failures' modes, which for new rows are those of the fit."""
    known = None if fitted is None else fitted.modes
    if fitted is not None and known is None and "mode" in columns:
        raise Refusal("was no part of the fit", "leave it out", "mode")
    if "mode" in columns:
        mode, modes = read_modes(columns, sample.failed, known)
        return replace(sample, mode=mode, modes=modes)
    if known is not None and sample.failed.any():
        raise Refusal("The fit has failure modes, so new failures need theirs", "pass $mode")
    return sample


def read_entry(columns: Columns, time: Floats, negative: bool) -> Floats | None:
    """The ages at entry, unless all rows were seen from birth."""
    if "entry" not in columns:
        return None
    start = columns.ages("entry", negative=negative)
    if (start > time).any():
        start = np.where(np.equal(*tie_ages(start, time)), np.minimum(start, time), start)
    remedy = f"a duration is the age at exit, so {CORRECT_ROWS}"
    columns.refuse(start > time, "entry", "is after the exit", remedy)
    return start if negative or start.any() else None


def _check_items(columns: Columns, sample: Lifetimes) -> None:
    """Refuse rows that cannot be those of one physical item."""
    if "unit" not in columns:
        remedy = "a row of one item has a weight of 1, unless $unit says what its copies share"
        columns.refuse(sample.copies > 1, "weights", "is above 1", remedy)
    before, after = sample.successions
    if not len(before):
        return
    overlaps, reweighted = np.zeros((2, len(sample)), dtype=bool)
    overlaps[after] = sample.tied.starts[after] < sample.tied.time[before]
    remedy = (
        "give each of its rows the age at which it begins, as $entry, or keep only its latest row. "
        "If a label is used again, as in another unit, let $item list more columns"
    )
    columns.refuse(overlaps, "item", "is at risk twice at one age", remedy)
    reweighted[after] = sample.weights[after] != sample.weights[before]
    columns.refuse(reweighted, "weights", "varies within an item", "give each item one value")


def read_counts(
    events: Column,
    exposure: Column = None,
    *,
    data: Table = None,
    unit: Column = None,
    weights: Column = None,
    groups: Column = None,
    formula: str | Design | None = None,
    nuisance: Column = None,
    weight_type: WeightType = "count",
    time_unit: str | None = None,
    fitted: Sample | None = None,
) -> Totals:
    """Validate failure totals. The arguments are those of `CompoundFitter.fit_counts`."""
    require(events=events)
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
    time = columns.ages("exposure") if "exposure" in columns else np.ones(len(counts))
    if "exposure" in columns:
        columns.refuse((time == 0) & (counts > 0), "exposure", "is zero despite failures")
    sample = _assemble(Totals, columns, time, counts, formula, weight_type)
    return _unless_fitted(_grouped(sample, columns, groups, fitted), fitted)


def read_history(
    ages: Column,
    failures: Column = None,
    *,
    unit: Column,
    data: Table = None,
    mode: Column = None,
    end: Column = None,
    entry: Column = None,
    groups: Column = None,
    formula: str | Design | None = None,
    strata: Column = None,
    rounding: Rounding = "auto",
    time_unit: str | None = None,
    fitted: Sample | None = None,
) -> RepairLog:
    """Validate a repair log. The arguments are those of `CompoundFitter.fit_history`."""
    require(ages=ages, unit=unit)
    choose("rounding", rounding, Rounding)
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
        mode=mode,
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
    closing = columns.ages("end") if ends_are_ages else age
    start = columns.ages("entry") if "entry" in columns else np.zeros(len(age))
    if "entry" in columns:
        at_entry = (counts > 0) & same_age(start, age) & (age != 0)
        rounding = rounding_at_entry(columns, at_entry, start, age, counts > 0, rounding, fitted)
    age, closing, start = tie_ages(age, closing, start)
    last = _largest(codes, age)
    if ends_are_ages:
        _same_within_unit(columns, "end", codes, closing)
        columns.refuse(closing < last, "end", "is before the unit's last row")
        last = closing
    elif "end" in columns:
        marked = read_flags(columns, "end")
        unmarked = _largest(codes, np.where(marked, age, -1.0)) < last
        remedy = "mark the row at which each unit was last seen"
        columns.refuse(unmarked & (age == last), "end", "does not mark the unit's last row", remedy)
        columns.refuse(marked & (age < last), "end", "is followed by later rows", remedy)
        counts = counts if "failures" in columns else (~marked).astype(float)
    if "entry" in columns:
        _same_within_unit(columns, "entry", codes, start)
        columns.refuse(start > age, "entry", "is after the row's age")
    log = replace(log, time=age, events=counts, entry=start, rounding=rounding)
    log = _start_stop_rows(
        _grouped(_with_modes(log, columns, fitted), columns, groups, fitted), last
    )
    return _unless_fitted(log, fitted)


def _holds_ages(end: pd.Series) -> bool:
    """Whether `end` holds ages, and not marks of each unit's last row."""
    values = end.dropna().drop_duplicates().astype(object).infer_objects()
    numbers = pd.to_numeric(values, errors="coerce").dropna()
    return bool(values.dtype.kind == "m" or not numbers.astype(float).isin([0, 1]).all())


def rounding_at_entry(
    columns: Columns,
    at_entry: Bools,
    entry: Floats,
    time: Floats,
    failed: Bools,
    rounding: Rounding,
    fitted: Sample | None,
) -> Rounding:
    """The rounding, given the rows that fail as they enter. Only ages rounded down can do that."""
    if not at_entry.any() or rounding == "down":
        return rounding
    if rounding != "auto" or not (
        coarse_period(time[failed], failed.sum())
        or coarse_period(np.append(entry, time), len(time))
        or (fitted and fitted.rounding == "down")
    ):
        remedy = 'move the entry earlier or, if ages are rounded down, pass $rounding="down"'
        columns.refuse(at_entry, "entry", "equals the age at failure", remedy)
    return "down"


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
    mode = None if rows.mode is None else np.where(added, -1, rows.mode)
    return replace(rows, time=time, entry=entry, events=rows.events * ~added, mode=mode)


def require(**arguments: Column) -> None:
    """Refuse arguments that were not given."""
    for name, value in arguments.items():
        if value is None:
            raise Refusal("is required", argument=name)


def choose(name: str, value: object, choices: Any) -> None:
    """Refuse a value that is none of a `Literal`'s."""
    *others, last = (f'"{choice}"' for choice in get_args(choices))
    if not isinstance(value, str) or value not in get_args(choices):
        raise Refusal(f"must be {', '.join(others)} or {last}, not {value!r}", argument=name)


def _largest(codes: Ints, values: Floats) -> Floats:
    """The largest value of each row's unit."""
    return max_by(codes, values, codes.max() + 1)[codes]


def _same_within_unit(
    columns: Columns, name: str, codes: Ints, values: Floats, other_remedy: str = ""
) -> None:
    varies = values != _largest(codes, values)
    columns.refuse(varies, name, "varies within a unit", f"give each unit one value{other_remedy}")


def _assemble(
    kind: type[S],
    columns: Columns,
    time: Floats,
    events: Floats,
    formula: str | Design | None,
    weight_type: WeightType,
) -> S:
    for name in ("durations", "exposure", "ages", "upper_bound", "age"):
        if name in columns:
            columns.refuse(np.abs(time) > _LONGEST, name, f"is above the limit of {_LONGEST:g}")
    items = columns.codes("item") if "item" in columns else (None, None)
    unit, labels = columns.codes("unit") if "unit" in columns else items
    weights = _read_weights(columns, weight_type, unit)
    if weight_type == "count" and events @ weights > MAX_COUNT:
        raise Refusal(f"The rows hold more failures than the limit of {MAX_COUNT:g}")
    design = covariates = stratum = None
    if isinstance(formula, Design):
        design, (covariates, stratum) = formula, formula.apply(columns)
    elif formula is not None or "strata" in columns:
        design, covariates, stratum = Design.learn(columns, formula, weights)
    if unit is not None and stratum is not None:
        _same_within_unit(
            columns, "strata", unit, stratum.astype(float), ", or add that column to $unit"
        )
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
        nuisance=columns.numbers("nuisance", negative=True) if "nuisance" in columns else None,
        item=items[0],
        source=Source(columns.names),
    )


def _grouped(sample: S, columns: Columns, groups: Column, fitted: Sample | None) -> S:
    """The sample with its own levels or, if its rows are new, with those of the fit."""
    if fitted is None:
        return with_groups(sample, read_levels(columns, groups))
    if fitted.nuisance is None and sample.nuisance is not None:
        raise Refusal("was no part of the fit", "leave it out", "nuisance")
    units = None if sample.unit is None else Level(sample.unit, sample.labels)
    codes = groups_of_new_rows(fitted, columns, units, groups)
    return replace(sample, groups=codes, levels=fitted.levels)


def _unless_fitted(sample: S, fitted: Sample | None) -> S:
    """Refuse a fitted unit's new rows without its old ones: they would pass for all it has."""
    if fitted is None or fitted.labels is None or sample.labels is None:
        return sample
    places = positions(fitted.labels, sample.labels)
    if places.max() < 0:
        return sample
    new, old = (np.array([s.by_unit(s.events), s.by_unit(s.at_risk)]) for s in (sample, fitted))
    rows = pd.MultiIndex.from_arrays([places[sample.unit_codes], sample.time, sample.events])
    again = pd.MultiIndex.from_arrays([fitted.unit_codes, fitted.time, fitted.events]).isin(rows)
    again |= fitted.recurrent & ~fitted.failed  # A longer log closes later.
    whole = (fitted.by_unit((~again).astype(float)) == 0)[places]
    differs = (places >= 0) & ~(whole & (new >= old[:, places] * (1 - ROUND_OFF)).all(axis=0))
    if differs.any():
        raise Refusal(
            f"has labels of fitted units ({listing(sample.labels[differs])}), whose fitted rows "
            "would be left out",
            "pass their old and new rows together, or give new units new labels",
            "unit",
        )
    return sample


def _read_weights(columns: Columns, weight_type: WeightType, unit: Ints | None) -> Floats:
    choose("weight_type", weight_type, WeightType)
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
