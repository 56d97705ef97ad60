"""Predictions from the fleet's smoothed curve alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from compound_survival.arrays import Floats, Ints, max_by, sum_by
from compound_survival.errors import Refusal
from compound_survival.families import ExponentialFamily
from compound_survival.posterior.cohorts import EXACT_ITEMS, Cohorts
from compound_survival.posterior.predictive import WORK, Cause, Predictive, Wanted
from compound_survival.posterior.scenarios import CERTAIN, FEWEST_SCENARIOS, Baselines
from compound_survival.product_limit.local import Grid, LocalFit
from compound_survival.sample import Items, Sample
from compound_survival.sample.ties import same_age

_MOST_SCENARIOS = 256
_COMPONENTS = FEWEST_SCENARIOS // 2  # A run of scenarios has this many opposite pairs.
_UNSEEN_HAZARD = 0.01  # Ages before the first entry are ignored if they hold less hazard than this.


@dataclass(frozen=True, eq=False)
class FleetCurve(Baselines):
    """The fleet's cumulative hazard. Past the data it is one unit's, with the fleet's last hazard.

    Attributes
    ----------
    steps
        Scenarios × cells: the cumulative hazard across each. The first scenario is the fit.
    errors
        Components × cells: a factor of the covariance of the steps' logarithms.
    last
        The η of the last hazard.
    youngest
        The age from which the curve is known.
    """

    family: ExponentialFamily
    grid: Grid
    steps: Floats
    errors: Floats
    last: float
    youngest: float

    @classmethod
    def of(cls, fit: LocalFit, last: float, first_entry: float) -> Self:
        """The curve of a smoother, with the leading components of its error."""
        cells, family, youngest = fit.cells, fit.family, -np.inf
        if first_entry > youngest:
            pooled = family.from_natural(fit.pooled[:1])
            if -family.log_survival(np.array([first_entry]), pooled)[0] > _UNSEEN_HAZARD:
                youngest = first_entry
        steps, errors = fit.hazard[0] * cells.grid.widths, fit.errors
        # Components rank by their effect on a count of failures.
        weighted = errors * np.sqrt(steps * cells.at_risk[0] + 1)
        leading = np.linalg.svd(weighted, full_matrices=False).U.T[:_COMPONENTS] @ errors
        # The solver's choice of signs would make forecasts depend on round-off.
        leading *= np.sign(np.take_along_axis(leading, np.abs(leading).argmax(1)[:, None], 1))
        return cls(family, cells.grid, steps[None], leading, last, youngest)

    def with_scenarios(self, count: int) -> Self:
        """The fit and so many log-normal draws, each run of which has exactly the covariance."""
        runs = stats.ortho_group.rvs(_COMPONENTS, _MOST_SCENARIOS // FEWEST_SCENARIOS, 0)
        scores = np.hstack([runs, -runs]).reshape(-1, _COMPONENTS)[:count, : len(self.errors)]
        factors = np.exp(np.sqrt(_COMPONENTS) * scores @ self.errors)
        return replace(self, steps=np.vstack([self.steps[:1], self.steps[0] * factors]))

    def up_to(self, ages: Floats, scenarios: int = 1) -> Floats:
        """The leading scenarios × ages."""
        end, steps = self.grid.edges[-1], self.steps[:scenarios]
        with np.errstate(all="ignore"):
            x = self.family.statistic(ages)
            hazard = self.grid.accumulated(steps, slice(None), x)
            tails = self.family.log_tail(np.append(end, x[x > end]), np.asarray(self.last))
            # A tail too far out to compute is empty.
            later = np.nan_to_num(tails[0] - tails[1:], nan=np.inf, posinf=np.inf).clip(0)
        hazard[:, x > end] += steps[:, -1:] / steps[0, -1] * later
        return hazard

    def between(self, theta: Floats, start: Floats | None, stop: Floats, curve: Ints) -> Floats:
        """The rise between two ages. All θ are 1."""
        if (-np.inf if start is None else start.min(initial=np.inf)) < self.youngest:
            raise Refusal(
                f"No unit was watched before age {self.youngest:g}, so the fleet's curve is "
                "unknown for younger items and for replacements",
                'use $method="auto", which extends its curve',
            )
        rise = self.up_to(stop, len(theta))
        if start is not None:
            with np.errstate(invalid="ignore"):
                rise -= self.up_to(start, len(theta))
        return np.asarray(np.fmin(rise, CERTAIN).clip(0)[..., None])


@dataclass(frozen=True, eq=False)
class FleetHazards:
    """The hazards of units known only to have survived, which are the fleet's at their ages.

    Attributes
    ----------
    units
        The units' own records.
    """

    curve: FleetCurve
    units: Sample

    def predictive(
        self,
        items: Items,
        wanted: Wanted = "spread",
        *,
        apart: Ints | None = None,
        work: float = WORK,
        scenarios: int | None = None,
        exact: bool = False,
        smooth: bool = False,
    ) -> Predictive:
        """The items' hazards, as `Hazards` describes them. Expected values are the fit's own."""
        self._check(items)
        cohorts = Cohorts.of(items)
        if len(items) > EXACT_ITEMS and not exact:
            cohorts = Cohorts.binned(items, [], [], apart, 1)
        count = len(cohorts)
        runs = int(np.clip(work / count, FEWEST_SCENARIOS, _MOST_SCENARIOS) // FEWEST_SCENARIOS)
        size = (scenarios or runs * FEWEST_SCENARIOS) * (wanted == "spread")
        ones, weights = np.ones((size + 1, count, 1)), np.append(1.0, np.zeros(size))
        typical = None if cohorts.are_single else (np.ones(len(items)), np.ones(count))
        cause = Cause(ones, self.curve.with_scenarios(size), np.zeros(count, int), typical)
        return Predictive(
            items, cohorts.code, cohorts.as_items(), weights, (cause,), ones, is_marginal=True
        )

    def _check(self, items: Items) -> None:
        """Refuse items of which more is known than their age."""
        units = self.units
        reached = max_by(units.unit_codes, units.time, units.n_units)[items.unit]
        own = (units.by_unit(units.events)[items.unit] == 0) & (
            (items.age >= reached) | same_age(items.age, reached)
        )
        copies = items.count if units.weight_type == "count" else np.ones(len(items))
        if not own.all() or (units.unit is not None and sum_by(items.unit, copies, 0).max() > 1):
            raise Refusal(
                'The "product-limit" method predicts only the one lifetime of a unit that is still '
                "running, and not a further item of a unit",
                'use $method="auto"',
            )
