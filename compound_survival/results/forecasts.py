"""Forecasts and rankings, laid out by the user's own labels."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, Ints, check_table_size
from compound_survival.errors import Refusal
from compound_survival.prediction import flags
from compound_survival.prediction.forecast import Part, Question, forecast
from compound_survival.results import arguments as read
from compound_survival.results.fit import Fit
from compound_survival.sample import Column, Roster
from compound_survival.sample.columns import listing, to_pandas


def forecast_table(
    fit: Fit, roster: Roster, question: Question, by: Hashable, items: Any = None
) -> pd.DataFrame:
    """A row for each horizon, within each unit or group that has an item if `by` names a level."""
    parts, horizons = fit.parts(roster, "a forecast"), pd.Index(question.horizons, name="horizon")
    if by is None:
        return forecast(parts, [0 * p.items.row for p in parts], 1, question).set_axis(horizons)
    codes, labels = _sets(fit, roster, parts, by, items)
    used = np.flatnonzero(np.bincount(np.concatenate(codes), minlength=len(labels)))
    check_table_size(len(used), 20 * len(horizons), "ask for fewer horizons")
    place = np.zeros(len(labels), dtype=np.intp)
    place[used] = np.arange(len(used))
    table = forecast(parts, [place[own] for own in codes], len(used), question)
    rows, names = labels[used].factorize()
    levels = [rows.repeat(len(horizons)), np.tile(np.arange(len(horizons)), len(used))]
    return table.set_axis(pd.MultiIndex([names, horizons], levels, names=[labels.name, "horizon"]))


def _sets(
    fit: Fit, roster: Roster, parts: list[Part], by: Hashable, items: Any
) -> tuple[list[Ints], pd.Index]:
    """Each part's items' positions among the labels of a level."""
    sample, by = fit.sample, tuple(by) if isinstance(by, list) else by
    units, names = sample.unit_index, [labels.name for labels in sample.levels]
    if by in names:
        labels, level = sample.levels[names.index(by)], names.index(by)
        codes = [p.items.groups[:, level] for p in parts if p.items.groups is not None]
        every, rows = np.concatenate(codes), np.concatenate([p.items.row for p in parts])
        new, first = np.unique(every[every >= len(labels)], return_index=True)
        unseen = np.full(every.max(initial=0) + 1, "unseen", object)[len(labels) :]
        table = to_pandas(items)
        if isinstance(table, pd.DataFrame) and by in table:
            unseen[new - len(labels)] = table[by].to_numpy()[rows[every >= len(labels)][first]]
        merged, labels = (labels.append(pd.Index(unseen)) if len(new) else labels).factorize()
        return [merged[own] for own in codes], labels.rename(by)
    if by not in ("unit", units.name, tuple(units.names)):
        problem = f"must be one of {listing(['unit', *names])}, not {by!r}"
        raise Refusal(problem, argument="by")
    labels = units.to_flat_index()
    if roster.unseen_units is not None:
        labels = labels.append(roster.unseen_units.unit_index.to_flat_index())
    codes = [p.items.unit + len(units) * (p.items is roster.unseen) for p in parts]
    return codes, labels.rename(units.name or "unit")


def risks(fit: Fit, horizon: float, in_service: Column) -> flags.Risks:
    """The risk to each unit's items in service."""
    after = fit.sample.after_failure
    items = read.roster(fit, in_service, None, after).known
    span = read.span(fit, horizon, "horizon")
    return flags.Risks.of(fit.bayes("a ranking").posterior, items, span, after != "lost")


def chances_of_worse(fit: Fit, threshold: float) -> Floats:
    """Each unit's probability that its parameter is worse than a value."""
    above = fit.bayes("flagging").posterior.uncertain.above(threshold)
    return above if fit.rule.family.larger_is_worse else 1 - above
