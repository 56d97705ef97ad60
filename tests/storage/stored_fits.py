"""Small fits to simulated data, of every kind, and the answers that they give.

To write the files of the format's current version, from the checkout's root:

    python tests/storage/stored_fits.py

Never do so for a version that has been released: its files stand for those that users hold.
"""

import datetime as dt
import json
import shutil
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from unittest import mock
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import stats

from compound_survival import CompoundFitter, Refusal, families, methods
from compound_survival.storage import versions
from compound_survival.storage.records import RECORDS

NAMES = ["a", "b", "c"]
AS_OF = pd.Timestamp("2024-12-31")
DAYS = pd.date_range("2024-03-30", periods=3)


def _objects(*values):
    return pd.Index(values, dtype=object, tupleize_cols=False)


def _arrow(values, kind):
    return pd.Index(pd.arrays.ArrowExtensionArray(pa.array(values).cast(kind)))


LABELS = {
    "text": _objects("=1+1", "naïve 電\0x", ""),
    "integers": pd.Index([2**62 + 1, -3, 0]),
    "unsigned": pd.Index([2**64 - 1, 1, 2], dtype="uint64"),
    "huge integers": _objects(10**30, 10**30 + 1, 1),
    "floats": pd.Index([0.1, np.inf, -2.5], dtype="float32"),
    "booleans": pd.Index([True, False]),
    "mixed": _objects(1, "1", 2.5, False, np.inf, np.int8(7), np.str_("x"), b"\xff"),
    "numbers": _objects(Decimal("1.10"), Fraction(1, 3), UUID(int=5), frozenset("ab")),
    "tuples": _objects(("a", 1), ("a", (2, None)), ("b", 1)),
    "multi-index": pd.MultiIndex.from_arrays([["x", "x", "y"], DAYS], names=["site", None]),
    "range": pd.RangeIndex(10, 4, -2),
    "timestamps": DAYS.as_unit("s"),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "zoneinfo": DAYS.tz_localize(ZoneInfo("America/New_York")),
    "utc": DAYS.tz_localize("UTC"),
    "offset": DAYS.tz_localize("+05:30"),
    "timedeltas": pd.timedelta_range("1h", periods=3, freq="90min"),
    "periods": pd.period_range("2024Q1", periods=3, freq="Q-MAR"),
    "intervals": pd.interval_range(0, 3, closed="left"),
    "dated intervals": pd.interval_range(DAYS[0].tz_localize("UTC"), periods=3),
    "dates": _objects(*DAYS.date),
    "times": _objects(
        dt.time(8, 30),
        dt.timedelta(1, 2, 3),
        dt.datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Paris"), fold=1),
        pd.Timestamp("2024-01-01 00:00:00.000000001", tz="Asia/Tokyo"),
        pd.Timedelta(5),
        pd.Period("2024-01", "M"),
        pd.Interval(0.5, 1),
    ),
    "categories": pd.CategoricalIndex(NAMES, ["c", "unused", "b", "a"], ordered=True),
    "bins": pd.CategoricalIndex(pd.cut([1, 5, 9], 3)),
    "Int16": pd.Index([3, 1, 2], dtype="Int16"),
    "Float64": pd.Index([0.5, 1, 2], dtype="Float64"),
    "boolean": pd.Index([True, False], dtype="boolean"),
    "string": pd.Index(NAMES, dtype="string[python]"),
    "arrow-backed string": pd.Index(NAMES, dtype="string[pyarrow]"),
    "arrow string": _arrow(NAMES, pa.large_string()),
    "arrow integers": _arrow([2**62 + 1, 1, 2], pa.int64()),
    "arrow booleans": _arrow([True, False], pa.bool_()),
    "arrow dates": _arrow(DAYS.date, pa.date32()),
    "arrow timestamps": _arrow(DAYS, pa.timestamp("ms", "Asia/Tokyo")),
    "arrow durations": _arrow([1, 2, 3], pa.duration("s")),
    "arrow decimals": _arrow([Decimal("1.5"), Decimal("2.25")], pa.decimal128(9, 2)),
    "arrow dictionary": _arrow(NAMES, pa.dictionary(pa.int8(), pa.string())),
}


def fleet(seed=0, size=96):
    rng, unit = np.random.default_rng(seed), np.arange(size) % 8
    load = rng.uniform(1, 3, size)
    life = rng.weibull(1.5, size) / rng.gamma(4, 0.25, 8)[unit] / np.sqrt(load)
    end = rng.uniform(0.3, 1.5, size)
    columns = {
        "age": np.minimum(life, end),
        "failed": life < end,
        "state": np.where(life < end, "broken", "running"),
        "batch": [f"batch {seed}-{k}" for k in unit],
        "load": load,
        "site": rng.choice(["north", "south", "west"], size),
        "line": unit % 2,
        "end": 2.0 + unit / 8,
        "count": rng.poisson(rng.gamma(3, 1, size)),
        "reading": rng.normal(size=size),
    }
    inspected = np.floor(columns["age"] * 4) / 4
    columns["sound"] = np.where(life < end, inspected, end)
    columns["found"] = np.where(life < end, inspected + 0.25, np.inf)
    columns["cause"] = np.where(life < end, rng.choice(["seal", "bearing"], size), None)
    columns["start"] = AS_OF - pd.to_timedelta(np.ceil(100 * end), "D")
    columns["stop"] = (AS_OF - pd.to_timedelta(np.floor(100 * (end - life)), "D")).where(life < end)
    return pd.DataFrame(columns)


FORMULA = "scale(load) + C(site, Treatment('south')) + I(reading > reading.mean())"
AGES = {"durations": "age", "event_observed": "failed"}
UNITS = AGES | {"unit": "batch"}
COUNTS = {"durations": "count"}
CENSORING = stats.uniform(0, scale=2)
MONTHS = pd.period_range("2024-01", periods=3, freq="M")
CHART = pd.DataFrame([[2, 5, 7], [None, 1, 6], [None, None, 3]], MONTHS, MONTHS)
BOUNDED = {"bounds": (0.05, 8.0)}

KINDS = {
    "default": (CompoundFitter(label="Pumps", alpha=0.1), "fit", UNITS),
    "covariates": (
        CompoundFitter("weibull", "gamma"),
        "fit",
        UNITS | {"formula": FORMULA, "strata": "line"},
    ),
    "groups": (
        CompoundFitter("exponential", "gamma"),
        "fit",
        UNITS | {"groups": "site", "event_observed": "state", "failure_value": "broken"},
    ),
    "modes": (CompoundFitter("exponential", "gamma"), "fit", UNITS | {"mode": "cause"}),
    "inspections": (
        CompoundFitter("weibull", "pooled"),
        "fit_interval_censoring",
        {"lower_bound": "sound", "upper_bound": "found", "unit": "batch", "mode": "cause"},
    ),
    "dates": (
        CompoundFitter("weibull", "pooled"),
        "fit_dates",
        {"start": "start", "end": "stop", "as_of": AS_OF, "unit": "batch", "usage": "load"},
    ),
    "warranty": (
        CompoundFitter("weibull", "pooled"),
        "fit_warranty",
        {"chart": CHART, "shipped": 200, "max_age": 6},
    ),
    "lognormal": (CompoundFitter("lognormal", "npmle"), "fit", UNITS),
    "totals": (
        CompoundFitter(method="gamma"),
        "fit_counts",
        {"events": "count", "exposure": "end", "unit": "batch"},
    ),
    "repairs": (
        CompoundFitter("weibull", "pooled"),
        "fit_history",
        {"ages": "age", "unit": "batch", "end": "end"},
    ),
    "sequence": (
        CompoundFitter("exponential", "gamma"),
        "fit_sequence",
        UNITS | {"formula": "scale(load)", "refit_growth": 3},
    ),
    "product-limit": (CompoundFitter(families.Weibull(1.5), "product-limit"), "fit", AGES),
    "kernel-ratio": (CompoundFitter("exponential", "kernel-ratio", **BOUNDED), "fit", AGES),
    "known censoring": (
        CompoundFitter("rayleigh", methods.DividedDifference(CENSORING), **BOUNDED),
        "fit",
        AGES,
    ),
    "robbins": (CompoundFitter("poisson", "robbins"), "fit", COUNTS),
    "joint": (
        CompoundFitter("poisson-normal", methods.JointNPMLE(1.0)),
        "fit",
        COUNTS | {"nuisance": "reading"},
    ),
    "count test": (CompoundFitter("poisson", methods.FoxTest(3.0)), "fit", COUNTS),
    "window test": (
        CompoundFitter("exponential", methods.FoxTest(1.0)),
        "fit",
        {"durations": "age"},
    ),
    "fox-uniform": (CompoundFitter("uniform", "fox-uniform"), "fit", {"durations": "age"}),
    "fox-shift": (CompoundFitter("uniform-shift", "fox-shift"), "fit", {"durations": "load"}),
    "fox-gamma": (
        CompoundFitter(families.GammaLocation(2.0), "fox-gamma"),
        "fit",
        {"durations": "load"},
    ),
}
"""Each kind of fit: its settings, its way in and its arguments."""
_PREDICT = {"fit_counts": "predict_counts", "fit_history": "predict_history"}
_FIT_ONLY = ("formula", "refit_growth", "failure_value")


def fitted(kind):
    fitter, way_in, arguments = KINDS[kind]
    table = {} if way_in == "fit_warranty" else {"data": fleet()}
    return getattr(fitter, way_in)(**table, **arguments)


def predicted(kind, fit):
    """The estimates of new units."""
    _, way_in, arguments = KINDS[kind]
    if way_in == "fit_interval_censoring":
        arguments = UNITS | {"mode": "cause"}
    if way_in in ("fit_dates", "fit_warranty"):
        arguments = AGES
    arguments = {name: value for name, value in arguments.items() if name not in _FIT_ONLY}
    return getattr(fit, _PREDICT.get(way_in, "predict"))(data=fleet(1, 16), **arguments)


def answers(kind, fit):
    """The main tables that a fit gives, as JSON. One that it refuses is left out."""
    questions = {
        "estimates": lambda: fit.estimates_,
        "new units": lambda: predicted(kind, fit),
        "coefficients": lambda: fit.coefficients_,
        "survival": lambda: fit.survival_function_at_times([0.2, 1.0]),
        "forecast": lambda: fit.forecast([0.1, 0.5]),
    }
    tables = {}
    for name, ask in questions.items():
        try:
            table = pd.DataFrame(ask()).head(12).astype(float)
        except Refusal:
            continue
        tables[name] = {"index": list(map(str, table.index)), "columns": table.to_dict("list")}
    return tables


def labelled():
    """A fit that holds labels of every type."""
    label = (LABELS, pd.NA, pd.NaT)
    return CompoundFitter("uniform", "fox-uniform", label=label).fit([1.0, 2.0, 4.0])


def fields():
    return {name: sorted(record.fields) for name, record in RECORDS.items()}


def folder(version):
    return Path(__file__).parent / f"version-{version}"


def _one_line_each(mapping):
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in mapping.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def write_files():
    home = folder(versions.current())
    # A table of draws for unseen groups would be most of the folder's size.
    with mock.patch("compound_survival.inference.scenarios._UNSEEN_GROUPS", 8):
        fits = {kind: fitted(kind) for kind in KINDS}
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    for kind, fit in (fits | {"labels": labelled()}).items():
        fit.save(home / f"{kind.replace(' ', '-')}.zip")
    given = {kind: answers(kind, fit) for kind, fit in fits.items()}
    (home / "answers.json").write_text(_one_line_each(given))
    (home / "fields.json").write_text(_one_line_each(fields()))


if __name__ == "__main__":
    write_files()
