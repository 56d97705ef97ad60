"""Each unit's own failure rate by the product-limit rule, on two real fleets.

In both, a few weak units fail early and most never do. The first is the `defective_sample` of the
reliability package. The second is Meeker's life test of 4,156 integrated circuits, from surpyval.
"""

import pandas as pd
from reliability.Datasets import defective_sample
from surpyval.datasets import load_meeker_lfp

from compound_survival import CompoundFitter

source = defective_sample()
defective = pd.concat(
    [
        pd.DataFrame({"age": source.failures, "failed": True, "count": 1}),
        pd.DataFrame({"age": source.right_censored, "failed": False, "count": 1}),
    ],
    ignore_index=True,
)
source = load_meeker_lfp()
circuits = pd.DataFrame({"age": source["x"], "failed": source["c"] == 0, "count": source["n"]})

ages = [10, 100, 500, 1000]
for name, fleet in {"Defective sample": defective, "Integrated circuits": circuits}.items():
    fitter = CompoundFitter("exponential", "product-limit")
    fitter.fit("age", "failed", data=fleet, weights="count")
    print(f"\n{name}: the pooled rate is {fitter.pooled_:.3g}. The worst and best units:")
    print(fitter.estimates_.sort_values("estimate", ascending=False).iloc[[0, -1]])

    by_age = {
        "rate if failed": fitter.predict(ages, [True] * len(ages))["estimate"].to_numpy(),
        "rate if running": fitter.predict(ages, [False] * len(ages))["estimate"].to_numpy(),
        "smoothed survival": fitter.survival_function_at_times(ages),
        "Kaplan-Meier": fitter.kaplan_meier_.survival_function_at_times(ages),
    }
    print(pd.DataFrame(by_age).rename_axis("age"))
