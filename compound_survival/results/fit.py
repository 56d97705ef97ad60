"""A rule, the data it was fitted to, and every number that is read from its posterior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, Ints, log
from compound_survival.errors import Refusal
from compound_survival.families import (
    Bivariate,
    Exponential,
    Flexible,
    HazardFamily,
    Weibull,
)
from compound_survival.methods import Auto, Rule
from compound_survival.methods.bayes import BayesRule, model_for
from compound_survival.prediction import flags, fleet
from compound_survival.prediction.adequacy import Adequacy, check_curve, check_hazard
from compound_survival.priors.likelihood import Likelihood, likelihood_of
from compound_survival.product_limit import DeleteOneKaplanMeierFitter, kaplan_meier
from compound_survival.results.settings import Settings
from compound_survival.sample import Sample


@dataclass(frozen=True, eq=False)
class Fit:
    """One fitted rule.

    Attributes
    ----------
    data, sample
        The rows as they were given, and in the family's terms.
    """

    settings: Settings
    data: Sample
    sample: Sample
    rule: Rule

    @classmethod
    def of(cls, settings: Settings, data: Sample) -> Self:
        """Fit a sample. Where the settings name no family, choose one."""
        data.require_failure()
        method = settings.method
        family = settings.family or (Weibull() if data.has_ages else Exponential())
        if data.nuisance is not None and not isinstance(family, Bivariate):
            problem = f"is of no use to the {family.name} family"
            raise Refusal(problem, 'choose "poisson-normal" as $family', "nuisance")
        sample = family.prepare(data)
        family = family.adapted(sample, settings.reference_age)
        method.check(sample, family)
        if family.n_free and not method.estimates_shape:
            family = cls.of(replace(settings, method=Auto(), bounds=None), data).rule.family
            return cls(settings, data, sample, method.fit(sample, family, settings.bounds))
        fit = cls(settings, data, sample, method.fit(sample, family, settings.bounds))
        adequacy = fit.adequacy if settings.family is None and fit.has_posterior else None
        # A log's forecasts soon pass the ages seen, where a wrong power law runs away.
        if adequacy and (adequacy.rejected or (adequacy.doubted and data.recurrent)):
            return replace(cls.of(replace(settings, family=Flexible()), data), settings=settings)
        return fit

    @property
    def has_posterior(self) -> bool:
        """Whether the rule fitted a prior."""
        return isinstance(self.rule, BayesRule)

    def bayes(self, wanted: str) -> BayesRule:
        """The rule, for a question that needs a posterior."""
        if not isinstance(self.rule, BayesRule):
            raise self.settings.method.refuse(f"fits no posterior, which {wanted} needs")
        return self.rule

    @property
    def has_rates(self) -> bool:
        """Whether θ is a failure rate."""
        return isinstance(self.rule.family, HazardFamily) or not self.sample.has_ages

    @cached_property
    def _likelihood(self) -> tuple[Likelihood, Floats]:
        if isinstance(self.rule, BayesRule):
            return self.rule.posterior.likelihood, self.rule.posterior.shared.mean(axis=0)
        model, shared = model_for(self.sample, self.rule.family), np.zeros(0)
        return likelihood_of(model, self.sample, shared), shared

    @cached_property
    def pooled(self) -> float:
        """The θ of the fleet as a whole, in which units count by their exposure."""
        (likelihood, shared), sample = self._likelihood, self.sample
        family = likelihood.model.family
        if not family.smooth:
            return float(np.average(self.rule.estimates, weights=sample.unit_weights))
        if isinstance(family, HazardFamily) and (
            len(shared) or not isinstance(family, Exponential)
        ):
            # The likelihood would weigh units by H, which under wear-out is all in the oldest.
            exposure = sample.unit_weights * sample.by_unit(sample.at_risk)
            return float(np.average(self.rule.estimates, weights=exposure))
        return likelihood.pooled(shared)

    @property
    def unpooled(self) -> Floats:
        """Each unit's θ from its own data alone."""
        likelihood, shared = self._likelihood
        return likelihood.alone(shared)

    def table(self, data: Sample, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        """A rule's columns for some units, with their relative risks and totals."""
        if self.has_rates:
            columns = columns | {"relative_risk": columns["estimate"] / self.pooled}
        return pd.DataFrame(columns | totals(data), index=data.unit_index, copy=False)

    def predict(self, data: Sample) -> pd.DataFrame:
        """The table of estimates for new units."""
        columns = self.rule.predict_columns(self.rule.family.prepare(data), self.settings.alpha)
        return self.table(data, columns)

    def discoveries(self, threshold: float, fdr: float) -> tuple[Ints, Floats]:
        """The units that are worse than a threshold, and their probabilities of being so."""
        return flags.discoveries(self.bayes("flagging").uncertain, threshold, fdr)

    def chances_above(self, threshold: float) -> Floats:
        """Each unit's probability that its θ is above a threshold."""
        posterior = self.bayes("this decision").uncertain
        return posterior.expect(posterior.beyond(threshold))

    @cached_property
    def expected_ranks(self) -> Floats:
        """Each unit's posterior mean rank."""
        return flags.expected_ranks(self.bayes("a ranking").posterior)

    @cached_property
    def adequacy(self) -> Adequacy | None:
        """The test of the family against the data, where they allow one."""
        if isinstance(self.rule, BayesRule):
            return check_hazard(self.rule.central)
        return check_curve(self.sample, self.rule.family, self.cumulative_hazard)

    def first_failures(self) -> Sample:
        """The lifetimes that Kaplan-Meier reads: for a repair log, those to the first failure."""
        self.require_ages("Kaplan-Meier")
        return self.data.first_failures()

    @cached_property
    def kaplan_meier(self) -> DeleteOneKaplanMeierFitter:
        """The Kaplan-Meier fit of `first_failures`."""
        return kaplan_meier(self.first_failures(), alpha=self.settings.alpha)

    def require_ages(self, wanted: str) -> None:
        """Refuse a question that totals cannot answer."""
        if not self.data.has_ages:
            raise Refusal(f"Totals do not show the ages that {wanted} needs", "pass them to fit")

    def survival(self, times: Floats) -> Floats:
        """The fleet's survival curve, to the first failure."""
        return np.exp(-self.cumulative_hazard(times, first=True))

    def cumulative_hazard(self, times: Floats, first: bool = False) -> Floats:
        """The fleet's cumulative hazard. For a repair log, of repairs or only of the `first`."""
        rule = self.rule
        if not isinstance(rule, BayesRule):
            if (survival := rule.survival(times)) is None:
                raise self.settings.method.refuse("fits no survival curve")
            return -log(survival)
        if not self.sample.has_ages or fleet.is_plain(self.sample):
            return fleet.marginal_hazard(rule.posterior, times)
        rows = self.sample.first_failures() if first else self.sample
        return fleet.risk_set_hazard(rule.central, rows, times)


def totals(data: Sample) -> dict[str, np.ndarray]:
    """Each unit's failures and time at risk."""
    events = np.rint(data.by_unit(data.events)).astype(np.int64)
    return {"events": events, "exposure": data.by_unit(data.at_risk).copy()}
