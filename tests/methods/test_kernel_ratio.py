import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import assume, given
from product_limit.refits import float_curve, kernel, small_samples, without
from scipy import stats

from compound_survival import CompoundFitter, families, simulation
from compound_survival.methods import KernelRatio

TOLERANCE = 1e-3  # Of the width of the bounds, for censored units.


@dataclass(frozen=True)
class Maxwell(families.ExponentialFamily):
    def statistic(self, t):
        return t**2

    def log_carrier(self, x):
        return np.log(x) / 2


@dataclass
class Case:
    """A family as the thesis writes it: x(t), u(x), η = slope·θ, and the θ most likely at x."""

    family: object
    bounds: tuple
    statistic: object
    carrier: object
    slope: float
    pdf: object
    likeliest: object
    lower: float = 0


def rate_case(family, statistic, shape=1):
    def pdf(x, rate):
        return stats.gamma.pdf(x, shape, scale=1 / rate)

    return Case(
        family, (0.3, 3), statistic, lambda x: x ** (shape - 1), -1, pdf, lambda x: shape / x
    )


def mean_case(family, statistic):
    def pdf(x, mean):
        return stats.norm.pdf(x, mean, 0.8)

    def carrier(x):
        return np.exp(-(x**2) / 1.28)

    return Case(family, (-1, 2), statistic, carrier, 1 / 0.64, pdf, lambda x: x, -np.inf)


CASES = {
    "exponential": rate_case(families.Exponential(), lambda t: t),
    "weibull": rate_case(families.Weibull(1.7, reference_age=1), lambda t: t**1.7),
    "rayleigh": rate_case(families.Rayleigh(reference_age=1), np.square),
    "gompertz": rate_case(
        families.Gompertz(1, reference_age=1), lambda t: np.expm1(t) / np.expm1(1)
    ),
    "pareto": rate_case(families.Pareto(1, reference_age=2), lambda t: 2 * np.log2(t.clip(1))),
    "gamma": rate_case(families.Gamma(2.5), lambda t: t, 2.5),
    "early gamma": rate_case(families.Gamma(0.5), lambda t: t, 0.5),
    "custom": rate_case(Maxwell(), np.square, 1.5),
    "normal": mean_case(families.Normal(0.8), lambda t: t),
    "lognormal": mean_case(families.LogNormal(0.8), np.log),
}


def equation(case, time, failed, weights, entry, at, failure, c, order):
    """Equation 3.2.5 for one observation, from the given units. NaN where it is 0/0."""
    ages, jumps, _, leftover = float_curve(time, failed, weights, entry)
    x, z = case.statistic(np.append(ages, time[weights > 0].max())), case.statistic(np.array(at))
    mass = np.append(jumps, leftover) / case.carrier(x)

    def smoother(points, v):
        return kernel(order, v)((x - points[:, None]) / c) @ mass / c ** (v + 1)

    if failure:
        top, bottom = smoother(z[None], 1)[0], smoother(z[None], 0)[0]
    else:
        even = np.linspace(z, x[-1] + c, 1500)
        edges = np.unique(np.concatenate([x - c, x + c, even, z + np.geomspace(1e-9, c, 300)]))
        edges = edges[edges >= z]
        points, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        u = case.carrier(points)
        m = case.pdf(points, np.clip(case.likeliest(points), *case.bounds)) / u
        limit = np.abs(case.slope * np.array(case.bounds)).max()
        top = np.clip(smoother(points, 1), -limit * m, limit * m) @ (u * widths)
        bottom = np.clip(smoother(points, 0), 0, m) @ (u * widths)
    with np.errstate(all="ignore"):
        return np.clip(top / bottom / case.slope, *case.bounds)


def fit(case, method, time, failed, weights=None, entry=None, weight_type="count"):
    fitter = CompoundFitter(case.family, method, bounds=case.bounds)
    return fitter.fit(time, failed, weights=weights, entry=entry, weight_type=weight_type)


def errors(case, sample, rows, c, order):
    """Each row's distance from the equation, as a share of the width of the bounds."""
    time, failed, weights, entry, weight_type = sample
    late = entry if np.isfinite(entry).all() else None
    fitter = fit(case, KernelRatio(c, order), time, failed, weights, late, weight_type)
    found = fitter.estimates_["estimate"].to_numpy()
    assert np.all((case.bounds[0] <= found) & (found <= case.bounds[1]))
    left = (without(weights, row, weight_type) for row in rows)
    expected = [
        equation(case, time, failed, others, entry, time[row], failed[row], c, order)
        for row, others in zip(rows, left, strict=True)
    ]
    return np.abs(found[rows] - expected) / np.ptp(case.bounds)


def simulated(case, n, weight_type="count", late=False, seed=0):
    rng = np.random.default_rng(seed)
    life, end = (case.family.draw(rng.uniform(0.5, 1.5, n), rng) for _ in range(2))
    time, entry = np.minimum(life, end), np.full(n, -np.inf)
    if late:
        entry = np.maximum(
            time - rng.exponential(size=n), case.lower if case.family.negative else 0
        )
    weights = rng.integers(1, 3, n) * 1.0 if weight_type == "count" else rng.uniform(0.1, 3, n)
    return time, life < end, weights, entry, weight_type


def assert_close(gaps, failed):
    assert np.isfinite(gaps).mean() > 0.5
    assert np.nanmax(gaps[failed], initial=0) < 1e-9
    assert np.nanmax(gaps[~failed], initial=0) < TOLERANCE


@pytest.mark.parametrize(
    ("weight_type", "late", "order"),
    [("count", False, 2), ("sampling", True, 2), ("count", True, 4)],
)
@pytest.mark.parametrize("name", CASES)
def test_estimates_match_the_equation(name, weight_type, late, order):
    sample = simulated(CASES[name], 30, weight_type, late)
    assert_close(errors(CASES[name], sample, np.arange(30), 0.7, order), sample[1])


@pytest.mark.parametrize("name", ["exponential", "normal"])
def test_estimates_match_the_equation_in_large_risk_sets(name):
    sample = simulated(CASES[name], 1000, "sampling", late=name == "normal")
    rows = np.argsort(sample[0])[[*range(0, 990, 110), *range(994, 1000)]]
    assert_close(errors(CASES[name], sample, rows, 0.4, 2), sample[1][rows])


@given(small_samples())
def test_ties_zero_weights_and_curves_that_reach_zero_match_the_equation(sample):
    time, failed, weights, _, weight_type = sample
    units = weights.sum() if weight_type == "count" else weights.sum() ** 2 / (weights @ weights)
    assume(units >= 2 and weights @ failed > 0)
    gaps = errors(CASES["exponential"], sample, np.arange(len(time)), 2, 2)
    assert np.nanmax(gaps, initial=0) < TOLERANCE


@pytest.mark.parametrize("name", ["exponential", "early gamma", "lognormal"])
def test_new_units_get_the_equation_from_all_fitted_units(name):
    case, sample = CASES[name], simulated(CASES[name], 40)
    fitter = pickle.loads(pickle.dumps(fit(case, KernelRatio(0.7), *sample[:3])))
    time = np.tile(np.geomspace(1e-3, sample[0].max(), 10), 2)
    failed = np.arange(20) < 10
    found = fitter.predict(time, failed)["estimate"].to_numpy()
    expected = [equation(case, *sample[:4], *new, 0.7, 2) for new in zip(time, failed, strict=True)]
    assert_close(np.abs(found - expected) / np.ptp(case.bounds), failed)


@pytest.mark.parametrize("order", [2, 3, 5])
@pytest.mark.parametrize("name", ["exponential", "gamma", "normal"])
def test_without_censoring_it_is_the_plain_delete_one_kernel_rule(name, order):
    case = CASES[name]
    x = case.family.draw(np.ones(300), np.random.default_rng(0))
    others = (1 - np.eye(300)) / case.carrier(x)
    level, slope = ((kernel(order, v)((x - x[:, None]) / 2) * others).sum(1) for v in (0, 1))
    expected = np.clip(slope / (2 * level) / case.slope, *case.bounds)
    found = fit(case, KernelRatio(2, order), x, None).estimates_["estimate"]
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_a_unit_with_no_neighbour_gets_what_its_own_row_points_to():
    fitter = fit(CASES["exponential"], KernelRatio(0.1), [0.1, 0.5, 2, 9], [1, 1, 1, 0])
    assert fitter.estimates_["estimate"].tolist() == [3, 2, 0.5, 0.3]
    fitter = fit(CASES["normal"], KernelRatio(0.1), [0.1, 0.5, 9], [1, 1, 0])
    np.testing.assert_allclose(fitter.estimates_["estimate"], [0.1, 0.5, 2])


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_default_suits_any_unit_of_time(unit):
    time, failed, *_ = simulated(CASES["exponential"], 200)

    def estimates(family, scale, bounds):
        fitter = CompoundFitter(family, "kernel-ratio", bounds=tuple(bounds))
        return fitter.fit(time * scale, failed).estimates_["estimate"]

    bounds = np.array([0.1, 3])
    for family in (families.Exponential(), families.Weibull(2), families.Gamma(2)):
        scaled = estimates(family, unit, bounds / unit) * unit
        np.testing.assert_allclose(scaled, estimates(family, 1, bounds), atol=1e-4)
    scaled = estimates(families.Normal(unit), unit, bounds * unit) / unit
    np.testing.assert_allclose(scaled, estimates(families.Normal(1), 1, bounds), atol=1e-4)
    family, shift = families.LogNormal(1), np.log(unit)
    scaled = estimates(family, unit, bounds - 2 + shift) - shift
    np.testing.assert_allclose(scaled, estimates(family, 1, bounds - 2), atol=1e-4)


def test_an_origin_is_a_shift_of_the_data():
    time, failed, *_ = simulated(CASES["normal"], 100)
    plain = fit(CASES["normal"], KernelRatio(0.7), time, failed)
    moved = CompoundFitter(families.Normal(0.8), KernelRatio(0.7, origin=500), bounds=(499, 502))
    moved.fit(time + 500, failed)
    np.testing.assert_allclose(
        moved.estimates_["estimate"] - 500, plain.estimates_["estimate"], atol=1e-4
    )


def test_bounds_far_wider_than_the_data_keep_the_tolerance():
    for name, bounds in (("exponential", (1e-9, 1e6)), ("normal", (-3000, 3000))):
        case = Case(**{**vars(CASES[name]), "bounds": bounds})
        gaps = errors(case, simulated(case, 30), np.arange(30), 0.7, 2)
        assert np.nanmax(gaps) * np.ptp(bounds) < 3 * TOLERANCE


def test_the_default_closes_in_on_the_oracle():
    family, prior, regrets = families.Normal(1), stats.uniform(98, 4), []
    for n in (300, 20_000):
        fleet = simulation.simulate_fleet(family, prior, n, censoring=stats.norm(101, 3), seed=0)
        fitter = CompoundFitter(family, "kernel-ratio", bounds=(98, 102))
        estimates = fitter.fit("duration", "failed", data=fleet).estimates_["estimate"]
        regrets.append(simulation.regret(estimates, family, prior, fleet))
    assert regrets[1] < regrets[0] / 3 < prior.var() / 10


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("time", "failed"),
    [([2, 3], [1, 0]), ([2, 2], [1, 1]), ([0, 2], [0, 1]), ([0, 2, 2], [1, 0, 0])],
)
def test_the_smallest_samples_give_estimates_within_the_bounds(name, time, failed):
    case = CASES[name]
    time = np.maximum(time, 1.0 * np.array(failed) * (name == "pareto"))
    fitter = fit(case, KernelRatio(), time, failed)
    for table in (fitter.estimates_, fitter.predict([0, 1.5, 1e6, 1e6], [0, 1, 1, 0])):
        assert table["estimate"].between(*case.bounds).all()


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"bounds": None}, {}, "needs bounds"),
        ({"bounds": (0, np.inf)}, {}, "bounds"),
        ({"bounds": (-1, 1)}, {}, "bounds"),
        ({"family": "uniform"}, {}, "exponential family"),
        ({"method": KernelRatio(1e-20)}, {}, "bandwidth must be at least"),
        ({}, {"unit": [1, 1, 2]}, "one row a unit"),
        ({}, {"weights": [1, 0, 0]}, "at least 2 units"),
        ({}, {"entry": [0, 1, 1], "entry_type": "window"}, "selected"),
    ],
)
def test_unsuitable_fits_are_refused(settings, options, message):
    settings = {"family": "exponential", "method": KernelRatio(), "bounds": (0, 1), **settings}
    with pytest.raises(ValueError, match=message):
        CompoundFitter(**settings).fit([1, 2, 3], **options)


@pytest.mark.parametrize(
    ("name", "value"), [("bandwidth", 0), ("bandwidth", "1"), ("order", 1), ("origin", np.nan)]
)
def test_bad_settings_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        KernelRatio(**{name: value})
