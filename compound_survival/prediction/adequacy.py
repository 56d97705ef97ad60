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

_CLEAR, _HINT = 0.002, 0.05
_NOTICEABLE = 0.05  # With enough data, every family is rejected by some trifle.
_LARGE = 0.12
_PEOPLE = ("weibull", "rayleigh", "gompertz", "pareto")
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
        name = family.name.capitalize() if family.name in _PEOPLE else family.name
        chance = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"
        chance = "p > 0.5" if self.p_value > 0.5 else chance
        if self.rejected:
            remedy = "Strata or covariates" if name == "flexible" else "The flexible family"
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
    """Two tests in one: the deviance in bands of age, and the score for a bend in the hazard."""
    bands = int(min(sample.n_failures / 6, 2 * np.cbrt(sample.n_failures), 20))
    if not sample.has_ages or family.discrete or bands < 3:
        return None
    failures = sample.events * sample.row_weights
    order = np.flatnonzero(failures)
    order = order[np.argsort(sample.time[order])]
    ages, passed = sample.time[order], np.cumsum(failures[order])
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
    cell, fine = np.searchsorted(cuts, mesh), np.maximum(expect(mesh), 0.0)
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


def batch_size(posterior: Posterior) -> float:
    """How much failures that come in batches inflate the variance of a repair log's counts.

    Failures that share an age only because ages are rounded do not count.
    """
    sample = posterior.sample
    if not sample.recurrent or sample.events.max() <= 1:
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
    if not sample.has_ages or not isinstance(model.family, HazardFamily) or tested.sum() < 2:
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
