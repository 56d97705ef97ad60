"""Next month's extract of a simulated fleet, sent to update."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal
from compound_survival.sample.stream import Stream

OPTIONS = {"entry_type": None, "negative": False}


def extract(now, seed=0, size=120):
    rng = np.random.default_rng(seed)
    installed, life = rng.uniform(0, 11, size), rng.exponential(15, size)
    age = (now - installed) * rng.uniform(0.5, 1, size)
    columns = {"serial": np.arange(size), "batch": rng.integers(0, 12, size), "failed": life < age}
    return pd.DataFrame(columns | {"age": np.minimum(life, age), "start": 0.0})[age > 0]


def fitter():
    return CompoundFitter("exponential", "gamma")


def stream(rows, **arguments):
    arguments = {"durations": "age", "event_observed": "failed"} | arguments
    return Stream.open(rows, arguments, None, **OPTIONS)


@pytest.mark.parametrize("unit", ["batch", None])
@pytest.mark.parametrize("layout", ["everything", "changes", "start/stop"])
def test_known_items_go_on_from_where_they_were(unit, layout):
    columns = {"unit": unit, "item": "serial"}
    fitted = fitter().fit_sequence("age", "failed", data=extract(10), **columns)
    for now in (11, 12):
        rows, before = extract(now), extract(now - 1)
        if layout != "everything":
            rows = rows.drop(before.index[before["failed"]])
        entry = before["age"].reindex(rows.index, fill_value=0) if layout == "start/stop" else None
        fitted.update(data=rows, entry=entry)
    latest = fitter().fit("age", "failed", data=extract(12), **columns)
    totals = [f.estimates_[["events", "exposure"]].sort_index() for f in (fitted, latest)]
    assert_allclose(*totals)
    assert len(fitted.remaining_life()) == len(latest.remaining_life())
    assert_allclose(fitted.forecast(2)["expected"], latest.forecast(2)["expected"], rtol=1e-3)
    if layout == "everything":
        again = fitter().fit_sequence("age", "failed", data=extract(12), **columns)
        pd.testing.assert_frame_equal(fitted.estimates_, again.estimates_)


def spans(*rows):
    return pd.DataFrame(rows, columns=["start", "age", "failed"]).assign(serial=1, batch=1)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ([(0, 3, 1)], [(0, 3, 1)]),  # A failure that was reported late.
        ([(3, 6, 0)], [(0, 2, 0), (2, 3, 0), (3, 6, 0)]),
        ([(4, 6, 0), (0, 2, 0), (2, 4, 0)], [(4, 6, 0), (0, 2, 0), (2, 4, 0)]),
        ([(5, 6, 0)], [(0, 2, 0), (2, 4, 0), (5, 6, 0)]),
    ],
)
def test_new_rows_replace_a_record_from_their_first_entry(new, expected):
    first = stream(spans((0, 2, 0), (2, 4, 0)), entry="start", item="serial")
    sample = first.extended(spans(*new), {}).sample
    assert list(zip(sample.starts, sample.time, sample.events, strict=True)) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (spans((0, 3, 1)), spans((0, 5, 0)), "leave out an earlier failure"),
        (spans((0, 3, 0)), spans((0, 2, 0)), "younger than before"),
        (spans((0, 3, 0)), spans((0, 5, 0)).assign(batch=2), "in another unit"),
        (spans((0, 3, 0)), spans((0, 5, 0)).assign(serial="1"), "only in type"),
    ],
)
def test_rows_that_contradict_an_items_record_are_refused(old, new, message):
    with pytest.raises(Refusal, match=message):
        stream(old, item="serial", unit="batch").extended(new, {})


def still_running(rows):
    return rows.drop(extract(10).query("failed").index)


@pytest.mark.parametrize(
    ("unit", "old", "new"),
    [
        (None, extract(10), extract(10)),
        (None, extract(10), extract(11).sample(frac=1, random_state=0, ignore_index=True)),
        (None, extract(10), still_running(extract(11))),
        (None, extract(10).round(), extract(11).round()),
        ("batch", extract(10), still_running(extract(11)).reset_index(drop=True)),
        ("serial", extract(10).query("~failed")[:3], still_running(extract(11))[:3]),
    ],
)
def test_unnamed_items_are_not_counted_twice(unit, old, new):
    with pytest.raises(Refusal, match="count them twice; name the items with item"):
        stream(old[old["age"] > 0], unit=unit).extended(new[new["age"] > 0], {})


@pytest.mark.parametrize("unit", ["batch", None])
@pytest.mark.parametrize("digits", [0, 1, 15])
def test_other_items_are_not_taken_for_repeats(unit, digits):
    for seed, size in enumerate([5, 20, 100, 500]):
        pieces = [extract(12, 10 * seed + k, size * (1 + k % 2)).round(digits) for k in range(3)]
        grown = stream(pieces[0], unit=unit).extended(pieces[1], {}).extended(pieces[2], {})
        assert len(grown) == sum(map(len, pieces))


def test_another_cause_is_remembered_across_pieces():
    rows = {"durations": [1, 2], "event_observed": ["wear", "running"]}
    first = Stream.open(None, rows, None, failure_value="wear", **OPTIONS)
    both = first.extended(None, {"durations": [3], "event_observed": ["crack"]})
    with pytest.raises(Refusal, match="another cause"):
        both.sample.in_service()
