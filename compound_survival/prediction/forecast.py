"""The failures to expect among some items, and their distribution."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from compound_survival.arrays import TINY, Bools, Floats, Ints, compact, sum_by
from compound_survival.posterior import WORK, Hazards, Predictive
from compound_survival.prediction.ages import BEYOND
from compound_survival.prediction.between import Moments, anchors_among, progress
from compound_survival.prediction.counts import AfterFailure, count_moments
from compound_survival.prediction.distribution import Counts
from compound_survival.sample import Items

MAX_HORIZONS = 1000
_MIXTURES = 1500  # More counts than this each get one distribution, and not one a scenario.
_CORRECTIONS = 400_000  # Items × horizons, past which a total takes its cohorts' averages.
_SERVICE_WORK = 20_000_000  # Items × horizons.
_RENEWAL_COST = 12  # Renewals take fewer scenarios.


@dataclass(frozen=True, eq=False)
class Question:
    """What to forecast.

    Attributes
    ----------
    horizons
        In increasing order.
    newcomer
        Where a replacement is a new unit, the posterior of one.
    jointly
        Whether even many counts keep their scenarios, in which they vary together.
    """

    horizons: Floats
    after_failure: AfterFailure
    cumulative: bool
    newcomer: Hazards | None = None
    jointly: bool = False


class Part(NamedTuple):
    """Items, and the posterior of their units.

    Attributes
    ----------
    copies
        How many separate units each row stands for.
    oldest
        The oldest age at which each row's curve has been seen.
    """

    posterior: Hazards
    items: Items
    copies: Floats | float
    oldest: Floats | float


def forecast(parts: list[Part], sets: list[Ints], count: int, question: Question) -> Counts:
    """A count for each of `count` sets of items and each horizon, given each part's items' sets."""
    found, most = [], np.full(count, 0.0 if question.after_failure == "lost" else np.inf)
    for part, codes in zip(parts, sets, strict=True):
        found.append(_moments(part, codes, count, question))
        most += sum_by(codes, part.items.count, count)
    size = min(own.mean.shape[-1] for own in found)
    mean = np.reshape(sum(own.mean[..., :size] for own in found), (-1, size))
    variance = np.reshape(sum((own.within + own.shared)[..., :size] for own in found), (-1, size))
    expected = np.ravel(sum(own.expected for own in found))
    return Counts(expected, mean, variance, most.repeat(len(question.horizons)))


def beyond_data(parts: list[Part], sets: list[Ints], count: int, horizons: Floats) -> Bools:
    """Which of those counts rest much on ages past the oldest seen."""
    pairs = zip(parts, sets, strict=True)
    past, whole = np.sum([_service(part, codes, count, horizons) for part, codes in pairs], axis=0)
    return np.ravel(past > BEYOND * whole)


def _moments(part: Part, sets: Ints, count: int, question: Question) -> Moments:
    """The moments of each set's count at each horizon."""
    horizons, after = question.horizons, question.after_failure
    work = WORK / (min(2 * len(horizons), _RENEWAL_COST) if after == "replaced" else 1)
    predictive = part.posterior.predictive(part.items, apart=sets if count > 1 else None, work=work)
    anchors = anchors_among(horizons, predictive)
    merged = count * len(horizons) > _MIXTURES and not question.jointly
    fewer = replace(question, horizons=horizons[anchors])
    found = Moments.stacked(list(_at_each(predictive, part.copies, sets, count, fewer, merged)))
    if len(anchors) == len(horizons):
        return found
    return found.at(
        anchors, progress(predictive, sets, count, horizons, after), question.cumulative
    )


def _at_each(
    predictive: Predictive,
    copies: Floats | float,
    sets: Ints,
    count: int,
    question: Question,
    merged: bool,
) -> Iterator[Moments]:
    """The same, horizon by horizon. The scenarios may be `merged` into one."""
    items, horizons, after = predictive.items, question.horizons, question.after_failure
    newcomers, weights = None, predictive.weights
    if after == "replaced" and question.newcomer is not None:
        fresh = replace(predictive.cohorts, unit=0 * predictive.cohorts.unit)
        newcomers = question.newcomer.predictive(
            fresh, work=WORK / _RENEWAL_COST, scenarios=len(weights) - 1, exact=True
        )
    tally = _Tally(predictive, sets, count, copies)
    corrects = count > 1 or len(items) * len(horizons) <= _CORRECTIONS or predictive.has_own_curves
    chances, earlier, counted, since = predictive.chances, np.zeros(1), np.zeros(1), 0.0
    greatest = max(cause.worth for cause in predictive.causes)
    moments = count_moments(predictive, horizons, after, newcomers)
    for horizon, (mean, variance) in zip(horizons, moments, strict=True):
        each = _item_means(predictive, mean, horizon, after) if corrects else None
        if not question.cumulative:
            # A failure's worth, where there is at most one, is the mean square over the mean.
            dispersion = variance / np.maximum(mean, TINY)
            worth = (
                dispersion + mean if after == "lost" else np.minimum(dispersion + mean, greatest)
            )
            mean, earlier = np.maximum(mean - earlier, 0.0), mean
            variance = mean * np.maximum(dispersion, worth - mean)
            if each is not None:
                each, counted = np.maximum(each - counted, 0.0), each
        first = np.vecdot(chances, mean)
        shared = np.vecdot(chances, (mean - first[..., None]) ** 2)
        within = np.vecdot(chances, variance) * (predictive.batch if after == "repaired" else 1.0)
        point = weights @ first
        if merged:
            shared = (shared + (first - first[1:].mean(axis=0)) ** 2)[1:].mean(
                axis=0, keepdims=True
            )
            first, within = (table[1:].mean(axis=0, keepdims=True) for table in (first, within))
        else:
            first, shared, within = first[1:], shared[1:], within[1:]
        if each is not None:
            tally.scale(np.minimum(each / np.maximum(point, TINY)[predictive.cohort], 100.0))
        doubt = tally.by_unit(shared)
        if predictive.row_exposure is not None:
            # A longer period averages over the variation of several rows.
            ahead = tally.unit_sums(items.count) * (horizon - since) / np.maximum(copies, 1)
            share = np.minimum(predictive.row_exposure / (ahead + TINY), 1.0)
            doubt += tally.by_unit(first**2 + shared, predictive.row_dispersion * share)
        since = 0.0 if question.cumulative else horizon
        yield Moments(
            tally.sum(point[None])[:, 0], tally.sum(first), tally.sum(within, squared=True), doubt
        )


def _item_means(
    predictive: Predictive, mean: Floats, horizon: float, after: AfterFailure
) -> Floats:
    """Each item's expected count, from its cohort's table."""
    point, cohort = predictive.expect(mean), predictive.cohort
    if predictive.is_exact:
        return point[cohort]
    spans = predictive.cohorts.window(horizon), predictive.items.window(horizon)
    relative = counted = predictive.relative(*spans, worth=True)
    if after == "repaired":
        return point[cohort] * counted
    if not predictive.counts_all:
        relative = predictive.relative(*spans)
    hazard, elasticity = predictive.survival(spans[0])
    own = np.expm1(-hazard[cohort] * relative ** elasticity[cohort]) * counted / (relative + TINY)
    return np.asarray(own * (point / np.minimum(np.expm1(-hazard), -TINY))[cohort])


class _Tally:
    """Sums over each set's items of tables of scenarios × cohorts."""

    def __init__(
        self, predictive: Predictive, sets: Ints, count: int, copies: Floats | float
    ) -> None:
        self._items = predictive.items
        self._cohort = predictive.cohort
        self._shape = (count, len(predictive.cohorts))
        self._sets, self._copies = sets, np.maximum(copies, 1)
        self._unit = compact(self._items.unit, sets)[0] if count > 1 else self._items.unit
        self.scale(1.0)

    def scale(self, factors: Floats | float) -> None:
        """Count each item so many times its cohort's value."""
        costs = self._items.cost
        self._weights = self._items.count * (factors if costs is None else factors * costs)
        self._matrix, self._pairs = self._as_matrix(self._weights), dict[bool, sparse.coo_array]()

    def _as_matrix(self, weights: Floats) -> sparse.coo_array:
        if self._shape[0] == 1:
            return sparse.coo_array(sum_by(self._cohort, weights, self._shape[1])[None])
        return sparse.coo_array((weights, (self._sets, self._cohort)), self._shape)

    def unit_sums(self, values: Floats) -> Floats:
        """For each item, the sum over those of its unit in its set."""
        return sum_by(self._unit, values, 0)[self._unit]

    def sum(self, table: Floats, *, squared: bool = False) -> Floats:
        """Sets × scenarios, for a quantity that adds over items, by their cost or its square."""
        matrix = self._matrix
        if squared and self._items.cost is not None:
            matrix = self._as_matrix(self._weights * self._items.cost)
        return np.reshape(matrix @ table.T, (self._shape[0], -1))

    def by_unit(self, variances: Floats, factors: Floats | None = None) -> Floats:
        """The same for variances of a kind in which a unit's items vary together."""
        if factors is not None or False not in self._pairs:
            spread = (np.sqrt(variances.mean(axis=0)) + TINY**0.5)[self._cohort]
            weights = (
                self._weights * self.unit_sums(self._weights * spread) / (spread * self._copies)
            )
            self._pairs[factors is not None] = self._as_matrix(
                weights * (1.0 if factors is None else factors)
            )
        return np.reshape(self._pairs[factors is not None] @ variances.T, (self._shape[0], -1))


def _service(part: Part, sets: Ints, count: int, horizons: Floats) -> Floats:
    """Each set's time in service past the oldest age seen, and in all, up to each horizon."""
    items, times = part.items, np.empty((2, count, len(horizons)))
    covered = np.maximum(part.oldest - items.age, 0.0)
    if count == 1:  # A share of the items tells as much.
        some = slice(None, None, len(items) * len(horizons) // _SERVICE_WORK + 1)
        scale = items.count.sum() / (items.count[some].sum() + TINY)
        items, covered = replace(items.take(some), count=scale * items.count[some]), covered[some]
    for column, horizon in enumerate(horizons):
        window = items.window(horizon)
        for row, time in enumerate([np.maximum(window - covered, 0.0), window]):
            times[row, :, column] = (
                items.count @ time if count == 1 else sum_by(sets, items.count * time, count)
            )
    return times
