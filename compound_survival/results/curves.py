"""Each unit's compound curve beside its own Kaplan-Meier curve."""

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, check_table_size
from compound_survival.prediction import life
from compound_survival.prediction.forecast import Part
from compound_survival.prediction.unit_curves import survival_by_unit
from compound_survival.sample import Roster, Sample


def curves_beside_kaplan_meier(
    parts: list[Part], rows: Sample, roster: Roster, ages: Floats
) -> pd.DataFrame:
    """A row for each of the roster's units and each age."""
    check_table_size(rows.n_units, 4 * len(ages), "ask for fewer times")
    ours = life.survival_curves(parts, roster.index, ages).to_numpy().T
    own = np.full(ours.shape, np.nan)
    own[roster.known.row] = survival_by_unit(rows, ages)[roster.known.unit]
    labels = roster.index.to_flat_index()
    index = pd.MultiIndex.from_product([labels, ages], names=[labels.name or "unit", "time"])
    return pd.DataFrame({"kaplan_meier": own.ravel(), "compound": ours.ravel()}, index)
