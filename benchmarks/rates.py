"""Modified regret against the number of units, for every rule of both theses.

Run ``python -m benchmarks.rates`` from the repository's root. It prints the fitted slopes and
draws the curves.

Parameters are drawn from a known prior G, and ω is their empirical distribution. The expected
modified regret of a rule is then its excess risk over the Bayes rule of G, plus that rule's excess
over the Bayes rule of ω. Both are means of terms that cannot be negative, and so are far less noisy
than a difference of two losses. The second alone is the curve "oracle".
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter, families, methods, simulation
from compound_survival.methods.fox import levy_distance

# Small fleets are cheap and noisy, so they get more replicates.
FLEETS = {300: 20, 1_000: 16, 3_000: 12, 10_000: 8, 30_000: 6, 100_000: 4}
FITTED_FROM = 1_000
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "rates.png"


def atoms(distribution) -> np.ndarray:
    """Equally likely quantiles. On a finite prior the oracles are exact."""
    return distribution.ppf((np.arange(100) + 0.5) / 100)


@dataclass(frozen=True)
class Estimation:
    """Squared error."""

    title: str
    family: families.Family
    prior: np.ndarray
    rules: dict[str, methods.Method | str]
    bounds: tuple[float, float] | None = None
    censoring: object = None
    sequence: bool = False
    score = "Modified regret"

    def draw(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        return simulation.simulate_fleet(
            self.family, self.prior, n, censoring=self.censoring, seed=rng
        )

    def fit(self, method: methods.Method | str, fleet: pd.DataFrame) -> CompoundFitter:
        # The default is told nothing about the parameters.
        fitter = CompoundFitter(
            self.family, method, bounds=self.bounds if method != "auto" else None
        )
        fit = fitter.fit_sequence if self.sequence else fitter.fit
        return fit("duration", "failed", data=fleet, nuisance=fleet.get("second"))

    def likelihood(self, fleet: pd.DataFrame, theta: np.ndarray) -> np.ndarray:
        rows = fleet["duration"].to_numpy(), fleet["failed"].to_numpy()
        return np.exp(self.family.log_likelihood(*rows, theta))

    def bayes(self, table: np.ndarray, theta: np.ndarray, mass: np.ndarray) -> np.ndarray:
        return table @ (mass * theta) / (table @ mass)

    def action(self, fitter: CompoundFitter, fleet: pd.DataFrame) -> np.ndarray:
        return fitter.estimates_["estimate"].to_numpy()

    def excess(self, action: np.ndarray, best: np.ndarray) -> float:
        return np.mean((action - best) ** 2)

    def measure(self, fleet: pd.DataFrame, fits: dict[str, CompoundFitter]) -> dict[str, float]:
        table = self.likelihood(fleet, self.prior)
        drawn = np.bincount(np.searchsorted(self.prior, fleet["truth"]), minlength=len(self.prior))
        best, hindsight = (self.bayes(table, self.prior, m) for m in (np.ones(len(drawn)), drawn))
        floor = self.excess(best, hindsight)
        scores = {k: floor + self.excess(self.action(v, fleet), best) for k, v in fits.items()}
        return scores | {"oracle": floor}


class WithNuisance(Estimation):
    """A second measurement, N(θ, 1), whose link to θ the rules are not told."""

    def draw(self, n, rng):
        fleet = super().draw(n, rng)
        return fleet.assign(second=rng.normal(fleet["truth"]))

    def likelihood(self, fleet, theta):
        return super().likelihood(fleet, theta) * stats.norm.pdf(fleet[["second"]], theta)


@dataclass(frozen=True)
class Testing(Estimation):
    """A loss that is linear in `scale`(θ), the thesis's parameter. Actions count by their sign."""

    threshold: float = 0.0
    scale: Callable = np.asarray

    def bayes(self, table, theta, mass):
        return super().bayes(table, self.scale(theta), mass) - self.scale(self.threshold)

    def action(self, fitter, fleet):
        if "above" in fitter.estimates_:
            return np.where(fitter.estimates_["above"], 1, -1)
        theta, mass = fitter.prior_[["estimate", "mass"]].to_numpy().T
        return self.bayes(self.likelihood(fleet, theta), theta, mass)

    def excess(self, action, best):
        return np.mean(np.abs(best) * ((action > 0) != (best > 0)))


class Distribution(Estimation):
    """The estimate of the parameters' distribution."""

    score = "Lévy distance"

    def measure(self, fleet, fits):
        priors = {name: fit.prior_ for name, fit in fits.items()} | {"oracle": self.prior}
        return {name: levy_distance(prior, fleet["truth"]) for name, prior in priors.items()}


def threshold_problem(title, family, prior, threshold, scale, deleted, plain=None) -> Testing:
    rules = {deleted: methods.FoxTest(threshold)}
    rules |= {plain: methods.FoxTest(threshold, delete_one=False)} if plain else {}
    return Testing(title, family, prior, rules, threshold=threshold, scale=scale)


def problems() -> list[Estimation]:
    # These bounds and this censoring meet condition 2.5.11 with γ = 1.
    censoring, rates = stats.expon(scale=1 / 2.5), atoms(stats.uniform(1, 3))
    known = {
        "divided differences": methods.DividedDifference(censoring),
        "kernel, r = 2": methods.KnownCensoringKernel(censoring),
        "kernel, r = 4": methods.KnownCensoringKernel(censoring, order=4),
    }
    ratio = {"kernel ratio": "kernel-ratio"}
    unknown = ratio | {"product-limit": "product-limit"}
    gogate = Estimation(
        "Exponential", families.Exponential(), rates, known | unknown, (1, 4), censoring
    )
    poisson, counts = families.Poisson(), atoms(stats.beta(2, 4, scale=10))
    normal, means = families.Normal(1), atoms(stats.uniform(-2, 4))
    uniform = families.Uniform(), atoms(stats.gamma(5, scale=0.4))
    shift = families.UniformShift(), atoms(stats.norm(0, 0.5))
    return [
        gogate,
        replace(
            gogate,
            title="Exponential, in sequence",
            rules=known | ratio | {"auto, with bounds": methods.Auto()},
            sequence=True,
        ),
        replace(gogate, title="Exponential, equal rates", prior=np.array([2.0]), rules=known),
        Estimation("Normal", normal, means, unknown, (-2, 2), stats.norm(0.5, 2)),
        Estimation(
            "Poisson",
            poisson,
            counts,
            {"Robbins": "robbins", "plain Robbins": methods.Robbins(False), "plug-in": "npmle"},
            (0, 10),
        ),
        WithNuisance(
            "Poisson-normal",
            families.PoissonNormal(),
            counts,
            {"5.24": "robbins", "joint plug-in": methods.JointNPMLE(1)},
            (0, 10),
        ),
        threshold_problem("Poisson test", poisson, counts, 3.5, np.asarray, "2.11", "2.26"),
        threshold_problem("Normal test", normal, means, 0.5, np.exp, "2.30", "2.39"),
        threshold_problem(
            "Exponential test",
            families.Exponential(),
            atoms(stats.loguniform(0.2, 5)),
            1.0,
            lambda rate: -np.exp(-rate),
            "half-line",
        ),
        Estimation(
            "U(0, θ)",
            *uniform,
            {"4.7": methods.FoxUniform(repair=False), "4.7 repaired": "fox-uniform"},
        ),
        Estimation("U[θ, θ + 1)", *shift, {"4.25": methods.FoxShift(False), "4.26": "fox-shift"}),
        Estimation(
            "Gamma location",
            families.GammaLocation(2),
            atoms(stats.norm()),
            {"4.30": methods.FoxGamma(repair=False), "4.30 repaired": "fox-gamma"},
        ),
        Distribution("U(0, θ), distribution", *uniform, {"3.6": "fox-uniform"}),
        Distribution("U[θ, θ + 1), distribution", *shift, {"3.13": methods.FoxShift(False)}),
    ]


def curves(problem: Estimation, fleets: dict[int, int], seed: int) -> pd.DataFrame:
    """Mean scores: a row for each size, and a column for each rule."""
    rows = {}
    for n, count in fleets.items():
        scores = []
        for replicate in range(count):
            fleet = problem.draw(n, np.random.default_rng([seed, n, replicate]))
            rules = problem.rules | {"auto": "auto"}
            scores.append(
                problem.measure(fleet, {k: problem.fit(v, fleet) for k, v in rules.items()})
            )
        rows[n] = pd.DataFrame(scores).mean(skipna=False)
    return pd.DataFrame(rows).T


def slope(curve: pd.Series) -> dict[str, float | str]:
    """The least-squares slope of log score on log n, and the scores at both ends of the fit."""
    curve = curve.loc[FITTED_FROM:]
    ends = {f"n = {n:,}": f"{curve[n]:.2g}" for n in curve.index[[0, -1]]}
    if len(curve := curve[curve > 1e-20]) < 3:
        return ends
    fit = sm.OLS(np.log(curve.to_numpy()), sm.add_constant(np.log(curve.index))).fit()
    return ends | {"Slope": f"{fit.params[1]:.2f}", "Standard error": f"{fit.bse[1]:.2f}"}


def draw(results: list[tuple[Estimation, pd.DataFrame]], path: Path) -> None:
    figure = Figure((11, 3 * np.ceil(len(results) / 3)), layout="constrained")
    styles = {"auto": {"color": "black", "lw": 2}, "oracle": {"color": "grey", "ls": ":"}}
    for position, (problem, table) in enumerate(results, 1):
        ax = figure.add_subplot(-(-len(results) // 3), 3, position)
        for name, curve in table.items():
            if len(curve := curve[curve > 1e-20]):
                ax.loglog(curve, marker=".", label=name, **styles.get(name, {}))
        ax.set(title=problem.title, xlabel="Units", ylabel=problem.score)
        low, high = ax.get_ylim()
        ax.set_ylim(bottom=low * (low / high) ** 0.3)  # Room for the legend.
        ax.legend(fontsize="x-small", loc="lower left", ncols=2, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80)
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="the problems whose titles hold this text")
    parser.add_argument("--effort", type=float, default=1, help="scales the number of fleets")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", type=Path, default=PICTURE)
    args = parser.parse_args()
    fleets = {n: max(1, round(count * args.effort)) for n, count in FLEETS.items()}
    results = []
    for problem in (p for p in problems() if args.only.lower() in p.title.lower()):
        table = curves(problem, fleets, args.seed)
        print(markdown(pd.DataFrame([slope(table[k]) for k in table], list(table)), problem.title))
        print(f"{time.process_time():.0f} s of CPU so far", file=sys.stderr)
        results.append((problem, table))
    if not results:
        parser.error(f"no title holds {args.only!r}")
    draw(results, args.picture)


if __name__ == "__main__":
    main()
