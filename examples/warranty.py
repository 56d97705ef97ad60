"""From a warranty chart to a bad month, next year's claims and their cost.

The chart is simulated: 18 monthly shipments, of which one fails three times as often as the rest.
"""

import numpy as np
import pandas as pd

from compound_survival import CompoundFitter

rng = np.random.default_rng(0)
months = pd.period_range("2023-07", periods=18, freq="M")
shipped = pd.Series(rng.integers(4000, 6000, 18), months)

lot = np.arange(18).repeat(shipped)
lives = 150 * (rng.exponential(size=len(lot)) / np.where(months[lot] == "2024-08", 3, 1)) ** 0.8
returned = np.floor(lot + rng.random(len(lot)) + lives).astype(int)
claimed = (lives < 12) & (returned < 18)
chart = pd.crosstab(months[lot[claimed]], months[returned[claimed]], rownames=["shipped"])

warranty = CompoundFitter().fit_warranty(chart, shipped, max_age=12)

print("Shipments that are worse than the rest:")
print(warranty.flag())

print("\nClaims and their cost, with 15,000 more items shipped in each quarter:")
print(warranty.forecast(periods=4, freq="Q", shipments=15_000, cost=80).round())

print("\nHad the chart ended three months sooner, the forecast and the outcome would have been:")
print(warranty.backtest(periods=3))
