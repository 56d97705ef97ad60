"""Files of every version open, and give the answers that they gave when they were saved."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal
from storage import stored_fits
from storage.stored_fits import LABELS, fleet, folder

from compound_survival import load
from compound_survival.storage import archive, versions
from compound_survival.storage.records import RECORDS

VERSIONS = range(1, versions.current() + 1)


def kept(version, name):
    return json.loads((folder(version) / f"{name}.json").read_text())


def opened(version, kind):
    return load(folder(version) / f"{kind.replace(' ', '-')}.zip")


def test_the_records_are_those_of_the_current_version():
    assert stored_fits.fields() == kept(versions.current(), "fields"), (
        "What a stored fit holds has changed. Raise the format's version by adding a migration to "
        "storage/versions.py, and then run tests/storage/stored_fits.py. See docs/file-format.md."
    )


@pytest.mark.parametrize(
    ("version", "kind"), [(v, k) for v in VERSIONS for k in kept(v, "answers")]
)
def test_a_kept_file_gives_its_answers(version, kind):
    found = stored_fits.answers(kind, opened(version, kind))
    for question, wanted in kept(version, "answers")[kind].items():
        assert found[question]["index"] == wanted["index"]
        columns = {str(name): values for name, values in found[question]["columns"].items()}
        for name, values in wanted["columns"].items():
            # Platforms differ in their round-off, but estimates are read and not worked out.
            tolerance = 0 if question == "estimates" else 1e-6
            assert_allclose(columns[name], values, tolerance, err_msg=f"{question}: {name}")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_kept_file_has_its_labels(version):
    labels, *blanks = opened(version, "labels").label
    for name, found in labels.items():
        assert_index_equal(found, LABELS[name], exact=True)
    assert list(map(repr, blanks)) == [repr(pd.NA), repr(pd.NaT)]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_kept_sequence_goes_on(version):
    fit = opened(version, "sequence")
    before = fit.estimates_
    after = fit.update(data=fleet(1, 16).set_axis(range(100, 116))).estimates_
    assert len(after) == len(before) + 8
    assert_frame_equal(after[: len(before)], before)


def test_the_kept_files_hold_every_record():
    """So that no migration goes untested. Families and methods are only their few settings."""
    paths = folder(versions.current()).glob("*.zip")
    text = json.dumps([archive.read(path).document for path in paths])
    absent = [name for name in RECORDS if f'"type": "{name}"' not in text]
    assert [name for name in absent if not name.endswith((" family", " method"))] == []


def test_migrations_run_in_turn_from_the_version_of_the_file(tmp_path, monkeypatch):
    def appending(word):
        def migration(contents):
            for node in contents.document["objects"]:
                if node["type"] == "settings":
                    node["label"] = f"{node['label']} {word}"

        return migration

    fit = stored_fits.fitted("robbins")
    for name in "second", "third":
        fit.save(tmp_path / f"before {name}")
        monkeypatch.setattr(versions, "MIGRATIONS", [*versions.MIGRATIONS, appending(name)])
    fit.save(tmp_path / "latest")
    assert load(tmp_path / "before second").label == "None second third"
    assert load(tmp_path / "before third").label == "None third"
    assert load(tmp_path / "latest").label is None
