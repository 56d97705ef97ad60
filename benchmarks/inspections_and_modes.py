"""Whether intervals and stocks keep their promises with inspections and failure modes.

Run ``python -m benchmarks.inspections_and_modes --help`` from the repository's root.
"""

import argparse
import sys
from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter

Hazard = Callable[[np.ndarray], np.ndarray]
HAZARDS: dict[str, Hazard] = {
    "wear-out": lambda t: 0.7 * t**2.5,
    "falling": lambda t: 0.35 * t**0.6,
    "bathtub": lambda t: 0.15 * t**0.5 + 0.6 * t**4,
    "hump": lambda t: 0.1 * t + 0.35 * t**4 / (t**4 + 0.4**4),
}
MODES: dict[str, Hazard] = {
    "early": lambda t: 0.12 * t**0.6,
    "random": lambda t: 0.15 * t,
    "wear": lambda t: 0.5 * t**3,
}
DESIGNS = {
    **{f"{k} inspections, {name}": (k, {name: HAZARDS[name]}) for k in (1, 4) for name in HAZARDS},
    "modes": (0, MODES),
    "modes, 4 inspections": (4, MODES),
}
"""The inspections of each item, or 0 for exact ages, and the cumulative hazard of each mode."""
UNITS, ITEMS, SPREAD, HORIZON = 20, 150, 0.5, 0.2
AGES = np.append(0.0, np.geomspace(1e-8, 1e3, 4000))


def lives(rng: np.random.Generator, risks: np.ndarray, hazards: list[Hazard]) -> np.ndarray:
    """Modes × items: the age at which each mode would end each life."""
    reached = rng.exponential(size=risks.shape) / risks
    return np.array([np.interp(x, h(AGES), AGES) for x, h in zip(reached, hazards, strict=True)])


def trial(
    rng: np.random.Generator, visits: int, modes: dict[str, Hazard], family: str | None
) -> dict[str, float]:
    """Fit one fleet of staggered ages, and hold its answers against what then happens."""
    hazards, unit = list(modes.values()), np.arange(UNITS * ITEMS) % UNITS
    risks, end = rng.lognormal(0, SPREAD, (len(modes), UNITS)), rng.uniform(0.1, 1, len(unit))
    each = lives(rng, risks[:, unit], hazards)
    life, mode = each.min(axis=0), np.array(list(modes))[each.argmin(axis=0)]
    failed = life <= end
    options = {"unit": unit, "mode": np.where(failed, mode, None) if len(modes) > 1 else None}
    if visits:
        period = end / visits
        lower = np.where(failed, np.floor(life / period) * period, end)
        fit = CompoundFitter(family).fit_interval_censoring(
            lower, np.where(failed, lower + period, np.inf), **options
        )
    else:
        fit = CompoundFitter(family).fit(np.minimum(life, end), failed, **options)

    def share(table: pd.DataFrame, truth: np.ndarray | float) -> float:
        return float(np.mean((table["lower"] <= truth) & (truth <= table["upper"])))

    age, came = fit.reference_age_, ~failed & (life <= end + HORIZON)
    rates = risks * np.array([[h(age) / age] for h in hazards])
    found = {
        "units' rates": share(fit.estimates_, rates.sum(axis=0)),
        "fleet forecast": share(fit.forecast(HORIZON), came.sum()),
        "unit forecasts": share(fit.forecast(HORIZON, by="unit"), np.bincount(unit, came)),
    }
    if len(modes) > 1:
        pairs = zip(fit.modes_.values(), rates, strict=True)
        found["rates by mode"] = np.mean([share(own.estimates_, truth) for own, truth in pairs])
        counts = np.array([(came & (mode == name)).sum() for name in modes])
        found["mode forecasts"] = share(fit.forecast(HORIZON, by="mode"), counts)
    needed, clock = 0, np.where(failed, np.inf, life - end)
    while (clock <= HORIZON).any():
        needed += (clock <= HORIZON).sum()
        clock = clock + lives(rng, risks[:, unit], hazards).min(axis=0)
    return found | {"stock lasts": float(needed <= fit.spares(HORIZON)["stock"].item())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100, help="fleets of each design")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--family", help="in place of the default")
    parser.add_argument("--designs", nargs="+", default=[""], help="parts of their names")
    arguments, rows = parser.parse_args(), {}
    for number, (name, design) in enumerate(DESIGNS.items()):
        if not any(part in name for part in arguments.designs):
            continue
        rng = np.random.default_rng([arguments.seed, number])
        rows[name] = (
            100
            * pd.DataFrame(
                [trial(rng, *design, arguments.family) for _ in range(arguments.samples)]
            ).mean()
        )
        print(name, rows[name].round().to_dict(), file=sys.stderr)
    table = pd.DataFrame(rows).T
    print("## Percent within the 95% intervals, and of 95% stocks that last\n")
    print(markdown(pd.concat([table, table.mean().to_frame("all").T]), "Design"))


if __name__ == "__main__":
    main()
