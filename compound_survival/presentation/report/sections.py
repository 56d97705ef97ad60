"""What the report says: the answers first, and then the evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.presentation.plots import curves, prior, units
from compound_survival.presentation.plots.style import one_line, plain, unit_name
from compound_survival.presentation.report.blocks import Block, Grid, Picture, Points
from compound_survival.presentation.report.figures import fact, figure
from compound_survival.presentation.report.outlook import Outlook
from compound_survival.presentation.report.scale import Scale
from compound_survival.presentation.report.times import describe_span
from compound_survival.presentation.summary import worst_groups
from compound_survival.results import Diagnostics, Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN, _FOLDED = 20, 500
_NAMED = 3


@dataclass(frozen=True, eq=False)
class Report:
    """The parts of the page on one fit."""

    results: Results
    time_unit: str | None
    outlook: Outlook | None

    def tiles(self) -> list[tuple[str, str]]:
        """The headline figures, each with its name."""
        facts = self._summary.facts
        tiles = [(figure(facts["units"]), "Units")]
        if self._grouped:
            tiles.append((figure(facts["rows"]), "Lifetimes"))
        tiles.append((figure(facts["failures"]), "Failures"))
        until = f", up to age {self._reference_age}" if self._reference_age else ""
        tiles.append((figure(self._pooled), f"{self._scale.name}{until}"))
        if self.outlook:
            expected = figure(self.outlook.table["expected"].iloc[-1])
            tiles.append((expected, f"Failures expected in the next {self.outlook.span}"))
        return tiles

    def sections(self, notes: Sequence[str]) -> dict[str, list[Block]]:
        """Each heading with its blocks. A section that the fit cannot give is empty."""
        forecast = [self.outlook.headline(), *self._sources()] if self.outlook else []
        return {
            "In short": [Points([*forecast, *self._worse_units(), *self._summary.findings])],
            "Ranking": self._ranking(),
            "Groups": self._groups(),
            "Forecast": self._forecast(self.outlook) if self.outlook else [],
            "Does the model fit?": self._check(),
            "How the estimates are made": self._method(),
            "How the data were read": [Points(list(notes))] if notes else [],
        }

    @cached_property
    def _summary(self) -> Diagnostics:
        return self.results.diagnostics

    @cached_property
    def _scale(self) -> Scale:
        return Scale.of(self.results.family_, self.results.pooled_, self.time_unit)

    @cached_property
    def _estimates(self) -> pd.DataFrame:
        table = self.results.estimates_
        scaled = table.columns.intersection(["estimate", "lower", "upper"])
        return table.assign(**{name: table[name] * self._scale.factor for name in scaled})

    @cached_property
    def _order(self) -> Ints:
        return self.results.worst_first()

    @cached_property
    def _worse(self) -> Bools | None:
        """Which units have their whole interval on the bad side of the fleet's value."""
        if "lower" not in self._estimates or self.results.settings.method.name == "pooled":
            return None
        if self.results.family_.larger_is_worse:
            return np.asarray(self._estimates["lower"] > self._pooled)
        return np.asarray(self._estimates["upper"] < self._pooled)

    @property
    def _expected(self) -> Floats | None:
        """Each unit's share of the forecast, where labels tell the units apart."""
        return self.outlook.by_unit if self.outlook and self._estimates.index.is_unique else None

    @property
    def _pooled(self) -> float:
        return float(self.results.pooled_ * self._scale.factor)

    @property
    def _grouped(self) -> bool:
        sample = self.results.sample
        return sample.has_ages and not (sample.recurrent or sample.one_lifetime_each)

    @property
    def _reference_age(self) -> str | None:
        age = self._summary.facts.get("reference age")
        return None if age is None else describe_span(age, self.time_unit)

    @property
    def _level(self) -> str:
        return f"{100 * (1 - self.results.settings.alpha):g}%"

    def _timed(self, name: str) -> str:
        return f"{name} ({self.time_unit})" if self.time_unit else name

    def _names(self, rows: Ints) -> list[str]:
        prefix = "row " if self.results.sample.unit is None else ""
        return [prefix + one_line(label) for label in self._estimates.index[rows]]

    def _sources(self) -> list[str]:
        """The few units that account for most of the forecast, if there are such."""
        if (expected := self._expected) is None or len(expected) <= 2 * _NAMED:
            return []
        rows = np.argsort(-expected)[:_NAMED]
        if expected[rows].sum() <= expected.sum() / 2 or not expected[rows].all():
            return []
        parts = zip(self._names(rows), map(figure, expected[rows]), strict=True)
        return [f"Most of them come from {', '.join(f'{name} ({n})' for name, n in parts)}."]

    def _worse_units(self) -> list[str]:
        if self._worse is None:
            return []
        if not len(rows := self._order[self._worse[self._order]]):
            return ["No unit is clearly worse than the fleet as a whole."]
        more = f" and {len(rows) - _NAMED:,} more" if len(rows) > _NAMED else ""
        names = ", ".join(self._names(rows[:_NAMED]))
        return [f"Clearly worse than the fleet as a whole: {names}{more}."]

    def _ranking(self) -> list[Block]:
        results, order = self.results, self._order
        shown = len(order) if len(order) <= units.MOST_NAMED else _SHOWN

        def draw(ax: "Axes") -> None:
            units.draw_estimates(
                ax,
                self._estimates,
                order[:shown],
                self._pooled,
                results.family_,
                results.settings.alpha,
            )
            ax.set_xlabel(plain(self._scale.name, None))

        caption = "Worst first." if shown == len(order) else f"The worst {shown} of {len(order):,}."
        if results.has_posterior:
            caption += (
                " A long bar means that the data say little about the unit, which then ranks "
                "nearer the middle. A unit is clearly worse if its whole bar is past the line."
            )
        if self._reference_age:
            caption += f" Rates are averages from new to age {self._reference_age}, for all alike."
        if self._summary.coefficients is not None:
            caption += " Estimates are for average covariates."
        if (design := results.sample.design) is not None and design.offsets.any():
            caption += f" Estimates take {' + '.join(design.means.index[design.offsets])} as 0."
        if results.sample.levels:
            caption += " An estimate includes the effects of the unit's groups."
        blocks: list[Block] = [Picture.of(draw, caption, 1.2 + 0.22 * shown)]
        blocks.append(self._rank_table(order[:shown], 1))
        if len(rest := order[shown:_FOLDED]):
            folded = f"Ranks {shown + 1} to {shown + len(rest)} of {len(order):,}"
            blocks.append(self._rank_table(rest, shown + 1, folded))
        return blocks

    def _rank_table(self, rows: Ints, first: int, folded: str = "") -> Grid:
        table, sample = self._estimates.iloc[rows], self.results.sample
        names = [str(name) for name in table.index.names if name is not None]
        columns = [
            ("Rank", [str(rank) for rank in range(first, first + len(rows))]),
            (" / ".join(names) or "Row", list(map(unit_name, table.index))),
        ]
        numbers = {"Failures": table["events"], self._timed("Exposure"): table["exposure"]}
        if sample.unit is None and sample.weights.max() > 1:
            numbers = {"Such units": sample.weights[rows]} | numbers
        if self._grouped:
            numbers = {"Lifetimes": sample.by_unit(1.0)[rows]} | numbers
        numbers[self._scale.name] = table["estimate"]
        columns += [(name, list(map(figure, values))) for name, values in numbers.items()]
        if "lower" in table:
            ends = table["lower"].map(figure) + " to " + table["upper"].map(figure)
            columns.append((f"{self._level} interval", list(ends)))
        if "relative_risk" in table:
            columns.append(("Against the fleet", list(table["relative_risk"].map(figure) + " ×")))
        if self._worse is not None and self._worse.any():
            columns.append(("Clearly worse", list(np.where(self._worse[rows], "yes", ""))))
        if self.outlook and (expected := self._expected) is not None:
            rounded = [figure(round(value, 2)) for value in expected[rows]]
            columns.append((f"Expected, next {self.outlook.span}", rounded))
        header, cells = zip(*columns, strict=True)
        return Grid(list(header), list(map(list, zip(*cells, strict=True))), 2, folded)

    def _groups(self) -> list[Block]:
        if (table := worst_groups(self.results, _SHOWN)) is None:
            return []
        effect = "Relative risk" if "relative_risk" in table else "Effect"
        rows = [
            [
                *map(unit_name, labels),
                figure(events),
                figure(value),
                f"{figure(low)} to {figure(high)}",
            ]
            for labels, value, low, high, events, _ in table.itertuples()
        ]
        return [
            f"Up to {_SHOWN} groups of each level, worst first. Each is set against a typical "
            "group, with all else equal.",
            Grid(["Level", "Group", "Failures", effect, f"{self._level} interval"], rows, 2),
        ]

    def _forecast(self, outlook: Outlook) -> list[Block]:
        def draw(ax: "Axes") -> None:
            curves.draw_forecast(ax, outlook.table, self.results.settings.alpha)
            ax.set_xlabel(plain(self._timed("Time from now"), None))

        rows = [
            [
                describe_span(horizon, self.time_unit),
                figure(row["expected"]),
                f"{figure(row['lower'])} to {figure(row['upper'])}",
            ]
            for horizon, row in outlook.table.iloc[2::3].iterrows()
        ]
        return [
            outlook.paragraph(),
            Picture.of(
                draw, "Failures from now on, added up. The real count should stay in the band."
            ),
            Grid(["Within", "Expected failures", f"{self._level} prediction interval"], rows),
        ]

    def _check(self) -> list[Block]:
        results = self.results
        if not results.sample.has_ages:
            return []
        try:
            verdict = results.compare_km().verdict
        except Refusal as refusal:
            return [str(refusal)]
        plot: Callable[[Results, Axes], Axes]
        if results.sample.recurrent:
            plot, caption = curves.plot_cumulative_repairs, "Repairs a unit by each age."
        else:
            plot, caption = curves.plot_survival_function, "The share still working at each age."
        caption += " The grey steps assume no model, and a good fit follows them."
        label = plain(self._timed("Age"), None)
        return [verdict, Picture.of(lambda ax: plot(results, ax).set_xlabel(label), caption)]

    def _method(self) -> list[Block]:
        results, factor, name = self.results, self._scale.factor, plain(self._scale.name, None)
        pooled, alone = self._pooled, results.unpooled_.to_numpy() * factor

        def shrinkage(ax: "Axes") -> None:
            units.draw_shrinkage(ax, self._estimates, alone, pooled, results.family_).set_ylabel(
                name
            )

        def spread(ax: "Axes") -> None:
            prior.draw_prior(ax, atoms, pooled, results.family_).set_xlabel(name)

        blocks: list[Block] = [
            "A unit with a short record can look very good or very bad by luck. So each estimate "
            "weighs the unit's own record against what the whole fleet shows: a long record keeps "
            "its own value, and a short one moves towards those of the others.",
            Picture.of(shrinkage, "A line is a unit. A triangle is a value off the scale."),
        ]
        if (atoms := results.prior_) is not None:
            atoms["estimate"] *= factor
            within = " within their groups" if results.sample.levels else ""
            blocks.append(Picture.of(spread, f"How much the units differ{within}, as fitted.", 2.8))
        if (effects := self._summary.coefficients) is not None:
            rows = [[str(term), *map(fact, row)] for term, row in effects.iterrows()]
            blocks.append(Grid(["Covariate", *map(str, effects.columns)], rows))
        facts = [[str(label), fact(value)] for label, value in self._summary.facts.items()]
        return [*blocks, Grid([], facts, 2, "The fit in detail")]
