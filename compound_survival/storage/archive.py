"""The zip archive: a header, a JSON document and NumPy arrays."""

import json
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from compound_survival import __version__
from compound_survival.errors import Refusal
from compound_survival.files import replacing
from compound_survival.storage import versions
from compound_survival.storage.versions import Contents

FORMAT = "compound-survival fit"
HEADER, DOCUMENT = "header.json", "fit.json"
MOST_GROWTH = 2**30
"""The bytes that a file may unpack to, beyond its own size. Past them nothing is compressed."""
_SMALL = 2**20  # Bytes that take no time to compress. Large arrays would double the time to save.
_TRIAL, _WORTHWHILE = 2**14, 0.1  # Those are compressed if so many bytes shrink to this share.
_NPY_HEADER = 256  # Bytes, at most.


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    """Replace a file with an archive. Equal contents give equal bytes."""
    document = json.dumps(contents.document, allow_nan=False, separators=(",", ":")).encode()
    members = {DOCUMENT: document} | {_name(i): a for i, a in enumerate(contents.arrays)}
    with replacing(path) as file, ZipFile(file, "w") as archive:
        room = MOST_GROWTH
        for name, value in members.items():
            size = len(value) if isinstance(value, bytes) else value.nbytes + _NPY_HEADER
            compress = size <= room and (size < _SMALL or _shrinks(value))
            room -= size * compress
            _add(archive, name, value, compress)
        header = {"format": FORMAT, "version": versions.current(), "release": __version__}
        header_text = json.dumps(header | {"checksums": _checksums(archive)}, indent=1)
        _add(archive, HEADER, header_text.encode(), compress=False)


def _add(archive: ZipFile, name: str, value: bytes | np.ndarray, compress: bool) -> None:
    archive.compression, archive.compresslevel = ZIP_DEFLATED if compress else ZIP_STORED, 1
    with archive.open(name, "w", force_zip64=True) as member:
        if isinstance(value, bytes):
            member.write(value)
        else:
            npy.write_array(member, value, version=(1, 0), allow_pickle=False)


def _shrinks(value: bytes | np.ndarray) -> bool:
    if isinstance(value, bytes):
        return True
    trial = value.ravel("K")[value.size // 2 :][: _TRIAL // value.itemsize].tobytes()
    return len(zlib.compress(trial, 1)) < _WORTHWHILE * len(trial)


def read(path: str | os.PathLike[str]) -> Contents:
    """An archive's contents, brought up to the current version."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise _foreign(path)
        with reporting_damage(path):
            archive = ZipFile(file)
        members = archive.infolist()
        if HEADER not in archive.namelist():
            raise _foreign(path)
        if sum(m.file_size for m in members) > os.fstat(file.fileno()).st_size + MOST_GROWTH:
            problem = f"would unpack to over {MOST_GROWTH / 2**30:g} GiB more than its own size"
            raise Refusal(f"{_quoted(path)} {problem}, which no stored fit does")
        with reporting_damage(path):
            header = _read_json(archive, HEADER)
        version = _version(path, header)
        with reporting_damage(path):
            found, wanted = _checksums(archive), header["checksums"]
            if changed := {name for name, _ in found.items() ^ wanted.items()}:
                raise Refusal(f"{min(changed)} is not as it was saved")
            arrays = [_read_array(archive, _name(i)) for i in range(len(wanted) - 1)]
            contents = Contents(_read_json(archive, DOCUMENT), arrays)
            versions.migrate(contents, version)
    return contents


def _version(path: str | os.PathLike[str], header: Any) -> int:
    match header:
        case {"format": name, "version": int(version)} if name == FORMAT and version > 0:
            if version > versions.current():
                raise Refusal(
                    f"{_quoted(path)} was saved by a later release, in version {version} of the "
                    f"format, and release {__version__} reads up to version {versions.current()}",
                    "upgrade compound-survival",
                )
            return version
    raise _foreign(path)


def _open(archive: ZipFile, member: ZipInfo) -> IO[bytes]:
    # zipfile holds only these two to the size that a member declares.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise Refusal(f"{member.filename} is compressed in an unknown way")
    return archive.open(member)


def _read_json(archive: ZipFile, name: str) -> Any:
    with _open(archive, member := archive.getinfo(name)) as text:
        return json.loads(text.read(member.file_size))


def _read_array(archive: ZipFile, name: str) -> np.ndarray:
    with _open(archive, member := archive.getinfo(name)) as file:
        # NumPy sets memory aside on the header's word.
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)
        if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise Refusal(f"{name} is not an array of the size that it states")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


@contextmanager
def reporting_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report any error in a block as damage to a file, whose bytes can raise all kinds."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, Refusal):
            cause = f"{error.argument or ''} {error.problem}".lstrip()
        problem = f"{_quoted(path)} is damaged or incomplete ({cause})"
        raise Refusal(problem, "copy it again, or save the fit again") from error


def _foreign(path: str | os.PathLike[str]) -> Refusal:
    return Refusal(f"{_quoted(path)} is not a stored fit", "give a file that save wrote")


def _quoted(path: str | os.PathLike[str]) -> str:
    return f'"{os.fspath(path)}"'


def _name(position: int) -> str:
    return f"arrays/{position}.npy"


def _checksums(archive: ZipFile) -> dict[str, int]:
    members = archive.infolist()
    return {m.filename: m.CRC for m in members if m.filename != HEADER and not m.is_dir()}
