"""How often new items are replaced within a time."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from compound_survival.arrays import OFF_EDGE, TINY, Floats, Ints, compact, one_of_each
from compound_survival.posterior import CERTAIN

FromNew: TypeAlias = Callable[[Floats, Ints | None, bool], Floats]
"""The hazards of some cohorts' replacements up to some ages, perhaps only the central ones."""

_STEPS = 120
_LATTICE = 1.25  # The lattice reaches past the horizon, for scenarios in which lives are shorter.
_EDGES = np.arange(_STEPS + 2.0)
_AGES = np.union1d(np.geomspace(1e-5, 8, 100), _EDGES[1:])  # In steps.
_PROBES = np.linspace(8, np.searchsorted(_AGES, _STEPS / _LATTICE), 16).astype(int)
_ATOMS, _LIVES = 6, 400  # Of each cohort, and the distinct lives that are solved for among all.
_LOG_STEP, _LOG_RANGE = 0.03, (-6.0, 2.0)  # Outside it, a cumulative hazard hardly matters.


class Renewals:
    """Renewal processes up to a horizon.

    They are solved for a few lives of the central scenario. Any other life is the nearest of those
    on a faster or slower clock, which is exact where the two differ in a Weibull's rate.
    """

    def __init__(self, from_new: FromNew, count: int, horizon: float) -> None:
        step, cohorts = _LATTICE * horizon / _STEPS, np.arange(count)

        def central(places: Ints | slice, rows: Ints) -> Floats:
            ages = step * _AGES[places]
            table = from_new(ages.repeat(len(rows)), np.tile(rows, len(ages)), True)
            return np.minimum(table.reshape(len(ages), len(rows), -1), CERTAIN)

        probed = central(_PROBES, cohorts)
        spread = np.unique(np.linspace(0, probed.shape[2] - 1, _ATOMS).round().astype(int))
        atoms = np.argsort(probed.sum(axis=0))[:, spread]
        probed = np.log(probed[:, cohorts[:, None], atoms] + TINY)
        life, examples = _alike(probed.reshape(len(_PROBES), -1))
        totals = central(slice(None), examples // len(spread))
        totals = totals[:, np.arange(len(examples)), atoms.ravel()[examples]]
        self._tables = _lattice_moments(totals)

        # Clocks are compared at a typical life, or at the horizon if that comes sooner.
        life = life.reshape(count, -1)
        at = np.median((totals < 1).sum(axis=0)[life], axis=1).astype(int).clip(*_PROBES[[0, -1]])
        own = np.log(np.minimum(from_new(step * _AGES[at], None, False), CERTAIN) + TINY)
        near, far = (np.log(totals[place[:, None], life] + TINY) for place in (at - 8, at))
        slopes = np.maximum((far - near) / np.log(_AGES[at] / _AGES[at - 8])[:, None], 0.1)
        order = np.argsort(far)
        far, slopes, life = (np.take_along_axis(v, order, 1) for v in (far, slopes, life))
        middles = (far[:, 1:] + far[:, :-1]).T / 2
        nearest = sum((own > edge[:, None] for edge in middles), np.zeros(own.shape, dtype=np.intp))
        nearest += far.shape[1] * cohorts[:, None]
        self._life = life.take(nearest)
        self._pace = (
            np.exp(np.clip((own - far.take(nearest)) / slopes.take(nearest), -30, 10)) / step
        )

    def moments(self, times: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the renewals within each cohort's time."""
        steps = times[:, None] * self._pace
        whole, lives = np.minimum(steps, _STEPS - 1).astype(np.intp), self._tables[0].shape[1]
        at, share = whole * lives + self._life, steps - whole
        mean, variance = (
            (low := table.take(at)) + share * (table.take(at + lives) - low)
            for table in self._tables
        )
        return mean, np.maximum(variance, 0.0)


def _alike(logs: Floats) -> tuple[Ints, Ints]:
    """A code for each column of log cumulative hazards, and one column of each code."""
    logs = np.clip(logs, *_LOG_RANGE) / _LOG_STEP
    while True:
        # Different columns all but never have the same sum with these weights.
        mixed = np.sqrt(np.arange(len(logs)) + np.pi) @ np.floor(logs + OFF_EDGE)
        code, count = compact(np.rint(mixed * 1e6))
        if count <= _LIVES:
            return code, one_of_each(code, count)
        logs /= max(np.sqrt(count / _LIVES), 1.3)


def _lattice_moments(totals: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a renewal count at each step, from cumulative hazards at `_AGES`.

    Lives are moved to the lattice in a way that keeps their mean, so the long-run rate is right
    even where a life is shorter than a step.
    """
    rises = np.maximum(np.diff(totals, axis=0, prepend=0.0), TINY)
    areas = np.exp(rises - totals) * -np.expm1(-rises) / rises
    areas *= np.diff(_AGES, prepend=0.0)[:, None]
    lasting = np.add.reduceat(areas, np.searchsorted(_AGES, _EDGES[:-1], side="right"))
    lasting[0] = np.maximum(lasting[0], 1e-9)
    chances = -np.diff(lasting, axis=0, prepend=1.0)
    # Expected renewals at each lattice point, the start included, and their convolution.
    visits, pairs = np.empty((2, *chances.shape))
    visits[0] = 1 / lasting[0]
    for j in range(1, len(chances)):
        visits[j] = np.einsum("jk,jk->k", chances[1 : j + 1], visits[j - 1 :: -1]) / lasting[0]
    visits[0] -= 1
    for j in range(len(chances)):
        pairs[j] = np.einsum("jk,jk->k", visits[: j + 1], visits[j::-1])
    # Half of what lands on a lattice point came before it.
    first, both = (np.cumsum(v, axis=0) - v / 2 for v in (visits, pairs))
    first[0] = both[0] = 0.0
    return first, first + 2 * both - first**2
