import pickle

import numpy as np
import pytest
from product_limit.refits import kernel
from scipy import stats

from compound_survival import CompoundFitter, families, simulation
from compound_survival.methods import DividedDifference, KnownCensoringKernel

BOUNDS = (0.2, 4)
CENSORING = stats.weibull_min(1.3, scale=2)
RULES = [DividedDifference, KnownCensoringKernel]


def simulated(n, seed=0):
    rng = np.random.default_rng(seed)
    life, end = rng.exponential(1 / rng.uniform(0.5, 3, n)), CENSORING.rvs(n, random_state=rng)
    return np.minimum(life, end), life < end


def fit(method, *sample, family="exponential", bounds=BOUNDS, **options):
    return CompoundFitter(family, method, bounds=bounds).fit(*sample, **options)


def estimates(*arguments, **options):
    return fit(*arguments, **options).estimates_["estimate"].to_numpy()


def equation(time, failed, z, failure, c, order):
    """Equations 2.4.1-2.4.5, or with an order 2.7.1-2.7.4, for new observations."""
    w = 1 / np.where(failed, CENSORING.sf(time), CENSORING.pdf(time))
    w, y = w * (failed == failure[:, None]) / len(time), (time - z[:, None]) / c
    if order:
        b, a = ((w * kernel(order, v, 0, 1)(y)).sum(1) / c ** (v + 1) for v in (0, 1))
    else:
        near, far = ((w * (np.ceil(y.round(11)) == window)).sum(1) for window in (1, 2))
        b, a = near / c, (far - near) / c**2
    with np.errstate(all="ignore"):
        return np.clip(np.where((a == 0) & (b == 0), failure / z, -a / b), *BOUNDS)


def method(c, order):
    return KnownCensoringKernel(CENSORING, c, order) if order else DividedDifference(CENSORING, c)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("order", [None, 2, 3, 5])
def test_estimates_match_the_equations(order, tied):
    time, failed = simulated(200)
    time = np.round(time + 0.1, 1) if tied else time
    fitter = fit(method(0.6, order), time, failed)
    expected = [
        equation(np.delete(time, j), np.delete(failed, j), time[[j]], failed[[j]], 0.6, order)[0]
        for j in range(len(time))
    ]
    np.testing.assert_allclose(fitter.estimates_["estimate"], expected, atol=1e-7)
    new = simulated(50, seed=1)
    found = pickle.loads(pickle.dumps(fitter)).predict(*new)["estimate"]
    np.testing.assert_allclose(found, equation(time, failed, *new, 0.6, order), atol=1e-7)


@pytest.mark.parametrize("rule", RULES)
def test_a_hazard_family_is_the_exponential_on_its_own_clock(rule):
    time, failed = simulated(200)
    on_root_clock = rule(stats.weibull_min(2.6, scale=np.sqrt(2)))
    found = estimates(on_root_clock, time**0.5, failed, family=families.Weibull(2, reference_age=1))
    np.testing.assert_allclose(found, estimates(rule(CENSORING), time, failed), atol=1e-8)


@pytest.mark.parametrize("rule", RULES)
def test_weights_are_repeated_rows_and_their_scale_is_irrelevant(rule):
    (time, failed), counts, rule = simulated(90), np.arange(90) % 3, rule(CENSORING)
    repeated = estimates(rule, time.repeat(counts), failed.repeat(counts))
    np.testing.assert_allclose(
        estimates(rule, time, failed, weights=counts).repeat(counts), repeated
    )
    small, large = (
        estimates(rule, time, failed, weights=counts * scale, weight_type="sampling")
        for scale in (1e-3, 7.5)
    )
    np.testing.assert_allclose(small, large)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
@pytest.mark.parametrize("rule", RULES)
def test_the_default_suits_any_unit_of_time(rule, unit):
    time, failed = simulated(200)
    scaled, bounds = rule(stats.weibull_min(1.3, scale=2 * unit)), tuple(np.divide(BOUNDS, unit))
    found = estimates(scaled, time * unit, failed, bounds=bounds) * unit
    np.testing.assert_allclose(found, estimates(rule(CENSORING), time, failed), atol=1e-8)


@pytest.mark.parametrize("rule", RULES)
def test_the_default_closes_in_on_the_oracle(rule):
    prior, censoring, regrets = stats.uniform(0.3, 2.7), stats.expon(scale=2.5), []
    for n in (300, 30_000):
        fleet = simulation.simulate_fleet("exponential", prior, n, censoring=censoring, seed=0)
        found = estimates(rule(censoring), "duration", "failed", data=fleet, bounds=(0.3, 3))
        regrets.append(simulation.regret(found, "exponential", prior, fleet))
    assert regrets[1] < regrets[0] / 2


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("sample", [([2, 3], [1, 0]), ([2, 2], [1, 1]), ([0, 0], [1, 0])])
def test_the_smallest_samples_give_estimates_within_the_bounds(rule, sample):
    fitter = fit(rule(CENSORING), *sample)
    for table in (fitter.estimates_, fitter.predict([0, 0, 1e6], [0, 1, 0])):
        assert table["estimate"].between(*BOUNDS).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": None}, "needs bounds"),
        ({"family": families.Gamma(2)}, "hazard family"),
        ({"entry": [0, 1, 1]}, "delayed entry"),
        ({"unit": [1, 1, 2]}, "one row a unit"),
        ({"event_observed": [1, 1, 1]}, "could not have been seen to fail"),
        ({"event_observed": [1, 1, 0]}, "could not have been censored"),
    ],
)
def test_unsuitable_fits_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(DividedDifference(stats.uniform(0, 2.5)), [1, 2, 3], **options)


@pytest.mark.parametrize(
    "censoring",
    [5.0, None, stats.expon, stats.poisson(3), stats.expon(scale=[1, 2]), stats.expon(0, -1)],
)
def test_censoring_must_be_one_continuous_distribution(censoring):
    with pytest.raises(ValueError, match="frozen continuous"):
        KnownCensoringKernel(censoring)
