"""Fox's rules against loops that follow the thesis's equations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from compound_survival import CompoundFitter, families, methods
from compound_survival.methods.fox import levy_distance

N = 60


def fit(family, method, x, bounds=None, **options):
    return CompoundFitter(family, method, bounds=bounds).fit(x, **options)


def estimates(*args, **options):
    return fit(*args, **options).estimates_["estimate"].to_numpy()


def predicted(fitter, x):
    return fitter.predict(x)["estimate"].to_numpy()


def left_out(rule, x):
    return [rule(x[i], np.delete(x, i, axis=0)) for i in range(len(x))]


def count(x, low, high):
    return np.sum((low < x) & (x <= high))


def over(top, bottom, undefined=0.0):
    return top / bottom if bottom else undefined


def cdf(prior, points):
    return [prior["mass"][prior["estimate"] <= t].sum() for t in points]


@pytest.fixture
def rng():
    return np.random.default_rng(1968)


COUNT_FAMILIES = [
    (families.Poisson(), 4.0, lambda x: x + 1),
    (families.Geometric(), 0.8, lambda x: 1),
    (families.NegativeBinomial(3), 0.6, lambda x: (x + 1) / (x + 3)),
]


@pytest.mark.parametrize(("family", "beta", "t"), COUNT_FAMILIES)
def test_robbins_section_5_1(family, beta, t, rng):
    x = family.draw(rng.uniform(0, beta, N), rng)

    def rule(at, rest):
        return min(beta, over(t(at) * np.sum(rest == at + 1), np.sum(rest == at)))

    fitter = fit(family, "robbins", x, (0, beta))
    assert_allclose(fitter.estimates_["estimate"], left_out(rule, x))
    assert_allclose(predicted(fitter, np.arange(30)), [rule(at, x) for at in range(30)])
    plain = CompoundFitter(family, methods.Robbins(False), bounds=(0, beta)).fit_counts(x)
    assert_allclose(plain.estimates_["estimate"], [rule(at, x) for at in x])


@pytest.mark.parametrize("family", [None, "poisson"])
def test_plain_robbins_reproduces_the_thyrion_table(family, reference):
    thyrion = reference("published")["thyrion"]
    table = thyrion["input"]
    fitter = CompoundFitter(family, methods.Robbins(delete_one=False))
    fitter.fit_counts(table["claims"], weights=table["policies"])
    rounded = [float(f"{value:.3g}") for value in fitter.estimates_["estimate"][:7]]
    assert rounded == thyrion["published"]["robbins_claims_0_to_6"]


def test_robbins_gives_a_rate_and_stops_at_the_largest_count():
    x = [0, 0, 1, 1, 1, 1, 1, 2]
    fitter = CompoundFitter(method="robbins").fit_counts(x, np.full(8, 10.0))
    assert_allclose(fitter.estimates_["estimate"], np.array([2, 2, *[0.5] * 5, 0]) / 10)
    with pytest.raises(ValueError, match=r"same exposure.*auto"):
        fitter.predict_counts([1], [5])
    with pytest.raises(ValueError, match=r"same exposure.*auto"):
        fitter.fit_counts(x, np.arange(1, 9))


@pytest.mark.parametrize("settings", [{}, {"bandwidth": 0.8, "cap": 0.9, "cutoff": 3}])
def test_bivariate_5_24(settings, rng):
    theta = rng.uniform(0, 4, 3 * N)
    rows = np.column_stack([rng.poisson(theta), rng.normal(theta - 2)])
    h = settings.get("bandwidth", 6 * rows[:, 1].std() * len(rows) ** -0.2)

    def rule(row, rest):
        x, y = row
        above, here = (count(rest[rest[:, 0] == at, 1], y - h, y + h) for at in (x + 1, x))
        value = (x + 1) * min(settings.get("cap", np.inf), over(above, here))
        return min(value, rows[:, 0].max()) * (max(x, abs(y)) <= settings.get("cutoff", np.inf))

    fitter = CompoundFitter("poisson-normal", methods.Robbins(**settings))
    fitter.fit_counts(rows[:, 0], nuisance=rows[:, 1])
    assert_allclose(fitter.estimates_["estimate"], left_out(rule, rows))
    new = fitter.predict_counts(rows[:9, 0], nuisance=rows[:9, 1] + 0.1)
    assert_allclose(new["estimate"], [rule((x, y + 0.1), rows) for x, y in rows[:9]])


@pytest.mark.parametrize("delete", [True, False])
@pytest.mark.parametrize(("family", "beta", "t"), COUNT_FAMILIES)
def test_discrete_tests_2_11_and_2_26(family, beta, t, delete, rng):
    x, a = family.draw(rng.uniform(0, beta, N), rng), beta / 2
    accept = [t(at) * np.sum(x == at + 1) < a * (np.sum(x == at) - delete) for at in x]
    fitter = fit(family, methods.FoxTest(a, delete), x)
    assert_array_equal(~fitter.estimates_["above"], accept)
    accept = [t(at) * np.sum(x == at + 1) < a * np.sum(x == at) for at in range(30)]
    assert_array_equal(predicted(fitter, np.arange(30)) <= a, accept)


@pytest.mark.parametrize("delete", [True, False])
@pytest.mark.parametrize("h", [None, 0.3])
def test_continuous_tests_2_30_and_2_39(h, delete, rng):
    x, width = rng.normal(rng.uniform(-2, 2, 3 * N)), h or 1.0

    def window(at):
        return count(x, at - width, at + width)

    factor = stats.norm.pdf(x) / stats.norm.pdf(x + 1)
    accept = factor * [count(x, at + (1 - width), at + 1 + width) for at in x] < np.exp(0.4) * (
        np.array([window(at) for at in x]) - delete
    )
    method = methods.FoxTest(3 * 0.4, delete, h and 3 * h)
    assert_array_equal(~fit(families.Normal(3), method, 3 * x).estimates_["above"], accept)


@pytest.mark.parametrize(("family", "shape"), [("exponential", 1), (families.Gamma(2.5), 2.5)])
def test_half_line_test(family, shape, rng):
    x = rng.gamma(shape, 1 / rng.uniform(0.2, 3, 3 * N + 1))
    h = 4 * np.median(x) * len(x) ** -0.2
    accept = [
        (at / (at + 1)) ** (shape - 1) * count(x, at + 1, at + 1 + h) < 0.3 * count(x, at, at + h)
        for at in x
    ]
    # exp(−rate) ≤ 0.3 says that the rate is high.
    method = methods.FoxTest(-np.log(0.3), step=1)
    assert_array_equal(fit(family, method, x).estimates_["above"], accept)


@pytest.mark.parametrize("cap", [None, np.sqrt])
@pytest.mark.parametrize("repair", [True, False])
def test_uniform_4_7(repair, cap, rng):
    x = rng.uniform(0, rng.gamma(2, 1, N))
    h = x.mean() * N ** (-1 / 3) * (2 if repair else 0.25)

    def rule(at, rest):
        a = cap(at) if cap else x.mean() * np.log(N) / 4
        end = max(at, h) if repair else at
        tail, density = np.mean(rest > at), count(rest, end - h, end) / len(rest) / h
        if repair:
            return at + min(a, over(tail, density, a * (tail > 0)))
        return at + (at >= h) * min(a, over(tail, density))

    fitter = fit("uniform", methods.FoxUniform(cap=cap, repair=repair), x)
    assert_allclose(fitter.estimates_["estimate"], left_out(rule, x))
    new = np.linspace(0.01, 9, 50)
    assert_allclose(predicted(fitter, new), [rule(at, x) for at in new])


@pytest.mark.parametrize(("mesh", "bounds"), [(None, None), (0.03, (0, 3.5))])
def test_uniform_distribution_3_6(mesh, bounds, rng):
    x = rng.uniform(0, rng.gamma(5, 0.4, 5 * N))
    h, end = 2 * x.mean() * len(x) ** (-1 / 3), bounds[1] if bounds else x.max()
    grid = np.arange(0, end, mesh or h)
    raw = np.array([np.mean(x <= t) - t * count(x, t, t + h) / len(x) / h for t in grid])
    points = rng.uniform(0, 1.1 * end, 300)
    expected = [raw[grid <= t].max() if t < end else 1 for t in points]
    prior = fit("uniform", methods.FoxUniform(mesh=mesh), x, bounds).prior_
    assert_allclose(cdf(prior, points), expected, atol=1e-12)


def comb(at, x, h):
    r = np.arange(max(int(at - x.min()) + 3, 0))[:, None]
    return count(x, at - r, at - r + h) / len(x) / h


def shift_distribution(x, h, divisions):
    steps = np.arange(np.floor(x.min()) * divisions - 2 * divisions, (x.max() + 1) * divisions)
    grid = steps / divisions
    raw = [np.clip(comb(t, x, h), np.mean(x <= t), np.mean(x <= t + 1)) for t in grid]
    return grid, np.maximum.accumulate(raw)


def shifted(rng, spread, lattice):
    x = rng.normal(0, spread, 30) + rng.random(30)
    return np.round(x * 8) / 8 if lattice else x


SHIFTS = [(0.5, False, None), (6, False, 0.37), (0.5, True, 0.25), (2, True, 1.0), (1, False, 1.0)]


@pytest.mark.parametrize(("spread", "lattice", "bandwidth"), [*SHIFTS, (40, False, 0.9)])
def test_shift_direct_4_25(spread, lattice, bandwidth, rng):
    x = shifted(rng, spread, lattice)
    h = bandwidth or 0.75 * len(x) ** -0.25

    def rule(at, rest):
        density = count(rest, at, at + h) / len(rest) / h
        return at - 1 + np.clip(over(comb(at, rest, h) - np.mean(rest <= at), density, 0.5), 0, 1)

    fitter = fit("uniform-shift", methods.FoxShift(False, bandwidth), x)
    assert_allclose(fitter.estimates_["estimate"], left_out(rule, x), atol=1e-12)
    new = rng.normal(0, 2 * spread, 40)
    assert_allclose(predicted(fitter, new), [rule(at, x) for at in new], atol=1e-12)


@pytest.mark.parametrize(("spread", "lattice", "bandwidth"), SHIFTS)
def test_shift_distribution_3_13_and_plug_in_4_26(spread, lattice, bandwidth, rng):
    x = shifted(rng, spread, lattice)
    h = bandwidth or len(x) ** (-1 / 3) / 2
    divisions = int(np.ceil(2 / h))

    def mean(at, grid, distribution):
        mass = np.diff(distribution, prepend=0) * ((at - 1 < grid) & (grid <= at))
        return mass @ grid / mass.sum() if mass.sum() > 1e-12 else at - 0.5

    fitter = fit("uniform-shift", methods.FoxShift(bandwidth=bandwidth), x)
    grid, distribution = shift_distribution(x, h, divisions)
    assert_allclose(cdf(fitter.prior_, grid + 1e-9), distribution, atol=1e-12)
    expected = left_out(lambda at, rest: mean(at, *shift_distribution(rest, h, divisions)), x)
    assert_allclose(fitter.estimates_["estimate"], expected, atol=1e-10)
    new = rng.normal(0, 3 * spread, 99)
    assert_allclose(
        predicted(fitter, new), [mean(at, grid, distribution) for at in new], atol=1e-10
    )


@pytest.mark.parametrize("repair", [True, False])
def test_gamma_location_4_30(repair, rng):
    x = rng.normal(size=N) + rng.gamma(2, size=N)
    h, a = 2 * x.std() * N ** (-1 / 3), 1 + N**0.25 / 4 / np.sqrt(2)

    def rule(at, rest):
        top, density = np.exp(rest - at)[rest <= at].sum(), count(rest, at, at + h) / h
        return at - 2 * min(a, over(top, density, a * repair))

    fitter = fit(families.GammaLocation(2), methods.FoxGamma(repair=repair), x)
    assert_allclose(fitter.estimates_["estimate"], left_out(rule, x))
    new = np.linspace(-5, 12, 40)
    assert_allclose(predicted(fitter, new), [rule(at, x) for at in new])


def test_levy_distance_meets_its_definition(rng):
    for _ in range(20):
        a, b = rng.normal(0, rng.uniform(0.1, 2), 7), rng.normal(size=4)
        table = pd.DataFrame({"estimate": b, "mass": rng.dirichlet(np.ones(4))})

        def holds(eps, a=a, b=b, table=table):
            x = np.add.outer(np.concatenate([a - eps, a + eps, b]), [-1e-10, 1e-10]).ravel()
            low, high = (stats.ecdf(a).cdf.evaluate(x + step) + step for step in (-eps, eps))
            middle = (b <= x[:, None]) @ table["mass"].to_numpy()
            return ((low <= middle) & (middle <= high)).all()

        distance = levy_distance(a, table)
        assert holds(distance + 1e-7)
        assert not holds(distance - 1e-7)
    assert_allclose(levy_distance(stats.uniform(), stats.uniform(0.2)), 0.1, atol=2e-5)


def in_unit(unit):
    return [
        (families.Uniform(), methods.FoxUniform()),
        (families.UniformShift(unit), methods.FoxShift()),
        (families.UniformShift(unit), methods.FoxShift(plug_in=False)),
        (families.GammaLocation(2, unit), methods.FoxGamma()),
        (families.Normal(unit), methods.FoxTest(2.2 * unit)),
        (families.Exponential(), methods.FoxTest(0.5 / unit)),
    ]


@pytest.mark.parametrize("case", range(6))
@pytest.mark.parametrize("unit", [1e-7, 3600.1])
def test_the_unit_of_measurement_does_not_matter(case, unit, rng):
    x = np.round(rng.gamma(3, size=200), 1) + 0.1
    scaled = estimates(*in_unit(unit)[case], x * unit)
    back = scaled * unit if case == 5 else scaled / unit
    assert_allclose(back, estimates(*in_unit(1)[case], x), atol=1e-9)


RULES = [
    *in_unit(1),
    (families.Poisson(), methods.Robbins()),
    (families.Poisson(), methods.FoxTest(2)),
]


@pytest.mark.parametrize(("family", "method"), RULES)
def test_weights_are_repeated_rows_and_fits_pickle(family, method, rng):
    x = rng.gamma(3, size=N) if not getattr(family, "discrete", False) else rng.poisson(3, N)
    weights = rng.integers(0, 4, N)
    fitter = pickle.loads(pickle.dumps(fit(family, method, x, weights=weights)))
    result = fitter.estimates_["estimate"].to_numpy()
    assert_allclose(np.repeat(result, weights), estimates(family, method, np.repeat(x, weights)))
    assert_allclose(result[weights == 0], predicted(fitter, x[weights == 0]))


@pytest.mark.parametrize(("family", "method"), RULES)
def test_equal_observations_give_finite_estimates(family, method):
    assert np.isfinite(estimates(family, method, [2, 2, 2])).all()


@pytest.mark.parametrize(("family", "method"), RULES)
@pytest.mark.parametrize(
    "options",
    [
        {"event_observed": [1, 1, 0, 1]},
        {"unit": list("aabb")},
        {"weights": [0.5, 1, 1, 1], "weight_type": "sampling"},
        {"data": pd.DataFrame({"load": [1, 2, 4, 3]}), "formula": "load"},
    ],
)
def test_other_data_are_refused_naming_a_method_that_can(family, method, options):
    with pytest.raises(ValueError, match='method="auto"'):
        fit(family, method, [1, 2, 3, 4], **options)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: fit("uniform", "fox-uniform", [2, 3], entry=[1, 1]), "no entry.*auto"),
        (lambda: fit("uniform", "robbins", [2, 3]), "is for counts.*auto"),
        (lambda: fit("exponential", "fox-shift", [2, 3]), "uniform-shift.*auto"),
        (lambda: fit("uniform", "fox-uniform", [2]), "at least 2 units"),
        (lambda: fit("uniform", "fox-uniform", [2, 3]).predict([1], [0]), "uncensored"),
        (lambda: fit("geometric", methods.FoxTest(2), [2, 3]), "between 0 and 1"),
        (lambda: fit("uniform-shift", methods.FoxShift(bandwidth=2), [2, 3]), "at most"),
        (lambda: fit("uniform-shift", methods.FoxShift(bandwidth=1e-9), [2, 3]), "grid points"),
        (lambda: methods.FoxGamma(bandwidth=-1), "bandwidth must be"),
        (lambda: methods.FoxTest(np.nan), "threshold must be"),
        (lambda: levy_distance([np.nan], [1]), "first is missing"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
