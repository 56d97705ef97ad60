"""Each unit's own parameter from right-censored lifetimes, by compound estimation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compound_survival import families, methods, simulation
    from compound_survival.errors import Refusal
    from compound_survival.fitter import CompoundFitter, load
    from compound_survival.product_limit import DeleteOneKaplanMeierFitter

__all__ = [
    "CompoundFitter",
    "DeleteOneKaplanMeierFitter",
    "Refusal",
    "families",
    "load",
    "methods",
    "simulation",
]
__version__ = "0.2.0"

_HOMES = {
    "CompoundFitter": "fitter",
    "DeleteOneKaplanMeierFitter": "product_limit",
    "Refusal": "errors",
    "load": "fitter",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `compound-survival --help` needs no numerical library.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
