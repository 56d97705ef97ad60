"""The Bayes compound rule: a posterior over priors of several kinds, and over the shape."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from compound_survival.arrays import Floats
from compound_survival.inference import tuning
from compound_survival.inference.detail import Draws, detailed_priors
from compound_survival.inference.gaussian import even_scores
from compound_survival.inference.grid import Grid
from compound_survival.inference.laplace import Laplace
from compound_survival.inference.layout import Limits
from compound_survival.inference.priors import PriorDraws, Widening
from compound_survival.inference.sampler import resample, sample_models
from compound_survival.inference.scenarios import evenly_ordered
from compound_survival.inference.target import Line, Nodes, Target
from compound_survival.model import hyperpriors, kinds
from compound_survival.model.mixture import Mixture

_POOL, _CENTRAL = 768, 64  # Draws from which each place takes its nearest, and those of the centre.
_RIVALS = 128  # Draws, of which the best stands for the kinds against the detailed prior.
_MANY_UNITS = 10_000.5  # More make narrower ridges, and leave the sampler less of the time.
_ATTEMPTS, _MISLED = 4, 10.0  # Runs of the sampler, and a gain in log evidence over the gamma.
_FEW_FAILED = 10  # Units. Fewer than these tell no more of the spread than the hyperpriors do.
_SURE_SHAPE = 0.02  # A standard error in log shape below which little can hide behind it.


@dataclass(frozen=True, eq=False)
class Average:
    """The result of averaging.

    Attributes
    ----------
    places
        The parameters at the centre of the line, and then at each place that has `drawn` priors.
    probabilities
        Of each kind of prior, by name.
    units_differ
        The probability that the units are not all alike, from even prior odds.
    """

    line: Line
    places: Floats
    central: PriorDraws
    drawn: PriorDraws
    probabilities: dict[str, float]
    units_differ: float
    widening: Widening


def average_priors(fit: Laplace, limits: Limits) -> Average:
    """Weigh the kinds of prior by their evidence, and then against the detailed prior."""
    likelihood, model = fit.likelihood, fit.model
    weights = np.maximum(likelihood.weights, 0.0)
    failed = float(weights @ np.minimum(likelihood.failures, 1.0))
    firsts = failed / float(weights @ likelihood.failures)
    target = Target(fit, limits, failed / likelihood.size, firsts)
    moves = 3 if likelihood.size < _MANY_UNITS else 6
    odds = np.array([kind.probability for kind in target.kinds])
    target.trim()
    for attempt in range(_ATTEMPTS):
        states, log_evidence = sample_models(target, target.used, moves)
        chances, u = special.softmax(log_evidence + np.log(odds)), target.place(states)
        shares = np.repeat(chances / states.shape[1], states.shape[1])
        middle, error = shares @ u, np.sqrt(np.cov(u, aweights=shares, ddof=0))
        # The line was laid for a gamma prior. Where another fits far better, it is laid anew.
        misled = log_evidence.max() - log_evidence[kinds.GAMMA] > _MISLED
        astray = abs(middle) + 3 * error > 1 and error < 0.2
        if firsts <= 0.5:  # Repeats tell the shape, so only a fit at the line's very end moves.
            misled, astray = False, abs(middle) + 2 * error > 1 and error < 0.2
        again = model.has("shape") and (astray or (misled and not attempt))
        if not again or attempt == _ATTEMPTS - 1:
            break
        line = target.nodes.line.part(
            middle, 1.0 if astray else float(np.clip(tuning.LINE_ERRORS * error, 0.5, 1))
        )
        target.move(replace(line, spread=0.0) if misled else line)
    others = special.logsumexp(log_evidence[1:], b=odds[1:] / odds[1:].sum())

    nodes, line, priors = target.nodes, target.nodes.line, target.priors(states)
    probabilities = {kind.name: float(p) for kind, p in zip(target.kinds, chances, strict=True)}
    differ = float(special.expit(others - log_evidence[0]))
    never_fail = _share_that_may_never_fail(priors, log_evidence, odds)
    picks = resample(shares, _RIVALS)
    rivals = Draws(priors.take(picks), u[picks])
    if nodes.grid.has_zero:
        never_fail = max(never_fail, _idle_share(rivals.priors, nodes.grid, failed / firsts))
    freedom = float(chances @ [1 + kind.size for kind in target.kinds])
    if found := detailed_priors(fit, target, rivals, freedom):
        detailed, weight = found
        priors, u = Mixture.joined([priors, detailed.priors]), np.append(u, detailed.places)
        count = len(detailed.places)
        shares = np.append(shares * (1 - weight), np.full(count, weight / count))
        probabilities = {name: p * (1 - weight) for name, p in probabilities.items()}
        probabilities["detailed"] = weight
    picks = resample(shares, _POOL if line.reach else tuning.SCENARIOS)
    picks = picks[np.argsort(u[picks], kind="stable")]

    def gather(count: int, each: int) -> tuple[Floats, PriorDraws]:
        # A prior fits only near its own place on the line, so a place takes the nearest.
        middles = special.ndtr(even_scores(count)[evenly_ordered(count)]) * len(picks)
        starts = np.clip(np.rint(middles - each / 2), 0, len(picks) - each).astype(int)
        runs = picks[starts[:, None] + evenly_ordered(each)]
        places = u[runs].mean(axis=1)
        chosen = priors.take(runs.ravel()).shifted(nodes.along(nodes.levels, places).repeat(each))
        pooled = nodes.along(nodes.pooled, places)
        return line.at(places), PriorDraws(chosen, nodes.span, limits, pooled, nodes.level_error)

    count = tuning.PLACES // (1 + (likelihood.predictor.work > 200_000)) if line.reach else 1
    places, drawn = gather(count, tuning.SCENARIOS // count)
    centre, central = gather(1, _CENTRAL) if line.reach else (places, drawn)

    widening = _widening(fit, nodes, failed, firsts, min(never_fail, 0.5))
    return Average(
        line, np.vstack([centre, places]), central, drawn, probabilities, differ, widening
    )


def _widening(fit: Laplace, nodes: Nodes, failed: float, firsts: float, never: float) -> Widening:
    """What could be hidden, where so many units have failed, with this share of first failures."""
    shape_error = np.sqrt(fit.variances[fit.model["shape"]].sum())
    behind_shape = hyperpriors.CONFOUNDED_WIDENING[fit.model.family.link]
    behind_shape *= min(1.0, shape_error / _SURE_SHAPE)
    behind_chance = hyperpriors.SMALL_FLEET_WIDENING / np.sqrt(1 + failed / _FEW_FAILED)
    every = float(np.hypot(behind_shape, behind_chance)) * firsts**2 * nodes.scale
    modes, errors = nodes.unit_errors()
    clusters = hyperpriors.CLUSTER_WIDENING * np.minimum(errors, nodes.scale)
    return Widening(modes, clusters, every, never)


def _share_that_may_never_fail(priors: Mixture, log_evidence: Floats, odds: Floats) -> float:
    """The mean share that never fail, had the kinds that hold any been even odds."""
    shares = 1 - priors.weight.sum(axis=1).reshape(len(odds), -1).mean(axis=1)
    if not (holds := shares > 1e-9).any():
        return 0.0
    even = odds / np.where(holds, odds[holds].sum(), odds[~holds].sum())
    return float(special.softmax(log_evidence + np.log(even)) @ shares)


def _idle_share(priors: Mixture, grid: Grid, failures: float) -> float:
    """The share of the units whose rates are too low to tell from zero, in any kind of prior."""
    masses, rates = grid.masses(priors).mean(axis=0), np.exp(np.minimum(grid.points, -tuning.FLOOR))
    mean = masses @ rates
    expected = failures * np.cumsum(masses * rates) / mean
    few_failures = np.interp(hyperpriors.IDLE_FAILURES, expected, np.cumsum(masses))
    return float(min(few_failures, masses @ (rates < hyperpriors.IDLE_RATE * mean)))
