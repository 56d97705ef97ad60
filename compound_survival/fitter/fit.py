"""One finished fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, log
from compound_survival.families import (
    Bivariate,
    Exponential,
    Family,
    Flexible,
    HazardFamily,
    Weibull,
)
from compound_survival.methods import Auto, Method, Rule
from compound_survival.methods.base import Bounds
from compound_survival.methods.bayes import BayesRule, model_for
from compound_survival.prediction import fleet
from compound_survival.prediction.adequacy import check_hazard
from compound_survival.priors.likelihood import Likelihood, likelihood_of
from compound_survival.product_limit import DeleteOneKaplanMeierFitter, kaplan_meier
from compound_survival.sample import Sample


def fit_rule(
    sample: Sample,
    family: Family | None,
    method: Method,
    bounds: Bounds,
    reference_age: float | None,
) -> tuple[Sample, Rule]:
    """The sample in the family's terms, and the fitted rule. No family means the default."""
    sample.require_failure()
    chosen = family or (Exponential() if sample.kind == "counts" else Weibull())
    if sample.nuisance is not None and not isinstance(chosen, Bivariate):
        raise ValueError(f'The {chosen.name} family has no use for nuisance; "poisson-normal" has.')
    prepared = chosen.prepare(sample)
    chosen = chosen.adapted(prepared, reference_age)
    method.check(prepared, chosen)
    if chosen.n_free and not method.estimates_shape:
        shaped = fit_rule(sample, family, Auto(), None, reference_age)[1].family
        return prepared, method.fit(prepared, shaped, bounds)
    rule = method.fit(prepared, chosen, bounds)
    if family is None and isinstance(rule, BayesRule):
        adequacy = check_hazard(rule.central)
        # A log's forecasts soon pass the ages seen, where a wrong power law runs away.
        if adequacy and (adequacy.rejected or (adequacy.doubted and sample.kind == "history")):
            return fit_rule(sample, Flexible(), method, bounds, reference_age)
    return prepared, rule


@dataclass(frozen=True, eq=False)
class Settings:
    """A fitter's arguments, as they stood when it was fitted."""

    family: Family | None
    method: Method
    bounds: Bounds
    reference_age: float | None
    alpha: float
    time_unit: str | None = None

    def fit(self, sample: Sample) -> "Fit":
        """Fit a sample."""
        arguments = self.family, self.method, self.bounds, self.reference_age
        return Fit(self, sample, *fit_rule(sample, *arguments))

    def but(self, **changes: object) -> "Settings":
        """The settings with some changed."""
        return replace(self, **changes)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Fit:
    """A rule, the data it was fitted to, and what follows from the two.

    Attributes
    ----------
    data, sample
        The rows as they were given, and in the family's terms.
    """

    settings: Settings
    data: Sample
    sample: Sample
    rule: Rule

    def bayes(self, wanted: str) -> BayesRule:
        """The rule, for a question that needs a posterior."""
        if not isinstance(self.rule, BayesRule):
            raise self.settings.method.refuse(f"fits no posterior, which {wanted} needs")
        return self.rule

    @property
    def has_rates(self) -> bool:
        """Whether θ is a failure rate."""
        return isinstance(self.rule.family, HazardFamily) or self.sample.kind == "counts"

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

    @cached_property
    def kaplan_meier(self) -> DeleteOneKaplanMeierFitter:
        """The Kaplan-Meier fit of the lifetimes, or of a repair log's first failures."""
        self.require_ages("Kaplan-Meier")
        return kaplan_meier(self.data.first_failures(), alpha=self.settings.alpha)

    def require_ages(self, wanted: str) -> None:
        """Refuse a question that totals cannot answer."""
        if self.data.kind == "counts":
            raise ValueError(f"Totals do not show the ages that {wanted} needs; pass them to fit.")

    def cumulative_hazard(self, times: Floats, first: bool = False) -> Floats:
        """The fleet's cumulative hazard. For a repair log, of repairs or only of the `first`."""
        rule = self.rule
        if not isinstance(rule, BayesRule):
            if (survival := rule.survival(times)) is None:
                raise self.settings.method.refuse("fits no survival curve")
            return -log(survival)
        if self.sample.kind == "counts" or fleet.is_plain(self.sample):
            return fleet.marginal_hazard(rule.posterior, times)
        rows = self.sample.first_failures() if first else self.sample
        return fleet.risk_set_hazard(rule.central, rows, times)


def totals(data: Sample) -> dict[str, np.ndarray]:
    """Each unit's failures and time at risk."""
    events = np.rint(data.by_unit(data.events)).astype(np.int64)
    return {"events": events, "exposure": data.by_unit(data.at_risk).copy()}
