"""A rule, and the data that it was fitted to."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter

from compound_survival.arrays import Floats, log, max_by
from compound_survival.errors import Refusal
from compound_survival.families import Bivariate, Exponential, Family, HazardFamily
from compound_survival.methods import Auto, Method, Rule
from compound_survival.methods.auto import CURVES_DIFFER
from compound_survival.methods.bayes import BayesRule, own_and_pooled
from compound_survival.methods.modes import ModesRule
from compound_survival.model.curve import end_of_record
from compound_survival.posterior import Hazards
from compound_survival.prediction import flags, fleet
from compound_survival.prediction.adequacy import Adequacy, check_curve, check_hazard
from compound_survival.prediction.forecast import Part
from compound_survival.product_limit import kaplan_meier
from compound_survival.product_limit.turnbull import TurnbullFitter
from compound_survival.results.settings import Settings
from compound_survival.sample import Items, Roster, Sample
from compound_survival.sample.modes import Imputed
from compound_survival.sample.roster import newborn
from compound_survival.sample.rounding import read_rounding

_LIKELY = 0.75  # Units that probably age alike can borrow each other's record.


@dataclass(frozen=True, eq=False)
class Fit:
    """One fitted rule.

    Attributes
    ----------
    data, sample
        The rows as they were given, and in the terms of the family and the method.
    """

    settings: Settings
    data: Sample
    sample: Sample
    rule: Rule

    @classmethod
    def of(cls, settings: Settings, data: Sample) -> Self:
        """Fit a sample."""
        data.require_failure()
        method = settings.method
        family = settings.family_for(data)
        if data.nuisance is not None and not isinstance(family, Bivariate):
            problem = f"is of no use to the {family.name} family"
            raise Refusal(problem, 'choose "poisson-normal" as $family', "nuisance")
        sample = family.prepare(as_used(data, family, method))
        family = family.adapted(sample, settings.reference_age)
        method.check(sample, family)
        if family.n_free and not method.has_likelihood:
            family = cls.of(replace(settings, method=Auto(), bounds=None), data).rule.family
        return cls(settings, data, sample, method.fit(sample, family, settings.bounds))

    @property
    def has_posterior(self) -> bool:
        """Whether the rule fitted a prior."""
        return isinstance(self.rule, BayesRule | ModesRule)

    def bayes(self, wanted: str) -> BayesRule | ModesRule:
        """The rule, for a question that needs a posterior."""
        if not isinstance(self.rule, BayesRule | ModesRule):
            raise self.settings.method.refuse(f"fits no posterior, which {wanted} needs")
        return self.rule

    @property
    def single_rule(self) -> BayesRule:
        """The rule of a fit that is known to have a posterior, and no modes."""
        assert isinstance(self.rule, BayesRule)
        return self.rule

    def hazards(self, wanted: str, new_units: Sample | None = None) -> Hazards:
        """What a prediction needs of the fitted units, or of new ones."""
        if (found := self.rule.hazards(new_units)) is None:
            raise self.settings.method.refuse(f"fits no posterior, which {wanted} needs")
        return found

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The table of the fitted units."""
        return self.table(self.data, self.rule.columns(self.settings.alpha))

    @property
    def level_names(self) -> list[Hashable]:
        """The names of the levels of groups."""
        return [labels.name for labels in self.sample.levels]

    @property
    def levels(self) -> dict[Hashable, pd.Index]:
        """The labels of each level of groups, and of the strata, by name."""
        design = self.sample.design
        strata = [] if design is None or design.strata is None else [design.strata]
        return {labels.name: labels for labels in (*self.sample.levels, *strata) if labels.name}

    @property
    def has_rates(self) -> bool:
        """Whether θ is a failure rate."""
        return isinstance(self.rule.family, HazardFamily) or not self.sample.has_ages

    @cached_property
    def pooled(self) -> float:
        """The θ of the fleet as a whole, in which units count by their exposure."""
        rule, sample, family = self.rule, self.sample, self.rule.family
        if not family.smooth:
            return float(np.average(rule.estimates, weights=sample.unit_weights))
        plain = sample.design is None and not sample.levels
        if self.has_rates and not (
            plain and (isinstance(family, Exponential) or not sample.has_ages)
        ):
            # The likelihood would weigh units by H, which under wear-out is all in the oldest.
            exposure = sample.unit_weights * sample.by_unit(sample.at_risk)
            return float(np.average(rule.estimates, weights=exposure))
        if self.has_rates and sample.lower is None:
            return sample.n_failures / float(sample.row_weights @ sample.at_risk or np.nan)
        return own_and_pooled(rule, sample)[1]

    @property
    def unpooled(self) -> Floats:
        """Each unit's θ from its own data alone."""
        return own_and_pooled(self.rule, self.sample)[0]

    def table(self, data: Sample, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        """A rule's columns for some units, with their relative risks and totals."""
        if self.has_rates:
            columns = columns | {"relative_risk": columns["estimate"] / self.pooled}
        return pd.DataFrame(columns | totals(data), index=data.unit_index, copy=False)

    def prepare(self, data: Sample) -> Sample:
        """Further rows, read as the fit's own were."""
        if data.inspected and not self.settings.method.has_likelihood:
            raise self.settings.method.refuse("needs exact ages")
        rows = read_rounding(data.in_levels(self.sample.levels), like=self.sample)
        return self.rule.family.prepare(rows)

    def predict(self, data: Sample) -> pd.DataFrame:
        """The table of estimates for new units."""
        return self.table(data, self.rule.predict_columns(self.prepare(data), self.settings.alpha))

    def parts(self, roster: Roster, wanted: str) -> list[Part]:
        """The roster's items of fitted units and of unseen ones, each with their posterior."""
        sample, known, hazards, parts = self.sample, roster.known, self.hazards(wanted), []
        if len(known):
            # Without `unit`, a row's count is of separate units.
            copies = known.count if sample.has_ages else sample.weights[known.unit]
            parts.append(
                Part(hazards, known, copies if sample.unit is None else 1.0, self.oldest(known))
            )
        if (items := roster.unseen) is not None and (units := roster.unseen_units) is not None:
            copies_of_unseen = items.count if units.unit is None else 1.0
            oldest = self.oldest(items, fitted=False)
            parts.append(Part(self.hazards(wanted, units), items, copies_of_unseen, oldest))
        return parts

    def oldest(self, items: Items, *, fitted: bool = True) -> Floats | float:
        """The oldest age seen on each item's curve: its unit's, its stratum's or the fleet's."""
        sample, rule = self.sample, self.rule
        own = None
        if isinstance(rule, BayesRule) and float(rule.facts.get(CURVES_DIFFER, 0)) > _LIKELY:
            own = rule.population.own_curves
        if not sample.has_ages:
            return np.inf
        oldest: Floats | float = self._end_of_record
        ages = np.minimum(np.where(sample.weights > 0, sample.time, -np.inf), oldest)
        if sample.stratum is not None:
            oldest = pd.Series(ages).groupby(sample.stratum).max().reindex(items.stratum).to_numpy()
        if fitted and own is not None:
            by_unit = max_by(sample.unit_codes, ages, sample.n_units)
            oldest = np.where(own[items.unit] >= 0, by_unit[items.unit], oldest)
        return oldest

    @cached_property
    def _end_of_record(self) -> float:
        return end_of_record(self.sample)

    @cached_property
    def newcomer(self) -> Hazards:
        """The posterior of a unit of which nothing is known."""
        return self.hazards("a new unit", newborn(self.sample, self.rule.family.negative))

    @cached_property
    def expected_ranks(self) -> Floats:
        """Each unit's posterior mean rank."""
        return flags.expected_ranks(
            self.bayes("a ranking").posterior.marginals, self.sample.unit_weights
        )

    @cached_property
    def adequacy(self) -> Adequacy | None:
        """The test of the family against the data, where they allow one."""
        rule = self.rule
        if self.sample.inspected and isinstance(self.sample, Imputed):
            return None
        if isinstance(rule, BayesRule) and not fleet.is_plain(self.sample):
            return self.test_of_fit(rule.posterior.family, rule.posterior.batch)
        return self.test_of_fit(rule.family, 1.0)

    def test_of_fit(self, family: Family, batch: float) -> Adequacy | None:
        """That test, where failures come `batch` at a time."""
        if self.has_posterior and not fleet.is_plain(self.sample):
            return check_hazard(self.sample, family, self.hazards("a test of fit"), batch)
        return check_curve(self.sample, family, self.cumulative_hazard)

    def verdict(self) -> str:
        """The result of that test in a sentence."""
        if self.adequacy is None:
            return "There are too few distinct failures to test the family."
        return self.adequacy.verdict(self.rule.family)

    def first_failures(self) -> Sample:
        """The lifetimes that Kaplan-Meier reads: for a repair log, those to the first failure."""
        self.require_ages("Kaplan-Meier")
        return self.data.first_failures()

    @cached_property
    def kaplan_meier(self) -> KaplanMeierFitter:
        """The nonparametric fit of `first_failures`."""
        return self.nonparametric(self.first_failures())

    def nonparametric(self, rows: Sample) -> KaplanMeierFitter:
        """Kaplan-Meier's fit of some lifetimes, or Turnbull's if they have bounds."""
        alpha = self.settings.alpha
        return TurnbullFitter.of(rows, alpha) if rows.inspected else kaplan_meier(rows, alpha=alpha)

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
        rows = self.sample.first_failures() if first and self.sample.recurrent else None
        return self.hazard_among(rows, times)

    def hazard_among(self, rows: Sample | None, times: Floats) -> Floats:
        """The posterior's cumulative hazard among some of the rows, or by default all."""
        if not self.sample.has_ages or fleet.is_plain(self.sample):
            return fleet.marginal_hazard(self.newcomer, self.sample, times)
        rows, negative = self.sample if rows is None else rows, self.rule.family.negative
        return fleet.risk_set_hazard(self.hazards("a fleet's curve"), rows, times, negative)


def as_used(data: Sample, family: Family, method: Method) -> Sample:
    """The rows with their rounding and their groups, as far as a fit can use those."""
    if not (method.has_likelihood and family.takes_effects(data)):
        # A unit of several columns implies groups, which nobody asked for.
        if len(data.levels) >= data.unit_index.nlevels:
            if not method.has_likelihood:
                raise method.refuse("takes no groups")
            raise Refusal(
                f"cannot act in the {family.name} family", "use a hazard family", "groups"
            )
        data = data.in_levels(())
    if data.inspected and not method.has_likelihood:
        raise method.refuse("needs exact ages, and these failures are known only within intervals")
    if data.inspected and (family.discrete or isinstance(family, Bivariate)):
        raise Refusal(f"The {family.name} family describes no lifetimes, so it takes no bounds")
    if method.has_likelihood and family.smooth and not family.discrete:
        return read_rounding(data)
    # A failure at its entry makes the reader say "down" by itself.
    if data.rounding not in ("auto", "none") and not (data.failed & (data.at_risk == 0)).any():
        if not method.has_likelihood:
            raise method.refuse("needs exact ages")
        raise Refusal(f"is of no use to the {family.name} family", "leave it out", "rounding")
    return replace(data, rounding="none")


def totals(data: Sample) -> dict[str, np.ndarray]:
    """Each unit's failures and time at risk."""
    events = np.rint(data.by_unit(data.events)).astype(np.int64)
    return {"events": events, "exposure": data.by_unit(data.at_risk).copy()}
