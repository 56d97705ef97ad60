"""Ages from columns of dates."""

from typing import Any

import numpy as np
import pandas as pd

from compound_survival.cli.options import Options
from compound_survival.cli.reading import Table, read_dates


def ages_from_dates(table: Table, options: Options) -> tuple[dict[str, Any], pd.Series]:
    """The fit's arguments that come from dates, as timedeltas, and which rows have no end date."""
    roles = {role: getattr(options, role) for role in ("start", "end", "entry", "repair_date")}
    roles = {role: name for role, name in roles.items() if name}
    read = read_dates(table, list(roles.values()), options.date_order)
    dates = {role: read[name] for role, name in roles.items()}
    start = dates["start"]

    def refuse(role: str, bad: pd.Series, problem: str, remedy: str = "") -> None:
        if bad.any():
            table.refuse(table.text(roles[role]), np.asarray(bad), problem, remedy)

    refuse("start", start.isna(), "needs a date")
    for role, column in dates.items():
        # Watching may well have begun before an item was put in service.
        refuse(role, (column < start) & (role != "entry"), "is before the start")
        if options.as_of:
            refuse(role, column.dt.normalize() > options.as_of, "is after --as-of")
    end = dates.get("end", pd.Series(pd.NaT, start.index, start.dtype, "as of"))
    running = end.isna()
    if running.any() and not options.as_of:
        remedy = "pass --as-of, the date to which running items were watched"
        if "end" not in dates:
            raise ValueError(f"The log does not show when watching ended; {remedy}.")
        refuse("end", running, "is an item still running", remedy)
    latest = pd.concat(dates, axis=1).max(axis=1)
    last_seen = end.where(~running, latest.clip(lower=options.as_of))

    def age(column: pd.Series) -> pd.Series:
        return (column - start).rename(column.name)

    found = {"entry": age(dates["entry"].fillna(start).clip(lower=start))} if options.entry else {}
    if options.kind == "lifetimes":
        return found | {"durations": age(last_seen)}, running
    ages = age(dates["repair_date"].fillna(last_seen))
    return found | {"ages": ages, "end": age(last_seen)}, running
