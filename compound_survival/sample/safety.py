"""Which of a formula's factors only compute, and so may come from a file."""

import ast

import numpy as np

from compound_survival.errors import Refusal
from compound_survival.sample.formula import Factor

# Nothing here may reach a file, or look an attribute up by its name, as pandas' `agg` does.
_NAMES = """
    C I offset log log2 log10 exp exp2 exp10 center scale standardize poly bs cr cs cc hashed lag
    Treatment Sum Helmert Diff Poly abs round min max sum len pow bool int float str
    _as_fitted _column _learnt _logical _number _plain
"""
_NUMPY = """
    pi e inf nan array asarray where select clip round digitize interp isin sum mean median std var
    min max quantile percentile float32 float64 int32 int64 datetime64 timedelta64
"""
_CONTRASTS = "treatment SAS sum helmert diff poly custom"
_ATTRIBUTES = """
    abs round clip where mask between isin map replace astype rank iloc values
    sum mean median mode std var min max quantile cat codes
    dt year quarter month day hour dayofweek weekday dayofyear days total_seconds
    str lower upper strip len startswith endswith contains split slice
"""
_MODULES = {
    "np": {*_NUMPY.split(), *(k for k, value in vars(np).items() if isinstance(value, np.ufunc))},
    "contr": set(_CONTRASTS.split()),
}
_SYNTAX = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Call, ast.keyword, ast.Subscript, ast.Slice),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.Load),
)
_WORDS = {ast.Lambda: "a lambda"} | dict.fromkeys(
    (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a loop"
)


def require_safe(factor: Factor) -> None:
    """Refuse a factor that uses any syntax, function or attribute that is not listed here."""
    if (used := _unlisted(ast.parse(factor.code, mode="eval").body)) is not None:
        raise Refusal(
            f"has the term {factor.label}, and a stored fit cannot use {used}",
            "put that term's value in a column, and fit again",
            "formula",
        )


def _unlisted(node: ast.AST) -> str | None:
    """The first thing in an expression that is not listed, in words."""
    match node:
        case ast.Name(name):
            return None if name in _NAMES.split() else name
        case ast.Attribute(ast.Name(module), name):
            return None if name in _MODULES.get(module, ()) else f"{module}.{name}"
        case ast.Attribute(value, name):
            return _unlisted(value) or (None if name in _ATTRIBUTES.split() else f".{name}")
    if not isinstance(node, _SYNTAX):
        return _WORDS.get(type(node), f"Python's {type(node).__name__} syntax")
    return next(filter(None, map(_unlisted, ast.iter_child_nodes(node))), None)
