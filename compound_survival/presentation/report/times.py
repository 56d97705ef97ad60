"""Units of time in column names and in spans such as "1 year"."""

import math
import re

from compound_survival.errors import Refusal
from compound_survival.presentation.report.figures import counted
from compound_survival.sample.columns import unit_of_time

_SPELLINGS = {
    "seconds": "s sec secs second seconds",
    "minutes": "min mins minute minutes",
    "hours": "h hr hrs hour hours",
    "days": "d day days",
    "weeks": "w wk wks week weeks",
    "months": "mo month months",
    "years": "y yr yrs year years",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_SCALED = re.compile(r"k|m|kilo|mega|(ten|hundred|thousand|million|billion)s?|per|log|ln|x|\d+")


def named_unit(name: str) -> str:
    """The unit of time that a word stands for. Others, such as cycles, are kept as they are."""
    return _UNITS.get(name.strip().lower(), name.strip())


def per_year(unit: str | None) -> float | None:
    """How many of a unit make a year, if it is a unit of the calendar."""
    return float(unit_of_time("years") / unit_of_time(unit)) if unit in _SPELLINGS else None


def unit_in(column: str) -> str | None:
    """The unit that a name such as "Age (h)" states. "thousand_hours" states none."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower()
    words = re.findall(r"[^\W\d_]+|\d+", name)
    # A short word is a unit only in brackets: "min_age" and "y" are not times.
    stated = [w for w in words if (len(w) > 2 and w != "min") or re.search(rf"[(\[]{w}[)\]]", name)]
    units = {_UNITS[word] for word in stated if word in _UNITS}
    return units.pop() if len(units) == 1 and not any(map(_SCALED.fullmatch, words)) else None


def read_span(text: str, option: str, unit: str | None) -> float:
    """A span such as "300", "90d" or "1 year", in the data's unit."""
    found = re.fullmatch(r"\s*(\d*\.?\d+(?:e\d{1,2})?)\s*([a-z]*)\s*", text.lower())
    if not found or not float(found[1]) or named_unit(found[2]) not in ("", unit, *_SPELLINGS):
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
            if round(count) and math.isclose(count, round(count)):
                return counted(count, name)
    return counted(amount, unit) if unit else f"{counted(amount, 'units')} of time"
