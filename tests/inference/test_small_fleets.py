"""Intervals allow for the priors that a few simulated units cannot rule out."""

import numpy as np
import pytest
from scipy import stats

from compound_survival import CompoundFitter
from compound_survival.families import Exponential
from compound_survival.inference.fitting import SharedFit
from compound_survival.sample import read_counts
from compound_survival.simulation import oracle, simulate_counts, simulate_fleet

STAGGERED = stats.lognorm(1, scale=0.5)


def coverage(family, prior, masses, n, items=1, censoring=STAGGERED, fleets=25):
    covered = []
    for seed in range(fleets):
        options = {"masses": masses, "items": items, "censoring": censoring, "seed": seed}
        fleet = simulate_fleet("exponential", prior, n, **options)
        table = CompoundFitter(family).fit("duration", "failed", data=fleet, unit="unit").estimates_
        covered += list(fleet.groupby("unit")["truth"].first().between(table.lower, table.upper))
    return np.mean(covered)


@pytest.mark.parametrize(
    ("family", "prior", "masses", "n", "items"),
    [
        ("exponential", [0, 2, 3.5], [6, 2, 2], 30, 1),
        ("exponential", [0, 0.5, 3], [1, 2, 1], 30, 1),
        ("exponential", [0, 0.5, 3], [1, 2, 1], 1000, 1),
        ("exponential", [0, 2, 3.5], [6, 2, 2], 12, 3),
        ("exponential", [1e-4, 2, 3.5], [6, 2, 2], 30, 1),
        ("weibull", [0, 2, 3.5], [6, 2, 2], 30, 1),
        ("flexible", [0, 2, 3.5], [6, 2, 2], 30, 1),
    ],
)
def test_intervals_reach_zero_where_many_may_never_fail(family, prior, masses, n, items):
    assert coverage(family, prior, masses, n, items, fleets=12) > 0.88


def test_intervals_allow_for_a_long_upper_tail():
    assert coverage("exponential", stats.loguniform(0.05, 5), None, 30, fleets=40) > 0.89


def test_only_units_without_a_failure_reach_zero():
    fleet = simulate_fleet("exponential", [0, 2], 30, censoring=1.0, seed=1)
    table = CompoundFitter("exponential").fit("duration", "failed", data=fleet).estimates_
    assert ((table["lower"] == 0) == ~fleet["failed"].to_numpy()).all()
    assert (table["upper"] > 0.5).all()


def test_no_interval_reaches_zero_where_the_data_rule_it_out():
    fleet = simulate_counts(stats.gamma(4, scale=0.25), stats.loguniform(0.1, 20), 500, seed=2)
    table = CompoundFitter().fit_counts("events", "exposure", data=fleet).estimates_
    assert (table["events"] == 0).sum() > 50
    assert (table["lower"] > 0).all()


def test_an_early_failure_among_a_few_does_not_earn_an_enormous_rate():
    prior, regrets = stats.loguniform(0.05, 5), []
    for seed in range(30):
        fleet = simulate_fleet("exponential", prior, 30, censoring=STAGGERED, seed=seed)
        table = CompoundFitter("exponential").fit("duration", "failed", data=fleet).estimates_
        regrets.append(np.mean((table["estimate"] - oracle("exponential", prior, fleet)) ** 2))
    assert np.mean(regrets) < 0.8


def test_doubting_enormous_rates_does_not_lower_the_expected_count():
    events, exposure = np.array([7, 3]), np.array([100.0, 1500])
    table = CompoundFitter().fit_counts(events, exposure).estimates_
    assert table["estimate"] @ exposure == pytest.approx(events.sum(), rel=0.06)


def test_a_few_very_bad_units_are_not_taken_for_a_trend_in_exposure():
    watched, found = stats.loguniform(0.2, 20), 0
    for seed in range(30):
        fleet = simulate_counts([1, 15], watched, 30, masses=[95, 5], seed=seed)
        sample = read_counts("events", "exposure", data=fleet)
        found += SharedFit.of(sample, Exponential(), "full").laplace.model.has("exposure slope")
    assert found <= 2


def test_a_cluster_that_cannot_be_told_from_zero_reaches_it():
    rates, masses = [0, 0.16, 1.4, 4.4, 12], [4, 2, 2, 2, 1]
    for seed in range(6):
        fleet = simulate_counts(rates, stats.loguniform(0.2, 20), 90, masses=masses, seed=seed)
        table = CompoundFitter().fit_counts("events", "exposure", data=fleet).estimates_
        assert (table["lower"][fleet["truth"] == 0] == 0).all()
