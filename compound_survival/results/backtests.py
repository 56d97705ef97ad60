"""A forecast from the data as they stood at a cut, beside what then came."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from compound_survival.errors import Refusal
from compound_survival.prediction.backtest import Cut
from compound_survival.prediction.forecast import Question
from compound_survival.results.fit import Fit
from compound_survival.results.forecasts import Forecast
from compound_survival.results.modes import fit_sample, with_modes


def backtest_table(fit: Fit, cut: Cut, question: Question, by: Hashable) -> pd.DataFrame:
    """The table of `Results.backtest`."""
    if by not in (None, "unit", "mode", fit.sample.unit_index.name):
        raise Refusal(f'must be None, "unit" or "mode", not {by!r}', argument="by")
    by_mode = by == "mode" and by != fit.sample.unit_index.name
    labels = with_modes(fit, 'by="mode"').labels if by_mode else None
    forecast = Forecast.of(fit_sample(fit.settings, cut.sample), cut.roster, question, by)
    horizons, alpha = question.horizons, fit.settings.alpha
    if labels is not None and cut.modes is not None:
        # A mode that had not yet been seen was expected never to come.
        index = pd.MultiIndex.from_product([labels, horizons], names=["mode", "horizon"])
        table = forecast.frame(alpha).reindex(index, fill_value=0).astype({"beyond_data": bool})
        return table.assign(observed=cut.observed(horizons, cut.modes, len(labels)).ravel())
    if by is None:
        return forecast.frame(alpha, observed=cut.observed(horizons).ravel())
    observed = cut.observed(horizons, cut.units, cut.sample.n_units)
    return forecast.frame(alpha, observed=observed[np.unique(cut.roster.known.unit)].ravel())
