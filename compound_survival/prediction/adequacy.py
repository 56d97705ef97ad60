"""Whether the family fits: the failures seen at each age, against those that the fit expects."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from compound_survival.arrays import Floats, Ints, sum_by, weighted_quantile
from compound_survival.families import Family, HazardFamily
from compound_survival.posterior import Hazards
from compound_survival.prediction.curves import at_risk
from compound_survival.prediction.fleet import RowHazards, expected_failures, row_hazards
from compound_survival.sample import Sample

_CLEAR, _HINT = 0.002, 0.05  # The p-values that reject a family, and that cast doubt on it.
_NOTICEABLE = 0.05  # With enough data, every family is rejected by some trifle.
_LARGE = 0.12  # The misfit at which even weak evidence is worth a mention.
_EPONYMS = ("weibull", "rayleigh", "gompertz", "pareto")
_FAILURES_A_UNIT = 10  # The fewest with which a unit's own shape is tested.
_PARTS = 12  # Expected failures are integrated in this many steps a band.


class Adequacy(NamedTuple):
    """The result of a test of fit.

    Attributes
    ----------
    misfit
        The typical relative error of the fitted hazard, beyond chance.
    """

    p_value: float
    misfit: float

    @property
    def rejected(self) -> bool:
        """Whether the misfit is both beyond doubt and large enough to matter."""
        return self.p_value < _CLEAR and self.misfit > _NOTICEABLE

    @property
    def doubted(self) -> bool:
        """Whether there is at least a hint of a large misfit."""
        return self.p_value < _HINT and self.misfit > _LARGE

    def verdict(self, family: Family) -> str:
        """The result in a sentence."""
        name = family.name.capitalize() if family.name in _EPONYMS else family.name
        chance = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"
        chance = "p > 0.5" if self.p_value > 0.5 else chance
        if self.rejected:
            remedy = "Strata or covariates" if name == "flexible" else "The default family"
            return (
                f"The {name} family does not fit: its hazard is typically {self.misfit:.0%} off "
                f"the failures seen ({chance}). {remedy} may do better."
            )
        if self.doubted:
            return f"The {name} family may not fit, but the evidence against it is weak ({chance})."
        if self.p_value < _HINT:
            misfit = max(self.misfit, 0.01)
            return f"The {name} family fits to within about {misfit:.0%} in the hazard."
        return f"The {name} family fits: failures come at the ages that it expects ({chance})."


def _adequacy(statistic: float, freedom: int, failures: float) -> Adequacy:
    p_value = float(special.chdtrc(freedom, max(statistic, 0.0)))
    return Adequacy(p_value, float(np.sqrt(max(statistic - freedom, 0.0) / failures)))


def check_hazard(
    sample: Sample, family: Family, posterior: Hazards, batch: float
) -> Adequacy | None:
    """Test the fitted units' posterior against their rows, if there are enough failures."""
    if sample.inspected:
        return _check_intervals(sample, family, partial(row_hazards, posterior))
    return _check(sample, family, partial(expected_failures, posterior), batch)


def check_curve(
    sample: Sample, family: Family, hazard: Callable[[Floats], Floats]
) -> Adequacy | None:
    """Test a cumulative hazard that all rows share, if there are enough failures."""

    def expect(rows: Sample, mesh: Floats) -> Floats:
        (counts,) = at_risk(rows, mesh, rows.row_weights)
        return np.asarray(counts * np.diff(hazard(mesh), prepend=0.0))

    def each(rows: Sample, mesh: Floats) -> RowHazards:
        return RowHazards(hazard(mesh)[None], np.zeros(len(rows), dtype=int), np.ones(len(rows)))

    if sample.inspected:
        return _check_intervals(sample, family, each)
    return _check(sample, family, expect, 1.0)


def _bands(sample: Sample) -> int:
    """How many bands of age there are failures for."""
    return int(min(sample.n_failures / 6, 2 * np.cbrt(sample.n_failures), 20))


def _check_intervals(
    sample: Sample, family: Family, hazards: Callable[[Sample, Floats], RowHazards]
) -> Adequacy | None:
    """The likelihood ratio for a factor on the hazard in each band of age, against one for all."""
    assert sample.lower is not None
    assert sample.upper is not None
    if (bands := _bands(sample)) < 3:
        return None
    weights, failed = sample.row_weights, np.flatnonzero(sample.events * sample.row_weights)
    lower, upper, counts = sample.lower[failed], sample.upper[failed], weights[failed]
    levels = np.arange(1, bands * _PARTS) / (bands * _PARTS)
    ends = weighted_quantile(upper, counts, levels)
    youngest, oldest = min(sample.lower.min(), 0.0), sample.upper[weights > 0].max()
    edges = np.unique([youngest, *ends[_PARTS - 1 :: _PARTS], oldest])
    mesh = np.unique(
        [*ends, *weighted_quantile(lower, counts, levels), *np.linspace(youngest, oldest, 64)]
    )
    table, cohort, factor = hazards(sample, mesh)

    def in_bands(ages: Floats, rows: Ints) -> Floats:
        """Some rows' cumulative hazards up to some ages, held within each band."""
        place = np.interp(ages, mesh, np.arange(len(mesh), dtype=float))
        below = np.minimum(place.astype(int), len(mesh) - 2)
        low, high = table[cohort[rows], below], table[cohort[rows], below + 1]
        limits = table[:, np.searchsorted(mesh, edges)][cohort[rows]]
        totals = (low + (place - below) * (high - low))[:, None]
        return np.asarray(factor[rows, None] * np.clip(totals, limits[:, :-1], limits[:, 1:]))

    starts = np.full(len(sample), youngest) if sample.entry is None else sample.entry
    exposure = sum(
        weights[rows] @ (in_bands(sample.lower[rows], rows) - in_bands(starts[rows], rows))
        for rows in np.array_split(np.arange(len(sample)), len(sample) // 2**14 + 1)
    )
    rises = in_bands(upper, failed) - in_bands(lower, failed)
    band = np.minimum(np.searchsorted(edges[1:], upper), len(edges) - 2)
    # An exact age is a very short interval, whose length does not matter.
    exact = rises.sum(axis=1) <= 0
    rises[exact, band[exact]] = 1e-9

    def loss(factors: Floats) -> tuple[Floats, Floats]:
        y = np.clip(rises @ factors, 1e-30, 300.0)
        value = exposure @ factors - counts @ np.log(-np.expm1(-y))
        return value, exposure - counts / np.expm1(y) @ rises

    ones = np.ones(len(edges) - 1)
    common = optimize.minimize_scalar(lambda x: loss(np.exp(x) * ones)[0], bounds=(-3, 3))
    best = optimize.minimize(
        loss, np.exp(common.x) * ones, jac=True, bounds=[(1e-6, 1e3)] * len(ones)
    )
    shares = rises / rises.sum(axis=1, keepdims=True)
    freedom = np.linalg.matrix_rank(shares.T @ shares, rtol=1e-6) - 1 - bool(family.n_free)
    return _adequacy(2 * (common.fun - best.fun), freedom, counts.sum()) if freedom > 0 else None


def _check(
    sample: Sample, family: Family, expect: Callable[[Sample, Floats], Floats], dispersion: float
) -> Adequacy | None:
    """Two tests in one: the deviance in bands of age, and the score for a bend in the hazard."""
    bands = _bands(sample)
    if not sample.has_ages or family.discrete or bands < 3:
        return None
    failures = sample.events * sample.row_weights
    order = np.flatnonzero(failures)
    ages = sample.time
    if sample.lower is not None and sample.upper is not None:
        ages = (sample.lower + sample.upper) / 2
        sample = sample if sample.recurrent else replace(sample, time=ages)
    order = order[np.argsort(ages[order])]
    ages, passed = ages[order], np.cumsum(failures[order])
    wanted = np.arange(1, bands * _PARTS) / (bands * _PARTS) * (1 - 1e-12) * passed[-1]
    below = ages[np.searchsorted(passed, wanted)]
    # Cuts lie between failure ages, so that rounded ages do not pass for a misfit.
    after = np.searchsorted(ages, below, side="right")
    cuts = np.where(after < len(ages), (below + ages[after % len(ages)]) / 2, np.inf)
    edges, cuts = (np.unique(c[c < np.inf]) for c in (cuts[_PARTS - 1 :: _PARTS], cuts))
    if len(edges) < 2:
        return None
    youngest = sample.time.min() if family.negative else 0.0
    mesh = np.union1d(cuts, np.linspace(youngest, sample.time[sample.row_weights > 0].max(), 64))
    cell, fine = np.searchsorted(cuts, mesh), np.maximum(expect(sample, mesh), 0.0)
    fine = fine * (passed[-1] / fine.sum()) + 1e-9
    expected = sum_by(cell, fine, len(cuts) + 1)
    ends = np.append(np.searchsorted(ages, cuts), len(ages))
    seen = np.diff(passed[ends - 1], prepend=0.0)

    band = np.searchsorted(edges, np.append(cuts, np.inf))
    deviance = 2 * special.rel_entr(*(np.bincount(band, v) for v in (seen, expected))).sum()
    overall = _adequacy(deviance / dispersion, len(edges) - bool(family.n_free), passed[-1])
    # The bend is a trend in the ages' ranks, beyond what the level and a free shape can follow.
    middles = np.append(mesh[1], mesh[1:] + mesh[:-1]) / 2
    scaled = middles if family.negative else np.log(middles)
    shape = [sum_by(cell, fine * scaled, len(seen)) / expected] if family.n_free else []
    trends = np.column_stack([np.ones(len(seen)), *shape, np.cumsum(expected) - expected / 2])
    direction = np.linalg.qr(trends * np.sqrt(expected)[:, None])[0][:, -1]
    score = direction @ ((seen - expected) / np.sqrt(expected))
    bend = _adequacy(score**2 / dispersion, 1, passed[-1])
    p_value = min(1.0, 2 * overall.p_value, 2 * bend.p_value)
    return Adequacy(p_value, max(overall.misfit, bend.misfit))


def check_shared_shape(sample: Sample, family: Family, batch: float) -> Adequacy | None:
    """Test whether units with many failures share a shape, by each one's score for its own.

    Given their number, a unit's failures are spread over its exposure. One that fails earlier or
    later than the baseline says shows it in the mean of log H at failure.
    """
    counts = sample.by_unit(sample.events)
    tested = (counts >= _FAILURES_A_UNIT) & (sample.unit_weights > 0)
    plain = sample.has_ages and sample.design is None and sample.lower is None
    if not (plain and isinstance(family, HazardFamily)) or tested.sum() < 2:
        return None
    hazards = np.stack([family.statistic(t) / family.age for t in (sample.time, sample.starts)])
    logs = np.log(np.maximum(hazards, 1e-9 * hazards[hazards > 0].min()))

    def total(values: Floats) -> Floats:
        return sample.by_unit([1, -1] @ (hazards * values))[tested]

    mean = total(logs - 1) / total(np.ones(1))
    variance = total((logs - 1) ** 2 + 1) / total(np.ones(1)) - mean**2
    scores = sample.by_unit(sample.events * logs[0])[tested] - counts[tested] * mean
    statistic = (scores**2 / np.maximum(counts[tested] * variance, 1e-12)).sum()
    return _adequacy(statistic / batch, int(tested.sum()), counts[tested].sum())
