"""A row that sums the others never becomes a unit, and a real row is never dropped."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

COUNTS = {"failures": "n", "exposure": "hours", "unit": ("model",)}
LIFETIMES = {"duration": "hours", "event": "n", "unit": ("model",)}
ROWS = ["a,1000,5", "b,2000,0", "c,3000,3", "d,4500,1"]


def table(*rows):
    return "\n".join(["model,hours,n", *rows])


@pytest.mark.parametrize("place", range(5))
def test_a_total_is_found_wherever_it_stands(read, place):
    def with_row(row):
        return table(*ROWS[:place], row, *ROWS[place:])

    for total in ("Total,10500,9", "Grand total:,10501,", "SUM,,9"):
        fit = read(with_row(total), **COUNTS)
        assert list(fit["unit"]["model"]) == list("abcd")
        assert f"Left out row {place + 2} " in fit["notes"]
    for label in ("All", "Flotte", ""):
        with pytest.raises(ValueError, match=f"is the sum of other rows; .* --skip {place + 2},"):
            read(with_row(f"{label},10500,9"), **COUNTS)
    assert len(read(with_row("e,10500,9"), **COUNTS, keep_totals=True)["events"]) == 5


NORTH, SOUTH, ALL = "North,3000,5", "South,7500,4", "World,10500,9"


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([*ROWS[:2], NORTH, *ROWS[2:], SOUTH], COUNTS, "--skip 4,7,"),
        ([ALL, NORTH, *ROWS[:2], SOUTH, *ROWS[2:]], COUNTS, "--skip 2,3,6,"),
        ([ALL, *ROWS, ALL], COUNTS, "--skip 2,7,"),
        (["All,30,0", "a,10,0", "b,20,0"], COUNTS, "Row 2 is the sum"),
        ([*ROWS, "All,4000,8", "All,6500,1"], COUNTS, "--skip 6,7,"),
        (["x,6912,3", "a,1234,1", "b,5678,2"], COUNTS, "Row 2 is the sum"),
        (["a,10,0", "x,100,1", "a,20,1", "b,30,0", "b,40,0"], LIFETIMES, "Row 3 is the sum"),
        ([*ROWS, "Average,2625,2"], COUNTS, "Row 6 is the average"),
        ([*ROWS, "Total,700,2"], COUNTS, "Row 6 looks like a total"),
        (["Total,,"], COUNTS, "Row 2 looks like a total"),
    ],
)
def test_a_doubtful_row_is_refused(read, rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(table(*rows), **options)


@pytest.mark.parametrize(
    "text",
    [
        table("good,100,1", "poor,900,0", "average,200,1"),
        table("ALL,100,1", "AML,900,0", "Total knee,200,1"),
        table("a,10,1", "b,20,0", "c,30,1"),
        table("a,10,1", "a,20,1", "b,30,0", "b,40,0", "c,100,0"),
        table(*["a,10,0", "a,10,0", "b,5,1", "b,5,1"] * 3),
        "model,hours,n,damage\na,5,1,slight\nb,6,0,none\nc,7,1,total",
        "state,model,hours,n\ngood,a,5,1\ngood,b,6,0\naverage,c,70,1",
    ],
)
def test_a_real_row_is_kept(read, text):
    assert len(read(text, **LIFETIMES)["durations"]) == text.count("\n")


def test_a_total_among_dates_has_no_date(read):
    options = {"start": "start", "end": "end", "as_of": datetime(2024, 12, 31)}
    assert len(read("start,end\n2024-01-01,\nTotal,\n", **options)["rows"]) == 1
    with pytest.raises(ValueError, match="Row 3 looks like a total"):
        read("oil,start,end\nShell,2024-01-01,\nTotal,2024-01-01,\n", **options)


@pytest.mark.parametrize("seed", range(20))
def test_only_the_sum_of_a_random_table_is_refused(read, seed):
    rng = np.random.default_rng(seed)
    hours = rng.lognormal(8, 1, rng.integers(4, 40))
    rows = pd.DataFrame({"hours": hours, "n": rng.poisson(hours / 2000)})
    assert len(read(rows.round(1).to_csv(index_label="model"), **COUNTS)["events"]) == len(rows)
    rows.loc[len(rows)] = rows.sum()
    with pytest.raises(ValueError, match="is the sum"):
        read(rows.sample(frac=1, random_state=seed).round(1).to_csv(index_label="model"), **COUNTS)


def test_ones_and_zeros_add_up_only_by_chance(read):
    log = table("a,5,1", "a,9,0", "b,3,1", "b,4,1", "b,9,0", "c,2,1", "c,9,0")
    assert len(read(log, age="hours", failures="n", unit=("model",))["ages"]) == 7
