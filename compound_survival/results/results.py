"""The results of a fit."""

from collections.abc import Hashable, Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter

from compound_survival import families, methods
from compound_survival.arrays import Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.families import Family, HazardFamily
from compound_survival.methods.sequence import Sequence
from compound_survival.prediction import life
from compound_survival.prediction.comparison import (
    Comparison,
    compare,
    compare_incidence,
    default_times,
)
from compound_survival.prediction.counts import AfterFailure
from compound_survival.results import arguments as read
from compound_survival.results import lives, parameters, sequence
from compound_survival.results.backtests import backtest_table
from compound_survival.results.curves import curves_beside_kaplan_meier
from compound_survival.results.diagnostics import Diagnostics, diagnose
from compound_survival.results.fit import Fit
from compound_survival.results.flags import flagged, ranked
from compound_survival.results.forecasts import Forecast
from compound_survival.results.horizons import Horizons
from compound_survival.results.modes import ModesFit, fit_sample, with_modes
from compound_survival.results.scoring import FAMILIES, METHODS, held_out_scores
from compound_survival.results.settings import Settings
from compound_survival.sample import (
    Calendar,
    Column,
    Sample,
    read_counts,
    read_history,
    read_intervals,
    read_lifetimes,
)
from compound_survival.sample.roster import new_items
from compound_survival.sample.stream import Stream


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A finished fit. It never changes, and each answer is the caller's own copy."""

    settings: Settings
    _estimates: pd.DataFrame
    _source: Fit | Sequence[Fit]

    @classmethod
    def of(cls, settings: Settings, data: Sample) -> Self:
        """Fit a sample."""
        fit = fit_sample(settings, data)
        return cls(settings, fit.estimates, fit)

    @classmethod
    def in_sequence(cls, settings: Settings, stream: Stream, refit_growth: float) -> Self:
        """Fit rows in the order of their arrival."""
        started = sequence.start(settings, stream, refit_growth)
        return cls(settings, sequence.estimates(started), started)

    def extended(self, data: pd.DataFrame | None, rows: dict[str, Column]) -> Self:
        """The results of a sequence with more rows."""
        assert isinstance(self._source, Sequence)
        longer = replace(self._source, stream=self._source.stream.extended(data, rows)).caught_up()
        return type(self)(self.settings, sequence.estimates(longer), longer)

    @cached_property
    def _fit(self) -> Fit:
        """The fit to all the rows, which a sequence puts off until a question needs it."""
        return self._source.fit_all() if isinstance(self._source, Sequence) else self._source

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return diagnose(self._fit)

    def __repr__(self) -> str:
        family = self.settings.family or "default family" if self.is_sequence else self.family_
        return f'<Results: {family}, "{self.settings.method.name}", {len(self._estimates):,} units>'

    # The units and the population

    @property
    def estimates_(self) -> pd.DataFrame:
        """A row for each unit, in input order.

        It has ``estimate``; with a posterior ``lower`` and ``upper``, or under ``"product-limit"``
        a posterior ``sd``; for rates ``relative_risk``, the estimate over the pooled rate; then
        ``events`` and ``exposure``. With covariates or strata, a unit's estimate is its parameter
        at their average, which is its risk beyond what they explain.
        """
        return self._estimates.copy()

    @property
    def family_(self) -> Family:
        """The fitted family, with its shape filled in."""
        return self._fit.rule.family

    @property
    def reference_age_(self) -> float | None:
        """For hazard families, the age up to which ``estimate`` is the average failure rate."""
        family = self.family_
        return family.age if isinstance(family, HazardFamily) else None

    @property
    def has_posterior(self) -> bool:
        """Whether the method fits a prior, and so gives intervals and flags."""
        return self._fit.has_posterior

    @property
    def pooled_(self) -> float:
        """The parameter of the fleet as a whole. In a rate, units count by their exposure."""
        return self._fit.pooled

    @property
    def unpooled_(self) -> pd.Series:
        """Each unit's parameter from its own data alone, which may be zero or infinite."""
        return pd.Series(self._fit.unpooled, self.sample.unit_index, name="unpooled").copy()

    @property
    def prior_(self) -> pd.DataFrame | None:
        """The parameters' fitted distribution, as ``estimate`` and ``mass``, if there is one."""
        return deepcopy(parameters.prior(self._fit))

    @property
    def params_(self) -> pd.Series:
        """The shape, the coefficients, and what the method chose or measured."""
        return parameters.parameters(self._fit)

    @property
    def coefficients_(self) -> pd.DataFrame | None:
        """The effects of covariates and strata on the link scale, with their standard errors."""
        return parameters.coefficients(self._fit)

    @property
    def group_estimates_(self) -> pd.DataFrame | None:
        """A row for each level and group, if there are groups.

        It has the group's ``relative_risk`` beyond what the covariates and the other levels
        explain, with its ``lower`` and ``upper`` limits; then ``events`` and ``exposure``. Where θ
        is not a rate, an ``effect`` on the link scale takes the first column's place.
        """
        return parameters.group_estimates(self._fit)

    @property
    def variance_components_(self) -> pd.DataFrame:
        """A row for each level of groups, and for the ``"unit"``.

        It has the ``sd`` of that level's effects on the log rate, or on the family's link scale,
        with its ``lower`` and ``upper`` limits.
        """
        return parameters.variance_components(self._fit)

    @property
    def modes_(self) -> "dict[Hashable, Results] | None":
        """Each failure mode's own fit, by label, as if no other mode could end a life."""
        if not isinstance(fit := self._fit, ModesFit):
            return None
        pairs = zip(fit.labels, fit.fits, strict=True)
        return {label: Results(own.settings, own.estimates, own) for label, own in pairs}

    @property
    def log_likelihood_(self) -> float:
        """The sum of the units' log marginal likelihoods. Counts leave out their factorials."""
        return self._fit.bayes("a likelihood").log_likelihood

    @property
    def kaplan_meier_(self) -> KaplanMeierFitter:
        """A lifelines fit to the same lifetimes, or to a repair log's first failures.

        It is a `DeleteOneKaplanMeierFitter`, or for failures within intervals Turnbull's estimate.
        """
        return deepcopy(self._fit.kaplan_meier)

    @property
    def summary(self) -> pd.Series:
        """The facts of the fit, by name."""
        return self.diagnostics.facts

    @property
    def findings_(self) -> list[str]:
        """What the fit shows, in plain sentences."""
        return self.diagnostics.findings

    def cumulative_hazard_at_times(self, times: Column) -> pd.Series:
        """The fleet's fitted cumulative hazard: for a repair log, the mean repairs a machine."""
        ages, name = read.ages(self._fit, times), self.settings.label or "compound"
        return pd.Series(self._fit.cumulative_hazard(ages), ages, name=name)

    def survival_function_at_times(self, times: Column) -> pd.Series:
        """The fleet's fitted survival curve, which estimates what `kaplan_meier_` does.

        With `unit`, covariates or strata, it averages the posterior hazards over each risk set.
        """
        ages, name = read.ages(self._fit, times), self.settings.label or "compound"
        return pd.Series(self._fit.survival(ages), ages, name=name)

    def cumulative_incidence(self, times: Column) -> pd.DataFrame:
        """The fleet's fitted chance of having failed by each age, with a column for each mode.

        Each failure counts for the mode that came first, so a row adds up to 1 less the survival.
        """
        fit, ages = with_modes(self._fit, "cumulative incidence"), read.ages(self._fit, times)
        return pd.DataFrame(fit.incidence(ages).T, ages, fit.labels)

    # New units

    def predict(
        self, /, durations: Column = None, event_observed: Column = None, **columns: Any
    ) -> pd.DataFrame:
        """Estimates for new units, from the fitted rule.

        Parameters
        ----------
        durations, event_observed, **columns
            As in `fit`, or with ``lower_bound`` and ``upper_bound`` in place of the first two, as
            in `fit_interval_censoring`. The fit's formula is applied to ``data``.

        Returns
        -------
        DataFrame
            The columns of ``estimates_``.
        """
        options = read.new_rows(self._fit, {"negative": self.family_.negative, **columns})
        if durations is None and event_observed is None and "lower_bound" in options:
            data = read_intervals(upper_bound=options.pop("upper_bound", None), **options)
        else:
            data = read_lifetimes(durations, event_observed, **options)
        if self.sample.recurrent and data.entry is None and not data.one_lifetime_each:
            raise Refusal("The fit is to a repair log, so new machines go to predict_history")
        return self._fit.predict(data)

    def predict_history(
        self, /, ages: Column, failures: Column = None, **columns: Any
    ) -> pd.DataFrame:
        """Estimates for new machines from their repair log, with arguments as in `fit_history`."""
        return self._fit.predict(read_history(ages, failures, **read.new_rows(self._fit, columns)))

    def predict_counts(
        self, /, events: Column, exposure: Column = None, **columns: Any
    ) -> pd.DataFrame:
        """Estimates for new units from their totals, with arguments as in `fit_counts`."""
        return self._fit.predict(read_counts(events, exposure, **read.new_rows(self._fit, columns)))

    # Predictions, which average over the posterior and never plug an estimate in

    def predict_survival_function(self, times: Column, units: Any = None) -> pd.DataFrame:
        """The survival curve of a new item of each unit, as times × units.

        Parameters
        ----------
        times
            The ages at which to give it.
        units
            Labels, by default all. An item has its unit's average covariates and the groups that
            hold all of the unit. Other groups, and an unseen unit, get their priors. To choose
            covariates or groups, pass a DataFrame as for `forecast`'s ``items``.
        """
        fit, roster = self._fit, new_items(self.sample, units, self.family_.negative)
        parts = fit.parts(roster, "a unit's survival curve")
        curves = life.survival_curves(parts, roster.index, read.ages(fit, times))
        curves.columns = curves.columns.copy()
        return curves

    def remaining_life(
        self,
        horizon: Any = None,
        *,
        p: Column = None,
        periods: int | None = None,
        freq: str | None = None,
        in_service: Column = None,
        items: Any = None,
        usage: Column = None,
    ) -> pd.DataFrame:
        """The time to the next failure of each item in service.

        Parameters
        ----------
        horizon
            How far ahead to look, as in `forecast`. The times in the result are ages to come.
        p
            Survival probabilities, for more percentiles than the median: 0.9 gives the B10 life.
        periods, freq, in_service, items, usage
            As in `forecast`. The horizon is then all of the periods.

        Returns
        -------
        DataFrame
            ``age``; ``count`` where rows have weights; ``failure_probability`` within the horizon;
            the ``median`` and other percentiles of the life left; its ``restricted_mean`` up to
            the horizon; the chance that the item ``never_fails``; and its ``rank``, where 1 is the
            likeliest to fail within the horizon, or else the shortest median. Under
            ``"product-limit"``, the probability's ``se`` and ``beyond_data`` take the place of
            ``never_fails``, and a percentile past the ages seen is missing.
        """
        fit, levels, ages = self._fit, read.probabilities(p, "p"), self.sample.time
        fit.hazards("remaining life")
        roster, ahead = read.roster(fit, in_service, items, "lost"), None
        if any(value is not None for value in (horizon, periods, freq, usage)):
            span = read.horizons(fit, horizon, periods, freq, "horizon").whole("horizon")
            roster = read.in_use(
                fit, roster, usage, on_calendar=span.on_calendar, own=items is None
            )
            ahead = float(span.times[0])
        parts = fit.parts(roster, "remaining life")
        scale = np.ptp(ages) or np.abs(ages).max() or 1.0
        return life.remaining_life(parts, roster.index, ahead, levels, scale)

    def forecast(
        self,
        horizons: Column = None,
        *,
        periods: int | None = None,
        freq: str | None = None,
        after_failure: AfterFailure | None = None,
        in_service: Column = None,
        by: Hashable = None,
        items: Any = None,
        shipments: Any = None,
        usage: Column = None,
        max_age: Column = None,
        exposure: Column = None,
        without: Any = None,
        cumulative: bool | None = None,
        alpha: float | None = None,
        cost: Any = None,
    ) -> pd.DataFrame:
        """The failures to expect among the items in service.

        Parameters
        ----------
        horizons
            One or more times ahead, over which every item keeps running. With a
            calendar, also dates.
        periods, freq
            With a calendar, so many coming periods of ``"D"``, ``"W"``, ``"M"``, ``"Q"`` or
            ``"Y"``: by default months, or a chart's own. If the records end within a period, the
            first row is the rest of it.
        after_failure
            An item is ``"lost"``, ``"replaced"`` by a new one, or ``"repaired"`` as it was. The
            default is ``"lost"`` for lifetimes and otherwise ``"repaired"``. A replacement
            belongs to the same unit, but where each unit is one item, it is a new unit.
        in_service
            True for each fitted row, or each machine of a repair log, that is still running. By
            default the censored rows are, and all the machines. With ``"replaced"``, a failed row
            that is in service stands for its new replacement.
        by
            ``"unit"``, ``"mode"``, or the name of a level of groups or of the strata, gives each of
            those its own rows. ``["unit", "mode"]`` gives both.
        items
            Another fleet: its ages, or a DataFrame with ``age`` and perhaps ``count``, the fit's
            unit column, its groups, strata and covariates. An unseen unit starts from the prior.
        shipments
            Items that join later: their counts by period, date or time ahead, as a Series or a
            dictionary; one count for each of `periods`; or a DataFrame of such times with ``count``
            and the columns of `items`. Without a unit's label, each shipment is a new unit.
        usage
            The age that an item gains in one unit of the horizon, or with dates in a day, for all
            items or for each. By default 1, or the rates of use that `fit_dates` found.
        max_age
            A warranty limit, for all items or for each: later failures do not count. By default a
            chart's own. A replacement is covered until the first item would have reached this age.
        exposure
            For a fit to totals, each row's exposure in one unit of the horizon, such as its
            number of running items; or each unit's, as a Series with the units' labels.
        without
            One or more failure modes to design out. Their items live on to fail in other ways.
        cumulative
            If false, each row counts the failures since the horizon before, as it does by default
            with `periods`.
        alpha
            The tail probability of the interval. By default the fit's.
        cost
            The cost of a failure: one number, one for each item, or a dictionary by mode.

        Returns
        -------
        DataFrame
            A row for each horizon: ``expected``; the prediction interval's ``lower`` and
            ``upper`` ends; and ``beyond_data``, which is true where over a tenth of the time in
            service lies past the oldest age seen, of the item's own unit if that has a curve.
            With a cost, also ``cost``, ``cost_lower`` and ``cost_upper``.
        """
        alpha = self.settings.alpha if alpha is None else read.probability(alpha, "alpha")
        asked = Forecast.asked(
            self._fit,
            read.horizons(self._fit, horizons, periods, freq),
            after_failure=after_failure,
            in_service=in_service,
            by=by,
            items=items,
            shipments=shipments,
            usage=usage,
            max_age=max_age,
            exposure=exposure,
            without=without,
            cumulative=cumulative,
        )
        return asked.frame(alpha, cost)

    def forecast_samples(
        self, /, horizon: Any = None, size: int = 1000, *, seed: int | None = 0, **options: Any
    ) -> pd.Series | pd.DataFrame:
        """Random draws of the number of failures within a horizon, for sums of your own.

        Parameters
        ----------
        horizon
            How far ahead to look.
        size, seed
            The number of draws, and the seed of their generator. None gives new draws each time.
        **options
            Arguments of `forecast` that choose the items and their fate, and ``by``. With
            ``periods``, the draws are of their total.

        Returns
        -------
        Series or DataFrame
            With ``by``, a column for each label. A row's counts share one draw of all that the
            units have in common, so they can be added.
        """
        asked = Forecast.asked(self._fit, self._whole(horizon, options, "horizon"), **options)
        return asked.samples(
            read.whole(size, "size"), None if seed is None else read.whole(seed, "seed", 0)
        )

    def spares(
        self,
        /,
        lead_time: Any = None,
        service_level: float = 0.95,
        *,
        by: Hashable = None,
        **options: Any,
    ) -> pd.DataFrame:
        """How many spares to hold, so that they last until new ones can come.

        Parameters
        ----------
        lead_time
            How long the stock must last. With a calendar, ``periods`` may say so instead.
        service_level
            The least chance that it does.
        by, **options
            As in `forecast`. Here a failed item is ``"replaced"`` by default, and its replacement
            can fail too. With `by`, each label has a stock of its own.

        Returns
        -------
        DataFrame
            The ``stock``; the ``expected`` failures; and the ``shortage``, the mean number of
            failures that find no spare.
        """
        level = read.probability(service_level, "service_level")
        span = self._whole(lead_time, options, "lead_time")
        renewed = self.sample.after_failure == "lost" and not self.family_.negative
        options = {"after_failure": "replaced" if renewed else None} | options
        asked = Forecast.asked(self._fit, span, by=by, **options)
        stock = (counts := asked.counts()).quantile(level)
        columns = {"stock": stock.astype(np.int64), "expected": counts.expected}
        return asked.labelled(columns | {"shortage": counts.shortage(stock)})

    def backtest(
        self,
        horizons: Column = None,
        *,
        periods: int | None = None,
        freq: str | None = None,
        cut_date: Any = None,
        cut_age: Column = None,
        cut_back: float | None = None,
        end: Column = None,
        by: Any = None,
    ) -> pd.DataFrame:
        """Refit to the data as they stood earlier, forecast, and count what then happened.

        Each item counts up to the horizon, or to the end of its observation if that is sooner.

        Parameters
        ----------
        horizons, periods, freq
            One or more times after the cut, or the periods that follow it, as in `forecast`.
        cut_date
            With a calendar, the last date or period of the records to refit. By default the last
            `periods` that are complete are held out. Items that started later do not count.
        cut_age, cut_back
            Cut every item at this age, or this long before the end of its observation. The
            default goes back by the longest horizon if the ends are known, and otherwise cuts at
            the median age at failure. `cut_age` may hold each row's or machine's age on one date.
        end
            For lifetimes, each row's age at the end of observation, had it not failed. `cut_back`
            needs it. A repair log and dated records have their own.
        by
            As in `forecast`. A failure counts in its item's unit or group at the cut.

        Returns
        -------
        DataFrame
            The columns of `forecast`, and ``observed``.
        """
        cuts = {"cut_date": cut_date, "cut_age": cut_age, "cut_back": cut_back}
        return backtest_table(self._fit, (horizons, periods, freq), cuts, end, by)

    # Decisions, which respect each unit's uncertainty

    def flag(
        self,
        *,
        estimate: float | None = None,
        relative_risk: float | None = None,
        fdr: float = 0.1,
        horizon: float | None = None,
        in_service: Column = None,
        by: Literal["mode"] | None = None,
    ) -> pd.DataFrame:
        """The units that are worse than a threshold, with the false discovery rate held.

        Parameters
        ----------
        estimate, relative_risk
            The threshold, on either scale. By default it is the pooled estimate, and of rates only
            those estimated at 1.2 times the fleet's or more are listed. In a default list of fewer
            than 1 / `fdr` units, each must be that sure by itself.
        fdr
            The greatest expected share of the flagged units that are not in fact worse.
        horizon, in_service
            As in `rank`. The thresholds then apply to the failure rate of a unit's items in service
            over the horizon, and to that over the whole fleet's.
        by
            ``"mode"`` holds each unit against the fleet in each mode, for a row each.

        Returns
        -------
        DataFrame
            The flagged rows of ``estimates_``, with the ``probability`` that each is worse, and
            with a horizon their ``risk``. The likeliest come first, and among sure ones the worst.
        """
        return flagged(self._fit, estimate, relative_risk, fdr, horizon, in_service, by)

    def rank(
        self,
        horizon: float | None = None,
        *,
        in_service: Column = None,
        by: Literal["mode"] | None = None,
    ) -> pd.DataFrame:
        """``estimates_`` in order of ``expected_rank``, worst first.

        A unit with little data stays near the middle, however high its estimate.

        Parameters
        ----------
        horizon
            Rank by ``risk``, the failures to expect within this time for each of a unit's items in
            service, and not at equal age. A unit with no such item is left out.
        in_service
            As in `forecast`.
        by
            ``"mode"`` ranks the units within each mode.
        """
        return ranked(self._fit, horizon, in_service, by)

    def decide(self, threshold: float) -> pd.DataFrame:
        """Fox's compound test of θ ≤ threshold under linear loss, from the posterior.

        Returns
        -------
        DataFrame
            ``estimate``, the ``probability`` that θ is above the threshold, and the decision
            ``above``, which is true where the estimate is.
        """
        threshold, estimates = read.number(threshold, "threshold"), self._fit.rule.estimates
        chances = self._fit.bayes("this decision").posterior.uncertain.above(threshold)
        table = {"estimate": estimates, "probability": chances}
        return pd.DataFrame(table | {"above": estimates > threshold}, self.sample.unit_index.copy())

    # The whole lives of new items

    def life_summary(
        self,
        b: Column = (1, 10, 50),
        *,
        by: Any = None,
        units: Any = None,
        alpha: float | None = None,
    ) -> pd.DataFrame:
        """The life of a new item: B-lives, the mean and the nearest Weibull, with their bounds.

        The fleet's are those of `survival_function_at_times`, and a unit's those of
        `predict_survival_function`. For a repair log, a life is the time to the first failure.

        Parameters
        ----------
        b
            Percentages. By the B10 life, 10% have failed.
        by
            ``"unit"``, ``"mode"``, or the name of a level of groups or of the strata, gives each of
            those its own rows. A mode's life is as if it alone acted.
        units
            Only these units, or items of other covariates, as in `predict_survival_function`.
        alpha
            The tail probability of the bounds. By default the fit's.

        Returns
        -------
        DataFrame
            Rows such as ``"B10"``, then ``"mean life"``, ``"shape"`` and ``"characteristic life"``.
            Each has its ``estimate``, ``lower`` and ``upper`` bounds, and ``beyond_data``, which is
            true where over a tenth of that life lies past the oldest age seen. A life that is
            never reached is infinite.
        """
        return lives.life_summary(self._fit, b, by, units, alpha)

    def replacement_age(
        self,
        planned_cost: float,
        failure_cost: Any,
        *,
        by: Any = None,
        units: Any = None,
        after_failure: Literal["replaced", "repaired"] | None = None,
    ) -> pd.DataFrame:
        """The age at which to replace an item before it fails, for the least cost in the long run.

        Parameters
        ----------
        planned_cost
            The cost of a planned replacement.
        failure_cost
            The whole cost of a failure, with its replacement or repair; or a dictionary by mode.
        by, units
            As in `life_summary`. Without them, one age serves the whole fleet.
        after_failure
            Whether a failed item is ``"replaced"``, or ``"repaired"`` as it was. The default is
            the second for a repair log.

        Returns
        -------
        DataFrame
            The ``age``, which is infinite where replacing never pays; the ``cost_rate`` of an item
            for each unit of time; that if items ``run_to_failure``; the ``saving``, as a share of
            that; and whether the age is ``beyond_data``.
        """
        fit = self._fit
        return lives.replacement_age(fit, planned_cost, failure_cost, by, units, after_failure)

    # Checks against the data

    def compare_km(self, times: Column = None) -> Comparison:
        """Survival, B10 life, median and restricted mean, from Kaplan-Meier and from the fit.

        For a repair log they are of the time to the first failure.

        Parameters
        ----------
        times
            The ages at which to compare survival. By default, a few round ones.

        Returns
        -------
        Comparison
            Its ``table``, and a ``verdict`` on whether the family ``fits``.
        """
        fit, rows = self._fit, self._fit.first_failures()
        ages = default_times(rows) if times is None else read.ages(fit, times)
        table, verdict = compare(rows, fit.survival, ages, self.settings.alpha), fit.verdict()
        if isinstance(fit, ModesFit):
            by_mode = compare_incidence(rows, fit.incidence(ages), ages, self.settings.alpha)
            table = pd.concat([table, by_mode])
        if rows.inspected:
            verdict += (
                " The failures lie within intervals, so the first column is Turnbull's estimate."
            )
        return Comparison(
            table, None if fit.adequacy is None else not fit.adequacy.rejected, verdict
        )

    def compare_units(self, times: Column = None, units: Any = None) -> pd.DataFrame:
        """Each unit's own Kaplan-Meier curve beside its compound curve.

        Parameters
        ----------
        times
            By default, a few round ages.
        units
            Labels, by default all.

        Returns
        -------
        DataFrame
            A row for each unit and time: ``kaplan_meier``, which is missing past the unit's last
            row, and ``compound``.
        """
        # In a new group, a unit's curve would not be that of its own rows.
        fit, negative = self._fit, self.family_.negative
        roster = new_items(self.sample, units, negative, new_groups=False)
        parts, rows = fit.parts(roster, "a unit's survival curve"), fit.first_failures()
        ages = np.unique(default_times(rows) if times is None else read.ages(fit, times))
        return curves_beside_kaplan_meier(parts, rows, roster, ages)

    def compare_families(
        self, candidates: Iterable[str | families.Family] | None = None, *, folds: int | None = None
    ) -> pd.DataFrame:
        """Score families by cross-validation, with the fit's data and method.

        Parameters
        ----------
        candidates
            By default, those of the usual families that suit the data.
        folds
            Each fold's rows are predicted from a fit to the others, and from their units' other
            rows. A machine in a repair log is held out whole. By default there are 5 folds, or 3
            from 50,000 rows. A large comparison shows its progress in a terminal or a notebook.

        Returns
        -------
        DataFrame
            Best first: ``score``, the held-out log-likelihood; its ``difference`` from the best;
            and the ``se`` of that difference across the folds.
        """
        self._fit.require_ages("a comparison of families")
        chosen = map(families.resolve, read.candidates(candidates, FAMILIES))
        settings = {str(family): replace(self.settings, family=family) for family in chosen}
        scores = held_out_scores(self._fit.data, settings, folds, skip=candidates is None)
        return scores.rename_axis("family")

    def compare_methods(
        self, candidates: Iterable[str | methods.Method] | None = None, *, folds: int | None = None
    ) -> pd.DataFrame:
        """Score methods by cross-validation, as `compare_families` does families."""
        chosen = list(map(methods.resolve, read.candidates(candidates, METHODS)))
        distinct = len({method.name for method in chosen}) == len(chosen)
        settings = {
            m.name if distinct else repr(m): replace(self.settings, method=m) for m in chosen
        }
        scores = held_out_scores(self._fit.data, settings, folds, skip=candidates is None)
        return scores.rename_axis("method")

    # For plots, the report and the command line

    @property
    def is_sequence(self) -> bool:
        """Whether the rows were fitted in the order of their arrival."""
        return isinstance(self._source, Sequence)

    @property
    def sample(self) -> Sample:
        """The fitted rows, in the family's terms."""
        return self._fit.sample

    @property
    def calendar(self) -> Calendar | None:
        """Where the records end, if they are dated or a warranty chart."""
        return None if self.is_sequence else self.sample.calendar

    @property
    def diagnostics(self) -> Diagnostics:
        """The facts, the findings and any coefficients."""
        return deepcopy(self._diagnostics)

    def worst_first(self, *, by_estimate: bool = False) -> Ints:
        """The units' positions, by expected rank where there is a posterior or else by estimate."""
        if self.has_posterior and not by_estimate:
            return np.argsort(self._fit.expected_ranks, kind="stable")
        sign = -1 if self.family_.larger_is_worse else 1
        return np.argsort(sign * self._estimates["estimate"].to_numpy(), kind="stable")

    def positions(self, units: Any) -> Ints:
        """The positions of one label or several, each of a fitted unit."""
        return read.positions(self._fit, units)

    def read_span(self, value: Any, name: str) -> float:
        """The argument `name` as one positive time, in the fit's unit."""
        return read.span(self._fit, value, name)

    def _whole(self, span: Any, options: dict[str, Any], name: str) -> Horizons:
        """One span ahead, or all of the periods, which are taken out of a forecast's options."""
        periods, freq = options.pop("periods", None), options.pop("freq", None)
        return read.horizons(self._fit, span, periods, freq, name).whole(name)

    def kaplan_meier_by_unit(self, positions: Ints) -> dict[Hashable, KaplanMeierFitter]:
        """Some units' own nonparametric fits, by label."""
        fit, rows = self._fit, self._fit.first_failures()
        return {
            rows.unit_index[unit]: fit.nonparametric(rows.take(rows.unit_codes == unit))
            for unit in positions
        }

    def hazard_curves(self, ages: Floats, units: Any = None, *, first: bool = True) -> lives.Curves:
        """The fleet's or some units' cumulative hazards, of all repairs or only of the `first`."""
        return lives.hazard_curves(self._fit, ages, units, first)
