"""Simulated input for the timings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

COVARIATES = [f"x{i}" for i in range(5)]


@dataclass(frozen=True)
class Data:
    """Weibull lifetimes with gamma rates, about a third of them censored."""

    shape: float = 1.0
    items: int = 1
    units: int | None = None
    ties: bool = False
    weights: str | None = None
    entry: bool = False
    text: bool = False
    covariates: bool = False
    censored: bool = True

    def frame(self, n: int) -> pd.DataFrame:
        rng = np.random.default_rng(n)
        unit = (
            rng.integers(min(self.units, n // 10), size=n)
            if self.units
            else np.arange(n) // self.items
        )
        x = rng.normal(size=(n, 5 * self.covariates))
        rate = rng.gamma(2, 0.5, unit.max() + 1)[unit] * np.exp(x @ np.full(x.shape[1], 0.3))
        life = (rng.exponential(size=n) / rate) ** (1 / self.shape)
        end = rng.exponential(2.5, n) if self.censored else np.full(n, np.inf)
        time = np.minimum(life, end)
        frame = pd.DataFrame(x, columns=COVARIATES[: x.shape[1]])
        frame = frame.assign(time=np.ceil(100 * time) if self.ties else time, failed=life <= end)
        if self.units or self.items > 1:
            frame["unit"] = pd.Series(unit).map("batch {}".format) if self.text else unit
        if self.weights:
            frame["weight"] = (
                rng.integers(1, 4, n) if self.weights == "count" else rng.uniform(0.2, 3, n)
            )
        if self.entry:
            frame["entry"] = frame["time"] * rng.uniform(0, 0.9, n) * (rng.random(n) < 0.5)
        return frame

    def arguments(self, frame: pd.DataFrame) -> dict[str, Any]:
        """The arguments of a fit to the frame."""
        names = {"unit": "unit", "weights": "weight", "entry": "entry"}
        given: dict[str, Any] = {role: name for role, name in names.items() if name in frame}
        if self.covariates:
            given["formula"] = " + ".join(COVARIATES)
        if self.weights:
            given["weight_type"] = self.weights
        return {"durations": "time", "event_observed": "failed", "data": frame, **given}
