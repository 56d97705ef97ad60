"""What the report says: the answers first, and then the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from compound_survival.arrays import Ints
from compound_survival.presentation.plots import Fitted, curves, prior, units
from compound_survival.presentation.plots.style import is_failure_rate, plain, unit_name
from compound_survival.presentation.report.blocks import Block, Grid, Picture, Points
from compound_survival.presentation.report.figures import fact, figure
from compound_survival.presentation.report.outlook import Outlook
from compound_survival.presentation.report.ranking import Scale, ranked
from compound_survival.presentation.report.times import describe_span

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN, _FOLDED = 20, 500
_FDR = 0.1


@dataclass(frozen=True, eq=False)
class Report:
    """The parts of the page on one fit."""

    fit: Fitted
    time_unit: str | None
    outlook: Outlook | None

    def tiles(self) -> list[tuple[str, str]]:
        """The headline figures, each with its name."""
        sample = self.fit._sample
        count = sample.weights.sum() if sample.unit is None else sample.n_units
        tiles = [(figure(count), "Units"), (figure(sample.events @ sample.weights), "Failures")]
        pooled = figure(self.fit.pooled_ * self._scale.factor)
        tiles.append((pooled, f"{self._scale.name}, whole fleet"))
        if self.outlook:
            expected = figure(self.outlook.table["expected"].iloc[-1])
            tiles.append((expected, f"Failures expected in the next {self.outlook.span}"))
        return tiles

    def sections(self, notes: Sequence[str]) -> dict[str, list[Block]]:
        """Each heading with its blocks. A section that the fit cannot give is empty."""
        forecast = self.outlook.sentences()[:1] if self.outlook else []
        return {
            "In short": [Points([*forecast, *self._flag_sentences(), *self.fit.findings_])],
            "Ranking": self._ranking(),
            "Forecast": self._forecast(self.outlook) if self.outlook else [],
            "Does the model fit?": self._check(),
            "How the estimates are made": self._method(),
            "How the data were read": [Points(list(notes))] if notes else [],
        }

    @cached_property
    def _scale(self) -> Scale:
        return Scale.of(self.fit.family_, self.fit.pooled_, self.time_unit)

    @cached_property
    def _estimates(self) -> pd.DataFrame:
        table = self.fit.estimates_
        scaled = table.columns.intersection(["estimate", "lower", "upper"])
        return table.assign(**{name: table[name] * self._scale.factor for name in scaled})

    @cached_property
    def _flagged(self) -> pd.Index | None:
        if not (self.fit.has_posterior and "relative_risk" in self._estimates):
            return None
        return self.fit.flag(relative_risk=1.0, fdr=_FDR).index

    @property
    def _level(self) -> str:
        return f"{100 * (1 - self.fit.alpha):g}%"

    def _timed(self, name: str) -> str:
        return f"{name} ({self.time_unit})" if self.time_unit else name

    def _flag_sentences(self) -> list[str]:
        if self._flagged is None:
            return []
        if not len(self._flagged):
            return ["No unit is clearly worse than the fleet."]
        what = "rows" if self.fit._sample.unit is None else "units"
        count, verb = len(self._flagged), "is" if len(self._flagged) == 1 else "are"
        return [
            f"{count:,} of the {len(self._estimates):,} {what} {verb} flagged as worse than the "
            f"fleet. At most {_FDR:.0%} of the flags are expected to be wrong."
        ]

    def _ranking(self) -> list[Block]:
        fit, order = self.fit, ranked(self.fit)
        shown = len(order) if len(order) <= units.MOST_NAMED else _SHOWN

        def draw(ax: "Axes") -> None:
            pooled = fit.pooled_ * self._scale.factor
            units.draw_estimates(ax, self._estimates, order[:shown], pooled, fit.family_, fit.alpha)
            ax.set_xlabel(plain(self._scale.name, None))

        caption = "Worst first." if shown == len(order) else f"The worst {shown} of {len(order):,}."
        if "lower" in self._estimates:
            caption += " A long bar means that the data say little about the unit."
        if is_failure_rate(fit.family_) and fit.family_.name not in ("exponential", "poisson"):
            age = describe_span(fit.reference_age_, self.time_unit)
            caption += f" Rates are averages from new to an age of {age}, so units compare fairly."
        if fit.coefficients_ is not None:
            caption += " They are for average covariates."
        blocks: list[Block] = [Picture.of(draw, caption, 1.2 + 0.22 * shown)]
        blocks.append(self._rank_table(order[:shown], 1))
        if len(rest := order[shown:_FOLDED]):
            folded = f"Ranks {shown + 1} to {shown + len(rest)} of {len(order):,}"
            blocks.append(self._rank_table(rest, shown + 1, folded))
        return blocks

    def _rank_table(self, rows: Ints, first: int, folded: str = "") -> Grid:
        table, sample = self._estimates.iloc[rows], self.fit._sample
        names = [str(name) for name in table.index.names if name is not None]
        columns = [
            ("Rank", [str(rank) for rank in range(first, first + len(rows))]),
            (" / ".join(names) or "Row", list(map(unit_name, table.index))),
        ]
        numbers = {"Failures": table["events"], self._timed("Exposure"): table["exposure"]}
        if sample.unit is None and sample.weights.max() > 1:
            numbers = {"Such units": sample.weights[rows]} | numbers
        numbers[self._scale.name] = table["estimate"]
        columns += [(name, list(map(figure, values))) for name, values in numbers.items()]
        if "lower" in table:
            ends = table["lower"].map(figure) + " to " + table["upper"].map(figure)
            columns.append((f"{self._level} interval", list(ends)))
        if "relative_risk" in table:
            columns.append(("Against the fleet", list(table["relative_risk"].map(figure) + " ×")))
        if self._flagged is not None and len(self._flagged):
            columns.append(("Flagged", list(np.where(table.index.isin(self._flagged), "yes", ""))))
        if self.outlook:
            expected = [figure(round(value, 2)) for value in self.outlook.by_unit[rows]]
            columns.append((f"Expected, next {self.outlook.span}", expected))
        header, cells = zip(*columns, strict=True)
        return Grid(list(header), list(map(list, zip(*cells, strict=True))), 2, folded)

    def _forecast(self, outlook: Outlook) -> list[Block]:
        def draw(ax: "Axes") -> None:
            curves.draw_forecast(ax, outlook.table, self.fit.alpha)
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
            " ".join(outlook.sentences()),
            Picture.of(
                draw, "Failures from now on, added up. The real count should stay in the band."
            ),
            Grid(["Within", "Expected failures", f"{self._level} prediction interval"], rows),
        ]

    def _check(self) -> list[Block]:
        fit = self.fit
        if fit._sample.kind == "counts":
            return []
        try:
            verdict = fit.compare_km().verdict
        except ValueError as refusal:
            return [str(refusal)]
        if fit._sample.kind == "history":
            plot, caption = fit.plot_cumulative_repairs, "Repairs a unit by each age."
        else:
            plot, caption = fit.plot_survival_function, "The share still working at each age."
        caption += " The grey steps assume no model, and a good fit follows them."
        label = plain(self._timed("Age"), None)
        return [verdict, Picture.of(lambda ax: plot(ax).set_xlabel(label), caption)]

    def _method(self) -> list[Block]:
        fit, factor, name = self.fit, self._scale.factor, plain(self._scale.name, None)
        pooled, alone = fit.pooled_ * factor, fit.unpooled_.to_numpy() * factor

        def shrinkage(ax: "Axes") -> None:
            units.draw_shrinkage(ax, self._estimates, alone, pooled, fit.family_).set_ylabel(name)

        def spread(ax: "Axes") -> None:
            atoms = fit.prior_.assign(estimate=fit.prior_["estimate"] * factor)
            prior.draw_prior(ax, atoms, pooled, fit.family_).set_xlabel(name)

        blocks: list[Block] = [
            "A unit with a short record can look very good or very bad by luck. So each estimate "
            "weighs the unit's own record against what the whole fleet shows: a long record keeps "
            "its own value, and a short one moves towards those of the others.",
            Picture.of(shrinkage, "A line is a unit. A triangle is a value off the scale."),
        ]
        if fit.prior_ is not None:
            blocks.append(Picture.of(spread, "How much the units really differ, as fitted.", 2.8))
        if (effects := fit.coefficients_) is not None:
            rows = [[str(term), *map(fact, row)] for term, row in effects.iterrows()]
            blocks.append(Grid(["Covariate", *map(str, effects.columns)], rows))
        facts = [[str(label), fact(value)] for label, value in fit.summary.items()]
        return [*blocks, Grid([], facts, 2, "The fit in detail")]
