"""The posterior of some units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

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
    summing,
)
from compound_survival.families import Family
from compound_survival.posterior.cohorts import EXACT_ITEMS, RISK_STEP, Cohorts
from compound_survival.posterior.marginals import Marginals
from compound_survival.posterior.predictive import Atoms
from compound_survival.posterior.scenarios import Scenarios
from compound_survival.sample import Items

_VARIATION_STEP = 0.12  # Posteriors of one form agree to this in the log of their variation.


class Curves(NamedTuple):
    """Each item's curve; and each curve's stratum, and its position among units' own curves."""

    code: Ints
    strata: Ints
    own: Ints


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

    def locations(self, items: Items) -> Floats:
        """Each item's mean θ on the link scale, with its effects."""
        scenarios = self.scenarios
        effects = scenarios.model.effects(scenarios.places[0], items)
        return np.asarray(self.location[self.owners(items)] + effects)

    def curves(self, items: Items) -> Curves:
        """The distinct baseline curves of some items."""
        zeros = np.zeros(len(items), dtype=np.intp)
        strata = zeros if items.stratum is None else items.stratum
        own = zeros - 1 if self.own_curves is None else self.own_curves[self.owners(items)]
        code, count = compact(strata, own) if self.scenarios.model.random_effects else (zeros, 1)
        first = one_of_each(code, count)
        return Curves(code, strata[first], own[first])

    @cached_property
    def step(self) -> float:
        """The change on the link scale that multiplies a hazard by about e."""
        model = self.scenarios.model
        if self.family.link != "identity":
            return 1.0
        return model.fitted_family(self.scenarios.places[0]).shape_value or model.scale

    @cached_property
    def variations(self) -> Floats:
        """Each histogram's standard deviation, in such steps."""
        marginals = self.marginals
        scale = np.exp(marginals.centres) + TINY if self.family.link == "log" else self.step
        return np.asarray(np.sqrt(marginals.variances) / scale)

    def forms(self, items: Items, few: bool) -> Ints:
        """Each item's histogram, or one of a `few` that has all but the same form."""
        marginals = self.marginals
        own = marginals.code[self.owners(items)]
        if not few or len(marginals.centres) <= EXACT_ITEMS:
            return own
        variations = np.log(self.variations + 0.02) / _VARIATION_STEP
        centres = marginals.centres / (2 * RISK_STEP * self.step)
        code, count = compact(
            *(np.floor(v - np.median(v) + OFF_EDGE) for v in (centres, variations))
        )
        order, sizes = np.lexsort((marginals.centres, code)), np.bincount(code, minlength=count)
        return np.asarray(order[np.cumsum(sizes) - sizes // 2 - 1][code][own])

    def atoms(self, forms: Ints, size: int, pairs: int) -> Atoms:
        """Some histograms' atoms, in the central scenario and the next `size`."""
        classes, row = np.unique(forms, return_inverse=True)
        return Atoms(*(table[:, row] for table in self._atoms(classes, size, pairs)))

    def _atoms(self, classes: Ints, size: int, pairs: int) -> Atoms:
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

    def moved(self, theta: Floats, moves: Floats) -> Floats:
        """Atoms after their `moves`."""
        if self.family.link == "log":
            return theta * np.exp(np.minimum(moves, 600.0))[..., None]
        return self.family.from_link(self.family.to_link(theta) + moves[..., None])

    def moves(
        self, cohorts: Cohorts, averages: Items, location: Floats, forms: Ints, size: int
    ) -> tuple[Floats, tuple[Floats, Floats] | None]:
        """How far each cohort's θ lies from its form's, as scenarios × cohorts on the link scale.

        Also gives `Cause.typical`.
        """
        items, cohort, share = cohorts.items, cohorts.code, cohorts.share
        scenarios, model, count = self.scenarios, self.scenarios.model, len(cohorts)
        draws, draw = np.unique(scenarios.draw[: size + 1], return_inverse=True)
        # Rates are averaged as they are, since expected failures go with their sum.
        forth, back = (np.exp, np.log) if self.family.link == "log" else (np.positive, np.positive)
        middle = cohorts.mean(location)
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
            totals = cohorts.mean(forth(departure))[:, None]
            if self.shifts is not None:
                totals = totals + self.shifts[self.owners(averages)][:, draws]
        moves = (back(totals) + middle[:, None]).T[draw if totals.shape[1] > 1 else 0 * draw]
        along = model.effects(scenarios.places - scenarios.places[0], averages, offsets=False)
        if isinstance(along, np.ndarray):
            moves += along.T[scenarios.place[: size + 1]]
        moves -= self.marginals.centres[forms]
        each = self.family.from_link(own)
        return moves, None if cohorts.are_single else (each, cohorts.mean(each))
