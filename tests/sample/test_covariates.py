"""Formulas: their columns, the storage types of those, new rows, offsets and limits."""

import datetime
import pickle
import tracemalloc
import warnings
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal
from compound_survival.sample import Columns, read_lifetimes
from compound_survival.sample.formula import ParsedFormula


def simulated(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "hours": rng.exponential(100, rows),
            "load": rng.integers(1, 9, rows) / 4,
            "cycles": rng.integers(1, 120, rows),
            "lot": rng.choice([3, 10, 20], rows),
            "site": rng.choice(["101", "110", "205"], rows).astype(object),
            "hot": rng.random(rows) < 0.5,
            "wet": rng.random(rows) < 0.5,
            "built": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "stored": pd.to_timedelta(rng.integers(1, 900, rows), "h"),
        },
        index=rng.permutation(rows) + 1000,
    )


TABLE = simulated()


def read(table, formula, **options):
    return read_lifetimes("hours", data=table, formula=formula, **options)


def raw(sample):
    return sample.covariates + sample.design.means.to_numpy()


def applied(design, table):
    return design.apply(Columns(table, durations="hours"))[0]


def arrow(kind):
    return lambda values: values.astype(pd.ArrowDtype(kind))


def objects(convert):
    return lambda values: pd.Series([convert(v) for v in values], values.index, dtype=object)


def decimals(values):
    return objects(lambda value: Decimal(str(value)))(values)


def with_unused_category(values):
    return values.astype(pd.CategoricalDtype(["000", *sorted(set(values))]))


WHOLE = ["int8", "uint8", "Int16", "float32", "Float64", object, "int8[pyarrow]", decimals]
FLAG = ["boolean", object, "bool[pyarrow]", objects(np.bool_)]
STORAGE = {
    "load": [
        *("float32", "Float64", object, "double[pyarrow]", decimals, pd.SparseDtype(float)),
        lambda values: arrow(pa.decimal128(5, 2))(decimals(values)),
    ],
    "cycles": WHOLE,
    "lot": WHOLE,
    "site": [
        *("string", "string[pyarrow]", "category", with_unused_category),
        *(arrow(pa.string()), arrow(pa.large_string())),
        arrow(pa.dictionary(pa.int8(), pa.string())),
        objects(lambda code: int(code) if code == "110" else code),
    ],
    "hot": FLAG,
    "wet": FLAG,
    "built": [
        *("datetime64[s]", object, arrow(pa.timestamp("ms")), arrow(pa.date32())),
        objects(pd.Timestamp.date),
        objects(pd.Timestamp.to_pydatetime),
        lambda values: values.dt.tz_localize("UTC"),
    ],
    "stored": ["timedelta64[s]", arrow(pa.duration("ms")), objects(pd.Timedelta.to_pytimedelta)],
}
FORMULAS = [
    "load + cycles + site + hot + built + stored",
    "scale(load) * C(lot) + C(hot) + I(cycles ** 2) + I(-cycles):site",
    "poly(built, 2) + log(stored) + bs(cycles, df=4) + C(lot, Treatment(10)) + C(site, Sum)",
    "I(hot + wet) + I(~hot & wet) + I(site == '110') + C(load > 1) + offset(log(cycles))",
    "I(load - load.mean()) + C(built.dt.year) + I(cycles > np.median(cycles))",
]


def stored_as(values, kind):
    return (
        values.astype(kind) if isinstance(kind, str | type) or not callable(kind) else kind(values)
    )


def stored_otherwise(table, seed):
    """Over eight seeds in a row, each column takes each of its types."""
    shifts = np.random.default_rng(seed // 8).integers(8, size=len(STORAGE))
    return table.assign(
        **{
            name: stored_as(table[name], kinds[(seed + shift) % len(kinds)])
            for (name, kinds), shift in zip(STORAGE.items(), shifts, strict=True)
        }
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("formula", FORMULAS)
def test_storage_types_change_nothing(formula, seed):
    table = simulated(seed)
    other = stored_otherwise(table, seed)
    expected, found = read(table, formula), read(other, formula)
    pd.testing.assert_series_equal(found.design.means, expected.design.means)
    assert_allclose(found.covariates, expected.covariates, atol=1e-9)
    assert_array_equal(found.design.indicators, expected.design.indicators)
    new = stored_otherwise(table, seed + 3).iloc[:5]
    assert_allclose(applied(found.design, new), expected.covariates[:5], atol=1e-9)


@pytest.mark.parametrize("formula", FORMULAS)
def test_one_new_row_is_read_as_it_was_in_the_fit(formula):
    sample = read(TABLE, formula)
    design = pickle.loads(pickle.dumps(sample.design))
    for row in range(3):
        assert_allclose(applied(design, TABLE.iloc[[row]]), sample.covariates[[row]], atol=1e-9)


NAMES = [
    *("lag", "center", "scale", "C", "I", "log", "np", "offset", "poly", "type", "class", "a"),
    *("amb.temp", "load kN", "load kN max", "1", "Intercept", "µm", "a+b", "it's", "x:y", "{0}", 7),
]


@pytest.mark.parametrize("name", NAMES)
def test_a_columns_name_changes_nothing(name):
    for column, formula in {
        "load": "{0} + scale({0} ** 3):C(site) + np.log({0}) + I({0} ** 2) + offset(log({0}))",
        "site": "C({0}) + {0}:poly(load, 2)",
    }.items():
        table, renamed = TABLE.rename(columns={column: name}), formula.format(f"`{name}`")
        expected, found = read(TABLE, formula.format(column)), read(table, renamed)
        assert_array_equal(found.covariates, expected.covariates)
        assert_allclose(applied(found.design, table), expected.covariates, atol=1e-12)
        assert ParsedFormula(renamed, table.columns).columns[0] == name
        table[name] = table[name].mask(table.index == 1003)
        with pytest.raises(Refusal, match="is missing in rows 1003"):
            read(table, renamed)


def test_storage_types_and_names_change_no_result():
    def results(table, formula):
        fit = CompoundFitter("exponential", "gamma")
        fit.fit("hours", data=table, unit=np.arange(len(table)) % 12, formula=formula)
        curves = fit.predict_survival_function([50], units=table.iloc[:4].drop(columns="hours"))
        return np.r_[fit.coefficients_["coef"], fit.estimates_["estimate"], curves.iloc[0]]

    other = stored_otherwise(TABLE, 1).rename(columns={"load": "lag", "site": "site.name"})
    expected = results(TABLE, "scale(load) + site + hot + scale(built)")
    assert_allclose(results(other, "scale(lag) + site.name + hot + scale(built)"), expected, 1e-6)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["000", "101", "110", "205"])])
def test_a_polars_table_gives_the_same_covariates(kind):
    table = TABLE.sort_values("site", ascending=False)
    other = pl.from_pandas(table).cast({"site": kind, "load": pl.Decimal(5, 2), "built": pl.Date})
    assert_allclose(read(other, FORMULAS[0]).covariates, read(table, FORMULAS[0]).covariates)


def test_later_pieces_of_a_stream_are_read_as_the_first():
    table = TABLE.sort_values("lot").astype({"lot": "category"})
    first = table.iloc[:60].assign(lot=table["lot"].iloc[:60].cat.remove_unused_categories())
    later = table.iloc[60:].astype({"lot": int, "site": int, "load": str})
    whole, pieces = (
        CompoundFitter("exponential", "pooled").fit_sequence(
            "hours", data=data, formula="load + site + lot"
        )
        for data in (table, first)
    )
    pieces.update(data=later)
    assert "lot[T.20]" in whole.coefficients_.index
    pd.testing.assert_frame_equal(pieces.coefficients_, whole.coefficients_)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("scale(load) + poly(lag, 2)", ["load", "lag"]),
        ("amb.temp + log(amb.temp) + `a b`:center(`a b`)", ["amb.temp", "a b"]),
        ("C(C, contr.treatment) + center + np.log(load)", ["C", "center", "load"]),
        ("I(load.astype(float) > lag.mean()) + Q('a b')", ["load", "lag", "a b"]),
        ("I(C == 'load') + I([v > 1 for v in lag]) + log(µm)", ["C", "lag", "µm"]),
        ("offset(log(load)) + C(type) + absent", ["load", "type", "absent"]),
        ("load + lag - lag", ["load"]),
    ],
)
def test_the_columns_of_a_formula(formula, expected):
    header = ["load", "lag", "amb", "amb.temp", "a b", "C", "center", "log", "v", "µm"]
    assert ParsedFormula(formula, header).columns == expected


def test_the_columns_marked_as_categories():
    formula = "C(`a b`, Sum) + C(load > 1) + C(x.y):lot"
    assert ParsedFormula(formula, ["a b", "load", "x.y", "lot"]).categorical == [
        "a b",
        "x.y",
    ]


@pytest.mark.parametrize(
    "formula",
    [
        "load * site + C(lot):cycles",
        "site:C(lot) + hot",
        "(load + cycles + site) ** 2",
        "site / load + cycles",
        "poly(load, 2):C(site, contr.helmert) + cr(cycles, df=3, constraints='center')",
        "C(site, levels=['205', '101', '110']) + standardize(load) + bs(cycles, df=5)",
    ],
)
def test_plain_columns_give_formulaics_matrix(formula):
    expected = formulaic.model_matrix(formula, TABLE).drop(columns="Intercept")
    sample = read(TABLE, formula)
    assert list(sample.design.means.index) == list(expected)
    assert_allclose(raw(sample), expected, atol=1e-12)


def test_the_baseline_is_the_intercept():
    assert_array_equal(read(TABLE, "0 + site").covariates, read(TABLE, "site").covariates)


def test_categories_set_the_reference_level_and_the_order():
    order = pd.CategoricalDtype(["205", "999", "110", "101"], ordered=True)
    sample = read(TABLE.astype({"site": order}), "site + I(site > '110'):load")
    assert list(sample.design.means.index[:2]) == ["site[T.110]", "site[T.101]"]
    assert_allclose(raw(sample)[:, 2], (TABLE["site"] == "101") * TABLE["load"], atol=1e-12)
    assert_allclose(applied(sample.design, TABLE), sample.covariates)


def test_long_serial_numbers_stay_apart():
    table = TABLE.assign(serial=2**60 + TABLE["lot"])
    assert_array_equal(read(table, "C(serial)").covariates, read(TABLE, "C(lot)").covariates)


@pytest.mark.parametrize(("time_unit", "per_day"), [(None, 1), ("hours", 24)])
def test_dates_and_timedeltas_are_in_the_unit_of_time(time_unit, per_day):
    sample = read(TABLE, "built + stored", time_unit=time_unit)
    days = [(day.date() - datetime.date(1970, 1, 1)).days for day in TABLE["built"]]
    expected = np.c_[days, TABLE["stored"].dt.total_seconds() / 86400] * per_day
    assert_allclose(raw(sample), expected)
    assert_allclose(applied(sample.design, TABLE), sample.covariates)


def test_time_zones_are_allowed_for():
    zoned = TABLE.assign(built=TABLE["built"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    assert_allclose(raw(read(zoned, "built")), raw(read(TABLE, "built")))
    sample = read(zoned, "built + I(built.dt.hour * load)")
    for built in (zoned["built"].dt.tz_convert("UTC"), zoned["built"].dt.tz_localize(None)):
        assert_allclose(applied(sample.design, TABLE.assign(built=built)), sample.covariates)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(("site", kind) for kind in (int, float)),
        *((name, kind) for name in ("load", "lot", "built") for kind in (str, "category")),
        ("hot", int),
    ],
)
def test_new_rows_are_read_as_the_fits_kind(name, kind):
    sample = read(TABLE, "load + C(lot) + site + C(hot) + built")
    assert_allclose(applied(sample.design, TABLE.astype({name: kind})), sample.covariates)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"load": "high"}, "'load' held numbers"),
        ({"load": pd.Timestamp("2020")}, "'load' held numbers"),
        ({"built": 2020}, "'built' held dates"),
        ({"built": "01/02/2020"}, "'built' held dates"),
        ({"stored": 5}, "'stored' held timedeltas"),
        ({"hot": 2}, "'hot' held true or false"),
        ({"site": 999}, "site is none of its levels"),
        ({"lot": 4}, r"C\(lot\) is none of its levels \(3, 10, 20\)"),
        ({"site": None}, "'site' is missing"),
    ],
)
def test_new_rows_that_cannot_be_read_so_are_refused(change, message):
    design = read(TABLE, "load + C(lot) + site + hot + built + stored").design
    with pytest.raises(Refusal, match=message):
        applied(design, TABLE.assign(**change))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("C(site, levels=['101', '110'])", "none of its levels"),
        ("site.map({'101': 'a', '110': 'b'})", "none of its levels"),
        ("C(site, Treatment('none'))", "cannot be used"),
        ("log(site)", "cannot be used"),
        ("load:offset(cycles)", "offset in an interaction"),
        ("I(2 * offset(cycles))", "offset inside"),
        ("offset(site)", "not one number a row"),
        ("offset(log(load - load))", "not finite"),
        ("I(3)", "constant"),
    ],
)
def test_formulas_that_are_refused(formula, message):
    with pytest.raises(Refusal, match=message):
        read(TABLE, formula)


@pytest.mark.parametrize(
    "formula", ["load.rank()", "I(load - load.groupby(site).transform('min'))"]
)
def test_terms_that_depend_on_other_rows_are_fitted_but_not_predicted(formula):
    design = read(TABLE, formula).design
    with pytest.raises(Refusal, match="depend on the other rows"):
        applied(design, TABLE)


def test_pythons_own_expressions_work():
    table = TABLE.assign(Sum=1, last=datetime.date(9999, 12, 31), parts=[[1]] * len(TABLE))
    formula = "load.map(lambda v: -v * 2) + np.log(stored) + C(site, Sum) + offset(last)"
    plain = "I(-2 * load) + log(stored) + C(site, contr.sum) + offset(2932896)"
    assert_allclose(raw(read(table, formula)), raw(read(table, plain)))
    with pytest.raises(Refusal, match="'parts' cannot be read"):
        read(table, "parts")


def test_offsets_indicators_and_terms():
    table = TABLE.assign(old=(TABLE["cycles"] > 50) * 1.0)
    sample = read(table, "load + offset(load) + site + old + offset(hot) + site:wet + poly(lot, 2)")
    design = sample.design
    assert_array_equal(design.terms, [0, 1, 2, 2, 3, 4, 5, 5, 6, 6, 6])
    assert_array_equal(np.flatnonzero(design.offsets), [1, 5])
    assert_array_equal(np.flatnonzero(design.indicators), [2, 3, 4, 8, 9, 10])
    assert_array_equal(design.means[design.offsets], 0)
    assert_array_equal(sample.covariates[:, design.offsets], table[["load", "hot"]].astype(float))


def test_an_offset_may_be_constant_and_the_only_term():
    sample = read(TABLE.assign(length=2), "offset(log(length))")
    assert_allclose(sample.covariates, np.full((len(TABLE), 1), np.log(2)))
    assert_allclose(applied(sample.design, TABLE.assign(length=5)), np.log(5))


@pytest.mark.parametrize(
    "formula",
    [
        "C(a) * C(b)",
        "C(a):C(b):C(c)",
        "C(a) + C(b)",
        "C(a):poly(x, 3)",
        "C(x)",
        "C(np.round(x, 6))",
        "I(x.astype(str))",
        "poly(x, 5000)",
        "bs(x, df=5000)",
        "hashed(a, levels=5000)",
        ":".join(f"C(x > {k / 30})" for k in range(1, 30)),
        "*".join(f"I(x + {k})" for k in range(30)),
        "(x + a + b + c) ** 50",
    ],
    ids=lambda formula: formula[:30],
)
def test_limits_apply_before_the_memory_is_spent(formula):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(150, size=(20_000, 3)), columns=list("abc"))
    table = table.assign(hours=1.0, x=rng.random(len(table)))
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match=r"200|too many"):
            read(table, formula)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_the_limit_on_terms_is_exact():
    table = pd.DataFrame({"hours": 1.0, "a": np.arange(804) % 67, "b": np.arange(804) % 3})
    assert read(table, "C(a) * C(b)").covariates.shape[1] == 200
    with pytest.raises(Refusal, match="201 terms"):
        read(table.assign(x=np.sqrt(table.index)), "C(a) * C(b) + x")


def test_the_warning_filters_are_never_changed(monkeypatch):
    """They belong to the process, so another thread would see a change."""
    before, seen = list(warnings.filters), []

    def note_filters(values):
        seen.append(list(warnings.filters))
        return values

    monkeypatch.setattr(pd.Series, "note_filters", note_filters, raising=False)
    read(TABLE, "I(load.note_filters())")
    assert seen[0] == before
