"""The age at which to replace an item, for the least cost in the long run.

An item that is replaced at age T or at failure costs (planned × S(T) + failure × F(T)) / ∫₀ᵀ S for
each unit of time. One whose failures are repaired until then costs (planned + failure × H(T)) / T.
They are known as age replacement, and periodic replacement with minimal repair.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from compound_survival.arrays import TINY, Bools, Floats, Ints
from compound_survival.posterior import Predictive
from compound_survival.prediction import curves
from compound_survival.prediction.ages import BEYOND, Mesh

_LEAST_SAVING = 1e-3  # Less is within the error of the integrals, and worth nobody's trouble.
_DOUBT = 0.1
"""A saving that rests on ages past the data must hold in all but this share of the scenarios. A
few in which the hazard soars out there would otherwise show one for any fleet."""
_SPENT = 20.0
"""Where each replacement is a new unit, the long run ends at the age by which most units have met
this hazard. In an endless one, any rare unit that never fails would come, and end all cost."""
_KEPT = 2.0
"""Repairs for ever have no finite cost rate under wear-out, so a replacement is set against keeping
the machine so many times as long, or to the oldest age seen if that is more."""


class Policy(NamedTuple):
    """The columns of `Results.replacement_age`."""

    age: Floats
    cost_rate: Floats
    run_to_failure: Floats
    saving: Floats
    beyond_data: Bools


@dataclass(frozen=True, eq=False)
class Replacement:
    """A question about the cohorts of a predictive, whose causes' worths are their costs.

    Attributes
    ----------
    repaired
        Whether a failure leaves the item as it was, and not replaced.
    new_units
        Whether each replacement is a new unit, with a θ of its own.
    """

    predictive: Predictive
    mesh: Mesh
    planned: float
    failure: float
    repaired: bool
    new_units: bool

    def of_items(self, oldest: Floats) -> Policy:
        """The best policy for each item."""
        predictive, reach = self.predictive, np.empty(len(self.predictive.cohorts))
        reach[predictive.cohort] = oldest
        own = self._best(self._costs(reach), reach)
        places = np.log(np.where(np.isinf(own.age), np.minimum(reach, self.mesh.ages[-1]), own.age))
        longer = np.exp(curves.stretches(predictive, self.mesh, places))
        age, cost, baseline, saving, beyond = Policy._make(v[predictive.cohort] for v in own)
        return Policy(age * longer, cost / longer, baseline / longer, saving, beyond)

    def of_sets(self, sets: Ints, oldest: Floats) -> Policy:
        """The best policy for each set, all of whose items get one age."""
        predictive, reach = self.predictive, np.empty(len(self.predictive.cohorts))
        reach[predictive.cohort] = oldest[sets]
        counts = predictive.items.count + TINY
        shares = counts / np.bincount(sets, counts)[sets]
        tally = sparse.csr_array((shares, (sets, predictive.cohort)), (len(oldest), len(reach)))
        return self._best(np.array([tally @ table for table in self._costs(reach)]), oldest)

    def _costs(self, oldest: Floats) -> Floats:
        """Cohorts × ages of three things: the mean cost rate, that without a plan, a low gain."""
        predictive, ages, found = self.predictive, self.mesh.ages, []
        counted = np.flatnonzero(predictive.weights)
        for run in curves.in_runs(predictive, len(ages)):
            hazards = np.minimum(curves.atom_hazards(predictive, run, ages)[counted], 1e100)
            chances = predictive.chances[:, run][counted]
            if self.repaired:
                hazards = chances[:, :, None] @ hazards
            elif self.new_units:
                spent = chances[:, :, None] @ (hazards > _SPENT) > 0.5
                hazards = curves.averaged(hazards, chances)[:, :, None]
            rates = self._rates(hazards, self._prices(run)[:, None])
            if self.new_units and not self.repaired:
                last = np.minimum((~spent).sum(axis=-1, keepdims=True), len(ages) - 1)
                rates = np.take_along_axis(rates, np.minimum(np.arange(len(ages)), last), -1)
            rates = (rates if hazards.shape[2] == 1 else chances[:, :, None] @ rates)[:, :, 0]
            baseline = self._kept(rates, oldest[run]) if self.repaired else rates[..., -1:]
            mean = rates.mean(axis=0)
            gain = np.quantile(baseline - rates, _DOUBT, axis=0)
            found.append([mean, np.broadcast_to(baseline.mean(axis=0), mean.shape), gain])
        return np.concatenate(found, axis=1)

    def _rates(self, hazards: Floats, prices: Floats) -> Floats:
        """The cost rate of replacing at each age. The last is that of never doing so."""
        failures = hazards if self.repaired else -np.expm1(-hazards)
        if prices.shape[-1] == 1:
            spent = failures * prices
        else:
            spent = np.cumsum(np.diff(failures, prepend=0.0) * prices, axis=-1)
        if self.repaired:
            return np.asarray((self.planned + spent) / self.mesh.ages)
        return np.asarray(
            (self.planned * (1 - failures) + spent) / (self.mesh.time_in_service(hazards) + 1e-100)
        )

    def _prices(self, cohorts: Ints) -> Floats:
        """Some cohorts × ages: the mean cost of a failure there, by the causes' shares."""
        predictive, ages = self.predictive, self.mesh.ages
        if predictive.counts_all:
            return np.full((len(cohorts), 1), self.failure)
        rises, item = [], cohorts.repeat(len(ages))
        for cause in predictive.causes:
            theta = cause.theta[:1, cohorts]
            chances = predictive.chances[:1, cohorts]
            chances = chances.reshape(1, len(cohorts), -1, predictive.causes[-1].theta.shape[-1])
            mean = np.vecdot(theta, chances.sum(axis=2 if cause is predictive.causes[-1] else 3))
            own = cause.baselines.between(
                mean.repeat(len(ages), axis=1)[..., None],
                None,
                np.tile(ages, len(cohorts)),
                cause.curve[item],
            )
            rises.append(np.maximum(np.diff(own.reshape(len(cohorts), -1), prepend=0.0), TINY))
        worths = [cause.worth for cause in predictive.causes]
        return np.asarray(self.failure * np.tensordot(worths, rises, 1) / np.sum(rises, axis=0))

    def _kept(self, rates: Floats, oldest: Floats) -> Floats:
        """The cost rates of keeping a repaired machine much longer than each age."""
        places = self.mesh.places
        later = np.maximum(places + np.log(_KEPT), np.log(oldest)[:, None])
        place = np.interp(later, places, np.arange(len(places)))[None]
        low, high = (
            np.take_along_axis(rates, end(place).astype(np.intp), -1) for end in (np.floor, np.ceil)
        )
        return np.asarray(low * (high / low) ** (place % 1))

    def _best(self, costs: Floats, oldest: Floats) -> Policy:
        """The least of each row's cost rates, by a parabola in logs through the three lowest."""
        rates, baselines, gains = costs
        places, rows = self.mesh.places, np.arange(len(rates))
        best = np.clip(rates.argmin(axis=1), 1, len(places) - 2)
        near = best + np.arange(-1, 2)[:, None]
        (x0, x1, x2), (y0, y1, y2) = places[near], np.log(rates[rows, near] + TINY)
        slope = (y1 - y0) / (x1 - x0)
        bend = np.maximum(((y2 - y1) / (x2 - x1) - slope) / (x2 - x0), 1e-12)
        x = np.clip((x0 + x1 - slope / bend) / 2, x0, x2)
        age, cost = np.exp(x), np.exp(y0 + (x - x0) * (slope + bend * (x - x1)))
        baseline, beyond = baselines[rows, best], (1 - BEYOND) * age > oldest
        pays = (cost < (1 - _LEAST_SAVING) * baseline) & (best < len(places) - 2)
        pays &= (gains[rows, best] > 0) | ~(beyond | self.repaired)
        if self.repaired:  # Without a plan, only the repairs cost anything.
            last = np.minimum(np.searchsorted(self.mesh.ages, oldest * (1 - 1e-9)), len(places) - 1)
            repairs = rates[rows, last] - self.planned / self.mesh.ages[last]
            baseline = np.where(pays, baseline, repairs)
        cost = np.where(pays, cost, baseline)
        saving = 1 - (cost + TINY) / (baseline + TINY)
        return Policy(np.where(pays, age, np.inf), cost, baseline, saving, beyond & pays)
