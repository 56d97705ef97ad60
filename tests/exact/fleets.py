"""Small simulated fleets, each with the default method's fit and a horizon to forecast."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from compound_survival import CompoundFitter


class Case(NamedTuple):
    fitter: CompoundFitter
    horizon: float


def _rates(rng, count):
    return rng.gamma(2.5, 1 / 2.5, count)


def _watched(lives, watches, **columns):
    return pd.DataFrame({"age": np.minimum(lives, watches), "failed": lives <= watches, **columns})


def _batches(rng, risks, size, shape=1.8, watches=(0.3, 1.0)):
    """Batches of Weibull lives, each watched for a time of its own."""
    unit = np.arange(len(risks)).repeat(size)
    lives = (rng.exponential(size=len(unit)) / risks[unit]) ** (1 / shape)
    return _watched(lives, rng.uniform(*watches, len(risks))[unit], unit=unit)


def _fit(family, data, horizon, **columns):
    columns = {name: name for name in ("unit", "entry") if name in data} | columns
    return Case(CompoundFitter(family).fit("age", "failed", data=data, **columns), horizon)


def exponential_singles(rng, units=120):
    lives = rng.exponential(1 / _rates(rng, units))
    return _fit("exponential", _watched(lives, rng.uniform(0.3, 1.5, units)), 1.0)


def totals(rng, units=40):
    exposure = rng.uniform(1, 8, units)
    rates = np.where(rng.random(units) < 0.25, 2.5, 0.6)
    return Case(CompoundFitter().fit_counts(rng.poisson(rates * exposure), exposure), 5.0)


def weibull_batches_with_a_covariate(rng, units=30):
    load = rng.normal(size=units)
    data = _batches(rng, _rates(rng, units) * np.exp(0.5 * load), 10)
    return _fit("weibull", data.assign(load=load[data.unit]), 0.5, formula="load")


def six_covariates(rng, units=30):
    loads = pd.DataFrame(rng.normal(size=(units, 6))).add_prefix("load")
    data = _batches(rng, _rates(rng, units) * np.exp(0.5 * loads.load0.to_numpy()), 10)
    return _fit("weibull", data.join(loads, on="unit"), 0.5, formula=" + ".join(loads))


def weibull_singles(rng, units=120):
    return _fit("weibull", _batches(rng, _rates(rng, units), 1, watches=(0.5, 1.5)), 0.5, unit=None)


def many_weibull_singles(rng):
    return weibull_singles(rng, 800)


def selected_entry(rng, units=100):
    data = _batches(rng, _rates(rng, 3 * units), 1, watches=(0.8, 1.6))
    data["entry"] = rng.uniform(0, 0.7, len(data))
    return _fit("weibull", data[data.age > data.entry].head(units), 0.5, unit=None)


def log_normal_batches(rng, units=30):
    unit = np.arange(units).repeat(6)
    lives = rng.lognormal(rng.normal(0, 0.5, units)[unit], 0.6)
    return _fit("lognormal", _watched(lives, rng.uniform(0.6, 1.8, units)[unit], unit=unit), 0.7)


def whole_months(rng, units=30):
    unit = np.arange(units).repeat(10)
    lives = 6 * (rng.exponential(size=len(unit)) / _rates(rng, units)[unit]) ** (1 / 1.3)
    data = _watched(np.ceil(lives), rng.integers(2, 7, units)[unit], unit=unit)
    return _fit("weibull", data, 3.0, rounding="up")


def a_level_without_a_failure(rng, units=30):
    maker = np.repeat(["a", "b", "c"], [units // 2, units - units // 2 - 3, 3])
    risks = _rates(rng, units) * pd.Series({"a": 1, "b": 0.5, "c": 1e-9})[maker].to_numpy()
    data = _batches(rng, risks, 8)
    return _fit("weibull", data.assign(maker=maker[data.unit]), 0.5, formula="maker")


def nested_groups(rng, sites=8):
    site = np.arange(sites).repeat(5)
    data = _batches(rng, _rates(rng, len(site)) * rng.lognormal(0, 0.6, sites)[site], 10)
    return _fit("weibull", data.assign(site=site[data.unit]), 0.5, groups="site")


def default_on_a_weibull(rng, units=40):
    return _fit(None, _batches(rng, 0.4 * _rates(rng, units), 10), 0.5)


def default_on_a_bathtub(rng, units=30):
    unit = np.arange(units).repeat(20)
    early, late = rng.exponential(size=(2, len(unit))) / _rates(rng, units)[unit]
    lives = np.minimum((early / 0.2) ** 2, (late / 0.6) ** (1 / 5))
    return _fit(None, _watched(lives, rng.uniform(0.4, 1.1, units)[unit], unit=unit), 0.3)


def units_that_age_differently(rng, units=12):
    shapes = rng.lognormal(0.4, 0.35, units).repeat(60)
    return _fit(None, _batches(rng, _rates(rng, units), 60, shapes, (0.5, 1.0)), 0.3)
