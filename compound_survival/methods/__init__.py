"""Rules that turn a sample and a family into estimates or decisions."""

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
from compound_survival.names import by_name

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
    """The method that a name stands for."""
    if isinstance(method, Method):
        return method
    chosen: Method = by_name(method, "method", "methods", map(globals().get, __all__))
    return chosen
