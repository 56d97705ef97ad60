"""The failures to expect, with prediction intervals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from compound_survival.arrays import TINY, Floats, Ints, check_table_size, chunks, compact, sum_by
from compound_survival.methods.bayes import BayesRule
from compound_survival.prediction.adequacy import batch_size
from compound_survival.prediction.cells import age_mesh
from compound_survival.prediction.counts import AfterFailure, count_moments
from compound_survival.prediction.intervals import count_quantile
from compound_survival.prediction.items import Items, Roster
from compound_survival.priors.posterior import Posterior, Scenario

MAX_HORIZONS = 1000
_EXACT_ITEMS, _FEW_UNITS = 300, 200
_BEYOND = 0.1  # The share of service time past the oldest age seen that earns a warning.


@dataclass(frozen=True, eq=False)
class Question:
    """What to forecast. Horizons increase."""

    horizons: Floats
    after_failure: AfterFailure
    cumulative: bool
    alpha: float


class _Group:
    """Items gathered into nodes of like age and covariates, and tallied by class."""

    def __init__(self, posterior: Posterior, items: Items, question: Question) -> None:
        self.posterior, self.items, self.question = posterior, items, question
        self.node, self.nodes = _gather(posterior, items)
        self.classes = posterior.classes.code[items.unit]
        self.batch = batch_size(posterior) if question.after_failure == "repaired" else 1.0
        sample = posterior.sample
        # Without `unit`, a row's count is of separate units.
        alone = sample.unit is None and sample.kind != "counts"
        self.copies = (
            items.count if alone else sample.weights[items.unit] if sample.unit is None else None
        )

    def tables(self, scenario: Scenario) -> Iterator[tuple[Floats, Floats]]:
        """The mean and variance of one item's count in each period, as nodes × grid points."""
        question, earlier = self.question, 0.0
        arguments = self.nodes, question.horizons, question.after_failure
        for mean, variance in count_moments(self.posterior, scenario.shared, *arguments):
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
        example = np.empty(pairs, dtype=np.intp)
        example[pair] = np.arange(len(items))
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
        tally = sparse.csr_array((items.count, (unit, pair)), (count, pairs))
        shared = (tally @ np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0.0))) ** 2
        if self.copies is not None:
            shared[unit] /= np.maximum(self.copies, 1)[:, None]
        units = np.empty(count, dtype=np.intp)
        units[unit] = items.unit
        return units, tally @ moments[0], tally @ moments[2] + shared


def _gather(posterior: Posterior, items: Items) -> tuple[Ints, Items]:
    """Each item's node, and the nodes. A node is its items' average, so first-order errors cancel."""
    if len(items) <= _EXACT_ITEMS:
        return np.arange(len(items)), items
    model, few = posterior.model, posterior.sample.n_units <= _FEW_UNITS
    effects = model.effects(posterior.shared.mean(axis=0), items.covariates, items.stratum)
    axes = [items.age]
    if items.limit is not None and items.limit.min() < items.limit.max():
        axes.append(np.clip(items.limit - items.age, 0.0, 1e300))
    size = 96 if len(axes) == 1 and effects is None else 24
    keys = [np.searchsorted(age_mesh(axis, size), axis) for axis in axes]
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
    share, example = say / sum_by(node, say, count)[node], np.empty(count, dtype=np.intp)
    example[node] = np.arange(len(items))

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


def forecast_fleet(rule: BayesRule, roster: Roster, question: Question) -> pd.DataFrame:
    """A row for each horizon."""

    def moments(posterior: Posterior) -> tuple[Floats, Floats]:
        groups = roster.groups(posterior, weigh=False)
        parts = [_Group(own.coarse, items, question).fleet() for own, items in groups]
        mean, variance = np.sum(parts, axis=0)
        return mean, variance

    mean, variance = moments(rule.uncertain)
    expected = (mean if rule.uncertain is rule.posterior else moments(rule.posterior)[0]).mean(
        axis=1
    )
    # Few draws make ragged tails, so each is smoothed in a way that keeps the overall moments.
    centre = mean.mean(axis=1, keepdims=True)
    blur = 0.1 * mean.var(axis=1, keepdims=True) * mean / np.maximum(centre, TINY)
    mean, variance = centre + np.sqrt(0.9) * (mean - centre), variance + blur
    items = [roster.known, *([roster.strangers[1]] if roster.strangers else [])]
    past = sum(_service(rule, own, question, np.zeros(len(own), dtype=int), 1) for own in items)
    most = sum(own.count.sum() for own in items)
    table = _table(expected, mean, variance, np.ravel(past[0] > _BEYOND * past[1]), most, question)
    return table.set_axis(pd.Index(question.horizons, name="horizon"))


def forecast_units(rule: BayesRule, roster: Roster, question: Question) -> pd.DataFrame:
    """A row for each unit with an item, and each horizon."""
    tables, labels, width = [], [], len(question.horizons)
    check_table_size(len(roster.index), 20 * width, "ask for fewer horizons")
    groups = zip(roster.groups(rule.posterior), roster.groups(rule.uncertain), strict=True)
    for (posterior, items), (uncertain, _) in groups:
        units, mean, variance = _Group(uncertain, items, question).by_unit()
        plain = rule.uncertain is rule.posterior
        expected = mean if plain else _Group(posterior, items, question).by_unit()[1]
        unit = np.searchsorted(units, items.unit)
        past, whole = _service(rule, items, question, unit, len(units))
        most = sum_by(unit, items.count, len(units)).repeat(width)
        columns = mean.reshape(-1, 1), variance.reshape(-1, 1), np.ravel(past > _BEYOND * whole)
        tables.append(_table(expected.ravel(), *columns, most, question))
        labels.append(posterior.sample.unit_index[units])
    index = labels[0].append(labels[1:]).to_flat_index()
    codes, names = index.factorize()
    rows = [codes.repeat(width), np.tile(np.arange(width), len(index))]
    levels = [names, question.horizons]
    return pd.concat(tables).set_axis(
        pd.MultiIndex(levels, rows, names=[index.name or "unit", "horizon"])
    )


def _service(rule: BayesRule, items: Items, question: Question, group: Ints, size: int) -> Floats:
    """Each group's time in service past the oldest age seen, and in all, up to each horizon."""
    sample = rule.posterior.sample
    oldest = np.inf if sample.kind == "counts" else sample.time[sample.weights > 0].max()
    room = np.inf if items.limit is None else np.maximum(items.limit - items.age, 0.0)
    covered, times = (
        np.maximum(oldest - items.age, 0.0),
        np.empty((2, size, len(question.horizons))),
    )
    for column, horizon in enumerate(question.horizons):
        window = np.minimum(room, horizon)
        for row, time in enumerate([np.maximum(window - covered, 0.0), window]):
            time = items.count * time
            times[row, :, column] = time.sum() if size == 1 else sum_by(group, time, size)
    return times


def _table(
    expected: Floats,
    mean: Floats,
    variance: Floats,
    beyond: np.ndarray,
    most: Floats | float,
    question: Question,
) -> pd.DataFrame:
    code, example = np.arange(len(mean)), np.arange(len(mean))
    if mean.shape[1] == 1 and len(mean) > MAX_HORIZONS:
        # Among many units, those whose moments agree to 0.2% share an interval.
        keys = (np.rint(500 * np.log(np.maximum(v[:, 0], 1e-4))) for v in (mean, variance))
        code, count = compact(*keys)
        example = np.empty(count, dtype=np.intp)
        example[code] = np.arange(len(code))
    table = {"expected": expected}
    for name, level in {"lower": question.alpha / 2, "upper": 1 - question.alpha / 2}.items():
        table[name] = count_quantile(mean[example], variance[example], level)[code]
        if question.after_failure == "lost":
            table[name] = np.minimum(table[name], most)
    return pd.DataFrame(table | {"beyond_data": beyond})
