"""What all of the report's sections know of the fleet, and how they word it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools
from compound_survival.errors import Refusal
from compound_survival.methods.auto import DIFFER
from compound_survival.presentation.plots import style
from compound_survival.presentation.report.blocks import Picture
from compound_survival.presentation.report.figures import figure, rounded
from compound_survival.presentation.report.outlook import Outlook
from compound_survival.presentation.report.scale import Scale
from compound_survival.presentation.report.times import describe_span
from compound_survival.presentation.words import Noun, coverage, unit_noun
from compound_survival.results import Diagnostics, Results
from compound_survival.results.diagnostics import PROBABLY, RECOVERED, SOMETHING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Fleet:
    """A fit, its unit of time and its forecast."""

    results: Results
    time_unit: str | None
    outlook: Outlook | None

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The facts and the findings."""
        return self.results.diagnostics

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The table of units. A sequence's is from all its rows, as its flags are."""
        results = self.results
        if results.is_sequence and results.has_posterior:
            return results.rank().iloc[np.argsort(results.worst_first())]
        return results.estimates_

    @cached_property
    def noun(self) -> Noun:
        """What the units are called."""
        return unit_noun(self.results)

    @cached_property
    def scale(self) -> Scale:
        """The scale of the estimates."""
        return Scale.of(self.results.family_, self.results.pooled_, self.time_unit)

    @property
    def rate(self) -> float:
        """The failures so far, over the time in service."""
        facts = self.diagnostics.facts
        return float(facts["failures"] / facts["exposure"]) if facts["exposure"] > 0 else np.nan

    @cached_property
    def rate_scale(self) -> Scale | None:
        """The scale of failure rates, if the data are times."""
        family = self.results.family_
        if style.is_failure_rate(family) and not (family.discrete and self.results.sample.has_ages):
            return self.scale
        if family.discrete or self.results.sample.time.min() < 0 or not self.rate > 0:
            return None
        return Scale.of_rate(self.rate, self.time_unit)

    @property
    def is_of_single_items(self) -> bool:
        """Whether each unit is one item with one life, which leaves nothing to rank."""
        return self.results.sample.one_item_each and not self.results.family_.discrete

    @property
    def has_items_to_list(self) -> bool:
        """Whether covariates or groups tell such items apart."""
        sample = self.results.sample
        return self.is_of_single_items and (sample.design is not None or bool(sample.levels))

    @property
    def has_items(self) -> bool:
        """Whether units hold several items."""
        sample = self.results.sample
        return sample.after_failure == "lost" and not sample.one_item_each

    @cached_property
    def flagged(self) -> Bools:
        """Which units `flag` lists."""
        if not self.results.has_posterior or self.is_of_single_items:
            return np.zeros(len(self.estimates), dtype=bool)
        found, labels = self.results.flag(), self.estimates.index
        if labels.is_unique:
            return np.asarray(labels.isin(found.index))
        return np.asarray(self.estimates["estimate"].isin(found["estimate"]))

    @cached_property
    def units_differ(self) -> bool:
        """Whether the data tell the units apart well enough for a ranking."""
        results = self.results
        if self.is_of_single_items or results.settings.method.name == "pooled":
            return False
        if not results.has_posterior or self.flagged.any():
            return True
        modes = results.modes_
        facts = [own.summary for own in modes.values()] if modes else [self.diagnostics.facts]
        return any(
            own[DIFFER] > PROBABLY if DIFFER in own else own.get(RECOVERED, 0) > SOMETHING
            for own in facts
        )

    @cached_property
    def life(self) -> pd.DataFrame | None:
        """The fleet's life summary, where the data show ages and the method has one."""
        try:
            return self.results.life_summary() if self.results.sample.has_ages else None
        except Refusal:
            return None

    @property
    def level(self) -> str:
        """The level of the intervals."""
        return coverage(self.results.settings.alpha)

    @property
    def reference_age(self) -> str | None:
        """The age up to which rates are averaged, if that matters."""
        age = self.diagnostics.facts.get("reference age")
        return None if age is None else describe_span(float(f"{age:.3g}"), self.time_unit)

    def timed(self, name: str) -> str:
        """A heading, with the unit of time if that is known."""
        return f"{name} ({self.time_unit})" if self.time_unit else name

    def age(self, value: float) -> str:
        """An estimated age, with its unit."""
        return f"{rounded(value)} {self.time_unit or ''}".strip()

    def names(self, labels: Iterable[Hashable]) -> list[str]:
        """Units as a sentence names them. A bare number needs its noun."""
        prefix = "row" if self.results.sample.unit is None else self.noun.one
        names = map(style.one_line, labels)
        return [f"{prefix} {name}" if name.isdigit() or len(name) < 3 else name for name in names]

    def counted(self, count: float) -> str:
        """So many units."""
        return f"{figure(count)} {self.noun(count)}"

    def against_age(self, plot: "Callable[..., Axes]", caption: str, **options: Any) -> Picture:
        """One of the plots whose axis is age."""
        label = style.timed("Age", self.time_unit)
        return Picture.of(
            lambda ax: plot(results=self.results, ax=ax, **options).set_xlabel(label), caption
        )
