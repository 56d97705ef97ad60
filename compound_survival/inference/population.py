"""What a fit has learnt of the population, and the posterior that it gives any units."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from compound_survival.arrays import Bools, Floats, Ints
from compound_survival.errors import Refusal
from compound_survival.families import HazardFamily
from compound_survival.inference import tuning
from compound_survival.inference.classes import Classes
from compound_survival.inference.dispersion import Dispersion
from compound_survival.inference.fitting import fitted_rows
from compound_survival.inference.layout import Limits
from compound_survival.inference.likelihood import Likelihood, likelihood_of
from compound_survival.inference.likelihood.tabulated import IMPOSSIBLE
from compound_survival.inference.priors import ClassPosteriors, PriorDraws, PriorTable, Widening
from compound_survival.inference.terms import Terms
from compound_survival.model.model import By, codes_of
from compound_survival.posterior import Marginals, Posterior, Scenarios
from compound_survival.sample import Sample


@dataclass(frozen=True, eq=False)
class Population:
    """The scenarios, and the priors on θ that go with them.

    Attributes
    ----------
    central, drawn
        The prior of the central scenario, and those of the others. Once the fitted units have
        their posterior, both are on a grid.
    plug_in
        Whether estimates use the central prior alone.
    own_curves
        Each fitted unit's position among those that have a curve, or −1.
    """

    scenarios: Scenarios
    central: PriorDraws | PriorTable
    drawn: PriorDraws | PriorTable
    limits: Limits
    plug_in: bool
    dispersion: Dispersion
    own_curves: Ints | None = None
    widening: Widening | None = None

    @property
    def centre(self) -> Floats:
        """The parameters of the central scenario."""
        return np.asarray(self.scenarios.places[0])

    def fitted(
        self, likelihood: Likelihood, deviations: Floats | None, classes: Classes | None = None
    ) -> tuple[Self, Posterior]:
        """The population with its priors on a grid, and the posterior of the fitted units."""
        classes = classes or self._classes(likelihood)
        central, drawn = self._tabulate(likelihood, classes, new=False)
        posterior = self._posterior(likelihood, classes, central, drawn, deviations)
        return replace(self, central=central.priors, drawn=drawn.priors), posterior

    def posterior(self, sample: Sample) -> Posterior:
        """The posterior of units that took no part in the fit."""
        likelihood, errors = self.likelihood(sample), self.scenarios.errors[1:]
        classes = self._new_classes(likelihood)
        deviations = likelihood.deviations(self.centre, errors) if errors.any() else None
        tables = self._tabulate(likelihood, classes, new=True)
        return self._posterior(likelihood, classes, *tables, deviations)

    def likelihood(self, sample: Sample, *, fitted_units: bool = False) -> Likelihood:
        """The likelihood of further rows, of new units or of the fitted ones."""
        model, own = self.scenarios.model, self.own_curves if fitted_units else None
        if not (sample.has_ages or isinstance(model.family, HazardFamily)):
            raise Refusal("The fit was made with fit, so new units go to predict")
        terms = Terms.of(sample, model.family)
        if self.dispersion.rows and sample.unit is not None and not sample.has_ages:
            means = fitted_rows(likelihood_of(model, terms, self.centre), self.centre)
            terms = Terms.of(sample, model.family, discount=self.dispersion.discount(means))
        elif self.dispersion.batch > 1 and sample.recurrent and not self.plug_in:
            terms = Terms.of(sample, model.family, discount=self.dispersion.discount(0.0))
        return likelihood_of(model, terms, self.centre, own)

    def log_likelihood(self, likelihood: Likelihood, fineness: int = 20) -> float:
        """The sum of the units' log marginal likelihoods, from classes finer than the usual."""
        resolution, most = tuning.RESOLUTION / fineness, fineness * tuning.MOST_CLASSES
        classes = likelihood.classes(self.centre, resolution, most)
        point = self._tabulate(likelihood, classes, new=True)[not self.plug_in]
        return float(classes.weights @ point.log_marginals)

    def at_centre(self) -> Self:
        """The population in which all that units share is held at its central value."""
        scenarios = replace(self.scenarios, places=self.scenarios.places[[0, 0]])
        return replace(self, scenarios=scenarios, drawn=self.central)

    def unresolved(self, sample: Sample) -> Bools:
        """The new units that need a finer or a longer grid than the fitted ones."""
        likelihood = self.likelihood(sample)
        classes = self._new_classes(likelihood)
        tables = zip((self.central, self.drawn), self.scenarios.places, strict=False)
        found = [
            t.unresolved(likelihood.curves(classes, x))
            for t, x in tables
            if isinstance(t, PriorTable)
        ]
        return np.asarray(np.any(found, axis=0)[classes.code[likelihood.terms.units]])

    def never_fail(self) -> Floats:
        """Under each prior, the share of units whose rate is zero."""
        table = self.central if self.plug_in else self.drawn
        assert isinstance(table, PriorTable)
        return table.masses[..., 0].ravel() * table.grid.has_zero

    def spread(self, levels: Floats) -> Floats:
        """Quantiles of the standard deviation of θ on the link scale, among units that can fail."""
        spreads = []
        for table in (self.central, self.drawn):
            assert isinstance(table, PriorTable)
            masses = table.masses[..., table.grid.has_zero :].reshape(-1, len(table.grid.x))
            masses = masses / masses.sum(axis=1, keepdims=True)
            spreads.append(
                np.vecdot(masses, (table.grid.x - (masses @ table.grid.x)[:, None]) ** 2) ** 0.5
            )
        quantiles = np.quantile(spreads[1], levels)
        return np.asarray(np.where(self.plug_in & (levels == 0.5), spreads[0][0], quantiles))

    def _classes(self, likelihood: Likelihood) -> Classes:
        most = max(
            tuning.MOST_CLASSES, 20 * tuning.MOST_CLASSES // (len(self.scenarios.places) + 1)
        )
        return likelihood.classes(self.centre, tuning.RESOLUTION, most)

    def _new_classes(self, likelihood: Likelihood) -> Classes:
        few = len(likelihood.terms.units) <= tuning.EXACT_NEW_UNITS
        return Classes.exact(likelihood.weights) if few else self._classes(likelihood)

    def _tabulate(
        self, likelihood: Likelihood, classes: Classes, *, new: bool
    ) -> tuple[ClassPosteriors, ClassPosteriors]:
        family, places, weights = likelihood.model.family, self.scenarios.places, classes.weights
        shapes = places[:, likelihood.model["shape"]].sum(axis=1)
        path = likelihood.along(classes, places[shapes.argmin()], places[shapes.argmax()])
        first = [path(places[0])]
        rest = first if len(places) == 2 else list(map(path, places[1:]))
        drawn = ClassPosteriors(
            family, rest, weights, self.drawn.on_grid(family, rest, weights), new
        )
        if self.central is self.drawn:
            return replace(drawn, priors=_merged(drawn.priors)), drawn
        central = _merged(self.central.on_grid(family, first, weights))
        return ClassPosteriors(family, first, weights, central, new), drawn

    def _posterior(
        self,
        likelihood: Likelihood,
        classes: Classes,
        central: ClassPosteriors,
        drawn: ClassPosteriors,
        deviations: Floats | None,
    ) -> Posterior:
        model, terms, family = likelihood.model, likelihood.terms, likelihood.model.family
        widened = [] if self.widening is None else [drawn.priors.widened(self.widening)]
        tables = drawn.tables(*widened)
        point, table = (central, central.tables()[0]) if self.plug_in else (drawn, tables[0])
        mean, ends = table @ point.theta, point.priors.grid.points[[0, -1]]
        centres = np.clip(family.to_link(mean), max(ends[0], -700), ends[1])
        # Means run straightest on the link scale, but for those that are all but zero.
        floor = point.priors.grid.x.min(initial=ends[1])
        location = np.clip(classes.interpolate(np.maximum(centres, floor)), floor, ends[1])
        location = np.where((centres < floor)[classes.code], centres[classes.code], location)
        if point.new and point.priors.draws is None and not family.smooth:
            # No atom may be able to produce a new unit's data, which then speak for themselves.
            impossible = (point.log_marginals < IMPOSSIBLE / 2)[classes.code]
            location = np.where(impossible, family.to_link(likelihood.alone(self.centre)), location)

        errors, records, shifts = self.scenarios.errors, likelihood.predictor.records, None
        offset, error = location - centres[classes.code], None
        if deviations is not None:
            shifts = np.zeros((len(location), len(errors)))
            shifts[:, 1:] = likelihood.shifts(self.centre, errors[1:], deviations)
            total = shifts + self.own_effects(likelihood)
            error, middle = total[:, 1:].std(axis=1), total[:, 0]
            if not self.plug_in and family.link == "log":  # The log-normal with the draws' mean.
                middle = np.log(np.exp(total[:, 1:]).mean(axis=1)) - error**2 / 2
            elif not self.plug_in:
                middle = total[:, 1:].mean(axis=1)
            offset += middle
        if records.log_exposure is not None:
            slopes = (self.centre + errors)[:, model.index("exposure slope")]
            location += records.log_exposure * slopes[0]
            shifts += records.log_exposure[:, None] * (slopes - slopes[0])
        variance = np.maximum(np.vecdot(table, (point.theta - mean[:, None]) ** 2), 0.0)
        never = np.clip(classes.interpolate(table[:, 0] * point.priors.grid.has_zero), 0, 1)
        marginals = Marginals(
            *(family, terms.units, classes.code, centres, variance, np.cumsum(table, axis=1)),
            *(*point.priors.grid.cells, offset, None if self.plug_in else error, self.limits),
        )
        low, high = drawn.priors.grid.cells
        cumulatives = np.cumsum(tables, axis=2)
        if self.widening is not None:
            least = self.widening.never_fail * ~drawn.curves[0].peaks.failed
            cumulatives[-1] = np.maximum(cumulatives[-1], least[:, None])
        uncertain = [
            replace(marginals, cumulative=own, low=low, high=high, error=error)
            for own in cumulatives
        ]
        return Posterior(
            self.scenarios,
            marginals,
            uncertain[0],
            uncertain[-1],
            not self.plug_in,
            central,
            drawn,
            location,
            shifts,
            records.own_curve,
            never,
            *self.dispersion,
            terms.row_exposure if self.dispersion.rows else None,
        )

    def own_effects(self, likelihood: Likelihood) -> Floats:
        """What an estimate adds to θ on the link scale, as owners × draws, the central one first.

        That is the groups that hold all of the unit, its own curve up to the reference age, and any
        trend in its exposure.
        """
        model, terms, size = likelihood.model, likelihood.terms, len(likelihood.weights)
        draws, total = self.centre + self.scenarios.errors, np.zeros((1, 1))
        if (logs := likelihood.predictor.records.log_exposure) is not None:
            total = logs[:, None] * draws[:, model.index("exposure slope")]
        if not model.random_effects:
            return total
        total = total + np.zeros((size, len(draws)))
        example = np.zeros(size, dtype=np.intp)
        example[terms.owners] = np.arange(len(terms.time))
        for name, block in model.intercepts.items():
            if block.by != "stratum":
                codes = codes_of(terms, block)
                split = np.bincount(terms.owners, codes != codes[example][terms.owners], size) > 0
                held = np.flatnonzero(~split & (codes[example] < block.count))
                total[held] += draws[:, model[name]].T[codes[example][held]]
        by: By = "unit"
        own = likelihood.predictor.records.own_curve
        if model.has("stratum slopes") and not model.has("strata") and terms.stratum is not None:
            own, by = terms.stratum[example], "stratum"
        if own is not None and model.curve is not None:
            shares = model.curve.before_reference[model.curve.before_reference > 0]
            fleet = np.exp(model.log_increments(draws)[:, : len(shares)]) * shares
            curves = model.own_curves if by == "unit" else partial(model.departures, by=by)
            factors = np.exp(curves(draws, codes=own[own >= 0], cells=len(shares)))
            total[own >= 0] += np.log((factors @ fleet[..., None])[..., 0].T / fleet.sum(axis=1))
        return total


def _merged(priors: PriorTable) -> PriorTable:
    """The mean of the priors, as the one prior of the central scenario."""
    return replace(priors, masses=priors.masses.mean(axis=1, keepdims=True))
