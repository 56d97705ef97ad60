"""Find the bad machines in a repair log.

The data are `MCF_2` of the reliability package: the repairs of 56 systems. Each system's last age
is the end of its observation.
"""

import pandas as pd
from reliability.Datasets import MCF_2

from compound_survival import CompoundFitter

log = pd.Series(MCF_2().times).explode().rename_axis("system").reset_index(name="age")
log["end"] = ~log["system"].duplicated(keep="last")

fleet = CompoundFitter().fit_history("age", unit="system", end="end", data=log)
fleet.print_summary()

print("\nSystems that fail at over 1.5 times the fleet's rate, with at most 10% false alarms:")
print(fleet.flag(relative_risk=1.5)[["relative_risk", "events", "probability"]])

print("\nRepairs to expect in the next 100 units of time, for the five busiest systems:")
print(fleet.forecast(100, by="unit").nlargest(5, "expected"))
