"""No argument is ignored or mistaken, however it is stored or named. The data are simulated."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal

RNG = np.random.default_rng(0)
LOT = np.arange(120) % 12
ROWS = pd.DataFrame(
    {
        "hours": np.ceil(RNG.exponential(40, 120) / (1 + LOT)) + 3,
        "failed": RNG.integers(0, 2, 120),
        "lot": LOT,
        "serial": np.arange(120),
        "since": RNG.integers(0, 3, 120),
        "n": RNG.integers(1, 4, 120),
        "plant": LOT % 2,
    }
)
ROLES = dict(
    zip(
        ["durations", "event_observed", "unit", "item", "entry", "weights", "strata"],
        ROWS,
        strict=True,
    )
)
STOCK = pd.DataFrame({"lot": [3], "age": [2.0], "count": [500]})
STORAGE = [
    lambda c: c.astype("float32"),
    lambda c: c.astype("uint8"),
    lambda c: c.astype("Int64"),
    lambda c: c.astype("Float64"),
    lambda c: c.astype(object),
    lambda c: c.astype("int64[pyarrow]"),
    lambda c: c.astype(int).astype("string"),
    lambda c: c.astype(int).astype(str).astype(pd.ArrowDtype(pa.string())),
    lambda c: c.astype(pd.CategoricalDtype([-1, *c.unique()[::-1]])),
    lambda c: c.map(lambda value: Decimal(f"{value:.2f}")),
    lambda c: c.astype(int).map(Decimal).astype(pd.ArrowDtype(pa.decimal128(9, 2))),
    lambda c: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(c).dictionary_encode()), name=c.name
    ),
]
NAMES = ["age", "count", "unit", "strata", "index", "a b", "x.y", "$unit", "entry", "größe", "0"]


def fit(data=ROWS, **options):
    return CompoundFitter("exponential", "gamma").fit("hours", "failed", data=data, **options)


def results(data, roles, items):
    fitted = CompoundFitter("exponential", "gamma").fit(data=data, **roles)
    tables = fitted.estimates_, fitted.forecast(5), fitted.forecast(5, items=items)
    return np.concatenate([table.to_numpy(float).ravel() for table in tables])


def listed(rows, roles):
    names = [roles[role] for role in ("unit", "strata", "weights")]
    return rows[names][:7].assign(item_age=1.0)


@pytest.fixture(scope="module")
def expected():
    return results(ROWS, ROLES, listed(ROWS, ROLES))


@pytest.fixture(scope="module")
def fitted():
    return fit(unit="lot", weights="n")


@pytest.mark.parametrize("seed", range(len(STORAGE)))
def test_a_columns_storage_and_name_change_no_result(seed, expected):
    names = dict(zip(ROWS, np.random.default_rng(seed).permutation(NAMES).tolist(), strict=False))
    stored = [STORAGE[(seed + k) % len(STORAGE)](ROWS[name]) for k, name in enumerate(ROWS)]
    rows = pd.concat(stored, axis=1).rename(columns=names)
    roles = {role: names[name] for role, name in ROLES.items()}
    assert_allclose(results(rows, roles, listed(rows, roles)), expected)


@pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, lambda t: pl.from_pandas(t).lazy(), pa.table, pa.RecordBatch.from_pandas],
)
def test_polars_and_arrow_tables(convert, expected, fitted):
    assert_allclose(results(convert(ROWS), ROLES, convert(listed(ROWS, ROLES))), expected)
    assert_allclose(
        fitted.predict_survival_function([5], convert(STOCK)),
        fitted.predict_survival_function([5], 3),
    )
    sequences = [
        CompoundFitter("exponential", "gamma")
        .fit_sequence("hours", "failed", data=to(ROWS[:100]), formula="since")
        .update(data=to(ROWS[100:]))
        for to in (convert, pd.DataFrame)
    ]
    pd.testing.assert_frame_equal(*(sequence.estimates_ for sequence in sequences))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.array, lambda c: pa.chunked_array([c])])
def test_polars_and_arrow_columns_go_by_position(convert, expected, fitted):
    columns = {role: convert(ROWS[name]) for role, name in ROLES.items() if role != "unit"}
    items = listed(ROWS, ROLES).rename(columns={"plant": "strata", "n": "count"})
    assert_allclose(
        results(ROWS.set_axis(ROWS.index[::-1]), columns | {"unit": "lot"}, items), expected
    )
    assert list(fitted.predict_survival_function([5], convert(ROWS["lot"][:2]))) == [0, 1]


@pytest.mark.parametrize(
    "items",
    [
        STOCK.iloc[0],
        next(STOCK.itertuples()),
        STOCK.set_index("lot"),
        STOCK.rename(columns={"count": "n"}),
        STOCK.assign(order_id=77),
        pd.Series(2.0, pd.Index([3] * 500, name="lot")),
    ],
)
def test_the_same_items_in_other_forms(items, fitted):
    pd.testing.assert_frame_equal(fitted.forecast(5, items=items), fitted.forecast(5, items=STOCK))


@pytest.mark.parametrize("name", ["Count", "qty", "Stückzahl"])
def test_a_column_that_may_be_the_count_is_refused(name, fitted):
    with pytest.raises(Refusal, match=f"column '{name}' that may count the items"):
        fitted.forecast(5, items=STOCK.rename(columns={"count": name}))


@pytest.mark.parametrize(
    "row", [pd.Series({"Age": 2, "Count": 500}), pd.Series({"used": 2, "qty": 500}, name=0)]
)
def test_a_row_with_other_names_is_not_a_list_of_ages(row, fitted):
    with pytest.raises(Refusal, match="'age' is not a column"):
        fitted.forecast(5, items=row)


def test_new_rows_take_no_measurement_that_the_fit_lacks(fitted):
    with pytest.raises(Refusal, match="nuisance was no part"):
        fitted.predict([1], nuisance=[2])


def test_a_row_of_a_table_as_units(fitted):
    assert_allclose(*(fitted.predict_survival_function([5], u) for u in (STOCK.iloc[0], 3)))


def test_a_mask_is_neither_ages_nor_labels(fitted):
    with pytest.raises(Refusal, match="true and false, not times"):
        fitted.forecast(5, items=ROWS["failed"] == 0)
    with pytest.raises(Refusal, match="not a mask"):
        fitted.predict_survival_function([5], fitted.estimates_["relative_risk"] > 1)


def test_a_fitted_unit_is_not_predicted_without_its_rows(fitted):
    with pytest.raises(Refusal, match=r"fitted units \(3\).*together"):
        fitted.predict([1.0, 1.0], [0, 0], unit=[3, 99])
    longer = pd.concat([ROWS, ROWS[:1]])
    both = fitted.predict("hours", "failed", data=longer, unit="lot", weights="n")
    assert both["exposure"][0] > fitted.estimates_["exposure"][0]
    own = fitted.predict("hours", "failed", data=ROWS[ROWS["lot"] == 3], unit="lot", weights="n")
    assert_allclose(own["estimate"], fitted.estimates_["estimate"][3], rtol=1e-3)
    totals = CompoundFitter(method="gamma").fit_counts("failed", "hours", data=ROWS, unit="lot")
    with pytest.raises(Refusal, match="fitted units"):
        totals.predict_counts([1], [5], unit=[3])


def test_new_rows_are_read_with_the_fits_code_for_a_failure():
    reversed_codes = fit(failure_value=0)
    assert reversed_codes.predict([5, 5], [0, 1])["events"].tolist() == [1, 0]
    assert reversed_codes.predict([5], [1])["events"].tolist() == [0]
    assert reversed_codes.predict([5, 5], ["F", "S"])["events"].tolist() == [1, 0]


def test_nan_in_an_arrow_column_is_no_label():
    labels = pd.arrays.ArrowExtensionArray(pa.array([np.nan, *LOT[1:].astype(float)]))
    with pytest.raises(Refusal, match="unit is missing in row 0"):
        fit(unit=labels)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"events": [1, 2**63]}, "events is above the limit"),
        ({"events": [1, 2], "weights": [1, 1e300]}, "weights is above the limit"),
        ({"events": [1, 1e10], "weights": [1, 1e10]}, "more failures than the limit"),
        ({"events": [1, 2], "exposure": [1, 1e200]}, "exposure is above the limit"),
    ],
)
def test_numbers_too_large_to_compute_with_are_refused(columns, message):
    with pytest.raises(Refusal, match=message):
        CompoundFitter().fit_counts(**columns)


@pytest.mark.parametrize("resolution", ["s", "us"])
def test_a_fleets_total_time_may_pass_what_nanoseconds_hold(resolution):
    spans = np.array([3_000_000, 2], "m8[h]").astype(f"m8[{resolution}]")
    fitted = CompoundFitter(method="pooled").fit_counts([9, 1], spans, time_unit="hours")
    assert list(fitted.estimates_["exposure"]) == [3_000_000, 2]
