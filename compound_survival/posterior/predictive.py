"""The posterior of some items' cumulative hazards."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints, chunks
from compound_survival.posterior.scenarios import CERTAIN, Baselines
from compound_survival.sample import Items


class Atoms(NamedTuple):
    """Values of θ and their probabilities, each as scenarios × units × atoms."""

    theta: Floats
    chances: Floats


class Survival(NamedTuple):
    """−log of the chance of lasting, and its elasticity: how it answers to a change in hazard."""

    hazard: Floats
    elasticity: Floats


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
    typical
        A typical θ for each item and for each cohort, which shows how the two differ.
    """

    items: Items
    cohort: Ints
    cohorts: Items
    weights: Floats
    atoms: Atoms
    baselines: Baselines
    curve: Ints
    typical: tuple[Floats, Floats] | None

    @cached_property
    def _weighted(self) -> Floats:
        return self.atoms.chances * self.weights[:, None, None]

    def hazards(
        self, ahead: Floats, rows: Ints | None = None, *, aged: bool = True, central: bool = False
    ) -> Floats:
        """Some cohorts' hazard over a further time, or over so long from birth.

        The result is scenarios × cohorts × atoms, of the `central` scenario alone if so asked.
        """
        some = slice(None) if rows is None else rows
        start, theta = self.cohorts.age[some], self.atoms.theta[: 1 if central else None, some]
        if aged:
            return self.baselines.between(theta, start, start + ahead, self.curve[some])
        return self.baselines.between(theta, None, ahead, self.curve[some])

    def expect(self, values: Floats, rows: Ints | None = None) -> Floats:
        """The posterior mean of a table like that of `hazards`."""
        weights = self._weighted if rows is None else self._weighted[:, rows]
        return np.asarray(np.einsum("sck,sck->c", weights, values))

    def survival(self, ahead: Floats, rows: Ints | None = None, *, aged: bool = True) -> Survival:
        """Some cohorts' survival, averaged over the posterior."""
        rows = np.arange(len(self.cohorts)) if rows is None else rows
        failing, lasting, slope = np.empty((3, len(rows)))
        for part in chunks(len(rows), self.atoms.theta[:, 0].size, 2**16):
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
        assert self.typical is not None
        return self._central(self.typical[1], self.cohorts.age, ahead, self.curve, aged)

    def relative(self, ahead: Floats, own: Floats | None = None, *, aged: bool = True) -> Floats:
        """Each item's hazard over its cohort's, for the cohorts' times ahead or for their `own`."""
        if self.typical is None:
            return np.ones(len(self.items))
        own = ahead[self.cohort] if own is None else own
        hazard = self._central(self.typical[0], self.items.age, own, self.curve[self.cohort], aged)
        ratio = (hazard + TINY) / (self.typical_hazard(ahead, aged=aged) + TINY)[self.cohort]
        return np.asarray(np.minimum(ratio, 10.0))

    def item_hazards(
        self, ahead: Floats, own: Floats | None = None, *, aged: bool = True
    ) -> Floats:
        """−log of each item's chance of lasting, with the arguments of `relative`."""
        hazard, elasticity = self.survival(ahead, aged=aged)
        return hazard[self.cohort] * self.relative(ahead, own, aged=aged) ** elasticity[self.cohort]

    def _central(
        self, theta: Floats, age: Floats, ahead: Floats, curve: Ints, aged: bool
    ) -> Floats:
        hazard = np.empty(len(age))
        for part in chunks(len(age), 1, 2**16):
            start, stop = (age[part], age[part] + ahead[part]) if aged else (None, ahead[part])
            table = self.baselines.between(theta[None, part, None], start, stop, curve[part])
            hazard[part] = table.ravel()
        return hazard
