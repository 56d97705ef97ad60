"""The one parser of formulas.

formulaic expands the terms. Its names are not used: it misses the columns inside ``scale()``,
cuts names at a dot, and confuses a column with a function of the same name.
"""

import ast
import builtins
import keyword
import math
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import ASTNode, Token
from formulaic.transforms import TRANSFORMS

from compound_survival.errors import Refusal

MAX_TERMS = 200
MAX_PRODUCTS = 20_000
"""Products of terms that formulaic forms in about a second, before it drops the repeated ones."""

_BASES = {"poly", "bs", "cr", "cs", "cc", "hashed"}
_NUMERIC = {*TRANSFORMS, "offset", "sqrt", "log1p"} - {"C", "I", "hashed", "Treatment"}
_STATEFUL = {name for name, f in TRANSFORMS.items() if hasattr(f, "__is_stateful_transform__")}
_TEXT_OR_QUOTED_NAME = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")


@dataclass(frozen=True)
class Factor:
    """One expression of a formula, such as ``log(load)``. A term is a product of factors.

    Attributes
    ----------
    code
        The expression in Python, in the names that `variables.evaluate` supplies.
    """

    label: str
    code: str
    is_offset: bool


class ParsedFormula:
    """A formula's terms, and the columns that they read.

    The table's `columns` settle what a name such as ``amb.temp`` means.

    Attributes
    ----------
    terms
        The factors of each term. There is no intercept, since the baseline is one.
    columns, categorical
        The columns, in order of appearance, and those of them that ``C()`` marks. One that the
        table lacks is listed as the formula spells it.
    """

    def __init__(self, formula: Any, columns: Iterable[Hashable]) -> None:
        self.columns: list[Hashable] = []
        self.categorical: list[Hashable] = []
        names = {str(name): name for name in columns}
        # Python's parser respells some letters: to it, the micro sign is a Greek mu.
        self._available = {normalize("NFKC", text): name for text, name in names.items()} | names
        self._quoted: dict[str, str] = {}
        try:
            terms = _expand(formula, self._unquote)
            factors = dict.fromkeys(f for term in terms for f in term.factors)
            parsed = {factor: self._factor(factor) for factor in factors}
        except (FormulaicError, SyntaxError, RecursionError) as error:
            raise unusable(self._requote(str(error))) from None
        self.terms = [tuple(parsed[f] for f in term.factors) for term in terms]
        if any(len(term) > 1 and factor.is_offset for term in self.terms for factor in term):
            raise Refusal("has an offset in an interaction", "add it on its own", "formula")

    def _unquote(self, match: re.Match[str]) -> str:
        """Put a plain name in the place of a back-quoted one."""
        if (name := match[2]) is None:
            return match[0]
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f" {name} "
        aliases = {name: alias for alias, name in self._quoted.items()}
        alias = aliases.get(name, f"_quoted{len(aliases)}_")
        self._quoted[alias] = name
        return f" {alias} "

    def _requote(self, text: str) -> str:
        return re.sub(r"_quoted\d+_", lambda m: f"`{self._quoted.get(m[0], m[0])}`", text)

    def _factor(self, factor: Any) -> Factor:
        text = factor.expr
        if factor.eval_method.value == "lookup":
            return Factor(self._quoted.get(text, text), ast.unparse(self.column(text)), False)
        tree = ast.parse(text, mode="eval").body
        is_offset = isinstance(tree, ast.Call) and _function(tree) == "offset"
        code = ast.unparse(_Rewriter(self, tree).visit(tree))
        return Factor(self._requote(text), code, is_offset)

    def has(self, name: str) -> bool:
        """Whether a name in the formula is one of the table's columns."""
        return name in self._available

    def column(self, name: str, *, categorical: bool = False) -> ast.expr:
        """Note that a column is read, and give the code that reads it."""
        name = self._quoted.get(name, name)
        label = self._available.get(name, name)
        if label not in self.columns:
            self.columns.append(label)
        if categorical and label not in self.categorical:
            self.categorical.append(label)
        return _call("_column", ast.Constant(self.columns.index(label)))


def unusable(cause: str) -> Refusal:
    """The refusal of a formula, for a cause that a library gave."""
    return Refusal(f"cannot be used: {cause.partition(chr(10))[0].rstrip('.')}", argument="formula")


def check_term_count(count: int) -> None:
    """Refuse a formula that has at least this many terms, if that is too many."""
    if count > MAX_TERMS:
        problem = f"has {count:,} terms or more, and the limit is {MAX_TERMS}"
        raise Refusal(problem, "use fewer levels or interactions", "formula")


def _not_a_list() -> Refusal:
    return Refusal('is text that lists covariates, as "load + site", with no "~"', "", "formula")


def _expand(formula: Any, unquote: Any) -> list[Any]:
    """The terms, but for the intercept."""
    if isinstance(formula, str):
        formula = _TEXT_OR_QUOTED_NAME.sub(unquote, formula)
        # formulaic runs parts of a left-hand side as it parses them, and parsing must run nothing.
        if any("~" in t.token and t.kind is not Token.Kind.PYTHON for t in tokenize(formula)):
            raise _not_a_list()
        if _products(DefaultFormulaParser().get_ast(formula)) > MAX_PRODUCTS:
            raise Refusal("expands to too many terms", "use fewer interactions", "formula")
        formula = Formula(formula)
    if not isinstance(formula, SimpleFormula):
        raise _not_a_list()
    terms = [term for term in formula if term.degree]
    check_term_count(len(terms))
    return terms


def _products(node: Any) -> int:
    """A bound on the terms that are formed as a formula is expanded."""
    if not isinstance(node, ASTNode):
        return 1
    sizes, symbol = [_products(argument) for argument in node.args], node.operator.symbol
    if symbol in ("**", "^") and (power := str(node.args[1])).isdigit():
        return min(int(max(sizes[0], 2) ** min(int(power), 64)), MAX_PRODUCTS + 1)
    return {"*": math.prod(sizes) + sum(sizes), ":": math.prod(sizes)}.get(symbol, sum(sizes))


class _Rewriter(ast.NodeTransformer):
    """Tells columns from functions, and routes values through the helpers of `variables`."""

    def __init__(self, formula: ParsedFormula, tree: ast.expr) -> None:
        self.formula, self.tree = formula, tree
        self.bound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | {
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }

    def visit_Name(self, node: ast.Name) -> ast.expr:
        provided = node.id in TRANSFORMS or hasattr(builtins, node.id)
        if node.id in self.bound or (provided and not self.formula.has(node.id)):
            return node
        return self.formula.column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if self.formula.has(name := ast.unparse(node)):
            return self.formula.column(name)
        return node if name.startswith(("np.", "contr.")) else self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        left, right = (self._operand(side, node.op) for side in (node.left, node.right))
        return ast.BinOp(left, node.op, right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return ast.UnaryOp(node.op, self._operand(node.operand, node.op))

    def _operand(self, node: ast.expr, operator: ast.AST) -> ast.expr:
        logical = isinstance(operator, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert)
        return self._through("_logical" if logical else "_plain", self.visit(node))

    def _through(self, helper: str, *arguments: ast.expr) -> ast.expr:
        """A helper's call on the last argument, unless a lambda or a loop would hide the helper."""
        return arguments[-1] if self.bound else _call(helper, *arguments)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function, first = _function(node), next(iter(node.args), None)
        if function == "Q" and isinstance(first, ast.Constant):
            return self.formula.column(str(first.value))
        if function == "offset" and node is not self.tree:
            raise Refusal("has an offset inside another term", "add it on its own", "formula")
        if function in _BASES:
            sizes = [k.value for k in node.keywords if k.arg in ("df", "degree", "levels")]
            for size in [*node.args[1:2], *sizes]:
                if isinstance(size, ast.Constant) and isinstance(size.value, int):
                    check_term_count(size.value)
        if function is None:
            self.generic_visit(node)
        else:
            name = ast.unparse(first) if first else ""
            if (isinstance(first, ast.Name) or self.formula.has(name)) and name not in self.bound:
                node.args[0] = self.formula.column(name, categorical=function == "C")
            elif first is not None:
                node.args[0] = self.visit(first)
            if not (function == "C" and node.args[1:] and ast.unparse(node.args[1]) in TRANSFORMS):
                node.args[1:] = map(self.visit, node.args[1:])
            node.keywords = [self.visit(argument) for argument in node.keywords]
        if node.args and ast.unparse(node.func).removeprefix("np.") in _NUMERIC:
            node.args[0] = self._through("_number", node.args[0])
        if function in _STATEFUL:
            node.keywords.append(ast.keyword("_state", _call("_learnt", _place(node))))
        return self._as_fitted(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        return self._as_fitted(node)

    def _as_fitted(self, node: ast.expr) -> ast.expr:
        return node if node is self.tree else self._through("_as_fitted", _place(node), node)


def _place(node: ast.expr) -> ast.Constant:
    return ast.Constant(f"{node.col_offset}-{node.end_col_offset}")


def _function(call: ast.Call) -> str | None:
    return call.func.id if isinstance(call.func, ast.Name) else None


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function), list(arguments), [])
