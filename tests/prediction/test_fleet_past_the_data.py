"""The fleet's curve where no row is at risk."""

import numpy as np

from tests.fleets import Fleet


def test_the_one_oldest_item_does_not_stand_for_the_fleet():
    rng, unit = np.random.default_rng(0), np.arange(4000) % 4
    rates, ends = np.array([0.1, 1, 1, 1]), np.where(unit == 0, 0.5, 0.4)
    fit = Fleet(rng, lambda t: rates[unit] * t, ends, unit=unit).fit("exponential")
    ages = np.array([1.0, 2.0])
    truth = np.exp(-np.outer(ages, rates)).mean(axis=1)
    np.testing.assert_allclose(fit.survival_function_at_times(ages), truth, atol=0.05)
