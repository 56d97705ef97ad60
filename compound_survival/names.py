"""Families and methods by name."""

import re
from collections.abc import Iterable
from typing import Any

from compound_survival.errors import Refusal


def by_name(wanted: object, role: str, package: str, classes: Iterable[Any]) -> Any:
    """The default instance of the class of a name. Case, hyphens and spaces do not matter."""
    named = {kind.name: kind for kind in classes if getattr(kind, "name", "custom") != "custom"}
    for name, kind in named.items():
        if _plain(name) == _plain(str(wanted)):
            try:
                return kind()
            except TypeError:
                raise Refusal(
                    f"{name!r} needs settings", f"pass {package}.{kind.__name__}(...)", role
                ) from None
    raise Refusal(
        f"{wanted!r} is unknown",
        f"use an object from {package}, or one of {', '.join(named)}",
        role,
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
