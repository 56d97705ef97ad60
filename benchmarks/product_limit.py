"""The product-limit method on simulated fleets: regret, deletion and coverage.

Run ``python -m benchmarks.product_limit --help`` from the repository's root.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.scenarios import PRIORS
from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter, families, simulation
from compound_survival.simulation.truth import discretise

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
    "99% censored, at one age": stats.uniform(0.01, 1e-12),
}
LIGHT, HEAVY = list(DESIGNS)[:2], list(DESIGNS)[2:]
# Where one lifetime says little: each family with its designs and sizes.
WEAK = {
    "shape": [(families.Gamma(shape), LIGHT, (200, 2000)) for shape in (0.25, 0.5, 0.8)],
    "censoring": [
        (family, HEAVY, (1000, 5000))
        for family in (
            families.Exponential(),
            *map(families.Gamma, (0.5, 3)),
            families.LogNormal(1),
        )
    ],
}


def censored_fleet(case: tuple, design: str, n: int, seed: list[int]) -> pd.DataFrame:
    family, prior, masses = case
    rng = np.random.default_rng(seed)
    lives = simulation.simulate_fleet(family, prior, 50_000, masses=masses, seed=rng)["duration"]
    ends = np.quantile(lives, DESIGNS[design].rvs(n, random_state=rng))
    return simulation.simulate_fleet(family, prior, n, masses=masses, censoring=ends, seed=rng)


def fit(family: families.Family, fleet: pd.DataFrame, **options: str) -> CompoundFitter:
    return CompoundFitter(family, "product-limit").fit("duration", "failed", data=fleet, **options)


def regrets(case: tuple, fleet: pd.DataFrame) -> np.ndarray:
    """Of the best constant (the oracle's mean), of the pooled fit, and of the method."""
    family, prior, masses = case
    best = simulation.oracle(family, prior, fleet, masses=masses, nodes=96)
    fitter = fit(family, fleet)
    rules = best.mean(), fitter.pooled_, fitter.estimates_["estimate"]
    return np.array([np.mean((rule - best) ** 2) for rule in rules])


def accuracy(samples: int, seed: int) -> None:
    designs = list(DESIGNS)[:3]
    tables = {
        rival: pd.DataFrame(np.nan, list(CASES), designs)
        for rival in ("best constant", "pooled fit")
    }
    for name, case in CASES.items():
        for design in designs:
            fleets = (censored_fleet(case, design, 5000, [seed, k]) for k in range(samples))
            *rivals, ours = np.mean([regrets(case, fleet) for fleet in fleets], axis=0)
            for table, regret in zip(tables.values(), rivals, strict=True):
                table.loc[name, design] = regret / ours
    for rival, table in tables.items():
        print(f"## The {rival}'s regret over ours: {samples} fleets of 5,000 units, seed {seed}\n")
        print(markdown(table, "Fleet"))


def with_rates(family: families.Family, prior: str) -> tuple:
    """A case in which 32 atoms of a prior speed up the family's clock."""
    rates, masses = discretise(*PRIORS[prior], 32)
    return family, rates if family.link == "log" else -np.log(rates), masses


def fallback(kind: str, samples: int, seed: int) -> None:
    """Our regret over the pooled fit's, in the worst of a family's designs and sizes."""
    table = pd.DataFrame(0.0, [str(family) for family, *_ in WEAK[kind]], list(PRIORS))
    for (family, designs, sizes), prior in product(WEAK[kind], PRIORS):
        case = with_rates(family, prior)
        for design, n in product(designs, sizes):
            fleets = (censored_fleet(case, design, n, [seed, k]) for k in range(samples))
            _, pooled, ours = np.sum(
                [regrets(case, f) for f in fleets if f["failed"].any()], axis=0
            )
            table.loc[str(family), prior] = max(table.loc[str(family), prior], ours / pooled)
    print(f"## Our regret over the pooled fit's, at worst: {samples} fleets, seed {seed}\n")
    print(markdown(table, "Family"))


def deletion(samples: int, seed: int) -> None:
    """Each rate against that of a refit without its unit, in percent."""
    rows = {}
    for name, n in product(("exponential; gamma rates", "gamma, shape 3; gamma rates"), (60, 300)):
        family, gaps = CASES[name][0], []
        for k in range(samples):
            fleet = censored_fleet(CASES[name], LIGHT[0], n, [seed, k]).sort_values("duration")
            found = fit(family, fleet).estimates_["estimate"]
            for j in fleet.index[n // 60 - 1 :: n // 60]:
                row = fit(family, fleet.drop(j)).predict("duration", "failed", data=fleet.loc[[j]])
                gaps.append(100 * abs(found[j] / row["estimate"][j] - 1))
        rows[f"{name}; {n} units"] = np.quantile(gaps, [0.5, 0.9, 0.99, 1])
    print(f"## The gap from a true refit, in percent: {samples} fleets, seed {seed}\n")
    print(markdown(pd.DataFrame(rows, ["Median", "90%", "99%", "Most"]).T, "Fleet"))


def coverage(samples: int, seed: int) -> None:
    """How often 95% forecasts hold the count, and an estimate ± 2 sd holds the parameter."""
    exponential, rows = families.Exponential(), {}
    cases = {f"exponential; {k} rates": (exponential, *PRIORS[k]) for k in ("gamma", "two-point")}
    cases["log-normal"] = CASES["log-normal, σ 0.6; means N(7, 0.8²)"]
    for (name, case), n, seen in product(cases.items(), (200, 5000), (0.1, 0.6)):
        family, prior, masses = case
        found = []
        for k in range(samples):
            rng = np.random.default_rng([seed, k])
            lives = simulation.simulate_fleet(family, prior, n + 20_000, masses=masses, seed=rng)
            lives, later = lives[:n], lives["duration"][n:]
            # Units came into service evenly, and the oldest has seen this share of lifetimes end.
            oldest = later.quantile(seen)
            ages, horizon = rng.uniform(0, oldest, n), oldest / 4
            fleet = lives.assign(
                duration=np.minimum(lives["duration"], ages), failed=lives["duration"] <= ages
            )
            if not fleet["failed"].any():
                continue
            fitter, young = fit(family, fleet), ~fleet["failed"] & (ages < oldest - horizon)
            own = fitter.forecast(horizon, in_service=young).iloc[0]
            count = (lives["duration"] <= ages + horizon)[young].sum()
            new = fitter.forecast(horizon, items=pd.DataFrame({"age": [0], "count": 20_000})).iloc[
                0
            ]
            table = fitter.estimates_
            near = (table["estimate"] - fleet["truth"]).abs() <= 2 * table["sd"]
            found.append(
                [
                    own["lower"] <= count <= own["upper"],
                    new["lower"] <= (later <= horizon).sum() <= new["upper"],
                    near.mean(),
                ]
            )
        rows[f"{name}; {n:,} units; {seen:.0%}"] = 100 * np.mean(found, axis=0)
    columns = ["Running units", "20,000 new units", "Estimate ± 2 sd"]
    print(f"## Coverage, in percent: {samples} fleets, seed {seed}\n")
    print(markdown(pd.DataFrame(rows, columns).T, "Fleet; failed by the oldest age"))


def main() -> None:
    tables = {"accuracy": accuracy, "deletion": deletion, "coverage": coverage}
    tables |= {kind: partial(fallback, kind) for kind in WEAK}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", choices=tables, default="accuracy")
    parser.add_argument("--samples", type=int, default=50, help="fleets in each cell")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    tables[args.table](args.samples, args.seed)


if __name__ == "__main__":
    main()
