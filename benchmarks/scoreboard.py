"""Regret of our rules and their peers on simulated fleets, as Markdown tables.

Run ``python -m benchmarks.scoreboard --help`` from the repository's root.
"""

import argparse
import hashlib
import inspect
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import peers, scenarios
from benchmarks.scenarios import Scenario
from compound_survival import CompoundFitter

RULES = ["auto", "product-limit"]
CACHE = Path(__file__).parent / "results" / "scoreboard"
PEER_SOURCE = inspect.getsource(peers).encode()


def totals(fleet: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    names = ["events", "exposure"] if "exposure" in fleet else ["failed", "duration"]
    return fleet[names[0]].to_numpy(dtype=float), fleet[names[1]].to_numpy()


def yardsticks(scenario: Scenario, fleet: pd.DataFrame) -> dict[str, np.ndarray]:
    """The oracle's estimates and each peer's regret, cached by the data and the peers' code."""
    key = hashlib.sha256(fleet.to_numpy(dtype=float).tobytes() + PEER_SOURCE).hexdigest()
    path = CACHE / f"{scenario}-{key[:16]}.npz"
    if not path.exists():
        best = scenario.oracle(fleet)
        regrets = {
            k: np.mean((rule(*totals(fleet)) - best) ** 2) for k, rule in peers.PEERS.items()
        }
        CACHE.mkdir(parents=True, exist_ok=True)
        # Renamed once whole, so that an interrupted run leaves nothing broken.
        np.savez(partial := path.with_suffix(".partial.npz"), oracle=best, **regrets)
        partial.replace(path)
    with np.load(path) as stored:
        return dict(stored)


def score_fleet(scenario: Scenario, fleet: pd.DataFrame, rules: list[str]) -> dict[str, float]:
    known = yardsticks(scenario, fleet)
    scores = {name: float(known[name]) for name in peers.PEERS}
    for rule in rules:
        fitter = CompoundFitter("exponential", rule)
        if "duration" in fleet:
            table = fitter.fit("duration", "failed", data=fleet).estimates_
        elif rule != "product-limit":  # It takes one lifetime a unit.
            table = fitter.fit_counts("events", "exposure", data=fleet).estimates_
        else:
            continue
        scores[rule] = np.mean((table["estimate"].to_numpy() - known["oracle"]) ** 2)
        if "lower" in table:
            covered = fleet["truth"].between(table["lower"], table["upper"])
            scores[f"{rule} coverage"] = covered.mean()
    return scores


def score(chosen: list[Scenario], rules: list[str], samples: int, seed: int) -> pd.DataFrame:
    """Mean regrets and coverages, a row for each scenario."""
    rows = []
    for scenario in chosen:
        print(scenario, file=sys.stderr)
        fleets = (scenario.draw(seed, sample) for sample in range(samples))
        scores = pd.DataFrame(score_fleet(scenario, fleet, rules) for fleet in fleets)
        rows.append(scores.mean(skipna=False))
    return pd.DataFrame(rows, index=chosen)


def markdown(table: pd.DataFrame, corner: str) -> str:
    def cell(value: float | str) -> str:
        if isinstance(value, str):
            return value
        return "" if np.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    rows = [[corner, *table], ["---", *["--:"] * table.shape[1]]]
    rows += [[str(label), *map(cell, row)] for label, row in table.iterrows()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + "\n"


def report(scores: pd.DataFrame, rule: str) -> None:
    """Print each peer's regret over the rule's, in geometric mean and at its worst."""
    scores = scores[scores[rule].notna()]
    ratios = scores[list(peers.PEERS)].div(scores[rule], axis=0)
    counted = ratios[[scenario.counted for scenario in ratios.index]]
    if len(counted):
        groups = {"all": counted}
        groups |= dict(list(counted.groupby(lambda scenario: scenario.design)))
        groups |= dict(list(counted.groupby(lambda scenario: f"n = {scenario.n}")))
        summary = pd.DataFrame({k: rows.apply(stats.gmean) for k, rows in groups.items()}).T
        summary.loc["worst"] = counted.min()
        summary.loc["worst in"] = counted.idxmin().map(str)
        print(f"## Peer's regret over {rule}'s, equal rates left out\n")
        print(markdown(summary, "Geometric mean"))
    if (coverage := scores.get(f"{rule} coverage")) is not None:
        print(
            f"95% intervals cover {coverage.mean():.1%} of units, and at worst "
            f"{coverage.min():.1%}, in {coverage.idxmin()}.\n"
        )


def check_surpyval(chosen: list[Scenario], samples: int, seed: int) -> None:
    """Print the regret of the gamma peer beside that of surpyval itself."""
    rules = {"gamma frailty": peers.gamma_frailty, "surpyval": peers.surpyval_gamma_frailty}
    rows = {}
    for scenario in (s for s in chosen if s.design in scenarios.CENSORING):
        regrets = []
        for fleet in (scenario.draw(seed, sample) for sample in range(samples)):
            best = scenario.oracle(fleet)
            regrets.append([np.mean((rule(*totals(fleet)) - best) ** 2) for rule in rules.values()])
        rows[str(scenario)] = np.mean(regrets, axis=0)
    print(markdown(pd.DataFrame(rows, index=list(rules)).T, "Regret"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=50, help="fleets in each scenario")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rules", nargs="*", default=RULES, help="our methods, by name")
    parser.add_argument("--priors", nargs="+", choices=scenarios.PRIORS, default=scenarios.PRIORS)
    parser.add_argument(
        "--designs", nargs="+", choices=scenarios.DESIGNS, default=scenarios.DESIGNS
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=scenarios.SIZES)
    parser.add_argument("--surpyval", action="store_true", help="only check the gamma peer")
    args = parser.parse_args()
    chosen = [Scenario(p, d, n) for d in args.designs for n in args.sizes for p in args.priors]
    if args.surpyval:
        return check_surpyval(chosen, args.samples, args.seed)
    scores = score(chosen, args.rules, args.samples, args.seed)
    print(f"## Regret: {args.samples} simulated fleets a scenario, seed {args.seed}\n")
    print(markdown(scores, "Scenario"))
    for rule in args.rules:
        if rule in scores:
            report(scores, rule)


if __name__ == "__main__":
    main()
