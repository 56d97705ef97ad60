"""The smoothers of equation 3.2.3."""

from functools import cached_property

import numpy as np

from compound_survival.arrays import Bools, Floats, Ints, log
from compound_survival.families import ExponentialFamily
from compound_survival.product_limit.delete_one import DeleteOneCurves
from compound_survival.product_limit.kernels import Kernel
from compound_survival.product_limit.risk import RiskTable
from compound_survival.product_limit.smoothers import Smoother
from compound_survival.product_limit.windows import bounded_exp


class Density:
    """u·f̂ and u·f̂′ as two rows, with a curve's leftover mass at its largest observation.

    The factor u(x) cancels in a ratio, makes dμ into dx, and keeps the values in range.

    Attributes
    ----------
    tilt
        η₀. The natural parameter is measured from it, so the carrier is u(x)·exp(η₀x).
    exits, positions
        The statistic of each of the table's rows, and of each failure time.
    ends
        The largest statistic, and the largest that is left once a unit there is deleted.
    alone
        Whether a row is the last, and goes altogether when one unit of it is deleted.
    """

    def __init__(
        self, table: RiskTable, family: ExponentialFamily, order: int, bandwidth: float, tilt: float
    ) -> None:
        self.table, self.family, self.tilt = table, family, tilt
        self.order, self.bandwidth = order, bandwidth
        self.exits, self.positions = family.statistic(table.exit), family.statistic(table.times)
        log_weights = -self._log_carrier(self.positions)
        self._smoother = Smoother(Kernel.pair(order), bandwidth, self.positions, log_weights)

        runner_up, last = np.flatnonzero(table.weight)[-2:][[0, -1]]
        self.alone: Bools = np.zeros(len(self.exits), dtype=bool)
        self.alone[last] = table.weight[last] == table.removed[last]
        self.ends = self.exits[[last, runner_up if self.alone[last] else last]]

    @cached_property
    def curves(self) -> DeleteOneCurves:
        """The delete-one curves, which new units do not need."""
        return DeleteOneCurves(self.table)

    def full(self, points: Floats) -> Floats:
        """The values from all the units."""
        log_scale = self._log_carrier(points)
        log_mass = log(self.table.survival(np.array([np.inf])))
        leftover = self._leftover(self.ends[:1], points, log_mass + log_scale)
        return self._smoother.full(self.table, points, log_scale) + leftover

    def delete_one(self, rows: Ints, points: Floats) -> Floats:
        """The value at each point without one unit of the matching row."""
        log_scale, log_mass = self._log_carrier(points), self.curves.log_leftover[rows]
        leftover = self._leftover(self._end(rows), points, log_mass + log_scale)
        return self._smoother.delete_one(self.curves, rows, points, log_scale) + leftover

    def reach(self, rows: Ints) -> Floats:
        """The point beyond which the values without each row vanish."""
        zero = np.append(self.positions, np.inf)[self.curves.zero[rows]]
        return np.asarray(np.minimum(zero, self._end(rows)) + self.bandwidth)

    def _end(self, rows: Ints) -> Floats:
        return np.asarray(self.ends[self.alone[rows].astype(int)])

    def _log_carrier(self, x: Floats) -> Floats:
        # A carrier may be zero or infinite at the lower end, where there is no mass to smooth.
        with np.errstate(all="ignore"):
            value = self.family.log_carrier(x) + self.tilt * x
        return np.where(np.isfinite(value), value, 0.0)

    def _leftover(self, ends: Floats, points: Floats, log_mass: Floats) -> Floats:
        mass, c = bounded_exp(log_mass - self._log_carrier(ends)), self.bandwidth
        kernels = self._smoother.kernels
        return np.array([mass * k((ends - points) / c) / c ** (k.derivative + 1) for k in kernels])
