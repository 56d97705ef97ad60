"""Where the data say little, the priors keep the answer sensible."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter


def test_two_failures_at_nearly_one_age_do_not_make_an_absurd_shape():
    ages, failed = [0.99, 1.0, *np.linspace(0.5, 1, 10)], np.arange(12) < 2
    fits = [CompoundFitter("weibull", m).fit(ages, failed) for m in ("auto", "pooled")]
    ours, likeliest = (fit.params_["shape"] for fit in fits)
    assert 3 < ours < 40 < likeliest


@pytest.mark.parametrize("method", ["auto", "gamma", "pooled"])
def test_a_number_that_separates_the_failures_gets_a_finite_effect(method):
    table = {"load": np.arange(20.0), "count": 3 * (np.arange(20) == 19)}
    fit = CompoundFitter(method=method).fit_counts(
        "count", data=pd.DataFrame(table), formula="load"
    )
    assert 0.3 < fit.params_["load"] < 3


def test_a_few_lives_can_still_show_a_huge_effect():
    rng, stress = np.random.default_rng(0), np.repeat([0.0, 1, 2], 12)
    table = pd.DataFrame({"life": np.exp(-2.3 * stress) * rng.weibull(8, 36), "stress": stress})
    auto, likeliest = (
        CompoundFitter("weibull", method).fit(
            "life", data=table, unit=np.arange(36) % 4, formula="stress"
        )
        for method in ("auto", "pooled")
    )
    assert auto.params_["stress"] == pytest.approx(likeliest.params_["stress"], rel=0.15)


def test_strata_of_a_named_family_pool_their_shapes_as_far_as_they_are_alike():
    rng, stratum = np.random.default_rng(0), np.arange(600) % 20

    def found(shapes):
        fit = CompoundFitter("weibull", "pooled").fit(rng.weibull(shapes[stratum]), strata=stratum)
        return np.log(fit.params_.filter(like="shape[") / shapes)

    # On its own, a stratum's log shape would have an error of 0.78 / √30, which is 0.14.
    assert found(np.full(20, 2.0)).std() < 0.06
    assert found(np.geomspace(0.5, 8, 20)).std() < 0.2


def test_strata_keep_their_own_levels():
    rates, stratum = np.array([0.01, 1, 100]), np.arange(150) % 3
    life = np.random.default_rng(1).exponential(1 / rates[stratum])
    fit = CompoundFitter("exponential").fit(life, unit=np.arange(150) % 15, strata=stratum)
    own = -np.log(np.bincount(stratum, life))
    assert_allclose(fit.coefficients_["coef"], own - own.mean(), atol=0.1)
