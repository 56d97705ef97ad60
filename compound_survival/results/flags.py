"""The units that are worse than a threshold, and all of them in order."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.prediction import flags
from compound_survival.results import arguments as read
from compound_survival.results.fit import Fit
from compound_survival.results.modes import with_modes
from compound_survival.sample import Column

MATERIAL_RISK = 1.2
"""By default a rate is flagged for being this many times the fleet's. With enough data, half of all
units are surely above the fleet by some trifle."""


def flagged(
    fit: Fit,
    estimate: float | None,
    relative_risk: float | None,
    fdr: float,
    horizon: float | None,
    in_service: Column,
    by: Hashable,
) -> pd.DataFrame:
    """The table of `Results.flag`."""
    fdr = read.probability(fdr, "fdr")
    if estimate is None and relative_risk is None and (fit.has_rates or horizon is not None):
        relative_risk = MATERIAL_RISK

    def candidates(own: Fit) -> pd.DataFrame:
        weights = own.sample.unit_weights
        if horizon is None:
            read.needs_horizon(in_service)
            above = own.bayes("flagging").posterior.uncertain.above(
                read.threshold(own, estimate, relative_risk)
            )
            chances = above if own.rule.family.larger_is_worse else 1 - above
            return own.estimates.assign(probability=chances, weight=weights)
        found = _risks(own, horizon, in_service)
        threshold = read.threshold(own, estimate, relative_risk, relative=True)
        chances = found.above(threshold, relative=estimate is None)
        table = own.estimates.iloc[found.units]
        return table.assign(risk=found.expected, probability=chances, weight=weights[found.units])

    table = _by(fit, by, candidates)
    weights: Floats = table.pop("weight").to_numpy()
    return table.iloc[flags.discoveries(table["probability"].to_numpy(), weights, fdr)]


def ranked(fit: Fit, horizon: float | None, in_service: Column, by: Hashable) -> pd.DataFrame:
    """The table of `Results.rank`."""

    def in_order(own: Fit) -> pd.DataFrame:
        if horizon is None:
            read.needs_horizon(in_service)
            table = own.estimates.assign(expected_rank=own.expected_ranks)
        else:
            found = _risks(own, horizon, in_service)
            ranks = found.ranks(own.sample.unit_weights[found.units])
            table = own.estimates.iloc[found.units].assign(risk=found.expected, expected_rank=ranks)
        return table.iloc[np.argsort(table["expected_rank"].to_numpy(), kind="stable")]

    return _by(fit, by, in_order)


def _by(fit: Fit, by: Hashable, table: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
    if by is None:
        return table(fit)
    if by != "mode":
        raise Refusal(f'must be None or "mode", not {by!r}', argument="by")
    modes = with_modes(fit, 'by="mode"')
    return pd.concat(map(table, modes.fits), keys=modes.labels)


def _risks(fit: Fit, horizon: float, in_service: Column) -> flags.Risks:
    """The risk to each unit's items in service."""
    after, hazards = fit.sample.after_failure, fit.bayes("a ranking").hazards()
    items = read.roster(fit, in_service, None, after).known
    return flags.Risks.of(hazards, items, read.span(fit, horizon, "horizon"), after != "lost")
