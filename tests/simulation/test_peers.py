"""The scoreboard means little unless its peers are the real thing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from benchmarks import peers
from benchmarks.scenarios import Scenario
from benchmarks.scoreboard import totals


@pytest.mark.parametrize("design", ["light", "heavy"])
def test_gamma_peer_matches_surpyval(design):
    pytest.importorskip("surpyval")
    data = totals(Scenario("three-point", design, 1000).draw(0, 0))
    assert_allclose(peers.gamma_frailty(*data), peers.surpyval_gamma_frailty(*data), rtol=1e-3)


def test_gamma_peer_is_the_negative_binomial_fit():
    events, exposure = totals(Scenario("gamma", "repeated", 200).draw(0, 0))

    def loss(x):
        shape, rate = np.exp(x)
        return -stats.nbinom.logpmf(events, shape, rate / (rate + exposure)).sum()

    shape, rate = np.exp(optimize.minimize(loss, [0, 0]).x)
    assert_allclose(
        peers.gamma_frailty(events, exposure), (shape + events) / (rate + exposure), rtol=1e-4
    )


def test_npmle_peer_is_at_least_as_likely_as_a_long_em_run():
    events, exposure = totals(Scenario("two-point", "repeated", 200).draw(0, 0))
    likelihood = stats.poisson.pmf(events[:, None], np.outer(exposure, np.geomspace(0.1, 20, 60)))
    em = np.full(60, 1 / 60)
    for _ in range(5000):
        em *= (1 / (likelihood @ em)) @ likelihood / len(events)
    masses = peers.npmle_prior(likelihood)
    assert masses.sum() == pytest.approx(1)
    assert -1e-4 < np.log(likelihood @ masses / (likelihood @ em)).sum() < 0.05
