"""Counts of coming failures, laid out by the user's own labels."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from compound_survival.arrays import TINY, Floats, Ints, check_table_size
from compound_survival.errors import Refusal
from compound_survival.posterior import Competing, Hazards
from compound_survival.prediction.counts import AfterFailure
from compound_survival.prediction.distribution import Counts
from compound_survival.prediction.forecast import Part, Question, beyond_data, forecast
from compound_survival.results import arguments as read
from compound_survival.results.fit import Fit
from compound_survival.results.horizons import Horizons
from compound_survival.results.modes import ModesFit, for_each_mode, level_and_mode, with_modes
from compound_survival.sample import Column, Roster
from compound_survival.sample.columns import listing, read_times
from compound_survival.sample.shipments import read_shipments


@dataclass(frozen=True, eq=False)
class Forecast:
    """A question about some items. Its counts run through modes, then sets, then horizons.

    Attributes
    ----------
    horizons
        The labels of the question's horizons.
    by
        The level whose labels are the sets, or None for one set of all the items.
    by_mode
        The place of the modes' level among those of the index, if each has its own counts.
    present
        For each cause of failure, 1, or NaN if it is designed out.
    """

    fit: Fit
    roster: Roster
    question: Question
    horizons: pd.Index
    by: Hashable
    by_mode: int | None
    present: Floats

    @classmethod
    def asked(
        cls,
        fit: Fit,
        ahead: Horizons,
        *,
        after_failure: AfterFailure | None = None,
        in_service: Column = None,
        by: Hashable = None,
        items: Any = None,
        shipments: Any = None,
        usage: Column = None,
        max_age: Column = None,
        exposure: Column = None,
        without: Any = None,
        cumulative: bool | None = None,
    ) -> Self:
        """Read the arguments of `Results.forecast`."""
        fit.hazards("a forecast")
        cumulative = not ahead.by_period if cumulative is None else cumulative
        question, own = read.question(fit, ahead.times, after_failure, cumulative), items is None
        if shipments is not None:
            shipments = read_shipments(fit.sample, shipments, ahead.coming, fit.settings.time_unit)
        roster = read.roster(fit, in_service, items, question.after_failure, shipments)
        roster = read.at_pace(fit, roster, exposure, in_service, own=own)
        roster = read.limited(fit, roster, max_age)
        roster = read.in_use(fit, roster, usage, on_calendar=ahead.on_calendar, own=own)
        if not ahead.on_calendar and usage is None and fit.sample.calendar and roster.joins_later:
            problem = "Items join on the calendar, but the horizon is in the meter's unit"
            raise Refusal(problem, "give it as a date or a timedelta, or pass $periods")
        return cls.of(fit, roster, question, ahead.labels, by, without)

    @classmethod
    def of(
        cls,
        fit: Fit,
        roster: Roster,
        question: Question,
        horizons: pd.Index,
        by: Any,
        without: Any = None,
    ) -> Self:
        """The forecast for items that have been read."""
        by, by_mode = level_and_mode(fit, by)
        return cls(fit, roster, question, horizons, by, by_mode, _present(fit, without))

    @cached_property
    def _parts(self) -> list[Part]:
        return self.fit.parts(self.roster, "a forecast")

    @cached_property
    def sets(self) -> tuple[list[Ints], pd.Index | None]:
        """Each part's items' sets, and the labels of the units or groups that have an item."""
        if self.by is None:
            return [0 * part.items.row for part in self._parts], None
        codes, labels = _sets(self.fit, self.roster, self._parts, self.by)
        used = np.flatnonzero(np.bincount(np.concatenate(codes), minlength=len(labels)))
        size = len(self.question.horizons) * len(self._worths(self.present))
        check_table_size(len(used), 20 * size, "ask for fewer horizons")
        place = np.zeros(len(labels), dtype=np.intp)
        place[used] = np.arange(len(used))
        return [place[own] for own in codes], labels[used]

    @property
    def _count(self) -> int:
        return 1 if self.sets[1] is None else len(self.sets[1])

    def _worths(self, worths: Floats) -> list[Floats]:
        """The causes' worths in each mode's own counts, or in the one count of all."""
        if self.by_mode is None:
            return [worths]
        return list((worths * np.eye(len(worths)))[~np.isnan(worths)])

    def counts(self, worths: Floats | float = 1.0, costs: Floats | None = None) -> Counts:
        """The counts, in which causes may have `worths` and the roster's rows `costs`."""
        parts, worths = self._parts, self.present * worths
        if costs is not None:
            parts = [p._replace(items=replace(p.items, cost=costs[p.items.row])) for p in parts]

        def count(own: Floats) -> Counts:
            newcomer = self.question.newcomer
            question = replace(self.question, newcomer=newcomer and _weighing(newcomer, own))
            weighed = [p._replace(posterior=_weighing(p.posterior, own)) for p in parts]
            return forecast(weighed, self.sets[0], self._count, question)

        total = count(worths)
        if self.by_mode is None:
            return total
        modes = Counts.joined(list(map(count, self._worths(worths))))
        # Each was approximated in its own way, and they must add up.
        each = modes.expected.reshape(-1, len(total.expected))
        return replace(
            modes, expected=(each * (total.expected / (each.sum(axis=0) + TINY))).ravel()
        )

    def labelled(
        self,
        columns: Mapping[str, Any],
        horizons: pd.Index | None = None,
        modes: pd.Index | None = None,
    ) -> pd.DataFrame:
        """Values for the counts as a table. Without a label, the one horizon has no level."""
        levels = [labels for labels in (self.sets[1], horizons) if labels is not None]
        if self.by_mode is not None:
            own = with_modes(self.fit, "").labels[~np.isnan(self.present)]
            levels.insert(0, own if modes is None else modes)
        if len(levels) < 2:
            return pd.DataFrame(columns, (levels or [pd.Index(["fleet"])])[0].copy())
        places = np.indices([len(labels) for labels in levels]).reshape(len(levels), -1)
        order: Ints | slice = slice(None)
        if self.by_mode and self.by is not None:
            order = np.argsort(places[1], kind="stable")
            levels[:2], places[:2] = levels[1::-1], places[1::-1].copy()
        codes, names = zip(*(labels.factorize() for labels in levels), strict=True)
        rows = [own[place] for own, place in zip(codes, places, strict=True)]
        index = pd.MultiIndex(names, rows, names=[labels.name for labels in levels])
        return pd.DataFrame(columns, index).iloc[order]

    def columns(self, alpha: float, cost: Any = None) -> dict[str, np.ndarray]:
        """The columns of `Results.forecast`."""
        counts = self.counts()
        table: dict[str, np.ndarray] = counts.summary(alpha)._asdict()
        beyond = beyond_data(self._parts, self.sets[0], self._count, self.question.horizons)
        table["beyond_data"] = np.tile(beyond, len(counts.expected) // len(beyond))
        if cost is None:
            return table
        counts, each = self._in_costs(counts, *_costs(self.fit, self.roster, cost))
        names = ["cost", "cost_lower", "cost_upper"]
        return table | {
            name: each * v for name, v in zip(names, counts.summary(alpha), strict=True)
        }

    def _in_costs(
        self, counts: Counts, worths: Floats, costs: Floats | None
    ) -> tuple[Counts, Floats]:
        """The costs in multiples of a typical failure's, which are nearly counts, and that cost."""
        dearest = worths.max() * (1.0 if costs is None else costs.max())
        if not np.ptp(worths) and (costs is None or not np.ptp(costs)):
            return counts, np.full(len(counts.expected), dearest)
        spent = self.counts(worths, costs)
        each = np.maximum(spent.expected / np.maximum(counts.expected, TINY), 1e-100)
        return replace(spent, most=spent.most * dearest).per(each), each

    def frame(self, alpha: float, cost: Any = None, **more: np.ndarray) -> pd.DataFrame:
        """The table of `Results.forecast`."""
        return self.labelled(self.columns(alpha, cost) | more, self.horizons)

    def samples(self, size: int, seed: int | None) -> pd.Series | pd.DataFrame:
        """The draws of `Results.forecast_samples`."""
        check_table_size(
            self._count * len(self._worths(self.present)),
            8 * max(size, 256),
            "ask for fewer draws or labels",
        )
        counts = replace(self, question=replace(self.question, jointly=True)).counts()
        draws = counts.draws(size, np.random.default_rng(seed))
        if self.by is None and self.by_mode is None:
            return pd.Series(draws[:, 0], name="failures")
        columns = self.labelled({"position": np.arange(draws.shape[1])})["position"]
        return pd.DataFrame(draws[:, columns], columns=columns.index)


def _weighing(hazards: Hazards, worths: Floats) -> Hazards:
    return hazards.weighing(worths) if isinstance(hazards, Competing) else hazards


def _present(fit: Fit, without: Any) -> Floats:
    if without is None:
        return np.ones(len(fit.fits) if isinstance(fit, ModesFit) else 1)
    labels = with_modes(fit, "designing one out").labels
    gone = pd.Index(list(without) if pd.api.types.is_list_like(without) else [without])
    if len(unknown := gone[~gone.isin(labels)]):
        problem = f"must name some of the modes ({listing(labels)}), not {listing(unknown)}"
        raise Refusal(problem, argument="without")
    if labels.isin(gone).all():
        raise Refusal("names every mode, so nothing would fail", argument="without")
    return np.where(labels.isin(gone), np.nan, 1.0)


def _costs(fit: Fit, roster: Roster, cost: Any) -> tuple[Floats, Floats | None]:
    """A cost for each mode, or else for each of the roster's rows."""
    ones = _present(fit, None)
    if (
        isinstance(fit, ModesFit)
        and isinstance(cost, pd.Series)
        and set(cost.index) == set(fit.labels)
    ):
        cost = cost.to_dict()
    if not isinstance(cost, Mapping):
        return ones, read.each_item(fit, roster, "cost", cost, np.nan)
    return read_times(for_each_mode(fit, cost, "cost"), "cost"), None


def _sets(fit: Fit, roster: Roster, parts: list[Part], by: Hashable) -> tuple[list[Ints], pd.Index]:
    """Each part's items' positions among the labels of a level."""
    sample, units, names = fit.sample, fit.sample.unit_index, fit.level_names
    if by in names:
        labels, level = sample.levels[names.index(by)], names.index(by)
        codes = [p.items.groups[:, level] for p in parts if p.items.groups is not None]
        every, rows = np.concatenate(codes), np.concatenate([p.items.row for p in parts])
        new, first = np.unique(every[every >= len(labels)], return_index=True)
        unseen = np.full(every.max(initial=0) + 1, "unseen", object)[len(labels) :]
        if roster.table is not None and by in roster.table:
            unseen[new - len(labels)] = roster.table[by].loc[rows[every >= len(labels)][first]]
        merged, labels = (labels.append(pd.Index(unseen)) if len(new) else labels).factorize()
        return [merged[own] for own in codes], labels.rename(by)
    if by != "unit":
        return [p.items.stratum for p in parts if p.items.stratum is not None], fit.levels[by]
    labels = units.to_flat_index()
    if roster.unseen_units is not None:
        labels = labels.append(roster.unseen_units.unit_index.to_flat_index())
    codes = [p.items.unit + len(units) * (p.items is roster.unseen) for p in parts]
    return codes, labels.rename(units.name or "unit")
