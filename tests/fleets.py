"""Simulated fleets whose true hazards are known."""

import numpy as np
import pandas as pd

from compound_survival import CompoundFitter


class Fleet:
    """Items with a cumulative `hazard` of an array of their ages, each watched up to its end."""

    def __init__(self, rng, hazard, ends, **columns):
        self.hazard, self.ends = hazard, np.asarray(ends, dtype=float)
        reached, life, step = rng.exponential(size=len(ends)), np.zeros(len(ends)), self.ends
        for _ in range(40):
            step = step / 2
            life += step * (hazard(life + step) < reached)
        failed = hazard(self.ends) > reached
        ages = np.where(failed, life + step, self.ends)
        self.table = pd.DataFrame({"age": ages, "failed": failed, **columns})

    def due(self, horizon):
        """Each item's true chance of failing within the horizon."""
        ahead = self.hazard(self.ends + horizon) - self.hazard(self.ends)
        return -np.expm1(-ahead) * ~self.table["failed"]

    def fit(self, family=None, method="auto", **options):
        options = {"unit": "unit" if "unit" in self.table else None} | options
        return CompoundFitter(family, method).fit("age", "failed", data=self.table, **options)


def batches(seed, hazard, items, units=20, spread=0.4, youngest=0.0):
    """Batches of log-normal risk and mixed ages, of which the oldest is about 1."""
    rng, unit = np.random.default_rng(seed), np.arange(items) % units
    risk = rng.lognormal(0, spread, units)[unit]
    return Fleet(rng, lambda t: risk * hazard(t), rng.uniform(youngest, 1, items), unit=unit)


def forecast(fit, horizon, **options):
    """The fleet's one row."""
    return fit.forecast(horizon, **options).iloc[0]


def width(table):
    return table["upper"] - table["lower"]


def covers(table, truth):
    return (table["lower"] <= truth) & (truth <= table["upper"])


def inspected(life, visits):
    """The bounds on some lives, from a row of ages of inspection for each."""
    before = visits < life[:, None]
    return np.where(before, visits, 0).max(axis=1), np.where(before, np.inf, visits).min(axis=1)
