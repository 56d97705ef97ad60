"""The manual's query reduces a fleet to counts that give the same forecast."""

import pytest
from numpy.testing import assert_allclose

from benchmarks import out_of_memory
from compound_survival import CompoundFitter


def test_counts_by_rounded_age_give_the_full_fit(tmp_path):
    rows = out_of_memory.simulate(100_000, 0)
    rows.to_parquet(tmp_path / "drives.parquet")
    counts = out_of_memory.reduce(tmp_path)
    assert counts["drives"].sum() == len(rows) > len(counts)
    reduced = out_of_memory.fit_counts_by_age(counts)
    whole = CompoundFitter().fit("hours", "failed", data=rows, unit="model")
    first, second = (fit.forecast(8760)["expected"].item() for fit in (reduced, whole))
    assert first == pytest.approx(second, 0.01)
    assert_allclose(*(fit.estimates_["estimate"].sort_index() for fit in (reduced, whole)), 0.03)
