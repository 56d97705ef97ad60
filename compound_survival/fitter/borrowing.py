"""Give the fitter signatures and docstrings that are written elsewhere."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from compound_survival.results import Results

_HIDDEN = ("negative", "fitted")  # The fitter supplies these itself.


class Fitter(Protocol):
    """What holds results."""

    @property
    def results_(self) -> Results:
        """The latest results."""


P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Fitter)


def call(function: Callable[Concatenate[Results, P], T]) -> Callable[Concatenate[Fitter, P], T]:
    """A function of results, as a method of the fitter that holds them."""

    @wraps(function)
    def forward(self: Fitter, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return function(self.results_, *args, **kwargs)

    # help() and pickle then find it where users do.
    forward.__module__, forward.__qualname__ = __package__, f"CompoundFitter.{function.__name__}"
    _sign(forward, list(inspect.signature(function).parameters.values())[1:])
    return forward


class Attribute(Protocol[T]):  # type: ignore[misc]
    """A property, as type checkers must be told of it."""

    @overload
    def __get__(self, fitter: None, owner: type) -> property: ...
    @overload
    def __get__(self, fitter: Fitter, owner: type) -> T: ...


def attribute(read: Callable[[Results], T] | property) -> Attribute[T]:
    """A property of results, as one of the fitter. mypy sees a property as its getter."""
    assert isinstance(read, property)
    assert read.fget is not None
    return property(call(read.fget))


def arguments_of(
    reader: Callable[P, object],
) -> Callable[[Callable[..., F]], Callable[Concatenate[F, P], F]]:
    """Give a method a reader's arguments before its own. It receives them all, by name."""
    theirs = [p for p in inspect.signature(reader).parameters.values() if p.name not in _HIDDEN]

    def decorate(fit: Callable[..., F]) -> Callable[Concatenate[F, P], F]:
        @wraps(fit)
        def bound(self: F, /, *args: P.args, **kwargs: P.kwargs) -> F:
            given = signature.bind(self, *args, **kwargs)
            given.apply_defaults()
            return fit(**given.arguments)

        own = [p for p in inspect.signature(fit).parameters.values() if p.kind is p.KEYWORD_ONLY]
        signature = _sign(bound, theirs + own)
        return bound

    return decorate


def _sign(function: Any, parameters: list[inspect.Parameter]) -> inspect.Signature:
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signature = inspect.signature(function).replace(parameters=[first, *parameters])
    function.__signature__ = signature
    return signature
