"""Gogate's chapter 4: estimates that never look ahead, from any method."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.families import Exponential, Family, HazardFamily
from compound_survival.methods.base import Bounds, Method, Rule
from compound_survival.methods.separately import predict_separately
from compound_survival.sample import Sample
from compound_survival.sample.covariates import RedundantTermsError
from compound_survival.sample.rounding import read_rounding
from compound_survival.sample.stream import Stream

MAX_REFITS = 20_000
# With this many units and a failure, a method's refusal is a mistake to report, not a slow start.
_ENOUGH_UNITS = 10


class Fit(Protocol):
    """A rule and the rows that it was fitted to."""

    @property
    def data(self) -> Sample:
        """The rows, as they were given."""

    @property
    def sample(self) -> Sample:
        """The rows, as the rule read them."""

    @property
    def rule(self) -> Rule:
        """The rule."""

    def table(self, data: Sample, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        """The table of estimates for some units, from the rule's columns."""


F = TypeVar("F", bound=Fit)


def schedule(n_rows: int, growth: float) -> Ints:
    """The stages at which the rule is refitted: 1, then m + max(1, ⌊growth·m⌋) after m."""
    stages = [1]
    while (following := stages[-1] + max(1, int(growth * stages[-1]))) <= n_rows:
        stages.append(following)
    return np.array(stages)


@dataclass(frozen=True, eq=False)
class Stage:
    """The fit to the first `size` rows, or the reason why there is none yet."""

    size: int = 0
    fit: Fit | None = None
    refusal: str = ""


@dataclass(frozen=True, eq=False)
class Sequence(Generic[F]):
    """Each unit's estimate, made at its latest row from the last stage up to that row.

    Attributes
    ----------
    fit
        Fits the method to a sample.
    done, table
        How many rows have been dealt with, and the estimates, indexed by the units' positions.
    stage
        The latest stage, which later rows use until the next one is due.
    """

    fit: Callable[[Sample], F]
    family: Family
    method: Method
    bounds: Bounds
    reference_age: float | None
    alpha: float
    growth: float
    stream: Stream
    done: int = 0
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    stage: Stage = Stage()

    def caught_up(self) -> Self:
        """The sequence with the estimates that the stream's new rows call for."""
        if self.stream.revised:
            stream = replace(self.stream, revised=False)
            return replace(
                self, stream=stream, done=0, table=pd.DataFrame(), stage=Stage()
            ).caught_up()
        whole, done = self.stream.sample, self.done
        prepared = self.family.prepare(whole) if whole.time.any() else whole
        latest = np.zeros(whole.n_units, dtype=int)
        np.maximum.at(latest, whole.unit_codes, np.arange(1, len(whole) + 1))
        stages = schedule(len(whole), self.growth)
        units = np.flatnonzero(latest > done)
        sizes = stages[np.searchsorted(stages, latest[units], "right") - 1]
        if (count := len(np.unique(sizes))) > MAX_REFITS:
            raise Refusal(
                f"These rows need {count:,} refits, and the limit for one call is {MAX_REFITS:,}",
                "raise $refit_growth",
            )
        stage, parts = self.stage, []
        for size, due in pd.Series(units).groupby(sizes):
            stage = stage if stage.size == size else self._fit_stage(size)
            if stage.fit is not None:
                parts += self._estimate(stage.fit, due.to_numpy(), latest)
        if stage.fit is not None:
            self.method.check(prepared, stage.fit.rule.family)
        left = np.setdiff1d(units, np.concatenate([units[:0], *(part.index for part in parts)]))
        if len(left):
            rough = self._stand_in(whole)[latest[left] - 1]
            parts.append(pd.DataFrame({"estimate": rough, "fitted_rows": 0}, left))
        parts.append(self.table[latest[: len(self.table)] <= done])
        table = pd.concat([part for part in parts if len(part)]).sort_index()
        return replace(self, done=len(whole), table=table, stage=stage)

    def fit_all(self) -> F:
        """The ordinary fit to all the rows so far."""
        return self.fit(self.stream.head(len(self.stream)))

    def _fit_stage(self, size: int) -> Stage:
        try:
            return Stage(size, self.fit(self.stream.head(size)))
        except Refusal as error:
            if isinstance(error, RedundantTermsError) or _is_thin(self.stream.sample, size):
                return Stage(size, refusal=str(error))
            raise

    def _estimate(self, fit: Fit, units: Ints, latest: Ints) -> list[pd.DataFrame]:
        """The estimates of the units that fall to a stage, but for those that it cannot read."""
        size, rule, tables = len(fit.data), fit.rule, []
        # The stage's own last row is in the fit, as in the thesis, where stage j has n = j.
        if len(own := units[latest[units] == size]):
            tables.append(fit.table(fit.data, rule.columns(self.alpha)).iloc[own].set_axis(own))
        if len(later := units[latest[units] > size]):
            sample, later = self._new_units(later, fit.sample)
            if len(later):
                columns = predict_separately(rule, sample, self.alpha)
                tables.append(fit.table(sample, columns).set_axis(later))
        notes = dict[str, float]()
        if isinstance(rule.family, HazardFamily) and not isinstance(rule.family, Exponential):
            notes["reference_age"] = rule.family.age
        # A decision stays true or false beside the stand-ins' blanks.
        tables = [t.astype(dict.fromkeys(t.select_dtypes(bool), "boolean")) for t in tables]
        return [table.assign(**notes, fitted_rows=size) for table in tables]

    def _new_units(self, units: Ints, fitted: Sample) -> tuple[Sample, Ints]:
        """The units' rows in a stage's terms, but for units with no data or a new level."""
        stream, size, design = self.stream, len(fitted), fitted.design
        whole = stream.sample.in_levels(fitted.levels)
        units = units[whole.by_unit(1.0)[units] > 0]
        rows = np.flatnonzero(np.isin(whole.unit_codes, units))
        if design is not None:
            unreadable = whole.unit_codes[rows[~design.covers(stream.columns(rows))]]
            rows = rows[~np.isin(whole.unit_codes[rows], unreadable)]
        # Where a failure at age zero moves to must depend on the stage's rows alone.
        known = replace(whole, weights=whole.weights * (np.arange(len(whole)) < size))
        time = whole.time if fitted.step else self.family.prepare(known).time
        # A unit's weight in the fleet has no bearing on its own estimate, and may be zero.
        sample = replace(whole, time=time, weights=whole.copies, weight_type="count").select(rows)
        if sample.entry is not None and not (self.family.negative or sample.entry.any()):
            sample = replace(sample, entry=None, selected=False)
        if design is not None and len(rows):
            covariates, stratum = design.apply(stream.columns(rows))
            sample = replace(sample, covariates=covariates, stratum=stratum, design=design)
        sample = read_rounding(sample, like=fitted) if fitted.step and len(rows) else sample
        return sample, np.unique(whole.unit_codes[rows])

    def _stand_in(self, sample: Sample) -> Floats:
        """After each row, a rough parameter for all the rows so far. NaN until time has passed."""
        family, weights, time = self.family, sample.weights, sample.time
        with np.errstate(divide="ignore", invalid="ignore"):
            if isinstance(family, HazardFamily):
                age = self.reference_age or family.reference_age
                family = family.adapted(sample, age) if age and not family.n_free else Exponential()
                entry = np.zeros(len(time)) if sample.entry is None else sample.entry
                exposure = np.cumsum(weights * (family.statistic(time) - family.statistic(entry)))
                size = np.cumsum(weights) / np.cumsum(weights > 0)
                half = size / 2 if sample.weight_type == "sampling" else 0.5
                rough = (np.cumsum(weights * sample.events) + half) / exposure
            else:
                mean = np.cumsum(weights * time) / np.cumsum(weights)
                informative = family.negative or family.discrete or mean > 0
                rough = np.where(informative, family.guess(mean), np.nan)
        rough = np.where(np.isfinite(rough), rough, np.mean(self.bounds or np.nan))
        return rough if self.bounds is None else np.clip(rough, *self.bounds)


def _is_thin(whole: Sample, size: int) -> bool:
    """Whether the first rows may be too few, or too alike, for a method."""
    sample = whole.take(np.flatnonzero(whole.weights[:size]))
    units = len(sample) if sample.unit is None else len(np.unique(sample.unit))
    if units < _ENOUGH_UNITS or len(np.unique(sample.time)) < 2:
        return True
    stratum = np.zeros(len(sample), dtype=int) if sample.stratum is None else sample.stratum
    return not np.bincount(stratum, sample.events).all()
