"""Rules that turn a sample and a family into estimates or decisions."""

import re

from compound_survival.methods.auto import Auto
from compound_survival.methods.base import Method, Rule
from compound_survival.methods.fox import (
    FoxGamma,
    FoxShift,
    FoxTest,
    FoxUniform,
    JointNPMLE,
    Robbins,
)
from compound_survival.methods.kernel_ratio import KernelRatio
from compound_survival.methods.known_censoring import DividedDifference, KnownCensoringKernel
from compound_survival.methods.local import ProductLimit
from compound_survival.methods.npmle import NPMLE
from compound_survival.methods.parametric import GammaFrailty, Pooled

__all__ = [
    "NPMLE",
    "Auto",
    "DividedDifference",
    "FoxGamma",
    "FoxShift",
    "FoxTest",
    "FoxUniform",
    "GammaFrailty",
    "JointNPMLE",
    "KernelRatio",
    "KnownCensoringKernel",
    "Method",
    "Pooled",
    "ProductLimit",
    "Robbins",
    "Rule",
]


def resolve(method: str | Method) -> Method:
    """The method that a name stands for. Case, hyphens and spaces do not matter."""
    if isinstance(method, Method):
        return method
    classes = [globals()[name] for name in __all__]
    named = {kind.name: kind for kind in classes if issubclass(kind, Method) and kind is not Method}
    for name, kind in named.items():
        if re.sub(r"[\W_]", "", name) == re.sub(r"[\W_]", "", str(method)).lower():
            try:
                chosen: Method = kind()
            except TypeError:
                raise ValueError(
                    f"method={name!r} needs settings; pass methods.{kind.__name__}(...)."
                ) from None
            return chosen
    raise ValueError(
        f"method={method!r} is unknown; use an object from methods, or one of {', '.join(named)}."
    )
