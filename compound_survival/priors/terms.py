"""A sample as plain terms of a likelihood: censoring, weights and entry, written once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from compound_survival.arrays import Floats, Ints, sum_by
from compound_survival.sample import Sample


@dataclass(frozen=True, eq=False)
class Terms:
    """Lifetimes followed from birth, each counted `copies` times in its owner's likelihood.

    Conditioning on entry divides by the chance of surviving to it. Where entry opens a window,
    that is a censored term with negative copies. Where it selects the unit, the division comes
    after θ is integrated out, so the term goes to a shadow unit of negative weight.

    Attributes
    ----------
    owner
        Each term's unit, or None where each term is its own. Shadows follow the real units.
    weights
        Each owner's weight.
    """

    time: Floats
    events: Floats
    copies: Floats
    owner: Ints | None
    weights: Floats
    n_units: int
    covariates: Floats | None
    stratum: Ints | None

    @classmethod
    def of(cls, sample: Sample, negative: bool) -> Self:
        """The terms of a sample. Entry at zero counts only if ages may be `negative`."""
        time, events, copies, owner = sample.time, sample.events, sample.copies, sample.unit
        weights, covariates, stratum = sample.unit_weights, sample.covariates, sample.stratum
        if sample.entry is not None:
            late = np.flatnonzero(negative | (sample.entry > 0))
            rows = np.append(np.arange(len(sample)), late)
            owners, signs = sample.unit_codes[late], -np.ones(len(late))
            if sample.selected:
                first = ~sample.continuing[late]
                entered, shadow = np.unique(owners[first], return_inverse=True)
                owners[first], signs[first] = sample.n_units + shadow, 1.0
                weights = np.append(weights, -weights[entered])
            time = np.append(time, sample.entry[late])
            events = np.append(events, np.zeros(len(late)))
            copies = np.append(copies, signs * copies[late])
            alone = owner is None and sample.selected
            owner = None if alone else np.append(sample.unit_codes, owners)
            covariates = None if covariates is None else covariates[rows]
            stratum = None if stratum is None else stratum[rows]
        return cls(time, events, copies, owner, weights, sample.n_units, covariates, stratum)

    def total(self, values: Floats) -> Floats:
        """Sum a quantity over each owner's terms, with their copies."""
        if self.owner is None:
            return values
        return sum_by(self.owner, self.copies * values, len(self.weights))

    def spread(self, values: Floats) -> Floats:
        """Give each term its owner's value, times its copies."""
        return values if self.owner is None else self.copies * values[self.owner]

    def owners(self, rows: Ints) -> Ints:
        """The owners of some terms."""
        return rows if self.owner is None else self.owner[rows]
