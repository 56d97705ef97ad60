"""The posterior of some units."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
from scipy import sparse

from compound_survival.arrays import (
    OFF_EDGE,
    TINY,
    Floats,
    Ints,
    chunks,
    compact,
    one_of_each,
    sum_by,
    summing,
)
from compound_survival.families import Family
from compound_survival.posterior.marginals import Marginals
from compound_survival.posterior.predictive import Atoms, Predictive
from compound_survival.posterior.scenarios import FEWEST_SCENARIOS, Scenarios
from compound_survival.sample import Items

EXACT_ITEMS = 300
"""So many items are each their own cohort."""
WORK = 1_000_000
"""Scenarios × cohorts × atoms, unless the least of each that will do come to more."""
_MOST_PAIRS = 16
_COHORTS, _COHORTS_A_CURVE = 2500, 8
_APART = 5000  # Up to so many sets of items are kept out of each other's cohorts, if asked.
# A cohort spans at first a 48th of the ages, an 8th in log age, and these in θ and its variation.
_EVEN_AGES, _LOG_AGES, _RISK_STEP, _VARIATION_STEP = 48, 8, 0.12, 0.12


class Conditionals(Protocol):
    """The posterior of θ in each scenario, for each of the marginals' histograms."""

    def atoms(self, classes: Ints, scenarios: int, pairs: int) -> Atoms:
        """Some of them, in the leading scenarios, as about so many pairs of atoms."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Units that are independent in each scenario. Arrays are by owner, which equal units share.

    Attributes
    ----------
    marginals, uncertain, intervals
        The units' parameters: for estimates and ranks; for probabilities, with the uncertainty of
        the fit, which the first lacks unless it is `averaged`; and under widened priors.
    central, drawn
        θ in the central scenario, and in the others at their places.
    location, shifts
        The mean of θ on the link scale, and owners × draws: how the scenarios' errors move it.
    own_curves
        The position among those that have a curve of their own, or −1.
    batch, row_dispersion, row_exposure
        A count of mean m, over an exposure like that of the owner's rows, has the variance
        `batch` × m + `row_dispersion` × m².
    """

    scenarios: Scenarios
    marginals: Marginals
    uncertain: Marginals
    intervals: Marginals
    averaged: bool
    central: Conditionals
    drawn: Conditionals
    location: Floats
    shifts: Floats | None
    own_curves: Ints | None
    never_fails: Floats
    batch: float
    row_dispersion: float
    row_exposure: Floats | None

    @property
    def family(self) -> Family:
        """The family whose link scale θ is on."""
        return self.marginals.family

    def owners(self, items: Items) -> Ints:
        """Each item's place in the arrays."""
        return self.marginals.owner[items.unit]

    def predictive(
        self,
        items: Items,
        wanted: Literal["spread", "mean", "central"] = "spread",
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
        model, family, owner = self.scenarios.model, self.family, self.owners(items)
        location = self.location[owner] + model.effects(self.scenarios.places[0], items)
        zeros = np.zeros(len(items), dtype=np.intp)
        strata = zeros if items.stratum is None else items.stratum
        own = zeros - 1 if self.own_curves is None else self.own_curves[owner]
        curve, curves = compact(strata, own) if model.random_effects else (zeros, 1)
        cohort: Ints = np.arange(len(items))
        form, count = self.marginals.code[owner], len(items)
        if len(items) > EXACT_ITEMS and not exact:
            form = self._forms()[form]
            cohort, count = self._cohorts(items, location, [curve, form], apart, curves)
        example, share = one_of_each(cohort, count), items.count + 1e-12
        share /= sum_by(cohort, share, count)[cohort]
        cohorts = replace(
            items.take(example),
            age=sum_by(cohort, share * items.age, count),
            count=sum_by(cohort, items.count, count),
            limit=None if items.limit is None else sum_by(cohort, share * items.limit, count),
        )

        classes, row = np.unique(form[example], return_inverse=True)
        drawn = wanted == "spread" or (wanted == "mean" and not self.scenarios.plug_in)
        pairs = int(np.clip(2 + 8 * self._variations()[classes].max(), 2, _MOST_PAIRS))
        room = work / (2 * count)
        fit = 2 ** np.floor(np.log2(room / min(pairs, 4)))
        fit = np.clip(fit, FEWEST_SCENARIOS, len(self.scenarios))
        size = (scenarios or int(fit)) * drawn
        pairs = int(np.clip(room / (size + 1), min(pairs, 3), pairs if count > 16 else _MOST_PAIRS))
        theta, chances = (
            part[:, row] for part in self._atoms(classes, size, max(pairs, 8 * smooth))
        )

        moves, own_location = self._moves(items, location, cohort, share, cohorts, size)
        moves -= self.marginals.centres[classes][row]
        if family.link == "log":
            theta *= np.exp(np.minimum(moves, 600.0))[..., None]
        else:
            theta = family.from_link(family.to_link(theta) + moves[..., None])
        weights = np.append(1.0, np.zeros(size))
        if size and not self.scenarios.plug_in:
            weights = (1 - weights) / size
        typical = None
        if count < len(items):
            each = family.from_link(own_location)
            typical = each, sum_by(cohort, share * each, count)
        first = one_of_each(curve, curves)
        baselines = self.scenarios.baselines(size, strata[first], own[first])
        atoms = Atoms(theta, chances)
        return Predictive(
            items, cohort, cohorts, weights, atoms, baselines, curve[example], typical
        )

    def _step(self) -> float:
        """The change on the link scale that multiplies a hazard by about e."""
        model = self.scenarios.model
        if self.family.link != "identity":
            return 1.0
        return model.fitted_family(self.scenarios.places[0]).shape_value or model.scale

    def _variations(self) -> Floats:
        """Each histogram's standard deviation, in such steps."""
        marginals = self.marginals
        scale = np.exp(marginals.centres) + TINY if self.family.link == "log" else self._step()
        return np.asarray(np.sqrt(marginals.variances) / scale)

    def _forms(self) -> Ints:
        """For each histogram, one of a few that has all but the same form."""
        marginals = self.marginals
        if len(marginals.centres) <= EXACT_ITEMS:
            return np.arange(len(marginals.centres))
        variations = np.log(self._variations() + 0.02) / _VARIATION_STEP
        centres = marginals.centres / (2 * _RISK_STEP * self._step())
        code, count = compact(
            *(np.floor(v - np.median(v) + OFF_EDGE) for v in (centres, variations))
        )
        order, sizes = np.lexsort((marginals.centres, code)), np.bincount(code, minlength=count)
        return np.asarray(order[np.cumsum(sizes) - sizes // 2 - 1][code])

    def _cohorts(
        self, items: Items, location: Floats, keys: list[Ints], apart: Ints | None, curves: int
    ) -> tuple[Ints, int]:
        """Each item's cohort, as fine as their number allows."""
        sets = curves
        if apart is not None and apart.max() < _APART:
            keys, sets = [*keys, apart], max(curves, int(apart.max()) + 1)
        axes = [_age_scale(items.age)]
        if items.limit is not None:
            keys = [*keys, (items.limit > items.age).astype(np.intp)]
            if items.limit.min() < items.limit.max():
                room = np.maximum(items.limit - items.age, 0.0)
                axes.append(_age_scale(np.minimum(room, 4 * np.ptp(items.age) or np.median(room))))
        fixed = compact(*keys)[0]
        risk = (location - np.median(location[:: len(location) // 1000 + 1])) / (
            _RISK_STEP * self._step()
        )
        fineness, most = 1.0, max(_COHORTS, _COHORTS_A_CURVE * sets)
        while True:
            bins = [np.floor(axis * fineness + OFF_EDGE) for axis in axes]
            cohort, count = compact(fixed, *bins, np.floor(risk * fineness**0.6 + OFF_EDGE))
            if count <= most or fineness < 0.1:
                return cohort, count
            fineness *= np.clip((most / count) ** 0.7, 0.09 / fineness, 0.7)

    def _atoms(self, classes: Ints, size: int, pairs: int) -> Atoms:
        """The atoms in the central scenario and the next `size`."""
        central = self.central.atoms(classes, 1, pairs)
        if not size:
            return central
        theta, chances = self.drawn.atoms(classes, size, pairs)
        theta, chances = (v[np.arange(size) % len(v)] for v in (theta, chances))
        if self.averaged:  # A few of the priors have a slightly different mean from all.
            family, means = self.family, np.vecdot(theta, chances).mean(axis=0)
            error = self.marginals.centres[classes] - family.to_link(np.where(means, means, TINY))
            if family.link != "logit":
                theta = (
                    theta * np.exp(error)[:, None]
                    if family.link == "log"
                    else theta + error[:, None]
                )
        width = max(theta.shape[-1], central.theta.shape[-1])

        def padded(table: Floats, mode: Literal["edge", "constant"]) -> Floats:
            return np.pad(table, [(0, 0), (0, 0), (0, width - table.shape[-1])], mode)

        return Atoms(
            np.concatenate([padded(central.theta, "edge"), padded(theta, "edge")]),
            np.concatenate([padded(central.chances, "constant"), padded(chances, "constant")]),
        )

    def _moves(
        self, items: Items, location: Floats, cohort: Ints, share: Floats, cohorts: Items, size: int
    ) -> tuple[Floats, Floats]:
        """Each cohort's mean θ on the link scale in each scenario, and each item's overall."""
        scenarios, model, count = self.scenarios, self.scenarios.model, len(cohorts)
        draws, draw = np.unique(scenarios.draw[: size + 1], return_inverse=True)
        # Rates are averaged as they are, since expected failures go with their sum.
        forth, back = (np.exp, np.log) if self.family.link == "log" else (np.positive, np.positive)
        middle = sum_by(cohort, share * location, count)
        departure, own, owner = location - middle[cohort], location, self.owners(items)
        if self.shifts is not None and model.has_effects:
            totals, own = np.zeros((count, len(draws))), np.empty(len(items))
            point = np.ones(1) if scenarios.plug_in or not size else np.bincount(draw[1:]) / size
            for rows in chunks(len(items), len(draws), 2**19):
                moved = scenarios.effect_errors(items.take(rows), draws)
                moved = moved + self.shifts[owner[rows]][:, draws] + departure[rows, None]
                moved = forth(np.clip(moved, -600, 600) if forth is np.exp else moved)
                totals += summing(cohort[rows], count, share[rows]) @ moved
                own[rows] = back(moved[:, : len(point)] @ point) + middle[cohort[rows]]
        elif self.shifts is not None and self.family.link == "log":
            tally = sparse.csr_array(
                (share * forth(departure), (cohort, owner)), (count, len(self.shifts))
            )
            used = np.unique(tally.indices) if len(items) < len(self.shifts) / 4 else slice(None)
            totals = tally[:, used] @ np.exp(self.shifts[used][:, draws])
        else:
            totals = sum_by(cohort, share * forth(departure), count)[:, None]
            if self.shifts is not None:
                totals = totals + self.shifts[self.owners(cohorts)][:, draws]
        moves = (back(totals) + middle[:, None]).T[draw if totals.shape[1] > 1 else 0 * draw]
        along = model.effects(scenarios.places - scenarios.places[0], cohorts, offsets=False)
        if isinstance(along, np.ndarray):
            moves += along.T[scenarios.place[: size + 1]]
        return moves, own


def _age_scale(ages: Floats) -> Floats:
    """A scale on which ages a step apart are close both in proportion and in absolute terms."""
    shares = (ages - min(ages.min(), 0.0)) / (np.ptp(ages) + max(ages.min(), 0.0) or 1.0)
    return np.asarray(_EVEN_AGES * shares + _LOG_AGES * np.log(shares + 1e-4))
