"""The Lévy distance, in which Fox's estimates of a distribution converge."""

from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.sample import Columns, read_times

_QUANTILES = 100_000


def levy_distance(first: Any, second: Any) -> float:
    """The least ε with A(x − ε) − ε ≤ B(x) ≤ A(x + ε) + ε for all x.

    It depends on the unit of measurement.

    Parameters
    ----------
    first, second
        Each is a table with the columns ``estimate`` and ``mass``, such as a fitter's ``prior_``;
        or values of equal mass; or a SciPy distribution, which is read to within 0.00001.

    Examples
    --------
    >>> levy_distance([0.0], [0.25])
    0.25
    """
    graphs = [_graph(first, "first"), _graph(second, "second")]
    # The distance is the widest gap between the two graphs along the lines x + y = constant.
    corners = np.concatenate([line for line, _ in graphs])
    one, other = (np.interp(corners, *graph) for graph in graphs)
    return float(np.abs(one - other).max())


def _graph(distribution: Any, name: str) -> tuple[Floats, Floats]:
    """The values of x + y and of y at the corners of a distribution function's staircase."""
    if hasattr(distribution, "ppf"):
        distribution = distribution.ppf((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    if isinstance(distribution, pd.DataFrame):
        columns = Columns(distribution, estimate="estimate", mass="mass")
        values, mass = columns.numbers("estimate", negative=True), columns.numbers("mass")
        if not mass.any():
            raise Refusal("has no mass", argument=name)
    else:
        values = read_times(distribution, name, negative=True)
        mass = np.ones(len(values))
    order = np.argsort(values)
    heights = np.repeat(np.append(0.0, np.cumsum(mass[order]) / mass.sum()), 2)[1:-1]
    return np.repeat(values[order], 2) + heights, heights
