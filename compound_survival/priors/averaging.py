"""The Bayes compound rule: a posterior over priors of several kinds, and over the shape."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from compound_survival.priors.draws import Draws, Limits, normal_draws, scenario_count
from compound_survival.priors.reference import Reference
from compound_survival.priors.sampler import resample, sample_models
from compound_survival.priors.target import Target

_DRAWS, _POOL = 256, 768


@dataclass(frozen=True, eq=False)
class Average:
    """The result of averaging.

    Attributes
    ----------
    draws
        From the whole posterior.
    central
        The priors that go with one central scenario.
    probabilities
        Of each kind of prior, by name.
    units_differ
        The probability that the units are not all alike, from even prior odds.
    hedge
        The spread that the data could hide within clusters, and behind the shape.
    """

    draws: Draws
    central: Draws
    probabilities: dict[str, float]
    units_differ: float
    hedge: tuple[float, float]


def average_priors(reference: Reference, limits: Limits) -> Average:
    """Sample every kind of prior, and weigh the kinds by their evidence."""
    target = Target.of(reference, limits)
    line = target.line
    # More data make narrower ridges to explore, and leave the sampler a smaller share of the time.
    moves = 3 if reference.likelihood.size < 10_000.5 else 6
    states, log_evidence = sample_models(target, target.used, moves)
    odds = np.array([kind.probability for kind in target.kinds])
    chances = special.softmax(log_evidence + np.log(odds))
    others = special.logsumexp(log_evidence[1:], b=odds[1:] / odds[1:].sum())
    count, per_kind = scenario_count(reference), states.shape[1]
    picks = resample(np.repeat(chances / per_kind, per_kind), _POOL if count > 1 else _DRAWS)
    places, priors = target.place(states), target.priors(states)
    picks = picks[np.argsort(places[picks], kind="stable")]

    def gather(scenarios: int, each: int) -> Draws:
        # A prior fits only near its own place on the line, so a scenario takes the nearest.
        # Scenarios sit at quantiles spread so as to keep the variance.
        scores = normal_draws(np.ones((1, 1)), scenarios) if scenarios > 1 else np.zeros((1, 1))
        starts = np.clip(
            np.rint(special.ndtr(scores) * len(picks) - each / 2), 0, len(picks) - each
        )
        runs = picks[starts.astype(int) + np.arange(each)]
        u = places[runs].mean(axis=1)
        levels = chebyshev.chebval(u, target.level_series)
        chosen = priors.take(runs.ravel()).shifted(np.repeat(levels, each))
        pooled = chebyshev.chebval(u, target.pooled_series)
        return Draws(line.at(u), chosen, target.span, limits, pooled, target.level_error)

    near = 1 if reference.likelihood.size < 20_000.5 else 2
    draws = central = gather(count, _DRAWS // count // (near if count > 1 else 1))
    if count > 1:
        central = gather(1, 48 // near)
    if len(line.centre) > 1:
        draws = draws.jittered(reference, line.rest)
    named = {kind.name: float(p) for kind, p in zip(target.kinds, chances, strict=True)}
    # A normal prior and a normal sigma are wholly alike to single lifetimes.
    hidden = 0.9 if reference.likelihood.model.family.link == "identity" else 0.45
    differ = float(special.expit(others - log_evidence[0]))
    return Average(
        draws, central, named, differ, (target.blur, hidden * line.confounding * target.unit)
    )
