"""Many small Poisson regressions at once, and their refits to data that differ a little."""

from typing import NamedTuple

import numpy as np

from compound_survival.arrays import TINY, Bools, Floats

_MOST_STEPS = 100
_TOLERANCE = 1e-8
_FEWEST = 1e-100  # Failures in a window, so that an empty one has a logarithm.


class Fits(NamedTuple):
    """At each target: the log rate, its slope, and how far one more failure there lifts the log."""

    level: Floats
    slope: Floats
    influence: Floats


class _Step(NamedTuple):
    """A Newton step in b and c, what it takes from the level, and the influence before it."""

    b: Floats
    c: Floats
    fall: Floats
    influence: Floats


class Regressions:
    """Maximises Σ kernel·(failures·l − exposure·eˡ) − penalties, where l = a + b·u + c·u²/2.

    The sums run over the cells. The penalties are ridge₀·b²/2 + ridge₁·c²/2.

    Parameters
    ----------
    log_kernel, u
        Models × targets × cells. The distance u is zero at the target.
    ridge
        Models × 2.
    failures, log_exposure
        Cells, and models × cells.

    Attributes
    ----------
    fits
        Models × targets.
    """

    def __init__(
        self, log_kernel: Floats, u: Floats, ridge: Floats, failures: Floats, log_exposure: Floats
    ) -> None:
        self._kernel, self._u, self._ridge = np.exp(log_kernel), u, ridge
        shape, u = u.shape[:2], u.reshape(-1, u.shape[-1])
        offset = (log_kernel + log_exposure[:, None]).reshape(u.shape)
        counts = _moments(self._kernel.reshape(u.shape) * failures, u, 3)
        counts[0], ridge = np.maximum(counts[0], _FEWEST), ridge.repeat(shape[1], axis=0).T

        # The level has a closed form, which leaves a concave problem for damped Newton steps.
        slopes, steps = np.zeros((2, 2, len(u)))
        best, level, influence = np.full((3, len(u)), -np.inf)
        todo = np.arange(len(u))
        for _ in range(_MOST_STEPS):
            trial, near, own = slopes[:, todo] + steps[:, todo], u[todo], counts[:, todo]
            (b, c), penalty = trial, ridge[:, todo]
            exponent = offset[todo] + near * (b[:, None] + near * (c[:, None] / 2))
            peak = exponent.max(axis=1)
            expected = _moments(np.exp(np.maximum(exponent - peak[:, None], -100)), near, 5)
            a = np.log(own[0] / expected[0]) - peak
            value = (
                a + (b * own[1] + c * own[2] / 2 - (penalty * trial**2).sum(axis=0) / 2) / own[0]
            )
            better = value >= best[todo] - 1e-12 * (1 + np.abs(value))
            step, moved = _newton(own, expected, trial, penalty), todo[better]
            slopes[:, moved], best[moved], level[moved] = trial[:, better], value[better], a[better]
            influence[moved] = step.influence[better]
            steps[:, todo] = np.where(better, step[:2], steps[:, todo] / 4)
            todo = todo[(np.abs(steps[:, todo]) > _TOLERANCE * (1 + np.abs(trial))).any(axis=0)]
            if not len(todo):
                break
        self._slopes, self._offset = slopes.reshape(2, *shape, 1), offset.reshape(self._u.shape)
        self.fits = Fits(*(values.reshape(shape) for values in (level, slopes[0], influence)))

    def refits(self, models: Bools, failures: Floats, exposure_ratio: Floats) -> Fits:
        """Some models × targets × replicates: one Newton step towards the fits to other data.

        `failures` is replicates × cells, and `exposure_ratio` is the chosen models × the same.
        The step has each replicate's own score and curvature, so its error is of second order.
        """
        fits = []
        for model, ratio in zip(np.flatnonzero(models), exposure_ratio, strict=True):
            u, slopes = self._u[model], self._slopes[:, model]
            exponent = self._offset[model] + u * (slopes[0] + u * slopes[1] / 2)
            peak, powers = exponent.max(axis=1, keepdims=True), np.stack([u**0, u, u * u])
            powers = np.vstack([powers, powers[1:] * powers[2]])
            counts = self._kernel[model] * powers[:3] @ failures.T
            counts[0] = np.maximum(counts[0], _FEWEST)
            expected = np.exp(np.maximum(exponent - peak, -100)) * powers @ ratio.T
            step = _newton(counts, expected, slopes, self._ridge[model])
            level = np.log(counts[0] / expected[0]) - peak - step.fall
            fits.append((level, slopes[0] + step.b, step.influence))
        return Fits(*map(np.stack, zip(*fits, strict=True)))


def _moments(weights: Floats, u: Floats, count: int) -> Floats:
    """Σ weights·uᵖ over the last axis, for p from 0. It overwrites the weights."""
    sums = [weights.sum(axis=-1)]
    for power in range(1, count):
        sums.append(np.vecdot(weights, u))
        if power < count - 1:
            weights *= u
    return np.stack(sums)


def _newton(counts: Floats, expected: Floats, slopes: Floats, ridge: Floats) -> _Step:
    """The step, from the moments in u of the weighted failures and of those to expect."""
    n, (m1, m2, m3, m4) = counts[0], expected[1:] / (expected[0] + TINY)
    mean_b, mean_c = m1, m2 / 2
    # The slight excess keeps the information positive in spite of round-off.
    bb = n * (m2 * (1 + 1e-10) - m1 * m1) + ridge[0]
    cc = n * (m4 * (1 + 1e-10) - m2 * m2) / 4 + ridge[1]
    bc = n * (m3 - m1 * m2) / 2
    determinant = bb * cc - bc * bc

    def solve(first: Floats, second: Floats) -> tuple[Floats, Floats]:
        return (cc * first - bc * second) / determinant, (bb * second - bc * first) / determinant

    score_b = counts[1] - n * mean_b - ridge[0] * slopes[0]
    score_c = counts[2] / 2 - n * mean_c - ridge[1] * slopes[1]
    (b, c), (lift_b, lift_c) = solve(score_b, score_c), solve(mean_b, mean_c)
    spread = (b * b * (m2 - m1 * m1) + b * c * (m3 - m1 * m2) + c * c * (m4 - m2 * m2) / 4) / 2
    return _Step(b, c, b * mean_b + c * mean_c + spread, 1 / n + lift_b * mean_b + lift_c * mean_c)
