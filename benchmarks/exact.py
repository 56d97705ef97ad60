"""The default method against a slow, plain calculation of the same posterior, on simulated fleets.

Run ``python -m benchmarks.exact --help`` from the repository's root. It needs the ``dev`` extra.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.scoreboard import markdown
from tests.exact import comparison, fleets
from tests.exact.mcmc import draws_by_mcmc, only_gamma
from tests.exact.problem import Problem
from tests.exact.quadrature import draws_by_quadrature

# Each fleet, with the number of importance samples or of MCMC draws.
BY_QUADRATURE = {
    fleets.exponential_singles: 2**14,
    fleets.totals: 2**14,
    fleets.weibull_batches_with_a_covariate: 2**14,
    fleets.six_covariates: 2**15,
    fleets.weibull_singles: 2**14,
    fleets.many_weibull_singles: 2**13,
    fleets.selected_entry: 2**14,
    fleets.log_normal_batches: 2**14,
    fleets.whole_months: 2**14,
    fleets.a_level_without_a_failure: 2**15,
}
BY_MCMC = {
    fleets.nested_groups: 12_000,
    fleets.default_on_a_weibull: 6000,
    fleets.default_on_a_bathtub: 6000,
    fleets.units_that_age_differently: 10_000,
}
TABLES = {
    "Units and shared parameters. Errors are in posterior standard deviations: a root mean square "
    "over units, and otherwise the largest. Those of standard errors are relative. Groups count as "
    "coefficients.": (comparison.unit_errors, comparison.parameter_errors),
    "Forecasts. The fleet's errors are relative. Those of the units' means are a root mean square "
    "in standard deviations of the count, and those of their ends a mean number of failures.": (
        comparison.forecast_errors,
    ),
}


def solved(fleet, seed: int):
    """A fitted fleet, and draws from its exact posterior."""
    rng = np.random.default_rng(seed)
    if fleet in BY_QUADRATURE:
        case = fleet(rng)
        return case, draws_by_quadrature(
            Problem.of(case.fitter), case.horizon, BY_QUADRATURE[fleet]
        )
    with only_gamma():
        case = fleet(rng)
    return case, draws_by_mcmc(Problem.of(case.fitter), case.horizon, BY_MCMC[fleet])


def main() -> None:
    every = {fleet.__name__: fleet for fleet in BY_QUADRATURE | BY_MCMC}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", nargs="+", choices=every, default=every, metavar="NAME")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    tables = {caption: {} for caption in TABLES}
    for name in arguments.fleets:
        case, draws = solved(every[name], arguments.seed)
        label = name.replace("_", " ") + "*" * (every[name] in BY_MCMC)
        for caption, measures in TABLES.items():
            found = {k: v for measure in measures for k, v in measure(case, draws).items()}
            tables[caption][label] = {"effective draws": draws.effective} | found
    for caption, rows in tables.items():
        table = pd.DataFrame.from_dict(rows, orient="index").round(3) + 0.0
        print(caption, markdown(table, "simulated fleet"), sep="\n\n")
    print("\\* By MCMC, with the engine and the reference both held to a gamma prior on θ.")


if __name__ == "__main__":
    main()
