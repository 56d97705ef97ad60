"""A rule, and the data that it was fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, log, max_by
from compound_survival.errors import Refusal
from compound_survival.families import Bivariate, Exponential, Family, Flexible, HazardFamily
from compound_survival.methods import Auto, Method, Rule
from compound_survival.methods.bayes import BayesRule, own_and_pooled
from compound_survival.model.curve import end_of_record
from compound_survival.posterior import Posterior
from compound_survival.prediction import flags, fleet
from compound_survival.prediction.adequacy import Adequacy, check_curve, check_hazard
from compound_survival.prediction.forecast import Part
from compound_survival.product_limit import DeleteOneKaplanMeierFitter, kaplan_meier
from compound_survival.results.settings import Settings
from compound_survival.sample import Items, Roster, Sample
from compound_survival.sample.roster import newborn
from compound_survival.sample.rounding import read_rounding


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
        family = settings.family or (Flexible() if data.has_ages else Exponential())
        if data.nuisance is not None and not isinstance(family, Bivariate):
            problem = f"is of no use to the {family.name} family"
            raise Refusal(problem, 'choose "poisson-normal" as $family', "nuisance")
        sample = family.prepare(_as_used(data, family, method))
        family = family.adapted(sample, settings.reference_age)
        method.check(sample, family)
        if family.n_free and not method.has_likelihood:
            family = cls.of(replace(settings, method=Auto(), bounds=None), data).rule.family
        return cls(settings, data, sample, method.fit(sample, family, settings.bounds))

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
        if self.has_rates and not sample.step:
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
        rows = read_rounding(data.in_levels(self.sample.levels), like=self.sample)
        return self.rule.family.prepare(rows)

    def predict(self, data: Sample) -> pd.DataFrame:
        """The table of estimates for new units."""
        return self.table(data, self.rule.predict_columns(self.prepare(data), self.settings.alpha))

    def parts(self, roster: Roster, wanted: str) -> list[Part]:
        """The roster's items of fitted units and of unseen ones, each with their posterior."""
        rule, sample, known = self.bayes(wanted), self.sample, roster.known
        parts = []
        if len(known):
            # Without `unit`, a row's count is of separate units.
            copies = known.count if sample.has_ages else sample.weights[known.unit]
            parts.append(
                Part(
                    rule.posterior,
                    known,
                    copies if sample.unit is None else 1.0,
                    self._oldest(known),
                )
            )
        if (items := roster.unseen) is not None and (units := roster.unseen_units) is not None:
            copies_of_unseen = items.count if units.unit is None else 1.0
            oldest = self._oldest(items, fitted=False)
            parts.append(Part(rule.population.posterior(units), items, copies_of_unseen, oldest))
        return parts

    def _oldest(self, items: Items, *, fitted: bool = True) -> Floats | float:
        """The oldest age seen on each item's curve: its unit's, its stratum's or the fleet's."""
        sample, own = self.sample, self.bayes("a forecast").population.own_curves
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
    def newcomer(self) -> Posterior:
        """The posterior of a unit of which nothing is known."""
        return self.bayes("a new unit").population.posterior(
            newborn(self.sample, self.rule.family.negative)
        )

    @cached_property
    def expected_ranks(self) -> Floats:
        """Each unit's posterior mean rank."""
        return flags.expected_ranks(
            self.bayes("a ranking").posterior.marginals, self.sample.unit_weights
        )

    @cached_property
    def adequacy(self) -> Adequacy | None:
        """The test of the family against the data, where they allow one."""
        if isinstance(self.rule, BayesRule) and not fleet.is_plain(self.sample):
            return check_hazard(self.rule.posterior, self.sample)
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
            return fleet.marginal_hazard(self.newcomer, times)
        rows = self.sample.first_failures() if first and self.sample.recurrent else self.sample
        return fleet.risk_set_hazard(rule.posterior, rows, times)


def _as_used(data: Sample, family: Family, method: Method) -> Sample:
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
