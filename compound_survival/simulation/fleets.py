"""Simulated lifetimes and failure counts."""

from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from compound_survival import families
from compound_survival.arrays import Floats
from compound_survival.errors import Refusal
from compound_survival.simulation import truth

Seed: TypeAlias = int | np.random.Generator | None


def simulate_fleet(
    family: str | families.Family,
    prior: truth.Prior,
    n: int,
    *,
    masses: Any = None,
    censoring: Any = None,
    items: int = 1,
    seed: Seed = None,
) -> pd.DataFrame:
    """Simulate right-censored lifetimes of units whose parameters are known.

    Parameters
    ----------
    family
        A family of known shape. A hazard family's rate is read at its ``reference_age``.
    prior
        The distribution of the units' parameters: a frozen SciPy distribution, or an array of
        atoms.
    n
        The number of units.
    masses
        The atoms' relative probabilities. They are equal by default.
    censoring
        When observation ends: a frozen SciPy distribution, one time for all, or a time for each
        row. By default every item is followed until it fails.
    items
        The number of lifetimes that each unit has.
    seed
        A seed or a NumPy generator.

    Returns
    -------
    DataFrame
        A row for each lifetime: ``unit``, ``duration``, ``failed``, and the unit's parameter,
        ``truth``.
    """
    family, rng = families.resolve(family), np.random.default_rng(seed)
    _require_positive(n=n, items=items)
    unit = np.repeat(np.arange(n), items)
    theta = truth.draw(prior, masses, n, rng)[unit]
    truth.require_parameters(family, theta)
    life = family.draw(theta, rng)
    end = _times("censoring", np.inf if censoring is None else censoring, len(unit), rng)
    if not family.negative and end.min() < 0:
        raise Refusal(f"must not be negative for the {family.name} family", argument="censoring")
    duration = np.minimum(life, end)
    if not np.isfinite(duration).all():
        raise Refusal("Some units never fail under this prior", "give a finite $censoring")
    return pd.DataFrame({"unit": unit, "duration": duration, "failed": life <= end, "truth": theta})


def simulate_counts(
    prior: truth.Prior,
    exposure: Any,
    n: int | None = None,
    *,
    masses: Any = None,
    seed: Seed = None,
) -> pd.DataFrame:
    """Simulate the Poisson failure counts of units with constant, known rates.

    Parameters
    ----------
    prior, masses, seed
        As in `simulate_fleet`.
    exposure
        Each unit's time at risk: an array, one time for all, or a frozen SciPy distribution.
    n
        The number of units, unless `exposure` is an array.

    Returns
    -------
    DataFrame
        A row for each unit: ``unit``, ``events``, ``exposure``, and the unit's rate, ``truth``.
    """
    if n is None:
        if np.ndim(exposure) == 0:
            raise Refusal("is required unless exposure gives a time for each unit", argument="n")
        n = len(exposure)
    _require_positive(n=n)
    rng = np.random.default_rng(seed)
    rate = truth.draw(prior, masses, n, rng)
    truth.require_parameters(families.Exponential(), rate)
    time = _times("exposure", exposure, n, rng)
    if time.min() < 0 or time.max() == np.inf:
        raise Refusal("must be finite and not negative", argument="exposure")
    events = rng.poisson(rate * time)
    return pd.DataFrame({"unit": np.arange(n), "events": events, "exposure": time, "truth": rate})


def _require_positive(**counts: int) -> None:
    for name, value in counts.items():
        if not isinstance(value, Integral) or value < 1:
            raise Refusal(f"must be a positive integer, not {value!r}", argument=name)


def _times(name: str, source: Any, rows: int, rng: np.random.Generator) -> Floats:
    drawn = source.rvs(size=rows, random_state=rng) if hasattr(source, "rvs") else source
    times = np.asarray(drawn, dtype=float)
    if times.shape not in ((), (rows,)) or np.isnan(times).any():
        raise Refusal(f"must be a frozen SciPy distribution, one time, or {rows} times", "", name)
    return np.full(rows, times)
