"""A loaded fit is the fit that was saved."""

import datetime as dt
import io
import json
import zipfile
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz
from fitter import test_contract as contract
from fitter.test_results import QUESTIONS, tables_of
from fitter.test_results import fleet as results_fleet
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_values
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal
from storage import stored_fits
from storage.stored_fits import AGES, KINDS, LABELS, UNITS, fleet

from compound_survival import CompoundFitter, Refusal, load, methods
from compound_survival.results.fit import Fit
from compound_survival.storage import graph
from compound_survival.storage.records import RECORDS


@pytest.fixture
def reopened(tmp_path):
    def reopen(fit):
        fit.save(tmp_path / "fit.zip")
        return load(tmp_path / "fit.zip")

    return reopen


def outcome(ask, fit):
    try:
        return tables_of(ask(fit))
    except Refusal as refusal:
        return [str(refusal)]


def assert_same(ask, fit, loaded):
    for wanted, found in zip(outcome(ask, fit), outcome(ask, loaded), strict=True):
        if isinstance(wanted, pd.DataFrame):
            assert_frame_equal(found, wanted, check_exact=True, check_index_type=True)
        elif isinstance(wanted, pd.Series):
            assert_series_equal(found, wanted, check_exact=True, check_index_type=True)
        elif isinstance(wanted, np.ndarray):
            np.testing.assert_array_equal(found, wanted, strict=True)
        else:
            assert repr(found) == repr(wanted)


QUICK = ["estimates_", "summary", "unpooled_", "log_likelihood_", "prior_", "forecast"]


@pytest.mark.parametrize(("name", "method"), contract.pairs(contract.SUITED))
def test_every_family_with_every_method(name, method, reopened):
    data = contract.data_for(name)
    fit = contract.fitter(name, method).fit("duration", "failed", data=data[:30])
    loaded = reopened(fit)
    assert_same(lambda f: f.predict("duration", "failed", data=data[-3:]), fit, loaded)
    for question in "estimates_", "pooled_", "log_likelihood_":
        assert_same(QUESTIONS[question], fit, loaded)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_fit(kind, reopened):
    fit = stored_fits.fitted(kind)
    loaded = reopened(fit)
    assert_frame_equal(
        stored_fits.predicted(kind, loaded), stored_fits.predicted(kind, fit), check_exact=True
    )
    for question in QUICK:
        assert_same(QUESTIONS[question], fit, loaded)


def test_every_way_in_is_among_the_kinds():
    ways_in = {name for name in dir(CompoundFitter) if name.startswith("fit")}
    assert ways_in == {way_in for _, way_in, _ in KINDS.values()}


@pytest.mark.parametrize("kind", ["modes", "inspections"])
def test_each_failure_mode(kind, reopened):
    fit = stored_fits.fitted(kind)
    loaded = reopened(fit)
    assert_same(lambda f: f.forecast(1, by="mode"), fit, loaded)
    assert_same(lambda f: f.cumulative_incidence([0.5]), fit, loaded)
    assert_same(QUESTIONS["estimates_"], reopened(fit.modes_["seal"]), loaded.modes_["seal"])


def drawn(fit, plot):
    figure = Figure(figsize=(4, 3), dpi=50)
    getattr(fit, plot)(*[1.0] * (plot == "plot_forecast"), ax=figure.subplots())
    figure.savefig(pixels := io.BytesIO(), format="raw")
    return np.frombuffer(pixels.getvalue(), np.uint8)


def test_every_question_every_plot_and_the_report(reopened, tmp_path):
    fit = CompoundFitter("weibull", "gamma", alpha=0.2, label="Pumps")
    fit.fit("duration", "failed", data=results_fleet(), unit="unit", formula="load")
    loaded = reopened(fit)
    for ask in (*QUESTIONS.values(), repr, CompoundFitter.to_html):
        assert_same(ask, fit, loaded)
    for plot in (name for name in dir(fit) if name.startswith("plot_")):
        assert_same(lambda f, plot=plot: drawn(f, plot), fit, loaded)
    # Equal arrays share their memory once loaded, so no question may write to one.
    loaded.save(tmp_path / "asked.zip")
    assert (tmp_path / "asked.zip").read_bytes() == (tmp_path / "fit.zip").read_bytes()


def test_units_with_curves_of_their_own_and_delayed_entry(reopened):
    rows = fleet(size=600).assign(entry=lambda rows: rows["age"] * (rows.index % 3) / 4)
    fit = CompoundFitter().fit(data=rows, entry="entry", **UNITS)
    assert (fit.results_._fit.rule.population.own_curves >= 0).any()
    loaded = reopened(fit)
    for question in (*QUICK, "forecast by unit"):
        assert_same(QUESTIONS[question], fit, loaded)


@pytest.mark.parametrize("kind", ["default", "sequence", "product-limit", "joint"])
def test_nothing_is_fitted_again(kind, tmp_path, monkeypatch):
    fit = stored_fits.fitted(kind)
    fit.save(tmp_path / "fit.zip")
    monkeypatch.setattr(Fit, "of", pytest.fail)
    monkeypatch.setattr(type(fit.method), "fit", pytest.fail)
    assert stored_fits.answers(kind, load(tmp_path / "fit.zip")) == stored_fits.answers(kind, fit)


def test_the_loaded_fitter_has_the_settings_of_the_fit_and_fits_again(reopened):
    grid = np.geomspace(0.1, 5, 20)
    fit = CompoundFitter("weibull", methods.NPMLE(grid), bounds=(0.1, 5), reference_age=0.5)
    wanted = fit.fit(data=fleet(), **UNITS).estimates_
    fit.reference_age = 9
    assert_frame_equal(reopened(fit).fit(data=fleet(), **UNITS).estimates_, wanted)


@pytest.mark.filterwarnings("ignore:No rule can be fitted")
@pytest.mark.parametrize("first", [2, 40])
def test_a_sequence_goes_on(first, reopened):
    rows = fleet().assign(serial=np.arange(96), site=lambda rows: pd.Categorical(rows["site"]))
    options = {"item": "serial", "groups": "line", "formula": "scale(load) + site"}
    fit = CompoundFitter("exponential", "gamma")
    fit.fit_sequence(data=rows[:first], refit_growth=2, **UNITS, **options)
    loaded = reopened(fit)
    assert_same(QUESTIONS["forecast"], fit, loaded)
    for one in fit, loaded:
        one.update(data=rows[first:])
    assert_same(QUESTIONS["estimates_"], fit, reopened(loaded))
    assert_same(QUESTIONS["forecast"], fit, loaded)


def through_json(value):
    contents = graph.flatten({"value": value}, RECORDS)
    document = json.loads(json.dumps(contents.document, allow_nan=False))
    return graph.rebuild(contents._replace(document=document), RECORDS)["value"]


@pytest.mark.parametrize("name", LABELS)
def test_labels_keep_their_values_and_types(name):
    found = through_json(labels := LABELS[name])
    assert_index_equal(found, labels, exact=True)
    assert list(map(type, found)) == list(map(type, labels))
    assert getattr(found, "freq", None) == getattr(labels, "freq", None)


@pytest.mark.parametrize("name", LABELS)
def test_labels_of_rows_units_and_strata(name, reopened):
    rows, labels = fleet(size=24), LABELS[name]
    column = labels.to_flat_index()[np.arange(24) % len(labels)]
    rows = rows.assign(label=column).set_axis(labels[np.arange(24) % len(labels)])
    for options in {"strata": "label"}, {"unit": "label"}:
        fit = CompoundFitter("exponential", "pooled").fit(data=rows, **AGES, **options)
        loaded = reopened(fit)
        assert_same(QUESTIONS["estimates_"], fit, loaded)
        assert_same(lambda f, o=options: f.predict(data=rows.iloc[1:2], **AGES, **o), fit, loaded)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index([2**62 + 1, None], dtype="Int64"),
        pd.Index([2**62 + 1, None, 3], dtype="int64[pyarrow]"),
        pd.Index([None, None], dtype=pd.ArrowDtype(pa.string())),
        pd.Index([], dtype=pd.ArrowDtype(pa.date32())),
        pd.Index(["a", None], dtype="string[pyarrow]"),
        pd.Index(["a", None, np.nan, pd.NA, pd.NaT, "\ud800"]),
        pd.DatetimeIndex(["2024", None], tz="Asia/Tokyo"),
        pd.PeriodIndex(["2024-01", None], freq="M"),
        pd.CategoricalIndex(["a", None]),
        pd.MultiIndex.from_tuples([("a", 1), (None, 2)]),
        pd.bdate_range("2024-12-23", periods=3, freq="C", holidays=["2024-12-25"]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_blanks_and_holidays_in_labels(labels):
    assert_index_equal(through_json(labels), labels, exact=True)


@pytest.mark.parametrize(
    "zone", [tz.tzutc(), tz.tzoffset(None, -3600), tz.gettz("Europe/London"), ZoneInfo("UTC")]
)
def test_zones_of_other_libraries(zone):
    moment = dt.datetime(2024, 7, 1, 12, tzinfo=zone)
    assert through_json(moment).isoformat() == moment.isoformat()


PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
SCALARS = (
    PLAIN
    | st.dates()
    | st.datetimes().map(lambda t: t.replace(fold=0))
    | st.timedeltas()
    | st.decimals()
    | st.uuids()
)


@given(
    st.recursive(
        SCALARS,
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(PLAIN, inner),
        max_leaves=8,
    )
)
def test_any_nest_of_values(value):
    assert repr(through_json(value)) == repr(value)


@given(numpy_values.arrays(numpy_values.scalar_dtypes(), numpy_values.array_shapes(min_side=0)))
def test_any_array_in_any_order(array):
    views = [array, array.T, array[::-1], array[::2], np.broadcast_to(array, (2, *array.shape))]
    for view, found in zip(views, through_json(views), strict=True):
        assert (found.dtype, found.shape) == (view.dtype, view.shape)
        assert found.tobytes() == view.tobytes()
    assert through_json(array.T).flags.f_contiguous


def test_arrays_that_differ_in_one_value_or_only_in_sign_stay_apart():
    arrays = [np.zeros(1000) for _ in range(4)]
    arrays[1][1], arrays[2][1] = 1.0, -0.0
    assert len(graph.flatten({"value": arrays}, RECORDS).arrays) == 3
    assert [a.tobytes() for a in through_json(arrays)] == [a.tobytes() for a in arrays]


def test_a_file_holds_no_caches_and_no_array_twice(tmp_path):
    fit = stored_fits.fitted("default")
    fit.save(tmp_path / "before")
    fit.forecast(1), fit.summary, fit.rank(), fit.kaplan_meier_, fit.unpooled_
    fit.save(tmp_path / "after")
    load(tmp_path / "after").save(tmp_path / "again")
    assert len({(tmp_path / name).read_bytes() for name in ("before", "after", "again")}) == 1
    with zipfile.ZipFile(tmp_path / "after") as file:
        assert len({file.read(name) for name in file.namelist()}) == len(file.namelist())
