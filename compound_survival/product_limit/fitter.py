"""The delete-one Kaplan-Meier fitter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from compound_survival import families
from compound_survival.arrays import Floats, check_table_size
from compound_survival.errors import Refusal
from compound_survival.families import ExponentialFamily, Family
from compound_survival.product_limit import jackknife, regression
from compound_survival.product_limit.delete_one import DeleteOneCurves
from compound_survival.product_limit.kernels import Kernel, Side, check_bandwidth
from compound_survival.product_limit.local import LocalFit
from compound_survival.product_limit.regression import Kind, Link
from compound_survival.product_limit.risk import RiskTable
from compound_survival.product_limit.smoothers import Smoother, reference_bandwidth
from compound_survival.product_limit.standard import CheckedKaplanMeierFitter
from compound_survival.product_limit.sums import head_sums
from compound_survival.sample import Column, Sample, Table, read_times

SmootherName: TypeAlias = Literal["kernel", "local"]
_PLOT_POINTS = 400


@dataclass(frozen=True)
class _Options:
    """The arguments of a smoother, checked."""

    bandwidth: float | None
    order: int
    derivative: int
    side: Side
    smoother: SmootherName
    family: str | Family | None
    hazard: bool

    def __post_init__(self) -> None:
        if self.smoother == "kernel":
            check_bandwidth(self.bandwidth)
            if self.family is not None:
                raise Refusal("is of no use to a kernel", 'pass $smoother="local"', "family")
        elif self.smoother != "local":
            problem = f'must be "kernel" or "local", not {self.smoother!r}'
            raise Refusal(problem, argument="smoother")
        elif (self.bandwidth, self.order, self.side) != (None, 2, "both"):
            remedy = "leave out $bandwidth, $order and $side"
            raise Refusal('The "local" smoother tunes itself', remedy)
        elif self.derivative not in (0, 1, 2):
            raise Refusal(f"must be 0, 1 or 2, not {self.derivative!r}", argument="derivative")


class DeleteOneKaplanMeierFitter(CheckedKaplanMeierFitter):
    """The Kaplan-Meier estimator, with all n delete-one curves from one fit.

    It has everything of lifelines' ``KaplanMeierFitter``, and adds jackknife pseudo-values, their
    regression, and smoothers. One value for each row takes O(n log n) time and O(n) memory. The
    constructor takes lifelines' ``alpha`` and ``label``.

    Examples
    --------
    >>> km = DeleteOneKaplanMeierFitter().fit([1, 2, 3, 4], [1, 0, 1, 1])
    >>> km.delete_one_survival(3).round(3).to_numpy().tolist()
    [[0.5, 0.333, 0.667, 0.0]]
    """

    def delete_one_survival(self, times: Column) -> pd.DataFrame:
        """The survival curve without one unit of each row, as times × rows."""
        times = self._table_times(times)
        values = jackknife.delete_one_survival(self._curves, times)
        return pd.DataFrame(values, times, self._sample.index, copy=False)

    def pseudo_values(self, times: Column, kind: Kind = "survival") -> pd.DataFrame:
        """Jackknife pseudo-values (W·s − (W − w)·s₋ⱼ)/w, as rows × times.

        W is the total weight and w the weight deleted. A row without weight gets s.

        Parameters
        ----------
        times
            The ages at which s is read.
        kind
            s is the survival probability, or for ``"rmst"`` the mean life restricted to each age.
        """
        if kind not in ("survival", "rmst"):
            raise Refusal(f'must be "survival" or "rmst", not {kind!r}', argument="kind")
        times = self._table_times(times)
        if np.ptp(self._sample.starts) > 0:
            raise Refusal(
                "Pseudo-values are biased under delayed entry",
                "delete_one_survival still gives the delete-one curves",
            )
        values = jackknife.pseudo_values(self._curves, times, area=kind == "rmst")
        return pd.DataFrame(values.T, self._sample.index, times, copy=False)

    def regress(
        self,
        formula: str,
        data: Table,
        times: Column,
        kind: Kind = "survival",
        *,
        link: Link = "identity",
    ) -> Any:
        """Covariates' effects on survival or on restricted mean life, from the `pseudo_values`.

        Censoring must not depend on the covariates. The fit's weights apply.

        Parameters
        ----------
        formula
            The covariates, as in ``"load + site"``.
        data
            A table with a row for each fitted row.
        times, kind
            As in `pseudo_values`. Several times share the effects, and each has an intercept.
        link
            Effects are differences under ``"identity"``, and log ratios under ``"log"``. For
            survival, ``"logit"`` gives log odds ratios of surviving, and ``"cloglog"`` models
            the chance of failure, with log hazard ratios as effects.

        Returns
        -------
        statsmodels.genmod.generalized_estimating_equations.GEEResults
            With standard errors that are robust, and clustered by row.
        """
        ages, table = np.unique(self._times(times)), self._table
        values, curve = self.pseudo_values(ages, kind), table.survival(ages)
        if not len(table.times):
            raise Refusal("The data hold no failure, so covariates can show no effect")
        first, last = table.times[0], table.exit[table.weight > 0][-1]
        for bad, problem in (
            (
                ages < first if kind == "survival" else ages <= first,
                f"when every row is alike: the first failure is at {first:g}",
            ),
            ((ages > last) & (curve > 0), f"past the end of follow-up at {last:g}"),
            ((curve == 0) & (kind == "survival"), "by when every row has failed"),
        ):
            if bad.any():
                raise Refusal(f"holds {ages[bad][0]:g}, {problem}", "leave it out", "times")
        return regression.regress(values, self._sample, formula, data, kind, link)

    def density_at_times(
        self,
        times: Column,
        label: str | None = None,
        *,
        bandwidth: float | None = None,
        order: int = 2,
        derivative: int = 0,
        side: Side = "both",
        smoother: SmootherName = "kernel",
        family: str | Family | None = None,
    ) -> pd.Series:
        """The smoothed density, or a derivative of it.

        The kernel estimate is c^−(ν+1) ∫ K((t − time)/c) dF(t).

        Parameters
        ----------
        times
            Where to estimate it.
        label
            The name of the result.
        bandwidth
            c, in units of time. By default it is `default_bandwidth`.
        order, derivative, side
            The `Kernel`. Use the side ``"right"`` near age zero, and ``"left"`` near the end of
            follow-up.
        smoother
            ``"local"`` is local likelihood. It tunes itself, is never negative and is sound at
            both ends of follow-up, outside which it is NaN. It gives two derivatives.
        family
            For ``"local"``, as in `local_fit`.
        """
        options = _Options(bandwidth, order, derivative, side, smoother, family, hazard=False)
        return self._smooth(times, label, options)

    def hazard_at_times(
        self,
        times: Column,
        label: str | None = None,
        *,
        bandwidth: float | None = None,
        order: int = 2,
        derivative: int = 0,
        side: Side = "both",
        smoother: SmootherName = "kernel",
        family: str | Family | None = None,
    ) -> pd.Series:
        """The smoothed Nelson-Aalen hazard. The arguments are as in `density_at_times`."""
        options = _Options(bandwidth, order, derivative, side, smoother, family, hazard=True)
        return self._smooth(times, label, options)

    def delete_one_density(
        self,
        times: Column = None,
        *,
        bandwidth: float | None = None,
        order: int = 2,
        derivative: int = 0,
        side: Side = "both",
        smoother: SmootherName = "kernel",
        family: str | Family | None = None,
    ) -> pd.Series | pd.DataFrame:
        """`density_at_times` without one unit of each row.

        Without `times`, it is a Series of each row's value at its own duration. With them, it is
        a table of times × rows.
        """
        options = _Options(bandwidth, order, derivative, side, smoother, family, hazard=False)
        return self._smooth_each(times, options)

    def delete_one_hazard(
        self,
        times: Column = None,
        *,
        bandwidth: float | None = None,
        order: int = 2,
        derivative: int = 0,
        side: Side = "both",
        smoother: SmootherName = "kernel",
        family: str | Family | None = None,
    ) -> pd.Series | pd.DataFrame:
        """`hazard_at_times` without one unit of each row, shaped as in `delete_one_density`."""
        options = _Options(bandwidth, order, derivative, side, smoother, family, hazard=True)
        return self._smooth_each(times, options)

    def local_fit(self, family: str | Family | None = None) -> LocalFit:
        """The fit behind the ``"local"`` smoother, and behind the ``"product-limit"`` method.

        Parameters
        ----------
        family
            A continuous exponential family of known shape, by default the exponential. The
            smoother works along its statistic, and leans towards it where the data are few.
        """
        table, family = self._table, families.resolve(family or "exponential")
        if not isinstance(family, ExponentialFamily) or family.n_free:
            problem = f"must be a continuous exponential family of known shape, not the {family}"
            raise Refusal(problem, "pass one such as families.Gamma(2)", "family")
        if table.exit[0] < 0 and not family.negative:
            raise Refusal("must allow negative lifetimes", "pass a families.Normal", "family")
        if not table.failed.any():
            raise Refusal("The data hold no failure, so there is no hazard to smooth")
        sample = family.prepare(self._sample)
        table = table if sample is self._sample else RiskTable.of(sample)
        return LocalFit.of(table, family.adapted(sample))

    def default_bandwidth(self, order: int = 2, derivative: int = 0) -> float:
        """1.84·s·m^(−1/(2r + 2ν + 1)), for m failures whose times have the spread s."""
        kernel, table = Kernel(order, derivative), self._table
        return reference_bandwidth(kernel, table.times, table.deaths, self._sample.n_failures)

    def cumulative_hazard_at_times(self, times: Column, label: str | None = None) -> pd.Series:
        """The Nelson-Aalen estimate, Σ d/Y."""
        times, table = self._times(times), self._table
        values = head_sums(table.hazard)[table.passed(times)]
        return pd.Series(values, times, name=label or self._label)

    def plot_density(
        self, *, bandwidth: float | None = None, smoother: SmootherName = "kernel", **style: Any
    ) -> Any:
        """Plot the smoothed density, and return the axes. `style`, with ``ax``, goes to pandas."""
        times = self._plot_times()
        return self.density_at_times(times, bandwidth=bandwidth, smoother=smoother).plot(**style)

    def plot_hazard(
        self, *, bandwidth: float | None = None, smoother: SmootherName = "kernel", **style: Any
    ) -> Any:
        """Plot the smoothed hazard, and return the axes. `style`, with ``ax``, goes to pandas."""
        times = self._plot_times()
        return self.hazard_at_times(times, bandwidth=bandwidth, smoother=smoother).plot(**style)

    def plot_cumulative_hazard(self, **style: Any) -> Any:
        """Plot the Nelson-Aalen estimate, and return the axes."""
        times = np.union1d(self._table.times, self._plot_times())
        return self.cumulative_hazard_at_times(times).plot(**{"drawstyle": "steps-post", **style})

    @property
    def _table(self) -> RiskTable:
        if "_risk" not in vars(self):
            raise Refusal("This needs right-censored lifetimes", "call fit first")
        return self._risk

    @cached_property
    def _curves(self) -> DeleteOneCurves:
        return DeleteOneCurves(self._table)

    def _times(self, times: Column) -> Floats:
        negative = self._table.exit[0] < 0
        return read_times(times, negative=negative, time_unit=self._time_unit)

    def _table_times(self, times: Column) -> Floats:
        ages = self._times(times)
        check_table_size(len(ages), len(self._sample), "ask for fewer times at once")
        return ages

    def _plot_times(self) -> Floats:
        exits = self._table.exit
        return np.linspace(min(0.0, exits[0]), exits[-1], _PLOT_POINTS)

    def _kernel_smoother(self, options: _Options) -> Smoother:
        kernel, times = Kernel(options.order, options.derivative, options.side), self._table.times
        bandwidth = options.bandwidth or self.default_bandwidth(kernel.order, kernel.derivative)
        return Smoother([kernel], float(bandwidth), times, np.zeros(len(times)), options.hazard)

    def _smooth(self, times: Column, label: str | None, options: _Options) -> pd.Series:
        times = self._times(times)
        if options.smoother == "local":
            values = self.local_fit(options.family).at(times, 0, options.derivative, options.hazard)
        else:
            values = self._kernel_smoother(options).full(self._table, times)[0]
        return pd.Series(values, times, name=label or self._label)

    def _smooth_each(self, times: Column, options: _Options) -> pd.Series | pd.DataFrame:
        ages = None if times is None else self._table_times(times)
        each = self._local_each if options.smoother == "local" else self._kernel_each
        values, index = each(ages, options), self._sample.index
        if ages is None:
            return pd.Series(values, index, name=self._label)
        return pd.DataFrame(values, ages, index, copy=False)

    def _local_each(self, times: Floats | None, options: _Options) -> Floats:
        fit, wanted = self.local_fit(options.family), (options.derivative, options.hazard)
        without = fit.cells.without
        if times is None:
            return fit.at(fit.family.prepare(self._sample).time, without, *wanted)
        count = len(fit.hazard)
        values = fit.at(times.repeat(count), np.tile(np.arange(count), len(times)), *wanted)
        return values.reshape(len(times), count)[:, without]

    def _kernel_each(self, times: Floats | None, options: _Options) -> Floats:
        smoother, table = self._kernel_smoother(options), self._table
        rows = np.arange(len(table.exit))
        if times is None:
            return table.unsort(smoother.delete_one(self._curves, rows, table.exit)[0])
        parts = np.array_split(times, min(len(times), 1 + len(times) * len(rows) // 1_000_000))
        values = np.concatenate(
            [
                smoother.delete_one(self._curves, np.tile(rows, len(part)), part.repeat(len(rows)))
                for part in parts
            ],
            axis=1,
        )
        return table.unsort(values.reshape(len(times), len(rows)))


def kaplan_meier(
    sample: Sample, label: str | None = None, alpha: float = 0.05
) -> DeleteOneKaplanMeierFitter:
    """The fitter of lifetimes that are already validated."""
    return DeleteOneKaplanMeierFitter(alpha=alpha, label=label)._fit_sample(sample)
