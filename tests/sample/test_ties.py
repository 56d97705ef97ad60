"""Ages that differ only by round-off. R's values come from ties.R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from compound_survival import CompoundFitter, DeleteOneKaplanMeierFitter
from compound_survival.errors import Refusal
from compound_survival.sample import read_history, read_lifetimes
from compound_survival.sample.ties import tie_ages

START = np.array([0, 0, 0.1 * 3, 0.3, 0.7 - 0.2, 0, 0.1, 0, 0.2])
STOP = np.array([0.3, 0.1 + 0.2, 0.5, 0.9, 1.2, 0.7 - 0.2, 0.9 + 1e-9, 0.9 + 1e-6, 1.2])
FAILED = [0, 1, 1, 0, 1, 0, 1, 1, 0]
AGES = np.array([0.4, 0.6, 0.9000005, 1])


@pytest.mark.parametrize("scale", [2.0**-40, 1, 2.0**40])
@pytest.mark.parametrize(
    ("late", "in_r"),
    [
        (0, [0.888888888889, 0.761904761905, 0.609523809524, 0.406349206349]),
        (1, [0.833333333333, 0.694444444444, 0.555555555556, 0.370370370370]),
    ],
)
def test_kaplan_meier_ties_as_r_does_in_any_unit_of_time(scale, late, in_r):
    rows, entry = (STOP * scale, FAILED), late * START * scale
    compound = CompoundFitter("exponential", "pooled").fit(*rows, entry=entry)
    for curve in (DeleteOneKaplanMeierFitter().fit(*rows, entry=entry), compound.kaplan_meier_):
        assert_allclose(curve.predict(AGES * scale), in_r)
        assert (curve.event_table["removed"] > 0).sum() == 5


def test_a_run_of_close_ages_moves_to_the_least():
    tied = tie_ages(np.array([1 + 2e-8, 2, 0.1 + 0.2 - 0.3]), np.array([1, 1 + 1e-8, 0]))
    assert_array_equal(tied, [[1, 2, 0], [1, 1, 0]])


def test_the_early_failures_of_a_long_tail_stay_apart():
    ages = np.array([1e-4, 2e-4, 1, 2, 1e6])
    assert_array_equal(tie_ages(ages)[0], ages)


def test_an_entry_is_not_after_its_exit_by_round_off():
    assert read_lifetimes([0.3, 1], [0, 1], entry=[0.1 + 0.2, 0]).at_risk[0] == 0
    with pytest.raises(Refusal, match="equals the age at failure"):
        read_lifetimes([0.1 + 0.2], [1], entry=[0.3])


def test_a_repair_log_is_tied():
    log = read_history([0.1 + 0.2, 0.1, 0.3], unit=list("aab"), end=[0.3, 0.1 * 3, 0.5])
    assert list(log.time) == [0.1, 0.3, 0.3, 0.5]


def test_a_backtest_ties_its_cut_and_its_horizon():
    ages = np.tile([0.1, 0.1 + 0.2, 0.1 * 7, 0.9], 10)
    fitted = CompoundFitter("exponential", "pooled").fit(ages, ages < 0.9)
    assert fitted.backtest(0.4, cut_age=0.3)["observed"].item() == 10
