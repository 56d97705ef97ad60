"""Running sums that keep their precision."""

import numpy as np

from compound_survival.arrays import Floats, Ints

_SHORT_GROUP = 32


def exact_parts(values: Floats) -> tuple[Floats, Floats]:
    """Split values into a coarse part, whose sums have no rounding error, and a tiny remainder."""
    shift = 4 * np.abs(values).sum()
    coarse = (values + shift) - shift
    return coarse, values - coarse


def tail_sums(values: Floats) -> Floats:
    """The sums of ``values[k:]`` for k = 0 … len(values), rounded only once."""
    # One complex running sum takes no longer than a real one.
    sums = np.zeros(len(values) + 1, dtype=complex)
    sums.real[1:], sums.imag[1:] = exact_parts(values[::-1])
    np.cumsum(sums, out=sums)
    return np.asarray(sums.real[::-1] + sums.imag[::-1])


def head_sums(values: Floats) -> Floats:
    """The sums of ``values[:k]`` for k = 0 … len(values)."""
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, out=sums[1:])
    return sums


def accumulate_groups(values: Floats, sizes: Ints) -> None:
    """Turn the last axis, in place, into running sums that restart with each group."""
    starts = np.cumsum(sizes) - sizes
    long = sizes > _SHORT_GROUP
    for start, size in zip(starts[long], sizes[long], strict=True):
        group = values[..., start : start + size]
        np.cumsum(group, axis=-1, out=group)
    starts, sizes = starts[~long], sizes[~long]
    for step in range(1, sizes.max(initial=0)):
        starts, sizes = starts[sizes > step], sizes[sizes > step]
        values[..., starts + step] += values[..., starts + step - 1]


def ranges(starts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Lay integer ranges end to end. Gives the range that each item is from, and the items."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(sizes) + sizes)[owner]
