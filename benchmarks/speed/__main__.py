"""Time every feature beside its peers, as Markdown tables. It needs a system that can fork."""

import argparse

import numpy as np
import pandas as pd

from benchmarks.scoreboard import markdown
from benchmarks.speed import peers
from benchmarks.speed.cases import COMMAND, GROUPS, PLAIN, WORN, Case, fits, theses
from benchmarks.speed.measure import Cost, measure, python
from compound_survival import CompoundFitter, methods


def shown(seconds: float) -> str:
    return f"{1000 * seconds:.2g} ms" if seconds < 0.0995 else f"{seconds:.2f} s"


def ours(case: Case, n: int) -> Cost:
    return measure(lambda: case.ours(case.data.frame(n)))


def kaplan_meier(n: int) -> float:
    return measure(lambda: peers.kaplan_meier(PLAIN.frame(n))).seconds


def against_peer(case: Case, n: int, seconds: float) -> str:
    if n > case.peer_limit:
        return "not run"
    if case.theirs(case.data.frame(100)) is None:
        return "absent"
    return f"{measure(lambda: case.theirs(case.data.frame(n))).seconds / seconds:.3g}"


def time_group(name: str, sizes: list[int], only: str) -> None:
    rows, versus, unit = {}, {}, kaplan_meier(sizes[-1])
    for case in (case for case in GROUPS[name]() if only in case.name):
        costs = {n: ours(case, n) for n in sizes}
        last = costs[sizes[-1]]
        rows[case.name] = {f"{n:,} rows": shown(cost.seconds) for n, cost in costs.items()}
        rows[case.name] |= {
            "KM fits": f"{last.seconds / unit:.2f}",
            "Peak MB": f"{last.megabytes:,.0f}",
        }
        if case.theirs:
            ratios = {
                f"{n:,} rows": against_peer(case, n, cost.seconds) for n, cost in costs.items()
            }
            versus[case.name] = {"Peer": case.peer} | ratios
    print(f"## {name}\n\nOne Kaplan-Meier fit of {sizes[-1]:,} rows takes {shown(unit)}.\n")
    print(markdown(pd.DataFrame(rows).T, "Work"), flush=True)
    if versus:
        print(markdown(pd.DataFrame(versus).T, "Peer's time over ours"), flush=True)


def small_fit() -> None:
    case = next(case for case in fits() if case.data == WORN)
    seconds, unit = ours(case, 1000).seconds, kaplan_meier(1000)
    print(f"The default fit of 1,000 rows: {shown(seconds)}, or {seconds / unit:.1f} KM fits.\n")


def other_sizes() -> None:
    """Work whose peer is too slow for the larger sizes, or that is seldom done at them."""
    time_group("records", [5000], "3 levels")
    time_group("records", [100_000], '"pooled"')
    time_group("answers", [100_000], "`compare_")


def mixsqp() -> None:
    if not peers.has_r("mixsqp"):
        return print("mixsqp is absent.\n")
    frame = PLAIN.frame(100_000)
    seconds, log_likelihood = peers.run_r(peers.MIXSQP, frame)
    grid = frame["failed"].sum() / frame["time"].sum() * np.geomspace(1 / 32, 32, 300)
    for name, method in {"its grid": methods.NPMLE(grid), "our default grid": "npmle"}.items():
        fitter = CompoundFitter("exponential", method)
        own = measure(lambda f=fitter: lambda: f.fit(frame["time"], frame["failed"])).seconds
        theta, mass = fitter.fit(frame["time"], frame["failed"]).prior_.to_numpy().T
        table = np.where(frame[["failed"]], theta, 1) * np.exp(-np.outer(frame["time"], theta))
        gain = np.log(table @ mass).sum() - log_likelihood
        print(
            f"mixsqp at 100,000 rows takes {shown(seconds)}. On {name} we are {seconds / own:,.0f} "
            f"times as fast, and {gain:+.4f} in log-likelihood.\n"
        )


def imports() -> None:
    codes = [
        "import lifelines",
        "import compound_survival",
        "from compound_survival import CompoundFitter",
    ]
    for code, work in {
        **{code: python(code) for code in codes},
        "--help": python(COMMAND, "--help"),
    }.items():
        print(f"`{code}`: {shown(measure(lambda w=work: w).seconds)}\n")


def scaling() -> None:
    names = ["exponential", "default", "default, 10 rows a unit", '`"npmle"`, exponential']
    names += ['`"product-limit"`, exponential', "delete-one hazard", "pseudo-values, 10 times"]
    rows = {}
    cases = [c for c in [*fits(), *theses(), *GROUPS["delete-one"]()] if c.name in names]
    for case in [*cases, Case("lifelines' Kaplan-Meier", PLAIN, peers.kaplan_meier)]:
        small, large = ours(case, 10**6), ours(case, 10**7)
        ratio = f"{large.seconds / small.seconds:.1f}"
        rows[case.name] = shown(large.seconds), ratio, f"{large.megabytes:,.0f}"
    columns = ["10,000,000 rows", "Over 1,000,000", "Peak MB"]
    print(markdown(pd.DataFrame(rows, index=columns).T, "Work"))


SINGLES = {
    "small": small_fit,
    "other-sizes": other_sizes,
    "mixsqp": mixsqp,
    "imports": imports,
    "scaling": scaling,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=[*GROUPS, *SINGLES], default=[*GROUPS, *SINGLES]
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 10_000, 1_000_000])
    parser.add_argument("--only", default="", help="only the cases whose names hold this text")
    args = parser.parse_args()
    for part in args.parts:
        if part in SINGLES:
            SINGLES[part]()
        else:
            time_group(part, args.sizes, args.only)
