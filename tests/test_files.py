import errno
import os
from contextlib import ExitStack

import pytest

from compound_survival.files import replacing


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old.txt").write_text("old")
    return path


def write(*paths, error=None):
    with ExitStack() as stack:
        for path in paths:
            stack.enter_context(replacing(path)).write(b"new")
        if error:
            raise error


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "Full"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_whole(old, error):
    with pytest.raises(type(error)):
        write(old, error=error)
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_an_error_names_the_file_at_fault_and_spares_the_others(old):
    with pytest.raises(FileNotFoundError) as caught:
        write(old, missing := old.parent / "missing" / "new.txt")
    assert caught.value.filename == str(missing)
    assert old.read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="Links and modes are POSIX's.")
def test_links_and_permissions_are_kept(old):
    old.chmod(0o600)
    (link := old.with_name("link.txt")).symlink_to(old)
    write(link)
    assert (link.is_symlink(), old.read_text(), old.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.skipif(os.name != "posix", reason="Named pipes are POSIX's.")
def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert (reader.read(), pipe.is_fifo()) == (b"new", True)
