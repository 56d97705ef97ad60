"""What the exact calculations take from a fit, and what they give back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from compound_survival.inference.fitting import SharedFit
from compound_survival.inference.layout import UNLIMITED
from compound_survival.inference.target import Line, Nodes
from compound_survival.model.model import Model
from compound_survival.sample import Sample


class Draws(NamedTuple):
    """Equally likely draws from the exact posterior, along the first axis of each array."""

    parameters: np.ndarray  # As the model lays them out.
    spreads: np.ndarray  # Of each level of groups, and then of the units.
    estimates: np.ndarray  # Each unit's parameter.
    expected: np.ndarray  # Each unit's mean count over the horizon, given the parameters.
    counts: np.ndarray
    effective: float  # How many independent draws they are worth.


@dataclass(frozen=True)
class Problem:
    """A sample, the model that a fit chose for it, and where that fit put its hyperpriors.

    The default method centres its hyperpriors on the best level for the other parameters, under a
    prior of one component with this `spread`, and stretches them by `scale`. That level is
    `above_pooled` rate. Those numbers are part of what is assumed, so they are all that is taken
    from the engine.
    """

    sample: Sample
    model: Model
    own_curves: np.ndarray | None
    mode: np.ndarray
    spread: float
    scale: float
    shapes: np.ndarray
    levels: np.ndarray
    above_pooled: float

    @classmethod
    def of(cls, fitter):
        sample = fitter.results_._fit.sample
        asked = fitter.family or type(fitter.family_)()
        shared = SharedFit.of(sample, asked.adapted(sample, fitter.reference_age), "full")
        fit, line = shared.laplace, Line.of(shared.laplace, 1.0)
        assert shared.dispersion == (1, 0)
        assert (sample.weights == 1).all()
        nodes = Nodes.of(fit, line, UNLIMITED)
        places = np.linspace(-1, 1, 21)
        shapes = fit.model.log_shapes(line.at(places))[:, 0]
        levels = nodes.along(nodes.levels, places)
        placing = fit.spread, nodes.scale, shapes, levels, nodes.above_pooled
        return cls(sample, fit.model, shared.own_curves, fit.mode, *placing)

    @property
    def cut_short(self):
        """About the share of the units whose record a failure ends."""
        failures = self.sample.by_unit(self.sample.events)
        return np.mean(failures > 0) * (np.sum(failures > 0) / failures.sum()) ** 2

    def by_unit(self, values, rows=slice(None)):
        """Sum draws × some rows by unit."""
        units = self.sample.unit_codes[rows]
        member = sparse.csr_array(
            (np.ones(len(units)), (units, np.arange(len(units)))), (self.sample.n_units, len(units))
        )
        return (member @ values.T).T

    def effects(self, x):
        """What covariates and groups add to θ, as draws × rows."""
        return np.zeros((len(x), len(self.sample))) + np.transpose(
            self.model.effects(x, self.sample)
        )

    def future(self, hazards, rng):
        """The expected and a simulated count of each unit, from draws × rows of hazard ahead."""
        if not self.sample.has_ages:
            return self.by_unit(hazards), self.by_unit(rng.poisson(hazards))
        chances = -np.expm1(-hazards) * (self.sample.events == 0)
        return self.by_unit(chances), self.by_unit(rng.random(chances.shape) < chances)
