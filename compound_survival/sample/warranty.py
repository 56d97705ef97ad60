"""Build a sample from a warranty chart: each cell is so many failures within an interval of age."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from compound_survival.arrays import Bools, Floats, Ints, check_table_size, sum_by
from compound_survival.errors import Refusal
from compound_survival.sample.calendar import (
    SHARE_GONE,
    UNITS,
    Periods,
    ShippedAt,
    frequency_of,
    read_frequency,
    read_labels,
)
from compound_survival.sample.charts import Chart
from compound_survival.sample.columns import Columns, listing
from compound_survival.sample.formula import ParsedFormula
from compound_survival.sample.inspections import middles
from compound_survival.sample.kinds import Returns
from compound_survival.sample.readers import choose, lifetimes_of, require
from compound_survival.sample.spellings import DateOrder

_UNLIKELY = 8.0  # Where so many returns are to be expected, none come once in 3,000 charts.
_NEAR_AGES = 3  # So many ages past the oldest return are taken to have its rate.
_Names = Hashable | list[Hashable]


def read_warranty(
    chart: Any,
    shipped: Any,
    *,
    as_of: Any = None,
    entry: Any = None,
    max_age: float | None = None,
    shipped_at: ShippedAt | None = None,
    by_age: bool | None = None,
    freq: str | None = None,
    ship_period: Hashable = None,
    return_period: Hashable = None,
    returns: Hashable = None,
    unit: _Names = None,
    mode: Hashable = None,
    groups: _Names = None,
    formula: str | None = None,
    strata: _Names = None,
    date_order: DateOrder | None = None,
) -> Returns:
    """Validate a chart and its shipments. The arguments are those of `fit_warranty`."""
    require(chart=chart, shipped=shipped)
    choose("shipped_at", shipped_at or "end", ShippedAt)
    choose("date_order", date_order or "dmy", DateOrder)
    if max_age is not None and not (isinstance(max_age, Real) and float(max_age) > 0):
        raise Refusal(f"must be a positive number of periods, not {max_age!r}", argument="max_age")
    keys = _names(unit, "unit")
    traits = [*_names(groups, "groups"), *_names(strata, "strata")]
    if formula is not None:
        known = [k for table in (chart, shipped) for k in getattr(table, "columns", [])]
        traits += ParsedFormula(formula, known).columns
    used = [*keys, *traits, *[shipped] * isinstance(shipped, str)]
    names = {"ship_period": ship_period, "return_period": return_period, "returns": returns}
    read = Chart.of(chart, names, [*used, *_names(mode, "mode")], date_order)
    listed, sizes = read.shipments(shipped, used, date_order)
    keys = [key for key in keys if key != read.period]
    if mode is not None and mode not in read.rows:
        raise Refusal(f"{mode!r} is not a column of the chart", argument="mode")
    if missing := [key for key in keys if key not in read.rows or key not in listed]:
        problem = f"must name columns of both the chart and the shipments, not {listing(missing)}"
        raise Refusal(problem, argument="unit")

    labels = [
        read_labels(table[read.period], name, date_order)
        for table, name in ((listed, "shipped"), (read.rows, "chart"))
    ]
    calendar = _calendar([*labels, read.when], freq, read.wide)
    sent, of_rows = (_ordinals(calendar, own, "The shipments' periods") for own in labels)
    lots, lot = _lots([listed, read.rows], [sent, of_rows], keys, traits)
    name = "shipment" if str(read.period).lower().startswith(("level_", "unnamed")) else read.period
    born = lots.index.get_level_values(-1).to_numpy()
    lots[name] = calendar.labels(born)
    size = sum_by(lot[: len(listed)], sizes, len(lots))
    cells = _Cells.of(read, calendar, lot[len(listed) :][read.row], born, by_age, shipped_at)
    titles = pd.Index(lots[[*keys, name]].astype(str).agg(" ".join, axis=1))
    cells.check(size, titles)

    calendar = replace(calendar, shipped_at=shipped_at or cells.convention())
    last = cells.last_period(size) if as_of is None else _period(calendar, as_of, "as_of")
    calendar = replace(calendar, last=last, max_age=float(max_age or np.inf))
    first = None if entry is None else _period(calendar, entry, "entry")
    first = cells.check_gaps(calendar, size, first, as_of is None, max_age is None)
    rows = _rows(cells, calendar, size, first, titles)
    table = lots.iloc[rows["lot"]].reset_index(drop=True)
    modes = None
    if mode is not None:
        modes = read.rows[mode].iloc[read.row].reset_index(drop=True).reindex(rows["cell"])
    columns = Columns(
        table,
        unit=table[[*keys, name]],
        weights=rows["count"].to_numpy(),
        mode=None if modes is None else modes.set_axis(table.index),
        strata=strata,
    )
    lower, upper, start = (rows[k].to_numpy() for k in ("lower", "upper", "entry"))
    birth = born[rows["lot"]] - last - 1 + SHARE_GONE[calendar.shipped_at]
    fields = {
        "lower": lower,
        "upper": upper,
        "entry": start if start.any() else None,
        "rounding": "none",
        "calendar": calendar,
        "watched": birth[:, None] + np.column_stack([start, upper]),
    }
    failed, options = rows["cell"].to_numpy() >= 0, (groups, formula, "count", "window", None)
    return lifetimes_of(columns, middles(lower, upper), failed, *options, **fields).recast(Returns)  # type: ignore[arg-type]


def _names(value: Any, argument: str) -> list[Hashable]:
    names = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise Refusal("must be the name of a column, or a list of names", argument=argument)
    return names


def _calendar(labels: list[pd.Index], freq: str | None, wide: bool) -> Periods:
    """A calendar of the labels' periods, as yet without an end."""
    own = {index.freqstr for index in labels if isinstance(index, pd.PeriodIndex)}
    dates = [index for index in labels if isinstance(index, pd.DatetimeIndex)]
    if freq is not None and not (own or dates):
        raise Refusal("needs dates, and the chart's periods are plain numbers", "", "freq")
    if freq is None and len(own) > 1:
        raise Refusal(f"The periods are of several lengths ({listing(sorted(own))})", "pass $freq")
    if freq is None and dates and not own:
        freq = frequency_of(dates[0].append(dates[1:]))
        if freq == "D" and not wide:
            remedy = 'gather them with $freq, such as "M"'
            raise Refusal("The dates are no regular periods", remedy)
    if (freq := freq or next(iter(own), None)) is not None:
        freq = read_frequency(freq)
    return Periods(freq and UNITS[freq[0]], np.inf, 0, freq, "end")


def _ordinals(calendar: Periods, labels: pd.Index, subject: str) -> Ints:
    if calendar.freq is None and labels.dtype.kind in "iuf" and not (labels % 1).any():
        return np.asarray(labels, np.intp)
    if calendar.freq is None or not isinstance(labels, pd.PeriodIndex | pd.DatetimeIndex):
        problem = f"{subject} ({listing(labels.unique().astype(str))}) are not like the others"
        raise Refusal(problem, "label all periods with dates, or all with whole numbers")
    if isinstance(labels, pd.DatetimeIndex):
        return np.asarray(labels.to_period(calendar.freq).asi8)
    first, last = (labels.asfreq(calendar.freq, end).asi8 for end in ("start", "end"))
    if (first != last).any():
        raise Refusal(f"{subject} do not lie within periods of {calendar.freq!r}", "change $freq")
    return np.asarray(first)


def _period(calendar: Periods, value: Any, name: str) -> int:
    try:
        return int(_ordinals(calendar, read_labels([value], name), name)[0])
    except Refusal:
        raise Refusal(f"must be one period like the chart's, not {value!r}", "", name) from None


def _lots(
    tables: list[pd.DataFrame], periods: list[Ints], keys: list[Hashable], traits: list[Hashable]
) -> tuple[pd.DataFrame, Ints]:
    """The traits of each distinct shipment, in order, and that of each row of the tables."""
    wanted = list(dict.fromkeys([*keys, *traits]))
    both = pd.concat([table[[k for k in wanted if k in table]] for table in tables])
    if missing := [name for name in wanted if name not in both]:
        raise Refusal(f"Neither the shipments nor the chart has a column {listing(missing)}")
    for key in keys:
        Columns(None, unit=both[key].to_numpy()).codes("unit")
    levels = [*(both[key].to_numpy() for key in keys), np.concatenate(periods)]
    lots = both.groupby(levels, sort=True)
    if len(varying := both.columns[(lots.nunique() > 1).any()]):
        problem = f"{listing(varying)} varies within a period's shipment"
        raise Refusal(problem, "name it in $unit too, which divides the shipments")
    return lots.first(), lots.ngroup().to_numpy()


@dataclass(frozen=True, eq=False)
class _Cells:
    """The cells that are given: each one's shipment, the periods since it, and its returns.

    Attributes
    ----------
    source, born
        Each cell's position among those of the chart, and each shipment's period.
    has_end
        Whether the chart's layout shows its last period.
    """

    source: Ints
    lot: Ints
    lag: Ints
    count: Floats
    born: Ints
    has_end: bool
    calendar: Periods

    @classmethod
    def of(
        cls,
        chart: Chart,
        calendar: Periods,
        lot: Ints,
        born: Ints,
        by_age: bool | None,
        shipped_at: ShippedAt | None,
    ) -> "_Cells":
        count, numbers = chart.count, chart.when.dtype.kind in "iuf"
        if not count.any():
            raise Refusal("holds no return, so there is nothing to fit", argument="chart")
        plain = replace(calendar, freq=None) if numbers else calendar
        when = _ordinals(plain, chart.when, "The periods of return")
        if by_age is None:
            by_age = numbers and bool(
                calendar.freq or chart.says_age or _look_like_ages(born[lot], when, count > 0)
            )
        if by_age != numbers and calendar.freq is not None:
            kind = "plain numbers" if numbers else "dates"
            raise Refusal(f"is {by_age}, but the returns are labelled by {kind}", "", "by_age")
        lag = when - born[lot]
        if by_age:  # A first period in service is that of shipment only if it began with it.
            lag = when - (shipped_at == "start" and when.min() > 0)
        # Zeros pad a chart before the shipments, and by age also after the last period.
        padded = by_age and len(set(zip(lot, lag, strict=True))) == len(set(lot)) * len(set(lag))
        given = np.flatnonzero((count > 0) | (lag >= 0) & (not padded or lag == lag.min()))
        has_end = chart.wide and not by_age
        return cls(given, lot[given], lag[given], count[given], born, has_end, calendar)

    @property
    def period(self) -> Ints:
        return self.born[self.lot] + self.lag

    def cite(self, bad: Bools, titles: pd.Index) -> str:
        first = int(np.argmax(bad))
        period = self.calendar.labels(self.period[[first]])[0]
        more = f", and in {bad.sum() - 1:,} more cells" * bool(bad.sum() > 1)
        shipment = titles[self.lot[first]]
        return f"{self.count[first]:,.0f} in {period} from the shipment {shipment}{more}"

    def check(self, size: Floats, titles: pd.Index) -> None:
        if (early := self.lag < 0).any():
            raise Refusal(
                f"has a return before its shipment ({self.cite(early, titles)})",
                "rows are periods of shipment and columns are periods of return; if the columns "
                "are ages, pass $by_age",
                "chart",
            )
        returned = sum_by(self.lot, self.count, len(size))
        if len(over := np.flatnonzero(returned > size)):
            first, others = over[0], f", also of {listing(titles[over[1:]])}" * (len(over) > 1)
            raise Refusal(
                f"has more returns than shipments: {returned[first]:,.0f} of the "
                f"{size[first]:,.0f} of {titles[first]}{others}",
                "each cell counts the returns of one period, and $shipped needs every shipment",
                "chart",
            )

    def convention(self) -> ShippedAt:
        """Shipments are spread through their period if the chart has its diagonal."""
        diagonal = self.lag == 0
        whole = set(self.lot[diagonal]) == set(self.lot)
        return "middle" if self.count[diagonal].any() or whole else "end"

    def last_period(self, size: Floats) -> int:
        last, newest = int(self.period.max()), int(self.born[size > 0].max())
        if newest > last and self.has_end:
            raise self._planned(last)
        return max(last, newest)

    def _planned(self, last: int) -> Refusal:
        return Refusal(
            f"has no return after {self.calendar.labels([last])[0]}, yet it or the shipments go on",
            "say where the records end with $as_of, and give later shipments to the forecast as "
            "$shipments",
            "chart",
        )

    def check_gaps(
        self, calendar: Periods, size: Floats, first: int | None, open_end: bool, open_age: bool
    ) -> int:
        """The first period on record. A blank is 0, unless blanks are too many for that."""
        lags = np.arange(max(calendar.last - self.born.min(), self.lag.max()) + 1)
        check_table_size(len(size), len(lags), "use longer periods")
        period, came = self.born[:, None] + lags, self.count > 0
        begun, ended = self.period.min(), self.period[came].max()
        lower, upper = _interval(lags, calendar)
        exposure = size[:, None] * (upper - lower) * (period <= calendar.last)
        inside = exposure * ((period >= begun) & (period <= ended))
        returns, at_risk = sum_by(self.lag, self.count, len(lags)), inside.sum(axis=0)
        rates = np.divide(returns, at_risk, out=0 * at_risk, where=at_risk > 0)
        own = (sum_by(self.lot, self.count, len(size)) + 1) / (inside @ rates + 1)
        expected = exposure * rates * own[:, None]
        if open_end and expected[period > ended].sum() > _UNLIKELY:
            raise self._planned(ended)
        oldest = int(self.lag[came].max())
        beyond = own @ inside[:, oldest + 1 : oldest + 1 + _NEAR_AGES].sum(axis=1)
        # Minus the log of the chance that, at one rate, all those returns came at the first age.
        surprise = returns[oldest] * np.log1p(beyond / max(own @ inside[:, oldest], 1.0))
        if open_age and surprise > _UNLIKELY:
            raise Refusal(
                f"ends {oldest} periods after shipment, though older items would have had returns",
                "pass the warranty's length in periods as $max_age, or inf if they had none",
                "chart",
            )
        if first is None and expected[period < begun].sum() > _UNLIKELY:
            return int(begun)
        return int(self.born.min()) if first is None else first


def _look_like_ages(born: Ints, when: Ints, positive: Bools) -> bool:
    """Whether numbers fill the chart as ages do, from its left edge, and not as periods do."""
    too_early = np.sum(positive & (when < born))
    too_late = np.sum(positive & (born + when > born.max() + max(when.min(), 1)))
    return bool(too_early > too_late + 1 or 2 * too_early > positive.sum())


def _interval(lag: Ints, calendar: Periods) -> tuple[Floats, Floats]:
    """The ages that a shipment passes, within its warranty, so many periods after its own."""
    start = lag - SHARE_GONE[calendar.shipped_at]
    return np.clip(start, 0.0, calendar.max_age), np.clip(start + 1, 0.0, calendar.max_age)


def _rows(
    cells: _Cells, calendar: Periods, size: Floats, first: int, titles: pd.Index
) -> pd.DataFrame:
    """A row for each cell with returns, and one for each shipment's other items."""
    lower, upper = _interval(cells.lag, calendar)
    counted = (cells.count > 0) & (cells.period <= calendar.last)
    for bad, problem, remedy in [
        (upper == 0, "in the period of shipment", 'pass $shipped_at "middle" or "start"'),
        (lower == upper, "after the warranty", "leave it out, or raise $max_age"),
        (cells.period < first, "before the entry", "leave it out, or give an earlier $entry"),
    ]:
        if (bad & counted).any():
            cited = cells.cite(bad & counted, titles)
            raise Refusal(f"has a return {problem} ({cited})", remedy, "chart")
    found = {"lot": cells.lot, "cell": cells.source, "count": cells.count}
    failures = pd.DataFrame(found | {"lower": lower, "upper": upper})[counted]
    lots = np.flatnonzero((size > 0) & (cells.born <= calendar.last))
    if failures.empty:
        raise Refusal("comes before the first return", "give a later one", "as_of")
    age = _interval(calendar.last - cells.born[lots], calendar)[1]
    left = (size - sum_by(cells.lot, cells.count * counted, len(size)))[lots]
    others = pd.DataFrame({"lot": lots, "cell": -1, "count": left, "lower": age, "upper": age})
    rows = pd.concat([others, failures]).sort_values("lot", kind="stable", ignore_index=True)
    return rows.assign(entry=_interval(first - cells.born[rows["lot"]], calendar)[0])
