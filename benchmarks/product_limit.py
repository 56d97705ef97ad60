"""The product-limit method on simulated fleets: its regret in each family.

Run ``python -m benchmarks.product_limit --help`` from the repository's root.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.scenarios import PRIORS
from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter, families, simulation

RATES = PRIORS["gamma"]
CASES = {
    "exponential; gamma rates": (families.Exponential(), *RATES),
    "normal, σ 1; means N(0, 1)": (families.Normal(1), stats.norm(), None),
    "normal, σ 1; means 0 or 3 (.2, .8)": (families.Normal(1), [0, 3], [0.2, 0.8]),
    "log-normal, σ 0.6; means N(7, 0.8²)": (families.LogNormal(0.6), stats.norm(7, 0.8), None),
    "log-normal, σ 1; means N(7, 0.5²)": (families.LogNormal(1), stats.norm(7, 0.5), None),
    "gamma, shape 3; gamma rates": (families.Gamma(3), *RATES),
    "gamma, shape 2; uniform rates": (families.Gamma(2), *PRIORS["uniform"]),
    "gamma, shape 0.5; gamma rates": (families.Gamma(0.5), *RATES),
}
# Each design gives the quantile of the fleet's lifetimes at which a unit's follow-up ends.
DESIGNS = {
    "40% censored, at random ages": stats.uniform(0.2, 0.8),
    "40% censored, at one age": stats.uniform(0.6, 1e-12),
    "99% censored, at random ages": stats.uniform(0, 0.02),
}


def censored_fleet(case: tuple, design: str, n: int, seed: list[int]) -> pd.DataFrame:
    family, prior, masses = case
    rng = np.random.default_rng(seed)
    lives = simulation.simulate_fleet(family, prior, 50_000, masses=masses, seed=rng)["duration"]
    ends = np.quantile(lives, DESIGNS[design].rvs(n, random_state=rng))
    return simulation.simulate_fleet(family, prior, n, masses=masses, censoring=ends, seed=rng)


def regrets(case: tuple, fleet: pd.DataFrame) -> np.ndarray:
    """Of the best constant (the oracle's mean), of the pooled fit, and of the method."""
    family, prior, masses = case
    best = simulation.oracle(family, prior, fleet, masses=masses, nodes=96)
    fitter = CompoundFitter(family, "product-limit").fit("duration", "failed", data=fleet)
    rules = best.mean(), fitter.pooled_, fitter.estimates_["estimate"]
    return np.array([np.mean((rule - best) ** 2) for rule in rules])


def accuracy(samples: int, seed: int) -> None:
    tables = {
        rival: pd.DataFrame(np.nan, list(CASES), list(DESIGNS))
        for rival in ("best constant", "pooled fit")
    }
    for name, case in CASES.items():
        for design in DESIGNS:
            fleets = (censored_fleet(case, design, 5000, [seed, k]) for k in range(samples))
            *rivals, ours = np.mean([regrets(case, fleet) for fleet in fleets], axis=0)
            for table, regret in zip(tables.values(), rivals, strict=True):
                table.loc[name, design] = regret / ours
    for rival, table in tables.items():
        print(f"## The {rival}'s regret over ours: {samples} fleets of 5,000 units, seed {seed}\n")
        print(markdown(table, "Fleet"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=50, help="fleets in each accuracy cell")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    accuracy(args.samples, args.seed)


if __name__ == "__main__":
    main()
