"""What the user asked of `fit`, checked as far as is possible without the file."""

from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Literal, TypeAlias

import click

from compound_survival.errors import Refusal

MAX_BYTES = 1_000_000_000
MAX_ROWS = 50_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")

Kind: TypeAlias = Literal["lifetimes", "counts", "history"]

# The option that says what the file holds, with the data options that may go with it.
_LIFETIMES = "event all_failed failure_value item entry entry_type weights weight_type strata"
_LAYOUTS: dict[str, tuple[Kind, str]] = {
    "duration": ("lifetimes", f"in_service rounding {_LIFETIMES}"),
    "age": ("history", "failures end entry rounding strata in_service"),
    "repair_date": ("history", "start failures end as_of entry rounding strata in_service"),
    "start": ("lifetimes", f"end as_of in_service rounding {_LIFETIMES}"),
    "failures": ("counts", "exposure usage weights weight_type"),
}
_NEEDS = {"age": ("unit",), "repair_date": ("unit", "start"), "start": ("end",)}


def flag(name: str) -> str:
    """An option as it is typed."""
    return "--" + name.replace("_", "-")


def check_size(size: int) -> None:
    """Refuse a file, or what it unpacks to, before it fills the memory."""
    if size > MAX_BYTES:
        problem = f"The file holds more than the limit of {MAX_BYTES / 1e9:g} GB"
        raise Refusal(problem, "keep only the columns in use, or fit it from Python")


@dataclass(frozen=True)
class Options:
    """The options of `fit`, as `compound-survival fit --help` describes them."""

    file: Path
    duration: str | None = None
    event: str | None = None
    all_failed: bool = False
    failure_value: str | None = None
    start: str | None = None
    end: str | None = None
    as_of: datetime | None = None
    failures: str | None = None
    exposure: str | None = None
    age: str | None = None
    repair_date: str | None = None
    unit: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    item: str | None = None
    entry: str | None = None
    entry_type: str | None = None
    rounding: str | None = None
    weights: str | None = None
    weight_type: str | None = None
    formula: str | None = None
    strata: str | None = None
    in_service: str | None = None
    time_unit: str | None = None
    family: str | None = None
    shape: float | None = None
    method: str = "auto"
    reference_age: float | None = None
    alpha: float = 0.05
    horizon: str | None = None
    after_failure: str | None = None
    max_age: str | None = None
    usage: str | None = None
    output: Path | None = None
    report: Path | None = None
    title: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    skip: tuple[tuple[int, int], ...] = ()
    keep_totals: bool = False

    def __post_init__(self) -> None:
        self._check_layout()
        self._check_assumptions()
        self._check_outputs()

    @property
    def layout(self) -> str:
        """The option that says what the file holds."""
        for name in _LAYOUTS:
            if getattr(self, name):
                return name
        raise click.UsageError(
            "Say what the file holds: lifetimes (--duration and --event, or --start and --end), "
            "counts (--failures and --exposure) or a repair log (--age and --unit)."
        )

    @property
    def kind(self) -> Kind:
        """The kind of data."""
        return _LAYOUTS[self.layout][0]

    @property
    def flags(self) -> dict[str, str]:
        """The option that stands for each argument of the library, and for each of these fields."""
        renamed = {"durations": self.layout, "ages": self.layout, "event_observed": "event"}
        renamed |= {"events": "failures", "horizons": "horizon"}
        same = {field.name: field.name for field in fields(self)}
        return {argument: flag(name) for argument, name in (same | renamed).items()}

    def _check_layout(self) -> None:
        every = {name for lead, (_, rest) in _LAYOUTS.items() for name in (lead, *rest.split())}
        for name in sorted(every - {self.layout, *_LAYOUTS[self.layout][1].split()}):
            if getattr(self, name) not in (None, False):
                raise click.UsageError(f"{flag(name)} does not go with {flag(self.layout)}.")
        needs = {self.layout: _NEEDS.get(self.layout, ())}
        needs |= {"failure_value": ("event",), "weight_type": ("weights",), "shape": ("family",)}
        for name, others in needs.items():
            for other in others:
                if getattr(self, name) is not None and not getattr(self, other):
                    raise click.UsageError(f"{flag(name)} needs {flag(other)}.")

    def _check_assumptions(self) -> None:
        """No default can stand in for these: a wrong one changes every result."""
        if self.event and self.all_failed:
            raise click.UsageError("--all-failed does not go with --event.")
        if self.duration and not (self.event or self.all_failed):
            raise click.UsageError(
                "Say which rows failed: pass --event with its column, or --all-failed if no item "
                "was still running."
            )
        if self.kind == "counts" and self.horizon and not self.usage:
            raise click.UsageError(
                "Totals do not show how much is running now: pass --usage with a column of items "
                "in service, or --usage 1 if each row is one item that runs all the time."
            )

    def _check_outputs(self) -> None:
        for name, suffixes in (("output", TABLE_SUFFIXES), ("report", (".html", ".htm"))):
            path: Path | None = getattr(self, name)
            if path is None:
                continue
            if path.exists() and path.samefile(self.file):
                raise click.UsageError(f"{flag(name)} is the input file; choose another name.")
            if path.suffix.lower() not in suffixes:
                raise click.UsageError(f"{flag(name)} must end in {' or '.join(suffixes)}.")
            if not path.resolve().parent.is_dir():
                raise click.UsageError(f"The folder {str(path.parent)!r} does not exist.")
