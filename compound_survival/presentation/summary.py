"""A fit in brief, for a terminal or a notebook."""

import html
import textwrap
from typing import Any

import pandas as pd

from compound_survival.results import Diagnostics, Results

_SHOWN = 5


def print_summary(results: Results) -> None:
    """Print the facts, the findings, any coefficients, and the worst units and groups."""
    print(as_text(results.diagnostics, worst_units(results), worst_groups(results)))


def worst_units(results: Results) -> pd.DataFrame:
    """The few rows of the estimates that a summary shows."""
    table = results.estimates_
    pick = table.nlargest if results.family_.larger_is_worse else table.nsmallest
    return pick(_SHOWN, "estimate")


def worst_groups(results: Results, most: int = _SHOWN) -> pd.DataFrame | None:
    """The worst groups of each level, if the fit has groups."""
    if (table := results.group_estimates_) is None:
        return None
    table = table.sort_values(table.columns[0], ascending=not results.family_.larger_is_worse)
    levels = table.groupby(level="level", sort=False)
    return pd.concat([groups.head(most) for _, groups in levels])


def _shown(value: Any) -> str:
    if isinstance(value, int) or (isinstance(value, float) and 1e4 <= value < 1e12):
        return f"{value:,.0f}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _tables(
    summary: Diagnostics, worst: pd.DataFrame, groups: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    tables = {"Coefficients": summary.coefficients, "Worst units": worst, "Worst groups": groups}
    return {title: table for title, table in tables.items() if table is not None}


def as_text(summary: Diagnostics, worst: pd.DataFrame, groups: pd.DataFrame | None) -> str:
    """The summary for a terminal."""
    width = max(map(len, summary.facts.index))
    parts = ["\n".join(f"{k:>{width}} = {_shown(v)}" for k, v in summary.facts.items())]
    parts += [textwrap.fill(finding, 88) for finding in summary.findings]
    for title, table in _tables(summary, worst, groups).items():
        parts.append(f"{title}\n{table.to_string(float_format=_shown)}")
    return "\n\n".join(parts)


def as_html(summary: Diagnostics, worst: pd.DataFrame, groups: pd.DataFrame | None) -> str:
    """The summary for a notebook. The classes keep its maths renderer off users' labels."""
    parts = [f"<p>{html.escape(finding)}</p>" for finding in summary.findings]
    parts.append(summary.facts.map(_shown).to_frame().to_html(header=False))
    for title, table in _tables(summary, worst, groups).items():
        parts.append(f"<p><b>{title}</b></p>{table.to_html(float_format=_shown)}")
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
