import pickle

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import special, stats

from compound_survival import CompoundFitter, families, simulation
from compound_survival.product_limit.local import Grid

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


@pytest.mark.parametrize(
    ("family", "seed", "most"),
    [(EXPONENTIAL, 0, 0.04), (EXPONENTIAL, 1, 0.04), (LOGNORMAL, 0, 0.1)],
)
def test_estimates_are_near_true_refits_without_the_unit(family, seed, most):
    """What is left comes from the cells, which a refit lays anew."""
    fleet = draw(family, 60, seed).sort_values("duration")
    full, chosen = (
        fit(family, "duration", "failed", data=fleet),
        fleet.iloc[[*range(0, 57, 4), -2, -1]],
    )

    def predict(fitter, rows):
        return family.to_link(
            fitter.predict("duration", "failed", data=rows)["estimate"].to_numpy()
        )

    refits = np.concatenate(
        [
            predict(fit(family, "duration", "failed", data=fleet.drop(j)), chosen.loc[[j]])
            for j in chosen.index
        ]
    )
    gaps = np.abs(family.to_link(full.estimates_["estimate"][chosen.index].to_numpy()) - refits)
    assert gaps.max() < most
    if family is EXPONENTIAL:  # Here the oldest unit is alone in the last cell, and is refitted.
        assert gaps[-1] < 1e-9
    assert gaps.mean() < 0.4 * np.abs(predict(full, chosen) - refits).mean()


@pytest.mark.parametrize("family", [EXPONENTIAL, GAMMA, LOGNORMAL], ids=str)
def test_in_the_same_cells_deletion_is_all_but_a_true_refit(family, monkeypatch):
    fleet = draw(family, 60).sort_values("duration")
    full = fit(family, "duration", "failed", data=fleet)
    grid = full.kaplan_meier_.local_fit(family).cells.grid
    monkeypatch.setattr(Grid, "of", lambda *_: grid)
    for j in fleet.index[:55:9]:
        refit = fit(family, "duration", "failed", data=fleet.drop(j))
        wanted = refit.predict("duration", "failed", data=fleet.loc[[j]])["estimate"][j]
        found = full.estimates_["estimate"][j]
        assert abs(family.to_link(found) - family.to_link(wanted)) < 0.025


def test_the_rule_is_the_ratio_of_the_fitter_s_public_smoothers():
    """A failure gets −f′/f, a survivor the hazard, and a failure's variance is (log f)″."""
    fleet = draw(EXPONENTIAL, 20_000)
    fitter = fit(EXPONENTIAL, "duration", "failed", data=fleet)
    km, table = fitter.kaplan_meier_, fitter.estimates_
    f, slope, curvature = (km.delete_one_density(derivative=k, smoother="local") for k in range(3))
    rule = (-slope / f).where(fleet["failed"], km.delete_one_hazard(smoother="local"))
    inner = fleet["duration"].between(0.1, 2)
    assert_allclose(table["estimate"][inner], rule[inner], rtol=1e-3)
    sd = np.sqrt((curvature / f - (slope / f) ** 2)[inner & fleet["failed"]])
    assert_allclose(table["sd"][sd.index], sd, rtol=0.06)


@pytest.mark.parametrize("family", FLEETS, ids=str)
def test_sd_is_near_the_true_posterior_s(family):
    fleet = draw(family, 20_000, seed=4)
    fitter, some = fit(family, "duration", "failed", data=fleet), fleet[:500]
    theta = FLEETS[family][0].ppf((np.arange(400) + 0.5) / 400)
    rows = some["duration"].to_numpy(), some["failed"].to_numpy()
    posterior = special.softmax(fitter.family_.log_likelihood(*rows, theta), axis=1)
    true = np.sqrt(posterior @ theta**2 - (posterior @ theta) ** 2)
    for sd in (fitter.estimates_["sd"][:500], fitter.predict(*rows)["sd"]):
        assert np.abs(np.log(sd / true)).groupby(rows[1]).mean().max() < 0.15


def test_sd_allows_for_a_spread_that_short_follow_up_cannot_show():
    fleet = simulation.simulate_fleet(EXPONENTIAL, RATES, 20_000, censoring=0.01, seed=0)
    table = fit(EXPONENTIAL, "duration", "failed", data=fleet).estimates_
    assert np.ptp(table["estimate"]) < 0.05
    assert ((table["estimate"] - fleet["truth"]).abs() < 2 * table["sd"]).mean() > 0.85


@pytest.mark.parametrize(
    ("family", "prior", "n", "failing"),
    [
        (families.Gamma(0.25), stats.uniform(0.3, 2.7), 1000, 0.6),
        (families.Gamma(0.5), RATES, 5000, 0.2),
        (EXPONENTIAL, [1.0], 20_000, 0.01),
        (families.LogNormal(1), stats.norm(0, 0.3), 5000, 0.01),
    ],
)
def test_where_a_lifetime_says_little_the_rule_falls_back_on_the_pooled_fit(
    family, prior, n, failing
):
    regrets = np.zeros(2)
    for seed in range(6):
        end = simulation.simulate_fleet(family, prior, 20_000, seed=99)["duration"].quantile(
            failing
        )
        fleet = simulation.simulate_fleet(family, prior, n, censoring=end, seed=seed)
        fitter = fit(family, "duration", "failed", data=fleet)
        best = simulation.oracle(family, prior, fleet, nodes=24)
        regrets += [
            np.mean((r - best) ** 2) for r in (fitter.estimates_["estimate"], fitter.pooled_)
        ]
    assert regrets[0] < 1.3 * regrets[1]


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
    ages = np.concatenate([[0], np.geomspace(1e-3, 1e3, 200), [1e12, 1e300]])
    new = [fitter.predict(ages[1:-1], np.full(201, failed))["estimate"] for failed in (0, 1)]
    assert (sign * (new[1] - new[0]) >= 0).all()
    assert (sign * np.diff(new) <= 1e-12).all()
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
    assert np.isfinite(fitter.estimates_["sd"]).all()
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
    assert new["sd"].max() == pytest.approx(0.25)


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
