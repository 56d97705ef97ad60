"""Other libraries' work on the same data. Each function gives None where its library is absent."""

import importlib.util
import shutil
import subprocess
import tempfile
import warnings

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter, NelsonAalenFitter, WeibullAFTFitter

from benchmarks.speed.data import COVARIATES
from benchmarks.speed.measure import Cost, Work

HAS_SURPYVAL = importlib.util.find_spec("surpyval") is not None
if HAS_SURPYVAL:
    import surpyval

MIXSQP = """
rates <- sum(d$failed) / sum(d$time) * exp(seq(-log(32), log(32), length.out = 300))
seconds <- system.time({
  L <- exp(outer(d$failed, log(rates)) - outer(d$time, rates))
  fit <- mixsqp::mixsqp(L, control = list(verbose = FALSE))
  means <- (L %*% (fit$x * rates)) / (L %*% fit$x)
})[["elapsed"]]
cat(seconds, format(sum(log(L %*% fit$x)), digits = 15))
"""
PSEUDO = """
library(survival)
cat(system.time(pseudo(survfit(Surv(time, failed) ~ 1, d), times = 1:10 / 5))[["elapsed"]])
"""
COXME = """
library(coxme)
model <- Surv(time, failed) ~ (1 | unit) + (1 | site) + (1 | supplier)
cat(system.time(coxme(model, d))[["elapsed"]])
"""


def kaplan_meier(frame: pd.DataFrame) -> Work:
    return lambda: KaplanMeierFitter().fit(frame["time"], frame["failed"])


def smoothed_hazard(frame: pd.DataFrame) -> Work:
    return lambda: NelsonAalenFitter().fit(frame["time"], frame["failed"]).smoothed_hazard_(0.2)


def interval_weibull(frame: pd.DataFrame) -> Work:
    # lifelines takes the logarithm of a lower bound.
    table = frame[[*COVARIATES, "upper"]].assign(lower=frame["lower"].clip(lower=1e-9))
    return lambda: WeibullAFTFitter().fit_interval_censoring(table, "lower", "upper")


def frailty(name: str, frame: pd.DataFrame) -> Work | None:
    def fit() -> object:
        warnings.simplefilter("ignore")
        groups = frame["unit"].to_numpy() if "unit" in frame else np.arange(len(frame))
        extra = {"Z": frame[COVARIATES].to_numpy()} if COVARIATES[0] in frame else {}
        censored = 1 - frame["failed"].to_numpy(dtype=int)
        return getattr(surpyval, name).fit(
            frame["time"].to_numpy(), c=censored, groups=groups, **extra
        )

    return fit if HAS_SURPYVAL else None


def forecast(frame: pd.DataFrame) -> Work | None:
    if not HAS_SURPYVAL:
        return None
    model = surpyval.Weibull.fit(
        frame["time"].to_numpy(), c=1 - frame["failed"].to_numpy(dtype=int)
    )
    ages = frame.loc[~frame["failed"], "time"].to_numpy()
    return lambda: surpyval.forecast(model, ages, 0.5)


def has_r(package: str) -> bool:
    command = ["Rscript", "-e", f"library({package})"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def run_r(script: str, frame: pd.DataFrame) -> list[float]:
    """The numbers that a script prints, the first being its own time without reading the data."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.astype(float).to_csv(file.name, index=False)
        command = ["Rscript", "-e", "d <- read.csv(commandArgs(TRUE))", "-e", script, file.name]
        return [float(word) for word in subprocess.check_output(command, text=True).split()]


def in_r(package: str, script: str, frame: pd.DataFrame) -> Work | None:
    return (lambda: Cost(run_r(script, frame)[0], np.nan)) if has_r(package) else None
