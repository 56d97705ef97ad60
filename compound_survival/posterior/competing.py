"""Independent causes of failure, whose hazards add. A fit without modes has one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints, compact, one_of_each, sum_by
from compound_survival.posterior.cohorts import EXACT_ITEMS, Cohorts
from compound_survival.posterior.posterior import Posterior
from compound_survival.posterior.predictive import WORK, Atoms, Cause, Predictive, Wanted
from compound_survival.posterior.scenarios import FEWEST_SCENARIOS
from compound_survival.sample import Items

_MOST_PAIRS = 16  # Of atoms. The wider a posterior, the more it gets.
_SMOOTH_PAIRS = 8  # The fewest where tail probabilities are wanted.
_FEW_COHORTS = 16  # Up to so many get all the pairs that the budget allows.
_JOINT_ATOMS = 8  # For all causes but the chief one. Each merging loses about 5% of their variance.
_MOST_FORMS = 1000  # Of the causes' posteriors together. Past that, the lesser causes' are ignored.
_FINE_CAUSES = 3  # Cohorts tell apart the risks of so many causes, and of the others only the sum.


@dataclass(frozen=True, eq=False)
class Competing:
    """The posteriors of some causes, for the same units.

    Attributes
    ----------
    shares
        Each cause's share of the failures seen, by which it gets more or less of the work.
    worths
        What a failure of each cause counts for. Zero still ends a life, and a cause that is NaN
        has been designed out.
    """

    causes: tuple[Posterior, ...]
    shares: tuple[float, ...] = (1.0,)
    worths: tuple[float, ...] = (1.0,)

    def weighing(self, worths: Floats) -> Self:
        """The same causes with other worths."""
        return replace(self, worths=tuple(map(float, worths)))

    def without_shocks(self) -> Self:
        """The same causes without the doubt about the next period's calendar."""
        causes = (replace(own, scenarios=own.scenarios.without_shocks()) for own in self.causes)
        return replace(self, causes=tuple(causes))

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
        """The posterior of some items' hazards, as `Hazards` describes it."""
        worths = np.array(self.worths)
        stakes = np.array(self.shares) * (worths + 1e-3 * np.nanmax(worths) + TINY)
        places = [k for k in np.argsort(stakes, kind="stable") if not np.isnan(stakes[k])]
        causes, stakes = [self.causes[k] for k in places], stakes[places] / np.nanmax(stakes)
        binned = len(items) > EXACT_ITEMS and not exact
        locations = [cause.locations(items) for cause in causes]
        forms = [cause.forms(items, binned) for cause in causes]
        curves = [cause.curves(items) for cause in causes]
        cohorts = Cohorts.of(items)
        if binned:
            risks = [own / cause.step for cause, own in zip(causes, locations, strict=True)]
            curve, count = compact(*(own.code for own in curves))
            cohorts = Cohorts.binned(
                items, [curve, _together(forms)], _axes(risks, stakes), apart, count
            )
        forms = [own[cohorts.example] for own in forms]
        row, count = compact(*forms)
        classes = [own[one_of_each(row, count)] for own in forms]

        plug_in = all(cause.scenarios.plug_in for cause in causes)
        most, averages = len(causes[0].scenarios), cohorts.as_items()
        spread = max(
            cause.variations[own].max() for cause, own in zip(causes, classes, strict=True)
        )
        pairs = int(np.clip(2 + 8 * spread, 2, _MOST_PAIRS))
        room = work / (2 * len(cohorts) * (_JOINT_ATOMS if len(causes) > 1 else 1))
        fit = int(np.clip(2 ** np.floor(np.log2(room / min(pairs, 4))), FEWEST_SCENARIOS, most))
        size = (scenarios or fit) * (wanted == "spread" or (wanted == "mean" and not plug_in))
        limit = pairs if len(cohorts) > _FEW_COHORTS else _MOST_PAIRS
        least = min(pairs, 2 if len(causes) > 1 and pairs < 6 else 3)
        pairs = max(int(np.clip(room / (size + 1), least, limit)), _SMOOTH_PAIRS * smooth)

        orders = [_order(place, size) for place in places]
        atoms = [
            Atoms(*(table[order] for table in cause.atoms(own, size, pairs)))
            for cause, own, order in zip(causes, classes, orders, strict=True)
        ]
        thetas, chances = _joint(
            atoms, [own / _scale(c) for own, c in zip(stakes, causes, strict=True)]
        )
        found = []
        for k, cause in enumerate(causes):
            moves, typical = cause.moves(cohorts, averages, locations[k], forms[k], size)
            theta = cause.moved(thetas[k][:, row], moves[orders[k]])
            baselines = cause.scenarios.baselines(np.arange(size + 1)[orders[k]], *curves[k][1:])
            curve = curves[k].code[cohorts.example]
            found.append(Cause(theta, baselines, curve, typical, self.worths[places[k]]))
        weights = np.append(1.0, np.zeros(size))
        if size and not plug_in:
            weights = (1 - weights) / size
        chief, never = causes[-1], 1.0
        for cause in causes:
            never = never * cause.never_fails[cause.owners(items)]
        return Predictive(
            *(items, cohorts.code, averages, weights, tuple(found), chances[:, row]),
            thinned=not plug_in and size < most,
            has_own_curves=any(cause.own_curves is not None for cause in causes),
            never_fails=never,
            batch=float(np.average([cause.batch for cause in causes], weights=stakes)),
            row_dispersion=chief.row_dispersion,
            row_exposure=None
            if chief.row_exposure is None
            else chief.row_exposure[chief.owners(items)],
        )


def _scale(cause: Posterior) -> float:
    """The change in θ that adds about as much again to a typical unit's hazard."""
    return float(np.exp(cause.location).mean() + TINY) if cause.family.link == "log" else cause.step


def _together(forms: list[Ints]) -> Ints:
    """A code for the forms of the last causes' posteriors: of as many causes as stay few."""
    code = forms[-1]
    for own in forms[-2::-1]:
        both, count = compact(code, own)
        if count > _MOST_FORMS:
            break
        code = both
    return code


def _axes(risks: list[Floats], stakes: Floats) -> list[Floats]:
    """The causes' log hazards, each shrunk as far as an error in it matters less."""
    axes = [risk * stake**0.5 for risk, stake in zip(risks, stakes, strict=True)]
    lesser, chief = axes[:-_FINE_CAUSES], axes[-_FINE_CAUSES:]
    return [*chief, np.sum(lesser, axis=0) / len(lesser) ** 0.5] if lesser else chief


def _order(place: int, size: int) -> Ints | slice:
    """An order of the scenarios for a cause. All were drawn alike, and would err together."""
    if not place:
        return slice(None)
    shuffle = np.random.default_rng(place).permutation(FEWEST_SCENARIOS)
    runs = np.arange(1, size + 1).reshape(-1, FEWEST_SCENARIOS)
    return np.append(0, runs[:, shuffle])


def _joint(atoms: list[Atoms], stakes: list[float]) -> tuple[list[Floats], Floats]:
    """The causes' atoms and their chances, in the form that `Predictive` holds them."""
    thetas, chances = [atoms[0].theta], atoms[0].chances
    for position, (theta, own) in enumerate(atoms[1:], 2):
        width, before = own.shape[-1], chances.shape[-1]
        chances = np.reshape(chances[..., None] * own[..., None, :], (*own.shape[:2], -1))
        if position == len(atoms):
            return [*thetas, theta], chances
        thetas = [*(table.repeat(width, axis=-1) for table in thetas), np.tile(theta, before)]
        thetas, chances = _merged(thetas, chances, stakes[:position])
    return thetas, chances


def _merged(
    thetas: list[Floats], chances: Floats, stakes: list[float]
) -> tuple[list[Floats], Floats]:
    """Fewer atoms, each the mean of a run of those whose causes have much the same sum."""
    order = np.argsort(np.tensordot(stakes, thetas, 1), axis=-1)
    # Runs that are equal in the root of the mass keep a rare, high rate apart from the bulk.
    measure = np.sqrt(np.take_along_axis(chances, order, -1))
    middles = (measure.cumsum(axis=-1) - measure / 2) / (measure.sum(axis=-1, keepdims=True) + TINY)
    run, shape = np.empty_like(order), (*chances.shape[:2], _JOINT_ATOMS)
    np.put_along_axis(run, order, (middles * _JOINT_ATOMS * (1 - 1e-9)).astype(np.intp), -1)
    run += _JOINT_ATOMS * np.arange(shape[0] * shape[1]).reshape(*shape[:2], 1)

    def total(table: Floats) -> Floats:
        return sum_by(run.ravel(), table.ravel(), int(np.prod(shape))).reshape(shape)

    masses = total(chances)
    means = [
        np.where(masses > 0, total(chances * own) / np.maximum(masses, TINY), own[..., :1])
        for own in thetas
    ]
    return means, masses
