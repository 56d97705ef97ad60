"""Many small Poisson regressions at once."""

from typing import NamedTuple

import numpy as np

from compound_survival.arrays import Floats

_MOST_STEPS = 100


class LocalFits(NamedTuple):
    """At each target: the log rate, its slope, and how far one more failure there lifts the log."""

    level: Floats
    slope: Floats
    influence: Floats


def fit_locally(
    log_kernel: Floats, features: Floats, ridge: Floats, failures: Floats, log_exposure: Floats
) -> LocalFits:
    """Maximise Σ kernel·(failures·l − exposure·eˡ) − Σ ridge·b²/2, where l = a + b·features.

    The sums run over the cells, on the last axis. `features` is models × targets × terms × cells,
    and vanishes at the target. `ridge` is models × terms. The rest broadcast to models × targets
    × cells.
    """
    shape, (terms, cells) = features.shape[:2], features.shape[2:]
    counts = (np.exp(log_kernel) * failures).reshape(-1, cells)
    offset = (log_kernel + log_exposure).reshape(-1, cells)
    features, ridge = features.reshape(-1, terms, cells), np.repeat(ridge, shape[1], axis=0)
    total = np.maximum(counts.sum(axis=1), 1e-100)
    moment = np.einsum("ptc,pc->pt", features, counts)

    # The level has a closed form, which leaves a concave problem in b for damped Newton steps.
    slopes, step = np.zeros((2, len(total), terms))
    best, level, influence = np.full((3, len(total)), -np.inf)
    todo = np.arange(len(total))
    for _ in range(_MOST_STEPS):
        b, u, n, penalty = slopes[todo] + step[todo], features[todo], total[todo], ridge[todo]
        exponent = offset[todo] + np.einsum("pt,ptc->pc", b, u)
        peak = exponent.max(axis=1)
        share = np.exp(np.maximum(exponent - peak[:, None], -100))
        mass = share.sum(axis=1)
        share /= mass[:, None]
        a = np.log(n / mass) - peak
        value = a + (b * (moment[todo] - penalty * b / 2)).sum(axis=1) / n
        better = value >= best[todo] - 1e-12 * (1 + np.abs(value))

        mean = np.einsum("ptc,pc->pt", u, share)
        u -= mean[..., None]
        information = n[:, None, None] * ((u * share[:, None]) @ u.transpose(0, 2, 1))
        information = information * (1 + 1e-10 * np.eye(terms)) + penalty[:, None] * np.eye(terms)
        score = moment[todo] - n[:, None] * mean - penalty * b
        newton, pull = np.linalg.solve(information, np.stack([score, mean], -1)).transpose(2, 0, 1)

        moved = todo[better]
        slopes[moved], best[moved], level[moved] = b[better], value[better], a[better]
        influence[moved] = (1 / n + (mean * pull).sum(axis=1))[better]
        step[todo] = np.where(better[:, None], newton, step[todo] / 4)
        todo = todo[np.abs(step[todo]).max(axis=1) > 1e-10 * (1 + np.abs(b).max(axis=1))]
        if not len(todo):
            break
    return LocalFits(level.reshape(shape), slopes[:, 0].reshape(shape), influence.reshape(shape))
