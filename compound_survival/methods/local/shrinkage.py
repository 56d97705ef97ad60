"""How far to leave the pooled fit, and how sure of each unit the rule then is."""

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.methods.local.curves import ahead
from compound_survival.product_limit.local import LocalFit

# Both were chosen on simulated fleets. With less, the rule loses to the pooled fit where units
# differ little, and with more it gives up gains on the scoreboard.
_CAUTION, _SHARPNESS = 0.45, 1.5
_LEAST_GAIN = 0.03  # In log-likelihood. At this gain, the odds on the pooled fit are at least even.
_SHARES = np.array([0, 0.01, 0.1, 0.5, 1])  # Of a departure, at which its likelihood is tried.
_MOST_INFORMATION = 1e3  # In one lifetime, for tied data, whose jackknife variance is zero.
_VAST = 1e30  # Powers of larger numbers would overflow.
_USUAL_SPREAD = 0.6  # The standard deviation of η, in `_scale`s, where the data cannot show it.


def kept_share(fit: LocalFit, means: Floats) -> Floats:
    """For each replicate, the share of the curves' departure from the pooled fit to keep.

    The evidence against the pooled fit is set against the stake, which is the departure's mean
    square, noise included, over the pooled fit's own variance. A stake counts for more where the
    departure is large beside η itself, and where one lifetime holds little information.
    """
    cells, departures = fit.cells, means - fit.pooled[:, None, None]
    count, scale = cells.exits.sum(), _scale(fit)
    relative = (departures / scale).clip(-_VAST, _VAST)
    squares = (relative**2 + cells.variance(relative)) * cells.exits
    departure = squares.sum(axis=(1, 2)) / count
    variance = max(float(cells.variance(fit.pooled / scale)), 1 / (_MOST_INFORMATION * count))
    information = 1 / (count * variance)
    stake = departure / variance * np.sqrt(departure / information)
    # A shape that no mixture can have is no evidence, so the monotone curve must fit better too.
    fits = fit.log_likelihood(fit.pooled[:, None] + _SHARES[:, None, None] * departures[:, 1])
    gain = np.expm1((fits.max(axis=0) - fits[0]).clip(1 / _VAST, 600))
    odds = fit.pooled_weight / np.maximum(1 - fit.pooled_weight, 1e-16)
    odds = np.maximum(odds, _LEAST_GAIN / gain)
    return np.asarray(1 / (1 + (_CAUTION * stake * odds) ** _SHARPNESS))


def deviations(fit: LocalFit, means: Floats, share: Floats, shrunk: Floats) -> Floats:
    """Statuses × cells: the posterior standard deviation of η.

    A failure's variance is (log f)″, the slope of its mean, and a survivor's follows by the law of
    total variance. The error of the means themselves is added.
    """
    cells, middles, pooled = fit.cells, fit.cells.grid.middles, fit.pooled[0]
    censored, failed = shrunk[0] - pooled
    scale = -shrunk[0] if fit.family.link == "log" else np.full(shrunk[0].shape, _scale(fit))
    # A spread within the second derivative's error would not have shown.
    hidden = np.sqrt(cells.variance(np.gradient(fit.slope, middles, axis=1)))
    hidden = np.minimum(hidden, (_USUAL_SPREAD * scale[1]) ** 2)
    variance = np.hypot(np.gradient(failed, middles), hidden)
    beyond = variance[-1:] * (scale[0, -1] / scale[1, -1]) ** 2
    squares = ahead(fit, (variance + failed**2)[None], beyond + censored[-1] ** 2)[0]
    error = cells.variance(shrunk) + share[0] * (1 - share[0]) * (means[0] - pooled) ** 2
    return np.asarray(np.sqrt(np.stack([(squares - censored**2).clip(0), variance]) + error))


def _scale(fit: LocalFit) -> float:
    """A large change in η: a rate itself, or one over the spread of a unit's statistic."""
    return float(-fit.pooled[0] if fit.family.link == "log" else 1 / fit.cells.grid.spread)
