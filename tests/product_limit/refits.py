"""Kaplan-Meier by its definition, in exact fractions, to check the fast code against."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st


def exact_curve(time, failed, weights, entry):
    """The failure times, the jumps, the hazard increments and the mass left over."""
    rows = [row for row in zip(time, failed, map(Fraction, weights), entry, strict=True) if row[2]]
    ages = sorted({t for t, d, _, _ in rows if d})
    survival, jumps, hazards = Fraction(1), [], []
    for age in ages:
        at_risk = sum(w for t, _, w, e in rows if t >= age and (e < age or e == 0))
        hazards.append(sum(w for t, d, w, _ in rows if d and t == age) / at_risk)
        jumps.append(survival * hazards[-1])
        survival -= jumps[-1]
    return np.array(ages, float), np.array(jumps, float), np.array(hazards, float), float(survival)


def float_curve(time, failed, weights, entry):
    """The same in floats, for larger samples."""
    ages = np.unique(time[failed & (weights > 0)])[:, None]
    at_risk = ((time >= ages) & ((entry < ages) | (entry == 0))) @ weights
    hazards = ((time == ages) & failed) @ weights / at_risk
    survival = np.cumprod(np.append(1.0, 1 - hazards))
    return ages[:, 0], survival[:-1] * hazards, hazards, survival[-1]


def without(weights, row, weight_type):
    """The weights once one unit of a row is deleted."""
    left = np.array(weights, dtype=float)
    left[row] = max(left[row] - 1, 0) if weight_type == "count" else 0
    return left


def kernel(order, derivative, low=-1, high=1):
    """The kernel, by solving its moment conditions."""
    powers = np.add.outer(np.arange(order), np.arange(order)) + 1
    moments = (float(high) ** powers - float(low) ** powers) / powers
    target = np.eye(order)[derivative] * np.prod(np.arange(1, derivative + 1))
    polynomial = np.polynomial.Polynomial(np.linalg.solve(moments, target))
    if high == -low:
        return lambda y: polynomial(y) * (np.abs(y).round(11) <= 1)
    return lambda y: polynomial(y) * ((low < y.round(11)) & (y.round(11) < high))


@st.composite
def small_samples(draw, entry=True):
    """Few rows on few ages: ties, zero weights, gaps in the risk set and curves that reach zero."""
    weight_type = draw(st.sampled_from(["count", "sampling"]))
    sizes = [1, 0, 2, 5] if weight_type == "count" else [0.1, 0.2, 0.3, 0, 1.7, 1e-3, 40.5]
    late = st.integers(0, 8) if entry and draw(st.booleans()) else st.just(0)
    row = st.tuples(st.integers(0, 9), st.booleans(), st.sampled_from(sizes), late)
    rows = draw(st.lists(row, min_size=1, max_size=12).filter(lambda r: any(x[2] for x in r)))
    time, failed, weights, start = map(np.array, zip(*rows, strict=True))
    start = np.minimum(start, np.maximum(time - failed, 0))
    return 1.0 * time, failed, 1.0 * weights, 1.0 * start, weight_type
