"""How many times one item of known θ fails ahead, by what happens to it when it does."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from compound_survival.arrays import Floats, Ints, compact, one_of_each
from compound_survival.prediction.survival import CERTAIN, hazard_between
from compound_survival.priors.model import Model
from compound_survival.sample import Items

AfterFailure: TypeAlias = Literal["lost", "replaced", "repaired"]

_RENEWAL_STEPS, _FIRST_STEPS = 96, 12


def count_moments(
    model: Model,
    shared: Floats,
    theta: Floats,
    nodes: Items,
    horizons: Floats,
    after: AfterFailure,
    stock: Floats | None = None,
) -> Iterator[tuple[Floats, Floats]]:
    """For each horizon, the mean and variance of the count, as nodes × grid points.

    A replacement has its item's θ, unless it is drawn from a `stock` of masses on the grid.
    """
    effects = model.effects(shared, nodes.covariates, nodes.stratum)

    def hazard(start: Floats | None, stop: Floats, rows: Ints | slice) -> Floats:
        effect = None if effects is None else effects[rows]
        stratum = None if nodes.stratum is None else nodes.stratum[rows]
        return hazard_between(model, shared, theta, start, stop, effect, stratum)

    every = slice(None)
    if after == "replaced":
        strata = np.zeros(len(nodes)) if nodes.stratum is None else nodes.stratum
        kind, count = compact(
            strata, np.rint(0 * strata if effects is None else 20 * effects / model.scale)
        )
        example = one_of_each(kind, count)

        def from_new(ages: Floats) -> Floats:
            own = hazard(None, ages.repeat(count), np.tile(example, len(ages)))
            if stock is not None:
                own = -np.log1p(np.maximum(np.expm1(-own) @ stock, 1e-15 - 1))
            return own.reshape(len(ages), count, -1)

        lattice = cache(partial(_renewal_moments, from_new))
    for horizon in horizons:
        window = np.full(len(nodes), horizon)
        if nodes.limit is not None:
            window = np.clip(nodes.limit - nodes.age, 0.0, horizon)
        expected = hazard(nodes.age, nodes.age + window, every)
        if after == "repaired":
            yield expected, expected
            continue
        mean = -np.expm1(-np.minimum(expected, CERTAIN))
        square = mean.copy()
        if after == "replaced" and horizon > 0:
            # Horizons within a factor of 4 share a lattice.
            fourths = np.floor(np.log2(horizons[-1] / horizon) / 2)
            renewals = lattice(step := float(horizons[-1] / 4**fourths / _RENEWAL_STEPS))
            # The first failure starts a renewal process, which runs for the rest of the window.
            edges, before = np.linspace(0, 1, _FIRST_STEPS + 1) ** 2, np.zeros(mean.shape)
            for low, high in pairwise(edges):
                reached = np.minimum(hazard(nodes.age, nodes.age + high * window, every), CERTAIN)
                chance = np.exp(-before) - np.exp(-reached)
                left = window * (1 - (low + high) / 2) / step
                whole = np.minimum(left.astype(int), _RENEWAL_STEPS - 1)
                share = (left - whole)[:, None]
                first, second = (
                    m[whole, kind] * (1 - share) + m[whole + 1, kind] * share for m in renewals
                )
                mean, square, before = (
                    mean + chance * first,
                    square + chance * (2 * first + second),
                    reached,
                )
        yield mean, np.maximum(square - mean**2, 0.0)


def _renewal_moments(hazard: Callable[[Floats], Floats], step: float) -> tuple[Floats, Floats]:
    """E N and E N² for a renewal process, at each multiple of the step.

    Lives are moved to the lattice in a way that keeps their mean, so the long-run rate is right
    even where a life is shorter than a step.
    """
    edges = np.arange(_RENEWAL_STEPS + 2.0)
    ages = np.union1d(np.geomspace(1e-5, 8, 140), edges[1:])
    totals = np.minimum(hazard(step * ages), CERTAIN)
    rises = np.maximum(np.diff(totals, axis=0, prepend=0.0), 1e-300)
    areas = np.exp(rises - totals) * -np.expm1(-rises) / rises
    areas *= np.diff(ages, prepend=0.0)[:, None, None]
    lasting = np.add.reduceat(areas, np.searchsorted(ages, edges[:-1], side="right"))
    lasting[0] = np.maximum(lasting[0], 1e-9)
    chances = -np.diff(lasting, axis=0, prepend=1.0)
    # Expected renewals at each lattice point, the start included, and their convolution.
    visits, pairs = np.empty((2, *chances.shape))
    visits[0] = 1 / lasting[0]
    for j in range(1, len(chances)):
        visits[j] = np.einsum("jkg,jkg->kg", chances[1 : j + 1], visits[j - 1 :: -1]) / lasting[0]
    visits[0] -= 1
    for j in range(len(chances)):
        pairs[j] = np.einsum("jkg,jkg->kg", visits[: j + 1], visits[j::-1])
    # Half of what lands on a lattice point came before it.
    first, both = (np.cumsum(v, axis=0) - v / 2 for v in (visits, pairs))
    first[0] = both[0] = 0.0
    return first, first + 2 * both
