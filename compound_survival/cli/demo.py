"""Run `demo`: fit a simulated fleet, whose true rates show how good the estimates are."""

import textwrap
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from compound_survival import simulation
from compound_survival.cli.console import WIDTH
from compound_survival.fitter import CompoundFitter
from compound_survival.presentation.report.figures import figure

_RATES, _SHARES = (0.25, 1.0, 4.0), (0.3, 0.5, 0.2)
_MEAN_FOLLOW_UP = 2.5
_AGES = (0.1, 0.5, 1.0, 2.0, 4.0)


def run_demo(units: int, seed: int, step: Callable[[str], None]) -> str:
    """Some units' estimates, every method's error, and the comparison with Kaplan-Meier."""
    step("Simulating")
    censoring = stats.expon(scale=_MEAN_FOLLOW_UP)
    fleet = simulation.simulate_fleet(
        "exponential", _RATES, units, masses=_SHARES, censoring=censoring, seed=seed
    )
    step("Fitting")
    default, product_limit = (
        CompoundFitter("exponential", method).fit("duration", "failed", data=fleet)
        for method in ("auto", "product-limit")
    )
    estimates = pd.DataFrame(
        {
            "unit alone": default.unpooled_,
            "pooled": default.pooled_,
            "product-limit": product_limit.estimates_["estimate"],
            "default": default.estimates_["estimate"],
        }
    )
    step("Scoring")
    comparison = default.compare_km(_AGES)
    curves = comparison.table.rename(columns={"compound": "default"})
    curves["product-limit"] = product_limit.compare_km(_AGES).table["compound"]
    introduction = (
        f"A simulated fleet of {units:,} units. Each has its own constant failure rate, "
        f"{_RATES[0]:g}, {_RATES[1]:g} or {_RATES[2]:g} a year, which the fit is not told. Each "
        f"gives one lifetime, and {1 - fleet['failed'].mean():.0%} were still running when last "
        "seen."
    )
    scoring = (
        "Error over all the units. The oracle knows the true mix of rates, which is the best that "
        "any rule can do with one lifetime. Regret is the mean squared distance from it."
    )
    sections = {
        f"{introduction} Here are six, with the default's 95% interval.": _examples(
            fleet, estimates, default.estimates_
        ),
        scoring: _errors(fleet, estimates),
        f"The whole fleet beside Kaplan-Meier and its 95% band. {comparison.verdict}": curves,
    }
    return "\n\n".join(
        f"{textwrap.fill(text, WIDTH)}\n\n{table.to_string(float_format=figure)}"
        for text, table in sections.items()
    )


def _examples(fleet: pd.DataFrame, estimates: pd.DataFrame, default: pd.DataFrame) -> pd.DataFrame:
    """A young, a middling and an old unit, among the failed and among the running."""
    rows = []
    for _, group in fleet.sort_values("duration").groupby("failed", sort=False):
        rows += list(group.index[(np.array([0.05, 0.5, 0.95]) * len(group)).astype(int)])
    facts = {
        "years": fleet["duration"][rows],
        "state": fleet["failed"][rows].map({True: "failed", False: "running"}),
        "true rate": fleet["truth"][rows],
    }
    columns = [pd.DataFrame(facts), estimates.drop(columns="pooled"), default[["lower", "upper"]]]
    return pd.concat(columns, axis=1, join="inner").rename_axis("unit")


def _errors(fleet: pd.DataFrame, estimates: pd.DataFrame) -> pd.DataFrame:
    oracle = simulation.oracle("exponential", _RATES, fleet, masses=_SHARES)
    rules = estimates.assign(oracle=oracle.to_numpy())

    def mean_square(target: pd.Series) -> pd.Series:
        return (rules.sub(target, axis=0) ** 2).mean()

    error, regret = np.sqrt(mean_square(fleet["truth"])), mean_square(rules["oracle"])
    return pd.DataFrame({"root mean squared error": error, "regret": regret})
