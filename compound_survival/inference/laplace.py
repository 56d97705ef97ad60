"""Laplace's approximation to all that units share, under a one-component prior on θ.

The prior is a gamma, its normal twin, or a point. Newton's method finds the mode, and between its
steps the standard deviations of the random effects are brought to their posterior (Rue, Martino
and Chopin, 2009, with each taken in turn).
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from compound_survival.arrays import TINY, Floats
from compound_survival.errors import Refusal
from compound_survival.inference import tuning
from compound_survival.inference.amplitudes import AmplitudePosterior
from compound_survival.inference.gaussian import Gaussian
from compound_survival.inference.likelihood import Likelihood
from compound_survival.inference.likelihood.base import Expansion
from compound_survival.model import hyperpriors
from compound_survival.model.hyperpriors import Amplitude
from compound_survival.model.model import PROCESSES, By, Model

_WALL, _STIFFNESS = 6.0, 1e4  # Keeps a log shape finite where the likelihood rises without end.
_PINNED = 1e-7  # The standard deviation of a parameter that is held at zero.
_INNER_STEPS, _SETTLING = 4, 0.1
_LEARNING_STEPS = 25  # After so many, the prior stands still, so that the search must end.
_UNITS_A_PARAMETER, _MANY_OWNERS = 200, 5000
_LONGEST_LEVEL_STEP = 3.0
_FARTHEST_SHAPE = 4.0  # Of a stratum from the rest, in logs. A tiny one runs on until it overflows.
_COSTLY, _NEARBY = 50_000, 0.05  # Of so many records, a curvature serves while all stay so near.
_STRAYS = 0.05  # The share of the random effects that may go further.
_GROWTH = 2.5  # Of a standard deviation in one step, since a quadratic holds only near its point.


@dataclass(frozen=True, eq=False)
class Prior:
    """The prior on the parameters, with the standard deviations as they now stand.

    Attributes
    ----------
    penalised
        If false, the fit is by maximum likelihood, and only random effects, a flexible curve, and
        what the likelihood does not bound have a prior.
    lost_freedom
        How many units' worth of spread the random effects absorb. It is given back, as in REML.
    """

    model: Model
    sd: Floats
    penalised: bool
    lost_freedom: float = 0.0
    amplitudes: dict[str, AmplitudePosterior] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, *, pooled: bool, penalised: bool) -> Self:
        """The prior to start from."""
        sd = np.empty(model.size)
        for name, block in model.blocks.items():
            sd[model[name]] = (
                block.prior.mean if isinstance(block.prior, Amplitude) else block.prior
            )
        if pooled:
            sd[model["spread"]] = _PINNED
        if not penalised:
            # A category's first level is then the reference.
            term, failures = model.regression.term, model.regression.failures
            is_first = (np.diff(term, prepend=-1) != 0) & ~np.isnan(failures)
            flat = ~np.isin(term, term[failures < 1e-6])
            sd[model["coefficients"]][flat] = np.where(is_first, _PINNED, tuning.FLAT)[flat]
            sd[model["shape"]] = tuning.FLAT if model.curve is None else sd[model["shape"]]
        return cls(model, sd, penalised)

    def log_density(self, x: Floats) -> Floats:
        """The log density of all but the spread, up to a constant, along the last axis."""
        beyond = np.maximum(np.abs(x[..., self.model["shape"]]) - _WALL, 0.0)
        return np.asarray(-(x**2) @ self.sd**-2.0 / 2 - _STIFFNESS * np.sum(beyond**4, axis=-1))

    def expand(self, x: Floats) -> tuple[float, Floats, Floats]:
        """The whole log density, its gradient, and minus its second derivatives."""
        value, precision = float(self.log_density(x)), self.sd**-2.0
        gradient, shape, at = -x * precision, self.model["shape"], self.model.index("spread")
        beyond = x[shape] - np.clip(x[shape], -_WALL, _WALL)
        gradient[shape] -= 4 * _STIFFNESS * beyond**3
        precision[shape] += 12 * _STIFFNESS * beyond**2
        if spread := x[at]:
            ratio = np.log(abs(spread) / (hyperpriors.USUAL_SPREAD * self.model.scale))
            slope = self.lost_freedom - self.penalised * ratio
            value += ratio * (self.lost_freedom + slope) / 2
            gradient[at], precision[at] = slope / spread, (self.penalised + slope) / spread**2
        return value, gradient, precision

    def updated(self, means: Floats, variances: Floats, within: "Prior", settled: bool) -> Self:
        """The prior whose standard deviations suit a posterior, `within` reach of another's.

        Once the search has all but `settled`, what the likelihood does not bound gets its prior.
        """
        model, sd, amplitudes = self.model, self.sd.copy(), {}
        for name, block in model.blocks.items():
            if isinstance(block.prior, Amplitude) and sd[(part := model[name]).start] > _PINNED:
                found = AmplitudePosterior.of(
                    block.prior, sd[part][0], means[part], variances[part]
                )
                amplitudes[name], sd[part] = found, min(found.working, _GROWTH * within.sd[part][0])
        # Student's t is a normal of uncertain variance.
        part = model["coefficients"]
        term = model.regression.term
        freedom = hyperpriors.COEFFICIENT_FREEDOM
        flat = (sd[part] == tuning.FLAT) | (sd[part] == _PINNED)
        unbounded = (sd == tuning.FLAT) & (variances > tuning.UNBOUNDED**2) & settled
        loose = np.isin(term, term[unbounded[part]])
        squares = np.where(flat, 0.0, means[part] ** 2 + variances[part])
        student = np.sqrt((freedom * model.regression.scales**2 + squares) / (freedom + 1))
        sd[part] = np.where(flat & ~loose, sd[part], student)
        sd[model["shape"]][unbounded[model["shape"]]] = hyperpriors.LOG_SHAPE_SD
        return replace(self, sd=sd, amplitudes=amplitudes)

    def distance(self, other: "Prior") -> float:
        """The largest relative change in a standard deviation."""
        finite = self.sd < np.inf
        return float(np.abs(np.log(self.sd[finite] / other.sd[finite])).max(initial=0.0))


@dataclass(frozen=True, eq=False)
class Laplace:
    """A mode, and the normal approximation around it."""

    likelihood: Likelihood
    prior: Prior
    mode: Floats
    expansion: Expansion
    gaussian: Gaussian

    @property
    def model(self) -> Model:
        """The meaning of the parameters."""
        return self.likelihood.model

    @property
    def level(self) -> float:
        """The mode of the prior on θ, on the link scale. For a gamma, the log of its mean."""
        return float(self.mode[self.model.index("level")])

    @property
    def spread(self) -> float:
        """The normal's standard deviation, or the gamma's coefficient of variation."""
        return float(self.mode[self.model.index("spread")])

    @property
    def variances(self) -> Floats:
        """Each parameter's posterior variance."""
        return self.gaussian.variances

    def chance_of_effects(self, by: By) -> float:
        """The probability that some random effects are not all zero, from even prior odds."""
        factor = 1.0
        for name, block in self.model.random_effects.items():
            if block.by == by and isinstance(block.prior, Amplitude):
                zero, prior = self.prior.amplitudes[name].chances[0], block.prior.chance_of_zero
                factor *= zero / max(1 - zero, 1e-12) * (1 - prior) / prior
        return 1 / (1 + factor)

    @property
    def is_restricted(self) -> bool:
        """Whether the effects absorb enough of the units' spread to repay a correction."""
        model, likelihood = self.model, self.likelihood
        fixed = self.prior.penalised and model.has("coefficients")
        many = likelihood.size < _UNITS_A_PARAMETER * model.size
        cheap = likelihood.predictor.work < tuning.DRAW_WORK / tuning.FEWEST_DRAWS
        return bool(
            self.spread
            and many
            and (model.intercepts or (cheap and (fixed or model.random_effects)))
        )

    def straightened(self) -> "Laplace":
        """The fit in which the fleet's hazard keeps to the Weibull within the data."""
        sd, x = self.prior.sd.copy(), self.mode.copy()
        for name in PROCESSES:
            sd[self.model[name]], x[self.model[name]] = _PINNED, 0.0
        return fit_laplace(self.likelihood, replace(self.prior, sd=sd), x)

    @property
    def is_straight(self) -> bool:
        """Whether the fit is such a one."""
        return bool(self.prior.sd[self.model["roughness"]].max(initial=0.0) == _PINNED)

    def log_occam_factor(self) -> float:
        """What the fleet's curve costs in log evidence, for the freedom that it has used."""
        at = np.r_[tuple(self.model[name] for name in PROCESSES)]
        sd = self.prior.sd[at]
        covariance = self.gaussian.covariance[np.ix_(at, at)] / np.outer(sd, sd)
        return float(np.linalg.slogdet(covariance)[1] - np.sum((self.mode[at] / sd) ** 2)) / 2

    def leverages(self) -> Floats:
        """The share of each owner's residual that the other parameters are fitted to."""
        # Only averages over many owners are used, so a large fleet needs few draws.
        likelihood = self.likelihood
        count = tuning.FEWEST_DRAWS // (4 if len(likelihood.weights) > _MANY_OWNERS else 1)
        errors = self.gaussian.draws(2 * count)[::2]
        moves = likelihood.deviations(self.mode, errors) + errors[:, self.model.index("level")]
        precision = likelihood.information(self.mode)
        leverages = np.minimum(
            np.mean(moves**2, axis=1) * precision / (1 + precision * self.spread**2), 0.9
        )
        # They sum to at most the parameters' degrees of freedom, which selection by entry can hide.
        freedom = np.sum(np.maximum(1 - self.variances / self.prior.sd**2, 0.0))
        total = np.maximum(likelihood.weights, 0.0) @ leverages
        return np.asarray(leverages * min(1.0, freedom / total))

    @np.errstate(over="ignore")  # A fit that overflows is refused at its next step.
    def lost_freedom(self) -> float:
        """The number of units' worth of spread that the other parameters absorb."""
        odds = self.likelihood.information(self.mode) * self.spread**2
        return max(float(self.likelihood.weights @ (self.leverages() * odds / (1 + odds))), 0.0)


def fit_laplace(likelihood: Likelihood, prior: Prior, start: Floats | None = None) -> Laplace:
    """Find the mode, from a start if there is one."""
    model, x = likelihood.model, _start(likelihood, prior) if start is None else start
    tolerance = tuning.MODE_TOLERANCE if prior.penalised else tuning.MAXIMUM_TOLERANCE
    learns, gain = model.size > 2 + model.has("shape") * prior.penalised, np.inf
    known, known_at = None, x
    for count in range(tuning.MOST_STEPS):
        likelihood, before, learning = likelihood.near(x), prior, count < _LEARNING_STEPS
        with np.errstate(all="ignore"):
            expansion = likelihood.expand(x, known if _is_short(model, x - known_at) else None)
        if expansion.information is not known and likelihood.predictor.work > _COSTLY:
            known, known_at = expansion.information, x.copy()
        if not (prior.penalised or np.isfinite(expansion.information.common).all()):
            raise Refusal(
                "The likelihood has no maximum, as the few failures are fitted ever more exactly",
                'use $method="auto", whose priors bound it',
            )
        for inner in range(_INNER_STEPS, -1, -1):
            value, gradient, precision = prior.expand(x)
            gaussian = Gaussian(expansion.information, precision, model.random_effects.values())
            step = gaussian.solve(expansion.gradient + gradient)
            if not (learns and inner and learning):
                break
            proposed = prior.updated(x + step, gaussian.variances, before, gain < _SETTLING)
            if proposed.distance(prior) < tuning.AMPLITUDE_TOLERANCE:
                prior = replace(prior, amplitudes=proposed.amplitudes)
                break
            prior = proposed
        step[model["spread"]] *= x[model["spread"]] != 0
        expected = float(step @ (expansion.gradient + gradient)) / 2
        here = Laplace(likelihood, prior, x, expansion, gaussian)
        x, gain = _line_search(likelihood, prior, x, step, expansion.value + value, expected)
        x[model["spread"]] = np.abs(x[model["spread"]])
        fit, lost = replace(here, mode=x), prior.lost_freedom
        if not here.is_restricted:
            prior = replace(prior, lost_freedom=0.0)
        elif learning and (gain > _SETTLING or not lost):
            prior = replace(prior, lost_freedom=(here.lost_freedom() * (2 - bool(lost)) + lost) / 2)
        moved = abs(prior.lost_freedom - lost) > 0.5 + tuning.AMPLITUDE_TOLERANCE * lost
        if (
            gain < tolerance
            and prior.distance(before) < 3 * tuning.AMPLITUDE_TOLERANCE
            and not moved
        ):
            break
    model.centre_strata(x)  # Estimates are at the strata's average level.
    return fit


def _is_short(model: Model, move: Floats) -> bool:
    """Whether a move leaves the curvature as it was. Of many random effects, a few always stray."""
    common, random = np.split(np.abs(move), [model.n_common])
    return bool(common.max() < _NEARBY and np.sum(random > _NEARBY) <= _STRAYS * len(random))


def _start(likelihood: Likelihood, prior: Prior) -> Floats:
    model, x = likelihood.model, np.zeros(likelihood.model.size)
    x[model["level"]] = model.family.to_link(np.array(likelihood.pooled(x)))
    if not np.isfinite(x).all():
        raise Refusal("The rows hold no time at risk, so there is no rate to estimate")
    if prior.sd[model.index("spread")] > _PINNED:
        x[model["spread"]] = hyperpriors.USUAL_SPREAD * model.scale
    return x


def _line_search(
    likelihood: Likelihood, prior: Prior, x: Floats, step: Floats, value: float, expected: float
) -> tuple[Floats, float]:
    """A better point along Newton's step, and the gain there."""
    model, at = likelihood.model, likelihood.model.index("spread")
    reach = max(np.abs(model.log_shapes(step)).max(), abs(step[at]) / max(model.scale, x[at]), 1e-9)
    longest = tuning.LONGEST_STEP / reach
    if prior.penalised and step[at] < 0:  # The spread's prior vanishes at zero.
        longest = min(longest, tuning.LONGEST_STEP * x[at] / -step[at])

    def gain_at(length: float) -> float:
        with np.errstate(all="ignore"):
            point = x + length * step
            gain = likelihood.value(point) + prior.expand(point)[0] - value
        apart = np.abs(point[model["stratum shapes"]]).max(initial=0.0)
        return gain if np.isfinite(gain) and apart < _FARTHEST_SHAPE else -np.inf

    # Selection by entry can leave the level all but free.
    levels = np.abs(np.append(step[model["level"]], step[model["strata"]]))
    longest = min(longest, _LONGEST_LEVEL_STEP * model.scale / (levels.max() + TINY))
    length = min(1.0, longest)
    if not expected > 1e-9 + 1e-13 * abs(value):  # Rounding error would decide.
        return x + length * step, expected
    while (gain := gain_at(length)) < 0:
        if (length := length / 3) * expected < 1e-9 + 1e-13 * abs(value) or length < 1e-12:
            return x.copy(), 0.0
    # More than was expected means an exponential slope, down which Newton's method only creeps.
    creeping = gain > 1.15 * expected
    while creeping and 2 * length <= min(longest, 64) and (further := gain_at(2 * length)) > gain:
        length, gain = 2 * length, further
    return x + length * step, gain
