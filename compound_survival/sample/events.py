"""Read which rows failed."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools
from compound_survival.errors import Refusal
from compound_survival.sample.columns import Columns, listing

_YES, _NO = {"1", "true", "yes", "y"}, {"0", "-0", "false", "no", "n"}
_FAILED = {"f", "fail", "failed", "failure", "dead", "died", "event"}
_RUNNING = {"s", "c", "suspended", "suspension", "censored", "running", "survived", "alive"}
_SOUND = re.compile(
    r"-|none|ok(ay)?|fine|good|(un|not?.?)fail\w*|(still )?(in.?(service|use)|running|working)|"
    r"active|healthy|intact|operat\w+|cens\w*|susp\w*|surviv\w+|right.?censored"
)
_GONE = {"lost", "removed", "replaced", "retired", "scrapped", "sold", "withdrawn"}
# In a column with such a name, "yes" probably means that the row did not fail.
_REVERSED_NAME = re.compile(
    r"(?<![a-z])(is|was|still|right)?"
    r"(cens|susp|alive|surviv|running|working|active|healthy|in.?service|not?.?fail)",
    re.I,
)


def _spelling(value: Hashable) -> str:
    return re.sub(r"\.0+$", "", str(value).strip().lower())


def _distinct(columns: Columns, name: str) -> tuple[np.ndarray, pd.Index, list[str]]:
    codes, values = columns.codes(name)
    return codes, values, [_spelling(value) for value in values]


def read_flags(columns: Columns, name: str) -> Bools:
    """A column of yes and no."""
    codes, values, words = _distinct(columns, name)
    known = np.array([word in _YES | _NO for word in words])
    problem = f"is neither true nor false ({listing(values[~known])})"
    columns.refuse(~known[codes], name, problem, "use 1 and 0")
    flags: Bools = np.array([word in _YES for word in words])[codes]
    return flags


def means_running(value: Hashable) -> bool:
    """Whether a code is one of those that users give to a row that has not failed."""
    word = _spelling(value)
    return word in _RUNNING | _NO - {"n"} or bool(_SOUND.fullmatch(word))


def all_running(failure_value: Hashable | None, outcomes: frozenset[str]) -> bool:
    """Whether the outcomes other than failure all mean that an item is still running."""
    if len(outcomes) == 1 and _spelling(failure_value) in _FAILED | _YES - {"1"}:
        # Beside a word for any failure, a lone other word names no cause.
        return outcomes.isdisjoint(_GONE | _FAILED - {"f"})
    unsure = {word for word in outcomes - _RUNNING - _NO if not _SOUND.fullmatch(word)}
    return not unsure or outcomes <= _YES


def coded_alike(
    columns: Columns, name: str, failure_value: Hashable, others: frozenset[str]
) -> bool:
    """Whether a column uses the codes of a fit's, or at least its code for a failure."""
    words = set(_distinct(columns, name)[2])
    return words <= others or _spelling(failure_value) in words


def other_outcomes(columns: Columns, name: str, failed: Bools) -> frozenset[str]:
    """The words that mark the rows that did not fail."""
    return frozenset(map(_spelling, columns[name][~failed].unique()))


def read_failures(columns: Columns, name: str, failure_value: Hashable | None) -> Bools:
    """Whether each row failed. Codes that could mean either are refused."""
    if name not in columns:
        if failure_value is not None:
            raise Refusal(
                f"needs {name}, without which every row is a failure", argument="failure_value"
            )
        return np.ones(len(columns.index), dtype=bool)
    codes, values, words = _distinct(columns, name)
    if failure_value is not None:
        wanted = _spelling(failure_value)
        failing = next((group for group in (_YES, _NO) if wanted in group), {wanted})
        if len(set(words)) > 1 and failing.isdisjoint(words):
            raise columns.refusal(
                name, f"holds {listing(values)}, and no {failure_value!r}", "correct $failure_value"
            )
    else:
        failing, seen = _YES | _FAILED, set(words)
        # Beside "true" or "yes", an F could as well stand for false.
        plain = seen <= _YES | _NO or seen <= _FAILED | _RUNNING
        reversed_name = _REVERSED_NAME.search(str(columns[name].name)) and seen <= _YES | _NO
        if reversed_name or not plain:
            cause = "is named as if it marked survivors, and holds" if reversed_name else "holds"
            remedy = "say which value is a failure with $failure_value"
            raise columns.refusal(name, f"{cause} {listing(values)}", remedy)
    failed: Bools = np.array([word in failing for word in words])[codes]
    return failed
