"""Groups and rounding, as the readers store them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from compound_survival.errors import Refusal
from compound_survival.sample import read_counts, read_history, read_lifetimes
from compound_survival.sample.roster import new_items, other_items
from compound_survival.sample.stream import Stream

ROWS = pd.DataFrame(
    {
        "age": [1.0, 2, 3, 4, 5, 6],
        "site": list("nnnsss"),
        "machine": [1, 1, 2, 1, 2, 2],
        "lot": list("aabcdd"),
        "maker": list("xyxxyy"),
    }
)
OPTIONS = {"entry_type": None, "negative": False}


def read(rows=ROWS, **options):
    return read_lifetimes("age", data=rows, **options)


def levels(sample):
    return {k.name: list(k[codes]) for k, codes in zip(sample.levels, sample.groups.T, strict=True)}


@pytest.mark.parametrize(
    "groups",
    [
        ["site", "maker"],
        ("site", "maker"),
        [ROWS["site"][::-1], "maker"],
        ROWS[["site", "maker"]],
        pl.from_pandas(ROWS[["site", "maker"]]),
    ],
)
def test_each_column_is_a_level(groups):
    assert levels(read(unit="lot", groups=groups)) == ROWS[["site", "maker"]].to_dict("list")


def test_every_reader_takes_groups():
    expected = {"site": list(ROWS["site"])}
    assert levels(read_counts("machine", "age", data=ROWS, groups="site")) == expected
    assert levels(read(groups=list("nnnsss"))) == {"group_1": expected["site"]}
    log = read_history("age", unit="lot", end=[9] * 6, data=ROWS, groups="site")
    assert levels(log) == {"site": list("nnnnnsssss")}
    assert levels(log.first_failures()) == {"site": list("nnss")}
    assert log.in_service().groups.ravel().tolist() == [0, 0, 1, 1]
    assert (read().groups, read().levels) == (None, ())


def test_each_prefix_of_the_unit_is_a_level_if_it_adds_anything():
    pairs = list(zip(ROWS["site"], ROWS["machine"], strict=True))
    assert levels(read(unit=["site", "machine", "maker"])) == {
        "site": list(ROWS["site"]),
        ("site", "machine"): pairs,
    }
    assert list(levels(read(unit=["site", "machine"], groups="site"))) == ["site"]
    assert read(ROWS.assign(site="n"), unit=["site", "machine"]).groups is None
    assert read(unit=["lot", "site"]).groups is None
    assert read(item=["site", "age"]).groups is None


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["n", None, *"nsss"], "groups is missing in row 1"),
        ([["site", "machine"]], "just as the unit does"),
        (["site", ROWS["site"].str.upper().rename("SITE")], "just as 'site' does"),
        (["site", ROWS["maker"].rename("site")], "name of two levels"),
        (["n"] * 6, "one label"),
        (["site", "makr"], "did you mean 'maker'"),
    ],
)
def test_bad_levels_are_refused(groups, message):
    with pytest.raises(Refusal, match=message):
        read(unit="lot", groups=groups)


def test_new_rows_get_the_fits_codes_and_fresh_ones():
    fitted = read(unit="lot", groups="site")
    new = pd.DataFrame({"age": 1.0, "lot": list("efgh"), "site": list("wsew")})
    for sample in (
        read(new, unit="lot", fitted=fitted),
        read(new[["age"]], groups=list("wsew"), fitted=fitted),
        other_items(fitted, new, False, None, True).unseen_units,
    ):
        assert sample.groups.ravel().tolist() == [2, 1, 3, 2]
        assert sample.levels is fitted.levels
    with pytest.raises(Refusal, match="levels that the fit has not: 'lot'"):
        read(new, groups=["site", "lot"], fitted=fitted)


def test_without_its_column_a_group_comes_from_the_unit():
    fitted = read(unit="lot", groups=["site", "maker"])
    assert new_items(fitted, ["d", "b"]).known.groups.tolist() == [[1, 1], [0, 0]]
    assert other_items(fitted, [1, 2], False, None, True).unseen.groups.tolist() == [[2, 2], [3, 3]]
    for label, level in (("a", "maker"), ("new", "site")):
        with pytest.raises(
            Refusal, match=f"'{label}' are unseen or lie in more than one '{level}'"
        ):
            new_items(fitted, label, new_groups=False)
    roster = new_items(fitted, ["a", "new"])
    assert (roster.known.groups.tolist(), roster.unseen.groups.tolist()) == ([[0, 2]], [[2, 2]])


def test_an_unseen_unit_of_several_columns_names_its_own_group():
    fitted = read(unit=["site", "machine"])
    roster = new_items(fitted, [("s", 9), ("w", 1), "new", ("s", 1)])
    assert (roster.unseen.groups.tolist(), roster.known.groups.tolist()) == ([[1], [2], [3]], [[1]])
    at_site = other_items(fitted, pd.DataFrame({"site": ["s"], "age": 0}), False, None, True)
    assert at_site.unseen.groups.tolist() == [[1]]


def test_a_stream_keeps_its_groups_and_rounding():
    columns = {"durations": "age", "unit": ["site", "machine"], "groups": ["maker"]}
    first = Stream.open(ROWS[:1], columns, None, rounding="up", **OPTIONS)
    stream = first.extended(ROWS[1:], {})
    assert levels(stream.sample) == levels(read(unit=["site", "machine"], groups="maker"))
    assert (first.sample.groups, stream.sample.rounding) == (None, "up")
    early = stream.head(3).levels
    assert stream.sample.in_levels(early).groups.ravel().tolist() == [0, 1, 0, 0, 1, 1]


def test_rounding_is_checked():
    log = {"unit": "lot", "end": np.full(6, 9), "data": ROWS}
    assert (read().rounding, read_history("age", rounding="down", **log).rounding) == (
        "auto",
        "down",
    )
    with pytest.raises(Refusal, match='rounding must be "auto", "up"'):
        read(rounding="ceiling")
    with pytest.raises(Refusal, match="rounding must be"):
        read_history("age", rounding=None, **log)
