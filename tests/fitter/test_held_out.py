"""Backtests and held-out scores, against the same sums done by hand on simulated data."""

import numpy as np
import pandas as pd
import pytest
from lifelines import WeibullFitter
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from compound_survival import CompoundFitter, simulation


def repair_log(seed, whole_days=False):
    """A row for each repair of 60 machines, and one at the end of each machine's observation."""
    rng, rows = np.random.default_rng(seed), []
    for machine in range(60):
        end = rng.uniform(4, 30)
        ages = np.sort(rng.uniform(0, end, rng.poisson(0.2 * rng.gamma(2, 0.5) * end)))
        rows += [(machine, age, 1) for age in ages] + [(machine, end, 0)]
    log = pd.DataFrame(rows, columns=["machine", "age", "repairs"])
    if whole_days:
        log = log.assign(age=np.ceil(log["age"])).groupby(["machine", "age"], as_index=False).sum()
    return log.assign(end=log.groupby("machine")["age"].transform("max"))


def fit_log(log, family="exponential", method="gamma"):
    return CompoundFitter(family, method).fit_history(
        "age", failures="repairs", unit="machine", data=log
    )


CUTS = {
    "age": ({"cut_age": 12}, lambda log: np.minimum(log["end"], 12)),
    "back": ({"cut_back": 6}, lambda log: log["end"] - 6),
    "default": ({}, lambda log: log["end"] - 8),
}


@pytest.mark.parametrize("whole_days", [False, True], ids=["exact", "repairs on the cut"])
@pytest.mark.parametrize("case", CUTS)
def test_a_repair_logs_backtest_is_a_forecast_from_the_log_as_it_stood(case, whole_days):
    log, (options, cut_of) = repair_log(0, whole_days), CUTS[case]
    log = log.assign(cut=cut_of(log))
    found = fit_log(log).backtest([2, 8], **options)

    # A machine that was not yet built at the cut is in neither the fit nor the count.
    log = log[log["cut"] > 0]
    machines = log.groupby("machine")[["cut", "end"]].first()
    last_seen = machines.reset_index().assign(age=machines["cut"].to_numpy(), repairs=0)
    earlier = fit_log(pd.concat([log[log["age"] <= log["cut"]], last_seen], ignore_index=True))
    rates = earlier.estimates_["estimate"].loc[machines.index]
    for horizon, row in found.iterrows():
        later = (log["age"] > log["cut"]) & (log["age"] <= log["cut"] + horizon)
        watched = np.minimum(machines["end"] - machines["cut"], horizon)
        assert row["observed"] == log.loc[later, "repairs"].sum()
        assert row["expected"] == pytest.approx(rates @ watched, rel=0.01)
        assert row["lower"] < row["expected"] < row["upper"]


def test_a_backtests_forecast_does_not_see_past_the_cut():
    log = repair_log(1)
    worse = log.assign(repairs=log["repairs"] * np.where(log["age"] > 12, 3, 1))
    plain, tripled = (fit_log(x, "weibull", "auto").backtest(5, cut_age=12) for x in (log, worse))
    assert_allclose(tripled["observed"], 3 * plain["observed"])
    pd.testing.assert_frame_equal(*(table.drop(columns="observed") for table in (plain, tripled)))


def test_a_backtest_of_lifetimes_counts_each_item_to_its_own_end():
    rng = np.random.default_rng(2)
    life, end, count = rng.exponential(10, 500), rng.uniform(1, 9, 500), rng.integers(1, 4, 500)
    fit = CompoundFitter("exponential", "pooled").fit(
        np.minimum(life, end), life < end, weights=count
    )
    row = fit.backtest(2, cut_age=3, end=end).iloc[0]
    cut = np.minimum(end, 3)
    rate = count @ (life <= cut) / (count @ np.minimum(life, cut))
    chance = (life > cut) * -np.expm1(-rate * np.minimum(end - cut, 2))
    assert row["observed"] == count @ ((life > cut) & (life < np.minimum(end, 5)))
    assert row["expected"] == pytest.approx(count @ chance, rel=0.01)


def each_held_out(table, score):
    """With as many folds as rows, each row is held out alone, however the folds are dealt."""
    return np.array([score(table.drop(index=label), row) for label, row in table.iterrows()])


def exponential_score(rest, row):
    rate = rest["events"].sum() / rest["exposure"].sum()
    return row["events"] * np.log(rate) - rate * row["exposure"]


def weibull_score(rest, row):
    fit = WeibullFitter().fit(rest["exposure"], rest["events"])
    life = stats.weibull_min(fit.rho_, scale=fit.lambda_)
    return (life.logpdf if row["events"] else life.logsf)(row["exposure"])


def gamma_score(rest, row):
    """The row's predictive density, given its unit's other rows, under the likeliest gamma."""
    units = rest.groupby("unit")[["events", "exposure"]].sum()

    def log_marginal(shape, rate, events, exposure):
        ratio = special.gammaln(shape + events) - special.gammaln(shape)
        return ratio + shape * np.log(rate) - (shape + events) * np.log(rate + exposure)

    def loss(logs):
        return -log_marginal(*np.exp(logs), *units.to_numpy().T).sum()

    prior = np.exp(optimize.minimize(loss, [0, 0]).x)
    own = units.reindex([row["unit"]], fill_value=0).to_numpy()[0]
    return log_marginal(*(prior + own), row["events"], row["exposure"])


def lifetimes():
    fleet = simulation.simulate_fleet(
        "exponential", stats.gamma(1), 6, items=4, censoring=stats.uniform(1, 4), seed=4
    )
    return fleet.assign(events=fleet["failed"] * 1, exposure=fleet["duration"])


def assert_scores(table, by_fold, atol):
    best = max(by_fold.values(), key=np.sum)
    assert list(table.index) == sorted(by_fold, key=lambda name: -by_fold[name].sum())
    for name, scores in by_fold.items():
        gaps = scores - best
        wanted = [scores.sum(), gaps.sum(), gaps.std(ddof=1) * np.sqrt(len(gaps))]
        assert_allclose(table.loc[name, ["score", "difference", "se"]], wanted, atol=atol)


def test_families_are_scored_by_the_density_of_held_out_rows():
    fleet = lifetimes()
    fit = CompoundFitter(method="pooled").fit("exposure", "events", data=fleet)
    table = fit.compare_families(["exponential", "weibull"], folds=len(fleet))
    with np.errstate():  # lifelines switches NumPy's warnings off.
        scores = {"exponential": exponential_score, "weibull": weibull_score}
        assert_scores(table, {k: each_held_out(fleet, v) for k, v in scores.items()}, atol=2e-3)


def test_methods_are_scored_with_the_units_other_rows():
    fleet = lifetimes()
    fit = CompoundFitter("exponential").fit("exposure", "events", data=fleet, unit="unit")
    table = fit.compare_methods(["pooled", "gamma"], folds=len(fleet))
    scores = {"pooled": exponential_score, "gamma": gamma_score}
    assert_scores(table, {k: each_held_out(fleet, v) for k, v in scores.items()}, atol=0.01)


def test_a_machine_of_a_repair_log_is_held_out_whole():
    log = repair_log(3).query("machine < 20")
    machines = log.groupby("machine").agg(events=("repairs", "sum"), exposure=("end", "first"))
    machines["unit"] = machines.index
    table = fit_log(log).compare_methods(["pooled", "gamma"], folds=len(machines))
    scores = {"pooled": exponential_score, "gamma": gamma_score}
    assert_scores(table, {k: each_held_out(machines, v) for k, v in scores.items()}, atol=0.01)


def test_counted_rows_score_as_repeated_rows_in_any_order():
    fleet = lifetimes().assign(count=np.arange(24) % 4 + 1)
    repeated = fleet.loc[fleet.index.repeat(fleet["count"])].sample(frac=1, random_state=0)
    tables = [
        CompoundFitter("exponential")
        .fit("exposure", "events", data=data, unit="unit", weights=weights)
        .compare_methods(["pooled", "gamma"], folds=3)
        for data, weights in ((fleet, "count"), (repeated, None))
    ]
    pd.testing.assert_frame_equal(*tables, atol=1e-3)


def test_a_rule_without_a_prior_is_scored_by_its_curve():
    fleet = simulation.simulate_fleet("exponential", stats.gamma(2), 24, censoring=1, seed=5)

    def fitted(rows):
        return CompoundFitter("exponential", "product-limit").fit("duration", "failed", data=rows)

    def score(rest, row):
        age = row["duration"]
        now, soon = fitted(rest).survival_function_at_times([age, 1.001 * age])
        return np.log((now - soon) / (0.001 * age) if row["failed"] else now)

    table = fitted(fleet).compare_methods("product-limit", folds=len(fleet))
    assert table["score"].item() == pytest.approx(each_held_out(fleet, score).sum(), abs=0.02)


@pytest.mark.parametrize(("rows", "folds", "shown"), [(200, 5, False), (60_000, 3, True)])
def test_a_large_comparison_takes_fewer_folds_and_shows_progress(
    monkeypatch, capsys, rows, folds, shown
):
    fit = CompoundFitter("exponential", "pooled").fit(
        np.random.default_rng(0).exponential(size=rows)
    )
    wanted = fit.compare_methods("pooled", folds=folds)
    assert not capsys.readouterr().err
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert fit.compare_methods("pooled").equals(wanted)
    assert ("Scoring" in capsys.readouterr().err) == shown
