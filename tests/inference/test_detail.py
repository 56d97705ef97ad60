"""The prior whose detail grows with the data, on simulated fleets."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from compound_survival import CompoundFitter, families
from compound_survival.inference import averaging, detail
from compound_survival.inference.bells import Bells
from compound_survival.inference.classes import Classes, Peaks
from compound_survival.inference.grid import Grid
from compound_survival.inference.npmle import solve_npmle
from compound_survival.simulation import oracle, simulate_counts, simulate_fleet

KIND = "likeliest kind of prior"
SEVEN = np.geomspace(0.05, 15, 7)
LOTS = np.array([-3, -1.7, -0.6, 0.4, 1.5, 2.9, 4])


def counted(fleet, method="auto"):
    return CompoundFitter(method=method).fit_counts("events", "exposure", data=fleet)


def distance(table, best):
    return np.mean((table["estimate"].to_numpy() - best.to_numpy()) ** 2)


def without_detail():
    return mock.patch.object(averaging, "detailed_priors", return_value=None)


@pytest.mark.parametrize(
    "prior",
    [SEVEN, np.r_[np.linspace(0.2, 0.5, 40), np.linspace(3, 9, 40)], stats.beta(0.5, 0.5, 0.2, 6)],
    ids=["atoms", "plateaus", "U"],
)
def test_a_large_fleet_of_any_prior_is_learnt_as_by_the_npmle(prior):
    ours = npmle = 0
    for seed in range(3):
        fleet = simulate_counts(prior, stats.uniform(2, 13), 10_000, seed=seed)
        best, fit = oracle("exponential", prior, fleet, nodes=100), counted(fleet)
        assert fit.summary[KIND] == "detailed"
        assert fleet["truth"].between(fit.estimates_.lower, fit.estimates_.upper).mean() > 0.92
        ours += distance(fit.estimates_, best)
        npmle += distance(counted(fleet, "npmle").estimates_, best)
    assert ours < 1.6 * npmle


def test_new_units_and_forecasts_get_the_detail_too():
    fit = counted(simulate_counts(SEVEN, stats.uniform(2, 13), 10_000, seed=1))
    new = simulate_counts(SEVEN, stats.loguniform(0.1, 300), 300, seed=2)
    best = oracle("exponential", SEVEN, new)
    assert distance(fit.predict_counts("events", "exposure", data=new), best) < 0.01

    # The worst units are known to share one rate, so their next counts are all but Poisson.
    units = fit.forecast(1, exposure=np.full(10_000, 20.0), by="unit")
    worst = units[fit.estimates_["events"].to_numpy() > 150].median(numeric_only=True)
    assert_allclose(worst[["lower", "upper"]], stats.poisson(300).interval(0.95), rtol=0.02)


@pytest.mark.parametrize(
    ("truth", "name", "prior", "items"),
    [
        (families.Weibull(1.5), "weibull", SEVEN, 20),
        (families.Weibull(1.5), "flexible", SEVEN, 20),
        (families.Gamma(2.0), "gamma", SEVEN, 8),
        (families.LogNormal(0.5), "lognormal", LOTS, 4),
        (families.Normal(30), "normal", 1000 + 100 * LOTS, 3),
        (families.Uniform(), "uniform", SEVEN, 4),
        (families.Poisson(), "poisson", 40 * SEVEN, 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_family_gains_with_its_shape_estimated(truth, name, prior, items):
    fleet = simulate_fleet(truth, prior, 1500, items=items, seed=3)
    best, fitter = oracle(truth, prior, fleet), CompoundFitter(name, reference_age=1)
    with without_detail():
        plain = distance(fitter.fit("duration", data=fleet, unit="unit").estimates_, best)
    fit = fitter.fit("duration", data=fleet, unit="unit")
    assert fit.summary[KIND] == "detailed"
    assert distance(fit.estimates_, best) < plain / 2


def test_the_shape_is_followed_far_from_where_a_gamma_prior_puts_it():
    fleet = simulate_fleet(families.Weibull(2), np.geomspace(1e-3, 1e3, 7), 5000, items=3, seed=4)
    fit = CompoundFitter("weibull").fit("duration", data=fleet, unit="unit")
    assert fit.params_["shape"] == pytest.approx(2, rel=0.03)


def test_single_lifetimes_leave_the_shape_to_the_kinds_of_fixed_size():
    lives = simulate_fleet(families.LogNormal(0.25), LOTS, 4000, seed=5)["duration"]
    with without_detail():
        plain = CompoundFitter("lognormal").fit(lives)
    fit = CompoundFitter("lognormal").fit(lives)
    assert fit.summary[KIND] == "detailed"
    assert fit.params_["sigma"] == pytest.approx(plain.params_["sigma"], rel=0.02)


@pytest.mark.parametrize(("n", "exposure"), [(150, 10), (150, 5000), (2000, 3), (2000, 500)])
def test_chance_clumps_of_a_smooth_prior_are_not_taken_for_detail(n, exposure):
    watched = stats.uniform(exposure / 2, exposure)
    fleets = [simulate_counts(stats.lognorm(0.8), watched, n, seed=seed) for seed in range(3)]
    assert "detailed" not in {counted(fleet).summary[KIND] for fleet in fleets}


def test_a_fleet_that_a_fixed_kind_fits_pays_for_no_search():
    with mock.patch.object(Bells, "ladder") as ladder:
        counted(simulate_counts([0.7, 6], stats.uniform(1, 5), 3000, seed=6))
    with mock.patch.object(detail, "solve_npmle") as npmle:
        counted(simulate_counts(SEVEN, 10.0, 50, seed=6))
    assert not ladder.called
    assert not npmle.called


def test_only_bins_wider_than_their_curves_limit_the_detail():
    position, weights = np.linspace(0, 1, 10_000), np.ones(10_000)

    def classes(width):
        peaks = Peaks(position, width * weights, weights > 0)
        return Classes.binned(peaks, weights, 0.2, 50, rough=True)

    assert classes(0.1).coarseness() == 0
    step = 1 / len(classes(1e-4))
    assert classes(1e-4).coarseness() == pytest.approx(2 * step / np.sqrt(12), rel=0.1)


def test_sharp_clusters_are_not_blurred_by_the_grid():
    fleet = simulate_counts([0.7, 6], 4.0, 5000, masses=[0.7, 0.3], seed=7)
    theta, mass = counted(fleet).prior_.query("estimate > 3").to_numpy().T
    middle = np.abs(np.log(theta / np.average(theta, weights=mass))) < 0.02
    assert mass[middle].sum() > 0.5 * mass.sum()


def poisson_bells(counts):
    values, weights = np.unique(counts, return_counts=True)
    x = np.linspace(-4, 6, 500)
    grid = Grid(x, np.gradient(x), has_zero=True)
    table = stats.poisson.pmf(values[:, None], np.exp(grid.points)) + 1e-100
    bells = Bells(grid, table, weights.astype(float), 0.0, is_rate=True, scale=1.0)
    return bells, bells.ladder(solve_npmle(table, bells.weights)[0])


def test_bells_find_the_maximum_of_a_negative_binomial_mixture():
    rng = np.random.default_rng(8)
    counts = rng.poisson(np.r_[rng.gamma(6, 0.5, 14_000), rng.gamma(15, 2, 6000)])
    values, weights = np.unique(counts, return_counts=True)

    def loss(p):
        shapes, means = np.exp(p[1:3]), np.exp(p[3:])
        each = stats.nbinom.pmf(values[:, None], shapes, shapes / (shapes + means))
        return -weights @ np.log(each @ [1 - p[0], p[0]])

    best = optimize.minimize(loss, [0.3, 2, 3, 1, 3.4], method="Nelder-Mead")
    bells, fits = poisson_bells(counts)
    (fit,) = (fit for fit in fits if len(fit.x) == 7)
    prior = bells.priors(fit.x[None])
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1)
    assert_allclose(prior.mode[0], best.x[3:], atol=0.01)
    assert_allclose(prior.scale[0] ** -2, np.exp(best.x[1:3]), rtol=0.05)


def test_draws_keep_the_error_of_the_mean_and_stay_on_the_ridge():
    rng = np.random.default_rng(9)
    counts = rng.poisson(rng.uniform(1, 40, 20_000))
    bells, fits = poisson_bells(counts)
    for fit in fits:
        masses = bells.grid.masses(bells.draws(fit, 256))
        means = masses @ np.exp(bells.grid.points)
        assert means.std() == pytest.approx(stats.sem(counts), rel=0.25)
        assert fit.log_likelihood - bells.log_likelihoods(masses).mean() < 2 + fit.freedom


@pytest.mark.parametrize(
    ("means", "masses"), [([-3, -1.5, 0, 2.5], None), ([-8, -1, 0, 0.8], [0.003, 1, 1, 1])]
)
def test_a_lot_that_outlasts_the_record_stays_near_and_a_few_far_units_stay_far(means, masses):
    family = families.LogNormal(0.3)
    options = {"masses": masses, "censoring": stats.uniform(0.3, 3), "items": 3}
    for seed in range(2):
        fleet = simulate_fleet(family, means, 3000, seed=seed, **options)
        fit = CompoundFitter(family).fit("duration", "failed", data=fleet, unit="unit")
        errors = fit.estimates_["estimate"] - oracle(family, means, fleet, masses=masses)
        assert (errors**2).mean() < 0.03
        assert errors.abs().max() < 0.6
