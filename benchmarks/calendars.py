"""Whether dated fleets and warranty charts get honest intervals and early flags, by simulation.

Run ``python -m benchmarks.calendars --help`` from the repository's root.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter

Curve = Callable[[np.ndarray], np.ndarray]
# Cumulative hazards that reach about 1 at age 1.
HAZARDS: dict[str, Curve] = {
    "wear-out": lambda t: t**1.8,
    "bathtub": lambda t: 0.6 * t**0.5 + 0.4 * t**3,
    "hump": lambda t: np.log1p((t / 0.3) ** 2) / 2.5,
}
AHEAD, SPREAD = 6, 0.4  # Months to forecast, and the standard deviation of units' log rates.
NOW, DAY = pd.Timestamp("2025-01-01"), pd.Timedelta(days=1)


def lives(curve: Curve, rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ages at failure. Those past 4 are never seen."""
    ages = np.append(0, np.geomspace(1e-8, 4, 4000))
    return np.interp(rng.exponential(size=len(rates)) / rates, curve(ages), ages)


def score(fit: CompoundFitter, truth: np.ndarray, table: pd.DataFrame, came: np.ndarray) -> dict:
    """Coverage of the units' rates, each month's count and their total; and the bias."""
    units = fit.estimates_
    inside = (table["lower"] <= came) & (came <= table["upper"])
    return {
        "units": np.mean((units["lower"] <= truth) & (truth <= units["upper"])),
        "months": inside.iloc[:-1].mean(),
        "total": inside.iloc[-1],
        "expected": table["expected"].iloc[-1],
        "came": came[-1],
    }


def months_and_total(fit: CompoundFitter, shipments: object) -> pd.DataFrame:
    """A row for each coming month, and one for all of them."""
    months, total = (
        fit.forecast(periods=AHEAD, shipments=shipments, cumulative=c) for c in (False, True)
    )
    return pd.concat([months, total.tail(1)])


def dated(fitter: CompoundFitter, curve: Curve, rng: np.random.Generator, *, plain: bool) -> dict:
    """20 models and 3,000 items over three years; unless `plain`, with meters and shipments."""
    rates, size, planned = 0.3 * rng.lognormal(0, SPREAD, 21), 3000, 0 if plain else 1500
    end = NOW + pd.DateOffset(months=AHEAD)
    # Half of the planned items are of a model that the fit has not seen.
    model = np.append(np.arange(size) % 20, np.resize([0, 20], planned))
    days = np.append(rng.uniform(-1095, 0, size), rng.uniform(0, (end - NOW).days, planned))
    use = np.ones(len(model)) if plain else np.append(rng.gamma(4, 2, size), np.full(planned, 8))
    span = 1095 * (1 if plain else 8)
    life = span * lives(curve, rates[model], rng)
    start = pd.Series(NOW + pd.to_timedelta(days, "D"))
    fails = start + pd.to_timedelta(np.minimum(life / use, 1e4), "D")
    rows = pd.DataFrame({"model": model, "start": start.dt.floor("D"), "end": fails.dt.floor("D")})
    rows["end"] = rows["end"].where(fails < NOW)
    rows["hours"] = np.minimum(life, -days * use)
    plan = rows[size:].groupby([start.dt.to_period("M"), "model"]).size().rename("count")
    fit = fitter.fit_dates(
        "start",
        "end",
        as_of=NOW - DAY,
        data=rows[:size],
        unit="model",
        age=None if plain else "hours",
    )
    table = months_and_total(fit, None if plain else plan.reset_index().assign(usage=8))
    came = fails.dt.to_period("M").value_counts().reindex(table.index[:-1], fill_value=0)
    truth = rates[:20] * curve(np.array(fit.reference_age_ / span)) / fit.reference_age_
    return score(fit, truth, table, np.append(came, came.sum()))


def nevada(sent: np.ndarray, back: np.ndarray, lots: int, months: int) -> pd.DataFrame:
    """The chart of items' times of shipment and return, in months."""
    cells = np.histogram2d(sent, back, [np.arange(lots + 1), np.arange(months + 1)])[0]
    labels = pd.period_range("2023-01", periods=max(lots, months), freq="M")
    table = pd.DataFrame(cells, labels[:lots], labels[:months])
    return table.where(np.arange(months) >= np.arange(lots)[:, None])


def warranty(
    fitter: CompoundFitter, curve: Curve, rng: np.random.Generator, *, plain: bool
) -> dict:
    """18 lots of 3,000, shipped day by day; unless `plain`, with a warranty and shipments."""
    lots, size, limit = 18, 3000, None if plain else 12
    rates = 0.04 * rng.lognormal(0, SPREAD, lots + AHEAD * (not plain))
    sent = np.arange(len(rates)).repeat(size) + rng.random(size * len(rates))
    life = 18 * lives(curve, rates.repeat(size), rng)
    chart = nevada(
        sent, np.where(life > (limit or np.inf), 1e3, sent + life), len(rates), lots + AHEAD
    )
    fit = fitter.fit_warranty(chart.iloc[:lots, :lots], size, max_age=limit)
    table, came = months_and_total(fit, None if plain else size), chart.sum().to_numpy()[lots:]
    truth = rates[:lots] * curve(np.array(fit.reference_age_ / 18)) / fit.reference_age_
    return score(fit, truth, table, np.append(came, came.sum()))


def coverage(fitter: CompoundFitter, samples: int, seed: int) -> None:
    """Units' intervals and forecast intervals."""
    rows = {}
    for kind, more in ((dated, "meters and shipments"), (warranty, "limit and shipments")):
        for plain in (True, False):
            for place, (name, curve) in enumerate(HAZARDS.items()):
                rngs = (np.random.default_rng([seed, place, i]) for i in range(samples))
                found = pd.DataFrame([kind(fitter, curve, rng, plain=plain) for rng in rngs]).mean()
                found["bias"] = found.pop("expected") / found.pop("came") - 1
                rows[f"{kind.__name__}{'' if plain else ', ' + more}", name] = 100 * found
    table = pd.DataFrame(rows).T
    print("## Percent inside the 95% intervals, and the percent bias of the total\n")
    print(markdown(table.set_axis([", ".join(row) for row in table.index]), "Records"))
    print(markdown(table.groupby(level=0, sort=False).mean(), "Over the hazards"))


def flags(fitter: CompoundFitter, samples: int, seed: int) -> None:
    """Twelve lots of 5,000 with 0.1% returns a month, of which one may have three times that."""
    # When in its month a lot ships, the bad lot, and how many months the chart has.
    designs = {
        "two months in service": (1.0, 10, 13),
        "two columns, with the diagonal": (None, 10, 12),
        "no bad lot": (1.0, None, 13),
    }
    rows = {}
    for name, (gone, bad, months) in designs.items():
        found = []
        for sample in range(samples):
            rng, lot = np.random.default_rng([seed, months, sample]), np.arange(12).repeat(5000)
            sent = lot + (rng.random(len(lot)) if gone is None else gone - 1e-9)
            back = sent + rng.exponential(1000 / np.where(lot == bad, 3, 1))
            chart = nevada(sent, back, 12, months)
            fit = fitter.fit_warranty(chart.iloc[:, months - 12 :], 5000)
            listed = chart.index.get_indexer(fit.flag().index)
            false = np.sum(listed != bad) / max(len(listed), 1)
            found.append({"bad lot flagged": bad in listed, "false discovery rate": false})
        rows[name] = 100 * pd.DataFrame(found).mean()
    print("## Percent of charts\n")
    print(markdown(pd.DataFrame(rows).T, "The bad lot has"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["coverage", "flags"])
    parser.add_argument("--samples", type=int, default=100, help="fleets for each row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--family", help="by default, the flexible one")
    given = parser.parse_args()
    {"coverage": coverage, "flags": flags}[given.part](
        CompoundFitter(given.family), given.samples, given.seed
    )
