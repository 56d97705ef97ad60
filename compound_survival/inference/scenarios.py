"""Draws of the shared parameters, from Laplace's approximation with its worst faults mended."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from compound_survival.arrays import TINY, Floats, Ints
from compound_survival.families import HazardFamily
from compound_survival.inference import future, tuning
from compound_survival.inference.amplitudes import log_prior
from compound_survival.inference.gaussian import normal_scores
from compound_survival.inference.laplace import Laplace
from compound_survival.inference.likelihood import HazardLikelihood
from compound_survival.inference.sampler import resample
from compound_survival.model import hyperpriors
from compound_survival.posterior.scenarios import Scenarios

_AMPLITUDES = np.append(0.0, np.geomspace(0.12, 20, 8))  # As multiples of the prior's mean.
_PROCESSES = {"roughness": hyperpriors.ROUGHNESS, "bending": hyperpriors.BENDING}
_UNSEEN_GROUPS = 1024


@dataclass(frozen=True, eq=False)
class Errors:
    """Draws around the mode, in opposite pairs. Any leading run of them is evenly spread.

    Attributes
    ----------
    values
        Draws × parameters.
    deviations
        Owners × draws: how far each moves the owners' likelihoods. None if nothing does.
    amplitudes
        Draws × the fleet's two processes, where the hazard is flexible.
    weibull
        The posterior probability that the fleet's hazard is exactly a Weibull's.
    """

    values: Floats
    deviations: Floats | None
    amplitudes: Floats | None = None
    weibull: float = 0.0

    @classmethod
    def of(cls, fit: Laplace, shape_move: Floats | None = None) -> Self:
        """The draws. With a `shape_move`, a sampler explores the level, spread and shape."""
        model, likelihood, sampled = fit.model, fit.likelihood, shape_move is not None
        if sampled and model.size == 2 + model.has("shape"):
            return cls(np.zeros((1, model.size)), None)
        work = tuning.DRAW_WORK / likelihood.predictor.work
        count = int(np.clip(2 ** np.floor(np.log2(work)), tuning.FEWEST_DRAWS, tuning.SCENARIOS))
        draws = cls(fit.gaussian.draws(count), None)
        draws = draws if model.curve is None else draws._over_amplitudes(fit)
        errors, level, spread = draws.values, model.index("level"), model.index("spread")
        information = fit.expansion.information
        # The level's own error, given all the rest.
        noise = errors @ np.append(information.common[level], information.cross[:, level])
        noise /= abs(information.common[level, level]) or 1.0
        errors[:, level] -= noise
        if shape_move is not None:
            errors -= errors[:, model["shape"]].sum(axis=1, keepdims=True) * shape_move
            errors, noise = errors - np.outer(errors[:, spread], _spread_move(fit)), 0 * noise
        # Near zero the likelihood is far from normal in the spread, and its curvature means little.
        widest = (2 * fit.spread + tuning.LONGEST_STEP * model.scale) * (fit.spread > 0)
        errors[:, spread] = np.minimum(np.abs(fit.spread + errors[:, spread]), widest) - fit.spread
        _skew_rare_levels(fit, errors)
        _respect_outliers(fit, errors)
        deviations = likelihood.deviations(fit.mode, errors)
        errors[:, level] = likelihood.levels(fit.mode, errors, deviations) + noise
        return replace(draws, values=errors, deviations=deviations)

    def _over_amplitudes(self, fit: Laplace) -> Self:
        """The draws with the fleet's curve averaged over how far it wanders, if at all.

        The likelihood of the curve's coefficients is taken as the normal that the fit implies.
        """
        model, covariance = fit.model, fit.gaussian.covariance
        if fit.is_straight:  # Only the future can wander.
            shares = (evenly_ordered(len(self.values) // 2).repeat(2) + 0.5) / len(self.values) * 2
            sizes = -np.log(np.minimum(shares / (1 - hyperpriors.STAYS_WEIBULL), 1.0))
            means = [prior.mean / 2 for prior in _PROCESSES.values()]
            return replace(self, amplitudes=np.outer(sizes, means), weibull=1.0)
        parts = [np.arange(model.size)[model[name]] for name in _PROCESSES]
        at, widths = np.concatenate(parts), [len(part) for part in parts]
        values, vectors = np.linalg.eigh(
            covariance[np.ix_(at, at)] / np.outer(*[fit.prior.sd[at]] * 2)
        )
        whiten = (vectors / np.sqrt(np.maximum(values, 1e-14))) @ vectors.T / fit.prior.sd[at]
        precision = whiten.T @ whiten
        score, information = precision @ fit.mode[at], precision - np.diag(fit.prior.sd[at] ** -2.0)

        grids = [prior.mean * _AMPLITUDES for prior in _PROCESSES.values()]
        logs = np.add.outer(*map(log_prior, _PROCESSES.values(), grids))[1:, 1:].ravel()
        logs = np.append(special.logit(hyperpriors.EXACT_WEIBULL), logs)
        amplitudes = np.stack(np.meshgrid(grids[0][1:], grids[1][1:], indexing="ij"), axis=-1)
        amplitudes = np.vstack([np.zeros(2), amplitudes.reshape(-1, 2)])
        sd = amplitudes.repeat(widths, axis=1)
        values, vectors = np.linalg.eigh(information)
        factor = vectors[:, values > 1e-6] * np.sqrt(values[values > 1e-6])
        # By Woodbury's identity, the evidence needs only the directions that the data tell.
        inner = np.eye(factor.shape[1]) + (factor.T * sd[:, None] ** 2) @ factor
        observed = factor.T @ score / values[values > 1e-6]
        residuals = np.linalg.solve(inner, observed[None, :, None])[..., 0]
        logs -= (residuals @ observed + np.linalg.slogdet(inner)[1]) / 2
        chances = special.softmax(logs)

        order = np.argsort(
            amplitudes @ [1 / prior.mean for prior in _PROCESSES.values()], kind="stable"
        )
        picks = order[resample(chances[order], len(self.values) // 2)]
        picks = picks[evenly_ordered(len(picks))].repeat(2)
        white, curves = self.values[:, at] @ whiten.T, np.empty((len(picks), len(at)))
        for pick in np.unique(picks):
            scaled = factor * sd[pick, :, None]
            left, singular, _ = np.linalg.svd(scaled, full_matrices=False)
            root = np.eye(len(at)) - (left * (1 - 1 / np.hypot(1, singular))) @ left.T
            curves[picks == pick] = (white[picks == pick] @ root + scaled @ residuals[pick]) * sd[
                pick
            ]
        moves = (curves - fit.mode[at] - self.values[:, at]) @ precision @ covariance[at]
        values = self.values + fit.gaussian.with_random(moves)
        return replace(self, values=values, amplitudes=amplitudes[picks], weibull=float(chances[0]))


def _spread_move(fit: Laplace) -> Floats:
    """How the parameters move with the spread, at a fixed shape."""
    model, covariance = fit.model, fit.gaussian.covariance
    move = covariance[model.index("spread")]
    if model.has("shape"):
        shape = model.index("shape")
        move = move - covariance[shape] * (move[shape] / covariance[shape, shape])
    return fit.gaussian.with_random(move / move[model.index("spread")])


def _skew_rare_levels(fit: Laplace, errors: Floats) -> None:
    """Give the effect of a level with few failures the short upper tail of a gamma.

    A normal would put its mean hazard far above what its record allows. The cube is that of Wilson
    and Hilferty (1931).
    """
    model, information = fit.model, fit.expansion.information
    model.centre_strata(errors)
    if not isinstance(model.family, HazardFamily):
        return
    regression, positions = model.regression, np.arange(model.size)
    coefficients, random = positions[model["coefficients"]], information.random
    data = np.append(np.zeros(model.n_common), [] if random is None else random.diagonal())
    # At the mode, a level's expected failures are its own less the pull of its prior.
    data[coefficients] = (
        regression.failures - fit.mode[coefficients] / fit.prior.sd[coefficients] ** 2
    )
    precision = np.abs(data) + fit.prior.sd**-2.0
    terms = np.unique(regression.term[~np.isnan(regression.failures)])
    # A category's mean hazard stays at its mode, so a level without a failure is never the worst.
    sets = [(coefficients[regression.term == term], np.ones(1)) for term in terms]
    sets += [
        (at := positions[model[name]], np.abs(data[at]) / precision[at])
        for name in model.intercepts
    ]
    for at, share in sets:
        contrasts = errors[:, at] - np.average(errors[:, at], 1, precision[at], keepdims=True)
        cubes = np.maximum(1 + contrasts / 3, 0.1) ** 3
        own = np.minimum(1 / (precision[at] * contrasts.var(axis=0) + TINY), 1.0)
        errors[:, at] += share * own * (np.log(cubes / cubes.mean(axis=0)) - contrasts)


def _respect_outliers(fit: Laplace, errors: Floats) -> None:
    """Shrink the draws of coefficients that would have a far outlier fail, when it did not.

    Such a row is a wall to one side of the mode, which the curvature there does not show.
    """
    likelihood, part, regression = fit.likelihood, fit.model["coefficients"], fit.model.regression
    if not (isinstance(likelihood, HazardLikelihood) and len(regression.term)):
        return
    columns = likelihood.predictor.columns[:, 1 : 1 + len(regression.centre)]
    far = np.flatnonzero(
        np.abs(columns) @ np.abs(regression.coding).max(axis=1) > hyperpriors.OUTLIER
    )
    rows = columns[far] @ regression.coding
    expected = np.log(np.abs(likelihood.fitted(fit.mode)[far, None]) + TINY) if len(far) else 0.0
    for _ in range(60 if len(far) else 0):
        moves = np.minimum(rows @ errors[:, part].T, 1e4)
        added = np.exp(np.minimum(expected + moves, 50)) - np.exp(expected) * (1 + moves)
        if not (wild := added.max(axis=0) > tuning.WILD_DRAW).any():
            break
        errors[wild, part] *= 0.7


def evenly_ordered(count: int) -> Ints:
    """The numbers below a power of 2, in an order in which every leading run is evenly spread."""
    order = np.zeros(1, dtype=int)
    while len(order) < count:
        odd = np.arange(len(order)) % 2
        order = np.append(2 * order + odd, 2 * order + 1 - odd)
    return order


def scenarios_of(fit: Laplace, errors: Errors, places: Floats, *, plug_in: bool) -> Scenarios:
    """Scenarios that pair the errors with `places`, the first of which is the central one."""
    model, count, draws = fit.model, tuning.SCENARIOS, len(errors.values)
    index = np.arange(count)
    place = np.append(0, 1 + index % (len(places) - 1))
    draw = np.append(0, 1 + (index + 6 * (index // draws)) % draws)
    values = np.vstack([0 * fit.mode, errors.values])
    increments = shocks = None
    if model.curve is not None and errors.amplitudes is not None:
        common = places[place, : model.n_common] + values[draw, : model.n_common]
        amplitudes = np.vstack(
            [np.median(errors.amplitudes, axis=0), errors.amplitudes[draw[1:] - 1]]
        )
        increments, shocks = future.log_increments(fit, common, amplitudes)
    unseen = None
    if any(isinstance(block.by, int) for block in model.intercepts.values()):
        unseen = np.vstack([np.zeros(_UNSEEN_GROUPS), normal_scores(draws, _UNSEEN_GROUPS, seed=7)])
    spreads = {name: float(fit.prior.sd[model[name]][0]) for name in model.intercepts}
    plug_in = plug_in and model.curve is None and not model.random_effects
    return Scenarios(
        model, places, values, place, draw, plug_in, increments, unseen, spreads, shocks
    )
