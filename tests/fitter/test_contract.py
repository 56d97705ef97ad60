"""What holds for every family with every method that accepts it."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from compound_survival import CompoundFitter, families, methods
from compound_survival.simulation import simulate_fleet


@dataclass(frozen=True)
class Case:
    truth: families.Family
    prior: object
    to_fit: object = None
    bounds: tuple = (0.05, 8.0)

    @property
    def family(self):
        return self.to_fit or self.truth


RATES, MEANS = stats.gamma(3, scale=0.4), stats.norm(1, 0.5)
CASES = {
    "default": Case(families.Weibull(1.5), RATES, "default"),
    "exponential": Case(families.Exponential(), RATES),
    "weibull": Case(families.Weibull(2.0), RATES, "weibull"),
    "rayleigh": Case(families.Rayleigh(), RATES),
    "gompertz": Case(families.Gompertz(1.0), RATES, "gompertz"),
    "pareto": Case(families.Pareto(0.2), stats.gamma(6, scale=0.5), "pareto", (0.05, 20.0)),
    "flexible": Case(families.Weibull(1.5), RATES, "flexible"),
    "gamma": Case(families.Gamma(2.0), RATES, "gamma"),
    "normal": Case(families.Normal(0.5), MEANS, "normal", (-2.0, 4.0)),
    "lognormal": Case(families.LogNormal(0.5), stats.norm(0, 0.5), "lognormal", (-3.0, 3.0)),
    "known sigma": Case(families.Normal(0.5), MEANS, bounds=(-2.0, 4.0)),
    "poisson": Case(families.Poisson(), RATES),
    "geometric": Case(families.Geometric(), stats.beta(4, 4), bounds=(0.05, 0.95)),
    "negative-binomial": Case(
        families.NegativeBinomial(3.0), stats.beta(4, 6), "negative-binomial", (0.05, 0.95)
    ),
    "uniform": Case(families.Uniform(), RATES),
    "uniform-shift": Case(families.UniformShift(), MEANS, bounds=(-2.0, 4.0)),
    "gamma-location": Case(families.GammaLocation(2.0), MEANS, bounds=(-2.0, 4.0)),
}
CONTINUOUS = list(CASES)[:11]
COUNTS = ["poisson", "geometric", "negative-binomial"]
SUITED = {
    "auto": list(CASES),
    "npmle": list(CASES),
    "gamma": [name for name in CASES if "normal" not in name],
    "pooled": CONTINUOUS + COUNTS,
    "product-limit": CONTINUOUS,
    "kernel-ratio": CONTINUOUS,
    "robbins": COUNTS,
    methods.FoxUniform(): ["uniform"],
    methods.FoxShift(): ["uniform-shift"],
    methods.FoxGamma(): ["gamma-location"],
    methods.DividedDifference(stats.expon(scale=4)): ["exponential", "weibull"],
    methods.KnownCensoringKernel(stats.expon(scale=4)): ["exponential", "weibull"],
}
SELF_TUNING = ["auto", "npmle", "gamma", "pooled", "product-limit"]


def pairs(chosen, names=CASES, suited=True):
    return [
        pytest.param(name, method, id=f"{name}-{methods.resolve(method).name}")
        for method in chosen
        for name in names
        if (name in SUITED[method]) == suited
    ]


def data_for(name):
    censoring = stats.expon(scale=4) if name in CONTINUOUS else None
    fleet = simulate_fleet(CASES[name].truth, CASES[name].prior, 60, censoring=censoring, seed=1)
    return fleet.assign(count=1 + fleet.index % 3).set_axis(fleet.index * 7 + 3)


def fitter(name, method, bounded=None):
    case = CASES[name]
    bounded = method not in SELF_TUNING if bounded is None else bounded
    family = None if case.family == "default" else case.family
    return CompoundFitter(family, method, bounds=case.bounds if bounded else None)


def estimates(name, method, data, **options):
    table = fitter(name, method).fit("duration", "failed", data=data, **options).estimates_
    return table.drop(columns=["events", "exposure"])


@pytest.mark.parametrize(("name", "method"), pairs(SUITED))
def test_the_contract(name, method):
    data = data_for(name)
    before = data.copy(deep=True)
    fit = fitter(name, method, bounded=True).fit("duration", "failed", data=data)
    table, (low, high) = fit.estimates_.copy(), CASES[name].bounds
    assert_frame_equal(data, before)
    assert table.index.equals(data.index)
    assert np.isfinite(table.to_numpy(dtype=float)).all()
    assert table["estimate"].between(low - 1e-9, high + 1e-9).all()
    assert fit.summary["failures"] == data["failed"].sum()

    new = fit.predict("duration", "failed", data=data.head(5))
    assert list(new) == list(table)
    assert new["estimate"].between(low - 1e-9, high + 1e-9).all()
    copy = pickle.loads(pickle.dumps(fit))
    assert_frame_equal(copy.predict("duration", "failed", data=data.head(5)), new)

    with pytest.raises(ValueError, match="no failure"):
        fit.fit(data["duration"], np.zeros(len(data)))
    assert_frame_equal(fit.estimates_, table)
    assert_frame_equal(fit.predict("duration", "failed", data=data.head(5)), new)
    assert_frame_equal(copy.fit("duration", "failed", data=data).estimates_, table)


@pytest.mark.parametrize(("name", "method"), pairs(SUITED))
def test_row_order_and_count_weights_change_nothing(name, method):
    data = data_for(name)
    weighted = estimates(name, method, data, weights="count")
    repeated = data.loc[data.index.repeat(data["count"])].sample(frac=1, random_state=0)
    found = estimates(name, method, repeated)
    assert_allclose(found, weighted.loc[found.index], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(("name", "method"), pairs(SELF_TUNING, [*CONTINUOUS[:-1], "uniform"]))
@pytest.mark.parametrize("factor", [1e-6, 3.6e9])
def test_the_unit_of_time_changes_nothing(name, method, factor):
    data = data_for(name)
    wanted = estimates(name, method, data)["estimate"]
    found = estimates(name, method, data.assign(duration=data["duration"] * factor))["estimate"]
    undo = {
        "normal": found / factor,
        "uniform": found / factor,
        "lognormal": found - np.log(factor),
    }
    assert_allclose(undo.get(name, found * factor), wanted, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "method"), pairs(SUITED, ["weibull", "normal", "poisson", "uniform"], False)
)
def test_an_unsuited_method_names_one_that_works(name, method):
    with pytest.raises(ValueError, match=r'use method="(auto|product-limit)"'):
        estimates(name, method, data_for(name))


@pytest.mark.parametrize("method", SELF_TUNING)
def test_labels_zero_weights_and_the_scale_of_sampling_weights_change_nothing(method):
    data = data_for("weibull")
    plain = estimates("weibull", method, data)
    assert_allclose(estimates("weibull", method, data, unit="unit"), plain, rtol=1e-6)
    extra = pd.concat([data.assign(count=1), data.head(3).assign(duration=99.0, count=0)])
    assert_allclose(estimates("weibull", method, extra, weights="count")[:60], plain, rtol=1e-4)
    small, large = (
        estimates("weibull", method, data, weights=data["count"] * k, weight_type="sampling")
        for k in (0.37, 1e6)
    )
    assert_allclose(small, large, rtol=1e-6)


def extremes():
    rng = np.random.default_rng(2)
    ages, life = rng.uniform(0.5, 1, 20_000), rng.exponential(size=300)
    yield "99.9% censored", ages, np.arange(20_000) < 20, None
    yield "one failure", ages[:50], np.arange(50) == 7, None
    yield "one failure, the last", np.sort(ages[:50]), np.arange(50) == 49, None
    yield "one failure, the first", np.sort(ages[:50]), np.arange(50) == 0, None
    yield "all tied", np.full(40, 5.0), np.arange(40) < 10, None
    yield "all tied and failed", np.full(40, 5.0), np.ones(40), None
    yield "twelve orders", np.geomspace(1e-6, 1e6, 200), np.arange(200) % 3 > 0, None
    yield "zeros", np.append(np.zeros(6), life), np.arange(306) % 2, None
    yield "three units", [1.0, 2.0, 7.0], [1, 0, 1], None
    yield "one large unit", life, life < 2, np.minimum(np.arange(300), 4)
    yield "units far apart", life * 1e4 ** (np.arange(300) % 3), np.ones(300), np.arange(300) % 3


@pytest.mark.parametrize(
    ("time", "failed", "unit"), [pytest.param(*e[1:], id=e[0]) for e in extremes()]
)
@pytest.mark.parametrize("method", ["auto", "npmle", "gamma", "pooled"])
@pytest.mark.parametrize(
    "family", [None, "exponential", "gompertz", "flexible", "gamma", "lognormal"]
)
def test_extremes_give_finite_answers(family, method, time, failed, unit):
    fit = CompoundFitter(family, method)
    if family == "lognormal" and (np.ptp(time) == 0 or (method == "gamma" and unit is None)):
        with pytest.raises(ValueError, match="its sigma"):
            fit.fit(time, failed)
        return
    table = fit.fit(time, failed, unit=unit).estimates_
    assert np.isfinite(table.to_numpy(dtype=float)).all()
    assert table["estimate"].between(table["lower"], table["upper"]).all()
    middle = float(np.median(time))
    forecast = fit.forecast(middle, items=[0, middle]).iloc[0]
    assert 0 <= forecast["expected"] <= 2 + 1e-9
    assert 0 <= forecast["lower"] <= forecast["upper"] <= 2
    assert fit.remaining_life(middle, items=[0, middle]).notna().all(axis=None)
    assert fit.compare_km().table["compound"].notna().all()
    assert fit.summary.notna().all()
