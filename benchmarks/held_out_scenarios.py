"""Two further sets of simulated fleets. Never tune a method on the one that is held out.

Run ``python -m benchmarks.held_out_scenarios --help`` from the repository's root.
"""

import argparse
import sys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import scoreboard
from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter, families, simulation

_LEVELS = (np.arange(60) + 0.5) / 60


def _blend(*parts: tuple[float, object]) -> tuple[np.ndarray, np.ndarray]:
    """Atoms and masses, from the shares of some values and distributions."""
    atoms = [part.ppf(_LEVELS) if hasattr(part, "ppf") else [part] for _, part in parts]
    masses = [[share / len(own)] * len(own) for (share, _), own in zip(parts, atoms, strict=True)]
    return np.concatenate(atoms), np.concatenate(masses)


# Relative rates, as a distribution or as atoms with their masses.
TUNING_RATES = {
    "inverse-gamma": (stats.invgamma(4, scale=3), None),
    "half-normal": (stats.halfnorm(scale=1.25), None),
    "log-uniform": (stats.loguniform(0.05, 5), None),
    "narrow": (stats.triang(0.3, loc=0.6, scale=1), None),
    "rare-bad": ([1, 15], [0.98, 0.02]),
    "good-lot": (np.append(*(stats.lognorm(0.2, scale=m).ppf(_LEVELS) for m in (0.3, 1.6))), None),
    "never-fail": (np.append(0, stats.weibull_min(3, scale=3).ppf(_LEVELS)), [90] + [1] * 60),
}
ODD_TUNING_RATES = {
    "six-atoms": (np.geomspace(0.1, 12, 6), None),
    "two-plateaus": _blend((1, stats.uniform(0.2, 0.3)), (1, stats.uniform(3, 6))),
    "u-shaped": (stats.beta(0.5, 0.5, 0.2, 6), None),
    "idle-and-two": ([0, 0.5, 3], [0.25, 0.5, 0.25]),
}
HELD_OUT_RATES = {
    "weibull": (stats.weibull_min(1.6, scale=1.1), None),
    "mild": (stats.fisk(7), None),
    "pareto": (stats.pareto(2.8, scale=0.6), None),
    "eight-atoms": ([0.1, 0.3, 0.55, 1, 1.7, 3, 4.5, 8], [2, 3, 1, 4, 2, 2, 1, 1]),
    "staircase": _blend(
        (5, stats.uniform(0.1, 0.4)), (3, stats.uniform(1, 1)), (2, stats.uniform(3.5, 1.5))
    ),
    "lopsided-u": (stats.beta(0.35, 0.6, 0.05, 3.5), None),
    "spike-and-slab": _blend((7, 0.8), (3, stats.lognorm(0.9, scale=1.2))),
    "most-never-fail": _blend((3, 0.0), (1, stats.lognorm(0.5, scale=3))),
    "many-never-fail": _blend((4, 0.0), (5, stats.uniform(0.6, 1.2)), (1, 5.0)),
}
RATES = TUNING_RATES | ODD_TUNING_RATES | HELD_OUT_RATES
# Means of log life, about a typical life of 1.
TUNING_MEANS = {
    "normal": (stats.norm(0, 0.7), None),
    "heavy-tailed": (stats.t(4, scale=0.5), None),
    "skewed": (stats.gumbel_l(0.3, 0.6), None),
    "weak-lot": ([-1.8, 0.2], [0.12, 0.88]),
}
HELD_OUT_MEANS = {
    "logistic": (stats.logistic(0, 0.35), None),
    "plateau": (stats.uniform(-1.5, 2.5), None),
    "five-lots": ([-2.4, -1.1, 0, 0.9, 2], [1, 2, 4, 2, 2]),
}
MEANS = TUNING_MEANS | HELD_OUT_MEANS


def _generator(scenario: object, seed: int, sample: int) -> np.random.Generator:
    return np.random.default_rng([seed, sample, zlib.crc32(f"held out {scenario}".encode())])


def _covered(truth: np.ndarray, table: pd.DataFrame) -> float:
    return np.mean((table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy()))


@dataclass(frozen=True)
class ExponentialFleet:
    """Exponential lifetimes or counts, scored as on the scoreboard and against the same peers."""

    prior: str
    design: str
    n: int
    counted = True

    # Each design's typical life in its unit of time, and its follow-up in typical lives.
    DESIGNS = {  # noqa: RUF012
        "warranty": (8760.0, stats.uniform(0.9, 0.2)),
        "staggered": (1e-3, stats.lognorm(1, scale=0.5)),
        "counts": (3e7, stats.loguniform(0.2, 20)),
        "long counts": (1.0, stats.uniform(2, 13)),
        "field": (520.0, stats.gamma(2, scale=0.9)),
        "trial": (0.04, stats.uniform(0.3, 0.5)),
        "yearly counts": (12.0, stats.lognorm(0.7, scale=2.5)),
        "lifelong counts": (2e5, stats.triang(0.3, 4, 20)),
    }

    def __str__(self) -> str:
        return f"{self.prior}-{self.design}-{self.n}"

    def draw(self, seed: int, sample: int) -> pd.DataFrame:
        """A fleet with at least one failure, without which no rule has an answer."""
        rng, (prior, masses) = _generator(self, seed, sample), RATES[self.prior]
        life, follow_up = self.DESIGNS[self.design]
        while True:
            if self.design.endswith("counts"):
                fleet = simulation.simulate_counts(
                    prior, follow_up, self.n, masses=masses, seed=rng
                )
            else:
                fleet = simulation.simulate_fleet(
                    "exponential", prior, self.n, masses=masses, censoring=follow_up, seed=rng
                )
            if scoreboard.totals(fleet)[0].any():
                return self._stretched(fleet, life)

    def oracle(self, fleet: pd.DataFrame) -> np.ndarray:
        (prior, masses), life = RATES[self.prior], self.DESIGNS[self.design][0]
        plain = self._stretched(fleet, 1 / life)
        return simulation.oracle("exponential", prior, plain, masses=masses).to_numpy() / life

    @staticmethod
    def _stretched(fleet: pd.DataFrame, factor: float) -> pd.DataFrame:
        time = "exposure" if "exposure" in fleet else "duration"
        return fleet.assign(**{time: fleet[time] * factor, "truth": fleet["truth"] / factor})


@dataclass(frozen=True)
class LogNormalFleet:
    """Log-normal lifetimes of known sigma: "auto" against the normal prior of method="gamma"."""

    prior: str
    sigma: float
    n: int
    items: int

    def __str__(self) -> str:
        return f"{self.prior}, σ {self.sigma}, {self.n} × {self.items}"

    def score(self, rng: np.random.Generator) -> dict[str, float]:
        (prior, masses), family, life = MEANS[self.prior], families.LogNormal(self.sigma), 5000
        options = {"masses": masses, "censoring": stats.uniform(0.3, 3), "items": self.items}
        fleet = simulation.simulate_fleet(family, prior, self.n, seed=rng, **options)
        best = simulation.oracle(family, prior, fleet, masses=masses).to_numpy() + np.log(life)
        truth = fleet["truth"].to_numpy()[:: self.items] + np.log(life)
        columns = fleet["duration"] * life, fleet["failed"]
        ours, peer = (
            CompoundFitter(family, method).fit(*columns, unit=fleet["unit"]).estimates_
            for method in ("auto", "gamma")
        )
        return {
            "normal prior": np.mean((peer["estimate"].to_numpy() - best) ** 2),
            "default": np.mean((ours["estimate"].to_numpy() - best) ** 2),
            "coverage": _covered(truth, ours),
        }


@dataclass(frozen=True)
class WeibullFleet:
    """Grouped Weibull lifetimes of unknown shape: the plain default against surpyval.

    Every rate is the unit's cumulative hazard at the default's reference age, over that age. The
    oracle knows the shape. Regrets are in units of the typical rate there.
    """

    prior: str
    shape: float
    n: int
    items: int

    def __str__(self) -> str:
        return f"{self.prior}, shape {self.shape}, {self.n} × {self.items}"

    def score(self, rng: np.random.Generator) -> dict[str, float]:
        from surpyval import WeibullFrailty

        (prior, masses), family, life = RATES[self.prior], families.Weibull(self.shape), 400
        options = {"masses": masses, "censoring": stats.uniform(0.3, 1.5), "items": self.items}
        fleet = simulation.simulate_fleet(family, prior, self.n, seed=rng, **options)
        best = simulation.oracle(family, prior, fleet, masses=masses).to_numpy()
        fleet["duration"] *= life
        ours = CompoundFitter().fit("duration", "failed", data=fleet, unit="unit")
        age = ours.reference_age_
        typical = (age / life) ** self.shape / age
        peer = WeibullFrailty.fit(fleet["duration"], c=1 - fleet["failed"], groups=fleet["unit"])
        hazards = np.ravel([peer.Hf(age, group=str(unit)) for unit in range(self.n)])
        truth = fleet["truth"].to_numpy()[:: self.items] * typical
        return {
            "surpyval": np.mean((hazards / age / typical - best) ** 2),
            "default": np.mean((ours.estimates_["estimate"].to_numpy() / typical - best) ** 2),
            "coverage": _covered(truth, ours.estimates_),
        }


def _crossed(fleet: type, priors: Iterable[str], designs: Iterable[tuple]) -> list:
    return [fleet(prior, *design) for design in designs for prior in priors]


# Like the scoreboard, each set has two designs of single lifetimes to one of counts. It then adds
# large fleets of well-observed units, in which a prior's detail shows.
TUNING = {
    "exponential": _crossed(
        ExponentialFleet,
        TUNING_RATES,
        product(["warranty", "staggered", "counts"], [30, 1000, 20_000]),
    )
    + _crossed(
        ExponentialFleet,
        ODD_TUNING_RATES,
        [*product(["staggered", "long counts"], [30, 1000, 20_000])],
    ),
    "lognormal": _crossed(
        LogNormalFleet, TUNING_MEANS, [(0.5, 30, 4), (0.5, 1000, 1), (0.9, 400, 5)]
    ),
    "weibull": _crossed(WeibullFleet, TUNING_RATES, [(0.7, 150, 8), (1.6, 30, 12), (3.0, 1000, 4)]),
}
HELD_OUT = {
    "exponential": _crossed(
        ExponentialFleet,
        HELD_OUT_RATES,
        [
            *product(["field", "trial", "yearly counts"], [40, 600, 12_000]),
            ("lifelong counts", 20_000),
        ],
    ),
    "lognormal": _crossed(
        LogNormalFleet, HELD_OUT_MEANS, [(0.7, 40, 3), (0.6, 800, 1), (0.4, 3000, 3)]
    ),
    "weibull": _crossed(WeibullFleet, HELD_OUT_RATES, [(0.8, 40, 6), (2.2, 600, 10)]),
}


def exponential(chosen: list[ExponentialFleet], samples: int, seed: int) -> None:
    scores = scoreboard.score(chosen, ["auto"], samples, seed)
    print(markdown(scores, "Scenario"))
    scoreboard.report(scores, "auto")


def against_one_peer(chosen: list[LogNormalFleet | WeibullFleet], samples: int, seed: int) -> None:
    rows = {}
    for scenario in chosen:
        print(scenario, file=sys.stderr)
        scores = (scenario.score(_generator(scenario, seed, k)) for k in range(samples))
        rows[str(scenario)] = pd.DataFrame(scores).mean(skipna=False)
    table = pd.DataFrame(rows).T
    peer, coverage = table.columns[0], table["coverage"]
    ratio = table["peer over default"] = table[peer] / table["default"]
    print(markdown(table, "Scenario (units × items)"))
    print(
        f"Regret of {peer} over the default's: {stats.gmean(ratio):.2f} in geometric mean, and at "
        f"worst {ratio.min():.2f}, in {ratio.idxmin()}.\n"
        f"95% intervals cover {coverage.mean():.1%} of units, and at worst {coverage.min():.1%}, "
        f"in {coverage.idxmin()}.\n"
    )


PARTS = {"exponential": exponential, "lognormal": against_one_peer, "weibull": against_one_peer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--samples", type=int, default=50, help="fleets in each scenario")
    parser.add_argument("--sizes", nargs="+", type=int, help="only these numbers of units")
    parser.add_argument("--tuning", action="store_true", help="the set that may be tuned on")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for name in args.parts:
        run, scenarios = PARTS[name], (TUNING if args.tuning else HELD_OUT)[name]
        if chosen := [s for s in scenarios if not args.sizes or s.n in args.sizes]:
            print(f"# {name}: {args.samples} simulated fleets a scenario, seed {args.seed}\n")
            run(chosen, args.samples, args.seed)


if __name__ == "__main__":
    main()
