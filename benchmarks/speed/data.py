"""Simulated input for the timings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

COVARIATES = [f"x{i}" for i in range(5)]
LEVELS = ["site", "supplier"]
AS_OF = pd.Timestamp("2024-12-31")
WAYS_IN = {
    "ages": ("fit", {"durations": "time", "event_observed": "failed"}),
    "inspections": ("fit_interval_censoring", {"lower_bound": "lower", "upper_bound": "upper"}),
    "dates": ("fit_dates", {"start": "start", "end": "end"}),
}
_OPTIONS = {
    "durations": "duration",
    "event_observed": "event",
    "lower_bound": "lower",
    "upper_bound": "upper",
}


@dataclass(frozen=True)
class Data:
    """Weibull lifetimes with gamma rates, about a third of them censored.

    `levels` nests the units in sites and crosses them with suppliers. `strata` bends each
    stratum's hazard away from the Weibull. `form` says how the lifetimes were recorded.
    """

    shape: float = 1.0
    items: int = 1
    units: int | None = None
    ties: bool = False
    weights: str | None = None
    entry: bool = False
    text: bool = False
    covariates: bool = False
    censored: bool = True
    levels: bool = False
    strata: int = 0
    modes: int = 0
    form: Literal["ages", "inspections", "dates"] = "ages"

    def frame(self, n: int) -> pd.DataFrame:
        rng = np.random.default_rng(n)
        unit = (
            rng.integers(min(self.units, n // 10), size=n)
            if self.units
            else np.arange(n) // self.items
        )
        x = rng.normal(size=(n, 5 * self.covariates))
        rate = rng.gamma(2, 0.5, unit.max() + 1)[unit] * np.exp(x @ np.full(x.shape[1], 0.3))
        frame = pd.DataFrame(x, columns=COVARIATES[: x.shape[1]])
        if self.levels:
            frame["site"], frame["supplier"] = unit // 5, rng.integers(int(n**0.5) // 2, size=n)
            rate *= np.prod([rng.lognormal(0, 0.4, n)[frame[name]] for name in LEVELS], axis=0)
        life = (rng.exponential(size=n) / rate) ** (1 / self.shape)
        if self.strata:
            frame["stratum"] = unit % self.strata
            early = rng.exponential(0.05, n) / (rng.random(n) < 0.15).clip(1e-9)
            life = np.minimum(life, early) * rng.lognormal(0, 0.3, self.strata)[frame["stratum"]]
        end = rng.exponential(2.5, n) if self.censored else np.full(n, np.inf)
        time = np.minimum(life, end)
        frame = frame.assign(time=np.ceil(100 * time) if self.ties else time, failed=life <= end)
        if self.units or self.items > 1:
            frame["unit"] = pd.Series(unit).map("batch {}".format) if self.text else unit
        if self.weights:
            frame["weight"] = (
                rng.integers(1, 4, n) if self.weights == "count" else rng.uniform(0.2, 3, n)
            )
        if self.entry:
            frame["entry"] = frame["time"] * rng.uniform(0, 0.9, n) * (rng.random(n) < 0.5)
        if self.modes:
            causes = rng.binomial(self.modes - 1, time / (1 + time))
            frame["mode"] = pd.Series(causes).map("cause {}".format).where(frame["failed"])
        if self.form == "inspections":
            period = end / np.ceil(end / rng.uniform(0.2, 0.5, n))
            frame["lower"] = np.where(frame["failed"], period * (life // period), end)
            frame["upper"] = np.where(frame["failed"], frame["lower"] + period, np.inf)
        if self.form == "dates":
            frame["start"] = AS_OF - pd.to_timedelta(np.ceil(365 * end), "D")
            ended = frame["start"] + pd.to_timedelta(np.ceil(365 * time), "D")
            frame["end"] = ended.where(frame["failed"])
        return frame

    def arguments(self, frame: pd.DataFrame, arrays: bool = False) -> dict[str, Any]:
        """The arguments of a fit to the frame, which name its columns or are arrays."""
        names = {"unit": "unit", "weights": "weight", "entry": "entry", "strata": "stratum"}
        names |= {"mode": "mode"} | WAYS_IN[self.form][1]
        given: dict[str, Any] = {role: name for role, name in names.items() if name in frame}
        if self.levels:
            given["groups"] = LEVELS
        if arrays:
            given = {role: frame[name].to_numpy() for role, name in given.items()}
            given |= {"groups": list(given["groups"].T)} if self.levels else {}
        else:
            given["data"] = frame
        if self.covariates:
            given["formula"] = " + ".join(COVARIATES)
        if self.weights:
            given["weight_type"] = self.weights
        return given | ({"as_of": AS_OF} if self.form == "dates" else {})

    def fit(self, fitter: Any, frame: pd.DataFrame, arrays: bool = False) -> Callable[[], Any]:
        """The call that fits the frame."""
        return partial(getattr(fitter, WAYS_IN[self.form][0]), **self.arguments(frame, arrays))

    def options(self, frame: pd.DataFrame) -> list[str]:
        """The same arguments, for the command line."""
        words = []
        for role, values in self.arguments(frame).items():
            flag = _OPTIONS.get(role, role.replace("_", "-"))
            for value in [] if role == "data" else np.ravel(values):
                words += [f"--{flag}", f"{value:%F}" if role == "as_of" else value]
        return words


def chart(frame: pd.DataFrame) -> pd.DataFrame:
    """Dated records as a long warranty table, with a row for each return."""
    months = frame[["start", "end"]].apply(lambda dates: dates.dt.to_period("M"))
    return months[frame["start"] > AS_OF - pd.Timedelta(days=1825)]
