"""The records of Python's, NumPy's, pandas' and Arrow's values, in which labels come."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from operator import attrgetter
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.frequencies import to_offset

from compound_survival.errors import Refusal
from compound_survival.storage.graph import Record, unstorable


def parts(
    kind: type,
    build: Callable[..., Any] | None = None,
    /,
    *,
    subclasses: bool = False,
    inline: bool = False,
    **fields: str | Callable[[Any], Any],
) -> Record:
    """A record whose fields are attributes or functions of an object, and `build`'s arguments."""
    getters = {k: attrgetter(get) if isinstance(get, str) else get for k, get in fields.items()}
    return Record(kind, getters, build or kind, subclasses=subclasses, inline=inline)


_small = partial(parts, inline=True)


def _item(scalar: np.generic) -> Any:
    item = scalar.astype(np.int64).item() if scalar.dtype.kind in "mM" else scalar.item()
    if isinstance(item, np.generic):  # Python has nothing that holds a long double.
        raise unstorable(scalar)
    return item


def _scalar(dtype: str, item: Any) -> Any:
    if np.dtype(dtype).kind not in "biufmMSU":
        raise Refusal(f"{item!r} is not a {dtype}")
    return np.array(item).astype(dtype)[()]


def _zone_name(zone: dt.tzinfo) -> str | float:
    """A zone's name, or else its fixed offset in seconds."""
    # The name is zoneinfo's key or pytz's zone, and dateutil knows a zone only by its file.
    for attribute in ("key", "zone", "_filename"):
        if name := getattr(zone, attribute, None):
            return str(name).rpartition("zoneinfo/")[2]
    if (offset := zone.utcoffset(None)) is None:
        problem = f"The fit has times in the zone {zone!r}, which has no name to store"
        raise Refusal(problem, 'convert them to a zone such as "UTC", and fit again')
    return offset.total_seconds()


def _zone(name: str | float) -> Any:
    if isinstance(name, str):
        # pandas would take a path for a name, which zoneinfo refuses.
        return pd.DatetimeTZDtype(tz=ZoneInfo(name).key).tz
    return dt.timezone(dt.timedelta(seconds=name))


def _datetime(text: str, zone: dt.tzinfo | None) -> dt.datetime:
    moment = dt.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(zone)


def _zoned(utc: Any, zone: dt.tzinfo | None) -> Any:
    if zone is None:
        return utc
    if not isinstance(zone, dt.tzinfo):
        raise Refusal(f"{zone!r} is not a time zone")
    return utc.tz_localize("UTC").tz_convert(zone)


def _frequency(index: pd.Index) -> str | None:
    """The step of a range of times, unless its name leaves something out, such as holidays."""
    try:
        named = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None
        return index.freqstr if named and to_offset(index.freqstr) == index.freq else None
    except ValueError:
        return None


def _index(values: Any, name: Any, frequency: str | None) -> pd.Index:
    index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    return index if frequency is None else type(index)(index, freq=frequency)


def _array(labelled: pd.Index | pd.Series) -> Any:
    """The values, in NumPy's array unless only pandas has one for their type."""
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _series(values: Any, index: pd.Index, name: Any = None) -> pd.Series:
    return pd.Series(values, index, dtype=values.dtype, name=name, copy=False)


def _table(values: list[Any], index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    rows = pd.RangeIndex(len(index))
    table = pd.DataFrame({i: _series(v, rows) for i, v in enumerate(values)}, rows)
    table.index, table.columns = index, columns
    return table


def _distinct(objects: np.ndarray) -> tuple[Any, ...]:
    """Each object once, and the codes that repeat them. Equality would merge 1, 1.0 and True."""
    if objects.dtype != object or objects.ndim != 1:
        raise unstorable(objects)
    codes, ids = pd.factorize(np.fromiter(map(id, objects), np.uintp, len(objects)))
    if len(ids) == len(objects):
        return objects.tolist(), None
    distinct = np.empty(len(ids), dtype=object)
    distinct[codes] = objects
    return distinct.tolist(), codes


def _objects(distinct: tuple[list[Any], np.ndarray | None]) -> np.ndarray:
    values, codes = distinct
    objects = np.fromiter(values, object, len(values))
    return objects if codes is None else objects[codes]


def _nullable(kind: type) -> Record:
    return parts(kind, values=lambda a: a.to_numpy(a.dtype.numpy_dtype, na_value=0), blank=pd.isna)


def _text(values: np.ndarray, storage: str, nullable: bool) -> Any:
    blank = {} if nullable else {"na_value": np.nan}
    return pd.array(values, dtype=pd.StringDtype(storage, **blank))


def _arrow(values: Any, blank: np.ndarray, kind: pa.DataType) -> pa.Array:
    return pa.array(values).cast(kind).take(pa.array(np.cumsum(~blank) - 1, mask=blank))


def _arrow_alias(kind: pa.DataType) -> str:
    try:
        pa.type_for_alias(str(kind))
    except ValueError:
        raise unstorable(kind) from None
    return str(kind)


def _arrow_times(unit: str, zone: str | None) -> pa.DataType:
    if zone is not None and zone[0] not in "+-":
        ZoneInfo(zone)
    return pa.timestamp(unit, zone)


VALUES = {
    # Python
    "float": _small(float, text=repr),
    "tuple": _small(tuple, items=list),
    "set": _small(frozenset, items=partial(sorted, key=repr)),
    "dict": _small(dict, items=lambda mapping: list(map(list, mapping.items()))),
    "bytes": _small(bytes, bytes.fromhex, hex=bytes.hex),
    "decimal": _small(Decimal, text=str),
    "fraction": _small(Fraction, numerator="numerator", denominator="denominator"),
    "uuid": _small(UUID, text=str),
    "date": _small(dt.date, dt.date.fromisoformat, text=dt.date.isoformat),
    "time": _small(dt.time, dt.time.fromisoformat, text=dt.time.isoformat),
    "datetime": _small(dt.datetime, _datetime, text=dt.datetime.isoformat, zone="tzinfo"),
    "timedelta": _small(dt.timedelta, days="days", seconds="seconds", microseconds="microseconds"),
    "zone": parts(ZoneInfo, name=_zone_name),
    "other zone": parts(dt.tzinfo, _zone, name=_zone_name, subclasses=True),
    # NumPy
    "scalar": _small(np.generic, _scalar, dtype="dtype.str", item=_item, subclasses=True),
    "object array": parts(np.ndarray, _objects, distinct=_distinct),
    # pandas
    "NA": _small(type(pd.NA), lambda: pd.NA),
    "NaT": _small(type(pd.NaT), lambda: pd.NaT),
    "timestamp": _small(
        pd.Timestamp, lambda utc, zone: _zoned(pd.Timestamp(utc), zone), utc="asm8", zone="tz"
    ),
    "duration": _small(pd.Timedelta, value="asm8"),
    "period": _small(
        pd.Period,
        lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
        ordinal="ordinal",
        frequency="freqstr",
    ),
    "interval": _small(pd.Interval, left="left", right="right", closed="closed"),
    "timestamps": parts(
        pd.arrays.DatetimeArray,
        lambda utc, zone: _zoned(pd.array(utc), zone),
        utc=lambda times: times.asi8.view(f"M8[{times.unit}]"),
        zone="tz",
    ),
    "periods": parts(
        pd.arrays.PeriodArray,
        lambda ordinals, frequency: pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).array,
        ordinals="asi8",
        frequency="freqstr",
    ),
    "intervals": parts(
        pd.arrays.IntervalArray,
        pd.arrays.IntervalArray.from_arrays,
        left="left",
        right="right",
        closed="closed",
    ),
    "categorical": parts(
        pd.Categorical,
        pd.Categorical.from_codes,
        codes="codes",
        categories="categories",
        ordered="ordered",
    ),
    "nullable integers": _nullable(pd.arrays.IntegerArray),
    "nullable floats": _nullable(pd.arrays.FloatingArray),
    "nullable booleans": _nullable(pd.arrays.BooleanArray),
    **{
        name: parts(
            kind,
            _text,
            values=lambda text: text.to_numpy(object, na_value=None),
            storage="dtype.storage",
            nullable=lambda text: text.dtype.na_value is pd.NA,
            subclasses=True,
        )
        for name, kind in [
            ("text", pd.arrays.StringArray),
            ("arrow text", pd.arrays.ArrowStringArray),
        ]
    },
    "range": parts(
        pd.RangeIndex,
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
        start="start",
        stop="stop",
        step="step",
        name="name",
    ),
    "multi-index": parts(
        pd.MultiIndex,
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
        levels=lambda index: list(index.levels),
        codes=lambda index: list(index.codes),
        names=lambda index: list(index.names),
    ),
    "index": parts(
        pd.Index, _index, values=_array, name="name", frequency=_frequency, subclasses=True
    ),
    "series": parts(pd.Series, _series, values=_array, index="index", name="name"),
    "table": parts(
        pd.DataFrame,
        _table,
        values=lambda table: [_array(column) for _, column in table.items()],
        index="index",
        columns="columns",
    ),
    # Arrow
    "arrow column": parts(
        pd.arrays.ArrowExtensionArray,
        values=lambda column: pa.chunked_array(column.__arrow_array__()).combine_chunks(),
    ),
    "arrow array": parts(
        pa.Array,
        _arrow,
        values=lambda array: array.drop_null().to_numpy(zero_copy_only=False),
        blank=lambda array: np.asarray(array.is_null()),
        kind="type",
        subclasses=True,
    ),
    "arrow dictionary": parts(
        pa.DictionaryArray,
        lambda codes, labels, ordered: pa.DictionaryArray.from_arrays(
            codes, labels, ordered=ordered
        ),
        codes="indices",
        labels="dictionary",
        ordered="type.ordered",
    ),
    "arrow type": _small(pa.DataType, pa.type_for_alias, name=_arrow_alias, subclasses=True),
    "arrow timestamp type": _small(pa.TimestampType, _arrow_times, unit="unit", zone="tz"),
    "arrow decimal type": _small(
        pa.Decimal128Type, pa.decimal128, precision="precision", scale="scale"
    ),
}
