"""The engine's approximations, against direct sums and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from compound_survival import CompoundFitter, families, methods
from compound_survival.inference.grid import Grid
from compound_survival.inference.sampler import sample_models
from compound_survival.simulation import oracle, simulate_counts, simulate_fleet

SHAPED = [
    (families.Weibull(1.5), stats.gamma(3, scale=0.3)),
    (families.Gamma(2.0), stats.gamma(3, scale=0.6)),
    (families.LogNormal(0.6), stats.norm(0, 0.7)),
    (families.Normal(0.5), stats.norm(1, 0.7)),
]


def test_a_grid_integrates_narrow_and_wide_bells():
    grid = Grid.around(np.array([0.0, 3.0]), np.array([0.4, 0.0004]), (-12, 12), 500, False)
    assert len(grid) < 150
    for centre, width in [(0, 1), (3, 0.001)]:
        assert stats.norm.pdf(grid.x, centre, width) @ grid.widths == pytest.approx(1, abs=1e-3)


def test_the_sampler_finds_a_known_posterior_and_its_evidence():
    noise = np.array([1.0, 0.02])[:, None, None]

    def log_likelihood(z, models):
        return stats.norm.logpdf(1.0, z, noise[models]).sum(axis=2)

    draws, evidence = sample_models(log_likelihood, np.ones((2, 3), dtype=bool), moves=6)
    variance = noise.ravel() ** 2
    assert_allclose(evidence, 3 * stats.norm.logpdf(1, 0, np.sqrt(1 + variance)), atol=0.7)
    assert_allclose(draws.mean(axis=(1, 2)), 1 / (1 + variance), atol=0.1)
    assert_allclose(draws.std(axis=(1, 2)), np.sqrt(variance / (1 + variance)), rtol=0.2)


@pytest.mark.parametrize("exposure", [stats.expon(), stats.lognorm(2.5, scale=30)])
def test_binned_units_match_the_gamma_posterior(exposure):
    fleet = simulate_counts(stats.gamma(2, scale=0.5), exposure, 20_000, seed=1)
    fit = CompoundFitter(method="gamma").fit_counts("events", "exposure", data=fleet)
    shape = 1 / fit.params_["frailty_variance"]
    exact = stats.gamma(
        shape + fleet.events, scale=1 / (shape / fit.params_["prior_mean"] + fleet.exposure)
    )
    errors = (fit.estimates_["estimate"] - exact.mean()) / exact.std()
    assert errors.abs().max() < 0.06
    assert errors.abs().mean() < 0.002
    for column, level in [("lower", 0.025), ("upper", 0.975)]:
        assert ((fit.estimates_[column] - exact.ppf(level)) / exact.std()).abs().max() < 0.2


@pytest.mark.parametrize(("family", "prior"), SHAPED, ids=lambda value: getattr(value, "name", ""))
@pytest.mark.parametrize(("n", "items"), [(2000, 1), (600, 4)])
def test_estimates_are_posterior_means_under_the_fitted_prior(family, prior, n, items):
    fleet = simulate_fleet(family, prior, n, items=items, censoring=stats.uniform(0, 3), seed=2)
    fit = CompoundFitter(family, "npmle", reference_age=1)
    fit.fit("duration", "failed", data=fleet, unit="unit")
    exact = oracle(family, fit.prior_["estimate"], fleet, masses=fit.prior_["mass"])
    errors = (fit.estimates_["estimate"] - exact).abs() / exact.std()
    assert errors.mean() < 0.005
    assert errors.max() < 0.15


def test_selection_divides_by_the_marginal_survival_to_entry():
    rng = np.random.default_rng(3)
    life, entry = rng.exponential(1 / rng.gamma(2, 0.5, 3000)), rng.uniform(0, 1.5, 3000)
    life, entry = life[life > entry], entry[life > entry]
    time, failed = np.minimum(life, 6), life < 6

    def log_likelihood(x):
        lomax = stats.lomax(np.exp(x[0]), scale=np.exp(x[1]))
        return (np.where(failed, lomax.logpdf(time), lomax.logsf(time)) - lomax.logsf(entry)).sum()

    best = optimize.minimize(lambda x: -log_likelihood(x), [0.5, 0.5], method="Nelder-Mead")
    fits = {
        m: CompoundFitter("exponential", m).fit(time, failed, entry=entry)
        for m in ("gamma", "npmle", "auto")
    }
    assert fits["gamma"].log_likelihood_ == pytest.approx(-best.fun, abs=1e-4)
    assert 0 < fits["npmle"].log_likelihood_ + best.fun < 8
    assert fits["auto"].log_likelihood_ == pytest.approx(-best.fun, abs=2.5)
    theta, mass = fits["npmle"].prior_.to_numpy().T
    own = (np.where(failed[:, None], theta, 1) * np.exp(-np.outer(time, theta))) @ mass
    direct = np.log(own / (np.exp(-np.outer(entry, theta)) @ mass)).sum()
    assert fits["npmle"].log_likelihood_ == pytest.approx(direct, abs=0.01)


@pytest.mark.parametrize("family", ["weibull", "lognormal"])
def test_splitting_a_life_into_start_stop_rows_changes_nothing(family):
    fleet = simulate_fleet(
        families.Weibull(1.5), stats.gamma(3), 40, items=3, censoring=1.0, seed=4
    )
    early = fleet.assign(start=0.0, duration=fleet.duration / 3, failed=False)
    split = pd.concat([early, fleet.assign(start=early.duration)], ignore_index=True)
    whole = CompoundFitter(family, "gamma").fit("duration", "failed", data=fleet, unit="unit")
    parts = CompoundFitter(family, "gamma").fit(
        "duration", "failed", data=split, unit="unit", entry="start"
    )
    assert_allclose(parts.estimates_["estimate"], whole.estimates_["estimate"], rtol=2e-3)
    assert_allclose(parts.forecast(0.5)["expected"], whole.forecast(0.5)["expected"], rtol=2e-3)


def test_the_normal_prior_is_the_one_way_random_effects_fit():
    fleet = simulate_fleet(families.Normal(0.01), stats.norm(1000, 0.5), 30, items=5, seed=5)
    fit = CompoundFitter("normal", "gamma").fit("duration", data=fleet, unit="unit")
    groups = fleet.groupby("unit")["duration"]
    within = groups.var().mean()
    assert fit.params_["sigma"] ** 2 == pytest.approx(within, rel=0.01)
    between = groups.mean().var(ddof=0) - within / 5
    assert fit.params_["prior_variance"] == pytest.approx(between, rel=0.01)


def test_the_flexible_hazard_is_level_past_its_knots_and_inverts():
    family = families.Flexible((1, 10), (0.0, np.log(10)), reference_age=5)
    ages = np.array([0.5, 2, 5, 10.1, 1000])
    hazard = np.exp(family.log_slope(ages))
    assert_allclose(hazard / hazard[0], [1, 2, 5, 10, 10], rtol=5e-3)
    assert_allclose(family.age_at(family.statistic(ages)), ages)


def test_the_default_npmle_grid_reaches_zero_and_does_not_explode():
    rng = np.random.default_rng(7)
    time = np.append(1e-9, rng.exponential(size=300))
    assert CompoundFitter("exponential", "npmle").fit(time).estimates_["estimate"].max() < 40
    life = np.where(rng.random(3000) < 0.02, rng.exponential(size=3000), np.inf)
    fit = CompoundFitter("exponential", "npmle").fit(np.minimum(life, 50), life < 50)
    assert fit.prior_["estimate"].iloc[0] == 0
    assert fit.estimates_["estimate"][life < 50].median() == pytest.approx(1, rel=0.4)


def test_npmle_reports_a_true_bound_on_a_given_grid():
    fleet = simulate_counts(stats.lognorm(1), 3.0, 200, seed=8)
    grid = np.append(0, np.geomspace(0.01, 30, 60))
    fit = CompoundFitter(method=methods.NPMLE(grid)).fit_counts("events", "exposure", data=fleet)
    table = np.exp(special.xlogy(fleet.events.to_numpy()[:, None], grid) - 3 * grid)
    masses = np.full(len(grid), 1 / len(grid))
    for _ in range(3000):
        masses *= (table / (table @ masses)[:, None]).mean(axis=0)
    assert 0 <= fit.log_likelihood_ - np.log(table @ masses).sum() < 0.05
    assert fit.params_["gap"] < 1e-5


@pytest.mark.parametrize("n", [40, 300])
def test_normal_regression_matches_a_mixed_model(n):
    from statsmodels.formula.api import mixedlm

    rng = np.random.default_rng(9)
    fleet = simulate_fleet(families.LogNormal(0.5), stats.norm(3, 0.8), n, items=4, seed=rng)
    fleet["load"] = rng.normal(20, 5, len(fleet))
    fleet["duration"] *= np.exp(-0.05 * fleet["load"])
    theirs = mixedlm("np.log(duration) ~ load", fleet, groups="unit").fit(reml=False)
    ours = CompoundFitter("lognormal", "gamma").fit(
        "duration", data=fleet, unit="unit", formula="load"
    )
    found = [*ours.coefficients_.loc["load", ["coef", "se(coef)"]], ours.params_["sigma"] ** 2]
    assert_allclose(found, [theirs.params["load"], theirs.bse["load"], theirs.scale], rtol=0.01)
    effects = [effect.item() for effect in theirs.random_effects.values()]
    assert_allclose(ours.estimates_["estimate"] - ours.params_["prior_mean"], effects, atol=0.005)
