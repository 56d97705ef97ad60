"""Real fleets in one form, from ``../shared/data/public`` and from other packages."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter, datasets

from benchmarks.calibration import PUBLIC


@dataclass(frozen=True)
class Fleet:
    """Rows that each follow `count` items of a `unit` from `entry` to `age`.

    The other columns are the `failures` of each item at that age, the age at which its observation
    was to `end` and, where that is known, the date on which it was `born`.
    """

    rows: pd.DataFrame
    repaired: bool = False

    def last_seen_together(self) -> "Fleet":
        return replace(self, rows=self.rows.assign(born=-self.rows["end"]))


def read(name: str) -> pd.DataFrame:
    if not PUBLIC.is_dir():
        raise SystemExit(f"This benchmark needs the public data sets in {PUBLIC}, which is absent.")
    return pd.read_csv(PUBLIC / f"{name}.csv")


def days(dates: pd.Series) -> pd.Series:
    return (pd.to_datetime(dates) - pd.Timestamp(0)).dt.days


def select(table: pd.DataFrame, **columns) -> pd.DataFrame:
    """The rows of some length, with the columns given by name or by value."""
    defaults = {"unit": 0, "entry": 0.0, "failures": 1, "count": 1}
    given = {k: table[v] if isinstance(v, str) else v for k, v in columns.items()}
    rows = pd.DataFrame(defaults | given).dropna()
    rows = rows.astype({"unit": str, "entry": float, "age": float, "failures": int})
    return rows.query("age > entry").reset_index(drop=True)


def lifetimes(table: pd.DataFrame, **columns) -> Fleet:
    rows = select(table, **columns)
    end = rows["end"] if "end" in rows else draw_ends(rows)
    return Fleet(rows.assign(end=rows["age"].mask(rows["failures"] > 0, end.clip(rows["age"]))))


def draw_ends(rows: pd.DataFrame) -> pd.Series:
    """For each row, a censoring age beyond its own, drawn from its unit's distribution."""
    rng, ends = np.random.default_rng(0), []
    for _, own in rows.groupby("unit"):
        curve = KaplanMeierFitter().fit(own["age"], own["failures"] == 0, weights=own["count"])
        ages, uncensored = curve.timeline, curve.survival_function_.to_numpy().ravel()
        levels = rng.random(len(own)) * uncensored[ages.searchsorted(own["age"]) - 1]
        picks = np.searchsorted(-uncensored, -levels)
        ends.append(pd.Series(np.append(ages, rows["age"].max())[picks], own.index))
    return pd.concat(ends).sort_index()


def repairs(table: pd.DataFrame, **columns) -> Fleet:
    """A repair log as a row for each stretch between a machine's events."""
    rows = select(table, **columns).groupby(["unit", "age", "entry", "count"], as_index=False).sum()
    ages = rows.groupby("unit")["age"]
    entry, end = ages.shift().fillna(rows["entry"]), ages.transform("max")
    return Fleet(rows.assign(entry=entry, end=end), repaired=True)


def water_mains(material: str) -> Fleet:
    pipes = read("water_mains").query("material == @material", local_dict={"material": material})
    log = repairs(pipes, unit="pipe", entry="entry_years", age="years", failures="broke")
    return log.last_seen_together()


def main_fleets() -> dict[str, Fleet]:
    drives = read("backblaze_dated").query("suspect == 0")
    last_seen = 24 * days(drives["end_date"])
    gpus, transformers, aircon = map(read, ["titan_first_spell", "transformers", "proschan_aircon"])
    field = read("appliance_b").query("source == 'Field'")
    cages = read("medflies").query("cage % 4 == 0")
    return {
        "drives": lifetimes(
            drives,
            unit="model",
            entry="entry_hours",
            age="hours",
            failures="failed",
            end=drives["hours"] + last_seen.max() - last_seen,
            born=last_seen - drives["hours"],
        ),
        "gpus": lifetimes(
            gpus,
            unit=gpus["batch"] + gpus["cage"].astype(str),
            age="days",
            failures="failed",
            end="end_days",
            born=days(gpus["start_date"]),
        ),
        "transformers": lifetimes(
            transformers,
            unit="group",
            entry="entry_years",
            age="years",
            failures="failed",
            end=transformers.eval("year + years").max() - transformers["year"],
            born="year",
        ),
        "appliances": lifetimes(
            field, age="days", failures="failed", count="count"
        ).last_seen_together(),
        "bleed systems": lifetimes(
            read("bleed_systems"), unit="base", age="hours", failures="failed", count="count"
        ).last_seen_together(),
        "medflies": lifetimes(cages, unit="cage", age="age_days", count="count"),
        "leukaemia": lifetimes(
            read("leukaemia_districts"), unit="district", age="days", failures="died"
        ),
        "bladder centres": lifetimes(
            read("bladder_centres"), unit="centre", age="days", failures="event"
        ),
        "cylinders": repairs(
            read("engine_cylinders"), unit="engine", age="days", failures="replaced"
        ),
        "air conditioners": repairs(
            aircon, unit="aircraft", age=aircon.groupby("aircraft")["hours"].cumsum()
        ),
        "braking grids": repairs(
            read("braking_grids"), unit="locomotive", age="days", failures="event"
        ),
        "computers": repairs(read("computer_lab"), unit="computer", age="days", failures="event"),
        "readmissions": repairs(read("readmissions"), unit="patient", age="days", failures="event"),
        "water mains": water_mains("CI"),
    }


def other_fleets() -> dict[str, Fleet]:
    """Fleets that share no item with the main ones. Keep them for checks, and tune on none."""
    from reliability import Datasets
    from surpyval import datasets as surpyval

    circuits, defective = surpyval.load_meeker_lfp(), Datasets.defective_sample()
    parts = pd.DataFrame({"age": [*defective.failures, *defective.right_censored]})
    # Each is a table, with its columns of unit, age and failures.
    plain = {
        "shock absorbers": (read("shock_absorbers"), 0, "km", "failed"),
        "device G": (read("device_g"), 0, "kilocycles", "failed"),
        "defective parts": (parts, 0, "age", parts.index < len(defective.failures)),
        "senators": (
            datasets.load_canadian_senators(),
            "Province / Territory",
            "diff_days",
            "observed",
        ),
        "governments": (datasets.load_dd(), "un_region_name", "duration", "observed"),
        "breast cancer": (datasets.load_gbsg2(), "tgrade", "time", "cens"),
        "kidney transplants": (datasets.load_kidney_transplant(), 0, "time", "death"),
        "larynx cancer": (datasets.load_larynx(), 0, "time", "death"),
        "lung cancer": (datasets.load_lung(), "inst", "time", "status"),
        "lymphoma": (datasets.load_lymphoma(), "Stage_group", "Time", "Censor"),
        "arrests": (datasets.load_rossi(), 0, "week", "arrest"),
        "fruit flies": (datasets.load_waltons(), "group", "T", "E"),
        "catheters": (surpyval.load_kidney(), "id", "time", "status"),
        "gammopathy": (surpyval.load_mgus2(), "dxyr", "futime", "death"),
        "serious illness": (surpyval.load_support2(), "dzgroup", "d.time", "death"),
        "Framingham": (surpyval.load_framingham().query("PERIOD == 1"), "educ", "TIMEDTH", "DEATH"),
    }
    children = read("child_mortality")
    return {
        "children": lifetimes(
            children,
            unit="mother",
            age="years",
            failures="died",
            end="end_years",
            born=days(children["birth_date"]) / 365.25,
        ),
        "ductile mains": water_mains("DI"),
        "earth movers": repairs(
            read("earth_movers"), unit="machine", age="hours", failures="event"
        ),
        "circuits": lifetimes(circuits, age="x", failures=circuits["c"] == 0, count="n"),
        "AIDS": lifetimes(
            datasets.load_multicenter_aids_cohort_study(), entry="W", age="T", failures="D"
        ),
    } | {
        name: lifetimes(table, unit=unit, age=age, failures=failures)
        for name, (table, unit, age, failures) in plain.items()
    }


def totals() -> dict[str, pd.DataFrame]:
    """Tables with a row for each unit and period."""
    columns = {
        "mine_injuries": ["group", "year", "injuries", "hours"],
        "av_disengagements": ["vehicle", "start_date", "events", "miles"],
        "horse_kicks": ["corps", "year", "deaths", "exposure"],
    }
    common = ["unit", "period", "events", "exposure"]
    return {
        name: read(name)[own].set_axis(common, axis=1).query("exposure > 0")
        for name, own in columns.items()
    }
