"""What a fit says about the population, and about new units."""

from typing import Any

import numpy as np
import pandas as pd

from compound_survival.families import Family, HazardFamily
from compound_survival.fitter.state import FitterState
from compound_survival.methods.bayes import BayesRule
from compound_survival.presentation import parameters
from compound_survival.presentation.summary import Summary, as_html, as_text, summarise
from compound_survival.product_limit import DeleteOneKaplanMeierFitter
from compound_survival.sample import Column, Sample, read_counts, read_history, read_lifetimes


class ResultsMixin(FitterState):
    """The fitted population."""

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
        """Whether the method gives intervals, forecasts and flags."""
        return isinstance(self._fit.rule, BayesRule)

    @property
    def pooled_(self) -> float:
        """The parameter of the fleet as a whole. In a rate, units count by their exposure."""
        return self._fit.pooled

    @property
    def unpooled_(self) -> pd.Series:
        """Each unit's parameter from its own data alone, which may be zero or infinite."""
        return pd.Series(self._fit.unpooled, self._sample.unit_index, name="unpooled")

    @property
    def prior_(self) -> pd.DataFrame | None:
        """The parameters' fitted distribution, as ``estimate`` and ``mass``, if there is one."""
        return self._fit.rule.prior()

    @property
    def params_(self) -> pd.Series:
        """The shape, the coefficients, and what the method chose or measured."""
        return parameters.parameters(self._fit.rule)

    @property
    def coefficients_(self) -> pd.DataFrame | None:
        """The effects of covariates and strata on the link scale, with their standard errors."""
        return parameters.coefficients(self._fit.rule, self.alpha)

    @property
    def log_likelihood_(self) -> float:
        """The sum of the units' log marginal likelihoods. Counts leave out their factorials."""
        return self._fit.bayes("a likelihood").log_likelihood

    @property
    def kaplan_meier_(self) -> DeleteOneKaplanMeierFitter:
        """A lifelines fit to the same lifetimes, or to a repair log's first failures."""
        return self._fit.kaplan_meier

    @property
    def summary(self) -> pd.Series:
        """The facts of the fit, by name."""
        return self._summary().facts

    @property
    def findings_(self) -> list[str]:
        """What the fit shows, in plain sentences."""
        return self._summary().findings

    def print_summary(self) -> None:
        """Print the facts, the findings, any coefficients and the worst units."""
        print(as_text(self._summary(), self.estimates_))

    def _repr_html_(self) -> str | None:
        fitted = self._finished is not None
        return as_html(self._summary(), self.estimates_) if fitted else None

    def _summary(self) -> Summary:
        fit = self._fit
        chose = fit.settings.family is None
        name = fit.settings.method.name
        return summarise(fit.data, fit.rule, name, fit.pooled, self.alpha, chose)

    def cumulative_hazard_at_times(self, times: Column) -> pd.Series:
        """The fleet's fitted cumulative hazard: for a repair log, the mean repairs a machine."""
        times = self._times(times)
        return pd.Series(self._fit.cumulative_hazard(times), times, name=self.label or "compound")

    def survival_function_at_times(self, times: Column) -> pd.Series:
        """The fleet's fitted survival curve, which estimates what `kaplan_meier_` does.

        With `unit`, covariates or strata, it averages the posterior hazards over each risk set.
        """
        times = self._times(times)
        survival = np.exp(-self._fit.cumulative_hazard(times, first=True))
        return pd.Series(survival, times, name=self.label or "compound")

    def predict(
        self, durations: Column, event_observed: Column = None, **columns: Any
    ) -> pd.DataFrame:
        """Estimates for new units, from the fitted rule.

        Parameters
        ----------
        durations, event_observed, **columns
            As in `fit`. The fit's formula is applied to ``data``.

        Returns
        -------
        DataFrame
            The columns of ``estimates_``.
        """
        options = self._new_rows({"negative": self.family_.negative, **columns})
        data = read_lifetimes(durations, event_observed, **options)
        if self._sample.kind == "history" and data.entry is None and not data.one_lifetime_each:
            raise ValueError("The fit is to a repair log, so new machines go to predict_history.")
        return self._predict(data)

    def predict_history(
        self, ages: Column, failures: Column = None, **columns: Any
    ) -> pd.DataFrame:
        """Estimates for new machines from their repair log, with arguments as in `fit_history`."""
        return self._predict(read_history(ages, failures, **self._new_rows(columns)))

    def predict_counts(
        self, events: Column, exposure: Column = None, **columns: Any
    ) -> pd.DataFrame:
        """Estimates for new units from their totals, with arguments as in `fit_counts`."""
        return self._predict(read_counts(events, exposure, **self._new_rows(columns)))

    def _new_rows(self, columns: dict[str, Any]) -> dict[str, Any]:
        if "formula" in columns or ("strata" in columns and self._sample.stratum is None):
            raise ValueError("New units take the fit's own formula and strata.")
        return {"time_unit": self._fit.settings.time_unit, "formula": self._sample.design} | columns

    def _predict(self, data: Sample) -> pd.DataFrame:
        fit = self._fit
        return fit.table(data, fit.rule.predict_columns(self.family_.prepare(data), self.alpha))
