"""What the data show without a model, as the plots draw it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from compound_survival.arrays import TINY, Floats, sum_by
from compound_survival.product_limit.risk import RiskTable
from compound_survival.product_limit.turnbull import Turnbull
from compound_survival.sample import Sample


def _has_bounds(rows: Sample) -> bool:
    return rows.lower is not None and bool(np.any(rows.lower != rows.upper))


def plotting_positions(rows: Sample) -> tuple[Floats, Floats]:
    """The ages at failure, and the share that had failed by each.

    They are median ranks: Johnson's adjusted ranks, in Benard's approximation. Tied failures have
    one point, at the last one's rank. Intervals have Turnbull's estimate at each cell's end.
    """
    if not rows.n_failures:
        return np.zeros(0), np.zeros(0)
    if _has_bounds(rows):
        curve = Turnbull.of(rows)
        ages, shares = curve.ends, 1 - curve.survival(curve.ends)
        kept = (shares < 1) & (np.diff(shares, prepend=0.0) > 1e-9)
        return ages[kept], shares[kept]
    risk = RiskTable.of(replace(rows, weights=rows.row_weights, weight_type="count"))
    count = float(rows.row_weights @ ~rows.continuing)
    ranks = (count + 1) * (1 - np.cumprod((risk.survivors + 1) / (risk.at_risk + 1)))
    # A sampling weight may make a first rank less than 1.
    return risk.times, (ranks - 0.3 * np.minimum(ranks, 1)) / (count + 0.4)


def mean_hazards(rows: Sample, edges: Floats) -> Floats:
    """The failure rate between some ages, which for a repair log is the rate of repairs."""
    if rows.recurrent:
        repairs = mean_repairs(rows, 0.05)["observed"]
        totals = repairs.to_numpy()[repairs.index.searchsorted(edges, side="right") - 1]
    else:
        survival = (Turnbull if _has_bounds(rows) else RiskTable).of(rows).survival(edges)
        totals = -np.log(np.where(survival > 0, survival, np.nan))
    return np.asarray(np.diff(totals) / np.diff(edges))


def mean_repairs(log: Sample, alpha: float) -> pd.DataFrame:
    """Nelson's mean cumulative function, with limits from Lawless and Nadeau's variance.

    That variance is the sum of the squares of the machines' own residuals, so it holds however
    much machines differ.
    """
    assert log.entry is not None
    ages, stop = np.unique(np.append(0.0, log.time), return_inverse=True)
    start, stop, size = np.searchsorted(ages, log.entry), stop[1:], len(ages) + 1
    first, last = ~log.continuing, ~log.continued

    def running(places: np.ndarray, values: Floats | float) -> Floats:
        return np.cumsum(sum_by(places, values * np.ones(len(places)), size))[:-1]

    watched = np.maximum(running(start[first], 1.0) - running(stop[last] + 1, 1.0), 1)
    steps = sum_by(stop, log.events, len(ages)) / watched
    mean, shares = np.cumsum(steps), np.cumsum(steps / watched)
    # While a row lasts, its machine's residual is a constant less the share that all have.
    own, machine = log.events / watched[stop], np.cumsum(first) - 1
    before = np.cumsum(own) - own
    before += (np.append(0.0, shares)[start[first]] - before[first])[machine]
    count, total, squares = (running(start, before**k) - running(stop, before**k) for k in range(3))
    variance = squares - 2 * total * shares + count * shares**2
    variance += running(stop[last], (before + own - shares[stop])[last] ** 2)
    error = np.sqrt(np.maximum(variance, 0.0)) / (mean + TINY) * (mean > 0)
    factor = np.exp(special.ndtri(1 - alpha / 2) * error)
    return pd.DataFrame({"observed": mean, "lower": mean / factor, "upper": mean * factor}, ages)
