"""Estimates that never look ahead."""

import inspect
import warnings
from functools import partial
from itertools import takewhile
from numbers import Real
from traceback import walk_stack

import numpy as np
import pandas as pd
from lifelines.exceptions import StatisticalWarning

from compound_survival.errors import Refusal
from compound_survival.families import Weibull
from compound_survival.methods.sequence import Sequence
from compound_survival.results.fit import Fit, totals
from compound_survival.results.settings import Settings
from compound_survival.sample.stream import Stream


def start(settings: Settings, stream: Stream, growth: float) -> Sequence[Fit]:
    """The sequence of a stream's first rows."""
    if not (isinstance(growth, Real) and 0 <= growth < np.inf):
        raise Refusal(f"must be a number from 0 up, not {growth!r}", argument="refit_growth")
    known = settings.method, settings.bounds, settings.reference_age, settings.alpha
    family = settings.family or Weibull()
    return Sequence(partial(Fit.of, settings), family, *known, growth, stream).caught_up()


def estimates(sequence: Sequence[Fit]) -> pd.DataFrame:
    """The table of units, with a warning if no rule could be fitted yet."""
    if sequence.stage.fit is None:
        message = f"No rule can be fitted yet, so the estimates are rough. {sequence.stage.refusal}"
        warnings.warn(message, StatisticalWarning, stacklevel=_depth())
    rows = sequence.stream.sample
    table = sequence.table.set_axis(rows.unit_index).assign(**totals(rows))
    last = [
        name for name in ("events", "exposure", "reference_age", "fitted_rows") if name in table
    ]
    return table[[*table.columns.drop(last), *last]]


def _depth() -> int:
    """The stack level of the first caller outside the package."""
    modules = (f.f_globals.get("__name__", "") for f, _ in walk_stack(inspect.currentframe()))
    return sum(1 for _ in takewhile(lambda name: name.startswith("compound_survival"), modules))
