"""A small simulated fit for each way in."""

from functools import cache

import numpy as np
import pandas as pd

from compound_survival import CompoundFitter

MONTHS = pd.period_range("2024-01", periods=9, freq="M")


@cache
def pumps():
    """Eight models that wear out. M0 is small and bad, and M1 is large, old and fairly bad."""
    rng, sizes = np.random.default_rng(0), [25, 400, *[100] * 6]
    model = np.arange(8).repeat(sizes)
    ends = rng.uniform(0.3, 1, len(model)) * np.where(model == 1, 900, 600)
    life = 1500 * rng.weibull(2, len(model)) / np.sqrt(np.array([12, 2.5, *[0.6] * 6])[model])
    days, failed = np.minimum(life, ends), life < ends
    start = pd.Timestamp("2026-01-01") - pd.to_timedelta(np.ceil(ends), "D")
    rows = {
        "model": [f"M{k}" for k in model],
        "days": days,
        "failed": failed,
        "mode": np.where(failed, rng.choice(["seal", "bearing"], len(model), p=[0.7, 0.3]), None),
        "lower": days // 100 * 100,
        "upper": np.where(life < ends // 100 * 100, np.floor(days / 100 + 1) * 100, np.inf),
        "load": rng.normal(size=len(model)) + (model < 2),
        "start": start,
        "end": (start + pd.to_timedelta(np.floor(days), "D")).where(failed),
    }
    return pd.DataFrame(rows)


@cache
def repairs():
    rng = np.random.default_rng(1)
    ends = rng.uniform(500, 1000, 30)
    counts = rng.poisson(ends / 200 * rng.gamma(1.5, 1 / 1.5, 30))
    truck = np.append(np.arange(30).repeat(counts), np.arange(30))
    repaired = np.arange(len(truck)) < counts.sum()
    days = ends[truck] * np.where(repaired, rng.uniform(size=len(truck)), 1)
    return pd.DataFrame({"truck_id": truck, "days": days, "repaired": repaired})


def chart():
    rng, lags = np.random.default_rng(2), np.arange(9) - np.arange(9)[:, None]
    returns = rng.poisson(np.where(np.arange(9) == 4, 40, 10)[:, None] * (lags >= 0))
    return pd.DataFrame(returns, MONTHS, MONTHS).where(lags >= 0), pd.Series(2000, MONTHS)


WAYS = {
    "lifetimes": lambda fit: fit.fit("days", "failed", data=pumps(), unit="model"),
    "single items": lambda fit: fit.fit("days", "failed", data=pumps()),
    "covariates": lambda fit: fit.fit("days", "failed", data=pumps(), formula="load"),
    "inspections": lambda fit: fit.fit_interval_censoring(
        "lower", "upper", data=pumps(), unit="model"
    ),
    "modes": lambda fit: fit.fit("days", "failed", data=pumps(), unit="model", mode="mode"),
    "dates": lambda fit: fit.fit_dates(
        "start", "end", as_of="2025-12-31", data=pumps(), unit="model"
    ),
    "warranty": lambda fit: fit.fit_warranty(*chart()),
    "repairs": lambda fit: fit.fit_history("days", "repaired", data=repairs(), unit="truck_id"),
    "totals": lambda fit: fit.fit_counts("failed", "days", data=pumps(), unit="model"),
}


@cache
def fitted(way):
    return WAYS[way](CompoundFitter())
