"""Stored formulas keep what they learnt, and run nothing but listed functions."""

import re
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from storage.stored_fits import UNITS, fleet

from compound_survival import CompoundFitter, Refusal, load
from compound_survival.sample import safety
from compound_survival.storage import archive


def rows(seed=0):
    table = fleet(seed)
    days = pd.to_timedelta(np.arange(len(table)) * 37 % 900, "D")
    return table.assign(
        built=pd.Timestamp("2020", tz="Europe/Paris") + days,
        stored=days,
        grade=pd.cut(table["reading"], [-9, 0, 9]),
        **{"load kN": table["load"] ** 2, "open": table["line"]},
    )


def fitted(formula, way_in="fit", **options):
    fit = getattr(CompoundFitter("exponential", "pooled"), way_in)
    return fit(data=rows(), formula=formula, **UNITS, **options)


def predicted(fit):
    return fit.predict(data=rows(1)[3:9], **UNITS)


@pytest.mark.parametrize(
    "formula",
    [
        "scale(load) * site + center(reading) + standardize(count) + offset(log(end))",
        "poly(count, 2) + bs(reading, df=4) + cr(`load kN`, df=2, constraints='center')",
        "C(site, contr.helmert) + C(line, Treatment(line.max())) + grade",
        "C(site, Sum, levels=['west', 'north', 'south']) + np.sqrt(Q('load kN'))",
        "I(load - load.mean()) + I(reading > np.quantile(reading, [0.2, 0.7])[1])",
        "C(built.dt.year) + stored + I(built > built.median())",
        "C(site.str[:1]) + np.where((load > 2) & ~(line == 1), load, 0) + open",
        "C(site.map({'north': 'a', 'south': 'b', 'west': 'b'})) + I(load - load.iloc[0])",
        """scale(site.isin(['west', 'a "quoted" site'])) + hashed(count, levels=3)""",
    ],
)
def test_a_formula_reads_new_rows_as_it_did(formula, tmp_path):
    fit = fitted(formula)
    fit.save(tmp_path / "fit.zip")
    loaded = load(tmp_path / "fit.zip")
    assert_frame_equal(predicted(loaded), predicted(fit), check_exact=True)
    assert_frame_equal(loaded.coefficients_, fit.coefficients_, check_exact=True)


@pytest.mark.parametrize("way_in", ["fit", "fit_sequence"])
@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("I([v > 2 for v in load])", "a loop"),
        ("load.map(lambda v: v * v)", "a lambda"),
        ("load.transform('sqrt')", r"\.transform"),
        ("np.linalg.outer(load, [1])", r"np\.linalg"),
        ("I(load * eval('2'))", "eval"),
        ("I(load if True else 0)", "IfExp"),
    ],
)
def test_other_python_is_refused_by_name(formula, cause, way_in, tmp_path):
    options = {"refit_growth": 50} if way_in == "fit_sequence" else {}
    fit = fitted(formula, way_in, **options)
    with pytest.raises(Refusal, match=f"formula has the term .* cannot use .*{cause}.*a column"):
        fit.save(tmp_path / "fit.zip")
    assert not list(tmp_path.iterdir())


def test_a_formula_object_is_stored_too(tmp_path):
    fit = fitted(formulaic.Formula("scale(load)"))
    fit.save(tmp_path / "fit.zip")
    assert_frame_equal(predicted(load(tmp_path / "fit.zip")), predicted(fit))


def edited(fit, path, kind, edit):
    """A well-formed file, in which some records were changed."""
    fit.save(path)
    contents = archive.read(path)
    for node in contents.document["objects"]:
        if node["type"] == kind:
            edit(node)
    archive.write(path, contents)
    return path


TOUCH = "open('ran', 'w')"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "code",
    [
        TOUCH,
        f"scale(_column(0), center={TOUCH})",
        "__import__('pathlib').Path('ran').touch()",
        "_column(0).to_csv('ran')",
        "_column(0).agg('to_csv', 0, 'ran')",
        "_column(0).values.tofile('ran')",
        "np.save('ran', 1)",
        "[np][0].max(1)",
        "scale.__globals__",
        "f'{_column(0)}'",
        "(C := 1)",
        "import os",
    ],
)
def test_other_python_in_a_file_is_refused(code, folder):
    path = edited(fitted("load"), folder / "fit.zip", "factor", lambda f: f.update(code=code))
    with pytest.raises(Refusal, match="damaged"):
        load(path)


def test_text_in_a_formula_stays_text(folder):
    text = f'"] or {TOUCH} or ["'
    code = f"scale(_column(0) + len({text!r}))"
    path = edited(fitted("load"), folder / "fit.zip", "factor", lambda f: f.update(code=code))
    assert np.isfinite(predicted(load(path))["estimate"]).all()


@pytest.mark.parametrize(
    "change",
    [
        {"formula": f"I(load + {TOUCH})"},
        {"formula": f"scale({TOUCH}) ~ load"},
        {"given": {"type": "dict", "items": [["formula", f"I({TOUCH})"]]}},
    ],
)
def test_other_python_in_a_stored_sequence_is_refused(change, folder):
    fit = fitted("load", "fit_sequence", refit_growth=50)
    with pytest.raises(Refusal, match="damaged"):
        load(edited(fit, folder / "fit.zip", "stream", lambda stream: stream.update(change)))


def test_the_manual_lists_all_that_is_allowed():
    page = (Path(__file__).parents[2] / "docs/file-format.md").read_text("utf-8")
    lists = safety._NAMES, safety._NUMPY, safety._CONTRASTS, safety._ATTRIBUTES
    allowed = {name for name in " ".join(lists).split() if not name.startswith("_")}
    assert allowed <= set(re.findall(r"\w+", page.split("## Formulas")[1].split("##")[0]))
