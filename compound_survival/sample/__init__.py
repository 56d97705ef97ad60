"""Validated, immutable data, and the one validator that every entry point uses."""

from compound_survival.sample.calendar import Calendar
from compound_survival.sample.columns import Column, Columns, Table, read_times
from compound_survival.sample.covariates import Design
from compound_survival.sample.dates import read_dates
from compound_survival.sample.inspections import read_intervals
from compound_survival.sample.items import Items
from compound_survival.sample.kinds import Lifetimes, RepairLog, Totals
from compound_survival.sample.readers import read_counts, read_history, read_lifetimes
from compound_survival.sample.roster import Roster
from compound_survival.sample.table import Sample, WeightType
from compound_survival.sample.warranty import read_warranty

__all__ = [
    "Calendar",
    "Column",
    "Columns",
    "Design",
    "Items",
    "Lifetimes",
    "RepairLog",
    "Roster",
    "Sample",
    "Table",
    "Totals",
    "WeightType",
    "read_counts",
    "read_dates",
    "read_history",
    "read_intervals",
    "read_lifetimes",
    "read_times",
    "read_warranty",
]
