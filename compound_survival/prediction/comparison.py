"""The fit beside Kaplan-Meier."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from scipy import integrate, special

from compound_survival.arrays import Floats
from compound_survival.product_limit.incidence import observed_incidence
from compound_survival.product_limit.risk import RiskTable, percentiles
from compound_survival.product_limit.turnbull import Turnbull
from compound_survival.sample import Sample
from compound_survival.sample.inspections import at_upper_bounds

_COLUMNS = ["kaplan_meier", "lower", "upper", "compound"]
_MESH = 400
_INSPECTIONS = 12  # So few ages of inspection are themselves the ages to compare at.


@dataclass(frozen=True, eq=False)
class Comparison:
    """Kaplan-Meier's summaries beside the fit's.

    Attributes
    ----------
    table
        A row for each summary: ``kaplan_meier``, its ``lower`` and ``upper`` limits, and
        ``compound``. A life that the data do not reach is infinite. For failures within intervals,
        the first column is Turnbull's estimate. With modes, each has rows for its incidence.
    fits
        Whether the fit agrees with the data, or None where too few have failed to tell.
    verdict
        The same in a sentence.
    """

    table: pd.DataFrame
    fits: bool | None
    verdict: str

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='{:.5g}'.format)}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        return f"{self.table.to_html(float_format='{:.5g}'.format)}<p>{escape(self.verdict)}</p>"


def default_times(sample: Sample) -> Floats:
    """A few round ages within the bulk of the data."""
    ages = sample.time[sample.weights > 0]
    if (
        sample.upper is not None
        and len(ends := np.unique(sample.upper[sample.failed])) <= _INSPECTIONS
    ):
        return ends
    top = max(np.quantile(ages, 0.95), np.median(sample.time[sample.failed]))
    low = min(0.0, ages.min())
    rough = (top - low) / 5 or 1.0
    decade = 10 ** np.floor(np.log10(rough))
    step = decade * next(m for m in (1, 2, 2.5, 5, 10) if m * decade >= 0.8 * rough)
    return np.asarray(step * np.arange(np.floor(low / step) + 1, np.floor(top / step) + 1))


def compare(
    sample: Sample, survival: Callable[[Floats], Floats], times: Floats, alpha: float
) -> pd.DataFrame:
    """Compare a fitted curve with the nonparametric curve of some lifetimes."""
    risk = Turnbull.of(sample) if sample.inspected else RiskTable.of(sample)
    curves, z = risk.steps_with_limits(alpha), special.ndtri(1 - alpha / 2)
    oldest = float(at_upper_bounds(sample).time[sample.weights > 0].max())
    low = min(0.0, float(sample.time.min()))
    spans = np.concatenate([np.linspace(0, 1, _MESH), np.geomspace(1e-9, 1e4, _MESH)])
    mesh = np.unique(np.concatenate([low + (oldest - low) * spans, times, [oldest]]))
    fitted = survival(mesh)
    observed = np.where(times > oldest, np.nan, curves[:, risk.passed(times)])
    rows = {
        f"survival at {label}": [*own, fitted[np.searchsorted(mesh, time)]]
        for label, time, own in zip(_labels(times), times, observed.T, strict=True)
    }
    for name, level in {"B10 life": 0.9, "median life": 0.5}.items():
        ours = np.interp(-level, -fitted, mesh, right=np.inf)
        rows[name] = [*(float(percentiles(risk.times, c[1:], level)) for c in curves), ours]
    areas = curves[0] * np.diff(risk.times, prepend=low, append=oldest)
    if isinstance(risk, Turnbull):
        error = np.sqrt(risk.variance_of(areas[1:]))
    else:  # Each step's variance counts by the square of the area that lies beyond it.
        error = np.sqrt(max(np.diff(risk.variance) @ np.cumsum(areas[:0:-1])[::-1] ** 2, 0.0))
    ours = integrate.trapezoid(fitted[mesh <= oldest], mesh[mesh <= oldest])
    mean = low + areas.sum()
    rows[f"mean life up to {oldest:{',.0f' if abs(oldest) >= 1000 else '.4g'}}"] = [
        mean,
        mean - z * error,
        mean + z * error,
        low + ours,
    ]
    return pd.DataFrame.from_dict(rows, orient="index", columns=_COLUMNS)


def compare_incidence(sample: Sample, fitted: Floats, times: Floats, alpha: float) -> pd.DataFrame:
    """Compare fitted incidences, as modes × times, with those observed."""
    assert sample.modes is not None
    observed = observed_incidence(sample, times, alpha)
    observed[..., times > at_upper_bounds(sample).time[sample.weights > 0].max()] = np.nan
    names = [f"incidence of {mode} at {age}" for mode in sample.modes for age in _labels(times)]
    return pd.DataFrame(np.reshape([*observed, fitted], (4, -1)).T, names, _COLUMNS)


def _labels(times: Floats) -> list[str]:
    """The times as text, with more digits if that is what tells them apart."""
    short = [f"{time:g}" for time in times]
    return short if len(set(short)) == len(set(times)) else [f"{time:.15g}" for time in times]
