"""Spans of time such as "1 year"."""

import math
import re

from compound_survival.errors import Refusal
from compound_survival.presentation.report.figures import counted
from compound_survival.presentation.words import SPELLINGS, named_unit
from compound_survival.sample.columns import unit_of_time

_SPAN = re.compile(r"\s*(\d*\.?\d+(?:e\d{1,2})?)\s*([a-z]*)\s*")


def per_year(unit: str | None) -> float | None:
    """How many of a unit make a year, if it is a unit of the calendar."""
    return float(unit_of_time("years") / unit_of_time(unit)) if unit in SPELLINGS else None


def is_span(text: str) -> bool:
    """Whether text is a number, perhaps with a word, and so no date."""
    return _SPAN.fullmatch(text.lower()) is not None


def read_span(text: str, option: str, unit: str | None) -> float:
    """A span such as "300", "90d" or "1 year", in the data's unit."""
    found = _SPAN.fullmatch(text.lower())
    if not found or not float(found[1]) or named_unit(found[2]) not in ("", unit, *SPELLINGS):
        raise Refusal('must be a positive time such as 300, 90d or "1 year"', argument=option)
    amount, given = float(found[1]), named_unit(found[2])
    if given in ("", unit):
        return amount
    if unit is None or not per_year(unit):
        raise Refusal(
            f"{text!r} needs the unit of the data's times",
            "pass a $time_unit such as hours, or give a plain number",
            option,
        )
    return amount * float(unit_of_time(given) / unit_of_time(unit))


def describe_span(amount: float, unit: str | None) -> str:
    """A time in words: whole years or months if it is that, and else in the data's unit."""
    if year := per_year(unit):
        for name, count in (("years", amount / year), ("months", 12 * amount / year)):
            if round(count) and math.isclose(count, round(count), rel_tol=1e-6):
                return counted(count, name)
    return counted(amount, unit) if unit else f"{counted(amount, 'units')} of time"
