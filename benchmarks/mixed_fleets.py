"""Default forecasts on simulated fleets that mix many traits at random, as Markdown tables.

Run ``python -m benchmarks.mixed_fleets --help`` from the repository's root.
"""

import argparse
import sys
from dataclasses import asdict, dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import optimize, signal, special, stats

from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter
from compound_survival.errors import Refusal

MISS_PENALTY = 2 / 0.05  # Makes the loss proper for a 95% interval.
MANY_DUE, FAR_OFF = 30, 1.5
FEWEST_FAILURES = 10  # Expected in the data, however small the fleet.


def between(low: float, high: float, share: float) -> float:
    """The number that lies a share of the way from low to high, on a log scale."""
    return low * (high / low) ** share


def steps(t, a, b):
    jump, change = between(2, 5, a) ** (1 if b < 0.6 else -1), 0.2 + 0.3 * b
    return t + (jump - 1) * np.maximum(t - change, 0) + jump * np.maximum(t - change - 0.3, 0) / 2


# Cumulative hazards up to a factor, where the oldest age is 1. a and b lie in (0, 1).
HAZARDS = {
    "exponential": lambda t, a, b: t,
    "falling Weibull": lambda t, a, b: t ** between(0.4, 0.9, a),
    "rising Weibull": lambda t, a, b: t ** between(1.2, 5, a),
    "Gompertz": lambda t, a, b: np.expm1(between(1, 5, a) * t),
    "log-normal": lambda t, a, b: (
        -special.log_ndtr(np.log(between(0.7, 3, a) / t) / between(0.4, 1.5, b))
    ),
    "log-logistic": lambda t, a, b: np.log1p((t / between(0.5, 2, a)) ** between(1.5, 4, b)),
    "bathtub": lambda t, a, b: (
        -np.expm1(-t / between(0.01, 0.1, a)) + 0.3 * t + between(0.5, 4, b) * t**4
    ),
    "steps": steps,
    "defective few": lambda t, a, b: (
        -np.expm1(-((t / between(0.1, 0.6, a)) ** between(0.8, 2.5, b))) + 0.05 * t
    ),
    "hump": lambda t, a, b: (
        t + special.ndtr(np.log(t / between(0.25, 0.8, a)) / between(0.15, 0.4, b))
    ),
}
PRIORS = {
    "equal": lambda rng, n: np.ones(n),
    "gamma": lambda rng, n: rng.gamma(3, size=n),
    "log-normal": lambda rng, n: rng.lognormal(0, 0.8, n),
    "two kinds": lambda rng, n: rng.choice([1.0, 3.0], n),
    "a few bad": lambda rng, n: rng.lognormal(0, 0.2, n) * rng.choice([1, 6], n, p=[0.9, 0.1]),
}
EFFECTS = {"none": 0.0, "weak": 0.3, "strong": 2.5}  # Log hazard ratios a standard deviation.
GROUPS = {"none": [], "nested": ["site"], "crossed": ["site", "supplier"]}
# A value that is listed twice is drawn twice as often.
CHOICES = {
    "hazard": list(HAZARDS),
    "prior": list(PRIORS),
    "design": ["batches", "batches", "batches", "single"],
    "ages": ["by item", "by item", "by unit", "one age"],
    "ageing": ["alike", "alike", "shapes", "paces"],
    "covariate": ["none", "none", "weak", "strong"],
    "rare_levels": ["none"] * 4 + ["no effect", "effects"],
    "groups": ["none"] * 4 + ["nested", "crossed"],
    "entry": ["new", "new", "late"],
    "rounding": ["none"] * 4 + ["up", "down"],
}


@dataclass(frozen=True)
class Traits:
    """What a fleet is like. `units` counts batches; the horizon is a share of the oldest age."""

    hazard: str = "exponential"
    prior: str = "gamma"
    design: str = "batches"
    ages: str = "by item"
    ageing: str = "alike"
    covariate: str = "none"
    rare_levels: str = "none"
    groups: str = "none"
    entry: str = "new"
    rounding: str = "none"
    a: float = 0.5
    b: float = 0.5
    items: int = 1000
    units: int = 20
    share_failed: float = 0.1
    periods: int = 24
    oldest: float = 1.0
    horizon: float = 0.25

    @classmethod
    def draw(cls, rng: np.random.Generator, sizes: tuple[int, int]) -> "Traits":
        items = round(between(*sizes, rng.random()))
        return cls(
            **{name: str(rng.choice(values)) for name, values in CHOICES.items()},
            a=rng.random(),
            b=rng.random(),
            items=items,
            units=round(between(6, min(300, items / 5), rng.random())),
            share_failed=max(between(0.02, 0.6, rng.random()), FEWEST_FAILURES / items),
            periods=int(rng.choice([12, 24, 60])),
            oldest=between(0.1, 1e5, rng.random()),
            horizon=rng.uniform(0.1, 0.25),
        )


class Fleet:
    """A simulated fleet: the `table` that its owner has, and the truth behind it."""

    def __init__(self, traits: Traits, rng: np.random.Generator):
        self.traits, n = traits, traits.items
        if traits.design == "single":
            units, unit = n, np.arange(n)
        else:
            units, unit = traits.units, _unequal_levels(rng, traits.units, n, spread=0.7)
        columns, self.rate = _risks(traits, rng, units, unit)
        self.power = rng.lognormal(0, 0.3 * (traits.ageing == "shapes"), units)[unit]
        self.pace = rng.lognormal(0, 0.25 * (traits.ageing == "paces"), units)[unit]
        entry, self.end = _watches(traits, rng, units, unit)
        self.rate *= self._factor_for_share_failed()
        life = self._lives(rng)
        self.seen, failed = life > entry, life <= self.end
        if traits.rounding != "none":
            rounded = np.ceil if traits.rounding == "up" else np.floor
            life = rounded(life * traits.periods) / traits.periods
        ages = pd.DataFrame({"entry": entry, "age": np.where(failed, life, self.end)})
        if traits.rounding == "none":
            self.oldest, ages = traits.oldest, ages * traits.oldest
        else:
            self.oldest, ages = traits.periods, (ages * traits.periods).round()
        table = ages.assign(failed=failed, unit=unit, **columns)
        self.table = table[self.seen].reset_index(drop=True)
        self.horizon = traits.horizon * self.oldest

    def chances(self, horizon: float) -> np.ndarray:
        """Each row's true chance of failing within the horizon."""
        hazard = self._hazard(self.end + horizon / self.oldest) - self._hazard(self.end)
        return -np.expm1(-hazard[self.seen]) * ~self.table["failed"].to_numpy()

    def fit(self, family: str | None = None) -> CompoundFitter:
        """Fit with only the arguments that describe the data."""
        traits, table = self.traits, self.table
        terms = [term for name, term in [("load", "load"), ("make", "C(make)")] if name in table]
        # Only a failure at age zero shows that ages were rounded down.
        hidden = traits.rounding == "down" and table["age"].min() > 0
        arguments = {
            "unit": traits.design == "batches" and "unit",
            "entry": traits.entry == "late" and "entry",
            "formula": " + ".join(terms),
            "groups": GROUPS[traits.groups],
            "rounding": hidden and "down",
        }
        given = {name: value for name, value in arguments.items() if value}
        return CompoundFitter(family).fit("age", "failed", data=table, **given)

    def _hazard(self, age: np.ndarray) -> np.ndarray:
        # Units of different shapes cross at half the oldest age.
        own_age = np.maximum(self.pace * (2 * age) ** self.power / 2, 1e-300)
        return self.rate * HAZARDS[self.traits.hazard](own_age, self.traits.a, self.traits.b)

    def _factor_for_share_failed(self) -> float:
        """The factor on all rates at which the chosen share fails, seen or before entry."""
        hazard = self._hazard(self.end)

        def excess(log_factor):
            return -np.expm1(-np.exp(log_factor) * hazard).mean() - self.traits.share_failed

        return np.exp(optimize.brentq(excess, -60, 60))

    def _lives(self, rng: np.random.Generator) -> np.ndarray:
        """Ages at failure, by bisection. Those past 1 only show that the item survived."""
        level = rng.exponential(size=len(self.end))
        low, high = np.full(len(level), -40.0), np.full(len(level), 0.1)
        for _ in range(50):
            middle = (low + high) / 2
            alive = self._hazard(np.exp(middle)) < level
            low, high = np.where(alive, middle, low), np.where(alive, high, middle)
        return np.exp(high)


def _unequal_levels(rng: np.random.Generator, levels: int, n: int, spread: float) -> np.ndarray:
    sizes = rng.lognormal(0, spread, levels)
    return rng.choice(levels, n, p=sizes / sizes.sum())


def _risks(traits: Traits, rng: np.random.Generator, units: int, unit: np.ndarray):
    """The columns of covariates and groups, and each item's rate up to a factor."""
    n, columns = len(unit), {}
    log_rate = np.log(PRIORS[traits.prior](rng, units))[unit]
    if traits.covariate != "none":
        of_unit = rng.random() < 0.3
        columns["load"] = 50 + 10 * (
            rng.normal(size=units)[unit] if of_unit else rng.normal(size=n)
        )
        log_rate += EFFECTS[traits.covariate] * (columns["load"] - 50) / 10
    if traits.rare_levels != "none":
        levels = rng.integers(8, 41)
        columns["make"] = _unequal_levels(rng, levels, n, spread=1.5)
        log_rate += rng.normal(0, 0.5 * (traits.rare_levels == "effects"), levels)[columns["make"]]
    for name in GROUPS[traits.groups]:
        levels = rng.integers(3, max(4, min(units // 2, 30)))
        columns[name] = unit % levels if name == "site" else rng.integers(levels, size=n)
        log_rate += rng.normal(0, rng.uniform(0.2, 0.8), levels)[columns[name]]
    return columns, np.exp(log_rate)


def _watches(traits: Traits, rng: np.random.Generator, units: int, unit: np.ndarray):
    """Each item's ages at the start and end of observation, in whole periods if rounded."""
    n, entry = len(unit), np.zeros(len(unit))
    if traits.ages == "one age":
        end = np.ones(n)
    else:
        end = rng.uniform(0.1, 1, units)[unit] if traits.ages == "by unit" else rng.random(n)
        end /= end.max()
    if traits.entry == "late" and traits.ages == "one age":
        entry = rng.uniform(0, 0.6, n)
    elif traits.entry == "late":  # Records began on one date.
        entry = np.maximum(end - rng.uniform(0.3, 0.7), 0)
    if traits.rounding == "none":
        return entry, end
    return tuple(np.ceil(ages * traits.periods) / traits.periods for ages in (entry, end))


def draw(seed: int, number: int, sizes: tuple[int, int] = (200, 30_000)) -> Fleet:
    """One fleet of a seeded sequence, with a number of items between the two `sizes`."""
    rng = np.random.default_rng([seed, number])
    return Fleet(Traits.draw(rng, sizes), rng)


def count_distribution(chances: np.ndarray) -> np.ndarray:
    """The probabilities of 0, 1, … failures among independent items, convolved in pairs."""
    masses = np.column_stack([1 - chances, chances])
    while len(masses) > 1:
        if len(masses) % 2:
            masses = np.vstack([masses, np.eye(1, masses.shape[1])])
        masses = signal.fftconvolve(masses[::2], masses[1::2], axes=1)
    return np.maximum(masses[0, : len(chances) + 1], 0)


def miss(lower, upper, count):
    """The distance by which a count falls outside an interval."""
    return np.maximum(lower - count, 0) + np.maximum(count - upper, 0)


def interval_loss(lower, upper, count):
    return upper - lower + MISS_PENALTY * miss(lower, upper, count)


def disagreement(fit: CompoundFitter, horizon: float) -> float:
    """The relative range of four ways to get the expected number of failures."""
    periods = horizon * np.arange(1, 4) / 3
    totals = [
        fit.forecast(horizon)["expected"].iloc[0],
        fit.forecast(horizon, by="unit")["expected"].sum(skipna=False),
        fit.forecast(periods, cumulative=False)["expected"].sum(skipna=False),
        fit.remaining_life(horizon)["failure_probability"].sum(skipna=False),
    ]
    return np.ptp(totals) / totals[0]


def score(fleet: Fleet, rng: np.random.Generator) -> dict:
    """One forecast against the truth. A refusal counts as a miss."""
    chances = fleet.chances(fleet.horizon)
    came = pd.Series(rng.random(len(chances)) < chances).groupby(fleet.table["unit"]).sum()
    row = {"failures": fleet.table["failed"].sum(), "due": chances.sum(), "came": came.sum()}
    batches = fleet.traits.design == "batches"
    try:
        fit = fleet.fit()
        expected, lower, upper = fit.forecast(fleet.horizon).iloc[0][["expected", "lower", "upper"]]
        masses = count_distribution(chances)
        row |= {"expected": expected, "lower": lower, "upper": upper}
        row["covered"] = float(lower <= came.sum() <= upper)
        row["chance covered"] = masses @ (miss(lower, upper, np.arange(len(masses))) == 0)
        if batches:  # An interval for one item nearly always covers.
            units = fit.forecast(fleet.horizon, by="unit").droplevel(1)
            running = fleet.table.loc[~fleet.table["failed"], "unit"].unique()
            units = units.reindex(running)
            row["units covered"] = came[running].between(units["lower"], units["upper"]).mean()
        row["disagreement"] = disagreement(fit, fleet.horizon)
    except Refusal as refusal:
        row |= {"refusal": str(refusal), "expected": np.nan, "covered": 0.0, "chance covered": 0.0}
    if row["due"] >= MANY_DUE:
        row["far off"] = float(not 1 / FAR_OFF < row["expected"] / row["due"] < FAR_OFF)
    return row


def summarise(scores: pd.DataFrame) -> dict[str, float]:
    return {
        "Fleets": len(scores),
        "Covered, %": 100 * scores["covered"].mean(),
        "Chance of cover, %": 100 * scores["chance covered"].mean(),
        "Units covered, %": 100 * scores["units covered"].mean(),
        f"Fleets with {MANY_DUE} due": scores["far off"].count(),
        f"Of those, off by {FAR_OFF}, %": 100 * scores["far off"].mean(),
        "Largest disagreement, %": 100 * scores["disagreement"].max(),
        "Refused": scores["refusal"].count(),
    }


def mixed(seed: int, numbers: range, csv: str | None) -> None:
    rows, optional = [], ["units covered", "far off", "disagreement", "refusal"]
    for number in numbers:
        print(f"Fleet {number}", file=sys.stderr)
        fleet = draw(seed, number)
        row = score(fleet, np.random.default_rng([seed, number, 1]))
        rows.append(
            {"fleet": number} | asdict(fleet.traits) | dict.fromkeys(optional, np.nan) | row
        )
        if csv:  # After each fleet, so that an interrupted run keeps its results.
            pd.DataFrame(rows).to_csv(csv, index=False)
    scores = pd.DataFrame(rows)
    sizes = ["under 1,000", "1,000 to 5,000", "over 5,000"]
    scores["items"] = pd.cut(scores["items"], [0, 999, 5000, np.inf], labels=sizes)
    table = {"all": summarise(scores)}
    for trait in [*CHOICES, "items"]:
        for value, alike in scores.groupby(trait, observed=True):
            table[f"{trait.replace('_', ' ')}: {value}"] = summarise(alike)
    print(f"## 95% forecast intervals on {len(scores)} simulated fleets, seed {seed}\n")
    print(markdown(pd.DataFrame(table).T, "Trait"))


WEIBULLS = {
    "0.6": Traits("falling Weibull", a=0.5),
    "1": Traits("exponential"),
    "1.7": Traits("rising Weibull", a=0.25),
    "3.5": Traits("rising Weibull", a=0.75),
}
WEIBULL_SETTINGS = {
    "shape": list(WEIBULLS),
    "items": [300, 3000, 20_000],
    "design": ["batches", "single"],
    "ages": ["by item", "one age"],
}
WEIBULL_HORIZONS = {"A tenth ahead": 0.1, "A quarter ahead": 0.25}


def expected_losses(fleet: Fleet, family: str | None) -> list[float]:
    """The interval loss at each horizon, averaged over the true distribution of the count."""
    fit, losses = fleet.fit(family), []
    for horizon in WEIBULL_HORIZONS.values():
        row, masses = fit.forecast(horizon).iloc[0], count_distribution(fleet.chances(horizon))
        losses.append(masses @ interval_loss(row["lower"], row["upper"], np.arange(len(masses))))
    return losses


def weibull(seed: int, samples: int, csv: str | None) -> None:
    """What the default's doubt about the family costs where there was no need for it."""
    rows = {}
    for number, setting in enumerate(product(*WEIBULL_SETTINGS.values())):
        print(*setting, file=sys.stderr)
        (shape, items, design, ages), losses = setting, []
        for sample in range(samples):
            rng = np.random.default_rng([seed, number, sample])
            prior = list(PRIORS)[(number + sample) % len(PRIORS)]
            traits = replace(WEIBULLS[shape], items=items, design=design, ages=ages, prior=prior)
            fleet = Fleet(replace(traits, share_failed=between(0.05, 0.4, rng.random())), rng)
            losses.append([expected_losses(fleet, family) for family in (None, "weibull")])
        default, named = np.mean(losses, axis=0)
        rows[setting] = default / named
    ratios = pd.DataFrame(rows, index=list(WEIBULL_HORIZONS)).T.rename_axis(list(WEIBULL_SETTINGS))
    if csv:
        ratios.to_csv(csv)
    table = {"all": ratios.apply(stats.gmean), "worst setting": ratios.max()}
    for name in WEIBULL_SETTINGS:
        table |= {f"{name}: {k}": alike.apply(stats.gmean) for k, alike in ratios.groupby(name)}
    print(f"## The default's interval loss over the Weibull's: {samples} fleets a setting\n")
    print(markdown(pd.DataFrame(table).T, "Geometric mean"))
    print(markdown(ratios.set_axis([", ".join(map(str, s)) for s in rows]), "Setting"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fleets", type=int, default=240, help="how many to draw")
    parser.add_argument("--first", type=int, default=0, help="the number of the first fleet")
    parser.add_argument("--csv", help="a file for the results of each fleet, or each setting")
    parser.add_argument("--weibull", action="store_true", help="only fleets that follow a Weibull")
    parser.add_argument("--samples", type=int, default=5, help="fleets in each Weibull setting")
    args = parser.parse_args()
    if args.weibull:
        return weibull(args.seed, args.samples, args.csv)
    mixed(args.seed, range(args.first, args.first + args.fleets), args.csv)


if __name__ == "__main__":
    main()
