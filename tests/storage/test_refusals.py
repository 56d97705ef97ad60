"""What cannot be stored, and files that cannot be opened."""

import datetime as dt
import enum
import io
import json
import pickle
import zipfile
import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from storage import stored_fits

from compound_survival import CompoundFitter, Refusal, families, load, methods
from compound_survival.storage import archive, graph, versions
from compound_survival.storage.records import RECORDS

AGES = np.array([0.5, 1.0, 1.5, 2.5])


@pytest.fixture
def path(tmp_path):
    stored_fits.fitted("robbins").save(tmp_path / "fit.zip")
    return tmp_path / "fit.zip"


@dataclass(frozen=True)
class OwnWeibull(families.Weibull):
    pass


@dataclass(frozen=True)
class OwnPooled(methods.Pooled):
    pass


class OwnExponential(type(stats.expon)):
    pass


class OwnZone(dt.tzinfo):
    def utcoffset(self, moment):
        return moment and dt.timedelta(hours=moment.month)


Colour = enum.StrEnum("Colour", "red green blue grey")
CENSORED = methods.DividedDifference(OwnExponential(a=0, name="expon")())
LISTS = pd.Index([[1], [2], [3], [4]], dtype=pd.ArrowDtype(pa.list_(pa.int8())))


def pooled(index=None, **settings):
    return CompoundFitter("exponential", "pooled", **settings).fit(pd.Series(AGES, index))


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda: CompoundFitter(OwnWeibull(2), "pooled").fit(AGES), "family is .* OwnWeibull"),
        (lambda: CompoundFitter("exponential", OwnPooled()).fit(AGES), "method is .* OwnPooled"),
        (
            lambda: CompoundFitter("uniform", methods.FoxUniform(cap=np.sqrt)).fit(AGES),
            "your own function, sqrt",
        ),
        (
            lambda: CompoundFitter("exponential", CENSORED, bounds=(0.1, 9)).fit(AGES),
            "censoring is a OwnExponential",
        ),
        (lambda: pooled(list(Colour)), "labels .* type Colour"),
        (lambda: pooled(LISTS), "labels .* type ListType"),
        (lambda: pooled(label=np.longdouble(1)), "type longdouble"),
        (lambda: pooled(label=dt.datetime(2024, 1, 1, tzinfo=OwnZone())), "zone .*OwnZone"),
        (CompoundFitter, "no fit yet"),
    ],
)
def test_what_cannot_be_stored_is_named_and_the_old_file_stays(fit, cause, path):
    fit, before = fit(), path.read_bytes()
    with pytest.raises(Refusal, match=cause):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_would_not_open_is_not_written(path):
    zone, before = OwnZone(), path.read_bytes()
    zone.zone = "Nowhere/At_All"
    with pytest.raises(Refusal, match=r"could not be read back.*Nowhere"):
        pooled(label=dt.datetime(2024, 1, 1, tzinfo=zone)).save(path)
    assert path.read_bytes() == before


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(file, *_, **__):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(archive.npy, "write_array", full)
    with pytest.raises(OSError, match=r"No space.*fit\.zip"):
        pooled().save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_file_is_reported_as_one(tmp_path):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.zip")


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as written:
        for name, data in members.items():
            written.writestr(name, data)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"hours,failed\n1,0\n",
        pickle.dumps({"a": 1}),
        zipped({"arr_0.npy": npy(AGES)}),
        zipped({"header.json": "[]"}),
        zipped({"header.json": '{"format": "other", "version": 1}'}),
    ],
    ids=range(6),
)
def test_other_files_are_not_taken_for_fits(data, path):
    path.write_bytes(data)
    with pytest.raises(Refusal, match=r'fit\.zip" is not a stored fit'):
        load(path)


def test_a_file_cut_short_is_refused(path):
    data = path.read_bytes()
    for size in [*range(2, len(data), 97), len(data) - 1]:
        path.write_bytes(data[:size])
        with pytest.raises(Refusal, match="damaged or incomplete"):
            load(path)


def test_a_changed_bit_is_refused_or_changes_nothing(path):
    data, wanted, refused = path.read_bytes(), load(path).estimates_, 0
    places = range(0, len(data), 7)
    for place in places:
        changed = bytearray(data)
        changed[place] ^= 1 << place % 8
        path.write_bytes(changed)
        try:
            assert_frame_equal(load(path).estimates_, wanted, check_exact=True)
        except Refusal:
            refused += 1
    assert refused > len(places) / 2


def repack(path, changes=(), *, sealed=True, compression=zipfile.ZIP_DEFLATED, **header):
    """Write a sound zip with other members, of which None is left out."""
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()} | dict(changes)
    header = json.loads(members.pop("header.json")) | header
    members = {name: data for name, data in members.items() if data is not None}
    if sealed:
        header["checksums"] = {name: zlib.crc32(data) for name, data in members.items()}
    path.write_bytes(zipped(members | {"header.json": json.dumps(header)}, compression))


def test_a_file_that_was_zipped_again_opens(path):
    wanted = load(path).estimates_
    repack(path, {"arrays/": b""}, sealed=False)
    assert_frame_equal(load(path).estimates_, wanted)


@pytest.mark.parametrize("data", [None, npy(AGES)], ids=["missing", "replaced"])
def test_a_changed_member_is_named(data, path):
    repack(path, {"arrays/1.npy": data}, sealed=False)
    with pytest.raises(Refusal, match=r"arrays/1\.npy is not as it was saved"):
        load(path)


def test_a_later_version_asks_for_an_upgrade(path):
    later = versions.current() + 1
    repack(path, {"fit.json": b"anything"}, version=later)
    with pytest.raises(Refusal, match=f"later release, in version {later} .*upgrade"):
        load(path)


@pytest.mark.parametrize(
    "data",
    [npy(np.array([print])), npy(AGES).replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }")],
    ids=["pickled", "overstated"],
)
def test_only_plain_arrays_are_read(data, path):
    repack(path, {"arrays/0.npy": data})
    with pytest.raises(Refusal, match=r"arrays/0\.npy is not an array"):
        load(path)


def test_only_deflate_is_unpacked(path):
    repack(path, compression=zipfile.ZIP_BZIP2)
    with pytest.raises(Refusal, match="compressed in an unknown way"):
        load(path)


def test_a_file_cannot_unpack_past_the_limit_and_save_keeps_within_it(path, monkeypatch):
    fit = CompoundFitter("uniform", "fox-uniform").fit(np.arange(4000) % 3 + 1.0)
    fit.save(path)
    monkeypatch.setattr(archive, "MOST_GROWTH", 40_000)
    with pytest.raises(Refusal, match=r"would unpack to over .* GiB more than its own size"):
        load(path)
    fit.save(path)
    assert_frame_equal(load(path).estimates_, fit.estimates_)


MATRIX = {"type": "sparse matrix", "values": [1.0], "starts": [0, 1]}


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ({"type": "os.system", "command": "true"}, "'os.system' is not a known record"),
        ({"type": "dispersion", "batch": 1, "rows": 0, "__class__": 1}, "wrong fields"),
        ({"type": "dispersion", "batch": 1}, "wrong fields"),
        ({"type": "distribution", "name": "describe", "arguments": [], "keywords": 1}, "describe"),
        ({"type": "other zone", "name": "dateutil//etc/localtime"}, "ZoneInfo"),
        ({"type": "scalar", "dtype": "O", "item": 1}, "1 is not a O"),
        (MATRIX | {"columns": [5], "shape": {"type": "tuple", "items": [1, 1]}}, "indices"),
        ({"ref": 10**6}, "IndexError"),
        (None, "holds no results"),
    ],
)
def test_only_listed_records_are_built(node, cause, path):
    contents = archive.read(path)
    contents.document["roots"]["results"] = node
    archive.write(path, contents)
    with pytest.raises(Refusal, match=f"damaged.*{cause}"):
        load(path)


def test_a_class_of_ours_that_is_not_listed_in_full_is_a_bug():
    with pytest.raises(TypeError, match=r"Refusal needs a line in storage/records\.py"):
        graph.flatten({"value": Refusal("")}, RECORDS)
    rule = stored_fits.fitted("robbins").results_._fit.rule
    rule._added = 1
    with pytest.raises(AssertionError, match=r"must list .*_added"):
        graph.flatten({"value": rule}, RECORDS)
