"""The sections that compare units, groups and covariates at equal age."""

from typing import TYPE_CHECKING

import numpy as np

from compound_survival.arrays import Ints
from compound_survival.presentation.plots import units
from compound_survival.presentation.plots.style import one_line, plain, unit_name
from compound_survival.presentation.report.blocks import Block, Column, Grid, Picture, Section
from compound_survival.presentation.report.figures import (
    capital,
    fact,
    figure,
    intervals,
    listed,
    percent,
)
from compound_survival.presentation.report.fleet import Fleet
from compound_survival.presentation.summary import worst_groups
from compound_survival.results.flags import MATERIAL_RISK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN, _FOLDED, _NAMED = 15, 500, 3


def ranking(fleet: Fleet) -> Section:
    """The units in order, if the data tell them apart."""
    results, noun = fleet.results, fleet.noun
    if not fleet.units_differ:
        if results.settings.method.name == "pooled" or fleet.has_items_to_list:
            return Section()
        why = ", as each has only one life" * fleet.is_of_single_items
        return Section(
            points=[f"The data cannot tell the {noun.many} apart{why}, so none is ranked."]
        )
    order = results.worst_first()
    # All that are called worse come first, so that a printed page shows them.
    order = order[np.argsort(~fleet.flagged[order], kind="stable")]
    shown = int(np.clip(fleet.flagged.sum(), _SHOWN, units.MOST_NAMED))
    shown = len(order) if len(order) <= _SHOWN + 5 else shown
    grid = _table(fleet, order[:_FOLDED])
    blocks: list[Block] = [_basis(fleet), grid.part(slice(shown))]
    if len(order) > shown:
        folded = f"Ranks {shown + 1} to {min(len(order), _FOLDED)} of {len(order):,}"
        blocks.append(grid.part(slice(shown, None), folded))
    blocks += _pictures(fleet, order[: min(shown, _SHOWN + 5)])
    return Section(f"How the {noun.many} compare", list(filter(None, blocks)), _worse(fleet, order))


def _pictures(fleet: Fleet, rows: Ints) -> list[Block]:
    results, scale, noun = fleet.results, fleet.scale, fleet.noun
    table, label = fleet.estimates.copy(), plain(scale.label, None)
    table[table.columns.intersection(["estimate", "lower", "upper"])] *= scale.factor
    whole = results.pooled_ * scale.factor, results.family_

    def estimates(ax: "Axes") -> None:
        units.draw_estimates(ax, table, rows, *whole, results.settings.alpha).set_xlabel(label)

    def shrinkage(ax: "Axes") -> None:
        alone = results.unpooled_.to_numpy() * scale.factor
        units.draw_shrinkage(ax, table, alone, *whole).set_ylabel(label)
        ax.set_xticks([0, 1], ["Own record alone", "Estimate"])

    first = (
        "Worst first." if len(rows) == len(table) else f"The worst {len(rows)} of {len(table):,}."
    )
    if results.has_posterior:
        first += f" A long bar means that the data say little about that {noun.one}."
    second = (
        "A short record can look very good or very bad by luck, so it moves towards the others. "
        f"Each line is one {noun.one}, and a triangle is off the scale."
    )
    height = max(1.2 + 0.17 * len(rows), 3.0)
    return [Picture.of(estimates, first, height), Picture.of(shrinkage, second, height)]


def _basis(fleet: Fleet) -> str:
    """On what terms the units are compared."""
    results, noun, said = fleet.results, fleet.noun, []
    if age := fleet.reference_age:
        said.append(f"All are compared at equal age, by their average rate from new to {age}.")
        said.append(f"The whole fleet's is {fleet.scale.show(results.pooled_)}.")
    if results.has_posterior:
        bar = f"by a factor of about {MATERIAL_RISK:g} or more, " * (
            "relative_risk" in fleet.estimates
        )
        said.append(
            f"Those called worse than the fleet are so {bar}with no more than one in ten of them "
            "likely to be a false alarm."
        )
    if fleet.diagnostics.coefficients is not None:
        said.append("Estimates are for average covariates.")
    if (design := results.sample.design) is not None and design.offsets.any():
        said.append(f"Estimates take {' + '.join(design.means.index[design.offsets])} as 0.")
    if results.sample.levels:
        said.append(f"An estimate includes the effects of the {noun.one}'s groups.")
    return " ".join(said)


def _worse(fleet: Fleet, order: Ints) -> list[str]:
    """The flagged units. Those with the most failures to come are named first."""
    if not fleet.results.has_posterior:
        return []
    if not len(rows := order[fleet.flagged[order]]):
        return [f"No {fleet.noun.one} is clearly worse than the fleet as a whole."]
    share = ""
    if fleet.outlook and fleet.estimates.index.is_unique:
        coming, total = fleet.outlook.by_unit[rows], fleet.outlook.units["expected"].sum()
        rows = rows[np.argsort(-coming, kind="stable")]
        share = f", with {percent(coming.sum() / (total or 1.0))} of the failures to come"
        if 0 < (left := np.count_nonzero(coming)) < len(rows):
            share = f"; {left:,} {'is' if left == 1 else 'are'} still in service{share}"
    table = fleet.estimates.iloc[rows[:_NAMED]]
    names = fleet.names(table.index)
    if "relative_risk" in table:
        ratios = list(map(_ratio, table["relative_risk"]))
        ratios[0] += " times the fleet's rate"
        names = [
            f"{name} ({ratio}{' times' * (k > 0)})"
            for k, (name, ratio) in enumerate(zip(names, ratios, strict=True))
        ]
    start = f"{fleet.counted(len(rows))} {'is' if len(rows) == 1 else 'are'} worse than the fleet"
    start += " at equal age" * bool(fleet.reference_age)
    return [f"{start}{share}. Look first at {listed(names)}."]


def _table(fleet: Fleet, rows: Ints) -> Grid:
    table, sample, scale = fleet.estimates.iloc[rows], fleet.results.sample, fleet.scale
    name = "Row" if sample.unit is None else capital(fleet.noun.one)
    columns = [
        Column("Rank", [str(rank + 1) for rank in range(len(rows))], "minor"),
        Column(name, list(map(unit_name, table.index)), "label"),
    ]
    if sample.unit is None and sample.weights.max() > 1:
        columns.append(Column("Such units", list(map(figure, sample.weights[rows])), "minor"))
    if fleet.has_items:
        items = sample.by_unit((~sample.continued).astype(float))[rows]
        columns.append(Column("Items", list(map(figure, items)), "minor"))
    columns.append(Column("Failures so far", list(map(figure, table["events"]))))
    columns.append(Column(fleet.timed("Exposure"), list(map(figure, table["exposure"])), "minor"))
    columns.append(Column(scale.name, list(map(scale.show, table["estimate"]))))
    if "lower" in table:
        columns.append(Column(f"{fleet.level} interval", intervals(table, scale.show), "minor"))
    if "relative_risk" in table:
        risks = table["relative_risk"].map(figure) + " ×"
        columns.append(Column("Against the fleet", list(risks), "minor"))
    if fleet.flagged.any():
        marks = list(np.where(fleet.flagged[rows], "yes", ""))
        columns.append(Column("Worse than the fleet", marks))
    return Grid(columns)


def groups(fleet: Fleet) -> Section:
    """The worst groups of each level."""
    if (table := worst_groups(fleet.results, _SHOWN)) is None:
        return Section()
    effect, labels = table.columns[0], table.index.to_frame(index=False).map(unit_name)
    columns = [Column(capital(str(name)), list(own), "label") for name, own in labels.items()]
    columns += [
        Column("Failures", list(map(figure, table["events"])), "minor"),
        Column(capital(effect.replace("_", " ")), list(map(figure, table[effect]))),
        Column(f"{fleet.level} interval", intervals(table)),
    ]
    caption = f"Up to {_SHOWN} of each level, against a typical one with all else equal."
    points = []
    if effect == "relative_risk":
        names = [" ".join(map(one_line, own[-2:])) for own in table.index]
        worse = table.set_axis(names).query("lower > 1").sort_values(effect, ascending=False)
        risks = worse.loc[(worse[effect] > MATERIAL_RISK) & ~worse.index.duplicated(), effect]
        if named := [f"{name} ({_ratio(risk)} times)" for name, risk in risks.items()]:
            points.append(f"Failing more than is typical: {listed(named)}.")
    return Section("Groups", [Grid(columns, caption)], points)


def covariates(fleet: Fleet) -> Section:
    """The coefficients."""
    if (table := fleet.diagnostics.coefficients) is None:
        return Section()
    columns = [Column("Covariate", list(map(unit_name, table.index)), "label")]
    for place, (name, values) in enumerate(table.items()):
        columns.append(
            Column(str(name), list(map(fact, values)), "minor" if place > 2 else "number")
        )
    return Section("Covariates", [Grid(columns)])


def _ratio(risk: float) -> str:
    return figure(float(f"{risk:.2g}"))
