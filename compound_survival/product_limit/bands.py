"""What deleting a row does while the row is at risk.

Taking weight w from a risk set Y turns the factor 1 − d/Y into 1 − d/(Y − w). Rows of similar
weight form a band, and share one power series in w about its centre, whose coefficients are
running sums. Equal weights need only its first term. Risk sets too small for the series are
worked out directly, so a row's time at risk is a chain of legs: a run of large risk sets, then
one direct step. Its last failure time is always a direct step.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from compound_survival.arrays import TINY, Bools, Floats, Ints, log
from compound_survival.errors import Refusal
from compound_survival.product_limit.pieces import Masses, Piece
from compound_survival.product_limit.risk import RiskTable
from compound_survival.product_limit.sums import accumulate_groups, head_sums, ranges

_CONVERGENCE = 16  # Each term of the series is about this many times smaller than the last.
_NEGLIGIBLE = 1e-15
_SPARE_LEGS = 200_000
_MOST_LEGS_A_ROW, _MOST_SPARE_LEGS = 6, 4_000_000


class Thinning:
    """The risk sets without a weight of centre + x·radius, for x in [−1, 1].

    Attributes
    ----------
    direct
        Whether each risk set is too small for the series.
    """

    def __init__(self, table: RiskTable, weights: Floats) -> None:
        self.table = table
        low, high = float(weights.min()), float(weights.max())
        self.centre, self.radius = (high + low) / 2, (high - low) / 2
        self.direct: Bools = table.survivors <= 1.5 * self.centre + _CONVERGENCE * self.radius
        # The series starts from the best-observed time, so that only its ends need many terms.
        self._anchor = int(np.argmax(np.log(table.at_risk) + table.log_products[:-1]))
        drift = self._from_anchor(self.radius * self._curvature(self.centre))
        self.direct |= np.abs(drift[1:]) > 2

    def offset(self, weights: Floats) -> Floats:
        """The x of each weight."""
        return (weights - self.centre) / (self.radius or 1.0)

    def log_product_ratio(self) -> Floats:
        """At x = 0, the log of the thinned product over the full one, after k times from 0."""
        return head_sums(np.log1p(-self.centre * self._curvature(0.0)))

    def log_hazard_ratio(self) -> Floats:
        """At x = 0, the log of the thinned hazard increments over the full ones."""
        return np.log1p(self.centre * self._inverse_risk())

    def jump_terms(self) -> Iterator[tuple[Floats, Floats]]:
        """The coefficients of x, x², … in the product and in the jumps, relative to x = 0."""
        step = self.radius * self._inverse_risk()
        slope = self.radius * self._curvature(self.centre)
        jumps = np.ones(len(step))
        while self.radius and np.abs(jumps).max() > _NEGLIGIBLE:
            product = -self._from_anchor(jumps * slope)
            jumps = product[:-1] + step * jumps
            yield product, jumps

    def hazard_terms(self) -> Iterator[Floats]:
        """The coefficients of x, x², … in the hazard increments, relative to x = 0."""
        term = step = self.radius * self._inverse_risk()
        while term.max() > _NEGLIGIBLE:
            yield term
            term = term * step

    def ends(self, log_mass: Floats, term: Floats) -> Iterator[Masses]:
        """A term's masses, without the middle stretch in which they are negligible."""
        matters = np.flatnonzero(np.abs(term) > _NEGLIGIBLE)
        split = int(np.searchsorted(matters, self._anchor))
        for side in (matters[:split], matters[split:]):
            if len(side):
                span = slice(side[0], side[-1] + 1)
                yield Masses(log_mass[span], int(side[0]), term[span].copy())

    def _inverse_risk(self) -> Floats:
        return 1 / np.where(self.direct, np.inf, self.table.at_risk - self.centre)

    def _curvature(self, removed: float) -> Floats:
        survivors = np.where(self.direct, np.inf, self.table.survivors - removed)
        return self.table.deaths * self._inverse_risk() / survivors

    def _from_anchor(self, values: Floats) -> Floats:
        before, after = values[: self._anchor], values[self._anchor :]
        return np.append(-head_sums(before[::-1])[:0:-1], head_sums(after))


class Band:
    """The legs of rows that share a thinning.

    Attributes
    ----------
    rows
        The rows, each at risk at some failure time.
    log_ratio
        After each row's exit, the log of its delete-one curve over the full product.
    zero
        The failure time at which a row's curve reaches zero while the row is at risk, or else
        the number of times.
    """

    def __init__(self, thinning: Thinning, rows: Ints) -> None:
        table, self._thinning, self.rows = thinning.table, thinning, rows
        skipped, self._n_legs = map(_as_int32, _count_legs(thinning, rows))
        self._first_leg = _as_int32(np.cumsum(self._n_legs) - self._n_legs)
        last_leg = self._first_leg + self._n_legs - 1

        # A leg's run is times[start:step], and its direct step is at times[step].
        member, nth = ranges(skipped, self._n_legs)
        self._step = _as_int32(np.append(np.flatnonzero(thinning.direct), 0))[nth]
        self._step[last_leg] = table.stop[rows] - 1
        self._start = np.roll(self._step, 1) + 1
        self._start[self._first_leg] = table.first[rows]
        weight = table.removed[rows][member]
        self._offset = thinning.offset(weight)
        fails = np.zeros(len(member), dtype=bool)
        fails[last_leg] = table.failed[rows]

        at_start, at_step = self._expand()
        self._log_step_hazard, log_factor = _direct_steps(table, self._step, weight, fails)
        after = at_step - at_start + log_factor
        alive = np.where(table.first[rows] > table.next_zero(0), -np.inf, 0.0)
        after[self._first_leg] += alive
        accumulate_groups(after, self._n_legs)
        before = np.roll(after, 1)
        before[self._first_leg] = alive
        self._log_run = before - at_start
        self._log_step = self._log_run + at_step + self._log_step_hazard
        self.log_ratio: Floats = after[last_leg]
        zeros = np.where(log_factor == -np.inf, self._step, len(table.times))
        self.zero: Ints = np.minimum.reduceat(zeros, self._first_leg)

    def _expand(self) -> tuple[Floats, Floats]:
        """Keep the jumps' series, and give the log product ratio at both ends of each run."""
        thinning = self._thinning
        log_ratio = thinning.log_product_ratio()
        log_jumps = thinning.table.log_jumps + (log_ratio[:-1] + thinning.log_hazard_ratio())
        self._jumps = [[Masses(log_jumps)]]
        at_start, at_step = np.zeros((2, len(self._step)))
        power = np.ones(len(self._step))
        for product, jumps in thinning.jump_terms():
            power *= self._offset
            at_start += power * product[self._start]
            at_step += power * product[self._step]
            self._jumps.append(list(thinning.ends(log_jumps, jumps)))
        return (
            log_ratio[self._start] + np.log1p(at_start),
            log_ratio[self._step] + np.log1p(at_step),
        )

    def _hazards(self, full: Masses) -> Iterator[list[Masses]]:
        log_hazard = full.log + self._thinning.log_hazard_ratio()
        yield [Masses(log_hazard)]
        for term in self._thinning.hazard_terms():
            yield list(self._thinning.ends(log_hazard, term))

    def pieces(
        self, full: Masses, hazard: bool, owner: Ints, members: Ints, start: Ints, stop: Ints
    ) -> Iterator[Piece]:
        """The pieces of some of the band's rows, within each owner's range of failure times."""
        which, legs = ranges(self._first_leg[members], self._n_legs[members])
        owner, step = owner[which], self._step[legs]
        start, stop = start[owner], stop[owner]
        log_scale = (self._log_step_hazard if hazard else self._log_step)[legs]
        yield from Piece(full, owner, step, step + 1, log_scale).within(start, stop)

        log_scale = np.zeros(len(legs)) if hazard else self._log_run[legs]
        runs = Piece(full, owner, self._start[legs], step, log_scale, self._offset[legs])
        for run in runs.within(start, stop):
            for power, ends in enumerate(self._hazards(full) if hazard else self._jumps):
                for masses in ends:
                    for cut in run.within(masses.span.start, masses.span.stop):
                        yield replace(cut, masses=masses, factor=_power(cut.factor, power))


def bands(table: RiskTable, rows: Ints) -> list[Band]:
    """Divide rows into as few bands as keep the direct work linear."""
    plans, allowed = [], _MOST_LEGS_A_ROW * len(rows) + _MOST_SPARE_LEGS
    for thinning, members, n_legs in _divide(table, rows) if len(rows) else ():
        if (allowed := allowed - n_legs) < 0:
            raise Refusal(
                "These sampling weights are too large against the risk sets, at too many failure "
                "times, to delete each row in turn",
                "round the ages, or fit fewer rows at once",
            )
        plans.append((thinning, members))
    return [Band(*plan) for plan in plans]


def _divide(table: RiskTable, rows: Ints) -> Iterator[tuple[Thinning, Ints, int]]:
    weights = table.removed[rows]
    thinning = Thinning(table, weights)
    light, n_legs = weights < thinning.centre, int(_count_legs(thinning, rows)[1].sum())
    # Another band costs a pass over all the failure times.
    if light.any() and n_legs > 1.5 * len(rows) + len(table.times) + _SPARE_LEGS:
        yield from _divide(table, rows[light])
        yield from _divide(table, rows[~light])
    else:
        yield thinning, rows, n_legs


def _as_int32(indices: Ints) -> Ints:
    return indices.astype(np.int32)


def _power(base: Floats | float, exponent: int) -> Floats | float:
    """A whole power by multiplication, which is many times faster than `**` on negative bases."""
    return base * _power(base, exponent - 1) if exponent else 1.0


def _count_legs(thinning: Thinning, rows: Ints) -> tuple[Ints, Ints]:
    """For each row, the number of direct times before it enters, and its number of legs."""
    passed = np.append(0, np.cumsum(thinning.direct))
    skipped = passed[thinning.table.first[rows]]
    return skipped, passed[thinning.table.stop[rows] - 1] - skipped + 1


def _direct_steps(
    table: RiskTable, at: Ints, weight: Floats, fails: Bools
) -> tuple[Floats, Floats]:
    """The logs of the hazard increment and of the factor without a row, over the full ones."""

    def share_left(total: Floats, units: Floats, taken: Bools) -> Floats:
        share = np.maximum(1 - weight * taken / np.maximum(total, TINY), TINY)
        return share * (units[at] > taken)

    deaths, survivors = table.deaths[at], table.survivors[at]
    dying = share_left(deaths, table.n_deaths, fails)
    surviving = share_left(survivors, table.n_survivors, ~fails)
    at_risk = (dying * deaths + surviving * survivors) / (deaths + survivors)
    # A risk set that is left empty has no hazard, and a factor of 1.
    empty = at_risk == 0
    at_risk[empty] = surviving[empty] = 1.0
    return log(dying / at_risk), log(surviving / at_risk)
