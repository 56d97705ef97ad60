"""How long items have left, and how many will fail."""

from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, weighted_quantile
from compound_survival.fitter.state import FitterState
from compound_survival.prediction import life
from compound_survival.prediction.backtest import cut_sample
from compound_survival.prediction.counts import AfterFailure
from compound_survival.prediction.forecast import (
    MAX_HORIZONS,
    forecast_fleet,
    forecast_units,
)
from compound_survival.prediction.moments import Question
from compound_survival.sample import Column, Sample, read_times
from compound_survival.sample.columns import aligned
from compound_survival.sample.roster import Roster, new_items, other_items, own_items


class ForecastingMixin(FitterState):
    """Predictions average over the posterior. They never plug an estimate in."""

    def predict_survival_function(self, times: Column, units: Any = None) -> pd.DataFrame:
        """The survival curve of a new item of each unit, as times × units.

        Parameters
        ----------
        times
            The ages at which to give it.
        units
            Labels, by default all. An item has its unit's average covariates, and an unseen unit
            gets the prior. For other covariates, pass a DataFrame as for `forecast`'s ``items``.
        """
        rule = self._fit.bayes("a unit's survival curve")
        roster = new_items(self._sample, units, rule.family.negative)
        return life.survival_curves(rule, roster, self._times(times))

    def remaining_life(
        self,
        horizon: float | None = None,
        *,
        p: Column = None,
        in_service: Column = None,
        items: Any = None,
    ) -> pd.DataFrame:
        """The time to the next failure of each item in service.

        Parameters
        ----------
        horizon
            How far ahead to look.
        p
            Survival probabilities, for more percentiles than the median: 0.9 gives the B10 life.
        in_service, items
            As in `forecast`.

        Returns
        -------
        DataFrame
            ``age``; ``count`` where rows have weights; ``failure_probability`` within the horizon;
            the ``median`` and other percentiles of the life left; its ``restricted_mean`` up to
            the horizon; the chance that the item ``never_fails``; and its ``rank``, where 1 is the
            likeliest to fail within the horizon, or else the shortest median.
        """
        rule = self._fit.bayes("remaining life")
        levels = np.zeros(0) if p is None else read_times(p, "p")
        if ((levels <= 0) | (levels >= 1)).any():
            raise ValueError(f"p must hold survival probabilities between 0 and 1, not {p!r}.")
        ahead = None if horizon is None else self._one_time(horizon, "horizon")
        roster = self._roster(in_service, items, "lost")
        return life.remaining_life(rule, roster, ahead, levels)

    def forecast(
        self,
        horizons: Column,
        *,
        after_failure: AfterFailure | None = None,
        in_service: Column = None,
        by: Literal["unit"] | None = None,
        items: Any = None,
        max_age: Column = None,
        exposure: Column = None,
        cumulative: bool = True,
    ) -> pd.DataFrame:
        """The failures to expect among the items in service.

        Parameters
        ----------
        horizons
            One or more times ahead, over which every item keeps running.
        after_failure
            An item is ``"lost"``, ``"replaced"`` by a new one, or ``"repaired"`` as it was. The
            default is ``"lost"`` for lifetimes and otherwise ``"repaired"``. A replacement
            belongs to the same unit, but where each unit is one item, it is a new unit.
        in_service
            True for each fitted row, or each machine of a repair log, that is still running. By
            default the censored rows are, and all the machines. With ``"replaced"``, a failed row
            that is in service stands for its new replacement.
        by
            ``"unit"`` gives each unit its own rows.
        items
            Another fleet: its ages, or a DataFrame with ``age`` and perhaps ``count``, the fit's
            unit column, its strata and its covariates. An unseen unit starts from the prior.
        max_age
            A warranty limit, for all items or for each: later failures do not count. A
            replacement is covered until the first item would have reached this age.
        exposure
            For a fit to totals, each row's exposure in one unit of the horizon, such as its
            number of running items; or each unit's, as a Series with the units' labels.
        cumulative
            If false, each row counts the failures since the horizon before.

        Returns
        -------
        DataFrame
            A row for each horizon: ``expected``; the prediction interval's ``lower`` and
            ``upper`` ends; and ``beyond_data``, which is true where over a tenth of the time in
            service lies past the oldest age seen.
        """
        rule, sample = self._fit.bayes("a forecast"), self._sample
        question = self._question(horizons, after_failure, cumulative)
        if by not in (None, "unit", sample.unit_index.name):
            raise ValueError(f'by must be None or "unit", not {by!r}.')
        roster = self._roster(in_service, items, question.after_failure)
        if exposure is not None and (sample.kind != "counts" or items is not None):
            raise ValueError(
                "exposure is for the rows of a fit to totals; other items each count 1."
            )
        if sample.kind == "counts" and items is None:
            if exposure is None:
                raise ValueError(
                    "Totals do not show how much service lies ahead; pass exposure, each row's "
                    "exposure in one unit of the horizon, such as its number of running items."
                )
            if isinstance(exposure, pd.Series) and _is_by_unit(exposure, sample):
                shares = exposure.loc[sample.unit_index].to_numpy() / np.maximum(
                    sample.by_unit(1.0), 1
                )
                exposure = shares[sample.unit_codes]
            ahead, known = (
                aligned(roster.index, exposure=exposure).numbers("exposure"),
                roster.known,
            )
            roster = replace(roster, known=replace(known, count=known.count * ahead[known.row]))
        if max_age is not None:
            self._fit.require_ages("max_age")
            limits = aligned(roster.index, self._fit.settings.time_unit, max_age=max_age)
            roster = roster.limited(limits.numbers("max_age"))
        return (forecast_fleet if by is None else forecast_units)(rule, roster, question)

    def backtest(
        self,
        horizons: Column,
        *,
        cut_age: float | None = None,
        cut_back: float | None = None,
        end: Column = None,
    ) -> pd.DataFrame:
        """Refit to the data as they stood earlier, forecast, and count what then happened.

        Each item counts up to the horizon, or to the end of its observation if that is sooner.

        Parameters
        ----------
        horizons
            One or more times after the cut.
        cut_age, cut_back
            Cut every item at this age, or this long before the end of its observation. The
            default goes back by the longest horizon if the ends are known, and otherwise cuts at
            the median age at failure.
        end
            For lifetimes, each row's age at the end of observation, had it not failed. `cut_back`
            needs it. A repair log has its own.

        Returns
        -------
        DataFrame
            The columns of `forecast`, and ``observed``.
        """
        fit, sample = self._fit, self._fit.data
        fit.bayes("a backtest")
        fit.require_ages("a backtest")
        question = self._question(horizons, None, cumulative=True)
        if cut_age is not None and cut_back is not None:
            raise ValueError("Give cut_age or cut_back, not both.")
        age = None if cut_age is None else self._one_time(cut_age, "cut_age")
        back = question.horizons[-1] if cut_back is None else self._one_time(cut_back, "cut_back")
        ends = None
        if end is not None:
            if sample.kind == "history":
                raise ValueError("A repair log already shows each machine's end of observation.")
            columns = aligned(sample.index, fit.settings.time_unit, end=end)
            ends = columns.numbers("end")
            columns.refuse(ends < sample.time, "end", "is before the row's own age")
        elif sample.kind != "history" and age is None:
            if cut_back is not None:
                raise ValueError(
                    "A failure hides when its item's observation was to end, which cut_back needs; "
                    "pass end, or use cut_age."
                )
            age = float(weighted_quantile(sample.time, sample.events * sample.weights, 0.5))
        cut = cut_sample(sample, age, back if age is None else None, ends)
        if not len(cut.roster.known):
            raise ValueError("No item was in service at the cut; choose an earlier one.")
        if not cut.sample.n_failures:
            raise ValueError("No failure came before the cut; choose a later one.")
        table = forecast_fleet(
            fit.settings.fit(cut.sample).bayes("a backtest"), cut.roster, question
        )
        return table.assign(observed=cut.observed(question.horizons))

    def _one_time(self, value: Any, name: str) -> float:
        times = self._times(value, name, ages=False)
        if len(times) != 1 or times[0] == 0:
            raise ValueError(f"{name} must be one positive time, not {value!r}.")
        return float(times[0])

    def _roster(self, in_service: Column, items: Any, after: str) -> Roster:
        sample, family = self._sample, self._fit.rule.family
        if family.discrete and sample.kind != "counts":
            raise ValueError(f"The {family.name} family describes counts, which have no life left.")
        if items is None:
            roster = own_items(sample, in_service, renewed=after == "replaced")
        elif in_service is None:
            worn = sample.kind == "lifetimes" and after != "repaired"
            roster = other_items(sample, items, family.negative, self._fit.settings.time_unit, worn)
        else:
            raise ValueError("Give in_service or items, not both.")
        if not len(roster.known) and roster.unseen is None:
            raise ValueError(
                "No item is in service. By default the censored rows are; say which rows are "
                "with in_service."
            )
        return roster

    def _question(self, horizons: Column, after: AfterFailure | None, cumulative: bool) -> Question:
        fit = self._fit
        times: Floats = np.unique(self._times(horizons, "horizons", ages=False))
        if len(times) > MAX_HORIZONS:
            raise ValueError(f"horizons has {len(times):,} values; the limit is {MAX_HORIZONS:,}.")
        after = after or ("lost" if fit.sample.kind == "lifetimes" else "repaired")
        if after not in get_args(AfterFailure):
            raise ValueError(
                f'after_failure must be "lost", "replaced" or "repaired", not {after!r}.'
            )
        if fit.sample.kind == "counts" and after == "replaced":
            after = "repaired"  # At a constant rate, a new item is as good as an old one.
        if after != "lost" and fit.rule.family.negative:
            name = fit.rule.family.name
            raise ValueError(f'The {name} family allows negative lives, so items must be "lost".')
        return Question(times, after, cumulative, self.alpha, fit.sample.one_item_each)


def _is_by_unit(values: pd.Series, sample: Sample) -> bool:
    """Whether a Series is labelled by the units, and not by the rows."""
    units, index = sample.unit_index, values.index
    named = index.name is not None and index.name == units.name
    complete = len(index) == len(units) and bool(units.isin(index).all())
    return complete and (named or not index.isin(sample.index).all() or len(index) != len(sample))
