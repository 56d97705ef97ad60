"""Forecast warranty claims, and check the method on the past.

The data are `defective_sample` of the reliability package: 13,645 items of staggered ages, of
which a defective minority fail early. The warranty, which ends at age 365, is made up.
"""

import pandas as pd
from reliability.Datasets import defective_sample

from compound_survival import CompoundFitter

source = defective_sample()
items = pd.DataFrame({"age": [*source.failures, *source.right_censored]})
items["failed"] = items.index < len(source.failures)

fleet = CompoundFitter().fit("age", "failed", data=items)
quarters = [91, 182, 273, 365]

print("Claims in each quarter from the items already sold:")
print(fleet.forecast(quarters, max_age=365, cumulative=False))

print("\nClaims from 10,000 new items, where a failed item is replaced:")
launch = pd.DataFrame({"age": [0], "count": [10_000]})
print(fleet.forecast(quarters, items=launch, max_age=365, after_failure="replaced"))

# The hazard goes on falling past age 200, so a forecast from there runs high.
print("\nHad the data ended at age 200, the forecast and the outcome would have been:")
print(fleet.backtest([50, 100], cut_age=200))
