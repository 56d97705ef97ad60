"""The rules of R. J. Fox's 1968 thesis, for uncensored data. Equation numbers are the thesis's."""

from compound_survival.methods.fox.gamma import FoxGamma
from compound_survival.methods.fox.joint import JointNPMLE
from compound_survival.methods.fox.levy import levy_distance
from compound_survival.methods.fox.robbins import Robbins
from compound_survival.methods.fox.shift import FoxShift
from compound_survival.methods.fox.threshold import FoxTest
from compound_survival.methods.fox.uniform import FoxUniform

__all__ = [
    "FoxGamma",
    "FoxShift",
    "FoxTest",
    "FoxUniform",
    "JointNPMLE",
    "Robbins",
    "levy_distance",
]
