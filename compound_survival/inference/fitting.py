"""Choose the model that a sample supports, and fit what its units share."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from compound_survival.arrays import TINY, Floats, Ints, max_by, one_of_each
from compound_survival.families import Exponential, Family, Flexible, Weibull
from compound_survival.inference import tuning
from compound_survival.inference.dispersion import Dispersion, batch_size, row_dispersion
from compound_survival.inference.laplace import Laplace, Prior, fit_laplace
from compound_survival.inference.likelihood import HazardLikelihood, Likelihood, likelihood_of
from compound_survival.inference.terms import Terms
from compound_survival.model.curve import Curve, end_of_record
from compound_survival.model.model import Model
from compound_survival.sample import Sample

Kind: TypeAlias = Literal["pooled", "frailty", "regularised", "full"]
"""The first two maximise the likelihood, and the others have priors. Only the full model has units'
own curves, counts that vary beyond the Poisson, and rates that are related to exposure."""

_PILOT_LEAST = 200  # Labels of a level, and failures.
_SLIGHT = 0.02  # A dispersion or a slope that matters less than this is left out, to save time.
_LEAST_VARIANCE = 0.55  # Counts that vary by less than this share of a Poisson's are too regular.
_CAPPED_SHARE = 0.2  # Of the units. A Poisson's largest count is seldom shared by more.
_CLEAR_SCORE = 2.5  # In standard errors, as the units' own scatter shows them.
_STEEPEST_EXPOSURE_SLOPE = -1.5  # Below −1, more exposure would bring fewer failures.


@dataclass(frozen=True, eq=False)
class SharedFit:
    """Laplace's approximation, and how the rows were read for it.

    Attributes
    ----------
    own_curves
        Each unit's position among those that have a curve of their own, or −1.
    """

    laplace: Laplace
    dispersion: Dispersion
    own_curves: Ints | None = None

    @classmethod
    def of(cls, sample: Sample, family: Family, kind: Kind) -> Self:
        """Fit a sample. Poisson totals have the exponential's likelihood."""
        family = family if sample.has_ages else Exponential()
        pooled, penalised, full = kind == "pooled", kind in ("regularised", "full"), kind == "full"
        dispersion = Dispersion(batch_size(sample))
        is_flexible = isinstance(family, Flexible) and bool(family.n_free)
        until = end_of_record(sample) if is_flexible else np.inf
        discount = dispersion.discount(0.0) if full else 1.0

        def fit(
            rows: Sample, model: Model, start: Laplace | None, own: Ints | None = None
        ) -> Laplace:
            terms = Terms.of(rows, model.family, until, discount)
            return _fit(model, terms, start, own, pooled=pooled, penalised=penalised)

        named = Weibull(reference_age=family.age) if isinstance(family, Flexible) else family
        model = Model.of(sample, named if is_flexible else family)
        pilot = _pilot(sample)
        is_slow = model.has_effects or family.n_free
        rough = (
            fit(pilot, model, None) if is_flexible or (is_slow and pilot is not sample) else None
        )
        if not sample.has_ages and full:
            return cls(*_fit_totals(sample, model, rough))
        if not (is_flexible and isinstance(family, Flexible) and rough is not None):
            return cls(fit(sample, model, rough), dispersion)

        shape = model.fitted_family(rough.mode).known_shape
        knots = None if family.knots is None else np.array(family.knots)
        model = model.with_curve(Curve.of(sample, until, shape, family.age, knots))
        # Strata that are single units already give each its curve.
        wanted = full and (model.has("strata") or len(model.shares) == 1)
        least = float(tuning.CURVE_FAILURES if wanted else np.inf)
        if pilot is not sample and (model.has_effects or sample.n_units > tuning.PILOT_ROWS / 10):
            own, with_curves = _own_curves(pilot, model, least)
            rough = fit(pilot, with_curves, rough, own)
            least = max(least, tuning.NEGLIGIBLE_CURVE / _curve_variance(rough))
        own, model = _own_curves(sample, model, least)
        return cls(fit(sample, model, rough, own), dispersion, own)


def _fit(
    model: Model, terms: Terms, start: Laplace | None, own: Ints | None = None, **kind: bool
) -> Laplace:
    """Fit a model, starting from what it has in common with an earlier fit."""
    prior, x = Prior.of(model, **kind), np.zeros(model.size)
    if start is not None:
        for name in model.blocks.keys() & start.model.blocks.keys():
            if model.blocks[name].by != "unit":
                x[model[name]] = start.mode[start.model[name]]
            if name in start.prior.amplitudes:
                prior.sd[model[name]] = start.prior.amplitudes[name].working
    likelihood = likelihood_of(model, terms, x, own)
    if start is not None and model.intercepts:
        lost = start.prior.lost_freedom * likelihood.size / start.likelihood.size
        prior = replace(prior, lost_freedom=min(lost, model.size))
    return fit_laplace(likelihood, prior, None if start is None else x)


def _pilot(sample: Sample) -> Sample:
    """A share of the groups, the units or a few units' rows, if that still holds enough failures.

    The coarsest level with many labels is thinned, so that what is nested in it stays whole.
    """
    if (stride := len(sample) // tuning.PILOT_ROWS) <= 2:
        return sample
    keys: Ints = np.arange(len(sample))
    if sample.n_units > _PILOT_LEAST * stride:
        keys = _coarsest_level(sample, _PILOT_LEAST * stride)
    elif sample.entry is not None and sample.selected:
        return sample
    pilot = sample.select(np.flatnonzero(keys % stride == 0))
    return pilot if pilot.n_failures >= _PILOT_LEAST else sample


def _coarsest_level(sample: Sample, least: int) -> Ints:
    """The codes of the coarsest level that holds whole units and has over so many labels."""
    keys = units = sample.unit_codes
    if sample.groups is not None:
        example = one_of_each(units, sample.n_units)[units]
        for codes in sample.groups.T:
            if least < codes.max() < keys.max() and (codes == codes[example]).all():
                keys = codes
    return keys


def _own_curves(sample: Sample, model: Model, least: float) -> tuple[Ints | None, Model]:
    """Give a curve to each unit whose data could show one, or whose forecast could feel one."""
    if sample.unit is None or least == np.inf or sample.one_item_each:
        return None, model
    failures = _telling_failures(sample)
    chosen, items = failures >= least, sample.by_unit((~sample.continued).astype(float))
    if chosen.sum() > tuning.FEW_UNITS:
        # Small units, chosen for their failures, would show a spread of rates as one of curves.
        sizes = sample.by_unit(sample.at_risk) if sample.recurrent else items
        expected = sizes * (failures @ sample.unit_weights) / (sizes @ sample.unit_weights)
        chosen = (expected >= least) | (chosen & (failures >= tuning.CURVE_ITEMS))
    elif sample.n_units <= tuning.FEW_UNITS and not sample.recurrent:
        chosen |= items >= tuning.CURVE_ITEMS
    units = np.flatnonzero(chosen & (sample.unit_weights > 0))
    if not len(units):
        return None, model
    # In an order that does not depend on the rows', since each position gets its own draws.
    units = units[np.lexsort((sample.by_unit(sample.at_risk)[units], -failures[units]))]
    codes = np.full(sample.n_units, -1)
    codes[units] = np.arange(len(units))
    knots = min(np.sqrt(failures.max()) / 2, 10, tuning.CURVE_PARAMETERS / len(units) - 4)
    model = replace(model, windows=_windows(sample, model.curve)[:, units])
    return codes, model.with_curves("unit", len(units), int(knots) if knots >= 2 else 0)


def _telling_failures(sample: Sample) -> Floats:
    """Each unit's failures, as far as they tell how it ages.

    One in a wide interval does so only beside items that lasted. Were units to get a curve for
    having lost all their items, any steep one would fit them better.
    """
    failures = sample.by_unit(sample.events)
    if sample.lower is None or sample.upper is None or not sample.inspected:
        return failures
    lasting = 1 - failures / np.maximum(sample.by_unit(1.0), 1.0)
    shares = np.maximum(sample.lower / np.maximum(sample.upper, TINY), lasting[sample.unit_codes])
    return sample.by_unit(sample.events * shares)


def _windows(sample: Sample, curve: Curve | None) -> Ints:
    """`Model.windows`, for every unit."""
    assert curve is not None
    first, last = np.zeros(sample.n_units), np.full(sample.n_units, np.inf)
    if sample.entry is not None:
        first = -max_by(sample.unit_codes, -sample.entry, sample.n_units) * (1 + 1e-6)
    if sample.recurrent:
        last = max_by(sample.unit_codes, sample.time, sample.n_units)
    return np.searchsorted(curve.edges[1:-1], [first, last])


def _curve_variance(fit: Laplace) -> float:
    """The prior variance of a unit's own log hazard, on average over the ages seen."""
    model, variance = fit.model, 1e-12
    assert model.curve is not None
    for name, block in model.random_effects.items():
        if block.by == "unit" and block.process is not None:
            squares = np.sum(block.process.basis[: model.curve.n_seen] ** 2, axis=1)
            variance += fit.prior.amplitudes[name].working ** 2 * (model.curve.shares @ squares)
    return variance if model.has("unit slopes") else np.inf


def _fit_totals(sample: Sample, model: Model, start: Laplace | None) -> tuple[Laplace, Dispersion]:
    """Allow for rows that vary beyond the Poisson, and for a rate that is related to exposure."""
    terms, dispersion = Terms.of(sample, model.family), Dispersion()
    fit = _fit(model, terms, start, pooled=False, penalised=True)
    several = sample.unit is not None and sample.by_unit(1.0).max() > 1
    for _ in range(2 * several):
        means = fitted_rows(fit.likelihood, fit.mode)
        rows = row_dispersion(sample, means, fit.spread)
        if rows * np.average(means, weights=means * sample.row_weights) < _SLIGHT:
            break
        dispersion = Dispersion(rows=rows)
        terms = Terms.of(sample, model.family, discount=dispersion.discount(means))
        fit = _fit(model, terms, fit, pooled=False, penalised=True)

    # Several rows are periods, and how many a unit has had says more of the calendar than of it.
    return (fit if several else _with_exposure_slope(fit, terms)), dispersion


def _with_exposure_slope(fit: Laplace, terms: Terms) -> Laplace:
    """The fit with a trend of the log rate in the log exposure, if there is one.

    Where failures end the exposure, as in a test to failure, the two are related whatever the rates
    are. Many units then share the largest count, or the counts vary less than a Poisson's.
    """
    exposure, counts = terms.row_exposure, terms.total(terms.events)
    weights, logs = terms.weights * (exposure > 0), np.log(np.maximum(exposure, TINY))
    capped = weights[counts == counts.max()]
    if counts.max() <= 1 or capped.sum() > max(_CAPPED_SHARE * weights.sum(), 1.0):
        return fit
    if np.ptp(logs[weights > 0]) < _SLIGHT:
        return fit
    # A gamma prior takes a few very bad units for a trend. A robust score test does not.
    expected = fit.likelihood.information(fit.mode)
    damping = 1 / (1 + fit.spread**2 * expected)
    centred = logs - np.average(logs, weights=weights * expected * damping)
    scores = centred * (counts - expected) * damping
    if (weights @ scores) ** 2 < _CLEAR_SCORE**2 * (weights @ scores**2):
        return fit
    sloped = fit.model.with_exposure_slope(float(np.average(logs, weights=weights)))
    found = _fit(sloped, terms, fit, pooled=False, penalised=True)
    slope = found.mode[sloped.index("exposure slope")]
    expected = found.likelihood.information(found.mode)
    regular = weights @ (counts - expected) ** 2 < _LEAST_VARIANCE * (weights @ counts)
    return fit if regular or slope < _STEEPEST_EXPOSURE_SLOPE or abs(slope) < _SLIGHT else found


def fitted_rows(likelihood: Likelihood, x: Floats) -> Floats:
    """The expected count of one copy of each row of totals."""
    assert isinstance(likelihood, HazardLikelihood)
    return likelihood.fitted(x) / np.maximum(likelihood.terms.copies, TINY)
