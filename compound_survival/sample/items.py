"""The items that a prediction is about."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from compound_survival.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Items:
    """Rows of `count` identical items, each belonging to a unit of some sample.

    Attributes
    ----------
    row
        Each row's position in the table that it came from.
    limit
        The age past which a failure does not count.
    groups
        Rows × levels, as in `Sample`. A code past the fit's labels is a group that it has not seen.
    usage, delay
        The age that an item gains in one unit of a forecast's horizon, and how much of the horizon
        passes before it starts. By default 1 and 0.
    cost
        What each of its failures counts for. By default 1.
    """

    row: Ints
    unit: Ints
    age: Floats
    count: Floats
    limit: Floats | None = None
    covariates: Floats | None = None
    stratum: Ints | None = None
    groups: Ints | None = None
    usage: Floats | None = None
    delay: Floats | None = None
    cost: Floats | None = None

    def __len__(self) -> int:
        return len(self.row)

    def window(self, horizon: float) -> Floats:
        """The age that each item gains within a horizon, as far as its failures count."""
        gain = np.full(len(self), float(horizon))
        if self.delay is not None:
            gain = np.maximum(gain - self.delay, 0.0)
        if self.usage is not None:
            gain *= self.usage
        return gain if self.limit is None else np.clip(self.limit - self.age, 0.0, gain)

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Some of the rows."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})
