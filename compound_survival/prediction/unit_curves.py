"""Every unit's own Kaplan-Meier curve, in one pass."""

import numpy as np

from compound_survival.arrays import Floats, max_by, sum_by
from compound_survival.sample import Sample


def survival_by_unit(sample: Sample, times: Floats) -> Floats:
    """Units × increasing times. A curve is missing past its unit's last row, unless it is zero."""
    ends = [sample.time] if sample.entry is None else [sample.time, sample.watched_from]
    age, unit = np.concatenate(ends), np.tile(sample.unit_codes, len(ends))
    copies = np.concatenate([sample.copies, -sample.copies][: len(ends)])
    deaths = np.append(sample.events * sample.copies, np.zeros(len(age) - len(sample)))
    # At a tie, failures leave one by one before the rest, which multiplies out to the tied factor.
    order = np.lexsort((deaths == 0, age, unit))
    age, unit, copies, deaths = age[order], unit[order], copies[order], deaths[order]
    after = np.cumsum(copies)
    at_risk = after[np.searchsorted(unit, unit, side="right") - 1] - after + copies
    factors = np.log(np.maximum(1 - deaths / np.maximum(at_risk, np.maximum(deaths, 1)), 1e-320))
    width = len(times) + 1
    steps = sum_by(unit * width + np.searchsorted(times, age), factors, sample.n_units * width)
    logs = np.cumsum(steps.reshape(-1, width)[:, :-1], axis=1)
    last = max_by(unit, age, sample.n_units)
    survival = np.where(times > last[:, None], np.nan, np.exp(np.maximum(logs, -700)))
    return np.where(logs < -700, 0.0, survival)
