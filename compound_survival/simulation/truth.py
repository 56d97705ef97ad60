"""The true distribution of the parameters: drawing from it, and integrating over it."""

from typing import Any, TypeAlias

import numpy as np
from scipy import special

from compound_survival.arrays import Floats, sum_by
from compound_survival.errors import Refusal
from compound_survival.families import Family

Prior: TypeAlias = Any
"""A frozen SciPy distribution, or the values that the parameter may take."""

_REACH = 7.0  # Normal scores; the mass beyond is 1e-12 a side.


def draw(prior: Prior, masses: Any, n: int, rng: np.random.Generator) -> Floats:
    """Draw n parameters."""
    if _is_distribution(prior, masses):
        return np.asarray(prior.rvs(size=n, random_state=rng), dtype=float)
    atoms, masses = _read_atoms(prior, masses)
    return rng.choice(atoms, size=n, p=masses)


def discretise(prior: Prior, masses: Any, nodes: int) -> tuple[Floats, Floats]:
    """About `nodes` atoms, or fewer, that stand for the prior, and their relative masses."""
    if not _is_distribution(prior, masses):
        return _merge(*_read_atoms(prior, masses), nodes)
    # The trapezoid rule in normal scores reaches far into both tails, and converges
    # geometrically where the likelihood is smooth.
    scores = np.linspace(-_REACH, _REACH, nodes)
    atoms = np.asarray(prior.ppf(special.ndtr(scores)), dtype=float)
    if hasattr(prior, "pmf"):
        return np.unique(atoms), prior.pmf(np.unique(atoms))
    return atoms, np.exp(-(scores**2) / 2)


def require_parameters(family: Family, theta: Floats) -> None:
    """Refuse values outside the family's parameter space."""
    low, high = family.from_link(np.array([-np.inf, np.inf]))
    if (outside := ~((low <= theta) & (theta <= high) & np.isfinite(theta))).any():
        raise Refusal(
            f"reaches {theta[outside][0]:g}, but the {family.name} family's parameter lies "
            f"between {low:g} and {high:g}",
            argument="prior",
        )


def _is_distribution(prior: Prior, masses: Any) -> bool:
    if hasattr(prior, "rvs") and masses is not None:
        raise Refusal("go with an array of atoms, not with a SciPy distribution", argument="masses")
    return hasattr(prior, "rvs")


def _read_atoms(prior: Prior, masses: Any) -> tuple[Floats, Floats]:
    problem = "must be a frozen SciPy distribution, or a flat array of finite numbers"
    try:
        atoms = np.atleast_1d(np.asarray(prior, dtype=float))
    except (TypeError, ValueError):
        raise Refusal(problem, argument="prior") from None
    if atoms.ndim > 1 or not len(atoms) or not np.isfinite(atoms).all():
        raise Refusal(problem, argument="prior")
    masses = np.ones(len(atoms)) if masses is None else np.atleast_1d(masses).astype(float)
    if masses.shape != atoms.shape or not (masses.min() >= 0 and 0 < masses.sum() < np.inf):
        raise Refusal(
            "must give each atom a number of at least 0, and not all 0", argument="masses"
        )
    return atoms[masses > 0], masses[masses > 0] / masses.sum()


def _merge(atoms: Floats, masses: Floats, nodes: int) -> tuple[Floats, Floats]:
    """Replace runs of close atoms by their mean, so that an empirical prior costs O(n)."""
    atoms, codes = np.unique(atoms, return_inverse=True)
    masses = sum_by(codes, masses, len(atoms))
    if len(atoms) <= nodes:
        return atoms, masses
    # Cuts by rank resolve the bulk and the tails; cuts by value keep clusters apart.
    scores = special.ndtri(np.clip(np.cumsum(masses) - masses / 2, 1e-15, 1 - 1e-15))
    cells = [np.floor((v - v[0]) / np.ptp(v) * (nodes // 2)) for v in (scores, atoms)]
    starts = np.flatnonzero(np.diff(cells[0] + cells[1], prepend=-1))
    totals = np.add.reduceat(masses, starts)
    return np.add.reduceat(masses * atoms, starts) / totals, totals
