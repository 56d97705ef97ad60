"""A later extract of a fleet's records, which may list items that an earlier one did."""

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.sample.columns import listing, positions
from compound_survival.sample.ties import tie_ages

_COINCIDENCE = 1e-4
"""Rows of other items would look like the earlier ones again with at most this chance."""
_CHANGED = 0.1
"""The share of rows, or of keys, that may differ between two extracts of the same items."""


def supersede(earlier: pd.DataFrame, later: pd.DataFrame) -> tuple[Bools, Floats]:
    """Which earlier rows stay, and where they now stop.

    Later rows that overlap an item's record replace it from their first entry on.
    """
    old, new = _spans(earlier, later, "item")
    last = new.sort_values("stop", kind="stable").groupby("key").last().reindex(old["key"])
    first = new.groupby("key")["start"].min().reindex(old["key"]).to_numpy()
    end, ends_failed = last["stop"].to_numpy(), last["failed"].eq(True).to_numpy()
    reached = (old["stop"] > first) | (old["start"] >= first)
    overlaps = reached & ((old["start"] < end) | (old["start"] == first))
    replaced = (reached & overlaps.groupby(old["key"]).transform("any")).to_numpy()
    conflicts = {
        "leave out an earlier failure": old["failed"] & ~_among(old, new, "key", "stop", "failed"),
        "are younger than before": (old["stop"] > end) & ~ends_failed,
        "put the same ages in another unit": ~_among(old, new, "key", "unit"),
    }
    for problem, bad in conflicts.items():
        if len(items := earlier["item"][replaced & np.asarray(bad)].unique()):
            raise Refusal(
                f"The new rows of the items {listing(items)} {problem}",
                "give each physical item its own $item label, and begin a row that continues "
                "another at that row's end, with $entry",
            )
    stops = np.where(replaced, first, earlier["durations"])
    return ~(replaced & (old["start"] >= first).to_numpy()), stops


def refuse_repeats(earlier: pd.DataFrame, later: pd.DataFrame, labelled: bool) -> None:
    """Refuse rows of unnamed items that seem to be the earlier items over again."""
    if len(later) < 2:
        return
    old, new = _spans(earlier, later, "unit")
    repeats = _same_rows(old, new) or _same_rows(old[old["failed"]], new[new["failed"]])
    if not repeats and 2 * len(new) >= np.sum(~old["failed"]):
        new = new[~(new["failed"] & _among(new, old, "key", "stop", "failed"))]
        repeats = _grown_older(old, new, named="unit" in earlier)
        if labelled and not repeats:
            labels = earlier.index.append(later.index)
            codes = labels.factorize()[0]
            old, new = (
                part.assign(key=part["key"] * len(codes) + codes[part.index]) for part in (old, new)
            )
            repeats = _grown_older(old, new, named=labels.dtype.kind == "O")
    if repeats:
        raise Refusal(
            "The new rows seem to list earlier items again, which would count them twice",
            "name the items with $item in fit_sequence, or fit the latest extract alone",
        )


def _spans(earlier: pd.DataFrame, later: pd.DataFrame, key: str) -> list[pd.DataFrame]:
    """Both tables with tied ages, and with codes for the unit and for the column `key`."""
    both = pd.concat([earlier, later], ignore_index=True)
    codes: dict[str, Ints | int] = {"unit": 0}
    for name in {"unit", key} & set(both):
        positions(pd.Index(earlier[name].unique()), pd.Index(later[name].unique()))
        codes[name] = pd.factorize(both[name])[0]
    start = both["entry"].fillna(0.0).to_numpy() if "entry" in both else np.zeros(len(both))
    start, stop = tie_ages(start, both["durations"].to_numpy())
    columns = {"start": start, "stop": stop, "failed": both.get("event_observed", True)}
    spans = pd.DataFrame(columns | {"unit": codes["unit"], "key": codes[key]})
    return [spans[: len(earlier)], spans[len(earlier) :]]


def _hashes(rows: pd.DataFrame, *names: str) -> pd.Series:
    return pd.util.hash_pandas_object(rows[list(names)], index=False)


def _among(rows: pd.DataFrame, others: pd.DataFrame, *names: str) -> pd.Series:
    return _hashes(rows, *names).isin(_hashes(others, *names))


def _same_rows(old: pd.DataFrame, new: pd.DataFrame) -> bool:
    """Whether the shorter table is in the longer, more fully than rounded ages explain."""
    few, many = (_hashes(rows, "key", "stop", "failed") for rows in sorted([old, new], key=len))
    found = few.isin(many).sum()
    # Good and Turing's estimate of the chance that another item's row has been seen before.
    chance = (many.duplicated(keep=False).sum() + 1) / (len(many) + 2)
    nearly_all = len(few) - found <= _CHANGED * (1 - chance) * len(few)
    return bool(nearly_all and chance ** few[few.isin(many)].nunique() < _COINCIDENCE)


def _grown_older(old: pd.DataFrame, new: pd.DataFrame, named: bool) -> bool:
    """Whether, key by key, the running rows are matched by new rows that are older.

    Keys that are `named` and have one row each time may well be the items themselves.
    """
    new = new[new["key"].isin(old["key"])]
    running = old[~old["failed"] & old["key"].isin(new["key"])]
    ranked = [part.sort_values("stop", ascending=False) for part in (running, new)]
    was, now = (part.assign(rank=part.groupby("key").cumcount()) for part in ranked)
    pairs = was.merge(now, "left", on=["key", "rank"], suffixes=("", "_now"))
    follows = (pairs["start_now"] < pairs["stop"]) & (pairs["stop"] <= pairs["stop_now"])
    matched = follows.groupby(pairs["key"]).all()
    older = (pairs["stop"] < pairs["stop_now"]).groupby(pairs["key"]).mean() > 0.5
    keys = matched.index[matched & older]
    n, m = (part["key"].value_counts().reindex(keys) for part in (running, new))
    most_match = matched.sum() >= (1 - _CHANGED) * new["key"].nunique()
    if not most_match or 2 * n.sum() < np.sum(~old["failed"]):
        return False
    one_each = named and len(keys) > 1 and old["key"].is_unique and new["key"].is_unique
    # By the ballot theorem, the chance that m other ages match n in this way.
    return bool(one_each or np.prod((m - n + 1) / (m + 1)) < _COINCIDENCE)
