"""Whether intervals, forecasts and flags keep their promises, on simulated and real data.

Run ``python -m benchmarks.calibration --help`` from the repository's root.
"""

import argparse
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import scenarios
from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter, families, simulation

PUBLIC = Path(__file__).parents[2] / "shared" / "data" / "public"
RATES = stats.gamma(2, scale=0.5)
SHAPES = {"wear-out": 2.5, "constant": 1.0, "falling": 0.6}


def unit_intervals(samples: int) -> None:
    """The scoreboard's lifetimes again, with 30 units too, and with the shape left to the fit."""
    rows = {}
    for design, n, prior in product(scenarios.DESIGNS, [30, 200, 5000], scenarios.PRIORS):
        scenario, found = scenarios.Scenario(prior, design, n), []
        for sample in range(samples * (4 if n == 30 else 1)):
            fleet, row = scenario.draw(0, sample), {}
            if design == "repeated":
                fits = {
                    "shape known": CompoundFitter().fit_counts("events", "exposure", data=fleet)
                }
            elif fleet["failed"].any():
                chosen = {"shape known": "exponential", "shape estimated": None}
                fits = {
                    k: CompoundFitter(f).fit("duration", "failed", data=fleet)
                    for k, f in chosen.items()
                }
            else:
                continue
            for name, fit in fits.items():
                row[name] = (
                    fleet["truth"].between(fit.estimates_.lower, fit.estimates_.upper).mean()
                )
            found.append(row)
        rows[design, n, prior] = 100 * pd.DataFrame(found).mean()
    table = pd.DataFrame(rows).T.groupby(level=1).agg(["mean", "min"])
    table.columns = [", ".join(name) for name in table]
    print("## Percent of true rates in the 95% intervals, over scenarios\n")
    print(markdown(table, "Units"))
    print(pd.DataFrame(rows).T.idxmin().to_string(), "\n")


@dataclass(frozen=True)
class Fleet:
    """Items of staggered ages, of which about a tenth have failed."""

    shape: float
    items: int
    failures: int
    after: str

    def trial(self, seed: int) -> tuple[bool, float] | None:
        rng, size = np.random.default_rng([seed, self.failures]), 10 * self.failures
        if self.after == "repaired":
            return self._repairs(rng)
        prior = stats.gamma(2, scale=0.055 * (self.shape + 1))
        family, watch = families.Weibull(self.shape), stats.uniform(0, 1)
        fleet = simulation.simulate_fleet(
            family, prior, size // self.items, items=self.items, censoring=watch, seed=rng
        )
        if not fleet["failed"].any():
            return None
        unit = "unit" if self.items > 1 else None
        fit = CompoundFitter().fit("duration", "failed", data=fleet, unit=unit)
        age, rate = fleet.loc[~fleet["failed"], ["duration", "truth"]].to_numpy().T
        hazards = rng.exponential(size=(1 if self.after == "lost" else 12, len(age))) / rate
        hazards[0] += age**self.shape
        came = (np.cumsum(hazards ** (1 / self.shape), axis=0) - age <= 0.3).sum()
        return _holds(fit.forecast(0.3, after_failure=self.after), came)

    def _repairs(self, rng: np.random.Generator) -> tuple[bool, float] | None:
        end = rng.uniform(0.5, 1, max(10, self.failures // 2))
        rate = RATES.rvs(len(end), random_state=rng) * self.failures / (end**self.shape).sum()
        machine = np.repeat(np.arange(len(end)), rng.poisson(rate * end**self.shape))
        if not len(machine):
            return None
        ages = np.append(end[machine] * rng.random(len(machine)) ** (1 / self.shape), end)
        unit = np.append(machine, np.arange(len(end)))
        fit = CompoundFitter().fit_history(ages, np.arange(len(ages)) < len(machine), unit=unit)
        came = rng.poisson(rate @ ((end + 0.3) ** self.shape - end**self.shape))
        return _holds(fit.forecast(0.3), came)


def _holds(forecast: pd.DataFrame, came: int) -> tuple[bool, float]:
    row = forecast.iloc[0]
    return row["lower"] <= came <= row["upper"], row["expected"]


def forecasts(samples: int) -> None:
    designs = {
        "single, lost": (1, "lost"),
        "20 a unit, lost": (20, "lost"),
        "20 a unit, replaced": (20, "replaced"),
        "repair log": (1, "repaired"),
    }
    rows = {}
    for (name, (items, after)), failures in product(designs.items(), [10, 100, 1000]):
        row = {}
        for hazard, shape in SHAPES.items():
            fleet = Fleet(shape, items, failures, after)
            trials = [t for seed in range(8 * samples) if (t := fleet.trial(seed))]
            held, expected = np.mean(trials, axis=0)
            row[hazard] = f"{100 * held:.1f} ({expected:.0f})"
        rows[f"{name}; {failures:,}"] = row
    print(f"## Percent of {8 * samples} forecast intervals that hold the count (mean expected)\n")
    print(markdown(pd.DataFrame(rows).T, "Design; failures seen"))


def flags(samples: int) -> None:
    rows = {}
    for n, prior in product([30, 200, 5000], scenarios.PRIORS):
        found = []
        for sample in range(samples * (4 if n == 30 else 1)):
            fleet = scenarios.Scenario(prior, "repeated", n).draw(0, sample)
            fit = CompoundFitter().fit_counts("events", "exposure", data=fleet)
            truth = fleet.loc[fit.flag(estimate=1.5).index, "truth"]
            differ = fit.summary["probability that units differ"] > 0.9
            found.append([(truth <= 1.5).sum() / max(len(truth), 1), differ])
        rows[n, prior] = 100 * np.mean(found, axis=0)
    table = pd.DataFrame(rows, index=["false", "differ"]).T
    print("## Percent of flags that are false, at fdr=0.1 and a rate of 1.5\n")
    print(markdown(table["false"].unstack(), "Units"))
    print('## Percent of fleets whose units "probably" or "clearly" differ\n')
    print(markdown(table["differ"].unstack(), "Units"))


def real_spells(samples: int) -> None:
    """Held-out log-likelihood on real repeated spells and groups."""
    from surpyval.datasets import load_kidney

    kidney = load_kidney()
    sets = {"kidney": (kidney["time"], kidney["status"], kidney["id"])}
    for name, unit in {"proschan_aircon": "aircraft", "backblaze_drives": "model"}.items():
        if (PUBLIC / f"{name}.csv").exists():
            data = pd.read_csv(PUBLIC / f"{name}.csv")
            sets[name] = data["hours"], data["failed"], data[unit]
    rows = {}
    for (name, (time, failed, unit)), family in product(sets.items(), ["exponential", "weibull"]):
        fit = CompoundFitter(family).fit(time, failed, unit=unit)
        score = fit.compare_methods(["auto", "gamma", "npmle", "pooled"], folds=10)["score"]
        rows[f"{name}, {family}"] = (score["auto"] - score[["gamma", "npmle", "pooled"]]).round(2)
    print("## The default's held-out log-likelihood, less each method's\n")
    print(markdown(pd.DataFrame(rows).T, "Data"))


PARTS = {"intervals": unit_intervals, "forecasts": forecasts, "flags": flags, "real": real_spells}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=50, help="scales the number of fleets")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    for part in args.parts:
        PARTS[part](args.samples)
