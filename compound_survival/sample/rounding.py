"""Read rounded ages as the intervals that they are."""

from dataclasses import replace

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.sample.calendar import Dates
from compound_survival.sample.table import Rounding, S, Sample

_BELOW = {"up": 1.0, "nearest": 0.5, "down": 0.0}  # Periods from an interval's start to its label.
_SLACK = 0.13  # Of a period: months as years to two decimals, or as days, are so far off.
_EXACT = 1e-6  # The slack among ages that are few or far apart.
_SAME_AGE = 1e-9  # Of the greatest age: closer ones differ only by round-off.
_MOST_PERIODS = 100_000
_MOST_DISTINCT, _SAMPLED = 0.75, 20_000  # Of the failures, and how many are looked at for that.


def read_rounding(sample: S, like: Sample | None = None) -> S:
    """The sample with each failure's interval, and `rounding` settled.

    New rows are read `like` a fit's. As for Kaplan-Meier, a failure at t came in the period that
    ends at t, and a row censored at t lasted to t. Failures at age zero show rounding down instead.
    """
    rounding, step = sample.rounding, 0.0
    if sample.lower is not None:
        return sample
    if like is not None and rounding in ("auto", like.rounding) and sample.has_ages:
        if like.step:
            return _as_intervals(sample, like.rounding, like.step, like.overrun)
        rounding = "none"
    if rounding == "none" or not sample.has_ages or not sample.n_failures:
        return replace(sample, rounding="none")
    counts = sample.events * sample.row_weights
    ages, counts = sample.time[counts > 0], counts[counts > 0]
    finest = sample.calendar.resolution if isinstance(sample.calendar, Dates) else 0.0
    if rounding == "auto":
        step = max(coarse_period(ages, counts.sum()), finest)
        if not _matters(ages, counts, step):
            return replace(sample, rounding="none")
        rounding = "nearest" if _of_dates(sample, step) else "down" if ages.min() == 0 else "up"
    step = step or max(_period(ages), finest) or _period(sample.time)
    step = step or float(len(np.unique(ages)) == 1) * ages[0]
    if not step:
        problem = f'is "{rounding}", but the ages at failure are not multiples of any period'
        raise Refusal(problem, "leave it out", "rounding")
    if rounding == "up" and ages.min() <= 0 <= sample.time.min():
        raise Refusal('is "up", but some rows fail at age zero', 'use "down"', "rounding")
    return _as_intervals(sample, rounding, step)


def _as_intervals(sample: S, rounding: Rounding, step: float, overrun: float | None = None) -> S:
    time, failed = sample.time, sample.failed
    lower = time - _BELOW[rounding] * step
    upper = lower + step
    if time.min() >= 0:
        # An item was at risk only from its entry, though a later row of it may start anywhere.
        lower = np.where(lower < _SLACK * step, 0.0, lower)
        lower = np.where(sample.continuing, lower, np.maximum(lower, sample.starts))
    running = ~failed & ~sample.continued & (sample.weights > 0)
    if rounding == "nearest" and _of_dates(sample, step):
        assert isinstance(sample.calendar, Dates)
        # An item began amid its first day or month, and was watched through the as-of day.
        overrun = sample.calendar.day - step / 2
        running = running if sample.retired is None else running & ~sample.retired
    elif overrun is None:
        # Failures in the period after the last watch ended show that watches were rounded down too.
        last = time[running].max(initial=-np.inf) - _SLACK * step
        overrun = (
            step / 2 * bool(rounding == "down" and running.any() and time[failed].max() > last)
        )
    time = time + running * overrun
    time = np.maximum(time, sample.starts) if overrun < 0 else time
    lower, upper = np.where(failed, lower, time), np.where(failed, upper, time)
    read = {"rounding": rounding, "step": step, "overrun": overrun, "lower": lower, "upper": upper}
    return replace(sample, time=time, **read)  # type: ignore[arg-type]


def _of_dates(sample: Sample, step: float) -> bool:
    """Whether the period is that of the dates. Two rounded dates differ by a centred error."""
    calendar = sample.calendar
    return isinstance(calendar, Dates) and abs(calendar.resolution - step) < _SLACK * step


def coarse_period(ages: Floats, failures: float) -> float:
    """The period of ages at which so many failures are plainly tied, or 0."""
    some = ages[:: len(ages) // _SAMPLED + 1]
    return (
        0.0
        if len(np.unique(some)) > _MOST_DISTINCT * failures * len(some) / len(ages)
        else _period(ages)
    )


def _period(ages: Floats) -> float:
    """The step of the lattice on which the ages lie, or 0."""
    distinct = np.unique(ages)
    distinct = distinct[np.diff(distinct, prepend=-np.inf) > _SAME_AGE * np.abs(distinct).max()]
    if len(distinct) < 2:
        return 0.0
    gaps = np.diff(distinct)
    periods = np.rint(gaps / gaps[gaps < 1.5 * gaps.min()].mean())
    step = float(gaps.sum() / periods.sum())
    # Among a few ages, so much slack would find a lattice by chance.
    slack = _SLACK if np.mean(periods == 1) > 0.5 and len(gaps) > 4 else _EXACT
    regular = np.abs(gaps / step - periods).max() < slack and periods.sum() < _MOST_PERIODS
    return step if regular else 0.0


def _matters(ages: Floats, counts: Floats, step: float) -> bool:
    """Whether the rounding would move the failures' mean log age by over its standard error."""
    if not step or ages.min() < 0:
        return False
    middles = np.maximum(ages - step / 2, step / 4)
    bias = np.average(np.log1p(step / 2 / middles), weights=counts)
    return bool(bias**2 * counts.sum() > np.cov(np.log(middles), aweights=counts, ddof=0))
