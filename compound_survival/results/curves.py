"""Each unit's compound curve beside its own Kaplan-Meier curve."""

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats, Ints, check_table_size
from compound_survival.errors import Refusal
from compound_survival.prediction import life
from compound_survival.prediction.forecast import Part
from compound_survival.prediction.unit_curves import survival_by_unit
from compound_survival.product_limit.turnbull import Turnbull
from compound_survival.sample import Roster, Sample
from compound_survival.sample.inspections import at_upper_bounds

_MOST_TURNBULL = 5000


def curves_beside_kaplan_meier(
    parts: list[Part], rows: Sample, roster: Roster, ages: Floats
) -> pd.DataFrame:
    """A row for each of the roster's units and each age."""
    check_table_size(rows.n_units, 4 * len(ages), "ask for fewer times")
    ours = life.survival_curves(parts, roster.index, ages).to_numpy().T
    own = np.full(ours.shape, np.nan)
    units = roster.known.unit
    own[roster.known.row] = (
        _turnbull(rows, units, ages) if rows.inspected else survival_by_unit(rows, ages)[units]
    )
    labels = roster.index.to_flat_index()
    index = pd.MultiIndex.from_product([labels, ages], names=[labels.name or "unit", "time"])
    return pd.DataFrame({"kaplan_meier": own.ravel(), "compound": ours.ravel()}, index)


def _turnbull(rows: Sample, units: Ints, ages: Floats) -> Floats:
    """Some units × ages. A curve is missing past its unit's last row, unless it is zero."""
    if len(units) > _MOST_TURNBULL:
        problem = f"Each unit's own curve takes a fit, and the limit is {_MOST_TURNBULL:,} units"
        raise Refusal(problem, "name fewer with $units")
    positions = pd.Series(np.arange(len(rows))).groupby(rows.unit_codes).indices
    table = np.empty((len(units), len(ages)))
    for curve, unit in zip(table, units, strict=True):
        own = rows.take(positions[unit])
        curve[:] = Turnbull.of(own).survival(ages)
        curve[(ages > at_upper_bounds(own).time.max()) & (curve > 0)] = np.nan
    return table
