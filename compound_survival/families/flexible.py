"""A baseline hazard of any form."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.families.hazard import HazardFamily


@dataclass(frozen=True)
class Flexible(HazardFamily):
    """A hazard that departs from the Weibull as far as the data show. It is the default.

    A fit averages over such curves, and reports their middle as a log hazard that is linear in log
    age between knots, and level outside them.

    Parameters
    ----------
    knots
        Increasing ages at which the hazard may change course. By default they suit the data.
    log_hazards
        The log hazard at each knot, up to a constant. Estimated if not given.
    shape
        A fit sets it to the shape of the nearest Weibull.
    """

    knots: tuple[float, ...] | None = None
    log_hazards: tuple[float, ...] | None = field(default=None, repr=False)
    shape: float | None = None
    name: ClassVar[str] = "flexible"
    shape_name: ClassVar[str] = "shape"

    def __post_init__(self) -> None:
        for name in ("knots", "log_hazards"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(map(float, values)))
        knots = self.knots
        if knots is not None and not (len(knots) > 1 and (np.diff([0, *knots, np.inf]) > 0).all()):
            problem = f"must be two or more increasing, positive ages, not {knots}"
            raise Refusal(problem, argument="knots")
        if self.log_hazards is not None and len(self.log_hazards) != len(knots or ()):
            raise Refusal("must have one value for each of the knots", argument="log_hazards")
        if self.log_hazards is None and self.shape is not None:
            problem = "of the flexible family follows from its curve"
            raise Refusal(problem, 'to fix it, use "weibull" as $family', "shape")

    @property
    def n_free(self) -> int:
        """Whether the curve is left to estimate."""
        return int(self.log_hazards is None)

    @cached_property
    def _pieces(self) -> tuple[Floats, Floats, Floats, Floats]:
        """At each knot: its age, age × hazard, the power of age that follows, and the integral."""
        if self.knots is None or self.log_hazards is None:
            raise Refusal("This needs a fitted flexible family, with knots and log_hazards")
        knots, logs = np.array(self.knots), np.array(self.log_hazards)
        logs = np.clip(logs - np.interp(np.log(self.age), np.log(knots), logs), -300, 300)
        widths = np.diff(np.log(knots))
        powers, slopes = np.append(1 + np.diff(logs) / widths, 1.0), knots * np.exp(logs)
        rises = slopes[:-1] * widths * special.exprel(powers[:-1] * widths)
        return knots, slopes, powers, np.cumsum(np.append(slopes[0], rises))

    def _locate(self, t: Floats) -> tuple[Ints, Floats]:
        knots = self._pieces[0]
        piece = np.searchsorted(knots[1:], t, side="right")
        return piece, np.log(np.maximum(t / knots[piece], 1.0))

    def baseline(self, t: Floats) -> Floats:
        """The integral of the hazard."""
        (knots, slopes, powers, totals), (piece, past) = self._pieces, self._locate(t)
        rise = slopes[piece] * past * special.exprel(powers[piece] * past)
        return np.asarray(totals[piece] * np.minimum(t / knots[0], 1.0) + rise)

    def log_baseline_hazard(self, t: Floats) -> Floats:
        """The logarithm of the derivative of `baseline`."""
        (knots, slopes, powers, _), (piece, past) = self._pieces, self._locate(t)
        return np.asarray(np.log(slopes / knots)[piece] + (powers[piece] - 1) * past)

    def age_at(self, x: Floats) -> Floats:
        """The age at which H reaches x."""
        (knots, slopes, powers, totals), x = self._pieces, x / self._factor
        piece = np.searchsorted(totals[1:], x, side="right")
        power = np.where(powers == 0, TINY, powers)[piece]
        past = np.log1p(power * np.maximum(x - totals[piece], 0) / slopes[piece]) / power
        return np.asarray(knots[piece] * np.exp(past) * np.minimum(x / totals[0], 1.0))
