"""The fit beside Kaplan-Meier, and beside other fits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from compound_survival import families, methods
from compound_survival.arrays import check_table_size
from compound_survival.fitter.scoring import held_out_scores
from compound_survival.fitter.state import FitterState
from compound_survival.methods.bayes import BayesRule
from compound_survival.prediction import life
from compound_survival.prediction.adequacy import check_curve, check_hazard
from compound_survival.prediction.comparison import Comparison, compare, default_times
from compound_survival.prediction.unit_curves import survival_by_unit
from compound_survival.sample import Column
from compound_survival.sample.roster import new_items

_FAMILIES = ("exponential", "weibull", "gompertz", "gamma", "lognormal", "flexible")
_METHODS = ("auto", "gamma", "npmle", "product-limit", "pooled")


class ComparingMixin(FitterState):
    """Checks of a fit against the data."""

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
        fit = self._fit
        fit.require_ages("Kaplan-Meier")
        sample, rule = fit.data.first_failures(), fit.rule
        ages = default_times(sample) if times is None else self._times(times)
        if isinstance(rule, BayesRule):
            adequacy = check_hazard(rule.central)
        else:
            adequacy = check_curve(fit.sample, rule.family, fit.cumulative_hazard)

        def survival(mesh: np.ndarray) -> np.ndarray:
            return np.asarray(np.exp(-fit.cumulative_hazard(mesh, first=True)))

        return compare(sample, survival, ages, adequacy, rule.family, self.alpha)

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
        fit = self._fit
        rule = fit.bayes("a unit's survival curve")
        fit.require_ages("Kaplan-Meier")
        sample, roster = (
            fit.data.first_failures(),
            new_items(fit.sample, units, rule.family.negative),
        )
        ages = np.unique(default_times(sample) if times is None else self._times(times))
        check_table_size(sample.n_units, 4 * len(ages), "ask for fewer times")
        ours = life.survival_curves(rule, roster, ages).to_numpy().T
        own = np.full(ours.shape, np.nan)
        own[roster.known.row] = survival_by_unit(sample, ages)[roster.known.unit]
        labels = roster.index.to_flat_index()
        index = pd.MultiIndex.from_product([labels, ages], names=[labels.name or "unit", "time"])
        return pd.DataFrame({"kaplan_meier": own.ravel(), "compound": ours.ravel()}, index)

    def compare_families(
        self, candidates: Iterable[str | families.Family] | None = None, *, folds: int = 5
    ) -> pd.DataFrame:
        """Score families by cross-validation, with the fit's data and method.

        Parameters
        ----------
        candidates
            By default, those of the usual families that suit the data.
        folds
            Each fold's rows are predicted from a fit to the others, and from their units' other
            rows. A machine in a repair log is held out whole.

        Returns
        -------
        DataFrame
            Best first: ``score``, the held-out log-likelihood; its ``difference`` from the best;
            and the ``se`` of that difference across the folds.
        """
        fit = self._fit
        fit.require_ages("a comparison of families")
        chosen = map(families.resolve, _FAMILIES if candidates is None else _listed(candidates))
        settings = {str(family): fit.settings.but(family=family) for family in chosen}
        return held_out_scores(fit.data, settings, folds, candidates is None).rename_axis("family")

    def compare_methods(
        self, candidates: Iterable[str | methods.Method] | None = None, *, folds: int = 5
    ) -> pd.DataFrame:
        """Score methods by cross-validation, as `compare_families` does families."""
        fit = self._fit
        chosen = list(map(methods.resolve, _METHODS if candidates is None else _listed(candidates)))
        distinct = len({method.name for method in chosen}) == len(chosen)
        settings = {m.name if distinct else repr(m): fit.settings.but(method=m) for m in chosen}
        return held_out_scores(fit.data, settings, folds, candidates is None).rename_axis("method")


def _listed(candidates: Any) -> list[Any]:
    return list(candidates) if pd.api.types.is_list_like(candidates) else [candidates]
