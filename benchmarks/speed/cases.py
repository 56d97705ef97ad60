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
from benchmarks.speed.data import Data, chart
from benchmarks.speed.measure import Work, python
from compound_survival import CompoundFitter, DeleteOneKaplanMeierFitter, families, load, methods

mpl.use("Agg")
COMMAND = "import sys; from compound_survival.cli import main; sys.exit(main())"
PLAIN, WORN, GROUPED = Data(), Data(shape=1.5), Data(shape=1.5, items=10)
MODELS = replace(WORN, units=80, text=True)
RECORDS = {
    "lifetimes": MODELS,
    "inspections": replace(MODELS, form="inspections"),
    "3 modes": replace(MODELS, modes=3),
    "dates": replace(MODELS, form="dates"),
    "3 levels": replace(GROUPED, levels=True),
}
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
    name: str,
    data: Data,
    family: object = None,
    method: object = "auto",
    arrays: bool = False,
    **peer: object,
) -> Case:
    def ours(frame: pd.DataFrame) -> Work:
        return data.fit(CompoundFitter(family, method), frame, arrays)

    return Case(name, data, ours, **peer)


def _frailty(name: str) -> dict:
    return {"peer": f"surpyval `{name}`", "theirs": partial(peers.frailty, name)}


def fits() -> Iterator[Case]:
    constant, worn = _frailty("ExponentialFrailty"), _frailty("WeibullFrailty")
    yield _fit("exponential", PLAIN, "exponential", **constant)
    yield _fit("exponential, 10 rows a unit", Data(items=10), "exponential", **constant)
    yield _fit("default", WORN, **worn)
    yield _fit("default, 10 rows a unit", GROUPED, **worn)
    yield _fit("default, 5 covariates", replace(WORN, covariates=True), **worn)
    yield _fit("default, 10 rows a unit, 5 covariates", replace(GROUPED, covariates=True), **worn)
    yield _fit("default, 80 units with text labels", MODELS, **worn)
    yield _fit("default, ties", replace(WORN, ties=True), **worn)
    yield _fit("default, count weights and entry", replace(WORN, weights="count", entry=True))
    yield _fit("default, 10 rows a unit with entry", replace(GROUPED, entry=True))
    for family in ("weibull", "gompertz", "gamma", "lognormal"):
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


def records() -> Iterator[Case]:
    coxme = {"peer": "R `coxme`", "theirs": partial(peers.in_r, "coxme", peers.COXME)}
    for name, data in RECORDS.items():
        yield _fit(name, data, **(coxme | {"peer_limit": 5000} if data.levels else {}))
        yield _fit(f"{name}, from arrays", data, arrays=True)
    yield _fit("inspections, each row a unit", replace(WORN, form="inspections"))
    yield _fit(
        'inspections, 5 covariates, `"pooled"` Weibull',
        replace(WORN, form="inspections", covariates=True),
        "weibull",
        "pooled",
        peer="lifelines `WeibullAFTFitter`",
        theirs=peers.interval_weibull,
        peer_limit=10**5,
    )
    yield _fit("inspections and 3 modes", replace(MODELS, form="inspections", modes=3))
    for count in (100, 200):
        yield _fit(f"{count} strata, not Weibull", replace(GROUPED, strata=count))

    def warranty(frame: pd.DataFrame) -> Work:
        months = chart(frame)
        columns = {"ship_period": "start", "return_period": "end"}
        shipped = months["start"].value_counts()
        return partial(CompoundFitter().fit_warranty, months.dropna(), shipped, **columns)

    yield Case("a warranty table, a row for each return", RECORDS["dates"], warranty)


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
        theirs=partial(peers.in_r, "survival", peers.PSEUDO),
    )

    def regress(frame: pd.DataFrame) -> Work:
        fit = WORN.fit(DeleteOneKaplanMeierFitter(), frame)
        return lambda: fit().regress("x0 + x1", frame, [0.5, 1.0])

    yield Case("`regress`, 2 covariates and 2 times", replace(WORN, covariates=True), regress)


def answers() -> Iterator[Case]:
    def case(name: str, data: Data, ask: Callable, **peer: object) -> Case:
        def ours(frame: pd.DataFrame) -> Work:
            return partial(ask, data.fit(CompoundFitter(), frame)())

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
    horizons = np.linspace(0.001, 1, 1000)
    yield case("`forecast`, 1,000 horizons", GROUPED, lambda f: f.forecast(horizons))
    yield case("`forecast`, by mode", RECORDS["3 modes"], lambda f: f.forecast(0.5, by="mode"))
    yield case(
        "`forecast`, 12 months with shipments",
        RECORDS["dates"],
        lambda f: f.forecast(periods=12, shipments=1000),
    )
    yield case("`forecast_samples`", GROUPED, lambda f: f.forecast_samples(0.5))
    yield case("`spares`", GROUPED, lambda f: f.spares(0.5))
    yield case("`life_summary`", GROUPED, lambda f: f.life_summary())
    yield case("`life_summary`, 80 units", MODELS, lambda f: f.life_summary(by="unit"))
    yield case("`replacement_age`", GROUPED, lambda f: f.replacement_age(1, 10))
    yield case(
        "`cumulative_incidence`", RECORDS["3 modes"], lambda f: f.cumulative_incidence(TIMES)
    )
    yield case("`remaining_life`", WORN, lambda f: f.remaining_life(0.5))
    yield case("`remaining_life`, units and covariates", rich, lambda f: f.remaining_life(0.5))
    yield case("`flag`", WORN, lambda f: f.flag(relative_risk=2))
    yield case("`rank`", WORN, lambda f: f.rank())
    yield case("`compare_km`", GROUPED, lambda f: f.compare_km())
    yield case("`compare_km`, inspections", RECORDS["inspections"], lambda f: f.compare_km())
    yield case("`compare_families`", GROUPED, lambda f: f.compare_families())
    yield case("`compare_methods`", GROUPED, lambda f: f.compare_methods())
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
        "plot_probability",
        "plot_hazard",
    ):
        yield case(f"`{plot}`", WORN, drawn(plot))
    yield case("`plot_forecast`", WORN, drawn("plot_forecast", 0.5))
    yield case("`to_html`", MODELS, lambda f: f.to_html())

    def stored(reopen: bool, frame: pd.DataFrame) -> Work:
        fit, folder = GROUPED.fit(CompoundFitter(), frame)(), tempfile.TemporaryDirectory()
        fit.save(path := Path(folder.name) / "fit.zip")
        return lambda: (load(path) if reopen else fit.save(path), folder)

    yield Case("`save`", GROUPED, partial(stored, False))
    yield Case("`load`", GROUPED, partial(stored, True))


def command_line() -> Iterator[Case]:
    def case(name: str, data: Data, *more: str, suffix: str = ".csv", then: str = "") -> Case:
        def ours(frame: pd.DataFrame) -> Work:
            folder = tempfile.TemporaryDirectory()
            path = Path(folder.name) / f"fleet{suffix}"
            (frame.to_csv if suffix == ".csv" else frame.to_parquet)(path, index=False)

            def command(*words: str) -> Work:
                return python(COMMAND, *(word.format(path) for word in words))

            run = command("fit", "{}", *data.options(frame), "--output", "{}.out" + suffix, *more)
            if then:
                run()
                run = command(*then.split())
            return lambda: (run(), folder)

        return Case(name, data, ours)

    batches = replace(GROUPED, text=True)
    yield case("CSV to CSV", batches)
    yield case("Parquet to Parquet", batches, suffix=".parquet")
    yield case("CSV to CSV and a report", batches, "--report", "{}.html")
    for name, data in RECORDS.items():
        yield case(name, data)
    decisions = "--horizon 0.5 --forecast {}.a.csv --life {}.b.csv --spares {}.c.csv --save {}.fit"
    yield case("a forecast, lives, spares and a stored fit", MODELS, *decisions.split())
    again = "forecast {}.fit {} --horizon 0.5 --forecast {}.a.csv"
    yield case("`forecast` from a stored fit", MODELS, "--save", "{}.fit", then=again)


GROUPS = {
    "fits": fits,
    "records": records,
    "theses": theses,
    "delete-one": delete_one,
    "answers": answers,
    "command-line": command_line,
}
