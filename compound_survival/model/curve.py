"""The flexible hazard: a Weibull, times a random walk that is level within each cell of age."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from compound_survival.arrays import Bools, Floats, Ints, log, sum_by, weighted_quantile
from compound_survival.model import hyperpriors
from compound_survival.sample import Sample
from compound_survival.sample.rounding import coarse_period

_CELLS = 26  # More cells change the backtests' losses by under 2%.
_FUTURE = np.cumsum(0.03 * 1.15 ** np.arange(28))  # In log age, up to 18,000 times the oldest.
_SMALLEST_LOG = -600.0


class Process(NamedTuple):
    """A Gaussian process of unit amplitude, as independent standard normal coefficients.

    Attributes
    ----------
    basis
        Cells × coefficients. Within the data it has no level, which belongs to θ.
    slopes
        The trend in log age that was taken out of each column, as it belongs to the shape.
    """

    basis: Floats
    slopes: Floats


@dataclass(frozen=True, eq=False)
class Curve:
    """The cells of age, which run on past the data.

    Attributes
    ----------
    edges
        From zero up.
    shares
        The weight of each cell within the data, mostly by its failures.
    shape
        The power law that the cumulative hazard follows within a cell.
    onset
        The processes run in log(1 + age / onset).
    """

    edges: Floats
    shares: Floats
    shape: float
    onset: float
    reference_age: float

    @classmethod
    def of(
        cls, sample: Sample, oldest: float, shape: float, reference_age: float, knots: Floats | None
    ) -> Self:
        """Cells that suit a sample, unless they are to end at given knots."""
        weights = sample.row_weights
        counts = sample.events * weights
        ages = (sample.time if sample.upper is None else sample.upper)[counts > 0]
        ages, counts = np.minimum(ages, oldest), counts[counts > 0]
        levels = np.linspace(0, 1, 4 * _CELLS + 1)
        quantiles = weighted_quantile(ages, counts, np.maximum(levels, 1e-9))
        exits = np.average(np.minimum(sample.time, oldest), weights=weights * ~sample.continued)
        onset = hyperpriors.ONSET * float(np.sqrt(quantiles[2 * _CELLS] * exits))
        if knots is None:
            # Quantiles of the failures alone would miss the far side of a bathtub.
            bulk = weighted_quantile(sample.time, weights, 0.995)  # Older items get few cells.
            first = min(quantiles[1], oldest / 2)
            mesh = np.geomspace(first / 1.05, oldest, 500)
            x = np.log1p(mesh / onset)
            x -= 0.8 * np.maximum(x - np.log1p(max(bulk, quantiles[-2]) / onset), 0.0)
            progress = (
                0.55 * (x - x[0]) / x[-1]
                + 0.25 * np.interp(mesh, quantiles, levels)
                + 0.2 * np.linspace(0, 1, len(mesh))
            )
            knots = np.interp(np.linspace(progress[0], progress[-1], _CELLS), progress, mesh)[:-1]
            # A cell between two ticks of rounded ages would be empty whatever the hazard.
            if step := sample.step or coarse_period(ages, counts.sum()):
                knots = ages.max() + step * np.rint((knots - ages.max()) / step)
        knots = np.unique(knots[(knots > 1e-9 * oldest) & (knots < oldest * (1 - 1e-6))])
        seen = np.concatenate([[0.0], knots, [oldest]])
        cell = np.searchsorted(knots * (1 + 1e-9), ages)
        shares = 0.8 * sum_by(cell, counts, len(knots) + 1) / counts.sum() + 0.2 / (len(knots) + 1)
        return cls(np.append(seen, oldest * np.exp(_FUTURE)), shares, shape, onset, reference_age)

    @property
    def n_seen(self) -> int:
        """How many cells lie within the data."""
        return len(self.shares)

    @property
    def oldest(self) -> float:
        """The age at which the data end."""
        return float(self.edges[self.n_seen])

    @cached_property
    def _log_ends(self) -> Floats:
        return np.log(self.edges[1:] / self.oldest)

    @cached_property
    def _log_widths(self) -> Floats:
        return np.diff(self._log_ends, prepend=-np.inf)

    def log_weibull(self, shape: Floats | float) -> Floats:
        """The log of the rise in (age / oldest)^shape over each cell, along a new last axis."""
        power = np.asarray(shape)[..., None]
        return np.asarray(power * self._log_ends + np.log(-np.expm1(-power * self._log_widths)))

    def mean_log_ages(self, shape: float) -> Floats:
        """The mean of log(age / oldest) over the failures that a Weibull puts in each cell."""
        widths = np.minimum(self._log_widths, 600 / shape)
        return np.asarray(self._log_ends + widths / np.expm1(shape * widths) - 1 / shape)

    @cached_property
    def log_ages(self) -> Floats:
        """Each cell's middle, as log(age / oldest)."""
        return self.mean_log_ages(self.shape)

    def locate(self, ages: Floats) -> tuple[Ints, Floats]:
        """Each age's cell, and the share of the cell's cumulative hazard that comes before it."""
        cell = np.searchsorted(self.edges[1:-1] * (1 + 1e-9), ages)
        logs = log(ages / self.oldest)
        logs -= self._log_ends[cell]
        powers = np.exp(np.clip(self.shape * logs, _SMALLEST_LOG, 100.0, out=logs), out=logs)
        below = np.exp(-self.shape * self._log_widths)[cell]
        return cell, np.maximum((powers - below) / (1 - below), 0.0)

    def log_density(self, ages: Floats, cell: Ints) -> Floats:
        """The log of the derivative of that share."""
        scaled = self.shape * np.log(ages / self.oldest) - self.log_weibull(self.shape)[cell]
        return np.asarray(scaled + np.log(self.shape / ages))

    @cached_property
    def before_reference(self) -> Floats:
        """The share of each cell that comes before the reference age."""
        (cell,), (share,) = self.locate(np.array([self.reference_age]))
        return np.asarray(
            np.interp(np.arange(len(self.log_ages)), [cell - 1, cell, cell + 1], [1, share, 0])
        )

    def faded(self, persistence: Floats | float) -> Floats:
        """How far each cell's log age runs ahead of one that levels off past the data."""
        length = np.asarray(persistence)[..., None]
        beyond = np.maximum(self.log_ages, 0.0)
        return np.asarray(beyond + length * np.expm1(-beyond / length))

    @cached_property
    def _x(self) -> Floats:
        return np.log1p(np.exp(self.log_ages) * self.oldest / self.onset)

    def trend(self, *, power_law: bool) -> Process:
        """A straight line, in log age if it is to be a `power_law`."""
        return self._centred((self.log_ages if power_law else self._x)[:, None], detrend=False)

    def brownian(self, knots: int, *, detrend: bool) -> Process:
        """A Brownian motion, exact at about so many knots within the data and some beyond."""
        at = self._knots(knots)
        return self._centred(_interpolate(np.minimum.outer(self._x, self._x[at]), at), detrend)

    def integrated_slope(self, knots: int) -> Process:
        """The integral of an Ornstein-Uhlenbeck process, detrended."""
        at, length = self._knots(knots), hyperpriors.BEND_LENGTH
        s, t = self._x[:, None] / length, self._x[at] / length
        kernel = 2 * np.minimum(s, t) + np.expm1(-s) + np.expm1(-t) - np.expm1(-np.abs(s - t))
        return self._centred(length * _interpolate(kernel, at), detrend=True)

    def is_seen(self, basis: Floats) -> Bools:
        """Which columns of a basis are not zero throughout the data."""
        return np.asarray(np.abs(basis[: self.n_seen]).max(axis=0) > 1e-7)

    def _knots(self, count: int) -> Ints:
        seen = np.linspace(self.n_seen - 1, 0, count, endpoint=count >= self.n_seen)
        beyond = np.geomspace(3, len(_FUTURE), int(np.clip(count // 2, 3, 10)))
        return np.unique(np.rint(np.append(seen, self.n_seen - 1 + beyond)).astype(int))

    def _centred(self, basis: Floats, detrend: bool) -> Process:
        seen, shares = slice(self.n_seen), self.shares
        centred = self.log_ages - shares @ self.log_ages[seen]
        slopes = detrend * (shares * centred[seen]) @ basis[seen]
        slopes /= shares @ centred[seen] ** 2 + 1e-12
        basis = basis - shares @ basis[seen] - np.outer(centred, slopes)
        # Columns that the data tell apart make the amplitude's update nearly exact. Those that lie
        # wholly past the data stay as they are.
        live = np.flatnonzero(self.is_seen(basis))
        turn = np.linalg.eigh((basis[seen, live].T * shares) @ basis[seen, live])[1][:, ::-1]
        turn *= np.sign(np.sqrt(np.arange(1.0, len(live) + 1)) @ turn)
        basis[:, live], slopes[live] = basis[:, live] @ turn, slopes[live] @ turn
        return Process(basis, slopes)


def _interpolate(kernel: Floats, knots: Ints) -> Floats:
    """A process's mean given its values at some knots, in terms of their innovations."""
    square = kernel[knots] + 1e-10 * np.diag(np.diag(kernel[knots]) + 1e-3)
    return np.asarray(np.linalg.solve(np.linalg.cholesky(square), kernel.T).T)


def end_of_record(sample: Sample) -> float:
    """The oldest age seen, leaving aside a few items that lie far beyond all the others."""
    last = (sample.weights > 0) & ~sample.continued
    ages = (sample.time if sample.upper is None else np.maximum(sample.time, sample.upper))[last]
    counts = sample.weights[last] if sample.weight_type == "count" else np.ones(len(ages))
    most = min(hyperpriors.STRAY_ITEMS, int(counts.sum() // 20))
    top = np.argpartition(ages, -min(most + 1, len(ages)))[-most - 1 :]
    top = top[np.argsort(-ages[top])]
    stray = (ages[top[:-1]] > hyperpriors.STRAY_GAP * ages[top[1:]]) & (
        np.cumsum(counts[top[:-1]]) <= most
    )
    end = ages[top[np.flatnonzero(stray).max(initial=-1) + 1]]
    return float(end if sample.events @ (sample.weights * (sample.time <= end)) else ages.max())
