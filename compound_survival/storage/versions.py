"""The format's versions, and the way from each to the next."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Contents(NamedTuple):
    """What a file holds: the JSON document, and the arrays that it names by position."""

    document: dict[str, Any]
    arrays: list[np.ndarray]


MIGRATIONS: list[Callable[[Contents], None]] = []
"""The first turns the contents of version 1 into those of version 2 in place, and so on."""


def current() -> int:
    """The version that this release writes, and the latest that it reads."""
    return len(MIGRATIONS) + 1


def migrate(contents: Contents, version: int) -> None:
    """Bring the contents of a file up to the current version."""
    for migration in MIGRATIONS[version - 1 :]:
        migration(contents)
