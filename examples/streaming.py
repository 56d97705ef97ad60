"""Estimates for units as their records arrive, none of which looks ahead.

The data are the 13,645 lifetimes, 1,350 of them failures, that the reliability package ships as
`defective_sample`. Their order of arrival was not recorded, so they are shuffled.
"""

import pandas as pd
from reliability.Datasets import defective_sample

from compound_survival import CompoundFitter

source = defective_sample()
records = pd.concat(
    [
        pd.DataFrame({"age": source.failures, "failed": True}),
        pd.DataFrame({"age": source.right_censored, "failed": False}),
    ]
).sample(frac=1, random_state=0, ignore_index=True)

fitter = CompoundFitter("exponential").fit_sequence("age", "failed", data=records[:1000])
first_batch = fitter.estimates_
for start in range(1000, len(records), 1000):
    fitter.update(data=records[start : start + 1000])

print("The latest units:")
print(fitter.estimates_.tail())
print(
    "\nThe first batch's estimates are as they were:", fitter.estimates_[:1000].equals(first_batch)
)

print("\nFailures to expect among the survivors, from all the records so far:")
print(fitter.forecast([100, 500]))
