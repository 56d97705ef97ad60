"""The prior whose detail grows with the data, and its weight against the kinds of fixed size."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from compound_survival.arrays import Floats
from compound_survival.inference import tuning
from compound_survival.inference.bells import Bells
from compound_survival.inference.classes import Classes
from compound_survival.inference.gaussian import even_scores
from compound_survival.inference.grid import Grid
from compound_survival.inference.laplace import Laplace
from compound_survival.inference.layout import grid_for
from compound_survival.inference.likelihood.base import Path
from compound_survival.inference.npmle import solve_npmle
from compound_survival.inference.sampler import resample
from compound_survival.inference.scenarios import evenly_ordered
from compound_survival.inference.target import Target
from compound_survival.model import hyperpriors
from compound_survival.model.mixture import Mixture

_FEWEST_UNITS = 100  # Fewer cannot pay for more parameters than the fixed kinds have.
# The NPMLE gains about this much in log-likelihood even on the right kind, and more for each atom
# past the usual number, as well-observed units then each draw one to themselves.
_CHANCE_GAIN, _GAIN_AN_ATOM, _USUAL_ATOMS = 2.5, 0.4, 16
_CLASSES, _POINTS = 1200, 600
_REFITS = 8  # The draws come from so many fits, each with its own number of bells and shape.
_GAP = 0.05  # In log-likelihood, which is near enough to the NPMLE.
_MOSTLY_FIRSTS = 0.75  # Above this share of first failures, a free prior can mimic any shape.
_NEGLIGIBLE = 0.01


class Draws(NamedTuple):
    """Equally likely priors, each measured from the level at its place on the line."""

    priors: Mixture
    places: Floats


def detailed_priors(
    fit: Laplace, target: Target, rivals: Draws, freedom: float
) -> tuple[Draws, float] | None:
    """Draws of the detailed prior and its weight, unless that is negligible.

    Parameters
    ----------
    rivals, freedom
        Draws from the kinds of fixed size, and how many parameters they have on average.
    """
    likelihood, nodes = fit.likelihood, target.nodes
    if likelihood.size < _FEWEST_UNITS:
        return None
    line, middle, error = nodes.line, float(rivals.places.mean()), float(rivals.places.std())
    rough = _tabulator(fit, target, nodes.classes, nodes.path, nodes.grid)(middle)
    # No prior fits better than the NPMLE, so most fleets end here.
    masses, highest = _npmle(rough)
    atoms = int(np.count_nonzero(masses > 1e-9))
    gain = highest - rough.log_likelihoods(rough.grid.masses(rivals.priors)).max()
    if not gain > _CHANCE_GAIN + _GAIN_AN_ATOM * max(atoms - _USUAL_ATOMS, 0):
        return None

    resolution = min(likelihood.size**-0.25, 0.15) * 1.5
    classes = likelihood.classes(line.at(np.array(middle)), resolution, _CLASSES, rough=True)
    path = likelihood.along(classes, *line.at(np.array([-1.0, 1.0])))
    level = nodes.along(nodes.levels, np.array([middle]))
    grid = grid_for(
        *([path(line.at(np.array(middle)))], classes.weights, level),
        (np.zeros(1), nodes.scale),
        (nodes.grid.x[0], nodes.grid.x[-1]),
        *(nodes.grid.has_zero, _POINTS),
        fineness=float(np.clip(likelihood.size**0.25 / 5, 1, 4)),
    )
    at = _tabulator(fit, target, classes, path, grid)

    def scores(place: float, priors: Mixture) -> Floats:
        masses = grid.masses(priors)
        return at(place).log_likelihoods(masses) + target.corrections(priors, masses, grid)

    rival = scores(middle, rivals.priors).max() - hyperpriors.PARAMETER_COST * freedom
    if line.reach and line.first_failures < _MOSTLY_FIRSTS:
        middle, error = _profile(lambda place: _npmle(at(place))[1], middle, error)
    fits = at(middle).ladder(_npmle(at(middle))[0])
    logs = np.array([scores(middle, at(middle).priors(own.x[None]))[0] for own in fits])
    logs -= hyperpriors.PARAMETER_COST * np.array([own.freedom for own in fits])
    search = hyperpriors.SEARCH_COST * max(atoms / _USUAL_ATOMS, 1.0)
    weight = float(special.expit(logs.max() - search - rival))
    if not weight > _NEGLIGIBLE:
        return None

    chosen = resample(special.softmax(logs), _REFITS)[evenly_ordered(_REFITS)]
    places = np.clip(middle + error * even_scores(_REFITS), -1, 1)
    pairs, copies = np.unique(np.column_stack([places, chosen]), axis=0, return_counts=True)
    counts = copies * (tuning.SCENARIOS // _REFITS)
    parts = [
        at(place).draws(at(place).fit(fits[int(index)].x), count)
        for (place, index), count in zip(pairs, counts, strict=True)
    ]
    return Draws(Mixture.joined(parts), pairs[:, 0].repeat(counts)), weight


def _tabulator(
    fit: Laplace, target: Target, classes: Classes, path: Path, grid: Grid
) -> Callable[[float], Bells]:
    """The likelihood of priors at any place on the line."""
    nodes, weights, is_rate = target.nodes, classes.weights, fit.model.family.link == "log"
    sharpest = classes.coarseness()

    @cache
    def at(place: float) -> Bells:
        x, level = nodes.line.at(np.array(place)), nodes.along(nodes.levels, np.array(place))
        table, tops = path(x).table(grid, float(level))
        constant = float(tops @ weights + fit.prior.log_density(x))
        return Bells(grid, table, weights, constant, is_rate, nodes.scale, sharpest)

    return at


def _npmle(bells: Bells) -> tuple[Floats, float]:
    masses = solve_npmle(bells.table, bells.weights, _GAP)[0]
    return masses, float(bells.log_likelihoods(masses[None])[0])


def _profile(value: Callable[[float], float], middle: float, error: float) -> tuple[float, float]:
    """The best place and its standard error, from parabolas through a log-likelihood."""
    for _ in range(3):
        step = float(np.clip(2 * error, 1e-3, 0.5))
        middle = float(np.clip(middle, step - 1, 1 - step))
        below, here, above = (value(middle + side * step) for side in (-1, 0, 1))
        if not (bend := 2 * here - below - above) > 0:
            break
        move, error = step * (above - below) / (2 * bend), min(step / np.sqrt(bend), 2 * error)
        middle = float(np.clip(middle + move, -1, 1))
        if abs(move) < 2 * step:
            break
    return middle, error
