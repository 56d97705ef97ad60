"""The units that are worse than a threshold, and all of them in order."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from compound_survival.errors import Refusal
from compound_survival.prediction import flags
from compound_survival.results import arguments as read
from compound_survival.results.fit import Fit
from compound_survival.results.modes import with_modes
from compound_survival.sample import Column

MATERIAL_RISK = 1.2
"""Without a threshold, a unit is listed only if its rate is put at so many times the fleet's. With
enough data, half of all units are surely above the fleet by some trifle."""
_SURE = 0.9999  # Past this, units come in the order of their risk, not of round-off.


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
    usual = estimate is None and relative_risk is None

    def candidates(own: Fit) -> pd.DataFrame:
        weights = own.sample.unit_weights
        if horizon is None:
            read.needs_horizon(in_service)
            posterior = own.bayes("flagging").posterior
            above = posterior.uncertain.above(read.threshold(own, estimate, relative_risk))
            table, chances = own.estimates, above if own.rule.family.larger_is_worse else 1 - above
            ratios = np.asarray(table.get("relative_risk", np.inf))
        else:
            found = _risks(own, horizon, in_service)
            threshold = read.threshold(own, estimate, relative_risk, relative=True)
            chances = found.above(threshold, relative=estimate is None)
            table = own.estimates.iloc[found.units].assign(risk=found.expected)
            weights, ratios = weights[found.units], np.vecdot(found.chances, found.relative)
        chances = np.where(usual & (ratios < MATERIAL_RISK), 0.0, chances)
        return table.assign(probability=chances, weight=weights, ratio=ratios)

    table = _by(fit, by, candidates)
    weights, ratios = (table.pop(name).to_numpy() for name in ("weight", "ratio"))
    chances = table["probability"].to_numpy()
    rows = flags.discoveries(chances, weights, fdr)
    if usual:  # Sure units must not carry doubtful ones, least of all in a short list.
        rows = rows[chances[rows] >= 1 - fdr * (1 if weights[rows].sum() * fdr < 1 else 2)]
    shown = np.where(chances[rows] > _SURE, 1.0, chances[rows])
    return table.iloc[rows].assign(probability=shown).iloc[np.lexsort((-ratios[rows], -shown))]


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
    ahead = read.horizons(fit, horizon, None, None, "horizon").whole("horizon")
    roster = read.limited(fit, read.roster(fit, in_service, None, after), None)
    items = read.in_use(fit, roster, None, on_calendar=ahead.on_calendar, own=True).known
    return flags.Risks.of(hazards, items, ahead.times[0], after != "lost")
