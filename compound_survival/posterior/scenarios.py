"""Values of all that units share, and the baseline hazards that follow from them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, Ints, by_code, chunks
from compound_survival.families import HazardFamily
from compound_survival.model.curve import Curve
from compound_survival.model.model import Model, Rows, codes_of

CERTAIN = 300.0
"""A cumulative hazard that stands for certain failure."""
FEWEST_SCENARIOS = 32
"""A large forecast takes only the first scenarios, so each run of so many is balanced."""
_SHAPES = 48  # More distinct shapes are rounded to so many, since each costs a call.


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Scenario 0 is the central one. The others are equally likely, in a balanced order.

    Attributes
    ----------
    places, errors, place, draw
        Scenario s has the parameters ``places[place[s]] + errors[draw[s]]``.
    plug_in
        Whether expected values come from the central scenario alone, as for maximum likelihood.
    log_increments
        For a flexible hazard, scenarios × cells: the log of the fleet's hazard in each.
    unseen, spreads
        Standard normal draws for groups that the fit has not seen, and each level's spread.
    shocks
        The part of each scenario's `log_increments` that is doubt about the next period alone.
    """

    model: Model
    places: Floats
    errors: Floats
    place: Ints
    draw: Ints
    plug_in: bool
    log_increments: Floats | None
    unseen: Floats | None
    spreads: dict[str, float]
    shocks: Floats | None = None

    def __len__(self) -> int:
        return len(self.place) - 1

    def without_shocks(self) -> Self:
        """The scenarios of the hazard as it has been, which is what a whole life is about."""
        if self.shocks is None or self.log_increments is None:
            return self
        return replace(self, log_increments=self.log_increments - self.shocks[:, None], shocks=None)

    def effect_errors(self, rows: Rows, draws: Ints) -> Floats | float:
        """What some draws of the errors add to the rows' effects, as rows × draws."""
        total = self.model.effects(self.errors[draws], rows, offsets=False)
        for name, block in self.model.intercepts.items():
            codes = codes_of(rows, block)
            if self.unseen is not None and codes.max() >= block.count:
                scores = self.unseen[draws].T[codes % self.unseen.shape[1]]
                total = total + (codes >= block.count)[:, None] * self.spreads[name] * scores
        return total

    def baselines(self, some: Ints, strata: Ints, own_curves: Ints) -> "Baselines":
        """The hazards of some curves in some scenarios, of which the first is the central one."""
        model = self.model
        x = self.places[self.place[some]] + self.errors[self.draw[some]]
        if model.curve is None or self.log_increments is None:
            return _Named.of(model, model.log_shapes(x)[:, strata])
        fleet = self.log_increments[some, None]
        totals = np.zeros((len(some), len(strata), fleet.shape[-1] + 1))
        for rows in chunks(len(strata), fleet.size, 2**17):
            logs = fleet + model.departures(x, "stratum", strata[rows])
            logs = np.minimum(logs + model.own_curves(x, own_curves[rows]), 600.0)
            totals[:, rows, 1:] = np.exp(logs, out=logs).cumsum(axis=-1)
        return _Piecewise(model.curve, totals)


class Baselines(ABC):
    """Turns θ into a cumulative hazard."""

    @abstractmethod
    def between(self, theta: Floats, start: Floats | None, stop: Floats, curve: Ints) -> Floats:
        """−log S(stop | θ) + log S(start | θ). Without a start, it is from birth.

        `theta` and the result are the leading scenarios × items × atoms.
        """


@dataclass(frozen=True, eq=False)
class _Piecewise(Baselines):
    """Cumulative hazards as scenarios × curves × the edges of the cells."""

    cells: Curve
    totals: Floats

    def between(self, theta: Floats, start: Floats | None, stop: Floats, curve: Ints) -> Floats:
        totals = self.totals[: len(theta)].reshape(len(theta), -1)

        def up_to(ages: Floats) -> Floats:
            cell, share = self.cells.locate(ages)
            cell += curve * self.totals.shape[-1]
            before = totals.take(cell, axis=1)
            return before + share * (totals.take(cell + 1, axis=1) - before)

        rise = up_to(stop) if start is None else np.maximum(up_to(stop) - up_to(start), 0.0)
        return theta * np.minimum(rise, 1e290)[..., None]


@dataclass(frozen=True, eq=False)
class _Named(Baselines):
    """A family's distinct log shapes, and which of them each scenario × curve has."""

    model: Model
    shapes: Floats
    codes: Ints

    @classmethod
    def of(cls, model: Model, shapes: Floats) -> "_Named":
        if len(np.unique(shapes[1:])) > _SHAPES:
            step = np.ptp(shapes) / _SHAPES
            shapes[1:] = step * np.rint(shapes[1:] / step)
        distinct, codes = np.unique(shapes, return_inverse=True)
        return cls(model, distinct, codes.reshape(shapes.shape))

    def between(self, theta: Floats, start: Floats | None, stop: Floats, curve: Ints) -> Floats:
        codes, count, flat = self.codes[: len(theta)], len(stop), theta.reshape(-1, theta.shape[-1])
        distinct, codes = np.unique(codes, return_inverse=True)
        item, table = np.arange(len(flat)) % count, np.empty(flat.shape)
        groups = by_code(codes.reshape(len(theta), -1)[:, curve].ravel(), len(distinct))
        for shape, rows in zip(self.shapes[distinct], groups, strict=True):
            family = self.model.family.with_free(shape, self.model.typical)
            ends = [ages[item[rows], None] for ages in (stop, start) if ages is not None]
            if isinstance(family, HazardFamily):
                first, *rest = map(family.statistic, ends)
                table[rows] = (first - sum(rest)) * flat[rows]
                continue
            with np.errstate(all="ignore"):
                first, *rest = (-family.log_survival(ages, flat[rows]) for ages in ends)
                table[rows] = np.maximum(np.fmin(first - sum(rest), CERTAIN), 0.0)
        return table.reshape(theta.shape)
