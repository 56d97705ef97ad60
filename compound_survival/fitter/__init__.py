"""The public object. It wires the layers and holds no numerics."""

from compound_survival.fitter.compound import CompoundFitter, load

__all__ = ["CompoundFitter", "load"]
