"""The scoreboard's simulated fleets. Lifetimes are exponential, and every rule is told so."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from compound_survival import simulation

# Each prior is a distribution, or atoms with their masses.
PRIORS: dict[str, tuple[Any, Any]] = {
    "gamma": (stats.gamma(2, scale=0.5), None),
    "lognormal": (stats.lognorm(0.7), None),
    "two-point": ([0.7, 6], [0.9, 0.1]),
    "uniform": (stats.uniform(0.3, 2.7), None),
    "three-point": ([0.25, 1, 4], [0.3, 0.5, 0.2]),
    "equal": ([1.0], None),
}
CENSORING = {"light": stats.expon(scale=2.5), "heavy": stats.uniform(0, 0.7)}
EXPOSURE = {"repeated": stats.uniform(1, 5)}
DESIGNS = [*CENSORING, *EXPOSURE]
SIZES = [200, 5000]


@dataclass(frozen=True)
class Scenario:
    prior: str
    design: str
    n: int

    def __str__(self) -> str:
        return f"{self.prior}-{self.design}-{self.n}"

    @property
    def counted(self) -> bool:
        """Whether it enters the means. With equal rates, any peer's regret may be near zero."""
        return self.prior != "equal"

    def draw(self, seed: int, sample: int) -> pd.DataFrame:
        """One fleet, the same whichever other scenarios and samples are run."""
        rng = np.random.default_rng([seed, sample, zlib.crc32(str(self).encode())])
        prior, masses = PRIORS[self.prior]
        if self.design in EXPOSURE:
            exposure = EXPOSURE[self.design]
            return simulation.simulate_counts(prior, exposure, self.n, masses=masses, seed=rng)
        return simulation.simulate_fleet(
            "exponential", prior, self.n, masses=masses, censoring=CENSORING[self.design], seed=rng
        )

    def oracle(self, fleet: pd.DataFrame) -> np.ndarray:
        prior, masses = PRIORS[self.prior]
        return simulation.oracle("exponential", prior, fleet, masses=masses).to_numpy()
