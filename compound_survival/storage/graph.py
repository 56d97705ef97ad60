"""Objects as JSON and arrays, by a table of the records that may be stored."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from compound_survival.errors import Refusal
from compound_survival.families import Family
from compound_survival.methods import Method
from compound_survival.storage.versions import Contents

_JSON = {type(None), bool, int, str}
_SAMPLED = 64  # Evenly spaced values, which tell most arrays apart without reading them.


@dataclass(frozen=True)
class Record:
    """How one kind of object is taken apart, and put together again.

    Attributes
    ----------
    fields
        Each field's name in a file, and the function that reads it off an object.
    build
        Makes an object from the fields, in their order.
    check
        Refuses an object, both before it is saved and once it is built.
    subclasses
        Whether it serves those of `kind` too, which then lose whatever they add.
    inline
        Whether an object is written wherever it occurs, rather than once and referred to.
    """

    kind: type
    fields: dict[str, Callable[[Any], Any]]
    build: Callable[..., Any]
    check: Callable[[Any], None] = lambda _: None
    subclasses: bool = False
    inline: bool = False


def record(kind: Any, arguments: str | None = None, **options: Any) -> Record:
    """The record of a class that keeps its arguments, by default a dataclass's or named tuple's."""
    if arguments is not None:
        names = arguments.split()
    elif dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if field.init]
    else:
        names = kind._fields

    def build(*values: Any) -> Any:
        return kind(**dict(zip(names, values, strict=True)))

    return Record(kind, _getters(names), build, **options)


def state(kind: type, attributes: str) -> Record:
    """The record of a class whose constructor fits something, and so is passed over."""
    names = attributes.split()

    def build(*values: Any) -> Any:
        built: Any = object.__new__(kind)
        vars(built).update(zip(names, values, strict=True))
        return built

    def check(value: Any) -> None:
        held = {k for k in vars(value) if not isinstance(getattr(kind, k, None), cached_property)}
        assert held == set(names), f"The record of {kind.__name__} must list {sorted(held)}"

    return Record(kind, _getters(names), build, check)


def _getters(names: list[str]) -> dict[str, Callable[[Any], Any]]:
    return {name.lstrip("_"): attrgetter(name) for name in names}


def flatten(roots: dict[str, Any], records: Mapping[str, Record]) -> Contents:
    """Some objects, and all that they hold."""
    writer = _Writer(records)
    document = {name: writer.write(value) for name, value in roots.items()}
    return Contents({"roots": document, "objects": writer.objects}, writer.arrays)


class _Writer:
    def __init__(self, records: Mapping[str, Record]) -> None:
        self.records = records
        self.names = {record.kind: name for name, record in records.items()}
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[np.ndarray] = []
        # An object is kept beside its reference, or a later one could take its id.
        self.written: dict[int, tuple[Any, dict[str, int]]] = {}
        self.alike: dict[object, list[int]] = defaultdict(list)

    def write(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return value if _JSON.issuperset(map(type, value)) else list(map(self.write, value))
        if id(value) in self.written:
            return self.written[id(value)][1]
        if kind is np.ndarray and value.dtype.kind in "biufcmMSU":
            node = {"type": "array", "file": self._file(value)}
        else:
            record = self.records[name := self._name(value)]
            record.check(value)
            node = {"type": name} | {k: self.write(get(value)) for k, get in record.fields.items()}
            if record.inline:
                return node
        self.written[id(value)] = value, {"ref": len(self.objects)}
        self.objects.append(node)
        return self.written[id(value)][1]

    def _name(self, value: Any) -> str:
        for kind in type(value).__mro__:
            name = self.names.get(kind)
            if name is not None and (kind is type(value) or self.records[name].subclasses):
                return name
        raise unstorable(value)

    def _file(self, array: np.ndarray) -> int:
        """The position of an array's file, which equal arrays share."""
        # The order in memory is kept, since the round-off in sums and products depends on it.
        array = array if array.flags.forc else array.copy("K")
        array = array if array.flags.forc else array.copy()
        flat = array.ravel("K")
        sampled = flat[:: len(flat) // _SAMPLED + 1].tobytes()
        alike = self.alike[array.dtype, array.shape, array.flags.c_contiguous, sampled]
        for position in alike:
            if np.array_equal(self.arrays[position].ravel("K").view(np.uint8), flat.view(np.uint8)):
                return position
        alike.append(len(self.arrays))
        self.arrays.append(array)
        return alike[-1]


def unstorable(value: Any) -> Exception:
    """The error for an object that has no record."""
    name = type(value).__name__
    if type(value).__module__.startswith("compound_survival."):
        return TypeError(f"{name} needs a line in storage/records.py")
    if isinstance(value, Family | Method):
        role = "family" if isinstance(value, Family) else "method"
        problem = f"is your own class, {name}, and a stored fit holds no code"
        return Refusal(problem, "fit again with one of the package's", role)
    if callable(value):
        name = getattr(value, "__name__", name)
        problem = f"The fit uses your own function, {name}, and a stored fit holds no code"
        return Refusal(problem, "give a number in its place, and fit again")
    problem = f"The fit has labels or settings of the type {name}, which cannot be stored"
    return Refusal(problem, "turn them into text or numbers, and fit again")


def rebuild(contents: Contents, records: Mapping[str, Record]) -> dict[str, Any]:
    """The objects that were flattened. Nothing but the table's records is ever built."""
    objects: list[Any] = []

    def read(node: Any) -> Any:
        if type(node) is list:
            return list(map(read, node)) if {list, dict} & set(map(type, node)) else node
        if type(node) is not dict:
            return node
        if "ref" in node:
            return objects[node["ref"]]
        if (name := node["type"]) == "array":
            return contents.arrays[node["file"]].view()
        if (record := records.get(name)) is None:
            raise Refusal(f"{name!r} is not a known record")
        if node.keys() != {"type", *record.fields}:
            raise Refusal(f"a {name!r} record has the wrong fields")
        record.check(value := record.build(*(read(node[field]) for field in record.fields)))
        return value

    for node in contents.document["objects"]:
        objects.append(read(node))
    return {name: read(node) for name, node in contents.document["roots"].items()}
