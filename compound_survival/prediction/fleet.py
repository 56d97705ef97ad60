"""The fleet's fitted curve, which estimates what Kaplan-Meier does."""

from collections.abc import Iterator

import numpy as np

from compound_survival.arrays import (
    Floats,
    Ints,
    check_table_size,
    compact,
    one_of_each,
    sum_by,
)
from compound_survival.families import HazardFamily
from compound_survival.prediction.survival import CERTAIN, hazard_between
from compound_survival.priors.posterior import Posterior
from compound_survival.sample import Sample

_MESH = 200


def is_plain(sample: Sample) -> bool:
    """Whether the rows are a draw from the prior, so that the fleet's curve is its marginal."""
    windows = sample.entry is not None and not sample.selected
    return sample.one_lifetime_each and sample.design is None and not windows


def marginal_hazard(posterior: Posterior, times: Floats) -> Floats:
    """−log of the survival of a unit drawn from the prior."""
    check_table_size(len(times), 4 * len(posterior.theta), "ask for fewer times at once")
    failing, surviving = np.zeros((2, len(times)))
    for shared, masses in zip(posterior.shared, posterior.masses, strict=True):
        table = hazard_between(posterior.model, shared, posterior.theta, None, times, None, None)
        prior = masses.mean(axis=0) / len(posterior.shared)
        failing -= np.expm1(-table) @ prior
        surviving += np.exp(-np.minimum(table, CERTAIN)) @ prior
    return np.where(failing < 0.5, -np.log1p(-np.minimum(failing, 0.5)), -np.log(surviving))


def risk_set_hazard(posterior: Posterior, sample: Sample, times: Floats) -> Floats:
    """The cumulative hazard that averages posterior hazards over each risk set.

    Where no row is at risk, the nearest earlier risk set stands in, or else the first.
    """
    ages = sample.time[sample.weights > 0]
    low, high = ages.min(), ages.max()
    parts = [times, np.linspace(low, high, _MESH)]
    if not posterior.family.negative:
        parts += [np.zeros(1), np.geomspace(max(low, 1e-9 * high), high, _MESH)]
    mesh = np.unique(np.concatenate(parts))
    at_risk, expected = _exposure_by_age(posterior, sample, mesh, sample.weights)
    seen = at_risk.sum(axis=0) > 1e-9 * sample.weights[sample.weights > 0].min()
    nearest = np.maximum.accumulate(np.where(seen, np.arange(len(seen)), seen.argmax()))
    steps = (expected[0][:, nearest] * expected[1]).sum(axis=0) / at_risk.sum(axis=0)[nearest]
    return np.asarray(np.cumsum(steps)[np.searchsorted(mesh, times)])


def expected_failures(posterior: Posterior, mesh: Floats) -> Floats:
    """The failures that the fit expects among the rows at risk, up to each age from the last."""
    sample = posterior.sample
    pull, hazard = _exposure_by_age(posterior, sample, mesh, sample.row_weights)[1]
    return np.asarray((pull * hazard).sum(axis=0))


def at_risk(sample: Sample, mesh: Floats) -> Floats:
    """The average number of rows at risk, up to each age from the last."""
    group = np.zeros(len(sample), dtype=int)
    return np.asarray(_at_risk(_places(sample, mesh), sample.row_weights, group, len(mesh))[0])


def _exposure_by_age(
    posterior: Posterior, sample: Sample, mesh: Floats, weights: Floats
) -> tuple[Floats, tuple[Floats, Floats]]:
    """The weight at risk up to each age from the last, and two factors of the failures expected.

    Each is a table of groups of rows × ages. The posterior has one scenario.
    """
    model, shared = posterior.model, posterior.shared[0]
    effects = model.effects(shared, sample.covariates, sample.stratum)
    stratum = np.zeros(len(sample), dtype=int) if sample.stratum is None else sample.stratum
    places = _places(sample, mesh)
    if isinstance(model.family, HazardFamily):
        # Hazards are proportional, so a stratum's rows need only the sum of their rates.
        rates = posterior.mean()[sample.unit_codes] * np.exp(0.0 if effects is None else effects)
        group, count = stratum, len(model.shares)
        check_table_size(count, 8 * len(mesh), "ask for fewer times at once")
        each = np.repeat(np.arange(count), len(mesh)), np.tile(mesh, count)
        hazard = hazard_between(model, shared, np.ones(1), None, each[1], None, each[0])
        pull = _at_risk(places, weights * rates, group, len(mesh), count)
        at_risk = _at_risk(places, weights, group, len(mesh), count)
        return at_risk, (pull, np.diff(hazard.reshape(count, -1), prepend=0.0))
    kinds = np.zeros(len(sample)) if effects is None else np.rint(effects / model.scale * 16)
    kind, n_kinds = compact(stratum, kinds)
    classes = posterior.classes.code[sample.unit_codes]
    group, count = compact(kind, classes)
    check_table_size(count, 8 * len(mesh), "ask for fewer times at once")
    example = one_of_each(group, count)
    hazard = np.empty((count, len(mesh)))
    for rows, groups in _members(kind[example], example, n_kinds):
        effect = None if effects is None else np.full(len(mesh), effects[rows].mean())
        strata = np.full(len(mesh), stratum[rows[0]])
        table = hazard_between(model, shared, posterior.theta, None, mesh, effect, strata)
        hazard[groups] = posterior.table[classes[rows]] @ table.T
    at_risk = _at_risk(places, weights, group, len(mesh), count)
    return at_risk, (at_risk, np.diff(hazard, prepend=0.0))


def _members(kind: Ints, example: Ints, count: int) -> Iterator[tuple[Ints, Ints]]:
    for groups in np.split(np.arange(len(kind)), np.searchsorted(kind, np.arange(1, count))):
        yield example[groups], groups


def _places(sample: Sample, mesh: Floats) -> list[Floats]:
    """Each row's exit, and entry if any, as a number of the mesh's intervals passed."""
    counts = np.arange(1.0, len(mesh) + 1)
    ends = [sample.time] if sample.entry is None else [sample.time, sample.entry]
    return [np.interp(ages, mesh, counts) for ages in ends]


def _at_risk(
    places: list[Floats], weights: Floats, group: Ints, size: int, count: int = 1
) -> Floats:
    table = np.zeros((count, size))
    for place, sign in zip(places, (1, -1), strict=False):
        whole = place.astype(np.intp)
        cell, cells = group * (size + 1) + whole, count * (size + 1)
        ending = sum_by(cell, weights, cells).reshape(count, -1)
        partly = sum_by(cell, weights * (place - whole), cells).reshape(count, -1)
        table += sign * (np.cumsum(ending[:, :0:-1], axis=1)[:, ::-1] + partly[:, :-1])
    return np.maximum(table, 0.0)
