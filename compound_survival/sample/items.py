"""The items that a prediction is about."""

from dataclasses import dataclass, fields, replace
from typing import Self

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
    """

    row: Ints
    unit: Ints
    age: Floats
    count: Floats
    limit: Floats | None = None
    covariates: Floats | None = None
    stratum: Ints | None = None
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(self.row)

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Some of the rows."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})
