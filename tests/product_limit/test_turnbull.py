"""Turnbull's estimate, against closed forms, lifelines and a general optimiser."""

import numpy as np
import pandas as pd
import pytest
from fleets import inspected
from lifelines import KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import optimize

from compound_survival import CompoundFitter
from compound_survival.product_limit.turnbull import Turnbull
from compound_survival.sample import read_intervals


def test_one_inspection_each_gives_the_isotonic_regression():
    rng = np.random.default_rng(0)
    age = np.sort(rng.uniform(0, 2, 500))
    failed = rng.weibull(2, 500) < age
    curve = Turnbull.of(read_intervals(age * ~failed, np.where(failed, age, np.inf)))
    assert_allclose(1 - curve.survival(age), optimize.isotonic_regression(failed).x, atol=1e-4)


@pytest.mark.parametrize("late", [False, True])
def test_exact_ages_give_kaplan_meier_and_greenwood(late):
    rng = np.random.default_rng(1)
    age, failed = rng.integers(1, 30, 200).astype(float), rng.random(200) < 0.6
    entry, weights = np.floor(age * rng.random(200) / 2) * late, rng.integers(1, 4, 200)
    km = KaplanMeierFitter().fit(age, failed, entry=entry, weights=weights)
    # An interval so short that no other age lies within it changes nothing.
    lower = age - 0.5 * failed * (np.arange(200) % 2)
    upper = np.where(failed, age, np.inf)
    curve = Turnbull.of(read_intervals(lower, upper, entry=entry, weights=weights))
    times = np.arange(1.0, 29)
    wanted = pd.concat([km.survival_function_, km.confidence_interval_], axis=1).loc[times]
    assert_allclose(curve.steps_with_limits(0.05)[:, curve.passed(times)].T, wanted, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_no_curve_has_a_greater_likelihood(seed):
    rng = np.random.default_rng(seed)
    life, entry = 6 * rng.weibull(1.5, 90), rng.integers(0, 3, 90) * (seed % 2)
    visits = entry[:, None] + np.cumsum(rng.integers(1, 4, (90, 2)), axis=1)
    lower, upper = (v[life > entry] for v in inspected(life, visits))
    entry = entry[life > entry]
    lower, failed, ages = np.maximum(lower, entry), upper < np.inf, np.arange(12.0)

    def log_likelihood(survival):
        first, last, start = (
            survival[np.minimum(v, 11).astype(int)] for v in (lower, upper, entry)
        )
        return np.log((first - failed * last + 1e-300) / start).sum()

    best = optimize.minimize(
        lambda hazards: -log_likelihood(np.exp(-np.cumsum([0, *hazards]))),
        np.full(11, 0.2),
        bounds=[(1e-9, 20)] * 11,
    )
    found = Turnbull.of(read_intervals(lower, upper, entry=entry)).survival(ages)
    assert log_likelihood(found) > -best.fun - 1e-5


def test_the_limits_cover_at_inspections():
    held, rng, ages = [], np.random.default_rng(3), np.array([0.5, 1.0])
    for _ in range(200):
        visits = np.cumsum(rng.integers(1, 3, (150, 3)), axis=1) / 4
        curve = Turnbull.of(read_intervals(*inspected(rng.weibull(2, 150), visits)))
        _, lower, upper = curve.steps_with_limits(0.1)[:, curve.passed(ages)]
        held.append((lower < np.exp(-(ages**2))) & (np.exp(-(ages**2)) < upper))
    assert 0.85 < np.mean(held) < 0.95


def test_the_mean_lifes_limits_are_those_of_kaplan_meier_for_short_intervals():
    rng = np.random.default_rng(4)
    life = rng.weibull(2, 150)
    age, failed = np.minimum(life, 1.2), life < 1.2
    fit = CompoundFitter("weibull", "pooled")
    wanted = fit.fit(age, failed).compare_km(1).table.iloc[-1]
    fit.fit_interval_censoring(age - 1e-6 * failed, np.where(failed, age, np.nan))
    assert_allclose(fit.compare_km(1).table.iloc[-1], wanted, 1e-4)


def test_the_fitter_answers_as_lifelines_does():
    fit = CompoundFitter("exponential", "pooled")
    km = fit.fit_interval_censoring([0, 1, 2], [1, 2, None], weights=[2, 5, 3]).kaplan_meier_
    assert isinstance(km, KaplanMeierFitter)
    assert_allclose(km.survival_function_at_times([1, 2]), [0.8, 0.3], 1e-6)
    assert km.median_survival_time_ == pytest.approx(1.6, abs=0.01)
    assert "Turnbull" in fit.compare_km().verdict
