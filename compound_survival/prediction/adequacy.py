"""Whether the family fits: the failures seen at each age, against those that the fit expects."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from compound_survival.arrays import Floats, sum_by
from compound_survival.families import Family, HazardFamily
from compound_survival.prediction.fleet import at_risk, expected_failures, is_plain, marginal_hazard
from compound_survival.priors.model import by_stratum
from compound_survival.priors.posterior import Posterior
from compound_survival.sample import Sample

_LEVEL = 0.002
_NOTICEABLE = 0.05  # With enough data, every family is rejected by some trifle.
_PARTS = 12  # Expected failures are integrated in this many steps a band.


class Adequacy(NamedTuple):
    """A deviance test.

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
        return self.p_value < _LEVEL and self.misfit > _NOTICEABLE


def _adequacy(statistic: float, freedom: int, failures: float) -> Adequacy:
    p_value = float(special.chdtrc(freedom, max(statistic, 0.0)))
    return Adequacy(p_value, float(np.sqrt(max(statistic - freedom, 0.0) / failures)))


def check_hazard(posterior: Posterior) -> Adequacy | None:
    """Test a posterior of one scenario, if there are enough failures."""
    sample, family = posterior.sample, posterior.model.family
    if is_plain(sample):
        return check_curve(sample, family, partial(marginal_hazard, posterior))
    return _check(sample, family, partial(expected_failures, posterior), batch_size(posterior))


def check_curve(
    sample: Sample, family: Family, hazard: Callable[[Floats], Floats]
) -> Adequacy | None:
    """Test a cumulative hazard that all rows share, if there are enough failures."""
    return _check(
        sample, family, lambda mesh: at_risk(sample, mesh) * np.diff(hazard(mesh), prepend=0.0), 1.0
    )


def _check(
    sample: Sample, family: Family, expect: Callable[[Floats], Floats], dispersion: float
) -> Adequacy | None:
    """The deviance in bands of age that hold equal numbers of failures."""
    bands = int(min(sample.n_failures / 6, 2 * np.cbrt(sample.n_failures), 20))
    if sample.kind == "counts" or family.discrete or bands < 3:
        return None
    failures = sample.events * sample.row_weights
    order = np.flatnonzero(failures)
    order = order[np.argsort(sample.time[order])]
    ages, passed = sample.time[order], np.cumsum(failures[order])
    wanted = np.arange(1, bands * _PARTS) / (bands * _PARTS) * (1 - 1e-12) * passed[-1]
    below = ages[np.searchsorted(passed, wanted)]
    # Edges lie between failure ages, so that rounded ages do not pass for a misfit.
    above = ages[np.minimum(np.searchsorted(ages, below, side="right"), len(ages) - 1)]
    cuts, oldest = ((below + above) / 2), sample.time[sample.row_weights > 0].max()
    edges = np.unique(cuts[_PARTS - 1 :: _PARTS])
    edges = edges[edges < ages[-1]]
    if len(edges) < 2:
        return None
    youngest = sample.time.min() if family.negative else 0.0
    mesh = np.unique(np.concatenate([cuts, np.linspace(youngest, oldest, 64)]))
    expected = sum_by(np.searchsorted(edges, mesh), expect(mesh), len(edges) + 1)
    seen = np.diff(passed[np.searchsorted(ages, [*edges, np.inf], side="right") - 1], prepend=0.0)
    expected *= seen.sum() / expected.sum()
    deviance = 2 * special.rel_entr(seen, np.maximum(expected, 1e-9)).sum() / dispersion
    freedom = max(len(edges) - min(family.n_free, 1), 1)
    return _adequacy(deviance, freedom, sample.n_failures)


def batch_size(posterior: Posterior) -> float:
    """How much failures that come in batches inflate the variance of a repair log's counts.

    Failures that share an age only because ages are rounded do not count.
    """
    sample = posterior.sample
    if sample.kind != "history" or sample.events.max() <= 1:
        return 1.0
    rounding = np.diff(np.unique(np.append(sample.time, 0.0))).min()
    rates = sample.by_unit(sample.events) / np.maximum(sample.by_unit(sample.at_risk), rounding)
    extra = sample.events - 1 - rounding * rates[sample.unit_codes]
    return max(1.0, 1 + float(sample.events @ extra / sample.events.sum()))


def check_shared_shape(posterior: Posterior) -> Adequacy | None:
    """Test whether units with many failures share a shape, by each one's score for its own.

    Given their number, a unit's failures are spread over its exposure. One that fails earlier or
    later than the baseline says shows it in the mean of log H at failure.
    """
    sample, model, shared = posterior.sample, posterior.model, posterior.shared[0]
    counts = sample.by_unit(sample.events)
    tested = (counts >= 10) & (sample.unit_weights > 0)
    if sample.kind == "counts" or not isinstance(model.family, HazardFamily) or tested.sum() < 2:
        return None
    terms = posterior.likelihood.terms
    hazard = np.empty(len(terms.time))
    for family, rows in zip(
        model.families(shared), by_stratum(terms.stratum, len(model.shares)), strict=True
    ):
        assert isinstance(family, HazardFamily)
        hazard[rows] = family.statistic(terms.time[rows]) / family.age
    logs = np.log(np.maximum(hazard, 1e-9 * hazard[hazard > 0].min()))
    effects = model.effects(shared, terms.covariates, terms.stratum)
    exposure = hazard * np.exp(0.0 if effects is None else effects)

    def total(values: Floats) -> Floats:
        return terms.total(values)[: sample.n_units][tested]

    mean = total(exposure * (logs - 1)) / total(exposure)
    variance = total(exposure * ((logs - 1) ** 2 + 1)) / total(exposure) - mean**2
    scores = total(terms.events * logs) - counts[tested] * mean
    statistic = (scores**2 / np.maximum(counts[tested] * variance, 1e-12)).sum()
    return _adequacy(statistic / batch_size(posterior), int(tested.sum()), counts[tested].sum())
