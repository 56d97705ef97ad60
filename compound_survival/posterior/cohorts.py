"""Items of like age and risk, which a prediction takes together."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from compound_survival.arrays import OFF_EDGE, Floats, Ints, compact, one_of_each, sum_by
from compound_survival.sample import Items

EXACT_ITEMS = 300
"""So many items are each their own cohort."""
RISK_STEP = 0.12
"""A cohort spans at first this much of the log hazard."""
_COHORTS, _COHORTS_A_CURVE = 2500, 8
_APART = 5000  # Up to so many sets of items are kept out of each other's cohorts, if asked.
_EVEN_AGES, _LOG_AGES = 48, 8  # A cohort spans at first a 48th of the ages, and an 8th in log age.
_COARSEST = 0.1  # Cohorts stop widening once their fineness is below this share of the first.


@dataclass(frozen=True, eq=False)
class Cohorts:
    """A division of some items.

    Attributes
    ----------
    code, share
        Each item's cohort, and its share of that cohort's count.
    example
        One item of each cohort.
    """

    items: Items
    code: Ints
    share: Floats
    example: Ints

    @classmethod
    def of(cls, items: Items, code: Ints | None = None) -> Self:
        """The cohorts that some codes from zero name. By default, each item is one."""
        code = np.arange(len(items)) if code is None else code
        count, share = int(code.max()) + 1, items.count + 1e-12
        return cls(items, code, share / sum_by(code, share, count)[code], one_of_each(code, count))

    @classmethod
    def binned(
        cls, items: Items, keys: list[Ints], risks: list[Floats], apart: Ints | None, curves: int
    ) -> Self:
        """Cohorts that are as fine as their number allows.

        Parameters
        ----------
        keys, risks
            What a cohort's items must share, and log hazards in which they should be close.
        apart
            Codes from zero of sets of items that are wanted each for itself.
        curves
            How many curves the keys tell apart.
        """
        sets = curves
        if apart is not None and apart.max() < _APART:
            keys, sets = [*keys, apart], max(curves, int(apart.max()) + 1)
        axes = [_age_scale(items.age)]
        if items.limit is not None:
            keys = [*keys, (items.limit > items.age).astype(np.intp)]
            if items.limit.min() < items.limit.max():
                room = np.maximum(items.limit - items.age, 0.0)
                axes.append(_age_scale(np.minimum(room, 4 * np.ptp(items.age) or np.median(room))))
        if items.delay is not None:
            keys, axes = (
                [*keys, (items.delay > 0).astype(np.intp)],
                [*axes, _age_scale(items.delay)],
            )
        if items.usage is not None:
            keys = [*keys, (items.usage > 0).astype(np.intp)]
            risks = [*risks, np.log(np.maximum(items.usage, 1e-3 * items.usage.max() or 1.0))]
        fixed = compact(np.zeros(len(items), dtype=np.intp), *keys)[0]
        risks = [(v - np.median(v[:: len(v) // 1000 + 1])) / RISK_STEP for v in risks]
        fineness, most = 1.0, max(_COHORTS, _COHORTS_A_CURVE * sets)
        while True:
            bins = [axis * fineness for axis in axes] + [v * fineness**0.6 for v in risks]
            code, count = compact(fixed, *(np.floor(v + OFF_EDGE) for v in bins))
            if count <= most or fineness < _COARSEST:
                return cls.of(items, code)
            fineness *= np.clip((most / count) ** 0.7, 0.9 * _COARSEST / fineness, 0.7)

    def __len__(self) -> int:
        return len(self.example)

    @property
    def are_single(self) -> bool:
        """Whether each item is its own cohort."""
        return len(self) == len(self.items)

    def mean(self, values: Floats) -> Floats:
        """Each cohort's mean of its items' values."""
        return sum_by(self.code, self.share * values, len(self))

    def as_items(self) -> Items:
        """Each cohort's average item, with the cohort's count."""
        items = self.items
        columns = {name: getattr(items, name) for name in ("age", "limit", "delay", "usage")}
        means = {name: self.mean(values) for name, values in columns.items() if values is not None}
        count = sum_by(self.code, items.count, len(self))
        return replace(items.take(self.example), count=count, **means)  # type: ignore[arg-type]


def _age_scale(ages: Floats) -> Floats:
    """A scale on which ages a step apart are close both in proportion and in absolute terms."""
    shares = (ages - min(ages.min(), 0.0)) / (np.ptp(ages) + max(ages.min(), 0.0) or 1.0)
    return np.asarray(_EVEN_AGES * shares + _LOG_AGES * np.log(shares + 1e-4))
