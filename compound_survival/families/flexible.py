"""A baseline hazard of any form."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from compound_survival.arrays import Floats, Ints, sum_by, weighted_quantile
from compound_survival.errors import Refusal
from compound_survival.families.hazard import HazardFamily
from compound_survival.sample import Sample

_STEPS = 512
_RISE = 2.0  # The change in log hazard from one knot to the next when its free parameter is 1.


@dataclass(frozen=True)
class Flexible(HazardFamily):
    """A log hazard that is linear in log age between knots, and level outside them.

    The curve is held as 512 level steps, so that its integral and inverse are exact.

    Parameters
    ----------
    knots
        Increasing ages. By default 4 to 13 of them, at quantiles of the failure ages.
    log_hazards
        The log hazard at each knot, up to a constant. Estimated if not given.
    """

    knots: tuple[float, ...] | None = None
    log_hazards: tuple[float, ...] | None = field(default=None, repr=False)
    name: ClassVar[str] = "flexible"

    def __post_init__(self) -> None:
        for name in ("knots", "log_hazards"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(map(float, values)))
        knots = self.knots
        if knots is not None and not (len(knots) > 1 and (np.diff([0, *knots, np.inf]) > 0).all()):
            raise Refusal(
                f"must be two or more increasing, positive ages, not {knots}", argument="knots"
            )
        if self.log_hazards is not None and len(self.log_hazards) != len(knots or ()):
            raise Refusal("must have one value for each of the knots", argument="log_hazards")

    @property
    def n_free(self) -> int:
        """One for each step from knot to knot, unless the log hazards are given."""
        return len(self.knots or (0, 1)) - 1 if self.log_hazards is None else 0

    def with_free(self, free: Floats, typical: float) -> Self:
        """The family with these steps in log hazard."""
        if not self.n_free:
            return self
        return replace(self, log_hazards=tuple(np.append(0.0, np.cumsum(_RISE * free))))

    def adapted(self, sample: Sample, reference_age: float | None = None) -> Self:
        """The family with its knots and its reference age."""
        family = super().adapted(sample, reference_age)
        if self.knots is not None:
            return family
        failures = sample.events * sample.row_weights
        count = int(np.clip(np.cbrt(sample.n_failures), 3, 11))
        levels = np.append(1e-9, (np.arange(count) + 0.5) / count)
        knots = weighted_quantile(sample.time[failures > 0], failures[failures > 0], levels)
        # A knot at the end of a record that runs well past most failures lets the hazard die away.
        oldest = sample.time[sample.row_weights > 0].max()
        knots = np.unique(np.append(knots, [oldest] if oldest > 1.5 * knots[-1] else []))
        return replace(family, knots=tuple(knots if len(knots) > 1 else knots * [0.5, 1]))

    @cached_property
    def _steps(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Each step's start, log middle age, hazard, and cumulative hazard at its start."""
        if self.knots is None or self.log_hazards is None:
            raise Refusal("This needs a fitted flexible family, with knots and log_hazards")
        logs = np.log(self.knots)
        starts = np.append(0.0, np.exp(np.linspace(logs[0], logs[-1], _STEPS + 1)))
        middles = logs[0] + (np.arange(_STEPS + 2) - 0.5) * (logs[-1] - logs[0]) / _STEPS
        rates = np.exp(np.interp(middles, logs, self.log_hazards))
        return starts, middles, rates, np.append(0.0, np.cumsum(rates[:-1] * np.diff(starts)))

    def _step(self, t: Floats) -> Ints:
        first, last = self._steps[0][[1, -1]]
        place = np.log(np.clip(t, first / 2, 2 * last) / first) * (_STEPS / np.log(last / first))
        # Knots are data values, so a margin keeps rounding error from choosing their step.
        return np.asarray(np.clip(place + 1 + 1e-6, 0, _STEPS + 1), dtype=np.intp)

    def baseline(self, t: Floats) -> Floats:
        """The integral of the steps."""
        (starts, _, rates, totals), step = self._steps, self._step(t)
        return (totals - rates * starts)[step] + rates[step] * t

    def log_baseline_hazard(self, t: Floats) -> Floats:
        """The logarithm of the derivative of `baseline`."""
        return np.log(self._steps[2])[self._step(t)]

    def age_at(self, x: Floats) -> Floats:
        """The age at which H reaches x."""
        starts, _, rates, totals = self._steps
        step = np.searchsorted(totals, x / self._factor, side="right") - 1
        return np.asarray(starts[step] + (x / self._factor - totals[step]) / rates[step])

    def shape_score(
        self,
        free: Floats,
        typical: float,
        failures: tuple[Floats, Floats],
        exits: tuple[Floats, Floats],
    ) -> Floats:
        """The gradient in `free` of Σ a·log h(s) − Σ b·H(t), given (s, a) and (t, b)."""
        family = self.with_free(free, typical)
        starts, middles, rates, _ = family._steps

        def expected(t: Floats, b: Floats) -> Floats:
            step, size = family._step(t), len(starts)
            ending = sum_by(step, b, size)
            passing = (ending.sum() - np.cumsum(ending)) * np.diff(starts, append=starts[-1])
            exposure: Floats = passing + sum_by(step, b * t, size) - ending * starts
            return exposure * rates * family._factor

        residuals = sum_by(family._step(failures[0]), failures[1], len(starts)) - expected(*exits)
        # H is rescaled to keep its value at the reference age.
        residuals -= residuals.sum() * expected(np.array([self.age]), np.array([1 / self.age]))
        logs = np.log(family.knots or ())
        ramps = np.clip((middles[:, None] - logs[:-1]) / np.diff(logs), 0, 1)
        return np.asarray(_RISE * residuals @ ramps)
