"""Ages from dates."""

from collections.abc import Callable, Mapping
from datetime import datetime

import pandas as pd

from compound_survival.errors import Refusal


def in_utc(dates: pd.DataFrame) -> pd.Series:
    """`clock` times less their `zone`, an offset from UTC. A time without one is in UTC."""
    return dates["clock"] - dates["zone"].fillna(pd.Timedelta(0).as_unit("us"))


def ages_from_dates(
    dates: Mapping[str, pd.DataFrame],
    as_of: datetime | None,
    machines: pd.Series | None,
    refuse: Callable[[str, pd.Series, str, str], None],
) -> dict[str, pd.Series]:
    """Each row's age when last seen (`end`), and at its `entry` and `repair_date` if given.

    Parameters
    ----------
    dates
        The `start`, and any of `end`, `entry` and `repair_date`. Each is as `in_utc` takes it.
    as_of
        The day to which rows without an end were watched.
    machines
        In a repair log, whose each row is.
    refuse
        Given a role, some rows, a problem and a remedy, it raises an error if there are any rows.
    """
    zones = pd.DataFrame({role: date["zone"] for role, date in dates.items()})
    utc = pd.DataFrame({role: in_utc(date) for role, date in dates.items()})
    start, abroad = utc["start"], (zones.abs() > pd.Timedelta(0)).any(axis=1)
    refuse("start", start.isna(), "needs a date", "")
    for role, date in dates.items():
        day = date["clock"].dt.normalize()
        doubtful = abroad & zones[role].isna() & (date["clock"] > day)
        refuse(role, doubtful, "has no time zone, unlike the rest of its row", "give it one")
        # Watching may well have begun before an item was put in service.
        refuse(role, (utc[role] < start) & (role != "entry"), "is before the start", "")
        if as_of:
            late = (day > as_of) & (utc[role].dt.normalize() > as_of)
            refuse(role, late, "is after the as-of date", "")
    end = utc.get("end", start.where(start.isna()))
    if end.hasnans:
        remedy = "pass $as_of, the date to which running items were watched"
        if not as_of:
            if "end" in dates:
                refuse("end", end.isna(), "is an item still running", remedy)
            raise Refusal("The log does not show when watching ended", remedy)
        # What happened during the as-of day shows that the item was watched until then.
        latest = utc.max(axis=1).clip(lower=as_of)
        end = end.fillna(latest if machines is None else latest.groupby(machines).transform("max"))
    ages = {"end": end - start}
    if "entry" in dates:
        ages["entry"] = utc["entry"].fillna(start).clip(lower=start) - start
    if "repair_date" in dates:
        ages["repair_date"] = utc["repair_date"].fillna(end) - start
    return ages
