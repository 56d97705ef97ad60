"""The user's own words for the units and for time, from the names of the columns."""

import re
from collections.abc import Hashable
from typing import NamedTuple, Self

from compound_survival.results import Results

SPELLINGS = {
    "seconds": "s sec secs second seconds",
    "minutes": "min mins minute minutes",
    "hours": "h hr hrs hour hours",
    "days": "d day days",
    "weeks": "w wk wks week weeks",
    "months": "mo month months",
    "quarters": "quarters",
    "years": "y yr yrs year years",
}
_UNITS = {word: unit for unit, words in SPELLINGS.items() for word in words.split()}
_SCALED = re.compile(r"k|m|kilo|mega|(ten|hundred|thousand|million|billion)s?|per|log|ln|x|\d+")
_METER = re.compile(r"km|miles|(kilo|mega)?cycles|kilomet(er|re)s|revolutions|landings|starts")
_AGES = ("durations", "ages", "exposure", "upper_bound", "lower_bound", "age")
_TAGS = {"id", "no", "nr", "num", "number", "name", "code", "label", "key", "ref", "tag"}
_NO_NOUNS = {"serial", "sn", "index", "level", "col", "column", "unnamed", "idx", *_TAGS}
_IRREGULAR = {"corps": "corps", "aircraft": "aircraft", "series": "series", "person": "people"}
_MASS_NOUNS = {"equipment", "machinery", "hardware", "gear", "stock"}
_SINGULAR_ENDS = ("ss", "us", "is", "lens", "gas")


def named_unit(name: str) -> str:
    """The unit of time that a word stands for. Others, such as cycles, are kept as they are."""
    return _UNITS.get(name.strip().lower(), name.strip())


def _words_in(column: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())


def unit_in(column: str) -> str | None:
    """The unit that a name such as "Age (h)" states. "thousand_hours" states none."""
    words, name = _words_in(column), column.lower()
    # A short word is a unit only in brackets: "min_age" and "y" are not times.
    stated = [w for w in words if (len(w) > 2 and w != "min") or re.search(rf"[(\[]{w}[)\]]", name)]
    units = {_UNITS[word] for word in stated if word in _UNITS}
    return units.pop() if len(units) == 1 and not any(map(_SCALED.fullmatch, words)) else None


def time_unit_of(results: Results) -> str | None:
    """The unit of a fit's times, as it was given or as the column's name plainly states it."""
    calendar, columns = results.calendar, results.sample.source.columns
    if given := (calendar and calendar.time_unit) or results.settings.time_unit:
        return named_unit(given)
    name = next((str(columns[role]) for role in _AGES if role in columns), "")
    words = _words_in(name)
    if len(words) == 2 and words[0] in ("thousand", "million") and words[1] in SPELLINGS:
        return " ".join(words)
    meters = [] if any(map(_SCALED.fullmatch, words)) else list(filter(_METER.fullmatch, words))
    return unit_in(name) or (meters[0] if len(meters) == 1 else None)


def coverage(alpha: float) -> str:
    """The level of intervals with this tail probability, such as "95%"."""
    return f"{100 * (1 - alpha):g}%"


class Noun(NamedTuple):
    """What one thing is called, and several."""

    one: str
    many: str

    @classmethod
    def of(cls, column: Hashable, otherwise: str) -> Self:
        """The noun in a column's name: "pump_id" holds pumps. Some names hold none."""
        words = _words_in(column) if isinstance(column, str) else []
        while words and (words[-1] in _NO_NOUNS or words[-1].isdigit()):
            words.pop()
        last = words[-1] if words else ""
        if not (re.fullmatch("[a-z]{3,}", last) and len(words) <= 3) or last in _MASS_NOUNS:
            words, last = [otherwise], otherwise
        if last in _IRREGULAR:
            one, many = last, _IRREGULAR[last]
        elif last.endswith("s") and not last.endswith(_SINGULAR_ENDS):
            one, many = re.sub(r"(?<=[cs]h)es$|(?<=ss)es$|(?<=x)es$|s$", "", last), last
            one = re.sub("ies$", "y", last) if last.endswith("ies") else one
        elif re.search("[^aeiou]y$", last):
            one, many = last, last[:-1] + "ies"
        else:
            one, many = last, last + ("es" if re.search("(s|x|z|ch|sh)$", last) else "s")
        return cls(*(" ".join([*words[:-1], end]) for end in (one, many)))

    def __call__(self, count: float) -> str:
        """The form that follows a count."""
        return self.one if count == 1 else self.many


def unit_noun(results: Results) -> Noun:
    """What the units are called."""
    sample = results.sample
    if sample.unit is None:
        return Noun.of(None, "item" if sample.has_ages else "unit")
    return Noun.of(sample.unit_index.names[-1], "unit")
