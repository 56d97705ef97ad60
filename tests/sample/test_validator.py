"""Every kind of input that the validator accepts or refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from compound_survival.sample import read_counts, read_history, read_lifetimes, read_times

T = [5.0, 2.0, 7.0]
FAILED = [True, False, True]


@pytest.mark.parametrize(
    "events",
    [
        FAILED,
        [1, 0, 1],
        [1.0, 0.0, 1.0],
        [1.0, -0.0, 1.0],
        ["1", "0", "1"],
        ["F", "S", "f"],
        ["Failed", "SUSPENDED", " failed "],
        ["failed", "censored", "failed"],
        ["Yes", "no", "YES"],
        ["true", "False", "TRUE"],
        pd.array(FAILED, dtype="boolean"),
        pd.array([1, 0, 1], dtype="Int8"),
        pd.array(FAILED, dtype="bool[pyarrow]"),
        pd.array(["F", "S", "F"], dtype="string[pyarrow]"),
        pd.Categorical(["F", "S", "F"], categories=["unused", "S", "F"]),
        pd.Series(["failed", "censored", "failed"], name="censored"),
        pd.Series([1, 0, 1], name="uncensored"),
    ],
)
def test_plain_events_are_accepted(events):
    assert_array_equal(read_lifetimes(T, events).failed, FAILED)


@pytest.mark.parametrize(
    ("events", "listed", "failure"),
    [
        ([2, 1, 2], "2, 1", 2),
        ([1, -1, 1], "1, -1", 1),
        ([0, -1, 0], "0, -1", 0),
        (["broke", "fine", "broke"], "'broke', 'fine'", "Broke"),
        (["F", "T", "F"], "'F', 'T'", "F"),
        (["F", "true", "F"], "'F', 'true'", "F"),
        *[
            (pd.Series([0, 1, 0], name=name), "0, 1", 0)
            for name in ("censored", "Is_Censored", "rightCensored", "wasCensored", "not failed")
        ],
        (pd.Series([False, True, False], name="survived"), "False, True", 0),
    ],
)
def test_doubtful_events_are_refused_until_the_failure_is_named(events, listed, failure):
    with pytest.raises(ValueError, match=f"event_observed.*{listed}.*failure_value"):
        read_lifetimes(T, events)
    assert_array_equal(read_lifetimes(T, events, failure_value=failure).failed, FAILED)


def test_without_events_every_row_failed():
    assert read_lifetimes(T).failed.all()


def test_a_batch_may_hold_only_survivors():
    assert not read_lifetimes(T, ["fine"] * 3, failure_value="broke").failed.any()


TABLE = pd.DataFrame({"hours": T, "load": [1.0, 2, 4], "site": list("xyx")}, index=list("abc"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"durations": [5, np.nan, 7]}, "durations is missing in row 1; fill"),
        ({"durations": [5, None, pd.NA]}, "durations is missing in rows 1, 2"),
        ({"durations": pd.array([5, None, 7], dtype="Int64")}, "durations is missing in row 1"),
        ({"durations": np.ma.masked_equal([5, 2, 7], 2)}, "durations is missing in row 1"),
        ({"durations": [5, np.inf, 7]}, "durations is infinite in row 1"),
        ({"durations": TABLE["hours"] - 3}, r"durations \('hours'\) is negative in row 'b'"),
        ({"durations": -np.ones(1005)}, "rows 0, 1, 2, 3, 4 and 1,000 more"),
        ({"durations": ["5", "two", "7"]}, r"not a number \('two'\) in row 1"),
        ({"durations": [1j, 2, 3]}, "not real numbers"),
        ({"durations": pd.date_range("2020", periods=3)}, "subtract the start date"),
        ({"durations": pd.to_timedelta(T, unit="h")}, "pass time_unit"),
        ({"durations": pd.to_timedelta(T, unit="h"), "time_unit": "moons"}, "time_unit='moons'"),
        ({"durations": pd.to_timedelta(T, unit="h"), "time_unit": 3}, "time_unit=3"),
        ({"durations": []}, "durations has no rows"),
        ({"durations": None}, "durations is required"),
        ({"durations": {5, 2, 7}}, "in row order"),
        ({"durations": np.ones((3, 2))}, "one column"),
        ({"durations": [[5, 1], [2, 0], [7, 1]]}, "durations must be one column"),
        ({"durations": "hours"}, "pass data="),
        ({"durations": "Hours", "data": TABLE}, "did you mean 'hours'"),
        ({"durations": "zzz", "data": TABLE}, "it has 'hours', 'load', 'site'"),
        ({"data": {"hours": T}}, "data must be a table"),
        ({"event_observed": [1, None, 0]}, "event_observed is missing in row 1"),
        ({"event_observed": [1, 0]}, "event_observed has 2 rows"),
        ({"event_observed": [[1, 0], [1, 0], [0, 1]]}, "event_observed must be one column"),
        ({"event_observed": [1, 2, 1], "failure_value": 3}, "and no 3; correct failure_value"),
        ({"failure_value": 2}, "failure_value needs event_observed"),
        ({"entry": [0, 3, 0]}, "entry is after the exit in row 1"),
        ({"entry": [0, 2, 0]}, "entry equals the age at failure in row 1"),
        ({"entry": [0, -1, 0]}, "entry is negative"),
        ({"entry": [0, 1, 0], "entry_type": "late"}, "entry_type must be"),
        ({"weights": [1, 0.5, 1]}, 'row 1; .*weight_type="sampling"'),
        ({"weights": [1, -1, 1]}, "weights is negative"),
        ({"weights": [0, 0, 0]}, "all zero"),
        ({"weights": [1, 2, 1], "unit": list("aab"), "weight_type": "sampling"}, "within a unit"),
        ({"weight_type": "frequency"}, "weight_type must be"),
        ({"unit": ["a", None, "b"]}, "unit is missing in row 1"),
        ({"unit": list("aab"), "strata": list("xyy")}, "strata varies within a unit"),
        ({"formula": "load"}, "pass them in a DataFrame"),
        ({"data": TABLE, "formula": "lod"}, "formula cannot be used.*lod"),
        ({"data": TABLE, "formula": "load +"}, "formula cannot be used"),
        ({"data": TABLE, "formula": "hours ~ load"}, 'no "~"'),
        ({"data": TABLE, "formula": ["load"]}, "formula is text"),
        ({"data": TABLE, "formula": "1"}, "no covariate"),
        ({"data": TABLE, "formula": "load + I(2 * load)"}, "follow from the others"),
        ({"data": TABLE, "formula": "log(load - 1)"}, "not finite in rows 'a'"),
        ({"data": TABLE.assign(site=["x", None, "y"]), "formula": "site"}, "missing in rows 'b'"),
    ],
)
def test_bad_lifetimes_are_refused_with_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        read_lifetimes(**{"durations": T} | options)


@pytest.mark.parametrize("formula", ["C(serial)", "text"])
def test_a_covariate_with_too_many_levels_is_refused(formula):
    table = pd.DataFrame({"serial": np.arange(50_000), "text": np.arange(50_000).astype(str)})
    with pytest.raises(ValueError, match="more than 200 levels"):
        read_lifetimes("serial", data=table, formula=formula)


def test_the_normal_and_location_families_take_any_real_value():
    sample = read_lifetimes([-1.0, 0, 2], entry=[-3, -1, 0], negative=True)
    assert_array_equal(sample.at_risk, [2, 1, 2])
    with pytest.raises(ValueError, match="equals the age at failure"):
        read_lifetimes([-1.0, 0, 2], entry=[-3, 0, 0], negative=True)


def test_series_are_aligned_by_label():
    events = pd.Series([1, 1, 0], index=list("cab"))
    for sample in (read_lifetimes(TABLE["hours"], events), read_lifetimes(T, events, data=TABLE)):
        assert list(sample.index) == list("abc")
        assert_array_equal(sample.failed, FAILED)
    with pytest.raises(ValueError, match=r"other labels \('z'\)"):
        read_lifetimes(TABLE["hours"], events.rename({"c": "z"}))
    with pytest.raises(ValueError, match="repeated labels"):
        read_lifetimes(pd.Series(T, list("aab")), pd.Series(FAILED, list("aba")))
    repeated = TABLE.set_axis(list("aab"))
    assert_array_equal(read_lifetimes("hours", data=repeated, formula="load").time, T)


@pytest.mark.parametrize(
    "durations",
    [
        tuple(T),
        iter(T),
        np.array(T, dtype=np.float32),
        np.array(T, dtype=np.uint8),
        np.array(T)[:, None],
        [[5], [2], [7]],
        ["5", "2.0", "7"],
        pd.Index(T),
        pd.array(T, dtype="Float64"),
        pd.array(T, dtype="double[pyarrow]"),
        pd.Categorical(T),
        pd.Series(T, dtype=object),
        pd.DataFrame({"hours": T}),
    ],
)
def test_any_column_of_numbers_is_accepted(durations):
    time = read_lifetimes(durations).time
    assert (time.dtype, list(time)) == (float, T)


HOURS = pd.to_timedelta(T, unit="h")


@pytest.mark.parametrize(
    "durations",
    [
        HOURS,
        list(HOURS.to_pytimedelta()),
        np.array([5, 2, 7], dtype="timedelta64[h]"),
        pd.Series(HOURS).astype("duration[s][pyarrow]"),
        pd.Categorical(HOURS),
    ],
)
@pytest.mark.parametrize(
    ("unit", "hours"), [("hours", 1), ("Days", 24), ("s", 1 / 3600), ("years", 8766), ("week", 168)]
)
def test_timedeltas_are_read_in_the_given_unit(durations, unit, hours):
    assert_allclose(read_lifetimes(durations, time_unit=unit).time * hours, T)


def test_ties_zero_durations_zero_weights_and_a_single_failure_are_kept():
    sample = read_lifetimes(
        [0, 0, 9, 9, 9], [1, 0, 0, 0, 0], unit=list("aabbc"), weights=[1, 2, 3, 4, 0], entry=[0] * 5
    )
    assert (len(sample), sample.n_units, sample.n_failures, sample.entry) == (5, 3, 1, None)
    assert_array_equal(sample.by_unit(sample.time), [0, 63, 0])
    assert_array_equal(sample.unit_weights, [1, 1, 0])
    sample.require_failure()


def test_no_failure_is_refused_with_the_rule_of_three():
    with pytest.raises(ValueError, match=r"no failure.*under 0\.01 "):
        read_lifetimes([100, 200, 5], [0, 0, 1], weights=[1, 1, 0]).require_failure()


def test_the_sample_is_cut_off_from_its_input():
    durations = np.array(T)
    sample = read_lifetimes(durations)
    durations[0] = 99
    assert list(sample.time) == T
    assert durations.flags.writeable


def test_labels_stay_as_they_are_in_input_order():
    assert list(read_lifetimes(T, unit=["007", "7", "007"]).labels) == ["007", "7"]
    table = TABLE.assign(line=[1, 1, 1])
    labels = read_lifetimes("hours", data=table, unit=["site", "line"]).labels
    assert (list(labels), labels.names) == ([("x", 1), ("y", 1)], ["site", "line"])
    days = pd.Series(pd.date_range("2020", periods=3, tz="UTC"), name="day")
    assert read_lifetimes(T, unit=days).labels.equals(pd.Index(days))


@pytest.mark.parametrize(
    ("options", "selected"),
    [
        ({}, True),
        ({"unit": list("abc")}, True),
        ({"unit": list("aab")}, False),
        ({"unit": list("aab"), "entry_type": "selected"}, True),
        ({"entry_type": "window"}, False),
    ],
)
def test_entry_selects_units_that_have_one_row(options, selected):
    assert read_lifetimes(T, entry=[1, 1, 0], **options).selected is selected


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_sampling_weights_sum_to_the_effective_size(scale):
    weights = np.array([1, 1, 2]) * scale
    sample = read_lifetimes(T, weights=weights, weight_type="sampling")
    assert_allclose(sample.unit_weights, np.array([1, 1, 2]) * 4 / 6)


def test_new_rows_reuse_the_design():
    design = read_lifetimes("hours", data=TABLE, formula="load + site", strata="site").design
    new = pd.DataFrame({"load": [3.0], "site": ["y"]})
    sample = read_lifetimes([1], data=new, formula=design, strata="site")
    assert_allclose(sample.covariates, [[3 - 7 / 3, 1 - 1 / 3]])
    assert list(sample.stratum) == [1]
    with pytest.raises(ValueError, match="formula cannot be used"):
        read_lifetimes([1], data=new.assign(site="z"), formula=design, strata=["x"])
    with pytest.raises(ValueError, match="not one of the fitted strata"):
        read_lifetimes([1], data=new, formula=design, strata=["z"])
    with pytest.raises(ValueError, match="new rows need theirs"):
        read_lifetimes([1], data=new, formula=design)


def test_counts_default_to_one_unit_of_exposure():
    sample = read_counts([0, 3, 1], unit=list("aba"))
    assert (list(sample.by_unit(sample.events)), list(sample.by_unit(sample.time))) == (
        [1, 3],
        [2, 1],
    )


@pytest.mark.parametrize(
    ("events", "exposure", "message"),
    [
        ([1.5, 2], None, "events is not a whole number in row 0"),
        ([1, -2], None, "events is negative in row 1"),
        ([1, 2], [3, 0], "exposure is zero despite failures in row 1"),
        ([1, 2], [3, np.nan], "exposure is missing in row 1"),
        ([1, 2], [3], "exposure has 1 rows"),
    ],
)
def test_bad_counts_are_refused(events, exposure, message):
    with pytest.raises(ValueError, match=message):
        read_counts(events, exposure)


LOG = pd.DataFrame(
    {
        "engine": list("baab"),
        "age": [9.0, 8, 3, 4],
        "repairs": [0, 0, 1, 1],
        "last": [1, 1, 0, 0],
        "closed": [9.0, 8, 8, 9],
    }
)


@pytest.mark.parametrize(
    "options",
    [
        {"failures": "repairs"},
        {"end": "last"},
        {"failures": "repairs", "end": "last"},
        {"end": "last", "data": LOG.assign(last=["yes", "yes", "no", "no"])},
        {"end": "closed", "data": LOG.iloc[[3, 2]]},
        {"end": "closed", "data": LOG.iloc[[3, 2]].astype({"closed": object})},
        {"end": "closed", "data": LOG.iloc[[3, 2]].astype({"closed": "category"})},
    ],
)
def test_a_repair_log_becomes_start_stop_rows(options):
    sample = read_history("age", unit="engine", **{"data": LOG} | options)
    rows = zip(sample.labels[sample.unit], sample.entry, sample.time, sample.events, strict=True)
    assert list(rows) == [("b", 0, 4, 1), ("b", 4, 9, 0), ("a", 0, 3, 1), ("a", 3, 8, 0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "last seen"),
        ({"end": [9, 7, 7, 9]}, "end is before the unit's last row"),
        ({"end": [9, 8, 8, 10]}, "end varies within a unit"),
        ({"end": [1, 0, 0, 0]}, "does not mark the unit's last row in row 1"),
        ({"end": [1, 1, 1, 0]}, "followed by later rows in row 2"),
        ({"end": ["yes", "yes", "no", "perhaps"]}, "neither true nor false"),
        ({"end": "last", "entry": [5, 0, 0, 5]}, "entry is after the row's age in row 3"),
        ({"end": "last", "entry": [4, 0, 0, 4]}, "entry equals the age at failure in row 3"),
        ({"failures": [0, 0, 0.5, 1]}, "not a whole number"),
    ],
)
def test_a_bad_repair_log_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        read_history("age", unit="engine", data=LOG, **options)


def test_the_engine_cylinders_go_in_as_they_are(public):
    log = public("engine_cylinders")
    sample = read_history("days", "replaced", unit="engine", end="end", data=log)
    assert (sample.n_units, sample.n_failures) == (120, 206)
    assert_allclose(sample.by_unit(sample.at_risk), log.groupby("engine", sort=False)["days"].max())


def test_times_may_be_one_number():
    assert list(read_times(3)) == [3]
    with pytest.raises(ValueError, match="horizon must be one or more numbers"):
        read_times("soon", "horizon")
