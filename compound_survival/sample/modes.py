"""The cause of each failure."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.sample.columns import Columns, listing
from compound_survival.sample.events import means_running
from compound_survival.sample.kinds import Lifetimes

MAX_MODES = 100
"""Each mode is a fit of its own."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputed(Lifetimes):
    """One mode's rows, of which some stand for several that end at different ages.

    Attributes
    ----------
    imputed, shares
        Rows × imputations: the upper bound of a failure, or else the age of censoring. And each
        imputation's share of its row.
    """

    imputed: Floats
    shares: Floats

    def take(self, rows: Ints | Bools | slice) -> Self:
        """The sample of some rows."""
        return replace(super().take(rows), imputed=self.imputed[rows], shares=self.shares[rows])


def read_modes(
    columns: Columns, failed: Bools | None, fitted: pd.Index | None = None
) -> tuple[Ints, pd.Index]:
    """Each row's position among the modes, or −1 if it did not fail; and the modes' labels.

    Without `failed`, the rows that have a mode did. New rows must have the `fitted` modes.
    """
    codes, values = pd.factorize(columns["mode"])
    labels = pd.Index(np.asarray(values), tupleize_cols=False)
    words = np.array([str(label).strip().casefold() for label in labels], dtype=object)
    blank = np.append((words == "") | labels.isna(), True)
    # A word such as "none" or 0 stands for a blank, unless failures bear it too.
    unused = np.append([means_running(label) for label in labels], False).astype(bool)
    if failed is not None:
        unused[codes[failed]] = False
    elif (doubtful := unused[:-1] & (blank[codes].any() | np.isin(words, ["s", "c"]))).any():
        problem = f"holds {listing(labels[doubtful])}, which may be a mode or mark a running row"
        raise columns.refusal("mode", problem, "say which rows failed with $event_observed")
    named = ~(blank | unused)
    if failed is not None:
        remedy = "leave it blank there, or mark those rows as failed"
        columns.refuse(named[codes] & ~failed, "mode", "is given without a failure", remedy)
        remedy = 'give those failures a mode, such as "unknown"'
        columns.refuse(~named[codes] & failed, "mode", "is blank despite a failure", remedy)
    modes = labels[named[:-1]]
    if len(modes) > MAX_MODES:
        problem = f"has {len(modes):,} values, and the limit is {MAX_MODES}"
        raise columns.refusal("mode", problem, "merge the rarer ones")
    if (alike := pd.Index(words[named[:-1]]).duplicated(keep=False)).any():
        problem = f"has labels that differ only in case or spacing ({listing(modes[alike])})"
        raise columns.refusal("mode", problem, "spell each mode in one way")
    modes = _in_order(modes) if fitted is None else fitted
    places = np.append(modes.get_indexer(labels), -1)
    if (unknown := named & (places < 0)).any():
        raise Refusal(
            f"has labels that the fit has not: {listing(labels[unknown[:-1]])}", "", "mode"
        )
    return np.where(named, places, -1)[codes], modes


def _in_order(labels: pd.Index) -> pd.Index:
    """The labels, sorted so that the rows' order does not matter. Blanks make codes floats."""
    labels = labels.infer_objects()
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():
        labels = labels.astype(np.int64)
    order = labels.map(str).argsort() if labels.dtype == object else labels.argsort()
    return labels[order].rename("mode")
