"""Estimates of θ, and of its distribution, for U[θ, θ + width)."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.families import Family, UniformShift
from compound_survival.methods.base import Bounds, Rule
from compound_survival.methods.fox.base import FoxMethod, FoxRule, prior_table, ratio
from compound_survival.methods.fox.tally import Comb, Tally, nudge
from compound_survival.sample import Sample

MAX_GRID_POINTS = 10_000_000
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class FoxShift(FoxMethod):
    """The mean of Ĝ on (x − 1, x] for U[θ, θ + 1), from the other units (4.26).

    Here x is in widths. F is the units' distribution function, k their density in the window
    (x, x + h], and S(x) = k(x) + k(x − 1) + …. Ĝ, which is ``prior_``, is the running maximum on
    a grid of S clipped to [F(x), F(x + 1)] (3.11, 3.13). Where a rule is undefined it gives x − ½.

    Parameters
    ----------
    plug_in
        False gives the direct rule x − 1 + clip((S − F) / k, 0, 1) (4.24, 4.25), which is less
        accurate.
    bandwidth
        h, in the unit of the data and at most the width. By default width·n^(−1/3) / 2 for the
        plug-in, and 0.75·width·n^(−1/4) for the direct rule.
    divisions
        The number of grid points in one width. By default ⌈2·width / h⌉.
    """

    plug_in: bool = True
    bandwidth: float | None = None
    divisions: int | None = None
    name: ClassVar[str] = "fox-shift"
    needs: ClassVar[str] = 'family="uniform-shift"'

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.divisions and self.divisions % 1:
            raise Refusal(f"must be a whole number, not {self.divisions!r}", argument="divisions")

    def suits(self, sample: Sample, family: Family) -> bool:
        """Whether the family is U[θ, θ + width)."""
        return isinstance(family, UniformShift)

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Tally the observations."""
        assert isinstance(family, UniformShift)
        if self.bandwidth and self.bandwidth > family.width:
            raise Refusal(
                f"must be at most the family's width, {family.width:g}", argument="bandwidth"
            )
        return _ShiftRule(self, sample, family, bounds)


class _ShiftRule(FoxRule):
    def __init__(
        self, method: FoxShift, sample: Sample, family: UniformShift, bounds: Bounds
    ) -> None:
        self._width, self._plug_in = family.width, method.plug_in
        self._tally = Tally(sample.time / family.width, sample.weights)
        self._comb = Comb(self._tally.keys, self._tally.weights)
        n = self._tally.total
        default = 0.5 / float(np.cbrt(n)) if method.plug_in else 0.75 * n**-0.25
        self._h = method.bandwidth / family.width if method.bandwidth else default
        self._divisions = int(method.divisions or np.ceil(2 / self._h - 1e-9))
        super().__init__(method, sample, family, bounds)

    @cached_property
    def _grid(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The grid's steps j, and at j / J: n·S, n·F(t), n·F(t + 1) and n·Ĝ.

        Ĝ is flat away from the observations, so those stretches are left out.
        """
        cells = np.unique(np.floor(self._tally.keys))
        cells = np.unique(np.concatenate([cells[:1] - 2, cells - 1, cells, cells + 1]))
        if len(cells) * self._divisions > MAX_GRID_POINTS:
            raise self._method.refuse(
                f"would need more than {MAX_GRID_POINTS:,} grid points, unless divisions is lower"
            )
        steps = np.ravel(cells[:, None] * self._divisions + np.arange(self._divisions))
        t = steps / self._divisions
        raw = self._comb.within(t, self._h) / self._h
        low, high = self._tally.at_most(t), self._tally.at_most(t + 1)
        return steps, raw, low, high, np.maximum.accumulate(np.clip(raw, low, high))

    def evaluate(self, sample: Sample, own: Floats) -> Floats:
        x = sample.time / self._width
        return self._width * (self._posterior_mean if self._plug_in else self._direct)(x, own)

    def _direct(self, x: Floats, own: Floats) -> Floats:
        h = self._h
        combed = self._comb.within(x, h) - own * (h == 1)
        top = combed - h * (self._tally.at_most(x) - own)
        return x - 1 + np.clip(ratio(top, self._tally.within(x, x + h), 0.5), 0, 1)

    def _posterior_mean(self, x: Floats, own: Floats) -> Floats:
        # Deleting a unit changes Ĝ only through the grid steps at which it enters F and S, so
        # rows with the same steps share one delete-one Ĝ.
        size, divisions = 1 + self._tally.size, self._divisions
        last = np.floor(nudge(x, size) * divisions)
        enters = (-np.floor(nudge(at, size) * divisions) for at in (-x, self._h - x))
        marks = np.column_stack([last, *enters, own])
        new = np.append(True, np.diff(marks, axis=0).any(axis=1))
        pieces = np.array_split(marks[new], 1 + new.sum() * divisions // _CELLS_AT_ONCE)
        means = np.concatenate([self._window_mean(piece) for piece in pieces])[np.cumsum(new) - 1]
        return np.where(np.isnan(means), x - 0.5, means)

    def _window_mean(self, marks: Floats) -> Floats:
        """The mean of the delete-one Ĝ on the J steps up to `last`, or NaN if it has no mass."""
        last, in_f, in_s, own = marks.T[:, :, None]
        steps, raw, low, high, running = self._grid
        j = last + np.arange(-self._divisions - 1, 1)
        at = np.maximum(np.searchsorted(steps, j, "right") - 1, 0)
        # The unit is in the window of S at j, and again one width later.
        windows = sum((in_s <= k) & (k < in_f) for k in (j, j - self._divisions))
        values = np.clip(
            raw[at] - own * windows / self._h,
            low[at] - own * (j >= in_f),
            high[at] - own * (j + self._divisions >= in_f),
        )
        values[:, 0] = running[at[:, 0]]
        mass = np.diff(np.maximum.accumulate(values, axis=1)[:, 1:], axis=1)
        mass[mass < 1e-13 * self._tally.total] = 0
        return ratio((mass * j[:, 2:]).sum(axis=1) / self._divisions, mass.sum(axis=1), np.nan)

    def prior(self) -> pd.DataFrame:
        steps, *_, running = self._grid
        return prior_table(self._width * steps / self._divisions, running / self._tally.total)

    def settings(self) -> dict[str, float]:
        return {"bandwidth": self._h * self._width, "divisions": self._divisions}
