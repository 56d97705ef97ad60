"""Build a sample from the ages between which each item failed."""

from dataclasses import replace
from typing import Any

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.sample.columns import Column, Columns, Table
from compound_survival.sample.covariates import Design
from compound_survival.sample.kinds import Lifetimes
from compound_survival.sample.readers import lifetimes_of, read_entry, require
from compound_survival.sample.table import EntryType, Sample, WeightType
from compound_survival.sample.ties import same_age

BEFORE_ALL = 10.0
"""Where lives may be negative, every item reaches the age so many ranges below those seen."""


def read_intervals(
    lower_bound: Column,
    upper_bound: Column,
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
    weight_type: WeightType = "count",
    entry_type: EntryType | None = None,
    time_unit: str | None = None,
    fitted: Sample | None = None,
    negative: bool = False,
) -> Lifetimes:
    """Validate bounds. The arguments are those of `CompoundFitter.fit_interval_censoring`."""
    require(lower_bound=lower_bound, upper_bound=upper_bound)
    columns = Columns(
        data,
        time_unit,
        lower_bound=lower_bound,
        upper_bound=upper_bound,
        unit=unit,
        item=item,
        mode=mode,
        entry=entry,
        weights=weights,
        strata=strata,
    )
    lower = columns.ages("lower_bound", negative=negative, blank=-np.inf)
    upper = columns.ages("upper_bound", negative=negative, blank=np.inf)
    failed = upper < np.inf
    problem = "is blank, and so is the upper bound,"
    columns.refuse((lower == -np.inf) & ~failed, "lower_bound", problem, "give the age last seen")
    upper = np.where(failed, upper, lower)
    lower = np.where(same_age(np.maximum(lower, -1e300), upper), upper, lower)
    remedy = "a failure lies between the two, and a running item's upper bound is blank"
    columns.refuse(lower > upper, "lower_bound", "is above the upper bound", remedy)

    seen = np.append(lower[lower > -np.inf], upper)
    youngest = min(seen.min(), 0.0)
    left = (lower < upper) & ((lower == -np.inf) | (lower == 0) & (youngest == 0))
    birth = youngest - BEFORE_ALL * (np.ptp(seen) or 1.0) if negative else 0.0
    lower = np.where(left, birth, lower)
    start = read_entry(columns, upper, negative)
    if start is not None:
        lower = np.where(left, np.maximum(lower, start), lower)
        lower = np.where(same_age(lower, start), np.maximum(lower, start), lower)
        remedy = "an item was sound when it entered, so raise the bound or correct the entry"
        columns.refuse(start > lower, "entry", "is above the lower bound", remedy)
        at_entry = failed & (start == upper) & (negative | (upper != 0))
        columns.refuse(at_entry, "entry", "equals the upper bound", "move the entry earlier")
    time = middles(np.maximum(lower, np.minimum(youngest, upper)), upper)
    options = groups, formula, weight_type, entry_type, fitted
    # Exact ages alone are plain lifetimes, which every method takes.
    bounds: dict[str, Any] = {} if (lower == upper).all() else {"lower": lower, "upper": upper}
    return lifetimes_of(columns, time, failed, *options, entry=start, rounding="none", **bounds)


def middles(lower: Floats, upper: Floats) -> Floats:
    """The ages at which failures count in a total of exposure, and in a typical age."""
    return lower + (upper - lower) / 2


def at_upper_bounds(sample: Sample) -> Sample:
    """The rows with each failure at the age by which it was known."""
    return sample if sample.upper is None or sample.step else replace(sample, time=sample.upper)
