"""The hazard that items of any θ accumulate."""

import numpy as np

from compound_survival.arrays import Floats, Ints
from compound_survival.families import HazardFamily
from compound_survival.priors.model import Model, by_stratum

CERTAIN = 300.0
"""A cumulative hazard that stands for certain failure."""


def hazard_between(
    model: Model,
    shared: Floats,
    theta: Floats,
    start: Floats | None,
    stop: Floats,
    effects: Floats | None,
    stratum: Ints | None,
) -> Floats:
    """−log S(stop | θ) + log S(start | θ), as items × θ. Without a start, from birth."""
    table, families = np.empty((len(stop), len(theta))), model.families(shared)
    for family, rows in zip(families, by_stratum(stratum, len(families)), strict=True):
        ends = [stop[rows]] if start is None else [stop[rows], start[rows]]
        if isinstance(family, HazardFamily):
            first, *rest = (family.statistic(t) for t in ends)
            scale = 1.0 if effects is None else np.exp(effects[rows])
            table[rows] = np.outer((first - sum(rest)) * scale, theta)
            continue
        if effects is not None:
            ends = [family.remove_effect(t, effects[rows])[0] for t in ends]
        with np.errstate(all="ignore"):
            first, *rest = (-family.log_survival(t[:, None], theta) for t in ends)
            table[rows] = np.maximum(np.fmin(first - sum(rest), CERTAIN), 0.0)
    return table
