"""The oracle rule, and how far estimates fall short of it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from compound_survival import families
from compound_survival.arrays import Floats, chunks, summing
from compound_survival.errors import Refusal
from compound_survival.sample import Sample, read_counts, read_lifetimes
from compound_survival.simulation import truth


def oracle(
    family: str | families.Family,
    prior: truth.Prior,
    fleet: pd.DataFrame,
    *,
    masses: Any = None,
    nodes: int = 512,
) -> pd.Series:
    """E[θ | the unit's rows] under the true prior: the best that any rule can do.

    Parameters
    ----------
    family, prior, masses
        As in `simulate_fleet`. For counts the family is ``"exponential"``.
    fleet
        A table like those of `simulate_fleet` or `simulate_counts`.
    nodes
        A continuous prior, or one with more atoms than this, is replaced by this many atoms. The
        time taken is proportional to rows × nodes.

    Returns
    -------
    Series
        One value for each unit, in order of first appearance.
    """
    family = families.resolve(family)
    sample = _read(family, fleet)
    atoms, masses = truth.discretise(prior, masses, nodes)
    truth.require_parameters(family, atoms)
    by_unit = summing(sample.unit_codes, sample.n_units)
    # Sums are kept relative to each unit's largest term so far, which none can then underflow.
    peak = np.full(sample.n_units, np.finfo(float).min)
    total, moment = np.zeros((2, sample.n_units))
    for some in chunks(len(atoms), len(sample)):
        theta, mass = atoms[some], masses[some]
        table = by_unit @ _log_likelihood(family, sample, theta)
        earlier, peak = peak, np.maximum(peak, table.max(axis=1))
        rescale, terms = np.exp(earlier - peak), np.exp(table - peak[:, None])
        total, moment = total * rescale + terms @ mass, moment * rescale + terms @ (mass * theta)
    if not total.all():
        unit = sample.unit_index[total.argmin()]
        raise Refusal(f"The rows of unit {unit} are impossible under this family and prior")
    return pd.Series(moment / total, sample.unit_index, name="oracle")


def regret(
    estimates: Any,
    family: str | families.Family,
    prior: truth.Prior,
    fleet: pd.DataFrame,
    *,
    masses: Any = None,
) -> float:
    """The mean of (estimate − oracle)², whose expectation is a rule's excess over the Bayes risk.

    Parameters
    ----------
    estimates
        One for each unit, in order of first appearance, or one for all.
    family, prior, fleet, masses
        As in `oracle`.
    """
    return _mean_square(estimates, oracle(family, prior, fleet, masses=masses).to_numpy())


def modified_regret(estimates: Any, family: str | families.Family, fleet: pd.DataFrame) -> float:
    """The estimates' mean squared error, less that of the oracle for the fleet's own parameters.

    Its expectation is Gogate's modified regret (1.2.2). On one fleet it may be negative.

    Parameters
    ----------
    estimates
        One for each unit, in order of first appearance, or one for all.
    family, fleet
        As in `oracle`. The fleet needs its ``truth`` column.
    """
    _require_columns(fleet, "unit", "truth")
    theta = fleet.drop_duplicates("unit")["truth"].to_numpy(dtype=float)
    best = oracle(family, theta, fleet).to_numpy()
    return _mean_square(estimates, theta) - _mean_square(best, theta)


def _require_columns(fleet: pd.DataFrame, *names: str) -> None:
    if missing := [name for name in names if name not in getattr(fleet, "columns", ())]:
        raise Refusal(f"must be a simulated table, but it lacks the columns {missing}", "", "fleet")


def _read(family: families.Family, fleet: pd.DataFrame) -> Sample:
    if "exposure" not in getattr(fleet, "columns", ()):
        _require_columns(fleet, "unit", "duration", "failed")
        return read_lifetimes(
            "duration", "failed", data=fleet, unit="unit", negative=family.negative
        )
    if family.name not in ("exponential", "poisson"):
        raise Refusal(f"Counts over an exposure need the exponential family, not {family}")
    return read_counts("events", "exposure", data=fleet, unit="unit")


def _log_likelihood(family: families.Family, sample: Sample, theta: Floats) -> Floats:
    if sample.has_ages:
        return family.log_likelihood(sample.time, sample.failed, theta)
    return np.asarray(special.xlogy(sample.events[:, None], theta) - np.outer(sample.time, theta))


def _mean_square(estimates: Any, target: Floats) -> float:
    values = np.asarray(estimates, dtype=float)
    if values.shape not in ((), target.shape):
        problem = f"must hold one number for each of the {len(target)} units"
        raise Refusal(f"{problem}, and has shape {values.shape}", argument="estimates")
    return float(np.mean((values - target) ** 2))
