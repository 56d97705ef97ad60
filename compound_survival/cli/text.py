"""Results as text for a terminal."""

import textwrap
from collections.abc import Iterable

import pandas as pd

from compound_survival.fitter import CompoundFitter
from compound_survival.presentation.plots.style import one_line
from compound_survival.presentation.report import Outlook
from compound_survival.presentation.report.figures import fact
from compound_survival.presentation.report.ranking import ranked

_SHOWN = 10
_WIDTH = 96


def paragraphs(sentences: Iterable[str]) -> str:
    """Each sentence on its own wrapped lines."""
    return "\n".join(textwrap.fill(sentence, _WIDTH) for sentence in sentences)


def table_text(table: pd.DataFrame) -> str:
    """A table with its labels on the left and its numbers rounded."""
    heading = " / ".join(str(name) for name in table.index.names if name is not None)
    cells = table.map(fact).set_axis([one_line(label) for label in table.index])
    return str(cells.rename_axis(columns=one_line(heading)).to_string(col_space=9))


def fit_text(fitter: CompoundFitter, time_unit: str | None, outlook: Outlook | None) -> str:
    """The summary, the worst units and the forecast."""
    summary, table = fitter.summary, fitter.estimates_
    width = max(map(len, summary.index))
    parts = ["\n".join(f"{name:{width}}  {fact(value)}" for name, value in summary.items())]
    parts.append(paragraphs(fitter.findings_))
    if fitter.coefficients_ is not None:
        parts.append(table_text(fitter.coefficients_))
    worst = table.iloc[ranked(fitter)[:_SHOWN]]
    worst = worst.rename_axis([name or "row" for name in worst.index.names])
    heading = f"The worst {_SHOWN} of {len(table):,}" if len(table) > _SHOWN else "Worst first"
    unit = f" (times in {time_unit})" if time_unit else ""
    parts.append(f"{heading}{unit}:\n{table_text(worst)}")
    if outlook is not None:
        parts.append(paragraphs(outlook.sentences()))
    return "\n\n".join(filter(None, parts))
