"""The mean and variance of the failures ahead, summed over many items."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from compound_survival.arrays import (
    TINY,
    Floats,
    Ints,
    chunks,
    compact,
    one_of_each,
    sum_by,
)
from compound_survival.prediction.adequacy import batch_size
from compound_survival.prediction.cells import age_mesh
from compound_survival.prediction.counts import AfterFailure, count_moments
from compound_survival.priors.posterior import Posterior, Scenario
from compound_survival.sample import Items

_EXACT_ITEMS, _FEW_UNITS = 300, 200


@dataclass(frozen=True, eq=False)
class Question:
    """What to forecast. Horizons increase, and replacements may be `new_units`."""

    horizons: Floats
    after_failure: AfterFailure
    cumulative: bool
    alpha: float
    new_units: bool


class Group:
    """Items gathered into nodes of like age and covariates, and tallied by class."""

    def __init__(self, posterior: Posterior, items: Items, question: Question) -> None:
        self.posterior, self.items, self.question = posterior, items, question
        self.node, self.nodes = _gather(posterior, items)
        self.classes = posterior.classes.code[items.unit]
        self.batch = batch_size(posterior) if question.after_failure == "repaired" else 1.0
        sample = posterior.sample
        # Without `unit`, a row's count is of separate units.
        alone = sample.unit is None and sample.has_ages
        self.copies = (
            items.count if alone else sample.weights[items.unit] if sample.unit is None else None
        )

    def tables(self, scenario: Scenario) -> Iterator[tuple[Floats, Floats]]:
        """The mean and variance of one item's count in each period, as nodes × grid points."""
        question, earlier = self.question, np.zeros(1)
        stock = scenario.masses.mean(axis=0) if question.new_units else None
        arguments = self.posterior.theta, self.nodes, question.horizons, question.after_failure
        for mean, variance in count_moments(
            self.posterior.model, scenario.shared, *arguments, stock
        ):
            if not question.cumulative:
                dispersion = variance / np.maximum(mean, TINY)
                mean, earlier = np.maximum(mean - earlier, 0.0), mean
                variance = mean * np.maximum(dispersion, 1 - mean)
            yield mean, variance * self.batch

    def fleet(self) -> tuple[Floats, Floats]:
        """The total count's mean and variance under each draw, as horizons × draws."""
        items, size = self.items, len(self.posterior.classes)
        tally = sparse.csr_array((items.count, (self.classes, self.node)), (size, len(self.nodes)))
        tally = tally.toarray() if tally.nnz > tally.shape[0] * tally.shape[1] / 20 else tally
        # Units of a class vary independently, where the items of a unit vary together.
        sizes = sum_by(items.unit, items.count, items.unit.max() + 1)[items.unit]
        together = items.count * (
            sizes if self.copies is None else sizes / np.maximum(self.copies, 1)
        )
        concentration = sum_by(self.classes, together, size) / np.maximum(
            tally.sum(axis=1) ** 2, TINY
        )
        means, variances = [], []
        for scenario in self.posterior.scenarios():
            moments = []
            for mean, variance in self.tables(scenario):
                totals = tally @ mean
                first = scenario.expect(totals)
                second = scenario.expect(tally @ variance + concentration[:, None] * totals**2)
                moments.append([first.sum(axis=0), second.sum(axis=0) - concentration @ first**2])
            means.append(np.array(moments)[:, 0])
            variances.append(np.array(moments)[:, 1])
        return np.hstack(means), np.hstack(variances)

    def by_unit(self) -> tuple[Ints, Floats, Floats]:
        """The units that have items, and their counts' means and variances, as units × horizons."""
        items, horizons = self.items, len(self.question.horizons)
        pair, pairs = compact(self.classes, self.node)
        example = one_of_each(pair, pairs)
        classes, nodes = self.classes[example], self.node[example]
        moments = np.zeros((3, pairs, horizons))
        for scenario in self.posterior.scenarios():
            weights = scenario.posteriors / len(self.posterior.shared)
            for column, (mean, variance) in enumerate(self.tables(scenario)):
                tables = np.stack([mean, mean**2, variance])
                if len(weights) * len(mean) < 30 * pairs:
                    moments[..., column] += (weights @ tables.mT)[:, classes, nodes]
                    continue
                for part in chunks(pairs, mean.shape[1]):
                    moments[:, part, column] += np.vecdot(
                        tables[:, nodes[part]], weights[classes[part]]
                    )
        unit, count = compact(items.unit)
        spread = np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0.0))
        means, variances = np.empty((2, count, horizons))
        for column, ratio in enumerate(self._departures()):
            mean = moments[0, pair, column]
            if self.question.after_failure == "lost":
                hazard = -np.log1p(-np.clip(mean, 1e-12, 1 - 1e-12))
                ratio = np.expm1(-ratio * hazard) / np.expm1(-hazard)
            weights = items.count * ratio
            shared = sum_by(unit, weights * spread[pair, column], count) ** 2
            if self.copies is not None:
                shared[unit] /= np.maximum(self.copies, 1)
            means[:, column] = sum_by(unit, weights * mean, count)
            variances[:, column] = sum_by(unit, weights * moments[2, pair, column], count) + shared
        return items.unit[one_of_each(unit, count)], means, variances

    def _departures(self) -> Iterator[Floats]:
        """For each period, each item's hazard over its node's, at a typical θ."""
        posterior, question = self.posterior, self.question
        shared = posterior.shared.mean(axis=0)
        theta = np.array([posterior.prior @ posterior.theta])
        own, typical = (
            count_moments(posterior.model, shared, theta, items, question.horizons, "repaired")
            for items in (self.items, self.nodes)
        )
        earlier = np.zeros((2, 1))
        for (mine, _), (theirs, _) in zip(own, typical, strict=True):
            hazards = np.stack([mine[:, 0], theirs[self.node, 0]])
            period, earlier = hazards - earlier, earlier if question.cumulative else hazards
            yield np.clip((period[0] + 1e-30) / (period[1] + 1e-30), 0.0, 4.0)


def _gather(posterior: Posterior, items: Items) -> tuple[Ints, Items]:
    """Each item's node, and the nodes. They are averages, so first-order errors cancel."""
    if len(items) <= _EXACT_ITEMS:
        return np.arange(len(items)), items
    model, few = posterior.model, posterior.sample.n_units <= _FEW_UNITS
    effects = model.effects(posterior.shared.mean(axis=0), items.covariates, items.stratum)
    axes = [items.age]
    if items.limit is not None and items.limit.min() < items.limit.max():
        axes.append(np.clip(items.limit - items.age, 0.0, 1e300))
    size = 96 if len(axes) == 1 and effects is None else 24
    keys: list[np.ndarray] = [np.searchsorted(age_mesh(axis, size), axis) for axis in axes]
    if items.limit is not None:
        keys.append(items.limit > items.age)
    if items.stratum is not None:
        keys.append(items.stratum)
    if items.covariates is not None and effects is not None:
        keys.append(np.rint(effects * (16 / (np.ptp(effects) or 1.0))))
        # A well-known unit's θ moves against its own covariates' effect, and must stay with them.
        keys += [items.unit] if few else []
    node, count = compact(*keys)
    say = items.count + 1e-12
    share, example = say / sum_by(node, say, count)[node], one_of_each(node, count)

    def average(values: Floats) -> Floats:
        return sum_by(node, share * values, count)

    covariates = items.covariates
    return node, Items(
        example,
        items.unit[example],
        average(items.age),
        np.ones(count),
        None if items.limit is None else average(items.limit),
        None if covariates is None else np.column_stack([average(x) for x in covariates.T]),
        None if items.stratum is None else items.stratum[example],
    )
