"""A fit to rows that may have failure modes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from compound_survival.arrays import TINY, Floats
from compound_survival.errors import Refusal
from compound_survival.families import Flexible, HazardFamily, Weibull
from compound_survival.methods.bayes import BayesMethod
from compound_survival.methods.imputation import (
    ModeCurves,
    lost_likelihood,
    rows_of_mode,
)
from compound_survival.methods.modes import ModesRule
from compound_survival.methods.parametric import Pooled
from compound_survival.methods.pilot import pilot_curves
from compound_survival.posterior import Competing
from compound_survival.prediction import fleet
from compound_survival.prediction.adequacy import Adequacy
from compound_survival.results.fit import Fit, as_used
from compound_survival.results.settings import Settings
from compound_survival.sample import Items, Sample
from compound_survival.sample.columns import listing

_MESH = 300


def fit_sample(settings: Settings, data: Sample) -> Fit:
    """Fit a sample, mode by mode if it has modes."""
    if data.mode is None or data.modes is None:
        return Fit.of(settings, data)
    data.require_failure()
    family, method = require_modes(settings, data), settings.method
    data = _with_modes_seen(data)
    sample = family.prepare(as_used(data, family, method))
    age = family.adapted(sample, settings.reference_age).age
    each, family = replace(settings, reference_age=age), replace(family, reference_age=age)
    assert data.modes is not None
    curves = pilot_curves(
        sample,
        family
        if isinstance(method, Pooled) and not isinstance(family, Flexible)
        else Weibull(reference_age=age),
    )
    rows = [rows_of_mode(sample, mode, curves) for mode in range(len(data.modes))]
    fits = tuple(_fit_mode(each, own, label) for own, label in zip(rows, data.modes, strict=True))
    rules, shares = zip(
        *((f.single_rule, f.sample.n_failures / sample.n_failures) for f in fits), strict=True
    )
    typical = ModeCurves([rule.family for rule in rules], tuple(fit.pooled for fit in fits))
    rule = ModesRule(family, rules, shares, curves, lost_likelihood(sample, rows, typical))
    return ModesFit(settings, data, sample, rule, fits)


def require_modes(settings: Settings, data: Sample) -> HazardFamily:
    """The family of settings that can take modes."""
    family = settings.family_for(data)
    if not isinstance(settings.method, BayesMethod):
        raise settings.method.refuse("takes no failure modes")
    if not isinstance(family, HazardFamily):
        problem = f"needs rates that add, and the {family.name} family's parameter is no rate"
        raise Refusal(problem, "use the default family, which fits a hazard of any form", "mode")
    if settings.bounds is not None:
        raise Refusal("cannot limit a sum of failure modes' rates", "leave them out", "bounds")
    return family


def _with_modes_seen(data: Sample) -> Sample:
    """The rows without the modes of which they hold no failure, as early in a backtest."""
    assert data.mode is not None
    assert data.modes is not None
    counted = data.failed & (data.weights > 0)
    seen = np.bincount(data.mode[counted], minlength=len(data.modes)) > 0
    places = np.append(np.where(seen, np.cumsum(seen) - 1, -1), -1)
    return replace(data, mode=np.where(data.failed, places[data.mode], -1), modes=data.modes[seen])


def _fit_mode(settings: Settings, rows: Sample, label: object) -> Fit:
    try:
        return Fit.of(settings, rows)
    except Refusal as error:
        raise error.about(f"The mode {label!r} cannot be fitted.") from None


@dataclass(frozen=True, eq=False)
class ModesFit(Fit):
    """A fit for each mode, and the rule that adds them up."""

    fits: tuple[Fit, ...]

    @property
    def labels(self) -> pd.Index:
        """The modes' labels."""
        assert self.sample.modes is not None
        return self.sample.modes.copy()

    @cached_property
    def pooled(self) -> float:
        """The sum of the modes' pooled rates."""
        return sum(fit.pooled for fit in self.fits)

    @property
    def unpooled(self) -> Floats:
        """The sum of a unit's own rates."""
        return np.asarray(sum(fit.unpooled for fit in self.fits))

    def oldest(self, items: Items, *, fitted: bool = True) -> Floats | float:
        """The oldest age seen on the curves of the commonest mode."""
        commonest = max(self.fits, key=lambda fit: fit.sample.n_failures)
        return commonest.oldest(items, fitted=fitted)

    @cached_property
    def _worst_fit(self) -> tuple[Adequacy, int] | None:
        tests = [(fit.adequacy, k) for k, fit in enumerate(self.fits) if fit.adequacy is not None]
        if not tests:
            return None
        worst, mode = min(tests, key=lambda pair: (not pair[0].rejected, pair[0].p_value))
        return worst._replace(p_value=min(worst.p_value * len(tests), 1.0)), mode

    @cached_property
    def adequacy(self) -> Adequacy | None:
        """The test of the mode that fits worst, with Bonferroni's allowance for the choice."""
        if self.sample.inspected:  # Only all the failures together are known within the bounds.
            return self.test_of_fit(self.rule.family, 1.0)
        return None if self._worst_fit is None else self._worst_fit[0]

    def verdict(self) -> str:
        """The result of that test in a sentence, which names a mode that is in doubt."""
        if self._worst_fit is None or not (
            self._worst_fit[0].doubted or self._worst_fit[0].rejected
        ):
            return super().verdict()
        return f"Mode {self.labels[self._worst_fit[1]]}: {super().verdict()}"

    def cumulative_hazard(self, times: Floats, first: bool = False) -> Floats:
        """The sum of the modes' cumulative hazards."""
        return np.asarray(self._hazards(times, first).sum(axis=0))

    def _hazards(self, times: Floats, first: bool) -> Floats:
        if self.sample.inspected and not fleet.is_plain(self.sample):
            causes = cast(Competing, self.hazards("a fleet's curve"))
            each = map(causes.weighing, np.eye(len(self.fits)))
            return np.array([fleet.risk_set_hazard(own, self.sample, times, False) for own in each])
        rows = self.sample.first_failures() if first and self.sample.recurrent else None
        return np.array([fit.hazard_among(rows, times) for fit in self.fits])

    def incidence(self, times: Floats) -> Floats:
        """Modes × times: the chance that the first failure has come, and was of that mode."""
        top = max(times.max(), TINY)
        mesh = np.unique(
            [*times, *np.linspace(0, top, _MESH), *np.geomspace(1e-8 * top, top, _MESH)]
        )
        hazards = self._hazards(mesh, first=True)
        rises, total = np.diff(hazards, prepend=0.0), hazards.sum(axis=0)
        chances = np.diff(-np.expm1(-total), prepend=0.0) * rises / (rises.sum(axis=0) + TINY)
        return np.asarray(chances.cumsum(axis=1)[:, np.searchsorted(mesh, times)])


def with_modes(fit: Fit, wanted: str) -> ModesFit:
    """The fit, for a question that needs modes."""
    if not isinstance(fit, ModesFit):
        raise Refusal(f"The fit has no failure modes, which {wanted} needs", "fit with $mode")
    return fit


def for_each_mode(fit: Fit, given: Mapping[Hashable, Any] | pd.Series, name: str) -> list[Any]:
    """The values of an argument that is given by mode, in the modes' order."""
    labels = with_modes(fit, "a cost for each mode").labels
    if set(given.keys()) != set(labels):
        raise Refusal(f"must have a value for each of the modes {listing(labels)}", argument=name)
    return [given[label] for label in labels]


def level_and_mode(fit: Fit, by: Any) -> tuple[Hashable, int | None]:
    """The level that `by` names beside any modes, and whether those come first (0) or after (1).

    The level is None, ``"unit"``, or one of `Fit.levels`.
    """
    names, place = list(by) if isinstance(by, list | tuple) else [by], None
    units, has_modes = fit.sample.unit_index, isinstance(fit, ModesFit)
    if "mode" in names and (has_modes or "mode" not in [units.name, *fit.levels]):
        with_modes(fit, 'by="mode"')
        place = min(names.index("mode"), 1)
        names.remove("mode")
    level = tuple(names) if len(names) > 1 else next(iter(names), None)
    if level is None or level in fit.level_names:
        return level, place
    if level in ("unit", units.name, tuple(units.names)):
        return "unit", place
    if level not in fit.levels:
        choices = ["unit", *["mode"] * has_modes, *fit.levels]
        raise Refusal(f"must be one of {listing(choices)}, not {level!r}", argument="by")
    return level, place
