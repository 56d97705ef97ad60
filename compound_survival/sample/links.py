"""Tell an item's start/stop rows from separate items."""

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints


def pair_rows(
    unit: Ints, start: Floats, stop: Floats, failed: Bools, weights: Floats
) -> tuple[Ints, Ints, bool]:
    """Rows that are continued, the rows that continue them, and whether that reading is certain.

    Where no unit has two rows at risk at once, a row that starts as another stops continues it.
    In batches, ages may meet by chance, so rows pair off only if every late start finds a stop.
    """
    kept = np.flatnonzero((stop > start) & (weights > 0))
    rows = pd.DataFrame({"row": kept, "unit": unit[kept], "stop": stop[kept], "start": start[kept]})
    late = rows[rows["start"] != 0]
    if not late["start"].isin(rows["stop"]).any():
        return kept[:0], kept[:0], True
    # Tied rows pair off one to one, failures last: they more often end an item's record.
    rows = rows.iloc[np.argsort(failed[kept], kind="stable")]
    ends = [
        part.assign(age=part[side], tie=part.groupby(["unit", side]).cumcount())
        for part, side in ((rows, "stop"), (late, "start"))
    ]
    pairs = ends[0].merge(ends[1], on=["unit", "age", "tie"])
    first, second = pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy()
    order = kept[np.lexsort((start[kept], unit[kept]))]
    if not ((np.diff(unit[order]) == 0) & (start[order][1:] < stop[order][:-1])).any():
        return first, second, True
    if len(pairs) < len(late):
        return kept[:0], kept[:0], True
    return first, second, bool(rows["stop"].nunique() > 0.5 * len(rows))
