"""How often the bounds of `life_summary` hold, and what `replacement_age` loses.

The fleets are simulated. Run as ``python -m benchmarks.lives``.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

from compound_survival import CompoundFitter

_FAILED = np.array([0.01, 0.1, 0.5])


def _censored(rng: np.random.Generator, life: np.ndarray, end: float) -> list[np.ndarray]:
    ends = end * rng.uniform(0.3, 1, len(life))
    return [np.minimum(life, ends), life < ends]


def _holds(table: pd.DataFrame, truth: np.ndarray) -> pd.Series:
    table = table.iloc[: len(truth)]
    return (table["lower"] <= truth) & (truth <= table["upper"])


def alike(
    rng: np.random.Generator, life: stats.rv_continuous, items: int, end: float, *settings: str
) -> pd.Series:
    """Items that all have one distribution of life."""
    fit = CompoundFitter(*settings).fit(*_censored(rng, life.rvs(items, random_state=rng), end))
    return _holds(fit.life_summary(), np.append(life.ppf(_FAILED), life.mean()))


def batches(rng: np.random.Generator) -> pd.Series:
    """20 batches of 30 items, whose Weibull lives of shape 2 have log-normal rates."""
    rates, unit = rng.lognormal(0, 0.5, 20), np.arange(600) % 20
    rows = _censored(rng, rng.weibull(2, 600) / np.sqrt(rates[unit]), 1.2)
    fit, ages = CompoundFitter().fit(*rows, unit=unit), np.geomspace(1e-3, 30, 4000)
    failed = -np.expm1(-np.outer(ages**2, rates)).mean(axis=1)
    truth = np.append(np.interp(_FAILED, failed, ages), np.mean(np.sqrt(np.pi / rates) / 2))
    found = _holds(fit.life_summary(), truth).astype(float)
    own = fit.life_summary(10, by="unit").xs("B10", level="quantity")
    found["a batch's B10"] = _holds(own, np.sqrt(-np.log(0.9) / rates)).mean()
    scaled = np.outer(ages, np.sqrt(rates))
    service = special.erf(scaled) * np.sqrt(np.pi / rates) / 2
    costs = ((8 - 7 * np.exp(-(scaled**2))) / service).mean(axis=1)
    age = fit.replacement_age(1, 8)["age"].item()
    found["excess cost"] = np.interp(age, ages, costs) / costs.min() - 1
    return found


def steady(rng: np.random.Generator) -> pd.Series:
    """300 items with a constant rate, for which replacing never pays."""
    fit = CompoundFitter().fit(*_censored(rng, rng.exponential(size=300), 0.6))
    return pd.Series({"replaced": np.isfinite(fit.replacement_age(1, 10)["age"].item())})


def main() -> None:
    """Print the means over some seeds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100)
    seeds, weibull = range(parser.parse_args().samples), stats.weibull_min(2)
    cases: dict[str, Callable[[np.random.Generator], pd.Series]] = {
        "50 Weibull, pooled": lambda rng: alike(rng, weibull, 50, 1.2, "weibull", "pooled"),
        "200 Weibull": partial(alike, life=weibull, items=200, end=1.2),
        "500 log-normal": partial(alike, life=stats.lognorm(0.6), items=500, end=2),
        "20 batches of 30": batches,
        "300 exponential": steady,
    }
    for name, case in cases.items():
        found = pd.DataFrame([case(np.random.default_rng(seed)) for seed in seeds])
        print(name, found.astype(float).mean().round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main()
