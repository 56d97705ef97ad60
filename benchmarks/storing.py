"""CPU seconds to save and load a fit, and the file's size: python -m benchmarks.storing."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter

from compound_survival import CompoundFitter, load

CASES = {
    "units of 100 items": {"unit": "unit"},
    "each item a unit": {},
    "each item a unit, named by text": {"unit": "serial"},
    "units, three covariates": {"unit": "unit", "formula": "load + site"},
    "units, groups": {"unit": "unit", "groups": "supplier"},
    "each item a unit, three covariates": {"formula": "load + site"},
}


def simulated(rows):
    rng, unit = np.random.default_rng(0), np.arange(rows) % max(rows // 100, 5)
    load, end = rng.normal(size=rows), rng.uniform(size=rows)
    life = rng.weibull(1.5, rows) / rng.gamma(4, 0.25, rows)[unit] * np.exp(0.2 * load)
    columns = {"age": np.minimum(life, end), "failed": life < end, "unit": unit, "load": load}
    columns["site"], columns["supplier"] = rng.choice(list("abc"), rows), rng.choice(20, rows)
    return pd.DataFrame(columns | {"serial": [f"SN{i:08}" for i in range(rows)]})


def seconds(function, *arguments):
    """The least of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main(sizes):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fit.zip"
        for rows in sizes:
            fleet = simulated(rows)
            yardstick = seconds(KaplanMeierFitter().fit, fleet["age"], fleet["failed"])
            print(f"{rows:,} rows; lifelines' Kaplan-Meier takes {yardstick:.3f} s")
            for name, options in CASES.items():
                fit = CompoundFitter().fit("age", "failed", data=fleet, **options)
                times = f"save {seconds(fit.save, path):.3f} s, load {seconds(load, path):.3f} s"
                print(f"  {name}: {times}, {path.stat().st_size / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [100, 10_000, 1_000_000])
