"""A simulated fleet in Parquet, which DuckDB reduces to counts by the manual's query.

Run ``python -m benchmarks.out_of_memory --help`` from the repository's root.
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.scoreboard import markdown
from compound_survival import CompoundFitter

MANUAL = Path(__file__).parents[1] / "docs" / "large-fleets.md"
MODELS, ROWS_A_FILE, YEAR = 80, 5_000_000, 8760.0


def query() -> str:
    """The manual's SQL."""
    return re.findall(r"```sql\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[0]


def simulate(rows: int, seed: int) -> pd.DataFrame:
    """Drives of up to five years, whose models differ in early failures and in wear-out."""
    early, worn = np.random.default_rng(0).lognormal(0, [[0.7], [0.25]], (2, MODELS))
    rng = np.random.default_rng(seed + 1)
    model, end = rng.integers(MODELS, size=rows), rng.uniform(0, 5, rows)
    life = np.minimum(
        (rng.exponential(size=rows) / (0.015 * early[model])) ** (1 / 0.6),
        9 * worn[model] * rng.weibull(3, rows),
    )
    return pd.DataFrame(
        {"model": model, "hours": YEAR * np.minimum(life, end), "failed": life < end}
    )


def reduce(folder: Path) -> pd.DataFrame:
    """The counts of the Parquet files in a folder."""
    with duckdb.connect() as connection:
        connection.read_parquet(str(folder / "*.parquet")).create_view("drives")
        return connection.sql(query()).df()


def fit_counts_by_age(counts: pd.DataFrame) -> CompoundFitter:
    """The manual's fit."""
    options = {"unit": "model", "weights": "drives", "rounding": "up"}
    return CompoundFitter().fit("hours", "failed", data=counts, **options)


def measure(rows: int, in_memory: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as name:
        for part, start in enumerate(range(0, rows, ROWS_A_FILE)):
            simulate(min(ROWS_A_FILE, rows - start), part).to_parquet(f"{name}/{part}.parquet")
        began = time.perf_counter()
        counts = reduce(Path(name))
        reduced = time.perf_counter()
        fit = fit_counts_by_age(counts)
        found = {"Query": f"{reduced - began:.1f} s", "Rows left": f"{len(counts):,}"}
        found["Fit"] = f"{time.perf_counter() - reduced:.1f} s"
        if rows <= in_memory:
            whole = CompoundFitter().fit(
                "hours", "failed", data=pd.read_parquet(name), unit="model"
            )
            ours, theirs = (own.forecast(YEAR)["expected"].item() for own in (fit, whole))
            found["A year's forecast, against the full fit's"] = f"{ours / theirs - 1:+.2%}"
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10**5, 10**6, 10**7, 10**8])
    parser.add_argument("--in-memory", type=int, default=10**7, help="the most rows to fit whole")
    arguments = parser.parse_args()
    table = {f"{rows:,}": measure(rows, arguments.in_memory) for rows in arguments.sizes}
    print(markdown(pd.DataFrame(table).T.fillna("not run"), "Rows"))
