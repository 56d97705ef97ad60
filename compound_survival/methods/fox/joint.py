"""The plug-in rule for a count with a second measurement."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special

from compound_survival.arrays import Floats, sum_by
from compound_survival.families import Bivariate, Family
from compound_survival.families.base import require_positive
from compound_survival.inference.npmle import solve_npmle
from compound_survival.methods.base import Bounds, Method, Rule
from compound_survival.methods.fox.counts import Counts
from compound_survival.sample import Sample

MAX_CELLS = 30_000_000
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class JointNPMLE(Method):
    """E[θ | x, y] under the maximum likelihood estimate of the joint prior of θ and ξ.

    It is for a `Bivariate` family whose second measurement y is N(ξ, sigma²). The count may be
    censored. The prior lies on a grid with steps of sigma/2 in ξ, and is fitted to y rounded to
    sigma/8.

    Parameters
    ----------
    sigma
        The standard deviation of y within a unit. If in doubt, take it too small.
    """

    sigma: float
    name: ClassVar[str] = "joint-npmle"

    def __post_init__(self) -> None:
        require_positive("sigma", self.sigma)

    def check(self, sample: Sample, family: Family) -> None:
        """Refuse all but one count and one second measurement a unit."""
        if not isinstance(family, Bivariate):
            raise self.refuse('is for a bivariate family, such as "poisson-normal"', "npmle")
        self.require_one_row_each(sample)

    def fit(self, sample: Sample, family: Family, bounds: Bounds) -> Rule:
        """Estimate the joint prior."""
        self.require_units(sample, 2)
        return _JointRule(self, sample, family, bounds)


class _JointRule(Rule):
    def __init__(self, method: JointNPMLE, sample: Sample, family: Family, bounds: Bounds) -> None:
        self._method, self.family, self._counts = method, family, Counts(method, sample, family)
        x, failed, z = self._read(sample)
        rows = pd.DataFrame({"x": x, "failed": failed, "z": np.rint(8 * z) / 8})
        totals = rows.assign(weight=sample.row_weights).groupby(list(rows))["weight"].sum()
        totals = totals[totals > 0]
        x, failed, z = (totals.index.get_level_values(name).to_numpy() for name in rows)
        xi = np.unique(np.rint(2 * z)) / 2
        steps = 30 + int(4 * np.sqrt(x.max()))
        if len(x) * len(xi) * steps > MAX_CELLS:
            raise method.refuse(f"would need more than {MAX_CELLS:,} likelihoods, given this sigma")
        # Counts spread as their square root does, and a censored one points past itself.
        theta = family.guess(np.linspace(0.1, np.sqrt(x.max() + 1) + 1, steps) ** 2 - 0.5)
        if bounds is not None:
            theta = np.unique(np.clip(theta, *np.multiply(bounds, self._counts.exposure)))
        self._theta, self._xi = (axis.ravel() for axis in np.meshgrid(theta, xi))
        table = special.softmax(self._log_likelihood(x, failed, z), axis=1)
        masses = solve_npmle(table, totals.to_numpy())[0]
        kept = masses > 1e-9 * masses.max()
        self._theta, self._xi, self._masses = self._theta[kept], self._xi[kept], masses[kept]
        self.estimates = self.predict(sample)

    def _read(self, sample: Sample) -> tuple[Floats, np.ndarray, Floats]:
        """The counts, whether they are uncensored, and the second measurements in sigmas."""
        uncensored = sample.failed | (not sample.has_ages)
        return (
            self._counts.read(sample),
            uncensored,
            np.asarray(sample.nuisance) / self._method.sigma,
        )

    def _log_likelihood(self, x: Floats, failed: np.ndarray, z: Floats) -> Floats:
        table = self.family.log_likelihood(x, failed, self._theta)
        table -= (z[:, None] - self._xi) ** 2 / 2
        return table

    def predict(self, sample: Sample) -> Floats:
        self._method.check(sample, self.family)
        pieces = 1 + len(sample) // _ROWS_AT_ONCE
        means = [
            special.softmax(self._log_likelihood(*rows) + np.log(self._masses), axis=1)
            @ self._theta
            for rows in zip(*(np.array_split(v, pieces) for v in self._read(sample)), strict=True)
        ]
        return np.asarray(np.concatenate(means) / self._counts.exposure)

    def prior(self) -> pd.DataFrame:
        theta, codes = np.unique(self._theta, return_inverse=True)
        mass = sum_by(codes, self._masses, len(theta))
        return pd.DataFrame({"estimate": theta / self._counts.exposure, "mass": mass / mass.sum()})
