"""The failures to expect, with prediction intervals."""

import numpy as np
import pandas as pd

from compound_survival.arrays import (
    TINY,
    Floats,
    Ints,
    check_table_size,
    compact,
    one_of_each,
    sum_by,
)
from compound_survival.methods.bayes import BayesRule
from compound_survival.prediction.cells import with_posteriors
from compound_survival.prediction.intervals import count_quantile
from compound_survival.prediction.moments import Group, Question
from compound_survival.priors.posterior import Posterior
from compound_survival.sample import Items, Roster

MAX_HORIZONS = 1000
_MANY_ROWS = 1000
_BEYOND = 0.1  # The share of service time past the oldest age seen that earns a warning.


def forecast_fleet(rule: BayesRule, roster: Roster, question: Question) -> pd.DataFrame:
    """A row for each horizon."""

    def moments(posterior: Posterior) -> tuple[Floats, Floats]:
        groups = with_posteriors(roster, posterior, weigh=False)
        # Coarser classes cost a pass over the data, which only many horizons repay.
        if len(posterior.classes) * len(question.horizons) > 5000:
            groups = [(own.coarse, items) for own, items in groups]
        parts = [Group(own, items, question).fleet() for own, items in groups]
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
    past = np.sum([_service(rule, own, question, 0 * own.row, 1) for own in roster.parts], axis=0)
    most = sum(own.count.sum() for own in roster.parts)
    table = _table(expected, mean, variance, np.ravel(past[0] > _BEYOND * past[1]), most, question)
    return table.set_axis(pd.Index(question.horizons, name="horizon"))


def forecast_units(rule: BayesRule, roster: Roster, question: Question) -> pd.DataFrame:
    """A row for each unit with an item, and each horizon."""
    tables, labels, width = [], [], len(question.horizons)
    check_table_size(len(roster.index), 20 * width, "ask for fewer horizons")
    groups, plain = with_posteriors(roster, rule.posterior), rule.uncertain is rule.posterior
    wider = groups if plain else with_posteriors(roster, rule.uncertain)
    for (posterior, items), (uncertain, _) in zip(groups, wider, strict=True):
        units, mean, variance = Group(uncertain, items, question).by_unit()
        expected = mean if plain else Group(posterior, items, question).by_unit()[1]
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
    seen = np.where(sample.weights > 0, sample.time if sample.has_ages else np.inf, -np.inf)
    oldest = seen.max()
    if sample.stratum is not None:
        oldest = pd.Series(seen).groupby(sample.stratum).max().reindex(items.stratum).to_numpy()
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
    code: Ints = np.arange(len(mean))
    example = code
    if mean.shape[1] == 1 and len(mean) > _MANY_ROWS:
        # Among many units, those whose moments agree to 0.2% share an interval.
        keys = (np.rint(500 * np.log(np.maximum(v[:, 0], 1e-4))) for v in (mean, variance))
        code, count = compact(*keys)
        example = one_of_each(code, count)
    table = {"expected": expected}
    for name, level in {"lower": question.alpha / 2, "upper": 1 - question.alpha / 2}.items():
        table[name] = count_quantile(mean[example], variance[example], level)[code]
        if question.after_failure == "lost":
            table[name] = np.minimum(table[name], most)
    return pd.DataFrame(table | {"beyond_data": beyond})
