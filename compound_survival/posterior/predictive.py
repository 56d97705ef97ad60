"""The posterior of some items' cumulative hazards."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints, chunks
from compound_survival.posterior.scenarios import CERTAIN, Baselines
from compound_survival.sample import Items

WORK = 1_000_000
"""Scenarios × cohorts × atoms, unless the least of each that will do come to more."""
_MOST_RATIO = 10.0  # Of an item's hazard to its cohort's, which may be all but zero.

Wanted: TypeAlias = Literal["spread", "mean", "central"]


class Atoms(NamedTuple):
    """Values of θ and their probabilities, each as scenarios × units × atoms."""

    theta: Floats
    chances: Floats


class Survival(NamedTuple):
    """−log of the chance of lasting, and its elasticity: how it answers to a change in hazard."""

    hazard: Floats
    elasticity: Floats


@dataclass(frozen=True, eq=False)
class Cause:
    """One way in which the cohorts can fail.

    Attributes
    ----------
    theta
        Scenarios × cohorts × atoms.
    curve
        Each cohort's position among the curves of the baselines.
    typical
        A typical θ for each item and for each cohort, which shows how the two differ. None where
        each item is its own cohort.
    worth
        What such a failure adds to a count, or to a cost.
    """

    theta: Floats
    baselines: Baselines
    curve: Ints
    typical: tuple[Floats, Floats] | None
    worth: float = 1.0


@dataclass(frozen=True, eq=False)
class Predictive:
    """Items in cohorts of like age and risk, each cohort with a few atoms of θ in each scenario.

    Cohorts of one unit have their atoms in step. Where items are few, each is its own cohort.

    Attributes
    ----------
    cohort, cohorts
        Each item's cohort, and the cohorts' average items.
    weights
        Each scenario's weight in an expected value. Intervals come from all but the first.
    causes
        Their hazards add. All but the last share their atoms, each of which is paired with each
        of the last one's.
    chances
        Scenarios × cohorts × atoms: the probabilities of those pairs, or of a lone cause's atoms.
    thinned
        Whether scenarios were left out, to save work.
    has_own_curves
        Whether some units have a curve of their own.
    never_fails
        The chance that each item's rate is zero.
    batch, row_dispersion, row_exposure
        As in `Posterior`, but for each item.
    is_marginal
        Whether the hazard is the fleet's, with no model behind it. It then ends at an item's first
        failure, and is known only at the ages seen.
    """

    items: Items
    cohort: Ints
    cohorts: Items
    weights: Floats
    causes: tuple[Cause, ...]
    chances: Floats
    thinned: bool = False
    has_own_curves: bool = False
    never_fails: Floats | float = 0.0
    batch: float = 1.0
    row_dispersion: float = 0.0
    row_exposure: Floats | None = None
    is_marginal: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether each item is its own cohort."""
        return self.causes[0].typical is None

    @property
    def counts_all(self) -> bool:
        """Whether every failure counts as 1."""
        return all(cause.worth == 1 for cause in self.causes)

    @cached_property
    def _weighted(self) -> Floats:
        return self.chances * self.weights[:, None, None]

    def hazards(
        self, ahead: Floats, rows: Ints | None = None, *, aged: bool = True, central: bool = False
    ) -> Floats:
        """Some cohorts' hazard over a further time, or over so long from birth.

        The result is scenarios × cohorts × atoms, of the `central` scenario alone if so asked.
        """
        return _joined(self._by_cause(ahead, rows, aged, central))

    def worth_hazards(self, ahead: Floats, *, aged: bool = True) -> list[Floats]:
        """The same with each cause's hazard times its worth to the powers 0, 1 and 2."""
        pairs = list(zip(self.causes, self._by_cause(ahead, None, aged, False), strict=True))
        return [_joined([cause.worth**power * own for cause, own in pairs]) for power in range(3)]

    def _by_cause(
        self, ahead: Floats, rows: Ints | None, aged: bool, central: bool
    ) -> list[Floats]:
        some, scenarios = slice(None) if rows is None else rows, slice(1 if central else None)
        start = self.cohorts.age[some]
        since, until = (start, start + ahead) if aged else (None, ahead)
        return [
            cause.baselines.between(cause.theta[scenarios, some], since, until, cause.curve[some])
            for cause in self.causes
        ]

    def expect(self, values: Floats, rows: Ints | None = None) -> Floats:
        """The posterior mean of a table like that of `hazards`."""
        weights = self._weighted if rows is None else self._weighted[:, rows]
        return np.asarray(np.einsum("sck,sck->c", weights, values))

    def survival(self, ahead: Floats, rows: Ints | None = None, *, aged: bool = True) -> Survival:
        """Some cohorts' survival, averaged over the posterior."""
        rows = np.arange(len(self.cohorts)) if rows is None else rows
        failing, lasting, slope = np.empty((3, len(rows)))
        for part in chunks(len(rows), self.chances[:, 0].size, 2**16):
            hazards = np.minimum(self.hazards(ahead[part], rows[part], aged=aged), CERTAIN)
            weights, lost = self._weighted[:, rows[part]], np.expm1(-hazards)
            failing[part] = -np.einsum("sck,sck->c", weights, lost)
            weights *= np.add(lost, 1, out=lost)
            lasting[part] = np.einsum("sck->c", weights)
            slope[part] = np.einsum("sck,sck->c", weights, hazards)
        hazard = np.log1p(failing / np.maximum(lasting, 1e-17))
        return Survival(hazard, np.minimum((slope + TINY) / (lasting * hazard + TINY), 1.0))

    def typical_hazard(self, ahead: Floats, *, aged: bool = True) -> Floats:
        """Each cohort's hazard in the central scenario, at a typical θ."""
        return self._central(ahead, aged, worth=False, of_items=False)

    def relative(
        self, ahead: Floats, own: Floats | None = None, *, aged: bool = True, worth: bool = False
    ) -> Floats:
        """Each item's hazard over its cohort's, for the cohorts' times ahead or for their `own`.

        The causes may count by their `worth`.
        """
        if self.is_exact:
            return np.ones(len(self.items))
        hazard = self._central(ahead[self.cohort] if own is None else own, aged, worth, True)
        ratio = (hazard + TINY) / (self._central(ahead, aged, worth, False) + TINY)[self.cohort]
        return np.asarray(np.minimum(ratio, _MOST_RATIO))

    def item_hazards(
        self, ahead: Floats, own: Floats | None = None, *, aged: bool = True
    ) -> Floats:
        """−log of each item's chance of lasting, with the arguments of `relative`."""
        hazard, elasticity = self.survival(ahead, aged=aged)
        return hazard[self.cohort] * self.relative(ahead, own, aged=aged) ** elasticity[self.cohort]

    def _central(self, ahead: Floats, aged: bool, worth: bool, of_items: bool) -> Floats:
        age = (self.items if of_items else self.cohorts).age
        hazard = np.zeros(len(age))
        for cause in self.causes:
            assert cause.typical is not None
            theta = cause.typical[not of_items]
            curve = cause.curve[self.cohort] if of_items else cause.curve
            for part in chunks(len(age), 1, 2**16) if cause.worth or not worth else []:
                start, stop = (age[part], age[part] + ahead[part]) if aged else (None, ahead[part])
                table = cause.baselines.between(theta[None, part, None], start, stop, curve[part])
                hazard[part] += table.ravel() * (cause.worth if worth else 1.0)
        return hazard


def _joined(tables: list[Floats]) -> Floats:
    """The sum of the causes' tables, at each pair of atoms."""
    *others, last = tables
    if not others:
        return last
    return np.reshape(sum(others)[..., None] + last[..., None, :], (*last.shape[:2], -1))  # type: ignore[index]


class Hazards(Protocol):
    """What a prediction needs of a fit."""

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
        """The posterior of some items' hazards.

        Parameters
        ----------
        wanted
            Whether intervals are wanted, or only expected values, or only a central scenario.
        apart
            Codes from zero of sets of items, such as units, whose own uncertainty is wanted.
        work, scenarios
            A budget for scenarios × cohorts × atoms, and the number of scenarios if that is fixed.
        exact, smooth
            Whether each item must be its own cohort, and whether tail probabilities are wanted,
            which need more atoms than moments do.
        """
