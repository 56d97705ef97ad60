"""Among many horizons, most are found between others."""

import numpy as np
import pytest
from fleets import batches, width
from numpy.testing import assert_allclose

from compound_survival.prediction import between


@pytest.fixture(scope="module")
def fit():
    return batches(0, lambda t: 0.2 * t**0.5 + t**4, 400, units=4).fit()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, 0.01),
        ({"by": "unit", "after_failure": "repaired"}, 0.02),
        ({"cumulative": False}, 0.04),
        ({"after_failure": "replaced"}, 0.02),
        ({"items": np.full(50, 0.5), "max_age": 0.777, "cumulative": False}, 0.04),
    ],
)
def test_they_agree_with_those_worked_out(fit, monkeypatch, options, error):
    tables, horizons = [], np.linspace(0, 0.6, 80)
    for work in (np.inf, 0):
        monkeypatch.setattr(between, "_WORK", work)
        tables.append(fit.forecast(horizons, **options))
    exact, found = tables
    assert not exact.equals(found)
    assert_allclose(found["expected"], exact["expected"], error)
    assert_allclose(width(found), width(exact), 0.03, 1.01)
