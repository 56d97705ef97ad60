"""What the user asked for, checked as far as is possible without the file."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, TypeAlias

import click

from compound_survival.errors import Refusal

MAX_BYTES = 1_000_000_000
MAX_ROWS = 50_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")

Kind: TypeAlias = Literal[
    "lifetimes", "counts", "history", "intervals", "dates", "warranty", "stored"
]

# The option that says what the file holds, with the data options that may go with it.
_ITEMS = "mode entry strata in_service"
_LIFETIMES = f"{_ITEMS} item entry_type weights weight_type"
_EVENTS = "event all_failed failure_value rounding"
_CHART = "start end failures as_of entry shipped_at by_age gather mode strata"
_LAYOUTS: dict[str, tuple[Kind, str]] = {
    "stored": ("stored", "age weights"),
    "shipped": ("warranty", _CHART),
    "lower": ("intervals", f"upper {_LIFETIMES}"),
    "age": ("history", f"failures end rounding {_ITEMS}"),
    "repair_date": ("dates", f"start failures end as_of rounding {_ITEMS}"),
    "start": ("dates", f"end as_of duration {_LIFETIMES} {_EVENTS}"),
    "duration": ("lifetimes", f"{_LIFETIMES} {_EVENTS}"),
    "failures": ("counts", "exposure weights weight_type"),
}
_NEEDS = {"age": "unit", "repair_date": "unit start", "start": "end", "lower": "upper"}
_OUTPUTS = {
    **dict.fromkeys(("output", "forecast", "life", "spares"), TABLE_SUFFIXES),
    "report": (".html", ".htm"),
    "save": (),
}


def is_number(text: str | None) -> bool:
    """Whether an option that may name a column or a file holds a number instead."""
    return re.fullmatch(r"\d*\.?\d+", text or "") is not None


def other_file(named: str) -> tuple[Path, str | None]:
    """The path and the sheet in FILE or FILE:SHEET."""
    path, _, sheet = named.rpartition(":")
    return (Path(path), sheet) if path and Path(path).is_file() else (Path(named), None)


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
    """The options of `fit` or, with a `stored` fit, of `forecast`, as `--help` describes them."""

    file: Path | None
    stored: Path | None = None
    duration: str | None = None
    event: str | None = None
    all_failed: bool = False
    failure_value: str | None = None
    start: str | None = None
    end: str | None = None
    as_of: str | None = None
    lower: str | None = None
    upper: str | None = None
    mode: str | None = None
    shipped: str | None = None
    shipped_at: str | None = None
    by_age: bool = False
    gather: str | None = None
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
    periods: int | None = None
    freq: str | None = None
    by: tuple[str, ...] = ()
    shipments: str | None = None
    cost: str | None = None
    after_failure: str | None = None
    max_age: str | None = None
    usage: str | None = None
    output: Path | None = None
    forecast: Path | None = None
    life: Path | None = None
    spares: Path | None = None
    service_level: float | None = None
    save: Path | None = None
    report: Path | None = None
    title: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    skip: tuple[tuple[int, int], ...] = ()
    where: tuple[tuple[str, bool, str], ...] = ()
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
            "inspections (--lower and --upper), counts (--failures and --exposure), a repair log "
            "(--age and --unit) or a warranty chart (--shipped)."
        )

    @property
    def kind(self) -> Kind:
        """The kind of data."""
        return _LAYOUTS[self.layout][0]

    @property
    def decimal_mark(self) -> str | None:
        """The one that the user named."""
        return {"point": ".", "comma": ","}.get(self.decimal or "")

    @property
    def flags(self) -> dict[str, str]:
        """The option that stands for each argument of the library, and for each of these fields."""
        renamed = {"durations": self.layout, "ages": self.layout, "event_observed": "event"}
        renamed |= {"events": "failures", "returns": "failures", "horizons": "horizon"}
        renamed |= {"lead_time": "horizon"}
        renamed |= {"lower_bound": "lower", "upper_bound": "upper"}
        renamed |= {"ship_period": "start", "return_period": "end"}
        renamed |= {"age": "duration"} if self.kind == "dates" else {}
        same = {field.name: field.name for field in fields(self)}
        flags = {argument: flag(name) for argument, name in (same | renamed).items()}
        return flags | {"chart": "The chart", "items": "The table of items"}

    def _check_layout(self) -> None:
        every = {name for lead, (_, rest) in _LAYOUTS.items() for name in (lead, *rest.split())}
        for name in sorted(every - {self.layout, *_LAYOUTS[self.layout][1].split()}):
            if getattr(self, name) not in (None, False):
                raise click.UsageError(f"{flag(name)} does not go with {flag(self.layout)}.")
        needs = {self.layout: _NEEDS.get(self.layout, "").split()}
        needs |= {"failure_value": ["event"], "weight_type": ["weights"], "shape": ["family"]}
        needs |= {"freq": ["periods"], "service_level": ["spares"]}
        if self.kind == "dates":
            needs |= {"periods": ["as_of"]}
        if self.stored:
            needs |= {name: ["file"] for name in ("age", "weights")}
        for name, others in needs.items():
            for other in others:
                if getattr(self, name) is not None and not getattr(self, other):
                    needed = "a table of items" if other == "file" else flag(other)
                    raise click.UsageError(f"{flag(name)} needs {needed}.")

    def _check_assumptions(self) -> None:
        """No default can stand in for these: a wrong one changes every result."""
        if self.event and self.all_failed:
            raise click.UsageError("--all-failed does not go with --event.")
        if self.layout == "duration" and not (self.event or self.all_failed or self.mode):
            raise click.UsageError(
                "Say which rows failed: pass --event with its column, or --all-failed if no item "
                "was still running."
            )
        if self.horizon and self.periods:
            raise click.UsageError("--horizon does not go with --periods.")
        if self.spares and not (self.horizon or self.periods):
            raise click.UsageError("--spares needs the lead time, as --horizon or --periods.")
        if self.kind == "counts" and self.horizon and not self.usage:
            raise click.UsageError(
                "Totals do not show how much is running now: pass --usage with a column of items "
                "in service, or --usage 1 if each row is one item that runs all the time."
            )

    def _check_outputs(self) -> None:
        others = [other_file(named)[0] for named in (self.shipped, self.shipments) if named]
        inputs = [path for path in (self.file, self.stored, *others) if path and path.exists()]
        written: dict[Path, str] = {}
        for name, suffixes in _OUTPUTS.items():
            path: Path | None = getattr(self, name)
            if path is None:
                continue
            if path.exists() and any(map(path.samefile, inputs)):
                raise click.UsageError(f"{flag(name)} is the input file; choose another name.")
            if (other := written.setdefault(path.resolve(), name)) != name:
                raise click.UsageError(f"{flag(name)} and {flag(other)} name the same file.")
            if suffixes and path.suffix.lower() not in suffixes:
                raise click.UsageError(f"{flag(name)} must end in {' or '.join(suffixes)}.")
            if not path.resolve().parent.is_dir():
                raise click.UsageError(f"The folder {str(path.parent)!r} does not exist.")
