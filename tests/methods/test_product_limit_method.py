import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import special, stats

from compound_survival import CompoundFitter, families, simulation
from compound_survival.methods.local.cells import Cells
from compound_survival.methods.local.regression import fit_locally
from compound_survival.sample import read_lifetimes

RATES = stats.gamma(2, scale=0.5)
EXPONENTIAL, GAMMA = families.Exponential(), families.Gamma(3)
NORMAL, LOGNORMAL = families.Normal(1), families.LogNormal(0.6)
# Each family with a prior, and a censoring distribution that hides about 40% of the lifetimes.
FLEETS = {
    EXPONENTIAL: (RATES, stats.expon(scale=2)),
    families.Weibull(2, reference_age=1): (RATES, stats.expon(scale=2.2)),
    GAMMA: (RATES, stats.expon(scale=8)),
    NORMAL: (stats.norm(5, 1), stats.norm(5.5, 1.5)),
    LOGNORMAL: (stats.norm(0, 0.8), stats.expon(scale=2.4)),
}


def fit(family, *columns, bounds=None, **options):
    return CompoundFitter(family, "product-limit", bounds=bounds).fit(*columns, **options)


def estimates(family, fleet, **options):
    return fit(family, "duration", "failed", data=fleet, **options).estimates_["estimate"]


def draw(family, n, seed=0, entry=False):
    prior, censoring = FLEETS[family]
    fleet = simulation.simulate_fleet(family, prior, n, censoring=censoring, seed=seed)
    if entry:
        latest = fleet["duration"].median()
        fleet["entry"] = np.random.default_rng(seed + 99).uniform(-latest / 2, latest, n).clip(0)
        fleet = fleet[fleet["duration"] > fleet["entry"]]
    return fleet


def test_local_fits_are_weighted_poisson_regressions():
    rng = np.random.default_rng(0)
    u, exposure = np.linspace(-2, 3, 20), rng.uniform(1, 30, 20)
    failures, kernel = rng.poisson(exposure * np.exp(-u)), np.exp(-(u**2) / 4)
    features = np.stack([u, u**2 / 2])
    fits = fit_locally(
        np.log(kernel)[None, None],
        features[None, None],
        np.full((1, 2), 1e-12),
        failures,
        np.log(exposure),
    )
    design, poisson = sm.add_constant(features.T), sm.families.Poisson()
    glm = sm.GLM(failures, design, poisson, exposure=exposure, var_weights=kernel).fit(tol=1e-12)
    assert_allclose(np.ravel(fits), [*glm.params[:2], glm.cov_params()[0, 0]], rtol=1e-6)


@pytest.mark.parametrize("weight_type", ["count", "sampling"])
def test_local_sums_lack_exactly_the_unit_s_own_row(weight_type):
    fleet = draw(EXPONENTIAL, 40, entry=True)
    fleet = fleet.assign(w=np.random.default_rng(1).integers(1, 4, len(fleet)))
    options = {"entry": "entry", "weights": "w", "weight_type": weight_type}
    sample = read_lifetimes("duration", "failed", data=fleet, **options)
    cells = Cells.of(sample, EXPONENTIAL)
    left, right = cells.edges[:-1], cells.edges[1:]
    overlap = np.minimum(sample.time[:, None], right) - np.maximum(sample.entry[:, None], left)
    cell = np.searchsorted(left, sample.time) - 1
    alone = ~pd.DataFrame({"cell": cell, "failed": sample.failed}).duplicated(keep=False)
    assert alone.sum() > 10
    for j in np.flatnonzero(alone):
        others = sample.row_weights.copy()
        others[j] = others[j] - 1 if weight_type == "count" else 0
        failures, at_risk = cells.without_own(sample.failed[j])
        assert_allclose(at_risk[cell[j]], others @ overlap.clip(0) / (right - left), atol=1e-9)
        expected = np.bincount(cell, others * sample.failed, len(left))
        assert_allclose(failures[cell[j]], expected, atol=1e-9)


def test_estimates_are_nearer_to_refits_without_the_unit_than_predictions_are():
    fleet = draw(EXPONENTIAL, 150)
    full, chosen = fit(EXPONENTIAL, "duration", "failed", data=fleet), fleet[:16]

    def predict(fitter, rows):
        return fitter.predict("duration", "failed", data=rows)["estimate"]

    refits = pd.concat(
        predict(fit(EXPONENTIAL, "duration", "failed", data=fleet.drop(j)), chosen.loc[[j]])
        for j in chosen.index
    )
    deleted, kept = full.estimates_["estimate"][:16], predict(full, chosen)
    assert (deleted - refits).abs().mean() < 0.6 * (kept - refits).abs().mean()


@pytest.mark.parametrize("family", FLEETS, ids=str)
@pytest.mark.parametrize("entry", [False, True])
def test_regret_is_under_a_tenth_of_the_best_constant_s(family, entry):
    fleet = draw(family, 5000, entry=entry)
    best = simulation.oracle(family, FLEETS[family][0], fleet, nodes=64).to_numpy()
    found = estimates(family, fleet, entry="entry" if entry else None)
    assert np.mean((found - best) ** 2) < best.var() / 10


@pytest.mark.parametrize("family", [EXPONENTIAL, GAMMA, NORMAL], ids=str)
def test_cells_and_smoothing_err_by_under_two_percent_without_noise(family):
    """Rows stand for the quantiles of a million lifetimes, 40% of them censored on a grid."""
    shape = getattr(family, "shape", 1)
    law = stats.norm(5, np.sqrt(2)) if family is NORMAL else stats.betaprime(shape, 2, scale=2)
    time = law.ppf((np.arange(100_000) + 0.5) / 100_000)
    ends = np.resize(law.ppf(np.linspace(0.21, 0.99, 97)), len(time))
    fleet = pd.DataFrame({"duration": np.minimum(time, ends), "failed": time <= ends, "w": 10})
    fitter = fit(family, "duration", "failed", data=fleet, weights="w")
    some = fleet[::50].assign(unit=lambda rows: rows.index)
    best = simulation.oracle(family, FLEETS[family][0], some, nodes=128)
    error = fitter.estimates_["estimate"][::50] - best
    assert np.sqrt(np.mean(error**2)) < 0.02 * best.std()
    ages = np.quantile(fleet["duration"], np.linspace(0, 1, 200))
    assert_allclose(fitter.survival_function_at_times(ages), law.sf(ages), atol=0.002)


@pytest.mark.parametrize("family", [EXPONENTIAL, GAMMA], ids=str)
def test_short_follow_up_does_not_invent_a_vast_spread(family):
    for seed in range(4):
        fleet = simulation.simulate_fleet(family, [1.0], 5000, seed=seed)
        end = fleet["duration"].quantile(0.01)
        fleet = fleet.assign(
            failed=fleet["duration"] < end, duration=fleet["duration"].clip(0, end)
        )
        assert estimates(family, fleet).between(0.5, 3).all()


@pytest.mark.parametrize("family", FLEETS, ids=str)
def test_the_rule_is_monotone_and_the_curve_follows_kaplan_meier(family):
    fleet = draw(family, 2000, seed=1, entry=True).sort_values("duration")
    fitter = fit(family, "duration", "failed", data=fleet, entry="entry")
    sign = 1 if family.larger_is_worse else -1
    for _, rows in (sign * fitter.estimates_["estimate"]).groupby(fleet["failed"]):
        assert (rows.diff()[1:] <= 1e-12).all()
    ages = np.concatenate([[0], np.geomspace(1e-3, 1e3, 200), [1e12, 1e300]])
    new = [fitter.predict(ages[1:-1], np.full(201, failed))["estimate"] for failed in (0, 1)]
    assert (sign * (new[1] - new[0]) >= 0).all()
    curve = fitter.survival_function_at_times(ages).to_numpy()
    assert_allclose(curve[[0, -1]], [1, 0], atol=1e-12)
    assert (np.diff(curve) <= 0).all()
    ages = fleet["duration"].quantile(np.linspace(0.02, 0.98, 30))
    standard = KaplanMeierFitter().fit(fleet["duration"], fleet["failed"], entry=fleet["entry"])
    assert_allclose(
        fitter.survival_function_at_times(ages),
        standard.survival_function_at_times(ages),
        atol=0.03,
    )


@pytest.mark.parametrize("family", [EXPONENTIAL, GAMMA, LOGNORMAL], ids=str)
def test_order_unit_of_time_and_weights_change_nothing(family):
    fleet = draw(family, 200, seed=2, entry=True)
    fleet = fleet.assign(w=np.random.default_rng(2).integers(0, 4, len(fleet)))
    options = {"entry": "entry", "weights": "w"}
    base = estimates(family, fleet, **options)
    shuffled = fleet.sample(frac=1, random_state=0)
    assert_allclose(estimates(family, shuffled, **options).sort_index(), base, rtol=1e-6)
    repeated = fleet.loc[fleet.index.repeat(fleet["w"])]
    assert_allclose(estimates(family, repeated, entry="entry"), base[repeated.index], rtol=1e-6)
    for factor in (1e-6, 3.6e9):
        scaled = fleet.assign(duration=fleet["duration"] * factor, entry=fleet["entry"] * factor)
        found = estimates(family, scaled, **options)
        back = found - np.log(factor) if family is LOGNORMAL else found * factor
        assert_allclose(back, base, rtol=1e-6, atol=1e-7)
    options["weight_type"] = "sampling"
    rescaled = estimates(family, shuffled.assign(w=shuffled["w"] / 7), unit="unit", **options)
    assert_allclose(rescaled.sort_index(), estimates(family, fleet, **options), rtol=1e-6)


def test_sampling_weights_undo_a_biased_sample():
    fleet = draw(EXPONENTIAL, 20_000, seed=3)
    chance = np.where(fleet["failed"], 1.0, 0.2)
    kept = fleet.assign(w=1 / chance)[np.random.default_rng(3).random(len(fleet)) < chance]
    found = estimates(EXPONENTIAL, kept, weights="w", weight_type="sampling")
    weighted, biased = (
        simulation.regret(values, EXPONENTIAL, RATES, kept)
        for values in (found, estimates(EXPONENTIAL, kept))
    )
    assert weighted < biased / 10


class OwnGamma(families.ExponentialFamily):
    def statistic(self, t):
        return t

    def log_carrier(self, x):
        return special.xlogy(2, x)

    def guess(self, t):
        return 3 / t


def test_a_user_s_family_matches_the_built_in_one():
    fleet = draw(GAMMA, 200)
    own, built_in = (fit(f, "duration", "failed", data=fleet) for f in (OwnGamma(), GAMMA))
    assert_allclose(own.estimates_["estimate"], built_in.estimates_["estimate"], rtol=1e-4)
    curves = [fitter.survival_function_at_times([0, 1, 50, 1e300]) for fitter in (own, built_in)]
    assert_allclose(*curves, atol=1e-5)


EXTREMES = {
    "one failure": (np.r_[3, np.full(999, 10.0)], np.arange(1000) == 0),
    "the last unit fails": (np.arange(1.0, 101), np.arange(100) == 99),
    "two units": (np.array([1.0, 2.0]), np.ones(2, bool)),
    "failures at zero": (np.r_[np.zeros(5), np.arange(1.0, 51)], np.arange(55) < 30),
    "failures only at zero": (np.r_[np.zeros(5), np.ones(50)], np.arange(55) < 5),
    "censored at zero": (np.r_[np.zeros(5), np.arange(1.0, 51)], np.arange(55) >= 5),
    "twelve orders": (np.geomspace(1e-6, 1e6, 300), np.arange(300) % 4 > 0),
}


@pytest.mark.parametrize("family", [EXPONENTIAL, GAMMA, LOGNORMAL], ids=str)
@pytest.mark.parametrize("case", EXTREMES)
def test_extremes_stay_within_reach_of_the_data(family, case):
    time, failed = EXTREMES[case]
    fitter = fit(family, time, failed)
    found = fitter.estimates_["estimate"]
    life = np.exp(found) if family is LOGNORMAL else 1 / found
    assert life.between(time[time > 0].min() / 100, time.sum() * 100).all()
    assert (np.diff(fitter.survival_function_at_times(np.sort(time))) <= 0).all()


def test_twelve_orders_of_magnitude_are_all_resolved():
    time = np.geomspace(1e-6, 1e6, 1000)
    assert (fit(EXPONENTIAL, time).estimates_["estimate"] * time).between(0.2, 5).all()


@pytest.mark.parametrize(("family", "expected"), [(EXPONENTIAL, 0.2), (GAMMA, 0.6), (NORMAL, 5)])
def test_tied_times_give_about_the_pooled_fit(family, expected):
    assert_allclose(fit(family, np.full(50, 5.0)).estimates_["estimate"], expected, rtol=0.1)


def test_bounds_hold_and_a_fit_survives_pickling():
    fleet = draw(EXPONENTIAL, 500)
    fitter = fit(EXPONENTIAL, "duration", "failed", data=fleet, bounds=(0.6, 1.1))
    assert_allclose(fitter.estimates_["estimate"], estimates(EXPONENTIAL, fleet).clip(0.6, 1.1))
    new = pickle.loads(pickle.dumps(fitter)).predict([0.0, 1e9], [True, False])
    assert list(new["estimate"]) == [1.1, 0.6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit("poisson", [1, 2, 3]), "continuous exponential family"),
        (lambda: fit(EXPONENTIAL, [1, 2, 3], unit=[1, 1, 2]), "one row a unit"),
        (lambda: fit(EXPONENTIAL, [2, 3], entry=[1, 1], entry_type="window"), "window"),
        (lambda: fit(EXPONENTIAL, [1.0]), "at least 2 units"),
        (lambda: fit(EXPONENTIAL, [0, 0, 0]), "at risk"),
        (lambda: fit(EXPONENTIAL, [1, 2]).predict([1, 2], unit=[1, 1]), "one row a unit"),
        (lambda: CompoundFitter(method="product-limit").fit_counts([1, 2]), "not totals"),
    ],
)
def test_other_data_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def defective_sample():
    source = pytest.importorskip("reliability.Datasets").defective_sample()
    ages = np.concatenate([source.failures, source.right_censored])
    return pd.DataFrame(
        {"age": ages, "failed": np.arange(len(ages)) < len(source.failures), "n": 1}
    )


def circuits():
    source = pytest.importorskip("surpyval.datasets").load_meeker_lfp()
    return source.assign(age=source["x"], failed=source["c"] == 0)


@pytest.mark.parametrize("load", [defective_sample, circuits])
def test_real_fleets_whose_units_mostly_never_fail(load):
    data = load()
    fitter = fit("exponential", "age", "failed", data=data, weights="n")
    standard = KaplanMeierFitter().fit(data["age"], data["failed"], weights=data["n"])
    ages = standard.timeline
    gap = fitter.survival_function_at_times(ages) - standard.survival_function_at_times(ages)
    half_width = standard.confidence_interval_.diff(axis=1).max().max() / 2
    assert gap.abs().max() < half_width
    pooled = (data["failed"] @ data["n"]) / (data["age"] @ data["n"])
    by_age = fitter.estimates_["estimate"][data.sort_values("age").index]
    assert by_age[data["failed"]].iloc[0] > 3 * pooled
    assert by_age.iloc[-1] < pooled / 3
