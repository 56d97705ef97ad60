"""Predict for each of many items by interpolating between a few thousand typical ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, Ints, chunks, compact, one_of_each
from compound_survival.prediction.survival import CERTAIN, hazard_between
from compound_survival.priors.posterior import Posterior
from compound_survival.sample import Items, Roster

EXACT_ITEMS = 400
_AGES, _EFFECTS = 36, 14


def age_mesh(ages: Floats, size: int) -> Floats:
    """About 2 × size ages, close both in proportion and in absolute terms, or all if few."""
    if len(distinct := np.unique(ages[:: max(1, len(ages) // 5000)])) <= 2 * size:
        distinct = np.unique(ages)
        if len(distinct) <= 2 * size:
            return distinct
    low, high = ages.min(), ages.max()
    mesh = np.linspace(low, high, size)
    if low >= 0:
        least = max(ages.min(where=ages > 0, initial=high), 1e-7 * high)
        mesh = np.append(mesh, np.geomspace(least, high, size)[:-1])
    return np.unique(mesh)


def _locate(values: Floats, mesh: Floats) -> tuple[Ints, Floats]:
    place = np.interp(values, mesh, np.arange(len(mesh)))
    below = place.astype(np.intp)
    return below, place - below


@dataclass(frozen=True, eq=False)
class Cells:
    """Typical items, and how the real ones lie between them.

    Attributes
    ----------
    classes, age, stratum
        Of each cell.
    effects
        Each cell's effect in each scenario.
    box, corners, fractions
        Each item's box, the cells at the boxes' corners, and the item's place along each axis.
    """

    posterior: Posterior
    classes: Ints
    age: Floats
    stratum: Ints | None
    effects: list[Floats | None]
    box: Ints
    corners: Ints
    fractions: list[Floats]

    @classmethod
    def of(cls, posterior: Posterior, items: Items) -> Self:
        """Cells for some items. Many items with covariates need a posterior of one scenario."""
        model = posterior.model
        effects = [model.effects(s, items.covariates, items.stratum) for s in posterior.shared]
        below, fraction = posterior.classes.neighbours
        axes = [(below[items.unit], fraction[items.unit])]
        ages, levels = items.age, None
        if len(items) > EXACT_ITEMS:
            ages = age_mesh(items.age, _AGES if effects[0] is None else _AGES // 2)
            axes.append(_locate(items.age, ages))
            if effects[0] is not None:
                levels = (
                    age_mesh(effects[0] - effects[0].max() - 1, _EFFECTS) + effects[0].max() + 1
                )
                axes.append(_locate(effects[0], levels))
        else:
            axes.append((np.arange(len(items)), np.zeros(len(items))))
        strata = np.zeros(len(items), dtype=int) if items.stratum is None else items.stratum
        box, boxes = compact(strata, *(start for start, _ in axes))
        example = one_of_each(box, boxes)
        keys, fractions = [strata[example], *(start[example] for start, _ in axes)], []
        for axis, (_, part) in enumerate(axes, 1):
            if part.any():
                steps = np.tile(np.bincount(box, part != 0, boxes) > 0, len(keys[0]) // boxes)
                keys = [np.append(k, k + steps * (i == axis)) for i, k in enumerate(keys)]
                fractions.append(part)
        corners, count = compact(*keys)
        first = one_of_each(corners, count)
        stratum, classes, place, *level = (key[first] for key in keys)
        if levels is not None:
            effects = [levels[level[0]]]
        else:
            effects = [None if values is None else values[place] for values in effects]
        strata_or_none = None if items.stratum is None else stratum
        shaped = corners.reshape(-1, boxes)
        return cls(posterior, classes, ages[place], strata_or_none, effects, box, shaped, fractions)

    def __len__(self) -> int:
        return len(self.age)

    @cached_property
    def _posteriors(self) -> list[Floats]:
        count = len(self.posterior.shared)
        return [scenario.posteriors / count for scenario in self.posterior.scenarios()]

    def hazard(self, ahead: Floats, cells: Ints | None = None, aged: bool = True) -> Floats:
        """−log of some cells' chance of lasting `ahead` longer, or that long from birth."""
        posterior = self.posterior
        cells = np.arange(len(self)) if cells is None else cells
        failing, surviving = np.zeros((2, len(cells)))
        for part in chunks(len(cells), len(posterior.theta), 2**16):
            at = cells[part]
            start = self.age[at] if aged else None
            stop = ahead[part] + (0.0 if start is None else start)
            stratum = None if self.stratum is None else self.stratum[at]
            for shared, table, effects in zip(
                posterior.shared, self._posteriors, self.effects, strict=True
            ):
                effect = None if effects is None else effects[at]
                hazard = hazard_between(
                    posterior.model, shared, posterior.theta, start, stop, effect, stratum
                )
                weights = table[self.classes[at]]
                lost = np.expm1(
                    np.negative(np.minimum(hazard, CERTAIN, out=hazard), out=hazard), out=hazard
                )
                failing[part] -= np.vecdot(weights, lost)
                surviving[part] += np.vecdot(weights, np.add(lost, 1, out=lost))
        return np.log1p(failing / np.maximum(surviving, 1e-17))

    def for_items(self, values: Floats) -> Floats:
        """Interpolate a positive quantity, in logs. It is infinite beside an infinite cell."""
        logs = np.log(np.clip(values, 1e-300, 1e300))[self.corners]
        infinite = np.asarray(np.isinf(values)[self.corners].any(axis=0))
        result = np.empty(len(self.box))
        for part in chunks(len(result), len(logs)):
            corners = np.take(logs, self.box[part], axis=1)
            for fraction in reversed(self.fractions):
                low, high = np.split(corners, 2)
                corners = low + (high - low) * fraction[part]
            result[part] = corners[0]
        result = np.where(result < -600, 0.0, np.exp(np.clip(result, -600, 700)))
        return np.where(infinite[self.box], np.inf, result) if infinite.any() else result


def with_posteriors(
    roster: Roster, posterior: Posterior, weigh: bool = True
) -> list[tuple[Posterior, Items]]:
    """Each part of a roster that has items, with the posterior of its units."""
    parts = [(posterior, roster.known)] if len(roster.known) else []
    if roster.unseen is not None and roster.unseen_units is not None:
        unseen = replace(posterior.of_new_units(roster.unseen_units), new=weigh)
        parts.append((unseen, roster.unseen))
    return parts
