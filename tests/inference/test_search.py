"""Newton's method and the corrections around it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter, families
from compound_survival.inference import laplace
from compound_survival.inference.laplace import Prior, _line_search
from compound_survival.inference.likelihood import Likelihood, likelihood_of
from compound_survival.inference.likelihood.tabulated import TabulatedLikelihood
from compound_survival.inference.terms import Terms
from compound_survival.model.model import Model
from compound_survival.sample import read_counts


@pytest.mark.parametrize("start", [-2.5, 0.3, 2.5])
def test_a_line_search_mends_the_length_of_newtons_step(start):
    """The best log rate is 0. Newton's step is too short from above, and too long from below."""
    sample, family = read_counts([10, 10], [10, 10]), families.Exponential()
    model, x = Model.of(sample, family), np.array([start, 0.0])
    likelihood = likelihood_of(model, Terms.of(sample, family), x)
    value, gradient, information = likelihood.expand(x)
    step = np.array([gradient[0] / information.common[0, 0], 0.0])
    prior = Prior.of(model, pooled=True, penalised=False)
    found, gain = _line_search(likelihood, prior, x, step, value, step @ gradient / 2)
    assert gain == pytest.approx(likelihood.value(found) - value)
    assert abs(found[0]) < 0.4 * abs(start)


@pytest.mark.parametrize("method", ["gamma", "auto"])
@pytest.mark.parametrize(("units", "between", "size"), [(2, 0.7, 1e4), (2, 1.5, 300), (4, 1, 100)])
def test_the_spread_that_groups_absorb_is_given_back_to_the_units(units, between, size, method):
    """Maximum likelihood would lose the variance of one unit in each site."""
    rng, site = np.random.default_rng(0), np.arange(80 * units) // units
    logs = rng.normal(0, between, 80)[site] + rng.normal(0, 0.25, len(site))
    fit = CompoundFitter(method=method).fit_counts(rng.poisson(size * np.exp(logs)), groups=site)
    within = pd.Series(logs).groupby(site).var().mean() ** 0.5
    assert_allclose(fit.variance_components_["sd"], [between, within], rtol=0.12)


@pytest.mark.parametrize("family", ["weibull", "lognormal"])
def test_a_curvature_from_nearby_gives_the_same_fit(monkeypatch, family):
    rng, unit = np.random.default_rng(0), np.arange(3000) // 10
    rows = pd.DataFrame({"load": rng.normal(size=3000), "unit": unit})
    rows["age"] = rng.weibull(2, 3000) * np.exp(rows["load"] / 3 + rng.normal(0, 0.3, 300)[unit])
    tables = []
    for costly in (np.inf, 0):
        monkeypatch.setattr(laplace, "_COSTLY", costly)
        fit = CompoundFitter(family, "gamma").fit("age", data=rows, unit="unit", formula="load")
        tables.append(fit.coefficients_[["coef", "se(coef)"]])
    assert not tables[0].equals(tables[1])
    assert_allclose(*tables, 0.04)
    assert_allclose(*(table["coef"] for table in tables), 1e-3)


def test_effects_that_hardly_follow_the_shape_keep_their_nodes(monkeypatch):
    rng, unit = np.random.default_rng(0), np.arange(20_000) // 10
    rows = pd.DataFrame({"load": rng.normal(size=20_000), "unit": unit})
    rows["age"] = rng.lognormal(rows["load"] / 3 + rng.normal(0, 0.3, 2000)[unit])
    fit = CompoundFitter("lognormal")
    quick = fit.fit("age", data=rows, unit="unit", formula="load").estimates_
    monkeypatch.setattr(TabulatedLikelihood, "along", Likelihood.along)
    slow = fit.fit("age", data=rows, unit="unit", formula="load").estimates_
    assert not quick.equals(slow)
    assert_allclose(quick["estimate"], slow["estimate"], atol=0.02)
