"""Backtests of the default and of the usual rivals on real fleets, as Markdown tables.

Each fleet is cut where 30%, 50% and 70% of its failures had come, by age and, where that is known,
by date. Each item then counts until a further 20% had come, or until its observation ended.

Run ``python -m benchmarks.real_fleets --help`` from the repository's root.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from benchmarks import real_data
from benchmarks.mixed_fleets import interval_loss, miss
from benchmarks.real_data import Fleet
from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter

SHARES_SEEN, SHARE_AHEAD = [0.3, 0.5, 0.7], 0.2
FEWEST_TO_FIT, FEWEST_FOR_OWN_FIT = 8, 5  # Failures.
LEAST_EXPECTED = 1e-3  # Keeps the deviance finite where a rule expects nothing.
FORECAST = ["expected", "lower", "upper"]
LOSSES = ["Fleet interval", "Unit interval", "Fleet deviance", "Unit deviance"]
COVERAGES = ["Fleet covered, %", "Units covered, %"]


@dataclass(frozen=True)
class Cut:
    """A question for `backtest`, and the same one laid out for the rivals.

    `seen` has the rows as they stood, and `items` those in service, each to be followed from its
    `age` `until` a later one. Ages in both are shares of the oldest seen.
    """

    horizon: float
    arguments: dict
    seen: pd.DataFrame
    items: pd.DataFrame
    observed: pd.Series
    repaired: bool

    @classmethod
    def of(cls, fleet: Fleet, horizon: float, **arguments) -> "Cut":
        rows = fleet.rows
        at = arguments["cut_age"] if "cut_age" in arguments else rows["end"] - arguments["cut_back"]
        rows = rows.assign(cut=at, until=np.minimum(at + horizon, rows["end"]))
        rows["events"] = rows["failures"] * rows["count"]
        seen, later = rows.query("entry < cut"), rows.query("0 < age - cut <= @horizon")
        items = seen.query("age >= cut and end > cut" if fleet.repaired else "age > cut")
        watched = later["unit"].isin(items["unit"]) if fleet.repaired else later.eval("entry < cut")
        observed = later[watched].groupby("unit")["events"].sum()
        observed = observed.reindex(items["unit"].unique(), fill_value=0)
        seen = seen.assign(
            events=seen.eval("events * (age <= cut)"), age=seen["age"].clip(upper=seen["cut"])
        )
        oldest = seen["age"].max()
        seen = seen.assign(entry=seen["entry"] / oldest, age=seen["age"] / oldest)
        items = items.assign(age=items["cut"] / oldest, until=items["until"] / oldest)
        if not fleet.repaired:
            arguments["end"] = rows["end"]
        return cls(horizon, arguments, seen, items, observed, fleet.repaired)


def cuts(fleet: Fleet) -> Iterator[tuple[str, Cut]]:
    rows = fleet.rows
    clocks = {"age": rows["age"]} | ({"date": rows.eval("born + age")} if "born" in rows else {})
    for clock, times in clocks.items():
        failures = rows.eval("failures * count").groupby(times).sum()
        reached = failures.cumsum() / failures.sum()
        for share in SHARES_SEEN:
            start, stop = reached.index[reached.searchsorted([share, share + SHARE_AHEAD])]
            horizon, where = stop - start, {"cut_age": start}
            if clock == "date":
                # Round-off must not decide on which side of a date its own failures fall.
                start += 1e-6 * (times % 1).any()
                last = rows.eval("born + end")
                together = last.nunique() == 1
                where = (
                    {"cut_back": last[0] - start} if together else {"cut_age": start - rows["born"]}
                )
            cut = Cut.of(fleet, horizon, **where)
            if horizon > 0 and cut.seen["events"].sum() >= FEWEST_TO_FIT and len(cut.items):
                yield f"{clock} {share:.0%}", cut


def fit_default(fleet: Fleet) -> CompoundFitter:
    rows = fleet.rows
    entry = rows.groupby("unit")["entry"].transform("min") if fleet.repaired else rows["entry"]
    given = {"data": rows, "entry": entry if entry.any() else None}
    if fleet.repaired:
        return CompoundFitter().fit_history("age", "failures", unit="unit", **given)
    unit = "unit" if rows["unit"].nunique() > 1 else None
    return CompoundFitter().fit("age", "failures", unit=unit, weights="count", **given)


def ours(fit: CompoundFitter, cut: Cut, one_unit: bool):
    """The fleet's forecast and the units'."""
    total = fit.backtest(cut.horizon, **cut.arguments)
    counts = [(total["observed"].iloc[0], cut.observed.sum())]
    if one_unit:
        units = total.set_axis(cut.observed.index)
    else:
        units = fit.backtest(cut.horizon, by="unit", **cut.arguments).droplevel(1)
        counts.append((units["observed"].reindex(cut.observed.index), cut.observed))
    for counted, for_rivals in counts:
        np.testing.assert_array_equal(counted, for_rivals, "The rivals have another question")
    return total.iloc[0], units


def exposures(rows: pd.DataFrame, shape: float) -> pd.Series:
    return rows["count"] * (rows["age"] ** shape - rows["entry"] ** shape)


def weibull(rows: pd.DataFrame, shape: float | None = None) -> tuple[float, float]:
    """The likeliest shape and rate of the cumulative hazard rate × age ** shape."""
    events, log_ages = rows["events"].sum(), rows["events"] @ np.log(rows["age"])

    def negative_profile(log_shape):
        shape = np.exp(log_shape)
        return events * np.log(exposures(rows, shape).sum() / shape) - shape * log_ages

    if shape is None:
        shape = np.exp(optimize.minimize_scalar(negative_profile, bounds=(-2.5, 3)).x)
    return shape, events / exposures(rows, shape).sum()


def pooled_weibull(cut: Cut):
    return weibull(cut.seen)


def own_weibull(cut: Cut, shape: float | None = None):
    """A unit with few failures gets the fleet's fit."""
    fits = dict.fromkeys(cut.observed.index, weibull(cut.seen, shape))
    events = cut.seen.groupby("unit")["events"].transform("sum")
    for unit, rows in cut.seen[events >= FEWEST_FOR_OWN_FIT].groupby("unit"):
        fits[unit] = weibull(rows, shape)
    return np.transpose([fits[unit] for unit in cut.items["unit"]])


def gamma_frailty(cut: Cut):
    """A Weibull whose rate is gamma among units, by maximum likelihood."""
    seen, units = cut.seen, cut.seen["unit"].astype("category")
    if units.nunique() == 1:
        return weibull(seen)
    events, log_ages = (
        np.bincount(units.cat.codes, seen["events"]),
        seen["events"] @ np.log(seen["age"]),
    )

    def posterior(shape, mean, size):
        """The shape and rate of each unit's gamma."""
        return size + events, size / mean + np.bincount(units.cat.codes, exposures(seen, shape))

    def negative_log_likelihood(logs):
        shape, mean, size = np.exp(logs)
        a, b = posterior(shape, mean, size)
        marginal = special.gammaln(a) - special.gammaln(size) + size * np.log(size / mean)
        return (a * np.log(b) - marginal).sum() - events.sum() * np.log(shape) - shape * log_ages

    start, bounds = np.log([*weibull(seen), 2]), [(-3, 3), (-30, 30), (-5, 10)]
    best = np.exp(optimize.minimize(negative_log_likelihood, start, bounds=bounds).x)
    rates = np.divide(*posterior(*best))
    return best[0], rates[units.cat.categories.get_indexer(cut.items["unit"])]


# Each gives the shape and rate of the items in service.
RIVALS = {
    "pooled Weibull": pooled_weibull,
    "own Weibull": own_weibull,
    "own constant rate": partial(own_weibull, shape=1.0),
    "gamma frailty": gamma_frailty,
}


def plug_in(cut: Cut, shape, rate):
    """Poisson intervals that take a fit as true, for the fleet and for its units."""
    items = cut.items
    hazard = rate * (items["until"] ** shape - items["age"] ** shape)
    each = hazard if cut.repaired else -np.expm1(-hazard)
    expected = (items["count"] * each).groupby(items["unit"]).sum()

    def forecast(mean):
        return dict(zip(FORECAST, [mean, *stats.poisson.interval(0.95, mean)], strict=True))

    return pd.Series(forecast(expected.sum())), pd.DataFrame(forecast(expected))


def score(total: pd.Series, units: pd.DataFrame, observed: pd.Series) -> dict[str, float]:
    def losses(forecast, came):
        expected, lower, upper = (np.asarray(forecast[name], float) for name in FORECAST)
        deviance = 2 * special.kl_div(came, expected + LEAST_EXPECTED)
        covered = miss(lower, upper, came) == 0
        return interval_loss(lower, upper, came).sum(), deviance.sum(), 100 * covered.mean()

    fleet = losses(total, observed.sum())
    unit = losses(units.loc[observed.index], observed.to_numpy())
    scores = dict(zip(LOSSES + COVERAGES, np.transpose([fleet, unit]).ravel(), strict=True))
    return {"observed": observed.sum(), **total[FORECAST]} | scores


def backtests(fleets: dict[str, Fleet]) -> pd.DataFrame:
    """A row for each rule, fleet and cut."""
    rows = {}
    for name, fleet in fleets.items():
        print(name, file=sys.stderr)
        fit, one_unit = fit_default(fleet), fleet.rows["unit"].nunique() == 1
        for label, cut in cuts(fleet):
            forecasts = {"default": ours(fit, cut, one_unit)}
            forecasts |= {rule: plug_in(cut, *rival(cut)) for rule, rival in RIVALS.items()}
            rows |= {(rule, name, label): score(*f, cut.observed) for rule, f in forecasts.items()}
    return pd.DataFrame(rows).T.astype(float).rename_axis(["rule", "fleet", "cut"])


def report(scores: pd.DataFrame) -> None:
    means = scores.groupby(["rule", "fleet"], sort=False).mean()
    ratios = means[LOSSES].div(means.loc["default", LOSSES], level="fleet")
    table = np.exp(np.log(ratios).groupby("rule", sort=False).mean())
    table = table.join(means[COVERAGES].groupby("rule").mean())
    table.loc["best rival"] = table.loc[list(RIVALS), LOSSES].min()
    fleets = ratios.loc[list(RIVALS)].groupby("fleet", sort=False).min()
    fleets = fleets.join(means.loc["default", COVERAGES])
    fleets.insert(0, "Cuts", scores.loc["default"].groupby("fleet").size())
    print(f"## Each rule's loss over the default's, in geometric mean over {len(fleets)} fleets\n")
    print(markdown(table, "Rule"))
    print("## The loss of each fleet's best rival over the default's, and the default's coverage\n")
    print(markdown(fleets, "Fleet"))


def next_periods(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Forecast each period in the later half from all before it, for the units seen by then."""
    rows = {}
    for name, table in tables.items():
        print(name, file=sys.stderr)
        periods = np.unique(table["period"])
        for period in periods[len(periods) // 2 :]:
            earlier = table[table["period"] < period]
            fit = CompoundFitter().fit_counts("events", "exposure", data=earlier, unit="unit")
            coming = table[(table["period"] == period) & table["unit"].isin(earlier["unit"])]
            coming = coming.groupby("unit")[["events", "exposure"]].sum()
            exposure = coming["exposure"].reindex(earlier["unit"].unique(), fill_value=0)
            total = fit.forecast(1, exposure=exposure).iloc[0]
            units = fit.forecast(1, exposure=exposure, by="unit").droplevel(1)
            rows[name, period] = score(total, units, coming["events"])
    return pd.DataFrame(rows).T.astype(float).rename_axis(["data", "period"])


def report_totals(scores: pd.DataFrame) -> None:
    table = scores.groupby("data")[COVERAGES + LOSSES].mean()
    table.loc["mean"] = table[COVERAGES].mean()
    table.insert(0, "Periods", scores.groupby("data").size())
    print("## The next period of totals: coverage and mean losses\n")
    print(markdown(table, "Data"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fleets", nargs="*", help="only these, by name")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--others", action="store_true", help="fleets that are never tuned on")
    kind.add_argument("--totals", action="store_true", help="totals with several rows a unit")
    parser.add_argument("--csv", help="a file for every forecast and its losses")
    args = parser.parse_args()
    load = real_data.other_fleets if args.others else real_data.main_fleets
    known = real_data.totals() if args.totals else load()
    if set(args.fleets) - set(known):
        parser.error(f"the fleets are {', '.join(known)}")
    chosen = {name: known[name] for name in args.fleets or known}
    scores = next_periods(chosen) if args.totals else backtests(chosen)
    if args.csv:
        scores.to_csv(args.csv)
    (report_totals if args.totals else report)(scores)


if __name__ == "__main__":
    main()
