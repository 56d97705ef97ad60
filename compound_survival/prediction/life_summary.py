"""B-lives, the mean life and the nearest Weibull, from cumulative hazards on a mesh of ages."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from compound_survival.arrays import TINY, Bools, Floats, chunks
from compound_survival.posterior import Predictive
from compound_survival.prediction import curves
from compound_survival.prediction.ages import BEYOND, Mesh
from compound_survival.prediction.curves import SetHazards, at_risk
from compound_survival.sample import Sample

_ENDLESS = 1e300  # Stands for infinity where values are interpolated.
_SHAPES = np.geomspace(0.01, 1000, 2000)
# A mean life is the mean age at which the cumulative hazard reaches an exponential variable. In
# that variable's log, the trapezoid rule converges fast.
_LEVELS = np.exp(np.arange(-9, 3.1, 0.25))
_CHANCES = _LEVELS * np.exp(-_LEVELS) / (_LEVELS @ np.exp(-_LEVELS))
_BULK, _TAIL = np.searchsorted(_LEVELS, [0.25, 2.5])  # By these, 25% and 93% have failed.
_LONGEST_DRAW = 3.0  # Times the median. That leaves alone a life that is fairly well known.
_NOTICEABLE = 0.005  # If this share never fails, the mean life is infinite, as the findings say.


class Lives(NamedTuple):
    """Curves × quantities: the B-lives, the mean life, the shape and the characteristic life."""

    estimate: Floats
    lower: Floats
    upper: Floats
    beyond_data: Bools


@dataclass(frozen=True, eq=False)
class Summariser:
    """Summarises curves on one mesh.

    Attributes
    ----------
    rows
        The lifetimes, at whose ages at risk a Weibull is to be near the curves.
    failed
        The shares that have failed by the B-lives.
    never_fail
        The share of the items whose rate is zero. Without those, a curve that levels off has only
        been projected too far.
    """

    mesh: Mesh
    rows: Sample
    failed: Floats
    alpha: float
    never_fail: float = 0.0

    def of_sets(self, sets: SetHazards, mean: Floats, plug_in: bool, oldest: Floats) -> Lives:
        """The summaries of sets of rows, whose `mean` curves are sets × ages."""
        found, count = [], curves.draws_for(len(mean))
        for run in chunks(len(mean), count * len(self.mesh)):
            central = sets.draws(run, count, central=True) if plug_in else None
            found.append(self._lives(mean[run], sets.draws(run, count), central, oldest[run]))
        return Lives._make(map(np.concatenate, zip(*found, strict=True)))

    def of_items(self, mean: Predictive, drawn: Predictive, oldest: Floats) -> Lives:
        """The summaries of new items, from one predictive for averages and one for intervals."""
        found, ages, every = [], self.mesh.ages, np.arange(len(mean.cohorts))
        count, reach = curves.draws_for(len(every)), np.empty(len(every))
        reach[mean.cohort] = oldest
        for run in chunks(len(every), count * len(ages), 2**19):
            some, central = every[run], None
            if drawn.weights[0]:
                central = curves.drawn_hazards(drawn, some, ages, count, central=True)
            draws = curves.drawn_hazards(drawn, some, ages, count)
            found.append(
                self._lives(curves.mean_hazards(mean, some, ages), draws, central, reach[run])
            )
        own = Lives._make(map(np.concatenate, zip(*found, strict=True)))
        lives = Lives._make(table[mean.cohort] for table in own)
        if not mean.is_exact:
            self._stretch(mean, own.estimate, lives)
        return lives

    def _stretch(self, predictive: Predictive, of_cohorts: Floats, lives: Lives) -> None:
        """Move each item's lives from its cohort's, as far as its hazard differs."""
        for column, ages in enumerate(of_cohorts.T):
            if column != len(self.failed) + 1:
                places = ages if self.mesh.negative else np.log(ages + TINY)
                moves = curves.stretches(predictive, self.mesh, np.nan_to_num(places))
                moves = moves if self.mesh.negative else np.exp(moves)
                for table in lives[:3]:
                    values = table[:, column]
                    (np.add if self.mesh.negative else np.multiply)(values, moves, out=values)

    def _lives(self, mean: Floats, draws: Floats, central: Floats | None, oldest: Floats) -> Lives:
        """From mean curves and their draws. Estimates may have `central` draws of their own."""
        drawn = self._quantities(draws, oldest)
        typical = drawn if central is None else self._quantities(central, oldest)
        lower, upper = _quantiles(drawn, [self.alpha / 2, 1 - self.alpha / 2])
        (estimate,), count = _quantiles(typical, [0.5]), len(self.failed)
        ages = self.mesh.age_at(self.mesh.reaching(mean, np.append(self._levels, _LEVELS)))
        estimate[:, :count] = ages[:, :count]
        estimate[:, count] = self._mean(typical[..., count], estimate[:, count])
        beyond = (1 - BEYOND) * estimate > oldest[:, None]
        covered = np.minimum(ages[:, count:], oldest[:, None]) @ _CHANCES
        short = covered < estimate[:, count] * (1 - BEYOND * np.sign(covered))
        beyond[:, count] = short & np.isfinite(oldest)
        beyond[:, count + 1] = False
        return Lives(estimate, np.fmin(lower, estimate), np.fmax(upper, estimate), beyond)

    def _mean(self, draws: Floats, median: Floats) -> Floats:
        """The average mean life, in which no draw counts for much more than the median.

        The slightest chance that some items never fail would otherwise make it infinite.
        """
        most = np.inf if self.mesh.negative else _LONGEST_DRAW * median[:, None]
        return np.asarray(np.fmax(np.minimum(draws, most).mean(axis=1), median))

    @cached_property
    def _levels(self) -> Floats:
        return np.asarray(-np.log1p(-self.failed))

    def _quantities(self, hazards: Floats, oldest: Floats) -> Floats:
        """Curves × draws × quantities, from curves × draws × ages."""
        ages = self.mesh.age_at(self.mesh.reaching(hazards, np.append(self._levels, _LEVELS)))
        count = len(self.failed)
        shape, scale = self._nearest_weibull(hazards)
        lives = self._with_tame_tail(ages[..., count:], hazards, shape, oldest)
        others = np.stack([lives @ _CHANCES, shape, scale], axis=-1)
        return np.concatenate([ages[..., :count], others], axis=-1)

    def _with_tame_tail(
        self, lives: Floats, hazards: Floats, shape: Floats, oldest: Floats
    ) -> Floats:
        """Lives at the `_LEVELS`, of which the longest may not run far ahead of the rest.

        Past the data, they grow with the hazard at most at twice the power that the others do, or
        that the nearest Weibull's or an exponential's do. A few projected lives in a thousand would
        otherwise be all of a large fleet's mean.
        """
        if self.mesh.negative:
            return lives
        place = np.minimum(np.searchsorted(self.mesh.ages, oldest), len(self.mesh) - 1)
        seen, oldest = hazards[np.arange(len(place)), :, place][..., None], oldest[:, None, None]
        start, end = lives[..., _BULK, None], lives[..., _TAIL, None]
        powers = 2 * np.maximum(np.arange(len(_LEVELS)) - _TAIL, 0) / (_TAIL - _BULK)
        with np.errstate(all="ignore"):
            projected = oldest * (_LEVELS / seen) ** (2 / np.minimum(shape, 1.0)[..., None])
            most = np.fmax(np.fmin(end * (end / start) ** powers, projected), oldest)
        endless = (hazards[..., -1:] < -np.log(_NOTICEABLE)) | np.isinf(end)
        return np.where(endless & (self.never_fail > _NOTICEABLE), lives, np.fmin(lives, most))

    def _nearest_weibull(self, hazards: Floats) -> tuple[Floats, Floats]:
        """The shape and scale that maximum likelihood would find, on failures from these curves.

        That Weibull expects as many failures among the rows at risk, at the same mean log age.
        """
        if self._weibulls is None:
            return np.full((2, *hazards.shape[:-1]), np.nan)  # type: ignore[return-value]
        tallies, mean_logs, log_counts, top = self._weibulls
        count, logs = np.moveaxis(hazards[..., : len(tallies)] @ tallies, -1, 0)
        count = np.maximum(count, TINY)
        log_shape = np.interp(logs / count, mean_logs, np.log(_SHAPES))
        excess = np.interp(log_shape, np.log(_SHAPES), log_counts) - np.log(count)
        shape, some = np.exp(log_shape), count > TINY
        scale = top * np.exp(np.minimum(excess / shape, 600))
        return np.where(some, shape, np.nan), np.where(some, scale, np.inf)

    @cached_property
    def _weibulls(self) -> tuple[Floats, Floats, Floats, float] | None:
        """What turns a curve into those two sums, and their values for each of the `_SHAPES`."""
        rows, ages = self.rows, self.mesh.ages
        if rows.has_ages:
            if rows.time[rows.failed].min() < 0:
                return None
            weights = at_risk(rows, ages, rows.weights)[0]
            weights[np.append(ages[0], ages[:-1]) <= 0] = 0.0
        else:
            weights = np.exp(-ages / np.median(ages)) * (ages < 5 * np.median(ages))
        size = np.flatnonzero(weights)[-1] + 1
        top, weights = ages[size - 1], weights[:size]
        shares = np.maximum(ages[:size] / top, 1e-20)
        logs = np.log(shares + np.append(shares[0], shares[:-1]))
        tallies = -np.diff([weights, weights * logs], append=0.0).T
        counts, sums = (shares ** _SHAPES[:, None] @ tallies).T
        counts = np.maximum(counts, TINY)
        return tallies, np.maximum.accumulate(sums / counts), np.log(counts), top


def _quantiles(draws: Floats, levels: list[float]) -> Floats:
    """Levels × curves × quantities, from curves × draws × quantities. Missing draws are ignored."""
    ordered = np.sort(np.minimum(draws, _ENDLESS), axis=1)
    count = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True), 1)
    found = []
    for level in levels:
        place = np.clip(level * count - 0.5, 0, count - 1)
        low, high = (
            np.take_along_axis(ordered, end(place).astype(np.intp), 1)
            for end in (np.floor, np.ceil)
        )
        found.append((low + place % 1 * (high - low))[:, 0])
    return np.where(np.array(found) > 1e-20 * _ENDLESS, np.inf, found)
