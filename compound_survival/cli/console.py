"""Text and progress on the terminal."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

WIDTH = 88
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def show(text: str, *, err: bool = False) -> None:
    """Print text that may hold a file's labels, whatever the terminal can show."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    text = _CONTROL.sub("?", text).encode(encoding, "backslashreplace").decode(encoding)
    click.echo(text, err=err)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that names the step under way, shown with a clock on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn("line"), "{task.description}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("Starting", total=None)
        yield lambda step: display.update(task, description=step, refresh=True)
