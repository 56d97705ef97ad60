"""The work to time."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from scipy import stats

from benchmarks.speed import peers
from benchmarks.speed.data import Data
from benchmarks.speed.measure import Work, python
from compound_survival import CompoundFitter, DeleteOneKaplanMeierFitter, families, methods

mpl.use("Agg")
COMMAND = "import sys; from compound_survival.cli import main; sys.exit(main())"
PLAIN, WORN, GROUPED = Data(), Data(shape=1.5), Data(shape=1.5, items=10)
TIMES = np.arange(1, 11) / 5


@dataclass(frozen=True)
class Case:
    """`ours` and `theirs` take a frame, do any set-up, and give the work to time."""

    name: str
    data: Data
    ours: Callable[[pd.DataFrame], Work]
    peer: str = ""
    theirs: Callable[[pd.DataFrame], Work | None] | None = None
    peer_limit: int = 10**6


def _fit(
    name: str, data: Data, family: object = None, method: object = "auto", **peer: object
) -> Case:
    def ours(frame: pd.DataFrame) -> Work:
        return lambda: CompoundFitter(family, method).fit(**data.arguments(frame))

    return Case(name, data, ours, **peer)


def _frailty(name: str) -> dict:
    return {"peer": f"surpyval `{name}`", "theirs": partial(peers.frailty, name)}


def fits() -> Iterator[Case]:
    constant, worn = _frailty("ExponentialFrailty"), _frailty("WeibullFrailty")
    yield _fit("exponential", PLAIN, "exponential", **constant)
    yield Case(
        "exponential, from arrays",
        PLAIN,
        lambda d: partial(
            CompoundFitter("exponential").fit, d["time"].to_numpy(), d["failed"].to_numpy()
        ),
    )
    yield _fit("exponential, 10 rows a unit", Data(items=10), "exponential", **constant)
    yield _fit("default", WORN, **worn)
    yield _fit("default, 10 rows a unit", GROUPED, **worn)
    yield _fit("default, 5 covariates", replace(WORN, covariates=True), **worn)
    yield _fit("default, 10 rows a unit, 5 covariates", replace(GROUPED, covariates=True), **worn)
    yield _fit("default, 80 units with text labels", replace(WORN, units=80, text=True), **worn)
    yield _fit("default, ties", replace(WORN, ties=True), **worn)
    yield _fit("default, count weights and entry", replace(WORN, weights="count", entry=True))
    yield _fit("default, 10 rows a unit with entry", replace(GROUPED, entry=True))
    for family in ("flexible", "gompertz", "gamma", "lognormal"):
        yield _fit(f"{family}, 10 rows a unit", GROUPED, family)
    yield _fit("lognormal", WORN, "lognormal")
    yield _fit(
        "lognormal, 10 rows a unit, 5 covariates", replace(GROUPED, covariates=True), "lognormal"
    )
    yield _fit('`"gamma"`, Weibull, 10 rows a unit', GROUPED, "weibull", "gamma", **worn)
    yield _fit('`"npmle"`, exponential', PLAIN, "exponential", "npmle")
    yield Case(
        "`fit_counts`",
        PLAIN,
        lambda d: partial(
            CompoundFitter().fit_counts,
            np.random.default_rng(0).poisson(3 * d["time"] * (1 + d["failed"])),
            d["time"],
        ),
    )
    yield Case(
        "`fit_history`",
        GROUPED,
        lambda d: partial(CompoundFitter().fit_history, "time", "failed", unit="unit", data=d),
    )
    yield Case(
        "`fit_sequence`, exponential",
        PLAIN,
        lambda d: partial(CompoundFitter("exponential").fit_sequence, "time", "failed", data=d),
    )


def theses() -> Iterator[Case]:
    full = replace(WORN, weights="sampling", entry=True)
    yield _fit('`"product-limit"`, exponential', PLAIN, "exponential", "product-limit")
    yield _fit(
        '`"product-limit"`, exponential, ties', Data(ties=True), "exponential", "product-limit"
    )
    for family in (families.Weibull(1.5), families.Gamma(2), families.LogNormal(0.8)):
        yield _fit(
            f'`"product-limit"`, {family.name}, weights and entry', full, family, "product-limit"
        )
    yield _fit('`"product-limit"`, shape estimated', WORN, "weibull", "product-limit")
    for method in (methods.KernelRatio(), methods.DividedDifference(stats.expon(scale=2.5))):
        fitter = CompoundFitter("exponential", method, bounds=(0.05, 6))
        yield Case(
            f"`{type(method).__name__}`",
            PLAIN,
            lambda d, f=fitter: partial(f.fit, d["time"], d["failed"]),
        )
    yield Case(
        '`"robbins"`',
        PLAIN,
        lambda d: partial(CompoundFitter("poisson", "robbins").fit_counts, np.floor(d["time"])),
    )
    yield _fit("`FoxUniform`", Data(censored=False), "uniform", methods.FoxUniform())


def delete_one() -> Iterator[Case]:
    def case(name: str, data: Data, ask: Callable, **peer: object) -> Case:
        def ours(frame: pd.DataFrame) -> Work:
            return lambda: ask(DeleteOneKaplanMeierFitter().fit(**data.arguments(frame)))

        return Case(name, data, ours, **peer)

    smoother = {"peer": "lifelines `smoothed_hazard_`", "theirs": peers.smoothed_hazard}
    yield case(
        "Kaplan-Meier curve",
        PLAIN,
        lambda f: f.survival_function_,
        peer="lifelines",
        theirs=peers.kaplan_meier,
    )
    yield case(
        "Kaplan-Meier curve, ties",
        Data(ties=True),
        lambda f: f.survival_function_,
        peer="lifelines",
        theirs=peers.kaplan_meier,
    )
    yield case(
        "delete-one hazard", PLAIN, lambda f: f.delete_one_hazard(), peer_limit=10**4, **smoother
    )
    weighted = Data(weights="sampling", entry=True)
    yield case("delete-one density, weights and entry", weighted, lambda f: f.delete_one_density())
    yield case(
        "pseudo-values, 10 times",
        PLAIN,
        lambda f: f.pseudo_values(TIMES),
        peer="R `pseudo`",
        theirs=peers.pseudo,
    )


def answers() -> Iterator[Case]:
    def case(name: str, data: Data, ask: Callable, **peer: object) -> Case:
        def ours(frame: pd.DataFrame) -> Work:
            return partial(ask, CompoundFitter().fit(**data.arguments(frame)))

        return Case(name, data, ours, **peer)

    def drawn(plot: str, *arguments: float) -> Callable:
        return lambda f: getattr(f, plot)(*arguments, ax=plt.subplots()[1]).figure.canvas.draw()

    rich = replace(GROUPED, covariates=True)
    yield case(
        "`forecast`",
        WORN,
        lambda f: f.forecast(0.5),
        peer="surpyval `forecast`",
        theirs=peers.forecast,
    )
    yield case("`forecast`, units and covariates", rich, lambda f: f.forecast(0.5))
    yield case("`forecast`, by unit", GROUPED, lambda f: f.forecast(0.5, by="unit"))
    yield case("`forecast`, replaced", GROUPED, lambda f: f.forecast(0.5, after_failure="replaced"))
    yield case("`remaining_life`", WORN, lambda f: f.remaining_life(0.5))
    yield case("`remaining_life`, units and covariates", rich, lambda f: f.remaining_life(0.5))
    yield case("`flag`", WORN, lambda f: f.flag(relative_risk=2))
    yield case("`rank`", WORN, lambda f: f.rank())
    yield case("`compare_km`", GROUPED, lambda f: f.compare_km())
    yield case("`summary`", GROUPED, lambda f: f.summary)
    yield case(
        "`predict_survival_function`, 10 times",
        GROUPED,
        lambda f: f.predict_survival_function(TIMES),
    )
    yield case("`backtest`", GROUPED, lambda f: f.backtest(0.3))
    for plot in (
        "plot_estimates",
        "plot_shrinkage",
        "plot_prior",
        "plot_rule",
        "plot_survival_function",
    ):
        yield case(f"`{plot}`", WORN, drawn(plot))
    yield case("`plot_forecast`", WORN, drawn("plot_forecast", 0.5))


def command_line() -> Iterator[Case]:
    def case(name: str, suffix: str, report: bool) -> Case:
        def ours(frame: pd.DataFrame) -> Work:
            folder = tempfile.TemporaryDirectory()
            path = Path(folder.name) / f"fleet{suffix}"
            (frame.to_csv if suffix == ".csv" else frame.to_parquet)(path, index=False)
            options = "--duration time --event failed --unit unit --output".split()  # noqa: SIM905
            options += [f"{path}.out{suffix}", *["--report", f"{path}.html"] * report]
            run = python(COMMAND, "fit", str(path), *options)
            return lambda: (run(), folder)

        return Case(name, replace(GROUPED, text=True), ours)

    yield case("CSV to CSV", ".csv", report=False)
    yield case("Parquet to Parquet", ".parquet", report=False)
    yield case("CSV to CSV and a report", ".csv", report=True)


GROUPS = {
    "fits": fits,
    "theses": theses,
    "delete-one": delete_one,
    "answers": answers,
    "command-line": command_line,
}
