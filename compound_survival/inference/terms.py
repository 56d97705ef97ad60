"""A sample as plain terms of a likelihood: censoring, weights and entry, written once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from compound_survival.arrays import OFF_EDGE, TINY, Floats, Ints, compact, one_of_each, sum_by
from compound_survival.families import Family
from compound_survival.inference import tuning
from compound_survival.sample import Sample
from compound_survival.sample.modes import Imputed

_TERM_FIELDS = "time events lower upper copies covariates stratum groups"


@dataclass(frozen=True, eq=False)
class Terms:
    """Lifetimes followed from birth, each counted `copies` times in its owner's likelihood.

    A term survives to `time`, and has `events` failures between `lower` and `upper`. Conditioning
    on entry divides by the chance of surviving to it. Where entry opens a window, that is a
    censored term with negative copies. Where it selects the unit, the division comes after θ is
    integrated out, so the term goes to a further owner of negative weight.

    Attributes
    ----------
    owner
        Each term's owner, or None where each term is its own.
    weights
        Each owner's weight.
    units
        Each unit's owner. Many single rows that are all but equal share one.
    parents
        For each owner, a unit that it stands for or conditions.
    """

    time: Floats
    events: Floats
    lower: Floats
    upper: Floats
    copies: Floats
    covariates: Floats | None
    stratum: Ints | None
    groups: Ints | None
    owner: Ints | None
    weights: Floats
    units: Ints
    parents: Ints
    recurrent: bool
    discount: Floats | float

    @classmethod
    def of(
        cls, sample: Sample, family: Family, until: float = np.inf, discount: Floats | float = 1.0
    ) -> Self:
        """The terms of a sample, censored at an age, with each row counted at some `discount`."""
        lower = upper = time = sample.time
        if sample.lower is not None and sample.upper is not None:
            lower, upper = sample.lower, sample.upper
            time = time if sample.recurrent else lower
        events, units = sample.events, np.arange(sample.n_units)
        if until < upper.max():
            events = events * (upper <= until)
            time = np.minimum(time, until)
        terms = cls(
            time=time,
            events=events,
            lower=lower,
            upper=upper,
            copies=sample.copies * discount,
            covariates=sample.covariates,
            stratum=sample.stratum,
            groups=sample.groups,
            owner=sample.unit,
            weights=sample.unit_weights,
            units=units,
            parents=units,
            recurrent=sample.recurrent,
            discount=discount,
        )
        if sample.entry is not None:
            late = np.flatnonzero(family.negative | (sample.entry > 0))
            terms = terms.entered(sample, late, np.minimum(sample.entry[late], until))
        if isinstance(sample, Imputed) and sample.imputed.shape[1] > 1:
            terms = terms.imputing(sample.imputed, sample.shares, until)
        plain = terms.owner is None and sample.design is None and not sample.levels
        if plain and len(time) > tuning.MERGE_ABOVE and not (family.negative or family.discrete):
            return terms.merged() if family.smooth else terms
        return terms

    def take(self, rows: Ints) -> Self:
        """Some terms' own values. Their owners are left to the caller."""
        columns = {name: getattr(self, name) for name in _TERM_FIELDS.split()}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})

    def entered(self, sample: Sample, late: Ints, entry: Floats) -> Self:
        """The terms, conditioned on some rows' ages at entry."""
        size = len(sample)
        terms = self.take(np.append(np.arange(size), late))
        owners, signs, entered = sample.unit_codes[late], -np.ones(len(late)), late[:0]
        if sample.selected:
            first = ~sample.continuing[late]
            entered, divisor = np.unique(owners[first], return_inverse=True)
            owners[first], signs[first] = sample.n_units + divisor, 1.0
        terms.time[size:] = terms.lower[size:] = terms.upper[size:] = entry
        terms.events[size:] = 0.0
        terms.copies[size:] *= signs
        alone = self.owner is None and sample.selected
        return replace(
            terms,
            owner=None if alone else np.append(sample.unit_codes, owners),
            weights=np.append(self.weights, -self.weights[entered]),
            parents=np.append(self.parents, entered),
        )

    def imputing(self, ends: Floats, shares: Floats, until: float) -> Self:
        """The terms, with each of the leading ones shared among its different upper ends."""
        rows, size = np.flatnonzero(np.ptp(ends, axis=1)), len(self.time)
        picks = np.append(np.delete(np.arange(size), rows), rows.repeat(ends.shape[1]))
        terms, new = self.take(picks), slice(size - len(rows), None)
        failed, ages = terms.events[new] > 0, ends[rows].ravel()
        terms.copies[new] *= shares[rows].ravel()
        terms.upper[new], terms.lower[new] = ages, np.where(failed, terms.lower[new], ages)
        terms.time[new] = np.minimum(terms.lower[new], until)
        return replace(terms, owner=self.owners[picks])

    def merged(self) -> Self:
        """Terms that are each their own owner, with those of all but equal age made one."""
        logs = np.log(np.maximum(self.upper, 1e-12 * self.upper.max()) / self.upper.max())
        keys = [2 * self.events + (self.weights < 0), np.floor(logs / tuning.MERGE_STEP + OFF_EDGE)]
        if self.lower is not self.upper:
            keys.append(np.rint(self.lower / np.maximum(self.upper, TINY) / tuning.MERGE_STEP))
        code, count = compact(*keys)
        share, example = np.abs(self.weights) + 1e-12, one_of_each(code, count)
        total = sum_by(code, share, count)
        time = lower = upper = sum_by(code, share * self.time, count) / total
        if self.lower is not self.upper:
            lower, upper = (
                sum_by(code, share * v, count) / total for v in (self.lower, self.upper)
            )
        return replace(
            self.take(example),
            time=time,
            lower=lower,
            upper=upper,
            weights=sum_by(code, self.weights, count),
            units=code[: len(self.units)],
            parents=self.parents[example],
        )

    @property
    def owners(self) -> Ints:
        """Each term's owner."""
        return np.arange(len(self.time)) if self.owner is None else self.owner

    @cached_property
    def row_exposure(self) -> Floats:
        """The mean exposure of each owner's rows of totals."""
        rows = self.total(np.ones(len(self.time)) / self.discount)
        return self.total(self.time / self.discount) / np.maximum(rows, 1.0)

    def total(self, values: Floats) -> Floats:
        """Sum a quantity over each owner's terms, with their copies."""
        if self.owner is None:
            return self.copies * values
        return sum_by(self.owner, self.copies * values, len(self.weights))
