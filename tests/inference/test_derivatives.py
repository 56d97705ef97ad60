"""Each likelihood's gradient and information, against differences of its own value."""

import numpy as np
import pandas as pd
import pytest
from fleets import Fleet
from numpy.testing import assert_allclose
from scipy import integrate, stats

from compound_survival import families
from compound_survival.inference.laplace import Prior
from compound_survival.inference.likelihood import likelihood_of
from compound_survival.inference.terms import Terms
from compound_survival.model.curve import Curve
from compound_survival.model.model import Model
from compound_survival.sample import read_lifetimes
from compound_survival.sample.rounding import read_rounding

UNITS, STEP = 12, 0.125
ROUNDED = {"durations": "whole", "rounding": "up"}
LATE = {"entry": "entry"}
CASES = {
    "plain": {},
    "single items": {"unit": None},
    "covariates": {"formula": "load + C(make) + offset(size)"},
    "window": LATE,
    "selection": LATE | {"unit": None, "formula": "load"},
    "crossed groups": {"groups": ["site", "make"], "formula": "load"},
    "strata": {"strata": "site"},
    "weights": {"weights": "count", "unit": None, "groups": "site"},
    "intervals": ROUNDED,
    "everything": ROUNDED | LATE | {"strata": "site", "groups": "make", "formula": "load"},
}
FAMILIES = {
    "exponential": families.Exponential(),
    "weibull": families.Weibull(),
    "gompertz": families.Gompertz(),
    "lognormal": families.LogNormal(),
    "gamma": families.Gamma(),
    "piecewise": families.Weibull(),
    "unit curves": families.Weibull(),
}


@pytest.fixture(scope="module")
def rows():
    rng, unit = np.random.default_rng(0), np.arange(240) % UNITS
    load, risk = rng.normal(size=240), rng.lognormal(0, 0.5, UNITS)[unit]
    ends = STEP * rng.integers(4, 9, 240)
    table = Fleet(rng, lambda t: risk * np.exp(load / 3) * t**1.4, ends, unit=unit, load=load).table
    whole = STEP * np.ceil(table["age"] / STEP)
    return table.assign(
        whole=whole,
        entry=np.minimum(whole - STEP, STEP * rng.integers(0, 3, 240)),
        site=unit % 3,
        make=rng.integers(0, 4, 240),
        size=rng.normal(0, 0.2, 240),
        count=rng.integers(1, 4, 240),
    )


def likelihood_and_point(rows, form, options):
    """A likelihood, and parameters that are plausible but not its mode."""
    options = {"durations": "age", "unit": "unit", "rounding": "none"} | options
    sample = read_rounding(read_lifetimes(event_observed="failed", data=rows, **options))
    family = FAMILIES[form].adapted(sample, None)
    model, own = Model.of(sample, family), None
    if form in ("piecewise", "unit curves"):
        # These knots are closer than a period, so an interval spans two or three cells.
        model = model.with_curve(Curve.of(sample, 1.0, 1.4, 0.5, np.arange(0.07, 1, 0.08)))
    if form == "unit curves":
        own = np.where(np.arange(sample.n_units) < 7, np.arange(sample.n_units), -1)
        model = model.with_curves("unit", 7, 3)
    x = np.random.default_rng(1).normal(0, 0.08, model.size)
    terms = Terms.of(sample, family)
    x[model["level"]] = family.to_link(np.array(likelihood_of(model, terms, 0 * x, own).pooled(x)))
    x[model["spread"]] = 0.5
    return likelihood_of(model, terms, x, own), x


def directions(model):
    """One direction within each block of parameters."""
    rng, found = np.random.default_rng(2), {}
    for name in filter(model.has, model.blocks):
        found[name] = np.zeros(model.size)
        found[name][model[name]] = rng.normal(size=model[name].stop - model[name].start)
        found[name] /= np.linalg.norm(found[name])
    return pd.DataFrame(found)


def dense(information):
    common, cross, random = information
    return common if random is None else np.block([[common, cross.T], [cross, random.toarray()]])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("form", FAMILIES)
def test_the_gradient_is_the_slope_of_the_value(rows, form, case):
    likelihood, x = likelihood_and_point(rows, form, CASES[case])
    expansion, moves = likelihood.expand(x), directions(likelihood.model).to_numpy().T
    slopes = [(likelihood.value(x + m) - likelihood.value(x - m)) / 2e-4 for m in 1e-4 * moves]
    assert expansion.value == pytest.approx(likelihood.value(x))
    assert_allclose(moves @ expansion.gradient, slopes, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("form", FAMILIES)
def test_the_information_is_the_slope_of_the_gradient(rows, form, case):
    likelihood, x = likelihood_and_point(rows, form, CASES[case])
    moves = directions(likelihood.model).to_numpy().T
    found = moves @ dense(likelihood.expand(x).information) @ moves.T
    if likelihood.model.curve is not None:
        # As in Gauss-Newton, the information takes the cells' log hazards as linear in `x`.
        basis = likelihood._basis(x)
        likelihood._basis = lambda _: basis
    down, up = (
        np.array([likelihood.expand(x + s * m).gradient for m in moves]) for s in (-1e-3, 1e-3)
    )
    wanted = (down - up) @ moves.T / 2e-3
    scale = np.sqrt(np.abs(np.diag(wanted)) + 1)
    # In the general likelihood, the effects' curvature is taken at each unit's posterior mean.
    error = {"lognormal": 0.07, "gamma": 0.15}.get(form, 0.01)
    assert_allclose((found - wanted) / np.outer(scale, scale), 0, atol=error)


@pytest.mark.parametrize("case", ["plain", "intervals"])
def test_a_flexible_hazard_that_does_not_wander_is_the_weibull(rows, case):
    named, x = likelihood_and_point(rows, "weibull", CASES[case])
    piecewise, _ = likelihood_and_point(rows, "piecewise", CASES[case])
    model, reference = piecewise.model, named.model.family.age
    x[model["shape"]] = np.log(1.4 / model.typical)
    same = np.append(x, np.zeros(model.size - len(x)))
    same[model["level"]] += 0.4 * np.log(0.5 / reference)
    assert piecewise.value(same) == pytest.approx(named.value(x), abs=1e-6)


@pytest.mark.parametrize(("form", "error"), [("weibull", 0.002), ("lognormal", 0.02)])
def test_the_value_of_intervals_is_the_integral_over_theta(rows, form, error):
    likelihood, x = likelihood_and_point(rows, form, ROUNDED)
    (family,), level = likelihood.model.families(x), x[likelihood.model.index("level")]
    is_rate = form == "weibull"
    prior = stats.gamma(4, scale=np.exp(level) / 4) if is_rate else stats.norm(level, 0.5)
    theta, total = np.linspace(*prior.ppf([1e-9, 1 - 1e-9]), 2001), 0.0
    for _, own in rows.groupby("unit"):
        ages, failed = own[["whole"]].to_numpy(), own[["failed"]].to_numpy()
        start = np.maximum(ages - STEP, 1e-300)
        before, after = (np.exp(family.log_survival(t, theta)) for t in (start, ages))
        chances = np.where(failed, before - after, after).prod(axis=0)
        total += np.log(integrate.simpson(chances * prior.pdf(theta), x=theta))
    assert likelihood.value(x) == pytest.approx(total, abs=error)


@pytest.mark.parametrize("penalised", [False, True])
def test_the_priors_derivatives(rows, penalised):
    likelihood, x = likelihood_and_point(rows, "weibull", CASES["crossed groups"])
    model = likelihood.model
    prior = Prior(model, Prior.of(model, pooled=False, penalised=True).sd, penalised, 2.5)
    x[model["shape"]] = 6.1  # Past the wall.
    _, gradient, precision = prior.expand(x)
    for at, move in enumerate(1e-5 * np.eye(len(x))):
        down, up = prior.expand(x - move), prior.expand(x + move)
        assert gradient[at] == pytest.approx((up[0] - down[0]) / 2e-5, abs=1e-4)
        assert precision[at] == pytest.approx((down[1] - up[1])[at] / 2e-5, abs=1e-4)
